"""The table of deployments: names, dates, and the breakdowns that are not effort."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from conservai_geo.errors import InputError
from conservai_geo.surveys.formats.camtrapr import PROBLEMS
from conservai_geo.surveys.reading.columns import KEYS
from conservai_geo.surveys.reading.local_time import own_offset, read_times, time_field, to_local
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.labels import fold, is_no_value, is_yes, where
from conservai_geo.tables.times import DateOrder, Times

_DAY = np.timedelta64(1, "D")
_WORKING = ("camera functioning", "functioning")
_NAMES = (*KEYS, "project")


def parse_deployments(cells: Cells, positions: pd.DataFrame, order: DateOrder | None) -> Cells:
    """Return a row for each unbroken period of work.

    Its columns are the names as written (``""`` if empty), `label`, `start`, `end`, `utc_offset`
    in minutes, and those of `positions`.
    """
    if not len(cells):
        raise InputError(f"{cells.name} has no rows below its header.")
    problems = [field for pair in PROBLEMS for field in pair if field in cells]
    times = read_times(cells, ["start", "end", *problems], order)
    names = {n: cells[n].astype(object).fillna("") for n in _NAMES if n in cells}
    frame = pd.DataFrame(names).join(positions)
    frame["label"] = [_label(row) for row in frame.to_dict("records")]
    if "station" in frame:
        several = frame.groupby("label")["station"].transform("nunique") > 1
        frame["label"] = frame["label"].mask(
            several, (frame["station"] + " " + frame["label"]).str.strip()
        )
    at_start, at_end = own_offset(times["start"]), own_offset(times["end"])
    frame["utc_offset"] = offset = np.where(np.isnan(at_start), at_end, at_start)
    frame["start"] = to_local(cells, times["start"], offset)
    frame["end"] = to_local(cells, times["end"], np.where(np.isnan(at_end), offset, at_end))
    # An end given as a date alone may fall on the day of a start that has a time.
    same_day = ~times["end"].has_clock & (frame["end"] == frame["start"].dt.normalize())
    frame["end"] = frame["end"].mask(same_day, frame["start"])

    repeats = frame.duplicated([*names, "start", "end", "latitude", "longitude"]).to_numpy()
    nameless = (frame[[name for name in KEYS if name in names]] == "").all(axis=1).to_numpy()
    cells.doubt(nameless, "no name", "no deployment or station is named. Left out.", left_out=True)
    reason = "these repeat earlier deployments, which count once."
    cells.doubt(repeats & ~nameless, "repeated deployment", reason, left_out=True)
    wanted = ~(repeats | nameless)
    if not wanted.any():
        raise InputError(f"{cells.name}: no row names its deployment or station.")
    _flag_dates(cells, frame, times, wanted)
    _flag_camera_faults(cells, frame, wanted)
    if frame["start"].isna().all():
        raise InputError(
            f"{cells.place(frame.index[0])}: the start, {cells.quote(0, 'start', 'start_time')}, "
            "is not a date, and nor is any other. Write dates as 2020-03-31."
        )
    if problems:
        return cells.holding(_without_breakdowns(cells, frame, times, wanted))
    return cells.holding(frame[wanted])


def _label(row: Mapping[Any, str]) -> str:
    """Name a deployment in messages."""
    parts = [row[name] for name in KEYS if not is_no_value(row.get(name, ""))]
    return parts[0] if parts else next((row[name] for name in KEYS if row.get(name)), "")


def _flag_dates(
    cells: Cells, frame: pd.DataFrame, times: Mapping[str, Times], wanted: np.ndarray
) -> None:
    outcome = "It counts no trap-nights, and keeps any records."
    for field in ("start", "end"):
        for row in np.flatnonzero(frame[field].isna() & wanted):
            text = cells.quote(row, field, time_field(field))
            problem = (
                f"has no {field} date"
                if times[field].empty[row]
                else f"has the {field} {text}, which is not a date"
            )
            cells.doubt(row, f"no {field}", f"'{frame['label'].iloc[row]}' {problem}. {outcome}")
    for row in np.flatnonzero((frame["end"] < frame["start"]) & wanted):
        label, start, end = frame[["label", "start", "end"]].iloc[row]
        reason = f"'{label}' ends on {end}, before its start on {start}. {outcome}"
        cells.doubt(row, "end before start", reason)


def _flag_camera_faults(cells: Cells, frame: pd.DataFrame, wanted: np.ndarray) -> None:
    if "clock_wrong" in cells:
        reason = "flagged as having wrong timestamps, which are used as written."
        cells.doubt(where(cells["clock_wrong"], is_yes) & wanted, "flagged clock", reason)
    if "functioning" in cells:
        failed = wanted & where(
            cells["functioning"],
            lambda text: not (is_no_value(text) or is_yes(text) or fold(text).startswith(_WORKING)),
        )
        reason = (
            f"the camera failed (the first says {cells.quote(failed, 'functioning')}). Effort "
            "still runs to the end date, so check that this is when it stopped."
        )
        cells.doubt(failed, "failed camera", reason)


def _without_breakdowns(
    cells: Cells, frame: pd.DataFrame, times: Mapping[str, Times], wanted: np.ndarray
) -> pd.DataFrame:
    rows, intervals = [], []
    for row in np.flatnonzero(wanted).tolist():
        start, end = (frame[field].to_numpy()[row] for field in ("start", "end"))
        working, resumed = [], start
        for first, after in sorted(_breakdowns(cells, times, row, end)) if start < end else ():
            working.append((resumed, min(first, end)))
            resumed = max(resumed, after)
        working = [(a, b) for a, b in [*working, (resumed, end)] if a < b]
        working = working or [(start, start if start < end else end)]
        rows += [row] * len(working)
        intervals += working
    starts, ends = np.array(intervals, dtype="M8[s]").T
    return frame.iloc[rows].assign(start=starts, end=ends)


def _breakdowns(
    cells: Cells, times: Mapping[str, Times], row: int, end: np.datetime64
) -> Iterator[tuple[np.datetime64, np.datetime64]]:
    """Yield when each breakdown began and when work resumed. Both its days are lost whole."""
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
            cells.doubt(row, "problem dates", reason)
            yield first, end
        else:
            reason = (
                f"the problem dates {cells.quote(row, *fields)} are no period, and are ignored."
            )
            cells.doubt(row, "problem dates", reason)
