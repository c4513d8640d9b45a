"""The compiled loops that place a file's pixels in a grid's cells, and remove their offset."""

from __future__ import annotations

import numba
import numpy as np
from numpy.typing import NDArray

#: Reflectance in steps of 0.0001, with 0 for no data.
Counts = NDArray[np.uint16]
Positions = NDArray[np.int32]

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


@kernel
def take_cells(source: NDArray, cells: Positions, out: NDArray) -> None:
    """Set out[i] to source[cells[i]], in flat arrays."""
    for i in range(len(cells)):
        out[i] = source[np.uint32(cells[i])]


@kernel
def locate_cells(
    lattice: NDArray[np.float64],
    step: int,
    first: tuple[int, int],
    shape: tuple[int, int],
    out: Positions,
) -> None:
    """Interpolate a lattice of (row, column) positions, and give each cell its flat index.

    The lattice has a point every `step` cells, and the first cell lies `first` cells into it.
    The index is into a window of `shape` that has one more row below it. Cells outside the window
    point into that row.
    """
    height, width = shape
    line = np.empty((2, lattice.shape[2]))
    for i in range(out.shape[0]):
        above, down = divmod(i + first[0], step)
        for axis in range(2):
            for k in range(lattice.shape[2]):
                top = lattice[axis, above, k]
                line[axis, k] = top + (lattice[axis, above + 1, k] - top) * (down / step)
        for k in range(lattice.shape[2] - 1):
            start = k * step - first[1]
            row_slope = (line[0, k + 1] - line[0, k]) / step
            column_slope = (line[1, k + 1] - line[1, k]) / step
            for j in range(max(start, 0), min(start + step, out.shape[1])):
                row = line[0, k] + row_slope * (j - start)
                column = line[1, k] + column_slope * (j - start)
                inside = 0 <= row < height and 0 <= column < width
                out[i, j] = int(row) * width + int(column) if inside else height * width


@kernel
def narrow_window(
    cells: Positions, wanted: NDArray[np.bool_], shape: tuple[int, int]
) -> tuple[int, int, int, int]:
    """Re-index `locate_cells`' result into the least window that holds the wanted cells.

    Return that window's top, left, height and width within the old one.
    """
    height, width = shape
    flat, keep = cells.reshape(-1), wanted.reshape(-1)
    top, left, bottom, right = height, width, -1, -1
    for i in range(len(flat)):
        if keep[i] and flat[i] < height * width:
            row, column = divmod(flat[i], width)
            top, bottom = min(top, row), max(bottom, row)
            left, right = min(left, column), max(right, column)
    new_height, new_width = max(bottom - top + 1, 0), max(right - left + 1, 0)
    for i in range(len(flat)):
        row, column = divmod(flat[i], width)
        inside = keep[i] and row < height
        flat[i] = (row - top) * new_width + column - left if inside else new_height * new_width
    return top, left, new_height, new_width


@kernel
def subtract_offset(values: Counts, offset: np.uint16) -> None:
    """Subtract in place, down to 1 at least. 0 stays 0."""
    floor = np.uint16(offset + 1)
    for i in range(len(values)):
        value = values[i]
        values[i] = np.uint16(max(value, floor) - offset) if value else value
