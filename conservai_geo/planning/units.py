"""Planning units, and the plans that are made of them."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from conservai_geo.errors import InputError
from conservai_geo.planning.problem import TOLERANCE, Flags, Floats, Labels, Problem, components
from conservai_geo.planning.solving import solve

# At a compactness of 1, the outline of one square as large as the plan costs this share of the
# greatest shortfall, or of the cost.
_OUTLINE = 0.003


@dataclass(frozen=True, eq=False)
class Units:
    """Pieces of land. `amounts` is (unit, feature), and no unit is both protected and unavailable.

    Each of the (2, edge) `pairs` shares a boundary of its length in `shared`. `outer` is the length
    that a unit shares with no other.
    """

    amounts: Floats
    cost: Floats
    area: Floats
    pairs: Labels
    shared: Floats
    outer: Floats
    protected: Flags
    unavailable: Flags

    @cached_property
    def shares(self) -> Floats:
        """Each unit's share of each feature. A feature that is nowhere has none."""
        totals = self.amounts.sum(axis=0)
        return self.amounts / np.where(totals > 0, totals, 1)

    def boundary(self, chosen: Flags) -> float:
        a, b = chosen[self.pairs]
        return float(self.outer @ chosen + self.shared @ (a != b))


@dataclass(frozen=True, eq=False)
class Goal:
    """Targets are shares of each feature, and the budget is a share of the total cost."""

    targets: Floats
    weights: Floats
    budget: float | None
    compactness: float
    least_site: float = 0  # an area

    @property
    def counted(self) -> Flags:
        return (self.targets > 0) & (self.weights > 0)

    def is_met(self, held: Floats) -> Flags:
        return held >= self.targets * (1 - 1e-6)

    def progress(self, held: Floats) -> Floats:
        """Return the weighted mean share of each target that is held, which is at most 1."""
        return 1 - self.shortfall(held) / self.weights[self.counted].sum()

    def shortfall(self, held: Floats) -> Floats:
        """Return the weighted shortfall of shares held, whose last axis is the features."""
        lacking = (self.targets - held).clip(0) / np.where(self.targets > 0, self.targets, 1)
        return lacking @ self.weights


@dataclass(frozen=True, eq=False)
class Choice:
    """`chosen` includes the protected units. No plan's `objective` is under `bound`."""

    chosen: Flags
    objective: float
    bound: float
    timed_out: bool

    @property
    def gap(self) -> float:
        return max(0, 1 - self.bound / self.objective) if self.objective > TOLERANCE else 0.0


def require_room(protected_cost: float, total_cost: float, budget: float | None) -> None:
    """Refuse a budget that the protected land has used up."""
    if budget is not None and protected_cost > (budget + TOLERANCE) * total_cost:
        raise InputError(
            f"The land that is already protected has {protected_cost / total_cost:.1%} of the "
            f"total cost, and counts towards the budget of {budget:.1%}. To spend that on new "
            f"land, give a budget of {min(1, budget + protected_cost / total_cost):.3g}."
        )


def boundary_penalty(units: Units, goal: Goal) -> float:
    """Return what a unit of boundary length adds to the objective."""
    counted = goal.counted
    if goal.budget is None:
        share = goal.targets[counted].mean()
        stake = share * units.cost.sum()
    else:
        share, stake = goal.budget, goal.weights[counted].sum()
    return float(goal.compactness * _OUTLINE * stake / (4 * np.sqrt(share * units.area.sum())))


def _without_offcuts(units: Units, goal: Goal, chosen: Flags) -> Flags:
    """The last of a budget can buy only slivers of units. Keep them only to meet a target."""
    new = chosen & ~units.protected
    if not (goal.least_site and new.any()):
        return chosen
    sites = components(units.pairs, new)[new]
    is_small = np.bincount(sites, units.area[new])[sites] < goal.least_site
    trimmed = chosen.copy()
    trimmed[np.flatnonzero(new)[is_small]] = False
    before, after = (goal.is_met(plan @ units.shares).sum() for plan in (chosen, trimmed))
    return chosen if is_small.all() or after < before else trimmed


def choose(units: Units, goal: Goal, seconds: float = np.inf, *, quick: bool = False) -> Choice:
    """Find the least shortfall within the budget, or without one the least cost."""
    deadline, total = time.monotonic() + seconds, units.cost.sum()
    require_room(units.cost[units.protected].sum(), total, goal.budget)
    counted = goal.counted
    amounts = units.shares[:, counted] / goal.targets[counted]
    need, per_length = np.ones(counted.sum()), boundary_penalty(units, goal)
    # HiGHS's tolerances are absolute, so it is given an objective of about this size.
    size = 100.0
    if goal.budget is None:
        scale, cost = total / size, units.cost / total
        price = units.cost + per_length * units.outer
        # A target that is out of reach gets all that can be had.
        need = np.minimum(need, ~units.unavailable @ amounts)
    else:
        scale, cost = goal.weights[counted].sum() / size, units.cost / (total * goal.budget)
        price = per_length * units.outer
    edges = per_length * units.shared > 0
    whole = Problem(
        amounts,
        need,
        goal.weights[counted] / (1 if goal.budget is None else scale),
        cost,
        None if goal.budget is None else 1.0,
        price / scale,
        units.pairs[:, edges],
        per_length * units.shared[edges] / scale,
    )
    free, chosen = ~(units.protected | units.unavailable), units.protected.copy()
    if not per_length:
        free &= amounts.any(axis=1)  # or land that holds nothing would be taken when it is free
    if whole.budget is not None:
        free &= cost <= whole.budget - cost @ chosen + TOLERANCE
    chosen[free], bound = solve(whole.among(free, chosen), deadline, quick=quick)
    chosen = _without_offcuts(units, goal, chosen)
    objective = whole.objective(chosen)
    if goal.budget is not None and objective <= size * TOLERANCE:
        # Many plans meet every target, and none should spend more than it must.
        least = choose(units, replace(goal, budget=None), deadline - time.monotonic(), quick=quick)
        chosen = min(least.chosen, chosen, key=units.cost.__matmul__)
    return Choice(chosen, objective * scale, bound * scale, time.monotonic() > deadline)
