"""A Gaussian process through station values: Matérn 3/2, a nugget, and a linear mean.

The mean's coefficients have flat priors (universal kriging). With K the stations' covariance and
X the mean's design, everything about leaving one station out follows from the projected
precision ``P = K⁻¹ − K⁻¹X (XᵀK⁻¹X)⁻¹ XᵀK⁻¹``: station i's residual is ``(Py)ᵢ / Pᵢᵢ``.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from conservai_geo.species.community import matern
from conservai_geo.species.validation import Floats

MAX_FEATURES = 3
STATIONS_PER_FEATURE = 10
# Choosing a model inverts K dozens of times, so a larger survey is represented by this many.
CHOICE_STATIONS = 300
# What a feature must gain in n·log(leave-one-out error). Pure noise passes about once in twenty.
_FEATURE_GAIN = 2.0
# The longest length of a local model, over its shortest, which is half the stations' spacing.
_LOCAL_LENGTHS = 8
# Standard deviations of the weak priors on log length, log sill and log nugget.
_PRIOR_SD = np.array([1.0, 1.5, 1.5])


@dataclass(frozen=True)
class Observations:
    """What is known at n stations. Positions and their uncertainty are in metres.

    Stations for the species models also have `counts`, as (station, species), and `effort`.
    """

    xy: Floats
    uncertainty: Floats
    values: Floats
    variances: Floats
    features: Floats
    ceiling: float
    counts: Floats | None = None
    effort: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: NDArray[Any]) -> Observations:
        columns = self.xy, self.uncertainty, self.values, self.variances, self.features
        xy, uncertainty, values, variances, features = (column[rows] for column in columns)
        counts, effort = (x if x is None else x[rows] for x in (self.counts, self.effort))
        return Observations(
            xy, uncertainty, values, variances, features, self.ceiling, counts, effort
        )


class Model(NamedTuple):
    """The covariance's length (m), sill and nugget, and the feature columns in the mean."""

    length: float
    sill: float
    nugget: float
    columns: tuple[int, ...] = ()


class Kriging:
    """A model conditioned on observations."""

    def __init__(self, observed: Observations, model: Model) -> None:
        self.observed, self.model = observed, model
        self.centre = _feature_means(observed.features)
        design = self.design(observed.features)
        distance = cdist(observed.xy, observed.xy)
        self.precision, _ = _invert(_covariance(observed, distance, model))
        self.weighted_design = self.precision @ design
        self.coefficient_covariance = np.linalg.pinv(design.T @ self.weighted_design)
        self.coefficients = self.coefficient_covariance @ (self.weighted_design.T @ observed.values)
        self.dual = self.precision @ (observed.values - design @ self.coefficients)

    def design(self, features: Floats) -> Floats:
        """Return the mean's regressors. An unknown feature takes the stations' average."""
        return _design(features - self.centre, self.model.columns)

    def predict(self, xy: Floats, features: Floats) -> Floats:
        """Return the posterior mean at points, before it is clipped to the possible range."""
        covariance = self.model.sill * matern(cdist(xy, self.observed.xy), self.model.length)
        return self.design(features) @ self.coefficients + covariance @ self.dual

    def variance(self, xy: Floats, features: Floats) -> Floats:
        """Return the variance of the true value at points, which includes the nugget."""
        model, slopes = self.model, self.coefficients[1:]
        covariance = model.sill * matern(cdist(xy, self.observed.xy), model.length)
        unseen = self.design(features) - covariance @ self.weighted_design
        variance = model.sill - (covariance @ self.precision * covariance).sum(axis=1)
        variance += (unseen @ self.coefficient_covariance * unseen).sum(axis=1)
        for slope, column in zip(slopes, model.columns, strict=True):
            spread = np.nanvar(self.observed.features[:, column])
            variance += np.isnan(features[:, column]) * slope**2 * spread
        return variance.clip(min=0) + model.nugget

    def predict_without(self, xy: Floats, features: Floats, hidden: NDArray[np.bool_]) -> Floats:
        """Like `predict`, but point i sees none of the stations that `hidden[i]` marks."""
        covariance = self.model.sill * matern(cdist(xy, self.observed.xy), self.model.length)
        projected = self.projected_precision()
        trend = self.design(features) @ self.coefficient_covariance @ self.weighted_design.T
        predictions = self.predict(xy, features)
        for point in np.flatnonzero(hidden.any(axis=1)):
            rows = np.flatnonzero(hidden[point])
            # Dropping stations is the same as replacing their values by what the rest predict.
            residuals = np.linalg.lstsq(projected[np.ix_(rows, rows)], self.dual[rows])[0]
            weights = projected[rows] @ covariance[point] + trend[point, rows]
            predictions[point] -= weights @ residuals
        return predictions

    def projected_precision(self) -> Floats:
        """Return P."""
        through_mean = self.weighted_design @ self.coefficient_covariance
        return self.precision - through_mean @ self.weighted_design.T

    def leave_one_out(self) -> Floats:
        """Return each station's value as the others predict it."""
        through_mean = self.weighted_design @ self.coefficient_covariance
        diagonal = np.diag(self.precision) - (through_mean * self.weighted_design).sum(axis=1)
        return self.observed.values - self.dual / np.maximum(diagonal, 1e-12)


