"""Columns of dates and times, with the order of day and month settled from all of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.errors import InputError
from conservai_geo.tables.time_shapes import CLOCK_DAY, NO_OFFSET, take_apart

DateOrder = Literal["dmy", "mdy"]
# Up to this share of dates in the other order are typos. More means that the column is mixed.
_TYPO_SHARE = 0.02
_ORDER_OPTION = 'date_order = "dmy" or "mdy" (--date-order)'


@dataclass(frozen=True)
class Times:
    """A parsed column. `clock` is the time as written, and NaT where it is not a time."""

    clock: NDArray[np.datetime64]
    offset: NDArray[np.float32]  # minutes east of UTC, or NaN
    utc: NDArray[np.bool_]  # marked as Z or UTC
    has_clock: NDArray[np.bool_]
    short_year: NDArray[np.bool_]
    empty: NDArray[np.bool_]

    @property
    def unreadable(self) -> NDArray[np.bool_]:
        return np.isnat(self.clock) & ~self.empty

    def at(self, time_of_day: pd.Series) -> Times:
        """Take the time of day from another column. If that is unreadable, so is the result."""
        fields = _fields(time_of_day, clock_only=True)
        given = ~fields["empty"]
        combined = self.clock.astype("M8[D]") + (fields["day_first"] - CLOCK_DAY)
        zoned = fields["offset"] != NO_OFFSET
        return Times(
            np.where(given, combined, self.clock),
            np.where(zoned, fields["offset"], self.offset),
            np.where(zoned, fields["utc"], self.utc),
            self.has_clock | given,
            self.short_year,
            self.empty,
        )


def parse_times(
    columns: Sequence[pd.Series], order: DateOrder | None, place: Callable[[int], str]
) -> list[Times]:
    """Read the date columns of one table, which share one order of day and month.

    `place` names a row from its index, for the error if that order cannot be settled.
    """
    if order not in (None, "dmy", "mdy"):
        raise InputError(f"date_order is 'dmy' or 'mdy', not {order!r}.")
    parsed = [_fields(column) for column in columns]
    order = order or _settle_order(columns, parsed, place)
    return [
        Times(
            fields["day_first" if order == "dmy" else "month_first"].copy(),
            np.where(fields["offset"] == NO_OFFSET, np.float32("nan"), fields["offset"]),
            *(fields[flag].copy() for flag in ("utc", "has_clock", "short_year", "empty")),
        )
        for fields in parsed
    ]


def _fields(column: pd.Series, *, clock_only: bool = False) -> NDArray[Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        texts = np.array([*column.cat.categories, ""], dtype=object)
        return take_apart(texts, clock_only=clock_only)[column.cat.codes.to_numpy()]
    return take_apart(column.to_numpy(dtype=object), clock_only=clock_only)


def _settle_order(
    columns: Sequence[pd.Series], parsed: Sequence[NDArray[Any]], place: Callable[[int], str]
) -> DateOrder:
    day_first = np.concatenate([fields["day_first"] for fields in parsed])
    month_first = np.concatenate([fields["month_first"] for fields in parsed])
    only_dmy = ~np.isnat(day_first) & np.isnat(month_first)
    only_mdy = ~np.isnat(month_first) & np.isnat(day_first)
    either = (day_first < month_first) | (day_first > month_first)

    def example(rows: NDArray[np.bool_]) -> str:
        column, row = divmod(int(rows.argmax()), len(columns[0]))
        return f"{place(columns[column].index[row])}: '{columns[column].iloc[row]}'"

    fewer, more = sorted([only_dmy.sum(), only_mdy.sum()])
    if fewer > _TYPO_SHARE * more and not (fewer == 1 and more >= 5):
        raise InputError(
            f"{example(only_dmy)} has the day first, but {example(only_mdy)} has the month first. "
            f"Write the dates as year-month-day, or set {_ORDER_OPTION} to leave the others out."
        )
    if not more and either.any():
        raise InputError(
            f"{example(either)} is ambiguous: it could have the day or the month first, and no "
            f"date in the column settles it. Set {_ORDER_OPTION}, or write dates as year-month-day."
        )
    settled = day_first[day_first == month_first]
    if more and not either.any() and _look_exchanged(settled):
        raise InputError(
            f"{example(only_dmy | only_mdy)} is text, and only those whose day could be a month "
            "are true dates. A spreadsheet set to another country does this, and exchanges day and "
            f"month in the true dates. Fix them or, if they are right, set {_ORDER_OPTION}."
        )
    return "mdy" if only_mdy.sum() > only_dmy.sum() else "dmy"


def _look_exchanged(times: NDArray[np.datetime64]) -> bool:
    """Tell whether five or more dates all have a day that could be their month."""
    dates = pd.DatetimeIndex(pd.unique(times.astype("M8[D]").astype(np.int64)).astype("M8[D]"))
    return bool((dates.day <= 12).all() and (dates.day != dates.month).sum() >= 5)
