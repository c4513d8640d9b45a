"""Every node's resistance to ground, from a factor: selected inversion (Takahashi et al. 1973).

Entry (i, j) of Green's matrix is the voltage at i for one ampere at j, so its diagonal holds the
resistances. The whole matrix is far too large, but its block on one front follows from the block on
that front's ring. Going down from the top, each front hands its children their blocks. Like
elimination, this only ever adds positive numbers. Grounded nodes have entries of 0, so blocks leave
out those that come last in a ring.

In a tile, a front's block is held in two parts, each with a row for every node of the front and
padded as a mesh is: `inner` has the pivots' columns, and `outer` the ring's.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from conservai_geo.connectivity.solver.dense import Front, mesh_shape, mirror
from conservai_geo.connectivity.solver.factor import Factor, Flags, Scratch
from conservai_geo.connectivity.solver.fronts import (
    count_below,
    find_voltages,
    pass_loads,
    stride_for,
)
from conservai_geo.connectivity.solver.lanes import (
    LANES,
    ROWS,
    Floats,
    Indices,
    Pointer,
    ahead,
    kernel,
    lanes_above,
    lanes_below,
    load,
    splat,
    start_of,
    step,
    store,
)
from conservai_geo.connectivity.solver.plan import Plan, Short

# Rows copied at once, so that they stay in the first cache.
_BAND = 32
_PRODUCT_BAND = 256


def blocks_below(front: Front, ring_block: Floats, children: list[Indices]) -> Iterator[Floats]:
    """From the block on a large front's ring, yield those at each child's ascending places."""
    inner, across = _pivot_rows(front, ring_block)
    size = front.pivots + len(ring_block)
    for places in children:
        yield _gather(inner, across, ring_block, places[places < size])


def _pivot_rows(front: Front, ring_block: Floats) -> tuple[Floats, Floats]:
    """Return Green's matrix among a large front's pivots, and from them to its ring."""
    from scipy.linalg.lapack import dlauum, dtrtri

    pivots, size = front.pivots, front.pivots + len(ring_block)
    if not pivots:
        return np.empty((0, 0)), np.empty((0, size))
    # LAPACK works in place on the transpose, which matters where one copy is gigabytes.
    within = np.triu(front.shares[:pivots, :pivots], 1)
    within *= -1
    np.fill_diagonal(within, 1.0)
    within = dtrtri(within.T, lower=True, unitdiag=True, overwrite_c=True)[0].T
    onward = within @ front.shares[:pivots, pivots:size]
    across = onward @ ring_block
    within *= np.sqrt(front.inverse)
    inner = dlauum(within.T, lower=True, overwrite_c=True)[0].T
    # Only the upper triangle is wanted, so each band of rows starts at the diagonal.
    for top in range(0, pivots, _PRODUCT_BAND):
        rows = slice(top, top + _PRODUCT_BAND)
        inner[rows, top:] += across[rows] @ onward[top:].T
    mirror(inner, pivots)
    return inner, across


def ground_resistances(factor: Factor, block: Floats, kept: Indices, scratch: Scratch) -> Floats:
    """Return the diagonal for all of a factor's nodes, in its order.

    `block` is on the `kept` nodes, counted from the first of them. The other kept are grounded.
    """
    plan = factor.plan
    diagonal = np.zeros(plan.first_pivot[-1])
    # The meshes of elimination are no longer needed, and a block lives as long as its mesh did.
    blocks = scratch.array("meshes", plan.mesh_size)
    room = scratch.array("parts", (plan.widest + 2 * ROWS) * (plan.widest + 4 * LANES))
    size = int(kept.max(initial=-1)) + 1
    top = scratch.array("kept block", *mesh_shape(size))
    top[:] = 0.0
    _scatter(block, kept, top)
    _invert(plan, factor.is_used, factor.shares, factor.inverse, top, size, blocks, room, diagonal)
    return diagonal


@kernel
def _gather(inner: Floats, across: Floats, ring: Floats, places: Indices) -> Floats:
    """Return part of the symmetric matrix of `inner` and, beside it, `across` over `ring`."""
    pivots, block = len(across), np.empty((places.size, places.size))
    split = (places < pivots).sum()
    for row, place in enumerate(places):
        right = across[place] if place < pivots else ring[place - pivots]
        for column in range(split if place < pivots else 0):
            block[row, np.uint64(column)] = inner[place, np.uint64(places[column])]
        for column in range(split, places.size):
            block[row, np.uint64(column)] = right[np.uint64(places[np.uint64(column)] - pivots)]
    for top in range(0, split, _BAND):
        for column in range(split, places.size):
            for row in range(top, min(top + _BAND, split)):
                block[column, np.uint64(row)] = block[np.uint64(row), column]
    return block


@kernel
def _scatter(block: Floats, places: Indices, matrix: Floats) -> None:
    for row in range(places.size):
        for column in range(places.size):
            matrix[places[row], np.uint64(places[column])] = block[row, column]


@kernel
def _invert(
    plan: Plan,
    is_used: Flags,
    shares: Floats,
    inverse: Floats,
    kept_block: Floats,
    kept: int,
    blocks: Floats,
    room: Floats,
    diagonal: Floats,
) -> None:
    """Go down the fronts. Nodes after the first `kept` of the top front are grounded."""
    top = plan.mesh_start.size - 1
    first_grounded = plan.first_pivot[top] + kept
    for front in range(top, -1, -1):
        if not is_used[front]:
            continue
        first = plan.first_pivot[front]
        pivots = plan.first_pivot[front + 1] - first
        stride = stride_for(pivots + plan.first_ring[front + 1] - plan.first_ring[front])
        ring = _ungrounded(plan.first_ring, plan.ring, front, first_grounded)
        # Substitution needs spare rows before and after each part.
        inner = ahead(start_of(room), ROWS * stride_for(pivots))
        outer = ahead(inner, (pivots + ring + ROWS) * stride_for(pivots) + ROWS * stride_for(ring))
        if front == top:
            inner, pivots = start_of(kept_block), kept
        else:
            own = ahead(start_of(shares), plan.first_share[front])
            block = ahead(start_of(blocks), plan.mesh_start[front])
            _fill_outer(own, stride, block, outer, pivots, ring)
            _fill_inner(own, stride, ahead(start_of(inverse), first), outer, inner, pivots, ring)
        for pivot in range(pivots):
            diagonal[first + pivot] = inner[pivot * stride_for(pivots) + pivot]
        for entry in range(plan.first_child[front], plan.first_child[front + 1]):
            child = plan.children[entry]
            size = _ungrounded(plan.first_ring, plan.ring, child, first_grounded)
            places = ahead(start_of(plan.place), plan.first_ring[child])
            block = ahead(start_of(blocks), plan.mesh_start[child])
            _copy_block(inner, outer, pivots, ring, places, size, block)


@step
def _ungrounded(first_ring: Indices, rings: Short, front: int, first_grounded: int) -> int:
    """Return how many nodes of a front's ring come before the grounded ones."""
    start, end = first_ring[front], first_ring[front + 1]
    return count_below(ahead(start_of(rings), start), end - start, first_grounded)


