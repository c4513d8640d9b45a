"""The report on C."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.places import largest_block, positions, whereabouts
from conservai_geo.export.report.blocks import (
    Block,
    Caution,
    Finding,
    Limit,
    Maps,
    Method,
    Part,
    Privacy,
    Section,
    Table,
    Text,
)
from conservai_geo.export.wording import (
    UNKNOWN,
    counted,
    distance,
    figure,
    hectares,
    percent,
    round_hectares,
    term_name,
)
from conservai_geo.pipeline.steps.connectivity.sharing import WITHHELD, is_withheld
from conservai_geo.store.manifest import Record

_MOST_PAIRS, _MOST_PINCH_POINTS, _KEPT_PINCH_POINTS = 100, 10, 100


def lacks_skill(circuit: Record) -> bool:
    """Say whether C comes from a species' map that failed its test, or could not be tested."""
    return "species" in circuit and not circuit["species"]["has_skill"]


def report(atlas: Atlas) -> Iterator[Part]:
    circuit = atlas.manifest["connectivity"]
    if not circuit:
        text = "Connectivity was left out of this study, and is no part of H."
        if atlas.manifest.get("corridors"):
            text = "The corridors are mapped apart from H, which has no term for connectivity."
        if is_withheld(atlas.manifest):
            text = WITHHELD
            yield Privacy(text)
        yield Section("connectivity", "Connectivity", [Text(text)])
        return
    yield from _findings(atlas, circuit)
    yield _section(atlas, circuit)
    if lacks_skill(circuit):
        yield Caution(
            f"The map of {circuit['species']['name']} has shown no skill on data left out, so C, "
            "and its part of H, may say nothing of where that species can move.",
            "Connectivity rests on a map with no skill.",
        )
    basis = "an assumed resistance, not from tracked animals"
    if circuit.get("species") and not circuit["own_resistance"]:
        basis = "the habitat that a species uses, and dispersing animals may cross other land"
    yield Limit(
        f"Connectivity is modelled from {basis}. A fence or road that the inputs do not show is "
        "missed."
    )
    how = "in a moving window" if atlas.table("cores").empty else "for each pair of core areas"
    score = "the current, driven at equal power, divided by that of an ideal landscape"
    # Results that lack this entry were scored by current with cores too.
    if "pinch_points_found" in circuit:
        score = (
            "the square root of a cell's effective resistance to its two best-connected cores in "
            "an ideal landscape, over that in the real one,"
        )
    yield Method(
        f"The landscape is a network of resistors (McRae et al. 2008), solved {how}. C is {score} "
        "and capped at 1. Maps of flow show the current in amperes.",
        "Connectivity",
    )


def _findings(atlas: Atlas, circuit: Record) -> Iterator[Finding]:
    if not (cells := atlas.sample(atlas.find("connectivity"))).size:
        return
    share, heading = float(np.mean(cells < 0.5)), "Nearly all of the land is well connected."
    text = "Poorly connected land is under half as easy to cross as unbroken habitat."
    if share >= 0.01:
        area = share * atlas.manifest["habitat"][atlas.latest]["hectares"]
        heading = f"About {round_hectares(area)} ha ({percent(share)}) are poorly connected."
        # Whichever kind of land is the rarer has a place worth naming.
        kind, test = ("poorly", np.less) if share < 0.5 else ("well", np.greater_equal)
        if block := largest_block(atlas, atlas.find("connectivity"), lambda x: test(x, 0.5)):
            size, place = round_hectares(block.area / 1e4), whereabouts(atlas, block)
            text += f" The largest {kind} connected stretch, about {size} ha, lies {place}."
    if len(pinches := atlas.rows("pinch_points")):
        found = circuit.get("pinch_points_found", {}).get(atlas.latest)
        count = counted(found or len(pinches), "pinch point")
        if found is None and len(pinches) == _KEPT_PINCH_POINTS:
            count = f"at least {count}"
        text += f" Movement between core areas squeezes through {count}."
        if found and found > len(pinches):
            text += f" The maps and tables hold the {len(pinches)} tightest."
    pairs = atlas.rows("core_resistances")
    if len(pairs) and (apart := int((pairs["resistance"] < 0).sum())):
        text += f" No route joins {counted(apart, 'pair')} of core areas."
    yield Finding(text, heading)


