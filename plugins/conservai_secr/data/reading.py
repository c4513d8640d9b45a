"""Reading capture histories: R secr's text files, or SPACECAP's CSVs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from conservai_geo import InputError, warn
from conservai_geo.tables import Row, Rows, read_rows
from conservai_secr.choices import Detector, choose
from conservai_secr.data.captures import Captures
from conservai_secr.data.coordinates import in_metres, parse_crs
from conservai_secr.data.traps import DETECTOR_NAMES, Traps, read_traps

File = str | PathLike[str]
_NAMES = {
    "session": ("session", "sessionid", "sess"),
    "animal": ("animalid", "animal", "individual", "individualid", "id"),
    "occasion": ("so", "occasion", "occ", "occassion"),
    "detector": DETECTOR_NAMES,
}
_NO_ANIMAL = "NONE"
_MOST_OCCASIONS = 10_000


class _Record(NamedTuple):
    row: Row
    session: str
    animal: str
    occasion: int  # from 1, and negative for a death


def read_captures(
    captures: File,
    traps: File | Sequence[File],
    detector: Detector,
    *,
    crs: Any = None,
    occasions: int | Sequence[int] | None = None,
) -> Captures:
    """Read a capture file and its detectors, in the layout of R's secr or of SPACECAP.

    Parameters
    ----------
    captures
        A detection a line: ``session animal occasion detector``, or with ``x y`` for the detector.
    traps
        A detector a line: ``name x y``, then any usage. One file, or one for each session in the
        order of the sessions' names.
    detector
        ``"proximity"``, ``"count"`` or ``"multi"``.
    crs
        The coordinate system of the files. Without it they are in metres on a local grid.
    occasions
        The number of occasions in each session, for files without usage. By default, the last
        occasion with a detection.
    """
    detector, given_crs = choose(detector, Detector, "The detector"), parse_crs(crs)
    table = read_rows(Path(captures), _NAMES)[0]
    at = _columns(table)
    records = [_record(table, row, at) for row in table.rows]
    sessions = sorted({record.session for record in records}, key=_natural_order)
    by_session = [[record for record in records if record.session == name] for name in sessions]
    last = [max(abs(record.occasion) for record in own) for own in by_session]
    paths = [traps] if isinstance(traps, str | PathLike) else list(traps)
    files = {path: read_traps(Path(path), max(last) <= 1) for path in paths}
    layouts = _for_each([files[path] for path in paths], sessions, "trap files")
    stated = _for_each(np.atleast_1d(np.array(occasions, object)).tolist(), sessions, "occasions")
    usages = [_usage(*each) for each in zip(layouts, stated, last, strict=True)]

    places = list(dict.fromkeys(p for layout in layouts for p in _places(layout)))
    number = {place: k for k, place in enumerate(places)}
    session = np.repeat(np.arange(len(sessions)), [usage.shape[1] for usage in usages])
    effort = np.zeros((len(places), len(session)))
    found: list[tuple[_Record, int, int]] = []
    for s, (own, layout, usage) in enumerate(zip(by_session, layouts, usages, strict=True)):
        numbers, first = [number[place] for place in _places(layout)], int((session < s).sum())
        effort[np.ix_(numbers, session == s)] = usage
        own = [record for record in own if record.animal != _NO_ANIMAL]
        for record, k in zip(own, _detectors(table, own, at["detector"], layout), strict=True):
            _check_working(table, record, layout, k, usage)
            found.append((record, first + abs(record.occasion) - 1, numbers[k]))
    found = _possible(table, found, detector)

    xy, metric = in_metres(np.array([place[1:] for place in places]), given_crs, layouts[0].name)
    animals = sorted({(record.session, record.animal) for record, _, _ in found})
    animal_number = {animal: i for i, animal in enumerate(animals)}
    return Captures(
        name=table.name,
        detector=detector,
        detectors=np.array([place[0] for place in places]),
        xy=xy,
        effort=effort,
        sessions=tuple(sessions),
        session=session,
        animals=np.array([name for _, name in animals], str),
        animal=np.array([animal_number[r.session, r.animal] for r, _, _ in found], np.int64),
        occasion=np.array([occasion for _, occasion, _ in found], np.int64),
        trap=np.array([trap for _, _, trap in found], np.int64),
        died=np.array([record.occasion < 0 for record, _, _ in found], bool),
        crs=metric,
        given_crs=given_crs,
    )


def _natural_order(name: str) -> list[tuple[int, str]]:
    return [
        (int(part), "") if part.isdecimal() else (0, part.casefold())
        for part in re.split(r"(\d+)", name)
    ]


def _places(layout: Traps) -> list[tuple[str, float, float]]:
    return [(name, x, y) for name, (x, y) in zip(layout.detectors, layout.xy, strict=True)]


def _columns(table: Rows) -> dict[str, int]:
    at = table.columns
    if {"animal", "occasion", "detector"} <= at.keys():
        if "session" in at or min(at.values()) == 0 or not table.header[0]:
            return at
        warn(
            f"{table.name}: the first column, {table.header[0]}, was taken for the session. "
            "If it is not, move it to the end."
        )
        return at | {"session": 0}
    if len(table.rows[0].cells) < 4 and table.rows[0].cells[1:2] != [_NO_ANIMAL]:
        raise table.error(
            table.rows[0],
            "a detection needs a session, an animal, an occasion and a detector, in that order. "
            "SPACECAP's three columns need their header: LOC_ID, ANIMAL_ID, SO.",
        )
    return {role: position for position, role in enumerate(_NAMES)}


def _record(table: Rows, row: Row, at: dict[str, int]) -> _Record:
    session = table.text(row, at["session"], "session") if "session" in at else "1"
    animal = table.text(row, at["animal"], "animal")
    text = table.text(row, at["occasion"], "occasion")
    (occasion,) = table.numbers(row, at["occasion"], at["occasion"] + 1)
    least = 0 if animal == _NO_ANIMAL else 1
    if occasion is None or occasion % 1 or not least <= abs(occasion) <= _MOST_OCCASIONS:
        raise table.error(
            row,
            f"the occasion is {text!r}. Number occasions 1, 2, 3 and so on, and give the capture "
            "file before the trap file.",
        )
    return _Record(row, session, animal, int(occasion))


def _for_each(given: list[Any], sessions: list[str], what: str) -> list[Any]:
    if len(given) not in (1, len(sessions)):
        raise InputError(
            f"There are {len(given)} {what} for the sessions {', '.join(sessions)}. Give one for "
            "all, or one for each in that order."
        )
    return given * (len(sessions) // len(given))


def _usage(layout: Traps, stated: int | None, last: int) -> NDArray[np.float64]:
    if stated is not None and not 1 <= stated <= _MOST_OCCASIONS:
        raise InputError(f"A session cannot have {stated} occasions. Give 1 or more.")
    if layout.usage is None:
        return np.ones((len(layout.xy), stated or max(last, 1)))
    if stated not in (None, layout.usage.shape[1]):
        raise InputError(
            f"{layout.name} has usage for {layout.usage.shape[1]} occasions, not {stated}. "
            "Leave the number of occasions out."
        )
    return layout.usage


def _detectors(table: Rows, records: list[_Record], position: int, layout: Traps) -> list[int]:
    """Find each record's detector by its name, or by x and y if the file gives those."""
    rows = [record.row for record in records]
    pairs = [table.numbers(row, position, position + 2) for row in rows]
    if rows and all(len(pair) == 2 and None not in pair for pair in pairs):
        gaps = abs(np.array(pairs)[:, None] - layout.xy).max(axis=2)
        matched = gaps.min(axis=1) <= min(0.011, np.ptp(layout.xy) * 1e-4)
        if matched.all() or (matched.mean() > 0.8 and len(rows) > 5):
            if not matched.all():
                problem = f"no detector of {layout.name} is at this x and y. Correct the position."
                raise table.error(rows[matched.argmin()], problem)
            return gaps.argmin(axis=1).tolist()
    number = {name: k for k, name in enumerate(layout.detectors)}
    names = [table.text(row, position, "detector") for row in rows]
    # A spreadsheet or pandas may have written detector 7 as 7.0.
    names = [name if name in number else name.removesuffix(".0") for name in names]
    for row, name in zip(rows, names, strict=True):
        if name not in number:
            alike = [n for n in number if n.casefold().lstrip("0") == name.casefold().lstrip("0")]
            hint = f" Did you mean {alike[0]!r}?" if alike else ""
            raise table.error(
                row,
                f"detector {name!r} is unknown: it is not in {layout.name}. Add it there, or "
                f"correct the name.{hint}",
            )
    return [number[name] for name in names]


