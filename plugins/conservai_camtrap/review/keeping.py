"""The corrections that a run's folder keeps, so that running again loses none."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from conservai_camtrap.corrections import FIELDS, SAVED, corrections_for, files_of, read_corrections
from conservai_camtrap.labels import name_key
from conservai_camtrap.paths import some
from conservai_geo import note, warn
from conservai_geo.plugin.tools import atomic_write
from conservai_geo.tables import read_table, write_csv

KEPT, REPLACED = "corrections-applied.csv", "corrections-replaced.csv"


@dataclass(frozen=True)
class Kept:
    """The corrections that hold, those of absent images included, and those just `replaced`."""

    folder: Path
    fingerprints: dict[str, str]
    current: pd.DataFrame
    replaced: pd.DataFrame

    @classmethod
    def gather(cls, images: dict[str, str], path: Path | None, folder: Path) -> Kept:
        """Update the folder's corrections by those in `path`. `images` are fingerprints."""
        none = pd.DataFrame(columns=FIELDS)
        given = none if path is None else corrections_for(images, path)
        if path is None and (folder / SAVED).is_file():
            note(f"{folder / SAVED} is read only if you give it as --corrections.")
        if not (folder / KEPT).is_file():
            return cls(folder, images, given, none)
        earlier, displaced = _found_again(folder / KEPT, images)
        given, replaced = _against(given, earlier, path, folder)
        earlier = earlier[~earlier["file"].isin(given["file"])]
        if holding := len(images.keys() & set(earlier["file"])):
            note(
                f"Earlier corrections still hold ({holding:,}). To withdraw one, delete its row "
                f"from {folder / KEPT}."
            )
        return cls(folder, images, _joined(given, earlier), _joined(displaced, replaced))

    def write(self) -> None:
        if len(self.replaced):
            path = self.folder / REPLACED
            columns: dict[str, list[str]] = {name: [] for name in FIELDS}
            before = [read_table(path, columns, verbatim=["file"])] if path.is_file() else []
            _write(_joined(*before, self.replaced), path)
        if len(self.current) or len(self.replaced):
            _write(self.current.sort_values("file", kind="stable"), self.folder / KEPT)


def _found_again(path: Path, images: dict[str, str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the kept corrections, and apart from them any whose name another image has taken."""
    table = read_corrections(path)
    names = files_of(table, images)
    taken = names.isna() & table["file"].isin(list(images))
    if taken.any():
        warn(
            f"These are no longer the images that were reviewed: {some(table['file'][taken])}. "
            f"Review them again. The old corrections go to {path.with_name(REPLACED)}."
        )
    if (absent := names.isna() & ~taken).any():
        warn(
            f"{path} corrects images that are not here: {some(table['file'][absent].unique())}. "
            "Those rows are kept. If the images were renamed, rename them there too."
        )
    found = table.assign(
        file=names.fillna(table["file"]),
        fingerprint=names.map(images).astype(object).fillna(table["fingerprint"]),
    )
    return found[~taken], table[taken]


def _against(
    given: pd.DataFrame, earlier: pd.DataFrame, path: Path | None, folder: Path
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the given rows that are not out of date, and the earlier ones that they replace."""
    new, old = (_by_image(table) for table in (given, earlier))
    new, old = new.align(old, "inner", axis=0)
    changed, lead = new["labels"] != old["labels"], new["revision"] - old["revision"]
    if (outdated := changed & (lead < 0)).any():
        warn(
            f"{path} is older than the corrections of {some(new.index[outdated])}, so those stay. "
            "Your browser may have saved a newer file under another name."
        )
    if (disputed := changed & ~outdated & ~(lead > 0)).any():
        changes = new.index + " from " + old["labels"] + " to " + new["labels"]
        warn(
            f"{path} changes earlier corrections: {some(changes[disputed])}. The old ones go to "
            f"{folder / REPLACED}."
        )
    given = given[~given["file"].isin(new.index[lead < 0])]
    given = given.assign(revision=given["revision"].fillna(given["file"].map(old["revision"])))
    # A taxon or a count that was typed earlier stays, unless another is given.
    same = ["file", "label"]
    typed = earlier.drop_duplicates(same).set_index(same)[["taxon", "count"]]
    given = given.set_index(same).fillna(typed).reset_index()
    return given, earlier[earlier["file"].isin(new.index[changed & ~outdated])]


def _by_image(table: pd.DataFrame) -> pd.DataFrame:
    rows = table.assign(labels=table["label"].map(name_key)).astype({"revision": float})
    images = rows.sort_values("labels").groupby("file")
    return images.agg({"labels": " + ".join, "revision": "max"})


def _joined(*tables: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([table.astype(object) for table in tables], ignore_index=True)


def _write(table: pd.DataFrame, path: Path) -> None:
    with atomic_write(path) as draft:
        write_csv(table.infer_objects().convert_dtypes(), draft)
