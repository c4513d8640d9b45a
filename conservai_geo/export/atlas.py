"""What every map of a result is made from: its layers, their legends, and the shapes over them.

Cells come from the GeoTIFFs' overviews, so a map costs the same whatever the size of the study.
"""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePosixPath

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import rasterio
from numpy.typing import NDArray
from PIL import Image
from rasterio.enums import Resampling

from conservai_geo.errors import InputError, suggest
from conservai_geo.export.legends import Legend, blend, change_legend, period_legend
from conservai_geo.export.wording import capital, term_name
from conservai_geo.store.result import GEOPACKAGE, StoredResult

_MOST_PATCHES_DRAWN = 200
_MOST_ZONES_ON_A_SMALL_MAP = 50
_DIMENSIONS = {"change": "pair", "scenarios": "scenario"}
_SAMPLE_PIXELS = 400
_SHADES = 121  # every legend's own colours fall on one of these
_TITLES = {
    "habitat": "Habitat index",
    "habitat_sd": "Uncertainty of H",
    "habitat_sensitivity": "Uncertainty of H from its weights",
    "biodiversity_sd": "Uncertainty of B",
    "biodiversity_extrapolation": "Where B is extrapolated",
    "current": "Flow of movement (current)",
    "resistance": "Resistance to movement",
    "habitat_change": "Change in habitat index",
    "connectivity_change": "Change in connectivity",
}
_CIRCUIT_LAYERS = ("connectivity", "current", "resistance", "restoration", "connectivity_change")


@dataclass(frozen=True)
class Layer:
    """One GeoTIFF. It belongs to one `member` of a `dimension`: a period, pair or scenario."""

    path: str
    dimension: str
    member: str
    name: str
    title: str
    when: str
    units: str

    @property
    def label(self) -> str:
        return f"{self.title}, {self.when}"


