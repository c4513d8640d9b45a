"""The report on the history: its findings lead, in hectares and places."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from conservai_geo.colours import LOSS
from conservai_geo.export.atlas import Atlas
from conservai_geo.export.places import positions, zone_of
from conservai_geo.export.report.blocks import (
    BeforeAfter,
    Block,
    Chart,
    Charts,
    Limit,
    Maps,
    Method,
    Part,
    Patch,
    Section,
    Table,
    Text,
)
from conservai_geo.export.wording import decimal, hectares, percent
from conservai_geo.habitat.zones import WHOLE_AREA
from conservai_geo.pipeline.steps.history.cells import middle
from conservai_geo.pipeline.steps.history.findings import findings, largest_patches
from conservai_geo.pipeline.steps.history.outputs import BY_PERIOD, TOTALS
from conservai_geo.pipeline.steps.history.tables import LEAST_SHARE_SEEN

_MOST_PATCHES, _MOST_PICTURES, _MOST_ZONE_CHARTS, _MOST_ZONES = 10, 6, 24, 200
_AREAS = {
    "loss_hectares": "Ever lost, ha",
    "recovered_hectares": "Of which recovered",
    "standing_hectares": "Standing but worse, ha",
    "gain_hectares": "Gained, ha",
    "unconfirmed_hectares": "Unconfirmed loss, ha",
}


def report(atlas: Atlas) -> Iterator[Part]:
    if not (history := atlas.manifest.get("history")):
        return
    yield from findings(atlas)
    yield Section("history", "Loss and recovery through time", [*_losses(atlas), *_trends(atlas)])
    yield Limit(
        "Lost land is land whose own cover scored clearly lower. The cause may be felling, "
        "building, fire, flood, harvest or dieback. Recovered land scores as it did before, which "
        "grass or young growth can do within a year. It does not mean that the forest is back."
    )
    if len(history["seasons"]) > 1:
        yield Limit(
            "Each period is compared with the same time of year. So a loss in the first year is "
            "dated to the second, and a late spring or a long drought can still look like loss."
        )
    yield Method(
        "Each cell is compared with the mean of its first three periods, on the part of H that "
        "comes from its own cover. Connectivity, biodiversity and distances are left out of that. "
        "A period's general shift is taken off, and the threshold rises with the number of "
        "periods. A fall is dated to its first clear view, once later views confirm it. Trends are "
        "least-squares lines through H, with a level for each season. Their intervals take the "
        "periods as independent, so they are too narrow where good or bad years come in runs.",
        "History",
    )


def _losses(atlas: Atlas) -> Iterator[Block]:
    history, find = atlas.manifest["history"], partial(atlas.find, scope="history")
    yield Text(
        "Gaps can green over within a year, so this section follows the land through every period. "
        "Land counts once, in the period that first showed its loss. Lost land that grows back is "
        "recovery, and is never counted as gain."
    )
    if history["loss_hectares"]:
        patches = largest_patches(atlas, _MOST_PATCHES)
        yield Maps([find("first_loss")], 1)
        yield Charts([_loss_chart(atlas, WHOLE_AREA, "Land first lost in each period")], columns=1)
        yield _period_table(atlas)
        yield _patch_table(atlas, patches)
        yield _pictures(atlas, patches[:_MOST_PICTURES])
    if any(history[key] for key in _AREAS):
        yield Maps([find("status")], 1)
    yield _totals_table(atlas)


def _rows(atlas: Atlas, zone: str) -> tuple[pd.DataFrame, list[Any]]:
    """Return a zone's periods, and their places on a chart: their names, or dates if many."""
    rows = atlas.table(BY_PERIOD.name)
    rows = rows[rows["zone"] == zone]
    if len(rows) <= 12 and rows["period"].str.len().max() <= 10:
        return rows, list(rows["period"])
    return rows, [middle(atlas.manifest["periods"][name]) for name in rows["period"]]


def _loss_chart(atlas: Atlas, zone: str, title: str) -> Chart:
    rows, x = _rows(atlas, zone)
    return Chart(title, x, rows["loss_hectares"], y_label="hectares", bars=True, colour=LOSS)


def _mean_chart(atlas: Atlas, zone: str, title: str) -> Chart:
    rows, _ = _rows(atlas, zone)
    days = [middle(atlas.manifest["periods"][name]) for name in rows["period"]]
    means = rows["mean_habitat"].astype(float)
    # An axis of at least 0.2 keeps a wobble from looking like a collapse.
    top = min(1, np.nan_to_num(means.min()) + 0.2)
    return Chart(title, days, means, top=top, y_label="mean score", from_zero=False)


