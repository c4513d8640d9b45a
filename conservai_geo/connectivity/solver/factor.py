"""Carrying out a plan: eliminating its fronts, and solving with the result."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.solver.fronts import (
    AHEAD,
    add_mesh,
    count_below,
    eliminate,
    find_one_voltage,
    find_voltages,
    pass_loads,
    pass_one_load,
    stride_for,
)
from conservai_geo.connectivity.solver.lanes import (
    LANES,
    ROWS,
    Floats,
    Pointer,
    ahead,
    aligned_zeros,
    kernel,
    lanes_below,
    load,
    prefetch,
    splat,
    start_of,
    step,
    store,
)
from conservai_geo.connectivity.solver.plan import Plan

Flags = NDArray[np.uint8]

_ZERO, _NO_LOADS = np.int64(0), np.empty(0)


class Scratch:
    """Working memory that one thread keeps, because fresh pages cost as much as the arithmetic."""

    def __init__(self) -> None:
        self._arrays: dict[str, Floats] = {}

    def array(self, name: str, *shape: int) -> Floats:
        """Return the aligned array of this name, holding whatever its last use left."""
        size = math.prod(shape)
        if name not in self._arrays or self._arrays[name].size < size:
            self._arrays[name] = aligned_zeros(size + size // 8)
        return self._arrays[name][:size].reshape(shape)


class Factor:
    """A plan's factor. It lives in `scratch` unless it is to be `lasting`.

    Loads and voltages are (node, case) arrays in the plan's order, with whole vectors of cases.
    """

    def __init__(self, plan: Plan, scratch: Scratch, *, lasting: bool = False) -> None:
        self.plan = plan
        size = int(plan.first_share[-1])
        self.shares = aligned_zeros(size) if lasting else scratch.array("shares", size)
        self.inverse = np.empty(plan.first_pivot[-1])
        # A front with no link in it or below it, as off the raster's edge, is passed over.
        self.is_used = np.ones(plan.mesh_start.size, np.uint8)

    def eliminate(
        self, conductances: Floats, scratch: Scratch, loads: Floats = _NO_LOADS
    ) -> Floats:
        """Factorise, and return a view of the links left between kept nodes, above its diagonal.

        One case of `loads` can be passed on at the same time, while each front is still in cache.
        """
        plan = self.plan
        panel = scratch.array("panel", plan.panel_size)
        meshes = scratch.array("meshes", plan.mesh_size)
        stride = _eliminate(
            plan, conductances, self.is_used, self.shares, self.inverse, panel, meshes, loads
        )
        kept = plan.first_pivot[-1] - plan.first_pivot[-2]
        return panel[: kept * stride].reshape(kept, stride)

    def find_one_voltage(self, values: Floats, scratch: Scratch) -> None:
        """Do `find_voltages` for the one case that went through `eliminate`."""
        room = scratch.array("front", self.plan.widest + 2 * LANES)
        _find_one_voltage(self.plan, self.is_used, self.shares, values, room)

    def pass_loads(self, values: Floats, scratch: Scratch) -> None:
        """Move loads onto the kept nodes. The other rows become what `find_voltages` expects."""
        _pass_loads(
            self.plan,
            self.is_used,
            self.shares,
            self.inverse,
            values,
            self._room(values, scratch),
        )

    def find_voltages(self, values: Floats, scratch: Scratch) -> None:
        """Fill in all voltages from the kept nodes' rows. With no loads, the others start as 0."""
        _find_voltages(self.plan, self.is_used, self.shares, values, self._room(values, scratch))

    def find_powers(self, loads: Floats) -> Floats:
        """Return the powers of one vector of cases, with kept nodes grounded. Uses up `loads`."""
        return _find_powers(self.plan, self.is_used, self.shares, self.inverse, loads)

    def _room(self, values: Floats, scratch: Scratch) -> Floats:
        return scratch.array("front", (self.plan.widest + 2 * ROWS) * values.shape[1])


