"""Non-negative ridge regression with a free intercept, for scores and for detections."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from conservai_geo.species.validation import Floats, Labels, auc_within_folds


@dataclass(frozen=True)
class Scores:
    """A measured value at each site, fitted by least squares.

    A fit is the intercept, then the coefficients. `counts` says how often each site is taken.
    """

    values: Floats
    metric, chance = "r2", 0.0

    def fit(self, terms: Floats, counts: Floats, penalty: float) -> Floats:
        return _ridge(terms, self.values, counts, penalty)

    def losses(self, predictor: Floats) -> Floats:
        return (self.values - predictor) ** 2

    held_out_losses = losses

    def residuals(self, predictor: Floats) -> Floats:
        return self.values - predictor

    def skill(self, predictor: Floats) -> tuple[float, Floats]:
        """Return R², and how far each site moves it."""
        losses = self.losses(predictor) / self.values.var()
        return float(1 - losses.mean()), (losses.mean() - losses) / len(losses)


@dataclass(frozen=True)
class Detections:
    """Whether each station saw a species: complementary log-log, with log effort as the offset."""

    seen: NDArray[np.bool_]
    log_effort: Floats
    folds: Labels
    metric, chance = "auc", 0.5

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
            information = expected * (expected / np.expm1(expected))
            working = predictor + self.residuals(predictor) / information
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

    def residuals(self, predictor: Floats) -> Floats:
        """Return the slope of each station's log likelihood."""
        expected = self._expected(predictor)
        return np.where(self.seen, expected / np.expm1(expected), -expected)

    def skill(self, predictor: Floats) -> tuple[float, Floats]:
        """Return the AUC within folds, and how far each station moves it."""
        return auc_within_folds(self.seen, predictor + self.log_effort, self.folds)

    def held_out_losses(self, predictor: Floats) -> Floats:
        """Return the deviance with each fold's intercept fitted afresh, as AUC ignores it too."""
        predictor = predictor.copy()
        for fold in np.unique(self.folds):
            held = self.folds == fold
            own = Detections(self.seen[held], (predictor + self.log_effort)[held], self.folds[held])
            predictor[held] += own.fit(np.empty((held.sum(), 0)), np.ones(held.sum()), 0.0)[0]
        return self.losses(predictor)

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
