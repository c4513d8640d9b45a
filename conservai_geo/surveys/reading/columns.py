"""Which column of a table holds which field: by its usual headers, or as the analyst maps it."""

from __future__ import annotations

import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from conservai_geo.errors import InputError, suggest
from conservai_geo.files.text import read_text
from conservai_geo.surveys.formats import LAYOUTS
from conservai_geo.surveys.reading.first_rows import holds_file_names, spans_days
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.flags import Flags
from conservai_geo.tables.headers import bare_key, header_key
from conservai_geo.tables.labels import join, relabel
from conservai_geo.tables.table import Table

KEYS = ("deployment", "station", "location_id", "camera")
# For each field, the positions of the columns that are joined to give it.
Fields = dict[str, tuple[int, ...]]
MappedTable = tuple[Table, Fields]
Columns = Mapping[str, Any] | str | Path | None


def _vocabulary(sources: Iterable[Mapping[str, str]]) -> dict[str, list[str]]:
    words: dict[str, list[str]] = {}
    for field, keys in (item for headers in sources for item in headers.items()):
        words.setdefault(field, []).extend(keys.split())
    return words


_DEPLOYMENT_WORDS = _vocabulary(layout.deployment_headers for layout in LAYOUTS)
_WORDS = {
    "deployments": _DEPLOYMENT_WORDS,
    "stations": _DEPLOYMENT_WORDS,
    "detections": _vocabulary(
        headers for layout in LAYOUTS for headers in (layout.detection_headers, layout.own_fields)
    ),
}
_KNOWN = {key for words in _WORDS.values() for keys in words.values() for key in keys}
FOLDER_HEADERS = set(_WORDS["detections"]["folder"]) - set(_WORDS["detections"]["station"])
_DATE_PARTS, _CLOCK_PARTS = ("year", "month", "day"), ("hour", "minute", "second")
_TIME_OF = {"date": "time", "start": "start_time", "end": "end_time"}


@dataclass(frozen=True)
class ColumnMapping:
    """The analyst's headers, by role and field. The role ``""`` stands for any table."""

    headers: Mapping[tuple[str, str], Sequence[str]]

    @classmethod
    def parse(cls, columns: Columns) -> ColumnMapping:
        if isinstance(columns, str | Path):
            columns = load_mapping(Path(columns))
        if not isinstance(columns, Mapping | None):
            raise InputError(f"columns must map fields to headers, but is {columns!r}.")
        headers = {}
        for key, value in (columns or {}).items():
            role = key if key in _WORDS and isinstance(value, Mapping) else ""
            for field, names in value.items() if role else [(key, value)]:
                headers[role, field] = _checked(role, field, names)
        return cls(headers)

    def is_known(self, key: str) -> bool:
        return key in _KNOWN or any(key in map(header_key, h) for h in self.headers.values())

    def file(self, role: str) -> Sequence[str]:
        return self.headers.get((role, "file"), ())

    def fields(self, table: Table, role: str) -> Fields:
        """Find each field that a table holds, if it plays this role."""
        mapped = {}
        for (where, field), names in sorted(self.headers.items()):
            if where in ("", role) and field in _WORDS[role] and (found := _find(table, names)):
                mapped[field] = found
        claimed = {position for found in mapped.values() if len(found) == 1 for position in found}
        if role == "detections":
            claimed |= self._deployment_dates(table)
        present = {*table.keys, *map(bare_key, table.header)}
        usual: Fields = {}
        for field, keys in _WORDS[role].items():
            named = map(table.find, filter(present.__contains__, keys))
            free = [p for p in named if p is not None and p not in claimed]
            if field in KEYS:
                # Some platforms' "location" is where the image is stored.
                free = [p for p in free if not holds_file_names(table, p)]
            if free:
                usual[field] = (next(filter(table.glimpse, free), free[0]),)
        if role != "detections":
            return _settle_deployment_times(usual, mapped)
        fields = _settle_detection_time(usual, mapped, table)
        if (folder := fields.pop("folder", ())) and not fields.keys() & KEYS:
            fields["station"] = folder
        return fields

    def _deployment_dates(self, table: Table) -> set[int]:
        """Return the columns of a start and an end that are too far apart to be a record's."""
        fields = self.fields(table, "deployments")
        start, end = fields.get("start"), fields.get("end")
        if not (start and end and spans_days(table, start[0], end[0])):
            return set()
        return {*start, *end, *fields.get("start_time", ()), *fields.get("end_time", ())}

    def check_used(self, tables: Mapping[str, Sequence[Table]]) -> None:
        """Refuse a mapped header that none of the tables in its role has."""
        for (where, field), names in self.headers.items():
            roles = [role for role in tables if where in ("", role) and field in _WORDS[role]]
            candidates = [table for role in roles for table in tables[role]]
            if field != "file" and not any(_find(table, names) for table in candidates):
                candidates = candidates or [table for each in tables.values() for table in each]
                absent = [n for n in names if all(t.find(n) is None for t in candidates)]
                problem = (
                    f"no column '{absent[0]}'. "
                    + suggest(absent[0], [name for t in candidates for name in t.header if name])
                    if absent
                    else f"no table of {where or 'the right kind'} with {' and '.join(names)}."
                )
                files = "; ".join(dict.fromkeys(table.name for table in candidates))
                raise InputError(f"columns maps {field}, but {files} has {problem}")


