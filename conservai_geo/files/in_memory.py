"""Tables, shapes and layers that are given in place of a path.

Each is written to a temporary file, which the usual reader then reads. So it meets the same checks
as a file, gives the same result, and is hashed into the manifest. The file lasts as long as the
process, and its name says which argument it was.
"""

from __future__ import annotations

import re
import tempfile
import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import rasterio
import xarray as xr
from rasterio.windows import Window

from conservai_geo.errors import InputError
from conservai_geo.files.hashes import fingerprint
from conservai_geo.files.temporary import temporary_folder
from conservai_geo.files.vectors import with_positions
from conservai_geo.grid import BLOCK, grid_of, masked, no_data_value

TableSource: TypeAlias = str | PathLike[str] | pd.DataFrame
IN_MEMORY = pd.DataFrame, pd.Series, xr.DataArray, xr.Dataset


def as_path(value: Any, name: str, *, table: bool = False) -> Any:
    """Give a path for a table, shapes or a layer that is in memory.

    Parameters
    ----------
    value
        A `DataFrame` becomes a CSV file, a `GeoDataFrame` a vector file, and a `DataArray` a
        GeoTIFF. So does each one in a list. Anything else, such as a path or None, is returned.
    name
        What messages should call it: the argument's name.
    table
        Whether a table is needed. Points then become the columns ``latitude`` and ``longitude``,
        and a dict of tables a folder of them.

    Returns
    -------
    pathlib.Path
        A temporary file that is the same for the same content, or else `value`.

    Raises
    ------
    InputError
        If shapes or a layer have no CRS, or a layer is not on a regular grid.

    Examples
    --------
    >>> as_path(pd.DataFrame({"class": [41], "score": [0.5]}), "scores").read_text()
    'class,score\\n41,0.5\\n'
    """
    if isinstance(value, list | tuple) and any(isinstance(x, IN_MEMORY) for x in value):
        return [as_path(x, f"{name} {n}", table=table) for n, x in enumerate(value, 1)]
    if not (isinstance(value, IN_MEMORY) or (table and are_tables(value))):
        return value
    return temporary_file(value, file_name(name, value), table)


def temporary_file(value: Any, stem: str, table: bool) -> Path:
    with tempfile.TemporaryDirectory(dir=temporary_folder().name) as draft:
        written = _write(value, Path(draft, stem), table)
        digest, _ = fingerprint(written).values()
        kept = Path(temporary_folder().name, digest[:16], written.name).resolve()
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            written.rename(kept)
    return kept


def are_tables(value: Any) -> bool:
    """Say whether a value is a dict of tables, which stands for a folder of them."""
    tables = list(value.values()) if isinstance(value, Mapping) else []
    return bool(tables) and all(isinstance(table, pd.DataFrame) for table in tables)


def with_index(table: pd.DataFrame) -> pd.DataFrame:
    """Make an index of names, such as stations', a column. Row numbers are dropped."""
    is_named = any(table.index.names) or not pd.api.types.is_integer_dtype(table.index)
    return table.reset_index(drop=not is_named or table.columns.isin(table.index.names).any())


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """Turn into text the names and the columns that a vector file cannot hold."""
    own = getattr(table, "active_geometry_name", None)
    odd = [name for name in table.select_dtypes(["geometry", "timedelta"]) if name != own]
    texts = {name: pd.Series(table[name].to_numpy(object), table.index).map(str) for name in odd}
    return table.drop(columns=odd).join(pd.DataFrame(texts, table.index)).rename(columns=str)


def file_name(name: object, value: Any) -> str:
    plain = re.sub(r"[^\w .-]", "_", str(name))[-60:].lstrip(".")
    return f"{plain} ({type(value).__name__})"


def _write(value: Any, stem: Path, table: bool) -> Path:
    if isinstance(value, Mapping) and not isinstance(value, xr.Dataset):
        stem.mkdir()
        for name, frame in value.items():
            _write(frame, stem / file_name(name, frame), table)
        return stem
    if isinstance(value, xr.DataArray | xr.Dataset):
        if table:
            raise InputError(f"{stem.name} is a layer, and a table is needed. Give a DataFrame.")
        return _write_layer(value, Path(f"{stem}.tif"))
    if isinstance(value, pd.Series) and not isinstance(value, gpd.GeoSeries):
        value = value.rename(value.name or "value").rename_axis(value.index.name or "class")
    frame = with_index(value.to_frame() if isinstance(value, pd.Series) else value)
    if isinstance(frame, gpd.GeoDataFrame):
        if frame.active_geometry_name is None or frame.crs is None:
            raise InputError(f"{stem.name} has no shapes, or no CRS. State it with `set_crs`.")
        if not table:
            return _write_shapes(frame, Path(f"{stem}.fgb"))
        if not frame.geom_type.dropna().eq("Point").all():
            raise InputError(f"{stem.name} holds lines or polygons, and points are needed here.")
        frame = with_positions(frame)
    # A column of whole numbers with a gap has become floats, and station 3 is not "3.0".
    frame.convert_dtypes().to_csv(path := Path(f"{stem}.csv"), index=False, lineterminator="\n")
    return path


