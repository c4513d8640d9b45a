"""Reading a small table row by row, where the header is optional and spaces may separate cells."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from conservai_geo.errors import InputError, warn
from conservai_geo.files.in_memory import TableSource, as_path
from conservai_geo.files.text import decode
from conservai_geo.tables.files import WORKBOOK_SUFFIXES, single_file
from conservai_geo.tables.headers import TOP_ROWS, Headers, find_columns
from conservai_geo.tables.labels import tidy
from conservai_geo.tables.numbers import decimal_mark, is_ambiguous, parse_number
from conservai_geo.tables.splitting import SPREADSHEET_ERROR, split_text
from conservai_geo.tables.workbook import WorkbookSheet, workbook_sheets

# Squares of numbers stay finite below this, and no measurement comes near it.
_LARGEST = 1e15
_TOTAL = re.compile(r"(?i)((grand|sub) ?)?(totale?s?|totaux|summe|gesamt):?")
# Above other data, these are the names of animals or places.
_FOOTER = re.compile(r"(?i)((grand|sub) ?)?(sum|suma|soma|mean|average):?")


class Row(NamedTuple):
    """A row of a table.

    Attributes
    ----------
    line : int
        Its number, as an editor or a spreadsheet shows it.
    cells : list of str
        Its text, without the empty cells at its end.
    """

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Rows:
    """A text file or a sheet, as `read_rows` returns it.

    Attributes
    ----------
    name : str
        What messages call it.
    header : list of str
        Empty if there is none.
    columns : dict
        The position of each column that was asked for and is in the header.
    rows : list of Row
        Those below the header.
    separator : str
        What separates a text file's cells. A space stands for any run of spaces and tabs.
    decimal : str or None
        The decimal mark, if the numbers of a text file show it.
    sheet : str
        The title of a workbook's sheet. Empty for a text file.
    other_sheets : tuple of str
        The workbook's other sheets that are not empty. Tell the user of those that go unused.
    """

    name: str
    header: list[str]
    columns: dict[str, int]
    rows: list[Row]
    separator: str = ""
    decimal: str | None = None
    sheet: str = ""
    other_sheets: tuple[str, ...] = ()

    def error(self, row: Row, problem: str) -> InputError:
        """Make an error that names a row.

        Parameters
        ----------
        row : Row
        problem : str
            What is wrong, and how to fix it.

        Returns
        -------
        InputError
        """
        return InputError(f"{self.name}, {'row' if self.sheet else 'line'} {row.line}: {problem}")

    def text(self, row: Row, position: int, what: str) -> str:
        """Read a cell that must be filled.

        Parameters
        ----------
        row : Row
        position : int
        what : str
            What an error calls the value.

        Returns
        -------
        str

        Raises
        ------
        InputError
            If the cell is empty, or holds ``NA`` or a spreadsheet's error.
        """
        text = row.cells[position] if position < len(row.cells) else ""
        if text in ("", "NA") or SPREADSHEET_ERROR.fullmatch(text):
            raise self.error(row, f"the {what} is missing. Fill it in, or remove the line.")
        return text

    def number(self, row: Row, position: int, what: str) -> float:
        """Read a cell that must hold a finite number.

        Parameters
        ----------
        row, position, what
            As for `text`.

        Returns
        -------
        float

        Raises
        ------
        InputError
            If it holds anything else.
        """
        text, value = self.text(row, position, what), self.numbers(row, position, position + 1)[0]
        if value is None or not abs(value) < _LARGEST:
            raise self.error(row, f"the {what} is {text!r}. Write a plain number.")
        return value

    def numbers(self, row: Row, start: int = 0, stop: int | None = None) -> list[float | None]:
        """Read a row's cells as numbers, with the decimal mark that the table uses.

        Parameters
        ----------
        row : Row
        start, stop : int, optional
            The slice of its cells to read.

        Returns
        -------
        list of float or None
            NaN for a word such as ``missing`` or ``NA``, and None for other text.

        Raises
        ------
        InputError
            If the table does not show whether the comma in ``1,000`` marks decimals or thousands.
        """
        cells = row.cells[start:stop]
        for text in cells:
            if self.decimal is None and "," in text and is_ambiguous(text):
                readings = f"{text.replace(',', '')} or {text.replace(',', '.')}"
                raise self.error(row, f"{text} could be {readings}. Write it in one of those ways.")
        return [parse_number(text, self.decimal) for text in cells]


def read_rows(path: TableSource, columns: Headers, *, sheets: Collection[str] = ()) -> Rows:
    """Read a small table whose header is optional, from a text file or a workbook.

    Cells of a text file may be separated by commas, semicolons, tabs or spaces. Titles, empty rows
    and comments after ``#`` are skipped, and a row of units or totals with a warning. For a large
    table with a header, use `read_table`.

    Parameters
    ----------
    path : str or pathlib.Path
    columns : mapping
        Each column's name, and the headers that it may have, of which the earliest is taken.
    sheets : collection of str
        Words, in lower case, that the title of the right sheet may hold. They choose among the
        sheets with three of `columns` or more, or else among all.

    Returns
    -------
    Rows

    Raises
    ------
    InputError
        If the file cannot be read, or holds no data.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "nets.txt")).write_text("Net;Length (m)\\nA;12,5\\n")
    ...     nets = read_rows(path, {"net": ["net"], "length": ["length"]})
    >>> [nets.number(row, nets.columns["length"], "length") for row in nets.rows]
    [12.5]
    """
    file = single_file(Path(as_path(path, "table", table=True)))
    if file.ends_with(WORKBOOK_SUFFIXES):
        table = _choose_sheet(workbook_sheets(file), columns, sheets)
    else:
        with file.open() as stream:
            table = rows_from_text(decode(stream.read(), file.name), file.name, columns)
    if table is None or not table.rows:
        raise InputError(f"{file.path} holds no rows of data. Check that it is the right file.")
    return table


def rows_from_text(text: str, name: str, columns: Headers) -> Rows:
    """Do as `read_rows` does, for the text of a file called `name`. There may be no rows."""
    lines, separator = split_text(text, name)
    table = _only_data(_arrange(name, lines, columns))
    texts = {cell for row in table.rows for cell in row.cells}
    return replace(table, separator=separator, decimal=decimal_mark(filter(parse_number, texts)))


def _choose_sheet(
    sheets: Sequence[WorkbookSheet], columns: Headers, words: Collection[str]
) -> Rows | None:
    def merit(table: Rows) -> tuple[bool, bool, bool, int, bool]:
        found, is_titled = len(table.columns), any(word in table.sheet.lower() for word in words)
        top = [[parse_number(cell) for cell in row.cells] for row in table.rows[:TOP_ROWS]]
        is_numeric = 2 * sum(len(row) - row.count(None) > 1 for row in top) > len(top)
        return bool(table.rows), found >= 3, is_titled, found, is_numeric

    tables = []
    for sheet in sheets:
        lines = {n: row for n, row in enumerate(sheet.top, 1) if not row[0].startswith("# ")}
        if any(map(any, lines.values())):
            tables.append(replace(_arrange(sheet.name, lines, columns), sheet=sheet.title))
    if not tables:
        return None
    chosen = max(tables, key=merit)
    others = tuple(table.sheet for table in tables if table is not chosen)
    return _only_data(replace(chosen, other_sheets=others))


def _arrange(name: str, lines: Mapping[int, list[str]], columns: Headers) -> Rows:
    rows = [row for line, cells in lines.items() if (row := Row(line, _trimmed(cells))).cells]
    start = _start_of_data(rows, columns)
    header = rows[start - 1].cells if start and len(rows[start - 1].cells) > 1 else []
    rows = [row for row in rows[start:] if row.cells != header]
    filled = {i for cells in (header, *(r.cells for r in rows)) for i, c in enumerate(cells) if c}
    if len(filled) <= max(filled, default=-1):
        header = [cell for i, cell in enumerate(header) if i in filled]
        rows = [Row(n, [c for i, c in enumerate(cells) if i in filled]) for n, cells in rows]
    return Rows(name, header, find_columns(header, columns), rows)


def _only_data(table: Rows) -> Rows:
    """Leave out units and totals. A label that rows share, as "Sum" for summer, marks no total."""
    labels = [next(filter(None, row.cells)) for row in table.rows]
    counts, kept = Counter(labels), []
    footer = len(labels)
    while footer and (
        len(table.rows[footer - 1].cells) == 1
        or any(words.fullmatch(labels[footer - 1]) for words in (_TOTAL, _FOOTER))
    ):
        footer -= 1
    for position, (row, label) in enumerate(zip(table.rows, labels, strict=True)):
        sums_up = _TOTAL.fullmatch(label) or (position >= footer and _FOOTER.fullmatch(label))
        if sums_up and counts[label] == 1:
            warn(str(table.error(row, f"{label!r} sums up the other rows, and was left out.")))
        elif table.columns and position == 0 and not re.search(r"\d", "".join(row.cells)):
            warn(str(table.error(row, "it holds no number, and was taken for a row of units.")))
        else:
            kept.append(row)
    return replace(table, rows=kept)


def _trimmed(cells: list[str]) -> list[str]:
    cells = [tidy(cell) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _start_of_data(rows: Sequence[Row], columns: Headers) -> int:
    """Skip to below a row that names two of the columns, or else to the first that is no title."""
    for position, row in enumerate(rows[:TOP_ROWS]):
        if len(set(find_columns(row.cells, columns).values())) >= 2:
            return position + 1
    numeric = (
        [parse_number(cell) is not None for cell in row.cells] for row in [*rows, *rows[-1:]]
    )
    for position, (own, below) in enumerate(pairwise(numeric)):
        # A row with one number is data, even if damaged, where it is shaped like the next.
        alike = len(own) == len(below) or all(a == b for a, b in zip(own, below, strict=False))
        if own[0] or sum(own) >= 2 or (any(own) and alike):
            return position
    return len(rows)
