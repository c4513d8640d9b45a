"""The rows of a capture file: which animal was detected, and in which session and occasion."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from conservai_geo import InputError, note, warn
from conservai_geo.tables import Row, Rows, read_rows
from conservai_secr.choices import WORKBOOKS
from conservai_secr.data import row_names
from conservai_secr.data.traps import DETECTOR_NAMES, POSITION_NAMES

NO_ANIMAL = "NONE"
UNNAMED = {"unknown", "unidentified", "unid", "unk", "unmarked", "none", "na", "n/a", "?", "-"}
MOST_OCCASIONS = 10_000
_NAMES = {
    "session": ("session", "sessionid", "sess"),
    "animal": ("animalid", "animal", "individual", "individualid", "id", "ind"),
    "occasion": ("so", "occasion", "occ", "occassion"),
    "detector": (*DETECTOR_NAMES, *POSITION_NAMES["x"]),
}
_NEEDED = {"animal", "occasion", "detector"}
_ROW_NAME = re.compile(r"(.*\.)?\d+")  # R's rbind gives names such as spring.12
_SHEETS = ("capt", "detection", "encounter", "histor", "edf")


class Record(NamedTuple):
    row: Row
    session: str
    animal: str
    occasion: int  # from 1, and negative for a death


def read_records(path: Path) -> tuple[Rows, list[Record]]:
    """Return a capture file's table, with the `columns` that were settled on, and its records."""
    table = _without_row_names(read_rows(path, _NAMES, sheets=_SHEETS))
    table = replace(table, columns=_columns(table))
    records = [_record(table, row) for row in table.rows]
    check_spelling(table.name, "sessions", (record.session for record in records))
    animals = {record.animal for record in records} - {NO_ANIMAL}
    check_spelling(table.name, "animals", animals)
    if unnamed := sorted(name for name in animals if name.casefold() in UNNAMED):
        warn(
            f"{table.name}: {unnamed[0]!r} was taken for the name of one animal. Remove the lines "
            "of animals that were not identified."
        )
    return table, records


def holds_captures(path: Path) -> bool:
    """Tell whether a file is a workbook with a sheet of captures."""
    if path.suffix.lower() not in WORKBOOKS:
        return False
    table = read_rows(path, _NAMES, sheets=_SHEETS)
    return "occasion" in table.columns or (not table.header and "capt" in table.sheet.lower())


def check_spelling(file: str, what: str, names: Iterable[str]) -> None:
    """Warn of names that differ only in letter case, spaces or zeros, and may mean the same."""
    spellings: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        folded = unicodedata.normalize("NFKC", name).casefold()
        key = folded.replace(" ", "").removesuffix(".0").rstrip(".").lstrip("0")
        spellings.setdefault(key, []).append(name)
    if alike := [" and ".join(map(repr, each)) for each in spellings.values() if len(each) > 1]:
        warn(
            f"{file}: these were counted as different {what}: {'; '.join(alike[:5])}. If they are "
            "the same, spell each name in one way."
        )


def name_unused_columns(table: Rows, used: set[int]) -> None:
    """Say which columns were not read."""
    if names := [name for i, name in enumerate(table.header) if name and i not in used]:
        warn(f"{table.name}: the columns {', '.join(names)} were not used.")
    if max(len(row.cells) for row in table.rows) > (last := max(len(table.header), max(used) + 1)):
        note(f"{table.name}: the columns after the first {last} were not used.")


def _without_row_names(table: Rows) -> Rows:
    """Drop the row numbers that R leaves unheaded, unless known headings lead past them."""
    table = row_names.without_given_heading(table)
    first = row_names.column(table, 0)
    if len(set(first)) < len(first):
        return table
    if row_names.is_one_short(table) and len(first) > 2 and all(map(_ROW_NAME.fullmatch, first)):
        return row_names.without_first_cells(table)
    if table.header[:1] == [""] and not table.columns.keys() >= _NEEDED:
        return row_names.without_first_column(table)
    return table


def _columns(table: Rows) -> dict[str, int]:
    at = table.columns
    if at.keys() >= _NEEDED:
        if "session" in at or min(at.values()) == 0 or not table.header[0]:
            return at
        warn(
            f"{table.name}: the first column, {table.header[0]}, was taken for the session. "
            "If it is not, move it to the end."
        )
        return at | {"session": 0}
    if len(table.rows[0].cells) < 4 and table.rows[0].cells[1:2] != [NO_ANIMAL]:
        raise table.error(
            table.rows[0],
            "a detection needs a session, an animal, an occasion and a detector, in that order. "
            "SPACECAP's three columns need their header: LOC_ID, ANIMAL_ID, SO.",
        )
    in_order = {role: position for position, role in enumerate(_NAMES)}
    # "Site" may head the sessions as well as the detectors.
    misplaced = any(at[role] != in_order[role] for role in at.keys() - {"detector"})
    if misplaced or at.get("detector") in (1, 2):
        lacking = " or ".join(role.title() for role in list(_NAMES)[1:] if role not in at)
        raise InputError(
            f"{table.name} has no column {lacking}. Its header is: {', '.join(table.header)}. "
            "Head the columns Session, Animal, Occasion and Detector."
        )
    return in_order


def _record(table: Rows, row: Row) -> Record:
    at = table.columns
    session = table.text(row, at["session"], "session") if "session" in at else "1"
    animal = table.text(row, at["animal"], "animal")
    text = table.text(row, at["occasion"], "occasion")
    (occasion,) = table.numbers(row, at["occasion"], at["occasion"] + 1)
    least = 0 if animal == NO_ANIMAL else 1
    if occasion is None or occasion % 1 or not least <= abs(occasion) <= MOST_OCCASIONS:
        raise table.error(
            row,
            f"the occasion is {text!r}. Number occasions 1, 2, 3 and so on, and give the capture "
            "file before the trap file.",
        )
    return Record(row, session, animal, int(occasion))
