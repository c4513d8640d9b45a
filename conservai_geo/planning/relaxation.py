"""The linear relaxation, in which a unit may be partly chosen, and its proof of a lower bound.

Its optimum takes few distinct values, so HiGHS solves it for groups of units (Bienstock and
Zuckerberg 2010). That puts a value on each feature and on the budget. At those values the best
choice of single units is a minimum cut, which gives a bound and shows how to split the groups.
"""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from conservai_geo.planning.problem import Flags, Floats, Labels, Problem, components

_MOST_ROUNDS = 200
_SINGLE_UNITS = 300
_LARGEST_CAPACITY = 2**29  # SciPy's flows are 32-bit whole numbers


@dataclass(frozen=True, eq=False)
class Relaxation:
    """`values` are those of the features and then of the budget.

    `net` is each unit's price and cost, less its features, at those values.
    """

    x: Floats
    values: Floats
    net: Floats
    bound: float


def relax(problem: Problem, gap: float, deadline: float) -> Relaxation:
    """Solve to within a relative `gap`. The bound holds whenever it stops."""
    groups, bound, last = np.zeros(len(problem), np.intp), -np.inf, np.inf
    cuts: list[Flags] = []
    for _ in range(_MOST_ROUNDS):
        shares, values = _solve(problem.merged(groups))
        x = shares[groups]
        net = problem.price + values[-1] * problem.cost - problem.amounts @ values[:-1]
        cut, least = _minimum_cut(problem, net)
        fixed = problem.constant + values[:-1] @ problem.need - values[-1] * (problem.budget or 0)
        bound, objective = max(bound, fixed + least), problem.objective(x)
        if objective - bound <= gap * objective + 1e-9 or time.monotonic() > deadline:
            break
        # Merging only after progress keeps it from going round in circles.
        kept = x.round(9) if objective < last * (1 - 1e-7) else groups
        cuts, last = [*cuts[-2:], cut], objective
        groups = _split(problem, kept, cuts, net)
    return Relaxation(x, values, net, bound)


def _solve(problem: Problem) -> tuple[Floats, Floats]:
    objective, rows, limits, upper = problem.as_program()
    bounds = np.column_stack([np.zeros(len(upper)), upper])
    solved = linprog(objective, rows, limits, bounds=bounds, options={"presolve": False})
    values = (-solved.ineqlin.marginals[: len(problem.need) + 1]).clip(0)
    # The bound needs values within these limits exactly, and not just within HiGHS's tolerance.
    if problem.budget is None:
        values[-1] = 0
    else:
        values[:-1] = np.minimum(values[:-1], problem.weights)
    return solved.x[: len(problem)].clip(0, 1), values


def _split(problem: Problem, kept: Floats | Labels, cuts: list[Flags], net: Floats) -> Labels:
    kinds = np.unique(kept, return_inverse=True)[1]
    for cut in cuts:
        kinds = 2 * kinds + cut
    if len(problem.penalty):
        return components(problem.pairs, kinds)
    marginal = np.argsort(abs(net) / (problem.cost + 1e-12))[:_SINGLE_UNITS]
    kinds[marginal] = -1 - np.arange(len(marginal))
    return np.unique(kinds, return_inverse=True)[1]


def _minimum_cut(problem: Problem, net: Floats) -> tuple[Flags, float]:
    """Return the units that minimise net·x and the penalty on edges, and a bound on that minimum.

    Any flow along the edges within their penalties proves a bound, so rounding cannot spoil it.
    """
    count, (a, b) = len(problem), problem.pairs
    if not len(a):
        return net < 0, float(net.clip(max=0).sum())
    # A unit that outweighs all of its edges is on the same side however far it does so.
    around = 1.01 * np.bincount(np.r_[a, b], np.tile(problem.penalty, 2), count)
    around += problem.penalty.mean()
    scale = _LARGEST_CAPACITY / around.max() / count**0.5
    pull, units = net.clip(-around, around), np.arange(count)
    source, sink = count, count + 1
    tails = np.r_[a, b, np.where(pull < 0, source, units)].astype(np.int32)
    heads = np.r_[b, a, np.where(pull < 0, units, sink)].astype(np.int32)
    capacities = (scale * np.r_[problem.penalty, problem.penalty, abs(pull)]).astype(np.int32)
    graph = sparse.csr_array((capacities, (tails, heads)), (count + 2, count + 2))
    flow = sparse.csr_array(maximum_flow(graph, source, sink).flow)
    chosen = np.zeros(count + 2, bool)
    chosen[breadth_first_order((graph - flow) > 0, source, return_predecessors=False)] = True
    outflow = flow[:count, :count].sum(axis=1, dtype=float) / scale
    return chosen[:count], float((net + outflow).clip(max=0).sum())
