"""The sizes of blocks and tiles, and what a moving-window job costs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from conservai_geo.arguments import checks_arguments
from conservai_geo.connectivity.estimate import PROGRAM_BYTES, Estimate
from conservai_geo.errors import InputError
from conservai_geo.resources import available_memory, core_count

# Windows are solved side by side up to this reach in cells, where a batch takes about 300 MB.
WIDEST_BATCH = 150


def choose_block(radius: int, block: int | None) -> int:
    """Return an odd block size: the one given, raised by one if even, or about radius / 5.

    >>> choose_block(100, None), choose_block(12, None), choose_block(100, 4)
    (21, 3, 5)
    """
    if radius < 1 or (block is not None and block < 1):
        raise InputError(
            f"The radius ({radius}) and the block ({block or 'default'}) are counted in cells, and "
            "must be at least 1. Use a larger radius or finer cells."
        )
    return int(radius // 5 if block is None else block) | 1


def tile_side(reach: int, block: int) -> int:
    """Return the side, in cells, of a square of blocks that is worth a task of its own."""
    return block * max(8, -(-max(reach, 64) // block))


@checks_arguments
def window_estimate(shape: tuple[int, int], radius: int, block: int | None = None) -> Estimate:
    """Estimate `connectivity_index` on this machine.

    Parameters
    ----------
    shape
        The raster's rows and columns.
    radius, block
        In cells, as for `connectivity_index`.

    Returns
    -------
    Estimate
        Its ``seconds`` and ``memory_bytes``.

    Raises
    ------
    InputError
        If the radius or the block is less than one cell.

    Examples
    --------
    >>> window_estimate((700, 700), radius=100).memory_bytes < 4e9 * core_count()
    True
    """
    block = choose_block(radius, block)
    return _windows_cost(shape, min(radius, int(math.hypot(*shape)) + block), block, core_count())


def choose_window_threads(
    shape: Sequence[int], reach: int, block: int, other_bytes: int, most: int | None
) -> tuple[int, Estimate]:
    """Return the most threads whose windows fit in memory, and the cost, or refuse the job."""
    available = available_memory()
    for threads in range(most or core_count(), 0, -1):
        windows = _windows_cost(shape, reach, block, threads)
        estimate = replace(windows, memory_bytes=windows.memory_bytes + other_bytes)
        if estimate.memory_bytes <= available:
            break
    estimate.require("Even on one core, this moving-window job")
    return threads, estimate


def _windows_cost(shape: Sequence[int], reach: int, block: int, threads: int) -> Estimate:
    side = 2 * reach + 1
    windows = math.ceil(shape[0] / block) * math.ceil(shape[1] / block)
    seconds = windows * (2e-4 + 2.5e-7 * side**2 + 4e-10 * side**3)
    patch = side + tile_side(reach, block)
    per_thread = side**2 * (700 + 130 * math.log2(side)) + 150 * patch**2
    if reach <= WIDEST_BATCH:
        seconds /= 2
        per_thread += side**2 * (500 + 300 * math.log2(side))
    return Estimate(1 + seconds / threads, int(PROGRAM_BYTES + (threads + 0.5) * per_thread))
