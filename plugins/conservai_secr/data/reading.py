"""Reading capture histories: the files of R's secr, oSCR or SPACECAP."""

from __future__ import annotations

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conservai_geo import InputError, warn
from conservai_geo.plugin.tools import TableSource, as_path, checks_arguments
from conservai_geo.tables import Rows
from conservai_secr.choices import Detector, Idle, Units, choose
from conservai_secr.data.captures import Captures
from conservai_secr.data.coordinates import in_metres, parse_crs
from conservai_secr.data.records import (
    MOST_OCCASIONS,
    NO_ANIMAL,
    Record,
    name_unused_columns,
    read_records,
)
from conservai_secr.data.sexes import compare_sessions, sex_column, sexes_of
from conservai_secr.data.trap_covariates import by_occasion, gather
from conservai_secr.data.traps import Traps, read_traps, traps_file, warn_of_unused_sheets


@checks_arguments
def read_captures(
    captures: TableSource,
    traps: TableSource | Sequence[TableSource],
    detector: Detector,
    *,
    crs: Any = None,
    occasions: int | Sequence[int] | None = None,
    usage: TableSource | Sequence[TableSource] | None = None,
    idle: Idle = "refuse",
    units: Units = "m",
) -> Captures:
    """Read a capture file and its detectors, in the layout of R's secr, oSCR or SPACECAP.

    Parameters
    ----------
    captures
        A detection a line: ``session animal occasion detector``, or with ``x y`` for the detector.
        The animal's sex may follow.
    traps
        A detector a line: ``name x y``, then any usage, then any covariates after ``/``. One
        file, or one for each session in the order of the sessions' names. It may be the workbook
        that holds the captures.
    detector
        ``"proximity"``, ``"count"`` or ``"multi"``.
    crs
        The coordinate system of the files. Without it they are in metres on a local grid.
    occasions
        The number of occasions in each session, for files without usage. By default, the last
        occasion with a detection.
    usage
        Effort in a file of its own, or one for each session. A detector a line: its name, then its
        effort on each occasion.
    idle
        What to do with a detection at a detector whose usage is 0: ``"refuse"`` the files,
        ``"drop"`` the detection, or ``"keep"`` it and count the detector as working then.
    units
        ``"km"`` where the files' coordinates are in kilometres. Distances stay in metres.

    Returns
    -------
    Captures

    Raises
    ------
    InputError
        If a line cannot be read, or the files contradict each other.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (capt := Path(folder, "capt.txt")).write_text("1 F01 1 A\\n1 F01 3 B\\n")
    ...     _ = (trap := Path(folder, "trap.txt")).write_text("A 0 0 110\\nB 250 0 011\\n")
    ...     read_captures(capt, trap, "proximity")
    <Captures: proximity; animals 1, detections 2, detectors 2, occasions 3, sessions 1>
    """
    captures, usage = as_path(captures, "captures", table=True), as_path(usage, "usage", table=True)
    traps, crs = traps_file(traps, crs)
    detector, given_crs = choose(detector, Detector, "The detector"), parse_crs(crs)
    idle = choose(idle, Idle, "idle")
    scale = 1000.0 if choose(units, Units, "The units") == "km" else 1.0
    if scale > 1 and given_crs and given_crs.axis_info[0].unit_conversion_factor != 1:
        raise InputError(f"{given_crs.name} is not in metres, so leave out the units 'km'.")
    table, records = read_records(Path(captures))
    sessions = sorted({record.session for record in records}, key=_natural_order)
    by_session = [[record for record in records if record.session == name] for name in sessions]
    last = [max(abs(record.occasion) for record in own) for own in by_session]
    layouts = _layouts(table, sessions, max(last), traps, usage)
    stated = _for_each(np.atleast_1d(np.array(occasions, object)).tolist(), sessions, "occasions")
    usages = [_usage(*each) for each in zip(layouts, stated, last, strict=True)]

    places = list(dict.fromkeys(p for layout in layouts for p in _places(layout)))
    number = {place: k for k, place in enumerate(places)}
    session = np.repeat(np.arange(len(sessions)), [each.shape[1] for each in usages])
    effort = np.zeros((len(places), len(session)))
    found: list[tuple[Record, int, int]] = []
    by_position, covariates = False, []
    for s, (own, layout, each) in enumerate(zip(by_session, layouts, usages, strict=True)):
        numbers, first = [number[place] for place in _places(layout)], int((session < s).sum())
        effort[index := np.ix_(numbers, session == s)] = each
        covariates.append((index, by_occasion(layout.covariates, each.shape[1])))
        own = [record for record in own if record.animal != NO_ANIMAL]
        placed = _detectors_by_position(table, own, layout)
        by_position |= bool(placed)
        for record, k in zip(own, placed or _detectors_by_name(table, own, layout), strict=True):
            _check_working(table, record, layout, k, each, idle)
            found.append((record, first + abs(record.occasion) - 1, numbers[k]))
    found = _possible(table, _settle_idle(table, found, effort, idle), detector)
    used = {*table.columns.values(), table.columns["detector"] + by_position}
    sex = sex_column(table, max(used) + 1)
    name_unused_columns(table, used if sex is None else {*used, sex})

    given = scale * np.array([place[1:] for place in places])
    xy, metric = in_metres(given, given_crs, layouts[0].name)
    animals = sorted({(record.session, record.animal) for record, _, _ in found})
    animal_number = {animal: i for i, animal in enumerate(animals)}
    stated_sexes = (
        []
        if sex is None
        else [((r.session, r.animal), text) for r in records for text in r.row.cells[sex : sex + 1]]
    )
    names, sexes = [name for _, name in animals], sexes_of(table.name, animals, stated_sexes)
    compare_sessions(table.name, names, sexes)
    return Captures(
        name=table.name,
        detector=detector,
        detectors=np.array([place[0] for place in places]),
        xy=xy,
        effort=effort,
        sessions=tuple(sessions),
        session=session,
        animals=np.array(names, str),
        animal=np.array([animal_number[r.session, r.animal] for r, _, _ in found], np.int64),
        occasion=np.array([occasion for _, occasion, _ in found], np.int64),
        trap=np.array([trap for _, _, trap in found], np.int64),
        died=np.array([record.occasion < 0 for record, _, _ in found], bool),
        crs=metric,
        given_crs=given_crs,
        metres_per_unit=scale,
        sex=sexes,
        covariates=gather(effort.shape, covariates),
    )


