"""The report on corridors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import inf

import pandas as pd

from conservai_geo.export.atlas import TOP, Atlas, Layer
from conservai_geo.export.places import positions, whereabouts
from conservai_geo.export.report.blocks import (
    Block,
    Caution,
    Finding,
    Limit,
    Maps,
    Method,
    Part,
    Section,
    Text,
)
from conservai_geo.export.wording import (
    capital,
    counted,
    distance,
    figure,
    hectares,
    listed,
    percent,
)
from conservai_geo.pipeline.steps.corridors import outputs
from conservai_geo.pipeline.steps.corridors.outputs import layer_name, spoken
from conservai_geo.pipeline.steps.corridors.tables import (
    cores_table,
    gain_text,
    links_table,
    pinch_points_table,
    site_blocks,
    totals_table,
)
from conservai_geo.pipeline.steps.scenarios.networks import (
    area_change,
    both_cores,
    link_change,
)
from conservai_geo.store.manifest import Manifest, Record

# A site that gains this share of what the best does is as good, given the assumptions.
_AS_GOOD = 0.9


def summary(manifest: Manifest) -> Iterator[str]:
    for animal, record in manifest.get("corridors", {}).items():
        now = record["periods"][list(manifest["periods"])[-1]]
        yield (
            f"Corridors, {animal}: {counted(now['cores'], 'core')}, "
            f"{counted(now['corridors'], 'corridor')}, "
            f"{hectares(now['connected_hectares'])} ha of connected area"
        )
        if best := record.get("best_crossing"):
            place = f"{best['latitude']:.4f}, {best['longitude']:.4f}"
            gain = gain_text(best["gain_hectares"])
            yield f"  Best crossing: at {place}, which would add {gain} ha"


def report(atlas: Atlas) -> Iterator[Part]:
    if not (animals := atlas.manifest.get("corridors")):
        return
    blocks: list[Block] = [
        Text(
            "A corridor is the band of land through which a way between two core areas costs "
            "little more than the cheapest one. Its inner part is the easiest. It is not a route "
            "that animals are known to take. Cost is metres times resistance. The connected area "
            "is the size of one unbroken core that would serve as well as the whole network."
        ),
        totals_table(atlas, animals),
    ]
    for animal, record in animals.items():
        yield from _best_crossing(atlas, animal, record)
        yield _finding(atlas, animal, record)
        blocks += _animal_blocks(atlas, animal, record)
        if names := record["maps_without_skill"]:
            yield Caution(
                f"The map of {listed(names)} has shown no skill on data left out.",
                f"The corridors for {spoken(animal)} may be wrong.",
            )
    if agreement := atlas.find(outputs.AGREEMENT):
        text = "Land in the corridors of several animals serves them all at once."
        blocks += [Text(text, "Where corridors agree"), Maps([agreement], 1)]
    if area := atlas.manifest.get("corridor_agreement"):
        yield Finding(
            f"That is {percent(area['several_hectares'] / (area['any_hectares'] or 1))} of the "
            f"{hectares(area['any_hectares'])} ha that lie in any.",
            f"{hectares(area['several_hectares'])} ha lie in the corridors of several animals.",
        )
    yield Section("corridors", "Corridors", blocks)
    yield Caution(
        "Other values can change the ranks of links and sites. Try some before you decide, and "
        "trust what stays the same.",
        "The corridors rest on an assumed resistance and dispersal distance.",
    )
    yield Limit(
        "Animals do not know the cheapest way, so check the corridors on the ground. A site's gain "
        "says nothing of its cost, its owner or whether it can be built on."
    )
    yield Method(
        "Neighbouring cores are linked by least cost. A link's probability halves with each "
        "dispersal distance, and importance is the share of the probability of connectivity, PC, "
        "that is lost without a core or a link (Saura and Rubio 2010). Flow is current passed "
        "through each corridor. Barriers and crossings are screened after McRae et al. (2012), "
        "and each gain is found by solving again.",
        "Corridors",
    )


def _rows(atlas: Atlas, table: str, animal: str) -> pd.DataFrame:
    rows = atlas.rows(table)
    return rows[rows["animal"] == animal] if len(rows) else rows


def _finding(atlas: Atlas, animal: str, record: Record) -> Finding:
    now, who = record["periods"][atlas.latest], f"For {spoken(animal)}"
    if now["cores"] < 2:
        return Finding(
            "There is nothing to link.", f"{who}, the area has {counted(now['cores'], 'core')}."
        )
    sentences = [
        f"The cores hold {hectares(now['core_hectares'])} ha, and serve as well as one block of "
        f"{hectares(now['connected_hectares'])} ha would: their connected area."
    ]
    if change := record.get("change"):
        sentences.append(
            f"From {atlas.periods[0]} to {atlas.latest} it went {area_change(change)}."
        )
    links, linked = _rows(atlas, outputs.LINKS, animal), set()
    if len(links):
        near = links[links["cost_distance"] <= record["max_cost"]]
        linked = {*near["core_a"], *near["core_b"]}
    if alone := now["cores"] - len(linked):
        sentences.append(f"{counted(alone, 'core has', 'cores have')} no other in reach.")
    if len(links) and links["importance"].iloc[0] >= 0.1:
        sentences.append(f"The link that matters most joins {both_cores(links.iloc[0])}.")
    if len(sites := _rows(atlas, outputs.BARRIERS, animal)):
        sentences.append(
            f"The best barrier to remove is {_first_place(atlas, sites)}: that would add "
            f"{gain_text(sites['gain_hectares'].iloc[0])} ha of connected area."
        )
    cores, corridors = counted(now["cores"], "core area"), counted(now["corridors"], "corridor")
    return Finding(" ".join(sentences), f"{who}, {cores} have {corridors} between them.")


def _best_crossing(atlas: Atlas, animal: str, record: Record) -> Iterator[Finding]:
    sites = _rows(atlas, outputs.CROSSINGS, animal).head(TOP)
    if sites.empty:
        return
    best, others = sites.iloc[0], sites[1:]
    link = {"before": best["cost_before"] if best["cost_before"] < inf else None}
    link |= {"after": best["cost_after"], "core_a": best["core_a"], "core_b": best["core_b"]}
    sentences = [
        f"It is site 1, {_first_place(atlas, sites)}.",
        f"With it, {link_change(link, record['dispersal'])}",
    ]
    same_link = (others["core_a"] == best["core_a"]) & (others["core_b"] == best["core_b"])
    as_good = others[same_link & (others["gain_hectares"] >= _AS_GOOD * best["gain_hectares"])]
    if len(as_good):
        numbers = " or ".join(map(str, as_good["rank"]))
        sentences.append(f"Site {numbers} would do nearly as well in its place.")
    if len(elsewhere := others[~same_link]):
        second = elsewhere.iloc[0]
        sentences.append(
            f"The best on another link is site {second['rank']}, between {both_cores(second)}, "
            f"which would add {gain_text(second['gain_hectares'])} ha."
        )
    yield Finding(
        " ".join(sentences),
        f"For {spoken(animal)}, the best road crossing would add "
        f"{gain_text(best['gain_hectares'])} ha of connected area.",
    )


def _first_place(atlas: Atlas, sites: pd.DataFrame) -> str:
    best = sites.iloc[0]
    place = f"{whereabouts(atlas, best.geometry)} ({positions(sites[:1])[0]})"
    return f"{place}, between {both_cores(best)}"


def _animal_blocks(atlas: Atlas, animal: str, record: Record) -> Iterator[Block]:
    corridors, flow = (atlas.find(layer_name(animal, kind)) for kind in ("corridors", "flow"))
    yield Text(_settings(record), capital(spoken(animal)))
    yield Maps([_shown(corridors, None, outputs.CORES)], 1, "Labels name the cores.")
    yield cores_table(_rows(atlas, outputs.CORES, animal).head(TOP))
    yield links_table(_rows(atlas, outputs.LINKS, animal).head(TOP))
    if len(pinches := _rows(atlas, outputs.PINCH_POINTS, animal)):
        yield Maps([flow], 1)
        yield pinch_points_table(atlas, pinches.head(TOP))
    elif record["periods"][atlas.latest]["corridors"]:
        yield Maps([flow], 1, "No corridor has a pinch point.")
    if length := record["crossing_length_m"]:
        shown = _shown(corridors, "Road crossings", outputs.ROADS, outputs.CROSSINGS)
        work = f"a crossing of up to {distance(max(length, 3 * record['resolution_m']))}"
        sites = _rows(atlas, outputs.CROSSINGS, animal)
        yield from site_blocks(atlas, sites, record["dispersal"], shown, "crossing sites", work)
    across = max(2 * record["barrier_radius_m"], 3 * record["resolution_m"])
    work = f"fully restoring a circle {distance(across)} across"
    shown = _shown(corridors, "Barriers to remove", outputs.BARRIERS)
    sites = _rows(atlas, outputs.BARRIERS, animal)
    yield from site_blocks(atlas, sites, record["dispersal"], shown, "barriers to remove", work)


def _settings(record: Record) -> str:
    text = "The cores are those of the study's file."
    if rule := record["cores"]:
        edge = f", less an edge of {distance(rule['edge'])}" if rule["edge"] else ""
        text = (
            f"The cores are blocks of at least {figure(rule['min_hectares'])} ha where "
            f"{spoken(rule['from'])} scores {figure(rule['min_score'])} or more{edge}."
        )
    guess = "" if record["dispersal_given"] else ", which is only the median link's cost"
    text += (
        f" Half of the animals that disperse are taken to get beyond a cost of "
        f"{figure(record['dispersal'])}{guess}. A link that costs up to "
        f"{figure(record['max_cost'])} is in reach, and its corridor holds the ways that cost at "
        f"most {figure(record['cutoff'])} more."
    )
    if (change := record.get("change")) and change["largest"]:
        largest = link_change(change["largest"], record["dispersal"])
        text += f" From the first period to the last, {largest}"
    return text


def _shown(layer: Layer | None, title: str | None, *overlays: str) -> Layer | None:
    """Put other shapes over a layer, so that a map has one set of numbers."""
    if layer is None:
        return None
    title = f"{title}: {spoken(layer.spec.subject)}" if title else layer.spec.title
    return replace(layer, spec=replace(layer.spec, title=title, overlays=overlays))
