"""A patch on true colour in two periods, close enough to see each cell."""

from __future__ import annotations

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
from rasterio.windows import Window

from conservai_geo.export.atlas import Atlas, data_url
from conservai_geo.export.legends import scale_bar
from conservai_geo.export.outlines import lines_and_dots
from conservai_geo.export.report.blocks import Patch
from conservai_geo.export.wording import distance
from conservai_geo.store.declarations import Mark

# Along a side. Only a patch that is wider than the most is shown at less than full resolution.
_FEWEST_CELLS, _MOST_CELLS = 40, 1200
_SURROUNDINGS = 1.5


@dataclass(frozen=True)
class CloseUp:
    """Sizes and shapes, which are SVG path data, are in cells."""

    width: int
    height: int
    images: list[tuple[str, str]]  # each period's name and picture
    outline: str
    context: list[tuple[Mark, str]]
    scale_label: str
    scale_percent: float


def close_up(atlas: Atlas, patch: Patch) -> CloseUp:
    grid, cell = atlas.result.grid, atlas.manifest["grid"]["resolution_m"]
    in_cells = (~grid.affine).to_shapely()
    shape = gpd.GeoSeries([patch.shape]).affine_transform(in_cells)
    corners = shape.total_bounds.reshape(2, 2)
    side = max(np.ptp(corners, axis=0).max() * _SURROUNDINGS, _FEWEST_CELLS)
    size = np.minimum(round(side), grid.shape.xy)
    corner = (corners.mean(axis=0) - size / 2).round().clip(0, grid.shape.xy - size).astype(int)
    window = Window(*corner.tolist(), *size.tolist())
    layers = filter(None, map(atlas.picture, (patch.before, patch.after)))
    images = [(x.when, data_url(atlas.image(x, _MOST_CELLS, window))) for x in layers]

    def path(shapes: gpd.GeoSeries) -> str:
        lines, dots = lines_and_dots(shapes, side / 1500)
        lines += [np.array([dot, dot]) for dot in dots]
        points = ((line - corner).round(1).ravel().tolist() for line in lines)
        return "".join("M" + " ".join(f"{value:g}" for value in own) for own in points)

    (west, north), (east, south) = (grid.affine @ tuple(x) for x in (corner - 1, corner + size + 1))
    context = []
    for spec in (spec for spec in atlas.tables if spec.is_context):
        near = atlas.table(spec.name).clip_by_rect(west, south, east, north)
        context.append((spec.marks[""], path(near[~near.is_empty].affine_transform(in_cells))))
    length = scale_bar(across := window.width * cell)
    scale = distance(length), 100 * length / across
    return CloseUp(window.width, window.height, images, path(shape), context, *scale)
