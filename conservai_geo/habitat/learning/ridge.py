"""Non-negative ridge regression with a free intercept, for scores and for detections."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from scipy.stats import rankdata

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Scores:
    """A measured value at each site, fitted by least squares.

    A fit is the intercept, then the coefficients. `counts` says how often each site is taken.
    """

    values: Floats
    metric = "r2"

    def fit(self, terms: Floats, counts: Floats, penalty: float) -> Floats:
        return _ridge(terms, self.values, counts, penalty)

    def losses(self, predictor: Floats) -> Floats:
        return (self.values - predictor) ** 2

    def skill(self, predictor: Floats) -> float:
        return float(1 - self.losses(predictor).mean() / self.values.var())

    def influence(self, predictor: Floats) -> Floats:
        """Return how far each site moves the skill."""
        losses = self.losses(predictor)
        return (losses.mean() - losses) / (len(losses) * self.values.var())


@dataclass(frozen=True)
class Detections:
    """Whether each station saw a species: complementary log-log, with log effort as the offset."""

    seen: NDArray[np.bool_]
    log_effort: Floats
    metric = "auc"

    def fit(self, terms: Floats, counts: Floats, penalty: float) -> Floats:
        """Run Fisher scoring, halving a step that overshoots."""

        def objective(fit: Floats) -> float:
            return float(counts @ self.losses(predict(fit, terms)) + penalty * fit[1:] @ fit[1:])

        share = (counts @ self.seen + 0.5) / (counts.sum() + 1)
        fit = np.zeros(1 + terms.shape[1])
        fit[0] = np.log(-np.log1p(-share) * counts.sum() / (counts @ np.exp(self.log_effort)))
        deviance = objective(fit)
        for _ in range(100):
            predictor = predict(fit, terms)
            expected = self._expected(predictor)
            odds = expected / np.expm1(expected)
            information = expected * odds
            working = predictor + np.where(self.seen, odds, -expected) / information
            step = _ridge(terms, working, counts * information, penalty) - fit
            while (trial := objective(fit + step)) > deviance and abs(step).max() > 1e-6:
                step /= 2
            fit, gain, deviance = fit + step, deviance - trial, trial
            if gain < 1e-6:
                break
        return fit

    def losses(self, predictor: Floats) -> Floats:
        expected = self._expected(predictor)
        return 2 * np.where(self.seen, -np.log(-np.expm1(-expected)), expected)

    def skill(self, predictor: Floats) -> float:
        """Return the chance that a station that saw the species ranks above one that did not."""
        return float(self._placements(predictor)[self.seen].mean())

    def influence(self, predictor: Floats) -> Floats:
        """Return how far each station moves the skill (DeLong et al. 1988)."""
        peers = np.where(self.seen, self.seen.sum(), (~self.seen).sum())
        return (self._placements(predictor) - self.skill(predictor)) / peers

    def _placements(self, predictor: Floats) -> Floats:
        """Return the share of each station's pairs with the other outcome that rank rightly."""
        scores = np.round(predictor + self.log_effort, 9)
        ranks, below = rankdata(scores), np.empty(len(scores))
        for group in self.seen, ~self.seen:
            below[group] = (ranks[group] - rankdata(scores[group])) / (~group).sum()
        return np.where(self.seen, below, 1 - below)

    def _expected(self, predictor: Floats) -> Floats:
        return np.exp((predictor + self.log_effort).clip(-30, 5))


Response = Scores | Detections


def predict(fit: Floats, terms: Floats) -> Floats:
    """Return the linear predictor, without any offset."""
    return fit[0] + terms @ fit[1:]


def _ridge(terms: Floats, values: Floats, weights: Floats, penalty: float) -> Floats:
    """Minimise Σ weight × residual² + penalty × Σ coefficient², with no coefficient below 0."""
    shares = weights / weights.sum()
    centre, mean = shares @ terms, shares @ values
    if not terms.shape[1]:
        return np.array([mean])
    root = np.sqrt(weights)
    matrix = np.vstack([root[:, None] * (terms - centre), np.sqrt(penalty) * np.eye(len(centre))])
    targets = np.concatenate([root * (values - mean), np.zeros(len(centre))])
    coefficients, _ = nnls(matrix, targets, maxiter=100 * len(centre))
    return np.concatenate([[mean - centre @ coefficients], coefficients])
