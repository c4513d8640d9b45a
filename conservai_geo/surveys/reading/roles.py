"""What a table is to a survey, and what to tell the analyst when a table is not found."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from conservai_geo.errors import some
from conservai_geo.surveys.reading.columns import KEYS, ColumnMapping, Fields
from conservai_geo.tables.table import Table

NEEDS = {"deployments": ("start", "end"), "detections": ("species", "date")}
ROLES = (*NEEDS, "stations")
_LISTED = 4


def has_position(fields: Fields) -> bool:
    return fields.keys() >= {"latitude", "longitude"} or fields.keys() >= {"x", "y"}


def lacks(fields: Fields, role: str) -> list[str]:
    """Return the fields that a table still needs for a role, as `columns` names them."""
    lacking = [
        "timestamp" if name == "date" else name for name in NEEDS[role] if name not in fields
    ]
    return lacking if fields.keys() & KEYS else ["station", *lacking]


def role_of(table: Table, mapping: ColumnMapping) -> str | None:
    deployment, detection = (mapping.fields(table, role) for role in NEEDS)
    fits = {
        "detections": not lacks(detection, "detections"),
        "deployments": not lacks(deployment, "deployments"),
        "stations": bool(deployment.keys() & KEYS) and has_position(deployment),
    }
    for role, fit in fits.items():
        patterns = mapping.file(role)
        if fit and (not patterns or any(_is_named(table, pattern) for pattern in patterns)):
            return role
        if fit and role == "detections":
            return None
    return None


def short_name(table: Table) -> str:
    """Return the name of a table's sheet, or else of its file, in lower case."""
    return (getattr(table.sheet, "title", "") or Path(table.file.name).name).lower()


def _is_named(table: Table, pattern: str) -> bool:
    names = [table.file.name, Path(table.file.name).name, short_name(table)]
    return any(name == pattern or fnmatch(name.lower(), pattern.lower()) for name in names)


def how_to_choose(role: str) -> str:
    return f'To choose, set file = "NAME" in columns.{role} (--columns {role}.file=NAME).'


def what_is_lacking(role: str, tables: Iterable[Table], mapping: ColumnMapping) -> Iterator[str]:
    """Yield lines that say what the likeliest tables lack for a role, and how to supply it."""
    if patterns := mapping.file(role):
        yield f"columns.{role} limits the search to {', '.join(patterns)}."
    gaps = [(lacks(mapping.fields(table, role), role), table) for table in tables]
    gaps = sorted((gap for gap in gaps if gap[0]), key=lambda gap: len(gap[0]))
    for lacking, table in gaps[:_LISTED]:
        yield (
            f"  {table.name}, as {role}, lacks a column for: {', '.join(lacking)}. "
            f"Its headers are: {headers(table)}"
        )
    if gaps:
        flags = " ".join(f'--columns "{role}.{field}=HEADER"' for field in gaps[0][0])
        keys = ", ".join(f'{field} = "HEADER"' for field in gaps[0][0])
        yield f"Name those columns with {flags}, or in a study with columns.{role} = {{{keys}}}."


def headers(table: Table) -> str:
    return some([name[:60] for name in table.header if name], 50)
