"""A survey's surface, from its species models or by kriging alone, with its skill."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from conservai_geo.biodiversity import validation
from conservai_geo.biodiversity.covariates import RADII, Covariates, Keep
from conservai_geo.biodiversity.fitting import MIN_SPECIES, MIN_STATIONS_IN_FIT, Fit, choose
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.kriged_layers import Applicability, kriged_layers, layers_with_trend
from conservai_geo.biodiversity.kriging import Floats, Observations
from conservai_geo.biodiversity.notes import describe
from conservai_geo.biodiversity.result import FLAT, SHANNON, Surface
from conservai_geo.biodiversity.stations import LOW_COVERAGE, NIGHTS_FOR_ZERO, SPECIES_LIST
from conservai_geo.errors import InputError, with_period
from conservai_geo.progress import progress_bar
from conservai_geo.surveys import Survey, event_counts

# The model is a dense matrix of stations by stations: 200 MB at this size.
MAX_STATIONS = 5000
_MIN_PLACES = 2 * MIN_STATIONS_IN_FIT

Features = Mapping[str, da.Array]
# Takes the stations, their (x, y) and layers, and returns each layer's value at each station.
Sampler = Callable[[pd.DataFrame, Floats, Sequence[da.Array]], Floats]


@dataclass(frozen=True)
class ModelInputs:
    """What the species models need: each period's survey by sensor, and its covariates."""

    surveys: Mapping[str, Mapping[str, Survey]]
    covariates: Mapping[str, Features]
    keep: Keep


class _TooLittleError(Exception):
    """Says why a survey cannot have species models."""


def survey_surfaces(
    stations: pd.DataFrame,
    features: Mapping[str, Features],
    ground: Ground,
    sample: Sampler,
    seed: int,
    models: ModelInputs | None = None,
) -> dict[str, list[Surface]]:
    """Return each period's surface for each sensor. Periods with the same stations share one.

    Without `models`, B is kriged. So are all of a sensor's periods if one has too little for them,
    since a change of method would look like change on the ground.
    """
    surfaces: dict[str, list[Surface]] = {period: [] for period in features}
    for sensor, rows in stations.groupby("sensor"):
        groups = _distinct_tables(rows[rows["used"]], list(features))
        labels = [
            with_period(f"the {sensor} records", "of", " and ".join(own)) for own, _ in groups
        ]
        for (_, table), label in zip(groups, labels, strict=True):
            _check_count(len(table), label)
        prepared: list[tuple[Observations, Covariates | None]] = [
            (_observations(table, ground), None) for _, table in groups
        ]
        shortage = None
        try:
            if models:
                prepared = [_for_models(table, own, ground, models) for own, table in groups]
        except _TooLittleError as error:
            shortage = f"{error}{', in every period' if groups[1:] else ''}"
        for (periods, table), label, (observed, layers) in zip(
            groups, labels, prepared, strict=True
        ):
            with progress_bar(f"Fitting B to {label}", 1):
                if layers is None:
                    own = _mean_over_periods([features[period] for period in periods])
                    sampled = sample(table, observed.xy, list(own.values()))
                    observed = replace(observed, features=sampled)
                    stack, figures = _kriged(observed, own, ground, seed)
                else:
                    stack, figures = _modelled(observed, layers, ground, seed)
            around = layers.around if layers else partial(ground.means, list(own.values()))
            figures = {"kind": "survey", **_effort_figures(table), **figures}
            figures["shared_between_periods"] = len(periods) > 1
            notes = describe(figures, label, shortage)
            scale = SHANNON, "nats", 0.0, observed.ceiling
            surface = Surface(sensor, *scale, stack, figures, notes, observed, around)
            for period in periods:
                surfaces[period].append(surface)
    return surfaces


def _distinct_tables(
    rows: pd.DataFrame, periods: Sequence[str]
) -> list[tuple[list[str], pd.DataFrame]]:
    groups: list[tuple[list[str], pd.DataFrame]] = []
    for period in periods:
        table = rows[rows["period"] == period].drop(columns="period").reset_index(drop=True)
        same = next((names for names, other in groups if other.equals(table)), None)
        if same is None:
            groups.append(([period], table))
        else:
            same.append(period)
    return groups


def _check_count(count: int, label: str) -> None:
    if count == 0:
        raise InputError(
            f"No station in {label} that lies in the study area saw a species or worked for "
            f'{NIGHTS_FOR_ZERO} nights. Set dates = "all" in that source, or enlarge the area.'
        )
    if count > MAX_STATIONS:
        raise InputError(
            f"B can be fitted to {MAX_STATIONS:,} stations, and {label} have {count:,} in the "
            "study area. Split the area, or give neighbouring cameras one station name."
        )


def _mean_over_periods(features: Sequence[Features]) -> Features:
    if len(features) == 1:
        return features[0]
    names = [name for name in features[0] if all(name in own for own in features)]
    stacks = {name: xr.DataArray(da.stack([own[name] for own in features])) for name in names}
    return {name: stack.mean(axis=0).data for name, stack in stacks.items()}


