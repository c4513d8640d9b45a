"""Usage: the effort of each detector on each occasion, from the trap file or a file of its own."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from conservai_geo import InputError, warn
from conservai_geo.tables import Row, Rows
from conservai_secr.data import row_names

# An occasion is headed by a word for effort, or by a number or a date with at most a short prefix.
_OCCASION = re.compile(r"(usage|effort|used?|occ|occasion|day|night|week|so|[osuvx])?(\d+e)?\d*")
_MOST_EFFORT = 1e15


def usage_in_rows(
    table: Rows, taken: Collection[int], last_occasion: int | None
) -> NDArray[np.float64] | None:
    """Return effort by (row, occasion), from the columns that are not `taken`, if there are any.

    `last_occasion` is the last with a detection, if that is known.
    """
    header = table.header
    occasions = _occasion_columns(header, taken)
    unused = {i: name for i, name in enumerate(header) if i not in (*taken, *occasions)}
    if len(occasions) > 1:
        widest = max(len(row.cells) for row in table.rows)
        unused |= dict.fromkeys(range(len(header), widest), "")
    filled = [i for i in unused if i and any(row.cells[i : i + 1] for row in table.rows)]
    if names := [unused[i] or f"{i + 1} (no header)" for i in filled]:
        warn(
            f"{table.name}: the columns {', '.join(names)} were not used as effort. If they hold "
            "effort, head them with their occasions' numbers. Put a / before covariates."
        )
    rows = [
        Row(line, [cell for i, cell in enumerate(cells) if i not in taken and i not in unused])
        for line, cells in table.rows
    ]
    if not any(any(row.cells) for row in rows):
        return None
    usage = _parse(table, rows, last_occasion in (0, 1))
    _check_for_covariates(table, usage, last_occasion or 0)
    return usage


def usage_by_name(table: Rows, detectors: Sequence[str], last_occasion: int) -> NDArray[np.float64]:
    """Return effort by (detector, occasion), from a table with a row for each detector."""
    first = table.rows[0]
    is_data = first.cells[0] in detectors or "NA" in first.cells
    if not table.header and not is_data and any(map(is_occasion, first.cells[1:])):
        # A header such as "Detector,1,2,3" looks like data.
        table = replace(table, header=first.cells, rows=table.rows[1:])
    padded = row_names.with_empty_heading(table) if row_names.is_one_short(table) else table
    if padded.header[:1] == [""] and sorted(row_names.column(table, 1)) == sorted(detectors):
        table = row_names.without_first_column(padded)
    at = table.columns.get("detector", 0)
    by_name: dict[str, Row] = {}
    for row in table.rows:
        name = table.text(row, at, "detector's name")
        if name not in detectors or name in by_name:
            problem = "repeated" if name in by_name else "not in the trap file"
            raise table.error(
                row,
                f"detector {name!r} is {problem}. Give each detector one line: its name, and then "
                "its effort on each occasion.",
            )
        # camtrapR writes NA before a camera was set up, and after it was taken down.
        by_name[name] = Row(row.line, ["0" if cell == "NA" else cell for cell in row.cells])
    if absent := [name for name in detectors if name not in by_name]:
        raise InputError(
            f"{table.name} lacks {len(absent)} detector(s), such as {absent[0]!r}. Add a line for "
            "each, with 0 for the occasions on which it was idle."
        )
    ordered = replace(table, rows=[by_name[name] for name in detectors])
    usage = usage_in_rows(ordered, [at], last_occasion)
    if usage is None:
        raise InputError(f"{table.name} holds no effort. Head its columns 1, 2, 3 and so on.")
    return usage


def is_occasion(name: str) -> bool:
    """Say whether a header may be that of effort. An empty one may."""
    return bool(_OCCASION.fullmatch(re.sub(r"[(\[].*|[\W_]", "", name.lower())))


def _occasion_columns(header: list[str], taken: Collection[int]) -> list[int]:
    """Find the occasions. Beside numbered ones, a bare "Effort" is a total and "x" a position."""
    names = {i: name for i, name in enumerate(header) if name and i not in taken}
    names = {i: name for i, name in names.items() if is_occasion(name)}
    numbered = [name for name in names.values() if re.search(r"\d", name)]
    if len(numbered) < 2:
        return list(names)
    # R and pandas tell repeated headers apart as Usage, Usage.1, Usage.2.
    return [i for i, name in names.items() if name in numbered or f"{name}.1" in numbered]


def _check_for_covariates(table: Rows, usage: NDArray[np.float64], last_occasion: int) -> None:
    """Warn of last columns that have no detections, and hold numbers unlike the effort before."""
    known = last_occasion or (usage.shape[1] + 1) // 2
    effort, later = usage[:, :known], usage[:, known:]
    is_on_or_off = np.isin(effort, (0, 1)).all()
    unlike = later > (1 if is_on_or_off else 2 * effort.max())
    if is_on_or_off and np.unique(later).size > 2 + len(later) / 2:
        # A part of the last day is effort too, but then few detectors differ from each other.
        unlike |= later % 1 > 0
    if unlike.any():
        column, row = np.argwhere(unlike.T)[0]
        warn(
            f"{table.name}: values such as {later[row, column]:g} were read as the effort of "
            f"occasion {known + column + 1}, but look like a covariate. If they are, detection "
            "comes out too low: put a / before them, or give their column a name."
        )


def _parse(table: Rows, rows: list[Row], one_occasion: bool) -> NDArray[np.float64]:
    rows = [Row(line, cells[0].split() if len(cells) == 1 else cells) for line, cells in rows]
    if _is_digit_strings(rows, one_occasion):
        if any(set("".join(row.cells)) - set("01") for row in rows):
            warn(
                f"{table.name}: usage digits above 1 were read as 1, as R's secr reads them. "
                "To give effort, put spaces between the occasions. Put a / before any covariates."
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
