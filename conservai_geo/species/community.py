"""One regression for all the species of a survey, in which rare ones borrow from common ones.

A site with effort e detects a species with chance ``1 − exp(−e · exp(xβ))``. The species' slopes
share a normal prior. Its mean and covariance are learned from all of them by empirical Bayes:
expectation-maximisation, with a Laplace approximation to each species' posterior.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist, pdist

from conservai_geo.species.validation import Floats, Labels, spatial_blocks

_KNOTS = 25
_ROUNDS = 15
_INTERCEPT_VARIANCE = 9.0
# The prior's mean starts from this many imagined species with no response to anything.
_NEUTRAL_SPECIES = 2
# The first variances in the log rate: of the covariates together, and of position. That of position
# is small, so that it explains only what the covariates leave.
_COVARIATE_VARIANCE, _SPATIAL_VARIANCE = 1.0, 0.05
# The spatial field's length scale, as a share of the survey's width.
_LENGTH = 0.25


def matern(distance: Floats, length: float) -> Floats:
    """Return the Matérn 3/2 correlation."""
    scaled = distance * (np.sqrt(3) / length)
    return (1 + scaled) * np.exp(-scaled)


@dataclass(frozen=True, eq=False)
class SpatialBasis:
    """Smooth functions of position. With independent slopes they sum to a Matérn field."""

    knots: Floats
    length: float
    whitening: Floats

    @classmethod
    def over(cls, xy: Floats) -> SpatialBasis | None:
        """Put a knot at the centre of each group of sites. One place has no basis."""
        groups = spatial_blocks(xy, _KNOTS)
        knots = np.array([xy[groups == group].mean(axis=0) for group in np.unique(groups)])
        if len(knots) < 2:
            return None
        length = _LENGTH * float(pdist(knots).max())
        correlation = matern(cdist(knots, knots), length) + 1e-6 * np.eye(len(knots))
        return cls(knots, length, np.linalg.inv(np.linalg.cholesky(correlation)).T)

    def at(self, xy: Floats) -> Floats:
        """Return the functions' values, which fade to 0 far from the sites."""
        return matern(cdist(xy, self.knots), self.length) @ self.whitening


@dataclass(frozen=True, eq=False)
class Community:
    """Each species' coefficients as (species, term), with their posterior covariance."""

    continuous: int
    basis: SpatialBasis | None
    centre: Floats
    scale: Floats
    coefficients: Floats
    covariances: Floats

    @classmethod
    def fit(
        cls,
        seen: NDArray[np.bool_],
        features: Floats,
        continuous: int,
        effort: Floats,
        xy: Floats | None,
    ) -> Community:
        """Fit all species. The first `continuous` features are standardised, and get a square."""
        basis = None if xy is None else SpatialBasis.over(xy)
        terms = _terms(features, continuous, basis, xy)
        centre, scale = terms.mean(axis=0), np.ones(terms.shape[1])
        # Curvature is expected to be weaker than slope. The square of a 0/1 covariate is constant.
        squares = slice(features.shape[1], features.shape[1] + continuous)
        scale[squares] = np.maximum(2 * terms[:, squares].std(axis=0), 1)
        design = np.column_stack([np.ones(len(terms)), (terms - centre) / scale])
        spatial = np.arange(terms.shape[1]) >= squares.stop
        fitted = _empirical_bayes(seen, design, np.log(effort), spatial)
        return cls(continuous, basis, centre, scale, *fitted)

    def design(self, features: Floats, xy: Floats | None) -> Floats:
        """Return the terms at these places, after a column of ones."""
        terms = _terms(features, self.continuous, self.basis, xy)
        return np.column_stack([np.ones(len(terms)), (terms - self.centre) / self.scale])

    def log_rates(self, design: Floats) -> Floats:
        """Return the log of the detections expected at an effort of 1, as (place, species)."""
        return (design @ self.coefficients.T).clip(-30, 5)

    def sd(self, design: Floats, species: Labels) -> Floats:
        """Return the posterior standard deviation of the chance of detection."""
        spread = np.sqrt(quadratic_forms(design, self.covariances[species]))
        middle = self.log_rates(design)[:, species]
        # The link is steep, so a slope would understate the spread where the chance is near 0 or 1.
        return (chance(middle + spread) - chance(middle - spread)) / 2