class Atlas:
    """A result's maps. It keeps what it has read, since the outputs ask for the same things."""

    def __init__(self, result: StoredResult) -> None:
        self.result = result
        self.manifest = result.manifest
        self.periods = list(self.manifest["periods"])
        self.latest = self.periods[-1]
        #: The pair from the first period to the last, if there are two.
        self.whole_span = next(reversed(self.manifest["change"]), None)
        weighted = {name for name, term in self.manifest["terms"].items() if term["weight"]}
        #: With one declared term, `habitat_sd` is 0, which a map would pass off as certainty.
        self.has_uncertainty = (
            len(weighted) > 1 or "biodiversity" in weighted or "learning" in self.manifest
        )
        self.bounds = tuple(result.grid.boundingbox)
        self.width, self.height = self.bounds[2] - self.bounds[0], self.bounds[3] - self.bounds[1]
        self.layers = [self._layer(path) for path in self.manifest["layers"]]
        self._legends: dict[tuple[bool, str, str], Legend] = {}
        self._tables: dict[str, pd.DataFrame] = {}

    def find(self, name: str, member: str = "", dimension: str = "period") -> Layer | None:
        """Return a layer, by default of the latest period, or None if the result has none such."""
        wanted = dimension, member or self.latest, name
        return next((x for x in self.layers if (x.dimension, x.member, x.name) == wanted), None)

    def select(self, name: str, **members: str | int | None) -> list[Layer]:
        """Return what a user asked for: one member's layer, or that of every period."""
        given = {key: str(value) for key, value in members.items() if value is not None}
        if len(given) > 1:
            raise InputError(f"Give one of period, pair and scenario, not {' and '.join(given)}.")
        dimension = next(iter(given), "period")
        layers = [layer for layer in self.layers if layer.dimension == dimension]
        for kind, field, wanted in (
            (dimension, "member", given.get(dimension)),
            ("layer", "name", name),
        ):
            choices = [getattr(layer, field) for layer in layers]
            if wanted is not None and wanted not in choices:
                raise InputError(f"The result has no {kind} {wanted!r}. {suggest(wanted, choices)}")
            layers = [layer for layer in layers if wanted in (None, getattr(layer, field))]
        return layers

    def legend(self, layer: Layer) -> Legend:
        key = layer.dimension == "pair", layer.name, layer.title
        if key not in self._legends:
            self._legends[key] = (
                change_legend(layer.name)
                if layer.dimension == "pair"
                else period_legend(
                    self.manifest, layer.name, layer.units, partial(self._top, layer)
                )
            )
        return self._legends[key]

    def cells(self, layer: Layer, pixels: int = _SAMPLE_PIXELS) -> NDArray[np.float32]:
        """Read a layer with at most `pixels` along its longer side."""
        with rasterio.open(self.result._existing(layer.path)) as source:
            shrink = min(1, pixels / max(source.shape))
            shape = tuple(max(1, round(side * shrink)) for side in source.shape)
            classes = layer.name in ("significant", "biodiversity_extrapolation")
            resampling = Resampling.nearest if classes else Resampling.average
            return source.read(1, out_shape=shape, resampling=resampling)

    def sample(self, layer: Layer) -> NDArray[np.float32]:
        """Return known values from a small view of a layer, for rough statistics."""
        cells = self.cells(layer)
        return cells[np.isfinite(cells)]

    def table(self, name: str) -> pd.DataFrame:
        """Read a table, which is empty if the result has none of that name."""
        if name not in self._tables:
            held = name in self.manifest["tables"]
            self._tables[name] = self.result.table(name) if held else pd.DataFrame()
        return self._tables[name]

    def rows(self, name: str, period: str, scenario: str = "") -> pd.DataFrame:
        """Return a table's rows for a period as it is, or under a scenario."""
        table = self.table(name)
        if table.empty:
            return table
        if name in ("pinch_points", "core_resistances"):
            # Only the first period is solved when its C is kept for all.
            keep_first = self.manifest["connectivity"]["keep_first"] and not scenario
            period = self.periods[0] if keep_first else period
        chosen = table["period"] == period
        if "scenario" in table:
            chosen &= table["scenario"].fillna("") == scenario
        return table[chosen]

    def patches(self, pair: str) -> pd.DataFrame:
        """Return a pair's largest patches of change, without reading the outlines of the rest."""
        key = f"change_patches/{pair}"
        if key not in self._tables:
            facts = self._patch_facts
            largest = facts[facts["pair"] == pair].nlargest(_MOST_PATCHES_DRAWN, "hectares")
            self._tables[key] = self._read_patches(fids=largest.index) if len(largest) else largest
        return self._tables[key]

    def shapes(self, layer: Layer, *, small: bool = False) -> dict[str, gpd.GeoDataFrame]:
        """Return the shapes that belong over a layer, bottom first, by their key in `MARKS`."""
        found = {"zones": self.table("zones"), "boundary": self.table("boundary")}
        if small and len(found["zones"]) > _MOST_ZONES_ON_A_SMALL_MAP:
            del found["zones"]
        period, scenario = layer.member, ""
        if layer.dimension == "pair":
            patches = self.patches(layer.member)
            found |= {kind: patches[patches["kind"] == kind] for kind in ("gain", "loss")}
        elif layer.dimension == "scenario":
            period, scenario = self.manifest["scenarios"][layer.member]["period"], layer.member
            edits = self.table("scenarios")
            found |= dict(list(edits[edits["scenario"] == scenario].groupby("action")))
        if layer.dimension != "pair" and layer.name in _CIRCUIT_LAYERS:
            found["cores"] = self.table("cores")
            found["pinch_points"] = self.rows("pinch_points", period, scenario)
        if layer.dimension == "period" and layer.name.startswith("biodiversity"):
            found |= self.stations(period)
        return {kind: shapes for kind, shapes in found.items() if len(shapes)}

    def stations(self, period: str) -> dict[str, gpd.GeoDataFrame]:
        stations = self.rows("stations", period)
        if stations.empty:
            return {}
        stations = stations[stations.geometry.notna() & ~stations.geometry.is_empty]
        used = stations["used"].astype(bool)
        return {"unused": stations[~used], "stations": stations[used]}

    @cached_property
    def _patch_facts(self) -> pd.DataFrame:
        if "change_patches" not in self.manifest["tables"]:
            return pd.DataFrame({"pair": [], "kind": [], "hectares": np.empty(0)})
        return self._read_patches(read_geometry=False, fid_as_index=True)

    def _read_patches(self, **options: object) -> pd.DataFrame:
        file = self.result._existing(GEOPACKAGE)
        return pyogrio.read_dataframe(file, layer="change_patches", **options)

    def _top(self, layer: Layer) -> float:
        alike = [x for x in self.layers if x.title == layer.title and x.dimension != "pair"]
        # Counting each value once keeps a wide core area, all at one current, from setting the top.
        samples = [np.unique(self.sample(other)) for other in alike]
        tops = [np.quantile(cells[cells > 0], 0.99) for cells in samples if (cells > 0).any()]
        return float(max(tops, default=1))

    def _layer(self, path: str) -> Layer:
        about, file = self.manifest["layers"][path], PurePosixPath(path)
        name, member = file.stem, file.parent.name
        dimension = _DIMENSIONS[file.parts[1]] if len(file.parts) == 4 else "period"
        title, when = _TITLES.get(name, capital(about["quantity"])), member
        if name.startswith("contribution_"):
            title = f"Part of H from {term_name(self.manifest, name.removeprefix('contribution_'))}"
        if dimension == "pair":
            when = "{first} to {second}".format_map(self.manifest["change"][member])
            titles = {"habitat": _TITLES["habitat_change"], "significant": "Clear loss and gain"}
            title = titles.get(name) or f"Change from {term_name(self.manifest, name)}"
        elif dimension == "scenario":
            when = f"scenario “{member}”"
        return Layer(path, dimension, member, name, title, when, about["units"])


def paint(cells: NDArray[np.floating], legend: Legend) -> Image.Image:
    """Colour cells by a legend. No data is transparent."""
    shades = np.nan_to_num(legend.position(cells) * (_SHADES - 1), nan=_SHADES).round()
    image = Image.fromarray(shades.astype(np.uint8))
    image.putpalette(blend(legend.colours, np.linspace(0, 1, _SHADES)).tobytes() + b"\xff" * 3)
    image.info["transparency"] = _SHADES
    return image


def data_url(image: Image.Image) -> str:
    stream = io.BytesIO()
    image.save(stream, "PNG", compress_level=4)
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"
