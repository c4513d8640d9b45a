"""One species' step-selection function, fitted to all its animals and without each fold of them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from conservai_geo.species.tracks.logit import fit_logit
from conservai_geo.species.tracks.steps import Steps, animal_weights
from conservai_geo.species.validation import Floats, Labels

_RIDGE = 10.0
_KNOTS = np.linspace(0, 1, 11)
# Selection is 1 from this quantile of the available ends upwards.
_TOP = 0.95


@dataclass(frozen=True, eq=False)
class Ranks:
    """Turns each feature into its rank among the available ends, and that rank's square.

    Ranks let one form fit a skewed layer, such as a distance. Each feature is clamped to its own
    training range, and ranked among the values of its source, so all radii share a layer's scale.
    """

    knots: list[tuple[Floats, Floats]]
    low: Floats
    high: Floats

    @classmethod
    def of(cls, features: Floats, sources: list[int]) -> Ranks:
        knots: list[tuple[Floats, Floats]] = []
        for values in np.quantile(features, _KNOTS, axis=0).T[sources]:
            # Quantiles that differ only by rounding error are one, with their mean rank.
            tie = np.cumsum(np.diff(values, prepend=values[0]) > 1e-4)
            means, ranks = (np.bincount(tie, v) / np.bincount(tie) for v in (values, _KNOTS))
            knots.append((means, ranks))
        return cls(knots, features.min(axis=0), features.max(axis=0))

    def design(self, features: Floats) -> Floats:
        features = features.clip(self.low, self.high)
        columns = [
            np.interp(own, *knots) for own, knots in zip(features.T, self.knots, strict=True)
        ]
        ranks = (np.column_stack(columns) - 0.5) * 12**0.5
        return np.hstack([ranks, ranks**2])


@dataclass(frozen=True, eq=False)
class Selection:
    """The habitat terms of a fit, measured from a place of the best habitat."""

    ranks: Ranks
    coefficients: Floats
    covariance: Floats
    top: float
    best_place: Floats

    def predict(self, features: Floats) -> Floats:
        return _capped(self.ranks.design(features) @ self.coefficients - self.top)

    def sd(self, features: Floats) -> Floats:
        design = self.ranks.design(features)
        middle, contrast = design @ self.coefficients - self.top, design - self.best_place
        spread = np.sqrt((contrast @ self.covariance * contrast).sum(axis=1).clip(min=0))
        return (_capped(middle + spread) - _capped(middle - spread)) / 2


def fit_selection(
    steps: Steps, features: Floats, sources: list[int], possible: NDArray[np.bool_], folds: Labels
) -> tuple[Selection, dict[int, Selection]]:
    """Return the fit to all steps, and if there are several folds, the fit without each.

    `features` has a row for each end that is `possible`.
    """
    is_available = possible.nonzero()[1] > 0
    ranks = Ranks.of(features[is_available], sources)
    terms = 2 * features.shape[1]
    design = np.zeros((*possible.shape, terms + steps.movement.shape[2]))
    design[possible, :terms], design[..., terms:] = ranks.design(features), steps.movement

    def fit(rows: NDArray[np.bool_], start: Floats | None) -> tuple[Selection, Floats]:
        own, weights = design[rows], animal_weights(steps.animal[rows])
        logit = fit_logit(own, possible[rows], weights, _RIDGE, start)
        habitat, available = logit.coefficients[:terms], own[:, 1:, :terms][possible[rows, 1:]]
        scores = available @ habitat
        top = float(np.quantile(scores, _TOP))
        best = available[scores >= top].mean(axis=0)
        covariance = logit.covariance[:terms, :terms]
        return Selection(ranks, habitat, covariance, top, best), logit.coefficients

    whole, start = fit(np.ones(len(folds), bool), None)
    if np.ptp(folds) == 0:
        return whole, {}
    without = {int(fold): fit(folds != fold, start)[0] for fold in np.unique(folds)}
    # Animals differ far more than independent steps would, so their jackknife is added.
    estimates = np.array([part.coefficients for part in without.values()])
    jackknife = (len(estimates) - 1) * np.cov(estimates.T, bias=True)
    return replace(whole, covariance=whole.covariance + jackknife), without


def _capped(log_selection: Floats) -> Floats:
    return np.exp(log_selection.clip(max=0))
