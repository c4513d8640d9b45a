"""Taking arrays out of layers, and putting results back on their grid."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError
from conservai_geo.grid import masked


def on_one_grid(**layers: xr.DataArray) -> list[Any]:
    """Return the layers' two-dimensional arrays, lazy or not, or say how their grids differ."""
    flat = {name: _flat(name, layer) for name, layer in layers.items()}
    (first_name, first), *others = flat.items()
    for name, layer in others:
        if not _same_cells(first, layer):
            raise InputError(
                f"{name} and {first_name} are on different grids.\n"
                f"  {first_name}: {_describe(first)}\n  {name}: {_describe(layer)}\n"
                f"Bring one onto the other, as with {name}.rio.reproject_match({first_name})."
            )
    return [masked(layer).data for layer in flat.values()]


def map_shape(resistance: xr.DataArray) -> tuple[int, int]:
    """Return a resistance layer's rows and columns, without loading it."""
    rows, columns = _flat("resistance", resistance).shape
    return rows, columns


def like(template: xr.DataArray, values: Any, **attrs: Any) -> xr.DataArray:
    """Return a float32 layer on another's grid."""
    flat = _flat("the layer", template)
    layer = xr.DataArray(values.astype(np.float32), flat.coords, flat.dims, attrs=attrs)
    if mapping := template.encoding.get("grid_mapping", template.attrs.get("grid_mapping")):
        layer.encoding["grid_mapping"] = mapping
    return layer


def resistance_grid(layer: xr.DataArray) -> GeoBox:
    """Return the grid that cores are placed on. It need not have a CRS."""
    grid = layer.odc.geobox
    if grid is None:
        raise InputError(
            "The resistance layer has no x and y coordinates, so cores cannot be placed on it. "
            "Open it with rioxarray, or give it coordinates."
        )
    return grid


def _flat(name: str, layer: xr.DataArray) -> xr.DataArray:
    if layer.ndim < 2 or any(size != 1 for size in layer.shape[:-2]):
        raise InputError(
            f"{name} has the dimensions {dict(layer.sizes)}. Select one map, with (y, x) alone."
        )
    if str(layer.dims[-2]).lower() in ("x", "lon", "longitude"):
        raise InputError(f"{name} has the dimensions {layer.dims}. Transpose it to (y, x).")
    return layer.squeeze(layer.dims[:-2], drop=True)


def _same_cells(first: xr.DataArray, second: xr.DataArray) -> bool:
    if first.shape != second.shape:
        return False
    for one, other in zip(first.dims, second.dims, strict=True):
        if one in first.coords and other in second.coords:
            a, b = first[one].values, second[other].values
            if abs(a - b).max() > 0.01 * abs(np.diff(a)).max(initial=1e-9):
                return False
    return True


def _describe(layer: xr.DataArray) -> str:
    return ", ".join(
        f"{layer.sizes[dim]} cells in {dim} from {layer[dim].values[0]:.10g} to "
        f"{layer[dim].values[-1]:.10g}"
        for dim in layer.dims
    )
