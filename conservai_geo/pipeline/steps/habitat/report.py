"""The report on H: its maps, and its hectares."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from conservai_geo.colours import NO_DATA
from conservai_geo.export.atlas import Atlas, Layer
from conservai_geo.export.report.blocks import (
    Bar,
    Block,
    Caution,
    Limit,
    Maps,
    Method,
    Part,
    Section,
    Table,
    Text,
)
from conservai_geo.export.wording import (
    capital,
    decimal,
    distance,
    hectares,
    listed,
    percent,
    term_name,
)
from conservai_geo.habitat import zones as zonal
from conservai_geo.pipeline.steps.habitat import ranges
from conservai_geo.pipeline.steps.habitat.findings import findings
from conservai_geo.store.manifest import Manifest

_MOST_ZONES, _MOST_PERIOD_MAPS = 1000, 36


def report(atlas: Atlas) -> Iterator[Part]:
    for part in (findings, _uncertainty, _gaps):
        yield from part(atlas)
    yield from (_habitat_section(atlas), _hectares_section(atlas))
    yield from ranges.report(atlas)
    yield Limit(
        "H is an index for comparing places and periods within this study. It does not count "
        "animals, and cannot be compared with a study that has other terms, scales or weights."
    )
    covered = "the weights and B" if atlas.manifest["biodiversity"] else "the weights"
    yield Limit(f"The mapped uncertainty covers {covered} only, so the true uncertainty is larger.")
    grid = atlas.manifest["grid"]
    yield Method(
        "H = Σ weight × score, where a term's score is (value − low) / (high − low), held between "
        "0 and 1. The scales are the same in every period. A cell that lacks any weighted term has "
        f"no H. The grid is {grid['crs_name']}, with {grid['shape'][1]:,} by {grid['shape'][0]:,} "
        f"cells of {distance(grid['resolution_m'])}.",
        "Habitat index",
    )


def has_uncertainty(manifest: Manifest) -> bool:
    """With one declared term, `habitat_sd` is 0, which a map would pass off as certainty."""
    weighted = {name for name, term in manifest["terms"].items() if term["weight"]}
    return len(weighted) > 1 or "biodiversity" in weighted or "learning" in manifest


def _uncertainty(atlas: Atlas) -> Iterator[Caution]:
    if not (cells := atlas.sample(atlas.find("habitat_sd"))).size or cells.max() < 0.005:
        return
    term = atlas.manifest["terms"].get("biodiversity")
    sources = "the weights and the wildlife map" if term and term["weight"] else "the weights"
    typical = max(float(np.median(cells)), 0.01)
    yield Caution(
        f"That is one standard deviation, from {sources} alone. Errors in the other inputs come "
        "on top of it.",
        f"A typical score is uncertain by about ±{decimal(typical)}.",
    )


def _gaps(atlas: Atlas) -> Iterator[Caution]:
    shares = {}
    for period, totals in atlas.manifest["habitat"].items():
        shares[period] = 1 - totals["hectares"] / sum(totals["hectares_by_class"].values())
    worst = max(shares, key=shares.__getitem__)
    if shares[worst] >= 0.01:
        when = f" in {worst}" if len(shares) > 1 else ""
        cause = "Cloud, or a gap in another input,"
        if not atlas.manifest["periods"][worst]["scenes"]:
            cause = "A gap in an input"
        yield Caution(
            f"{cause} leaves it grey on the maps.",
            f"{capital(percent(shares[worst]))} of the area has no score{when}.",
        )


def period_by_period(
    atlas: Atlas, find: Callable[[str], Layer | None], text: str = ""
) -> list[Block]:
    periods = atlas.periods[-_MOST_PERIOD_MAPS:]
    if periods != atlas.periods:
        text = f"{text} These are the last {len(periods)}.".strip()
    maps = Maps([*map(find, periods)], 2 if len(periods) in (2, 4) else 3)
    return [Text(text, "Period by period"), maps] if periods[1:] else []


def _habitat_section(atlas: Atlas) -> Section:
    manifest = atlas.manifest
    weighted = [name for name, term in manifest["terms"].items() if term["weight"]]
    features = [name for name in weighted if name not in ("biodiversity", "connectivity")]
    blocks: list[Block] = [
        Text(
            "The habitat index, H, scores each cell of the map from 0 (poor) to 1 (good). Here it "
            "rests on "
            f"{listed(term_name(manifest, name) for name in weighted)}."
        ),
        Maps([atlas.find("habitat")], 1),
    ]
    same = "A colour means the same score in every period."
    blocks += period_by_period(atlas, partial(atlas.find, "habitat"), same)
    names, sentences = (
        features,
        ["On a feature's map, darker colours score higher."] if features else [],
    )
    if has_uncertainty(manifest):
        wildlife = ", or where the wildlife map is least sure" if "biodiversity" in weighted else ""
        text = (
            f"Darker purple marks where the score depends most on the choice of weights{wildlife}."
        )
        names, sentences = ["habitat_sd", *names], [text, *sentences]
    if names:
        maps = Maps([atlas.find(name) for name in names], 3 if names[4:] or len(names) == 3 else 2)
        blocks += [Text(" ".join(sentences), "What lies behind the score"), maps]
    return Section("habitat", "Habitat", blocks)


def _hectares_section(atlas: Atlas) -> Section:
    rows = [
        [period, *by_class(atlas, totals["hectares_by_class"], totals["mean"])]
        for period, totals in atlas.manifest["habitat"].items()
    ]
    blocks: list[Block] = [class_table(atlas, "The whole area, in hectares", "Period", rows)]
    if "zones" in atlas.manifest["tables"]:
        blocks.append(_zone_table(atlas))
    return Section(
        "hectares", "Hectares by zone and class" if blocks[1:] else "Hectares by class", blocks
    )


def _zone_means(atlas: Atlas, period: str) -> pd.Series:
    """Return each zone's mean H, which is NaN where it has no scored cell."""
    rows = atlas.rows("hectares", period)
    scored = rows["hectares"].where(rows["habitat_class"] != zonal.NO_DATA, 0)
    sums = pd.DataFrame({"area": scored, "score": scored * rows["mean_habitat"]})
    sums = sums.groupby(rows["zone"], sort=False).sum()
    return (sums["score"] / sums["area"].where(sums["area"] > 0)).drop(zonal.WHOLE_AREA)


