"""The scenes of an area as a lazy (time, band, y, x) cube, for notebooks."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from functools import partial, reduce
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import shapely
import stackstac
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from odc.geo.geom import Geometry
from odc.geo.xr import xr_coords
from rasterio.windows import Window

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, suggest
from conservai_geo.grid import BLOCK, utm_crs
from conservai_geo.imagery.catalog.selection import select
from conservai_geo.imagery.composites.layers import ordered_passes
from conservai_geo.imagery.indices import BANDS, SCL, band_named
from conservai_geo.imagery.periods import as_period
from conservai_geo.imagery.read.bands import read_classes, read_counts
from conservai_geo.imagery.read.sampling import Sampler
from conservai_geo.imagery.scene import SCALE, Scene
from conservai_geo.imagery.sentinel2.clouds import CloudBuffer, is_ground


@checks_arguments
def open_cube(
    catalog: str | Path,
    area: Any,
    start: date | str,
    end: date | str,
    *,
    bands: Sequence[str] = ("B02", "B03", "B04", "B08"),
    resolution: float = 10,
    max_cloud: float = 80,
    cloud_buffer: float = 40,
    mask: bool = True,
) -> xr.DataArray:
    """Open the reflectance of an area as a lazy cube, with one time step for each pass.

    It uses the same scenes and the same radiometry as `composite`, so ``cube.median("time")``
    gives the bands that the indices are made from.

    Parameters
    ----------
    catalog
        A profile's name, a profile file, a static STAC catalog, or the address of a STAC API.
    area
        (west, south, east, north) in degrees, or a GeoDataFrame: the cube is then in the local
        UTM zone. Or a GeoBox or a layer, whose grid the cube takes.
    start, end
        The first and the last day, as dates or as ``"2024-06-01"``.
    bands
        Codes such as ``"B11"`` or common names such as ``"red"``.
    resolution
        Metres, unless `area` is already a grid.
    max_cloud
        The most cloud that a scene may have, in percent of the whole scene.
    cloud_buffer
        Metres round each cloud and cloud shadow that do not count as clear.
    mask
        With False, clouds stay in.

    Returns
    -------
    xarray.DataArray
        float32 reflectance, NaN where there is no clear observation. ``attrs["scenes"]`` lists
        the scenes' ids.

    Raises
    ------
    InputError
        If the area or a band is not valid, no scene fits, or a scene's offset cannot be found.
    ConnectionError
        If the catalog's server keeps failing.

    Examples
    --------
    One small scene of a forest stands in for a provider's catalog.

    >>> import tempfile
    >>> from odc.geo.xr import xr_zeros
    >>> from conservai_geo import imagery
    >>> grid = GeoBox.from_bbox((500_000, 5_100_000, 500_100, 5_100_100), 32633, resolution=10)
    >>> folder = tempfile.TemporaryDirectory()
    >>> for band, value in {"B04": 400, "B08": 3600, "SCL": 4}.items():
    ...     (xr_zeros(grid, "uint16") + value).rio.to_raster(f"{folder.name}/2024-06-02_{band}.tif")
    >>> catalog = imagery.build_catalog(folder.name)
    >>> cube = imagery.open_cube(catalog, grid, "2024-06-01", "2024-06-30", bands=["red", "nir"])
    >>> cube.shape, round(float(cube.sel(band="B08").mean()), 3)
    ((1, 2, 10, 10), 0.36)
    >>> folder.cleanup()
    """
    grid = _grid_for(area, resolution)
    codes = list(dict.fromkeys(map(_band_code, [bands] if isinstance(bands, str) else bands)))
    if not codes:
        raise InputError(f"Name at least one band. Choose from: {', '.join(BANDS)}.")
    scenes = select(catalog, grid, as_period(start, end), codes, max_cloud)
    buffer = CloudBuffer.on(grid, cloud_buffer if mask else 0)
    counts = _stack(scenes, codes, grid)
    classes = _stack(scenes, [SCL], grid.pad(buffer.margin))[:, 0].astype(np.uint8)
    groups = ordered_passes(scenes, grid)
    steps = []
    for group in groups:
        members = [scenes.index(scene) for scene in group]
        usable = (counts[members] != 0).all(axis=1)
        if mask:
            usable &= _clear(classes[members], buffer)
        steps.append(_first_valid(counts[members] * usable[:, None]))
    stack = da.stack(steps)
    times = [min(scene.time for scene in group).replace(tzinfo=None) for group in groups]
    cube = xr.DataArray(
        da.where(stack == 0, np.float32(np.nan), stack.astype(np.float32) * np.float32(SCALE)),
        dims=("time", "band", "y", "x"),
        coords={
            "time": np.array(times, "datetime64[ns]"),
            "band": codes,
            **xr_coords(grid, dims=("y", "x")),
        },
        attrs={"long_name": "surface reflectance", "scenes": [scene.id for scene in scenes]},
        name="reflectance",
    )
    cube.encoding["grid_mapping"] = "spatial_ref"
    return cube


class _Reader:
    """A stackstac reader that signs, retries and scales as the composite's reads do."""

    def __init__(self, scenes: Sequence[Scene], grid: GeoBox, *, url: str, **_: Any) -> None:
        number, self.band = url.split("/")
        self.scene, self.grid = scenes[int(number)], grid

    def read(self, window: Window, **_: Any) -> NDArray[np.uint16]:
        sampler = Sampler(self.grid[window.round_offsets().round_lengths().toslices()])
        if self.band == SCL:
            return read_classes(self.scene, sampler).astype(np.uint16)
        return read_counts(self.scene, self.band, sampler)

    def close(self) -> None:
        """Nothing stays open between reads."""


