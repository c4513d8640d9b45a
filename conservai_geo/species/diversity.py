"""Diversity between the sites of a survey, as the mean of two predictions.

The species' own predictions are stacked into an expected richness and Shannon index. Those are
biased, since a site's real counts are more uneven than their expectation, so the sites' diversity
is regressed on them. The second prediction is a forest fitted to diversity itself.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import entr
from sklearn.linear_model import Ridge

from conservai_geo.species.community import chance
from conservai_geo.species.forest import Forest
from conservai_geo.species.shannon import LIST_VARIANCE, bounded_variance, shannon_indices
from conservai_geo.species.validation import Floats

_TREES = 100
_LEAF = 5
_PENALTY = 0.1


def are_counts(values: Floats) -> bool:
    """Say whether a survey holds numbers of events or animals, and not presence or cover."""
    return bool(values.max() > 1 and (values == values.round()).all())


def site_diversity(values: Floats) -> Floats:
    """Return each site's diversity in nats, and its variance, as (site, 2).

    For counts that is B's corrected Shannon index, and otherwise ln(1 + richness).
    """
    if not are_counts(values):
        richness = (values > 0).sum(axis=1)
        return np.column_stack([np.log1p(richness), np.full(len(values), LIST_VARIANCE)])
    counts = values.astype(np.int64)
    ceiling = np.log(max(counts.any(axis=0).sum(), 2))
    _, index, variance, _ = shannon_indices(counts).T
    variance = bounded_variance(variance, counts.sum(axis=1), ceiling)
    return np.column_stack([np.nan_to_num(index).clip(0, ceiling), variance])


@dataclass(frozen=True, eq=False)
class Diversity:
    """The two models, and the range of the sites' diversity, which predictions stay within."""

    calibration: Ridge
    forest: Forest
    low: float
    high: float

    @classmethod
    def fit(cls, observed: Floats, log_rates: Floats, features: Floats, seed: int) -> Diversity:
        """Fit to `site_diversity`, given the species' log rates and the covariates at the sites."""
        values, variances = observed.T
        weights = 1 / (variances + values.var() / 2)
        weights /= weights.mean()
        calibration = Ridge(_PENALTY).fit(_stacked(log_rates), values, weights)
        column = values[:, None]
        forest = Forest.grow(
            features, column, column, trees=_TREES, leaf=_LEAF, seed=seed, weights=weights
        )
        return cls(calibration, forest, float(values.min()), float(values.max()))

    def predict(self, log_rates: Floats, features: Floats) -> Floats:
        """Return diversity at places, in nats."""
        calibrated = self.calibration.predict(_stacked(log_rates)).clip(self.low, self.high)
        return (calibrated + self.forest.predict(features)[:, 0]) / 2


def _stacked(log_rates: Floats) -> Floats:
    rates = np.exp(log_rates)
    shannon = entr(rates / rates.sum(axis=1, keepdims=True)).sum(axis=1)
    return np.column_stack([np.log1p(chance(log_rates).sum(axis=1)), shannon])
