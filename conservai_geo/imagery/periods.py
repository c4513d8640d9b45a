"""Spans of days, and cutting them into calendar months or seasons."""

from __future__ import annotations

from datetime import MAXYEAR, MINYEAR, date
from typing import Literal

import pandas as pd

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, suggest

_FREQUENCIES = {"month": "M", "season": "Q-NOV"}
# Named by their months, because "summer" depends on the hemisphere.
_SEASONS = {12: "djf", 3: "mam", 6: "jja", 9: "son"}


def as_period(start: date | str, end: date | str) -> tuple[date, date]:
    """Check a first and a last day, given as dates, times or text."""
    first, last = _day(start), _day(end)
    if last < first:
        raise InputError(f"The period ends on {last}, before it starts on {first}.")
    return first, last


def _day(value: object) -> date:
    try:
        return date.fromisoformat(str(value)[:10])
    except ValueError:
        raise InputError(f"{value!r} is not a day. Write it as 2024-06-01.") from None


@checks_arguments
def split_period(
    start: date | str, end: date | str, every: Literal["month", "season"]
) -> dict[str, tuple[date, date]]:
    """Cut a period into calendar months or meteorological seasons.

    Parameters
    ----------
    start, end
        The first and the last day, as dates or as ``"2024-06-01"``. They also cut the first and
        the last part short.
    every
        ``"month"``, or ``"season"`` for December-February, March-May and so on.

    Returns
    -------
    dict
        Each part's first and last day, under a name that sorts by time and suits a folder.

    Raises
    ------
    InputError
        If a day cannot be read, the period ends before it starts, or `every` is unknown.

    Examples
    --------
    >>> list(split_period(date(2023, 11, 15), date(2024, 1, 31), "month"))
    ['2023-11', '2023-12', '2024-01']
    >>> list(split_period(date(2023, 11, 15), date(2024, 1, 31), "season"))
    ['2023-09-son', '2023-12-djf']
    """
    if every not in _FREQUENCIES:
        raise InputError(f"A period cannot be cut by {every!r}. {suggest(every, _FREQUENCIES)}")
    start, end = as_period(start, end)
    if start.year == MINYEAR or end.year == MAXYEAR:
        raise InputError(f"The period from {start} to {end} cannot be cut. Check its years.")
    parts = {}
    for part in pd.period_range(start, end, freq=_FREQUENCIES[every]):
        first, last = (_day(part.asfreq("D", side)) for side in ("start", "end"))
        name = f"{first:%Y-%m}" + (f"-{_SEASONS[first.month]}" if every == "season" else "")
        parts[name] = (max(first, start), min(last, end))
    return parts
