"""The step that scores the area again under each scenario."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import geopandas as gpd
import pandas as pd
import xarray as xr

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.legends import change_ramp
from conservai_geo.export.report.blocks import Block, Finding, Maps, Part, Section, Text
from conservai_geo.export.wording import decimal, hectares, listed
from conservai_geo.grid import thin
from conservai_geo.habitat.index import scores, total
from conservai_geo.habitat.scenarios import ACTIONS, Edit, edit_landscape, edit_scores, edits
from conservai_geo.pipeline.area import Area, shapes_on
from conservai_geo.pipeline.draft import Draft
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Copy, Outputs, Run, Step
from conservai_geo.pipeline.steps import connectivity, habitat
from conservai_geo.pipeline.steps.connectivity.circuit import connect, scenario_resistances
from conservai_geo.pipeline.steps.habitat.report import by_class, class_table
from conservai_geo.store.declarations import LayerSpec, Mark, TableSpec
from conservai_geo.store.manifest import Manifest, Record, as_json
from conservai_geo.study.model import feature_names

_MOST_FINDINGS = 5
_EDITS = TableSpec(
    "scenarios",
    "Land changed",
    {
        "restore": Mark("Land restored", "#0b2c5c", 1.1, halo=True),
        "clear": Mark("Land cleared", "#5e2400", 1.1, halo=True),
        "cut": Mark("New barrier", "#5b1a8a", 1.1, halo=True),
    },
    by="action",
    popup=("action", "hectares"),
    sharing="copy",
)


def outputs(manifest: Manifest) -> Outputs:
    # The change in H may be copied, since it does not depend on B, which scenarios hold fixed.
    change = LayerSpec("habitat_change", "Change in habitat index", "H", change_ramp("H"))
    circuit = LayerSpec("connectivity_change", "Change in connectivity", "C", change_ramp("C"))
    for spec in (
        replace(change, quantity="Change in H", sharing="copy"),
        habitat.HABITAT,
        replace(circuit, quantity="Change in C", sharing="copy", overlays=connectivity.OVERLAYS),
        *connectivity.LAYERS,
    ):
        overlays = (*spec.overlays, _EDITS.name)
        yield replace(spec, scope="scenario", group="", overlays=overlays, overview=0, base=False)
    yield _EDITS


def check(plan: Plan) -> dict[str, list[Edit]] | None:
    found = {}
    for name, scenario in plan.study.scenarios.items():
        with plan.checking():
            found[name] = [
                edit
                for action in ACTIONS
                if (file := getattr(scenario, action))
                for edit in edits(
                    action, shapes_on(file, plan.padded, {1, 2}).geometry, scenario.width
                )
            ]
    return found or None


def run(run: Run, scenarios: dict[str, list[Edit]]) -> None:
    for name, changes in scenarios.items():
        period = str(run.plan.study.scenarios[name].period or run.plan.periods[-1].name)
        for edit in changes:
            row = {"action": [edit.action], "hectares": _hectares([edit], run.area)}
            land = gpd.GeoDataFrame(row, geometry=[edit.shapes.union_all()], crs=edit.shapes.crs)
            run.add_rows(_EDITS.name, land, scenario=name)
        edited = {
            action: _hectares([edit for edit in changes if edit.action == action], run.area)
            for action in dict.fromkeys(edit.action for edit in changes)
        }
        layers = _edited_layers(run, name, period, changes)
        _assess(run, name, layers, {"period": period, "edited_hectares": edited})


def publish(copy: Copy) -> None:
    for name, record in copy.source.manifest["scenarios"].items():
        _assess(copy, name, copy.shared_layers("scenario", name), record)


def _edited_layers(run: Run, name: str, period: str, changes: list[Edit]) -> xr.Dataset:
    """Edit the features and the circuit. B stays as surveyed: no camera has seen the new land."""
    terms, scenario = run.terms, run.plan.study.scenarios[name]
    weighted = {term: terms[term] for term in feature_names(run.plan.study) if terms[term].weight}
    before = scores(run.layers[period], weighted)
    after = edit_scores(before, terms, changes)

    layers = xr.Dataset()
    if solved := run.found_by(connectivity.STEP):
        today = solved.by_period[period]
        floors = scenario_resistances(solved.circuit, today.landscape)
        if scenario.resistance is not None:
            floors["cut"] = scenario.resistance
        landscape = edit_landscape(today.landscape, floors, changes)
        edited = connect(solved.circuit, landscape, name, run.scratch, run.cache)
        for table, rows in edited.tables.items():
            run.add_rows(table, rows, period=period, scenario=name)
        moved = edited.layers["connectivity"] - today.layers["connectivity"]
        layers = edited.layers.assign(connectivity_change=moved)
        if terms["connectivity"].weight:
            before = before.merge(scores(today.layers, terms), compat="override")
            after = after.merge(scores(edited.layers, terms), compat="override")

    parts = {term: terms[str(term)].weight * (after[term] - before[term]) for term in before}
    return layers.assign(
        habitat_change=total(xr.Dataset(parts)) if parts else run.area.inside * 0.0
    )


def _assess(draft: Draft, name: str, layers: xr.Dataset, record: Record) -> None:
    period = record["period"]
    edited = (draft.layers[period]["habitat"] + layers["habitat_change"]).clip(0, 1)
    stored = draft.store("scenario", name, layers.assign(habitat=edited), f"Habitat under {name}")
    changes = thin(stored[[layer for layer in stored if str(layer).endswith("_change")]])
    means = {f"mean_{layer}": float(values.mean()) for layer, values in changes.items()}
    totals = habitat.count_hectares(draft, stored["habitat"], period, name)
    draft.manifest["scenarios"][name] = as_json(record | totals | means)


def _hectares(changes: list[Edit], area: Area) -> float:
    """Count only what lies in the study area."""
    land = pd.concat([edit.shapes for edit in changes]).union_all()
    return land.intersection(area.boundary.union_all()).area / 1e4


def summary(manifest: Manifest) -> Iterator[str]:
    for name, scenario in manifest["scenarios"].items():
        yield f"Scenario {name}: mean H {scenario['mean']:.3f}"


def report(atlas: Atlas) -> Iterator[Part]:
    yield from _findings(atlas)
    yield _section(atlas)


def _findings(atlas: Atlas) -> Iterator[Finding]:
    verbs = {"restore": "restores", "clear": "clears", "cut": "puts a barrier on"}
    for name, scenario in list(atlas.manifest["scenarios"].items())[:_MOST_FINDINGS]:
        done = [f"{verbs[a]} {hectares(ha)} ha" for a, ha in scenario["edited_hectares"].items()]
        text = f"It {listed(done)}."
        if (moved := scenario.get("mean_connectivity_change")) is not None:
            text += f" Average connectivity would move by {decimal(moved, 3, signed=True)}."
        change = decimal(scenario["mean_habitat_change"], 3, signed=True)
        yield Finding(text, f"Scenario “{name}” would move the average score by {change}.")


def _section(atlas: Atlas) -> Section:
    scenarios, today = atlas.manifest["scenarios"], atlas.manifest["habitat"]
    if not scenarios:
        return Section("scenarios", "Scenarios", [Text("The study tries no scenario.")])
    rows = []
    for period in dict.fromkeys(own["period"] for own in scenarios.values()):
        cases: list[tuple[str, Record]] = [(f"{period}, as it is", dict(today[period]))]
        cases += [(name, own) for name, own in scenarios.items() if own["period"] == period]
        rows += [
            [
                name,
                *by_class(atlas, own["hectares_by_class"], own["mean"]),
                decimal(own.get("mean_habitat_change"), 3, signed=True),
            ]
            for name, own in cases
        ]
    blocks: list[Block] = [
        Text(
            "A scenario restores, clears or cuts some land, and scores the area again. Restored "
            "land is taken to become like the best tenth of the area. It is a what-if, not a "
            "forecast"
            + (", and wildlife stays as surveyed." if atlas.manifest["biodiversity"] else ".")
        ),
        class_table(atlas, "Hectares under each scenario", "Scenario", rows, ["Change"]),
    ]
    for name in scenarios:
        names = "habitat_change", "connectivity_change" if atlas.find("connectivity") else "habitat"
        blocks.append(Maps([atlas.find(layer, name, "scenario") for layer in names]))
    return Section("scenarios", "Scenarios", blocks)


STEP = Step(outputs, check, run, report=report, summary=summary, publish=publish, position=30)
