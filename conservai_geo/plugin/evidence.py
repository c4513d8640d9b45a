"""Checking what a plugin returned, and bringing its rasters onto the study's grid."""

from __future__ import annotations

import json
import math
from dataclasses import replace

import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError, warn
from conservai_geo.files.rasters import regrid
from conservai_geo.grid import grid_of, masked, thin
from conservai_geo.plugin.surfaces import DensitySurfaces, Indicator
from conservai_geo.surveys import Survey

Evidence = Survey | DensitySurfaces | Indicator


def accept(returned: object, grid: GeoBox) -> list[Evidence]:
    """Return a plugin's results on the grid, or raise `InputError` if they break the contract."""
    several = returned if isinstance(returned, list | tuple) and returned else [returned]
    return [_accept_one(result, grid) for result in several]


def _accept_one(returned: object, grid: GeoBox) -> Evidence:
    if isinstance(returned, Survey):
        return returned
    if not isinstance(returned, Indicator | DensitySurfaces):
        raise InputError(
            f"it returned a {type(returned).__name__}, not a Survey, DensitySurfaces or Indicator."
        )
    try:
        json.dumps(dict(returned.summary), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"its summary is not plain JSON ({error}).") from error
    if isinstance(returned, Indicator):
        low, high = returned.range
        if low == high or not math.isfinite(high - low):
            raise InputError(f"its range must be two different numbers, not {returned.range}.")
        values, sd = (_on_grid(returned, name, grid) for name in ("values", "sd"))
        _warn_of_gaps(returned.quantity, values)
        return replace(returned, values=values, sd=sd, range=(float(low), float(high)))
    density, sd = (_on_grid(returned, name, grid) for name in ("density", "sd"))
    if list(density.species.values) != list(sd.species.values):
        raise InputError("its density and sd name different species.")
    _warn_of_gaps("density", density.sum("species", min_count=1))
    return replace(returned, density=density, sd=sd)


def _warn_of_gaps(quantity: str, layer: xr.DataArray) -> None:
    share = float(thin(layer.to_dataset(name="layer"))["layer"].isnull().mean())
    if share >= 0.01:
        warn(f"A plugin's map ({quantity}) has no data in {share:.0%} of the study's grid.")


def _on_grid(surfaces: Indicator | DensitySurfaces, field: str, grid: GeoBox) -> xr.DataArray:
    raster = getattr(surfaces, field)
    own = grid_of(raster) if isinstance(raster, xr.DataArray) else None
    if own is None or own.crs is None:
        raise InputError(f"its {field} is not a DataArray with coordinates and a CRS.")
    by_species = isinstance(surfaces, DensitySurfaces)
    dims = ("species", *raster.odc.spatial_dims) if by_species else raster.odc.spatial_dims
    if set(raster.dims) != set(dims) or (by_species and "species" not in raster.coords):
        raise InputError(f"its {field} must have the coordinates {dims}, not {raster.dims}.")
    raster = masked(raster.transpose(*dims))
    if field != "values" and (raster < 0).any():
        raise InputError(f"its {field} has negative values. Use NaN for no data.")
    if not by_species:
        return regrid(raster, grid)
    layers = [regrid(layer, grid) for layer in raster]
    return xr.concat(layers, "species").assign_coords(species=raster.species.values.astype(str))
