"""From a tile's voltages to the current through its cells.

What flows into a cell flows out again, so its current is half of what its links carry, plus half
of what is put in or taken out there. These kernels give the links' half. It adds up across tiles.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.pairwise.tile import SolvedTile
from conservai_geo.connectivity.solver.lanes import (
    LANES,
    Floats,
    Indices,
    Pointer,
    ahead,
    greater,
    kernel,
    lesser,
    load,
    magnitude,
    padded,
    splat,
    start_of,
    step,
    store,
    total,
)
from conservai_geo.connectivity.solver.neighbourhood import STEPS


def throughflow(tile: SolvedTile) -> Floats:
    """Return the links' half of each cell's current, as a (row, column, case) scratch array."""
    flow = tile.scratch.array("flow", *tile.nodes.shape, tile.values.shape[1])
    _throughflow(tile.links, tile.nodes, tile.values, flow)
    return flow


def sum_of_cases(flow: Floats) -> Floats:
    """Return the sum over the cases of a `throughflow`."""
    sums = np.empty(flow.shape[:2])
    _sum_of_cases(flow, sums)
    return sums


def dissipation(tile: SolvedTile, conductance: Floats, weights: Floats) -> Floats:
    """Return the weighted power spent in each cell, where links have their mean resistance."""
    power, cells = np.zeros(tile.nodes.shape), np.ascontiguousarray(conductance)
    _dissipation(tile.links, tile.nodes, tile.values, cells, weights, power)
    return power


def all_pairs_flow(tile: SolvedTile, cases: int) -> Floats:
    """Return the throughflow summed over the differences of every two cases.

    Once a link's k drops are sorted, the one at place i is the larger in i pairs and the smaller
    in k - 1 - i. So the sum costs a sort, done for several links at once by a sorting network.
    """
    height, width = tile.nodes.shape
    lines = tile.scratch.array("lines", 2, cases, padded(width) + 3 * LANES)
    drops = tile.scratch.array("drops", cases + 1, LANES)
    flow = np.zeros((height, width))
    _all_pairs(tile.links, tile.nodes, tile.values, _sorting_network(cases), lines, drops, flow)
    return flow


@kernel
def take_shorted_flow(
    flow: Floats, cells: Indices, pieces: Indices, is_shorted: NDArray[np.bool_]
) -> Floats:
    """Take the flow out of the cells of each shorted (piece, case), and return its sums."""
    of_cell, sums = flow.reshape(-1, flow.shape[2]), np.zeros(is_shorted.shape)
    for at in range(cells.size):
        cell, piece = cells[at], pieces[at]
        for case in range(is_shorted.shape[1]):
            if is_shorted[piece, case]:
                sums[piece, case] += of_cell[cell, case]
                of_cell[cell, case] = 0.0
    return sums


@kernel
def _throughflow(links: Floats, nodes: Indices, values: Floats, flow: Floats) -> None:
    height, width, cases = flow.shape
    voltages, out = start_of(values), start_of(flow)
    for at in range(0, width * cases, LANES):
        store(out, at, splat(0.0))
    for row in range(height):
        if row + 1 < height:
            for at in range((row + 1) * width * cases, (row + 2) * width * cases, LANES):
                store(out, at, splat(0.0))
        for column in range(width):
            here = ahead(voltages, nodes[row, column] * cases)
            near = ahead(out, (row * width + column) * cases)
            for slot in range(4):
                if links[row, slot, column] > 0:
                    down, across = STEPS[slot]
                    half = splat(links[row, slot, column] / 2)
                    there = ahead(voltages, nodes[row + down, column + across] * cases)
                    far = ahead(near, (down * width + across) * cases)
                    for case in range(0, cases, LANES):
                        current = half * magnitude(load(here, case) - load(there, case))
                        store(near, case, load(near, case) + current)
                        store(far, case, load(far, case) + current)


@kernel
def _sum_of_cases(flow: Floats, sums: Floats) -> None:
    out, source, cases = start_of(sums), start_of(flow), flow.shape[2]
    for cell in range(sums.size):
        running = splat(0.0)
        for case in range(0, cases, LANES):
            running = running + load(source, cell * cases + case)
        out[cell] = total(running)


@kernel
def _dissipation(
    links: Floats, nodes: Indices, values: Floats, cells: Floats, weights: Floats, power: Floats
) -> None:
    voltages, weight, cases = start_of(values), start_of(weights), values.shape[1]
    for row in range(nodes.shape[0]):
        for slot in range(4):
            down, across = STEPS[slot]
            for column in range(nodes.shape[1]):
                if links[row, slot, column] > 0:
                    here = ahead(voltages, nodes[row, column] * cases)
                    there = ahead(voltages, nodes[row + down, column + across] * cases)
                    squares = splat(0.0)
                    for case in range(0, cases, LANES):
                        drop = load(here, case) - load(there, case)
                        squares = squares + load(weight, case) * drop * drop
                    a, b = cells[row, column], cells[row + down, column + across]
                    spent = total(squares) * links[row, slot, column] / (a + b)
                    power[row, column] += spent * b
                    power[row + down, column + across] += spent * a


@lru_cache(maxsize=8)
def _sorting_network(count: int) -> Indices:
    """Return the offsets of the vectors to compare, in Batcher's merge exchange."""
    items, rounds = np.arange(count), []
    top = bit = 1 << (max(count - 1, 1).bit_length() - 1)
    while bit:
        span, wanted, distance = top, 0, bit
        while distance:
            low = items[(items & bit == wanted) & (items + distance < count)]
            rounds.append(np.stack([low, low + distance], axis=1))
            span, wanted, distance = span // 2, bit, span - bit
        bit //= 2
    return np.concatenate(rounds).ravel() * LANES


