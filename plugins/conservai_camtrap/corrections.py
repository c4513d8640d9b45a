"""The corrections file: the labels that a reviewer gave, a row for each species in an image."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from conservai_camtrap.images import image_paths
from conservai_camtrap.labels import COLUMNS, as_frames, name_key, read_labels
from conservai_camtrap.options import DateOrder
from conservai_camtrap.paths import match_files, some
from conservai_camtrap.taxonomy import EMPTY_LABELS
from conservai_geo import InputError, note, warn
from conservai_geo.plugin.tools import atomic_write
from conservai_geo.tables import read_table, write_csv

SAVED, KEPT = "corrections.csv", "corrections-applied.csv"
FIELDS = ["file", "label", "taxon", "count"]
_HEADERS = {name: COLUMNS.get(name, []) for name in FIELDS}
NO_ANSWER = ("unknown", "unidentified")


def read_corrections(path: Path) -> pd.DataFrame:
    """Read `FIELDS`, indexed by row."""
    table = read_table(
        path, _HEADERS, required=["file", "label"], numbers=["count"], verbatim=["file"]
    )
    table = table.reindex(columns=FIELDS).astype(dict.fromkeys(FIELDS[:3], object))
    if (blank := table[["file", "label"]].isna().any(axis=1)).any():
        warn(f"{path}: rows without a file or label are left out: {some(table.index[blank])}.")
    table = table[~blank]
    keys = table["label"].map(name_key)
    empty, count = keys.isin(EMPTY_LABELS), table["count"].astype(float)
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


def corrections_for(files: Sequence[str], path: Path) -> pd.DataFrame:
    """Read the corrections of these files, and spell their names as the files do."""
    table = read_corrections(path)
    if table.empty:
        warn(f"{path} has no corrections, so it changes nothing.")
        return table
    names = _spelled_as(table["file"], files)
    if names.isna().all():
        raise InputError(
            f"{path} names none of these images. It has {table['file'].iloc[0]}, and they are "
            f"like {files[0]}. Give the corrections that were saved for this image folder."
        )
    if (lost := names.isna()).any():
        warn(
            f"{path}, rows {some(table.index[lost])}: no image, or more than one, matches "
            f"{some(table['file'][lost].unique())}. These corrections are not used."
        )
    return table.assign(file=names)[~lost]


def _spelled_as(names: pd.Series, files: Sequence[str]) -> pd.Series:
    distinct = names.unique()
    # A table's cells lose the spaces round them.
    found = match_files(distinct, [file.strip() for file in files])
    return names.map({n: files[i] for n, i in zip(distinct, found, strict=True) if i is not None})


def gather(files: Sequence[str], given: Path | None, folder: Path) -> pd.DataFrame:
    """Return the corrections that a run's folder has kept, updated by those now given."""
    tables = [] if given is None else [corrections_for(files, given)]
    if given is None and (folder / SAVED).is_file():
        note(f"{folder / SAVED} is read only if you give it as --corrections.")
    if (folder / KEPT).is_file():
        earlier = read_corrections(folder / KEPT)
        earlier["file"] = _spelled_as(earlier["file"], files).fillna(earlier["file"])
        if tables:
            # The page saves neither a taxon nor a count, so one that was typed earlier stays.
            same = ["file", "label"]
            known = earlier.drop_duplicates(same).set_index(same)
            tables[0] = tables[0].set_index(same).fillna(known).reset_index()
            earlier = earlier[~earlier["file"].isin(tables[0]["file"])]
        if len(earlier):
            note(
                f"Earlier corrections still hold ({earlier['file'].nunique():,}). To withdraw "
                f"one, delete its row from {folder / KEPT}."
            )
            tables.append(earlier)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=FIELDS)


def keep(corrections: pd.DataFrame, folder: Path) -> None:
    """Store the corrections in a run's folder, those of images that are now absent included."""
    if len(corrections):
        with atomic_write(folder / KEPT) as draft:
            write_csv(corrections.sort_values("file", kind="stable"), draft)


