"""From a table of fixes and some layers to a step-selection model."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox
from pyproj import Transformer
from scipy.stats import norm

from conservai_geo.arguments import Seed, checks_arguments
from conservai_geo.errors import InputError, note, some, suggest, warn
from conservai_geo.grid import cell_size, crs_of
from conservai_geo.species.covariates import as_covariates, choose_species, without_constants
from conservai_geo.species.tracks.layers import (
    layer_names,
    metric_grid,
    values_at,
    with_surroundings,
)
from conservai_geo.species.tracks.model import TracksModel
from conservai_geo.species.tracks.ranking import animal_scores, step_ranks
from conservai_geo.species.tracks.steps import AVAILABLE, MIN_STEPS, Steps, Track

_COLUMNS = ["species", "animal", "timestamp", "latitude", "longitude"]
# A shorter step may be only the error of its two fixes.
_GPS_ERROR_METRES = 30.0
# Shared among the animals. It bounds the memory of a fit.
_MOST_STEPS = 30_000
_WIDEST_RADIUS_CELLS = 256
_MOST_CLASSES = 40


@checks_arguments
def fit_tracks(
    tracks: pd.DataFrame,
    layers: xr.Dataset,
    *,
    species: Sequence[Hashable] | None = None,
    classes: Sequence[Hashable] = (),
    interval_hours: float | None = None,
    radii: Sequence[float] | None = None,
    seed: Seed = 0,
) -> TracksModel:
    """Fit a step-selection function to each species in a set of GPS tracks.

    Each step is compared with 20 that the animal could have taken from the same place, by
    conditional logistic regression. Animals weigh equally, and species are never pooled.

    Parameters
    ----------
    tracks
        The fixes, with the columns that `read_tracks` gives.
    layers
        A (y, x) layer for each covariate, in a CRS in metres. They may be lazy.
    species
        The names to fit. By default, all.
    classes
        The layers that hold class codes, such as land cover.
    interval_hours
        The time that a step lasts, to within a tenth. By default, each animal has the interval
        that gives it the most steps. Steps of up to a cell, or 30 m, are rests and are not used.
    radii
        Each continuous layer also enters as its mean within these radii, in metres. By default,
        half and twice the median of all the animals' steps.
    seed
        Fixes the available steps.

    Returns
    -------
    TracksModel
        It predicts and maps relative selection, which is no chance of presence.

    Raises
    ------
    InputError
        If a column is missing, the layers have no CRS in metres or do not vary, or no animal has
        20 steps on them.

    Warns
    -----
    DataWarning
        If fixes or animals are left out, or a species' animals select a layer in opposite ways.

    Examples
    --------
    An animal that always moves to the higher of two places:

    >>> from conservai_geo.grid import as_layer
    >>> grid = GeoBox.from_bbox((0, 0, 20_000, 20_000), 3857, resolution=100)
    >>> rng = np.random.default_rng(0)
    >>> height = rng.random((200, 200))
    >>> pairs = rng.integers(200, size=(100, 2, 2))
    >>> row, column = np.array([max(two, key=lambda cell: height[*cell]) for two in pairs]).T
    >>> degrees = Transformer.from_crs(3857, 4326).transform(50 + 100 * column, 19_950 - 100 * row)
    >>> tracks = pd.DataFrame({"species": "ibex", "animal": "F1", "latitude": degrees[0],
    ...     "longitude": degrees[1], "timestamp": pd.date_range("2020", periods=100)})
    >>> model = fit_tracks(tracks, xr.Dataset({"height": as_layer(height, grid)}), radii=[])
    >>> low, high = model.predict(pd.DataFrame({"height": [0.1, 0.9]}))["ibex"]
    >>> high > 2 * low
    True
    """
    names, classes = layer_names(layers), [classes] if isinstance(classes, str) else list(classes)
    for name in [name for name in classes if name not in names]:
        raise InputError(f"There is no layer {name!r}. {suggest(str(name), map(str, names))}")
    sizes = [*([] if radii is None else radii), 1 if interval_hours is None else interval_hours]
    if not all(0 < size < np.inf for size in sizes):
        raise InputError("interval_hours, and radii in metres, must be above 0.")
    grid = metric_grid(layers, names)
    fixes = _on_layers(_checked(tracks, species), layers, names, grid)
    animals, steps = _steps(fixes, cell_size(grid), interval_hours, seed)
    if radii is None:
        usual = np.array([0.5, 2]) * np.median(steps.length) / cell_size(grid)
        cells = np.unique(usual.round().clip(max=_WIDEST_RADIUS_CELLS))
        radii = (cells[cells > 0] * cell_size(grid)).tolist()
    continuous = [name for name in names if name not in classes]
    surrounded = with_surroundings(layers[names], continuous, radii)
    ends = values_at(surrounded, layer_names(surrounded), steps.ends.reshape(-1, 2))
    ends[ends.isna().any(axis=1)] = np.nan
    ends = as_covariates(ends.astype(dict.fromkeys(classes, "category")))
    for name in [name for name in classes if ends[name].nunique() > _MOST_CLASSES]:
        raise InputError(
            f"The layer {name!r} has over {_MOST_CLASSES} classes near the tracks. Merge some, or "
            "if it is continuous, leave it out of `classes`."
        )
    used = list(without_constants(ends[names]))
    _warn_of_disagreement(animals, steps, ends[[name for name in continuous if name in used]])
    for name, own in animals.groupby("species", sort=False):
        hours = " to ".join(dict.fromkeys(f"{h:.3g}" for h in own["hours"].agg(["min", "max"])))
        note(f"{name}: {own['steps'].sum():,} steps of {hours} hours. Animals: {len(own):,}.")
    fixes = fixes.merge(animals[["species", "animal"]].reset_index(names="number"))
    return TracksModel(animals, steps, ends, used, radii, fixes, crs_of(grid))


def _checked(tracks: Any, species: Sequence[Hashable] | None) -> pd.DataFrame:
    """Return the complete fixes of the chosen species in order, with their time in seconds."""
    if not isinstance(tracks, pd.DataFrame) or not set(_COLUMNS) <= set(tracks):
        raise InputError(
            f"The tracks must be a table of {', '.join(_COLUMNS)}, as read_tracks gives."
        )
    if not pd.api.types.is_datetime64_any_dtype(tracks["timestamp"]):
        raise InputError("The tracks' timestamp must hold times. Use pandas.to_datetime.")
    position = as_covariates(tracks[["latitude", "longitude"]], "The tracks")
    seconds = (tracks["timestamp"] - tracks["timestamp"].min()).dt.total_seconds()
    fixes = tracks[["species", "animal"]].astype(object).assign(seconds=seconds, **position)
    fixes = fixes.dropna().drop_duplicates(["species", "animal", "seconds"])
    if fixes.empty:
        raise InputError("The tracks have no fix without an empty cell.")
    if lost := len(tracks) - len(fixes):
        warn(f"{lost:,} fixes have an empty cell or repeat a time, and are left out.")
    found = sorted(fixes["species"].unique(), key=str)
    chosen = [found[number] for number in choose_species(species, found)]
    return pd.concat(
        fixes[fixes["species"] == name].sort_values("seconds", kind="stable") for name in chosen
    )


def _on_layers(
    fixes: pd.DataFrame, layers: xr.Dataset, names: Sequence[Hashable], grid: GeoBox
) -> pd.DataFrame:
    """Keep the fixes where every layer has data, and add their x and y."""
    project = Transformer.from_crs(4326, crs_of(grid).proj, always_xy=True).transform
    xy = np.column_stack(project(*fixes[["longitude", "latitude"]].to_numpy().T))
    missing = values_at(layers, names, xy).isna()
    off = missing.any(axis=1).to_numpy()
    if off.all():
        raise InputError(
            f"No fix lies where every layer has data: {missing.sum().idxmax()!r} misses the most. "
            "Check the layers' extent and CRS, and that latitude and longitude are not swapped."
        )
    if off.any():
        warn(f"{off.sum():,} of {len(off):,} fixes lie where a layer has no data. Left out.")
    return fixes.assign(x=xy[:, 0], y=xy[:, 1])[~off]


def _steps(
    fixes: pd.DataFrame, cell: float, hours: float | None, seed: int
) -> tuple[pd.DataFrame, Steps]:
    """Return a row for each animal that has enough steps, and those steps."""
    tracks = fixes.groupby(["species", "animal"], sort=False)
    most, resting = max(5 * MIN_STEPS, _MOST_STEPS // len(tracks)), max(cell, _GPS_ERROR_METRES)
    rows: list[Any] = []
    rng, parts, too_few = np.random.default_rng(seed), [], []
    for (species, animal), own in tracks:
        track = Track(own["seconds"].to_numpy(), own[["x", "y"]].to_numpy(), resting)
        interval = track.best_interval() if hours is None else 3600 * hours
        steps = track.steps(len(rows), interval, most, rng)
        if len(steps.length) < MIN_STEPS:
            too_few.append(f"{animal} ({species})")
            continue
        rows.append((species, animal, interval / 3600, len(steps.length), np.median(steps.length)))
        parts.append(steps)
    enough = f"{MIN_STEPS} steps of over {resting:g} m between fixes at a regular interval"
    if not rows:
        raise InputError(
            f"No animal has {enough}. Check the times and interval_hours, or use smaller cells."
        )
    if too_few:
        warn(f"Animals without {enough} are left out: {some(too_few, 5)}.")
    columns = ["species", "animal", "hours", "steps", "median_metres"]
    return pd.DataFrame(rows, columns=columns), Steps.join(parts)


def _warn_of_disagreement(animals: pd.DataFrame, steps: Steps, ends: pd.DataFrame) -> None:
    """Warn where one animal clearly steps towards a layer's high values, and another away."""
    for name, values in ends.items():
        ranks = step_ranks(values.to_numpy().reshape(-1, AVAILABLE + 1))
        scores = animal_scores(ranks, steps.animal, len(animals))
        for species, z in ((scores["auc"] - 0.5) / scores["se"]).groupby(animals["species"]):
            clear = norm.isf(0.025 / len(z))
            if z.max() > clear and z.min() < -clear:
                towards, away = animals["animal"][[z.idxmax(), z.idxmin()]]
                warn(
                    f"The animals of {species} disagree about {name!r}: {towards} selects high "
                    f"values, and {away} low ones. The map is their average, and may fit neither."
                )
