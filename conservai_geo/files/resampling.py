"""Resampling one block of a grid from a source of any size, resolution and coordinate system."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning
from rasterio.warp import reproject

from conservai_geo.files import aligned
from conservai_geo.files.crs import LATTICE_STEPS, Points, full_turn, is_torn, lattice, locate
from conservai_geo.grid import BLOCK, crs_of

Cells = NDArray[np.float32]
#: Returns the source's cells in a span of rows and a span of columns.
Read = Callable[[slice, slice], NDArray[Any]]

# A block that covers more of a fine source than this is read in halves.
_MOST_SOURCE_CELLS = 16_000_000
# Below this ratio of cell sides, two grids count as equally fine.
_COARSER = 1.5
# Above this one, taking the nearest cell would skip whole rows, and any road in them.
_SKIPS_CELLS = 1.01
# GDAL cannot warp over the edge of a world map. A block there is halved down to this side.
_SMALLEST_SIDE = 16
# Source cells round a block, which interpolation needs.
_MARGIN = 2

# rasterio hides this about its own in-memory datasets, in a way that fails between threads.
warnings.filterwarnings(
    "ignore", category=NotGeoreferencedWarning, module=r"rasterio\.(warp|features|env)"
)


def resample(source: GeoBox, read: Read, block: GeoBox, smooth: bool) -> Cells:
    """Return a block's cells, reading only the part of the source that lies under it."""
    shift = _whole_cell_shift(block, source)
    if shift is not None:
        return _copied(source, read, block, *shift)
    result = np.full(block.shape.yx, np.nan, np.float32)
    columns, rows = footprint = _in_cells(lattice(block, crs_of(source).proj), source)
    if np.isnan(rows).all():
        return result
    across, down = _span(columns), _span(rows)
    top, bottom = max(down[0], 0), min(down[1], source.height)
    if bottom <= top:
        return result
    if is_torn(columns, rows):
        if max(block.shape) > _SMALLEST_SIDE:
            return _in_halves(source, read, block, smooth)
        return _from_points(source, read, block, _scale(footprint, block))

    pieces = _pieces(*across, source)
    if not pieces:
        return result
    left, right = min(piece[0] for piece in pieces), max(piece[1] for piece in pieces)
    if (right - left) * (bottom - top) > _MOST_SOURCE_CELLS and max(block.shape) > 1:
        return _in_halves(source, read, block, smooth)
    parts = [read(slice(top, bottom), slice(a - turn, b - turn)) for a, b, turn in pieces]
    cells = np.asarray(parts[0], np.float32)
    if len(parts) > 1:
        cells = np.full((bottom - top, right - left), np.nan, np.float32)
        for (first, last, _), values in zip(pieces, parts, strict=True):
            cells[:, first - left : last - left] = values

    if np.isnan(cells).all():
        return result
    if ((left, right), (top, bottom)) == (across, down) and cells.min() == cells.max():
        return np.full_like(result, cells[0, 0])
    part = GeoBox(cells.shape, source.affine @ Affine.translation(left, top), source.crs)
    return _warp(cells, part, block, _scale(footprint, block), smooth)


def _copied(source: GeoBox, read: Read, block: GeoBox, column: int, row: int) -> Cells:
    result = np.full(block.shape.yx, np.nan, np.float32)
    top, bottom = max(row, 0), min(row + block.height, source.height)
    left, right = max(column, 0), min(column + block.width, source.width)
    if top < bottom and left < right:
        cells = read(slice(top, bottom), slice(left, right))
        result[top - row : bottom - row, left - column : right - column] = cells
    return result


def _in_cells(points: Points, source: GeoBox) -> Points:
    """Return points as columns and rows. Longitudes go on the turn that is nearest the source."""
    x, y = points
    if crs_of(source).geographic and not np.isnan(x).all():
        turn = full_turn(crs_of(source).proj)
        centre, _ = source.affine @ (source.width / 2, source.height / 2)
        x = x + turn * round((centre - np.nanmean(x)) / turn)
    places: Any = x, y
    return ~source.affine @ places


def _columns_per_turn(source: GeoBox) -> int:
    """Return the columns in 360° of longitude, or 0 if the source's columns are not longitudes."""
    if crs_of(source).geographic and source.affine.b == source.affine.d == 0:
        return round(full_turn(crs_of(source).proj) / abs(source.affine.a))
    return 0


def _pieces(left: int, right: int, source: GeoBox) -> list[tuple[int, int, int]]:
    """Cut a span of columns to the source, which repeats to the east and west if in degrees."""
    turn = _columns_per_turn(source)
    turns = (-turn, turn, 0) if turn else (0,)
    pieces = [(max(left, own), min(right, own + source.width), own) for own in turns]
    return [piece for piece in pieces if piece[0] < piece[1]]


