"""Choosing the new stations that would most reduce the uncertainty of maps.

The maps' errors are taken as a Gaussian process, in which places that are near each other, or alike
in their covariates, err alike. The stations so far fix what is left of that correlation, and the
maps' own standard deviations give its size. Each new station is the one that removes the most
variance from the whole map, given those before it.
"""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from conservai_geo.arguments import Values, checks_arguments
from conservai_geo.errors import InputError, warn
from conservai_geo.species.community import matern
from conservai_geo.species.covariates import Encoder, as_covariates, as_positions, match_rows
from conservai_geo.species.validation import Floats

_MOST_PLACES = 4000
# Correlation fades over this many standard deviations of the covariates, or of the positions.
_COVARIATE_LENGTH, _SPATIAL_LENGTH = 2.0, 1.0
_SPATIAL_SHARE = 0.3
# One station says little: its noise has this variance, where that of the unsurveyed map is 1.
_NOISE = 1.0


@checks_arguments
def choose_stations(
    sd: pd.DataFrame,
    covariates: pd.DataFrame,
    xy: Values,
    count: int,
    *,
    surveyed: Values | bool = False,
    allowed: Values | bool = True,
    spacing: float = 0,
) -> pd.DataFrame:
    """Choose the places where new stations would most reduce the uncertainty of species maps.

    Parameters
    ----------
    sd
        A row for each place and a column for each species: the standard deviation of its map. The
        places should cover the area evenly. Of over 4,000, a sample is used.
    covariates, xy
        Each place's covariates, and its x and y in a projected CRS.
    count
        The number of new stations.
    surveyed
        True for the rows that are the stations so far.
    allowed
        True for the rows that may be chosen, such as those near a road.
    spacing
        The least distance from a new station to any other, in the units of `xy`.

    Returns
    -------
    pandas.DataFrame
        The chosen rows, the most useful first, with ``x``, ``y`` and ``variance_removed``: the
        share of the maps' variance that each is expected to remove, after those above it.

    Raises
    ------
    InputError
        If the tables do not match, or `count` or `spacing` is not a positive number.

    Warns
    -----
    DataWarning
        If fewer than `count` stations fit.

    Examples
    --------
    >>> places = pd.DataFrame({"x": np.arange(11) * 100.0, "y": 0.0})
    >>> sd = pd.DataFrame({"paca": np.linspace(0.1, 0.3, 11)})
    >>> chosen = choose_stations(sd, places[["x"]], places, 1, surveyed=places["x"] < 300)
    >>> chosen["x"].item() > 600
    True
    """
    if not isinstance(count, Integral) or count < 1:
        raise InputError(f"`count` is {count!r}. Give a whole number of stations, 1 or more.")
    if not isinstance(spacing, Real) or not 0 <= float(spacing) < np.inf:
        raise InputError(f"`spacing` is {spacing!r}. Give a distance of 0 or more.")
    sd = as_covariates(sd, "The standard deviations")
    table = as_covariates(match_rows(covariates, sd.index, "The covariates"))
    places, variance = as_positions(xy, sd.index), (sd**2).sum(axis=1).to_numpy()
    old, free = _flags(surveyed, sd.index, "surveyed"), _flags(allowed, sd.index, "allowed")
    placed = np.isfinite(places).all(axis=1)
    known = table.notna().all(axis=1).to_numpy() & placed
    mapped = known & ~old & sd.notna().any(axis=1).to_numpy()
    if not variance[mapped].any():
        raise InputError("No place has its covariates and a standard deviation above 0.")
    if (old & placed).any():
        free[mapped] &= KDTree(places[old & placed]).query(places[mapped])[0] >= spacing
    rows = np.union1d(_sample(mapped), _sample(mapped & free))
    features = Encoder.fit(table[mapped]).encode(table)
    spread = np.sqrt(places[mapped].var(axis=0).mean()) or 1.0

    def prior(a: NDArray[Any], b: NDArray[Any]) -> Floats:
        alike = cdist(features[a], features[b]) / np.sqrt(max(table.shape[1], 1))
        near = matern(cdist(places[a], places[b]), _SPATIAL_LENGTH * spread)
        return (1 - _SPATIAL_SHARE) * matern(alike, _COVARIATE_LENGTH) + _SPATIAL_SHARE * near

    stations, area, options = _sample(old & known), _sample(mapped), _sample(mapped & free)
    root = np.linalg.cholesky(prior(stations, stations) + _NOISE * np.eye(len(stations)))
    explained = np.linalg.solve(root, prior(stations, rows))
    of_area, of_options = (explained[:, rows.searchsorted(own)] for own in (area, options))
    size = np.sqrt(variance[area] / variance[area].sum() / (1 - (of_area**2).sum(axis=0)))
    effects = size[:, None] * (prior(area, options) - of_area.T @ of_options)
    removed, is_open = {}, np.ones(len(options), bool)
    while len(removed) < count and is_open.any():
        noisy = 1 + _NOISE - (of_options**2).sum(axis=0)
        gains = np.einsum("ij,ij->j", effects, effects) / noisy
        best = np.where(is_open, gains, -1).argmax()
        removed[options[best]] = gains[best]
        shared = prior(options[[best]], options)[0] - of_options[:, best] @ of_options
        effects -= np.outer(effects[:, best], shared / noisy[best])
        of_options = np.vstack([of_options, shared / np.sqrt(noisy[best])])
        apart = np.hypot(*(places[options] - places[options[best]]).T)
        is_open &= (apart >= spacing) & (apart > 0)
    if len(removed) < count:
        warn(
            f"Only {len(removed):,} of the {count:,} new stations fit on the land that is allowed, "
            f"at a spacing of {spacing:,.0f}. Allow more land, or set them closer."
        )
    chosen = pd.DataFrame(places[[*removed]], sd.index[[*removed]], ["x", "y"])
    return chosen.assign(variance_removed=np.array([*removed.values()], float))


def _flags(given: Any, rows: pd.Index, name: str) -> NDArray[np.bool_]:
    if np.ndim(given) == 0:
        return np.full(len(rows), bool(given))
    column = match_rows(given, rows, f"`{name}`").iloc[:, 0]
    if not column.isin([True, False]).all():
        raise InputError(f"`{name}` must be True or False for each place.")
    return column.to_numpy(bool, copy=True)


def _sample(among: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(among))[:_MOST_PLACES])
