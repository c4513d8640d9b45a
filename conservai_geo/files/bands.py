"""Finding a band in a raster file, and reading its cells with NaN for every kind of no data."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from conservai_geo.errors import InputError, suggest
from conservai_geo.files.archives import zip_members
from conservai_geo.files.crs import check_crs

# GDAL's own default is a twentieth of the machine's memory.
GDAL_CACHE_BYTES = 128 * 2**20
RASTER_SUFFIXES = {".tif", ".tiff", ".vrt", ".img", ".asc", ".nc", ".jp2", ".png", ".jpg"}
RASTER_SUFFIXES |= {".bil", ".bsq", ".bip", ".flt", ".rst", ".sdat", ".grd"}

#: Applied to a file's own cells. If it has `classes`, none of those is taken for a fill value.
Convert = Callable[[NDArray[Any]], NDArray[Any]]

# Programs write these for no data, often without saying so, and they are never a measurement.
_FILL_VALUES = (-9999, -9999.9, -9999.99, -99999, -999999, -32767, -32768, 1 - 2**31, -(2**31))
# Nor is anything this large, such as the extremes of float32 or NetCDF's default fill.
_HUGE = 1e19
_MOST_NAMED = 12
_REGULAR = "Save it as a GeoTIFF, or as NetCDF with evenly spaced dimensions (latitude, longitude)."


@dataclass(frozen=True)
class Band:
    """One band of a file. `dataset` is GDAL's name for it, which may lie within the file."""

    path: Path
    modified: int  # part of a dask task's name, so that a rewritten file is read again
    dataset: str
    index: int
    grid: GeoBox

    @contextmanager
    def opened(self) -> Iterator[Any]:
        try:
            with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), rasterio.open(self.dataset) as file:
                yield file
        except RasterioError as error:
            raise InputError(
                f"{self.path} cannot be read to its end ({error.__cause__ or error}). "
                "Copy or export it again."
            ) from error

    def read(
        self, file: Any, rows: slice, columns: slice, convert: Convert | None = None
    ) -> tuple[NDArray[Any], list[float]]:
        """Return a window, in its own units or converted, and the undeclared fill values in it."""
        window = Window.from_slices(rows, columns)
        cells = file.read(self.index, window=window)
        if cells.dtype.kind != "f":
            cells = cells.astype(np.float64)
        nodata, flags = file.nodatavals[self.index - 1], file.mask_flag_enums[self.index - 1]
        nan_is_nodata = nodata is not None and math.isnan(nodata)
        # GDAL heeds only one of a mask, a no-data value and an alpha band, and not every alpha.
        if MaskFlags.per_dataset in flags or (MaskFlags.nodata in flags and not nan_is_nodata):
            cells[file.read_masks(self.index, window=window) == 0] = np.nan
        if MaskFlags.per_dataset in flags and nodata is not None:
            cells[cells == nodata] = np.nan
        for alpha in _alpha_bands(file) - {self.index}:
            cells[~(file.read(alpha, window=window) > 0)] = np.nan

        scale, offset = file.scales[self.index - 1], file.offsets[self.index - 1]
        fills = []
        if np.fmin.reduce(cells, None) <= max(_FILL_VALUES) or np.fmax.reduce(cells, None) > _HUGE:
            # Where NaN is the no-data value, infinity is a barrier.
            cells[(abs(cells) > _HUGE) & ~((cells == np.inf) & nan_is_nodata)] = np.nan
            # Values that are packed with an offset use every integer.
            unlisted = set(() if offset else _FILL_VALUES) - set(getattr(convert, "classes", ()))
            is_fill = np.isin(cells, np.array([*unlisted], cells.dtype))
            fills, cells[is_fill] = np.unique(cells[is_fill]).tolist(), np.nan
        cells = cells if (scale, offset) == (1, 0) else cells * scale + offset
        return (convert(cells) if convert else cells), fills