def training_frames(
    path: Path,
    images: str | Path | None,
    corrections: str | Path | None,
    date_order: DateOrder | None,
) -> pd.DataFrame:
    """Read a classifier's labels as frames. The table may itself be a corrections file."""
    table = read_labels(path, date_order=date_order)
    table["path"] = image_paths(table["file"], path, images)
    if corrections is not None:
        table = _corrected(table, Path(corrections), Path(images or path.parent).absolute())
    # A classifier would learn these as one more species.
    unnamed = table["label"].map(name_key).isin(NO_ANSWER)
    if unnamed.all():
        raise InputError(f"{path}: every image is labelled unknown, so there is nothing to learn.")
    if unnamed.any():
        note(f"Images labelled unknown are not trained on: {some(table['file'][unnamed])}.")
    return as_frames(table[~unnamed.to_numpy()], path)


def _corrected(labels: pd.DataFrame, path: Path, root: Path) -> pd.DataFrame:
    """Relabel a training table that has ``path``, and add the reviewed images that it lacks."""
    table = read_corrections(path).drop(columns="count")
    if table.empty:
        warn(f"{path} has no corrections, so it changes nothing.")
        return labels
    start = _start_of(table["file"], labels["path"], root, path)
    table["path"] = [str(start / file) for file in table["file"]]
    own, reviewed = labels["path"].map(os.path.realpath), table["path"].map(os.path.realpath)
    if (several := reviewed.duplicated(keep=False)).any():
        warn(f"{path}, rows {some(table.index[several])}: an image with two labels is left out.")
    names = labels.drop_duplicates("label")["label"]
    spelling = {name_key(name): name for name in [*table["label"], *names]}
    table["label"] = table["label"].map(name_key).map(spelling)
    is_empty = table["label"].map(name_key).isin(EMPTY_LABELS)
    table.loc[is_empty, "label"] = next((n for n in names if name_key(n) in EMPTY_LABELS), "empty")
    if "taxon" in labels:
        taxa = labels.dropna(subset="taxon").groupby("label")["taxon"].first()
        table["taxon"] = table["taxon"].fillna(table["label"].map(taxa))
    facts = labels.set_index(own).filter(["station", "timestamp"])
    facts = facts[~facts.index.duplicated()].reindex(reviewed).set_axis(table.index)
    if "station" in facts:
        # A new image in a labelled image's folder is of the same station.
        stations = labels["station"].groupby(own.map(os.path.dirname))
        sole = stations.first()[stations.nunique() == 1]
        facts["station"] = facts["station"].fillna(reviewed.map(os.path.dirname).map(sole))
    return pd.concat([labels[~own.isin(reviewed)], table.join(facts)[~several]])


def _start_of(files: pd.Series, labelled: pd.Series, root: Path, path: Path) -> Path:
    """Find the image folder of the run that was reviewed: `root`, or one above labelled images."""
    above = {up for one in set(labelled.map(os.path.dirname)) for up in Path(one, "_").parents}
    beside = [child for child in root.iterdir() if child.is_dir()]
    folders = sorted({f.resolve() for f in [*above, *beside] if f.is_relative_to(root)})
    sample = files.iloc[:: max(1, len(files) // 50)]
    found = {f: sum(os.path.isfile(f / file) for file in sample) for f in folders}  # noqa: PTH113
    if (most := max(found.values(), default=0)) == 0:
        raise InputError(
            f"{path}: {files.iloc[0]} is not in {root}, nor in a folder directly under it. Put "
            "the reviewed images there, or give a folder that holds both sets as --images."
        )
    best = [folder for folder in folders if found[folder] == most]
    if len(best) > 1 and root.resolve() not in best:
        raise InputError(
            f"{path}: its files could be in {some(best)}. Start their names with that folder's."
        )
    return best[0]
