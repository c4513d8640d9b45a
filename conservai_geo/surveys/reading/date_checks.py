"""Checks of the records' dates against the deployments', and of deployments that overlap."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.surveys.reading.linking import groups, seconds_of
from conservai_geo.tables.cells import Cells

# About a year, which is the usual size of a typo in a date.
_LONG_SILENCE_DAYS = 300


def flag_record_dates(
    records: Cells, times: NDArray[np.datetime64], links: NDArray[np.int32], deployments: Cells
) -> None:
    """Warn of records outside their deployment, and of deployments that look a year too long."""
    usable = (links >= 0) & ~np.isnat(times)
    days = times.astype(np.int64) // 86_400
    start, end = (seconds_of(deployments[field]) // 86_400 for field in ("start", "end"))
    span = pd.Series(days[usable]).groupby(links[usable]).agg(["min", "max"])
    first, last = span.reindex(range(len(deployments))).to_numpy(float).T
    at = np.maximum(links, 0)
    for row, rows in groups(links, usable & ((days < start[at]) | (days > end[at]))):
        label, began, ended = deployments.frame[["label", "start", "end"]].iloc[row]
        early, late = start[row] - first[row], last[row] - end[row]
        sides = [f"{_days(early)} before its start on {began:%Y-%m-%d}"] if early > 0 else []
        sides += [f"{_days(late)} after its end on {ended:%Y-%m-%d}"] if late > 0 else []
        reason = (
            f"dated outside the deployment '{label}', up to {' and '.join(sides)}. "
            "Kept. Check the dates and the camera's clock."
        )
        records.flag(rows, "outside deployment", reason)
    _flag_long_silences(deployments, end - start, np.fmax(first - start, end - last))


def flag_overlaps(deployments: Cells, stations: pd.Series) -> None:
    """Warn where one station's deployments overlap and no camera column says that they may."""
    frame = deployments.frame.reset_index(drop=True)
    frame = frame.assign(station=stations, camera=frame.get("camera", ""))
    frame = frame[frame["start"] < frame["end"]].sort_values("start", kind="stable")
    keys = [frame["station"], frame["camera"]]
    busy_until = frame["end"].groupby(keys).cummax().groupby(keys).shift()
    overlapping = frame[busy_until.dt.normalize() - frame["start"] > pd.Timedelta(1, "D")]
    for station, rows in overlapping.groupby("station").groups.items():
        reason = (
            f"overlaps an earlier deployment at '{station}'. Both count as effort, which is "
            "right only if two cameras ran."
        )
        deployments.flag(np.asarray(rows), "overlap", reason)


def _days(count: float) -> str:
    return f"{count:,.0f} day{'' if count == 1 else 's'}"


def _flag_long_silences(
    deployments: Cells, length: NDArray[np.float64], silence: NDArray[np.float64]
) -> None:
    """`silence` is the days before the first record or after the last, whichever are more."""
    if np.sum(length > 0) < 3:
        return
    usual = np.median(length[length > 0])
    silence = np.nan_to_num(silence, nan=np.inf)
    for row in np.flatnonzero(np.minimum(length - usual, silence) >= _LONG_SILENCE_DAYS):
        label, began, ended = deployments.frame[["label", "start", "end"]].iloc[row]
        reason = (
            f"'{label}' runs for {_days(length[row])}, from {began:%Y-%m-%d} to {ended:%Y-%m-%d}, "
            f"where {usual:,.0f} is usual, and has no record for "
            f"{_days(min(silence[row], length[row]))} of them. Counted as written. Check the year."
        )
        deployments.flag(row, "long deployment", reason)