def _layouts(
    table: Rows,
    sessions: list[str],
    last_occasion: int,
    traps: TableSource | Sequence[TableSource],
    usage: TableSource | Sequence[TableSource] | None,
) -> list[Traps]:
    """Read the detectors of each session, and each file only once."""

    def paths(given: TableSource | Sequence[TableSource], what: str) -> list[Any]:
        listed = [given] if isinstance(given, str | PathLike) else given
        return _for_each([Path(path) for path in listed], sessions, what)

    usages = paths(usage, "usage files") if usage else [None] * len(sessions)
    pairs = list(zip(paths(traps, "trap files"), usages, strict=True))
    read = {pair: read_traps(pair[0], last_occasion, pair[1]) for pair in dict.fromkeys(pairs)}
    warn_of_unused_sheets([table, *(each for layout in read.values() for each in layout.tables)])
    return [read[pair] for pair in pairs]


def _natural_order(name: str) -> list[tuple[int, str]]:
    return [
        (int(part), "") if part.isdecimal() else (0, part.casefold())
        for part in re.split(r"(\d+)", name)
    ]


def _places(layout: Traps) -> list[tuple[str, float, float]]:
    return [(name, x, y) for name, (x, y) in zip(layout.detectors, layout.xy, strict=True)]


def _for_each(given: list[Any], sessions: list[str], what: str) -> list[Any]:
    if len(given) not in (1, len(sessions)):
        raise InputError(
            f"There are {len(given)} {what} for the sessions {', '.join(sessions)}. Give one for "
            "all, or one for each in that order."
        )
    return given * (len(sessions) // len(given))


def _usage(layout: Traps, stated: int | None, last: int) -> NDArray[np.float64]:
    if stated is not None and not 1 <= stated <= MOST_OCCASIONS:
        raise InputError(f"A session cannot have {stated} occasions. Give 1 or more.")
    if layout.usage is None:
        return np.ones((len(layout.xy), stated or max(last, 1)))
    if stated not in (None, layout.usage.shape[1]):
        raise InputError(
            f"{layout.usage_name} has usage for {layout.usage.shape[1]} occasions, not {stated}. "
            "Leave the number of occasions out."
        )
    return layout.usage


def _detectors_by_position(table: Rows, records: list[Record], layout: Traps) -> list[int]:
    """Find each record's detector by x and y, or none if the file does not give those."""
    position = table.columns["detector"]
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
    return []


def _detectors_by_name(table: Rows, records: list[Record], layout: Traps) -> list[int]:
    rows, position = [record.row for record in records], table.columns["detector"]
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
    table: Rows, record: Record, layout: Traps, k: int, usage: NDArray[np.float64], idle: Idle
) -> None:
    occasion = abs(record.occasion)
    if occasion > usage.shape[1]:
        raise table.error(
            record.row,
            f"occasion {occasion} is after the last, {usage.shape[1]}. Correct it, or extend the "
            f"usage in {layout.usage_name}. Columns of covariates there need a / before them.",
        )
    if idle == "refuse" and not usage[k, occasion - 1]:
        raise table.error(
            record.row,
            f"detector {layout.detectors[k]!r} was idle on occasion {occasion} (its usage in "
            f"{layout.usage_name} is 0), so it cannot have detected animal {record.animal}. "
            "Correct the occasion, the detector or the usage. Or choose --idle drop or --idle keep "
            "(`idle` in a study).",
        )


def _settle_idle(
    table: Rows, found: list[tuple[Record, int, int]], effort: NDArray[np.float64], idle: Idle
) -> list[tuple[Record, int, int]]:
    """Drop the detections at idle detectors, or keep them and give `effort` its median there."""
    at_idle = [(record, when, trap) for record, when, trap in found if not effort[trap, when]]
    if not at_idle:
        return found
    outcome = "were left out"
    if idle == "keep":
        usual = np.median(effort[effort > 0]) if effort.any() else 1.0
        effort[[trap for _, _, trap in at_idle], [when for _, when, _ in at_idle]] = usual
        outcome = f"were kept, with an effort of {usual:g} there"
    warn(
        f"{table.name}: {len(at_idle)} detection(s) at an idle detector, the first on line "
        f"{at_idle[0][0].row.line}, {outcome}."
    )
    return [(record, when, trap) for record, when, trap in found if effort[trap, when]]


def _possible(
    table: Rows, found: list[tuple[Record, int, int]], detector: Detector
) -> list[tuple[Record, int, int]]:
    """Refuse what this type of detector cannot record, and count exact repeats once."""
    deaths = {(r.session, r.animal): -r.occasion for r, _, _ in found if r.occasion < 0}
    kept: dict[tuple[Any, ...], tuple[Record, int, int]] = {}
    for record, occasion, trap in found:
        if abs(record.occasion) > deaths.get((record.session, record.animal), MOST_OCCASIONS):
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
