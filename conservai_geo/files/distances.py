"""Lazy layers of the distance to shapes, or to some cells of a raster, on or beyond a grid."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise, product
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from scipy import ndimage
from scipy.spatial import KDTree

from conservai_geo.files.crs import MARGIN_METRES
from conservai_geo.files.segments import measure
from conservai_geo.files.vectors import burn
from conservai_geo.grid import BLOCK, cell_centres, cell_size, lazy_layers
from conservai_geo.resources import core_count

#: Marks the cells of any block that distances are measured to.
Targets = Callable[[GeoBox], NDArray[np.bool_]]


def distance_to_shapes(shapes: gpd.GeoSeries, grid: GeoBox) -> xr.DataArray:
    """Measure from each cell's centre to the nearest shape, which is in the grid's CRS.

    The distance is 0 within a polygon.
    """
    parts = shapes.explode().explode()  # twice, for a collection of multi-part shapes
    parts = parts[~parts.is_empty].to_numpy()
    polygons = tuple(shapely.to_wkb(parts[shapely.get_dimensions(parts) == 2]))
    block = partial(_shapes_block, _segments(parts), polygons)
    return lazy_layers(block, grid, ["distance"])["distance"]


def _shapes_block(
    segments: NDArray[np.float64], polygons: tuple[bytes, ...], block: GeoBox
) -> NDArray[np.float32]:
    distances = (~burn(shapely.from_wkb(polygons), block)).astype(np.float32)
    measure(segments, *map(np.array, cell_centres(block)), distances)
    return distances[np.newaxis]


def _segments(shapes: NDArray[Any]) -> NDArray[np.float64]:
    """Cut lines and outlines into straight pieces. A point is a piece of no length."""
    dimensions = shapely.get_dimensions(shapes)
    lines = np.concatenate([shapes[dimensions == 1], shapely.get_rings(shapes)])
    points, line = shapely.get_coordinates(lines, return_index=True)
    pieces = np.hstack([points[:-1], points[1:]])[np.diff(line) == 0]
    return np.vstack([np.tile(shapely.get_coordinates(shapes[dimensions == 0]), 2), pieces])


def distance_to_cells(targets: Targets, grid: GeoBox) -> xr.DataArray | None:
    """Measure from each cell's centre to that of the nearest target, or return None if none is.

    The raster is read through once now, to keep each block's first and last target in every row
    and column. Seen from outside a block, its nearest target is always one of those. So a block's
    exact distances need only its own cells and that short list.
    """
    found = np.empty((0, 2))
    with ThreadPoolExecutor(core_count()) as pool:
        for gap, blocks in _rings(grid):
            if gap and len(found) and gap > _farthest(found, grid):
                break
            found = np.vstack([found, *pool.map(partial(_outermost, targets), blocks)])
    if not len(found):
        return None
    return lazy_layers(partial(_cells_block, targets, found), grid, ["distance"])["distance"]


def _rings(grid: GeoBox) -> Iterator[tuple[float, list[GeoBox]]]:
    """Yield the grid's blocks, then each ring of blocks round it, with the metres in between."""
    margin, side = math.ceil(MARGIN_METRES / cell_size(grid)), min(map(abs, grid.resolution.xy))
    steps = list(pairwise([*range(0, margin, BLOCK), margin]))

    def spans(size: int) -> Iterator[tuple[int, slice]]:
        for first, last in pairwise([*range(0, size, BLOCK), size]):
            yield 0, slice(margin + first, margin + last)
        for ring, (first, last) in enumerate(steps, 1):
            yield ring, slice(margin - last, margin - first)
            yield ring, slice(margin + size + first, margin + size + last)

    wide, pairs = grid.pad(margin), list(product(spans(grid.height), spans(grid.width)))
    for ring in range(len(steps) + 1):
        blocks = [wide[rows, columns] for (a, rows), (b, columns) in pairs if max(a, b) == ring]
        yield max(ring - 1, 0) * BLOCK * side, blocks


def _outermost(targets: Targets, block: GeoBox) -> NDArray[np.float64]:
    marked = targets(block)
    kept = np.zeros_like(marked)
    for cells, keep in (marked, kept), (marked.T, kept.T):
        for turned, into in (cells, keep), (cells[:, ::-1], keep[:, ::-1]):
            into[np.arange(len(turned)), turned.argmax(axis=1)] = True
    (rows, columns), (x, y) = np.nonzero(kept & marked), cell_centres(block)
    return np.column_stack([x[columns], y[rows]])


def _farthest(points: NDArray[np.float64], grid: GeoBox) -> float:
    """Return a distance within which every cell has one of the points."""
    step = BLOCK // 8
    x, y = np.meshgrid(*(axis[::step] for axis in cell_centres(grid)))
    distances, _ = KDTree(points).query(np.dstack([x, y]))
    return float(distances.max()) + step * math.hypot(*grid.resolution.xy)


def _cells_block(targets: Targets, found: NDArray[Any], block: GeoBox) -> NDArray[np.float32]:
    marked, sides = targets(block), np.abs(block.resolution.yx)
    distances = np.full(marked.shape, np.inf)
    if marked.any():
        distances = ndimage.distance_transform_edt(~marked, sampling=sides)
    to_edge = ndimage.distance_transform_cdt(np.pad(np.ones_like(marked), 1))[1:-1, 1:-1]
    (rows, columns), (x, y) = np.nonzero(distances > to_edge * sides.min()), cell_centres(block)
    # These options halve the search among points that lie along lines.
    tree = KDTree(found, compact_nodes=False, balanced_tree=False)
    beyond, _ = tree.query(np.column_stack([x[columns], y[rows]]))
    distances[rows, columns] = np.minimum(distances[rows, columns], beyond)
    return distances[np.newaxis].astype(np.float32)
