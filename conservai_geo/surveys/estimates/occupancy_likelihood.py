"""The likelihood of two occupancy models, and its maximum.

Both sum over a site's hidden state N. It is 0 or 1 in MacKenzie et al. (2002), and a Poisson
number of animals in Royle and Nichols (2003). A visit misses them all with the chance
``(1 - p) ** (N * effort)``.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import expit, gammaln, log_expit, logsumexp

Floats = NDArray[np.float64]

MOST_ANIMALS = 50
# With less information than this, a standardised coefficient's standard error is over 30 logits.
_FLAT = 1e-3


@dataclass(frozen=True, eq=False)
class Maximum:
    """The estimates. Those that are not `identified` are held fixed in `covariance`."""

    estimates: Floats
    covariance: Floats
    identified: NDArray[np.bool_]
    log_likelihood: float
    converged: bool


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The data of one fit. Visits are in the order of their sites, and every site has one."""

    site_design: Floats
    visit_design: Floats
    site_of_visit: NDArray[np.intp]
    detected: NDArray[np.bool_]
    effort: Floats
    royle_nichols: bool

    def maximum(self) -> Maximum:
        # The search runs on orthonormal columns, so the covariates' units do not matter.
        scale = block_diag(_whitening(self.site_design), _whitening(self.visit_design))

        def misfit(point: Floats) -> tuple[float, Floats]:
            value, gradient = self._evaluate(scale @ point)
            return -value, -gradient @ scale

        # A common species that is seldom seen, and a rare one that is easily seen, can each be a
        # local maximum.
        starts = np.zeros((3, len(scale)))
        starts[1:, [0, self.site_design.shape[1]]] = (1.5, -2), (-1.5, 1)
        fits = [minimize(misfit, start, jac=True, options={"gtol": 1e-7}) for start in starts]
        best = min(fits, key=lambda fit: fit.fun)
        steps = 1e-5 * np.eye(len(scale))
        hessian = np.array([misfit(best.x + h)[1] - misfit(best.x - h)[1] for h in steps]) / 2e-5
        information, directions = np.linalg.eigh((hessian + hessian.T) / 2)
        flat, directions = information < _FLAT, scale @ directions
        drift = np.linalg.norm(directions[:, flat], axis=1) / np.linalg.norm(scale, axis=1)
        return Maximum(
            scale @ best.x,
            directions[:, ~flat] / information[~flat] @ directions[:, ~flat].T,
            drift < 0.01,
            -float(best.fun),
            bool(abs(best.jac).max() < 1e-3 and information.min() > -_FLAT),
        )

    def _evaluate(self, coefficients: Floats) -> tuple[float, Floats]:
        """Return the log-likelihood and its gradient."""
        on_sites, on_visits = np.split(coefficients, [self.site_design.shape[1]])
        states, log_prior, expected = self._prior(self.site_design @ on_sites)
        logit = (self.visit_design @ on_visits).clip(min=-500)
        hazard = -log_expit(-logit) * self.effort
        site, seen = self.site_of_visit, self.detected
        log_joint = log_prior - np.outer(np.bincount(site, hazard * ~seen), states)
        chance = -np.expm1(-np.outer(hazard[seen], states[1:]))
        np.add.at(log_joint[:, 1:], site[seen], np.log(chance))
        log_joint[site[seen], 0] = -np.inf
        log_sites = logsumexp(log_joint, axis=1)
        posterior = np.exp(log_joint - log_sites[:, None])
        by_hazard = -(posterior @ states)[site]
        by_hazard[seen] = (posterior[site[seen], 1:] * (1 - chance) / chance) @ states[1:]
        gradient = (
            (posterior @ states - expected) @ self.site_design,
            (by_hazard * self.effort * expit(logit)) @ self.visit_design,
        )
        return float(log_sites.sum()), np.concatenate(gradient)

    def _prior(self, linear: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the states, their log chances as (site, state), and each site's mean state."""
        if not self.royle_nichols:
            return np.arange(2.0), log_expit(np.outer(linear, [-1, 1])), expit(linear)
        states, mean = np.arange(MOST_ANIMALS + 1.0), np.exp(linear.clip(max=50))
        return (
            states,
            np.outer(linear.clip(max=50), states) - mean[:, None] - gammaln(states + 1),
            mean,
        )


def _whitening(design: Floats) -> Floats:
    """Return the matrix that makes the columns orthogonal, with the intercept still first."""
    triangle = np.linalg.qr(design / len(design) ** 0.5).R
    return np.linalg.inv(triangle) * np.sign(triangle.diagonal())
