"""Where every number goes when networks of one shape are eliminated side by side.

A plan's fronts are cut into panels of a few pivots. A panel's columns are its pivots and then the
later nodes that they touch. Each pivot has a row, from its own column on, and all rows are packed
end to end. What a panel adds to later rows is worked out in blocks of `ROWS` by `ROWS` entries,
and `targets` lists where each entry goes, so nothing is padded, copied or searched for.

An entry is a vector with a lane for each network, and places are counted in entries.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from conservai_geo.connectivity.solver.lanes import ROWS, Indices, kernel, step
from conservai_geo.connectivity.solver.plan import Plan, Short

BLOCK = ROWS * ROWS
# A panel of so many pivots stays in the second cache.
import os

_DEPTH = int(os.environ.get("DEPTH", 32))


class Panels(NamedTuple):
    """Panel p owns entries ``first_x[p]:first_x[p + 1]`` of each list of x."""

    first_pivot: Indices
    first_column: Indices
    columns: Short
    owner: Short  # each node's panel
    row_start: Indices  # the place of each node's own column, and then the end of all rows


class BatchPlan(NamedTuple):
    panels: Panels
    first_link: Indices
    link_place: Short
    first_target: Indices
    targets: Short  # entries that fall outside the rows go to `BLOCK` spare places after them


def make_batch_plan(plan: Plan, earlier: Indices, later: Indices) -> BatchPlan:
    """Lay out a plan, whose kept nodes form the last panel.

    The links are given by the positions of their two nodes, sorted by the earlier one.
    """
    fronts = np.arange(plan.mesh_start.size)
    front = np.repeat(fronts, np.diff(plan.first_pivot))
    nodes = np.arange(front.size)
    is_first = (nodes - plan.first_pivot[front]) % _DEPTH == 0
    first, owner = nodes[is_first], np.cumsum(is_first) - 1
    front = front[first]
    sizes = plan.first_pivot[front + 1] - first + np.diff(plan.first_ring)[front]
    panels = Panels(
        first_pivot=np.append(first, nodes.size),
        first_column=_starts(sizes),
        columns=np.empty(sizes.sum(), np.int32),
        owner=owner.astype(np.int32),
        row_start=_starts(sizes[owner] - (nodes - first[owner])),
    )
    _list_columns(plan, front, panels)
    first_target = _starts(_count_blocks(panels) * BLOCK)
    targets = np.empty(first_target[-1], np.int32)
    _list_targets(panels, targets)
    first_link = np.searchsorted(earlier, panels.first_pivot)
    places = _find_places(panels, earlier, later)
    return BatchPlan(panels, first_link, places, first_target, targets)


def _starts(counts: Indices) -> Indices:
    return np.concatenate([[0], np.cumsum(counts)])


@step
def first_group(pivots: int) -> int:
    """Return the size of the first group of pivots. All the others have `ROWS`."""
    return (pivots - 1) % ROWS + 1


@step
def shape_of(panels: Panels, panel: int) -> tuple[int, int, int]:
    """Return a panel's first node, and its numbers of pivots and of columns."""
    first = panels.first_pivot[panel]
    size = panels.first_column[panel + 1] - panels.first_column[panel]
    return first, panels.first_pivot[panel + 1] - first, size


@step
def _column_of(panels: Panels, panel: int, node: int) -> int:
    columns = panels.columns[panels.first_column[panel] : panels.first_column[panel + 1]]
    return np.searchsorted(columns, node)


@kernel
def _find_places(panels: Panels, earlier: Indices, later: Indices) -> Short:
    """Return the places of the links between pairs of nodes."""
    places = np.empty(earlier.size, np.int32)
    for link, node in enumerate(earlier):
        panel = panels.owner[node]
        own_column = node - panels.first_pivot[panel]
        places[link] = panels.row_start[node] - own_column + _column_of(panels, panel, later[link])
    return places


@kernel
def _list_columns(plan: Plan, fronts: Indices, panels: Panels) -> None:
    at = 0
    for panel, front in enumerate(fronts):
        for node in range(panels.first_pivot[panel], plan.first_pivot[front + 1]):
            panels.columns[at], at = node, at + 1
        for entry in range(plan.first_ring[front], plan.first_ring[front + 1]):
            panels.columns[at], at = plan.ring[entry], at + 1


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
    at, spare = 0, panels.row_start[-1]
    for panel in range(panels.first_pivot.size - 2):
        _, pivots, size = shape_of(panels, panel)
        nodes, owner = panels.columns[panels.first_column[panel] :], -1
        there = np.empty(size, np.int64)  # each column's number in the panel that owns the row
        for top in range(first_group(pivots), size - 1, ROWS):
            blocks = len(range(top + 1, size, ROWS))
            for entry in range(blocks * BLOCK):
                targets[at + entry] = spare + entry % BLOCK
            for row in range(top, min(top + ROWS, size)):
                if panels.owner[nodes[row]] != owner:
                    owner = panels.owner[nodes[row]]
                    for column in range(row, size):
                        there[column] = _column_of(panels, owner, nodes[column])
                start = panels.row_start[nodes[row]] - there[row]
                for column in range(row + 1, size):
                    block, across = divmod(column - top - 1, ROWS)
                    targets[at + block * BLOCK + (row - top) * ROWS + across] = (
                        start + there[column]
                    )
            at += blocks * BLOCK
