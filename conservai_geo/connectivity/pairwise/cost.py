"""What a whole-raster job costs, and the quickest way to run it that fits in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from conservai_geo.connectivity.estimate import PROGRAM_BYTES, Estimate
from conservai_geo.resources import available_memory, core_count

_FLOPS = 4e10
_MOST_CASES = 64


@dataclass(frozen=True)
class Resources:
    """How a job may use the machine. Tiles that are not stored are factorised in every sweep."""

    threads: int = 1
    store_tiles: bool = True
    map_bytes: float = 5e8

    def batch(self, shape: Sequence[int], maps_each: int) -> int:
        """Return how many cases go into one sweep."""
        fitting = self.map_bytes / (8 * math.prod(shape) * maps_each) if maps_each else math.inf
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
        seconds = 1 + (tiles + joins + sweeping) / min(resources.threads, 8) ** 0.8

        factor = 62 * max(math.log2(side / 128) - 1, 0.5)
        if resources.store_tiles and sweeps:
            factor += 480
        maps = 8 * (self.other_maps + batch * self.maps_each)
        fronts = 8 * (5 * dense**2 + 4 * min(cells, 4 * side**2) + 4 * side * dense)
        scratch = resources.threads * min(cells, 129**2) * (1200 + 16 * batch)
        return Estimate(seconds, int(PROGRAM_BYTES + cells * (factor + maps) + fronts + scratch))

    def _batch(self, resources: Resources) -> int:
        most = self.cases if self.is_sorted else resources.batch(self.shape, self.maps_each)
        return max(1, min(self.cases, most))


def choose_resources(
    job: JobSize, separately: int | None = None, threads: int | None = None, lean: bool = False
) -> tuple[Resources, Estimate, bool]:
    """Return the quickest way that fits in memory, or refuse the job.

    If `separately` is given, the job can also be done as that many jobs of two terminals each; the
    last item says whether it should be.
    """
    threads, available = min(threads or core_count(), core_count()), available_memory()
    options = [Resources(threads, False, 0.0)]
    if not lean:
        options += [Resources(threads, False), Resources(threads, True)]
    ways = [(resources, job.estimate(resources), False) for resources in options]
    if separately is not None:
        once = replace(job, terminals=2, cases=min(job.cases, 1)).estimate(options[0])
        ways.append(
            (options[0], replace(once, seconds=1 + separately * (once.seconds - 0.98)), True)
        )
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
    return Estimate(seconds, int(PROGRAM_BYTES + 1500 * edges + 100 * terminals**2))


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
    job = JobSize((shape[0], shape[1]), 0, cores * (cores - 1) // 2, other_maps=14)
    once = job.estimate(Resources(core_count(), store_tiles=False))
    return replace(once, seconds=2.5 * once.seconds)
