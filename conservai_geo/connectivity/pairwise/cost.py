"""What a whole-raster job costs, and the quickest way to run it that fits in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from conservai_geo.connectivity.estimate import PROGRAM_BYTES, Estimate
from conservai_geo.resources import available_memory, core_count

_FLOPS = 4e10
_MOST_CASES = 64
# For each cell: two maps, and the blocks of Green's matrix that wait on the way down.
_ROUTES_BYTES = 160


@dataclass(frozen=True)
class Resources:
    """How a job may use the machine. Tiles that are not stored are factorised in every sweep."""

    threads: int = 1
    store_tiles: bool = True
    map_bytes: float = 5e8

    def batch(self, shape: Sequence[int], maps_each: int) -> int:
        """Return how many cases go into one sweep."""
        if not maps_each:
            return 2 * _MOST_CASES
        fitting = self.map_bytes / (8 * math.prod(shape) * maps_each)
        return int(max(1, min(fitting, _MOST_CASES)))


@dataclass(frozen=True)
class JobSize:
    """The size of a whole-raster job: `cases` are swept, and each needs `maps_each` whole maps."""

    shape: tuple[int, int]
    terminals: int
    cases: int
    maps_each: int = 0
    is_sorted: bool = False
    other_maps: int = 5
    has_routes: bool = False

    def passes(self, resources: Resources) -> int:
        return 1 + math.ceil(self.cases / self._batch(resources))

    def estimate(self, resources: Resources) -> Estimate:
        cells, side = math.prod(self.shape), min(self.shape)
        dense, batch = float(self.terminals), self._batch(resources)
        sweeps = self.passes(resources) - 1
        # Fresh memory is slow to come by, so storing tiles repays itself only over several sweeps.
        tiles = 1.5e-7 * cells * (3.5 if resources.store_tiles else 1 + sweeps)
        joins = (14 * cells * side + 2 * side * dense**2 + dense**3) / _FLOPS
        sweeping = cells * (4e-8 * sweeps + self.cases * (5e-9 + 3e-8 * self.maps_each))
        # Inverting a factor, for the routes, takes about twice as long as finding it.
        inverting = 2 * cells * (1.5e-7 + 14 * side / _FLOPS) if self.has_routes else 0
        seconds = 1 + (tiles + joins + sweeping + inverting) / min(resources.threads, 8) ** 0.8

        factor = 62 * max(math.log2(side / 128) - 1, 0.5)
        if resources.store_tiles and sweeps:
            factor += 480
        maps = 8 * (self.other_maps + batch * self.maps_each)
        if self.has_routes:
            maps += _ROUTES_BYTES
        fronts = 8 * (5 * dense**2 + 4 * min(cells, 4 * side**2) + 4 * side * dense)
        scratch = resources.threads * min(cells, 129**2) * (1200 + 16 * batch)
        return Estimate(seconds, int(PROGRAM_BYTES + cells * (factor + maps) + fronts + scratch))

    def _batch(self, resources: Resources) -> int:
        most = self.cases if self.is_sorted else resources.batch(self.shape, self.maps_each)
        return max(1, min(self.cases, most))


def advanced_size(shape: tuple[int, int]) -> JobSize:
    """Return the size of a job in advanced mode."""
    return JobSize(shape, terminals=1, cases=2, other_maps=12)


def choose_resources(
    job: JobSize, separately: int | None = None, threads: int | None = None, lean: bool = False
) -> tuple[Resources, Estimate, bool]:
    """Return the quickest way that fits in memory, or refuse the job.

    If `separately` is given, the job can also be done as that many jobs of two terminals each; the
    last item says whether it should be.
    """
    way = _quickest_way(job, separately, min(threads or core_count(), core_count()), lean)
    way[1].require(
        f"Even by its leanest path, this raster of {job.shape[0]:,} by {job.shape[1]:,} cells",
        "Use coarser cells, a smaller area or fewer focal nodes.",
    )
    return way


def _quickest_way(
    job: JobSize, separately: int | None, threads: int, lean: bool
) -> tuple[Resources, Estimate, bool]:
    """Return the quickest way that fits in memory, or else the leanest."""
    options = [Resources(threads, False, 0.0)]
    if not lean:
        options += [Resources(threads, False), Resources(threads, True)]
    ways = [(resources, job.estimate(resources), False) for resources in options]
    if separately is not None:
        pair = replace(job, terminals=2, cases=min(job.cases, 1))
        once, again = (j.estimate(options[0]) for j in (pair, replace(pair, has_routes=False)))
        routes = once.seconds - 1 if job.has_routes else 0
        every = replace(once, seconds=1 + routes + separately * (again.seconds - 0.98))
        ways.append((options[0], every, True))
    available = available_memory()
    if fitting := [way for way in ways if way[1].memory_bytes <= available]:
        # Among equally quick ways the leanest comes first.
        return min(fitting, key=lambda way: way[1].seconds)
    return min(ways, key=lambda way: way[1].memory_bytes)


def network_estimate(edges: int, terminals: int, rows_written: int) -> Estimate:
    """Estimate a network job, supposing that its edges join near neighbours as a map's do."""
    seconds = 1 + edges * (1e-5 + 3e-8 * terminals) + terminals**3 / _FLOPS + 2e-6 * rows_written
    return Estimate(seconds, int(PROGRAM_BYTES + 1500 * edges + 100 * terminals**2))


def cores_estimate(shape: Sequence[int], cores: int = 10, *, outline: int = 0) -> Estimate:
    """Estimate `connect_cores` on this machine.

    Parameters
    ----------
    shape
        The raster's rows and columns.
    cores
        How many core areas there are.
    outline
        The cells on the edges of all the cores, holes included: about their perimeter divided by
        the cell size. Without it they are taken as points, which are several times quicker.

    Returns
    -------
    Estimate
        Its ``seconds`` and ``memory_bytes``.

    Examples
    --------
    >>> cores_estimate((1000, 1000)).memory_bytes < cores_estimate((5000, 5000)).memory_bytes
    True
    """
    size, pairs, threads = (shape[0], shape[1]), cores * (cores - 1) // 2, core_count()
    job = JobSize(size, max(outline, cores), pairs, other_maps=14, has_routes=True)
    once = _quickest_way(job, pairs if outline > cores else None, threads, False)[1]
    # It is done for the real landscape and for the ideal one.
    return replace(once, seconds=1 + 2 * (once.seconds - 1))
