"""The pairwise, one-to-all and all-to-one modes on a raster."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress, islice

import numpy as np

from conservai_geo.connectivity.pairwise.circuit import Circuit
from conservai_geo.connectivity.pairwise.cost import JobSize, Resources, choose_resources
from conservai_geo.connectivity.pairwise.focal import (
    UNSOLVED,
    Case,
    FocalProblem,
    Pieces,
    point_resistances,
    solve_cases,
    solve_pair,
    split_pieces,
)
from conservai_geo.connectivity.pairwise.focal_cells import Focals
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.maps import CaseMaps, MapOptions, Mapper, Sums
from conservai_geo.connectivity.pairwise.routes import Routes
from conservai_geo.connectivity.pairwise.terminals import Terminals
from conservai_geo.connectivity.pairwise.tree import tile_count
from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.connectivity.solver.neighbourhood import STEPS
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


class FocalRun:
    """A job that is laid out and estimated, and ready to `solve`."""

    def __init__(
        self,
        landscape: Landscape,
        focals: Focals,
        problem: FocalProblem,
        outputs: MapOptions,
        *,
        threads: int | None = None,
        lean: bool = False,
    ) -> None:
        self._focals, self._problem, self._outputs = focals, problem, outputs
        if problem.is_complete and (problem.mode != "pairwise" or focals.count == 2):
            # Every region is shorted in every case, so each may as well be one node.
            landscape = landscape.shorted(focals.cells, focals.focal)
        self._landscape = landscape
        self._layout = _Layout(landscape, focals)
        self._is_sorted = (
            problem.mode == "pairwise"
            and problem.is_complete
            and self._layout.pieces.are_points
            and outputs.is_plain_sum
        )
        cases = focals.count if self._is_sorted else problem.case_count
        job = JobSize(
            shape=landscape.shape,
            terminals=self._layout.terminals.size,
            cases=cases if outputs.any_map else 0,
            maps_each=outputs.maps_each,
            is_sorted=self._is_sorted,
            has_routes=outputs.routes,
        )
        # With very long outlines, the dense network costs more than solving each case separately.
        separately = None if self._layout.pieces.are_points else problem.case_count
        self.resources, self.estimate, self._is_separate = choose_resources(
            job, separately, threads, lean
        )
        circuits = problem.case_count + outputs.routes
        self._passes = 2 * circuits if self._is_separate else job.passes(self.resources)

    def solve(self, each: Callable[[CaseMaps], None] = lambda maps: None) -> FocalSolution:
        """Solve every case, handing its own maps to `each` if any are asked for."""
        count = self._focals.count
        is_pairwise = self._problem.mode == "pairwise"
        solution = FocalSolution(
            np.where(np.eye(count), 0.0, UNSOLVED) if is_pairwise else np.full(count, UNSOLVED),
            Sums.empty(self._landscape.shape, self._outputs),
        )
        total = self._passes * tile_count(self._landscape.shape)
        with self.estimate.progress("Solving the circuit", total) as advance:
            solve = self._solve_separately if self._is_separate else self._solve_together
            solve(solution, each, advance)
        return solution

    def _solve_together(
        self, solution: FocalSolution, each: Callable[[CaseMaps], None], advance: Advance
    ) -> None:
        layout, problem = self._layout, self._problem
        terminals, mapper = layout.factorise(
            self.resources, advance, self._outputs, solution.sums, each
        )
        cases = solve_cases(terminals, layout.pieces, problem)
        if problem.mode == "pairwise" and layout.pieces.are_points:
            solution.resistances[:] = point_resistances(terminals, layout.pieces, problem)
            if not self._outputs.any_map:
                cases = iter(())
            elif self._is_sorted:
                cases = self._sum_islands(terminals, mapper)
        self._map(cases, mapper, solution)
        if mapper.routes is not None:
            mapper.routes.descend()

    def _sum_islands(self, terminals: Terminals, mapper: Mapper) -> Iterator[Case]:
        """Sum all the pairs of each well-stocked island at once, and yield the other pairs."""
        pieces = self._layout.pieces
        points = {
            k: t[0] for k, p in enumerate(pieces.of_focal) if (t := pieces.terminals_of(p)).size
        }
        focals, nodes = np.array(list(points), int), np.array(list(points.values()), int)
        for island in np.unique(terminals.island[nodes]):
            here = terminals.island[nodes] == island
            is_exact = terminals.resistances(nodes[here]).max() < self._landscape.highest_voltage
            if here.sum() >= _FEW_POINTS and is_exact:
                own = np.concatenate([pieces.of_focal[k] for k in focals[here]])
                mapper.add_all_pairs(terminals.green[:, nodes[here]], own)
                continue
            for i, j in focals[here][np.argwhere(np.triu(np.ones((here.sum(),) * 2), 1))].tolist():
                if (case := solve_pair(terminals, pieces, i, j)) is not None:
                    yield case

    def _solve_separately(
        self, solution: FocalSolution, each: Callable[[CaseMaps], None], advance: Advance
    ) -> None:
        problem, outputs = self._problem, replace(self._outputs, routes=False)
        if self._outputs.routes:
            self._map_routes_alone(solution.sums.routes, advance)
        if problem.mode == "pairwise":
            names = [tuple(pair) for pair in np.argwhere(np.triu(problem.included)).tolist()]
        else:
            names = [(k,) for k in np.flatnonzero(problem.included.any(axis=1)).tolist()]
        for name in names:
            partners = name[1:] or problem.partners(name[0]).tolist()
            active = sorted({name[0], *partners})
            focals = self._focals.only(*active)
            layout = _Layout(self._landscape.shorted(focals.cells, focals.focal), focals)
            terminals, mapper = layout.factorise(
                self.resources, advance, outputs, solution.sums, each
            )
            included = np.zeros((focals.count,) * 2, bool)
            included[active.index(name[0])] = problem.included[name[0], active]
            part = replace(problem, included=included, strengths=problem.strengths[active])
            cases = (replace(c, focals=name) for c in solve_cases(terminals, layout.pieces, part))
            self._map(cases, mapper, solution)

    def _map_routes_alone(self, routes: Floats, advance: Advance) -> None:
        landscape = self._landscape.shorted(self._focals.cells, self._focals.focal)
        cores = _Layout(landscape, self._focals).terminals
        Routes(Circuit(landscape, cores, self.resources, advance), cores, routes).descend()

    def _map(self, cases: Iterator[Case], mapper: Mapper, solution: FocalSolution) -> None:
        size = self.resources.batch(self._landscape.shape, self._outputs.maps_each)
        while batch := list(islice(cases, size)):
            for case in batch:
                solution.resistances[case.focals] = case.resistance
                solution.resistances[case.focals[::-1]] = case.resistance
            if not self._outputs.any_map:
                continue
            limit = self._landscape.highest_voltage
            fit = [abs(c.voltages).max(initial=0) <= limit * abs(c.amperes).sum() for c in batch]
            solution.unmapped.extend(c.focals for c, ok in zip(batch, fit, strict=True) if not ok)
            if any(fit):
                mapper.add(list(compress(batch, fit)))


class _Layout:
    """Where the focal nodes lie: their pieces, their cells, and the terminals on their outlines."""

    def __init__(self, landscape: Landscape, focals: Focals) -> None:
        self._landscape, self._focals = landscape, focals
        nodes = landscape.node_of(focals.cells)
        # A cell without data is part of its focal region, if the rest of that region has data.
        is_live = np.bincount(focals.focal, landscape.is_present(nodes), focals.count) > 0
        live = is_live[focals.focal]
        of_focal, nodes, piece = split_pieces(focals.focal[live], nodes[live], focals.count)
        self._cells = landscape.cells_of(nodes)
        node_index = np.searchsorted(nodes, landscape.node_of(self._cells))
        self._piece = piece[node_index]

        is_terminal = np.bincount(piece)[piece] == 1
        is_terminal[node_index[self._outline()]] = True
        is_terminal &= landscape.is_present(nodes)
        order = np.argsort(piece[is_terminal], kind="stable")
        self.terminals = nodes[is_terminal][order]
        ends = np.searchsorted(piece[is_terminal][order], np.arange(1, piece.max(initial=0) + 1))
        self.pieces = Pieces(of_focal, np.split(np.arange(order.size), ends))

    def factorise(
        self,
        resources: Resources,
        advance: Advance,
        outputs: MapOptions,
        sums: Sums,
        each: Callable[[CaseMaps], None],
    ) -> tuple[Terminals, Mapper]:
        circuit = Circuit(self._landscape, self.terminals, resources, advance)
        routes = None
        if outputs.routes:
            shorted = self._landscape.shorted(self._focals.cells, self._focals.focal)
            routes = Routes(circuit, shorted.node_of(self.terminals), sums.routes)
        mapper = Mapper(
            self._landscape, circuit, self._cells, self._piece, outputs, sums, each, routes
        )
        return Terminals(circuit.between), mapper

    def _outline(self) -> Indices:
        """Return the focal cells with a link out of their piece.

        When these are held at one voltage, so is all that they enclose.
        """
        height, width = self._landscape.shape
        row, column = np.divmod(self._cells, width)
        conductance = self._landscape.conductance.ravel()
        is_outline = np.zeros(self._cells.size, bool)
        for down, across in STEPS[: 4 if self._landscape.neighbourhood.diagonals else 2]:
            for sign in (1, -1):
                r, c = row + sign * down, column + sign * across
                on_raster = (r >= 0) & (r < height) & (c >= 0) & (c < width)
                other = np.where(on_raster, r * width + c, self._cells)
                at = np.minimum(np.searchsorted(self._cells, other), self._cells.size - 1)
                is_own = (self._cells[at] == other) & (self._piece[at] == self._piece)
                is_outline |= ~is_own & (conductance[other] > 0)
        return np.flatnonzero(is_outline & (conductance[self._cells] > 0))
