"""A whole raster, reduced to the few nodes where current goes in and out: its terminals.

Going up, tiles are reduced to their rims and joined in pairs, and each node is eliminated as soon
as all its tiles have met. What is left is a small dense network between the terminals, on which
any number of cases can be solved. Going down, a sweep turns terminal voltages into voltages
everywhere, tile by tile, so that many cases never need many whole maps.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

import numpy as np

from conservai_geo.connectivity.pairwise.cost import Resources
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.tile import Injection, SolvedTile, Tile, TileScratch
from conservai_geo.connectivity.pairwise.tree import Branch, cut, order_nodes, wide_regions
from conservai_geo.connectivity.solver.dense import Front, mesh_shape, mirror, new_fronts, reorder
from conservai_geo.connectivity.solver.inversion import blocks_below
from conservai_geo.connectivity.solver.lanes import LANES, Floats, Indices, aligned_empty, padded
from conservai_geo.progress import Advance

# Subtrees for each thread: enough to even out the work.
_SHARES_A_THREAD = 6

Consume = Callable[[SolvedTile], None]
# The mesh on a branch's ring, and the loads on it.
_Reduced = tuple[Floats, Floats | None]


@dataclass(frozen=True)
class Descent:
    """Something known on the root's ring, and how it passes to children's rings and into tiles."""

    at_root: Floats
    divide: Callable[[Branch, Floats], list[Floats]]
    finish: Callable[[Tile, Indices, Floats], None]


class Circuit:
    """A factorised landscape. `between` holds the conductances between its `terminals`.

    With an `injection`, the first case of a sweep has its sources, and earth must be a terminal.
    """

    def __init__(
        self,
        landscape: Landscape,
        terminals: Indices,
        resources: Resources,
        advance: Advance = lambda units: None,
        injection: Injection | None = None,
    ) -> None:
        self._resources, self._advance = resources, advance
        self._shape, self._has_sources = landscape.shape, injection is not None
        self._root, boxes = cut(landscape.shape)
        lasting = np.union1d(terminals, wide_regions(landscape))
        self._tiles = [Tile(landscape, box, lasting, injection) for box in boxes]
        present = self._present = order_nodes(self._root, self._tiles, landscape, terminals)
        joinings = list(self._root.joinings())
        sizes = [(len(branch.pivots), len(branch.pivots) + branch.ring.size) for branch in joinings]
        self._fronts: dict[Branch, Front] = dict(zip(joinings, new_fronts(sizes), strict=True))
        self._loads: dict[Branch, Floats] = {}
        self._scratches = [TileScratch() for _ in range(resources.threads)]
        self._local, self._is_stopping = threading.local(), False

        mesh = self._reduce_all()
        mirror(mesh, present.size)
        self.between = mesh[: present.size, : present.size]
        np.fill_diagonal(self.between, 0.0)
        if present.size < terminals.size:
            links, self.between = self.between, np.zeros((terminals.size,) * 2)
            self.between[np.ix_(present, present)] = links

    def sweep(self, voltages: Floats, consume: Consume) -> None:
        """Give `consume` each tile's solution for (terminal, case) voltages, from any thread."""
        self.descend(self.solving(voltages, consume))

    def solving(self, voltages: Floats, consume: Consume) -> Descent:
        """Return the descent that makes a `sweep`."""
        ring = np.zeros((self._present.size, padded(voltages.shape[1])))
        ring[:, : voltages.shape[1]] = voltages[self._present]

        def divide(branch: Branch, ring: Floats) -> list[Floats]:
            values = self._find_voltages(branch, ring)
            return [values[child.places] for child in branch.children]

        def finish(tile: Tile, source: Indices, ring: Floats) -> None:
            kept = np.zeros((tile.kept.size, ring.shape[1]))
            kept[source] = ring
            consume(tile.solve(kept, self._scratch()))

        return Descent(ring, divide, finish)

    def inverting(self, to_ground: Floats) -> Descent:
        """Return the descent that maps each cell's resistance to the grounded terminals."""

        def divide(branch: Branch, block: Floats) -> list[Floats]:
            places = [child.places for child in branch.children]
            return blocks_below(self._fronts[branch], block, places)

        def finish(tile: Tile, source: Indices, block: Floats) -> None:
            ungrounded = source[: len(block)]
            to_ground[tile.box] = tile.ground_resistances(block, ungrounded, self._scratch())

        return Descent(np.zeros((0, 0)), divide, finish)

    def descend(self, *descents: Descent) -> None:
        """Make the descents together, in this order at each tile, which they factorise once."""
        top, subtrees = self._split()
        known = {self._root: [descent.at_root for descent in descents]}

        def step_down(branch: Branch) -> None:
            on_ring = zip(descents, known.pop(branch), strict=True)
            parts = [descent.divide(branch, values) for descent, values in on_ring]
            for index, child in enumerate(branch.children):
                known[child] = [part[index] for part in parts]

        def walk(subtree: Branch) -> None:
            waiting = [subtree]
            while waiting:
                branch = waiting.pop()
                if branch.children:
                    step_down(branch)
                    waiting += reversed(branch.children)
                    continue
                tile = self._tiles[branch.first]
                for descent, on_ring in zip(descents, known.pop(branch), strict=True):
                    if not tile.is_empty:
                        descent.finish(tile, branch.source, on_ring)
                self._advance(1)

        for branch in top:
            step_down(branch)
        with self._pool() as pool:
            for done in [pool.submit(walk, branch) for branch in subtrees]:
                done.result()

    def _split(self) -> tuple[list[Branch], list[Branch]]:
        """Return the joinings near the root, and the subtrees below them: the largest first."""
        most = len(self._tiles) / (_SHARES_A_THREAD * self._resources.threads)
        top = [b for b in self._root.joinings() if b.end - b.first > most]
        subtrees = [child for branch in top for child in branch.children if child not in top]
        for branches in (top, subtrees):
            branches.sort(key=lambda branch: branch.first - branch.end)
        return top, subtrees

    def _reduce_all(self) -> Floats:
        top, subtrees = self._split()
        reduced: dict[Branch, Future[_Reduced]] = {}

        def join(branch: Branch) -> _Reduced:
            # Tasks start in the order given, so these are already running or done.
            parts = [reduced.pop(child).result() for child in branch.children]
            return self._join(branch, parts, aligned_empty(*mesh_shape(branch.ring.size)))

        with self._pool() as pool:
            for branch in subtrees:
                reduced[branch] = pool.submit(self._reduce, branch)
            for branch in reversed(top):
                reduced[branch] = pool.submit(join, branch)
            return reduced[self._root].result()[0]

    def _reduce(self, branch: Branch, slot: tuple[int, int] | None = None) -> _Reduced:
        """Reduce a subtree. Below its top, each (depth, child) slot reuses one mesh."""
        scratch, shape = self._scratch(), mesh_shape(branch.ring.size)
        mesh = aligned_empty(*shape) if slot is None else scratch.array(f"mesh {slot}", *shape)
        if branch.children:
            depth = 0 if slot is None else slot[0] + 1
            parts = [self._reduce(child, (depth, n)) for n, child in enumerate(branch.children)]
            return self._join(branch, parts, mesh)
        tile = self._tiles[branch.first]
        self._advance(1)
        if tile.is_empty:
            return mesh, np.zeros((0, LANES))
        links, loads = tile.reduce(scratch, store=self._resources.store_tiles)
        reorder(links, branch.source, mesh)
        return mesh, None if loads is None else loads[branch.source]

    def _join(self, branch: Branch, parts: list[_Reduced], mesh: Floats) -> _Reduced:
        front, places = self._fronts[branch], [child.places for child in branch.children]
        front.eliminate(
            [(p[0], at) for p, at in zip(parts, places, strict=True)], mesh, self._scratch()
        )
        if not self._has_sources:
            return mesh, None
        values = front.new_values(LANES)
        for (_, loads), at in zip(parts, places, strict=True):
            values[at] += cast(Floats, loads)
        front.pass_loads(values)
        self._loads[branch] = values[: front.pivots].copy()
        return mesh, values[front.pivots :]

    def _find_voltages(self, branch: Branch, ring: Floats) -> Floats:
        front = self._fronts[branch]
        values = front.new_values(ring.shape[1])
        values[front.pivots :] = ring
        if self._has_sources:
            values[: front.pivots, :LANES] = self._loads[branch]
        front.find_voltages(values)
        return values

    def _scratch(self) -> TileScratch:
        if self._is_stopping:
            raise InterruptedError
        return self._local.scratch

    @contextmanager
    def _pool(self) -> Iterator[ThreadPoolExecutor]:
        """Yield threads that each hold a scratch, and that give up at once after a failure."""
        free = list(self._scratches)

        def take_scratch() -> None:
            self._local.scratch = free.pop()

        with ThreadPoolExecutor(len(free), initializer=take_scratch) as pool:
            try:
                yield pool
            except BaseException:
                self._is_stopping = True
                raise
