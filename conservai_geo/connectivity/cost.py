"""What a job will cost, known before it starts.

The constants were fitted on one server core. Trust memory to about a third, and time to a factor
of three.
"""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from conservai_geo.errors import InputError

_PROGRAM_BYTES = 200e6
_FLOPS = 4e10
_MOST_CASES = 64


@dataclass(frozen=True)
class Estimate:
    """The wall time and the peak memory of a job on this machine."""

    seconds: float
    memory_bytes: int

    def __str__(self) -> str:
        for unit, length in (("hours", 3600), ("minutes", 60), ("s", 1)):
            if self.seconds >= 2 * length or length == 1:
                time = f"{max(self.seconds / length, 1):,.0f} {unit}"
                break
        return f"about {time} and {self.memory_bytes / 1e9:,.1f} GB of memory"

    def require(self, job: str, mend: str = "Use coarser cells or a smaller radius.") -> None:
        """Refuse a job that would not fit in memory."""
        if self.memory_bytes > (available := available_memory()):
            raise InputError(
                f"{job} needs about {self.memory_bytes / 1e9:,.1f} GB of memory, and "
                f"{available / 1e9:,.1f} GB is available. {mend}"
            )


def core_count() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def available_memory() -> float:
    """Return the bytes that a job may take: ``CONSERVAI_MEMORY_GB``, or else what is free."""
    if stated := os.environ.get("CONSERVAI_MEMORY_GB"):
        with suppress(ValueError):
            if float(stated) > 0:
                return float(stated) * 1e9
        raise InputError(f"CONSERVAI_MEMORY_GB is {stated!r}. Give a number above zero.")
    import psutil

    # Estimates cover the whole process, so what it already holds counts as available.
    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    try:
        return min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return free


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


def window_estimate(shape: Sequence[int], radius: int, block: int | None = None) -> Estimate:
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
    return Estimate(1 + seconds / threads, int(_PROGRAM_BYTES + (threads + 0.5) * per_thread))


@dataclass(frozen=True)
class Effort:
    """How a job may use the machine. Tiles that are not stored are factorised in every sweep."""

    threads: int = 1
    store_tiles: bool = True
    map_bytes: float = 5e8

    def batch(self, shape: Sequence[int], maps_each: int) -> int:
        """Return how many cases go into one sweep."""
        fitting = self.map_bytes / (8 * math.prod(shape) * maps_each) if maps_each else math.inf
        return int(max(1, min(fitting, _MOST_CASES)))


@dataclass(frozen=True)
class Job:
    """The size of a whole-raster job: `cases` are swept, and each needs `maps_each` whole maps."""

    shape: tuple[int, int]
    terminals: int
    cases: int
    maps_each: int = 0
    is_sorted: bool = False
    other_maps: int = 5

    def passes(self, effort: Effort) -> int:
        return 1 + math.ceil(self.cases / self._batch(effort))

    def estimate(self, effort: Effort) -> Estimate:
        cells, side = math.prod(self.shape), min(self.shape)
        dense, batch, sweeps = float(self.terminals), self._batch(effort), self.passes(effort) - 1
        # Fresh memory is slow to come by, so storing tiles repays itself only over several sweeps.
        tiles = 1.5e-7 * cells * (3.5 if effort.store_tiles else 1 + sweeps)
        joins = (14 * cells * side + 2 * side * dense**2 + dense**3) / _FLOPS
        sweeping = cells * (4e-8 * sweeps + self.cases * (5e-9 + 3e-8 * self.maps_each))
        seconds = 1 + (tiles + joins + sweeping) / min(effort.threads, 8) ** 0.8

        factor = 62 * max(math.log2(side / 128) - 1, 0.5) + 480 * (
            effort.store_tiles and sweeps > 0
        )
        maps = 8 * (self.other_maps + batch * self.maps_each)
        fronts = 8 * (5 * dense**2 + 4 * min(cells, 4 * side**2) + 4 * side * dense)
        scratch = effort.threads * min(cells, 129**2) * (1200 + 16 * batch)
        return Estimate(seconds, int(_PROGRAM_BYTES + cells * (factor + maps) + fronts + scratch))

    def _batch(self, effort: Effort) -> int:
        most = self.cases if self.is_sorted else effort.batch(self.shape, self.maps_each)
        return max(1, min(self.cases, most))


def choose_effort(
    job: Job, afresh: int | None = None, threads: int | None = None, lean: bool = False
) -> tuple[Effort, Estimate, bool]:
    """Return the quickest way that fits in memory, or refuse the job.

    If `afresh` is given, the job can also be done as that many jobs of two terminals each; the
    last item says whether it should be.
    """
    threads, available = min(threads or core_count(), core_count()), available_memory()
    efforts = [Effort(threads, False, 0.0)]
    if not lean:
        efforts += [Effort(threads, False), Effort(threads, True)]
    ways = [(effort, job.estimate(effort), False) for effort in efforts]
    if afresh is not None:
        once = replace(job, terminals=2, cases=min(job.cases, 1)).estimate(efforts[0])
        ways.append((efforts[0], replace(once, seconds=1 + afresh * (once.seconds - 0.98)), True))
    fitting = [way for way in ways if way[1].memory_bytes <= available]
    if not fitting:
        min((way[1] for way in ways), key=lambda estimate: estimate.memory_bytes).require(
            f"Even by its leanest path, this raster of {job.shape[0]:,} by {job.shape[1]:,} cells",
            "Use coarser cells, a smaller area or fewer focal nodes.",
        )
    # Among equally quick ways the leanest comes first.
    return min(fitting, key=lambda way: way[1].seconds)


def network_estimate(edges: int, terminals: int, rows_written: int) -> Estimate:
    """Estimate a network job, supposing that its edges join near neighbours as a map's do."""
    seconds = 1 + edges * (1e-5 + 3e-8 * terminals) + terminals**3 / _FLOPS + 2e-6 * rows_written
    return Estimate(seconds, int(_PROGRAM_BYTES + 1500 * edges + 100 * terminals**2))


def cores_estimate(shape: Sequence[int], cores: int = 10) -> Estimate:
    """Estimate `connect_cores` on this machine, for cores of moderate size.

    Parameters
    ----------
    shape
        The raster's rows and columns.
    cores
        How many core areas there are.

    Returns
    -------
    Estimate
        Its ``seconds`` and ``memory_bytes``.

    Examples
    --------
    >>> cores_estimate((1000, 1000)).memory_bytes < cores_estimate((5000, 5000)).memory_bytes
    True
    """
    job = Job((shape[0], shape[1]), 0, cores * (cores - 1) // 2, other_maps=14)
    once = job.estimate(Effort(core_count(), store_tiles=False))
    return replace(once, seconds=2.5 * once.seconds)
