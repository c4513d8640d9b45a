"""Where every number goes when networks of one shape are eliminated side by side.

A plan's fronts are cut into panels of a few pivots. A panel's columns are its pivots and then the
later nodes that they touch. Each pivot has a row, from its own column on, and rows are packed end
to end. While it is added to, a panel lies on a stack, just above its parent, so the work stays in
cache. What a panel adds to later rows is worked out in blocks of `ROWS` by `ROWS` entries, and
`targets` lists where each entry goes, so nothing is padded or searched for.

An entry is a vector with a lane for each network, and places are counted in entries.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from conservai_geo.connectivity.solver.lanes import ROWS, Indices, inline_step, kernel, step
from conservai_geo.connectivity.solver.plan import Plan, Short, starts

BLOCK = ROWS * ROWS
# A panel of so many pivots stays in the second cache.
_DEPTH = 28


class Panels(NamedTuple):
    """Panel p owns entries ``first_x[p]:first_x[p + 1]`` of each list of x."""

    first_pivot: Indices
    first_column: Indices
    columns: Short
    owner: Indices  # each node's panel
    row_start: Indices  # the place on the stack of each node's own column
    first_new: Indices  # the stack from here to the panel's end is new to it
    end: Indices


class BatchPlan(NamedTuple):
    panels: Panels
    first_link: Indices
    link_ends: Short
    link_place: Short
    first_target: Indices
    targets: Short  # an entry that lies in no row goes to a spare place, at the foot of the stack
    stack_size: int
    factor_size: int


def make_batch_plan(plan: Plan, link_ends: Short) -> BatchPlan:
    """Lay out a plan, whose kept nodes form the last panel. Every node must reach the last one.

    `link_ends` holds the positions of each link's earlier and later node, sorted by the earlier.
    """
    panels = _cut_panels(plan)
    first_target = starts(_count_blocks(panels) * BLOCK)
    targets = np.empty(first_target[-1], np.int32)
    _list_targets(panels, targets)
    first_link = np.searchsorted(link_ends[:, 0], panels.first_pivot)
    places = _find_places(panels, link_ends)
    sizes = (
        int(panels.end.max()) + ROWS,
        int((panels.end - panels.row_start[panels.first_pivot[:-1]])[:-1].sum()),
    )
    return BatchPlan(panels, first_link, link_ends, places, first_target, targets, *sizes)


def _cut_panels(plan: Plan) -> Panels:
    front = np.repeat(np.arange(plan.mesh_start.size), np.diff(plan.first_pivot))
    nodes = np.arange(front.size)
    is_first = (nodes - plan.first_pivot[front]) % _DEPTH == 0
    owner, front = np.cumsum(is_first) - 1, front[is_first]
    first_pivot = np.append(nodes[is_first], nodes.size)
    sizes = plan.first_pivot[front + 1] - first_pivot[:-1] + np.diff(plan.first_ring)[front]
    first_column = starts(sizes)
    columns = np.empty(first_column[-1], np.int32)
    _list_columns(plan, front, first_pivot, columns)

    # A front's panels form a chain, and the last is the child of its parent's first.
    parents = np.arange(1, sizes.size + 1)
    last_of_front = owner[plan.first_pivot[1:] - 1]
    parent_fronts = np.repeat(np.arange(last_of_front.size), np.diff(plan.first_child))
    parents[last_of_front[plan.children]] = owner[plan.first_pivot[parent_fronts]]
    packed = starts(sizes[owner] - (nodes - first_pivot[owner]))
    first_new, end = _stack(parents[:-1], np.diff(packed[first_pivot]))
    row_start = packed[:-1] + (end - packed[first_pivot[1:]])[owner]
    return Panels(first_pivot, first_column, columns, owner, row_start, first_new, end)


@kernel
def _stack(parents: Indices, entries: Indices) -> tuple[Indices, Indices]:
    """Return where what is new to each panel starts on the stack, and where the panel ends."""
    end = entries + BLOCK
    for panel in range(parents.size - 1, -1, -1):
        end[panel] = end[parents[panel]] + entries[panel]
    # The panel before leaves everything up to its own parent in use.
    first_new = np.zeros_like(end)
    first_new[1:] = end[parents]
    return first_new, end


@step
def first_group(pivots: int) -> int:
    """Return the size of the first group of pivots. All the others have `ROWS`."""
    return (pivots - 1) % ROWS + 1


@inline_step
def shape_of(panels: Panels, panel: int) -> tuple[int, int, int]:
    """Return a panel's first node, and its numbers of pivots and of columns."""
    first = panels.first_pivot[panel]
    size = panels.first_column[panel + 1] - panels.first_column[panel]
    return first, panels.first_pivot[panel + 1] - first, size


@inline_step
def _column_of(panels: Panels, panel: int, node: int) -> int:
    columns = panels.columns[panels.first_column[panel] : panels.first_column[panel + 1]]
    return int(np.searchsorted(columns, node))


@kernel
def _find_places(panels: Panels, link_ends: Short) -> Short:
    """Return the places of the links between pairs of nodes."""
    places = np.empty(len(link_ends), np.int32)
    for link in range(places.size):
        node, later = link_ends[link, 0], link_ends[link, 1]
        panel = panels.owner[node]
        own_column = node - panels.first_pivot[panel]
        places[link] = panels.row_start[node] - own_column + _column_of(panels, panel, later)
    return places


@kernel
def _list_columns(plan: Plan, fronts: Indices, first_pivot: Indices, columns: Short) -> None:
    at = 0
    for panel, front in enumerate(fronts):
        for node in range(first_pivot[panel], plan.first_pivot[front + 1]):
            columns[at], at = node, at + 1
        for entry in range(plan.first_ring[front], plan.first_ring[front + 1]):
            columns[at], at = plan.ring[entry], at + 1


@kernel
def _count_blocks(panels: Panels) -> Indices:
    counts = np.zeros(panels.first_pivot.size - 2, np.int64)
    for panel in range(counts.size):
        _, pivots, size = shape_of(panels, panel)
        for top in range(first_group(pivots), size - 1, ROWS):
            counts[panel] += len(range(top + 1, size, ROWS))
    return counts


@kernel
def _list_targets(panels: Panels, targets: Short) -> None:
    at = 0
    for panel in range(panels.first_pivot.size - 2):
        _, pivots, size = shape_of(panels, panel)
        nodes, owner = panels.columns[panels.first_column[panel] :], -1
        there = np.empty(size, np.int64)  # each column's number in the panel that owns the row
        for top in range(first_group(pivots), size - 1, ROWS):
            blocks = len(range(top + 1, size, ROWS))
            for entry in range(blocks * BLOCK):
                targets[at + entry] = entry % BLOCK
            for row in range(top, min(top + ROWS, size)):
                if panels.owner[nodes[row]] != owner:
                    owner = panels.owner[nodes[row]]
                    for column in range(row, size):
                        there[column] = _column_of(panels, owner, nodes[column])
                start = panels.row_start[nodes[row]] - there[row]
                for column in range(row + 1, size):
                    block, across = divmod(column - top - 1, ROWS)
                    entry = block * BLOCK + (row - top) * ROWS + across
                    targets[at + entry] = start + there[column]
            at += blocks * BLOCK
