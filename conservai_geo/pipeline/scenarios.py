"""Recomputing a period's terms under a scenario."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import geopandas as gpd
import pandas as pd
import xarray as xr

from conservai_geo.habitat.index import Term, scores, total
from conservai_geo.habitat.scenarios import Edit, edit_landscape, edit_scores
from conservai_geo.pipeline.area import Area
from conservai_geo.pipeline.assessment import Outcome
from conservai_geo.pipeline.connection import Connection, scenario_resistances
from conservai_geo.pipeline.plan import Plan
from conservai_geo.store.geotiff import described
from conservai_geo.study.model import feature_names


def run_scenario(
    plan: Plan,
    name: str,
    layers: Mapping[str, xr.Dataset],
    connections: Mapping[str, Connection],
    terms: dict[str, Term],
    reconnect: Callable[[xr.Dataset, str], Connection],
) -> tuple[Outcome, Connection | None]:
    """Edit the features and the circuit. B stays as surveyed: no camera has seen the new land."""
    scenario = plan.study.scenarios[name]
    period = str(scenario.period or plan.periods[-1].name)
    edits = plan.scenarios[name]
    weighted = {term: terms[term] for term in feature_names(plan.study) if terms[term].weight}
    before = scores(layers[period], weighted).where(plan.area.inside)
    after = edit_scores(before, terms, edits)

    result, connection = xr.Dataset(), None
    if plan.circuit is not None:
        today = connections[period]
        floors = scenario_resistances(plan.circuit, today.landscape)
        if scenario.resistance is not None:
            floors["cut"] = scenario.resistance
        connection = reconnect(edit_landscape(today.landscape, floors, edits), name)
        moved = connection.layers["connectivity"] - today.layers["connectivity"]
        result = connection.layers.assign(connectivity_change=described(moved, "Change in C", "C"))
        if terms["connectivity"].weight:
            before = before.merge(scores(today.layers, terms), compat="override")
            after = after.merge(scores(connection.layers, terms), compat="override")

    parts = {term: terms[str(term)].weight * (after[term] - before[term]) for term in before}
    change = total(xr.Dataset(parts)) if parts else plan.area.inside * 0.0
    result["habitat_change"] = described(change, "Change in H", "H")
    return Outcome(period, result, _record(edits, plan.area)), connection


def scenario_shapes(plan: Plan) -> pd.DataFrame:
    """Return the land that each scenario changes, with lines at their width."""
    rows = [
        gpd.GeoDataFrame(
            {"scenario": [name], "action": edit.action, "hectares": _hectares([edit], plan.area)},
            geometry=[edit.shapes.union_all()],
            crs=edit.shapes.crs,
        )
        for name, edits in plan.scenarios.items()
        for edit in edits
    ]
    return pd.concat(rows, ignore_index=True) if rows else pd.DataFrame()


def _record(edits: list[Edit], area: Area) -> dict[str, dict[str, float]]:
    actions = dict.fromkeys(edit.action for edit in edits)
    hectares = {a: _hectares([e for e in edits if e.action == a], area) for a in actions}
    return {"edited_hectares": hectares}


def _hectares(edits: list[Edit], area: Area) -> float:
    """Count only what lies in the study area."""
    land = pd.concat([edit.shapes for edit in edits]).union_all()
    return land.intersection(area.boundary.union_all()).area / 1e4