def _observations(table: pd.DataFrame, ground: Ground) -> Observations:
    return Observations(
        ground.locate(table["latitude"], table["longitude"]),
        table["coordinate_uncertainty"].fillna(0).to_numpy(float),
        table["b_value"].to_numpy(float),
        table["b_variance"].to_numpy(float),
        np.empty((len(table), 0)),
        float(np.log(table["pooled_richness"].iloc[0])),
    )


def _for_models(
    table: pd.DataFrame, periods: Sequence[str], ground: Ground, models: ModelInputs
) -> tuple[Observations, Covariates]:
    """Give the stations their counts, effort and covariates."""
    observed = _observations(table, ground)
    if len(np.unique(observed.xy, axis=0)) < _MIN_PLACES:
        raise _TooLittleError(f"stations at {_MIN_PLACES} places or more")
    survey = models.surveys[periods[0]][table["sensor"].iloc[0]]
    counts = event_counts(survey).loc[table["station"]].to_numpy(float)
    if counts.any(axis=0).sum() < MIN_SPECIES:
        raise _TooLittleError(f"{MIN_SPECIES} species or more")
    if np.ptp(observed.values) < 1e-9:
        raise _TooLittleError("stations that differ in diversity")
    features = _mean_over_periods([models.covariates[period] for period in periods])
    if not features:
        raise _TooLittleError("a feature or a covariate")
    layers = Covariates.of(features, ground, observed, models.keep)
    sampled = pd.DataFrame(layers.around(observed.xy, observed.uncertainty))
    nearest = sampled.iloc[:, : len(features)]
    # Rounding errors in the mean of equal values must not pass for variation.
    varies = nearest.std() > 1e-6 * nearest.abs().max()
    usable = (varies & (nearest.notna().mean() >= 0.5)).to_numpy()
    if not usable.any():
        raise _TooLittleError("a feature that has data at half of the stations, and varies")
    nights = table["trap_nights"].where(table["trap_nights"] > 0)
    effort = nights.fillna(nights.dropna().median()).fillna(1).to_numpy(float)
    covariates = sampled.to_numpy()[:, np.tile(usable, RADII)]
    return replace(observed, features=covariates, counts=counts, effort=effort), layers.only(usable)


def _kriged(
    observed: Observations, features: Features, ground: Ground, seed: int
) -> tuple[da.Array, dict[str, Any]]:
    fit, _, applicability, figures = _fit_and_test(observed, seed)
    about = {
        "method": "kriging",
        "features": [list(features)[column] for column in fit.kriging.model.columns],
        "slopes": fit.kriging.coefficients[1:].tolist(),
    }
    stack = kriged_layers(fit.kriging, applicability, ground, list(features.values()))
    return stack, about | figures


def _modelled(
    observed: Observations, layers: Covariates, ground: Ground, seed: int
) -> tuple[da.Array, dict[str, Any]]:
    fit, excess, applicability, figures = _fit_and_test(observed, seed)
    assert fit.trend is not None
    about = {
        "method": "species",
        "features": layers.names,
        "slopes": fit.trend.effects.tolist(),
        "radii_m": layers.radii.round().tolist(),
    }
    value, variance, novel = layers.map(fit.trend.in_cells, 3)
    trend = [value, variance + np.float32(excess), novel]
    return layers_with_trend(fit.kriging, applicability, ground, trend), about | figures


def _fit_and_test(
    observed: Observations, seed: int
) -> tuple[Fit, float, Applicability, dict[str, Any]]:
    # The matrices are mostly small, and threads would spend longer waking than working.
    with threadpool_limits(1, "blas"):
        fit, tested = Fit(observed, choose(observed, seed)), validation.validate(observed, seed)
    applicability, model = Applicability.of(fit.kriging, tested.blocks), fit.kriging.model
    fitted = fit.predict(observed.xy, observed.features).clip(0, observed.ceiling)
    figures = {
        "length_scale_m": model.length,
        "sill": model.sill,
        "nugget": model.nugget,
        **tested.figures,
        "validated_distance_m": applicability.reach,
        "flat": bool(np.ptp(fitted) < FLAT * observed.ceiling),
    }
    return fit, tested.excess, applicability, figures


def _effort_figures(table: pd.DataFrame) -> dict[str, Any]:
    ranks = table[["b_value", "trap_nights"]].dropna().rank()
    varied = len(ranks) >= validation.MIN_STATIONS and (ranks.nunique() > 1).all()
    return {
        "stations": len(table),
        "pooled_richness": int(table["pooled_richness"].iloc[0]),
        "nothing_seen": int((table["events"] == 0).sum()),
        "low_coverage": int((table["coverage"] < LOW_COVERAGE).sum()),
        "species_lists": bool(table["flags"].str.contains(SPECIES_LIST).any()),
        "effort_correlation": float(np.corrcoef(ranks.T)[0, 1]) if varied else None,
    }
