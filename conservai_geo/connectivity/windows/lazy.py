"""Moving windows on lazy layers: each chunk of the result adds up the patches that touch it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from conservai_geo.connectivity.windows.tasks import (
    Corner,
    WindowJob,
    lay_patches,
    overlap,
    settings_of,
    solve_patch,
)
from conservai_geo.grid import BLOCK


def lazy_window_sums(
    job: WindowJob, layers: Sequence[Any], maps: int, cache: Path | None
) -> da.Array:
    """Return the job's (map, row, column) sums over NumPy or dask arrays of one shape."""
    stack = da.stack([da.asarray(layer) for layer in layers]).rechunk((-1, BLOCK, BLOCK))
    _, heights, widths = stack.chunks
    corners, side = lay_patches(job, stack.shape[1:])
    folder = None if cache is None else Path(cache).resolve()
    token = tokenize(stack.name, settings_of(job), str(folder))
    solved, summed = f"windows-{token}", f"window-sum-{token}"

    tasks: dict[Any, Any] = {}
    touching: dict[Corner, list[Corner]] = {}
    for top, left in corners:
        chunks = _chunks_under((top, left), side, stack.shape[1:])
        offsets = [(i * BLOCK - top, j * BLOCK - left) for i, j in chunks]
        solve = partial(_solve, job, folder, side, offsets)
        tasks[solved, top, left] = (solve, *((stack.name, 0, *chunk) for chunk in chunks))
        for chunk in chunks:
            touching.setdefault(chunk, []).append((top, left))
    for (i, j), near in touching.items():
        offsets = [(top - i * BLOCK, left - j * BLOCK) for top, left in near]
        add = partial(_add, (maps, heights[i], widths[j]), offsets)
        tasks[summed, 0, i, j] = (add, *((solved, *corner) for corner in near))
    graph = HighLevelGraph.from_collections(summed, tasks, [stack])
    return da.Array(graph, summed, ((maps,), heights, widths), dtype=np.float64)


def _chunks_under(corner: Corner, side: int, shape: Sequence[int]) -> list[Corner]:
    rows, columns = (
        range(max(start, 0) // BLOCK, (min(start + side, limit) - 1) // BLOCK + 1)
        for start, limit in zip(corner, shape, strict=True)
    )
    return list(product(rows, columns))


def _solve(
    job: WindowJob, cache: Path | None, side: int, offsets: list[Corner], *chunks: NDArray[Any]
) -> NDArray[Any]:
    patch = np.full((len(chunks[0]), side, side), np.nan)
    for offset, chunk in zip(offsets, chunks, strict=True):
        there, here = overlap(offset, chunk.shape, patch.shape)
        patch[there] = chunk[here]
    return solve_patch(job, cache, patch)["maps"]


def _add(shape: tuple[int, ...], offsets: list[Corner], *patches: NDArray[Any]) -> NDArray[Any]:
    total = np.zeros(shape)
    for offset, patch in zip(offsets, patches, strict=True):
        there, here = overlap(offset, patch.shape, shape)
        total[there] += patch[here]
    return total