def _write_shapes(shapes: gpd.GeoDataFrame, path: Path) -> Path:
    """FlatGeobuf holds no date, so its hash repeats. With no index it keeps the rows' order."""
    options = {"geometry_type": "Unknown", "promote_to_multi": False, "SPATIAL_INDEX": "NO"}
    pyogrio.write_dataframe(storable(shapes), path, driver="FlatGeobuf", **options)
    return path


def _write_layer(given: xr.DataArray | xr.Dataset, path: Path) -> Path:
    with warnings.catch_warnings(action="ignore"):
        grid, dims = grid_of(given), given.odc.spatial_dims
    if grid is None or grid.crs is None or not _is_regular(given, dims):
        raise InputError(
            f"{path.stem} needs evenly spaced x and y coordinates, and a CRS. Open it with "
            "rioxarray, or state the CRS with `.rio.write_crs`."
        )
    bands = _bands(given, dims, path.stem)
    dtype = np.result_type(np.uint8, *(band.dtype for band in bands.values()))
    if dtype.kind not in "iuf":
        raise InputError(f"{path.stem} holds {dtype}, and numbers are needed.")
    fills = list(map(no_data_value, bands.values()))
    is_float = dtype.kind == "f" or len(set(fills)) > 1
    dtype = np.result_type(dtype, np.float32) if is_float else dtype
    layout = {"height": grid.height, "width": grid.width, "count": len(bands), "dtype": dtype}
    place = {"crs": grid.crs.wkt, "transform": grid.affine}
    packing = {"tiled": True, "interleave": "band", "nodata": np.nan if is_float else fills[0]}
    with rasterio.open(
        path, "w", "GTiff", BIGTIFF="IF_SAFER", **layout, **place, **packing
    ) as file:
        file.descriptions = list(bands)
        file.scales, file.offsets = zip(*map(_packing, bands.values()), strict=True)
        for index, band in enumerate(bands.values(), 1):
            band = masked(band) if is_float else band
            for top in range(0, grid.height, BLOCK):
                rows = band[top : top + BLOCK].to_numpy().astype(dtype)
                file.write(rows, index, window=Window(0, top, grid.width, len(rows)))
    return path


def _packing(band: xr.DataArray) -> tuple[float, float]:
    """Return the scale and offset still to be applied. Fractions have had theirs, by hand."""
    packing = band.attrs.get("scale_factor", 1), band.attrs.get("add_offset", 0)
    is_packed = packing != (1, 0) and band.dtype != bool and not (band % 1 > 0).any()
    return packing if is_packed else (1, 0)


def _is_regular(layer: xr.DataArray | xr.Dataset, dims: tuple[str, str]) -> bool:
    steps = (np.diff(layer[dim]) for dim in dims if layer.sizes[dim] > 1)
    return all(np.allclose(step, step[0], rtol=0.01, atol=0) for step in steps)


def _bands(
    given: xr.DataArray | xr.Dataset, dims: tuple[str, str], name: str
) -> dict[str, xr.DataArray]:
    """Return each map by the name that `band` finds it under."""
    bands = {}
    for label, layer in (given if isinstance(given, xr.Dataset) else {given.name: given}).items():
        if not set(dims) <= set(layer.dims):
            continue
        single = [dim for dim, size in layer.sizes.items() if size == 1 and dim not in dims]
        layer = layer.squeeze(single).transpose(..., *dims)
        if layer.ndim > 3 or (layer.ndim == 3 and isinstance(given, xr.Dataset)):
            raise InputError(f"{name} has the dimensions {dict(layer.sizes)}. Select one map.")
        if layer.ndim == 2:
            bands[str(label or "")] = layer
        else:
            bands |= {str(band[layer.dims[0]].values): band for band in layer}
    return bands
