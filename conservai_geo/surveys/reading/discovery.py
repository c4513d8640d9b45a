"""Choosing a survey's tables, among whatever else a folder holds."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from conservai_geo.errors import InputError, some
from conservai_geo.surveys.formats import LAYOUTS, plain
from conservai_geo.surveys.formats.descriptor import Descriptor, read_descriptor
from conservai_geo.surveys.formats.layout import Layout
from conservai_geo.surveys.reading import downtime, unused
from conservai_geo.surveys.reading.columns import KEYS, ColumnMapping, Fields, MappedTable
from conservai_geo.surveys.reading.first_rows import date_columns
from conservai_geo.surveys.reading.roles import (
    NEEDS,
    ROLES,
    has_position,
    how_to_choose,
    lacks,
    role_of,
    short_name,
    what_is_lacking,
)
from conservai_geo.tables.files import MAX_TABLES, File, TooLargeError, files_by_depth
from conservai_geo.tables.flags import Flags
from conservai_geo.tables.table import Table, find_tables

_COPY = re.compile(
    r"back.?up|respaldo|(?<![a-z])((bak|copy|c[oó]pia|[ck]opie)(?![a-z])|old([./]|$))"
)
_LOCATION_FIELDS = {
    *(*KEYS, "project", "latitude", "longitude", "x", "y"),
    *("coordinate_uncertainty", "fuzzed"),
}


@dataclass(frozen=True)
class SurveyTables:
    """The tables of one survey, each perhaps in several parts.

    With `in_one_table`, the deployments are read from the tables of detections.
    """

    layout: Layout
    descriptor: Descriptor
    deployments: list[MappedTable]
    detections: list[MappedTable]
    stations: list[MappedTable]
    problems: list[MappedTable]
    matrices: list[Table]
    species_lists: list[MappedTable]
    in_one_table: bool

    @property
    def tables(self) -> list[Table]:
        mapped = self.deployments + self.detections + self.stations + self.problems
        return [table for table, _ in mapped + self.species_lists] + self.matrices


@dataclass
class _Search:
    """What has been seen so far. `unread` says why each such file could not be opened."""

    mapping: ColumnMapping
    files: list[File] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    roles: dict[str, list[MappedTable]] = field(default_factory=lambda: {r: [] for r in ROLES})

    def look_in(self, path: Path, needed: Collection[str]) -> None:
        """Open files as deep as it takes to find what is needed, and only list deeper ones."""
        levels = files_by_depth(path.parent if _is_descriptor(path) else path)
        for level in levels:
            if len(self.files) + len(level) > MAX_TABLES:
                raise TooLargeError(
                    f"{path} holds more than {MAX_TABLES:,} files that may be tables, which is the "
                    "limit. Put the survey's tables in a folder of their own."
                )
            self.files += level
            for file in level:
                if not file.ends_with(".json"):
                    self._open(file)
            if all(self.roles[role] for role in needed):
                break
        with suppress(InputError):
            for level in levels:
                self.files += [file for file in level if not file.ends_with(".json")]

    def _open(self, file: File) -> None:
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
            if role := role_of(table, self.mapping):
                self.roles[role].append((table, self.mapping.fields(table, role)))

    def other_tables(self, *roles: str) -> list[Table]:
        taken = {table for role in roles for table, _ in self.roles[role]}
        return [table for table in self.tables if table not in taken]

    def error(self, path: Path, missing: Sequence[str], *advice: str) -> InputError:
        if self.tables:
            self.mapping.check_used(dict.fromkeys(ROLES, self.tables))
        lines = [f"{path}: found no table of {' and none of '.join(missing)}."]
        for role in missing:
            # One table may hold everything, so it is a candidate even if it has another role.
            lines += what_is_lacking(role, self.other_tables(*NEEDS) or self.tables, self.mapping)
        lines += [f"  {message}" for message in list(self.unread.values())[:8]]
        if path.is_file() and len(missing) == 1 and path.suffix.lower() in (".csv", ".tsv", ".txt"):
            lines.append(
                f"Give the folder or zip instead, if the {missing[0]} are in another file."
            )
        return InputError("\n".join([*lines, *advice]))


def find_survey(
    path: Path,
    mapping: ColumnMapping,
    flags: Flags,
    *,
    needed: Collection[str] = tuple(NEEDS),
    with_classes: bool = False,
    dates_optional: bool = False,
) -> SurveyTables:
    """Choose the table for each role, and warn of those that are left over.

    Records without deployments are a survey too. But unless `dates_optional`, they are refused
    beside a table that looks like deployments under unknown headers.
    """
    search = _Search(mapping)
    search.look_in(path, needed)
    given_first = sorted(search.files, key=lambda file: file.path != path)
    descriptor = read_descriptor(given_first, flags)
    roles = search.roles
    problems, roles["deployments"] = downtime.set_problems_aside(roles["deployments"])
    for role in ROLES:
        roles[role] = _originals(_listed(roles[role], role, descriptor, flags), role, flags)
    if "detections" in needed and not roles["detections"]:
        raise search.error(path, [role for role in NEEDS if not roles[role]])
    layout, detections = _detections(roles["detections"], flags)
    in_one_table = not roles["deployments"]
    if in_one_table:
        deployments = list(_among_detections(detections, mapping))
    else:
        deployments = _one_survey(path, roles["deployments"], detections, flags)
    dated = bool(deployments) and "start" in deployments[0][1]
    if not dated and "detections" not in needed:
        raise search.error(path, ["deployments"])
    others = search.other_tables(*NEEDS)
    if not dated and not dates_optional and _overlooks_dates(search):
        advice = 'To go on without deployment dates, set effort = "records" (--effort records).'
        raise search.error(path, ["deployments"], advice)
    placed = has_position(deployments[0][1])
    stations = [] if placed else _alike_parts(roles["stations"], "stations", deployments, flags)
    problems += downtime.problem_tables(others, mapping)
    found = SurveyTables(
        layout,
        descriptor,
        deployments,
        detections if "detections" in needed else [],
        [(table, _without_dates(fields)) for table, fields in stations],
        problems if dated else [],
        downtime.operation_matrices(others) if dated else [],
        _species_lists(others, mapping) if with_classes else [],
        in_one_table,
    )
    mapping.check_used({role: [table for table, _ in getattr(found, role)] for role in ROLES})
    extras = [*layout.other_files, *descriptor.files_of("media")]
    used = found.tables + [table for table, _ in detections]
    unused.report_tables(search.files, search.tables, used, search.unread, extras, flags)
    return found


def _is_descriptor(path: Path) -> bool:
    return path.suffix.lower() == ".json" and path.is_file()


def _listed(
    parts: list[MappedTable], role: str, descriptor: Descriptor, flags: Flags
) -> list[MappedTable]:
    """Keep the tables that the descriptor lists for a role, if any of them is there."""
    names = descriptor.files_of(role)
    listed = [part for part in parts if part[0].file.name.removesuffix(".gz") in names]
    listed = listed or [part for part in parts if part[0].file.name in names]
    if descriptor.file and len(listed) < len(names):
        absent = [name for name in names if name not in {table.file.name for table, _ in listed}]
        reason = f"lists {some(absent)} as {role}, but that is not there or is not read as such."
        flags.add_for_file(descriptor.file.name, "unread file", reason)
    return listed or parts


def _originals(parts: list[MappedTable], role: str, flags: Flags) -> list[MappedTable]:
    """Leave out the tables that are named as copies, unless all are."""
    originals = [part for part in parts if not _COPY.search(part[0].name.lower())]
    for table, _ in (part for part in parts if originals and part not in originals):
        reason = f"is named as a copy or an old version. Not read. {how_to_choose(role)}"
        flags.add_for_file(table.name, "unread file", reason)
    return originals or parts


def _detections(parts: Sequence[MappedTable], flags: Flags) -> tuple[Layout, list[MappedTable]]:
    def layout_of(table: Table) -> Layout:
        return next((layout for layout in LAYOUTS if layout.recognises(table.keys)), plain.LAYOUT)

    layout = min((layout_of(table) for table, _ in parts), key=LAYOUTS.index, default=plain.LAYOUT)
    own = [part for part in parts if layout_of(part[0]) is layout]
    for table, _ in (part for part in parts if part not in own):
        reason = f"also holds detections, in another format than {own[0][0].name}. Not read."
        flags.add_for_file(table.name, "unread file", f"{reason} {how_to_choose('detections')}")
    return layout, own if layout.reads_every_table else _alike_parts(own, "detections", [], flags)


def _one_survey(
    path: Path, parts: Sequence[MappedTable], detections: Sequence[MappedTable], flags: Flags
) -> list[MappedTable]:
    folders = sorted({str(table.file.folder) for table, _ in parts})
    if len(folders) > 1:
        raise InputError(
            f"{path} holds several surveys, in {some(folders)}. "
            "Give each folder as a source of its own; they are then pooled."
        )
    return _alike_parts(parts, "deployments", detections, flags)


def _among_detections(
    detections: Sequence[MappedTable], mapping: ColumnMapping
) -> Iterator[MappedTable]:
    """Yield what tables of records say of their deployments, which may be only names."""
    for table, record_fields in detections:
        fields = mapping.fields(table, "deployments")
        # Here a column headed "id" would number the records.
        fields = {name: found for name, found in fields.items() if name not in KEYS}
        fields |= {name: found for name, found in record_fields.items() if name in KEYS}
        record_time = {record_fields["date"], record_fields.get("time")}
        if lacks(fields, "deployments") or fields["start"] in record_time:
            fields = _without_dates(fields)
        yield table, fields


def _overlooks_dates(search: _Search) -> bool:
    """Tell whether deployment dates are mapped, or may be in a table that was not understood."""
    return (
        any(field in NEEDS["deployments"] for _, field in search.mapping.headers)
        or bool(search.mapping.file("deployments"))
        or any("deploy" in name.lower() for name in search.unread)
        or any(len(date_columns(table)) > 1 for table in search.other_tables(*NEEDS))
    )


def _without_dates(fields: Fields) -> Fields:
    return {name: found for name, found in fields.items() if name in _LOCATION_FIELDS}


def _species_lists(tables: Sequence[Table], mapping: ColumnMapping) -> list[MappedTable]:
    mapped = [(table, mapping.fields(table, "detections")) for table in tables]
    return [(t, f) for t, f in mapped if f.keys() >= {"species", "class"} and "date" not in f]


def _alike_parts(
    parts: Sequence[MappedTable], role: str, joined_to: Sequence[MappedTable], flags: Flags
) -> list[MappedTable]:
    """Choose tables with the same fields, which are parts of one whole, and name the others."""
    groups: dict[frozenset[str], list[MappedTable]] = {}
    telling = {*KEYS, "individual", "latitude", "x", "type"}
    for table, fields in parts:
        groups.setdefault(frozenset(fields.keys() & telling), []).append((table, fields))
    keys = {key for _, fields in joined_to for key in fields if key in KEYS}

    def merit(fields: frozenset[str]) -> tuple[bool, bool, bool, bool, int]:
        # camtrapR's table of individuals repeats one species of its main table.
        subset = "individual" in fields and fields - {"individual"} in groups
        return (
            bool(fields & keys),
            bool(fields & {"latitude", "x"}) and role != "detections",
            any(short_name(table).startswith(role[:-1]) for table, _ in groups[fields]),
            not subset,
            sum(table.file.size for table, _ in groups[fields]),
        )

    if not groups:
        return []
    chosen = groups.pop(max(groups, key=merit))
    first, advice = chosen[0][0].name, how_to_choose(role)
    for table, _ in (part for group in groups.values() for part in group):
        reason = f"also holds {role}, with other columns than {first}. Not read. {advice}"
        flags.add_for_file(table.name, "unread file", reason)
    for table, _ in chosen[1:]:
        reason = f"also holds {role}, and is read together with {first}. {advice}"
        flags.add_for_file(table.name, "several tables", reason)
    return chosen
