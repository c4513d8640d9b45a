"""The table of detections: each record's deployment, time, species and count."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.errors import InputError
from conservai_geo.surveys.reading import linking, species
from conservai_geo.surveys.reading.columns import read_fields
from conservai_geo.surveys.reading.discovery import SurveyTables
from conservai_geo.surveys.reading.folders import stations_from_paths
from conservai_geo.surveys.reading.local_time import read_times, to_local
from conservai_geo.surveys.reading.roles import headers
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.labels import fold, has_value, is_no_value, relabel, where
from conservai_geo.tables.numbers import parse_numbers
from conservai_geo.tables.times import DateOrder, Times

_FIELDS = ("date", "time", "count", "individual", "second_species", "field_of_view")


@dataclass(frozen=True)
class Records:
    """Every row of the detections, blanks too, with its local time and its deployment's position.

    A position is negative where the record has no deployment.
    """

    cells: Cells
    times: NDArray[np.datetime64]
    links: NDArray[np.int32]
    join: linking.Join

    @cached_property
    def usable(self) -> NDArray[np.bool_]:
        return (self.links >= 0) & ~np.isnat(self.times)


def read_records(found: SurveyTables, deployments: Cells, order: DateOrder | None) -> Records:
    layout = found.layout
    ways = linking.joins(found.detections[0][1], deployments)
    wanted = {*_FIELDS, *species.FIELDS, *layout.own_fields, *(key for way in ways for key in way)}
    cells = layout.select(read_fields(found.detections, wanted, deployments.flags))
    cells = stations_from_paths(cells, deployments)
    times = read_times(cells, ["date"], order)["date"]
    _flag_clock(cells, times, deployments)
    # Millions of timestamps as text are most of the memory in use.
    cells.frame.pop("date")
    links, join = linking.link(cells, times.clock, deployments, ways)
    offsets = deployments["utc_offset"].to_numpy()[np.maximum(links, 0)]
    return Records(cells, to_local(cells, times, offsets), links, join)


def detection_table(records: Records, names: dict[str, pd.Categorical]) -> pd.DataFrame:
    """Return the records that have a species. Their `deployment` is still a position."""
    cells, kept = records.cells, records.usable & ~names["species"].isna()
    if not kept.any():
        reason = "has no record of a wild species that can be used."
        cells.flag_table("no records", reason)
    _flag_unused_fields(cells, records.usable)
    columns = {"deployment": records.links, **names, "timestamp": records.times}
    if "count" in cells:
        columns["count"] = _counts(cells, kept)
    if "individual" in cells:
        marks = cells["individual"]
        labels = [None if is_no_value(mark) else mark for mark in marks.cat.categories]
        columns["individual"] = relabel(marks, labels).array
    return pd.DataFrame({name: values[kept] for name, values in columns.items()}, copy=False)


def _flag_unused_fields(records: Cells, usable: NDArray[np.bool_]) -> None:
    if "second_species" in records:
        rows = has_value(records["second_species"]) & usable
        reason = (
            f"a second species is named (the first is {records.quote(rows, 'second_species')}), "
            "and is not counted. Give it a row of its own."
        )
        records.flag(rows, "unused column", reason)
    if "field_of_view" in records:
        rows = where(records["field_of_view"], lambda text: fold(text).startswith(("oor", "out")))
        reason = (
            "the camera's field of view is marked as out of range. The records are kept, and "
            "those days still count as effort unless you give them as problem dates."
        )
        records.flag(rows & usable, "unused column", reason)


def _flag_clock(records: Cells, times: Times, deployments: Cells) -> None:
    dated = ~np.isnat(times.clock)
    example = records.quote(times.unreadable, "date", "time")
    if len(records) and not dated.any():
        raise InputError(
            f"{records.place(records.frame.index[0])}: {records.quote(0, 'date', 'time')} is not a "
            "date and time, and nor is any other in its column. Write them as 2020-03-31 14:05:00, "
            f'or name the right column with --columns "timestamp=HEADER". The headers are: '
            f"{headers(records.tables[0])}"
        )
    reason = f"not a valid date and time (the first is {example}). Left out."
    records.flag(times.unreadable, "unreadable time", reason, left_out=True)
    records.flag(times.empty, "no time", "no date is given. Left out.", left_out=True)
    if not dated.any():
        return
    if not (times.clock[dated].astype(np.int64) % 86_400).any():
        reason = (
            "every time is midnight, so only dates are known. A species gives at most one event a "
            "day at a station, and activity cannot be estimated."
        )
        records.flag_table("midnight", reason)
        return
    records.flag(dated & ~times.has_clock, "midnight", "no time of day, so taken as midnight.")
    no_offset = (deployments["utc_offset"].fillna(0) == 0).all()
    if (
        no_offset
        and (times.offset[dated] == 0).all()
        and (deployments["longitude"].abs() > 15).any()
    ):
        reason = (
            "every time is marked as UTC, and no deployment gives the local offset. They are used "
            "as written: if they really are UTC, activity is shifted from the local clock."
        )
        records.flag_table("UTC", reason)


def _counts(records: Cells, usable: NDArray[np.bool_]) -> NDArray[np.float64]:
    counts = parse_numbers(records["count"])
    wrong = ~(counts > 0) & has_value(records["count"]) & usable
    reason = (
        f"the count is not a number above 0 (the first is {records.quote(wrong, 'count')}). "
        "The record is kept, without it."
    )
    records.flag(wrong, "count", reason)
    return np.where(counts > 0, counts, np.nan)
