"""The step that adds the terms up to H, with its uncertainty and its hectares by class."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

from conservai_geo.colours import INK
from conservai_geo.errors import InputError, with_period
from conservai_geo.export.wording import term_name
from conservai_geo.habitat.index import contributions, total
from conservai_geo.habitat.uncertainty import uncertainty, weight_sensitivity
from conservai_geo.habitat.zones import NO_DATA, WHOLE_AREA, class_names, hectares_by_class
from conservai_geo.pipeline.draft import Draft
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Outputs, Run, Step
from conservai_geo.pipeline.steps.habitat import ranges
from conservai_geo.pipeline.steps.habitat.report import has_uncertainty, report
from conservai_geo.store.declarations import LayerSpec, Mark, Ramp, TableSpec
from conservai_geo.store.manifest import Manifest

_layer = partial(LayerSpec, units="0 to 1", sharing="rebuild")
HABITAT = _layer(
    "habitat", "Habitat index", style=Ramp("habitat", 0, 1, "0 is poor, 1 is good"), base=True
)
_shapes = partial(TableSpec, on_every_map=True, sharing="copy")
_ZONE = Mark("Zones", "#4a5357", 0.45, halo=True)
_TABLES = (
    _shapes("boundary", "Study area", {"": Mark("Study area", INK, 0.9)}),
    _shapes("zones", "Zones", {"": _ZONE}, label="zone", popup=("zone",)),
    TableSpec("hectares", "Hectares", sharing="rebuild"),
    TableSpec("terms", "Terms", sharing="rebuild"),
)


def outputs(manifest: Manifest) -> Outputs:
    yield from (HABITAT, *_TABLES)
    ramp = Ramp("uncertainty", 0, 0.15, "standard deviation of H", above=True)
    spread = partial(_layer, style=ramp, group="Uncertainty", precision="four digits")
    yield spread(
        "habitat_sd",
        "Uncertainty of H",
        quantity="Standard deviation of H",
        overview=4 if has_uncertainty(manifest) else 0,
    )
    title = "Uncertainty of H from its weights"
    yield spread("habitat_sensitivity", title, quantity="Spread of H from its weights")
    largest = max((term["weight"] for term in manifest["terms"].values()), default=1)
    for name, term in manifest["terms"].items():
        yield _layer(
            f"contribution_{name}",
            f"Part of H from {term_name(manifest, name)}",
            style=Ramp("habitat", 0, largest, "points of H"),
            group="Parts of H",
            quantity=f"Part of H from {term['quantity']}",
            precision="six decimals",
        )


def check(plan: Plan) -> tuple[float, ...]:
    """Refuse weighted terms whose gaps together cover the study area."""
    weights = plan.saved.weights if plan.saved else plan.study.weights
    for period, gaps in plan.gaps.items():
        weighted = [gap for name, gap in gaps.items() if weights is None or weights.get(name)]
        if sum(gap.share for gap in weighted) < 1 - 1e-9:
            continue
        known = plan.area.inside.data
        for gap in weighted:
            known = known & gap.layer.notnull().data
        if not known.any():
            raise InputError(
                f"{with_period('H would have no value', 'in period', period)}: no cell has data in "
                f"all of {', '.join(gap.file.name for gap in weighted)}. Check that they overlap."
            )
    return plan.study.habitat.breaks


def run(run: Run, breaks: tuple[float, ...]) -> None:
    run.add_rows("boundary", run.area.boundary)
    run.add_rows("zones", run.area.zones)
    run.record(classes={"breaks": breaks, "names": class_names(breaks)})
    assess(run)
    run.record(suggested_ranges=ranges.unsuited_ranges(run))


def assess(draft: Draft) -> None:
    """Compute H from a run's terms or a public copy's, and store them with it."""
    terms, breaks = draft.terms, tuple(draft.manifest["classes"]["breaks"])
    covariance = pd.DataFrame(draft.manifest["weight_covariance"], dtype=float)
    for period, own in draft.layers.items():
        layers = draft.as_stored(period, [x for x in (*terms, "biodiversity_sd") if x in own])
        parts = contributions(layers, terms)
        habitat = total(parts).clip(0, 1)
        spread = uncertainty(layers, terms, covariance).where(habitat.notnull())
        parts = parts.rename({name: f"contribution_{name}" for name in parts})
        own = own.assign({**layers, "habitat": habitat, **spread, **parts})
        doing = with_period("Habitat", "for", period)
        draft.add_layers(period, draft.store("period", period, own, doing))

    totals = {}
    for period, layers in draft.layers.items():
        totals[period] = count_hectares(draft, layers["habitat"], period)
        if not totals[period]["hectares"]:
            raise InputError(
                f"{with_period('H has no value', 'in period', period)}: no cell has data in all of "
                "its weighted terms. Check that their rasters overlap."
            )
        totals[period]["sensitivity"] = weight_sensitivity(draft.at_hand(layers), terms, breaks)
    draft.record(habitat=totals)
    table = pd.DataFrame(draft.manifest["terms"]).T.infer_objects().rename_axis("term")
    draft.add_rows("terms", table.reset_index().assign(weights=draft.manifest["weights"]))


def count_hectares(
    draft: Draft, habitat: xr.DataArray, period: str, scenario: str = ""
) -> dict[str, Any]:
    """Add a map of H to the table of hectares, and return its totals."""
    breaks = tuple(draft.manifest["classes"]["breaks"])
    table = hectares_by_class(
        habitat, draft.area.inside, draft.area.zones, breaks, draft.area.blocks
    )
    draft.add_rows("hectares", table, period=period, scenario=scenario)
    whole = table[table["zone"] == WHOLE_AREA].set_index("habitat_class")
    known = whole.drop(NO_DATA)
    hectares = float(known["hectares"].sum())
    weighted = float((known["hectares"] * known["mean_habitat"]).sum())
    return {
        "mean": weighted / hectares if hectares else None,
        "hectares": hectares,
        "hectares_by_class": whole["hectares"].to_dict(),
    }


def summary(manifest: Manifest) -> Iterator[str]:
    for period, totals in manifest["habitat"].items():
        when = period if manifest["periods"][period]["start"] else "Habitat"
        yield f"{when}: mean H {totals['mean']:.3f} over {totals['hectares']:,.0f} ha"
    yield from ranges.summary(manifest)


STEP = Step(
    outputs,
    check,
    run,
    report=report,
    summary=summary,
    publish=assess,
    shared_entries=("classes", "suggested_ranges"),
    position=10,
)
