"""A survey's surface: the Gaussian process through its stations, with its skill in plain words."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from conservai_geo.biodiversity import validation
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.kriged_layers import Applicability, kriged_layers
from conservai_geo.biodiversity.kriging import Floats, Kriging, Observations, choose_model
from conservai_geo.biodiversity.result import FLAT, SHANNON, Surface
from conservai_geo.biodiversity.stations import LOW_COVERAGE, NIGHTS_FOR_ZERO
from conservai_geo.errors import InputError, warn
from conservai_geo.progress import progress_bar
from conservai_geo.species.validation import BLOCKS, spatial_blocks

# The model is a dense matrix of stations by stations: 200 MB at this size.
MAX_STATIONS = 5000
_STRONG_CORRELATION = 0.3
_SKILL = 0.05

Features = Mapping[str, da.Array]
# Takes the stations, their (x, y) and layers, and returns each layer's value at each station.
Sampler = Callable[[pd.DataFrame, Floats, Sequence[da.Array]], Floats]


def survey_surfaces(
    stations: pd.DataFrame,
    features: Mapping[str, Features],
    ground: Ground,
    sample: Sampler,
    seed: int,
) -> dict[str, list[Surface]]:
    """Return each period's surface for each sensor. Periods with the same stations share one."""
    surfaces: dict[str, list[Surface]] = {period: [] for period in features}
    for sensor, rows in stations.groupby("sensor"):
        for periods, table in _distinct_tables(rows[rows["used"]], list(features)):
            label = f"the {sensor} records of {' and '.join(map(repr, periods))}"
            _check_count(len(table), label)
            layers = _mean_over_periods([features[period] for period in periods])
            xy = ground.locate(table["latitude"], table["longitude"])
            observed = Observations(
                xy,
                table["coordinate_uncertainty"].fillna(0).to_numpy(float),
                table["b_value"].to_numpy(float),
                table["b_variance"].to_numpy(float),
                sample(table, xy, list(layers.values())),
                float(np.log(table["pooled_richness"].iloc[0])),
            )
            with progress_bar(f"Fitting B to {label}", 1):
                stack, figures = _interpolate(observed, layers, ground, seed)
            figures = {"kind": "survey", **_effort_figures(table), **figures}
            figures["shared_between_periods"] = len(periods) > 1
            notes = _notes(figures, label)
            scale = SHANNON, "nats", 0.0, observed.ceiling
            surface = Surface(sensor, *scale, stack, figures, notes, observed, [*layers.values()])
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


def _interpolate(
    observed: Observations, features: Features, ground: Ground, seed: int
) -> tuple[da.Array, dict[str, Any]]:
    # The matrices are mostly small, and threads would spend longer waking than working.
    with threadpool_limits(1, "blas"):
        kriging = Kriging(observed, choose_model(observed, seed))
        skill: dict[str, float | None] = {"loo_r2": None, "block_r2": None}
        blocks = None
        if len(np.unique(observed.xy, axis=0)) >= validation.MIN_STATIONS:
            blocks = spatial_blocks(observed.xy, BLOCKS)
            by_station = validation.leave_station_out(observed, seed)
            by_block = validation.leave_block_out(observed, blocks, seed)
            skill["loo_r2"] = validation.r_squared(observed.values, by_station)
            skill["block_r2"] = validation.r_squared(observed.values, by_block)
    applicability = Applicability.of(kriging, blocks)
    model, names = kriging.model, list(features)
    fitted = kriging.predict(observed.xy, observed.features).clip(0, observed.ceiling)
    figures = {
        "features": [names[column] for column in model.columns],
        "slopes": kriging.coefficients[1:].tolist(),
        "length_scale_m": model.length,
        "sill": model.sill,
        "nugget": model.nugget,
        **skill,
        "blocks": 0 if blocks is None else int(blocks.max()) + 1,
        "validated_distance_m": applicability.reach,
        "flat": bool(np.ptp(fitted) < FLAT * observed.ceiling),
    }
    return kriged_layers(kriging, applicability, ground, list(features.values())), figures


def _effort_figures(table: pd.DataFrame) -> dict[str, Any]:
    ranks = table[["b_value", "trap_nights"]].dropna().rank()
    varied = len(ranks) >= validation.MIN_STATIONS and (ranks.nunique() > 1).all()
    return {
        "stations": len(table),
        "pooled_richness": int(table["pooled_richness"].iloc[0]),
        "nothing_seen": int((table["events"] == 0).sum()),
        "low_coverage": int((table["coverage"] < LOW_COVERAGE).sum()),
        "effort_correlation": float(np.corrcoef(ranks.T)[0, 1]) if varied else None,
    }


def _notes(figures: Mapping[str, Any], label: str) -> list[str]:
    """Put the figures in words, and warn of those that make B unreliable."""
    subject = f"B from {label}"
    notes, problems = [], []
    if figures["blocks"] == 0:
        problems.append(
            f"{subject} is based on fewer than {validation.MIN_STATIONS} places, which is too few "
            "to validate, so the whole map is marked as extrapolation."
        )
    elif figures["loo_r2"] is not None:
        scores = (
            f"R² is {figures['loo_r2']:.2f} with one station left out, and "
            f"{figures['block_r2']:.2f} in spatial cross-validation"
        )
        if figures["loo_r2"] < _SKILL:
            problems.append(f"{subject} predicts little or no better than the mean: {scores}.")
        else:
            notes.append(f"{subject} is based on {figures['stations']:,} stations. Its {scores}.")
    if figures["flat"]:
        problems.append(f"{subject} is nearly flat, so it does not distinguish between places.")
    if figures["features"]:
        names = " and ".join(figures["features"])
        notes.append(
            f"{subject} is predicted from {names}, so their weights in H cannot be separated."
        )
    if abs(figures["effort_correlation"] or 0) >= _STRONG_CORRELATION:
        notes.append(
            f"In {label}, diversity is correlated with effort (rank correlation "
            f"{figures['effort_correlation']:.2f}), so part of B may reflect effort."
        )
    if figures["low_coverage"]:
        notes.append(
            f"In {label}, sample coverage is under {LOW_COVERAGE} at {figures['low_coverage']:,} "
            "of the stations, whose diversity is therefore a rough estimate."
        )
    if figures["shared_between_periods"]:
        notes.append(f"{subject} is one map for all those periods, and says nothing of change.")
    for problem in problems:
        warn(problem)
    return problems + notes
