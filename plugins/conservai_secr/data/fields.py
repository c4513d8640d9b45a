"""Splitting a file into rows of text. Spaces, commas, semicolons, tabs and Excel all serve."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from conservai_geo import InputError

_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252", "latin_1"]
_COMMENT = re.compile(r"""(^|[\s,;])#(?=(?:[^"]*"[^"]*")*[^"]*$).*""")
_SPREADSHEET_ERROR = re.compile(r"(?<![^\s,;|])#(N/A|[A-Z/0]+[!?])(?![^\s,;|])")
_FIELD = re.compile(r""""([^"]*)"|'([^']*)'|(\S+)""")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")
# No position, effort or covariate comes near this, and squares of numbers stay finite below it.
_ABSURD = 1e15
_BRACKETED = re.compile(r"[(\[].*[)\]]")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Fields:
    """A file's rows below its header, and the header's names if it has one."""

    name: str
    rows: list[Row]
    header: list[str]

    def column(self, names: Sequence[str]) -> int | None:
        """Return the position of the column with the first of these keys that the header has."""
        keys = list(map(key, self.header))
        return next((keys.index(name) for name in names if name in keys), None)

    def columns(self, names: Mapping[str, Sequence[str]]) -> dict[str, int]:
        return {role: i for role in names if (i := self.column(names[role])) is not None}

    def refuse(self, row: Row, problem: str) -> InputError:
        return InputError(f"{self.name}, line {row.line}: {problem}")

    def text(self, row: Row, position: int, what: str) -> str:
        if position >= len(row.cells) or row.cells[position] in ("", "NA"):
            raise self.refuse(row, f"the {what} is missing. Fill it in, or remove the line.")
        return row.cells[position]

    def number(self, row: Row, position: int, what: str) -> float:
        text = self.text(row, position, what)
        if (value := as_number(text)) is None:
            raise self.refuse(row, f"the {what} is {text!r}. Write a plain number.")
        return value


def key(name: str) -> str:
    """Reduce a column's name to its letters and digits, without a unit in brackets.

    >>> key("X_COORD (m)")
    'xcoord'
    """
    return "".join(filter(str.isalnum, _BRACKETED.sub("", name).casefold()))


def as_number(text: str) -> float | None:
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        return None
    return value if abs(value) < _ABSURD and "_" not in text else None


def read_fields(path: Path, known: Collection[str]) -> Fields:
    """Read a file, less comments and empty rows. A header holds two of the `known` keys."""
    try:
        rows = _workbook_rows(path) if path.suffix.lower() == ".xlsx" else _text_rows(path)
    except (OSError, csv.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read ({reason}). Check the path and file.") from error
    rows = [Row(line, _trimmed(cells)) for line, cells in rows]
    rows = [row for row in rows if row.cells]
    header: list[str] = []
    for position, row in enumerate(rows[:20]):
        if len({key(cell) for cell in row.cells} & set(known)) >= 2:
            header, rows = row.cells, rows[position + 1 :]
            break
    else:
        if rows and len(rows[0].cells) > 1 and all(as_number(c) is None for c in rows[0].cells):
            header, rows = rows[0].cells, rows[1:]
    rows = [row for row in rows if row.cells != header]
    if not rows:
        raise InputError(f"{path} holds no rows of data. Check that it is the right file.")
    return Fields(path.name, rows, header)


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _workbook_rows(path: Path) -> list[Row]:
    import pandas as pd

    with path.open("rb") as file:
        try:
            sheet = pd.read_excel(
                file, header=None, dtype=str, keep_default_na=False, engine="openpyxl"
            ).fillna("NA")
        except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
            raise InputError(
                f"{path} is not a whole workbook. Save it again, or as CSV."
            ) from error
    rows = enumerate(sheet.to_numpy().tolist(), 1)
    return [Row(line, cells) for line, cells in rows if not cells[0].lstrip().startswith("#")]


def _text_rows(path: Path) -> list[Row]:
    from charset_normalizer import from_bytes

    readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=100)
    decoded = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path} is not text. Save it as CSV, as .xlsx, or as plain text.")
    whole = _SPREADSHEET_ERROR.sub("NA", str(decoded).lstrip("\ufeff"))
    texts = [_COMMENT.sub("", line) for line in whole.splitlines()]
    separator = _separator([text for text in texts if text.strip()])
    rows = []
    for line, text in enumerate(texts, 1):
        if separator is None:
            cells = ["".join(parts) for parts in _FIELD.findall(text)]
        else:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
        if separator != ",":
            cells = [c.replace(",", ".") if _DECIMAL_COMMA.fullmatch(c) else c for c in cells]
        rows.append(Row(line, cells))
    return rows


def _separator(texts: list[str]) -> str | None:
    """Return the mark that ends the first field of most lines, or None for any white space."""
    for mark in ";,|":
        first_field = re.compile(
            rf'\s*("[^"]*"|[^\s{mark}]*( [^\s\d{mark}-][^\s{mark}]*)*)\s*[{mark}]'
        )
        if sum(bool(first_field.match(text)) for text in texts) > len(texts) / 2:
            return mark
    for mark in ";,\t":
        # Names may hold spaces, but then no field is a run of numbers.
        split = [text.split(mark) for text in texts]
        padded = mark == "\t" and any("\t\t" in text.strip() for text in texts)
        if not padded and all(len(cells) > 2 and not any(map(_is_run, cells)) for cells in split):
            return mark
    return None


def _is_run(cell: str) -> bool:
    return sum(as_number(word) is not None for word in cell.split()) > 1
