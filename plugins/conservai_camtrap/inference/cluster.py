"""Sharing images out among the workers of a dask cluster."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from conservai_camtrap.inference.engine import Engine, Job, Recipe

if TYPE_CHECKING:
    from distributed import Client

_LARGEST_SHARD = 128
# One shard at a time in a process: its networks already use all its cores, or its GPU.
_turn = threading.Lock()


def work_on_cluster(
    client: Client, recipe: Recipe, version: bytes, jobs: Sequence[Job]
) -> Iterator[list[Job]]:
    """Yield finished shards, with two a worker under way. `version` identifies the models."""
    from distributed import as_completed

    window = 2 * max(1, len(client.nthreads()))
    size = min(_LARGEST_SHARD, max(1, len(jobs) // window))
    running = as_completed(loop=client.loop)
    for start in range(0, len(jobs), size):
        running.add(client.submit(_shard, recipe, version, jobs[start : start + size], pure=False))
        if running.count() >= window:
            yield next(running).result()
    for future in running:
        yield future.result()


def _shard(recipe: Recipe, version: bytes, jobs: Sequence[Job]) -> list[Job]:
    from distributed import get_worker

    # dask starts its workers with OMP_NUM_THREADS=1, which would leave all but one core idle.
    cores = get_worker().state.nthreads
    with _turn:
        return [job for batch in _engine(recipe, version).work(jobs, cores) for job in batch]


@lru_cache(maxsize=1)
def _engine(recipe: Recipe, version: bytes) -> Engine:
    return Engine(recipe)
