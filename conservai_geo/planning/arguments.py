"""Reading layers and numbers in the forms in which a notebook gives them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError, suggest
from conservai_geo.grid import grid_of, masked
from conservai_geo.planning.problem import Floats


def _as_array(given: Any) -> xr.DataArray:
    """A masked array's mask becomes NaN."""
    if isinstance(given, xr.DataArray):
        return given
    try:
        values: Floats = np.ma.asarray(given, float).filled(np.nan)
    except (TypeError, ValueError):
        raise InputError(
            f"A {type(given).__name__} cannot be used as a layer. Give an array of numbers, such "
            "as a DataArray from rioxarray.open_rasterio."
        ) from None
    return xr.DataArray(
        values, dims=("feature", "y", "x")[-values.ndim :] if values.ndim in (2, 3) else None
    )


def as_stack(features: Any) -> xr.DataArray:
    if isinstance(features, xr.Dataset):
        if not features.data_vars:
            raise InputError("The Dataset of features is empty. Give it a layer for each feature.")
        features = features.map(masked).to_dataarray("feature")
    stack = _as_array(features)
    stack = stack.expand_dims(feature=[stack.name or 0]) if stack.ndim == 2 else stack
    if stack.ndim != 3 or not stack.size:
        raise InputError(
            f"The features have the dimensions {dict(stack.sizes)}, and must be (feature, y, x). "
            "Choose one value of any other dimension, as with .sel() or .squeeze()."
        )
    stack = stack.transpose(..., *(stack.odc.spatial_dims or ()))
    described = stack.attrs.get("long_name")  # where rioxarray keeps the names of a file's bands
    if stack.dims[0] == "band" and isinstance(described, tuple) and len(described) == len(stack):
        return stack.assign_coords(band=list(described))
    return stack


def values_of(layer: xr.DataArray, name: str) -> Floats:
    values = masked(layer).to_numpy().astype(float)
    if (wrong := (values < 0) | np.isinf(values)).any():
        raise InputError(
            f"`{name}` holds {values[wrong][0]:g}, and must be finite and not negative. If that "
            "means no data, replace it with NaN, as with .where()."
        )
    return values


def on_grid(layer: Any, like: xr.DataArray, name: str) -> xr.DataArray:
    layer = _as_array(layer)
    layer = layer[0] if layer.ndim == 3 and len(layer) == 1 else layer
    layer = layer.transpose(*like.dims) if set(layer.dims) == set(like.dims) else layer
    same = layer.shape == like.shape
    if (
        same
        and isinstance(own := grid_of(layer), GeoBox)
        and isinstance(to := grid_of(like), GeoBox)
    ):
        same = (~to.affine @ own.affine).almost_equals(own.affine.identity(), 1e-3)
        same = same and (own.crs is None or to.crs is None or own.crs == to.crs)
    if not same:
        raise InputError(
            f"`{name}` is not on the grid of the features: it has {layer.shape} cells against "
            f"{like.shape}, or they lie elsewhere. Use .rio.reproject_match(features) on it."
        )
    return layer


def number(value: Any, name: str, most: float = np.inf, *, positive: bool = False) -> float:
    is_number = isinstance(value, Real) and np.isfinite(float(value))
    if is_number and 0 <= value <= most and (value > 0 or not positive):
        return float(value)
    least = "above 0" if positive else "of 0 or more"
    wanted = (
        f"a share {least} and up to 1, such as 0.1 for 10%" if most == 1 else f"a number {least}"
    )
    raise InputError(f"`{name}` is {value!r}. Give {wanted}.")


def by_feature(
    given: Any, names: list[Hashable], name: str, most: float = np.inf, default: float | None = None
) -> Floats:
    if isinstance(given, xr.DataArray) and given.ndim == 1 and given.indexes:
        given = given.to_series()
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if isinstance(given, Mapping | pd.Series):
        given = dict(given)
        default = given.get("default", default)
        for key in given:
            if key not in (*names, "default"):
                hint = suggest(str(key), map(str, names))
                raise InputError(f"`{name}` names {key!r}, which is no feature. {hint}")
        if default is None and (lacking := [key for key in names if key not in given]):
            raise InputError(f"`{name}` lacks the feature {lacking[0]!r}. Give it, or a 'default'.")
        given = [given.get(key, default) for key in names]
    values = np.asarray(given, object)
    if values.ndim and values.shape != (len(names),):
        raise InputError(
            f"`{name}` has {values.size} values. Give one, or {len(names)}, or a Series by name."
        )
    return np.array([number(value, name, most) for value in np.broadcast_to(values, len(names))])
