"""Layers on a grid, and the blocks in which they are computed.

A grid is an odc-geo `GeoBox`. A layer is a float32 `DataArray` with dimensions (y, x), a CRS,
and NaN for no data. Lazy layers are chunked in squares of `BLOCK` cells from the top left.
Importing this module gives every layer the `odc` and `rio` accessors.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any

import dask.array as da
import numpy as np
import pyproj
import rasterio.env
import rioxarray  # noqa: F401  (adds the `rio` accessor)
import shapely
import xarray as xr
from dask.base import tokenize
from numpy.typing import NDArray
from odc.geo.crs import CRS
from odc.geo.geobox import GeoBox, GeoboxTiles
from odc.geo.xr import xr_coords

from conservai_geo.errors import InputError

BLOCK = 1024
#: Some of a grid's blocks, by their row and column among the blocks.
BlockSet = frozenset[tuple[int, ...]]


def _use_own_proj_data() -> None:
    """Ignore PROJ_DATA and PROJ_LIB where they point to data that rasterio cannot use.

    PostGIS, OSGeo4W and ArcGIS set them for the whole machine, to another version's database.
    """
    names = [name for name in ("PROJ_DATA", "PROJ_LIB") if name in os.environ]
    if not names:
        return
    try:
        with rasterio.Env():
            rasterio.CRS.from_epsg(4326)
    except rasterio.errors.CRSError as error:
        own = rasterio.env.PROJDataFinder().search_wheel()
        if not own:
            raise InputError(
                f"The environment variable {names[0]} points to {os.environ[names[0]]}, which "
                "does not hold this installation's coordinate systems. Unset it, and run again."
            ) from error
        for name in names:
            del os.environ[name]
        rasterio.env.set_proj_data_search_path(own)


_use_own_proj_data()


def grid_of(layer: xr.DataArray | xr.Dataset) -> GeoBox:
    """Return the grid that a layer lies on."""
    return layer.odc.geobox


def no_data_value(layer: xr.DataArray) -> float | None:
    """Return the no-data value that was left in place when a layer's file was opened.

    xarray keeps attributes through arithmetic, but in ``cover == 41`` a 0 only means False.
    """
    value = layer.attrs.get("_FillValue", layer.attrs.get("nodata"))
    # As a Python number it is compared in the layer's own precision.
    return None if value is None or layer.dtype == bool else float(value)


def masked(layer: xr.DataArray) -> xr.DataArray:
    """Put NaN in place of a layer's `no_data_value`."""
    value = no_data_value(layer)
    return layer if value is None or np.isnan(value) else layer.where(layer != value)


def crs_of(grid: GeoBox) -> CRS:
    """Return the CRS of a grid that is known to have one."""
    assert grid.crs is not None
    return grid.crs


def utm_crs(longitude: float, latitude: float) -> pyproj.CRS:
    """Choose the UTM zone of a place.

    Parameters
    ----------
    longitude, latitude
        In degrees. The longitude may lie beyond 180.

    Returns
    -------
    pyproj.CRS
        The zone on WGS 84, north or south.

    Examples
    --------
    >>> utm_crs(15.0, 45.7).to_epsg(), utm_crs(181.0, -17.0).to_epsg()
    (32633, 32701)
    """
    return pyproj.CRS((32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6))


def as_layer(values: Any, grid: GeoBox, **attrs: Any) -> xr.DataArray:
    """Put a NumPy or dask array of the grid's shape on that grid."""
    layer = xr.DataArray(
        values, coords=_coordinates(grid, str(grid.crs)), dims=("y", "x"), attrs=attrs
    )
    layer.encoding["grid_mapping"] = "spatial_ref"
    return layer


def as_layers(
    values: Mapping[str, Any], grid: GeoBox, attrs: Mapping[str, Any] | None = None
) -> xr.Dataset:
    """Do `as_layer` for several arrays, with each one's attributes. Nothing has to be aligned."""
    variables = {
        name: xr.Variable(("y", "x"), own, attrs and attrs[name], {"grid_mapping": "spatial_ref"})
        for name, own in values.items()
    }
    return xr.Dataset(variables, _coordinates(grid, str(grid.crs)))


