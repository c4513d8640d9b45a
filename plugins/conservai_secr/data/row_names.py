"""The column of row numbers or row names that R writes before a table's own columns."""

from __future__ import annotations

import re
from dataclasses import replace

from conservai_geo.tables import Row, Rows

# What R, readr and pandas call that column once they have read the file and saved it again.
_GIVEN_HEADING = re.compile(r"X(\.\d+)?|\.\.\.1|Unnamed: 0")


def column(table: Rows, position: int) -> list[str]:
    return ["".join(row.cells[position : position + 1]) for row in table.rows]


def counts_rows(table: Rows, position: int) -> bool:
    """Say whether a column runs 1, 2, 3 and so on, or from 0."""
    numbers = [str(n) for n in range(len(table.rows) + 1)]
    return column(table, position) in (numbers[1:], numbers[:-1])


def is_one_short(table: Rows) -> bool:
    """Say whether the header lacks one cell, as it does in a file from R's write.table."""
    return bool(table.header) and {len(row.cells) for row in table.rows} == {len(table.header) + 1}


def with_empty_heading(table: Rows) -> Rows:
    """Put the missing cell before a header that `is_one_short`."""
    columns = {name: position + 1 for name, position in table.columns.items()}
    return replace(table, header=["", *table.header], columns=columns)


def without_first_cells(table: Rows) -> Rows:
    """Drop a first column that the header, if there is one, does not count."""
    return replace(table, rows=[Row(line, cells[1:]) for line, cells in table.rows])


def without_first_column(table: Rows) -> Rows:
    return replace(
        without_first_cells(table),
        header=table.header[1:],
        columns={name: position - 1 for name, position in table.columns.items() if position},
    )


def without_given_heading(table: Rows) -> Rows:
    """Take the heading off row numbers that were saved twice. An X before a Y is a coordinate."""
    at = int(table.header[:1] == [""])
    heading, following, *_ = *table.header[at:], "", ""
    if not _GIVEN_HEADING.fullmatch(heading) or following.upper() == "Y":
        return table
    if not counts_rows(table, at):
        return table
    table = without_first_column(table) if at else table
    columns = {name: position for name, position in table.columns.items() if position}
    return replace(table, header=["", *table.header[1:]], columns=columns)
