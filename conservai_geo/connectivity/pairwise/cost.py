"""What a whole-raster job costs, and the quickest way to run it that fits in memory."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from conservai_geo.arguments import checks_arguments
from conservai_geo.connectivity.estimate import PROGRAM_BYTES, Estimate
from conservai_geo.connectivity.pairwise.sizes import TILE, block_tiles, levels
from conservai_geo.resources import available_memory, core_count

Streaming = Literal["never", "if need be", "on the cluster"]

# What `connect_cores` holds at most: whole maps, and the libraries and buffers of a study round it.
CORES_MAPS, CORES_BYTES = 9, 450e6

_FLOPS = 4e10
_DISK_BYTES_A_SECOND = 5e8
_MOST_CASES = 64
# For each cell of the tiles: the time to factorise it, and the memory to keep that factor.
_TILE_SECONDS, _TILE_BYTES = 1.5e-7, 480
# For each cell of a focal region: its lists, and the sorting of them.
_FOCAL_BYTES = 130
_PAIRS_AT_ONCE = 1, 4, 16, 128
# Each pair adds its own fronts to the disk.
_MOST_STREAMED_PAIRS = 16


@dataclass(frozen=True)
class Resources:
    """How a job may use the machine. Tiles that are not stored are factorised in every sweep.

    A wired circuit is factorised for so many `pairs` at once. A streamed one keeps its factor on
    disk, and has the memory for so many of its largest `joinings` at once.
    """

    threads: int = 1
    store_tiles: bool = True
    map_bytes: float = 5e8
    pairs: int = 4
    is_streamed: bool = False
    joinings: int = 1
    on_cluster: bool = False

    def batch(self, shape: Sequence[int], maps_each: int) -> int:
        """Return how many cases go into one sweep."""
        if not maps_each:
            return 8 * _MOST_CASES
        fitting = self.map_bytes / (8 * math.prod(shape) * maps_each)
        return int(max(1, min(fitting, _MOST_CASES)))


@dataclass(frozen=True)
class JobSize:
    """The size of a whole-raster job: `cases` are swept, and each needs `maps_each` whole maps.

    If its cases are pairs of so many `regions`, it can be wired. `focal_cells` counts their cells.
    """

    shape: tuple[int, int]
    terminals: int
    cases: int
    maps_each: int = 0
    is_sorted: bool = False
    other_maps: int = 5
    other_bytes: float = 0
    summed_maps: int = 1
    has_routes: bool = False
    regions: int = 0
    focal_cells: int = 0

    def sweeps(self, resources: Resources) -> int:
        return max(math.ceil(self.cases / self._batch(resources)), self.has_routes)

    def estimate(self, resources: Resources) -> Estimate:
        """Estimate one circuit with all the terminals."""
        return self._estimate(resources, _Variants(0, 0, 0.0))

    def estimate_separately(self, resources: Resources, cases: int) -> Estimate:
        """Estimate the job as wired pairs, or else as one circuit for each case."""
        at_once, variants = 1, _Variants(0, 0, 0.0)
        if self.regions:
            at_once = min(resources.pairs, max(cases, 1))
            extent = min(self.terminals / self.regions / 4 / math.prod(self.shape) ** 0.5, 0.2)
            variants = _Variants(at_once, self.regions, extent)
        some = replace(self, terminals=2, cases=min(self.cases, at_once), has_routes=False)
        each, count = some._estimate(resources, variants), math.ceil(cases / at_once)
        parts = [each]
        if self.has_routes:
            parts.append(replace(some, cases=0, has_routes=True).estimate(resources))
        # Finished maps stay on disk until the job ends.
        results = (count - 1) * some._result_bytes(resources, variants)
        return Estimate(
            1 + (count - 1) * (each.seconds - 0.98) + sum(part.seconds - 1 for part in parts),
            max(part.memory_bytes for part in parts),
            int(max(part.disk_bytes for part in parts) + results),
        )

    def _estimate(self, resources: Resources, variants: _Variants) -> Estimate:
        cells, dense, sweeps = math.prod(self.shape), float(self.terminals), self.sweeps(resources)
        tree = [(x, variants.at(x.count)) for x in levels(self.shape, self.terminals)]
        tiles = max(cells / TILE**2, 1)
        tiling = _TILE_SECONDS * cells * variants.at(tiles)
        joining = sum(level.flops * copies for level, copies in tree) / _FLOPS
        sweeping = cells * (4e-8 * sweeps + self.cases * (5e-9 + 3e-8 * self.maps_each))
        # Inverting a factor, for the routes, takes about twice as long as finding it.
        inverting = 2 * (tiling + joining) if self.has_routes else 0
        work = tiling + joining + dense**3 / _FLOPS + sweeping + inverting

        scratch = min(cells, (TILE + 1) ** 2) * (1200 + 16 * min(self._batch(resources), 200))
        fixed = PROGRAM_BYTES + 40 * dense**2 + _FOCAL_BYTES * self.focal_cells + 3 * cells
        fixed += self.other_bytes
        maps = 8 * cells * (self.other_maps + self._batch(resources) * self.maps_each)
        if not resources.is_streamed:
            is_stored = resources.store_tiles and sweeps
            # Fresh memory is slow to come by, so storing tiles repays itself only over many sweeps.
            work += tiling * (2.5 if is_stored else sweeps)
            factor = sum(level.factor_bytes * copies for level, copies in tree)
            widest = max(level.mesh_bytes * min(copies, 8) for level, copies in tree[:4])
            fronts = factor + widest * (2.2 if self.has_routes else 1.5)
            memory = maps + fronts + _TILE_BYTES * cells * bool(is_stored)
            seconds = work / min(resources.threads, 8) ** 0.8
            return Estimate(1 + seconds, int(fixed + memory + resources.threads * scratch))

        most = block_tiles(round(tiles))
        top = [(x, copies) for x, copies in tree if x.tiles > most] or tree[:1]
        inner = tree[len(top) :]
        again = 2 * tiling + sum(level.flops * copies for level, copies in inner) / _FLOPS
        factor = sum(level.factor_bytes * copies for level, copies in top)
        # Meshes are kept as triangles. So are Green's matrices, which are as large.
        meshes = [level.mesh_bytes * copies / 2 for level, copies in top]
        traffic = (1 + sweeps) * factor + (4 if self.has_routes else 2) * sum(meshes)
        seconds = (work + sweeps * again) / min(resources.threads, 8) ** 0.8
        # A block holds its own fronts, and a few meshes of each size.
        lowest = top[-1][0]
        block = sum(x.factor_bytes for x, _ in inner) + (3 + self.has_routes) * lowest.mesh_bytes
        block /= 2 * lowest.count
        blocks = 0 if resources.on_cluster else resources.threads * (block + scratch)
        joinings = resources.joinings * max(level.largest_bytes for level, _ in top)
        # The maps are filled in last, unless there are sweeps before this one.
        held = maps / 2 if sweeps <= 1 and not variants.pairs else maps
        return Estimate(
            1.5 + seconds + traffic / _DISK_BYTES_A_SECOND,
            int(fixed + max(held + joinings, maps + blocks)),
            int(factor + sum(meshes[-2:]) + self._result_bytes(resources, variants)),
        )

    def _result_bytes(self, resources: Resources, variants: _Variants) -> float:
        """Return the disk that the finished blocks' maps take."""
        if not resources.is_streamed:
            return 0
        cells = math.prod(self.shape)
        blocks = cells / TILE**2 / block_tiles(round(cells / TILE**2))
        sums = self.sweeps(resources) * self.summed_maps * variants.at(max(blocks, 1))
        return 8 * cells * (sums + self.cases * self.maps_each)

    def _batch(self, resources: Resources) -> int:
        most = self.cases if self.is_sorted else resources.batch(self.shape, self.maps_each)
        return max(1, min(self.cases, most))


