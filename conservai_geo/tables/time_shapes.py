"""Taking dates and times apart at array speed, however each row spells them.

A text's shape is the text with every digit made 0. A column of millions has few shapes, so each
shape is matched once, and its fields are cut from all its rows by arithmetic. Unlike a format
string this keeps the clock time beside an offset that varies, and lets spellings mix in a column.
On dates that are not ISO 8601, or whose offset varies, it is also several times as fast as
`pandas.to_datetime` with a known format.
"""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.tables.labels import is_no_value

NO_OFFSET = -32768
FIELDS = np.dtype(
    [
        ("day_first", "M8[s]"),  # the time if 03/04 is 3 April, and NaT if that cannot be
        ("month_first", "M8[s]"),
        ("offset", "i2"),  # minutes east of UTC
        ("utc", "?"),  # marked Z or UTC, which says nothing of the local clock
        ("has_clock", "?"),
        ("short_year", "?"),
        ("empty", "?"),
    ]
)
FIRST_YEAR, LAST_YEAR = 1950, 2100
CLOCK_DAY = np.datetime64("2000-01-01", "s")
UNREAD = np.array(("NaT", "NaT", NO_OFFSET, False, False, False, False), FIELDS)

_WIDTH = 80
_CHUNK = 50_000
_SERIAL_ORIGIN = np.datetime64("1899-12-30", "s")
# English, Spanish, Portuguese, French and German.
_MONTHS = (
    "jan ene|feb fev fév|mar mär mrz|apr abr avr|may mai|jun juin|jul juil|aug ago aoû aou"
    "|sep set|oct out okt|nov|dec dic dez déc"
)
_MONTH_OF = {
    name: month for month, names in enumerate(_MONTHS.split("|"), 1) for name in names.split()
}
_CLOCK = (
    r"(?P<hour>00?)[:h.](?P<minute>00?)(?:[:.](?P<second>00?)(?:[.,]0+)?)?"
    r"\s*(?:(?P<half>[ap])\.?\s?m\.?)?"
)
_PACKED_CLOCK = r"(?P<hour>00)(?P<minute>00)(?P<second>00)?"
_ZONE = (
    r"\s*(?P<utc>z|utc|gmt)?\s*(?:(?P<sign>[+-])(?P<zone_hour>00?):?(?P<zone_minute>00)?)?"
    r"\s*(?:\([a-z ]+\)|(?![ap]m)[a-z]{2,4}t)?"
)
_NAME = r"(?P<name>[^\W\d_]{3,10})\.?"
_DAY = r"(?P<day>00?)(?:st|nd|rd|th|er|o)?"
_DATES = [
    r"(?P<year>0000)[-/.:_ ](?P<month>00?)[-/.:_ ](?P<day>00?)",
    r"(?P<first>00?)[-/.] ?(?P<next>00?)[-/.] ?(?P<year>0000|00)",
    rf"{_DAY}\.?(?: de | of |[-/ ])?{_NAME}(?: de |[-/, ]*)(?P<year>0000|00)",
    rf"{_NAME}[-/ ]{_DAY}[-/, ]+(?P<year>0000|00)",
    rf"(?P<year>0000)[-/ ]{_NAME}[-/ ]{_DAY}",
    r"(?P<year>0000)(?P<month>00)(?P<day>00)",
]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATE_TIMES = [
    *(rf"{_WEEKDAY}{date}(?:(?:t|_|,? +){_CLOCK})?{_ZONE}" for date in _DATES),
    rf"{_DATES[-1]}[t_ ]?{_PACKED_CLOCK}{_ZONE}",
    rf"{_WEEKDAY}{_NAME} +(?P<day>00?) (?P<year>0000) {_CLOCK}{_ZONE}",
    rf"{_WEEKDAY}{_NAME} +(?P<day>00?) {_CLOCK}{_ZONE} (?P<year>0000)",
    r"(?P<serial>00000)(?:[.,](?P<fraction>0{1,12})0*)?",
    r"(?P<epoch>0{10})(?:000|\.0+)?",
]
_CLOCKS = [
    # Excel and R put a time of day on some day; a spreadsheet also keeps it as part of a day.
    rf"(?:0000-00-00[t ])?{_CLOCK.replace('[:h.]', '[:h]')}{_ZONE}",
    r"(?P<hour>00?)\s*(?P<half>[ap])\.?m\.?",
    r"(?P<hour>00)\.(?P<minute>00)(?:\.(?P<second>00))?",
    r"(?P<hour>00?)(?P<minute>00)",
    r"(?P<hour>00?)(?P<minute>00)(?P<second>00)",
    r"(?P<serial>0)(?:[.,](?P<fraction>0{1,12})0*)?",
]


