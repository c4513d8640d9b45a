"""Days on which a camera did not work: problem dates, tables of them, and operation matrices."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from conservai_geo.errors import note
from conservai_geo.surveys.estimates.events import nights_of
from conservai_geo.surveys.formats.camtrapr import PROBLEMS
from conservai_geo.surveys.reading.columns import (
    KEYS,
    ColumnMapping,
    Fields,
    MappedTable,
    read_fields,
)
from conservai_geo.surveys.reading.linking import matching_rows
from conservai_geo.surveys.reading.local_time import read_times
from conservai_geo.surveys.reading.roles import has_position, short_name
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.numbers import parse_numbers
from conservai_geo.tables.table import Table, find_tables
from conservai_geo.tables.time_shapes import take_apart
from conservai_geo.tables.times import DateOrder, Times, parse_times

# When a camera stopped, and when it worked again.
Gap = tuple[np.datetime64, np.datetime64]
_DAY, _NEVER = np.timedelta64(1, "D"), np.datetime64("2200-01-01", "s")
_PROBLEM_NAME = re.compile(r"problem|down.?time|malfunction|outage|failure|inactiv")
# A detection history has the same shape, so a matrix must be named as one of effort.
_MATRIX_NAME = re.compile(r"cam.?op|op.?mat|opera[tcç]|effort|esfuerzo|esfor[cç]o")
_MATRIX_ROW = r"^(?P<station>.*?)(?:__SESS_.*?)?(?:__CAM_(?P<camera>.*))?$"


def problem_fields(fields: Mapping[str, object] | Cells) -> list[str]:
    return [field for pair in PROBLEMS for field in pair if field in fields]


def set_problems_aside(parts: list[MappedTable]) -> tuple[list[MappedTable], list[MappedTable]]:
    """Split off tables of problems, whose `from` and `to` make them look like deployments."""
    named = [
        (table, fields)
        for table, fields in parts
        if _PROBLEM_NAME.search(short_name(table))
        and not (has_position(fields) or problem_fields(fields) or "deploy" in short_name(table))
    ]
    if len(named) == len(parts):
        return [], parts
    renamed = dict(zip(("start", "end"), PROBLEMS[0], strict=True))
    problems = [(t, {renamed.get(name, name): at for name, at in f.items()}) for t, f in named]
    return problems, [part for part in parts if part not in named]


def problem_tables(tables: Sequence[Table], mapping: ColumnMapping) -> list[MappedTable]:
    mapped = [(table, mapping.fields(table, "deployments")) for table in tables]
    return [(t, fields) for t, fields in mapped if fields.keys() & KEYS and problem_fields(fields)]


def operation_matrices(tables: Sequence[Table]) -> list[Table]:
    """Return the tables that have a row for each station and a column for each day."""
    return [
        matrix
        for table in tables
        if _MATRIX_NAME.search(short_name(table))
        for matrix in find_tables(table.file, _may_be_date)
        if matrix.name == table.name and _is_daily(matrix)
    ]


def _may_be_date(key: str) -> bool:
    return sum(map(str.isdigit, key)) >= 3


def gaps_in_row(cells: Cells, times: Mapping[str, Times], row: int) -> Iterator[Gap]:
    """Yield a row's problems. The first and the last day of each are lost whole."""
    for fields in PROBLEMS:
        if all(field not in times or times[field].empty[row] for field in fields):
            continue
        first, last = (
            times[f].clock[row] if f in times else np.datetime64("NaT", "s") for f in fields
        )
        if first <= last:
            yield first, last if times[fields[1]].has_clock[row] else last + _DAY
        elif not np.isnat(first) and (fields[1] not in times or times[fields[1]].empty[row]):
            reason = f"no effort is counted after {cells.quote(row, fields[0])}: no end is given."
            cells.flag(row, "problem dates", reason)
            yield first, _NEVER
        else:
            reason = (
                f"the problem dates {cells.quote(row, *fields)} are no period, and are ignored."
            )
            cells.flag(row, "problem dates", reason)


def without_gaps(deployments: pd.DataFrame, gaps: Mapping[int, Sequence[Gap]]) -> pd.DataFrame:
    """Split deployments, by position, into the periods in which they worked."""
    rows, periods = [], []
    dates = zip(deployments["start"].to_numpy(), deployments["end"].to_numpy(), strict=True)
    for row, (start, end) in enumerate(dates):
        working, resumed = [], start
        for first, after in sorted(gaps.get(row, ())) if start < end else ():
            working.append((resumed, min(first, end)))
            resumed = max(resumed, after)
        working = [(a, b) for a, b in [*working, (resumed, end)] if a < b]
        working = working or [(start, start if start < end else end)]
        rows += [row] * len(working)
        periods += working
    starts, ends = np.array(periods, dtype="M8[s]").T
    return deployments.iloc[rows].assign(start=starts, end=ends)


