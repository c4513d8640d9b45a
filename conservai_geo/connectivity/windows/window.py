"""The circuit of one moving window, grounded at one cell of its target block."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.solver.factor import Factor, Scratch
from conservai_geo.connectivity.solver.lanes import (
    LANES,
    Floats,
    ahead,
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
from conservai_geo.connectivity.windows.tasks import Corner

BATCH = LANES
# A dead end carries only rounding error, which is below this share of the largest current.
_DEAD_END = 1e-12


def disc(radius: int, reach: int) -> NDArray[np.bool_]:
    """Mark the cells within `radius` of the centre of a square that extends `reach` each way."""
    offsets = np.arange(-reach, reach + 1) ** 2
    return offsets[:, None] + offsets <= radius**2


@dataclass(frozen=True)
class Flow:
    """A window's solution. Its maps are valid until the window solves again."""

    current: Floats
    power: float  # source times voltage, summed
    sources: Floats  # without those that have no path to the ground


@lru_cache(maxsize=4)
def _plan(reach: int, block: int, row_length: int, is_round: bool) -> tuple[Plan, Short]:
    inside = disc(reach if is_round else 2 * reach, reach)
    earth = inside.sum()
    nodes = np.where(inside, np.cumsum(inside).reshape(inside.shape) - 1, -1)
    heads, tails, weights = list_links(nodes, row_length)
    near = abs(np.arange(-reach, reach + 1)) <= block // 2
    row, column = np.nonzero(near[:, None] & near & inside)
    plan, rank = make_plan(
        nodes,
        np.array([earth]),
        np.concatenate([heads, nodes[row, column]]),
        np.concatenate([tails, np.full(row.size, earth)]),
        np.concatenate([weights, (row * SLOTS + EARTH) * row_length + column]),
    )
    return plan, np.where(inside, rank[nodes], -1).astype(np.int32)


class Window:
    """A disc or square of cells that moves over a patch of links, for use by one thread.

    A window is placed by its `centre` in the patch, and grounded at an offset from there.
    """

    def __init__(self, links: Floats, reach: int, block: int = 1, *, is_round: bool = True) -> None:
        plan, self._nodes = _plan(reach, block, links.shape[2], is_round)
        # Spare rows let the stencil read a whole vector beyond any edge.
        self._links, self._reach = np.pad(links, ((1, 2), (0, 0), (0, 0))), reach
        self._scratch = Scratch()
        self._factor = Factor(plan, self._scratch)
        self._count, self._side = int(plan.first_pivot[-1]), 2 * reach + 1
        self._loads = aligned_zeros(self._count)
        # Each map of voltages has a frame of NaN, which marks a cell outside the window.
        self._voltages = np.full((BATCH, self._side + 2, padded(self._side) + 2 * LANES), np.nan)
        self._current = aligned_zeros(self._side, padded(self._side))
        self._corner, self._ground = 0, (reach, reach)
        self._is_live = np.ones(self._count, bool)

    def place(self, centre: Corner, ground: Corner = (0, 0)) -> None:
        """Factorise the window at a new place, for `solve_many`."""
        self._place(centre, ground, self._loads[:0])
        self._find_live_nodes()

    def solve(self, centre: Corner, sources: Floats, ground: Corner = (0, 0)) -> Flow:
        """Factorise the window at a new place, and solve it for one map of amperes."""
        loads = self._loads
        _load(sources[None], self._nodes, loads[:, None])
        self._place(centre, ground, loads)
        # Whatever does not arrive at earth was put into an island.
        if loads[-1] < sources.sum() * (1 - 1e-11):
            self._find_live_nodes()
            loads *= self._is_live
            sources = sources * self._is_live[self._nodes]
        loads[-1] = 0.0
        self._factor.find_one_voltage(loads, self._scratch)
        _unload(loads[:, None], self._nodes, self._voltages[:1])
        return self._flow(sources, self._voltages[0])

    def solve_many(self, maps: Sequence[Floats]) -> Iterator[Flow]:
        """Solve the window where it was placed, for up to `BATCH` maps of amperes."""
        sources = np.stack(maps)
        if not self._is_live.all():
            sources *= self._is_live[self._nodes]
        values = self._scratch.array("values", self._count, LANES)
        _load(sources, self._nodes, values)
        self._factor.pass_loads(values, self._scratch)
        values[-1] = 0.0
        self._factor.find_voltages(values, self._scratch)
        _unload(values, self._nodes, self._voltages[: len(maps)])
        return map(self._flow, sources, self._voltages)

    def _place(self, centre: Corner, ground: Corner, loads: Floats) -> None:
        row, column = centre[0] + 1, centre[1]
        self._corner = (row - self._reach) * SLOTS * self._links.shape[2] + column - self._reach
        self._ground = self._reach + ground[0], self._reach + ground[1]
        earth = row + ground[0], EARTH, column + ground[1]
        self._links[earth] = GROUNDED
        self._factor.eliminate(self._links.ravel()[self._corner :], self._scratch, loads)
        self._links[earth] = 0.0

    def _find_live_nodes(self) -> None:
        """Raise earth to one volt, which marks the nodes that have a path to it."""
        voltages = aligned_zeros(self._count)
        voltages[-1] = 1.0
        self._factor.find_one_voltage(voltages, self._scratch)
        self._is_live = voltages > 0.5

    def _flow(self, sources: Floats, voltage: Floats) -> Flow:
        power = _find_current(self._links, self._corner, voltage, sources, self._current)
        # What reached the ground by its links also leaves it, to earth.
        self._current[self._ground] *= 2
        current = self._current[:, : self._side]
        # Behind a wall of extreme resistance, rounding could exceed all that was put in.
        return Flow(np.minimum(current, sources.sum(), out=current), power, sources)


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
    width, value, (cases, height, length) = values.shape[1], start_of(values), voltages.shape
    for row in range(len(nodes)):
        node = ahead(start_of(nodes), row * len(nodes))
        for case in range(cases):
            out = ahead(start_of(voltages), (case * height + row + 1) * length + 1)
            for column in range(len(nodes)):
                if node[column] >= 0:
                    out[column] = value[node[column] * width + case]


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
    window.place((reach, reach))
    sources = [single / max(single.sum(), 1), blocked * block**2 / max(blocked.sum(), 1)]
    every, one = (flow.current.copy() for flow in window.solve_many(sources))
    for _ in range(2):
        framed = np.pad(every, ((half, half), (0, 0)))
        every = np.sum([framed[shift : shift + side] for shift in range(block)], axis=0).T
    return np.divide(every, one, out=np.ones((side, side)), where=one > _DEAD_END * one.max())
