"""From the relaxation to whole units: round, anneal, repair, and solve the close calls exactly."""

from __future__ import annotations

import time
from itertools import count

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from conservai_geo.planning.problem import TOLERANCE, Flags, Floats, Labels, Problem
from conservai_geo.planning.relaxation import Relaxation, relax

_CLOSE_CALLS, _CLOSE_CALLS_IF_COMPACT = 300, 100  # edges make the search far harder
_SMALL = 60  # a problem of this many units is searched for its very optimum
_GOOD_GAP, _QUICK_GAP = 0.005, 0.02
# Work is counted, and not timed, so that a plan is the same on a slow machine.
_NODES, _NODES_IF_SMALL = 50, 20_000
_STAGES, _QUICK_STAGES = 300, 40


def solve(problem: Problem, deadline: float, *, quick: bool = False) -> tuple[Flags, float]:
    """Return the best plan found by the deadline, and a lower bound on any plan's objective.

    A `quick` search settles for a wider gap.
    """
    if not len(problem):
        return np.zeros(0, bool), problem.objective(np.zeros(0))
    now, compact = time.monotonic(), len(problem.penalty) > 0
    relaxed = relax(problem, 1e-2 if quick else 1e-3 if compact else 1e-6, (now + deadline) / 2)
    x, bound = _repaired(problem, _rounded(problem, relaxed)), relaxed.bound
    gap = _QUICK_GAP if quick else 0 if len(problem) <= _SMALL else _GOOD_GAP

    def is_open() -> bool:
        return (1 - gap) * problem.objective(x) > bound + TOLERANCE and time.monotonic() < deadline

    if compact and is_open():
        # numba is slow to load, and many plans have no need of it.
        from conservai_geo.planning.annealing import anneal

        scattered = np.random.default_rng(0).random(len(problem)) < relaxed.x
        stages = _QUICK_STAGES if quick else _STAGES
        annealed = [anneal(problem, relaxed, start, stages, deadline) for start in (x, scattered)]
        x = min([x, *(_repaired(problem, plan) for plan in annealed)], key=problem.objective)
    if (not quick or len(problem) <= _SMALL) and is_open():
        x, bound = _close_calls(problem, relaxed, x, gap, deadline)
    return x, float(np.clip(bound, 0, problem.objective(x)))


def _rounded(problem: Problem, relaxed: Relaxation) -> Flags:
    """Spend what the relaxation spends, on the units of which it takes most."""
    order = np.lexsort([relaxed.net / (problem.cost + 1e-12), -relaxed.x.round(6)])
    x = np.zeros(len(problem), bool)
    x[order] = problem.cost[order].cumsum() <= problem.cost @ relaxed.x + TOLERANCE
    return x & (relaxed.x > 0)


def _repaired(problem: Problem, x: Flags) -> Flags:
    """Turn over the units that do most for their cost, until the plan is allowed and full."""
    x = x.copy()
    for step in count():
        batch = 1 + step // 8  # a plan that is far off must not take a pass for every unit
        if problem.budget is None:
            if problem.allows(x):
                return _without_spare_units(problem, x)
            units = np.flatnonzero(~x)
            gain = np.minimum(problem.amounts[units], problem.lacking(x)).sum(axis=1)
            outlay = (problem.price + problem.boundary_change(x))[units].clip(1e-12)
            x[units[np.argsort(-gain / outlay)[:batch]]] = True
            continue
        left = problem.budget + TOLERANCE - problem.cost @ x
        units = np.flatnonzero(x & (problem.cost > 0) if left < 0 else ~x & (problem.cost <= left))
        change = _changes(problem, x, units) / (problem.cost[units] + 1e-12)
        best = np.argsort(change)[:batch]
        if left >= 0:
            best = best[(change[best] < 0) & (problem.cost[units[best]].cumsum() <= left)]
        if not len(best):
            break
        x[units[best]] ^= True
    return x


def _changes(problem: Problem, x: Flags, units: Labels) -> Floats:
    """Return what turning each of these units over would add to the objective."""
    lacking, sign = problem.need - x @ problem.amounts, np.where(x[units], -1, 1)
    after = (lacking - sign[:, None] * problem.amounts[units]).clip(0)
    shortfall = (after - lacking.clip(0)) @ problem.weights
    return shortfall + sign * problem.price[units] + problem.boundary_change(x)[units]


def _without_spare_units(problem: Problem, x: Flags) -> Flags:
    saving, spare = problem.price - problem.boundary_change(x), x @ problem.amounts - problem.need
    for unit in sorted(np.flatnonzero(x & (saving > 0)), key=lambda unit: -saving[unit]):
        if (problem.amounts[unit] <= spare).all():
            x[unit], spare = False, spare - problem.amounts[unit]
    return x


def _close_calls(
    problem: Problem, relaxed: Relaxation, x: Flags, gap: float, deadline: float
) -> tuple[Flags, float]:
    """Let HiGHS choose again among the units whose turning over would cost least."""
    change = np.where(x, -relaxed.net, relaxed.net) + problem.boundary_change(x)
    free = np.zeros(len(problem), bool)
    calls = _CLOSE_CALLS_IF_COMPACT if len(problem.penalty) else _CLOSE_CALLS
    free[np.argsort(change)[:calls]] = True
    part = problem.among(free, x)
    costs, rows, limits, upper = part.as_program()
    solved = milp(
        costs,
        constraints=LinearConstraint(rows, ub=limits),
        integrality=np.arange(len(costs)) < len(part),
        bounds=Bounds(0, upper),
        options={
            "mip_rel_gap": gap,
            "node_limit": _NODES if gap else _NODES_IF_SMALL,
            "time_limit": max(0, deadline - time.monotonic()),
        },
    )
    if solved.x is None:
        return x, relaxed.bound
    other = x.copy()
    other[free] = solved.x[: len(part)] > 0.5
    # HiGHS's own bound holds for the whole problem only if no unit was fixed.
    bound = max(relaxed.bound, solved.mip_dual_bound + part.constant if free.all() else 0)
    return min(x, _repaired(problem, other), key=problem.objective), bound
