"""Every node's resistance to ground, from a factor: selected inversion (Takahashi et al. 1973).

Entry (i, j) of Green's matrix is the voltage at i for one ampere at j, so its diagonal holds the
resistances. The whole matrix is far too large, but its block on one front follows from the block on
that front's ring. Going down from the top, each front hands its children their blocks. Like
elimination, this only ever adds positive numbers.

In a tile, a front's block is held in two parts, each with a row for every node of the front and
padded as a mesh is: `inner` has the pivots' columns, and `outer` the ring's.
"""

from __future__ import annotations

import numpy as np

from conservai_geo.connectivity.solver.dense import Front, mesh_shape
from conservai_geo.connectivity.solver.factor import Factor, Flags, Scratch
from conservai_geo.connectivity.solver.fronts import find_voltages, pass_loads, stride_for
from conservai_geo.connectivity.solver.lanes import (
    LANES,
    ROWS,
    Floats,
    Indices,
    Pointer,
    ahead,
    kernel,
    load,
    splat,
    start_of,
    step,
    store,
)
from conservai_geo.connectivity.solver.plan import Plan


def blocks_below(front: Front, ring_block: Floats, children: list[Indices]) -> list[Floats]:
    """From the block on a large front's ring, return those at each child's ascending places."""
    from scipy.linalg import solve_triangular

    pivots = front.pivots
    shares = front.shares[:pivots, : front.size]
    within = solve_triangular(
        -shares[:, :pivots], np.eye(pivots), unit_diagonal=True, check_finite=False
    )
    onward = within @ shares[:, pivots:]
    across = onward @ ring_block
    own = (within * front.inverse) @ within.T + across @ onward.T
    blocks = [np.empty((places.size,) * 2) for places in children]
    for places, block in zip(children, blocks, strict=True):
        _gather(own, across, ring_block, places, block)
    return blocks


def ground_resistances(factor: Factor, kept_block: Floats, scratch: Scratch) -> Floats:
    """From the block on a factor's kept nodes, return the diagonal for all nodes, in its order."""
    plan = factor.plan
    diagonal = np.zeros(plan.first_pivot[-1])
    # The meshes of elimination are no longer needed, and a block lives as long as its mesh did.
    blocks = scratch.array("meshes", plan.mesh_size)
    room = scratch.array("parts", (plan.widest + 2 * ROWS) * (plan.widest + 4 * LANES))
    top = scratch.array("kept block", *mesh_shape(len(kept_block)))
    top[: len(kept_block), : len(kept_block)] = kept_block
    _invert(plan, factor.is_used, factor.shares, factor.inverse, top, blocks, room, diagonal)
    return diagonal


@kernel
def _gather(own: Floats, across: Floats, ring: Floats, places: Indices, block: Floats) -> None:
    """Fill `block` from the symmetric matrix whose upper rows are `own` and `across`."""
    pivots = len(own)
    for row, a in enumerate(places):
        for column, b in enumerate(places):
            if a < pivots:
                block[row, column] = own[a, b] if b < pivots else across[a, b - pivots]
            else:
                block[row, column] = (
                    across[b, a - pivots] if b < pivots else ring[a - pivots, b - pivots]
                )


@kernel
def _invert(
    plan: Plan,
    is_used: Flags,
    shares: Floats,
    inverse: Floats,
    kept_block: Floats,
    blocks: Floats,
    room: Floats,
    diagonal: Floats,
) -> None:
    top = plan.mesh_start.size - 1
    for front in range(top, -1, -1):
        if not is_used[front]:
            continue
        first = plan.first_pivot[front]
        pivots = plan.first_pivot[front + 1] - first
        ring = plan.first_ring[front + 1] - plan.first_ring[front]
        # Substitution needs spare rows before and after each part.
        inner = ahead(start_of(room), ROWS * stride_for(pivots))
        outer = ahead(inner, (pivots + ring + ROWS) * stride_for(pivots) + ROWS * stride_for(ring))
        if front == top:
            inner = start_of(kept_block)
        else:
            own = ahead(start_of(shares), plan.first_share[front])
            _fill_outer(own, ahead(start_of(blocks), plan.mesh_start[front]), outer, pivots, ring)
            _fill_inner(own, ahead(start_of(inverse), first), outer, inner, pivots, ring)
        for pivot in range(pivots):
            diagonal[first + pivot] = inner[pivot * stride_for(pivots) + pivot]
        for entry in range(plan.first_child[front], plan.first_child[front + 1]):
            child = plan.children[entry]
            size = plan.first_ring[child + 1] - plan.first_ring[child]
            places = ahead(start_of(plan.place), plan.first_ring[child])
            block = ahead(start_of(blocks), plan.mesh_start[child])
            _copy_block(inner, outer, pivots, ring, places, size, block)


@step
def _fill_outer(shares: Pointer, block: Pointer, outer: Pointer, pivots: int, ring: int) -> None:
    """Find the pivots' voltages for one ampere at each node of the ring."""
    width = stride_for(ring)
    for at in range(0, pivots * width, LANES):
        store(outer, at, splat(0.0))
    for at in range(0, ring * width, LANES):
        store(outer, pivots * width + at, load(block, at))
    find_voltages(shares, outer, width, pivots, pivots + ring)


@step
def _fill_inner(
    shares: Pointer, inverse: Pointer, outer: Pointer, inner: Pointer, pivots: int, ring: int
) -> None:
    """Find the voltages for one ampere at each pivot. The ring's are known, by symmetry."""
    width, outer_width = stride_for(pivots), stride_for(ring)
    for at in range(0, (pivots + ring) * width, LANES):
        store(inner, at, splat(0.0))
    for pivot in range(pivots):
        inner[pivot * width + pivot] = 1.0
    pass_loads(shares, inner, width, pivots, pivots + ring)
    for pivot in range(pivots):
        for at in range(pivot * width, (pivot + 1) * width, LANES):
            store(inner, at, load(inner, at) * splat(inverse[pivot]))
        for node in range(ring):
            inner[(pivots + node) * width + pivot] = outer[pivot * outer_width + node]
    find_voltages(shares, inner, width, pivots, pivots + ring)


@step
def _copy_block(
    inner: Pointer, outer: Pointer, pivots: int, ring: int, places: Pointer, size: int, to: Pointer
) -> None:
    """Copy the rows and columns at a child's places into its own block."""
    split = 0
    while split < size and places[split] < pivots:
        split += 1
    for row in range(size):
        out = ahead(to, row * stride_for(size))
        inner_row = ahead(inner, places[row] * stride_for(pivots))
        outer_row = ahead(outer, places[row] * stride_for(ring) - pivots)
        for column in range(split):
            out[column] = inner_row[places[column]]
        for column in range(split, size):
            out[column] = outer_row[places[column]]