def find_band(path: Path, band: int | str | None) -> Band:
    """Check that a file is a georeferenced raster, and find a band by its number or its name.

    The variables of a NetCDF file and the rasters in a zip count as bands. With `band` None, the
    file must have only one.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            datasets = zip_members(path, RASTER_SUFFIXES) or {"": str(path.resolve())}
            bands = [own for name, where in datasets.items() for own in _bands(where, name)]
            _, dataset, index, _ = _choose(bands, band, path)
            with rasterio.open(dataset) as file:
                grid = _grid(file, path)
                if file.dtypes[index - 1].startswith("complex"):
                    raise InputError(f"{path} holds complex numbers. Export their amplitude.")
    except (RasterioError, rasterio.errors.CRSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read as a raster. Save it as a GeoTIFF.") from error
    return Band(path.resolve(), path.stat().st_mtime_ns, dataset, index, grid)


def own_band(path: Path, grid: GeoBox) -> Band:
    """Return the first band of a file that a run wrote on a grid, without opening it."""
    return Band(path, path.stat().st_mtime_ns, str(path), 1, grid)


#: A band's name, dataset and index there, and whether it holds data, as an alpha band does not.
_Listed = tuple[str, str, int, bool]


def _bands(dataset: str, name: str, *, placed_only: bool = False) -> Iterator[_Listed]:
    with rasterio.open(dataset) as file:
        if placed_only and file.transform.is_identity:  # such as the bounds of a coordinate
            return
        for inner in () if file.count else sorted(file.subdatasets):
            yield from _bands(inner, inner.rpartition(":")[2].strip("/"), placed_only=True)
        alphas = _alpha_bands(file)
        for index, description in enumerate(file.descriptions, 1):
            own = file.tags(index).get("NETCDF_VARNAME") or name or description or ""
            yield own, dataset, index, index not in alphas


def _alpha_bands(file: Any) -> set[int]:
    kinds = file.colorinterp if file.count > 1 else ()
    return {index for index, kind in enumerate(kinds, 1) if kind == ColorInterp.alpha}


def _choose(bands: list[_Listed], band: int | str | None, path: Path) -> _Listed:
    if not bands:
        raise InputError(f"{path} holds no raster on a regular grid. {_REGULAR}")
    if isinstance(band, int):
        chosen = bands[band - 1 : band]
    else:
        chosen = [own for own in bands if (own[3] if band is None else own[0] == band)]
    if len(chosen) == 1:
        return chosen[0]
    names = {number: own[0] for number, own in enumerate(bands, 1) if own[0]}
    if isinstance(band, str) and not chosen:
        advice = suggest(band, names.values()) or "Give its number, counting from 1."
        raise InputError(f"{path} has no band named {band!r}. {advice}")
    named = [f"{number} is {name!r}" for number, name in names.items()]
    listed = f" ({', '.join(named[:_MOST_NAMED])})" if named else ""
    raise InputError(
        f"{path} has {len(bands)} band(s) or variable(s){listed}. Choose one of them with `band`, "
        "counting from 1."
    )


def _grid(file: Any, path: Path) -> GeoBox:
    crs = file.crs or _netcdf_degrees(file, path)
    if file.transform.is_identity or file.transform.is_degenerate:
        if crs or file.gcps[0]:
            raise InputError(
                f"{path} is not placed on a regular grid. Warp it to one, for example with "
                "Raster > Projections > Warp in QGIS."
            )
        crs = None
    check_crs(crs, file.bounds, path)
    return GeoBox(file.shape, file.transform, crs.to_wkt())


def _netcdf_degrees(file: Any, path: Path) -> Any:
    """Return WGS 84 for a NetCDF file on longitude and latitude, which need name no CRS."""
    if file.driver != "netCDF":
        return None
    units = {key: value for key, value in file.tags().items() if key.endswith("#units")}
    # CF allows degrees_east, degree_E, degreeE and the like.
    marked = [k.partition("#")[0] for k, v in units.items() if re.match("degrees?_?e", v.lower())]
    for name in (*marked, "lon", "longitude", "Lon", "Longitude", "LON", "LONGITUDE"):
        with suppress(RasterioError), rasterio.open(f'netcdf:"{path.resolve()}":{name}') as axis:
            first, _ = file.transform @ (0.5, 0.5)
            gaps = abs((axis.read(1) - first + 180) % 360 - 180)
            if axis.shape != (1, file.width) or gaps.min() > abs(file.transform.a) / 2:
                raise InputError(f"{path} does not have longitude along its rows. {_REGULAR}")
            return rasterio.CRS.from_epsg(4326)
    return None
