"""Moving windows solved side by side, `BATCH` at a time, or singly where that is the faster."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from conservai_geo.connectivity.solver.batch import eliminate, find_voltages
from conservai_geo.connectivity.solver.batch_plan import BLOCK, BatchPlan, make_batch_plan
from conservai_geo.connectivity.solver.factor import Scratch
from conservai_geo.connectivity.solver.lanes import (
    LANES,
    Floats,
    Indices,
    greater,
    kernel,
    lesser,
    load,
    magnitude,
    splat,
    start_of,
    store,
    where_positive,
)
from conservai_geo.connectivity.solver.neighbourhood import EARTH, GROUNDED, SLOTS
from conservai_geo.connectivity.solver.plan import Short, make_plan
from conservai_geo.connectivity.windows.cost import WIDEST_BATCH
from conservai_geo.connectivity.windows.tasks import Corner
from conservai_geo.connectivity.windows.window import BATCH, Flow, Problem, Window, disc_network

# A batch takes as long as about so many single windows, however few of its lanes are used.
FEWEST = 4


class _Layout(NamedTuple):
    plan: BatchPlan
    cells: Short  # of each node, in the window's square
    ends: Short  # the two nodes of each link
    weights: Short  # where each link's conductance is found, counted from the square's corner
    earth_links: Indices  # of each cell of the target block


@lru_cache(maxsize=2)
def _lay_out(reach: int, block: int, row_length: int) -> _Layout:
    nodes, heads, tails, weights = disc_network(reach, block, row_length)
    earth = nodes.max() + 1
    everywhere, supply = np.arange(earth), np.full(earth, earth + 1)
    all_heads, all_tails = np.append(heads, everywhere), np.append(tails, supply)
    plan, rank = make_plan(nodes, np.array([earth, earth + 1]), all_heads, all_tails, all_heads)
    ends = np.sort(rank[np.stack([heads, tails], axis=1)])
    order = np.argsort(ends[:, 0], kind="stable")
    return _Layout(
        plan=make_batch_plan(plan, *ends[order].T.copy()),
        cells=np.flatnonzero(nodes >= 0)[np.argsort(rank[:earth])].astype(np.int32),
        ends=ends[order].astype(np.int32),
        weights=weights[order].astype(np.int32),
        earth_links=np.flatnonzero(tails[order] == earth),
    )


class Windows:
    """The discs on one patch of links, for use by one thread."""

    def __init__(self, links: Floats, reach: int, block: int, scratch: Scratch) -> None:
        self._links, self._reach, self._block, self._scratch = links, reach, block, scratch

    @cached_property
    def single(self) -> Window:
        return Window(self._links, self._reach, self._block)

    def solve(self, problems: Iterable[Problem]) -> Iterator[list[Flow]]:
        """Yield the solutions in order, up to `BATCH` at a time."""
        waiting = iter(problems)
        while batch := list(islice(waiting, BATCH)):
            if len(batch) < FEWEST or self._reach > WIDEST_BATCH:
                yield [self.single.solve(problem) for problem in batch]
            else:
                yield self._solve_side_by_side(batch)

    def _solve_side_by_side(self, batch: Sequence[Problem]) -> list[Flow]:
        layout = _lay_out(self._reach, self._block, self._links.shape[2])
        scratch, nodes, side = self._scratch, layout.cells.size + 2, 2 * self._reach + 1
        links = self._gather_links(layout, [*batch, *batch[-1:] * (LANES - len(batch))])
        amperes, voltages, currents = scratch.array("nodes", 3, nodes, LANES)
        squares = np.zeros((2, LANES, side, side))
        sources, maps = squares
        for lane, problem in enumerate(batch):
            sources[lane] = problem.sources
        corners = np.arange(LANES) * side**2
        _gather(sources, corners, layout.cells, amperes)
        factor = scratch.array("batch", layout.plan.panels.row_start[-1] + BLOCK, LANES)
        eliminate(layout.plan, links, amperes, factor)
        find_voltages(layout.plan.panels, factor, voltages)
        powers = _find_currents(layout.ends, links, voltages, amperes, currents)
        _scatter(amperes, layout.cells, sources)
        _scatter(currents, layout.cells, maps)
        return [
            Flow(Problem(problem.centre, sources[lane], problem.ground), maps[lane], powers[lane])
            for lane, problem in enumerate(batch)
        ]

    def _gather_links(self, layout: _Layout, batch: Sequence[Problem]) -> Floats:
        links = self._scratch.array("links", len(layout.ends), LANES)
        corners = np.array([self._offset(problem.centre, -self._reach) for problem in batch])
        _gather(self._links, corners, layout.weights, links)
        grounds = np.array([self._offset(problem.ground, self._reach) for problem in batch])
        is_ground = (
            layout.weights[layout.earth_links, None] == grounds + EARTH * self._links.shape[2]
        )
        links[layout.earth_links] = GROUNDED * is_ground
        return links

    def _offset(self, cell: Corner, shift: int) -> int:
        return (cell[0] + shift) * SLOTS * self._links.shape[2] + cell[1] + shift


@kernel
def _gather(array: Floats, corners: Indices, offsets: Short, values: Floats) -> None:
    """Copy from each lane's own place in `array` to (offset, lane) values."""
    source, corner, out = start_of(array), start_of(corners), start_of(values)
    for index, offset in enumerate(offsets):
        for lane in range(LANES):
            out[index * LANES + lane] = source[corner[lane] + offset]


@kernel
def _scatter(values: Floats, cells: Short, squares: Floats) -> None:
    value, out, area = start_of(values), start_of(squares), squares[0].size
    for node, cell in enumerate(cells):
        for lane in range(LANES):
            out[lane * area + cell] = value[node * LANES + lane]


@kernel
def _find_currents(
    ends: Short, links: Floats, voltages: Floats, amperes: Floats, currents: Floats
) -> Floats:
    """Give each node half of its source and of what its links carry, and return the powers.

    Islands lose their sources first.
    """
    voltage, source, current = start_of(voltages), start_of(amperes), start_of(currents)
    zero = power = delivered = splat(0.0)
    cells = range(0, voltages.size - 2 * LANES, LANES)
    for at in cells:
        own = greater(load(voltage, at), zero)
        live = where_positive(own, load(source, at), zero)
        store(voltage, at, own)
        store(source, at, live)
        store(current, at, live)
        power, delivered = power + live * own, delivered + live
    for link in range(len(ends)):
        a, b = ends[link, 0] * LANES, ends[link, 1] * LANES
        flow = load(start_of(links), link * LANES) * magnitude(load(voltage, a) - load(voltage, b))
        store(current, a, load(current, a) + flow)
        store(current, b, load(current, b) + flow)
    for at in cells:
        # Behind a wall of extreme resistance, rounding could exceed all that was put in.
        store(current, at, lesser(load(current, at) * splat(0.5), delivered))
    powers = np.empty(LANES)
    store(start_of(powers), 0, power)
    return powers
