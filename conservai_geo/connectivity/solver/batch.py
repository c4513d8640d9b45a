"""Solving `LANES` networks of one shape at once, one in each lane of a vector.

Most fronts are too small to fill a vector well, and finding their entries costs more than the
arithmetic. Side by side, networks fill every lane and share the finding.

The last two nodes are earth and the supply. A source is a link to the supply that is left out of
its node's sum, so elimination passes the loads on as it does any other link. A finished row is
divided by the root of that sum, which makes the product of two of its entries the new link between
their nodes. The row's first entry keeps the scale.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from conservai_geo.connectivity.solver.batch_plan import (
    BLOCK,
    BatchPlan,
    Panels,
    first_group,
    shape_of,
)
from conservai_geo.connectivity.solver.lanes import (
    LANES,
    ROWS,
    Floats,
    Indices,
    Pointer,
    Vector,
    add_block,
    ahead,
    greater,
    inline_step,
    kernel,
    lesser,
    load,
    magnitude,
    prefetch,
    root,
    splat,
    start_of,
    step,
    store,
    stream,
    total,
    where_positive,
)
from conservai_geo.connectivity.solver.neighbourhood import GROUNDED
from conservai_geo.connectivity.solver.plan import Short

# The voltage of an island's last node. It makes the whole island negative, as nothing else is.
_NO_PATH = -1e200
# How far ahead, in numbers, the factor is asked for from main memory.
_AHEAD = 256 * LANES


class Networks(NamedTuple):
    """What a batch solves."""

    cells: Floats  # (node, lane) conductances, with 0 for a cell that is absent
    amperes: Floats  # (node, lane)
    grounds: Indices  # each lane's node that is joined to earth, which the plan must allow
    link_scales: Floats  # each link's conductance between two cells of conductance 1
    mean_resistance: bool


@inline_step
def _conductance(networks: Networks, link: int, a: int, b: int) -> Vector:
    """Return the conductance of a link between two nodes, as `Neighbourhood.links` does."""
    cells = start_of(networks.cells)
    one, other = load(cells, a * LANES), load(cells, b * LANES)
    if networks.mean_resistance:
        mean = splat(2.0) * one * (other / (one + other))
    else:
        mean = (one + other) * splat(0.5)
    scale = splat(start_of(networks.link_scales)[link])
    return where_positive(lesser(one, other), mean * scale, splat(0.0))


@step
def _add(values: Pointer, index: int, vector: Vector) -> None:
    store(values, index * LANES, load(values, index * LANES) + vector)


@inline_step
def _add_own_links(plan: BatchPlan, panel: int, networks: Networks, entries: Pointer) -> None:
    ends, places = start_of(plan.link_ends), start_of(plan.link_place)
    for link in range(plan.first_link[panel], plan.first_link[panel + 1]):
        _add(
            entries, places[link], _conductance(networks, link, ends[2 * link], ends[2 * link + 1])
        )
    first, pivots, size = shape_of(plan.panels, panel)
    for node in range(first, first + pivots):
        supply = plan.panels.row_start[node] + size - (node - first) - 1
        _add(entries, supply, load(start_of(networks.amperes), node * LANES))
    for lane in range(LANES):
        node = networks.grounds[lane]
        if first <= node < first + pivots:
            earth = plan.panels.row_start[node] + size - (node - first) - 2
            entries[earth * LANES + lane] = GROUNDED


@step
def _finish_pivot(row: Pointer, length: int, rows_below: int, out: Pointer) -> Vector:
    """Scale a row, copy it `out`, bring the few just below it up to date, and return its sum."""
    degree = splat(0.0)
    for at in range(LANES, (length - 1) * LANES, LANES):
        degree = degree + load(row, at)
    scale = where_positive(degree, splat(1.0) / root(degree), splat(0.0))
    stream(out, 0, scale)
    for at in range(LANES, length * LANES, LANES):
        link = load(row, at) * scale
        store(row, at, link)
        stream(out, at, link)
    later = row
    for below in range(1, rows_below + 1):
        later, link = ahead(later, (length - below) * LANES), load(row, below * LANES)
        for at in range((below + 1) * LANES, length * LANES, LANES):
            store(later, at, load(later, at) + link * load(row, at))
    return degree


@step
def _eliminate_panel(
    entries: Pointer, row_start: Pointer, targets: Pointer, pivots: int, size: int, out: Pointer
) -> None:
    """Finish a panel's rows, a group at a time, and add to the later rows."""
    own, finished, degrees = ahead(entries, row_start[0] * LANES), 0, splat(0.0)
    for top in range(first_group(pivots), size + ROWS - 1, ROWS):
        depth = min(top, pivots)
        for pivot in range(finished, depth):
            at, below = (row_start[pivot] - row_start[0]) * LANES, depth - pivot - 1
            degrees = degrees + _finish_pivot(ahead(own, at), size - pivot, below, ahead(out, at))
        finished = depth
        if top == pivots and total(degrees) == 0:  # as off the raster's edge
            return
        for column in range(top + 1, size, ROWS):
            left, right = ahead(own, top * LANES), ahead(own, column * LANES)
            add_block(entries, targets, left, right, size - 1, depth)
            targets = ahead(targets, BLOCK)


