"""Finding a column by its header, whatever its letter case, punctuation or bracketed unit."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

Headers = Mapping[str, Sequence[str]]
TOP_ROWS = 40  # how far down a header may be
_BRACKETED = re.compile(r"\s*[(\[].*[)\]]\s*$")


@lru_cache(4096)
def header_key(header: str) -> str:
    """Reduce a column's name to its letters and digits.

    >>> header_key(" Date_Time.Captured "), header_key("Estación")
    ('datetimecaptured', 'estacion')
    """
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", header).casefold()))


@lru_cache(4096)
def bare_key(header: str) -> str:
    """Do the same, without a unit in brackets."""
    return header_key(_BRACKETED.sub("", header))


def find_column(header: Sequence[str], name: str) -> int | None:
    """Return the position of the column that is spelled most like `name`, if there is one."""
    key = header_key(name)
    for spell, wanted in ((str, name), (header_key, key), (bare_key, key)):
        if wanted and wanted in (names := list(map(spell, header))):
            return names.index(wanted)
    return None


def find_columns(header: Sequence[str], columns: Headers) -> dict[str, int]:
    """Return each column's position, by the earliest of its names that the header has."""
    found = {column: [find_column(header, name) for name in columns[column]] for column in columns}
    return {name: p for name, places in found.items() for p in reversed(places) if p is not None}
