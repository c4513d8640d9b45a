"""The report's tables of cores, links and sites."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf
from typing import Any

import pandas as pd

from conservai_geo.export.atlas import TOP, Atlas, Layer
from conservai_geo.export.places import landmark, positions
from conservai_geo.export.report.blocks import (
    Block,
    Maps,
    Table,
    Text,
)
from conservai_geo.export.wording import (
    capital,
    dated,
    decimal,
    distance,
    figure,
    hectares,
)
from conservai_geo.pipeline.steps.corridors.outputs import spoken
from conservai_geo.pipeline.steps.scenarios.networks import (
    chance,
)
from conservai_geo.store.manifest import Record

_PLACE = "Latitude, longitude"


def totals_table(atlas: Atlas, animals: dict[str, Record]) -> Table:
    rows = [
        [
            dated(capital(spoken(animal)), atlas.when(period)),
            figure(record["dispersal"]),
            f"{own['cores']:,}",
            f"{own['corridors']:,} of {own['links']:,}",
            *(hectares(own[f"{x}_hectares"]) for x in ("corridor", "core", "connected")),
        ]
        for animal, record in animals.items()
        for period, own in record["periods"].items()
    ]
    headers = ["Animal", "Dispersal (cost)", "Cores", "Links in reach", "Corridors, ha"]
    return Table("The networks", [*headers, "Cores, ha", "Connected area, ha"], rows)


def cores_table(cores: pd.DataFrame) -> Table:
    rows = [
        [x.core, hectares(x.hectares), *map(_share, (x.importance, x.intra, x.flux, x.connector))]
        for x in cores.itertuples()
    ]
    return Table(
        "The cores that matter most",
        ["Core", "Hectares", "Importance", "Own area", "Exchange", "Stepping stone"],
        rows,
        "Importance is the share of the network's connectivity (PC) that is lost without the core. "
        "It is the sum of the three parts: intra, flux and connector.",
    )


def links_table(links: pd.DataFrame) -> Table:
    rows = [
        [
            _ends(link),
            distance(link["length_m"]),
            figure(link["cost_distance"]),
            *map(_share, (100 * link["probability"], link["flow"], link["importance"])),
        ]
        for _, link in links.iterrows()
    ]
    return Table(
        "The links that matter most",
        ["Cores", "Length", "Cost", "Chance", "Share of movement", "Importance"],
        rows,
        "A busy link has little importance if a way round it is nearly as good.",
    )


def pinch_points_table(atlas: Atlas, points: pd.DataFrame) -> Table:
    rows = [
        [str(x["rank"]), _ends(x), _share(x["flow"]), _share(x["share_of_link"]), place]
        for (_, x), place in zip(points.iterrows(), _places(atlas, points), strict=True)
    ]
    return Table(
        "The busiest pinch points",
        ["Number", "Cores", "Share of all movement", "Share of the link", _PLACE],
        rows,
        "The shares are those that pass through a single cell. A small loss there can cut a link.",
        names=2,
    )


def site_blocks(
    atlas: Atlas, sites: pd.DataFrame, dispersal: float, layer: Layer | None, what: str, work: str
) -> Iterator[Block]:
    if sites.empty:
        yield Text(f"No {what} were found: nowhere would {work} connect the cores better.")
        return
    sites = sites.head(TOP)
    rows = [
        [
            str(site["rank"]),
            _ends(site),
            chance(site["cost_before"], dispersal) if site["cost_before"] < inf else "no link",
            chance(site["cost_after"], dispersal),
            gain_text(site["gain_hectares"]),
            place,
        ]
        for (_, site), place in zip(sites.iterrows(), _places(atlas, sites), strict=True)
    ]
    yield Maps([layer], 1)
    yield Table(
        f"The best {what}",
        ["Number", "Cores", "Chance now", "Chance after", "Connected area gained, ha", _PLACE],
        rows,
        f"Each gain is for {work} at that site alone. Sites on one link are alternatives, so "
        "their gains do not add up. The chance is that of getting between the two cores.",
        names=2,
    )


def _places(atlas: Atlas, points: pd.DataFrame) -> list[str]:
    landmarks = (landmark(atlas, point) for point in points.geometry)
    return [", ".join(filter(None, x)) for x in zip(positions(points), landmarks, strict=True)]


def _ends(row: Any) -> str:
    return f"{row['core_a']} – {row['core_b']}"


def gain_text(area: float) -> str:
    return hectares(area) if area >= 0.01 else "under 0.01"


def _share(percentage: float) -> str:
    return "<0.1%" if 1e-9 < percentage < 0.1 else f"{decimal(percentage, 1)}%"