@step
def _pass_one(
    shares: Pointer,
    inverse: Pointer,
    loads: Pointer,
    local: Pointer,
    first: int,
    pivots: int,
    ring: Pointer,
    ring_size: int,
) -> None:
    for at in range(0, pivots + ring_size, LANES):
        store(local, at, lanes_below(load(loads, first + min(at, pivots)), pivots - at))
    pass_one_load(shares, local, pivots, pivots + ring_size)
    for node in range(pivots):
        loads[first + node] = local[node] * inverse[node]
    for node in range(ring_size):
        loads[ring[node]] += local[pivots + node]


@kernel
def _eliminate(
    plan: Plan,
    conductances: Floats,
    is_used: Flags,
    shares: Floats,
    inverse: Floats,
    room: Floats,
    meshes: Floats,
    loads: Floats,
) -> int:
    first_pivot, first_ring = start_of(plan.first_pivot), start_of(plan.first_ring)
    first_child, children = start_of(plan.first_child), start_of(plan.children)
    first_link, mesh_start = start_of(plan.first_link), start_of(plan.mesh_start)
    slots, weights = start_of(plan.link_slot), start_of(plan.link_weight)
    panel, conductance, stride = start_of(room), start_of(conductances), 0
    fronts, last_link = plan.mesh_start.size, plan.link_slot.size - 1
    for front in range(fronts):
        pivots = first_pivot[front + 1] - first_pivot[front]
        ring = first_ring[front + 1] - first_ring[front]
        stride = stride_for(pivots + ring)
        mesh = ahead(start_of(meshes), mesh_start[front])
        for at in range(0, pivots * stride, LANES):
            store(panel, at, splat(0.0))
        used = front == fronts - 1
        for link in range(first_link[front], first_link[front + 1]):
            prefetch(conductance, weights[min(link + 48, last_link)])
            panel[slots[link]] += conductance[weights[link]]
            used |= conductance[weights[link]] > 0
        for entry in range(first_child[front], first_child[front + 1]):
            used |= is_used[children[entry]] > 0
        is_used[front] = used
        if not used:
            for node in range(first_pivot[front], min(first_pivot[front + 1], loads.size)):
                loads[node] = 0.0
            continue
        for is_eliminated in range(2):
            for entry in range(first_child[front], first_child[front + 1]):
                child = children[entry]
                if not is_used[child]:
                    continue
                size = first_ring[child + 1] - first_ring[child]
                places = ahead(start_of(plan.place), first_ring[child])
                source = ahead(start_of(meshes), mesh_start[child])
                split = count_below(places, size, pivots)
                if is_eliminated:
                    add_mesh(mesh, stride_for(ring), pivots, source, size, places, split, size)
                else:
                    add_mesh(panel, stride, _ZERO, source, size, places, _ZERO, split)
            if not is_eliminated and front < fronts - 1:
                to = ahead(start_of(shares), plan.first_share[front])
                scales = ahead(start_of(inverse), first_pivot[front])
                eliminate(panel, to, scales, mesh, pivots, pivots + ring)
                if loads.size:
                    nodes = ahead(start_of(plan.ring), first_ring[front])
                    _pass_one(
                        to, scales, start_of(loads), panel, first_pivot[front], pivots, nodes, ring
                    )
    return stride


@kernel
def _find_one_voltage(
    plan: Plan, is_used: Flags, shares: Floats, voltages: Floats, room: Floats
) -> None:
    values, local = start_of(voltages), start_of(room)
    first_pivot, first_ring = start_of(plan.first_pivot), start_of(plan.first_ring)
    for front in range(plan.mesh_start.size - 2, -1, -1):
        if not is_used[front]:
            continue
        first, ring = first_pivot[front], ahead(start_of(plan.ring), first_ring[front])
        pivots = first_pivot[front + 1] - first
        size = pivots + first_ring[front + 1] - first_ring[front]
        for at in range(0, pivots, LANES):
            store(local, at, load(values, first + at))
        store(local, size, splat(0.0))
        for node in range(pivots, size):
            local[node] = values[ring[node - pivots]]
        find_one_voltage(ahead(start_of(shares), plan.first_share[front]), local, pivots, size)
        for node in range(pivots):
            values[first + node] = local[node]


