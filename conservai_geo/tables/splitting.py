"""Splitting text into cells, where there may be no header to show the separator."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from conservai_geo.errors import InputError
from conservai_geo.tables.delimited import swallows_rows
from conservai_geo.tables.numbers import parse_number

SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
# No comment starts in quotes, or at an error, a colour (#00ff00), "Camera #1" or "Trap #,".
_COMMENT = re.compile(
    r"(^\s*(?=#)|[\s,;](?=#(?![\d,;\t]|[\da-fA-F]{6}\b)))"
    rf'(?!{SPREADSHEET_ERROR.pattern})#(?=(?:[^"]*"[^"]*")*[^"]*$).*'
)
_WORD = re.compile(r""""([^"]*)"|'([^']*)'(?!\S)|(\S+)""")
_SEPARATORS = "\t;|,"  # the comma is last, as it may be a decimal mark
_SAMPLE_LINES = 200


def split_text(text: str, name: str) -> tuple[dict[int, list[str]], str]:
    """Return the cells of a file called `name` by line number, less comments, and the separator.

    >>> split_text("# Costs\\nOpen water;0,5\\n", "costs.txt")
    ({1: [], 2: ['Open water', '0,5']}, ';')
    """
    lines = [_COMMENT.sub("", line) if "#" in line else line for line in text.splitlines()]
    separator = _choose_separator(list(islice(filter(str.strip, lines), _SAMPLE_LINES)))
    if separator == " ":
        return dict(enumerate(map(_words, lines), 1)), separator
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, number = {}, 1
    try:
        for cells in reader:
            if swallows_rows(cells, separator, max(len(cells) - 1, 1)):
                raise csv.Error
            rows[number], number = cells, reader.line_num + 1
    except csv.Error:
        raise InputError(
            f'{name}, line {number}: a quotation mark (") opens a cell that swallows the lines '
            "after it. Remove the mark, or close it."
        ) from None
    return rows, separator


def _choose_separator(lines: Sequence[str]) -> str:
    """Let each line vote for the separator that sets its numbers apart. A space is any blank."""
    votes = Counter(dict.fromkeys(" " + _SEPARATORS, 0))
    for line in lines:
        scores = {separator: _score(line, separator) for separator in _SEPARATORS}
        scores[" "] = 0 if any(scores.values()) else min(_count_numbers(_words(line)), 2)
        best = max(scores, key=scores.__getitem__)
        votes[best] += scores[best]
    separator = votes.most_common(1)[0][0]
    if separator == "\t":
        # Tabs that only line up the columns, or are mixed with spaces, give rows of many widths.
        rows = [line for line in lines if _count_numbers(_words(line))]
        if len({len(_words(row)) for row in rows}) < len({row.count("\t") for row in rows}):
            return " "
    return separator


def _score(line: str, separator: str) -> int:
    """Count up to two numbers, or none if the first cells look like several cells each."""
    cells = [cell.strip('" ') for cell in line.split(separator)]
    numbers = min(_count_numbers(cells), 2) if len(cells) > 1 else 0
    for words in (cell.split(" ") for cell in cells[:3]):
        inside = _count_numbers(words)
        if inside > 1 and (numbers < 2 or (separator == "," and inside == len(words))):
            return 0
    return numbers


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(parse_number(cell) is not None for cell in cells)


def _words(line: str) -> list[str]:
    return ["".join(parts) for parts in _WORD.findall(line)]
