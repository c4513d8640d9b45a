"""Resampling between grids whose rows and columns are parallel, one axis at a time.

It gives what GDAL's warper does, several times as fast. `steps` takes the target's columns and
rows to the source's.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray

Cells = NDArray[np.float32]
Shape = tuple[int, int]


def nearest(cells: NDArray[Any], steps: Affine, shape: Shape) -> Cells:
    """Take the cell under each centre."""
    result = np.pad(cells.astype(np.float32, copy=False), 1, constant_values=np.nan)
    for axis, centres in _centres(steps, shape):
        result = result.take(np.floor(centres + 1e-10).astype(int) + 1, axis, mode="clip")
    return result


def bilinear(cells: NDArray[Any], steps: Affine, shape: Shape) -> Cells:
    """Interpolate between the known cells. A centre in an unknown cell stays unknown."""
    known = ~np.isnan(cells)
    result = _interpolated(np.where(known, cells, 0), steps, shape)
    if not known.all():
        result /= np.maximum(_interpolated(known, steps, shape), 1e-9)
    return result.astype(np.float32) + nearest(np.where(known, 0, cells), steps, shape)


def nests(source: Shape, steps: Affine, shape: Shape) -> bool:
    """Say whether each cell is a whole number of the source's, and lies within it."""
    if not np.allclose(steps[:6], np.round(steps[:6]), rtol=0, atol=1e-8):
        return False
    return all(
        step > 0 and min(start, size - start - step * count) >= 0
        for (start, step), size, count in zip(_whole(steps), source, shape, strict=True)
    )


def average(cells: NDArray[Any], steps: Affine, shape: Shape) -> Cells:
    """Average the known cells within each cell of a grid that `nests`."""
    (top, down), (left, across) = _whole(steps)
    under = cells[top : top + shape[0] * down, left : left + shape[1] * across]

    def summed(values: NDArray[Any]) -> NDArray[np.float64]:
        rows = values.reshape(shape[0], down, -1).sum(axis=1, dtype=np.float64)
        return sum((rows[:, x::across] for x in range(1, across)), rows[:, ::across])

    known = ~np.isnan(under)
    if known.all():
        return (summed(under) / (down * across)).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return (summed(np.where(known, under, 0)) / summed(known)).astype(np.float32)


def _whole(steps: Affine) -> list[tuple[int, int]]:
    return [(round(steps.f), round(steps.e)), (round(steps.c), round(steps.a))]


def _centres(steps: Affine, shape: Shape) -> list[tuple[int, NDArray[np.float64]]]:
    """Columns come first, while there are few rows. Taking whole rows is then only a copy."""
    rows, columns = (np.arange(count) + 0.5 for count in shape)
    return [(1, steps.c + steps.a * columns), (0, steps.f + steps.e * rows)]


def _interpolated(cells: NDArray[Any], steps: Affine, shape: Shape) -> NDArray[np.float64]:
    result = cells.astype(np.float64)
    for axis, centres in _centres(steps, shape):
        first, share = np.divmod(centres - 0.5, 1)
        share = np.expand_dims(share, 1 - axis)
        result, after = (result.take(first.astype(int) + x, axis, mode="clip") for x in (0, 1))
        result *= 1 - share
        after *= share
        result += after
    return result