def subtract_downtime(
    deployments: Cells,
    problems: Sequence[MappedTable],
    matrices: Sequence[Table],
    order: DateOrder | None,
) -> Cells:
    """Take the days that other tables give as lost out of the deployments."""
    sources = [(part[0], _listed_gaps(deployments, part, order)) for part in problems]
    sources += [(matrix, _matrix_gaps(deployments, matrix, order)) for matrix in matrices]
    if not sources:
        return deployments
    gaps = defaultdict(list)
    for _, found in sources:
        for row, gap in found:
            gaps[row].append(gap)
    working = without_gaps(deployments.frame, gaps)
    lost = nights_of(deployments.frame).sum() - nights_of(working).sum()
    names = " and ".join(table.name for table, _ in sources)
    note(f"The downtime in {names} takes {lost:,.0f} trap-nights off the effort.")
    return deployments.holding(working)


def _listed_gaps(
    deployments: Cells, part: MappedTable, order: DateOrder | None
) -> Iterator[tuple[int, Gap]]:
    cells = read_fields([part], None, deployments.flags)
    times = read_times(cells, problem_fields(cells), order)
    names = cells.frame.filter(KEYS).astype(object).fillna("")
    starts = deployments["start"].to_numpy()
    for row, matches in enumerate(_deployments_named(cells, names, deployments)):
        for first, after in gaps_in_row(cells, times, row):
            # A problem with no end lasts until the camera is next set.
            own = [at for at in matches if after < _NEVER or starts[at] < first + _DAY]
            yield from ((at, (first, after)) for at in own)


def _matrix_gaps(
    deployments: Cells, matrix: Table, order: DateOrder | None
) -> Iterator[tuple[int, Gap]]:
    dates = _header_dates(matrix)
    days = parse_times([dates], order, lambda _: f"{matrix.name}, its header")[0].clock
    labels = [position for position in range(len(matrix.header)) if position not in dates.index]
    # R's write.csv may put row numbers, under an empty header, before the names.
    label = next((position for position in labels if matrix.header[position]), labels[0])
    fields: Fields = {"name": (label,), **{str(position): (position,) for position in dates.index}}
    cells = read_fields([(matrix, fields)], None, deployments.flags)
    if not len(cells):
        return
    texts = cells["name"].astype(object).fillna("")
    names = texts.str.extract(_MATRIX_ROW).dropna(axis=1, how="all").fillna("")
    values = np.column_stack([parse_numbers(cells[str(position)]) for position in dates.index])
    worked: dict[int, np.ndarray] = {}
    for row, matches in enumerate(_deployments_named(cells, names, deployments)):
        for at in matches:
            worked[at] = worked.get(at, False) | (values[row] > 0)
    for at, on in worked.items():
        yield from ((at, (day, day + _DAY)) for day in days[~on & ~np.isnat(days)])


def _header_dates(table: Table) -> pd.Series:
    """Return the headers that are dates, by position, less what R and camtrapR add to them."""
    texts = pd.Series([re.sub(r"^X|[+.]\d+h$", "", name) for name in table.header], dtype=object)
    parsed = take_apart(texts.to_numpy())
    return texts[~np.isnat(parsed["day_first"]) | ~np.isnat(parsed["month_first"])]


def _is_daily(table: Table) -> bool:
    dates = _header_dates(table)
    parsed = take_apart(dates.to_numpy())
    return 2 < len(dates) < len(table.header) and any(
        (np.diff(parsed[reading]) == _DAY).mean() > 0.5 for reading in ("day_first", "month_first")
    )


def _deployments_named(cells: Cells, names: pd.DataFrame, deployments: Cells) -> list[list[int]]:
    """Return the deployments that each row names, and warn of rows that name none."""
    shared = [key for key in names if key in deployments]
    joins = [(shared, shared)] if shared else []
    joins += [([names.columns[0]], [key]) for key in KEYS if key in deployments]
    matches = max(
        (
            matching_rows(list(map(tuple, names[ours].to_numpy())), deployments.frame[theirs])
            for ours, theirs in joins
        ),
        key=any,
    )
    unknown = np.array([not rows for rows in matches], dtype=bool)
    reason = f"these name no deployment in {deployments.name}, so their downtime is not used."
    cells.flag(unknown, "unknown deployment", reason, left_out=True)
    return matches
