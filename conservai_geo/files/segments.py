"""The compiled search for each cell's nearest straight segment.

A rectangle of cells keeps only the segments that can be nearest to one of them, and hands those to
its four quarters. So a cell is measured against a few segments, however many there are.
A segment is a row of x and y at its start, then at its end. A point has both ends the same.
"""

from __future__ import annotations

import math

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# The side, in cells, of a rectangle that is not quartered again.
_SMALLEST = 4

_kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


@_kernel
def measure(segments: Floats, x: Floats, y: Floats, distances: NDArray[np.float32]) -> None:
    """Fill in the (y, x) distances from the cells' centres. Those that are 0 already stay 0."""
    pending = [(0, len(y), 0, len(x), segments)]
    while pending:
        top, bottom, left, right, near = pending.pop()
        if not distances[top:bottom, left:right].any():
            continue
        near = _within_reach(near, x[left], y[top], x[right - 1], y[bottom - 1])
        if max(bottom - top, right - left) > _SMALLEST:
            row, column = (top + bottom) // 2, (left + right) // 2
            for rows in (top, row), (row, bottom):
                for columns in (left, column), (column, right):
                    pending.append((*rows, *columns, near))
            continue
        for row in range(top, bottom):
            for column in range(left, right):
                if distances[row, column]:
                    distances[row, column] = _nearest(near, x[column], y[row])


@_kernel
def _within_reach(segments: Floats, x0: float, y0: float, x1: float, y1: float) -> Floats:
    """No cell's nearest segment is over a diagonal farther from the middle than the middle's."""
    squares = np.empty(len(segments))
    for k in range(len(segments)):
        squares[k] = _squared_distance(segments, k, (x0 + x1) / 2, (y0 + y1) / 2)
    reach = math.sqrt(squares.min()) + math.hypot(x1 - x0, y1 - y0) + 1e-3
    return segments[squares <= reach**2]


@_kernel
def _nearest(segments: Floats, x: float, y: float) -> float:
    least = math.inf
    for k in range(len(segments)):
        least = min(least, _squared_distance(segments, k, x, y))
    return math.sqrt(least)


@_kernel
def _squared_distance(segments: Floats, k: int, x: float, y: float) -> float:
    east, north = x - segments[k, 0], y - segments[k, 1]
    run, rise = segments[k, 2] - segments[k, 0], segments[k, 3] - segments[k, 1]
    along, length = east * run + north * rise, run * run + rise * rise
    share = 0.0 if along <= 0 else 1.0 if along >= length else along / length
    return (east - share * run) ** 2 + (north - share * rise) ** 2
