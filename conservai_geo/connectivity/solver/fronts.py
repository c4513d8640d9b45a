"""The dense steps on one front.

A front has `pivots` nodes to eliminate, then the ring of nodes that they touch: `size` in all.
Matrices are row-major, hold the conductance between two nodes above the diagonal, and hold
nothing of meaning on or below it. Rows are padded to whole vectors, and every matrix has `ROWS`
spare rows, so that no loop has a remainder.

- `panel`: the pivots' rows.
- `shares`: those rows, each divided by its sum. They are the factor: a pivot's voltage is the
  mean of the later nodes' voltages, weighted by its shares, plus its load times `inverse`.
- `mesh`: what elimination leaves between the ring's nodes, the Schur complement.
- `values`: loads or voltages, a row of `width` cases for each node.
"""

from __future__ import annotations

import numpy as np

from conservai_geo.connectivity.solver.lanes import (
    LANES,
    ROWS,
    Pointer,
    ahead,
    block_product,
    has_wide_registers,
    lanes_above,
    lanes_below,
    load,
    prefetch,
    splat,
    step,
    store,
    total,
)

_WIDE = has_wide_registers()
_product_1, _product_2, _product_3, _product_4 = map(block_product, (1, 2, 3, 4))
# Pivots and columns taken at once, so that what is read again stays in the first two caches.
_DEPTH = 64
_MESH_DEPTH = 192
_STRIP = 256
# How far ahead, in numbers, the factor is asked for from main memory.
AHEAD = 512
# NumPy scalars, because numba would compile a step once more for each Python literal.
_NEXT, _ADD = np.int64(1), np.False_


@step
def stride_for(size: int) -> int:
    """Return the row length for `size` columns. Long rows avoid strides that collide in cache."""
    vectors = (size + LANES - 1) // LANES
    return (vectors | 1 if vectors >= 16 else vectors) * LANES


@step
def count_below(ascending: Pointer, size: int, limit: int) -> int:
    """Return how many of some nodes or places lie below `limit`."""
    count = 0
    while count < size and ascending[count] < limit:
        count += 1
    return count


@step
def multiply_rows(
    out: Pointer,
    out_stride: int,
    left: Pointer,
    across: int,
    down: int,
    right: Pointer,
    right_stride: int,
    depth: int,
    columns: int,
    fresh: bool,
) -> None:
    """Add ``sum(left[i * across + k * down] * right[k, j])`` to `ROWS` rows of `out`."""
    column = 0
    while column < columns:
        to, source, rest = ahead(out, column), ahead(right, column), columns - column
        if not _WIDE or rest <= LANES:
            _product_1(to, out_stride, left, across, down, source, right_stride, depth, fresh)
            column += LANES
        elif rest <= 2 * LANES:
            _product_2(to, out_stride, left, across, down, source, right_stride, depth, fresh)
            column += 2 * LANES
        elif rest <= 3 * LANES or 4 * LANES < rest <= 5 * LANES:
            _product_3(to, out_stride, left, across, down, source, right_stride, depth, fresh)
            column += 3 * LANES
        else:
            _product_4(to, out_stride, left, across, down, source, right_stride, depth, fresh)
            column += 4 * LANES


@step
def _add_links(
    out: Pointer,
    out_stride: int,
    shares: Pointer,
    panel: Pointer,
    stride: int,
    depth: int,
    rows: int,
    columns: int,
    fresh: bool,
) -> None:
    """Add the links that `depth` eliminated pivots leave to the upper triangle of `out`."""
    for strip in range(0, columns, _STRIP):
        end = min(strip + _STRIP, columns)
        for row in range(0, min(rows, end), ROWS):
            first = max(strip, row & -LANES)
            if columns > _STRIP and row % LANES == 0:
                for pivot in range(depth):
                    prefetch(shares, pivot * stride + row + 2 * LANES)
            to, right = ahead(out, row * out_stride + first), ahead(panel, first)
            left = ahead(shares, row)
            multiply_rows(
                to, out_stride, left, _NEXT, stride, right, stride, depth, end - first, fresh
            )


@step
def _finish_pivot(
    panel: Pointer, shares: Pointer, inverse: Pointer, stride: int, size: int, pivot: int
) -> None:
    """Bring a row up to date with the few just above it, and divide it by its sum."""
    row, first = ahead(panel, pivot * stride), pivot & -LANES
    conductance = splat(0.0)
    for column in range(first, size, LANES):
        links = load(row, column)
        for above in range(pivot & -ROWS, pivot):
            share = splat(shares[above * stride + pivot])
            links = links + share * load(panel, above * stride + column)
        links = lanes_above(links, pivot - column)
        store(row, column, links)
        conductance = conductance + links
    degree = total(conductance)
    scale = 1.0 / degree if degree > 1e-300 else 0.0
    inverse[pivot] = scale
    for column in range(first, size, LANES):
        prefetch(shares, pivot * stride + column + AHEAD)
        store(shares, pivot * stride + column, load(row, column) * splat(scale))


