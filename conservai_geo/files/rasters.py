"""Bringing raster files, and layers on other grids, lazily onto a grid."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import dask
import numpy as np
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from conservai_geo.files.bands import Band, Convert, find_band
from conservai_geo.files.resampling import Cells, resample
from conservai_geo.grid import BLOCK, as_layer, grid_of, lazy_cells, lazy_layers


def raster_grid(path: Path, band: int | str | None = 1) -> GeoBox:
    """Check that a file is a georeferenced raster with that band, and return its grid.

    With `band` None, the file must have exactly one.
    """
    return find_band(path, band).grid


def read_raster(
    path: Path,
    grid: GeoBox,
    *,
    band: int | str = 1,
    convert: Convert | None = None,
    smooth: bool = True,
) -> xr.DataArray:
    """Bring one band of a file onto a grid, as a lazy layer.

    `convert` is applied to the file's own cells, before any resampling, so that class codes are
    never averaged. A finer file is averaged. Any other is interpolated, or with `smooth` off
    read by nearest neighbour. Infinite cells are barriers: a coarser cell is one if it holds
    enough of them to cross it.
    """
    return as_layer(lazy_band(find_band(path, band), grid, convert, smooth), grid).rename("layer")


def lazy_band(band: Band, grid: GeoBox, convert: Convert | None = None, smooth: bool = True) -> Any:
    """Do `read_raster` for a band that is already found, and return the bare dask array."""
    return lazy_cells(partial(_cells, band, convert, smooth), grid)


def _cells(band: Band, convert: Convert | None, smooth: bool, block: GeoBox) -> Cells:
    return read_block(band, convert, smooth, block)[0]


def read_block(band: Band, convert: Convert | None, smooth: bool, block: GeoBox) -> Cells:
    """Do `read_raster` for one block, now. The result is (1, y, x)."""

    def read(rows: slice, columns: slice) -> NDArray[Any]:
        return band.read(file, rows, columns, convert)[0]

    with band.opened() as file:
        return resample(band.grid, read, block, smooth)[np.newaxis]


def regrid(layer: xr.DataArray, grid: GeoBox) -> xr.DataArray:
    """Bring a layer in memory or in dask onto a grid, lazily, as `read_raster` does a file."""
    source, layer = grid_of(layer), layer.astype(np.float32)
    if source == grid:
        return as_layer(layer.chunk(BLOCK).data, grid)
    return lazy_layers(partial(_layer_block, layer.data, source), grid, ["layer"])["layer"]


def _layer_block(values: Any, source: GeoBox, block: GeoBox) -> Cells:
    def read(rows: slice, columns: slice) -> Cells:
        return dask.compute(values[rows, columns], scheduler="synchronous")[0]

    return resample(source, read, block, smooth=True)[np.newaxis]
