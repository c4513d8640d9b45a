"""The three ways to solve the cases of a raster's focal nodes: together, wired and afresh."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress, islice

import numpy as np

from conservai_geo.connectivity.pairwise.circuit import Circuit
from conservai_geo.connectivity.pairwise.cost import (
    Resources,
)
from conservai_geo.connectivity.pairwise.focal import (
    UNWIRED,
    Case,
    FocalProblem,
    point_resistances,
    solve_cases,
    solve_pair,
    solve_wired_pair,
    wire_pair,
)
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.layout import Layout
from conservai_geo.connectivity.pairwise.maps import CaseMaps, MapOptions, Mapper, Sums
from conservai_geo.connectivity.pairwise.routes import Routes, plan_routes
from conservai_geo.connectivity.pairwise.terminals import Terminals
from conservai_geo.connectivity.pairwise.tree import Tiling
from conservai_geo.connectivity.pairwise.workspace import Factorise
from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.progress import Advance

# Below this many points on an island, its pairs are no more work than sorting would be.
_FEW_POINTS = 5


@dataclass(frozen=True)
class FocalSolution:
    """The resistances, as a matrix or one for each focal node, and the maps summed over cases."""

    resistances: Floats
    sums: Sums
    # The cases whose contrast is too extreme for their currents to be told from rounding.
    unmapped: list[tuple[int, ...]] = field(default_factory=list)


def can_sort(layout: Layout, problem: FocalProblem, outputs: MapOptions) -> bool:
    """Whether the maps are sums over all pairs of points, which take one case for each point."""
    is_all_pairs = problem.mode == "pairwise" and problem.is_complete
    return is_all_pairs and layout.pieces.are_points and outputs.is_plain_sum


@dataclass(frozen=True)
class Solver:
    """Fills in a `solution`, and hands each case's own maps to `each`."""

    factorise: Factorise
    advance: Advance
    resources: Resources
    outputs: MapOptions
    solution: FocalSolution
    each: Callable[[CaseMaps], None]

    def solve_together(self, layout: Layout, problem: FocalProblem) -> None:
        """Solve all cases on one circuit, whose terminals are the points and outlines."""
        with self._circuit(layout) as circuit:
            terminals, routes = Terminals(circuit.networks[0]), None
            if self.outputs.routes:
                core_of = layout.with_all_shorted().node_of(layout.terminals)
                routes = self._plan_routes(circuit, core_of)
            mapper = self._mapper(layout, circuit, routes)
            cases = solve_cases(terminals, layout.pieces, problem)
            if problem.mode == "pairwise" and layout.pieces.are_points:
                self.solution.resistances[:] = point_resistances(terminals, layout.pieces, problem)
                if not self.outputs.any_map:
                    cases = iter(())
                elif can_sort(layout, problem, self.outputs):
                    cases = _sum_islands(layout, terminals, mapper)
            self._map(cases, mapper, layout.landscape)
            mapper.finish_routes()

    def solve_wired(self, layout: Layout, problem: FocalProblem) -> None:
        """Solve many pairs at a time, on a circuit whose terminals are two poles."""
        landscape, pieces = layout.landscape, layout.pieces
        tiling = Tiling(landscape, landscape.earth + np.arange(2), layout.focal)
        pairs = iter(np.argwhere(np.triu(problem.included)).tolist())
        while some := list(islice(pairs, self.resources.pairs)):
            wirings = [wire_pair(pieces, i, j) for i, j in some]
            with self.factorise(tiling, self.advance, wirings) as circuit:
                solved = (
                    solve_wired_pair(float(network[0, 1]), pieces, i, j)
                    for network, (i, j) in zip(circuit.networks, some, strict=True)
                )
                self._map(filter(None, solved), self._mapper(layout, circuit), landscape)

    def solve_afresh(self, layout: Layout, problem: FocalProblem) -> None:
        """Solve each focal node against its partners on a circuit of its own, each one node."""
        for focal in np.flatnonzero(problem.included.any(axis=1)).tolist():
            active = sorted({focal, *problem.partners(focal).tolist()})
            focals = layout.focals.only(*active)
            own = Layout(layout.landscape.shorted(focals.cells, focals.focal), focals)
            included = np.zeros((focals.count,) * 2, bool)
            included[active.index(focal)] = problem.included[focal, active]
            part = replace(problem, included=included, strengths=problem.strengths[active])
            with self._circuit(own) as circuit:
                cases = solve_cases(Terminals(circuit.networks[0]), own.pieces, part)
                named = (replace(case, focals=(focal,)) for case in cases)
                self._map(named, self._mapper(own, circuit), layout.landscape)

    def map_routes(self, layout: Layout) -> None:
        """Map the routes on a circuit of their own, in which each core is one node."""
        shorted = Layout(layout.with_all_shorted(), layout.focals)
        with self._circuit(shorted) as circuit:
            routes = self._plan_routes(circuit, shorted.terminals)
            self._mapper(shorted, circuit, routes).finish_routes()

    def _circuit(self, layout: Layout) -> Circuit:
        tiling = Tiling(layout.landscape, layout.terminals, layout.focal)
        return self.factorise(tiling, self.advance, [UNWIRED])

    def _plan_routes(self, circuit: Circuit, core_of: Indices) -> tuple[Routes, Floats] | None:
        if (routes := plan_routes(circuit.networks[0], core_of)) is None:
            self.solution.sums.routes[:] = np.inf
        return routes

    def _mapper(
        self, layout: Layout, circuit: Circuit, routes: tuple[Routes, Floats] | None = None
    ) -> Mapper:
        sums = self.solution.sums
        return Mapper(
            layout.landscape, circuit, layout.focal, self.outputs, sums, self.each, routes
        )

    def _map(self, cases: Iterator[Case], mapper: Mapper, landscape: Landscape) -> None:
        solution = self.solution
        size = self.resources.batch(landscape.shape, self.outputs.maps_each)
        while batch := list(islice(cases, size)):
            for case in batch:
                solution.resistances[case.focals] = case.resistance
                solution.resistances[case.focals[::-1]] = case.resistance
            if not self.outputs.any_map:
                continue
            limit = landscape.highest_voltage
            fit = [abs(c.voltages).max(initial=0) <= limit * abs(c.amperes).sum() for c in batch]
            solution.unmapped.extend(c.focals for c, ok in zip(batch, fit, strict=True) if not ok)
            if any(fit):
                mapper.add(list(compress(batch, fit)))


def _sum_islands(layout: Layout, terminals: Terminals, mapper: Mapper) -> Iterator[Case]:
    """Sum all the pairs of each well-stocked island at once, and yield the other pairs."""
    pieces = layout.pieces
    points = {k: t[0] for k, p in enumerate(pieces.of_focal) if (t := pieces.terminals_of(p)).size}
    focals, nodes = np.array(list(points), int), np.array(list(points.values()), int)
    for island in np.unique(terminals.island[nodes]):
        here = terminals.island[nodes] == island
        resistances = terminals.resistances(nodes[here])
        if here.sum() >= _FEW_POINTS and resistances.max() < layout.landscape.highest_voltage:
            own = np.concatenate([pieces.of_focal[k] for k in focals[here]])
            mapper.add_all_pairs(terminals.green[:, nodes[here]], resistances, own)
            continue
        for i, j in focals[here][np.argwhere(np.triu(np.ones((here.sum(),) * 2), 1))].tolist():
            if (case := solve_pair(terminals, pieces, i, j)) is not None:
                yield case
