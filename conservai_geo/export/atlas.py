"""What every map of a result is made from: its layers, their legends, and the shapes over them.

Cells come from the GeoTIFFs' overviews, so a map costs the same whatever the size of the study.
"""

from __future__ import annotations

import base64
import io
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import rasterio
from numpy.typing import NDArray
from PIL import Image
from rasterio.enums import Resampling
from rasterio.windows import Window

from conservai_geo.errors import InputError, suggest
from conservai_geo.export.legends import Legend, blend, make_legend
from conservai_geo.export.pictures import common_stretch, stretched
from conservai_geo.export.wording import dated
from conservai_geo.files.vectors import burn
from conservai_geo.store.declarations import (
    LayerSpec,
    Mark,
    Scope,
    TableSpec,
    history_member,
    place_of,
)
from conservai_geo.store.result import StoredResult
from conservai_geo.store.tables import GEOPACKAGE

#: How many of a ranked table's shapes stand out.
TOP = 10
_MOST_LARGEST_SHAPES = 200
_MOST_SHAPES_ON_EVERY_SMALL_MAP = 50
_MEMBERS = ["period", "pair", "scenario"]
_MAIN = 3  # the weakest claim to the overview that makes a main map
_SAMPLE_PIXELS = 400
_MOST_EXACT_PIXELS = 300**2
_SHADES = 121  # every legend's own colours fall on one of these


@dataclass(frozen=True)
class Layer:
    """One GeoTIFF. It belongs to one `member` of its scope: a period, pair or scenario."""

    path: str
    spec: LayerSpec
    member: str
    when: str

    @property
    def label(self) -> str:
        caution = f" [{self.spec.caution}]" if self.spec.caution else ""
        return dated(f"{self.spec.title}{caution}", self.when)


@dataclass(frozen=True)
class Overlay:
    """The shapes of one table that take one mark."""

    spec: TableSpec
    mark: Mark
    shapes: gpd.GeoDataFrame


