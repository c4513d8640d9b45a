"""Features as species models see them: in coarser cells, and at several radii."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from conservai_geo.grid import BLOCK, as_layer, grid_of


def coarsened(features: xr.Dataset, step: int) -> xr.Dataset:
    """Average squares of `step` cells, over those that have data."""
    if step == 1:
        return features
    grid = grid_of(features).zoom_out(step)
    layers = {name: _means(da.asarray(layer.data), step) for name, layer in features.items()}
    return xr.Dataset({name: as_layer(means, grid) for name, means in layers.items()})


def _means(values: da.Array, step: int) -> da.Array:
    """Sum within each block first, and then join the parts of the squares that blocks share.

    xarray's `coarsen` cuts the blocks anew, which holds much of a large raster in memory.
    """
    # Along each axis, for each block, the square of each of its cells and then of its sums.
    cells = [np.split(np.arange(sum(x)) // step, np.cumsum(x)[:-1]) for x in values.chunks]
    parts = [list(map(np.unique, axis)) for axis in cells]

    def sum_block(block: NDArray[Any], block_id: tuple[int, int, int]) -> NDArray[Any]:
        known = ~np.isnan(block)
        squares = cells[0][block_id[1]], cells[1][block_id[2]]
        return np.stack([_sums(x, *squares) for x in (np.where(known, block, 0), known)])

    chunks = (2,), *(tuple(map(len, axis)) for axis in parts)
    sums = values.map_blocks(sum_block, new_axis=0, chunks=chunks, meta=np.empty((0, 0, 0)))
    rows, columns = (
        da.from_array(squares, (tuple(np.bincount(squares // BLOCK).tolist()),))
        for squares in map(np.concatenate, parts)
    )
    blocks = da.core.normalize_chunks(BLOCK, [math.ceil(size / step) for size in values.shape])
    return da.blockwise(
        _joined,
        "yx",
        *(sums.rechunk((2, *rows.chunks, *columns.chunks)), "vyx", rows, "y", columns, "x"),
        adjust_chunks=dict(zip("yx", blocks, strict=True)),
        concatenate=True,
        meta=np.empty((0, 0), np.float32),
    )


def _sums(values: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    """Add up the columns, and then the rows, that have the same label."""
    for axis, labels in (1, columns), (0, rows):
        values = np.add.reduceat(values, np.unique(labels, return_index=True)[1], axis, float)
    return values


def _joined(parts: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    totals, counts = (_sums(part, rows, columns) for part in parts)
    return (totals / np.where(counts > 0, counts, np.nan)).astype(np.float32)


def at_radii(features: xr.Dataset, radii: Sequence[float]) -> xr.Dataset:
    """Replace each feature by its mean within each radius."""
    # SciPy's filters are slow to load, and most studies map no species.
    from conservai_geo.species.tracks.layers import with_surroundings

    return with_surroundings(features, list(features), radii).drop_vars(list(features))


def at_points(covariates: xr.Dataset, xy: pd.DataFrame) -> pd.DataFrame:
    from conservai_geo.species.tracks.layers import values_at

    # Rounding errors in the mean of a patch of zeros must not pass for variation.
    return values_at(covariates, list(covariates), xy.to_numpy()).round(9).set_axis(xy.index)
