"""Tables that give images a label or an identity, and matching file names across tools."""

from __future__ import annotations

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from conservai_camtrap.frames import some, with_exif, with_sequences
from conservai_camtrap.images import image_paths
from conservai_camtrap.options import DateOrder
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


def labelled_frames(
    path: Path,
    images: str | Path | None,
    answer: str = "label",
    date_order: DateOrder | None = None,
) -> pd.DataFrame:
    """Read a table of labels as frames. Its files are found from `images`, or its own folder."""
    table = read_labels(path, answer, date_order)
    table["path"] = image_paths(table["file"], path, images)
    folders = pd.Series(map(_station_folder, table["path"], table[answer]), table.index)
    table["station"] = table["station"].fillna(folders) if "station" in table else folders
    return with_sequences(with_exif(table.sort_values("file").rename_axis("row").reset_index()))


def _station_folder(image: str, answer: str) -> str:
    """Images are often sorted into a folder for each label, which is not a station."""
    folder = Path(image).parent
    return str(folder.parent if name_key(folder.name) == name_key(answer) else folder)


def match_files(wanted: Iterable[str], offered: Sequence[str]) -> list[int | None]:
    """Find each wanted path among paths written from another folder or on another system.

    Two paths match when one ends with the whole of the other. A match that is not unique both
    ways is no match, since cameras reuse file names.

    >>> match_files(["A/1.jpg", "B/1.jpg"], [r"D:\\survey\\B\\1.JPG"])
    [None, 0]
    >>> match_files(["A/1.jpg", "B/1.jpg"], ["1.jpg"])
    [None, None]
    """
    exact = {name: position for position, name in enumerate(offered)}
    whole, endings = defaultdict(list), defaultdict(list)
    for position, parts in enumerate(map(_parts, offered)):
        whole[parts].append(position)
        for start in range(1, len(parts)):
            endings[parts[start:]].append(position)
    names, found = list(wanted), []
    for name in names:
        parts = _parts(name)
        shorter = (whole[parts[i:]] for i in range(1, len(parts)) if parts[i:] in whole)
        candidates = whole.get(parts) or endings.get(parts) or next(shorter, [])
        found.append(exact.get(name, candidates[0] if len(candidates) == 1 else None))
    uses = Counter(found)
    return [p if uses[p] == 1 or n in exact else None for n, p in zip(names, found, strict=True)]


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/").casefold()).parts
