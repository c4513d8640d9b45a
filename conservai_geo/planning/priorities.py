"""Choosing the cells of a grid that do most for many features."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.arguments import checks_arguments
from conservai_geo.display import Displayed, Summary, draw_layer
from conservai_geo.errors import InputError, some, warn
from conservai_geo.grid import grid_of
from conservai_geo.planning.arguments import as_stack, by_feature, number, on_grid, values_of
from conservai_geo.planning.problem import Flags, Floats
from conservai_geo.planning.units import Goal, Units, boundary_penalty, choose

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ByFeature: TypeAlias = float | Mapping[Any, float] | Sequence[float] | pd.Series
_MOST_NAMES = 8


@dataclass(frozen=True, eq=False, repr=False)
class Priorities(Displayed):
    """The plan that `prioritize` returns.

    Attributes
    ----------
    selected : xarray.DataArray
        1 for a cell of the plan, protected ones included, 0 for any other, and NaN with no cost.
    shortfall : float
        The sum over features of ``weight × max(0, 1 − held / target)``.
    cost, boundary : float
        The plan's cost, and the length of its outline in the units of the grid.
    boundary_penalty : float
        What `compactness` charges for a unit of that length.
    objective : float
        What was minimised: the shortfall, or with no budget the cost, plus the boundary's charge.
    bound, gap : float
        No plan has an objective under `bound`. The gap is ``1 − bound / objective``.
    features : pandas.DataFrame
        Each feature's ``target`` and ``weight``, its share held ``before`` and ``after``, the most
        that is ``available``, and whether the target is ``met``.
    """

    selected: xr.DataArray
    shortfall: float
    cost: float
    boundary: float
    boundary_penalty: float
    objective: float
    bound: float
    gap: float
    features: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"<Priorities: {int(self.selected.sum()):,} cells meet {self.features['met'].sum():,} "
            f"of {len(self.features):,} targets; shortfall {self.shortfall:.4g}, "
            f"gap {self.gap:.1%}>"
        )

    def _summary(self) -> Summary:
        facts = {
            "Cells": int(self.selected.sum()),
            "Cost": self.cost,
            "Targets met": f"{self.features['met'].sum():,} of {len(self.features):,}",
            "Shortfall": self.shortfall,
            "Gap to the bound": f"{self.gap:.1%}",
        }
        return "Priorities", facts, self.features

    def _draw(self, ax: Axes, **style: Any) -> None:
        usual = {"add_colorbar": False} | ({} if "norm" in style else {"vmin": 0, "vmax": 1.3})
        draw_layer(ax, self.selected, "Land in the plan", "1 or 0", "habitat", **usual | style)


@checks_arguments
def prioritize(
    features: xr.DataArray | xr.Dataset,
    cost: xr.DataArray | None = None,
    budget: float | None = None,
    target: ByFeature = 0.3,
    *,
    weights: ByFeature = 1,
    protected: xr.DataArray | None = None,
    unavailable: xr.DataArray | None = None,
    compactness: float = 0,
    time_limit: float | None = None,
) -> Priorities:
    """Choose the cells that come nearest to every feature's target within a budget.

    Each cell is a planning unit, and all are held in memory. For a fine grid, sum the layers into
    larger cells first, as with ``.coarsen(x=10, y=10, boundary="pad").sum()``.

    Parameters
    ----------
    features
        The amount of each feature in each cell, as (feature, y, x) or as a Dataset of layers.
        NaN counts as none.
    cost
        Each cell's cost, as (y, x). A cell with NaN is outside the problem. By default, 1 for every
        cell in which a feature has a value.
    budget
        The share of the total cost that may be spent, protected cells included. With None, find
        the least cost that meets the targets.
    target
        The share of each feature to hold: one number, one for each feature in order, or a mapping
        by name, in which ``"default"`` is for the others.
    weights
        How much each feature's shortfall counts, given in the same ways. In a mapping, a feature
        that is not named has 1. A weight of 0 leaves a feature out.
    protected, unavailable
        Layers that are above 0 where cells are locked in, or locked out. Protected comes first.
    compactness
        How much a short boundary matters. 0 ignores it, and 1 gathers scattered cells into sites.
    time_limit
        The seconds after which to return the best plan so far, with its gap.

    Returns
    -------
    Priorities
        The chosen cells, what they hold, and a proven bound on what any plan could do.

    Raises
    ------
    InputError
        If the layers are on different grids, a value is negative, a share is not from 0 to 1, or
        the protected cells cost more than the budget.

    Warns
    -----
    DataWarning
        If a feature is absent, so much of it is unavailable that no plan can meet its target, or
        protected cells have no cost.

    Examples
    --------
    >>> features = xr.DataArray([[[4, 1, 0, 0]], [[0, 0, 1, 4]]], dims=("feature", "y", "x"))
    >>> plan = prioritize(features, budget=0.5, target=0.8)
    >>> plan.selected.values.tolist(), plan.shortfall
    ([[1.0, 0.0, 0.0, 1.0]], 0.0)
    """
    stack = as_stack(features)
    names, like = (
        list(stack[stack.dims[0]].to_numpy().tolist()),
        stack[0].drop_vars(stack.dims[:1], errors="ignore"),
    )
    goal = Goal(
        by_feature(target, names, "target", most=1),
        by_feature(weights, names, "weights", default=1),
        None if budget is None else number(budget, "budget", most=1, positive=True),
        number(compactness, "compactness"),
    )
    seconds = np.inf if time_limit is None else number(time_limit, "time_limit", positive=True)
    amounts = values_of(stack, "features")
    costs = np.where(np.isnan(amounts).all(axis=0), np.nan, 1)
    if cost is not None:
        costs = values_of(on_grid(cost, like, "cost"), "cost")
    if not np.nansum(costs) > 0:
        raise InputError("No cell has a cost above 0. Check the cost layer, or leave it out.")
    inside = ~np.isnan(costs)
    locked_in, locked_out = (
        np.zeros(like.shape, bool)
        if layer is None
        else values_of(on_grid(layer, like, name), name) > 0
        for name, layer in (("protected", protected), ("unavailable", unavailable))
    )
    if lost := (locked_in & ~inside & (amounts > 0).any(axis=0)).sum():
        warn(
            f"{lost:,} protected cell(s) have no cost, so what they hold does not count. "
            "To count it, give them a cost of 0."
        )
    locked_in, locked_out = locked_in[inside], locked_out[inside]
    if both := (locked_in & locked_out).sum():
        warn(f"{both:,} cell(s) are both protected and unavailable, and count as protected.")
    units = Units(
        np.nan_to_num(amounts[:, inside].T),
        costs[inside],
        *_cells(inside, like),
        locked_in,
        locked_out & ~locked_in,
    )
    goal = attainable(units, goal, names)
    choice = choose(units, goal, seconds)
    selected = np.full(inside.shape, np.nan, np.float32)
    selected[inside] = choice.chosen
    layer = xr.DataArray(selected, like.coords, like.dims, "selected", {"units": "1 or 0"})
    return Priorities(
        layer,
        float(goal.shortfall(choice.chosen @ units.shares)),
        float(units.cost @ choice.chosen),
        units.boundary(choice.chosen),
        boundary_penalty(units, goal),
        choice.objective,
        choice.bound,
        choice.gap,
        held_table(units, goal, choice.chosen, names),
    )


def attainable(units: Units, goal: Goal, names: Sequence[Hashable]) -> Goal:
    """Name the targets that no plan can meet, and drop those of features that are absent."""
    absent, counted = ~units.amounts.any(axis=0), goal.counted
    if not (counted & ~absent).any():
        raise InputError("No feature is present and has a target and a weight above 0. Give one.")
    blocked = ~absent & (~units.unavailable @ units.shares < goal.targets - 1e-9)
    for which, message in (
        (absent, "These features are found nowhere, and are left out of the plan"),
        (blocked, "No plan can meet these targets, as too much of their land is unavailable"),
    ):
        if found := [str(name) for name, own in zip(names, which & counted, strict=True) if own]:
            warn(f"{message}: {some(found, _MOST_NAMES)}.")
    return replace(goal, weights=goal.weights * ~absent)


def held_table(units: Units, goal: Goal, chosen: Flags, names: Sequence[Hashable]) -> pd.DataFrame:
    after = chosen @ units.shares
    columns = {
        "target": goal.targets,
        "weight": goal.weights,
        "before": units.protected @ units.shares,
        "after": after,
        "available": ~units.unavailable @ units.shares,
        "met": goal.is_met(after),
    }
    return pd.DataFrame(columns, pd.Index(names, name="feature"))


def _cells(inside: Flags, like: xr.DataArray) -> tuple[Floats, Any, Floats, Floats]:
    """Return the cells' areas, their pairs, and their shared and outer boundaries."""
    grid = grid_of(like)
    width, height = map(abs, grid.resolution.xy) if isinstance(grid, GeoBox) else (1.0, 1.0)
    count, numbers = inside.sum(), np.where(inside, inside.cumsum().reshape(inside.shape) - 1, -1)
    beside = np.stack([numbers[:, :-1].ravel(), numbers[:, 1:].ravel()])
    below = np.stack([numbers[:-1].ravel(), numbers[1:].ravel()])
    pairs = np.hstack([beside, below])
    lengths = np.repeat([height, width], [beside.shape[1], below.shape[1]])
    real = (pairs >= 0).all(axis=0)
    pairs, shared = pairs[:, real], lengths[real]
    outer = 2 * (width + height) - np.bincount(pairs.ravel(), np.tile(shared, 2), count)
    return np.full(count, width * height), pairs, shared, outer.clip(0)
