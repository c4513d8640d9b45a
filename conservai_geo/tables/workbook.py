"""Tables saved as Excel or OpenDocument workbooks. A formula gives its saved value."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from conservai_geo.errors import InputError
from conservai_geo.tables.files import File, TooLargeError, check_packing

MAX_WORKBOOK_BYTES = 1_000_000_000
_MAX_SHEET_ROWS = 2**20


@dataclass(frozen=True)
class WorkbookSheet:
    """One sheet of a workbook. `top` holds its first rows."""

    file: File
    top: list[list[str]]
    title: str

    @property
    def name(self) -> str:
        return f"{self.file.name}, sheet '{self.title}'"

    def cells(
        self, header_row: int, columns: Sequence[int], varied: Collection[int]
    ) -> pd.DataFrame:
        """Read columns below the header as categoricals, or plain text for the `varied` ones."""
        with _workbook(self.file) as book:
            rows = islice(_rows(book.get_sheet_by_name(self.title)), header_row + 1, None)
            cells = [[_text(row[c]) for c in columns] for row in rows]
        if len(cells) + header_row >= _MAX_SHEET_ROWS:
            raise TooLargeError(
                f"{self.name} reaches Excel's limit of {_MAX_SHEET_ROWS:,} rows, so it has "
                "probably been cut short. Export the data as CSV."
            )
        index = np.arange(len(cells)) + header_row + 2
        frame = pd.DataFrame(cells, index=index, columns=columns, dtype=object)
        return frame.astype({column: "category" for column in columns if column not in varied})


def workbook_sheets(file: File, rows: int | None = None) -> list[WorkbookSheet]:
    """Read the first rows of each sheet, or all of them."""
    with _workbook(file) as book:
        titles = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        tops = (islice(_rows(book.get_sheet_by_name(title)), rows) for title in titles)
        return [
            WorkbookSheet(file, [list(map(_text, row)) for row in top], title)
            for title, top in zip(titles, tops, strict=True)
        ]


@contextmanager
def _workbook(file: File) -> Iterator[CalamineWorkbook]:
    with file.open() as stream:
        content = io.BytesIO(stream.read())
    try:
        if content.getvalue().startswith(b"PK"):
            check_packing(file.name, zipfile.ZipFile(content).infolist(), MAX_WORKBOOK_BYTES)
            content.seek(0)
        yield CalamineWorkbook.from_filelike(content)
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # some damage makes calamine panic, which is no Exception
        raise InputError(
            f"{file.name} cannot be read as an Excel workbook ({error}). "
            "Save it as .xlsx again, without a password, or as CSV."
        ) from error


def _rows(sheet: CalamineSheet) -> Iterator[Sequence[Any]]:
    """Yield rows from the sheet's first, all of one width, from the first column that is used."""
    return sheet.iter_rows() if sheet.end else iter(())


def _text(value: Any) -> str:
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-")
    if isinstance(value, timedelta):
        return _text(value / timedelta(days=1))
    return str(datetime.combine(value, time()) if type(value) is date else value)
