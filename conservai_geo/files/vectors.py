"""Reading vector files, and burning their shapes into a grid."""

from __future__ import annotations

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pyogrio
import shapely
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.features import rasterize

from conservai_geo.errors import InputError, suggest, warn
from conservai_geo.grid import lazy_layers

_DIMENSION_NAMES = ("points", "lines", "polygons")


def read_shapes(path: Path, layer: str | None, dimensions: set[int]) -> gpd.GeoDataFrame:
    """Read a layer whose shapes are all points (0), lines (1) or polygons (2), as allowed."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # GDAL's remarks on measures and field types
            shapes = gpd.read_file(path, layer=_choose_layer(path, layer), force_2d=True)
    except (DataSourceError, DataLayerError, shapely.errors.GEOSException) as error:
        raise InputError(
            f"{path} cannot be read as a vector file. Save it as a GeoPackage; a shapefile needs "
            "its .shx, .dbf and .prj beside it."
        ) from error
    if shapes.crs is None:
        raise InputError(f"{path} has no coordinate system. Assign one, and save it again.")
    shapes = shapes.set_geometry(repaired(shapes.geometry))
    blank = shapes.geometry.isna() | shapes.geometry.is_empty
    if blank.all():
        raise InputError(f"{path} holds no shapes. Draw or export them again.")
    if blank.any():
        warn(f"{path.name}: {blank.sum()} feature(s) have no shape, and were left out.")
    shapes = shapes[~blank]
    if shapes.crs.is_geographic and (abs(shapes.total_bounds) > [360, 90, 360, 90]).any():
        raise InputError(
            f"{path} is marked as degrees, but its coordinates are too large for that. "
            "Assign its true coordinate system, and save it again."
        )
    found = shapely.get_dimensions(shapes.geometry.array)
    wrong = np.flatnonzero(~np.isin(found, list(dimensions)))
    if wrong.size:
        needed = " or ".join(_DIMENSION_NAMES[d] for d in sorted(dimensions))
        raise InputError(
            f"{path}, feature {shapes.index[wrong[0]] + 1}: it is a "
            f"{shapes.geom_type.iloc[wrong[0]]}, but {needed} are needed here. "
            f"Give a layer of {needed}."
        )
    return shapes


def repaired(shapes: gpd.GeoSeries) -> gpd.GeoSeries:
    """Make shapes valid. A polygon stays a polygon, without any spike that has no area."""
    return shapes.make_valid(method="structure", keep_collapsed=False)


def _choose_layer(path: Path, layer: str | None) -> str:
    names = [name for name, geometry in pyogrio.list_layers(path) if geometry is not None]
    if not names:
        raise InputError(f"{path} holds no shapes. Give a GeoPackage, shapefile, GeoJSON or KML.")
    if layer is None and len(names) > 1:
        raise InputError(
            f"{path} holds several layers: {', '.join(names)}. Choose one, as in "
            f'{{path = "{path.name}", layer = "{names[0]}"}}.'
        )
    if layer is not None and layer not in names:
        raise InputError(f"{path} has no layer {layer!r}. {suggest(layer, names)}")
    return layer or names[0]


def burn(shapes: Any, block: GeoBox, *, all_touched: bool = False) -> NDArray[np.bool_]:
    """Mark the cells whose centres lie in any of the shapes, or that they touch at all."""
    shapes = np.atleast_1d(np.asarray(shapes, object))
    near = shapes[shapely.intersects(shapely.envelope(shapes), block.extent.geom)]
    if not near.size:
        return np.zeros(block.shape.yx, bool)
    burnt = rasterize(
        near, block.shape.yx, transform=block.affine, all_touched=all_touched, dtype="uint8"
    )
    return burnt.astype(bool)


def covered(shapes: gpd.GeoSeries, grid: GeoBox, *, all_touched: bool = False) -> xr.DataArray:
    """Return `burn` over a whole grid, as a lazy boolean layer."""
    burner = partial(_burn_block, tuple(shapes.to_crs(grid.crs).to_wkb()), all_touched)
    return lazy_layers(burner, grid, ["covered"])["covered"] > 0


def _burn_block(shapes: tuple[bytes, ...], all_touched: bool, block: GeoBox) -> NDArray[np.float32]:
    return burn(shapely.from_wkb(shapes), block, all_touched=all_touched)[None].astype(np.float32)
