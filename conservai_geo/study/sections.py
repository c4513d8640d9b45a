"""The sections of a study file. docs/study-file.md describes each key."""

from __future__ import annotations

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from conservai_geo.errors import suggest
from conservai_geo.imagery.indices import DEFAULT_INDICES, INDICES
from conservai_geo.study.fields import (
    Band,
    Count,
    Day,
    File,
    FileOrLayerPerPeriod,
    Margin,
    Metres,
    NonNegative,
    Number,
    Positive,
    Range,
    Section,
    VectorFile,
    existing,
    folder_of,
    locate,
)
from conservai_geo.study.resistance import Resistance

DEFAULT_RADIUS = 1000


def _exactly_one(section: Section, *keys: str) -> None:
    given = [key for key in keys if getattr(section, key) is not None]
    if len(given) != 1:
        found = f", not {' and '.join(given)} together" if given else ""
        raise ValueError(f"give one of {', '.join(keys)}{found}.")


class Area(Section):
    boundary: VectorFile | None = None
    bbox: tuple[Number, Number, Number, Number] | None = None
    like: File | None = None
    resolution: Metres | None = None
    crs: str | int | None = None
    zones: VectorFile | None = None
    exclude: VectorFile | None = None

    @field_validator("bbox")
    @classmethod
    def _in_degrees(cls, bbox: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if bbox is not None:
            west, south, east, north = bbox
            # West may exceed east, for an area across 180°.
            is_longitude = min(west, east) >= -180 and max(west, east) <= 360
            if not (-90 <= south < north <= 90 and is_longitude and 0 < (east - west) % 360 < 180):
                raise ValueError("give west, south, east and north, in that order, in degrees.")
        return bbox

    @model_validator(mode="after")
    def _one_extent(self) -> Self:
        _exactly_one(self, "boundary", "bbox", "like")
        return self


class Dates(Section):
    dates: tuple[Day, Day]
    every: Literal["month", "season"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Dates) else {"dates": value}

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> dict[str, Any]:
        table = handler(core)
        dates = handler.resolve_ref_schema(table)["properties"]["dates"]
        return {"anyOf": [dates, table]}

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.dates[1] < self.dates[0]:
            raise ValueError("it ends before it starts. Give the first day, then the last.")
        return self


class Imagery(Section):
    catalog: str = "earth-search"
    indices: tuple[str, ...] = Field(DEFAULT_INDICES, min_length=1)
    cloud_buffer: Margin = 40
    max_cloud: Annotated[NonNegative, Field(le=100)] = 80
    true_colour: bool = Field(True, strict=True)

    @field_validator("catalog", mode="before")
    @classmethod
    def _locate(cls, catalog: Any, info: ValidationInfo) -> str:
        text = str(catalog)
        if "://" in text:
            return text
        is_path = any(mark in text for mark in "./\\") or locate(text, folder_of(info)).exists()
        return str(existing(catalog, folder_of(info))) if is_path else text

    @field_validator("indices")
    @classmethod
    def _known(cls, indices: tuple[str, ...]) -> tuple[str, ...]:
        for name in indices:
            if name.lower() not in INDICES:
                raise ValueError(f"there is no index {name!r}. {suggest(name, INDICES)}")
        return tuple(dict.fromkeys(name.lower() for name in indices))


class Feature(Section):
    path: FileOrLayerPerPeriod
    band: Band | None = None
    classes: Annotated[tuple[Number, ...], Field(min_length=1)] | None = None
    derive: Literal["distance", "slope"] | None = None
    smooth: Metres | None = None
    range: Range | None = None
    table: File | None = None
    peak: tuple[Number, ...] | None = None
    units: str = ""

    @property
    def is_covariate(self) -> bool:
        """Whether it has no score, and so is no term of H."""
        return self.range is None and self.table is None and self.peak is None

    @property
    def of_shapes(self) -> bool:
        """Whether its files are vector files."""
        return self.derive == "distance" and self.classes is None

    @field_validator("peak")
    @classmethod
    def _rises_and_falls(cls, peak: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if peak is not None and (len(peak) not in (3, 4) or any(a >= b for a, b in pairwise(peak))):
            raise ValueError(
                "give three or four rising values, such as [0, 200, 500, 2000]. The first and the "
                "last score 0, and those between score 1."
            )
        return peak

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        for key in ("classes", "derive", "peak"):
            if self.table and getattr(self, key):
                raise ValueError(f"table scores each class, so {key} has no use. Remove one.")
        if self.peak and self.range:
            raise ValueError("range and peak are two ways to score it. Remove one.")
        if self.classes and self.derive == "slope":
            raise ValueError("slope comes from heights, and not from classes. Remove one.")
        if self.band and self.of_shapes:
            raise ValueError("band belongs to a raster. Add its classes, or remove band.")
        layers = [file for file in self.path.values() if isinstance(file, VectorFile)]
        if layers and not self.of_shapes:
            raise ValueError(
                'a path with a layer is a vector file, which needs derive = "distance" and no '
                'classes. For a raster, write path = "file.tif".'
            )
        if any(file.names for file in layers):
            raise ValueError("a distance has no use for the shapes' names. Remove names.")
        if self.units and self.peak:
            raise ValueError("with peak the layer holds scores, which have no units. Remove units.")
        if self.classes and not self.derive:
            ends = sorted(self.peak or self.range or (0, 1))
            if ends[0] < 0 or ends[-1] > 1:
                raise ValueError("classes gives a share, from 0 to 1. Score it between those.")
        return self


class Source(Section):
    """One source of B. Its other keys are the plugin's options, which the plugin checks."""

    model_config = ConfigDict(extra="allow")

    plugin: str
    dates: Literal["period", "all"] = "period"


class Biodiversity(Section):
    sources: tuple[Source, ...] = Field(min_length=1)
    method: Literal["species", "kriging"] = "species"


class Connectivity(Resistance):
    cores: VectorFile | None = None
    radius: Metres = DEFAULT_RADIUS
    resolution: Metres | None = None
    block: Count | None = None
    keep_first: bool = False

    @model_validator(mode="after")
    def _block_fits(self) -> Self:
        if self.cores is not None and self.block is not None:
            raise ValueError("block belongs to the moving window. Remove it, or remove cores.")
        if self.block is not None and self.block % 2 == 0:
            raise ValueError(f"block must be odd, so that it has a centre. Try {self.block + 1}.")
        return self


class Learn(Section):
    sites: File | None = None
    column: str | None = None
    species: str | None = None
    saved: File | None = None
    period: str | int | None = None
    buffer: Margin = 100

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        _exactly_one(self, "sites", "species", "saved")
        if (self.sites is None) != (self.column is None):
            raise ValueError("give sites and column together: a table, and its column of scores.")
        return self


class Habitat(Section):
    breaks: tuple[Number, ...] = Field(default=(0.2, 0.4, 0.6, 0.8), min_length=1, max_length=9)

    @field_validator("breaks")
    @classmethod
    def _rising(cls, breaks: tuple[float, ...]) -> tuple[float, ...]:
        if any(a >= b for a, b in pairwise((0, *breaks, 1))):
            raise ValueError("give rising values between 0 and 1, such as [0.2, 0.4, 0.6, 0.8].")
        return breaks


class Change(Section):
    threshold: Annotated[Positive, Field(le=1)] | None = None
    min_hectares: NonNegative | None = None
    min_views: Count = 3


class Scenario(Section):
    restore: VectorFile | None = None
    clear: VectorFile | None = None
    cut: VectorFile | None = None
    bridge: VectorFile | None = None
    width: Metres = 20
    resistance: Positive | None = None
    period: str | int | None = None

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.restore or self.clear or self.cut or self.bridge):
            raise ValueError("give restore, clear, cut or bridge: a file of polygons or lines.")
        return self


class Output(Section):
    zarr: bool = False


class Publish(Section):
    grid: Annotated[Number, Field(ge=0.001, le=1)] = 0.01
    sensitive: tuple[str, ...] = ()
