"""Features as species models see them: in coarser cells, and at several radii."""

from __future__ import annotations

from collections.abc import Sequence

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from conservai_geo.grid import BLOCK, as_layer, grid_of


def coarsened(features: xr.Dataset, step: int) -> xr.Dataset:
    """Average squares of `step` cells, over those that have data."""
    if step == 1:
        return features
    grid, sides, layers = grid_of(features).zoom_out(step), {"y": step, "x": step}, {}
    for name, layer in features.items():
        counts = layer.notnull().astype(np.float32).variable.coarsen(sides, "sum", "pad")
        means = layer.variable.coarsen(sides, "sum", "pad") / counts.where(counts > 0)
        layers[name] = as_layer(da.asarray(means.data).rechunk(BLOCK), grid)
    return xr.Dataset(layers)


def at_radii(features: xr.Dataset, radii: Sequence[float]) -> xr.Dataset:
    """Replace each feature by its mean within each radius."""
    # SciPy's filters are slow to load, and most studies map no species.
    from conservai_geo.species.tracks.layers import with_surroundings

    return with_surroundings(features, list(features), radii).drop_vars(list(features))


def at_points(covariates: xr.Dataset, xy: pd.DataFrame) -> pd.DataFrame:
    from conservai_geo.species.tracks.layers import values_at

    # Rounding errors in the mean of a patch of zeros must not pass for variation.
    return values_at(covariates, list(covariates), xy.to_numpy()).round(9).set_axis(xy.index)
