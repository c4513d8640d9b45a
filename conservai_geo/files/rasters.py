"""Reading raster files lazily onto a grid, block by block."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_reproject
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.warp import reproject, transform
from rasterio.windows import Window

from conservai_geo.errors import InputError
from conservai_geo.grid import BLOCK, as_layer, crs_of, grid_of, lazy_layers

Cells = NDArray[np.float32]

# A block that covers more of a fine source than this is read in halves.
_MOST_SOURCE_CELLS = 16_000_000
# Below this ratio of cell sides, two grids count as equally fine.
_COARSER = 1.5
# Above this one, taking the nearest cell would skip whole rows, and any road in them.
_SKIPS_CELLS = 1.01
# GDAL's own default is a twentieth of the machine's memory.
GDAL_CACHE_BYTES = 128 * 2**20

# rasterio hides this about its own in-memory datasets, in a way that fails between threads.
warnings.filterwarnings(
    "ignore", category=NotGeoreferencedWarning, module=r"rasterio\.(warp|features|env)"
)


def raster_grid(path: Path, band: int | None = 1) -> GeoBox:
    """Check that a file is a georeferenced raster with that band, and return its grid.

    With `band` None, the file must have exactly one.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            source = rasterio.open(path)
    except RasterioError as error:
        raise InputError(f"{path} cannot be read as a raster. Save it as a GeoTIFF.") from error
    with source:
        if source.crs is None or source.transform.is_identity:
            raise InputError(
                f"{path} has no coordinate system. Assign one, for example in QGIS with "
                "Raster > Projections > Assign Projection."
            )
        if (source.count != 1) if band is None else (band > source.count):
            raise InputError(
                f"{path} has {source.count} band(s). Choose one of them with `band`, "
                "counting from 1."
            )
        return GeoBox(source.shape, source.transform, source.crs.to_wkt())


def read_raster(
    path: Path,
    grid: GeoBox,
    *,
    band: int = 1,
    convert: Callable[[Cells], NDArray[Any]] | None = None,
    smooth: bool = True,
) -> xr.DataArray:
    """Bring one band of a file onto a grid, as a lazy layer.

    `convert` is applied to the file's own cells, before any resampling, so that class codes are
    never averaged. A finer file is averaged. Any other is interpolated, or with `smooth` off
    read by nearest neighbour. Infinite cells are barriers: a coarser cell is one if it holds
    enough of them to cross it.
    """
    reader = _BlockReader(path.resolve(), path.stat().st_mtime_ns, band, convert, smooth)
    return lazy_layers(reader, grid, ["layer"])["layer"]


def regrid(layer: xr.DataArray, grid: GeoBox) -> xr.DataArray:
    """Bring a layer in memory or in dask onto a grid, lazily."""
    layer = layer.astype(np.float32).assign_attrs(nodata=np.nan).chunk(BLOCK)
    source = grid_of(layer)
    if source != grid:
        finer = _scale(_footprint(grid, source), grid) >= _COARSER
        resampling = "average" if finer else "bilinear"
        layer = xr_reproject(layer, grid, resampling=resampling, chunks=(BLOCK, BLOCK))
    return as_layer(layer.data, grid)


