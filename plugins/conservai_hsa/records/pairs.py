"""Finding the observations that two sensors made of one animal."""

from __future__ import annotations

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo import warn
from conservai_hsa.plan import Modality, species_key
from conservai_hsa.records.observations import Observations

Pairs = dict[tuple[Modality, Modality], NDArray[np.int64]]


def find_pairs(observations: Observations, minutes: float) -> Pairs:
    """Return pairs of row numbers, for each two modalities that have any.

    Rows pair when they share a label, and either a `pair` or a place and a time. Each row takes
    one partner in each other modality, so a busy station does not give its square.
    """
    rows = observations.rows
    rows = rows.assign(row=rows.index, label=rows["label"].map(species_key), place=_places(rows))
    mixed = rows.groupby("pair")["label"].nunique().loc[lambda labels: labels > 1]
    if len(mixed):
        warn(
            f"{observations.path}: the pair {mixed.index[0]!r} has rows with different labels "
            f"({len(mixed):,} such pairs). Only rows with one label are aligned."
        )
    pairs = {}
    for one, other in combinations(observations.modalities, 2):
        a, b = (rows[rows["modality"] == modality] for modality in (one, other))
        found = [*_partners(a, b, minutes), *(pair[::-1] for pair in _partners(b, a, minutes))]
        if found:
            pairs[one, other] = np.unique(found, axis=0)
    return pairs


def _places(rows: pd.DataFrame) -> pd.Series:
    """Name each row's place: its station, or else its cell of 0.001°."""
    position = rows[["latitude", "longitude"]].dropna().round(3)
    cells = pd.Series([f"{y} {x}" for y, x in position.to_numpy()], position.index, dtype=object)
    return rows["station"].where(rows["station"].notna(), cells).astype(object)


def _partners(a: pd.DataFrame, b: pd.DataFrame, minutes: float) -> list[tuple[int, ...]]:
    named = b.groupby(["pair", "label"])["row"].agg(list).to_dict()
    partners: list[tuple[int, ...]] = [
        (row, named[key][turn % len(named[key])])
        for key, own in a.groupby(["pair", "label"])["row"]
        if key in named
        for turn, row in enumerate(own)
    ]
    a, b = (
        side[side["pair"].isna()].dropna(subset=["place", "timestamp"]).sort_values("timestamp")
        for side in (a, b)
    )
    if len(a) and len(b):
        within = pd.Timedelta(round(60 * minutes), "s")
        near = pd.merge_asof(
            a, b, on="timestamp", by=["label", "place"], tolerance=within, direction="nearest"
        )
        partners += map(tuple, near[["row_x", "row_y"]].dropna().to_numpy(int))
    return partners
