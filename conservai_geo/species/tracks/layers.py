"""Layers as a step-selection model sees them: at points, and averaged over the surroundings."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError
from conservai_geo.files.circles import mean_within
from conservai_geo.grid import BLOCK
from conservai_geo.species.covariates import Encoder
from conservai_geo.species.maps import layers_grid
from conservai_geo.species.validation import Floats


@dataclass(frozen=True, eq=False)
class RadiiEncoder(Encoder):
    """An encoder that adds each continuous covariate's mean within some radii.

    Where a table has no such column, the surroundings are taken to be like the place itself.
    """

    radii: Sequence[float]

    @property
    def sources(self) -> list[int]:
        """For each feature, the position of the one that it is a mean of, or its own."""
        own = list(range(len(self.continuous) + sum(map(len, self.classes.values()))))
        return own + own[: len(self.continuous)] * len(self.radii)

    def encode(self, table: pd.DataFrame) -> Floats:
        parts = [super().encode(table)]
        for radius in self.radii:
            columns = [
                _within(name, radius) if _within(name, radius) in table else name
                for name in self.continuous
            ]
            parts.append((table[columns].to_numpy(float) - self.mean) / self.sd)
        return np.hstack(parts)


def layer_names(layers: Any) -> list[Hashable]:
    """Name the layers of a Dataset, without the variable that holds its CRS."""
    if not isinstance(layers, xr.Dataset) or not any(layer.ndim for layer in layers.values()):
        raise InputError("The layers must be an xarray.Dataset, with one layer or more.")
    return [name for name, layer in layers.items() if layer.ndim]


def metric_grid(layers: xr.Dataset, names: Sequence[Hashable]) -> GeoBox:
    """Return the layers' grid, on which steps and radii can be measured."""
    grid = layers_grid(layers, names)
    if grid.crs is None or grid.crs.proj.axis_info[0].unit_conversion_factor != 1:
        raise InputError(
            "For tracks, the layers need a CRS in metres. Give them theirs with .rio.write_crs(), "
            'or reproject them, as with .odc.reproject("utm").'
        )
    return grid


def with_surroundings(
    layers: xr.Dataset, names: Sequence[Hashable], radii: Sequence[float]
) -> xr.Dataset:
    """Add the lazy mean of these layers within each radius, over the cells that have data."""
    means = {}
    for radius in radii if names else ():
        grid, dims = metric_grid(layers, names), layers[names[0]].odc.spatial_dims
        sides = np.abs(grid.resolution.yx)
        depth = np.minimum(radius // sides, np.array(grid.shape.yx) - 1).astype(int)
        y, x = np.ogrid[-depth[0] : depth[0] + 1, -depth[1] : depth[1] + 1]
        disc = np.hypot(y * sides[0], x * sides[1]) <= radius
        for name in names:
            mean = _values(layers[name]).map_overlap(
                mean_within, tuple(depth.tolist()), "none", disc=disc, meta=np.empty((0, 0), "f4")
            )
            means[_within(name, radius)] = dims, mean
    return layers.assign(means)


def values_at(layers: xr.Dataset, names: Sequence[Hashable], xy: Floats) -> pd.DataFrame:
    """Read the cell under each point, block by block. A point off the layers has NaN."""
    grid = layers_grid(layers, names)
    column, row = np.floor((xy - (grid.affine.c, grid.affine.f)) / grid.resolution.xy).T
    inside = (row >= 0) & (row < grid.height) & (column >= 0) & (column < grid.width)
    values = np.full((len(xy), len(names)), np.nan)
    if inside.any():
        cell_of, cells = pd.factorize((row[inside] * grid.width + column[inside]).astype(np.int64))
        picked = [_values(layers[name]).vindex[np.divmod(cells, grid.width)] for name in names]
        values[inside] = np.column_stack(dask.compute(*picked))[cell_of]
    return pd.DataFrame(np.where(np.isfinite(values), values, np.nan), columns=names, copy=False)


def _within(name: Hashable, radius: float) -> str:
    return f"{name} within {radius:g} m"


def _values(layer: xr.DataArray) -> da.Array:
    """Return a layer's cells as (y, x), lazily, with NaN for no data."""
    values = layer.transpose(*layer.odc.spatial_dims).data
    values = values if layer.chunks else da.from_array(values, BLOCK, name=False)
    nodata = layer.odc.nodata
    return values if nodata is None else da.where(values == nodata, np.nan, values)
