"""Moving windows solved side by side, `BATCH` at a time, or singly where that is the faster."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from conservai_geo.connectivity.solver.batch import (
    Networks,
    eliminate,
    find_currents,
    find_voltages,
)
from conservai_geo.connectivity.solver.batch_plan import BatchPlan, make_batch_plan
from conservai_geo.connectivity.solver.factor import Scratch
from conservai_geo.connectivity.solver.lanes import (
    LANES,
    Floats,
    Indices,
    kernel,
    start_of,
)
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood
from conservai_geo.connectivity.solver.plan import make_plan
from conservai_geo.connectivity.windows.cost import WIDEST_BATCH
from conservai_geo.connectivity.windows.window import BATCH, Flow, Problem, Window, disc_network

# A batch takes as long as about so many single windows, however few of its lanes are used.
FEWEST = 4


class _Layout(NamedTuple):
    plan: BatchPlan
    nodes: Indices  # of each cell of the window's square, or -1
    cells: Indices  # of each node, in the flattened square
    link_scales: Floats


@lru_cache(maxsize=2)
def _lay_out(reach: int, block: int, neighbourhood: Neighbourhood) -> _Layout:
    nodes, heads, tails, weights = disc_network(reach, block, 2 * reach + 1)
    earth = nodes.max() + 1
    all_heads = np.append(heads, np.arange(earth))
    all_tails = np.append(tails, np.full(earth, earth + 1))
    plan, rank = make_plan(nodes, np.array([earth, earth + 1]), all_heads, all_tails, all_heads)
    ends = np.sort(rank[np.stack([heads, tails], axis=1)])
    scales = neighbourhood.links(np.ones(nodes.shape)).ravel()[weights]
    links = np.argsort(ends[:, 0], kind="stable")
    links = links[scales[links] > 0]
    return _Layout(
        plan=make_batch_plan(plan, ends[links].astype(np.int32)),
        nodes=np.where(nodes >= 0, rank[nodes], -1),
        cells=np.flatnonzero(nodes >= 0)[np.argsort(rank[:earth])],
        link_scales=scales[links],
    )


class Windows:
    """The discs on one patch of conductances, for use by one thread."""

    def __init__(
        self, conductance: Floats, links: Neighbourhood, reach: int, block: int, scratch: Scratch
    ) -> None:
        self._conductance, self._links = np.ascontiguousarray(conductance, np.float64), links
        self._reach, self._block, self._scratch = reach, block, scratch

    @cached_property
    def single(self) -> Window:
        return Window(self._links.links(self._conductance), self._reach, self._block)

    def solve(self, problems: Iterable[Problem]) -> Iterator[list[Flow]]:
        """Yield the solutions in order, up to `BATCH` at a time. Each batch overwrites the last."""
        waiting = iter(problems)
        while batch := list(islice(waiting, BATCH)):
            if len(batch) < FEWEST or self._reach > WIDEST_BATCH:
                yield [self.single.solve(problem) for problem in batch]
            else:
                yield self._solve_side_by_side(batch)

    @cached_property
    def _layout(self) -> _Layout:
        return _lay_out(self._reach, self._block, self._links)

    @cached_property
    def _offsets(self) -> Indices:
        """Each node's cell in the flattened patch, counted from the window's centre."""
        row, column = np.divmod(self._layout.cells, 2 * self._reach + 1)
        return (row - self._reach) * self._conductance.shape[1] + column - self._reach

    @cached_property
    def _squares(self) -> Floats:
        return np.zeros((2, LANES, *self._layout.nodes.shape))

    def _solve_side_by_side(self, batch: Sequence[Problem]) -> list[Flow]:
        layout, (sources, maps) = self._layout, self._squares
        cells, amperes, voltages, currents = self._scratch.array(
            "nodes", 4, layout.cells.size + 2, LANES
        )
        for lane, problem in enumerate(batch):
            sources[lane] = problem.sources
        # Spare lanes repeat a window, and their results are dropped.
        places = np.resize([(*x.centre, *x.ground) for x in batch], (LANES, 4))
        centres = places[:, 0] * self._conductance.shape[1] + places[:, 1]
        _gather(self._conductance, centres, self._offsets, cells)
        _gather(sources, np.arange(LANES) * layout.nodes.size, layout.cells, amperes)
        grounds = layout.nodes[self._reach + places[:, 2], self._reach + places[:, 3]]
        networks = Networks(
            cells, amperes, grounds, layout.link_scales, self._links.mean_resistance
        )

        stack = self._scratch.array("stack", layout.plan.stack_size, LANES)
        factor = self._scratch.array("batch", layout.plan.factor_size, LANES)
        eliminate(layout.plan, networks, stack, factor)
        find_voltages(layout.plan.panels, factor, voltages)
        powers = find_currents(layout.plan.link_ends, networks, voltages, currents)
        _scatter(amperes, layout.nodes, sources)
        _scatter(currents, layout.nodes, maps)
        return [
            Flow(Problem(problem.centre, sources[lane], problem.ground), maps[lane], powers[lane])
            for lane, problem in enumerate(batch)
        ]


@kernel
def _gather(array: Floats, corners: Indices, offsets: Indices, values: Floats) -> None:
    """Copy from each lane's own place in `array` to (offset, lane) values."""
    source, corner, out = start_of(array), start_of(corners), start_of(values)
    for index, offset in enumerate(offsets):
        for lane in range(LANES):
            out[index * LANES + lane] = source[corner[lane] + offset]


@kernel
def _scatter(values: Floats, nodes: Indices, squares: Floats) -> None:
    value, out = start_of(values), start_of(squares)
    for cell, node in enumerate(nodes.ravel()):
        if node >= 0:
            for lane in range(LANES):
                out[lane * nodes.size + cell] = value[node * LANES + lane]