def _span(positions: NDArray[Any]) -> tuple[int, int]:
    first, last = math.floor(np.nanmin(positions) + 1e-4), math.ceil(np.nanmax(positions) - 1e-4)
    return first - _MARGIN, last + _MARGIN


def _scale(footprint: Points, block: GeoBox) -> float:
    """Return how many source cells lie along one side of a block's cell."""
    (row_x, column_x), (row_y, column_y) = map(np.gradient, footprint)
    areas = abs(row_x * column_y - row_y * column_x) * LATTICE_STEPS**2
    if np.isnan(areas).all():
        return 1.0
    return math.sqrt(np.nanmedian(areas) / (block.width * block.height))


def _whole_cell_shift(block: GeoBox, source: GeoBox) -> tuple[int, int] | None:
    """Return the block's first column and row in the source, if their cells coincide."""
    a, b, column, d, e, row = (~source.affine @ block.affine)[:6]
    same_cells = max(map(abs, (a - 1, b, d, e - 1))) <= 1e-8
    on_corner = max(abs(x - round(x)) for x in (column, row)) <= 1e-5
    if same_cells and on_corner and block.crs == source.crs and not crs_of(source).geographic:
        return round(column), round(row)
    return None


def _in_halves(source: GeoBox, read: Read, block: GeoBox, smooth: bool) -> Cells:
    if block.height >= block.width:
        halves = block[: block.height // 2, :], block[block.height // 2 :, :]
        return np.vstack([resample(source, read, half, smooth) for half in halves])
    halves = block[:, : block.width // 2], block[:, block.width // 2 :]
    return np.hstack([resample(source, read, half, smooth) for half in halves])


def _from_points(source: GeoBox, read: Read, block: GeoBox, scale: float) -> Cells:
    """Average the source at a few points in each cell."""
    count = int(np.clip(math.ceil(scale), 1, 8))
    across, down = ((np.arange(side * count) + 0.5) / count for side in block.shape.xy)
    columns, rows = np.floor(_in_cells(locate(block, across, down, crs_of(source).proj), source))
    if turn := _columns_per_turn(source):
        columns %= turn
    within = (columns >= 0) & (columns < source.width) & (rows >= 0) & (rows < source.height)
    tiles = np.where(within, rows // BLOCK * source.width + columns // BLOCK, -1)
    values = np.full(tiles.shape, np.nan, np.float32)
    for tile in np.unique(tiles[within]):
        row, column = (own[tiles == tile].astype(int) for own in (rows, columns))
        cells = read(slice(row.min(), row.max() + 1), slice(column.min(), column.max() + 1))
        values[tiles == tile] = cells[row - row.min(), column - column.min()]
    by_cell = values.reshape(block.height, count, block.width, count)
    known = (~np.isnan(by_cell)).sum((1, 3))
    return (np.nansum(by_cell, (1, 3)) / np.where(known, known, np.nan)).astype(np.float32)


def _warp(cells: Cells, source: GeoBox, block: GeoBox, scale: float, smooth: bool) -> Cells:
    steps, shape, same_crs = ~source.affine @ block.affine, block.shape.yx, block.crs == source.crs

    def warp(values: NDArray[Any], resampling: Resampling) -> Cells:
        if same_crs and steps.b == steps.d == 0 and not crs_of(source).geographic:
            if resampling == Resampling.nearest:
                return aligned.nearest(values, steps, shape)
            if resampling == Resampling.bilinear:
                return aligned.bilinear(values, steps, shape)
            if aligned.nests(source.shape.yx, steps, shape):
                return aligned.average(values, steps, shape)
        result = np.full(block.shape.yx, np.nan, np.float32)
        reproject(
            values.astype(np.float32, copy=False),
            result,
            src_transform=source.affine,
            src_crs=crs_of(source).wkt,
            src_nodata=np.nan,
            dst_transform=block.affine,
            dst_crs=crs_of(block).wkt,
            dst_nodata=np.nan,
            resampling=resampling,
            # Left to guess these, GDAL would size its kernel differently in each block. In an
            # average, they keep a cell that lies up to half outside the source.
            XSCALE=4 / max(scale, 4),
            YSCALE=4 / max(scale, 4),
        )
        return result

    if scale < _SKIPS_CELLS and not smooth:
        return warp(cells, Resampling.nearest)
    resampling = Resampling.bilinear if smooth and scale < _COARSER else Resampling.average
    barrier = np.isinf(cells)
    if not barrier.any():
        return warp(cells, resampling)
    result = warp(np.where(barrier, np.nan, cells), resampling)
    # A line of barriers covers 1 / scale of a cell, or half that where it straddles two.
    is_nested = same_crs and np.allclose(steps[:6], np.round(steps[:6]), rtol=0, atol=1e-5)
    result[warp(barrier, resampling) >= min((0.9 if is_nested else 0.45) / scale, 0.5)] = np.inf
    return result
