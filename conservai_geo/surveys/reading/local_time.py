"""Bringing a survey's times to the local clock."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from conservai_geo.tables.cells import Cells
from conservai_geo.tables.times import DateOrder, Times, parse_times

_SUMMER_MINUTES = 60


def read_times(cells: Cells, fields: Sequence[str], order: DateOrder | None) -> dict[str, Times]:
    """Parse date fields, each with its time of day if that has a column of its own."""
    parsed = parse_times([cells[field] for field in fields], order, cells.place)
    times = {}
    for field, dates in zip(fields, parsed, strict=True):
        apart = time_field(field)
        times[field] = dates.at(cells[apart]) if apart in cells else dates
        if field != "date":
            # A deployment's date alone still gives its effort.
            untimed = np.isnat(times[field].clock) & ~np.isnat(dates.clock)
            reason = f"{cells.quote(untimed, apart)} is not a time of day. The date alone is used."
            cells.flag(untimed, "unreadable time", reason)
            times[field].clock[untimed] = dates.clock[untimed]
            times[field].has_clock[untimed] = False
        short = dates.short_year & ~np.isnat(dates.clock)
        if short.any():
            read_as = dates.clock[short.argmax()].astype("M8[D]")
            reason = f"the year has two digits: {cells.quote(short, field)} is read as {read_as}."
            cells.flag(short, "two-digit year", reason)
    return times


def time_field(date_field: str) -> str:
    return "time" if date_field == "date" else f"{date_field}_time"


def own_offset(times: Times) -> NDArray[np.float32]:
    """Return the offsets that tell the local clock. ``Z`` does not."""
    return np.where(times.utc, np.float32("nan"), times.offset)


def to_local(
    cells: Cells, times: Times, deployment_offset: NDArray[np.float32]
) -> NDArray[np.datetime64]:
    """Keep each time as written, but move those in UTC or a far zone to their place's offset.

    That is their deployment's offset, or else the commonest one in their column.
    """
    if np.isnan(times.offset).all():
        return times.clock
    far = (np.abs(times.offset - deployment_offset) > _SUMMER_MINUTES) & (deployment_offset != 0)
    foreign = (times.offset == 0) | far
    offset = np.where(foreign & ~np.isnat(times.clock), deployment_offset - times.offset, 0)
    unknown = np.isnan(offset)
    others = own_offset(times)
    others = others[~np.isnan(others) & (others != 0)]
    if unknown.any() and len(others):
        values, counts = np.unique(others, return_counts=True)
        commonest = values[counts.argmax()]
        # Beside +01:00, a written +00:00 is winter time.
        offset[unknown & (times.utc | (abs(commonest) > _SUMMER_MINUTES))] = commonest
    elif np.isnan(times.offset[~np.isnat(times.clock)]).any():
        reason = "marked as UTC among times that are not, with no offset to go by. Kept as written."
        cells.flag(unknown, "UTC", reason)
    return times.clock + (np.nan_to_num(offset) * 60).astype(np.int64).astype("m8[s]")
