"""The step that scores the area again under each scenario."""

from __future__ import annotations

from dataclasses import replace

import geopandas as gpd
import pandas as pd
import xarray as xr

from conservai_geo.errors import warn
from conservai_geo.export.legends import change_ramp
from conservai_geo.grid import thin
from conservai_geo.habitat.index import scores, total
from conservai_geo.habitat.scenarios import IMPROVEMENTS, Edit, edit_scores
from conservai_geo.pipeline.draft import Draft
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Copy, Outputs, Run, Step
from conservai_geo.pipeline.steps import connectivity, habitat
from conservai_geo.pipeline.steps.connectivity.circuit import connect
from conservai_geo.pipeline.steps.connectivity.sharing import sharing_of_c
from conservai_geo.pipeline.steps.scenarios.land import Land, read_land
from conservai_geo.pipeline.steps.scenarios.pairs import compare_pairs
from conservai_geo.pipeline.steps.scenarios.report import report, summary
from conservai_geo.store.declarations import LayerSpec, Mark, TableSpec
from conservai_geo.store.manifest import Manifest, Record, as_json
from conservai_geo.study.model import feature_names

# A change in mean C that rounds to 0.000.
_NEGLIGIBLE = 0.0005
_EDITS = TableSpec(
    "scenarios",
    "Land changed",
    {
        "restore": Mark("Land restored", "#0b2c5c", 1.1, halo=True),
        "clear": Mark("Land cleared", "#5e2400", 1.1, halo=True),
        "cut": Mark("New barrier", "#5b1a8a", 1.1, halo=True),
        "bridge": Mark("New crossing", "#00703c", 1.3, halo=True),
    },
    by="action",
    popup=("action", "hectares"),
)


def outputs(manifest: Manifest) -> Outputs:
    # The change in H may be copied, since it does not depend on B, which scenarios hold fixed.
    change = LayerSpec("habitat_change", "Change in habitat index", "H", change_ramp("H"))
    circuit = LayerSpec("connectivity_change", "Change in connectivity", "C", change_ramp("C"))
    sharing = sharing_of_c(manifest)
    for spec in (
        replace(change, quantity="Change in H", sharing=sharing),
        habitat.HABITAT,
        replace(circuit, quantity="Change in C", sharing=sharing, overlays=("cores",)),
        *connectivity.layers(manifest),
    ):
        overlays = (*spec.overlays, _EDITS.name)
        yield replace(spec, scope="scenario", group="", overlays=overlays, overview=0, base=False)
    yield replace(_EDITS, sharing=sharing)


def check(plan: Plan) -> dict[str, Land] | None:
    found = {}
    for name in plan.study.scenarios:
        with plan.checking():
            found[name] = read_land(plan, name)
    return found or None


def run(run: Run, scenarios: dict[str, Land]) -> None:
    for name, land in scenarios.items():
        for action, area in land.hectares.items():
            shapes = pd.concat([edit.shapes for edit in land.edits if edit.action == action])
            row = {"action": [action], "hectares": area, "geometry": [shapes.union_all()]}
            run.add_rows(_EDITS.name, gpd.GeoDataFrame(row, crs=shapes.crs), scenario=name)
        record = {"period": land.period.name, "edited_hectares": land.hectares}
        stored = _assess(run, name, _edited_layers(run, name, land.edits, record), record)
        may_matter = run.plan.study.corridors or _changes_anything(stored)
        if any(land.hectares.values()) and not may_matter:
            warn(f"[scenarios.{name}] changes nothing: its land is unknown, or like that already.")


def publish(copy: Copy) -> None:
    if sharing_of_c(copy.source.manifest) != "copy":
        return
    for name, record in copy.source.manifest["scenarios"].items():
        _assess(copy, name, copy.shared_layers("scenario", name), record)


def _edited_layers(run: Run, name: str, changes: list[Edit], record: Record) -> xr.Dataset:
    """Edit the features and the circuit, and add to `record` what happens between the cores.

    B stays as surveyed: no camera has seen the new land.
    """
    terms, period = run.terms, record["period"]
    weighted = {term: terms[term] for term in feature_names(run.plan.study) if terms[term].weight}
    before = scores(run.layers[period], weighted)
    after = edit_scores(before, terms, changes)

    layers = xr.Dataset()
    if solved := run.found_by(connectivity.STEP):
        today = solved.by_period[period]
        landscape = solved.circuit.surface.edited(today.landscape, changes)
        edited = connect(solved.circuit, landscape, name, run.scratch, run.cache)
        for table, rows in edited.tables.items():
            run.add_rows(table, rows, period=period, scenario=name)
        if edited.tables:
            pairs = (each.tables["core_resistances"] for each in (today, edited))
            record["core_resistances"] = compare_pairs(*pairs)
        old, new = today.layers["connectivity"], edited.layers["connectivity"]
        if all(edit.action in IMPROVEMENTS for edit in changes):
            new = _without_false_loss(name, old, new, run.area.inside)
        layers = edited.layers.assign(connectivity=new, connectivity_change=new - old)
        if terms["connectivity"].weight:
            before = before.merge(scores(today.layers, terms), compat="override")
            after = after.merge(scores(layers, terms), compat="override")

    parts = {term: terms[str(term)].weight * (after[term] - before[term]) for term in before}
    return layers.assign(
        habitat_change=total(xr.Dataset(parts)) if parts else run.area.inside * 0.0
    )


def _without_false_loss(
    name: str, old: xr.DataArray, new: xr.DataArray, inside: xr.DataArray
) -> xr.DataArray:
    """Return C after land was only improved, which takes no route from any animal.

    The moving window averages over the habitat around a cell, so new habitat that is hard to reach
    can lower it.
    """
    change = float(thin((new - old).where(inside).to_dataset(name="C"))["C"].mean())
    if not change < -_NEGLIGIBLE:
        return new
    warn(
        f"[scenarios.{name}]: the restored land is hard to reach from the habitat around it, which "
        f"would lower the moving window's mean C by {-change:.2g}. No route is lost, so each cell "
        "keeps its present C where that is higher."
    )
    return new.clip(min=old)


def _assess(draft: Draft, name: str, layers: xr.Dataset, record: Record) -> xr.Dataset:
    """Store and count a scenario's layers, and return those of change."""
    period = record["period"]
    edited = (draft.layers[period]["habitat"] + layers["habitat_change"]).clip(0, 1)
    stored = draft.store("scenario", name, layers.assign(habitat=edited), f"Habitat under {name}")
    changes = stored[[layer for layer in stored if str(layer).endswith("_change")]]
    means = {f"mean_{layer}": float(values.mean()) for layer, values in thin(changes).items()}
    totals = habitat.count_hectares(draft, stored["habitat"], period, name)
    draft.manifest["scenarios"][name] = as_json(record | totals | means)
    return changes


def _changes_anything(changes: xr.Dataset) -> bool:
    return bool((abs(changes.to_dataarray()) > 1e-6).any())


STEP = Step(outputs, check, run, report=report, summary=summary, publish=publish, position=30)
