"""A map for the page: cells as a PNG, shapes as SVG, and all words as the page's own text.

So names in any script are set by the browser, and lines stay sharp on a phone and on paper.
"""

from __future__ import annotations

from dataclasses import dataclass

import geopandas as gpd
import numpy as np

from conservai_geo.export.atlas import Atlas, Layer, data_url
from conservai_geo.export.graticule import graticule
from conservai_geo.export.labels import Label, place_labels
from conservai_geo.export.legends import Legend, scale_bar
from conservai_geo.export.outlines import Points, lines_and_dots
from conservai_geo.export.wording import distance
from conservai_geo.store.declarations import Mark

_UNITS = 2000  # along the longer side of a map's SVG
_PIXELS = {1: 1400, 2: 720, 3: 440}
_TYPE = {1: 0.024, 2: 0.026}  # the most that a label's type is of a map's width
_NARROWEST = 0.7
_BLOCKY = 300  # with fewer cells across than this, show them as squares and not as a blur


@dataclass(frozen=True)
class Drawing:
    """Shapes as SVG path data. Each is written once, and used by any map that shows it."""

    id: str
    lines: str
    dots: str


@dataclass(frozen=True)
class Map:
    layer: Layer
    image: str
    legend: Legend
    marks: list[tuple[Mark, Drawing]]
    names: list[Label]


class Cartographer:
    """Draws a page's maps, and collects the `drawings` that they share."""

    def __init__(self, atlas: Atlas) -> None:
        self.atlas = atlas
        self._scale = _UNITS / max(atlas.width, atlas.height)
        self.size = round(atlas.width * self._scale, 1), round(atlas.height * self._scale, 1)
        self.blocky = max(atlas.result.grid.shape) < _BLOCKY
        # A narrow area gets a wider frame, so that its legend and scale bar fit beneath it.
        across = max(atlas.width, _NARROWEST * atlas.height)
        self.frame = round(across * self._scale, 1), self.size[1]
        length = scale_bar(across)
        self.scale_label, self.scale_percent = distance(length), 100 * length / across
        self.longitudes, self.latitudes = graticule(atlas.result.grid)
        self.drawings: dict[int, Drawing] = {}
        self.ground = self._drawing(atlas.table("boundary"))

    def draw(self, layer: Layer, columns: int) -> Map:
        legend, overlays = self.atlas.legend(layer), self.atlas.overlays(layer, small=columns > 1)
        image = data_url(self.atlas.image(layer, _PIXELS[columns]))
        marks = [(overlay.mark, self._drawing(overlay.shapes)) for overlay in overlays]
        size = _TYPE[columns] * self.frame[0] / self.size[0] if columns in _TYPE else 0
        return Map(
            layer, image, legend, marks, place_labels(self.atlas, overlays, size) if size else []
        )

    def _drawing(self, shapes: gpd.GeoDataFrame) -> Drawing:
        key = hash(tuple(shapes.geometry.to_wkb()))
        if key not in self.drawings:
            lines, dots = lines_and_dots(shapes.geometry, 0.7 / self._scale)
            self.drawings[key] = Drawing(
                f"shapes-{len(self.drawings)}",
                "".join(_path(self._on_page(line)) for line in lines),
                "".join(f"{_path(dot)}h.01" for dot in self._on_page(dots)),
            )
        return self.drawings[key]

    def _on_page(self, points: Points) -> Points:
        corner = self.atlas.bounds[0], self.atlas.bounds[3]
        return (points - corner) * (self._scale, -self._scale)


def _path(points: Points) -> str:
    return "M" + " ".join(map(str, np.rint(points).astype(int).ravel().tolist()))
