"""Cutting a grid into pieces that follow the scenes' own tiles, and joining them again.

Files are stored in tiles of up to 1024 pixels, and a tile is fetched and decoded whole. A block
that straddled tiles would need four of each file, and its neighbours the same ones again.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import dask.array as da
import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from pyproj.exceptions import ProjError

from conservai_geo.grid import BLOCK
from conservai_geo.imagery import footprints
from conservai_geo.imagery.composites.block import Block
from conservai_geo.imagery.read.sampling import Tile, cell_metres, same_crs, transformer
from conservai_geo.imagery.scene import Scene


@dataclass(frozen=True)
class Piece:
    """A rectangle of cells. With a tile, only those of them whose centres lie in it."""

    rows: slice
    columns: slice
    tile: Tile | None = None


def cut(grid: GeoBox, scenes: Sequence[Scene]) -> list[Piece]:
    """Give each cell to one piece, following the tiles of the scenes that cover most of them."""
    if max(grid.shape.yx) <= BLOCK:
        return [Piece(slice(0, grid.height), slice(0, grid.width))]
    pieces = None
    if grid.crs and (tile := _main_tile(grid, scenes)):
        try:
            if same_crs(tile.crs, grid.crs.wkt):
                pieces = _rectangles(grid, ~grid.affine @ tile.affine @ Affine.scale(BLOCK))
            elif grid.crs.projected or footprints.of_grid(grid).bounds[2] <= 180:
                pieces = _warped(grid, grid.crs.wkt, tile)
        except ProjError:
            pass  # The files' own CRS counts, and a catalog's faulty one only costs time.
    return pieces or _rectangles(grid, Affine.scale(BLOCK)) or []


def join(blocks: Sequence[tuple[Piece, Block]], grid: GeoBox, layers: int, name: str) -> da.Array:
    """Return the pieces' layers as one lazy (layer, y, x) array, in chunks of `BLOCK`."""
    tasks: dict[object, object] = {}
    overlapping = defaultdict(list)
    for number, (piece, block) in enumerate(blocks):
        key = (f"read-{name}", number)
        tasks[key] = (block,)
        reach = (range(s.start // BLOCK, -(-s.stop // BLOCK)) for s in (piece.rows, piece.columns))
        for i, j in product(*reach):
            corner = (piece.rows.start - i * BLOCK, piece.columns.start - j * BLOCK)
            overlapping[i, j].append((corner, key))
    heights, widths = da.core.normalize_chunks(BLOCK, grid.shape.yx)
    for (i, height), (j, width) in product(enumerate(heights), enumerate(widths)):
        paste = _Paste((layers, height, width), [corner for corner, _ in overlapping[i, j]])
        tasks[name, 0, i, j] = (paste, *(key for _, key in overlapping[i, j]))
    return da.Array(tasks, name, ((layers,), heights, widths), meta=np.empty((0, 0, 0), np.float32))


@dataclass(frozen=True)
class _Paste:
    """Fills a chunk from pieces, wherever their last layer, the clear count, is above 0."""

    shape: tuple[int, int, int]
    corners: list[tuple[int, int]]

    def __call__(self, *pieces: NDArray[np.float32]) -> NDArray[np.float32]:
        if self.corners == [(0, 0)] and pieces[0].shape == self.shape:
            return pieces[0]
        chunk = np.full(self.shape, np.nan, np.float32)
        chunk[-1] = 0
        for (top, left), piece in zip(self.corners, pieces, strict=True):
            target = chunk[:, max(top, 0) :, max(left, 0) :]
            source = piece[:, max(-top, 0) :, max(-left, 0) :]
            height, width = map(min, target.shape[1:], source.shape[1:])
            source = source[:, :height, :width]
            np.copyto(target[:, :height, :width], source, where=source[-1] > 0)
        return chunk


def _main_tile(grid: GeoBox, scenes: Sequence[Scene]) -> Tile | None:
    """Return the first tile of the scenes that cover most, at the overview that will be read."""
    area = footprints.of_grid(grid)
    covered: dict[tuple[str, Affine], float] = defaultdict(float)
    for scene in scenes:
        if scene.crs and scene.transform and not scene.transform.is_degenerate:
            overlap = footprints.beside(scene.footprint, area).intersection(area)
            covered[scene.crs, scene.transform] += overlap.area
    if not covered:
        return None
    crs, transform = max(covered, key=lambda place: covered[place])
    pixel = math.sqrt(abs(transform.determinant))
    doublings = math.log2(min(cell_metres(grid)) * 1.01 / pixel)
    # Under cells much finer than the pixels, a whole tile would make too large a piece.
    level = math.floor(doublings) if doublings >= 0 else round(doublings)
    # Pixels this small are in degrees, and scenes warped by hand are rarely tiled.
    return Tile(crs, transform @ Affine.scale(2.0**level), BLOCK) if pixel >= 1 else None


def _rectangles(grid: GeoBox, tiles_to_cells: Affine) -> list[Piece] | None:
    step_x, shear_x, left, shear_y, step_y, top = tiles_to_cells[:6]
    if shear_x or shear_y:
        return None

    def spans(origin: float, step: float, size: int) -> list[slice]:
        lines = np.ceil(np.arange(origin % step, size, step) - 0.5 - 1e-6).astype(int).tolist()
        return [slice(*span) for span in pairwise(sorted({0, *lines, size}))]

    rows, columns = spans(top, abs(step_y), grid.height), spans(left, abs(step_x), grid.width)
    return [Piece(*span) for span in product(rows, columns)]


def _warped(grid: GeoBox, wkt: str, first: Tile) -> list[Piece] | None:
    def bounds(size: tuple[int, int], source: Tile, target: Tile) -> NDArray[np.float64]:
        """Return the left, top, right and bottom that one frame's pixels have in another's."""
        edge = shapely.get_coordinates(shapely.box(0, 0, *size).segmentize(max(size) / 32))
        x, y = source.affine @ tuple(edge.T)
        moved = transformer(source.crs, target.crs).transform(x, y, errcheck=True)
        positions = np.array(~target.affine @ moved)
        return np.concatenate([positions.min(axis=1) - 2, positions.max(axis=1) + 2])

    cells = Tile(wkt, grid.affine, BLOCK)
    left, top, right, bottom = (bounds(grid.shape.xy, cells, first) // BLOCK).astype(int).tolist()
    pieces = []
    for i, j in product(range(top, bottom + 1), range(left, right + 1)):
        tile = Tile(first.crs, first.affine @ Affine.translation(j * BLOCK, i * BLOCK), BLOCK)
        box = (
            np.clip(bounds((BLOCK, BLOCK), tile, cells), 0, grid.shape.xy * 2).astype(int).tolist()
        )
        rows, columns = slice(box[1], box[3]), slice(box[0], box[2])
        if max(box[2] - box[0], box[3] - box[1]) > 2 * BLOCK:
            return None  # The grid's own seam, such as 180 degrees, runs through this tile.
        if rows.start < rows.stop and columns.start < columns.stop:
            pieces.append(Piece(rows, columns, tile))
    return pieces
