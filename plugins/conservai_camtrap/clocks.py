"""Correcting cameras' clocks from checks against the true time."""

from __future__ import annotations

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from conservai_camtrap.options import DateOrder
from conservai_geo import InputError
from conservai_geo.tables import read_table

_COLUMNS = {"folder": ["station"], "camera_time": [], "true_time": []}


def correct_clocks(frames: pd.DataFrame, path: Path, date_order: DateOrder | None) -> pd.Series:
    """Return the frames' true times.

    One check of a folder shifts its images. Several give a drift that is linear between them
    and constant beyond them. The deepest folder named wins, so a memory card with a reset
    clock can have a row of its own.
    """
    times = ["camera_time", "true_time"]
    checks = read_table(path, _COLUMNS, required=list(_COLUMNS), times=times, date_order=date_order)
    if checks.empty:
        raise InputError(f"{path} has a header, but no clock check.")
    if (blank := checks.isna().any(axis=1)).any():
        raise InputError(
            f"{path}, row {blank.idxmax()}: fill in folder, camera_time and true_time."
        )
    checks["key"] = checks["folder"].map(_key)
    if (twice := checks.duplicated(["key", "camera_time"])).any():
        raise InputError(f"{path}, row {twice.idxmax()}: this check is given twice. Keep one.")
    files, stations = frames["file"].map(_key), frames["station"].map(_key)
    corrected = frames["timestamp"].copy()
    for key in sorted(set(checks["key"]), key=len):
        rows = checks[checks["key"] == key].sort_values("camera_time")
        inside = files.str.startswith(key) | (stations == key)
        if not inside.any():
            raise InputError(
                f"{path}, row {rows.index[0]}: no image is in '{rows['folder'].iloc[0]}'. Give a "
                "station, or a folder's path from the image folder."
            )
        shown = frames["timestamp"][inside].dropna()
        checked = _seconds(rows["camera_time"])
        errors = np.interp(_seconds(shown), checked, _seconds(rows["true_time"]) - checked)
        corrected[shown.index] = shown + errors.round().astype("timedelta64[s]")
    return corrected


def _key(folder: str) -> str:
    return unicodedata.normalize("NFC", folder).replace("\\", "/").strip("/").casefold() + "/"


def _seconds(times: pd.Series) -> np.ndarray:
    return times.to_numpy("datetime64[s]").astype(np.int64)
