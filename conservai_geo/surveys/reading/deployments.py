"""The table of deployments: their names and dates, and which rows repeat others."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.errors import InputError
from conservai_geo.surveys.places import SAME_PLACE_M, distance_m, on_globe
from conservai_geo.surveys.reading.columns import KEYS
from conservai_geo.surveys.reading.downtime import gaps_in_row, problem_fields, without_gaps
from conservai_geo.surveys.reading.local_time import own_offset, read_times, time_field, to_local
from conservai_geo.surveys.reading.roles import headers
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.labels import fold, is_no_value, is_yes, where
from conservai_geo.tables.times import DateOrder, Times

_WORKING = ("camera functioning", "functioning")
_NAMES = (*KEYS, "project")
_NO_EFFORT = (
    "no deployment dates were found, so there are no trap-nights, occupancy or abundance index, "
    "and stations with no record are not listed. Give a folder that also has a table of station, "
    'start and end, or name those columns in columns. Or set effort = "records" (--effort records) '
    "to count from each station's first record to its last."
)


def parse_deployments(
    cells: Cells, positions: pd.DataFrame, order: DateOrder | None, *, will_fill_dates: bool
) -> Cells:
    """Return a row for each unbroken period of work.

    Its columns are the names as written (``""`` if empty), `label`, `start`, `end`, `utc_offset`
    in minutes, and those of `positions`. `will_fill_dates` says that `dates_from_records` follows.
    """
    if not len(cells):
        raise InputError(f"{cells.name} has no rows below its header.")
    if "start" not in cells:
        empty = pd.Categorical.from_codes(np.full(len(cells), -1), [""])
        cells = cells.holding(cells.frame.assign(start=empty, end=empty))
    problems = problem_fields(cells)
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
    repeats = repeats | _restated(frame, list(names), cells.table_numbers)
    nameless = (frame[[name for name in KEYS if name in names]] == "").all(axis=1).to_numpy()
    cells.flag(nameless, "no name", "no deployment or station is named. Left out.", left_out=True)
    reason = "these repeat earlier deployments, which count once."
    cells.flag(repeats & ~nameless, "repeated deployment", reason, left_out=True)
    wanted = ~(repeats | nameless)
    if not wanted.any():
        raise InputError(f"{cells.name}: no row names its deployment or station.")
    if not (times["start"].empty & times["end"].empty).all():
        _flag_dates(cells, frame, times, wanted, will_fill_dates)
    elif not will_fill_dates:
        cells.flag_table("no effort", _NO_EFFORT)
    _flag_camera_faults(cells, frame, wanted)
    if not problems:
        return cells.holding(frame[wanted])
    rows = np.flatnonzero(wanted).tolist()
    gaps = {at: list(gaps_in_row(cells, times, row)) for at, row in enumerate(rows)}
    return cells.holding(without_gaps(frame[wanted], gaps))


def dates_from_records(
    deployments: Cells, links: NDArray[np.int32], times: NDArray[np.datetime64]
) -> Cells:
    """Give each deployment that lacks a start or an end its first or last record's time."""
    span = pd.Series(times).groupby(links).agg(["min", "max"]).reindex(range(len(deployments)))
    frame = deployments.frame.assign(effort_from_records=False)
    for field, column in (("start", "min"), ("end", "max")):
        filled = frame[field].isna().to_numpy() & span[column].notna().to_numpy()
        frame[field] = np.where(filled, span[column].to_numpy(), frame[field].to_numpy())
        frame["effort_from_records"] |= filled
    if count := int(frame["effort_from_records"].sum()):
        reason = (
            f"in {count:,} of {len(frame):,} deployments, effort runs from the first record or to "
            "the last, blanks included. That understates it, most where there were few records."
        )
    else:
        reason = 'no missing date can be taken from a record, so effort = "records" has no effect.'
    deployments.flag_table("effort from records", reason)
    return deployments.holding(frame)


def _restated(frame: pd.DataFrame, names: list[str], table: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Mark the rows that give an earlier row's deployment again, with other dates or position.

    In one table such rows may be a pair of cameras, unless they share an id and a first day.
    """
    restated = np.zeros(len(frame), dtype=bool)
    start, end = (frame[field].to_numpy().astype("M8[D]") for field in ("start", "end"))
    has_id = (frame["deployment"] != "").to_numpy() if "deployment" in frame else restated.copy()
    points = on_globe(frame["latitude"], frame["longitude"])
    for rows in frame.groupby(names).indices.values():
        for count, row in enumerate(rows[1:], 1):
            earlier = rows[:count][~restated[rows[:count]]]
            same_day = start[earlier] == start[row]
            shared = np.minimum(end[earlier], end[row]) - np.maximum(start[earlier], start[row])
            overlaps = shared > np.timedelta64(1, "D")
            again = np.where(table[earlier] == table[row], has_id[row] & same_day, True) & overlaps
            if again.any():
                apart = distance_m(points[earlier[again]], points[row]) > SAME_PLACE_M
                restated[row] = not apart.all()
    return restated


def _label(row: Mapping[Any, str]) -> str:
    """Name a deployment in messages."""
    parts = [row[name] for name in KEYS if not is_no_value(row.get(name, ""))]
    return parts[0] if parts else next((row[name] for name in KEYS if row.get(name)), "")


def _flag_dates(
    cells: Cells,
    frame: pd.DataFrame,
    times: Mapping[str, Times],
    wanted: np.ndarray,
    will_fill_dates: bool,
) -> None:
    if frame["start"].isna().all() and not times["start"].empty.all():
        row = times["start"].empty.argmin()
        raise InputError(
            f"{cells.place(frame.index[row])}: the start, {cells.quote(row, 'start', 'start_time')}"
            ", is not a date, and nor is any other. Write dates as 2020-03-31, or name the right "
            f'column with --columns "start=HEADER". The headers are: {headers(cells.tables[0])}'
        )
    outcome = "It counts no trap-nights, and keeps any records."
    for field in ("start", "end"):
        for row in np.flatnonzero(frame[field].isna() & wanted):
            text = cells.quote(row, field, time_field(field))
            problem = (
                f"has no {field} date"
                if times[field].empty[row]
                else f"has the {field} {text}, which is not a date"
            )
            done = "It is taken from the records, if there are any." if will_fill_dates else outcome
            cells.flag(row, f"no {field}", f"'{frame['label'].iloc[row]}' {problem}. {done}")
    for row in np.flatnonzero((frame["end"] < frame["start"]) & wanted):
        label, start, end = frame[["label", "start", "end"]].iloc[row]
        reason = f"'{label}' ends on {end}, before its start on {start}. {outcome}"
        cells.flag(row, "end before start", reason)


def _flag_camera_faults(cells: Cells, frame: pd.DataFrame, wanted: np.ndarray) -> None:
    if "clock_wrong" in cells:
        reason = "flagged as having wrong timestamps, which are used as written."
        cells.flag(where(cells["clock_wrong"], is_yes) & wanted, "flagged clock", reason)
    if "functioning" in cells:
        failed = wanted & where(
            cells["functioning"],
            lambda text: not (is_no_value(text) or is_yes(text) or fold(text).startswith(_WORKING)),
        )
        reason = (
            f"the camera failed (the first says {cells.quote(failed, 'functioning')}). Effort "
            "still runs to the end date, so check that this is when it stopped."
        )
        cells.flag(failed, "failed camera", reason)
