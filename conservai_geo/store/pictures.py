"""True colour on disk: three bands of one byte, with 0 for no data.

A byte holds the square root of reflectance, which keeps detail in dark forest and in bright sand.
The scale is the same in every period and study, so a colour can be turned back into reflectance.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.files.rasters import read_raster

BANDS = "red", "green", "blue"
_BRIGHTEST = 0.64  # reflectance


def as_bytes(reflectance: xr.DataArray) -> xr.DataArray:
    """
    >>> as_bytes(xr.DataArray([np.nan, 0, 0.04, 0.9])).values.tolist()
    [0, 1, 64, 255]
    """
    shade = 1 + 254 * (reflectance / _BRIGHTEST).clip(0, 1) ** 0.5
    return shade.round().fillna(0).astype(np.uint8)


def read_reflectance(path: Path, grid: GeoBox) -> xr.Dataset:
    """Open a picture lazily as `red`, `green` and `blue`, to within about 0.001 on dark land."""
    return xr.Dataset(
        {
            name: read_raster(path, grid, band=number, convert=as_reflectance)
            for number, name in enumerate(BANDS, start=1)
        }
    )


def as_reflectance(shades: Any) -> Any:
    return _BRIGHTEST * ((shades.astype(np.float32) - 1) / 254) ** 2
