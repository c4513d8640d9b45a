"""The circuit of one moving window, grounded at one cell of its target block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.solver.factor import Factor, Scratch
from conservai_geo.connectivity.solver.lanes import (
    LANES,
    Floats,
    Indices,
    ahead,
    aligned_empty,
    aligned_zeros,
    greater,
    kernel,
    lanes_below,
    load,
    magnitude,
    padded,
    splat,
    start_of,
    store,
    total,
)
from conservai_geo.connectivity.solver.neighbourhood import (
    EARTH,
    GROUNDED,
    SLOTS,
    STEPS,
    Neighbourhood,
    list_links,
)
from conservai_geo.connectivity.solver.plan import Plan, Short, make_plan
from conservai_geo.connectivity.windows.tasks import Corner, around

BATCH = LANES
# A dead end carries only rounding error, which is below this share of the largest current.
_DEAD_END = 1e-12


def disc(radius: int, reach: int) -> NDArray[np.bool_]:
    """Mark the cells within `radius` of the centre of a square that extends `reach` each way."""
    offsets = np.arange(-reach, reach + 1) ** 2
    return offsets[:, None] + offsets <= radius**2


@dataclass(frozen=True)
class Problem:
    """A window at `centre` in its patch, with a map of amperes, grounded at an offset."""

    centre: Corner
    sources: Floats
    ground: Corner = (0, 0)


@dataclass(frozen=True)
class Flow:
    """A window's solution."""

    problem: Problem  # without the sources that have no path to the ground
    current: Floats
    power: float  # source times voltage, summed


