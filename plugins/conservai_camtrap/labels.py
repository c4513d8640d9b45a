"""Tables that give images a label or an identity."""

from __future__ import annotations

import unicodedata
from pathlib import Path

import pandas as pd

from conservai_camtrap.frames import with_exif, with_sequences, without_videos
from conservai_camtrap.images import image_paths
from conservai_camtrap.options import DateOrder
from conservai_camtrap.paths import some
from conservai_geo import InputError, warn
from conservai_geo.tables import read_table

COLUMNS = {
    "file": ["filename", "file_name", "filepath", "path", "image"],
    "label": ["species", "species_code", "class", "category"],
    "identity": ["individual", "individual_id"],
    "flank": ["side"],
    "taxon": ["scientific_name"],
    "station": ["location", "site"],
    "timestamp": ["datetime", "date_time"],
}


def name_key(name: str) -> str:
    """Return what the spellings of one name share.

    >>> name_key(" Wild_Pig")
    'wild pig'
    """
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").casefold().split())


def read_labels(
    path: Path, answer: str = "label", date_order: DateOrder | None = None, *, timed: bool = True
) -> pd.DataFrame:
    """Read a table with ``file`` and `answer`, indexed by row, with one spelling of each answer."""
    optional = ["flank"] if answer == "identity" else ["taxon"]
    optional += ["station", "timestamp"] if timed else []
    columns = {name: COLUMNS[name] for name in ["file", answer, *optional]}
    table = read_table(
        path,
        columns,
        required=["file", answer],
        times=["timestamp"],
        verbatim=["file"],
        date_order=date_order,
    )
    table["file"] = table["file"].fillna("").astype(str).str.replace("\\", "/")
    if (blank := (table["file"] == "") | table[answer].isna()).any():
        warn(f"{path}: rows without a file or {answer} are left out: {some(table.index[blank])}.")
    table = table[~blank].copy()
    if table.empty:
        raise InputError(f"{path} has no row with both a file and its {answer}.")
    spellings = table[answer].astype(str).groupby(table[answer].map(name_key))
    table[answer] = spellings.transform(lambda names: names.value_counts().idxmax())
    table = table.drop_duplicates(["file", answer])
    if (twice := table.duplicated("file", keep=False)).any():
        warn(f"{path}, rows {some(table.index[twice])}: an image with two answers is left out.")
    return table[~twice]


def folder_if_in_memory(table: object) -> Path | None:
    """A table's file names start from its own folder, or if it has none from the working one."""
    return Path.cwd() if isinstance(table, pd.DataFrame) else None


def labelled_frames(
    path: Path,
    images: str | Path | None,
    answer: str = "label",
    date_order: DateOrder | None = None,
) -> pd.DataFrame:
    """Read a table of labels as frames. Its files are found from `images`, or its own folder."""
    table = read_labels(path, answer, date_order)
    return as_frames(table.assign(path=image_paths(table["file"], path, images)), path, answer)


def as_frames(table: pd.DataFrame, source: Path, answer: str = "label") -> pd.DataFrame:
    """Give labels that have a ``path`` their stations, times and sequences."""
    table = without_videos(table, source).rename_axis("row").reset_index()
    folders = pd.Series(map(_station_folder, table["path"], table[answer]), table.index)
    table["station"] = table["station"].fillna(folders) if "station" in table else folders
    return with_sequences(with_exif(table.sort_values("file").reset_index(drop=True)))


def _station_folder(image: str, answer: str) -> str:
    """Images are often sorted into a folder for each label, which is not a station."""
    folder = Path(image).parent
    return str(folder.parent if name_key(folder.name) == name_key(answer) else folder)
