"""Saying which tables and columns were used, and which were not."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

import numpy as np

from conservai_geo.errors import note, some
from conservai_geo.surveys.estimates.events import nights_of
from conservai_geo.surveys.reading.columns import MappedTable, read_fields
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.files import File
from conservai_geo.tables.flags import Flags
from conservai_geo.tables.labels import fold, is_no_value, where
from conservai_geo.tables.numbers import parse_numbers
from conservai_geo.tables.table import Table

_EFFORT = re.compile(r"(?!delta).*(effort|esfuerzo|esforco|nights|noches|noites|nuits|days|dias)")
_FAULT = re.compile(r"problem|fail|malfunc|downtime|inactiv|outage|falla|falha|panne|ausfall")
_NO = ("0", "no", "n", "false", "ok")
_HOW_TO_GIVE_DOWNTIME = "Give any days lost as Problem1_from and Problem1_to."


def report_tables(
    files: Sequence[File],
    opened: Sequence[Table],
    used: Sequence[Table],
    unread: dict[str, str],
    extras: Collection[str],
    flags: Flags,
) -> None:
    """Warn of every table that is not used, but for the `extras` that its format always has."""
    named = {table.name for table in used} | {flag.file for flag in flags}
    used_files = {table.file.name for table in used}
    series = {_series(name) for name in used_files}
    left_over, deeper = [], []
    for file in files:
        in_series = _series(file.name) in series and file.name not in used_files
        tables = [table for table in opened if table.file is file]
        names = [table.name for table in tables if table.name not in named]
        is_extra = file.name in extras or PurePosixPath(file.name).name in extras
        if file.ends_with(".json") or is_extra or (_is_prose(file, tables) and not in_series):
            continue
        if file.name in unread:
            if in_series or file.size:
                flags.add_for_file(file.name, "unread file", f"not read. {unread[file.name]}")
        elif not tables:
            deeper.append(file.name)
        elif in_series and names:
            reason = "is named like a part of the survey, but lacks its headers. Not read."
            flags.add_for_file(file.name, "unread file", reason)
        else:
            left_over += names
    if left_over:
        reason = "not used. Any records, effort or downtime there are not counted."
        flags.add_for_file(some(left_over), "unused table", reason)
    if deeper:
        reason = (
            "not read, because the survey's tables were found in a folder above. Move any that "
            "belong to the survey beside them."
        )
        flags.add_for_file(some(deeper), "unused table", reason)


def _series(name: str) -> str:
    return re.sub(r"[\d_ -]", "", name.lower())


def _is_prose(file: File, tables: Sequence[Table]) -> bool:
    """Tell a text file of notes from a table that was saved as text."""
    if not file.ends_with(".txt") or re.search("readme|licen[cs]e", file.name.lower()):
        return file.ends_with(".txt")
    widths = [[len(row) for row in table.sheet.top if row] for table in tables]
    return any(len(set(own)) != 1 or own[0] < 2 for own in widths)


def note_columns(roles: dict[str, Sequence[MappedTable]]) -> None:
    """Say what the first table of each role gave, and which of its columns were not used."""
    firsts = [(role, *parts[0]) for role, parts in roles.items() if parts]
    for table in dict.fromkeys(table for _, table, _ in firsts):
        gives = " and ".join(role for role, own, _ in firsts if own is table)
        rest = _unused(table, [(own, fields) for _, own, fields in firsts])
        used = [name for at, name in enumerate(table.header) if name and at not in rest]
        ignored = f" Not used: {some([table.header[at] for at in rest])}." if rest else ""
        note(f"{table.name} gives the {gives}, from the columns {some(used, 20)}.{ignored}")


def flag_effort_columns(
    deployments: Cells, stations: Sequence[MappedTable], all_read: Sequence[MappedTable]
) -> None:
    """Warn of unused columns that speak of faults, or give another effort than the dates."""
    table, *_ = deployments.tables
    nights = nights_of(deployments.frame).groupby(level=0).sum(min_count=1)
    # In a table of records, reading every column again would take too long.
    holds_records = any(own is table and "species" in fields for own, fields in all_read)
    wanted = {
        table.header[at]
        for at in _unused(table, all_read)
        if not holds_records or _speaks_of_effort(table.keys[at])
    }
    parts: list[MappedTable] = [
        (own, {name: (own.header.index(name),) for name in wanted if name in own.header})
        for own in deployments.tables
    ]
    if wanted and all(fields for _, fields in parts):
        cells = read_fields(parts, None, Flags())
        cells = deployments.holding(cells.frame[cells.frame.index.isin(nights.index)])
        for name in filter(wanted.__contains__, dict.fromkeys(table.header)):
            key = table.keys[table.header.index(name)]
            _flag_column(cells, name, key, nights[cells.frame.index].to_numpy())
    for own, _ in stations:
        if names := [
            own.header[at] for at in _unused(own, all_read) if _speaks_of_effort(own.keys[at])
        ]:
            reason = f"not used: {some(names)}. Effort comes only from the deployments' dates."
            deployments.flags.add_for_file(own.name, "unused column", reason)


def _flag_column(cells: Cells, name: str, key: str, nights: np.ndarray) -> None:
    given = parse_numbers(cells[name])
    # People count the first and the last day, or only one of them.
    agrees = np.abs(given - nights) <= 1
    if _FAULT.search(key):
        rows = where(cells[name], lambda text: not is_no_value(text) and fold(text) not in _NO)
        reason = f"the column '{name}' is not used (the first says {cells.quote(rows, name)})."
    elif _EFFORT.match(key) or 2 * (agrees & (nights > 5)).sum() > len(nights):
        rows = ~agrees & ~np.isnan(given)
        dated = np.nan_to_num(nights[rows][:1]).sum()
        reason = (
            f"the column '{name}' is not used, and differs from the dates (the first says "
            f"{cells.quote(rows, name)}, where they give {dated:,.0f} trap-nights)."
        )
    else:
        return
    cells.flag(rows, "unused column", f"{reason} {_HOW_TO_GIVE_DOWNTIME}")


def _speaks_of_effort(key: str) -> bool:
    return bool(_EFFORT.match(key) or _FAULT.search(key))


def _unused(table: Table, parts: Sequence[MappedTable]) -> list[int]:
    read = {
        at for own, fields in parts if own is table for found in fields.values() for at in found
    }
    return [at for at, name in enumerate(table.header) if name and at not in read]
