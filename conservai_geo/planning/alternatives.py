"""Planning again: for other budgets, and on other maps that the data would allow."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from conservai_geo.planning.problem import TOLERANCE, Flags, Floats
from conservai_geo.planning.units import Goal, Units, choose

_SMALLER, _LARGER = (0.75, 0.5, 0.25), (1.25, 1.5, 2, 2.5, 3, 4, 5)
_WAVES = 64
# The errors of a map are alike over about this share of the area's width.
_LENGTH = 0.2


def other_budgets(units: Units, goal: Goal, chosen: Flags, seconds: float) -> list[Flags]:
    """Return ever larger plans, each within the next, from the protected land through `chosen`.

    They end where every target is met.
    """
    deadline, cost = time.monotonic() + seconds, units.cost / units.cost.sum()
    before, spent, plans = cost @ units.protected, cost @ chosen, [chosen]

    def plan(among: Units, budget: float) -> Flags:
        left = deadline - time.monotonic()
        return choose(among, replace(goal, budget=budget), left, quick=True).chosen

    for budget in np.unique(np.minimum(np.multiply(_LARGER, goal.budget or spent), 1)):
        if budget > 0 and goal.shortfall(plans[-1] @ units.shares) > TOLERANCE:
            plans.append(plan(replace(units, protected=plans[-1]), budget))
    for part in _SMALLER if spent > before else ():
        budget = before + part * (spent - before)
        plans.insert(0, plan(replace(units, unavailable=~plans[0]), budget))
    return [units.protected, *plans]


def plans_on_draws(
    units: Units, goal: Goal, sd: Floats, xy: Floats, count: int, seed: int, seconds: float
) -> Iterator[Flags]:
    """Yield the plan for each draw of the amounts, of which `sd` is the standard deviation."""
    deadline, rng = time.monotonic() + seconds, np.random.default_rng(seed)
    for _ in range(count):
        drawn = (units.amounts + sd * errors(units, xy, rng)).clip(0)
        # A draw that loses a feature altogether would leave nothing to plan for.
        drawn = np.where(drawn.any(axis=0), drawn, units.amounts)
        choice = choose(
            replace(units, amounts=drawn), goal, deadline - time.monotonic(), quick=True
        )
        if choice.timed_out:
            return
        yield choice.chosen


def errors(units: Units, xy: Floats, rng: np.random.Generator) -> Floats:
    """Draw a smooth field with a variance of 1 for each feature, as (unit, feature).

    A model errs alike in places that are near each other, and in those that it scores alike. Half
    of the variance goes to each, as a sum of waves of random length and direction.
    """
    places = xy / (_LENGTH * np.ptp(xy, axis=0).max() or 1)
    fields = np.empty(units.amounts.shape)
    for feature, amounts in enumerate(units.amounts.T):
        density = amounts / np.maximum(units.area, 1e-30)
        near = places @ rng.normal(size=(2, _WAVES))
        alike = np.outer(density / (density.std() or 1), rng.normal(size=_WAVES))
        angles = np.hstack([near, alike]) + rng.uniform(0, 2 * np.pi, 2 * _WAVES)
        fields[:, feature] = np.cos(angles, dtype=np.float32).sum(axis=1) / np.sqrt(_WAVES)
    return fields