class Atlas:
    """A result's maps. It keeps what it has read, since the outputs ask for the same things."""

    def __init__(self, result: StoredResult) -> None:
        self.result = result
        self.manifest = result.manifest
        self.periods = list(self.manifest["periods"])
        self.latest = self.periods[-1]
        #: The pair from the first period to the last, or "" if there is one period.
        self.whole_span = next(reversed(self.manifest["change"]), "")
        #: The one member of the history scope.
        self.history = history_member(self.periods)
        self.bounds = tuple(result.grid.boundingbox)
        self.width, self.height = self.bounds[2] - self.bounds[0], self.bounds[3] - self.bounds[1]
        declared = result._declarations
        #: In the order of their declarations, and then of time.
        self.layers = [self._layer(path) for path in self.manifest["layers"]]
        self.layers.sort(key=lambda layer: declared.layers.index(layer.spec))
        self._counts = Counter(layer.spec for layer in self.layers)
        self._by_member: dict[tuple[Scope, str], list[Layer]] = {}
        for layer in self.layers:
            self._by_member.setdefault((layer.spec.scope, layer.member), []).append(layer)
        self.tables = [spec for spec in declared.tables if spec.name in self.manifest["tables"]]
        self._legends: dict[tuple[object, ...], Legend] = {}
        self._read: dict[object, pd.DataFrame] = {}

    def when(self, period: str) -> str:
        """Return a period's name for titles, which is empty if the study has no dates."""
        return period if self.manifest["periods"][period]["start"] else ""

    def find(self, name: str, member: str = "", scope: Scope = "period") -> Layer | None:
        """Return a layer, by default of the latest period, or None if the result lacks it."""
        layers = self.of(scope, member or (self.history if scope == "history" else self.latest))
        return next((layer for layer in layers if layer.spec.name == name), None)

    def of(self, scope: Scope, member: str) -> list[Layer]:
        return list(self._by_member.get((scope, member), ()))

    @property
    def latest_layers(self) -> list[Layer]:
        """Those of the latest period, of the whole span of time, and of the history."""
        members = {"history": self.history, "pair": self.whole_span, "period": self.latest}
        return [layer for layer in self.layers if layer.member == members.get(layer.spec.scope)]

    @property
    def main_layers(self) -> list[Layer]:
        """The latest maps that may lead the overview, and the first of each species or animal."""
        latest = [layer for layer in self.latest_layers if not layer.spec.base]
        firsts = {(x.spec.group, x.spec.subject): x for x in reversed(latest) if x.spec.subject}
        return [x for x in latest if 0 < x.spec.overview <= _MAIN or x in firsts.values()]

    def has_several(self, spec: LayerSpec) -> bool:
        """Say whether more than one member has a declaration's layer."""
        return self._counts[spec] > 1

    def select(self, name: str, **members: str | int | None) -> list[Layer]:
        """Return what a user asked for: one member's layer, or that of every period."""
        given = {key: str(value) for key, value in members.items() if value is not None}
        if len(given) > 1:
            raise InputError(f"Give one of period, pair and scenario, not {' and '.join(given)}.")
        scope = next(iter(given), "period")
        layers = [layer for layer in self.layers if layer.spec.scope == scope]
        if scope in given:
            _require(scope, given[scope], [layer.member for layer in layers])
            layers = [layer for layer in layers if layer.member == given[scope]]
        if not given and all(layer.spec.name != name for layer in layers):
            layers += self.of("history", self.history)
        named = [layer for layer in layers if layer.spec.name == name] or [
            layer for layer in layers if name.casefold() in map(str.casefold, layer.spec.aliases)
        ]
        if not named:  # such as "species", "corridors" or an animal's name
            specs = [x.spec for x in self.main_layers if name.casefold() in _topics(x.spec)]
            shown = layers if given else self.latest_layers
            named = [layer for layer in shown if layer.spec in specs]
        if not named:
            _require("layer", name, [x for y in layers for x in (y.spec.name, *y.spec.aliases)])
        return named

    def legend(self, layer: Layer) -> Legend:
        """Layers of one title and style share a legend, in every period and scenario."""
        key = layer.spec.title, layer.spec.style
        if key not in self._legends:
            self._legends[key] = make_legend(layer.spec.style, partial(self._top, layer.spec))
        return self._legends[key]

    def cells(
        self, layer: Layer, pixels: int = _SAMPLE_PIXELS, window: Window | None = None
    ) -> NDArray[Any]:
        """Read a layer with at most `pixels` along its longer side. A picture has three bands."""
        with rasterio.open(self.result._existing(layer.path)) as source:
            sides = (window.height, window.width) if window else source.shape
            shrink = min(1, pixels / max(sides))
            shape = tuple(max(1, round(side * shrink)) for side in sides)
            resampling = Resampling.nearest if layer.spec.categorical else Resampling.average
            bands = None if layer.spec.is_picture else 1
            cells = source.read(bands, out_shape=shape, window=window, resampling=resampling)
        if len(shapes := self.table(layer.spec.hidden_under)):
            grid = self.result.grid[window.toslices()] if window else self.result.grid
            # A reduced cell on a shape's edge holds some of its value too.
            cells[burn(shapes.geometry, grid.zoom_to(cells.shape), all_touched=True)] = np.nan
        return cells

    def image(self, layer: Layer, pixels: int, window: Window | None = None) -> Image.Image:
        """Colour a layer, or a window of it. No data is transparent."""
        cells = self.cells(layer, pixels, window)
        if layer.spec.is_picture:
            return stretched(cells, self.stretch)
        return paint(cells, self.legend(layer))

    def picture(self, period: str = "") -> Layer | None:
        """Return a period's true colour, by default the latest, or None if there is none."""
        return next(
            (x for x in self.of("period", period or self.latest) if x.spec.is_picture), None
        )

    @cached_property
    def stretch(self) -> tuple[int, int]:
        """The values that every picture shows as black and as white."""
        return common_stretch(self.cells(x) for x in self.layers if x.spec.is_picture)

    def sample(self, layer: Layer | None) -> NDArray[np.float32]:
        """Return known values from a small view of a layer, for rough statistics."""
        cells = self.cells(layer) if layer else np.empty(0, np.float32)
        return cells[np.isfinite(cells)]

    def table(self, name: str) -> pd.DataFrame:
        """Read a table, which is empty if the result has none of that name."""
        if name not in self._read:
            held = name in self.manifest["tables"]
            self._read[name] = self.result.table(name) if held else pd.DataFrame()
        return self._read[name]

    def place(self, scope: Scope, member: str) -> dict[str, str]:
        """Return the values that a table's rows have if they belong to a member."""
        if scope == "scenario":
            return {"period": self.manifest["scenarios"][member]["period"], "scenario": member}
        if scope == "history":
            member = self.latest
        return {"pair": member} if scope == "pair" else {"period": member, "scenario": ""}

    def rows(self, name: str, member: str = "", scope: Scope = "period") -> pd.DataFrame:
        """Return a member's rows of a table, by default the latest period's.

        Of a table that declares `largest`, only the largest shapes are read.
        """
        place = self.place(scope, member or self.latest)
        largest = next((spec.largest for spec in self.tables if spec.name == name), "")
        if not largest:
            return _belonging(self.table(name), place)
        if (key := (name, *place.items())) not in self._read:
            self._read[key] = _belonging(self._largest(name, largest), place).reset_index(drop=True)
        return self._read[key]

    def _largest(self, name: str, column: str) -> pd.DataFrame:
        """Read the largest shapes of every member at once, the very largest first."""
        if (key := (name, "largest")) not in self._read:
            read = partial(pyogrio.read_dataframe, self.result._existing(GEOPACKAGE), layer=name)
            rows = read(read_geometry=False, fid_as_index=True)
            rows = rows.sort_values(column, ascending=False, kind="stable")
            members = [rows[x].fillna("") for x in rows.columns.intersection(_MEMBERS)]
            rows = (rows.groupby(members) if members else rows).head(_MOST_LARGEST_SHAPES)
            self._read[key] = read(fids=rows.index) if len(rows) else rows
        return self._read[key]

    def overlays(self, layer: Layer, *, small: bool = False) -> list[Overlay]:
        """Return the shapes that belong over a layer, the finest marks first."""
        found: list[Overlay] = []
        for spec in self.tables:
            if spec.on_every_map or spec.name in layer.spec.overlays:
                rows = self.rows(spec.name, layer.member, layer.spec.scope)
                if spec.subject:
                    rows = rows[rows[spec.subject] == layer.spec.subject]
                is_crowd = spec.on_every_map and len(rows) > _MOST_SHAPES_ON_EVERY_SMALL_MAP
                if spec.is_context or not (small and is_crowd):
                    found += marked(spec, rows).values()
        return sorted(found, key=lambda overlay: overlay.mark.width)

    def _top(self, spec: LayerSpec) -> float:
        alike = [x for x in self.layers if (x.spec.title, x.spec.style) == (spec.title, spec.style)]
        # Counting each value once keeps a wide core area, all at one current, from setting the top.
        samples = [np.unique(self.sample(other)) for other in alike]
        tops = [np.quantile(cells[cells > 0], 0.99) for cells in samples if (cells > 0).any()]
        return float(max(tops, default=1))

    def _layer(self, path: str) -> Layer:
        scope, member, name = place_of(path, self.manifest["periods"])
        if scope == "pair":
            when = "{first} to {second}".format_map(self.manifest["change"][member])
        elif scope == "history":
            when = f"{self.periods[0]} to {self.latest}"
        else:
            when = f"scenario “{member}”" if scope == "scenario" else self.when(member)
        return Layer(path, self.result._declarations.layer(scope, member, name), member, when)


