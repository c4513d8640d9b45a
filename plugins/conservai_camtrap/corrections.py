"""The corrections file: the labels that a reviewer gave, a row for each species in an image."""

from __future__ import annotations

from collections import defaultdict
from operator import eq
from pathlib import Path, PurePosixPath

import pandas as pd

from conservai_camtrap.labels import COLUMNS, name_key
from conservai_camtrap.paths import file_size, match_files, some
from conservai_camtrap.taxonomy import EMPTY_LABELS
from conservai_geo import InputError, warn
from conservai_geo.tables import read_table

SAVED = "corrections.csv"
FIELDS = ["file", "label", "taxon", "count", "revision", "fingerprint"]
_NUMBERS = ["count", "revision"]
_HEADERS = {name: COLUMNS.get(name, []) for name in FIELDS}
NO_ANSWER = ("unknown", "unidentified")


def read_corrections(path: Path) -> pd.DataFrame:
    """Read `FIELDS`, indexed by row."""
    table = read_table(
        path, _HEADERS, required=["file", "label"], numbers=_NUMBERS, verbatim=["file"]
    )
    table = table.reindex(columns=FIELDS).astype(object).astype(dict.fromkeys(_NUMBERS, float))
    if (blank := table[["file", "label"]].isna().any(axis=1)).any():
        warn(f"{path}: rows without a file or label are left out: {some(table.index[blank])}.")
    table = table[~blank]
    keys = table["label"].map(name_key)
    empty, count = keys.isin(EMPTY_LABELS), table["count"]
    if (wrong := ~empty & count.notna() & ~((count >= 1) & (count < 1e9) & (count % 1 == 0))).any():
        raise InputError(
            f"{path}, row {wrong.idxmax()}: the count must be a whole number from 1, or left blank."
        )
    files = table["file"].map(lambda file: file.replace("\\", "/"))
    if (mixed := files.isin(files[empty]) & files.isin(files[~empty])).any():
        file = files[mixed].iloc[0]
        raise InputError(
            f"{path}, rows {some(files.index[files == file])}: {file} is both empty and not "
            "empty. Delete the row that is wrong."
        )
    table = table.assign(file=files, count=count.mask(empty).astype("Int64"))
    return table[~pd.concat([files, keys], axis=1).duplicated(keep="last")]


def fingerprints(frames: pd.DataFrame) -> dict[str, str]:
    """Give each file its size and time, which tell it from another under the same name."""
    times = frames["timestamp"].dt.strftime("%Y%m%dT%H%M%S").fillna("")
    sizes = frames["path"].map(file_size).astype(str)
    return dict(zip(frames["file"], sizes + "B" + times, strict=True))


def corrections_for(images: dict[str, str], path: Path) -> pd.DataFrame:
    """Read the corrections of these images, which are `fingerprints`."""
    table = read_corrections(path)
    if table.empty:
        warn(f"{path} has no corrections, so it changes nothing.")
        return table
    names = files_of(table, images)
    if names.isna().all():
        raise InputError(
            f"{path} names none of these images. It has {table['file'].iloc[0]}, and they are "
            f"like {next(iter(images))}. Give the corrections that were saved for this image "
            "folder."
        )
    if (lost := names.isna()).any():
        warn(
            f"{path}, rows {some(table.index[lost])}: no image, or more than one, matches "
            f"{some(table['file'][lost].unique())}. These corrections are not used."
        )
    return table.assign(file=names, fingerprint=names.map(images))[~lost]


def files_of(table: pd.DataFrame, images: dict[str, str]) -> pd.Series:
    """Find each correction's image by its path, or by its fingerprint if it has moved."""
    distinct, files = table["file"].unique(), list(images)
    # A table's cells lose the spaces round them.
    found = match_files(distinct, [file.strip() for file in files])
    at_path = {name: files[i] for name, i in zip(distinct, found, strict=True) if i is not None}
    alike = defaultdict(list)
    for file, fingerprint in images.items():
        alike[PurePosixPath(file).name, fingerprint].append(file)

    def find(name: str, fingerprint: object) -> str | None:
        file = at_path.get(name)
        if not isinstance(fingerprint, str) or (file and images[file] == fingerprint):
            return file
        if len(moved := alike[PurePosixPath(name).name, fingerprint]) == 1:
            return moved[0]
        # Tagging changes an image's size, and a clock's correction its time. Another has both new.
        same = file and any(map(eq, fingerprint.split("B"), images[file].split("B")))
        return file if same else None

    return pd.Series(map(find, table["file"], table["fingerprint"]), table.index, object)
