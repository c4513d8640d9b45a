"""The step that finds where H changed between periods."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import pandas as pd

from conservai_geo.errors import note, warn
from conservai_geo.export.atlas import Atlas
from conservai_geo.export.legends import GAIN, LOSS, NO_CHANGE, change_ramp
from conservai_geo.export.places import positions, zone_of
from conservai_geo.export.report.blocks import (
    BeforeAfter,
    Finding,
    Limit,
    Maps,
    Method,
    Part,
    Patch,
    Section,
    Table,
    Text,
)
from conservai_geo.export.wording import capital, counted, decimal, hectares, term_name
from conservai_geo.habitat.change import LARGEST_SHIFT, habitat_change
from conservai_geo.habitat.patches import change_patches
from conservai_geo.pipeline.draft import Draft
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Copy, Outputs, Run, Step
from conservai_geo.store.declarations import Classes, LayerSpec, Mark, TableSpec
from conservai_geo.store.manifest import Manifest, Record, as_json
from conservai_geo.study.pairs import alike_periods, compared_periods

_MOST_PATCHES, _MOST_PICTURES = 10, 4
_LABELS = "Clear loss", "Within the noise", "Clear gain"
_PATCHES = TableSpec(
    "change_patches",
    "Patches of change",
    {
        "loss": Mark("Clear loss", "#5e2400", 0.7, wash=LOSS),
        "gain": Mark("Clear gain", "#0b2c5c", 0.7, wash=GAIN),
    },
    by="kind",
    popup=("kind", "hectares", "mean_change", "main_term"),
    largest="hectares",
    sharing="rebuild",
)

Pairs = dict[str, tuple[str, str]]


def outputs(manifest: Manifest) -> Outputs:
    layer = partial(LayerSpec, scope="pair", overlays=(_PATCHES.name,), sharing="rebuild")
    classes, ramp = Classes((-1, 0, 1), (LOSS, NO_CHANGE, GAIN), _LABELS), change_ramp("H")
    yield layer(
        "significant", "Clear loss and gain", "-1, 0 or 1", classes, quantity="Loss or gain"
    )
    yield layer("habitat", "Change in habitat index", "H", ramp, quantity="Change in H", overview=1)
    for name, term in manifest["terms"].items():
        title = f"Change from {term_name(manifest, name)}"
        quantity = f"Change in H from {term['quantity']}"
        yield layer(name, title, "H", ramp, "By term", quantity=quantity)
    yield _PATCHES


def check(plan: Plan) -> Pairs:
    groups = alike_periods(plan.study)
    if len(groups) > 1:
        note("Each period is compared only with the same time of year in other years.")
        if alone := [group[0].name for group in groups if len(group) == 1]:
            warn(
                f"No change is found for {', '.join(alone)}, as no other year has the same months. "
                "Add a year. To compare different seasons, give each its own dates in [periods]."
            )
    return compared_periods(plan.study)


def run(run: Run, pairs: Pairs) -> None:
    run.record(change_settings=run.plan.study.change.model_dump())
    for pair, (first, second) in pairs.items():
        _compare(run, pair, first, second)
    _warn_of_shifts(run.manifest)


def publish(copy: Copy) -> None:
    for pair, change in copy.source.manifest["change"].items():
        _compare(copy, pair, change["first"], change["second"])
    _warn_of_shifts(copy.manifest)


def _warn_of_shifts(manifest: Manifest) -> None:
    shifts = [x for x in manifest["change"].values() if abs(x["median"] or 0) > LARGEST_SHIFT]
    if shifts:
        worst = max(shifts, key=lambda change: abs(change["median"]))
        others = f", as it does in {counted(len(shifts) - 1, 'other pair')}" if shifts[1:] else ""
        warn(
            f"From {worst['first']} to {worst['second']}, H moves by {worst['median']:+.2f} over "
            f"most of the area{others}. Rule out a difference in season, weather or haze before "
            "reading this as real change."
        )


def _compare(draft: Draft, pair: str, first: str, second: str) -> None:
    settings = draft.manifest["change_settings"]
    before, after = draft.layers[first], draft.layers[second]
    change = habitat_change(before, after, draft.terms, threshold=settings["threshold"])
    stored = draft.store("pair", pair, change.layers, f"Change from {first} to {second}")
    patches = change_patches(stored, settings["min_hectares"])
    draft.add_rows(_PATCHES.name, patches, pair=pair)
    record: Record = {"first": first, "second": second}
    for key in ("median", "noise", "threshold", "mean_by_term"):
        record[key] = getattr(change, key)
    for kind in ("loss", "gain"):
        areas = patches.loc[patches["kind"] == kind, "hectares"]
        record |= {f"{kind}_hectares": float(areas.sum()), f"{kind}_patches": len(areas)}
    draft.manifest["change"][pair] = as_json(record)


def summary(manifest: Manifest) -> Iterator[str]:
    for change in manifest["change"].values():
        yield (
            f"{change['first']} to {change['second']}: {change['loss_hectares']:,.1f} ha of loss, "
            f"{change['gain_hectares']:,.1f} ha of gain"
        )


def report(atlas: Atlas) -> Iterator[Part]:
    if not atlas.whole_span:
        alone = len(atlas.manifest["periods"]) == 1
        reason = "one period" if alone else "no season in two different years"
        yield Section("change", "Change", [Text(f"The study has {reason}, so it shows no change.")])
        return
    yield from _findings(atlas)
    yield _section(atlas)
    yield Limit(
        "A difference in season or weather between periods can look like change. Check a patch on "
        "the ground, or on a sharper image, before acting on it."
    )
    settings = atlas.manifest["change_settings"]
    threshold = "three robust standard deviations of the change, held between 0.05 and 0.2"
    if settings["threshold"]:
        threshold = "set by the study"
    if atlas.manifest["biodiversity"]:
        threshold += ", and grows where B is uncertain"
    least = "three cells" if (area := settings["min_hectares"]) is None else f"{area:g} ha"
    yield Method(
        f"The general shift is the median change in H. The threshold is {threshold}. A patch is a "
        f"group of touching cells beyond it, of at least {least}.",
        "Change",
    )


def _findings(atlas: Atlas) -> Iterator[Finding]:
    change = atlas.manifest["change"][atlas.whole_span]
    span = f"From {change['first']} to {change['second']}"
    if change["median"] is None:
        yield Finding("No cell has data in both.", f"{span}, change cannot be measured.")
        return
    moved = sum(change["mean_by_term"].values())
    text = f"The average score {'rose' if moved > 0 else 'fell'} by {decimal(abs(moved))}."
    if abs(moved) < 0.005:
        text = "The average score barely moved."
    patches = atlas.rows(_PATCHES.name, atlas.whole_span, "pair")
    if patches.empty:
        yield Finding(text, f"{span}, no change stands out from the noise.")
        return
    losses = patches[patches["kind"] == "loss"]
    largest = (patches if losses.empty else losses).nlargest(1, "hectares").iloc[0]
    zone = zone_of(atlas, largest.geometry)
    yield Finding(
        f"The largest {largest['kind']} covers {hectares(largest['hectares'])} ha"
        f"{f', mostly in {zone},' if zone else ''} and comes mainly from "
        f"{term_name(atlas.manifest, largest['main_term'])}. {text}",
        f"{span}, {hectares(change['loss_hectares'])} ha clearly worsened and "
        f"{hectares(change['gain_hectares'])} ha clearly improved.",
    )


def _section(atlas: Atlas) -> Section:
    manifest = atlas.manifest
    change = manifest["change"][atlas.whole_span]
    span = f"{change['first']} to {change['second']}"
    pairs = [
        [
            f"{own['first']} to {own['second']}",
            *(hectares(own[f"{kind}_hectares"]) for kind in ("loss", "gain")),
            *(f"{own[f'{kind}_patches']:,}" for kind in ("loss", "gain")),
            decimal(own["median"], 3, signed=True),
            decimal(own["threshold"], 3),
        ]
        for own in manifest["change"].values()
    ]
    headers = ["Clear loss, ha", "Clear gain, ha", "Loss patches", "Gain patches"]
    by_term = [
        [capital(term_name(manifest, name)), decimal(mean, 3, signed=True)]
        for name, mean in change["mean_by_term"].items()
    ]
    patches = atlas.rows(_PATCHES.name, atlas.whole_span, "pair")
    found = change["loss_patches"] + change["gain_patches"]
    outlined = f"The largest {len(patches):,} of {found:,} patches are outlined."
    return Section(
        "change",
        "Change",
        [
            Text(
                "Sun angle, haze and season move every score a little. A change counts as clear "
                "only where it stands out from the area's general shift by more than a threshold."
            ),
            Maps(
                [atlas.find("habitat", atlas.whole_span, "pair")],
                1,
                outlined if found > len(patches) else "",
            ),
            Table("Loss and gain", ["Periods", *headers, "General shift", "Threshold"], pairs),
            _patch_table(atlas, patches, span),
            _pictures(patches, change),
            Table(f"What moved the average, {span}", ["Term", "Change in mean H"], by_term),
        ],
    )


def _pictures(patches: pd.DataFrame, change: Record) -> BeforeAfter:
    largest = patches.nlargest(_MOST_PICTURES, "hectares") if len(patches) else patches
    captions = (
        (patch.geometry, f"{capital(patch.kind)} of {hectares(patch.hectares)} ha at {position}")
        for patch, position in zip(largest.itertuples(), positions(largest), strict=True)
    )
    return BeforeAfter([Patch(x, change["first"], change["second"], text) for x, text in captions])


def _patch_table(atlas: Atlas, patches: pd.DataFrame, span: str) -> Table:
    patches = patches.nlargest(_MOST_PATCHES, "hectares") if len(patches) else patches
    zoned = "zones" in atlas.manifest["tables"]
    rows = [
        [
            capital(patch.kind),
            *([zone_of(atlas, patch.geometry) or "–"] if zoned else []),
            capital(term_name(atlas.manifest, patch.main_term)),
            hectares(patch.hectares),
            decimal(patch.mean_change, signed=True),
            position,
        ]
        for patch, position in zip(patches.itertuples(), positions(patches), strict=True)
    ]
    names = ["Kind", "Zone", "Mainly from"] if zoned else ["Kind", "Mainly from"]
    headers = [*names, "Hectares", "Change in H", "Latitude, longitude"]
    return Table(f"The largest patches, {span}", headers, rows, names=len(names))


STEP = Step(
    outputs,
    check,
    run,
    report=report,
    summary=summary,
    publish=publish,
    shared_entries=("change_settings",),
    position=20,
)
