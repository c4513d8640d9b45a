"""Reading vector files, and burning their shapes into a grid."""

from __future__ import annotations

import warnings
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj.exceptions import ProjError
from rasterio.features import rasterize

from conservai_geo.errors import InputError, note, suggest, warn
from conservai_geo.files.archives import zip_members
from conservai_geo.files.crs import check_crs, joined_across_180, parts_of, repaired
from conservai_geo.files.text import decode
from conservai_geo.grid import lazy_layers

_DIMENSION_NAMES = ("points", "lines", "polygons")
VECTOR_SUFFIXES = {".shp", ".gpkg", ".geojson", ".kml", ".gdb", ".fgb", ".gml", ".gpx", ".tab"}
_UNREADABLE = DataSourceError, DataLayerError, shapely.errors.GEOSException, ProjError
# Each byte is one letter in this encoding, so text that is read in it keeps the file's bytes.
_BYTES = "ISO-8859-1"


def read_shapes(path: Path, layer: str | None, dimensions: set[int]) -> gpd.GeoDataFrame:
    """Read a layer's points (0), lines (1) or polygons (2), as allowed, and warn of any others.

    The shapes are valid, and in the file's own CRS. The index counts its features from 0.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # GDAL's remarks on measures and field types
            shapes = _read(*_choose_layer(path, layer, dimensions))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} holds text that is not UTF-8. Save it as UTF-8.") from error
    except _UNREADABLE as error:
        if "!" in str(path):  # pyogrio takes it for the end of an archive's name
            raise InputError(f"{path} cannot be read with a ! in its path. Rename it.") from error
        raise InputError(
            f"{path} cannot be read as a vector file. Save it as a GeoPackage; a shapefile needs "
            "its .shx, .dbf and .prj beside it."
        ) from error
    check_crs(shapes.crs, shapes.total_bounds, path)
    shapes = shapes.set_geometry(repaired(joined_across_180(shapes.geometry)))
    blank = shapely.is_missing(shapes.geometry.array) | shapes.is_empty
    if blank.all():
        raise InputError(f"{path} holds no shapes. Draw or export them again.")
    if blank.any():
        warn(f"{path.name}: {blank.sum()} feature(s) have no shape, and were left out.")
    return _of_dimensions(shapes[~blank], dimensions, path)


def _of_dimensions(shapes: gpd.GeoDataFrame, dimensions: set[int], path: Path) -> gpd.GeoDataFrame:
    kept = shapes.geometry.to_numpy().copy()
    for index in np.flatnonzero(shapes.geom_type == "GeometryCollection"):
        kept[index] = parts_of(kept[index], dimensions)
    wrong = ~np.isin(shapely.get_dimensions(kept), list(dimensions)) | shapely.is_empty(kept)
    if wrong.any():
        needed = " or ".join(_DIMENSION_NAMES[d] for d in sorted(dimensions))
        first = f"feature {shapes.index[wrong][0] + 1}"
        kind = shapes.geom_type[wrong].iloc[0]
        if wrong.all():
            raise InputError(
                f"{path}, {first}: it is a {kind}, but {needed} are needed here. "
                f"Give a layer of {needed}."
            )
        warn(
            f"{path.name}: {wrong.sum()} feature(s) were left out, since {needed} are needed here. "
            f"The first is {first}, a {kind}."
        )
    return shapes.set_geometry(gpd.GeoSeries(kept, shapes.index, shapes.crs))[~wrong]


def _choose_layer(path: Path, layer: str | None, dimensions: set[int]) -> tuple[str, str]:
    """Return GDAL's name for the dataset, which may lie in a zip, and the layer's name in it."""
    found = [
        (member, dataset, name)
        for member, dataset in (zip_members(path, VECTOR_SUFFIXES) or {"": str(path)}).items()
        for name, geometry in pyogrio.list_layers(dataset)
        if geometry is not None
    ]
    counts = Counter(name for *_, name in found)
    layers = {
        name if counts[name] == 1 or not member else member: (dataset, name)
        for member, dataset, name in found
    }
    if not layers:
        raise InputError(f"{path} holds no shapes. Give a GeoPackage, shapefile, GeoJSON or KML.")
    if layer is not None and layer not in layers:
        raise InputError(f"{path} has no layer {layer!r}. {suggest(layer, layers)}")
    if layer is None and len(layers) > 1:
        fitting = [name for name, own in layers.items() if _holds(*own, dimensions)]
        if len(fitting) != 1:
            raise InputError(
                f"{path} holds several layers: {', '.join(layers)}. Choose one, as in "
                f'{{path = "{path.name}", layer = "{next(iter(fitting or layers))}"}}.'
            )
        layer = fitting[0]
        note(f"{path.name}: the layer {layer!r} is used, as no other has shapes of the right kind.")
    return layers[layer or next(iter(layers))]


def _holds(dataset: str, layer: str, dimensions: set[int]) -> bool:
    sample = pyogrio.read_dataframe(dataset, layer, columns=[], max_features=1000, on_invalid="fix")
    parts = shapely.get_parts(sample.geometry.to_numpy())
    return bool(np.isin(shapely.get_dimensions(parts), list(dimensions)).any())


def _read(dataset: str, layer: str) -> gpd.GeoDataFrame:
    read = partial(pyogrio.read_dataframe, dataset, layer, force_2d=True, on_invalid="fix")
    if Path(dataset).suffix.lower() not in (".shp", ".dbf", ".shz"):
        return read()
    # A shapefile's .cpg is often absent or wrong, and is believed only for text that is not UTF-8.
    shapes = read(encoding=_BYTES)
    columns = shapes.select_dtypes(["object", "string"])
    texts = {*shapes.columns, *(text for name in columns for text in columns[name])}
    raw = {text: text.encode(_BYTES) for text in texts if isinstance(text, str)}
    if "".join(raw).isascii():
        return shapes
    # A field of fixed width may cut its last letter short.
    decoded = {text: own.decode(errors="replace").rstrip("\ufffd") for text, own in raw.items()}
    joined = "".join(decoded.values())
    if "\ufffd" in joined or joined.isascii():
        with suppress(UnicodeDecodeError):
            declared = read()
            if not declared.equals(shapes):
                return declared
        decoded = {text: decode(own, dataset) for text, own in raw.items()}
        note(
            f"{Path(dataset).name}: its text is read as Western European. If names look wrong, "
            "give their code page in its .cpg file, such as 1251."
        )
    shapes = shapes.assign(**{name: columns[name].map(decoded) for name in columns})
    return shapes.rename(columns=decoded)


def with_positions(shapes: gpd.GeoDataFrame, decimals: int | None = None) -> pd.DataFrame:
    """Replace each shape with a latitude and longitude within it."""
    points = shapes.representative_point().to_crs(4326)
    degrees = pd.DataFrame({"latitude": points.y, "longitude": points.x})
    table = pd.DataFrame(shapes.drop(columns=shapes.geometry.name))
    return table.assign(**degrees if decimals is None else degrees.round(decimals))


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