def _zone_table(atlas: Atlas) -> Table:
    now, before = (_zone_means(atlas, period) for period in (atlas.latest, atlas.periods[0]))
    areas = atlas.rows("hectares", atlas.latest).groupby(["zone", "habitat_class"])["hectares"]
    by_zone = areas.sum().unstack().to_dict("index")
    zones = now.index
    rows = [[str(zone), *by_class(atlas, by_zone[zone], now[zone])] for zone in zones[:_MOST_ZONES]]
    moved = []
    if len(atlas.periods) > 1:
        moved = [f"Since {atlas.periods[0]}"]
        for row, change in zip(rows, now - before, strict=False):
            row.append(decimal(change, signed=True))
    note = "tables/hectares.csv holds every zone in every period and scenario."
    if len(zones) > len(rows):
        note = f"These are the first {_MOST_ZONES:,} of {len(zones):,} zones. {note}"
    when = f" in {atlas.latest}" if atlas.when(atlas.latest) else ""
    return class_table(atlas, f"Each zone{when}, in hectares", "Zone", rows, moved, note)


def _class_colours(atlas: Atlas) -> dict[str, str]:
    legend, classes = atlas.legend(atlas.select("habitat")[0]), atlas.manifest["classes"]
    middles = [(low + high) / 2 for low, high in pairwise([0, *classes["breaks"], 1])]
    colours = dict(zip(classes["names"], map(legend.colour, middles), strict=True))
    gaps = any(
        own["hectares_by_class"][zonal.NO_DATA] for own in atlas.manifest["habitat"].values()
    )
    return colours | ({zonal.NO_DATA: NO_DATA} if gaps else {})


def by_class(atlas: Atlas, areas: dict[str, float], mean: float | None) -> list[str | Bar]:
    colours, whole = _class_colours(atlas), sum(areas.values())
    bar = Bar([(colour, areas[name] / whole) for name, colour in colours.items() if areas[name]])
    return [bar, *(hectares(areas[name]) for name in colours), decimal(mean)]


def class_table(
    atlas: Atlas, caption: str, first: str, rows: list[Any], more: Any = (), note: str = ""
) -> Table:
    colours = _class_colours(atlas)
    names = [capital(name).replace(" to ", "–") for name in colours]
    headers = [first, "Share by class of H", *names, "Mean H", *more]
    return Table(caption, headers, rows, note, 2, ["", "", *colours.values()])