def load_mapping(path: Path) -> dict[str, Any]:
    """Read a column mapping from a TOML file, with or without a ``[columns]`` heading."""
    try:
        content = tomllib.loads(read_text(path))
    except ValueError as error:
        raise InputError(
            f"columns: {path} is not a TOML file that maps fields to headers ({error}). "
            'Write each as field = "your header".'
        ) from error
    return content.get("columns", content)


def read_fields(
    tables: Sequence[MappedTable], wanted: Collection[str] | None, flags: Flags
) -> Cells:
    """Read fields from tables that are parts of one whole."""
    frames = []
    for table, fields in tables:
        fields = {name: found for name, found in fields.items() if wanted is None or name in wanted}
        parts = {f"{name} {i}": p for name, found in fields.items() for i, p in enumerate(found)}
        # These have nearly as many values as rows, so categories would only cost time and memory.
        varied = ["event"] if "time" in fields else ["event", "date"]
        varied = [f"{name} 0" for name in varied if len(fields.get(name, ())) == 1]
        cells = table.read(parts, flags, varied)
        columns = {
            name: _joined(name, [cells[f"{name} {i}"] for i in range(len(found))])
            for name, found in fields.items()
        }
        frames.append(pd.DataFrame(columns, copy=False))
    return Cells.gather([table for table, _ in tables], frames, flags)


def _joined(field: str, parts: Sequence[pd.Series]) -> pd.Series:
    if len(parts) == 1:
        return parts[0]
    if field in _TIME_OF or field in _TIME_OF.values():
        # A spreadsheet may have saved 9 as 9.0.
        parts = [relabel(p, [t.removesuffix(".0") for t in p.cat.categories]) for p in parts]
        return join(parts, "/" if field in _TIME_OF else ":")
    return join(parts, "_" if field in KEYS else " ")


def _checked(role: str, field: str, names: Any) -> list[str]:
    words = _WORDS[role] if role else _DEPLOYMENT_WORDS | _WORDS["detections"]
    if field not in words and not (role and field == "file"):
        choices = [name for name in words if not name.startswith("problem")]
        raise InputError(
            f"columns: '{field}' is not a field of {role or 'a survey'}. {suggest(field, choices)} "
            'Write field = "your header".'
        )
    names = [names] if isinstance(names, str) else names
    if not (isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)):
        raise InputError(f"columns: {field} must be a header or a list of headers, not {names!r}.")
    return list(names)


def _find(table: Table, names: Sequence[str]) -> tuple[int, ...]:
    positions = tuple(p for p in map(table.find, names) if p is not None)
    return positions if len(positions) == len(names) else ()


def _date_and_time(fields: Fields, date: str) -> Fields:
    """Two columns are a date and a time; three are a date's parts; any more are the time's."""
    found = fields.get(date, ())
    split = 1 if len(found) == 2 else 3
    if len(found) > split:
        return fields | {date: found[:split], _TIME_OF[date]: found[split:]}
    return fields


def _settle_deployment_times(usual: Fields, mapped: Fields) -> Fields:
    if mapped.keys() & {"x", "y"}:
        usual = {name: p for name, p in usual.items() if name not in ("latitude", "longitude")}
    fields = usual | mapped
    for date in ("start", "end"):
        if date not in fields and _TIME_OF[date] in fields:
            fields[date] = fields.pop(_TIME_OF[date])
        fields = _date_and_time(fields, date)
    return fields


def _settle_detection_time(usual: Fields, mapped: Fields, table: Table) -> Fields:
    """Reduce the ways of giving a record's time to `date`, and `time` if that is apart."""
    fields = usual | mapped
    date_parts = sum((fields.pop(name, ()) for name in _DATE_PARTS), ())
    clock_parts = sum((fields.pop(name, ()) for name in _CLOCK_PARTS), ())
    whole, date, time = (fields.pop(name, ()) for name in ("timestamp", "date", "time"))
    if len(date_parts) == 3 and (not date or mapped.keys() & _DATE_PARTS):
        date = date_parts
    time = time or (clock_parts if len(clock_parts) > 1 else ())
    mapped_apart = "timestamp" not in mapped and mapped.keys() & {"date", "time", *_DATE_PARTS}
    # A template's timestamp column may be empty or hold dates alone, beside a column of times.
    lacks_clock = (
        whole and time and ":" not in table.glimpse(whole[0]) and ":" in table.glimpse(time[0])
    )
    if whole and not mapped_apart and not (lacks_clock and len(whole) == 1):
        date, time = whole, mapped.get("time", ())
    elif not date:
        date, time = (whole, time) if whole else (time, ())
    fields |= {name: found for name, found in (("date", date), ("time", time)) if found}
    if "species" not in fields and "common_name" in fields:
        fields["species"] = fields.pop("common_name")
        fields.pop("genus", None)
    return _date_and_time(fields, "date")