@dataclass(frozen=True)
class _Variants:
    """So many `pairs` of `regions` that lie at random, each `extent` of the raster across."""

    pairs: int
    regions: int
    extent: float

    def at(self, parts: float) -> float:
        """Return how many different wirings each of a raster's equal parts can expect."""
        touched = min((parts**-0.5 + self.extent) ** 2, 1)
        alone = min(2 * self.pairs * touched * (1 - touched), self.regions * touched)
        return min(1 + alone + self.pairs * touched**2, max(self.pairs, 1))


def advanced_size(shape: tuple[int, int]) -> JobSize:
    """Return the size of a job in advanced mode."""
    return JobSize(shape, terminals=1, cases=2, other_maps=12)


def choose_resources(
    job: JobSize,
    separately: int | None = None,
    threads: int | None = None,
    lean: bool = False,
    streaming: Streaming = "never",
) -> tuple[Resources, Estimate, bool]:
    """Return the quickest way that fits in memory, or refuse the job.

    If `separately` is given, the job can also be done as that many cases of two terminals each; the
    last item says whether it should be.
    """
    threads = min(threads or core_count(), core_count())
    way = _quickest_way(job, separately, list(_options(threads, lean, streaming)))
    way[1].require(
        f"Even by its leanest path, this raster of {job.shape[0]:,} by {job.shape[1]:,} cells",
        "Use coarser cells, a smaller area or fewer focal nodes.",
    )
    return way