def _period_table(atlas: Atlas) -> Table:
    rows, _ = _rows(atlas, WHOLE_AREA)
    rows = rows.assign(so_far=rows["loss_hectares"].cumsum())[1:]
    is_long = len(rows) > 24
    cells = [
        [row.period, *map(hectares, (row.loss_hectares, row.so_far, row.seen_hectares))]
        for row in rows.itertuples()
        if row.loss_hectares or not is_long
    ]
    headers = ["Period", "First lost, ha", "Lost so far, ha", "Seen, ha"]
    return Table("Loss by period", headers, cells, "Only periods with loss." if is_long else "")


def _patch_table(atlas: Atlas, patches: pd.DataFrame) -> Table:
    zoned = "zones" in atlas.manifest["tables"]
    rows = [
        [
            patch.first_loss,
            *([zone_of(atlas, patch.geometry) or "–"] if zoned else []),
            hectares(patch.hectares),
            percent(patch.recovered_hectares / patch.hectares),
            position,
        ]
        for patch, position in zip(patches.itertuples(), positions(patches), strict=True)
    ]
    names = ["First lost", "Zone"] if zoned else ["First lost"]
    headers = [*names, "Hectares", "Recovered", "Latitude, longitude"]
    note = f"There are {atlas.manifest['history']['loss_patches']:,} in all, in study.gpkg."
    return Table("The largest patches of loss", headers, rows, note, len(names))


def _pictures(atlas: Atlas, patches: pd.DataFrame) -> BeforeAfter:
    """Show each patch in the period of its loss, and in the one before that of the same season."""
    seasons = atlas.manifest["history"]["seasons"]
    earlier = {after: before for own in seasons for before, after in pairwise(own)}
    return BeforeAfter(
        [
            Patch(
                patch.geometry,
                earlier[patch.first_loss],
                patch.first_loss,
                f"{hectares(patch.hectares)} ha lost in {patch.first_loss}, at {position}",
            )
            for patch, position in zip(patches.itertuples(), positions(patches), strict=True)
        ]
    )


def _zones(atlas: Atlas, most: int) -> tuple[pd.DataFrame, str]:
    """Return the totals of the zones with most loss, and a note if there are more."""
    zones = atlas.table(TOTALS.name)[1:].sort_values(
        "loss_hectares", ascending=False, kind="stable"
    )
    note = f"These {most} of {len(zones):,} zones lost most. All are in study.gpkg."
    return zones[:most], note if len(zones) > most else ""


def _totals_table(atlas: Atlas) -> Table:
    zones, note = _zones(atlas, _MOST_ZONES)
    table = pd.concat([atlas.table(TOTALS.name)[:1], zones])
    shown = [key for key in _AREAS if key == "loss_hectares" or table[key].any()]
    rows = [
        [row["zone"], *(hectares(row[key]) for key in shown), _trend(row)]
        for _, row in table.iterrows()
    ]
    headers = ["Area", *(_AREAS[key] for key in shown), "Trend of the score a year (95% interval)"]
    return Table("All periods together", headers, rows, note)


def _trend(row: pd.Series) -> str:
    slope, low, high = (decimal(row[f"trend{x}"], 3, signed=True) for x in ("", "_low", "_high"))
    return f"{slope} ({low} to {high})" if pd.notna(row["trend"]) else slope


def _trends(atlas: Atlas) -> Iterator[Block]:
    text = (
        "A trend whose interval includes zero may be chance. Small patches of loss hardly move the "
        "mean, and weather moves it from one period to the next."
    )
    yield Text(text, "The trend")
    gaps = ""
    if atlas.table(BY_PERIOD.name)["mean_habitat"].isna().any():
        gaps = f"A period is left out if under {LEAST_SHARE_SEEN:.0%} of the land was seen."
    yield Charts([_mean_chart(atlas, WHOLE_AREA, "The whole area's score")], gaps, columns=1)
    maps = [atlas.find(name, scope="history") for name in ("trend", "trend_se")]
    if atlas.sample(maps[0]).size:
        yield Maps(maps, note="A single clearing is a step, and so has a very uncertain trend.")
    zones, note = _zones(atlas, _MOST_ZONE_CHARTS)
    charts = []
    for zone in zones["zone"]:
        charts += [
            _mean_chart(atlas, zone, f"{zone}: score"),
            _loss_chart(atlas, zone, f"{zone}: loss"),
        ]
    if charts:
        yield Text("Each chart has its own axis.", "Zone by zone")
        yield Charts(charts, note)
