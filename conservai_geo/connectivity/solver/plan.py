"""The order of elimination on a small raster, and where every number goes: no arithmetic yet.

The raster's longer side is cut by a line of cells, and each half again, down to boxes of about
3 by 3. Each line or box is a front. Nodes are numbered front by front, children first, and the
kept nodes, which are never eliminated, form the last front.

A plan depends on shape alone. A cell without data stays in it with links of conductance 0, so one
plan serves every window of a job and nearly every tile of a large raster.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.solver.fronts import stride_for
from conservai_geo.connectivity.solver.lanes import LANES, ROWS, Indices, kernel

_PERIOD = 4

# The long lists are read once for each factorisation, so their size is time.
Short = NDArray[np.int32]


class Plan(NamedTuple):
    """Front f owns entries ``first_x[f]:first_x[f + 1]`` of each list of x."""

    first_pivot: Indices
    first_ring: Indices
    ring: Short
    place: Short  # of each ring node in the parent front
    first_child: Indices
    children: Indices
    first_link: Indices
    link_slot: Short  # in the front's panel
    link_weight: Short  # index into the caller's conductances
    first_share: Indices
    mesh_start: Indices
    panel_size: int
    mesh_size: int
    widest: int


def make_plan(
    nodes: Indices, kept: Indices, heads: Indices, tails: Indices, weights: Indices
) -> tuple[Plan, Indices]:
    """Plan an elimination, and return it with each node's position in the order.

    `nodes` gives each cell's node, counted from 0, or -1. Cells may share a node. The `kept` nodes
    come last, in the order given, and need no cell. A link joins two different nodes of
    neighbouring cells, or any node and a kept one; `weights` says where its conductance is found.
    """
    count = max(nodes.max(initial=-1), kept.max(initial=-1)) + 1
    front = np.full(count, -1)
    parent = np.empty((nodes.shape[0] + 2) * (nodes.shape[1] + 2), np.int64)
    last = _dissect(np.ascontiguousarray(nodes), front, parent, np.empty((128, 5), np.int64))
    front[kept] = 0
    front, parent = _children_first(front, parent[: last + 1])

    within = np.arange(count)
    within[kept] = np.arange(kept.size)
    rank = np.empty(count, np.int64)
    rank[np.lexsort((within, front))] = np.arange(count)
    low, high = np.minimum(rank[heads], rank[tails]), np.maximum(rank[heads], rank[tails])
    return _lay_out(np.sort(front), parent, low, high, weights), rank


@kernel
def _dissect(nodes: Indices, front: Indices, parent: Indices, boxes: Indices) -> int:
    """Number the fronts from the top, under front 0, and return the last number."""
    boxes[0, :] = 0
    boxes[0, 1], boxes[0, 3] = nodes.shape
    parent[0] = last = 0
    waiting = 1
    while waiting:
        waiting -= 1
        last += 1
        box = boxes[waiting]
        top, bottom, left, right, parent[last] = box[0], box[1], box[2], box[3], box[4]
        length = max(bottom - top, right - left)
        if length > _PERIOD + 1:
            side = 0 if bottom - top == length else 2
            cut = box[side] + (length + _PERIOD) // (2 * _PERIOD) * _PERIOD - 1
            box[4] = last
            for entry in range(5):
                boxes[waiting + 1, entry] = box[entry]
            box[side + 1], boxes[waiting + 1, side] = cut, cut + 1
            waiting += 2
            if side == 0:
                top, bottom = cut, cut + 1
            else:
                left, right = cut, cut + 1
        for row in range(top, bottom):
            for column in range(left, right):
                node = nodes[row, column]
                if node >= 0:
                    # A node of several cells goes to the lowest front above them all.
                    above = last
                    while 0 <= front[node] < above:
                        above = parent[above]
                    front[node] = above
    return last


def _children_first(front: Indices, parent: Indices) -> tuple[Indices, Indices]:
    """Drop the fronts without a node, and reverse the numbering."""
    used = np.bincount(front, minlength=parent.size) > 0
    used[0] = True
    while not used[parent].all():
        parent = np.where(used[parent], parent, parent[parent])
    number = used.sum() - np.cumsum(used)
    return number[front], number[parent[used]][::-1].copy()


def starts(counts: Indices) -> Indices:
    """Return where each of some lists starts when they are joined, and then their end."""
    return np.concatenate([[0], np.cumsum(counts)])


def _lay_out(
    front: Indices, parent: Indices, low: Indices, high: Indices, weights: Indices
) -> Plan:
    fronts = parent.size
    pivots = np.bincount(front, minlength=fronts)
    first_pivot = starts(pivots)
    by_high = np.argsort(high, kind="stable")
    low, high, weights = low[by_high], high[by_high], weights[by_high]

    ring_sizes, nothing = np.zeros(fronts, np.int64), np.empty(0, np.int64)
    links = (front, parent, first_pivot, low, high, np.empty_like(low))
    _trace_rings(*links, np.full(fronts, -1), ring_sizes, nothing, nothing, nothing)
    first_ring = starts(ring_sizes)
    ring, place = np.empty((2, first_ring[-1]), np.int64)
    _trace_rings(*links, np.full(fronts, -1), 0 * ring_sizes, first_ring, ring, place)

    sizes = pivots + ring_sizes
    strides, mesh_start, odd, below = np.zeros((4, fronts), np.int64)
    mesh_size = _stack_meshes(parent, sizes, ring_sizes, strides, mesh_start, odd, below)
    owner = front[low]
    slot = (low - first_pivot[owner]) * strides[owner] + links[-1]
    by_front = np.argsort(owner.astype(np.min_scalar_type(fronts)), kind="stable")
    return Plan(
        first_pivot=first_pivot,
        first_ring=first_ring,
        ring=ring.astype(np.int32),
        place=place.astype(np.int32),
        first_child=starts(np.bincount(parent[:-1], minlength=fronts)),
        children=np.argsort(parent[:-1], kind="stable"),
        first_link=starts(np.bincount(owner, minlength=fronts)),
        link_slot=slot[by_front].astype(np.int32),
        link_weight=weights[by_front].astype(np.int32),
        first_share=starts((pivots * strides)[:-1]) + ROWS * strides[:-1].max(initial=0),
        mesh_start=mesh_start,
        panel_size=int(((pivots + ROWS) * strides).max()),
        mesh_size=mesh_size,
        widest=int(sizes.max()),
    )


@kernel
def _trace_rings(
    front: Indices,
    parent: Indices,
    first_pivot: Indices,
    low: Indices,
    high: Indices,
    link_column: Indices,
    newest: Indices,
    sizes: Indices,
    first_ring: Indices,
    ring: Indices,
    place: Indices,
) -> None:
    """Put each link's later node in every ring from the earlier node's front up to its own.

    Links come sorted by their later node, so rings come out sorted. With no room in `ring`, this
    only counts.
    """
    for link in range(low.size):
        node, at, waiting = high[link], front[low[link]], -1
        while True:
            is_new = at != front[node] and newest[at] != node
            if is_new:
                newest[at] = node
                sizes[at] += 1
            column = first_pivot[at + 1] - first_pivot[at] + sizes[at] - 1
            if at == front[node]:
                column = node - first_pivot[at]
            if waiting < 0:
                link_column[link] = column
            else:
                place[waiting] = column
            if not is_new:
                break
            if ring.size:
                waiting = first_ring[at] + sizes[at] - 1
                ring[waiting] = node
            at = parent[at]


@kernel
def _stack_meshes(
    parent: Indices,
    sizes: Indices,
    ring_sizes: Indices,
    strides: Indices,
    start: Indices,
    odd: Indices,
    below: Indices,
) -> int:
    """Place the meshes on two stacks, by odd and even depth, and return the room they need.

    A front then writes its mesh on one stack while it reads its children's from the other.
    """
    for front in range(parent.size - 2, -1, -1):
        odd[front] = 1 - odd[parent[front]]
    height = 0
    for stack in range(2):
        top = height
        for front in range(parent.size):
            strides[front] = stride_for(sizes[front])
            if odd[front] == stack:
                room = (ring_sizes[front] + ROWS) * stride_for(ring_sizes[front]) + LANES
                start[front], top = top, top + room
                height = max(height, top)
                below[parent[front]] += room
            else:
                top -= below[front]
    return height
