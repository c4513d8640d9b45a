"""Reading one table into plain columns."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from conservai_geo.errors import InputError, note, some, suggest, warn
from conservai_geo.files.in_memory import TableSource, as_path
from conservai_geo.tables.files import single_file
from conservai_geo.tables.flags import Flags
from conservai_geo.tables.headers import Headers, find_columns, header_key
from conservai_geo.tables.labels import has_value
from conservai_geo.tables.numbers import parse_numbers
from conservai_geo.tables.table import Table, find_tables, unguarded
from conservai_geo.tables.times import DateOrder, parse_times

_LISTED = 8


def read_table(
    path: TableSource,
    columns: Headers,
    *,
    required: Collection[str] = (),
    times: Collection[str] = (),
    numbers: Collection[str] = (),
    verbatim: Collection[str] = (),
    date_order: DateOrder | None = None,
    note_unused: bool = True,
) -> pd.DataFrame:
    """Read a CSV file, or the sheet of an Excel or OpenDocument workbook that has these columns.

    Separator, encoding, title rows, empty rows and the spelling of headers, numbers and dates
    may be as people save them. The user is told of other sheets and columns.

    Parameters
    ----------
    path : path or pandas.DataFrame
    columns : mapping
        Each column's name, and the other headers that it may have.
    required : collection of str
        The columns that must exist. Others are left out of the result if they do not.
    times, numbers : collection of str
        The columns to parse. Times are the clock times as written, to the second.
    verbatim : collection of str
        Columns of text whose inner spaces and accents must stay as they are, such as file names.
    date_order : {"dmy", "mdy"}, optional
        How to read 03/04/2020, if the dates do not settle it.
    note_unused : bool
        Whether to name the other columns. Turn it off for a format that always has some.

    Returns
    -------
    pandas.DataFrame
        Indexed by the row number that a spreadsheet shows. An empty cell is missing.

    Raises
    ------
    InputError
        If a required column is absent, or a cell is not the time or number that it should be.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "owls.csv")).write_text("Site;Mass (g)\\nRidge;412,5\\n")
    ...     owls = read_table(path, {"site": ["station"], "mass": []}, numbers=["mass"])
    >>> owls.to_dict("index")
    {2: {'site': 'Ridge', 'mass': 412.5}}
    """
    headers = {name: (name, *others) for name, others in columns.items()}
    file = as_path(path, "table", table=True)
    table, positions = choose_table(file, headers, required, note_unused)
    flags = Flags()
    cells = table.read(positions, flags, varied=verbatim)
    frame = cells.astype(object)
    for name in positions.keys() & verbatim:
        frame[name] = [unguarded(text.strip()) or np.nan for text in frame[name].fillna("")]
        frame[name] = frame[name].astype(object)

    def refuse(wrong: np.ndarray, name: str, expected: str) -> None:
        if wrong.any():
            row, header = cells.index[wrong.argmax()], table.header[positions[name]]
            raise InputError(
                f"{table.name}, row {row}: {header} '{cells[name][row]}' is not {expected}."
            )

    numeric = {name: cells[name] for name in numbers if name in positions}
    for name, texts in numeric.items():
        frame[name] = parse_numbers(
            texts, f"{table.name}, column '{name}'", beside=numeric.values()
        )
        refuse(frame[name].isna().to_numpy() & has_value(cells[name]), name, "a number")
    if dated := [name for name in times if name in positions]:
        parsed = parse_times(
            [cells[n] for n in dated], date_order, lambda r: f"{table.name}, row {r}"
        )
        for name, column in zip(dated, parsed, strict=True):
            refuse(column.unreadable, name, "a date or time such as 2020-03-31 14:05:00")
            frame[name] = column.clock
    for flag in flags:
        warn(str(flag))
    return frame.rename_axis("row")


def choose_table(
    path: str | Path, headers: Headers, required: Collection[str], note_unused: bool = True
) -> tuple[Table, dict[str, int]]:
    """Return a file's table that has the most of these columns, and their positions."""
    known = {header_key(header) for names in headers.values() for header in names}
    tables = find_tables(single_file(Path(path)), known.__contains__)
    if not tables:
        raise InputError(f"{path} is empty.")
    table = max(tables, key=lambda each: len(find_columns(each.header, headers)))
    positions = find_columns(table.header, headers)
    for name in [name for name in required if name not in positions] or (
        [] if positions else headers
    ):
        wanted = headers[name][0]
        hint = suggest(wanted, filter(None, table.header))
        if not positions and not hint.startswith("Did"):
            hint += " If that is a row of data, put a row of headers above it."
        raise InputError(f"{table.name} has no column '{wanted}'. {hint}")
    if others := [getattr(each.sheet, "title", "") for each in tables if each is not table]:
        warn(f"{table.name} was read. Sheets not used: {', '.join(others)}.")
    if note_unused:
        _name_unused(table, positions.values())
    return table, positions


def _name_unused(table: Table, used: Collection[int]) -> None:
    if unused := [name for i, name in enumerate(table.header) if name and i not in used]:
        note(f"{table.name}: columns not used: {some(unused, _LISTED)}.")
