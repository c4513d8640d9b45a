"""The report's part on where to put new cameras."""

from __future__ import annotations

from collections.abc import Iterator

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import (
    Block,
    Maps,
    Method,
    Part,
    Section,
    Table,
    Text,
)
from conservai_geo.export.wording import counted, distance
from conservai_geo.pipeline.steps.priorities import outputs
from conservai_geo.pipeline.steps.priorities.cautions import share_text
from conservai_geo.store.manifest import Record


def station_parts(atlas: Atlas, record: Record, settings: Record) -> Iterator[Part]:
    table = atlas.table(outputs.STATIONS)
    roads = f", and within {distance(settings['reach'])} of a road" if "roads" in settings else ""
    text = (
        f"Put {counted(len(table), 'new station')} at the places below, in that order. They are "
        "where a survey would do most to improve the species maps. Each is at least "
        f"{distance(record['spacing_m'])} from every other station{roads}. For a GPS receiver they "
        f"are in tables/{outputs.STATIONS}.gpx. Move a station a little if the ground demands it."
    )
    columns = {
        "Station": table["station"],
        "Latitude": table["latitude"].map("{:.5f}".format),
        "Longitude": table["longitude"].map("{:.5f}".format),
        "Uncertainty removed": table["variance_removed"].map(share_text),
    }
    if "roads" in settings:
        columns["To a road"] = table["road_metres"].map(distance)
    note = (
        "The share of the maps' variance that each should remove, after those above it. It ranks "
        "the stations, and is only a rough forecast."
    )
    rows = list(zip(*columns.values(), strict=True))
    blocks: list[Block] = [Text(text), Maps([atlas.find(outputs.UNCERTAINTY)], 1)]
    blocks.append(Table("Proposed stations", list(columns), rows, note))
    yield Section("new-stations", "Where to survey next", blocks)
    yield Method(
        "The maps' errors are taken as a Gaussian process over the features and position. Each "
        "new station is the one that removes the most variance, given the stations before it.",
        "New stations",
    )
