"""Slope and smoothing: lazy layers in which a cell's value depends on the cells round it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from scipy import ndimage

from conservai_geo.files.circles import mean_within
from conservai_geo.grid import BLOCK, as_layer

#: Builds a lazy layer on any grid. It is asked for a wider one, so that edges are like the middle.
Source = Callable[[GeoBox], xr.DataArray]


def slope(heights: Source, grid: GeoBox) -> xr.DataArray:
    """Return the slope in degrees, by Horn's (1981) method, of heights in metres.

    Beside a cell with no data, it comes from the neighbours that have some.
    """
    return _focal(partial(_slope, sides=np.abs(grid.resolution.yx)), heights, grid, 1)


def _slope(heights: NDArray[Any], sides: NDArray[Any]) -> NDArray[Any]:
    down, across = _rise(heights.T).T / sides[0], _rise(heights) / sides[1]
    return np.degrees(np.arctan(np.hypot(down, across)))


def _rise(heights: NDArray[Any]) -> NDArray[Any]:
    """Average the six steps from one column to the next that lie round each cell."""
    steps = np.diff(heights, append=np.nan)
    add = partial(ndimage.correlate, weights=[[1, 1], [2, 2], [1, 1]], mode="constant")
    count = add(np.isfinite(steps).astype(float))
    return add(np.nan_to_num(steps)) / np.where(count, count, np.nan)


def smoothed(values: Source, grid: GeoBox, radius: float) -> xr.DataArray:
    """Return the mean of the cells with data whose centres lie within `radius` metres."""
    depth, (down, across) = cells_within(radius, grid), grid.resolution.yx
    rows, columns = np.ogrid[-depth : depth + 1, -depth : depth + 1]
    disc = np.hypot(rows * down, columns * across) <= radius * (1 + 1e-9)
    return _focal(partial(mean_within, disc=disc), values, grid, depth)


def cells_within(radius: float, grid: GeoBox) -> int:
    """Count the cells that a radius reaches beyond the middle one."""
    return int(radius * (1 + 1e-9) / min(map(abs, grid.resolution.xy)))


def _focal(
    compute: Callable[[NDArray[Any]], NDArray[Any]], source: Source, grid: GeoBox, depth: int
) -> xr.DataArray:
    wide = source(grid.pad(depth)).data
    cells = wide.map_overlap(
        partial(_keeping_gaps, compute), depth=depth, boundary="none", dtype=np.float32
    )
    inner = cells[depth : depth + grid.height, depth : depth + grid.width]
    return as_layer(inner.rechunk(BLOCK), grid)


def _keeping_gaps(
    compute: Callable[[NDArray[Any]], NDArray[Any]], values: NDArray[Any]
) -> NDArray[np.float32]:
    return np.where(np.isnan(values), np.nan, compute(values.astype(float))).astype(np.float32)