def choose_local_model(observed: Observations, seed: int) -> Model:
    """Fit a constant mean, and a covariance that reaches only a station's neighbours."""
    return _fit_covariance(_representatives(observed, seed), (), _LOCAL_LENGTHS)


def choose_model(observed: Observations, seed: int) -> Model:
    """Add features one by one, for as long as each clearly lowers the leave-one-out error."""
    observed = _representatives(observed, seed)
    model = _fit_covariance(observed, ())
    most = min(MAX_FEATURES, observed.features.shape[1], len(observed) // STATIONS_PER_FEATURE)
    if not most:
        return model
    kriging = Kriging(observed, model)
    while len(kriging.model.columns) < most and (column := _best_feature(kriging)) is not None:
        # The covariance had absorbed part of the feature, so it is judged after a new fit.
        trial = Kriging(observed, _fit_covariance(observed, (*kriging.model.columns, column)))
        before, after = (
            _loo_error(fit.projected_precision(), observed.values) for fit in (kriging, trial)
        )
        if len(observed) * np.log(before / after) <= _FEATURE_GAIN:
            break
        kriging = trial
    return kriging.model


def _representatives(observed: Observations, seed: int) -> Observations:
    """Draw small groups of neighbours, which keep both the short and the long distances."""
    if len(observed) <= CHOICE_STATIONS:
        return observed
    anchors = np.random.default_rng(seed).permutation(len(observed))
    _, neighbours = KDTree(observed.xy).query(observed.xy[anchors], k=3)
    drawn = np.column_stack([anchors, neighbours]).ravel()
    _, first = np.unique(drawn, return_index=True)
    return observed[drawn[np.sort(first)[:CHOICE_STATIONS]]]


def _best_feature(kriging: Kriging) -> int | None:
    """Return the feature that would serve best in the mean, with the covariance as it is."""
    observed = kriging.observed
    centred = np.nan_to_num(observed.features - kriging.centre)
    known = np.isfinite(observed.features).mean(axis=0) >= 0.5
    projected = kriging.projected_precision()
    errors = {
        int(column): _loo_error(trial, observed.values)
        for column in np.flatnonzero(known & (centred.std(axis=0) > 1e-3))
        if (trial := _with_regressor(projected, centred[:, column])) is not None
    }
    return min(errors, key=errors.__getitem__, default=None)


def _with_regressor(projected: Floats, regressor: Floats) -> Floats | None:
    """Return P with one more regressor, or None if the mean already holds its like."""
    direction = projected @ regressor
    information = regressor @ direction
    if information <= 1e-6 * (np.diag(projected) @ regressor**2):
        return None
    return projected - np.outer(direction, direction / information)


def _loo_error(projected: Floats, values: Floats) -> float:
    diagonal = np.diag(projected)
    if diagonal.min() < 1e-9 * diagonal.max():
        return 1e12  # One station alone sets a coefficient, so nothing can check it.
    return float(np.mean((projected @ values / diagonal) ** 2)) + 1e-12


def _fit_covariance(
    observed: Observations, columns: tuple[int, ...], lengths: float = np.inf
) -> Model:
    """Maximise the restricted likelihood, under priors that matter only with few stations."""
    distance = cdist(observed.xy, observed.xy)
    design = _design(observed.features - _feature_means(observed.features), columns)
    shortest, longest = _length_bounds(distance, observed.uncertainty)
    longest = min(longest, lengths * shortest)
    variance = (observed.ceiling / 6) ** 2
    prior = np.log([np.sqrt(shortest * longest), variance, variance])

    def objective(logs: Floats) -> tuple[float, Floats]:
        deviance, gradient = _deviance(observed, distance, design, Model(*np.exp(logs)))
        away = (logs - prior) / _PRIOR_SD
        return deviance + away @ away, gradient + 2 * away / _PRIOR_SD

    bounds = [np.log([shortest, longest]), *[prior[1] + np.array([-10, 4])] * 2]
    best = minimize(
        objective, prior, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}
    )
    length, sill, nugget = np.exp(best.x).tolist()
    return Model(length, sill, nugget, columns)


