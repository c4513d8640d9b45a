"""Tables that give each class of a land-cover map a value, such as a resistance or a score."""

from __future__ import annotations

import codecs
import csv
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conservai_geo.errors import InputError

_MISSING = {"missing", "nodata", "no data", "na", "nan"}
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_CLASS_HEADINGS = {"class", "code", "id", "from", "gridcode"}
_VALUE_HEADINGS = {"resistance", "conductance", "cost", "score", "to"}

# A spreadsheet's error, such as #N/A or #REF!, starts no comment.
_COMMENT = re.compile(r"(^|\s)#(\s.*|$)|^#(?!N/A|[A-Z/0]+[!?]).*")
_SAMPLE_LINES = 1000

_Rows = dict[int, list[str]]


def read_text(path: Path) -> str:
    """Return a small text file's content, or say why it cannot be read."""
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def decode(content: bytes, path: Path) -> str:
    """Return the text of UTF-8, of UTF-16 with its mark, or else of Windows' Western code page."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", "replace")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as plain text.")
    return text


def read_class_table(path: str | Path) -> dict[float, float]:
    """Read a table of class and value. The value ``missing`` becomes NaN.

    Columns may be parted by tabs, semicolons, commas or spaces. Title rows, a header, comments
    after ``#`` and a column of labels are allowed.
    """
    path = Path(path)
    rows = split_rows(read_text(path))
    header = drop_heading(rows)
    if not rows:
        raise InputError(f"{path} has no rows of class and value. Write one such as: 41, 1")
    refuse_unclear_commas(path, rows)

    table: dict[float, float] = {}
    for line, fields in rows.items():
        code, value = _class_and_value(fields, header, f"{path}, line {line}")
        if not np.array_equal(table.setdefault(code, value), value, equal_nan=True):
            raise InputError(
                f"{path}, line {line}: class {code:.10g} already has the value {table[code]:g}. "
                "Keep one row for each class."
            )
    return table


def reclassify(
    values: NDArray[Any], table: Mapping[float, float], *, name: str
) -> NDArray[np.float64]:
    """Replace each class by its value. NaN stays NaN, and `name` is the raster's, for errors.

    >>> reclassify(np.array([41, 11, np.nan]), {11: 100, 41: 1}, name="cover.tif").tolist()
    [1.0, 100.0, nan]
    """
    # A class such as 0.1 in a float32 raster equals the table's only at that precision.
    values = np.asarray(values)
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    codes = np.array([*sorted(table), np.nan], dtype)
    index = np.searchsorted(codes, values)
    unknown = (codes[index] != values) & ~np.isnan(values)
    if unknown.any():
        absent = np.unique(values[unknown])
        listed = ", ".join(f"{code:.10g}" for code in absent[:20])
        more = f" and {absent.size - 20:,} more" if absent.size > 20 else ""
        raise InputError(
            f"{name} has classes that its table does not list: {listed}{more}. Add a row for each, "
            "with the value `missing` for a class to leave out."
        )
    return np.array([*(table[code] for code in sorted(table)), np.nan], np.float64)[index]


def split_rows(text: str) -> _Rows:
    """Split the lines by the separator that yields the most rows with two numbers."""
    lines = [_COMMENT.sub("", line).strip() for line in text.splitlines()]

    def usable(separator: str) -> int:
        rows = (_split(line, separator) for line in lines[:_SAMPLE_LINES])
        return sum(sum(to_number(field) is not None for field in row) >= 2 for row in rows)

    separator = max("\t;, ", key=usable)
    rows = {number: _split(line, separator) for number, line in enumerate(lines, start=1)}
    return {number: row for number, row in rows.items() if any(row)}


def drop_heading(rows: _Rows) -> list[str]:
    """Remove the title and header rows from the top, and return the last of them.

    A row that holds a number and is as wide as the next one is data, even if damaged.
    """
    header: list[str] = []
    for (line, fields), (_, below) in pairwise([*rows.items(), (0, [])]):
        numbers = [to_number(field) is not None for field in fields]
        is_full = sum(map(bool, fields)) >= max(len(below) - 1, 2) and len(fields) == len(below)
        if numbers[0] or sum(numbers) >= 2 or (any(numbers) and is_full):
            break
        header = rows.pop(line)
    return header


def to_number(field: str) -> float | None:
    """Read a number with either decimal mark, or a word for no data as NaN."""
    if field.lower() in _MISSING:
        return math.nan
    try:
        return float(field.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def refuse_unclear_commas(path: Path, rows: _Rows) -> None:
    """Refuse 1,000 unless another number shows that commas are decimal marks here."""
    commas = [
        (n, f) for n, row in rows.items() for f in row if "," in f and to_number(f) is not None
    ]
    if commas and all(_THOUSANDS_OR_DECIMALS.fullmatch(field) for _, field in commas):
        line, field = commas[0]
        raise InputError(
            f"{path}, line {line}: {field} could be {field.replace(',', '')} or "
            f"{field.replace(',', '.')}. Write it in one of those two ways."
        )


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    fields = line.split(separator)
    if '"' in line:
        with suppress(csv.Error):
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [field.strip() for field in fields]


def _class_and_value(fields: list[str], header: list[str], place: str) -> tuple[float, float]:
    headings = [heading.lower() for heading in header]
    numbers = {i: n for i, field in enumerate(fields) if (n := to_number(field)) is not None}
    named = [
        [i for i in numbers if i < len(headings) == len(fields) and headings[i] in names]
        for names in (_CLASS_HEADINGS, _VALUE_HEADINGS)
    ]
    if len(numbers) > 2 and [len(columns) for columns in named] == [1, 1]:
        numbers = {columns[0]: numbers[columns[0]] for columns in named}
    if len(numbers) != 2:
        raise InputError(
            f"{place}: expected a class and its value, but found {len(numbers)} numbers in "
            f"{' '.join(fields)!r}. Give two numbers, or a class and the word `missing`."
        )
    first, second = sorted(numbers)
    is_reversed = second in named[0] or first in named[1]
    code, value = (
        numbers[second if is_reversed else first],
        numbers[first if is_reversed else second],
    )
    if not math.isfinite(code):
        raise InputError(f"{place}: the class must be a number. Cells without data need no row.")
    return code, value
