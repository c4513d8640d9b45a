"""The report on priorities: the recommendation, what it achieves, and how sure it is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.places import positions, whereabouts
from conservai_geo.export.report.blocks import (
    Bar,
    Block,
    Caution,
    Chart,
    Charts,
    Finding,
    Limit,
    Maps,
    Method,
    Part,
    Section,
    Table,
    Text,
)
from conservai_geo.export.wording import counted, distance, figure, hectares, named, percent
from conservai_geo.pipeline.steps.priorities import outputs
from conservai_geo.pipeline.steps.priorities.cautions import (
    FIRM,
    cautions,
    gap_text,
    has_cost,
    meets_all,
    proof,
    share_kept,
    share_text,
    unmapped,
)
from conservai_geo.pipeline.steps.priorities.station_report import station_parts
from conservai_geo.store.manifest import Manifest, Record

_MOST_ROWS, _MOST_SERVED = 60, 3


def summary(manifest: Manifest) -> Iterator[str]:
    record = manifest.get("priorities", {})
    if "gap" in record:
        yield (
            f"Priorities: {hectares(record['hectares'])} ha in {counted(record['sites'], 'site')}, "
            f"{record['targets_met']:,} of {counted(record['targets'], 'target')} met, "
            f"gap to the best possible at most {gap_text(record)}."
        )
    if "stations" in record:
        yield f"New stations: {record['stations']:,}, in tables/{outputs.STATIONS}.gpx."


def report(atlas: Atlas) -> Iterator[Part]:
    record = atlas.manifest.get("priorities", {})
    if record and "published" in atlas.manifest:
        yield from _public(atlas, record)
    if "gap" in record:
        yield from _plan(atlas, record, atlas.manifest["study"]["priorities"])
    if "stations" in record:
        yield from station_parts(atlas, record, atlas.manifest["study"]["priorities"])


def _plan(atlas: Atlas, record: Record, settings: Record) -> Iterator[Part]:
    features = atlas.table(outputs.FEATURES)
    labels = dict(zip(features["feature"], features["label"], strict=True))
    sites, advice = atlas.table(outputs.SITES), _recommendation(record)
    outcome = _outcome(record, features)
    yield Finding(f"{_first_site(atlas, sites)} {outcome}".strip(), advice)
    yield from cautions(record, settings, features, sites)
    yield from unmapped(atlas.manifest, features)
    opening = [advice, outcome, _budget(record, settings)]
    if len(sites) and has_cost(settings):
        opening.append(f"The new land costs {figure(sites['cost'].sum())}.")
    if len(sites) > 1:
        first = sites.iloc[0]
        served = _served(first["species"], labels)
        opening.append(f"Start with site 1, of {hectares(first['hectares'])} ha, for {served}.")
    blocks: list[Block] = [Text(" ".join(opening)), Maps([atlas.find(outputs.PLAN)], 1)]
    if len(sites):
        blocks.append(_site_table(sites, labels, record, has_cost=has_cost(settings)))
    blocks += [*_features(features), *_curve(atlas, record, settings)]
    yield Section(
        "priorities", "Where to protect", [*blocks, *_certainty(atlas, record, settings, sites)]
    )
    yield Limit(
        "The plan knows only the maps, the costs and the boundaries that it was given. It knows "
        "nothing of threats, tenure or people's rights, nor whether a site is large enough to keep "
        "a population. It is a start for discussion, and each site needs a visit."
    )
    yield Method(_method(record, settings), "Priorities")


def _recommendation(record: Record) -> str:
    if not record["sites"]:
        if meets_all(record):
            return "No more land is needed: what is protected already meets every target."
        return "No land is recommended: the search found none that is worth its cost and boundary."
    share = percent(record["hectares"] / record["area_hectares"])
    more = "more " if record["protected_hectares"] else ""
    sites = counted(record["sites"], f"{more}site")
    return f"Protect {sites}: {hectares(record['hectares'])} ha, or {share} of the area."


def _first_site(atlas: Atlas, sites: pd.DataFrame) -> str:
    if sites.empty:
        return ""
    first = sites.iloc[0]
    which = f"The most important, of {hectares(first['hectares'])} ha," if len(sites) > 1 else "It"
    return f"{which} lies {whereabouts(atlas, first.geometry)} ({positions(sites[:1])[0]})."


def _outcome(record: Record, features: pd.DataFrame) -> str:
    count, met = record["targets"], record["targets_met"]
    kind = "species" if (features["kind"] == "species").all() else "features"
    low, high = (percent(share) for share in features["after"].agg(["min", "max"]))
    held = low if low == high else f"{low} to {high}"
    if count == 1:
        target = f"{'meets' if met else 'falls short of'} the target"
        name, wanted = features["label"][0], percent(features["target"][0])
        return f"The plan holds {held} of the total for {name}, which {target} of {wanted}."
    text = f"The plan holds {held} of the habitat of each of {count:,} {kind}, and meets "
    size = f" of {share_text(features['target'][0])}" if features["target"].nunique() == 1 else ""
    if met == count:
        return f"{text}every target{size}."
    text += f"{met:,} of the {count:,} targets{size}." if met else f"none of their targets{size}."
    if met:
        missed = list(features.loc[~features["met"], "label"])
        text += f" It falls short for {named(missed, _MOST_SERVED)}."
    return f"{text} On average it goes {percent(record['progress'])} of the way to the targets."


def _budget(record: Record, settings: Record) -> str:
    whole = "the total cost" if has_cost(settings) else "the area"
    text = "No budget was set, so the search was for the least that meets the targets."
    if "budget" in settings:
        text = f"The budget is {share_text(settings['budget'])} of {whole}."
    spent = f"takes {share_text(record['cost_share'])} of {whole}."
    if record["protected_hectares"]:
        return f"{text} With the land that is already protected, the plan {spent}"
    return f"{text} The plan {spent}" if has_cost(settings) else text


def _served(names: str, labels: Mapping[str, str]) -> str:
    served = [labels.get(name, name) for name in names.split(outputs.SEPARATOR) if name]
    return named(served, _MOST_SERVED) if served else "a shorter boundary"


def _site_table(
    sites: pd.DataFrame, labels: Mapping[str, str], record: Record, *, has_cost: bool
) -> Table:
    shown = sites[:_MOST_ROWS]
    columns: dict[str, Sequence[str]] = {
        "Site": shown["site"].astype(str),
        "Best for": [_served(names, labels) for names in shown["species"]],
        "Latitude, longitude": positions(shown),
        "Hectares": shown["hectares"].map(hectares),
    }
    if has_cost:
        columns["Cost"] = shown["cost"].map(figure)
    columns["Adds to the targets"] = shown["gain"].map(percent)
    if record["draws"]:
        columns["How often chosen"] = shown["frequency"].map(percent)
    note = "Each site is the one that adds most to those above it."
    if len(sites) > len(shown):
        note += f" The table {outputs.SITES} lists all {len(sites):,}."
    rows = list(zip(*columns.values(), strict=True))
    return Table("The sites, in order of importance", list(columns), rows, note, names=3)


def _features(features: pd.DataFrame) -> Iterator[Block]:
    blocked = features["available"] < features["target"] * (1 - 1e-6)
    sentences = [
        f"{reason}: {named(list(features.loc[which, 'label']), _MOST_ROWS)}."
        for which, reason in (
            (~features["met"] & ~blocked, "The plan falls short of the targets for"),
            (blocked, "So much land is unavailable that no plan could meet the targets for"),
        )
        if which.any()
    ]
    yield Text(" ".join(sentences) or "Every target is met.", "What the plan would hold")
    reached = features[["before", "after"]].div(features["target"], axis=0).clip(upper=1)
    rows: list[Sequence[str | Bar]] = [
        [
            row["label"] + ("" if row["has_skill"] else " (no skill shown)"),
            Bar([(outputs.PROTECTED, before), (outputs.RECOMMENDED, after - before)]),
            *(share_text(row[column]) for column in ("before", "after", "target")),
            "yes" if row["met"] else "no",
        ]
        for (_, row), (before, after) in zip(features.iterrows(), reached.values, strict=True)
    ]
    yield Table(
        "The share of each feature that is protected",
        ["Feature", "Way to the target", "Now", "With the plan", "Target", "Met"],
        [rows[number] for number in reached["after"].argsort(kind="stable")],
        "A share is of the sum of the feature's map over the study area, so good habitat counts "
        "for more than poor.",
        names=2,
    )


def _curve(atlas: Atlas, record: Record, settings: Record) -> Iterator[Block]:
    curve, whole = atlas.table(outputs.BUDGETS), "total cost" if has_cost(settings) else "area"
    if len(curve) < 2:
        return
    larger = curve[curve["cost_share"] > record["cost_share"] + 1e-9]
    text = "Smaller budgets keep the best of this plan."
    if len(larger):
        best, met = larger.iloc[-1], "meet every target"
        if best["targets_met"] < record["targets"]:
            met = f"go {percent(best['progress'])} of the way to the targets"
        text = (
            f"Enlarged to {share_text(best['cost_share'])} of the {whole}, this plan would "
            f"{met}. {text}"
        )
    yield Text(text, "What another budget would buy")
    x, label = 100 * curve["cost_share"], f"% of the {whole} protected"
    here = 100 * record["cost_share"]
    yield Charts(
        [
            Chart(title, x, scale * curve[key], label, top, marked=(here, own, "this plan"))
            for title, key, scale, top in (
                ("Average way to the targets, %", "progress", 100, 100),
                ("Targets met", "targets_met", 1, record["targets"]),
            )
            for own in [scale * record[key]]
        ],
        columns=2,
    )


def _certainty(
    atlas: Atlas, record: Record, settings: Record, sites: pd.DataFrame
) -> Iterator[Block]:
    text = proof(record, settings)
    if not (record["draws"] and len(sites)):
        yield Text(f"{text} The plan was not tested against errors in the maps.", "How sure is it?")
        return
    firm = [str(site) for site in sites.loc[sites["frequency"] >= FIRM, "site"]]
    text += (
        f" The maps are uncertain, so the plan was made again on {counted(record['draws'], 'draw')}"
        f" of them. On average those plans keep {percent(share_kept(sites))} of this land. "
    )
    if firm:
        text += (
            f"The firmest {'choices are sites' if firm[1:] else 'choice is site'} {named(firm)}."
        )
    else:
        text += "No site is a firm choice as a whole."
    yield Text(text, "How sure is it?")
    note = (
        "Dark land is chosen whichever way the maps err. Paler land can be swapped for other land."
    )
    yield Maps([atlas.find(outputs.FREQUENCY)], 1, note)


def _method(record: Record, settings: Record) -> str:
    units = f"squares of {distance(record['unit_m'])}" if record["unit_m"] else "parcels"
    goal = "the cost of meeting every target"
    if "budget" in settings:
        goal = "the sum of each feature's shortfall, as a share of its target, within the budget"
    return (
        f"The plan is chosen among {record['units']:,} {units}, as in prioritizr and Marxan. It "
        f"minimises {goal}, plus a penalty on its boundary (compactness "
        f"{settings['compactness']:g}). It scores {figure(record['objective'], 4)}, and it is "
        f"proven that none can score under {figure(record['bound'], 4)}. A draw of a map adds its "
        "standard deviation times a smooth random field."
    )


def _public(atlas: Atlas, record: Record) -> Iterator[Part]:
    sites = atlas.table(outputs.SITES)
    advice = f"Protect {counted(len(sites), 'site')}: {hectares(record['hectares'])} ha."
    degrees = atlas.manifest["published"]["grid_degrees"]
    text = f"Their outlines are widened here to a grid of {degrees:g}°."
    yield Finding(text, advice)
    if not record["has_skill"]:
        yield Caution("Ask the study's authors.", "The plan uses maps that have shown no skill.")
    rows = [
        [str(site.site), _served(site.species, {}), hectares(site.hectares)]
        for site in sites[:_MOST_ROWS].itertuples()
    ]
    table = Table(
        "The sites, in order of importance", ["Site", "Best for", "Hectares"], rows, "", 2
    )
    blocks: list[Block] = [Text(f"{advice} {text}"), Maps([atlas.find(outputs.PLAN)], 1), table]
    yield Section("priorities", "Where to protect", blocks)
