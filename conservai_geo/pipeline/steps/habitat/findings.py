"""How much good habitat there is, and where."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator, Mapping

import pandas as pd

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.places import largest_block, whereabouts
from conservai_geo.export.report.blocks import Finding
from conservai_geo.export.wording import hectares, percent, round_hectares
from conservai_geo.habitat.zones import NO_DATA, WHOLE_AREA
from conservai_geo.store.manifest import Manifest

# A block with more of the area than this lies nowhere in particular.
_WIDESPREAD = 0.6


def _good_from(manifest: Manifest) -> int:
    """Return the position of the break above which habitat is called good."""
    breaks = manifest["classes"]["breaks"]
    return min(bisect(breaks, 0.5), len(breaks) - 1)


def good_hectares(manifest: Manifest, by_class: Mapping[str, float]) -> float:
    return sum(by_class[name] for name in manifest["classes"]["names"][_good_from(manifest) + 1 :])


def findings(atlas: Atlas) -> Iterator[Finding]:
    breaks, names = (atlas.manifest["classes"][key] for key in ("breaks", "names"))
    upper, lower = _good_from(atlas.manifest), max(bisect(breaks, 0.5) - 1, 0)
    totals = atlas.manifest["habitat"][atlas.latest]
    areas, whole = [totals["hectares_by_class"][name] for name in names], totals["hectares"]
    good, poor = sum(areas[upper + 1 :]), sum(areas[: lower + 1])
    when = f" in {atlas.latest}" if len(atlas.periods) > 1 else ""
    sentences = [
        f"Good means {breaks[upper]:g} or more on the habitat index, H, which runs from 0 to 1.",
        _largest(atlas, breaks[upper], good, whole),
    ]
    if poor:
        sentences.append(
            f"{hectares(poor)} ha ({percent(poor / whole)}) are poor, under {breaks[lower]:g}."
        )
    heading = f"{hectares(good)} ha ({percent(good / whole)}) of {hectares(whole)} ha are"
    if not good:
        heading = f"None of the {hectares(whole)} ha is"
    yield Finding(" ".join(filter(None, sentences)), f"{heading} good habitat{when}.")
    yield from _zones(atlas, names[upper + 1 :])


def _largest(atlas: Atlas, least: float, good: float, whole: float) -> str:
    block = largest_block(atlas, atlas.find("habitat"), lambda cells: cells >= least)
    if block is None or not good:
        return ""
    area = min(block.area / 1e4, good)
    size = f"about {round_hectares(area)} ha"
    if area > _WIDESPREAD * whole:
        return "One unbroken stretch of it covers most of the area."
    return f"Its largest unbroken stretch, {size}, lies {whereabouts(atlas, block)}."


def _zones(atlas: Atlas, good_classes: list[str]) -> Iterator[Finding]:
    rows = atlas.rows("hectares")
    rows = rows[(rows["zone"] != WHOLE_AREA) & (rows["habitat_class"] != NO_DATA)]
    good = rows["hectares"].where(rows["habitat_class"].isin(good_classes), 0)
    zones = pd.DataFrame({"good": good, "whole": rows["hectares"]}).groupby(rows["zone"]).sum()
    zones = zones[zones["whole"] > 0]
    if len(zones) < 2 or not zones["good"].any():
        return
    shares = zones["good"] / zones["whole"]
    most, worst = zones["good"].idxmax(), shares.idxmin()
    text = f"That is {percent(shares[most])} of the zone."
    if percent(shares.max()) == percent(shares.min()):
        text += " The other zones have the same share."
    elif worst == most:
        text += f" {shares.idxmax()} has the largest share, {percent(shares.max())}."
    else:
        held = f"{hectares(zones['good'][worst])} ha, or {percent(shares[worst])}"
        text += f" {worst} has the smallest share: {held}."
    yield Finding(text, f"{most} holds the most good habitat, {hectares(zones['good'][most])} ha.")
