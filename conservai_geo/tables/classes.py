"""Tables that give each class of a land-cover map a value, such as a resistance or a score."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conservai_geo.errors import InputError, note, some, warn
from conservai_geo.tables.headers import bare_key, header_key
from conservai_geo.tables.numbers import is_ambiguous
from conservai_geo.tables.rows import Row, Rows, read_rows

_CLASS = (
    *("class", "code", "gridcode", "lucode", "landcover", "lulc", "category", "old", "is", "from"),
    *("clase", "classe", "klasse", "codigo"),
)
_VALUE = (
    *("resistance", "conductance", "cost", "friction", "score", "suitability", "becomes", "new"),
    *("to", "resistencia", "costo", "coste", "custo", "cout", "kosten", "widerstand"),
)
_EASE = ("conductance", "suitability", "score")
# A GIS heads the class "Value" and numbers the rows in "ID". People also write "ID,Value".
_EITHER = ("value", "valor", "valeur", "wert")
_BOOKKEEPING = ("oid", "fid", "objectid", "rowid", "count", "cells", "pixels", "area")
_WORD = re.compile(r"(?:[A-Z]{2,}|[^\W\d_])[^\W\d_A-Z]*")
_COLUMNS = {"class": (*_CLASS, "id"), "value": _VALUE, "either": _EITHER}


def read_class_table(path: str | Path, *, of_resistance: bool = False) -> dict[float, float]:
    """Read a table that gives each class a value.

    Parameters
    ----------
    path : str or pathlib.Path
        A text file or a workbook. Without a header, each row holds the class and then its value,
        and may hold a label.
    of_resistance : bool
        Warn if the header calls the values a conductance, a suitability or a score.

    Returns
    -------
    dict
        The value of each class. The word ``missing`` becomes NaN.

    Raises
    ------
    InputError
        If a row is incomplete, or the columns or a number could be read in two ways.
    """
    table = read_rows(path, _COLUMNS)
    # Where spaces separate the cells, a heading or a label of two words shifts the columns.
    shifted = table.separator == " " and {len(r.cells) for r in table.rows} != {len(table.header)}
    columns = _choose_columns(table) if table.header and not shifted else None
    if of_resistance and columns and _headed(table, columns[1:], _EASE):
        warn(
            f"{table.name}: the column {table.header[columns[1]]!r} is used as resistance, where a "
            "higher value is harder to cross. If it means the opposite, give 1 / value."
        )
    values: dict[float, float] = {}
    written = []
    for row in table.rows:
        at_class, at_value = columns or _two_numbers(table, row)
        code, value = table.number(row, at_class, "class"), _value(table, row, at_value)
        written.append((row, row.cells[at_value]))
        if not np.array_equal(values.setdefault(code, value), value, equal_nan=True):
            raise table.error(
                row,
                f"class {code:.10g} already has the value {values[code]:g}. "
                "Keep one row for each class.",
            )
    _refuse_unclear_points(table, written)
    if table.other_sheets:
        warn(f"{table.name} was read. Sheets not used: {', '.join(table.other_sheets)}.")
    return values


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
        listed = some((f"{code:.10g}" for code in absent[:20]), 20, total=absent.size)
        raise InputError(
            f"{name} has classes that its table does not list: {listed}. Add a row for each, "
            "with the value `missing` for a class to leave out."
        )
    return np.array([*(table[code] for code in sorted(table)), np.nan], np.float64)[index]


@dataclass(frozen=True)
class Reclassifier:
    """`reclassify`, for reading a raster. `missing` is given to classes that have no value."""

    classes: Mapping[float, float]
    name: str
    missing: float = np.nan

    def __call__(self, values: NDArray[Any]) -> NDArray[np.float64]:
        table = {code: self.missing if np.isnan(x) else x for code, x in self.classes.items()}
        return reclassify(values, table, name=self.name)


def _choose_columns(table: Rows) -> tuple[int, int]:
    """Return the positions of the class and the value, by the headers, and name the others."""
    usable = _candidates(table)
    # "Suitability class" heads a class, and "New class" a value.
    not_values = set(_headed(table, usable, ["class", "code"])) - set(
        _headed(table, usable, ["new"])
    )
    values = _headed(table, set(usable) - not_values, _VALUE)
    classes = _headed(table, set(usable) - set(values), _CLASS)
    either = _headed(table, set(usable) - {*values, *classes}, _EITHER)
    if values:
        classes = classes or either
    classes = classes or _headed(table, set(usable) - {*values, *either}, ["id"])
    if classes:
        values = values or either
    is_named = bool(classes and values)
    if len(usable) == 2:
        others = [i for i in usable if i not in (*classes, *values)]
        classes, values = classes or others[:1], values or others[-1:]
    if len(classes) != 1 or len(values) != 1:
        raise InputError(
            f"{table.name} needs one column of classes and one of values. Its header is: "
            f"{', '.join(table.header)}. Head the two `class` and `value`, and remove any other "
            "column of numbers."
        )
    used = classes[0], values[0]
    names = [repr(name) for name in table.header]
    message = f"{table.name}: the classes are {names[used[0]]}, and their values {names[used[1]]}."
    if unused := [i for i, name in enumerate(table.header) if name and i not in used]:
        say = warn if set(unused) & set(usable) else note
        say(f"{message} Not used: {', '.join(names[i] for i in unused)}.")
    elif not is_named or used[0] > used[1]:
        note(message)
    return used


def _candidates(table: Rows) -> list[int]:
    """Return the columns of numbers that could hold the class or the value."""
    keys = [bare_key(name) for name in table.header]
    filled: Counter[int] = Counter()
    for row in table.rows:
        filled.update(i for i, number in enumerate(table.numbers(row)) if number is not None)
        if max(filled, default=0) >= len(keys):
            raise table.error(
                row,
                "there are more numbers than the header has columns. Give every column a header, "
                "and write decimals with a point.",
            )
    numeric = [i for i, key in enumerate(keys) if 2 * filled[i] >= len(table.rows) or key in _VALUE]
    usable = [i for i in numeric if keys[i] not in _BOOKKEEPING]
    if len(numeric) > 2:
        usable = [i for i in usable if keys[i]]  # R and pandas leave the row numbers unheaded
    if {"from", "to"} <= set(keys) and len(usable) > 2:
        _refuse_ranges(table, keys.index("from"), keys.index("to"))
        return [i for i in usable if keys[i] != "to"]
    return usable


def _headed(table: Rows, positions: Collection[int], names: Sequence[str]) -> list[int]:
    """Return the columns whose header is one of the names, or else has one as a word."""
    whole = [i for i in sorted(positions) if bare_key(table.header[i]) in names]
    words = {i: _WORD.findall(table.header[i]) for i in sorted(positions)}
    return whole or [
        i for i in words if set(map(header_key, words[i])) & (set(names) - {"is", "to"})
    ]


def _refuse_ranges(table: Rows, start: int, end: int) -> None:
    for row in table.rows:
        low, high = table.numbers(row, start, start + 1), table.numbers(row, end, end + 1)
        if low != high:
            raise table.error(
                row,
                "`from` and `to` give a range, and programs differ on which of its ends it holds. "
                "List each class in a row of its own, under `class` and `value`.",
            )


def _two_numbers(table: Rows, row: Row) -> tuple[int, int]:
    """Return the positions of the class and the value in a row that may also hold a label."""
    numbers = [i for i, number in enumerate(table.numbers(row)) if number is not None]
    if len(numbers) != 2:
        raise table.error(
            row,
            f"expected a class and its value, but found {len(numbers)} numbers in "
            f"{' '.join(row.cells)!r}. Give two numbers, or a class and the word `missing`.",
        )
    at, either = table.columns, table.columns.get("either")
    at_class, at_value = at.get("class", either), at.get("value", either)
    is_reversed = at.get("value") == 0 or (at_value is not None and at_value < (at_class or 0))
    return (numbers[1], numbers[0]) if is_reversed else (numbers[0], numbers[1])


def _value(table: Rows, row: Row, position: int) -> float:
    value = next(iter(table.numbers(row, position, position + 1)), None)
    if value is None:
        text = "".join(row.cells[position : position + 1])
        raise table.error(
            row, f"the value is {repr(text) if text else 'empty'}. Write a number, or `missing`."
        )
    return value


def _refuse_unclear_points(table: Rows, written: Sequence[tuple[Row, str]]) -> None:
    """Refuse ``1.000`` beside ``1``, where no number shows what a point means."""
    if table.decimal is None and any(text.isdecimal() or "," in text for _, text in written):
        for row, text in written:
            may_be_thousands = text.endswith("0") or table.separator == ";"
            if may_be_thousands and is_ambiguous(text):
                readings = f"{text.replace('.', '')} or {text.rstrip('0').rstrip('.')}"
                fix = "Write thousands without a point, and decimals with more or fewer digits."
                raise table.error(row, f"{text} could be {readings}. {fix}")
