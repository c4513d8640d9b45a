"""Simulated annealing, which gathers partly chosen land into compact sites.

Under a penalty on boundaries, the relaxation often takes a little of every unit of a wide region.
Annealing turns one unit over at a time. The targets and the budget are rows that each have a value,
which rises while the row is unmet (an augmented Lagrangian), so a plan may cross them on its way.
"""

from __future__ import annotations

import time
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from conservai_geo.planning.problem import Flags, Floats, Problem
from conservai_geo.planning.relaxation import Relaxation

# In mean penalties of an edge. Above about 1.1, sites dissolve.
_HOTTEST, _COLDEST = 0.9, 0.05
_STIFFNESS = 3.0, 30.0
_LEARNING_RATE = 0.05
# Units with no neighbour in the other state seldom turn, and are visited in one sweep of this many.
_SWEEPS = 10
# Units are visited in shuffled runs of this many, which stay within the processor's cache.
_RUN = 32


def anneal(problem: Problem, relaxed: Relaxation, x: Flags, stages: int, deadline: float) -> Flags:
    """Return a plan that is near the budget or the targets, but may be on either side."""
    rows, need = np.column_stack([problem.amounts, -problem.cost]), problem.need
    if problem.budget is None:
        need, most = np.r_[need, 0], np.r_[np.full(len(need), np.inf), 0]
    else:
        need, most = np.r_[need, -problem.budget], np.r_[problem.weights, np.inf]
    x, values, rng = x.copy(), relaxed.values.copy(), np.random.default_rng(0)
    lacking = need - x @ rows
    worth = values[:-1].sum() + problem.penalty.mean() * max(x.sum(), 1) ** 0.5 * 4
    stiffness = worth * np.r_[np.full(len(problem.need), len(problem.need) ** -0.5), 1]
    edges = sparse.csr_array((problem.penalty, tuple(problem.pairs)), (len(x), len(x)))
    edges = edges + edges.T
    neighbours = edges.indptr.astype(np.intp), edges.indices.astype(np.intp), edges.data
    runs = np.array_split(np.arange(len(x)), -(-len(x) // _RUN))
    temperatures = problem.penalty.mean() * np.linspace(_HOTTEST, _COLDEST, stages)
    for temperature, factor in zip(temperatures, np.geomspace(*_STIFFNESS, stages), strict=True):
        if time.monotonic() > deadline:
            break
        terms = values, factor * stiffness, most
        order = np.concatenate([runs[number] for number in rng.permutation(len(runs))])
        _sweep(x, lacking, rows, problem.price, neighbours, terms, order, temperature, rng)
    return x


@numba.njit(nogil=True, fastmath={"reassoc", "contract", "nsz"})
def _sweep(
    x: Flags,
    lacking: Floats,
    rows: Floats,
    price: Any,
    neighbours: tuple[NDArray[Any], NDArray[Any], Floats],
    terms: tuple[Floats, Floats, Floats],
    order: NDArray[Any],
    temperature: float,
    rng: np.random.Generator,
) -> None:
    """Visit the units `_SWEEPS` times, and update `x`, `lacking` and the values in place."""
    starts, others, penalties = neighbours
    values, stiffness, most = terms
    for sweep in range(_SWEEPS):
        for unit in order:
            change, on_edge = 0.0, False
            for edge in range(starts[unit], starts[unit + 1]):
                differs = x[others[edge]] != x[unit]
                change += -penalties[edge] if differs else penalties[edge]
                on_edge |= differs
            if sweep and not on_edge:
                continue
            sign = -1.0 if x[unit] else 1.0
            change += sign * price[unit]
            for row in range(len(lacking)):
                added = sign * rows[unit, row]
                value = values[row] + stiffness[row] * (lacking[row] - added / 2)
                change -= added * min(max(value, 0.0), most[row])
            if change < temperature * rng.standard_exponential():
                x[unit] = not x[unit]
                for row in range(len(lacking)):
                    lacking[row] -= sign * rows[unit, row]
        for row in range(len(lacking)):
            value = values[row] + _LEARNING_RATE * stiffness[row] * lacking[row]
            values[row] = min(max(value, 0.0), most[row])
