"""What each station gives B: its diversity, with a variance that is large for few events."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.station_summary import station_table
from conservai_geo.errors import InputError, warn, with_period
from conservai_geo.species.shannon import LIST_VARIANCE, bounded_variance
from conservai_geo.surveys import Survey, pool
from conservai_geo.surveys.names import species_key

NIGHTS_FOR_ZERO = 20
LOW_COVERAGE = 0.5
SPECIES_LIST = "species list"
OUTSIDE = "outside the area"
# So many events with no species twice at a station are no accident.
_LIST_EVENTS = 50
# A camera sees the animals of its surroundings, not of the one pixel that it stands in.
SURROUNDINGS_M = 100.0
COLUMNS = {
    **dict.fromkeys(["period", "sensor", "station"], object),
    **dict.fromkeys(["latitude", "longitude", "coordinate_uncertainty", "trap_nights"], float),
    **dict.fromkeys(["events", "richness"], np.int64),
    **dict.fromkeys(["shannon", "shannon_chao", "shannon_variance", "coverage"], float),
    **{"pooled_richness": np.int64, "b_value": float, "b_variance": float},
    **{"used": bool, "flags": object},
}


def species_seen(survey: Survey) -> set[str]:
    """Return the species of a survey's records, in the form in which names are compared."""
    return set(map(species_key, survey.detections["species"].unique()))


def pool_by_sensor(surveys: Sequence[Survey]) -> dict[str, Survey]:
    """Pool the surveys of each type of sensor."""
    by_sensor = defaultdict(list)
    for survey in surveys:
        by_sensor[survey.sensor].append(survey)
    return {sensor: own[0] if len(own) == 1 else pool(own) for sensor, own in by_sensor.items()}


def stations_for_b(
    surveys: Mapping[str, Sequence[Survey]], ground: Ground, lists: bool = False
) -> pd.DataFrame:
    """Return a row for each period, sensor and station.

    With `lists`, a survey that only lists each station's species gets the logarithm of richness,
    since the correction would take every species for a rare one. So do its sensor's other periods,
    or the change of index would look like change on the ground.
    """
    pooled = {period: pool_by_sensor(own) for period, own in surveys.items()}
    tables = []
    for sensor in sorted({sensor for own in pooled.values() for sensor in own}):
        own = {period: _with_records(pooled[period], sensor, period) for period in pooled}
        richness = len(set().union(*map(species_seen, own.values())))
        if richness < 2:
            raise InputError(
                f"The {sensor} survey has records of one species only, so its diversity is 0 "
                "everywhere. Check its `class` and `exclude`, or leave this source out."
            )
        distinct = {survey: station_table(survey) for survey in dict.fromkeys(own.values())}
        listed = lists and any(map(_is_list, [*distinct.values(), pd.concat(distinct.values())]))
        for period, survey in own.items():
            table = distinct[survey].assign(period=period, sensor=sensor, listed=listed)
            table = _with_values(table, richness)
            tables.append(_with_flags(table, ground))
    stations = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return stations.reindex(columns=list(COLUMNS)).astype(COLUMNS)


def _is_list(table: pd.DataFrame) -> bool:
    return bool(table["events"].sum() == table["richness"].sum() >= _LIST_EVENTS)


def _with_records(surveys: Mapping[str, Survey], sensor: str, period: str) -> Survey:
    if sensor not in surveys or surveys[sensor].detections.empty:
        raise InputError(
            f"The period {period} has no {sensor} records, and a missing survey would look like "
            'change. Set dates = "all" in that source to use all its records in every period, or '
            "change the period's dates."
        )
    return surveys[sensor]


def _with_values(table: pd.DataFrame, richness: int) -> pd.DataFrame:
    ceiling = np.log(richness)
    nothing = (table["events"] == 0) & (table["trap_nights"] >= NIGHTS_FOR_ZERO)
    plain = np.log(table["richness"].where(table["events"] > 0))
    index = table["shannon_chao"].mask(table["listed"], plain)
    value = index.clip(0, ceiling).mask(nothing, 0.0)
    variance = bounded_variance(
        table["shannon_variance"].to_numpy(), table["events"].to_numpy(), ceiling
    )
    variance = np.where(table["listed"], LIST_VARIANCE, variance)
    return table.assign(
        pooled_richness=richness,
        b_value=value,
        b_variance=np.where(value.notna(), variance, np.nan),
    )


def _with_flags(table: pd.DataFrame, ground: Ground) -> pd.DataFrame:
    placed = table[["latitude", "longitude"]].notna().all(axis=1)
    inside = ground.holds(ground.locate(table["latitude"], table["longitude"]))
    flags = pd.DataFrame(
        {
            "no position": ~placed,
            OUTSIDE: placed & ~inside,
            "too few nights": table["b_value"].isna(),
            "nothing seen": table["events"] == 0,
            "capped": (table["shannon_chao"] > table["b_value"]) & ~table["listed"],
            "low coverage": (table["coverage"] < LOW_COVERAGE) & ~table["listed"],
            SPECIES_LIST: table["listed"],
        }
    )
    survey = with_period(f"{table['sensor'].iloc[0]} stations", "in", table["period"].iloc[0])
    if not inside.any():
        raise InputError(_none_inside(table[placed], survey, ground))
    # Warnings end up in the manifest, so they count stations and name none.
    for flag, reason in ("no position", "have no position"), (OUTSIDE, "lie outside it"):
        if flags[flag].any():
            warn(
                f"B for the study area leaves out {flags[flag].sum()} of {len(table)} {survey} "
                f"that {reason}. The station table flags them. Their species still count in the "
                "species table, and towards B's scale."
            )
    return table.assign(
        used=inside & table["b_value"].notna(),
        flags=["; ".join(flags.columns[row]) for row in flags.to_numpy()],
    )


def _none_inside(placed: pd.DataFrame, survey: str, ground: Ground) -> str:
    if placed.empty:
        return (
            f"None of the {survey} has a position. Give each a latitude and longitude, or set the "
            "source's `crs` if its coordinates are projected."
        )
    height, width = ground.grid.shape.yx
    latitude, longitude = ground.degrees(np.array([height // 2]), np.array([width // 2]))
    return (
        f"None of the {survey} lies in the study area. They are near latitude "
        f"{placed['latitude'].median():.1f}, longitude {placed['longitude'].median():.1f}, and the "
        f"area is near {latitude.item():.1f}, {longitude.item():.1f}. Check the area, and that "
        "latitude and longitude are not swapped or missing a minus sign. If the area had cameras "
        'at other times, add dates = "all" to the source.'
    )
