"""The animals' sexes, from a column of the capture file or a table of their own."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from conservai_geo import InputError, warn
from conservai_geo.plugin.tools import TableSource, as_path, checks_arguments
from conservai_geo.tables import Rows, read_table
from conservai_secr.data.captures import Captures

_HEADERS = ("sex", "gender", "sexo", "sexe")
_UNKNOWN = re.compile(r"(?i)u|unk.*|und.*|unid.*|n/?a|nan|null|none|[-?.]*")
_SPELLINGS = {"f": "F", "female": "F", "m": "M", "male": "M", "♀": "F", "♂": "M"}


def sex_column(table: Rows, taken: int) -> int | None:
    """Find the sexes by their header, or as F and M in a bare column after the first `taken`."""
    for position, name in enumerate(table.header):
        if name.casefold() in _HEADERS:
            return position
    # R heads the columns that have no name V1, V2 and so on.
    named = {i for i, name in enumerate(table.header) if not re.fullmatch(r"[VX]\d+", name)}
    for position in sorted(set(range(taken, max(len(x.cells) for x in table.rows))) - named):
        found = {_sex(cell) for row in table.rows for cell in row.cells[position : position + 1]}
        if found - {""} and found <= {"F", "M", ""}:
            return position
    return None


def sexes_of(
    name: str, animals: Sequence[Hashable], given: Iterable[tuple[Hashable, str]]
) -> NDArray[np.str_]:
    """Give each animal the sex that its rows state. One row is enough."""
    stated: dict[Hashable, set[str]] = defaultdict(set)
    for animal, text in given:
        stated[animal] |= {_sex(text)} - {""}
    if both := [animal for animal in animals if len(stated[animal]) > 1]:
        first = both[0][-1] if isinstance(both[0], tuple) else both[0]
        warn(
            f"{name}: {len(both)} animal(s), such as {first}, are given more than one sex, and "
            "count as unknown. Check that they are one animal each."
        )
    return np.array([min(stated[x]) if len(stated[x]) == 1 else "" for x in animals], str)


def compare_sessions(name: str, animals: Iterable[str], sexes: Iterable[str]) -> None:
    """Warn where a name's sex differs between sessions.

    None is filled in, since many files number their animals anew in each session.
    """
    found: dict[str, set[str]] = defaultdict(set)
    for animal, sex in zip(animals, sexes, strict=True):
        found[animal].add(sex)
    if both := [animal for animal, own in found.items() if len(own - {""}) > 1]:
        warn(
            f"{name}: {len(both)} name(s), such as {both[0]}, have one sex in one session and "
            "another in another. Each session keeps its own. If a name means the same animal in "
            "all sessions, correct the sex."
        )
    if partly := [animal for animal, own in found.items() if len(own) == 2 and "" in own]:
        warn(
            f"{name}: {len(partly)} name(s), such as {partly[0]}, have a sex in some sessions, and "
            "count as unknown in the others. If a name means the same animal in all sessions, fill "
            "in its sex, or give --sexes (`sexes` in a study), which replaces the file's sexes."
        )


@checks_arguments
def with_sexes(captures: Captures, table: TableSource) -> Captures:
    """Return captures with the sexes of a table, in place of any that they have.

    Parameters
    ----------
    captures
        From files or a survey.
    table
        A file with the columns ``animal`` and ``sex``. An animal that it lacks is of unknown sex.

    Returns
    -------
    Captures

    Raises
    ------
    InputError
        If the table lacks a column, or names none of the animals.
    """
    table = as_path(table, "table", table=True)
    path, names = Path(table), ("animalid", "individual", "individualid", "id", "name", "ind")
    rows = read_table(path, {"animal": names, "sex": _HEADERS}, required=["animal", "sex"])
    rows = rows[["animal", "sex"]].dropna(subset="animal").astype(object).fillna("").astype(str)
    lacking = np.setdiff1d(captures.animals, rows["animal"].to_numpy(str))
    if len(lacking) == len(set(captures.animals)):
        raise InputError(
            f"{path.name} names none of the animals of {captures.name}. Spell them as there: "
            f"{', '.join(captures.animals[:3])} and so on."
        )
    if len(lacking):
        warn(f"{path.name} lacks {len(lacking)} animal(s), such as {lacking[0]}: sex unknown.")
    given = zip(rows["animal"], rows["sex"], strict=True)
    return replace(captures, sex=sexes_of(path.name, captures.animals.tolist(), given))


def _sex(text: str) -> str:
    """Other codes, such as 0 and 1, stand for themselves."""
    if _UNKNOWN.fullmatch(text):
        return ""
    return _SPELLINGS.get(text.casefold(), text.upper().removesuffix(".0"))