@lru_cache(16)
def _coordinates(grid: GeoBox, crs_as_written: str) -> xr.Coordinates:
    """Build a grid's coordinates once, as that takes longer than reading a small layer."""
    return xr.Dataset(coords=xr_coords(grid, dims=("y", "x"))).coords


def cell_size(grid: GeoBox) -> float:
    """Return the side of a square with a cell's area, in the grid's units."""
    return float(abs(grid.affine.determinant) ** 0.5)


def cell_centres(grid: GeoBox) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the x of each column's centre and the y of each row's, on a north-up grid."""
    y, x = grid.coordinates.values()
    return x.values, y.values


def blocks_of(grid: GeoBox) -> dict[tuple[int, ...], GeoBox]:
    """Return each block's grid, by its row and column among the blocks."""
    if max(grid.shape) <= BLOCK:
        return {(0, 0): grid}
    tiles: Any = GeoboxTiles(grid, (BLOCK, BLOCK))
    return {(i, j): tiles[i, j] for i, j in np.ndindex(tiles.shape.yx)}


def blocks_under(shape: Any, grid: GeoBox) -> BlockSet:
    """Return the blocks that a shapely shape, in the grid's CRS, reaches into."""
    blocks = blocks_of(grid)
    boxes = [block.extent.geom for block in blocks.values()]
    # A shape that only touches a block's edge holds none of its cells.
    within = shapely.buffer(boxes, -cell_size(grid) / 100, quad_segs=1)
    return frozenset(compress(blocks, shapely.intersects(shape, within)))


def lazy_cells(compute: Callable[[GeoBox], NDArray[Any]], grid: GeoBox) -> da.Array:
    """Build one lazy array from a function that takes a block's grid and returns (y, x)."""
    name = f"block-{tokenize(compute, grid.shape, grid.affine, str(grid.crs))}"
    tasks = {(name, *index): (compute, block) for index, block in blocks_of(grid).items()}
    chunks = da.core.normalize_chunks(BLOCK, grid.shape.yx)
    return da.Array(tasks, name, chunks, meta=np.empty((0, 0), np.float32))


def share_of(chosen: BlockSet, grid: GeoBox) -> float:
    """Return the share of a grid's cells that lie in some of its blocks."""
    blocks = blocks_of(grid)
    return sum(blocks[x].width * blocks[x].height for x in chosen) / (grid.width * grid.height)


def lazy_layers(
    compute: Callable[[GeoBox], NDArray[Any]], grid: GeoBox, names: Sequence[str]
) -> xr.Dataset:
    """Build lazy layers from a function that takes a block's grid and returns (layer, y, x)."""
    name = f"block-{tokenize(compute, grid.shape, grid.affine, str(grid.crs))}"
    tasks = {(name, 0, *index): (compute, block) for index, block in blocks_of(grid).items()}
    chunks = da.core.normalize_chunks((-1, BLOCK, BLOCK), (len(names), *grid.shape.yx))
    stack = da.Array(tasks, name, chunks, dtype=np.float32)
    return as_layers({label: stack[k] for k, label in enumerate(names)}, grid)


def thin(layers: xr.Dataset, most: int = 1_000_000) -> xr.Dataset:
    """Load a regular sample of about `most` cells, for statistics such as a median."""
    step = max(1, int(np.ceil((layers.sizes["y"] * layers.sizes["x"] / most) ** 0.5)))
    if step == 1:
        return layers.compute()
    sampled = layers.isel(y=slice(None, None, step), x=slice(None, None, step))
    # A strided view would keep its whole block alive.
    return sampled.map(_copy_blocks).compute()


def _copy_blocks(layer: xr.DataArray) -> xr.DataArray:
    return layer.copy(data=layer.data.map_blocks(np.copy)) if layer.chunks else layer
