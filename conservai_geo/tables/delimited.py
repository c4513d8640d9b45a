"""Tables saved as text."""

from __future__ import annotations

import csv
import io
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import pandas as pd

from conservai_geo.errors import InputError
from conservai_geo.files.text import decode_with_encoding
from conservai_geo.progress import Advance, progress_bar
from conservai_geo.tables import files
from conservai_geo.tables.files import File

_SEPARATORS = ",;\t|"
_BLOCK = 2**20
_SLOW_BYTES = 100_000_000


@dataclass(frozen=True)
class DelimitedSheet:
    """A text file, taken to have one separator. `top` holds its first rows.

    `encodings` are those of the text that has been read so far.
    """

    file: File
    top: list[list[str]]
    separator: str
    encodings: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.file.name

    def cells(
        self, header_row: int, columns: Sequence[int], varied: Collection[int]
    ) -> pd.DataFrame:
        """Read columns below the header as categoricals, or plain text for the `varied` ones."""
        # One column more than the header has catches the rows that have too many cells.
        width = len(self.top[header_row])
        wanted = sorted({*columns, width})
        with closing(_blocks(self.file, self.encodings)) as blocks, self._progress() as advance:
            start = io.StringIO(next(blocks))
            rows_above = list(islice(_rows(start, self.separator), header_row + 1))
            header = self.separator.join(map(str, range(width + 1))) + "\n"
            body = _Body(chain([header + start.read()], blocks), advance)
            try:
                frame = pd.read_csv(
                    body,
                    sep=self.separator,
                    usecols=wanted,
                    dtype={str(c): object if c in varied else "category" for c in wanted},
                    index_col=False,
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                )
            except pd.errors.ParserError as error:
                self._refuse_stray_quote(header_row)
                raise InputError(
                    f"{self.name} cannot be split into rows: a quotation mark may be left open, "
                    f"or the file cut short ({str(error).strip()})."
                ) from error
        if body.line_ends > len(frame) + 1:
            self._refuse_stray_quote(header_row)
        frame.index = np.arange(len(frame)) + len(rows_above) + 1
        return frame.set_axis(wanted, axis=1)

    def _progress(self) -> AbstractContextManager[Advance]:
        if self.file.size < _SLOW_BYTES:
            return nullcontext(lambda characters: None)
        return progress_bar(f"Reading {self.name}", self.file.size)

    def _refuse_stray_quote(self, header_row: int) -> None:
        separators = max(len(self.top[header_row]) - 1, 2)
        number = 1
        lines = chain.from_iterable(map(io.StringIO, _blocks(self.file, self.encodings)))
        with suppress(csv.Error):
            for row in _rows(lines, self.separator):
                if swallows_rows(row, self.separator, separators):
                    break
                number += 1
            else:
                return
        raise InputError(
            f'{self.name}, row {number}: a quotation mark (") opens a cell that swallows the '
            "rows after it. Remove the mark, or close it."
        )


class _Body(io.TextIOBase):
    """Blocks of text as a file for pandas, with a count of their lines."""

    def __init__(self, blocks: Iterator[str], advance: Advance) -> None:
        self._blocks, self._advance = filter(None, blocks), advance
        self.line_ends = 0

    def read(self, size: int | None = -1) -> str:
        text = next(self._blocks, "")
        self.line_ends += text.count("\n")
        self._advance(len(text))
        return text


def delimited_sheets(file: File, rows: int) -> list[DelimitedSheet]:
    """Read a file's first rows with each separator in turn."""
    _check_size(file)
    start = next(_blocks(file, set()), "")[: _BLOCK // 8]
    return [
        DelimitedSheet(file, list(islice(_rows(io.StringIO(start), separator), rows)), separator)
        for separator in _SEPARATORS
    ]


def swallows_rows(cells: Sequence[str], separator: str, per_row: int) -> bool:
    """Tell whether a quoted cell runs over several lines, and holds a row's worth of separators."""
    return any("\n" in cell and cell.count(separator) >= per_row for cell in cells)


def _rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _blocks(file: File, encodings: set[str]) -> Generator[str, None, None]:
    """Decode a file some whole lines at a time, to save memory, and add to `encodings`."""
    with file.open() as stream:
        while block := stream.read(_BLOCK):
            # UTF-16 cannot be cut at a byte that ends a line.
            block += stream.read() if b"\0" in block else stream.readline()
            text, encoding = decode_with_encoding(block, file.name)
            encodings.add(encoding)
            yield io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def _check_size(file: File) -> None:
    size, line_ends = 0, np.zeros(2, np.int64)
    with file.open() as stream:
        while block := stream.read(_BLOCK):
            size += len(block)
            codes = np.frombuffer(block, np.uint8)
            line_ends += [np.count_nonzero(codes == ord(end)) for end in "\n\r"]
            if max(size, file.size) > files.MAX_BYTES or line_ends.max() > files.MAX_ROWS + 1:
                raise files.TooLargeError(
                    f"{file.name} is over the limit for one table, which is {files.MAX_ROWS:,} "
                    f"rows and {files.MAX_BYTES / 1e9:g} GB. Split the data into smaller parts."
                )