def marked(spec: TableSpec, rows: pd.DataFrame) -> dict[str, Overlay]:
    """Split the rows that have shapes by their mark."""
    if rows.empty or not spec.marks:
        return {}
    rows = rows[rows.geometry.notna() & ~rows.geometry.is_empty]
    kinds = rows[spec.by].astype(str).str.lower() if spec.by else pd.Series("", rows.index)
    if spec.rank:
        kinds = (rows[spec.rank] <= TOP).map({True: "top", False: "rest"})
    found = {kind: Overlay(spec, mark, rows[kinds == kind]) for kind, mark in spec.marks.items()}
    if spec.rank and spec.label == spec.rank:  # only those in the report's table are numbered
        found["rest"] = replace(found["rest"], spec=replace(spec, label=""))
    return {kind: overlay for kind, overlay in found.items() if len(overlay.shapes)}


def _belonging(table: pd.DataFrame, place: dict[str, str]) -> pd.DataFrame:
    chosen = np.ones(len(table), bool)
    for column in set(_MEMBERS).intersection(table):
        chosen &= table[column].to_numpy(object, na_value="") == place.get(column)
    return table[chosen]


def _topics(spec: LayerSpec) -> tuple[str, str]:
    return spec.subject.casefold(), spec.group.casefold().partition(" ")[0]


def _require(kind: str, wanted: str, choices: list[str]) -> None:
    if wanted not in choices:
        raise InputError(f"The result has no {kind} {wanted!r}. {suggest(wanted, choices)}")


def paint(cells: NDArray[np.floating], legend: Legend) -> Image.Image:
    """Colour cells by a legend. No data is transparent."""
    shades = np.nan_to_num(legend.position(cells) * (_SHADES - 1), nan=_SHADES).round()
    image = Image.fromarray(shades.astype(np.uint8))
    image.putpalette(blend(legend.colours, np.linspace(0, 1, _SHADES)).tobytes() + b"\xff" * 3)
    image.info["transparency"] = _SHADES
    return image


def data_url(image: Image.Image) -> str:
    """Only a large picture loses detail: as a PNG it would be ten times the size."""
    stream = io.BytesIO()
    is_large_picture = image.mode == "RGBA" and image.width * image.height > _MOST_EXACT_PIXELS
    kind = "webp" if is_large_picture else "png"
    image.save(stream, kind, compress_level=4, quality=85, method=2)
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"
