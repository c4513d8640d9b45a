"""Moving windows as tasks, for threads or a dask cluster.

A task owns a square of target blocks. It reads the patch that their windows cover and returns
their summed maps on that patch, so no window is solved twice. Patches overlap, and add up.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from conservai_geo.cache import Arrays, cache_key, cached
from conservai_geo.connectivity.estimate import Estimate
from conservai_geo.connectivity.windows.cost import tile_side

# Raise this when a patch's result changes.
_PATCH_VERSION = 1

Corner = tuple[int, int]


class WindowJob(Protocol):
    """A frozen dataclass of settings that sums the windows of one patch."""

    @property
    def reach(self) -> int: ...

    @property
    def block(self) -> int: ...

    def solve(self, patch: NDArray[np.float64]) -> Arrays:
        """From (layer, row, column) inputs, NaN off the raster, return "maps" and any "counts"."""


def lay_patches(job: WindowJob, shape: Sequence[int]) -> tuple[list[Corner], int]:
    """Return the top left corners of the patches, which may lie off the raster, and their side."""
    side, margin = tile_side(job.reach, job.block), _margin(job)
    rows, columns = (range(-margin, length - margin, side) for length in shape)
    return list(product(rows, columns)), side + 2 * margin


def targets_in(job: WindowJob, patch_shape: Sequence[int]) -> Iterator[Corner]:
    """Yield the centre of each block that a patch owns."""
    margin = _margin(job)
    rows, columns = (range(margin + job.block // 2, n - margin, job.block) for n in patch_shape)
    return product(rows, columns)


def around(centre: Corner, reach: int) -> tuple[slice, slice]:
    """Return the square of cells that extends `reach` each way from a centre."""
    row, column = centre
    return slice(row - reach, row + reach + 1), slice(column - reach, column + reach + 1)


def overlap(offset: Corner, inner: Sequence[int], outer: Sequence[int]) -> tuple[Any, Any]:
    """Return where an array at `offset` meets another: the index in that other, then its own."""
    spans = [
        (max(start, 0), min(start + size, limit), start)
        for start, size, limit in zip(offset, inner[-2:], outer[-2:], strict=True)
    ]
    return (
        (..., *(slice(low, high) for low, high, _ in spans)),
        (..., *(slice(low - start, high - start) for low, high, start in spans)),
    )


def settings_of(job: Any) -> list[Any]:
    return [_PATCH_VERSION, type(job).__name__, asdict(job)]


def solve_patch(job: WindowJob, cache: Path | None, patch: NDArray[np.float64]) -> Arrays:
    """Solve a patch, unless the cache holds the result for these very inputs."""
    if cache is None:
        return job.solve(patch)
    # NaNs differ in sign and payload by how they arose, which must not change the hash.
    key = cache_key(settings_of(job), np.where(np.isnan(patch), np.nan, patch))
    return cached(cache, key, partial(job.solve, patch))


def sum_windows(
    job: WindowJob,
    layers: Sequence[NDArray[Any]],
    maps: NDArray[np.float64],
    cache: Path | None,
    threads: int,
    estimate: Estimate,
) -> NDArray[np.int64]:
    """Solve rasters that are in memory, add the windows to `maps`, and return the summed counts."""
    shape = layers[0].shape
    corners, side = lay_patches(job, shape)
    solve = partial(solve_patch, job, None if cache is None else Path(cache).resolve())
    pool, threads = _executor(threads)
    counts: Any = 0
    # A few patches wait for each thread, so that they are never all in memory.
    waiting: deque[tuple[Corner, Future[Arrays]]] = deque()
    with estimate.progress("Solving moving windows", len(corners)) as advance, pool:
        try:
            for corner in corners:
                patch = np.full((len(layers), side, side), np.nan)
                there, here = overlap(corner, patch.shape, shape)
                patch[here] = [layer[there] for layer in layers]
                waiting.append((corner, pool.submit(solve, patch)))
                while len(waiting) > (0 if corner == corners[-1] else 4 * threads):
                    there, here = overlap(waiting[0][0], patch.shape, shape)
                    result = waiting.popleft()[1].result()
                    maps[there] += result["maps"][here]
                    counts += result["counts"]
                    advance(1)
        finally:
            for _, future in waiting:
                future.cancel()
    return counts


def _margin(job: WindowJob) -> int:
    return max(job.reach - job.block // 2, 0)


def _executor(threads: int) -> tuple[Executor, int]:
    """Return dask's current cluster and its threads, or else so many threads of this process."""
    if "distributed" in sys.modules:
        from conservai_geo.scheduler import current_client

        if (client := current_client()) is not None:
            return client.get_executor(pure=False), max(1, sum(client.nthreads().values()))
    return ThreadPoolExecutor(threads), threads
