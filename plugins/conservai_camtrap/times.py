"""Times from outside an image: its file name, or a table."""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pandas as pd

from conservai_camtrap.options import DateOrder
from conservai_camtrap.paths import match_files, some
from conservai_geo import InputError, warn
from conservai_geo.tables import read_table

_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2?(\d\d)(?:([-_ T]{1,2})| at )?"
    # Milliseconds may follow, where the time is set apart from the date.
    r"(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)(?(5)(?:\d{3})?)(?!\d)",
    re.IGNORECASE,
)
# AM01 and PM3 are the names of cameras, unless they touch the time. PM_3 may be either.
_HALF_DAY = re.compile(r"(?i)(?:[-_ ](?![AP]M\d))?([AP])(?:\. ?)?M(?![a-z])")
_HALF_DAY_OR_CAMERA = re.compile(r"(?i)[-_][AP]M[-_ ]\d")
# A spreadsheet may put a time of day on some day.
_TIME_OF_DAY = r"(?i)^(?:\d{4}-\d\d-\d\d[ T])?(\d\d?:\d\d(?::\d\d)?)(?:\.\d+)?(\s*[AP]M)?$"
_COLUMNS = {
    "file": ["source_file", "filename", "file_name", "filepath", "path", "image", "video"],
    "timestamp": ["datetime", "date_time", "date_time_original", "create_date", "date"],
    "time": [],
    "relative_path": ["directory", "folder"],
}


def time_in_name(path: str) -> datetime | None:
    """Read a date that starts with its year, and a time to the second.

    >>> print(time_in_name("A/IMG_20240301_060005.jpg"), time_in_name("A/01-03-2024 06.00.05.jpg"))
    2024-03-01 06:00:05 None
    """
    name = unicodedata.normalize("NFKC", Path(path).stem)
    if found := _IN_NAME.search(name):
        year, month, day, hour, minute, second = map(int, found.group(1, 3, 4, 6, 7, 8))
        if 1 <= hour <= 12 and (half := _HALF_DAY.match(name, found.end())):
            written, hour = hour, hour % 12 + 12 * (half[1].upper() == "P")
            if hour != written and _HALF_DAY_OR_CAMERA.match(name, found.end()):
                return None
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second)
    return None


def read_times(files: pd.Series, path: Path, date_order: DateOrder | None) -> pd.Series:
    """Return the time that a table gives each file, or NaT."""
    table = read_table(
        path,
        _COLUMNS,
        required=["file", "timestamp"],
        times=["timestamp"],
        verbatim=["file", "relative_path"],
        date_order=date_order,
    )
    if "time" in table:
        table["timestamp"] = _with_time_of_day(table, path)
    if "relative_path" in table:
        table["file"] = _with_folders(table, files, path)
    table = table[["file", "timestamp"]]
    if (blank := table.isna().any(axis=1)).any():
        warn(f"{path}: rows without a file or time are left out: {some(table.index[blank])}.")
    table = table[~blank].drop_duplicates()
    if (twice := table.duplicated("file", keep=False)).any():
        raise InputError(
            f"{path}, rows {some(table.index[twice])}: a file has two times. Keep one. If these "
            "are different files, write each with its folder."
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


def _with_time_of_day(table: pd.DataFrame, path: Path) -> pd.Series:
    """Add the column of times to the dates that have no time of their own."""
    dates = table["timestamp"]
    texts = table["time"][dates == dates.dt.normalize()].astype("string")
    parts = texts.str.extract(_TIME_OF_DAY)
    clock = pd.to_datetime(parts[0] + parts[1].fillna(""), format="mixed", errors="coerce")
    if (wrong := clock.isna() & texts.notna()).any():
        raise InputError(
            f"{path}, row {wrong.idxmax()}: '{texts[wrong].iloc[0]}' is not a time of day. Write "
            "it as in 14:05:00."
        )
    return dates + (clock - clock.dt.normalize()).reindex(dates.index, fill_value=pd.Timedelta(0))


def _with_folders(table: pd.DataFrame, files: pd.Series, path: Path) -> pd.Series:
    """Put each row's folder before its file, unless one of the two is already a whole path."""
    whole = table["file"].copy()
    for row, file, folder in table[["file", "relative_path"]].dropna().itertuples():
        if not re.search(r"[/\\]", file):
            whole[row] = folder if folder.endswith(file) else f"{folder}/{file}"
    if all(found is None for found in match_files(whole.dropna().unique(), list(files))):
        warn(f"{path}: no file is in the folder that its row gives, so only file names are used.")
        return table["file"]
    return whole
