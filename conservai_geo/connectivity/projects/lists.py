"""Circuitscape's text lists: points, edges, strengths, and pairs to include or exclude.

The table reader is imported only where it is needed, as its pandas would slow a short job.
"""

from __future__ import annotations

import io
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.projects.grids import NO_DATA, read_bytes
from conservai_geo.connectivity.projects.number_text import format_rows
from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.errors import InputError, some, warn
from conservai_geo.files.atomic import atomic_write
from conservai_geo.files.text import decode

MOST_FOCAL_NODES = 10_000
_NUMBERS_AT_ONCE = 2**18
_MANY_CHARACTERS = 100_000


def read_list(path: Path, *columns: str) -> Floats:
    """Read rows of numbers with the named columns, or of any one length if none are named."""
    return _parse(path, decode(read_bytes(path), path), columns)


def write_list(path: Path, *columns: NDArray[np.generic]) -> None:
    """Write columns of numbers. Whole numbers, such as ids, keep all their digits."""
    width = sum(column[:1].size for column in columns)
    count = max(_NUMBERS_AT_ONCE // max(width, 1), 1)
    with atomic_write(path) as draft, draft.open("wb") as file:
        for top in range(0, len(columns[0]), count):
            rows = np.column_stack([column[top : top + count] for column in columns]).astype(float)
            if abs(rows).max() < 1e10:
                file.write(format_rows(rows).data)
                continue
            for row in rows.tolist():
                words = (f"{x:.16g}" if x % 1 == 0 else f"{x:.10g}" for x in row)
                file.write(f"{' '.join(words)}\n".encode())


def warn_of_repeats(keys: Indices, path: Path, what: str) -> None:
    """Say so if several rows give a value for one place."""
    if repeats := keys.size - np.unique(keys).size:
        warn(f"{path.name}: {repeats:,} row(s) repeat an earlier {what}. The last value is used.")


def whole_numbers(values: Floats, path: Path, what: str) -> Indices:
    """Return ids as integers, or refuse a layer of measurements that was given in their place."""
    broken = (values != np.rint(values)) | (abs(values) > 2**53)
    if broken.any():
        raise InputError(
            f"{path} has {np.unique(values).size:,} different values, such as "
            f"{values[broken][0]:.10g}, but the ids of {what} must be whole numbers. "
            "Check that this is the right file."
        )
    return values.astype(np.int64)


def reclassified(values: Floats, table_path: Path, name: str) -> Floats:
    """Apply a class table. As in both programs, values that it does not list stay as they are.

    In either column, -9999 stands for no data.
    """
    from conservai_geo.tables.classes import read_class_table, reclassify

    table = {
        code: np.nan if value == NO_DATA else value
        for code, value in read_class_table(table_path).items()
    }
    if NO_DATA in table:
        values = np.where(np.isnan(values), NO_DATA, values)
    is_listed = np.isin(values, list(table))
    if (unlisted := np.unique(values[~is_listed & ~np.isnan(values)])).size:
        classes = some([f"{code:.10g}" for code in unlisted[:20]], 20, total=unlisted.size)
        warn(
            f"{table_path.name} does not list these values of {name}, which stay as is: {classes}."
        )
    return np.where(
        is_listed, reclassify(np.where(is_listed, values, np.nan), table, name=name), values
    )


@dataclass(frozen=True)
class PairList:
    """Pairs of ids to include or to exclude. To include any is to drop all ids not mentioned."""

    path: Path
    includes: bool
    mentioned: Indices
    pairs: Indices

    def keep(self, ids: Indices) -> Indices:
        """Return the focal ids that take part."""
        if (unknown := np.setdiff1d(self.mentioned, ids)).size:
            warn(f"{self.path.name} names ids that are not focal nodes: {some(unknown.tolist())}.")
        return np.intersect1d(ids, self.mentioned) if self.includes else ids

    def included(self, ids: Indices) -> NDArray[np.bool_]:
        """Return which pairs of the ascending ids are to be solved."""
        a, b = np.searchsorted(ids, self.pairs[np.isin(self.pairs, ids).all(axis=1)]).T
        matrix = np.full((ids.size, ids.size), not self.includes)
        matrix[a, b] = matrix[b, a] = self.includes
        np.fill_diagonal(matrix, False)
        return matrix


def read_pairs(path: Path) -> PairList:
    """Read a list under `mode include` or `mode exclude`, or a matrix under `min` and `max`."""
    from conservai_geo.tables.numbers import parse_number

    text = decode(read_bytes(path), path)
    words = text[:400].lower().translate(str.maketrans(',;"', "   ")).split()
    if words[:2] in (["mode", "include"], ["mode", "exclude"]):
        rest = re.sub(r"(?i)mode\W+(in|ex)clude[^\r\n]*", "", text, count=1)
        is_empty = words[1] == "exclude" and not rest.strip()
        table = np.empty((0, 2)) if is_empty else _parse(path, rest, ("id", "id"))
        pairs = whole_numbers(table, path, "focal nodes")
        return PairList(path, words[1] == "include", np.unique(pairs), pairs)
    limits = [limit for word in words[1:4:2] if (limit := parse_number(word)) is not None]
    if words[:3:2] != ["min", "max"] or len(limits) < 2:
        raise InputError(
            f"{path} must start with `mode include` or `mode exclude` above a list of pairs, or "
            "with `min` and `max` lines above a matrix."
        )
    matrix = _parse(path, re.sub(r"(?i)(min|max)\W+[^\r\n]*", "", text, count=2), ())
    rows, columns = (
        whole_numbers(ids, path, "focal nodes") for ids in (matrix[1:, 0], matrix[0, 1:])
    )
    i, j = np.nonzero((matrix[1:, 1:] >= limits[0]) & (matrix[1:, 1:] <= limits[1]))
    return PairList(path, True, np.union1d(rows, columns), np.column_stack([rows[i], columns[j]]))


def _parse(path: Path, text: str, columns: tuple[str, ...]) -> Floats:
    # The quick way, for plain numbers. In a short list, a comma could be a decimal mark.
    for separator in (None, ",") if len(text) > _MANY_CHARACTERS else (None,):
        with suppress(ValueError, UserWarning), warnings.catch_warnings(action="error"):
            table = np.loadtxt(io.StringIO(text, newline=None), ndmin=2, delimiter=separator)
            if len(columns) in (0, table.shape[1]) and not np.isnan(table).any():
                return table

    from conservai_geo.tables.rows import rows_from_text

    rows = rows_from_text(text, str(path), {column: [column] for column in columns})
    numbers: list[list[float]] = []
    for row in rows.rows:
        values = rows.numbers(row)
        if len(rows.columns) == len(columns) > 0 and len(values) == len(rows.header):
            values = [values[rows.columns[column]] for column in columns]
        found = [value for value in values if value is not None]
        length = len(columns) or len(numbers[0] if numbers else list(filter(None, row.cells)))
        if len(found) != length or np.isnan(found).any():
            raise rows.error(
                row,
                f"expected {length} number(s)"
                f"{' (' + ', '.join(columns) + ')' if columns else ''}, but found "
                f"{' '.join(row.cells)[:80]!r}. Correct or remove that line.",
            )
        numbers.append(found)
    if not numbers:
        raise InputError(
            f"{path} has no rows of plain numbers, written as in 1234.5. Check the file."
        )
    return np.array(numbers)
