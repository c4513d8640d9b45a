"""A whole raster, reduced to the few nodes where current goes in and out: its terminals.

Going up, tiles are reduced to their rims and joined in pairs, and each node is eliminated as soon
as all its tiles have met. What is left is a small dense network between the terminals, on which
any number of cases can be solved. Going down, a sweep turns terminal voltages into voltages
everywhere, tile by tile, so that many cases never need many whole maps.

A circuit may be factorised for many wirings at once. Those that agree within a branch share its
factor, and their cases go down through it together. So of a pair of cores, only the joinings above
both are its own.
"""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from threadpoolctl import threadpool_limits

from conservai_geo.cache import Arrays
from conservai_geo.connectivity.pairwise.cost import Resources
from conservai_geo.connectivity.pairwise.focal import UNWIRED, Wiring
from conservai_geo.connectivity.pairwise.subtree import (
    Joint,
    Measure,
    Part,
    Reduced,
    Subtree,
    as_seen_by,
    new_mesh,
)
from conservai_geo.connectivity.pairwise.tile import Box, OnRing, TileScratch
from conservai_geo.connectivity.pairwise.tree import Branch, Tiling
from conservai_geo.connectivity.solver.lanes import Floats
from conservai_geo.progress import Advance

# How far one pass over a circuit, up or down, advances its progress.
PASS = 10**9
# Subtrees for each thread: enough to even out the work.
_SHARES_A_THREAD = 6


@dataclass(frozen=True)
class Sweep:
    """Cases to send down a circuit: (terminal, case) voltages, and each one's wiring if it has any.

    `collect` is given each tile's box and measures, one call at a time. If the sweep `inverts`, the
    tiles can also give their cells' resistances to ground.
    """

    voltages: Floats
    measure: Measure
    collect: Callable[[Box, Arrays], None]
    wirings: Sequence[Wiring] = ()
    inverts: bool = False

    def at_root(self, tiling: Tiling) -> dict[Part, OnRing]:
        wirings = self.wirings or [UNWIRED] * self.voltages.shape[1]
        voltages, green = self.voltages[tiling.present], np.zeros((0, 0)) if self.inverts else None
        cases: dict[Part, list[int]] = {}
        for case, wiring in enumerate(wirings):
            cases.setdefault((tiling.root, tiling.root.own(wiring)), []).append(case)
            as_seen_by(tiling.root, wiring, voltages[:, case])
        return {part: OnRing(np.array(own), voltages[:, own], green) for part, own in cases.items()}


class Circuit(ABC):
    """A factorised landscape. `networks` holds each wiring's conductances between the terminals.

    With an injection, the first case of a sweep has its sources, and earth must be a terminal.
    """

    networks: list[Floats]

    @abstractmethod
    def descend(self, sweep: Sweep) -> None:
        """Solve the cases of a sweep in every tile."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the factor."""

    def __enter__(self) -> Circuit:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        # After Ctrl-C or a full disk, what is finished stays for the next run.
        if failure is None:
            self.close()


class CircuitInMemory(Circuit):
    """A circuit whose factor is held in memory, and found by this process's threads."""

    def __init__(
        self,
        tiling: Tiling,
        resources: Resources,
        advance: Advance,
        wirings: Sequence[Wiring] = (UNWIRED,),
    ) -> None:
        self._tiling, self._advance, root = tiling, advance, tiling.root
        # Wirings share whole subtrees or nothing of them, so with many each tile is its own.
        most = 1 if len(wirings) > 1 else root.tile_count / (_SHARES_A_THREAD * resources.threads)
        top, lower = root.split(most)
        self._subtrees = {
            (branch, wiring): Subtree(branch, wiring, self._tick)
            for branch in lower
            for wiring in branch.variants(wirings)
        }
        self._tiles_a_pass = sum(branch.tile_count for branch, _ in self._subtrees)
        parts = [(branch, wiring) for branch in top for wiring in branch.variants(wirings)]
        self._joints = dict(zip(parts, Joint.for_each(parts), strict=True))
        self._scratches = [TileScratch() for _ in range(resources.threads)]
        self._local, self._is_stopping = threading.local(), False
        self.networks = self._reduce_all(wirings, resources.store_tiles)

    def descend(self, sweep: Sweep) -> None:
        known, lock = sweep.at_root(self._tiling), threading.Lock()
        for part, joint in self._joints.items():
            for child, ring in joint.divide(known.pop(part)) if part in known else ():
                below = child, child.own(part[1])
                known[below] = ring.beside(known.get(below))

        def walk(part: Part) -> None:
            found = self._subtrees[part].descend(
                known.pop(part), sweep.measure, self._local.scratch
            )
            for leaf, measures in found:
                with lock:
                    sweep.collect(leaf.box, measures)

        # The tiles already fill the cores, and BLAS threads beneath them would only spin.
        with threadpool_limits(1, "blas") if sweep.inverts else nullcontext(), self._pool() as pool:
            list(pool.map(walk, [part for part in self._subtrees if part in known]))

    def close(self) -> None:
        self._subtrees, self._joints, self._scratches = {}, {}, []

    def _reduce_all(self, wirings: Sequence[Wiring], store_tiles: bool) -> list[Floats]:
        def reduce(part: Part) -> Reduced:
            return self._subtrees[part].reduce(self._local.scratch, store=store_tiles)

        def join(part: Part, children: list[Future[Reduced]]) -> Reduced:
            # Tasks start in the order given, so these are already running or done.
            meshes = [child.result() for child in children]
            self._stop_if_asked()
            return self._joints[part].join(meshes, new_mesh(part[0]), self._local.scratch)

        order = [*self._subtrees, *reversed(self._joints)]
        if len(wirings) > 1:
            # The wirings keep the threads busy, so go depth first, which holds far fewer meshes.
            order.sort(key=lambda part: (part[0].end, part[0].tile_count))
        reduced: dict[Branch, dict[Wiring, Future[Reduced]]] = {}
        with self._pool() as pool:
            for branch, parts in groupby(order, key=lambda part: part[0]):
                below = {child: reduced.pop(child) for child in branch.children if child in reduced}
                reduced[branch] = {
                    part[1]: pool.submit(reduce, part)
                    if part in self._subtrees
                    else pool.submit(join, part, [of[c.own(part[1])] for c, of in below.items()])
                    for part in parts
                }
            root = self._tiling.root
            meshes = [reduced[root][root.own(wiring)].result()[0] for wiring in wirings]
        return [self._tiling.network(mesh) for mesh in meshes]

    def _tick(self) -> None:
        self._stop_if_asked()
        self._advance(PASS // self._tiles_a_pass)

    def _stop_if_asked(self) -> None:
        if self._is_stopping:
            raise InterruptedError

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
