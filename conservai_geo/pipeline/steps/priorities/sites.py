"""Making the plan, and adding its layers, tables and record to the run."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from conservai_geo.errors import InputError, warn
from conservai_geo.pipeline.step import Run
from conservai_geo.pipeline.steps.priorities import outputs
from conservai_geo.pipeline.steps.priorities.features import Feature
from conservai_geo.pipeline.steps.priorities.land import PROTECTED, Floats, Land
from conservai_geo.planning.alternatives import other_budgets, plans_on_draws
from conservai_geo.planning.priorities import attainable, held_table
from conservai_geo.planning.problem import Flags
from conservai_geo.planning.sites import ranked_sites
from conservai_geo.planning.units import Goal, Units, choose
from conservai_geo.progress import progress_bar
from conservai_geo.store.manifest import Record
from conservai_geo.study.priorities import Priorities


def plan_sites(
    run: Run, land: Land, units: Units, per_cell: Floats, features: Sequence[Feature]
) -> Record | None:
    """Return the plan's record, or None with a warning if there is nothing to plan for."""
    section, names = run.plan.study.priorities, [feature.name for feature in features]
    assert section
    amounts = land.sums([feature.layer for feature in features], "Summing maps into units")
    units = replace(units, amounts=amounts * per_cell[:, None])
    targets, weights = np.reshape([(x.target, x.weight) for x in features], (-1, 2)).T
    goal = Goal(targets, weights, section.budget, section.compactness, (land.side or 0) ** 2 / 2)
    try:
        goal = attainable(units, goal, names)
    except InputError:
        warn("[priorities]: no land is chosen, as the study has no map with a target above 0.")
        return None
    with progress_bar("Choosing land to protect", 2) as advance:
        choice = choose(units, goal, section.time_limit)
        advance(1)
        plans = other_budgets(units, goal, choice.chosen, section.time_limit)
        advance(1)
    if choice.timed_out:
        warn(
            f"[priorities]: the search stopped at its time_limit, with a gap of {choice.gap:.1%}. "
            "Allow more time, or use larger units."
        )
    draws, frequency = _frequency(run, section, land, units, per_cell, goal, features)
    chosen = choice.chosen
    layers = {outputs.PLAN: np.select([units.protected, units.unavailable], [2, 3], chosen * 1.0)}
    if draws:
        layers[outputs.FREQUENCY] = np.where(units.protected | units.unavailable, np.nan, frequency)
    run.add_layers(run.plan.periods[-1].name, land.painted(layers))

    sites = _site_table(run, land, units, goal, chosen, names, frequency)
    held = held_table(units, goal, chosen, names).assign(
        label=[x.label for x in features],
        kind=[x.kind for x in features],
        layer=[x.stored for x in features],
        has_skill=[x.has_skill for x in features],
    )[goal.counted]
    run.add_rows(outputs.SITES, sites)
    run.add_rows(outputs.FEATURES, held.reset_index())
    curve = pd.DataFrame([_totals(units, goal, plan) for plan in plans])
    run.add_rows(outputs.BUDGETS, curve.drop_duplicates())
    return {
        **_totals(units, goal, chosen),
        "sites": len(sites),
        "targets": len(held),
        "area_hectares": land.hectares.sum(),
        "protected_hectares": land.hectares[PROTECTED],
        "unavailable_hectares": land.hectares @ units.unavailable,
        "extrapolated": _extrapolated(run, land, per_cell, chosen & ~units.protected, names),
        "total_cost": units.cost.sum(),
        "units": (~units.protected & ~units.unavailable).sum(),
        "unit_m": land.side,
        "objective": choice.objective,
        "bound": choice.bound,
        "gap": choice.gap,
        "timed_out": choice.timed_out,
        "draws": draws,
    }


def _totals(units: Units, goal: Goal, chosen: Flags) -> Record:
    held = chosen @ units.shares
    return {
        "cost_share": units.cost @ chosen / units.cost.sum(),
        "hectares": units.area @ (chosen & ~units.protected) / 1e4,
        "shortfall": goal.shortfall(held),
        "progress": goal.progress(held),
        "targets_met": goal.is_met(held)[goal.counted].sum(),
    }


def _extrapolated(
    run: Run, land: Land, per_cell: Floats, new: Flags, names: Sequence[str]
) -> float:
    """Return the share of the new land on which a species map of the plan is extrapolated."""
    layers = run.layers[run.plan.periods[-1].name]
    flags = [
        layers[model["extrapolation"]] > 0
        for model in run.manifest.get("species_maps", ())
        if model["species"].keys() & names
    ]
    if not (flags and new.any()):
        return 0
    cells = land.sums([reduce(operator.or_, flags).astype(np.float32)], "Summing extrapolation")
    return float((cells[:, 0] * per_cell)[new].sum() / land.hectares[new].sum())


def _frequency(
    run: Run,
    section: Priorities,
    land: Land,
    units: Units,
    per_cell: Floats,
    goal: Goal,
    features: Sequence[Feature],
) -> tuple[int, Floats]:
    """Return the number of draws, and the share of their plans that chose each unit."""
    uncertain = {number: x.sd for number, x in enumerate(features) if x.sd is not None}
    if not (uncertain and section.draws):
        return 0, np.full(len(per_cell), np.nan)
    sd = np.zeros(units.amounts.shape)
    sd[:, [*uncertain]] = land.sums([*uncertain.values()], "Summing SDs") * per_cell[:, None]
    shapes = np.where(shapely.is_empty(land.shapes), land.shapes[0], land.shapes)
    xy, plans = shapely.get_coordinates(shapely.centroid(shapes)), []
    seed, count = run.plan.study.seed, section.draws
    with progress_bar("Planning on draws of the maps", count) as advance:
        for plan in plans_on_draws(units, goal, sd, xy, count, seed, section.time_limit):
            plans.append(plan)
            advance(1)
    if len(plans) < count:
        warn(f"[priorities]: time_limit allowed only {len(plans):,} of the {count:,} draws.")
    return len(plans), np.mean(plans or [np.full(len(xy), np.nan)], axis=0)


def _site_table(
    run: Run,
    land: Land,
    units: Units,
    goal: Goal,
    chosen: Flags,
    names: Sequence[str],
    frequency: Floats,
) -> pd.DataFrame:
    rows = []
    for number, site in enumerate(ranked_sites(units, goal, chosen), 1):
        own = site.units
        row = {
            "site": number,
            "hectares": land.hectares[own].sum(),
            "cost": units.cost[own].sum(),
            "gain": site.gain,
            "frequency": np.average(frequency[own], weights=land.hectares[own]),
            "species": outputs.SEPARATOR.join(names[feature] for feature in site.serves),
            "geometry": shapely.union_all(land.shapes[own]).simplify(0),
        }
        if land.names:
            row["parcels"] = outputs.SEPARATOR.join(land.names[unit] for unit in own)
        rows.append(row)
    return gpd.GeoDataFrame(rows, crs=run.area.boundary.crs) if rows else pd.DataFrame()
