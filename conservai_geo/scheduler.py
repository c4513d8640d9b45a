"""Running lazy layers block by block, on this machine's threads or on a dask cluster."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from conservai_geo.errors import InputError
from conservai_geo.progress import progress_bar
from conservai_geo.resources import core_count

if TYPE_CHECKING:
    from distributed import Client

Consume = Callable[[int, int, Sequence[NDArray[Any]]], None]

# One block from a graph this shallow takes less time than starting threads does.
_FEW_STEPS = 3


@contextmanager
def use_scheduler(address: str | None) -> Iterator[Client | None]:
    """Send dask's work to a cluster.

    Parameters
    ----------
    address
        That of a dask scheduler. With None, a client that is already open is used, or else this
        machine's threads.

    Yields
    ------
    distributed.Client or None
        The client that dask uses within the block, if there is one.

    Raises
    ------
    InputError
        If no scheduler answers, or it has no workers.
    """
    if address is None:
        with dask.config.set(num_workers=core_count()):
            yield current_client()
        return
    from distributed import Client

    try:
        client = Client(address, timeout=15)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No dask scheduler answers at {address}. Start one with `dask scheduler`, or leave "
            "out --scheduler to run on this machine."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError as error:
            raise InputError(
                f"The scheduler at {address} has no workers. Start some with "
                f"`dask worker {address}`."
            ) from error
        yield client


def current_client() -> Client | None:
    """Return the cluster client that dask is using, if there is one."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def for_each_block(
    arrays: Sequence[da.Array],
    consume: Consume,
    description: str,
    only: Container[tuple[int, ...]] | None = None,
) -> None:
    """Compute arrays block by block, so that no whole raster is gathered anywhere.

    Parameters
    ----------
    arrays
        2-D arrays with the same chunks. Only a few blocks for each thread are held at once.
    consume
        Called as ``consume(top, left, blocks)``, with a block of each array. It runs in this
        process, one call at a time and in no set order.
    description
        The label of the progress bar.
    only
        The blocks to compute, by their row and column among the blocks. By default, all.
    """
    is_trivial = all(x.numblocks == (1, 1) and len(x.dask.layers) <= _FEW_STEPS for x in arrays)
    if is_trivial and current_client() is None:
        with progress_bar(description, 1):
            consume(0, 0, dask.compute(*arrays, scheduler="synchronous", optimize_graph=False))
        return
    tops, lefts = (np.cumsum([0, *sizes[:-1]]).tolist() for sizes in arrays[0].chunks)
    delayed = [array.to_delayed(optimize_graph=False) for array in arrays]
    blocks = [
        dask.delayed(_located)(top, left, *(layer[i, j] for layer in delayed))
        for i, top in enumerate(tops)
        for j, left in enumerate(lefts)
        if only is None or (i, j) in only
    ]
    lock = threading.Lock()
    with progress_bar(description, len(blocks)) as advance:

        def take(block: tuple[int, int, Sequence[NDArray[Any]]]) -> None:
            with lock:
                consume(*block)
            advance(1)

        client = current_client()
        if client is None:
            # Blocks already fill the cores, and BLAS threads beneath them would only spin.
            with threadpool_limits(1, "blas"):
                tasks = map(dask.delayed(take), blocks)
                dask.compute(*tasks, scheduler="threads", num_workers=core_count())
        else:
            _stream_from_cluster(client, blocks, take)


def _located(top: int, left: int, *blocks: NDArray[Any]) -> tuple[int, int, Sequence[NDArray[Any]]]:
    return top, left, blocks


def _stream_from_cluster(client: Client, blocks: list[Any], take: Callable[[Any], None]) -> None:
    from distributed import as_completed

    batch = 2 * max(1, sum(client.nthreads().values()))
    running = as_completed(loop=client.loop)
    for start in range(0, len(blocks), batch):
        running.update(client.compute(blocks[start : start + batch]))
        while running.count() > batch:
            take(next(running).result())
    for future in running:
        take(future.result())
