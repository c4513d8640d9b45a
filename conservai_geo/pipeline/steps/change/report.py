"""The report on change between pairs of periods."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.places import positions, whereabouts, zone_of
from conservai_geo.export.report.blocks import (
    BeforeAfter,
    Caution,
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
from conservai_geo.pipeline.steps.change.evidence import term_kinds
from conservai_geo.pipeline.steps.change.outputs import PATCHES
from conservai_geo.store.manifest import Manifest, Record

_MOST_PATCHES, _MOST_PICTURES = 10, 4
_BESIDE_HISTORY = (
    " This section compares two periods at a time, by their whole score. So its hectares differ "
    "from the history's: they include standing habitat, count recovery as gain, and can count "
    "the same land more than once."
)


def report(atlas: Atlas) -> Iterator[Part]:
    if not atlas.whole_span:
        alone = len(atlas.manifest["periods"]) == 1
        reason = "one period" if alone else "no season in two different years"
        yield Section(
            "change", "Change", [Text(f"The study has {reason}, so change is not measured.")]
        )
        return
    if "history" not in atlas.manifest:  # whose findings take in the first against the last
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
        f"group of touching cells beyond it, of at least {least}.{_confirmation(atlas.manifest)}",
        "Change",
    )


def unconfirmed_hectares(change: Record) -> float:
    return sum(change.get(f"unconfirmed_{kind}_hectares", 0) for kind in ("loss", "gain"))


def why_unconfirmed(manifest: Manifest) -> str:
    if term_kinds(manifest).indices:
        return (
            "It was seen too few times, or looks like haze, cloud or shadow, or moved together "
            "with the whole area."
        )
    return "It moved together with the whole area, as a dry year or a new sensor would cause."


def _confirmation(manifest: Manifest) -> str:
    """Describe the checks on the imagery, which a result of the first release did not have."""
    least = manifest["change_settings"].get("min_views")
    if not least or not term_kinds(manifest).indices:
        return ""
    text = (
        f" Change is confirmed by {counted(least, 'clear view')} of the period that scores lower, "
        "and one less of the other. Views of other periods count where their scores agree."
    )
    if not any("bands" in about for about in manifest["layers"].values()):
        return f"{text} With no true colour, change was not checked for haze or shadow."
    return (
        f"{text} It stays unconfirmed where a period is brighter in blue and hardly more so in "
        "red, as under haze, or darker in all bands with the same colour, as under shadow."
    )


def _findings(atlas: Atlas) -> Iterator[Part]:
    change = atlas.manifest["change"][atlas.whole_span]
    span = f"From {change['first']} to {change['second']}"
    if change["median"] is None:
        yield Finding("No cell has data in both.", f"{span}, change cannot be measured.")
        return
    if more := unconfirmed_hectares(change):
        yield Caution(
            f"{why_unconfirmed(atlas.manifest)} It is mapped, but not counted as clear change.",
            f"{hectares(more)} ha of change is unconfirmed.",
        )
    patches = _confirmed(atlas.rows(PATCHES.name, atlas.whole_span, "pair"))
    if not change["loss_patches"] + change["gain_patches"]:
        if more:
            yield _unconfirmed_finding(atlas, span)
        else:
            yield Finding("", f"{span}, no change stands out from the noise.")
        return
    text = ""
    if len(patches):  # larger ones that are unconfirmed can crowd them all off the map
        losses = patches[patches["kind"] == "loss"]
        largest = (patches if losses.empty else losses).nlargest(1, "hectares").iloc[0]
        text = (
            f"The largest {largest['kind']} covers {hectares(largest['hectares'])} ha, "
            f"{whereabouts(atlas, largest.geometry)}, and comes mainly from "
            f"{term_name(atlas.manifest, largest['main_term'])}."
        )
    if more > change["loss_hectares"] + change["gain_hectares"]:
        text += f" Another {hectares(more)} ha of possible change is unconfirmed."
    yield Finding(
        text,
        f"{span}, {hectares(change['loss_hectares'])} ha clearly worsened and "
        f"{hectares(change['gain_hectares'])} ha clearly improved.",
    )


def _unconfirmed_finding(atlas: Atlas, span: str) -> Finding:
    """A study of few scenes can confirm nothing, and must not read as if nothing changed."""
    change = atlas.manifest["change"][atlas.whole_span]
    kinds = {"loss": "worsened", "gain": "improved"}
    areas = {kind: change[f"unconfirmed_{kind}_hectares"] for kind in kinds}
    amounts = (f"{hectares(x)} ha may have {kinds[kind]}" for kind, x in areas.items() if x)
    text = "No change is confirmed. Check it on the ground, or on a sharper image."
    kind = "loss" if areas["loss"] else "gain"
    patches = atlas.rows(PATCHES.name, atlas.whole_span, "pair")
    patches = patches[patches["kind"] == f"unconfirmed {kind}"]
    for patch in patches.nlargest(1, "hectares").itertuples():
        place = whereabouts(atlas, patch.geometry)
        text = f"The largest possible {kind} covers {hectares(patch.hectares)} ha, {place}. {text}"
    return Finding(text, f"{span}, {' and '.join(amounts)}, but this is unconfirmed.", leads=True)


def _confirmed(patches: pd.DataFrame) -> pd.DataFrame:
    return patches[patches["kind"].isin(["loss", "gain"])] if len(patches) else patches


def _section(atlas: Atlas) -> Section:
    manifest = atlas.manifest
    change = manifest["change"][atlas.whole_span]
    span = f"{change['first']} to {change['second']}"
    unconfirmed = (
        ("loss", "gain") if any(map(unconfirmed_hectares, manifest["change"].values())) else ()
    )
    pairs = [
        [
            f"{own['first']} to {own['second']}",
            *(hectares(own[f"{kind}_hectares"]) for kind in ("loss", "gain")),
            *(hectares(own[f"unconfirmed_{kind}_hectares"]) for kind in unconfirmed),
            *(f"{own[f'{kind}_patches']:,}" for kind in ("loss", "gain")),
            decimal(own["median"], 3, signed=True),
            decimal(own["threshold"], 3),
        ]
        for own in manifest["change"].values()
    ]
    headers = ["Clear loss, ha", "Clear gain, ha", *(f"Unconfirmed {x}, ha" for x in unconfirmed)]
    headers = ["Periods", *headers, "Loss patches", "Gain patches", "General shift", "Threshold"]
    note = f"Unconfirmed change is no part of the clear hectares. {why_unconfirmed(manifest)}"
    by_term = [
        [capital(term_name(manifest, name)), decimal(mean, 3, signed=True)]
        for name, mean in change["mean_by_term"].items()
    ]
    patches = atlas.rows(PATCHES.name, atlas.whole_span, "pair")
    found = sum(count for key, count in change.items() if key.endswith("_patches"))
    outlined = f"The largest {len(patches):,} of {found:,} patches are outlined."
    return Section(
        "change",
        "Change",
        [
            Text(
                "Sun angle, haze and season move every score a little. A change counts as clear "
                "only where it stands out from the area's general shift by more than a threshold."
                + (_BESIDE_HISTORY if "history" in manifest else "")
            ),
            Maps(
                [atlas.find("habitat", atlas.whole_span, "pair")],
                1,
                outlined if found > len(patches) else "",
            ),
            Table("Loss and gain", headers, pairs, note if unconfirmed else ""),
            _patch_table(atlas, patches, span),
            *([] if "history" in manifest else [_pictures(patches, change)]),
            Table(f"What moved the average, {span}", ["Term", "Change in mean H"], by_term),
        ],
    )


def _pictures(patches: pd.DataFrame, change: Record) -> BeforeAfter:
    """Unconfirmed patches take the places that are left, since a picture can settle them."""
    largest = patches
    if len(patches):
        confirmed = _confirmed(patches)
        parts = confirmed, patches.drop(confirmed.index)
        largest = pd.concat(x.nlargest(_MOST_PICTURES, "hectares") for x in parts)[:_MOST_PICTURES]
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
