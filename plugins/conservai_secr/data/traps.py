"""Reading a file of detectors: R secr's trap layout, or SPACECAP's."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from conservai_geo import warn
from conservai_geo.tables import Row, Rows, read_rows

# Where a header has several of these, the earlier is taken.
DETECTOR_NAMES = ("locid", "detector", "detectorid", "trap", "trapid", "station", "camera", "site")
POSITION_NAMES = {
    "x": ("x", "xcoord", "easting", "east", "utmx", "longitude", "lon", "long"),
    "y": ("y", "ycoord", "northing", "north", "utmy", "latitude", "lat"),
}
_NAMES = {"detector": (*DETECTOR_NAMES, "id", "name"), **POSITION_NAMES}
# An occasion is headed by a word for effort, or by a number or a date with at most a short prefix.
_OCCASION = re.compile(r"(usage|effort|used?|occ|occasion|day|night|week|so|[osuvx])?\d*")
_MOST_EFFORT = 1e15


@dataclass(frozen=True)
class Traps:
    """Detectors, with effort by (detector, occasion) if the file gives any."""

    name: str
    detectors: list[str]
    xy: NDArray[np.float64]
    usage: NDArray[np.float64] | None


def read_traps(path: Path, one_occasion: bool = False) -> Traps:
    """Read ``name x y [usage] [/ covariates]``.

    `one_occasion` says that the captures use only occasion 1, so that a lone ``30`` is an effort.
    """
    table = read_rows(path, _NAMES)[0]
    at, header = _columns(table)
    first_seen: dict[str, int] = {}
    for row in table.rows:
        if len(row.cells) < 3:
            raise table.error(row, "a detector needs a name, x and y. Complete the line.")
        name = table.text(row, at["detector"], "detector's name")
        if first_seen.setdefault(name, row.line) != row.line:
            raise table.error(
                row,
                f"detector {name!r} is also on line {first_seen[name]}. Give each detector one "
                "line, and each session its own file if the detectors moved.",
            )
    rows = [Row(row.line, _before_covariates(row.cells, at)) for row in table.rows]
    xy = [[table.number(row, at[axis], f"{axis} coordinate") for axis in "xy"] for row in rows]
    ignored = [
        i for i, name in enumerate(header) if i not in at.values() and not _is_occasion(name)
    ]
    if any(len(row.cells) > i for row in rows for i in ignored):
        warn(
            f"{table.name}: the columns {', '.join(header[i] for i in ignored)} were not used. "
            "If they hold effort, head them with their occasions' numbers."
        )
    skipped = {*at.values(), *ignored, *(i for i, name in enumerate(header) if not name)}
    usage = [
        Row(row.line, [cell for i, cell in enumerate(row.cells) if i not in skipped])
        for row in rows
    ]
    return Traps(table.name, list(first_seen), np.array(xy), _usage(table, usage, one_occasion))


def _columns(table: Rows) -> tuple[dict[str, int], list[str]]:
    at = table.columns
    if "x" not in at or "y" not in at:
        return {"detector": 0, "x": 1, "y": 2}, []
    if "detector" not in at and 0 in at.values():
        # R's write.table gives the column of row names no heading.
        return {"detector": 0, "x": at["x"] + 1, "y": at["y"] + 1}, ["", *table.header]
    return {"detector": 0} | at, table.header


def _is_occasion(name: str) -> bool:
    return bool(_OCCASION.fullmatch(re.sub(r"[(\[].*|[\W_]", "", name.lower())))


def _before_covariates(cells: list[str], at: dict[str, int]) -> list[str]:
    for position in range(max(at["x"], at["y"]), len(cells)):
        if "/" in cells[position] and position != at["detector"]:
            start = cells[position].partition("/")[0].strip()
            return [*cells[:position], start] if start else cells[:position]
    return cells


def _usage(table: Rows, rows: list[Row], one_occasion: bool) -> NDArray[np.float64] | None:
    if not any(any(row.cells) for row in rows):
        return None
    rows = [Row(line, cells[0].split() if len(cells) == 1 else cells) for line, cells in rows]
    if _is_digit_strings(rows, one_occasion):
        if any(set("".join(row.cells)) - set("01") for row in rows):
            warn(
                f"{table.name}: usage digits above 1 were read as 1, as R's secr reads them. "
                "To give effort, put spaces between the occasions."
            )
        rows = [Row(line, [min(digit, "1") for digit in "".join(cells)]) for line, cells in rows]
    lengths = [len(row.cells) for row in rows]
    occasions = max(set(lengths) - {0}, key=lambda length: (lengths.count(length), length))
    for row in rows:
        for cell, effort in zip(row.cells, table.numbers(row), strict=True):
            if effort is None or not 0 <= effort < _MOST_EFFORT:
                raise table.error(
                    row,
                    f"the usage {cell!r} is not a number of 0 or more. Write 0 for an idle "
                    "occasion, and put a / before any covariates.",
                )
        if len(row.cells) != occasions:
            raise table.error(
                row,
                f"the usage covers {len(row.cells)} occasions, and other lines {occasions}. Give "
                "every detector a value for each. A spreadsheet drops leading zeros unless the "
                "column is text.",
            )
    return np.array([table.numbers(row) for row in rows], float)


def _is_digit_strings(rows: list[Row], one_occasion: bool) -> bool:
    """Say whether each digit is an occasion, as in ``0110``, rather than each field."""
    cells = [cell for row in rows for cell in row.cells]
    if not all(cell.isdecimal() for cell in cells):
        return False
    if any(len(cell) > 1 and cell[0] == "0" for cell in cells):
        return True
    if all(len(row.cells) <= 1 for row in rows):
        return not one_occasion
    return all(len(cell) > 3 and not cell.strip("01") for cell in cells)
