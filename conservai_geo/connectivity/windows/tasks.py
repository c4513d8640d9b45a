"""Moving windows as dask tasks.

A task owns a square of target blocks. It reads the patch that their windows cover and returns
their summed maps on that patch, so no window is solved twice. Patches overlap, and add up.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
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
    cache: Path | None,
    threads: int,
    estimate: Estimate,
) -> Arrays:
    """Solve rasters that are in memory, on dask's current cluster or else on threads."""
    shape = layers[0].shape
    corners, side = lay_patches(job, shape)
    solve = partial(solve_patch, job, None if cache is None else Path(cache).resolve())
    totals: Arrays = {}
    lock = threading.Lock()

    def cut(corner: Corner) -> NDArray[np.float64]:
        patch = np.full((len(layers), side, side), np.nan)
        there, here = overlap(corner, patch.shape, shape)
        patch[here] = [layer[there] for layer in layers]
        return patch

    with estimate.progress("Solving moving windows", len(corners)) as advance:

        def add(corner: Corner, result: Arrays) -> None:
            there, here = overlap(corner, (side, side), shape)
            with lock:
                if not totals:
                    totals.update(
                        maps=np.zeros((len(result["maps"]), *shape)), counts=0 * result["counts"]
                    )
                totals["maps"][there] += result["maps"][here]
                totals["counts"] += result["counts"]
            advance(1)

        if (client := _cluster()) is not None:
            _solve_on_cluster(client, corners, cut, solve, add)
        else:
            from dask.threaded import get

            def task(corner: Corner) -> None:
                add(corner, solve(cut(corner)))

            graph = {("windows", n): (partial(task, corner),) for n, corner in enumerate(corners)}
            get(graph, list(graph), num_workers=threads)
    return totals


def _margin(job: WindowJob) -> int:
    return max(job.reach - job.block // 2, 0)


def _cluster() -> Any:
    if "distributed" not in sys.modules:
        return None
    from conservai_geo.scheduler import current_client

    return current_client()


def _solve_on_cluster(
    client: Any,
    corners: list[Corner],
    cut: Callable[[Corner], Any],
    solve: Callable[[Any], Arrays],
    add: Callable[[Corner, Arrays], None],
) -> None:
    """Keep a few patches in flight for each worker thread, so the cluster never holds them all."""
    from distributed import as_completed

    running, corner_of = as_completed(loop=client.loop), {}
    in_flight = 2 * max(1, sum(client.nthreads().values()))
    for number, corner in enumerate(corners, start=1):
        future = client.submit(solve, cut(corner), pure=False)
        corner_of[future.key] = corner
        running.add(future)
        while running.count() > (in_flight if number < len(corners) else 0):
            done = next(running)
            add(corner_of.pop(done.key), done.result())