@dataclass(frozen=True)
class _BlockReader:
    path: Path
    modified: int  # part of the dask task's name, so that a rewritten file is read again
    band: int
    convert: Callable[[Cells], NDArray[Any]] | None
    smooth: bool

    def __call__(self, block: GeoBox) -> Cells:
        try:
            with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), rasterio.open(self.path) as source:
                return self._read(source, block)[np.newaxis]
        except RasterioError as error:
            raise InputError(
                f"{self.path} cannot be read to its end ({error.__cause__ or error}). "
                "Copy or export it again."
            ) from error

    def _read(self, source: Any, block: GeoBox) -> Cells:
        result = np.full(block.shape.yx, np.nan, np.float32)
        own = GeoBox(source.shape, source.transform, source.crs.to_wkt())
        columns, rows = footprint = _footprint(block, own)
        if not columns.size:
            return result
        shift = _whole_cell_shift(block, own)
        margin = 2 if shift is None else 0
        left, right = _span(columns, margin, source.width)
        top, bottom = _span(rows, margin, source.height)
        if right <= left or bottom <= top:
            return result
        if (right - left) * (bottom - top) > _MOST_SOURCE_CELLS and max(block.shape) > 1:
            if block.height >= block.width:
                halves = block[: block.height // 2, :], block[block.height // 2 :, :]
                return np.vstack([self._read(source, half) for half in halves])
            halves = block[:, : block.width // 2], block[:, block.width // 2 :]
            return np.hstack([self._read(source, half) for half in halves])

        cells = self._cells(source, Window(left, top, right - left, bottom - top))
        if shift is None:
            part = own[top:bottom, left:right]
            return _resample(cells, part, block, _scale(footprint, block), self.smooth)
        result[top - shift[1] : bottom - shift[1], left - shift[0] : right - shift[0]] = cells
        return result

    def _cells(self, source: Any, window: Window) -> Cells:
        if source.nodata is not None and math.isnan(source.nodata):
            cells = source.read(self.band, window=window, out_dtype=np.float32)
        else:
            masked = source.read(self.band, window=window, masked=True)
            # Undeclared fill values are the float extremes, which no measurement comes near.
            cells = np.where(masked.mask | (abs(masked.data) > 1e37), np.nan, masked.data)
        scale, offset = source.scales[self.band - 1], source.offsets[self.band - 1]
        if (scale, offset) != (1, 0):
            cells = cells * scale + offset
        return np.asarray(self.convert(cells) if self.convert else cells, np.float32)


def _footprint(block: GeoBox, source: GeoBox) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return a lattice of points over the block, as columns and rows of the source."""
    across, down = np.meshgrid(np.linspace(0, block.width, 17), np.linspace(0, block.height, 17))
    lattice: Any = across.ravel(), down.ravel()
    x, y = map(np.asarray, block.affine @ lattice)
    if block.crs != source.crs:
        x, y = map(np.asarray, transform(crs_of(block).wkt, crs_of(source).wkt, x, y))
    placed = np.isfinite(x) & np.isfinite(y)
    lattice = x[placed], y[placed]
    return ~source.affine @ lattice


def _scale(footprint: tuple[NDArray[Any], NDArray[Any]], block: GeoBox) -> float:
    """Return how many source cells lie along one side of a block's cell."""
    if footprint[0].size != 17 * 17:
        return 1.0
    (row_x, column_x), (row_y, column_y) = (np.gradient(v.reshape(17, 17)) for v in footprint)
    area = np.median(abs(row_x * column_y - row_y * column_x)) * 16 * 16
    return math.sqrt(area / (block.width * block.height))


def _span(positions: NDArray[Any], margin: int, size: int) -> tuple[int, int]:
    first, last = math.floor(positions.min() + 1e-4), math.ceil(positions.max() - 1e-4)
    return max(first - margin, 0), min(last + margin, size)


def _whole_cell_shift(block: GeoBox, source: GeoBox) -> tuple[int, int] | None:
    """Return the block's first column and row in the source, if their cells coincide."""
    a, b, column, d, e, row = (~source.affine @ block.affine)[:6]
    same_cells = np.allclose([a, b, d, e], [1, 0, 0, 1], rtol=0, atol=1e-8)
    on_corner = np.allclose([column, row], np.round([column, row]), rtol=0, atol=1e-5)
    if same_cells and on_corner and block.crs == source.crs:
        return round(column), round(row)
    return None


def _resample(cells: Cells, source: GeoBox, block: GeoBox, scale: float, smooth: bool) -> Cells:
    def warp(values: NDArray[Any], resampling: Resampling) -> Cells:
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
            # Left to guess these, GDAL would size its kernel differently in each block.
            XSCALE=1,
            YSCALE=1,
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
    steps = np.array((~source.affine @ block.affine)[:6])
    is_nested = block.crs == source.crs and np.allclose(steps, steps.round(), rtol=0, atol=1e-5)
    result[warp(barrier, resampling) >= min((0.9 if is_nested else 0.45) / scale, 0.5)] = np.inf
    return result


def overlaps(first: GeoBox, second: GeoBox) -> bool:
    """Say whether two grids share any ground."""

    def reaches(one: GeoBox, other: GeoBox) -> bool:
        columns, rows = _footprint(one, other)
        return bool(
            ((columns > 0) & (columns < other.width) & (rows > 0) & (rows < other.height)).any()
        )

    return reaches(first, second) or reaches(second, first)
