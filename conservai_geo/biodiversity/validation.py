"""How well B predicts stations that it has not seen, and whether its intervals hold there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import ndtri

from conservai_geo.biodiversity.fitting import Fit, choose
from conservai_geo.biodiversity.kriging import Floats, Observations
from conservai_geo.species.skill import diversity_skill
from conservai_geo.species.validation import BLOCKS, independent_blocks, spatial_blocks

MIN_STATIONS = 5
_ONE_BY_ONE = 100
_GROUPS = 10


@dataclass(frozen=True, eq=False)
class Validation:
    """The summary's figures, the blocks behind them, and the variance that B's map must add."""

    figures: dict[str, Any]
    blocks: NDArray[np.intp] | None = None
    excess: float = 0.0


def validate(observed: Observations, seed: int) -> Validation:
    """Test B on stations, and on blocks of stations, that are left out in turn."""
    if len(np.unique(observed.xy, axis=0)) < MIN_STATIONS:
        untested = dict.fromkeys(["loo_r2", "block_r2", "interval_coverage"])
        return Validation(untested | {"has_skill": False, "blocks": 0})
    blocks = spatial_blocks(observed.xy, BLOCKS)
    predictions, variances = leave_block_out(observed, blocks, seed)
    errors, variances = observed.values - predictions, variances + observed.variances

    def excess(stations: NDArray[np.bool_]) -> float:
        return 0.0 if observed.counts is None else _excess(errors[stations], variances[stations])

    # No block's interval is widened by its own errors.
    widened = (
        variances + np.array([excess(blocks != own) for own in range(blocks.max() + 1)])[blocks]
    )
    skill = diversity_skill(observed.values, predictions, independent_blocks(observed.xy))
    figures = {
        "loo_r2": r_squared(observed.values, leave_station_out(observed, seed)),
        "block_r2": r_squared(observed.values, predictions),
        "interval_coverage": float(np.mean(abs(errors) <= ndtri(0.95) * np.sqrt(widened))),
        "has_skill": skill["has_skill"],
        "blocks": int(blocks.max()) + 1,
    }
    return Validation(figures, blocks, excess(blocks >= 0))


def leave_station_out(observed: Observations, seed: int) -> Floats:
    """Predict each station from all the others, by a model that was chosen without it.

    Many stations are dealt into groups, and one choice of model serves a whole group. So are few,
    if species models must be fitted.
    """
    one_by_one = len(observed) <= _ONE_BY_ONE and observed.counts is None
    count = len(observed) if one_by_one else _GROUPS
    groups = np.random.default_rng(seed).permutation(len(observed)) % count
    predictions = np.empty(len(observed))
    for group in np.unique(groups):
        held = groups == group
        predictions[held] = Fit(observed, choose(observed[~held], seed)).leave_one_out()[held]
    return predictions.clip(0, observed.ceiling)


def leave_block_out(
    observed: Observations, blocks: NDArray[np.intp], seed: int
) -> tuple[Floats, Floats]:
    """Predict each block of stations from the other blocks alone, with the kriging's variance."""
    predictions, variances = np.empty((2, len(observed)))
    for block in np.unique(blocks):
        held = blocks == block
        rest = observed[~held]
        fit, places = Fit(rest, choose(rest, seed)), (observed.xy[held], observed.features[held])
        predictions[held], variances[held] = fit.predict(*places), fit.variance(*places)
    return predictions.clip(0, observed.ceiling), variances


def r_squared(values: Floats, predictions: Floats) -> float | None:
    """Return the share of the values' variance that is predicted, or None if they are all equal."""
    if np.ptp(values) < 1e-9:
        return None
    return float(1 - np.mean((values - predictions) ** 2) / np.var(values))


def _excess(errors: Floats, variances: Floats) -> float:
    """Return the variance to add for the standardised errors to have a mean square of 1.

    The species models fit their own stations better than new ones, so what they leave for the
    kriging understates their error.
    """

    def surplus(added: float) -> float:
        return float(np.mean(errors**2 / (variances + added))) - 1

    return float(brentq(surplus, 0, np.mean(errors**2))) if surplus(0) > 0 else 0.0
