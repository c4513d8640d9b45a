"""Dijkstra's search on a raster, which stops early and touches only the cells that it visits.

Rasters are flat, with a rim of impassable cells, so a neighbour is the cell's index plus an offset.
A cost of 0 means "not reached", and a search starts from `START`, which is too small to add
anything. A fresh array of zeros then serves each search, and the system hands over only the pages
that are written.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.solver.lanes import Floats, Indices, kernel, step

START = 1e-300
NO_CORE = -1

Labels = NDArray[np.int32]


class Ground(NamedTuple):
    """Flat resistances, infinite where impassable, and the eight moves between them."""

    resistance: Floats
    width: int
    offsets: Indices
    half_metres: Floats


@kernel
def moves(width: int) -> Indices:
    """Return the offsets of the neighbours, row by row."""
    return np.array([-width - 1, -width, 1 - width, -1, 1, width - 1, width, width + 1])


@kernel
def spread(
    ground: Ground, cost: Floats, seeds: Indices, limit: float, core: Labels, arrival: Indices
) -> tuple[int, int, int, int]:
    """Fill `cost` outwards from the `seeds`, and return the first and last row and column reached.

    Costs up to `limit` are exact, and any others are too high. The cores whose `arrival` is 0 are
    sought: each gets the cell where it is first reached, and the last of them ends the search.
    """
    keys, cells, size = np.empty(seeds.size + 64), np.empty(seeds.size + 64, np.int64), 0
    for seed in seeds:
        size = _push(keys, cells, size, cost[seed], seed)
    sought = (arrival == 0).sum()
    first, last, left, right = cost.size, 0, ground.width, 0
    while size and keys[0] <= limit:
        so_far, cell = keys[0], cells[0]
        size = _pop(keys, cells, size)
        if so_far > cost[cell]:
            continue
        column = cell % ground.width
        first, last = min(first, cell), max(last, cell)
        left, right = min(left, column), max(right, column)
        if sought and core[cell] != NO_CORE and arrival[core[cell]] == 0:
            arrival[core[cell]], sought = cell, sought - 1
            if not sought:
                break
        if size + 8 > keys.size:
            keys, cells = np.concatenate((keys, keys)), np.concatenate((cells, cells))
        for move in range(8):
            other = cell + ground.offsets[move]
            new, old = so_far + _move_cost(ground, cell, move), cost[other]
            if new < (old if old else np.inf) and not _is_shut(ground, cell, move):
                cost[other] = new
                size = _push(keys, cells, size, new, other)
    return first // ground.width, last // ground.width, left, right


@kernel
def trace(ground: Ground, cost: Floats, end: int) -> Indices:
    """Return the cells of the least-cost path from a seed to `end`."""
    path = [end, _came_from(ground, cost, end)]
    while path[-1] != path[-2]:
        path.append(_came_from(ground, cost, path[-1]))
    return np.array(path)[-2::-1].copy()


@kernel
def allocate(ground: Ground, cost: Floats, core: Labels) -> Labels:
    """Give each cell the core that it was reached from, after a search from all cores."""
    zone, path = core.copy(), np.empty(cost.size, np.int64)
    for start in np.flatnonzero(cost):
        cell, size = start, 0
        while zone[cell] == NO_CORE and (size == 0 or cell != path[size - 1]):
            path[size] = cell
            cell, size = _came_from(ground, cost, cell), size + 1
        for place in range(size):
            zone[path[place]] = zone[cell]
    return zone


@kernel
def touching(ground: Ground, cost: Floats, zone: Labels, count: int) -> NDArray[np.bool_]:
    """Mark the pairs of zones between which there is a move."""
    touch = np.zeros((count, count), np.bool_)
    for cell in np.flatnonzero(cost):
        for move in range(4, 8):
            other = cell + ground.offsets[move]
            a, b = zone[cell], zone[other]
            if a != b and min(a, b) != NO_CORE and cost[other] and not _is_shut(ground, cell, move):
                touch[min(a, b), max(a, b)] = True
    return touch


@step
def _move_cost(ground: Ground, cell: int, move: int) -> float:
    both = ground.resistance[cell] + ground.resistance[cell + ground.offsets[move]]
    return both * ground.half_metres[move]


@step
def _is_shut(ground: Ground, cell: int, move: int) -> bool:
    """Return whether a diagonal move would slip between the corners of two impassable cells."""
    if move not in (0, 2, 5, 7):
        return False
    turn = cell + (ground.width if move > 3 else -ground.width)
    other_turn = cell + ground.offsets[move] - (turn - cell)
    return bool(min(ground.resistance[turn], ground.resistance[other_turn]) == np.inf)


@step
def _came_from(ground: Ground, cost: Floats, cell: int) -> int:
    """Return the neighbour on the cheapest way back, or for a seed the cell itself."""
    best, least = cell, np.inf
    for move in range(8):
        other = cell + ground.offsets[move]
        if 0 < cost[other] < cost[cell]:
            through = cost[other] + _move_cost(ground, cell, move)
            if through < least and not _is_shut(ground, cell, move):
                best, least = other, through
    return best


@step
def _push(keys: Floats, cells: Indices, size: int, key: float, cell: int) -> int:
    """Add a cell to a binary heap, and return its new size."""
    _rise(keys, cells, size, key, cell)
    return size + 1


@step
def _pop(keys: Floats, cells: Indices, size: int) -> int:
    """Remove the cheapest cell. The gap sinks to the bottom, which needs no guess at a branch."""
    size -= 1
    gap, child = 0, 1
    while child < size:
        child += keys[child + 1] < keys[child]
        keys[gap], cells[gap] = keys[child], cells[child]
        gap, child = child, 2 * child + 1
    _rise(keys, cells, gap, keys[size], cells[size])
    return size


@step
def _rise(keys: Floats, cells: Indices, gap: int, key: float, cell: int) -> None:
    while gap and keys[(gap - 1) >> 1] > key:
        parent = (gap - 1) >> 1
        keys[gap], cells[gap] = keys[parent], cells[parent]
        gap = parent
    keys[gap], cells[gap] = key, cell