def _stack(scenes: Sequence[Scene], bands: Sequence[str], grid: GeoBox) -> da.Array:
    """Return (scene, band, y, x) counts.

    stackstac knows only north-up grids with an EPSG code, so it lays the cube out in cells, and
    the reader places them.
    """
    extent = {"proj:epsg": 3857, "proj:bbox": [0, 0, grid.width, grid.height]}
    items = [
        {
            "id": scene.id,
            "properties": {"datetime": f"{scene.time:%Y-%m-%dT%H:%M:%S.%f}Z"},
            "bbox": None,
            "assets": {band: {"href": f"{number}/{band}", **extent} for band in bands},
        }
        for number, scene in enumerate(scenes)
    ]
    return stackstac.stack(
        items,
        assets=list(bands),
        epsg=3857,
        resolution=1,
        bounds=(0, 0, grid.width, grid.height),
        chunksize=BLOCK,
        dtype=np.dtype(np.uint16),
        fill_value=np.uint16(0),
        rescale=False,
        sortby_date=False,
        xy_coords="center",
        properties=False,
        band_coords=False,
        reader=partial(_Reader, scenes, grid),
    ).data


def _first_valid(stack: da.Array) -> da.Array:
    return reduce(lambda first, other: da.where(first == 0, other, first), stack)


def _clear(classes: da.Array, buffer: CloudBuffer) -> da.Array:
    """Mark each scene's clear cells, given the classes of one pass with a margin round them."""
    margin = buffer.margin
    clear = _first_valid(classes).map_overlap(
        lambda padded: np.pad(buffer.clear(padded), margin), margin, boundary=0, dtype=bool
    )
    return buffer.inner(is_ground(classes) & clear).rechunk((1, BLOCK, BLOCK))


def _band_code(name: str) -> str:
    code = band_named(name)
    if code is None or code == SCL:
        choices = [*BANDS, *BANDS.values()]
        raise InputError(f"There is no reflectance band called {name!r}. {suggest(name, choices)}")
    return code


def _grid_for(area: Any, resolution: float) -> GeoBox:
    if isinstance(area, GeoBox):
        return area
    if isinstance(area, xr.DataArray | xr.Dataset):
        if area.odc.geobox is None or area.odc.geobox.crs is None:
            raise InputError("The area is a layer with no coordinates or no CRS. Give it both.")
        return area.odc.geobox
    bounds = area.to_crs(4326).total_bounds if hasattr(area, "total_bounds") else area
    try:
        west, south, east, north = map(float, bounds)
    except (TypeError, ValueError):
        west = south = east = north = np.nan
    if not (-90 <= south < north <= 90 and max(abs(west), abs(east)) <= 180 and west != east):
        raise InputError(
            "Give the area as (west, south, east, north) in degrees, a GeoDataFrame, a GeoBox or "
            "a layer."
        )
    if not 0 < resolution < np.inf:
        raise InputError(f"The resolution is {resolution}. Give metres, above 0.")
    east += 360 * (east < west)
    crs = utm_crs((west + east) / 2, (south + north) / 2).to_string()
    outline = Geometry(shapely.box(west, south, east, north).segmentize(0.05), 4326).to_crs(crs)
    return GeoBox.from_geopolygon(outline, resolution=resolution)