@step
def _fill_outer(
    shares: Pointer, stride: int, block: Pointer, outer: Pointer, pivots: int, ring: int
) -> None:
    """Find the pivots' voltages for one ampere at each node of the ring."""
    width = stride_for(ring)
    for at in range(0, pivots * width, LANES):
        store(outer, at, splat(0.0))
    for at in range(0, ring * width, LANES):
        store(outer, pivots * width + at, load(block, at))
    find_voltages(shares, stride, outer, width, pivots, pivots + ring)


@step
def _fill_inner(
    shares: Pointer,
    stride: int,
    inverse: Pointer,
    outer: Pointer,
    inner: Pointer,
    pivots: int,
    ring: int,
) -> None:
    """Find the voltages for one ampere at each pivot. The ring's are known, by symmetry."""
    width, outer_width = stride_for(pivots), stride_for(ring)
    for at in range(0, (pivots + ring) * width, LANES):
        store(inner, at, splat(0.0))
    for pivot in range(pivots):
        inner[pivot * width + pivot] = 1.0
    pass_loads(shares, stride, inner, width, pivots, pivots)
    for pivot in range(pivots):
        for at in range(pivot * width, (pivot + 1) * width, LANES):
            store(inner, at, load(inner, at) * splat(inverse[pivot]))
        for node in range(ring):
            inner[(pivots + node) * width + pivot] = outer[pivot * outer_width + node]
    find_voltages(shares, stride, inner, width, pivots, pivots + ring)


@step
def _copy_block(
    inner: Pointer, outer: Pointer, pivots: int, ring: int, places: Pointer, size: int, to: Pointer
) -> None:
    """Copy the rows and columns at a child's places into its own block."""
    split = count_below(places, size, pivots)
    _copy_columns(inner, stride_for(pivots), places, size, np.int64(0), split, to)
    _copy_columns(ahead(outer, -pivots), stride_for(ring), places, size, split, size, to)


@step
def _copy_columns(
    part: Pointer, stride: int, places: Pointer, size: int, first: int, end: int, to: Pointer
) -> None:
    """Fill some columns of a block from one part. Places come in runs, which move as vectors."""
    to_stride = stride_for(size)
    for top in range(0, size, _BAND):
        column = first
        while column < end:
            run = min(LANES, end - column)
            while places[column + run - 1] - places[column] >= run:
                run -= 1
            source, out = ahead(part, places[column]), ahead(to, column)
            for row in range(top, min(top + _BAND, size)):
                copied = lanes_below(load(source, places[row] * stride), run)
                beyond = lanes_above(load(out, row * to_stride), run - 1)
                store(out, row * to_stride, copied + beyond)
            column += run