def streaming_for(*, has_folder: bool) -> Streaming:
    """Say where a job's blocks would run. A cluster's workers need a folder that they all see."""
    if has_folder and "distributed" in sys.modules:
        from conservai_geo.scheduler import current_client

        if current_client() is not None:
            return "on the cluster"
    return "if need be"


def _options(threads: int, lean: bool, streaming: Streaming) -> Iterator[Resources]:
    """Yield the ways to use the machine, the leanest of each kind first."""
    on_cluster = streaming == "on the cluster"
    kinds = [] if on_cluster else [Resources(threads, False)]
    if streaming != "never":
        for few in sorted({-(-threads // 2**halvings) for halvings in range(8)}):
            streamed = Resources(few, False, is_streamed=True, on_cluster=on_cluster)
            kinds += [replace(streamed, joinings=joinings) for joinings in sorted({1, few})]
    for kind in kinds:
        yield replace(kind, map_bytes=0.0)
        if not lean:
            yield kind
            if not kind.is_streamed:
                yield replace(kind, store_tiles=True)


def _quickest_way(
    job: JobSize, separately: int | None, options: list[Resources]
) -> tuple[Resources, Estimate, bool]:
    """Return the quickest way that fits in memory, or else the leanest."""
    ways = [(resources, job.estimate(resources), False) for resources in options]
    for resources in options if separately is not None else []:
        for pairs in _PAIRS_AT_ONCE:
            if resources.store_tiles or (resources.is_streamed and pairs > _MOST_STREAMED_PAIRS):
                continue
            some = replace(resources, pairs=pairs)
            ways.append((some, job.estimate_separately(some, separately or 0), True))
    available = available_memory()
    if fitting := [way for way in ways if way[1].memory_bytes <= available]:
        # Among equally quick ways the leanest comes first.
        return min(fitting, key=lambda way: way[1].seconds)
    return min(ways, key=lambda way: way[1].memory_bytes)


def network_estimate(edges: int, terminals: int, rows_written: int) -> Estimate:
    """Estimate a network job, supposing that its edges join near neighbours as a map's do."""
    seconds = 1 + edges * (1e-5 + 3e-8 * terminals) + terminals**3 / _FLOPS + 2e-6 * rows_written
    return Estimate(seconds, int(PROGRAM_BYTES + 1500 * edges + 100 * terminals**2))


@checks_arguments
def cores_estimate(
    shape: tuple[int, int], cores: int = 10, *, outline: int = 0, cells: int = 0
) -> Estimate:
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
    cells
        The cells that the cores cover.

    Returns
    -------
    Estimate
        Its ``seconds`` and ``memory_bytes``, and the ``disk_bytes`` that it needs while it runs.

    Examples
    --------
    >>> cores_estimate((1000, 1000)).memory_bytes < cores_estimate((5000, 5000)).memory_bytes
    True
    """
    pairs, has_outlines = cores * (cores - 1) // 2, outline > cores > 2
    job = JobSize(
        (shape[0], shape[1]),
        terminals=outline if has_outlines else cores,
        cases=pairs if has_outlines else 2 * cores,
        is_sorted=not has_outlines,
        other_maps=CORES_MAPS,
        other_bytes=CORES_BYTES,
        summed_maps=3,
        has_routes=True,
        regions=cores,
        focal_cells=cells,
    )
    options = list(_options(core_count(), False, streaming_for(has_folder=True)))
    once = _quickest_way(job, pairs if has_outlines else None, options)[1]
    # It is done for the real landscape and for the ideal one.
    return replace(once, seconds=1 + 2 * (once.seconds - 1))
