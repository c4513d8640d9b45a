"""GPS tracks, from Movebank-style tables, as runs of steps. No position reaches the model."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pyproj import Geod

from conservai_geo import InputError, tables, warn
from conservai_hsa.plan import DateOrder

WINDOW = 24  # steps
FEATURES = 6
_FEWEST_FIXES = 4
_ABSURD = 1e15  # Such a number stands for a missing one.
_COLUMNS = {
    "timestamp": ("datetime", "date_time", "time", "acquisition_time", "study-local-timestamp"),
    "t_seconds": (),
    "longitude": ("location-long", "lon", "long", "lng"),
    "latitude": ("location-lat", "lat"),
    "x_m": ("utm-easting", "easting"),
    "y_m": ("utm-northing", "northing"),
    "individual": ("individual-local-identifier", "individual-id", "animal-id", "animal"),
    "tag": ("tag-local-identifier", "tag-id"),
    "taxon": ("individual-taxon-canonical-name", "species"),
    "visible": (),
}


def read_tracks(path: Path, date_order: DateOrder | None = None) -> NDArray[np.float32]:
    """Return (window, step, feature) for every animal in a file. Short windows end in zeros."""
    fixes, in_degrees = _read_fixes(path, date_order)
    windows = [
        window
        for _, track in fixes.groupby("animal")
        if len(track) >= _FEWEST_FIXES
        for window in _windows(_steps(track, in_degrees))
    ]
    if not windows:
        raise InputError(f"no animal has {_FEWEST_FIXES} fixes with a time and a position.")
    return np.stack(windows).astype(np.float32)


def _read_fixes(path: Path, date_order: DateOrder | None) -> tuple[pd.DataFrame, bool]:
    numbers = ("t_seconds", "longitude", "latitude", "x_m", "y_m")
    table = tables.read_table(
        path,
        _COLUMNS,
        times=("timestamp",),
        numbers=numbers,
        date_order=date_order,
        note_unused=False,
    )
    table = table.dropna(axis="columns", how="all")
    if "taxon" in table and table["taxon"].str.casefold().nunique() > 1:
        raise InputError("it holds several species. Give each a file and a row of its own.")
    if "visible" in table:  # Movebank's mark for outliers
        table = table[~table["visible"].str.casefold().isin(["false", "0"])]
    in_degrees = {"longitude", "latitude"} <= set(table)
    x, y = ("longitude", "latitude") if in_degrees else ("x_m", "y_m")
    if not {x, y} <= set(table) or not {"timestamp", "t_seconds"} & set(table):
        raise InputError(
            "a track needs the columns timestamp, location-long and location-lat. "
            "t_seconds may stand for the first, and x_m and y_m for the others."
        )
    if "t_seconds" not in table:
        table = table.assign(t_seconds=(table["timestamp"] - pd.Timestamp(0)).dt.total_seconds())
    animal = table.get("individual", table.get("tag"))
    fixes = table[["t_seconds", x, y]].set_axis(["t", "x", "y"], axis="columns")
    fixes = fixes.assign(animal="" if animal is None else animal.fillna(""))
    fixes = fixes[(fixes[["t", "x", "y"]].abs() < _ABSURD).all(axis="columns")].round({"t": 3})
    if in_degrees:
        fixes = _on_earth(fixes, path)
    return fixes.drop_duplicates(["animal", "t"]).sort_values("t"), in_degrees


def _on_earth(fixes: pd.DataFrame, path: Path) -> pd.DataFrame:
    # Collars write 0, 0 when they get no fix.
    wrong = (fixes.x.abs() > 360) | (fixes.y.abs() > 90) | ((fixes.x == 0) & (fixes.y == 0))
    if wrong.any():
        warn(
            f"{path}: {wrong.sum():,} fixes, the first in row {wrong.idxmax()}, are at 0, 0 or "
            "are not in degrees. They are left out."
        )
    return fixes[~wrong]


def _steps(track: pd.DataFrame, in_degrees: bool) -> NDArray[np.float64]:
    t, x, y = (track[column].to_numpy(float) for column in "txy")
    if in_degrees:
        degrees, _, metres = Geod(ellps="WGS84").inv(x[:-1], y[:-1], x[1:], y[1:])
        heading = np.radians(degrees)
    else:
        heading, metres = np.arctan2(np.diff(x), np.diff(y)), np.hypot(np.diff(x), np.diff(y))
    hours = np.diff(t) / 3600
    turn = np.diff(heading, prepend=heading[0])
    turned = np.r_[False, (metres[1:] > 0) & (metres[:-1] > 0)]
    return np.column_stack(
        [
            np.ones(len(hours)),
            np.log((metres + 1) / 200) / 2,
            np.log((metres + 1) / 200 / hours) / 2,
            np.log(hours) / 2,
            np.cos(turn) * turned,
            np.abs(np.sin(turn)) * turned,
        ]
    )


def _windows(steps: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    if len(steps) <= WINDOW:
        return [np.pad(steps, ((0, WINDOW - len(steps)), (0, 0)))]
    last = len(steps) - WINDOW
    return [steps[start : start + WINDOW] for start in [*range(0, last, WINDOW), last]]
