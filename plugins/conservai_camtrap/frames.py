"""The table of frames: where and when each image was taken, and its trigger sequence."""

from __future__ import annotations

from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from conservai_camtrap.clocks import correct_clocks
from conservai_camtrap.images import find_images, time_and_camera
from conservai_camtrap.options import DateOrder
from conservai_camtrap.paths import some
from conservai_camtrap.times import read_times, time_in_name
from conservai_camtrap.videos import is_video
from conservai_geo import InputError, note, progress_bar, warn
from conservai_geo.plugin.tools import TableSource, as_path, checks_arguments

SEQUENCE_GAP_S = 5


@checks_arguments
def ingest(
    images: str | Path,
    *,
    clock: TableSource | None = None,
    station_level: int = 1,
    date_order: DateOrder | None = None,
    times: TableSource | None = None,
) -> pd.DataFrame:
    """List a folder's images and videos with their stations, times and trigger sequences.

    Parameters
    ----------
    images
        A folder with a subfolder for each station. Deeper folders may be named anything.
    clock
        A table of clock checks: ``folder``, ``camera_time`` and ``true_time``.
    station_level
        Which level of folders names the station. 0 makes `images` itself the one station.
    date_order
        How to read 03/04/2020 in a table, if its dates do not settle it: "dmy" or "mdy".
    times
        A table of ``file`` and ``timestamp``. A file that it lacks has the time in its EXIF or
        video metadata, or else in its name.

    Returns
    -------
    pandas.DataFrame
        ``file`` (relative to `images`), ``path``, ``station``, ``camera``, ``timestamp`` (NaT
        where there is none) and ``sequence``, sorted by file.

    Raises
    ------
    InputError
        If the folder holds no image, or a table cannot be used.

    Examples
    --------
    >>> import tempfile
    >>> from PIL import ExifTags, Image
    >>> exif = Image.Exif()
    >>> exif[ExifTags.Base.DateTimeOriginal] = "2024:03:01 06:00:00"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Path(folder, "Ridge").mkdir()
    ...     Image.new("RGB", (8, 8)).save(Path(folder, "Ridge", "1.jpg"), exif=exif)
    ...     ingest(folder)[["file", "station", "timestamp"]]
              file station           timestamp
    0  Ridge/1.jpg   Ridge 2024-03-01 06:00:00
    """
    clock = as_path(clock, "clock", table=True)
    times = as_path(times, "times", table=True)
    if station_level < 0:
        raise InputError(f"The station level counts folders from 0, so {station_level} is too low.")
    root = Path(images).absolute()
    found = find_images(root)
    # A name in an old encoding opens as it is, but cannot be written to a UTF-8 table.
    top, *files = (name.encode(errors="replace").decode() for name in [root.resolve().name, *found])
    paths = pd.Series([str(root / file) for file in found], dtype=object)
    frames = pd.DataFrame({"file": files, "path": paths})
    folders = [(top, *PurePosixPath(file).parts[:-1]) for file in files]
    frames["station"] = [parts[min(station_level, len(parts) - 1)] for parts in folders]
    if times is not None:
        frames["timestamp"] = read_times(frames["file"], Path(times), date_order)
    frames = with_exif(frames)
    if clock is not None:
        frames["timestamp"] = correct_clocks(frames, Path(clock), date_order)
    if (untimed := frames["timestamp"].isna()).any():
        warn(
            f"No EXIF time in {some(frames['file'][untimed])}. Such images are classified "
            "without temporal context, and cannot be records of a survey. Give their times in a "
            "table of file and timestamp, as --times."
        )
    return with_sequences(frames)


def with_exif(frames: pd.DataFrame) -> pd.DataFrame:
    """Add ``camera``, and fill ``timestamp`` where the table does not give it."""
    times, cameras = [], []
    with progress_bar("Reading image times", len(frames)) as advance:
        for time, camera in map(time_and_camera, frames["path"]):
            times.append(time)
            cameras.append(camera)
            advance(1)
    timestamps = pd.Series(np.array(times, dtype="datetime64[s]"), index=frames.index)
    if "timestamp" in frames:
        timestamps = frames["timestamp"].astype("datetime64[s]").fillna(timestamps)
    named = frames["path"][timestamps.isna().to_numpy()].map(time_in_name).dropna()
    if len(named):
        note(f"Times are taken from the file names of {some(frames['file'][named.index])}.")
        timestamps = timestamps.fillna(named.astype("datetime64[s]"))
    camera_numbers = frames.groupby([frames["station"], np.array(cameras)]).ngroup()
    return frames.assign(camera=camera_numbers, timestamp=timestamps)


def without_videos(frames: pd.DataFrame, source: str | Path) -> pd.DataFrame:
    """Keep the photographs, for work that must know which picture shows the animal."""
    videos = frames["path"].map(is_video).astype(bool)
    if videos.all():
        raise InputError(f"{source} has no photographs, and this command cannot use videos.")
    if videos.any():
        warn(f"This command cannot use videos, so it leaves out {some(frames['file'][videos])}.")
    return frames[~videos]


def with_sequences(frames: pd.DataFrame) -> pd.DataFrame:
    """Number the trigger sequences in order of camera and time. An untimed frame is its own."""
    ordered = frames.sort_values(["camera", "timestamp"], kind="stable")
    follows = ordered["timestamp"].diff() <= pd.Timedelta(SEQUENCE_GAP_S, "s")
    starts = ~(follows & (ordered["camera"] == ordered["camera"].shift()))
    return frames.assign(sequence=starts.cumsum())
