"""Reading a small table row by row, where the header is optional and spaces may separate cells."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from conservai_geo.errors import InputError
from conservai_geo.files.text import decode
from conservai_geo.tables.files import WORKBOOK_SUFFIXES, single_file
from conservai_geo.tables.headers import TOP_ROWS, Headers, find_columns
from conservai_geo.tables.labels import tidy
from conservai_geo.tables.numbers import decimal_mark, is_ambiguous, parse_number
from conservai_geo.tables.splitting import SPREADSHEET_ERROR, split_text
from conservai_geo.tables.workbook import workbook_sheets

# Squares of numbers stay finite below this, and no measurement comes near it.
_LARGEST = 1e15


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
    sheet : str
        The title of a workbook's sheet. Empty for a text file.
    """

    name: str
    header: list[str]
    columns: dict[str, int]
    rows: list[Row]
    sheet: str = ""
    _decimal: str | None = None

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
            if self._decimal is None and "," in text and is_ambiguous(text):
                readings = f"{text.replace(',', '')} or {text.replace(',', '.')}"
                raise self.error(row, f"{text} could be {readings}. Write it in one of those ways.")
        return [parse_number(text, self._decimal) for text in cells]


def read_rows(path: str | Path, columns: Headers) -> list[Rows]:
    """Read a small table whose header is optional, from a text file or a workbook.

    Cells of a text file may be separated by commas, semicolons, tabs or spaces. Titles, empty rows
    and comments after ``#`` are skipped. For a large table with a header, use `read_table`.

    Parameters
    ----------
    path : str or pathlib.Path
    columns : mapping
        Each column's name, and the headers that it may have, of which the earliest is taken.

    Returns
    -------
    list of Rows
        One for a text file. For a workbook, each sheet with data, by how many of `columns` it has.

    Raises
    ------
    InputError
        If the file cannot be read, or holds no data.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "nets.txt")).write_text("Net;Length (m)\\nA;12,5\\n")
    ...     (nets,) = read_rows(path, {"net": ["net"], "length": ["length"]})
    >>> [nets.number(row, nets.columns["length"], "length") for row in nets.rows]
    [12.5]
    """
    file = single_file(Path(path))
    if file.ends_with(WORKBOOK_SUFFIXES):
        tables = [
            _arrange(sheet.name, dict(enumerate(sheet.top, 1)), columns, sheet.title)
            for sheet in workbook_sheets(file)
        ]
    else:
        with file.open() as stream:
            tables = [rows_from_text(decode(stream.read(), file.name), file.name, columns)]
    if not any(table.rows for table in tables):
        raise InputError(f"{path} holds no rows of data. Check that it is the right file.")
    return sorted((table for table in tables if table.rows), key=lambda t: -len(t.columns))


def rows_from_text(text: str, name: str, columns: Headers) -> Rows:
    """Do as `read_rows` does, for the text of a file called `name`. There may be no rows."""
    return _arrange(name, split_text(text, name), columns)


def _arrange(name: str, lines: Mapping[int, list[str]], columns: Headers, sheet: str = "") -> Rows:
    rows = [Row(line, _trimmed(cells)) for line, cells in lines.items()]
    rows = [row for row in rows if row.cells and not (sheet and row.cells[0].startswith("# "))]
    start = _start_of_data(rows, columns)
    header = rows[start - 1].cells if start and len(rows[start - 1].cells) > 1 else []
    rows = [row for row in rows[start:] if row.cells != header]
    # A workbook's numbers have a decimal point, whatever its cells of text use.
    texts = set() if sheet else {cell for row in rows for cell in row.cells}
    decimal = decimal_mark(filter(parse_number, texts))
    return Rows(name, header, find_columns(header, columns), rows, sheet, decimal)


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
