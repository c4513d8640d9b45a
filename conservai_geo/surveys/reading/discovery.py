"""Recognising a survey's tables by their headers, among whatever else a folder holds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from conservai_geo.errors import InputError
from conservai_geo.surveys.formats import LAYOUTS
from conservai_geo.surveys.formats.layout import Layout
from conservai_geo.surveys.reading.columns import KEYS, ColumnMapping, Fields
from conservai_geo.tables.files import MAX_TABLES, File, TooLargeError, files_by_depth
from conservai_geo.tables.flags import Doubts
from conservai_geo.tables.table import Table, find_tables

MappedTable = tuple[Table, Fields]
_NEEDS = {"deployments": ("start", "end"), "detections": ("species", "date")}
_ROLES = (*_NEEDS, "stations")
_LISTED = 8


@dataclass(frozen=True)
class SurveyTables:
    """The tables of one survey, each perhaps in several parts, and the files beside them."""

    layout: Layout
    deployments: list[MappedTable]
    detections: list[MappedTable]
    stations: list[MappedTable]
    species_lists: list[MappedTable]
    files: list[File]
    in_one_table: bool


@dataclass
class _Search:
    """What has been seen so far. `unread` says why each such file could not be opened."""

    mapping: ColumnMapping
    files: list[File] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    roles: dict[str, list[MappedTable]] = field(
        default_factory=lambda: {role: [] for role in _ROLES}
    )

    def look_at(self, file: File) -> None:
        self.files.append(file)
        if file.ends_with(".json"):
            return
        try:
            tables = find_tables(file, self.mapping.is_known)
        except TooLargeError:
            raise
        except InputError as error:
            self.unread[file.name] = str(error)
            return
        if not tables:
            self.unread[file.name] = f"{file.name} is empty."
        for table in tables:
            self.tables.append(table)
            if role := _role(table, self.mapping):
                self.roles[role].append((table, self.mapping.fields(table, role)))


def find_survey(
    path: Path, mapping: ColumnMapping, doubts: Doubts, needed: Sequence[str] = tuple(_NEEDS)
) -> SurveyTables:
    """Look as deep into a folder or zip as it takes to find the tables that are needed."""
    search = _Search(mapping)
    roles = search.roles
    for level in files_by_depth(path.parent if _is_descriptor(path) else path):
        if len(search.files) + len(level) > MAX_TABLES:
            raise TooLargeError(
                f"{path} holds more than {MAX_TABLES:,} files that may be tables, which is the "
                "limit. Put the survey's tables in a folder of their own."
            )
        for file in level:
            search.look_at(file)
        if all(roles[role] for role in needed):
            break
    in_one_table = not roles["deployments"]
    if in_one_table:
        roles["deployments"] = _deployments_among_detections(roles["detections"], mapping)
    if missing := [role for role in needed if not roles[role]]:
        if search.tables:
            mapping.check_used(dict.fromkeys(roles, search.tables))
        raise InputError(_what_is_missing(path, missing, search))
    folders = sorted({str(table.file.folder) for table, _ in roles["deployments"]})
    if len(folders) > 1:
        raise InputError(
            f"{path} holds several surveys, in {', '.join(folders[:_LISTED])}. "
            "Give each folder as a source of its own; they are then pooled."
        )
    layout, detections = _detections(roles["detections"] if "detections" in needed else [], doubts)
    deployments = _alike_parts(roles["deployments"], "deployments", doubts)
    placed = has_position(deployments[0][1])
    stations = [] if placed else _alike_parts(roles["stations"], "stations", doubts)
    chosen = dict(zip(_ROLES, (deployments, detections, stations), strict=True))
    mapping.check_used({role: [table for table, _ in parts] for role, parts in chosen.items()})
    _flag_lost_parts(search.files, [*deployments, *detections], search.unread, doubts)
    others = [(table, mapping.fields(table, "detections")) for table in search.tables]
    lists = [(t, f) for t, f in others if f.keys() >= {"species", "class"} and "date" not in f]
    return SurveyTables(
        layout, deployments, detections, stations, lists, search.files, in_one_table
    )


def _detections(parts: Sequence[MappedTable], doubts: Doubts) -> tuple[Layout, list[MappedTable]]:
    layout = min((_layout(table) for table, _ in parts), key=LAYOUTS.index, default=LAYOUTS[-1])
    own = [part for part in parts if _layout(part[0]) is layout]
    for table, _ in parts:
        if _layout(table) is not layout:
            reason = f"also holds detections, in another format than {own[0][0].name}. Not read."
            doubts.add_for_file(
                table.name, "unread file", f"{reason} {_how_to_choose('detections')}"
            )
    return layout, own if layout.reads_every_table else _alike_parts(own, "detections", doubts)


def _how_to_choose(role: str) -> str:
    return f'To choose, set file = "NAME" in columns.{role} (--columns {role}.file=NAME).'


def has_position(fields: Fields) -> bool:
    return fields.keys() >= {"latitude", "longitude"} or fields.keys() >= {"x", "y"}


def _is_descriptor(path: Path) -> bool:
    return path.suffix.lower() == ".json" and path.is_file()


def _layout(table: Table) -> Layout:
    return next(layout for layout in LAYOUTS if layout.recognises(table.keys))


def _lacks(fields: Fields, role: str) -> list[str]:
    lacking = ["timestamp" if n == "date" else n for n in _NEEDS[role] if n not in fields]
    return lacking if fields.keys() & KEYS else ["deployment or station", *lacking]


def _role(table: Table, mapping: ColumnMapping) -> str | None:
    deployment, detection = (mapping.fields(table, role) for role in _NEEDS)
    fits = {
        "detections": not _lacks(detection, "detections"),
        "deployments": not _lacks(deployment, "deployments"),
        "stations": bool(deployment.keys() & KEYS) and has_position(deployment),
    }
    # A table of deployments may name a target species, and then has no date but its own.
    if all(fits.values()) and detection["date"] == deployment["start"]:
        fits["detections"] = False
    for role, fit in fits.items():
        patterns = mapping.file(role)
        if fit and (not patterns or any(_is_named(table, pattern) for pattern in patterns)):
            return role
        if fit and role == "detections":
            return None
    return None


def _is_named(table: Table, pattern: str) -> bool:
    names = [table.file.name, Path(table.file.name).name, getattr(table.sheet, "title", "")]
    return any(n == pattern or fnmatch(n.lower(), pattern.lower()) for n in names)


def _deployments_among_detections(
    detections: Sequence[MappedTable], mapping: ColumnMapping
) -> list[MappedTable]:
    parts = []
    for table, record_fields in detections:
        fields = mapping.fields(table, "deployments")
        if not _lacks(fields, "deployments") and fields["start"] != record_fields["date"]:
            # Here a column headed "id" would number the records.
            parts.append(
                (table, {n: p for n, p in fields.items() if n not in KEYS or n in record_fields})
            )
    return parts


def _alike_parts(parts: Sequence[MappedTable], role: str, doubts: Doubts) -> list[MappedTable]:
    """Choose tables with the same fields, which are parts of one whole, and name the others."""
    groups: dict[frozenset[str], list[MappedTable]] = {}
    telling = {*KEYS, "individual", "latitude", "x", "type"}
    for table, fields in parts:
        groups.setdefault(frozenset(fields.keys() & telling), []).append((table, fields))

    def merit(fields: frozenset[str]) -> tuple[bool, bool, int]:
        # camtrapR's table of individuals repeats one species of its main table.
        subset = "individual" in fields and fields - {"individual"} in groups
        return (
            bool(fields & {"latitude", "x"}) and role != "detections",
            not subset,
            sum(table.file.size for table, _ in groups[fields]),
        )

    if not groups:
        return []
    chosen = groups.pop(max(groups, key=merit))
    advice = _how_to_choose(role)
    for table, _ in (part for group in groups.values() for part in group):
        reason = (
            f"also holds {role}, with other columns than {chosen[0][0].name}. Not read. {advice}"
        )
        doubts.add_for_file(table.name, "unread file", reason)
    for table, _ in chosen[1:]:
        reason = f"also holds {role}, and is read together with {chosen[0][0].name}. {advice}"
        doubts.add_for_file(table.name, "several tables", reason)
    return chosen


def _flag_lost_parts(
    files: Sequence[File], used: Sequence[MappedTable], unread: dict[str, str], doubts: Doubts
) -> None:
    names = {table.file.name for table, _ in used}
    series = {re.sub(r"[\d_ -]", "", name.lower()) for name in names}
    named_already = names | {doubt.file for doubt in doubts}
    for file in files:
        in_series = re.sub(r"[\d_ -]", "", file.name.lower()) in series
        if file.name in unread and (in_series or file.size) and not file.ends_with(".txt"):
            doubts.add_for_file(file.name, "unread file", f"not read. {unread[file.name]}")
        elif in_series and file.name not in named_already:
            reason = "is named like a part of the survey, but lacks its headers. Not read."
            doubts.add_for_file(file.name, "unread file", reason)


def _what_is_missing(path: Path, missing: Sequence[str], search: _Search) -> str:
    roles, tables, unread, mapping = search.roles, search.tables, search.unread, search.mapping
    lines = [f"{path}: found no table of {' and none of '.join(missing)}."]
    used = {table for role in _NEEDS for table, _ in roles[role]}
    others = [table for table in tables if table not in used]
    for role in missing:
        if mapping.file(role):
            lines.append(f"columns.{role} limits the search to {', '.join(mapping.file(role))}.")
    gaps = [
        min(((_lacks(mapping.fields(t, r), r), r, t) for r in missing), key=lambda g: len(g[0]))
        for t in others
    ]
    for lacking, role, table in sorted(gaps, key=lambda gap: len(gap[0]))[:_LISTED]:
        if lacking:
            headers = ", ".join(filter(None, table.header))[:400]
            lines.append(
                f"  {table.name}, as {role}, lacks a column for: {', '.join(lacking)}. "
                f"Its headers are: {headers}"
            )
    lines += [f"  {message}" for message in list(unread.values())[:_LISTED]]
    if others:
        lines.append(
            'Name unusual headers in columns: --columns "start=Date set", or in a study '
            'columns = {start = "Date set"}.'
        )
    if path.is_file() and used and all(table.file.archive is None for table in tables):
        lines.append("Give the folder, zip or workbook that holds both tables.")
    return "\n".join(lines)