@step
def eliminate(
    panel: Pointer, shares: Pointer, inverse: Pointer, mesh: Pointer, pivots: int, size: int
) -> None:
    """Eliminate the pivots of an assembled panel, filling `shares`, `inverse` and `mesh`."""
    stride, ring = stride_for(size), size - pivots
    for start in range(0, pivots, _DEPTH):
        end = min(start + _DEPTH, pivots)
        done, done_shares = ahead(panel, start * stride), ahead(shares, start * stride)
        for group in range(start, end, ROWS):
            if group > start:
                first = group & -LANES
                to, left = ahead(panel, group * stride + first), ahead(done_shares, group)
                right, depth = ahead(done, first), group - start
                multiply_rows(
                    to, stride, left, _NEXT, stride, right, stride, depth, size - first, _ADD
                )
            for pivot in range(group, min(group + ROWS, end)):
                _finish_pivot(panel, shares, inverse, stride, size, pivot)
        depth = end - start
        if end < pivots:
            to, left, right = (
                ahead(panel, end * stride + end),
                ahead(done_shares, end),
                ahead(done, end),
            )
            _add_links(to, stride, left, right, stride, depth, pivots - end, size - end, _ADD)
    for start in range(0, max(pivots, 1), _MESH_DEPTH):
        left, right = ahead(shares, start * stride + pivots), ahead(panel, start * stride + pivots)
        depth = min(_MESH_DEPTH, pivots - start)
        _add_links(mesh, stride_for(ring), left, right, stride, depth, ring, ring, start == 0)


@step
def add_mesh(
    out: Pointer,
    stride: int,
    origin: int,
    mesh: Pointer,
    ring: int,
    places: Pointer,
    first_row: int,
    end_row: int,
) -> None:
    """Add rows of a child's mesh to `out`, where its node i has the index ``places[i] - origin``.

    A ring is a few straight pieces of separators, so its places come in runs that move as vectors.
    """
    mesh_stride = stride_for(ring)
    # A large mesh comes from main memory, which follows only a few rows at a time.
    band = _DEPTH if ring <= _STRIP else LANES
    for top in range(first_row, end_row, band):
        bottom, column = min(top + band, end_row), top
        while column < ring:
            run = min(LANES, ring - column)
            while places[column + run - 1] - places[column] >= run:
                run -= 1
            to, source = ahead(out, places[column] - origin * (stride + 1)), ahead(mesh, column)
            for row in range(top, min(bottom, column + run - 1)):
                at = places[row] * stride
                store(to, at, load(to, at) + lanes_below(load(source, row * mesh_stride), run))
            column += run


@step
def pass_loads(
    shares: Pointer, stride: int, values: Pointer, width: int, pivots: int, size: int
) -> None:
    """Hand each pivot's load on to the later of `size` nodes, in proportion to its shares."""
    for group in range(0, size, ROWS):
        to, depth = ahead(values, group * width), min(group, pivots)
        multiply_rows(
            to, width, ahead(shares, group), _NEXT, stride, values, width, depth, width, _ADD
        )
        for pivot in range(group, min(group + ROWS, pivots)):
            for node in range(pivot + 1, group + ROWS):
                share = splat(shares[pivot * stride + node])
                for case in range(0, width, LANES):
                    at = node * width + case
                    store(values, at, load(values, at) + share * load(values, pivot * width + case))


@step
def find_voltages(
    shares: Pointer, stride: int, values: Pointer, width: int, pivots: int, size: int
) -> None:
    """Turn the pivots' rows from load times `inverse` into voltages, given the ring's.

    Groups are counted from the last pivot, so `shares` and `values` need spare rows before them.
    Any nodes beyond `size` are taken as grounded.
    """
    for end in range(pivots, 0, -ROWS):
        group = end - ROWS
        to, left = ahead(values, group * width), ahead(shares, group * stride + end)
        known, depth = ahead(values, end * width), size - end
        multiply_rows(to, width, left, stride, _NEXT, known, width, depth, width, _ADD)
        for pivot in range(end - 2, max(group, 0) - 1, -1):
            for case in range(0, width, LANES):
                voltage = load(values, pivot * width + case)
                for node in range(end - 1, pivot, -1):
                    share = splat(shares[pivot * stride + node])
                    voltage = voltage + share * load(values, node * width + case)
                store(values, pivot * width + case, voltage)


@step
def pass_one_load(shares: Pointer, values: Pointer, pivots: int, size: int) -> None:
    """Do `pass_loads` for a single case, whose values lie side by side."""
    stride = stride_for(size)
    for pivot in range(pivots):
        amperes = splat(values[pivot])
        for at in range(pivot & -LANES, size, LANES):
            store(values, at, load(values, at) + amperes * load(shares, pivot * stride + at))


@step
def find_one_voltage(shares: Pointer, values: Pointer, pivots: int, size: int) -> None:
    """Do `find_voltages` for a single case. Values must be finite to the end of their vector."""
    stride = stride_for(size)
    for first in range((pivots - 1) & -LANES, -1, -LANES):
        end = min(first + LANES, pivots)
        known = lanes_above(load(values, first), end - first - 1)
        for pivot in range(end - 1, first - 1, -1):
            row = ahead(shares, pivot * stride)
            prefetch(row, first - AHEAD)
            mean = load(row, first) * known
            for at in range(first + LANES, size, LANES):
                prefetch(row, at - AHEAD)
                mean = mean + load(row, at) * load(values, at)
            voltage = values[pivot] + total(mean)
            for node in range(end - 1, pivot, -1):
                voltage += row[node] * values[node]
            values[pivot] = voltage