@step
def _spread(drops: Pointer, cases: int, network: Pointer, comparisons: int) -> None:
    """Put the sum of absolute differences between the drops just after them."""
    for pair in range(comparisons):
        low, high = network[2 * pair], network[2 * pair + 1]
        a, b = load(drops, low), load(drops, high)
        store(drops, low, lesser(a, b))
        store(drops, high, greater(a, b))
    spread = splat(0.0)
    for case in range(cases // 2):
        gap = load(drops, (cases - 1 - case) * LANES) - load(drops, case * LANES)
        spread = spread + splat(cases - 1.0 - 2 * case) * gap
    store(drops, cases * LANES, spread)


@kernel
def _all_pairs(
    links: Floats,
    nodes: Indices,
    values: Floats,
    network: Indices,
    lines: Floats,
    room: Floats,
    flow: Floats,
) -> None:
    """Work up the tile with two rows of cells at hand, each turned to (case, column)."""
    height, width = nodes.shape
    _, cases, length = lines.shape
    drops, voltages = start_of(room), start_of(values)
    for row in range(height - 1, -1, -1):
        line = ahead(start_of(lines), row % 2 * cases * length + LANES)
        below = ahead(start_of(lines), (row + 1) % 2 * cases * length + LANES)
        for column in range(width):
            cell = ahead(voltages, nodes[row, column] * values.shape[1])
            for case in range(cases):
                line[case * length + column] = cell[case]
        for slot in range(4):
            down, across = STEPS[slot]
            other = ahead(below if down else line, across)
            for first in range(0, width, LANES):
                count, is_linked = min(LANES, width - first), False
                for lane in range(count):
                    is_linked |= links[row, slot, first + lane] > 0
                if not is_linked:
                    continue
                for case in range(cases):
                    at = case * length + first
                    store(drops, case * LANES, load(line, at) - load(other, at))
                _spread(drops, cases, start_of(network), network.size // 2)
                for lane in range(count):
                    link = links[row, slot, first + lane]
                    if link > 0:
                        half = link * drops[cases * LANES + lane] / 2
                        flow[row, first + lane] += half
                        flow[row + down, first + lane + across] += half
