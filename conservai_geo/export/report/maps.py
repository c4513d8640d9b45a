"""A map for the page: cells as a PNG, shapes as SVG, and all words as the page's own text.

So names in any script are set by the browser, and lines stay sharp on a phone and on paper.
"""

from __future__ import annotations

from dataclasses import dataclass

import geopandas as gpd
import numpy as np

from conservai_geo.export.atlas import Atlas, Layer, data_url
from conservai_geo.export.legends import Legend, scale_bar
from conservai_geo.export.outlines import Points, lines_and_dots
from conservai_geo.export.wording import distance
from conservai_geo.store.declarations import Mark

_UNITS = 2000  # along the longer side of a map's SVG
_PIXELS = {1: 1400, 2: 720, 3: 440}
_MOST_NAMES = 12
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
    names: list[tuple[str, float, float]]  # text, and percent from the left and the top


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
        self.drawings: dict[int, Drawing] = {}
        self.ground = self._drawing(atlas.table("boundary"))

    def draw(self, layer: Layer, columns: int) -> Map:
        legend, overlays = self.atlas.legend(layer), self.atlas.overlays(layer, small=columns > 1)
        image = data_url(self.atlas.image(layer, _PIXELS[columns]))
        marks = [(overlay.mark, self._drawing(overlay.shapes)) for overlay in overlays]
        labelled = [overlay for overlay in overlays if overlay.spec.label and columns < 3]
        # Names that are on every map give way to a layer's own, and need the whole width.
        own = [overlay for overlay in labelled if not overlay.spec.on_every_map]
        labelled = own if own or columns > 1 else labelled
        names = [name for x in labelled for name in self._names(x.shapes, x.spec.label)]
        return Map(layer, image, legend, marks, names)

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

    def _names(self, shapes: gpd.GeoDataFrame, column: str) -> list[tuple[str, float, float]]:
        if len(shapes) > _MOST_NAMES:
            return []
        visible = shapes.set_geometry(shapes.clip_by_rect(*self.atlas.bounds))
        visible = visible[~visible.is_empty]
        places = self._on_page(visible.representative_point().get_coordinates().to_numpy())
        percents = (100 * places / self.frame).clip(4, 96).round(1).tolist()
        return [(str(name), x, y) for name, (x, y) in zip(visible[column], percents, strict=True)]


def _path(points: Points) -> str:
    return "M" + " ".join(map(str, np.rint(points).astype(int).ravel().tolist()))
