"""How well B predicts stations that it has not seen, and how far from them that holds."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from conservai_geo.biodiversity.kriging import Floats, Kriging, Observations, choose_model

MIN_STATIONS = 5
_ONE_BY_ONE = 100
_GROUPS = 10


def leave_station_out(observed: Observations, seed: int) -> Floats:
    """Predict each station from all the others, by a model that was chosen without it.

    Many stations are dealt into groups, and one choice of model serves a whole group.
    """
    count = len(observed) if len(observed) <= _ONE_BY_ONE else _GROUPS
    groups = np.random.default_rng(seed).permutation(len(observed)) % count
    predictions = np.empty(len(observed))
    for group in np.unique(groups):
        held = groups == group
        model = choose_model(observed[~held], seed)
        predictions[held] = Kriging(observed, model).leave_one_out()[held]
    return predictions.clip(0, observed.ceiling)


def leave_block_out(observed: Observations, blocks: NDArray[np.intp], seed: int) -> Floats:
    """Predict each block of stations by a model chosen on, and fitted to, the other blocks."""
    predictions = np.empty(len(observed))
    for block in np.unique(blocks):
        held = blocks == block
        rest = observed[~held]
        kriging = Kriging(rest, choose_model(rest, seed))
        predictions[held] = kriging.predict(observed.xy[held], observed.features[held])
    return predictions.clip(0, observed.ceiling)


def r_squared(values: Floats, predictions: Floats) -> float | None:
    """Return the share of the values' variance that is predicted, or None if they are all equal."""
    if np.ptp(values) < 1e-9:
        return None
    return float(1 - np.mean((values - predictions) ** 2) / np.var(values))