def take_apart(texts: NDArray[np.object_], *, clock_only: bool = False) -> NDArray[Any]:
    """Return the `FIELDS` of each text. A time of day alone is put on `CLOCK_DAY`."""
    fields = np.full(len(texts), UNREAD)
    for start in range(0, len(texts), _CHUNK):
        chunk = fields[start : start + _CHUNK]
        characters = _characters(texts[start : start + _CHUNK])
        shapes = np.where(characters - np.uint32(48) < 10, np.uint32(48), characters)
        for rows in _alike(shapes):
            shape = "".join(map(chr, shapes[rows[0]])).rstrip("\0")
            match = _match(shape, clock_only)
            if match is None:
                chunk["empty"][rows] = is_no_value(shape)
            else:
                chunk[rows] = _fields(match, characters[rows], clock_only)
    return fields


def _characters(texts: NDArray[np.object_]) -> NDArray[np.uint32]:
    width = min(max(map(len, texts)) + 1, _WIDTH)
    characters = texts.astype(f"U{width}").view(np.uint32).reshape(len(texts), width)
    if characters.max() > 127:
        plain = [unicodedata.normalize("NFKC", text).replace("−", "-") for text in texts]
        return np.array(plain, dtype=f"U{_WIDTH}").view(np.uint32).reshape(len(texts), _WIDTH)
    return characters


def _alike(shapes: NDArray[np.uint32]) -> list[NDArray[np.intp]]:
    if (shapes == shapes[0]).all():
        return [np.arange(len(shapes))]
    weights = np.random.default_rng(0).integers(2**63, size=shapes.shape[1], dtype=np.uint64)
    groups, _ = pd.factorize(shapes @ weights)
    order = np.argsort(groups.astype(np.uint16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(groups))[:-1])


@lru_cache(maxsize=4096)
def _match(shape: str, clock_only: bool) -> re.Match[str] | None:
    for pattern in _CLOCKS if clock_only else _DATE_TIMES:
        if match := re.fullmatch(rf"\s*{pattern}\s*", shape, re.IGNORECASE):
            return match
    return None


def _fields(match: re.Match[str], characters: NDArray[np.uint32], clock_only: bool) -> NDArray[Any]:
    found = {name: text.lower() for name, text in match.groupdict().items() if text}

    def number(name: str) -> NDArray[np.int64]:
        value = np.zeros(len(characters), dtype=np.int64)
        for position in range(*match.span(name)) if name in found else ():
            value = value * 10 + characters[:, position] - 48
        return value

    fields = np.full(len(characters), UNREAD)
    fields["has_clock"] = not found.keys().isdisjoint({"hour", "fraction", "epoch"})
    fields["short_year"] = found.get("year") == "00"
    fields["utc"] = "epoch" in found or ("utc" in found and "sign" not in found)
    if "sign" in found:
        minutes = number("zone_hour") * 60 + number("zone_minute")
        fields["offset"] = -minutes if found["sign"] == "-" else minutes
    fields["offset"][fields["utc"]] = 0

    hour, minute, second = number("hour"), number("minute"), number("second")
    valid = (minute < 60) & (second < 61) & (hour * 3600 + minute * 60 + second <= 86400)
    if "half" in found:
        hour = np.where(hour > 12, hour, hour % 12 + 12 * (found["half"] == "p"))
    seconds = hour * 3600 + minute * 60 + second + number("epoch") + number("serial") * 86400
    seconds += np.rint(number("fraction") * (86400 / 10 ** len(found.get("fraction", "")))).astype(
        int
    )

    year = number("year")
    if found.get("year") == "00":
        year += np.where(year < 70, 2000, 1900)
    days: list[Any]
    if clock_only:
        days, valid = [CLOCK_DAY] * 2, valid & (seconds <= 86400)
    elif "serial" in found or "epoch" in found:
        days = [_SERIAL_ORIGIN if "serial" in found else np.datetime64(0, "s")] * 2
    elif "first" in found:
        first, following = number("first"), number("next")
        days = [_days(year, following, first), _days(year, first, following)]
    else:
        name = found.get("name", "")
        month = number("month") + _MONTH_OF.get(name[:4], _MONTH_OF.get(name[:3], 0))
        days = [_days(year, month, number("day"))] * 2
    earliest, latest = np.datetime64(str(FIRST_YEAR), "s"), np.datetime64(str(LAST_YEAR), "s")
    for reading, day in zip(("day_first", "month_first"), days, strict=True):
        times = day + seconds.astype("m8[s]")
        times[~(valid & (times >= earliest) & (times < latest))] = np.datetime64("NaT", "s")
        fields[reading] = times
    return fields


_MONTH_STARTS = np.arange(str(FIRST_YEAR), str(LAST_YEAR + 1), dtype="M8[M]").astype("M8[s]")


def _days(
    year: NDArray[np.int64], month: NDArray[np.int64], day: NDArray[np.int64]
) -> NDArray[np.datetime64]:
    valid = (year >= FIRST_YEAR) & (year < LAST_YEAR) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - FIRST_YEAR) * 12 + month - 1, 0)
    days = _MONTH_STARTS[months] + ((day - 1) * 86400).astype("m8[s]")
    days[~(valid & (days < _MONTH_STARTS[months + 1]))] = np.datetime64("NaT", "s")
    return days
