"""Placing frames in a survey's deployments, and the survey that they then make."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from conservai_camtrap.labels import name_key
from conservai_camtrap.paths import some
from conservai_camtrap.taxonomy import SPECIES_RANKS
from conservai_geo import InputError, warn
from conservai_geo.surveys import Survey


@dataclass(frozen=True)
class Placed:
    """Deployments, and the deployment of each frame that has one, by the frame's index."""

    deployments: pd.DataFrame
    of_frame: pd.Series

    def assigned(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add ``deployment`` to rows that are indexed by frame, and drop those with none."""
        return rows.assign(deployment=self.of_frame.reindex(rows.index)).dropna(subset="deployment")

    def survey(self, records: pd.DataFrame) -> Survey:
        """Make a survey of frames with ``species``, and optionally ``count`` and ``individual``."""
        columns = ["deployment", "species", "timestamp", "count", "individual"]
        return Survey(self.deployments, self.assigned(records).filter(columns))

    def with_images(self, usable: pd.DataFrame) -> Placed:
        """Drop the stations with no usable frame, which would seem to have seen nothing."""
        stations = self.deployments["station"]
        imaged = self.deployments["deployment"].isin(self.assigned(usable)["deployment"])
        kept = stations.isin(stations[imaged])
        if not kept.all():
            warn(
                f"Stations with no usable image are left out: {some(stations[~kept].unique(), 10)}."
            )
        return Placed(self.deployments[kept], self.of_frame)


def place(frames: pd.DataFrame, deployments: pd.DataFrame, path: Path) -> Placed:
    """Link each timed frame to the deployment of its station that is nearest in time.

    A frame's ``station`` may also name one deployment. `path` is the deployments' file.
    """
    timed = frames[frames["timestamp"].notna()]
    if timed.empty:
        raise InputError(f"No image has a time, so none can be placed in {path}.")
    links, unlisted, outside = [], [], []
    for name, own in timed.groupby("station"):
        candidates = _named(deployments, str(name), path)
        if candidates.empty:
            unlisted.append(name)
            continue
        gaps = _gaps_s(own["timestamp"], candidates)
        links.append(pd.Series(candidates["deployment"].to_numpy()[gaps.argmin(1)], own.index))
        outside += list(own["file"][gaps.min(1) > 0])
    if not links:
        raise InputError(
            f"{path} has none of the images' stations ({some(unlisted)}). It has "
            f"{some(deployments['station'].unique())}. Rename them, or set the station level."
        )
    if unlisted:
        warn(f"{path} lacks the stations {some(unlisted, 10)}, so their images are no records.")
    if outside:
        warn(
            f"Taken outside the dates in {path.name}: {some(outside)}. They are kept. If a "
            "camera's clock was wrong, correct it with a table of clock checks."
        )
    return Placed(deployments, pd.concat(links).sort_index())


def _named(deployments: pd.DataFrame, name: str, path: Path) -> pd.DataFrame:
    for spelling in (str, _loose):
        for column in ("station", "deployment"):
            rows = deployments[deployments[column].map(spelling) == spelling(name)]
            if rows["station"].nunique() > 1:
                raise InputError(f"{path}: '{name}' could be {some(rows['station'].unique())}.")
            if len(rows):
                return rows
    return rows


def _loose(name: str) -> str:
    """Spell a name without what typing or a spreadsheet changes: case, spaces, leading zeros."""
    return re.sub(r"^0+(?=\d+$)", "", name_key(name).replace(" ", ""))


def _gaps_s(times: pd.Series, candidates: pd.DataFrame) -> np.ndarray:
    """Frames by deployments: the seconds outside each. An end at midnight includes that day."""
    end = candidates["end"]
    end = end.mask(end == end.dt.normalize(), end + np.timedelta64(86_399, "s"))
    taken, second = times.to_numpy()[:, None], np.timedelta64(1, "s")
    early = (candidates["start"].to_numpy() - taken) / second
    late = (taken - end.to_numpy()) / second
    return np.fmax(np.fmax(early, late), 0)


def species_records(predictions: pd.DataFrame, exclude: Iterable[str] = ()) -> pd.DataFrame:
    """Keep the rows that name a species, less those excluded by label, taxon or genus."""
    named = (predictions["kind"] == "animal") & predictions["rank"].isin(SPECIES_RANKS)
    records, unwanted = predictions[named], np.zeros(named.sum(), bool)
    for name in exclude:
        unwanted |= (own := _is_named(records, name))
        if not own.any():
            warn(f"No image was labelled {name}, so excluding it changes nothing.")
    return records[~unwanted].rename(columns={"taxon": "species"})


def _is_named(predictions: pd.DataFrame, name: str) -> np.ndarray:
    """Mark the rows with this label, or whose taxon is this species or of this genus."""
    key, pairs = name_key(name), zip(predictions["label"], predictions["taxon"], strict=True)
    return np.array(
        [name_key(a) == key or f"{name_key(b)} ".startswith(f"{key} ") for a, b in pairs], bool
    )
