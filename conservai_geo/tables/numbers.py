"""Numbers and degrees, as they are typed in any country."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.errors import InputError
from conservai_geo.tables.labels import spread

_SIGNS = str.maketrans(dict.fromkeys("−–—‐‑", "-") | dict.fromkeys("º˚", "°") | {"´": "'"})
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = r"[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+({decimal}\d*)?"
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DIGITS_AND_MARKS = re.compile(r"[+-]?[\d.,' ]*\d(e[+-]?\d+)?", re.IGNORECASE)
_WORDS = dict.fromkeys(("missing", "nodata", "no data", "na", "nan"), math.nan)
_WORDS |= {word: float(word) for word in ("inf", "+inf", "-inf", "infinity")}
_ANGLE = re.compile(
    r"(?P<before>[NSEW])?\s*(?P<sign>[+-])?(?P<degrees>\d+(?:\.\d+)?)"
    r"(?:[°:\s]+(?P<minutes>\d+(?:\.\d+)?)(?:['′’:\s]+(?P<seconds>\d+(?:\.\d+)?))?)?"
    r"[°'′’\"″”\s]*(?P<after>[NSEW])?"
)


def parse_numbers(
    column: pd.Series, place: str = "", *, large: bool = False, beside: Iterable[pd.Series] = ()
) -> NDArray[np.float64]:
    """Read a categorical column of numbers. What is not a number becomes NaN.

    The decimal mark is settled from the whole column, or else from the table's other numbers,
    given as `beside`. Where ``1,234`` stays ambiguous it is refused, naming `place`, or becomes NaN
    if there is none. In a column known to be `large`, both ``526,000`` and ``526.000`` are
    thousands.
    """
    texts = [_signed(text) for text in column.cat.categories]
    decimal = decimal_mark(texts)
    if decimal is None and any(map(_EITHER.fullmatch, texts)):
        decimal = decimal_mark([*texts, *(x for other in beside for x in other.cat.categories)])
    numbers = []
    for text in texts:
        if _EITHER.fullmatch(text) and large:
            text = text.replace(",", "").replace(".", "")
        elif _EITHER.fullmatch(text) and "," in text and decimal is None:
            if place:
                raise InputError(
                    f"{place}: the comma in '{text}' could mark decimals or thousands. "
                    "Save the column with a decimal point and no thousands separator."
                )
            text = ""
        numbers.append(_number(text, decimal or "."))
    return spread(column, np.array(numbers, dtype=float), np.nan)


def parse_number(text: str, decimal: str | None = None) -> float | None:
    """Read one number. A word for no data gives NaN, and other text None.

    >>> parse_number("2,5"), parse_number("1.000", ","), parse_number("missing"), parse_number("x")
    (2.5, 1000.0, nan, None)
    """
    if decimal != "," and _PLAIN.fullmatch(text):
        return float(text)
    value = _number(_signed(text), decimal or ("," if text.rfind(",") > text.rfind(".") else "."))
    return _WORDS.get(text.lower()) if math.isnan(value) else value


def is_ambiguous(text: str) -> bool:
    """Tell whether a number's mark could stand for decimals or for thousands, as in ``1,234``."""
    return bool(_EITHER.fullmatch(_signed(text)))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark that some numbers show, unless they show both or neither."""
    marks = set()
    for text in texts:
        text = text if text.isascii() else _signed(text)
        last = "," if text.rfind(",") > text.rfind(".") else "."
        if last in text and _DIGITS_AND_MARKS.fullmatch(text) and not _EITHER.fullmatch(text):
            marks.add(".,".replace(last, "") if text.count(last) > 1 else last)
    return marks.pop() if len(marks) == 1 else None


def parse_degrees(column: pd.Series, hemispheres: str) -> NDArray[np.float64]:
    """Read a categorical column of angles, decimal or sexagesimal. The rest become NaN.

    `hemispheres` is ``"NS"`` or ``"EW"``.

    >>> parse_degrees(pd.Series(["-61,25", "61°15'W", "61.25 S"], dtype="category"), "EW")
    array([-61.25, -61.25,    nan])
    """
    angles = [_degrees(_signed(text), hemispheres) for text in column.cat.categories]
    return spread(column, np.array(angles, dtype=float), np.nan)


def _signed(text: str) -> str:
    text = unicodedata.normalize("NFKC", text.translate(_SIGNS)).strip()
    return re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", text)


def _number(text: str, decimal: str) -> float:
    mark = "[ ',]" if decimal == "." else "[ '.]"
    if re.fullmatch(_THOUSANDS.format(mark=mark, decimal=re.escape(decimal)), text):
        text = re.sub(mark, "", text)
    text = text.replace(",", ".")
    return float(text) if _PLAIN.fullmatch(text) and math.isfinite(float(text)) else math.nan


def _degrees(text: str, hemispheres: str) -> float:
    text = text.replace(",", ".").upper()
    if _PLAIN.fullmatch(text):
        return float(text)
    angle = _ANGLE.fullmatch(text)
    if angle is None:
        return math.nan
    letter = (angle["before"] or "") + (angle["after"] or "")
    minutes, seconds = float(angle["minutes"] or 0), float(angle["seconds"] or 0)
    fraction_inside = angle["minutes"] and "." in angle["degrees"]
    contradicts = angle["sign"] == "-" and letter == hemispheres[0]
    if (
        letter not in ("", *hemispheres)
        or max(minutes, seconds) > 60
        or fraction_inside
        or contradicts
    ):
        return math.nan
    size = float(angle["degrees"]) + minutes / 60 + seconds / 3600
    return -size if angle["sign"] == "-" or letter == hemispheres[1] else size