@step
def _copy(to: Pointer, source: Pointer, count: int) -> None:
    for at in range(0, count, LANES):
        store(to, at, load(source, at))


@kernel
def _pass_loads(
    plan: Plan, is_used: Flags, shares: Floats, inverse: Floats, loads: Floats, room: Floats
) -> None:
    width, values = loads.shape[1], start_of(loads)
    local = ahead(start_of(room), ROWS * width)
    for front in range(plan.mesh_start.size - 1):
        first, ring = plan.first_pivot[front], ahead(start_of(plan.ring), plan.first_ring[front])
        pivots = plan.first_pivot[front + 1] - first
        size = pivots + plan.first_ring[front + 1] - plan.first_ring[front]
        if not is_used[front]:
            for at in range(first * width, (first + pivots) * width, LANES):
                store(values, at, splat(0.0))
            continue
        for at in range(plan.first_share[front], plan.first_share[front + 1], LANES):
            prefetch(start_of(shares), at + AHEAD)
        for at in range(first * width, (first + pivots) * width, LANES):
            prefetch(values, at + AHEAD)
        _copy(local, ahead(values, first * width), pivots * width)
        for node in range(pivots, size):
            _copy(ahead(local, node * width), ahead(values, ring[node - pivots] * width), width)
        own = ahead(start_of(shares), plan.first_share[front])
        pass_loads(own, stride_for(size), local, width, pivots, size)
        for node in range(pivots):
            scale = splat(inverse[first + node])
            for at in range(node * width, (node + 1) * width, LANES):
                store(values, first * width + at, load(local, at) * scale)
        for node in range(pivots, size):
            _copy(ahead(values, ring[node - pivots] * width), ahead(local, node * width), width)


@kernel
def _find_powers(
    plan: Plan, is_used: Flags, shares: Floats, inverse: Floats, loads: Floats
) -> Floats:
    """Pass each load on, and add up what it dissipates on its way to the later nodes."""
    values, power = start_of(loads), splat(0.0)
    for front in range(plan.mesh_start.size - 1):
        if not is_used[front]:
            continue
        first, ring = plan.first_pivot[front], ahead(start_of(plan.ring), plan.first_ring[front])
        pivots = plan.first_pivot[front + 1] - first
        size = pivots + plan.first_ring[front + 1] - plan.first_ring[front]
        for pivot in range(pivots):
            row = ahead(start_of(shares), plan.first_share[front] + pivot * stride_for(size))
            amperes = load(values, (first + pivot) * LANES)
            power = power + amperes * amperes * splat(inverse[first + pivot])
            for column in range(pivot + 1, size):
                at = (first + column if column < pivots else ring[column - pivots]) * LANES
                store(values, at, load(values, at) + amperes * splat(row[column]))
    powers = np.empty(LANES)
    store(start_of(powers), 0, power)
    return powers


@kernel
def _find_voltages(
    plan: Plan, is_used: Flags, shares: Floats, voltages: Floats, room: Floats
) -> None:
    width, values = voltages.shape[1], start_of(voltages)
    local = ahead(start_of(room), ROWS * width)
    for front in range(plan.mesh_start.size - 2, -1, -1):
        if not is_used[front]:
            continue
        first, ring = plan.first_pivot[front], ahead(start_of(plan.ring), plan.first_ring[front])
        pivots = plan.first_pivot[front + 1] - first
        size = pivots + plan.first_ring[front + 1] - plan.first_ring[front]
        for at in range(plan.first_share[front + 1], plan.first_share[front], -LANES):
            prefetch(start_of(shares), at - AHEAD)
        for at in range(first * width, (first + pivots) * width, LANES):
            prefetch(values, at - AHEAD)
        _copy(local, ahead(values, first * width), pivots * width)
        for node in range(pivots, size):
            _copy(ahead(local, node * width), ahead(values, ring[node - pivots] * width), width)
        own = ahead(start_of(shares), plan.first_share[front])
        find_voltages(own, stride_for(size), local, width, pivots, size)
        _copy(ahead(values, first * width), local, pivots * width)