def chance(log_rate: Floats) -> Floats:
    """Return the chance of at least one detection."""
    return -np.expm1(-np.exp(log_rate.clip(max=5)))


def quadratic_forms(design: Floats, covariances: Floats) -> Floats:
    """Return the variance of each row's linear predictor under each covariance."""
    rows = design.astype(np.float32)
    roots = np.linalg.cholesky(covariances).astype(np.float32)
    return np.column_stack([np.square(rows @ root).sum(axis=1) for root in roots])


def _terms(
    features: Floats, continuous: int, basis: SpatialBasis | None, xy: Floats | None
) -> Floats:
    spatial = [] if basis is None or xy is None else [basis.at(xy)]
    return np.hstack([features, features[:, :continuous] ** 2, *spatial])


def _empirical_bayes(
    seen: NDArray[np.bool_], design: Floats, log_effort: Floats, spatial: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    species, slopes = seen.shape[1], design.shape[1] - 1
    share = (seen.sum(axis=0) + 0.5) / (len(seen) + 1)
    coefficients = np.zeros((species, 1 + slopes))
    coefficients[:, 0] = np.log(-np.log1p(-share))
    means = coefficients.copy()
    covariance = np.diag(
        np.where(spatial, _SPATIAL_VARIANCE, _COVARIATE_VARIANCE / (~spatial).sum())
    )
    for _ in range(_ROUNDS):
        precision = np.linalg.inv(block_diag(_INTERCEPT_VARIANCE, covariance))
        coefficients, covariances = _newton_step(
            seen, design, log_effort, coefficients, means, precision
        )
        means[:, 1:] = mean = coefficients[:, 1:].sum(axis=0) / (species + _NEUTRAL_SPECIES)
        departures = coefficients[:, 1:] - mean
        scatter = departures.T @ departures + covariances[:, 1:, 1:].sum(axis=0)
        scatter += _NEUTRAL_SPECIES * np.outer(mean, mean)
        # Few species cannot settle a full covariance, so it leans on one with equal variances.
        variances = np.diag(scatter) / species
        sphere = np.empty(slopes)
        for group in spatial, ~spatial:
            sphere[group] = variances[group].sum() / max(group.sum(), 1)
        covariance = (scatter + (slopes + 2) * np.diag(sphere)) / (species + slopes + 2)
    return coefficients, covariances


def _newton_step(
    seen: NDArray[np.bool_],
    design: Floats,
    log_effort: Floats,
    start: Floats,
    means: Floats,
    precision: Floats,
) -> tuple[Floats, Floats]:
    """Move each species towards its posterior mode, halving a step that overshoots."""

    def expected(coefficients: Floats) -> Floats:
        return np.exp((design @ coefficients.T + log_effort[:, None]).clip(-30, 5))

    def loss(coefficients: Floats) -> Floats:
        rates, away = expected(coefficients), coefficients - means
        misfit = np.where(seen, -np.log(-np.expm1(-rates)), rates).sum(axis=0)
        return misfit + (away @ precision * away).sum(axis=1) / 2

    rates = expected(start)
    odds = rates / np.expm1(rates)
    gradient = np.where(seen, odds, -rates).T @ design - (start - means) @ precision
    information = np.array([design.T * weights @ design for weights in (rates * odds).T])
    covariances = np.linalg.inv(information + precision)
    step, before = np.einsum("sij,sj->si", covariances, gradient), loss(start)
    for _ in range(20):
        worse = loss(start + step) > before + 1e-9
        if not worse.any():
            break
        step[worse] /= 2
    return start + step, covariances