@lru_cache(maxsize=4)
def donors_in(radius: int, reach: int, block: int, shift: Corner = (0, 0)) -> Floats:
    """Give 1 to the cells that send current to a block, which lies `shift` from the centre."""
    donors = disc(radius, reach).astype(float)
    donors[around((reach + shift[0], reach + shift[1]), block // 2)] = 0.0
    return donors


def disc_network(
    reach: int, block: int, row_length: int
) -> tuple[Indices, Indices, Indices, Indices]:
    """Return each cell's node, and the links as `list_links` does, with the block's to earth."""
    inside = disc(reach, reach)
    nodes = np.where(inside, np.cumsum(inside).reshape(inside.shape) - 1, -1)
    heads, tails, weights = list_links(nodes, row_length)
    near = abs(np.arange(-reach, reach + 1)) <= block // 2
    row, column = np.nonzero(near[:, None] & near & inside)
    return (
        nodes,
        np.concatenate([heads, nodes[row, column]]),
        np.concatenate([tails, np.full(row.size, inside.sum())]),
        np.concatenate([weights, (row * SLOTS + EARTH) * row_length + column]),
    )


@lru_cache(maxsize=4)
def _plan(reach: int, block: int, row_length: int) -> tuple[Plan, Short]:
    nodes, *links = disc_network(reach, block, row_length)
    plan, rank = make_plan(nodes, np.array([nodes.max() + 1]), *links)
    return plan, np.where(nodes >= 0, rank[nodes], -1).astype(np.int32)


class Window:
    """A disc of cells that moves over a patch of links, for use by one thread."""

    def __init__(self, links: Floats, reach: int, block: int = 1) -> None:
        plan, self._nodes = _plan(reach, block, links.shape[2])
        # Spare rows let the stencil read a whole vector beyond any edge.
        self._links, self._reach = np.pad(links, ((1, 2), (0, 0), (0, 0))), reach
        self._scratch = Scratch()
        self._factor = Factor(plan, self._scratch)
        self._count, self._side = int(plan.first_pivot[-1]), 2 * reach + 1
        self._loads = aligned_zeros(self._count)
        # The voltages have a frame of NaN, which marks a cell outside the window.
        self._voltages = np.full((self._side + 2, padded(self._side) + 2 * LANES), np.nan)
        self._corner = 0

    def solve(self, problem: Problem) -> Flow:
        """Factorise the window at a new place, and solve it."""
        loads, sources = self._loads, problem.sources
        _load(sources[None], self._nodes, loads[:, None])
        self._place(problem.centre, problem.ground, loads)
        # Whatever does not arrive at earth was put into an island.
        if loads[-1] < sources.sum() * (1 - 1e-11):
            is_live = self._find_live_nodes()
            loads *= is_live
            sources = sources * is_live[self._nodes]
        loads[-1] = 0.0
        self._factor.find_one_voltage(loads, self._scratch)
        _unload(loads, self._nodes, self._voltages)
        padded_current = aligned_empty(self._side, padded(self._side))
        power = _find_current(self._links, self._corner, self._voltages, sources, padded_current)
        current = padded_current[:, : self._side]
        # What reached the ground by its links also leaves it, to earth.
        current[self._reach + problem.ground[0], self._reach + problem.ground[1]] *= 2
        # Behind a wall of extreme resistance, rounding could exceed all that was put in.
        np.minimum(current, sources.sum(), out=current)
        return Flow(Problem(problem.centre, sources, problem.ground), current, power)

    def powers(self, maps: Sequence[Floats]) -> Floats:
        """Return the powers of up to `BATCH` other maps of amperes, where it was last solved.

        No source may lie on an island.
        """
        values = self._scratch.array("values", self._count, LANES)
        _load(np.stack(maps), self._nodes, values)
        return self._factor.find_powers(values)[: len(maps)]

    def _place(self, centre: Corner, ground: Corner, loads: Floats) -> None:
        row, column = centre[0] + 1, centre[1]
        self._corner = (row - self._reach) * SLOTS * self._links.shape[2] + column - self._reach
        earth = row + ground[0], EARTH, column + ground[1]
        self._links[earth] = GROUNDED
        self._factor.eliminate(self._links.ravel()[self._corner :], self._scratch, loads)
        self._links[earth] = 0.0

    def _find_live_nodes(self) -> NDArray[np.bool_]:
        """Raise earth to one volt, which marks the nodes that have a path to it."""
        voltages = aligned_zeros(self._count)
        voltages[-1] = 1.0
        self._factor.find_one_voltage(voltages, self._scratch)
        return voltages > 0.5


@kernel
def _load(sources: Floats, nodes: Short, values: Floats) -> None:
    """Copy (case, row, column) sources to (node, case) values, leaving the rest 0."""
    cases, width, cells = len(sources), values.shape[1], nodes.size
    source, node, out = start_of(sources), start_of(nodes), start_of(values)
    for at in range(0, values.size, LANES):
        store(out, at, splat(0.0))
    for cell in range(cells):
        if node[cell] >= 0:
            for case in range(cases):
                out[node[cell] * width + case] = source[case * cells + cell]


@kernel
def _unload(values: Floats, nodes: Short, voltages: Floats) -> None:
    for row in range(len(nodes)):
        node, out = start_of(nodes[row]), ahead(start_of(voltages[row + 1]), 1)
        for column in range(len(nodes)):
            if node[column] >= 0:
                out[column] = start_of(values)[node[column]]


@kernel
def _find_current(
    links: Floats, corner: int, voltage: Floats, sources: Floats, current: Floats
) -> float:
    """Give each cell half of its source and of what its links carry, and return the power."""
    side, link_row, length = len(sources), links.shape[2], voltage.shape[1]
    zero, power = splat(0.0), splat(0.0)
    for row in range(side):
        here = ahead(start_of(voltage), (row + 1) * length + 1)
        link = ahead(start_of(links), corner + row * SLOTS * link_row)
        out, source = ahead(start_of(current), row * current.shape[1]), sources[row]
        for column in range(side):
            out[column] = source[column]
        for at in range(0, side, LANES):
            own, flow = load(here, at), lanes_below(load(out, at), side - at)
            # `greater` turns the NaN of a cell outside the window into 0.
            power = power + greater(flow * own, zero)
            for slot in range(4):
                down, across = STEPS[slot]
                cell, origin = down * length + across, at + slot * link_row
                onward = load(link, origin) * magnitude(own - load(here, at + cell))
                back = load(link, origin - down * SLOTS * link_row - across)
                back = back * magnitude(own - load(here, at - cell))
                flow = flow + (greater(onward, zero) + greater(back, zero))
            store(out, at, flow * splat(0.5))
    return total(power)


@kernel
def share_out(source: Floats, donors: Floats, amperes: float) -> tuple[Floats, bool]:
    """Divide amperes among the `donors` by their source strength, and say if any has some."""
    sources, by_column = np.empty(donors.shape), np.zeros(len(donors))
    for row in range(len(donors)):
        out, own, donor = start_of(sources[row]), start_of(source[row]), start_of(donors[row])
        for column in range(len(donors)):
            out[column] = own[column] * donor[column]
            by_column[column] += out[column]
    strength = by_column.sum()
    scale, out = amperes / (strength or 1.0), start_of(sources)
    for cell in range(sources.size):
        out[cell] *= scale
    return sources, scale * strength > 0


@kernel
def add_current(total: Floats, current: Floats, factors: Floats, gain: float) -> None:
    """Add `current` times `factors` and `gain` to `total`. Each may be part of a larger map."""
    for row in range(len(current)):
        out, own, factor = start_of(total[row]), start_of(current[row]), start_of(factors[row])
        for column in range(current.shape[1]):
            out[column] += own[column] * factor[column] * gain


@lru_cache(maxsize=4)
def block_correction(radius: int, buffer: int, block: int, diagonals: bool) -> Floats:
    """Return the factors that make one window on a uniform landscape stand for its whole block.

    They are the current that a target at every cell of the block would give, over the current of
    the one target at its centre.
    """
    reach = radius + buffer
    side, half = 2 * reach + 1, block // 2
    if block == 1:
        return np.ones((side, side))
    single, blocked = (disc(radius, reach).astype(float) for _ in range(2))
    single[reach, reach] = 0.0
    target = slice(max(reach - half, 0), reach + half + 1)
    blocked[target, target] = 0.0
    window = Window(Neighbourhood(diagonals).links(np.ones((side, side))), reach)
    sources = [single / max(single.sum(), 1), blocked * block**2 / max(blocked.sum(), 1)]
    every, one = (window.solve(Problem((reach, reach), x)).current for x in sources)
    for _ in range(2):
        framed = np.pad(every, ((half, half), (0, 0)))
        every = np.sum([framed[shift : shift + side] for shift in range(block)], axis=0).T
    return np.divide(every, one, out=np.ones((side, side)), where=one > _DEAD_END * one.max())
