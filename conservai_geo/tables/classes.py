"""Tables that give each class of a land-cover map a value, such as a resistance or a score."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conservai_geo.errors import InputError
from conservai_geo.tables.rows import Row, Rows, read_rows

_COLUMNS = {
    "class": ("class", "code", "id", "from", "gridcode"),
    "value": ("resistance", "conductance", "cost", "score", "to"),
}


def read_class_table(path: str | Path) -> dict[float, float]:
    """Read a table of class and value. The value ``missing`` becomes NaN.

    A header and a column of labels are allowed.
    """
    table = read_rows(path, _COLUMNS)[0]
    values: dict[float, float] = {}
    for row in table.rows:
        code, value = _class_and_value(table, row)
        if not np.array_equal(values.setdefault(code, value), value, equal_nan=True):
            raise table.error(
                row,
                f"class {code:.10g} already has the value {values[code]:g}. "
                "Keep one row for each class.",
            )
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
        listed = ", ".join(f"{code:.10g}" for code in absent[:20])
        more = f" and {absent.size - 20:,} more" if absent.size > 20 else ""
        raise InputError(
            f"{name} has classes that its table does not list: {listed}{more}. Add a row for each, "
            "with the value `missing` for a class to leave out."
        )
    return np.array([*(table[code] for code in sorted(table)), np.nan], np.float64)[index]


def _class_and_value(table: Rows, row: Row) -> tuple[float, float]:
    numbers = {i: n for i, n in enumerate(table.numbers(row)) if n is not None}
    named = [table.columns.get(name, -1) for name in _COLUMNS]
    if set(named) <= numbers.keys():
        numbers = {position: numbers[position] for position in named}
    if len(numbers) != 2:
        raise table.error(
            row,
            f"expected a class and its value, but found {len(numbers)} numbers in "
            f"{' '.join(row.cells)!r}. Give two numbers, or a class and the word `missing`.",
        )
    code, value = sorted(numbers)
    if value == named[0] or code == named[1]:
        code, value = value, code
    if not math.isfinite(numbers[code]):
        raise table.error(row, "the class must be a number. Cells without data need no row.")
    return numbers[code], numbers[value]
