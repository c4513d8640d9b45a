"""A resistance raster with its cores, and the searches that are made on it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from conservai_geo.connectivity.corridors import search
from conservai_geo.connectivity.corridors.search import NO_CORE, START, Ground, Labels
from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.errors import InputError
from conservai_geo.resources import core_count

#: Two cores by their positions, the lower first.
Pair = tuple[int, int]
Box = tuple[slice, slice]

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Each search may come to hold a whole raster of costs.
_MOST_THREADS = 4


@dataclass(frozen=True)
class Path:
    """The cheapest way between two cores. Where there is none, its cost is infinite."""

    cost: float
    cells: Indices


@dataclass(frozen=True)
class Field:
    """Least costs from a core, within the box that its search reached."""

    box: Box
    cost: Floats

    def within(self, box: Box) -> Floats:
        """Return the costs in another box, with infinity where the search did not go."""
        cost, shared = np.full([s.stop - s.start for s in box], np.inf), overlap(box, self.box)
        cost[_relative(shared, box)] = self.cost[_relative(shared, self.box)]
        return cost


@dataclass(frozen=True)
class Terrain:
    """Every raster here has a rim of one unknown cell, which `grid` includes."""

    grid: GeoBox
    resistance: Floats  # infinite where it is unknown, too
    known: NDArray[np.bool_]
    core: Labels  # each cell's position in `names`, or NO_CORE
    names: list[Any]
    cells: list[Indices]  # of each core

    @classmethod
    def of(cls, resistance: Floats, core: Labels, names: list[Any], grid: GeoBox) -> Terrain:
        core, known = np.pad(core, 1, constant_values=NO_CORE), np.pad(~np.isnan(resistance), 1)
        inside = np.flatnonzero(core != NO_CORE)
        owner = core.ravel()[inside]
        ends = np.bincount(owner, minlength=len(names)).cumsum()
        cells = np.split(inside[np.argsort(owner, kind="stable")], ends)[:-1]
        resistance = np.pad(resistance, 1)
        resistance[~known] = np.inf
        return cls(grid.pad(1), resistance, known, core, names, cells)

    @cached_property
    def ground(self) -> Ground:
        down, across = np.delete(np.indices((3, 3)).reshape(2, 9) - 1, 4, axis=1)
        a, b, _, d, e, _ = self.grid.affine[:6]
        metres = np.hypot(a * across + b * down, d * across + e * down) * metres_in_unit(self.grid)
        width = self.grid.width
        return Ground(self.resistance.ravel(), width, search.moves(width), metres / 2)

    @property
    def cell_metres(self) -> float:
        return float(abs(self.grid.affine.determinant) ** 0.5 * metres_in_unit(self.grid))

    @cached_property
    def hectares(self) -> Floats:
        """The area of each core."""
        return np.array([cells.size for cells in self.cells]) * self.cell_metres**2 / 1e4

    @property
    def core_count(self) -> int:
        """How many cores have any land."""
        return int(np.count_nonzero(self.hectares))

    @property
    def crs(self) -> str | None:
        return None if self.grid.crs is None else self.grid.crs.wkt

    def centres(self, cells: Indices) -> Floats:
        """Return a row of x and y for each cell."""
        row, column = np.divmod(cells, self.grid.width)
        a, b, c, d, e, f = self.grid.affine[:6]
        return (np.column_stack([column, row]) + 0.5) @ np.array([[a, d], [b, e]]) + (c, f)

    def line(self, path: Path) -> shapely.LineString | None:
        if not path.cells.size:
            return None
        turns = np.diff(path.cells, 2).nonzero()[0] + 1
        return shapely.LineString(self.centres(path.cells[[0, *turns, -1]]))

    def with_resistance(self, resistance: Floats) -> Terrain:
        return replace(self, resistance=resistance)

    def neighbours(self) -> list[Pair]:
        """Return the pairs of cores whose cost-allocation zones touch."""
        cost, _ = self._spread(np.flatnonzero(self.core != NO_CORE), np.inf)
        zone = search.allocate(self.ground, cost, self.core.ravel())
        touch = search.touching(self.ground, cost, zone, len(self.names))
        return [(a, b) for a, b in np.argwhere(touch).tolist()]

    def paths(self, pairs: Iterable[Pair], limit: float = np.inf) -> dict[Pair, Path]:
        """Find the cheapest way between each pair, unless it costs more than `limit`."""
        partners = defaultdict(list)
        for a, b in sorted(pairs):
            partners[a].append(b)
        found = in_threads(
            lambda a: self.paths_from(self.cells[a], partners[a], limit), [*partners]
        )
        return {
            (a, b): path
            for a, paths in zip(partners, found, strict=True)
            for b, path in zip(partners[a], paths, strict=True)
        }

    def paths_from(self, cells: Indices, cores: Sequence[int], limit: float) -> list[Path]:
        """Find the cheapest way from any of the cells to each of the cores."""
        arrival = np.full(len(self.names), -1)
        arrival[list(cores)] = 0
        cost, _ = self._spread(cells, limit, arrival)
        return [
            Path(float(cost[end]), search.trace(self.ground, cost, end))
            if end
            else Path(np.inf, np.empty(0, np.int64))
            for end in arrival[list(cores)]
        ]

    def crosses_core(self, pair: Pair, path: Path) -> bool:
        """Return whether a path runs through a third core."""
        return bool(np.setdiff1d(self.core.ravel()[path.cells], [NO_CORE, *pair]).size)

    def fields(self, limits: Mapping[Pair, float]) -> Iterator[tuple[Pair, Field, Field]]:
        """Yield each pair with the costs from both of its cores, which are exact up to its limit.

        Cores are taken from north to south, and a field is dropped after its last pair.
        """
        partners, waiting = defaultdict(list), Counter(core for pair in limits for core in pair)
        for pair in limits:
            for core in pair:
                partners[core].append(pair)

        def field(core: int) -> Field:
            cost, box = self._spread(self.cells[core], max(limits[x] for x in partners[core]))
            cost = cost.reshape(self.core.shape)[box]
            return Field(box, np.where(cost > 0, cost, np.inf))

        order, held = sorted(partners, key=lambda core: self.cells[core][:1].tolist()), {}
        for core, own in zip(order, in_threads(field, order), strict=True):
            held[core] = own
            for a, b in [pair for pair in partners[core] if pair[0] in held and pair[1] in held]:
                yield (a, b), held[a], held[b]
                waiting.subtract((a, b))
                for finished in (end for end in (a, b) if not waiting[end]):
                    del held[finished]

    def _spread(
        self, cells: Indices, limit: float, arrival: Indices | None = None
    ) -> tuple[Floats, Box]:
        seeds, cost = cells[np.isfinite(self.ground.resistance[cells])], np.zeros(self.core.size)
        cost[seeds] = START
        arrival = np.empty(0, np.int64) if arrival is None else arrival
        top, bottom, left, right = search.spread(
            self.ground, cost, seeds, float(limit), self.core.ravel(), arrival
        )
        return cost, np.s_[top : max(top, bottom + 1), left : max(left, right + 1)]


def metres_in_unit(grid: GeoBox) -> float:
    """Return the length of the grid's unit. A grid with no CRS is taken to be in metres."""
    if grid.crs is None:
        return 1.0
    if grid.crs.geographic:
        raise InputError(
            "The raster is in degrees, but cores and links are measured in metres. Project it "
            "first, as with layer.rio.reproject(layer.rio.estimate_utm_crs())."
        )
    return float(grid.crs.proj.axis_info[0].unit_conversion_factor)


def overlap(one: Box, other: Box) -> Box:
    """Return the box that two share. It may be empty."""
    top, left = (max(a.start, b.start) for a, b in zip(one, other, strict=True))
    bottom, right = (min(a.stop, b.stop) for a, b in zip(one, other, strict=True))
    return np.s_[top : max(top, bottom), left : max(left, right)]


def in_threads(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
    """Yield the results in order, with only a few of them made ahead."""
    threads = min(core_count(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(items), 4 * threads):
            yield from pool.map(work, items[start : start + 4 * threads])


def _relative(inner: Box, outer: Box) -> Box:
    rows, columns = (
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True)
    )
    return rows, columns
