"""Solving `LANES` networks of one shape at once, one in each lane of a vector.

Most fronts are too small to fill a vector well, and finding their entries costs more than the
arithmetic. Side by side, networks fill every lane and share the finding.

The last two nodes are earth and the supply. A source is a link to the supply that is left out of
its node's sum, so elimination passes the loads on as it does any other link. A finished row is
divided by the root of that sum, which makes the product of two of its entries the new link between
their nodes. The row's first entry keeps the scale.
"""

from __future__ import annotations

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
    Pointer,
    add_block,
    ahead,
    kernel,
    load,
    prefetch,
    root,
    splat,
    start_of,
    step,
    store,
    where_positive,
)

# The voltage of an island's last node. It makes the whole island negative, as nothing else is.
_NO_PATH = -1e200
# How far ahead, in numbers, the factor is asked for from main memory.
_AHEAD = 64 * LANES


@step
def _add(entries: Pointer, place: int, values: Pointer, index: int) -> None:
    store(entries, place * LANES, load(entries, place * LANES) + load(values, index * LANES))


@step
def _clear_upwards(panels: Panels, panel: int, is_cleared: Pointer, entries: Pointer) -> None:
    """Clear the panels that this one is the first to touch: any sooner, they would leave cache."""
    while not is_cleared[panel]:
        is_cleared[panel] = True
        first, pivots, size = shape_of(panels, panel)
        for place in range(panels.row_start[first], panels.row_start[first + pivots]):
            prefetch(entries, place * LANES + _AHEAD)
            store(entries, place * LANES, splat(0.0))
        panel = panels.owner[panels.columns[panels.first_column[panel] + min(pivots, size - 1)]]


@step
def _finish_pivot(row: Pointer, length: int, rows_below: int) -> None:
    """Scale a row, and bring the few just below it up to date."""
    degree = splat(0.0)
    for at in range(LANES, (length - 1) * LANES, LANES):
        degree = degree + load(row, at)
    scale = where_positive(degree, splat(1.0) / root(degree), splat(0.0))
    store(row, 0, scale)
    for at in range(LANES, length * LANES, LANES):
        store(row, at, load(row, at) * scale)
    later = row
    for below in range(1, rows_below + 1):
        later, link = ahead(later, (length - below) * LANES), load(row, below * LANES)
        for at in range((below + 1) * LANES, length * LANES, LANES):
            store(later, at, load(later, at) + link * load(row, at))


@step
def _eliminate_panel(
    entries: Pointer, row_start: Pointer, targets: Pointer, pivots: int, size: int
) -> None:
    own, finished = ahead(entries, row_start[0] * LANES), 0
    for top in range(first_group(pivots), size + ROWS - 1, ROWS):
        depth = min(top, pivots)
        for pivot in range(finished, depth):
            _finish_pivot(ahead(entries, row_start[pivot] * LANES), size - pivot, depth - pivot - 1)
        finished = depth
        for column in range(top + 1, size, ROWS):
            left, right = ahead(own, top * LANES), ahead(own, column * LANES)
            add_block(entries, targets, left, right, size - 1, depth)
            targets = ahead(targets, BLOCK)


@kernel
def eliminate(plan: BatchPlan, links: Floats, sources: Floats, factor: Floats) -> None:
    """Fill `factor`, from (link, lane) conductances and (node, lane) amperes."""
    panels, entries = plan.panels, start_of(factor)
    is_cleared = np.zeros(panels.first_pivot.size - 1, np.uint8)
    for panel in range(is_cleared.size - 1):
        _clear_upwards(panels, panel, start_of(is_cleared), entries)
        first, pivots, size = shape_of(panels, panel)
        row_start = ahead(start_of(panels.row_start), first)
        for link in range(plan.first_link[panel], plan.first_link[panel + 1]):
            _add(entries, plan.link_place[link], start_of(links), link)
        for pivot in range(pivots):
            _add(entries, row_start[pivot + 1] - 1, start_of(sources), first + pivot)
        targets = ahead(start_of(plan.targets), plan.first_target[panel])
        _eliminate_panel(entries, row_start, targets, pivots, size)


@kernel
def find_voltages(panels: Panels, factor: Floats, voltages: Floats) -> None:
    """Fill in (node, lane) voltages. Those of nodes without a path to earth come out negative."""
    voltage = start_of(voltages)
    store(voltage, voltages.size - 2 * LANES, splat(0.0))
    store(voltage, voltages.size - LANES, splat(1.0))
    for panel in range(panels.first_pivot.size - 3, -1, -1):
        first, pivots, size = shape_of(panels, panel)
        nodes = ahead(start_of(panels.columns), panels.first_column[panel])
        for pivot in range(pivots - 1, -1, -1):
            row = ahead(start_of(factor), (panels.row_start[first + pivot] - pivot) * LANES)
            pull = splat(0.0)
            for column in range(size - 1, pivot, -1):
                prefetch(row, column * LANES - _AHEAD)
                pull = pull + load(row, column * LANES) * load(voltage, nodes[column] * LANES)
            scale = load(row, pivot * LANES)
            own = where_positive(scale, pull * scale, splat(_NO_PATH))
            store(voltage, (first + pivot) * LANES, own)