def _length_bounds(distance: Floats, uncertainty: Floats) -> tuple[float, float]:
    """Stations say nothing of lengths far below their spacing, or beyond their extent."""
    nearest = np.where(distance > 0, distance, np.inf).min(axis=1)
    spacing = float(np.median(nearest)) if np.isfinite(nearest).all() else 1000.0
    shortest = max(spacing / 2, float(np.median(uncertainty)))
    return shortest, max(float(distance.max()), 2 * shortest)


def _deviance(
    observed: Observations, distance: Floats, design: Floats, model: Model
) -> tuple[float, Floats]:
    """Return −2 log restricted likelihood, and its gradient in the logs of the parameters."""
    covariance = _covariance(observed, distance, model)
    precision, log_determinant = _invert(covariance)
    weighted = precision @ design
    information = design.T @ weighted
    projected = precision - weighted @ np.linalg.solve(information, weighted.T)
    dual = projected @ observed.values
    deviance = log_determinant + np.linalg.slogdet(information)[1] + observed.values @ dual

    by_covariance = projected - np.outer(dual, dual)
    by_noise = np.diag(by_covariance)
    misplacement = -2 * matern(observed.uncertainty, model.length)
    by_length = float(np.vdot(by_covariance, _matern_slope(distance, model.length)))
    by_length += float(
        by_noise @ (misplacement * _matern_slope(observed.uncertainty, model.length))
    )
    by_sill = np.vdot(by_covariance, covariance) - by_noise @ (model.nugget + observed.variances)
    return deviance, np.array([model.sill * by_length, by_sill, model.nugget * by_noise.sum()])


def _matern_slope(distance: Floats, length: float) -> Floats:
    scaled = distance * (np.sqrt(3) / length)
    return scaled**2 * np.exp(-scaled)


def _covariance(observed: Observations, distance: Floats, model: Model) -> Floats:
    covariance = matern(distance, model.length)
    covariance *= model.sill
    # A station that may lie elsewhere tells that much less about the place it is given.
    misplaced = model.sill * (1 - matern(observed.uncertainty, model.length) ** 2)
    covariance[np.diag_indices(len(observed))] += model.nugget + observed.variances + misplaced
    return covariance


def _invert(covariance: Floats) -> tuple[Floats, float]:
    """Return the inverse and log determinant. The nugget keeps the matrix positive definite."""
    factor, _ = lapack.dpotrf(covariance, lower=True)
    log_determinant = 2 * float(np.log(np.diag(factor)).sum())
    lower, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
    inverse = lower + lower.T
    inverse[np.diag_indices(len(inverse))] /= 2
    return inverse, log_determinant


def _feature_means(features: Floats) -> Floats:
    return np.nansum(features, axis=0) / np.maximum(np.isfinite(features).sum(axis=0), 1)


def _design(centred: Floats, columns: tuple[int, ...]) -> Floats:
    return np.column_stack([np.ones(len(centred)), np.nan_to_num(centred[:, list(columns)])])