def _check_working(
    table: Rows, record: _Record, layout: Traps, k: int, usage: NDArray[np.float64]
) -> None:
    occasion = abs(record.occasion)
    if occasion > usage.shape[1]:
        raise table.error(
            record.row,
            f"occasion {occasion} is after the last, {usage.shape[1]}. Correct it, or extend the "
            f"usage in {layout.name}. Columns of covariates there need a / before them.",
        )
    if not usage[k, occasion - 1]:
        raise table.error(
            record.row,
            f"detector {layout.detectors[k]!r} was idle on occasion {occasion} (its usage in "
            f"{layout.name} is 0), so it cannot have detected animal {record.animal}. Correct the "
            "occasion, the detector or the usage.",
        )


def _possible(
    table: Rows, found: list[tuple[_Record, int, int]], detector: Detector
) -> list[tuple[_Record, int, int]]:
    """Refuse what this type of detector cannot record, and count exact repeats once."""
    deaths = {(r.session, r.animal): -r.occasion for r, _, _ in found if r.occasion < 0}
    kept: dict[tuple[Any, ...], tuple[_Record, int, int]] = {}
    for record, occasion, trap in found:
        if abs(record.occasion) > deaths.get((record.session, record.animal), _MOST_OCCASIONS):
            raise table.error(
                record.row,
                f"animal {record.animal} was detected after its death, which a negative occasion "
                "marks. Correct one of the two.",
            )
        apart = {"multi": None, "proximity": trap, "count": record.row.line}[detector]
        first = kept.setdefault((record.animal, occasion, apart), (record, occasion, trap))
        if first[2] != trap:
            raise table.error(
                record.row,
                f"animal {record.animal} is in another trap on the same occasion on line "
                f"{first[0].row.line}, but a multi-catch trap holds it. Correct one line, or "
                "choose the detector 'proximity'.",
            )
    if repeats := len(found) - len(kept):
        warn(
            f"{table.name}: {repeats} line(s) repeat an animal, occasion and detector, and count "
            "once. To count every one, choose the detector 'count'."
        )
    return list(kept.values())
