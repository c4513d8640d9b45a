"""The median of each cell's clear observations.

Observations are uint16 counts of 0.0001 reflectance, with 0 for none, laid out as (pass,
cell). The median sorts a strip of cells at a time with a fixed network of compare-and-swap
steps. Every step is the same for all cells, so it compiles to vector instructions, and a strip
of all passes fits in the processor's first cache. Missing observations sort to the front.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from conservai_geo.imagery.read.kernels import Counts, Positions, kernel

_STRIP = 1024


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


@kernel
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


@kernel
def _add(clear: NDArray[np.uint8], seen: Counts) -> None:
    for i in range(len(seen)):
        seen[i] += clear[i]


@kernel
def _copy_clear(values: Counts, clear: NDArray[np.uint8], out: Counts) -> None:
    for i in range(len(values)):
        out[i] = values[i] * clear[i]


@kernel
def _compare_swap(low: Counts, high: Counts) -> None:
    for i in range(len(low)):
        first, second = low[i], high[i]
        low[i], high[i] = min(first, second), max(first, second)


@kernel
def _keep_middle(values: Counts, rank: int, seen: Counts, upper: Counts, lower: Counts) -> None:
    """Keep the values, `rank` from the largest, that are a cell's upper or lower middle one."""
    twice = np.uint16(2 * rank)
    for i in range(len(seen)):
        value, count, above, below = values[i], seen[i], upper[i], lower[i]
        upper[i] = value if twice < count else above
        lower[i] = value if twice <= count else below


@kernel
def _average(upper: Counts, lower: Counts, seen: Counts, out: NDArray[np.float32]) -> None:
    for i in range(len(out)):
        mean = (np.float32(upper[i]) + np.float32(lower[i])) * np.float32(0.5)
        out[i] = mean if seen[i] else np.float32(np.nan)