@kernel
def eliminate(plan: BatchPlan, networks: Networks, stack: Floats, factor: Floats) -> None:
    """Fill `factor` with the finished rows, in order."""
    panels, entries, out = plan.panels, start_of(stack), start_of(factor)
    for panel in range(panels.end.size - 1):
        for place in range(panels.first_new[panel], panels.end[panel]):
            store(entries, place * LANES, splat(0.0))
        _add_own_links(plan, panel, networks, entries)
        first, pivots, size = shape_of(panels, panel)
        row_start = ahead(start_of(panels.row_start), first)
        targets = ahead(start_of(plan.targets), plan.first_target[panel])
        _eliminate_panel(entries, row_start, targets, pivots, size, out)
        out = ahead(out, (panels.end[panel] - row_start[0]) * LANES)


@kernel
def find_voltages(panels: Panels, factor: Floats, voltages: Floats) -> None:
    """Fill in the voltages. Those of nodes without a path to earth come out negative."""
    voltage, row = start_of(voltages), ahead(start_of(factor), factor.size)
    store(voltage, voltages.size - 2 * LANES, splat(0.0))
    store(voltage, voltages.size - LANES, splat(1.0))
    for panel in range(panels.end.size - 2, -1, -1):
        first, pivots, size = shape_of(panels, panel)
        for pivot in range(pivots - 1, -1, -1):
            nodes = ahead(start_of(panels.columns), panels.first_column[panel] + pivot)
            row, pull = ahead(row, (pivot - size) * LANES), splat(0.0)
            for entry in range(size - pivot - 1, 0, -1):
                prefetch(row, entry * LANES - _AHEAD)
                pull = pull + load(row, entry * LANES) * load(voltage, nodes[entry] * LANES)
            scale = load(row, 0)
            own = where_positive(scale, pull * scale, splat(_NO_PATH))
            store(voltage, (first + pivot) * LANES, own)


@kernel
def find_currents(
    link_ends: Short, networks: Networks, voltages: Floats, currents: Floats
) -> Floats:
    """Give each node half of what enters and leaves it, and return each lane's power.

    The sources on islands are set to 0 first, and so are their voltages.
    """
    voltage, source, current = start_of(voltages), start_of(networks.amperes), start_of(currents)
    zero = power = delivered = splat(0.0)
    cells, ends = range(0, voltages.size - 2 * LANES, LANES), start_of(link_ends)
    for at in cells:
        own = greater(load(voltage, at), zero)
        live = where_positive(own, load(source, at), zero)
        store(voltage, at, own)
        store(source, at, live)
        store(current, at, live)
        power, delivered = power + live * own, delivered + live
    for link in range(len(link_ends)):
        a, b = ends[2 * link], ends[2 * link + 1]
        drop = magnitude(load(voltage, a * LANES) - load(voltage, b * LANES))
        flow = _conductance(networks, link, a, b) * drop
        _add(current, a, flow)
        _add(current, b, flow)
    for lane in range(LANES):
        # What reached the ground by its links also leaves it, to earth.
        currents[networks.grounds[lane], lane] *= 2
    for at in cells:
        # Behind a wall of extreme resistance, rounding could exceed all that was put in.
        store(current, at, lesser(load(current, at) * splat(0.5), delivered))
    powers = np.empty(LANES)
    store(start_of(powers), 0, power)
    return powers
