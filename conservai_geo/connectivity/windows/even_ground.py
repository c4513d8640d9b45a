"""The current on a rectangle of resistance 1, which needs no elimination.

Let L be the Laplacian of a line of cells, D its diagonal, b the conductance of a diagonal link and
M = I + b D. The rectangle's Laplacian is L ⊗ M + M ⊗ L - b L ⊗ L. The solutions of L u = λ M u
along a row therefore split it into one tridiagonal system down the rows for each λ (the fast
diagonalisation of Lynch, Rice and Thomas 1964).
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.linalg import eigh_tridiagonal

from conservai_geo.connectivity.solver.factor import Scratch
from conservai_geo.connectivity.solver.fronts import multiply_rows
from conservai_geo.connectivity.solver.lanes import (
    LANES,
    ROWS,
    Floats,
    ahead,
    aligned_zeros,
    greater,
    kernel,
    load,
    magnitude,
    padded,
    splat,
    start_of,
    store,
)
from conservai_geo.connectivity.solver.neighbourhood import STEPS
from conservai_geo.connectivity.windows.tasks import Corner

# Columns taken at once, so that they stay in cache for all the rows.
_STRIP = 4 * LANES


def even_current(sources: Floats, ground: Corner, diagonals: bool, scratch: Scratch) -> Floats:
    """Return each cell's current, for a map of amperes. It is valid until the next call."""
    (height, width), diagonal = sources.shape, 0.5**0.5 if diagonals else 0.0
    values, modes, to_cells = _modes(width, diagonal)
    loads, amplitudes, work = scratch.array("even", 3, height + ROWS, modes.shape[1])
    loads[:height, :width] = sources
    loads[ground] -= sources.sum()
    _multiply(loads, modes, amplitudes)
    _solve_down(values, diagonal, amplitudes[:height], work)
    _multiply(amplitudes, to_cells, work)
    # A frame of NaN marks the cells outside.
    voltages = scratch.array("framed", height + 2, padded(width) + LANES)
    voltages[[0, -1]] = voltages[:, width + 1 :] = voltages[:, 0] = np.nan
    voltages[1:-1, 1 : width + 1] = work[:height, :width]
    _find_current(voltages, diagonal, loads)
    return loads[:height, :width]


@lru_cache(maxsize=8)
def _modes(width: int, diagonal: float) -> tuple[Floats, Floats, Floats]:
    """Return each λ, from 0 upwards, the matrix with a column for each u, and its transpose."""
    degree = np.bincount(np.r_[: width - 1, 1:width], minlength=width)
    scale = (1 + diagonal * degree) ** -0.5
    values, vectors = eigh_tridiagonal(degree * scale**2, -scale[1:] * scale[:-1])
    values[0] = 0.0
    modes, to_cells = aligned_zeros(2, width, padded(width))
    modes[:, :width] = scale[:, None] * vectors
    to_cells[:, :width] = modes[:, :width].T
    return values, modes, to_cells


@kernel
def _multiply(left: Floats, right: Floats, out: Floats) -> None:
    """Multiply all but the spare rows. NumPy's product would start threads of its own."""
    depth, stride = right.shape
    for column in range(0, stride, _STRIP):
        strip, columns = ahead(start_of(right), column), min(_STRIP, stride - column)
        for at in range(0, (len(left) - ROWS) * stride, ROWS * stride):
            to, rows = ahead(start_of(out), at + column), ahead(start_of(left), at)
            multiply_rows(to, stride, rows, stride, 1, strip, stride, depth, columns, True)


@kernel
def _solve_down(values: Floats, diagonal: float, amplitudes: Floats, shares: Floats) -> None:
    """Turn each mode's loads into its voltages, by eliminating row after row."""
    last = len(amplitudes) - 1
    links, leaks = 1 - diagonal * values, np.zeros(values.size)
    for row in range(last + 1):
        weight = 1 + diagonal * ((row > 0) + (row < last))
        here, share, below = amplitudes[row], shares[row], amplitudes[min(row + 1, last)]
        for mode in range(values.size):
            leaks[mode] += weight * values[mode]
        if row < last:
            for mode in range(values.size):
                inverse = 1 / (leaks[mode] + links[mode])
                share[mode] = links[mode] * inverse
                leaks[mode] *= share[mode]
                below[mode] += share[mode] * here[mode]
                here[mode] *= inverse
    # The first mode is level along a row and leaks nothing, so any voltage will do for it.
    leaks[0] = np.inf
    for mode in range(values.size):
        amplitudes[last, mode] /= leaks[mode]
    for row in range(last - 1, -1, -1):
        here, share, below = amplitudes[row], shares[row], amplitudes[row + 1]
        for mode in range(values.size):
            here[mode] += share[mode] * below[mode]


@kernel
def _find_current(voltages: Floats, diagonal: float, loads: Floats) -> None:
    """Turn each cell's load into half of that load and of what its links carry."""
    length, zero = voltages.shape[1], splat(0.0)
    for row in range(len(voltages) - 2):
        here, out = ahead(start_of(voltages), (row + 1) * length + 1), start_of(loads[row])
        for at in range(0, loads.shape[1], LANES):
            own, flow = load(here, at), magnitude(load(out, at))
            for slot in range(4):
                down, across = STEPS[slot]
                cell, link = down * length + across, splat(diagonal if down and across else 1.0)
                # `greater` turns the NaN of a cell outside into 0.
                onward = greater(magnitude(own - load(here, at + cell)), zero)
                back = greater(magnitude(own - load(here, at - cell)), zero)
                flow = flow + link * (onward + back)
            store(out, at, flow * splat(0.5))
