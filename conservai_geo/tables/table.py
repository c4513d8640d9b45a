"""Finding a table's header, and reading its cells with the row numbers that a user sees."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from conservai_geo.errors import InputError
from conservai_geo.tables.delimited import DelimitedSheet, delimited_sheets
from conservai_geo.tables.files import WORKBOOK_SUFFIXES, File
from conservai_geo.tables.flags import Flags
from conservai_geo.tables.headers import TOP_ROWS, bare_key, find_column, header_key
from conservai_geo.tables.labels import is_no_value, relabel, tidy
from conservai_geo.tables.workbook import WorkbookSheet, workbook_sheets


@dataclass(frozen=True, eq=False)
class Table:
    """A sheet, and the row of it that is the header."""

    sheet: DelimitedSheet | WorkbookSheet
    header_row: int

    @property
    def name(self) -> str:
        return self.sheet.name

    @property
    def file(self) -> File:
        return self.sheet.file

    @cached_property
    def header(self) -> list[str]:
        return [tidy(cell) for cell in self.sheet.top[self.header_row]]

    @cached_property
    def keys(self) -> list[str]:
        return [header_key(name) for name in self.header]

    def find(self, name: str) -> int | None:
        """Return a column's position, whatever its letter case, punctuation or bracketed unit."""
        return find_column(self.header, name)

    def glimpse(self, position: int) -> str:
        """Return what a column's first rows hold, run together."""
        rows = self.sheet.top[self.header_row + 1 :]
        return "".join(
            r[position] for r in rows if position < len(r) and not is_no_value(r[position])
        )

    def read(
        self, columns: Mapping[str, int], flags: Flags, varied: Collection[str] = ()
    ) -> pd.DataFrame:
        """Read columns as tidy text, indexed by row number, without the empty rows.

        Each is a categorical in which an empty cell is missing. Those named in `varied`, whose
        values seldom repeat, stay plain text as written.
        """
        self._flag_repeated_headers(columns.values(), flags)
        shared = {position for name, position in columns.items() if name not in varied}
        plain = set(columns.values()) - shared
        cells = self.sheet.cells(self.header_row, sorted(shared | plain), plain)
        if getattr(self.sheet, "encodings", set()) & {"cp1252", "latin-1"}:
            reason = "read as Western European text. If names look wrong, save it as CSV UTF-8."
            flags.add_for_file(self.name, "encoding", reason)
        filled = np.zeros(len(cells), dtype=bool)
        for position in set(cells) - plain:
            labels = [unguarded(tidy(text)) or None for text in cells[position].cat.categories]
            cells[position] = relabel(cells[position], labels)
            filled |= cells[position].notna().to_numpy()
        for position in plain:
            filled[~filled] = [bool(text.strip()) for text in cells[position].to_numpy()[~filled]]
        if not filled.all():
            cells = cells[filled]
        if len(self.header) in cells:
            self._flag_long_rows(cells[len(self.header)].notna(), flags)
        named = {name: cells[position] for name, position in columns.items()}
        return pd.DataFrame(named, copy=False)

    def _flag_repeated_headers(self, positions: Collection[int], flags: Flags) -> None:
        for name in {self.header[position] for position in positions}:
            if self.header.count(name) > 1:
                reason = f"several columns are headed '{name}'. The first is used."
                flags.add(self.name, [self.header_row + 1], "repeated header", reason)

    def _flag_long_rows(self, long: pd.Series, flags: Flags) -> None:
        problem = "more cells than the header has, so values may sit in the wrong columns."
        if len(long) and long.mean() > 0.5:
            raise InputError(
                f"{self.name}, row {long.idxmax()} and most others: {problem} Name every column, "
                "and put quotes round values that hold the separator, such as a decimal comma."
            )
        flags.add(self.name, long.index[long], "too many cells", problem)


def find_tables(file: File, is_known: Callable[[str], bool]) -> list[Table]:
    """Return a file's tables. The header is the row near the top with the most known names.

    `is_known` is asked about each cell's `header_key`. This also settles the separator.
    """

    def likeness(table: Table) -> tuple[int, int]:
        known = {key for key in (*table.keys, *map(bare_key, table.header)) if is_known(key)}
        return len(known), sum(key[:1].isalpha() for key in table.keys)

    readings: list[list[DelimitedSheet] | list[WorkbookSheet]]
    if file.ends_with(WORKBOOK_SUFFIXES):
        readings = [[sheet] for sheet in workbook_sheets(file, TOP_ROWS)]
    else:
        readings = [delimited_sheets(file, TOP_ROWS)]
    candidates = [
        [Table(sheet, row) for sheet in sheets for row in range(len(sheet.top))]
        for sheets in readings
    ]
    return [max(tables, key=likeness) for tables in candidates if tables]


def unguarded(text: str) -> str:
    """Undo the apostrophe that keeps a spreadsheet from taking text as a formula."""
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text