def _section(atlas: Atlas, circuit: Record) -> Section:
    between_cores = "cores" in atlas.manifest["tables"]
    reach = (
        "between every two core areas"
        if between_cores
        else f"between each place and the habitat within {distance(circuit['radius_m'])} of it"
    )
    if circuit["own_resistance"]:
        origin = "the study's own resistance map"
    elif species := circuit.get("species"):
        origin = f"the map of {species['name']}, fitted to its {species['evidence']}"
    else:
        origin = term_name(atlas.manifest, circuit["from"])
    if circuit.get("barriers"):
        origin += ", and from the existing barriers that the study gives, such as roads or fences"
    text = (
        f"Movement is modelled as electric current that flows {reach}, over cells of "
        f"{distance(circuit['resolution_m'])}. How hard the ground is to cross comes from "
        f"{origin}. "
    )
    if "pinch_points_found" in circuit:
        text += (
            "Connectivity, C, says how easily an animal gets from one core area to another by way "
            "of a place, compared with unbroken habitat."
        )
    else:
        text += "Connectivity, C, compares that flow with the flow through unbroken habitat."
    if "without_resistance" in circuit:
        text += (
            " Barriers that cannot be crossed at all score 0, and are grey on the resistance map."
        )
    if circuit["keep_first"] and len(atlas.periods) > 1:
        text += f" C is that of {atlas.periods[0]} in every period, so it adds nothing to change."
    others = [
        layer for name in ("resistance", "current", "restoration") if (layer := atlas.find(name))
    ]
    blocks: list[Block] = [
        Text(text),
        Maps([atlas.find("connectivity")], 1),
        Maps(others, max(len(others), 2)),
    ]
    if between_cores:
        blocks += [_pinch_points(atlas), _pairs(atlas)]
    return Section("connectivity", "Connectivity", blocks)


def _pinch_points(atlas: Atlas) -> Table | Text:
    pinches = atlas.rows("pinch_points", atlas.latest).head(_MOST_PINCH_POINTS)
    if pinches.empty:
        return Text("No pinch point was found.")
    rows = [
        [
            str(pinch.rank),
            hectares(pinch.geometry.area / 1e4),
            figure(pinch.current),
            figure(pinch.ideal_current, 2),
            position,
        ]
        for pinch, position in zip(pinches.itertuples(), positions(pinches), strict=True)
    ]
    return Table(
        "The tightest pinch points",
        ["Rank", "Hectares", "Peak current", "In unbroken habitat", "Latitude, longitude"],
        rows,
        "Movement is squeezed together at a pinch point, so a small loss there can cut a link.",
    )


def _pairs(atlas: Atlas) -> Table:
    cases = {atlas.latest: atlas.rows("core_resistances", atlas.latest)}
    if len(atlas.periods) > 1:
        cases = {atlas.periods[0]: atlas.rows("core_resistances", atlas.periods[0]), **cases}
    columns = list(cases.items()) + [
        (f"Scenario “{name}”", atlas.rows("core_resistances", name, "scenario"))
        for name in atlas.manifest["scenarios"]
    ]
    values = [own.set_index(["core_a", "core_b"])["resistance"].to_dict() for _, own in columns]
    pairs = list(values[0])
    rows = [
        [f"{a} – {b}", *(_resistance(own.get((a, b))) for own in values)]
        for a, b in pairs[:_MOST_PAIRS]
    ]
    headers = [
        name if atlas.when(atlas.latest) or name not in cases else "As it is" for name, _ in columns
    ]
    note = "Lower resistance means more routes, or easier ones."
    if len(pairs) > len(rows):
        note += f" tables/core_resistances.csv holds all {len(pairs):,} pairs."
    return Table("Resistance between core areas", ["Pair", *headers], rows, note)


def _resistance(value: float | None) -> str:
    return UNKNOWN if value is None else "no route" if value < 0 else figure(value)
