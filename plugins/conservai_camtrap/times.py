"""Times from outside an image: its file name, or a table."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pandas as pd

from conservai_camtrap.options import DateOrder
from conservai_camtrap.paths import match_files, some
from conservai_geo import InputError, warn
from conservai_geo.tables import read_table

_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?:[-_ T]{0,2}| at )"
    r"(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)(?!\d)(?:[-_ ]?([AP]M)(?![a-z]))?",
    re.IGNORECASE,
)
_COLUMNS = {
    "file": ["filename", "file_name", "filepath", "path", "image", "video"],
    "timestamp": ["datetime", "date_time", "date_time_original"],
}


def time_in_name(path: str) -> datetime | None:
    """Read a date that starts with its year, and a time to the second.

    >>> print(time_in_name("A/IMG_20240301_060005.jpg"), time_in_name("A/01-03-2024 06.00.05.jpg"))
    2024-03-01 06:00:05 None
    """
    if found := _IN_NAME.search(Path(path).stem):
        year, month, day, hour, minute, second = map(int, found.group(1, 3, 4, 5, 6, 7))
        if found[8]:
            hour = hour % 12 + 12 * (found[8].upper() == "PM")
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second)
    return None


def read_times(files: pd.Series, path: Path, date_order: DateOrder | None) -> pd.Series:
    """Return the time that a table gives each file, or NaT."""
    table = read_table(
        path,
        _COLUMNS,
        required=list(_COLUMNS),
        times=["timestamp"],
        verbatim=["file"],
        date_order=date_order,
    )
    if (blank := table.isna().any(axis=1)).any():
        warn(f"{path}: rows without a file or time are left out: {some(table.index[blank])}.")
    table = table[~blank].drop_duplicates()
    if (twice := table.duplicated("file", keep=False)).any():
        raise InputError(
            f"{path}, rows {some(table.index[twice])}: a file has two times. Keep one."
        )
    found = pd.Series(match_files(table["file"], list(files)), table.index, dtype=float)
    if found.isna().all():
        raise InputError(
            f"{path} gives the time of none of these files. Name them as in {files.iloc[0]}."
        )
    if (lost := found.isna()).any():
        warn(f"{path}: no file, or more than one, matches {some(table['file'][lost])}.")
    times = table["timestamp"][~lost].astype("datetime64[s]")
    if len(times) > 1 and (times == times.dt.normalize()).all():
        warn(f"{path} has dates but no time of day, so every file is taken to be from midnight.")
    return times.set_axis(files.index[found[~lost].astype(int)]).reindex(files.index)
