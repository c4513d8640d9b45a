"""Spans of days, and cutting them into calendar months or seasons."""

from __future__ import annotations

from datetime import MAXYEAR, MINYEAR, date, timedelta
from typing import Literal

from conservai_geo.errors import InputError, suggest

_MONTHS = {"month": 1, "season": 3}
# Named by their months, because "summer" depends on the hemisphere.
_SEASONS = {12: "djf", 3: "mam", 6: "jja", 9: "son"}


def as_period(start: date | str, end: date | str) -> tuple[date, date]:
    """Check a first and a last day, given as dates, times or text."""
    first, last = _day(start), _day(end)
    if last < first:
        raise InputError(f"The period ends on {last}, before it starts on {first}.")
    return first, last


def _day(value: date | str) -> date:
    try:
        return date.fromisoformat(str(value)[:10])
    except ValueError:
        raise InputError(f"{value!r} is not a day. Write it as 2024-06-01.") from None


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
    if every not in _MONTHS:
        raise InputError(f"A period cannot be cut by {every!r}. {suggest(every, _MONTHS)}")
    start, end = as_period(start, end)
    if start.year == MINYEAR or end.year == MAXYEAR:
        raise InputError(f"The period from {start} to {end} cannot be cut. Check its years.")
    length = _MONTHS[every]
    month = (start.year * 12 + start.month) // length * length - 1
    parts = {}
    while (first := _first_day(month)) <= end:
        month += length
        name = f"{first:%Y-%m}" + (f"-{_SEASONS[first.month]}" if every == "season" else "")
        parts[name] = (max(first, start), min(_first_day(month) - timedelta(days=1), end))
    return parts


def _first_day(months_since_year_zero: int) -> date:
    year, month = divmod(months_since_year_zero, 12)
    return date(year, month + 1, 1)
