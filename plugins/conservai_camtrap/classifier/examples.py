"""A classifier's training labels, with a reviewer's corrections."""

from __future__ import annotations

import os
from pathlib import Path

import pandas as pd

from conservai_camtrap.corrections import NO_ANSWER, read_corrections
from conservai_camtrap.images import image_paths
from conservai_camtrap.labels import as_frames, name_key, read_labels
from conservai_camtrap.options import DateOrder
from conservai_camtrap.paths import some
from conservai_camtrap.taxonomy import EMPTY_LABELS
from conservai_geo import InputError, note, warn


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
    table = read_corrections(path)[["file", "label", "taxon"]]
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
        table["taxon"] = table["label"].map(taxa).astype(object).fillna(table["taxon"])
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
