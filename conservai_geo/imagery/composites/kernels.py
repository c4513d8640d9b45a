"""The compiled loops of compositing.

Observations are uint16 counts of 0.0001 reflectance, with 0 for none, laid out as (pass,
cell). The median sorts a strip of cells at a time with a fixed network of compare-and-swap
steps. Every step is the same for all cells, so it compiles to vector instructions, and a strip
of all passes fits in the processor's first cache. Missing observations sort to the front.
"""

from __future__ import annotations

from functools import cache

import numba
import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.uint16]
Positions = NDArray[np.int32]

_STRIP = 1024
_kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


def masked_median(
    counts: Counts, clear: NDArray[np.bool_]
) -> tuple[NDArray[np.float32], NDArray[np.uint16]]:
    """Return each cell's median count over its clear passes, and the number of those.

    `counts` and `clear` have the passes on their first axis. No clear pass gives NaN.

    >>> counts = np.array([[10], [40], [900]], np.uint16)
    >>> masked_median(counts, np.array([[True], [True], [False]]))
    (array([25.], dtype=float32), array([2], dtype=uint16))
    """
    medians = np.empty(counts.shape[1:], np.float32)
    clear_count = np.zeros(counts.shape[1:], np.uint16)
    flat = (len(counts), medians.size)
    _median(
        counts.reshape(flat),
        clear.view(np.uint8).reshape(flat),
        _sorting_network(len(counts)),
        medians.reshape(-1),
        clear_count.reshape(-1),
    )
    return medians, clear_count


@cache
def _sorting_network(size: int) -> Positions:
    """Return the pairs of Batcher's odd-even merge sort."""
    pairs = []
    run = 1
    while run < size:
        gap = run
        while gap:
            for start in range(gap % run, size - gap, 2 * gap):
                for low in range(start, min(start + gap, size - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        pairs.append((low, low + gap))
            gap //= 2
        run *= 2
    return np.array(pairs, np.int32).reshape(-1, 2)


@_kernel
def _median(
    counts: Counts,
    clear: NDArray[np.uint8],
    network: Positions,
    medians: NDArray[np.float32],
    clear_count: Counts,
) -> None:
    passes, cells = counts.shape
    strip = np.zeros((passes, _STRIP), np.uint16)
    middle = np.zeros((2, _STRIP), np.uint16)
    for start in range(0, cells, _STRIP):
        stop = min(start + _STRIP, cells)
        seen = clear_count[start:stop]
        for p in range(passes):
            _add(clear[p, start:stop], seen)
            _copy_clear(counts[p, start:stop], clear[p, start:stop], strip[p])
        for step in range(len(network)):
            _compare_swap(strip[network[step, 0]], strip[network[step, 1]])
        for rank in range(passes // 2 + 1 if passes else 0):
            _keep_middle(strip[passes - 1 - rank], rank, seen, middle[0], middle[1])
        _average(middle[0], middle[1], seen, medians[start:stop])


@_kernel
def _add(clear: NDArray[np.uint8], seen: Counts) -> None:
    for i in range(len(seen)):
        seen[i] += clear[i]


@_kernel
def _copy_clear(values: Counts, clear: NDArray[np.uint8], out: Counts) -> None:
    for i in range(len(values)):
        out[i] = values[i] * clear[i]


@_kernel
def _compare_swap(low: Counts, high: Counts) -> None:
    for i in range(len(low)):
        first, second = low[i], high[i]
        low[i], high[i] = min(first, second), max(first, second)


@_kernel
def _keep_middle(values: Counts, rank: int, seen: Counts, upper: Counts, lower: Counts) -> None:
    """Keep the values, `rank` from the largest, that are a cell's upper or lower middle one."""
    twice = np.uint16(2 * rank)
    for i in range(len(seen)):
        value, count, above, below = values[i], seen[i], upper[i], lower[i]
        upper[i] = value if twice < count else above
        lower[i] = value if twice <= count else below


@_kernel
def _average(upper: Counts, lower: Counts, seen: Counts, out: NDArray[np.float32]) -> None:
    for i in range(len(out)):
        mean = (np.float32(upper[i]) + np.float32(lower[i])) * np.float32(0.5)
        out[i] = mean if seen[i] else np.float32(np.nan)


@_kernel
def take_lines(source: NDArray, rows: Positions, columns: Positions, out: NDArray) -> None:
    """Set out[i, j] to source[rows[i], columns[j]]."""
    for i in range(len(rows)):
        line, target = source[rows[i]], out[i]
        if i and rows[i] == rows[i - 1]:
            previous = out[i - 1]
            for j in range(len(columns)):
                target[j] = previous[j]
        else:
            for j in range(len(columns)):
                target[j] = line[np.uint32(columns[j])]


@_kernel
def take_cells(source: NDArray, cells: Positions, out: NDArray) -> None:
    """Set out[i] to source[cells[i]], in flat arrays."""
    for i in range(len(cells)):
        out[i] = source[np.uint32(cells[i])]


@_kernel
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


@_kernel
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


@_kernel
def subtract_offset(values: Counts, offset: np.uint16) -> None:
    """Subtract in place, down to 1 at least. 0 stays 0."""
    floor = np.uint16(offset + 1)
    for i in range(len(values)):
        value = values[i]
        values[i] = np.uint16(max(value, floor) - offset) if value else value
