"""Conditional logistic regression, in which each step is a choice of one among several ends."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from conservai_geo.species.validation import Floats

_MOST_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class Logit:
    """A fit. Its covariance takes the steps as independent."""

    coefficients: Floats
    covariance: Floats
    log_likelihood: float


def fit_logit(
    design: Floats,
    possible: NDArray[np.bool_],
    weights: Floats,
    ridge: float = 0.0,
    start: Floats | None = None,
) -> Logit:
    """Maximise the weighted likelihood, less half of `ridge` times the squared coefficients.

    `design` is (step, end, term), with the used end first. Only `possible` ends count.
    With a ridge the objective is strictly concave, so Newton's method finds its one maximum.
    """

    def evaluate(coefficients: Floats) -> tuple[float, Floats]:
        log_chances = log_softmax(np.where(possible, design @ coefficients, -np.inf), axis=1)
        return weights @ log_chances[:, 0] - ridge * coefficients @ coefficients / 2, log_chances

    terms = design.shape[2]
    coefficients = np.zeros(terms) if start is None else start
    value, log_chances = evaluate(coefficients)
    for _ in range(_MOST_ITERATIONS):
        chances = np.exp(log_chances)
        centred = design - chances[:, None] @ design
        gradient = weights @ centred[:, 0] - ridge * coefficients
        centred *= np.sqrt(chances * weights[:, None])[..., None]
        rows = centred.reshape(-1, terms)
        covariance = np.linalg.inv(rows.T @ rows + ridge * np.eye(terms))
        step = covariance @ gradient
        if gradient @ step < 1e-9:
            break
        while (trial := evaluate(coefficients + step))[0] < value:
            step /= 2
        coefficients, (value, log_chances) = coefficients + step, trial
    return Logit(coefficients + step, covariance.astype(float), float(weights @ log_chances[:, 0]))
