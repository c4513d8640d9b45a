"""Applying a model to layers, lazily and block by block."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords

from conservai_geo.errors import InputError
from conservai_geo.grid import BLOCK, cell_centres, cell_size, grid_of
from conservai_geo.species.validation import Floats

# A block holds two values for each species, so it is smaller than one of a single layer.
_BLOCK = BLOCK // 2

# Takes the cells' covariates and (x, y), and returns float32 values as (value, cell).
Evaluate = Callable[[pd.DataFrame, Floats], NDArray[np.float32]]


def layers_grid(layers: xr.Dataset, names: Sequence[Hashable]) -> GeoBox:
    """Return the grid of these layers, which must have no dimension but y and x."""
    grid = grid_of(layers[names[0]])
    if not isinstance(grid, GeoBox) or not grid.axis_aligned:
        raise InputError("The layers need x and y coordinates, evenly spaced and not rotated.")
    for name in names:
        if odd := set(layers[name].dims) ^ set(layers[names[0]].odc.spatial_dims):
            raise InputError(
                f"The layer {name!r} has the dimensions {layers[name].dims}, and must have y and x "
                f"alone. Choose one value of {min(map(str, odd))}, as with .sel() or .squeeze()."
            )
    return grid


def lazy_map(
    evaluate: Evaluate,
    depth: int,
    layers: xr.Dataset,
    names: Sequence[Hashable],
    resolution: float | None,
) -> xr.DataArray:
    """Return `depth` values in each cell, as (value, y, x).

    With a `resolution`, cells are merged in squares no wider than it, and each square takes the
    covariates of its middle cell. A mean would narrow their range, and classes have none.
    """
    grid = layers_grid(layers, names)
    if resolution is not None and not 0 < resolution < np.inf:
        raise InputError(f"The resolution is {resolution}. Give a size in the units of the layers.")
    step = max(1, int((resolution or 0) / cell_size(grid) + 1e-6))
    rows, columns = (
        np.minimum(np.arange(0, size, step) + step // 2, size - 1) for size in grid.shape.yx
    )
    dims = layers[names[0]].odc.spatial_dims
    blocks = []
    for name in names:
        layer = layers[name].transpose(*dims)
        values = layer.data if layer.chunks else da.from_array(layer.data, BLOCK, name=False)
        if step > 1:
            values = _pick(values, rows, columns)
        if layer.odc.nodata is not None:
            values = da.where(values == layer.odc.nodata, np.nan, values)
        blocks += [values.rechunk(_BLOCK), "yx"]
    x, y = cell_centres(grid)
    stack = da.blockwise(
        _evaluate_block,
        "vyx",
        # One task holds the model, so a cluster receives it once and not with every block.
        *(dask.delayed((evaluate, tuple(names)), traverse=False), None),
        *(da.from_array(x[columns], _BLOCK), "x", da.from_array(y[rows], _BLOCK), "y"),
        *blocks,
        new_axes={"v": depth},
        meta=np.empty((0, 0, 0), np.float32),
    )
    coords = xr_coords(grid.zoom_out(step), dims=("y", "x"))
    if step == 1:
        # Coordinates made afresh could differ in the last digit, and would then not align.
        for own, given in zip("yx", dims, strict=True):
            coords[own] = coords[own].copy(data=layers[given].to_numpy())
    return xr.DataArray(stack, coords, ("value", "y", "x"))


def _pick(values: da.Array, rows: NDArray[Any], columns: NDArray[Any]) -> da.Array:
    """Take these rows and columns within each block, so that no two whole blocks meet."""
    offsets = []
    for wanted, sizes in zip((rows, columns), values.chunks, strict=True):
        edges = np.cumsum([0, *sizes])
        parts = np.split(wanted, wanted.searchsorted(edges[1:-1]))
        offsets.append([part - edge for part, edge in zip(parts, edges, strict=False)])

    def pick(block: NDArray[Any], block_id: tuple[int, int]) -> NDArray[Any]:
        return block[np.ix_(offsets[0][block_id[0]], offsets[1][block_id[1]])]

    chunks = tuple(tuple(map(len, parts)) for parts in offsets)
    return values.map_blocks(pick, chunks=chunks, meta=np.empty((0, 0), values.dtype))


def _evaluate_block(
    model: tuple[Evaluate, Sequence[Hashable]], x: Floats, y: Floats, *blocks: NDArray[Any]
) -> NDArray[np.float32]:
    evaluate, names = model
    table = pd.DataFrame({name: block.ravel() for name, block in zip(names, blocks, strict=True)})
    xy = np.column_stack([np.tile(x, len(y)), np.repeat(y, len(x))])
    return evaluate(table, xy).reshape(-1, len(y), len(x))
