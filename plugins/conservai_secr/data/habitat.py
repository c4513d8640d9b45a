"""Making a mask from a buffer, a file of cells, polygons or a raster."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pyproj import CRS
from scipy.spatial import KDTree

from conservai_geo import InputError, note, warn
from conservai_geo.plugin.tools import TableSource, as_path, checks_arguments
from conservai_geo.tables import Rows, read_rows
from conservai_secr.data import row_names
from conservai_secr.data.captures import Captures, require_recaptures
from conservai_secr.data.coordinates import DEGREES, Points, move
from conservai_secr.data.mask import MOST_CELLS, Habitat, Mask, buffered, default_spacing
from conservai_secr.data.traps import MASK_SHEETS, POSITION_NAMES

_POLYGONS = {".gpkg", ".shp", ".geojson", ".json", ".kml", ".fgb", ".zip"}
_RASTERS = {".tif", ".tiff", ".asc", ".img", ".vrt"}
# Without a buffer, a map is cut at this many rough sigmas. The fit checks that this was enough.
_SIGMAS = 8
_LARGEST = 10_000_000
_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true"), True)
_FLAGS |= dict.fromkeys(("0", "0.0", "0,0", "false"), False)


@checks_arguments
def make_mask(
    captures: Captures,
    path: TableSource | xr.DataArray | None = None,
    *,
    buffer: float | None = None,
    spacing: float | None = None,
    cell_area: float | None = None,
    covariates: Sequence[str] = (),
) -> Mask:
    """Make the mask for some captures, from a buffer, a file, or both.

    Parameters
    ----------
    captures
        They give the detectors and the coordinate system.
    path
        A table of cell centres (x, y, and optionally HABITAT as 0 or 1), a file of polygons, or a
        raster in which values above 0 are habitat.
    buffer
        Keep what lies within this many metres of a detector. About four times σ is enough.
    spacing
        The side of a cell in metres. Not for a table, which has its own cells.
    cell_area
        Hectares in each cell of a table. By default, it is found from the cells' spacing.
    covariates
        Columns of a table that log density is linear in.

    Returns
    -------
    Mask

    Raises
    ------
    InputError
        If there are no recaptures, the file cannot be read, or no habitat lies near the detectors.

    Examples
    --------
    >>> from conservai_secr import simulate
    >>> grid = [(x, y) for x in range(0, 400, 100) for y in range(0, 400, 100)]
    >>> captures = simulate(grid, "proximity", density_km2=50, sigma_m=60, g0=0.3, occasions=5)
    >>> make_mask(captures, buffer=250, spacing=50).cell_km2
    0.0025
    """
    require_recaptures(captures)
    for name, value in {"buffer": buffer, "spacing": spacing, "cell area": cell_area}.items():
        if value is not None and not 0 < value < _LARGEST:
            raise InputError(f"The {name} must be above 0 and below {_LARGEST:,}, not {value}.")
    if path is None and buffer is None:
        raise InputError(
            "Give a buffer or a mask, to say where animals may live. A buffer of "
            f"{float(f'{5 * captures.rough_sigma():.2g}'):.0f} m may suit {captures.name}."
        )
    path = None if path is None else Path(as_path(path, "mask"))
    if path is not None and path.suffix.lower() not in _POLYGONS | _RASTERS:
        if spacing is not None:
            raise InputError(f"{path.name} has its own cells. Leave the spacing out.")
        mask = _from_table(captures, path, buffer, cell_area, covariates)
    elif cell_area is not None or covariates:
        raise InputError(
            "A cell area or a covariate needs a mask that is a table of cells. Give one, or "
            "leave them out. The size of other masks' cells is set by their spacing."
        )
    else:
        buffer = buffer or _SIGMAS * captures.rough_sigma()
        spacing = spacing or default_spacing(captures, buffer)
        habitat = None if path is None else _from_map(path, captures)
        mask = buffered(captures.xy, buffer, spacing, habitat)
    _check_place(mask.xy, captures, path.name if path else "The mask")
    return mask


def has_own_crs(path: Path) -> bool:
    """Read a mask's file, and say whether placing it may need the detectors' coordinate system."""
    if path.suffix.lower() in _POLYGONS | _RASTERS:
        return _read_map(path)[0] is not None
    return _may_be_degrees(_read_cells(path, {})[2])


def _check_place(xy: Points, captures: Captures, name: str) -> None:
    if len(xy) > MOST_CELLS:
        raise InputError(
            f"{name} has {len(xy):,} cells, and at most {MOST_CELLS:,} are fitted. Use larger "
            "cells or a smaller buffer."
        )
    usable = len(xy) > 1 and np.isfinite(xy).all()
    gaps = KDTree(xy).query(captures.xy[captures.trap])[0] if usable else np.array([math.inf])
    if np.median(gaps) > 4 * captures.rough_sigma():
        raise InputError(
            f"{name} has no habitat near the detectors. Check that both use the same coordinate "
            "system and units, with x before y, and that cells are smaller than the buffer."
        )
    if (far := gaps > 4 * captures.rough_sigma()).any():
        warn(
            f"{name} has no habitat near {far.sum()} detection(s), such as at detector "
            f"{captures.detectors[captures.trap[gaps.argmax()]]}. They will stretch sigma: "
            "extend the mask, or correct the detector's position."
        )


def _from_table(
    captures: Captures,
    path: Path,
    buffer: float | None,
    cell_area: float | None,
    covariates: Sequence[str],
) -> Mask:
    named = {f"covariate {name}": [name] for name in covariates}
    table, at, given = _read_cells(path, named)
    keep = np.zeros(len(given), bool)
    keep[np.unique(given, axis=0, return_index=True)[1]] = True
    if not keep.all():
        warn(f"{table.name}: {(~keep).sum()} line(s) repeat a cell, and count once.")
    in_degrees = _may_be_degrees(given) and abs(captures.xy).max(axis=1).min() > 10_000
    given = given if in_degrees else given * captures.metres_per_unit
    xy = move(given, DEGREES if in_degrees else captures.given_crs, captures.crs)
    measured = _cell_m2(xy[keep]) / 1e4 if np.isfinite(xy).all() else math.nan
    column = table.columns.get("habitat")
    if column is not None and column not in map(table.columns.get, named):
        flags = [_FLAGS.get("".join(row.cells[column:][:1]).lower()) for row in table.rows]
        if None not in flags:
            keep &= np.array(flags)
        else:
            warn(f"{table.name}: its habitat column is not all 0 or 1, so every cell was kept.")
    if buffer is not None and math.isfinite(measured):
        keep &= KDTree(captures.xy).query(xy)[0] <= buffer
    _check_place(xy[keep], captures, table.name)
    rows = [row for row, kept in zip(table.rows, keep, strict=True) if kept]
    values = {}
    for name in covariates:
        if (column := table.columns.get(f"covariate {name}")) is None:
            raise InputError(
                f"{table.name} has no column {name!r}. Its header is: {', '.join(table.header)}."
            )
        values[name] = np.array([table.number(row, column, name) for row in rows])
    _name_unused(table, {*at.values(), *table.columns.values()})
    hectares = _settle_area(table.name, measured, cell_area)
    return Mask(xy[keep], hectares / 100).with_covariates(values)


def _read_cells(path: Path, named: dict[str, list[str]]) -> tuple[Rows, dict[str, int], Points]:
    """Return a table of cells, the positions of its x and y, and their values."""
    columns = {**POSITION_NAMES, "habitat": ["habitat"], **named}
    table = _without_row_names(read_rows(path, columns, sheets=MASK_SHEETS))
    at = table.columns if table.columns.keys() >= {"x", "y"} else {"x": 0, "y": 1}
    xy = [[table.number(row, at[k], f"{k} coordinate") for k in "xy"] for row in table.rows]
    return table, at, np.array(xy)


def _may_be_degrees(xy: Points) -> bool:
    return bool((abs(xy) <= [360, 90]).all())


def _name_unused(table: Rows, used: set[int]) -> None:
    if table.other_sheets:
        note(f"The mask is {table.name}, and not the sheets {', '.join(table.other_sheets)}.")
    if names := [name for i, name in enumerate(table.header) if name and i not in used]:
        note(f"{table.name}: the columns {', '.join(names)} were not used.")


def _without_row_names(table: Rows) -> Rows:
    """Drop the first column if R wrote it: unheaded, or counting up in a file with no header."""
    table = row_names.without_given_heading(table)
    first, width = row_names.column(table, 0), len(table.rows[0].cells)
    if table.header[:1] == [""] and width > 2:
        return row_names.without_first_column(table)
    counted = width > 2 and all(map(str.isdecimal, first)) and len(set(first)) == len(first)
    if width == len(table.header) + 1 if table.header else counted:
        return row_names.without_first_cells(table)
    return table


def _cell_m2(xy: Points) -> float:
    """Return the area between a cell's two shortest steps that are not in line, if cells agree."""
    if len(xy) < 9:
        return math.nan
    steps = xy[KDTree(xy).query(xy, k=9)[1][:, 1:]] - xy[:, None]
    spans = abs(steps[:, :1, 0] * steps[..., 1] - steps[:, :1, 1] * steps[..., 0])
    across = spans > 0.5 * (steps[:, :1] ** 2).sum(axis=2)
    areas = spans[np.arange(len(xy)), across.argmax(axis=1)]
    alike = abs(areas - np.median(areas)) < 0.05 * np.median(areas)
    return float(areas[alike].mean()) if alike.mean() > 0.5 else math.nan


def _settle_area(name: str, measured: float, stated: float | None) -> float:
    if stated is None and math.isnan(measured):
        raise InputError(
            f"{name}: the cells are not on a regular grid, so their area is unknown. Give it in "
            "hectares with --cell-area (`cell_area` in a study)."
        )
    if stated is not None and abs(stated / measured - 1) > 0.05:
        warn(
            f"{name}: the cell area was given as {stated:g} ha, but the cells' spacing gives "
            f"{measured:.4g} ha. Density scales with it, so check that it is in hectares."
        )
    return measured if stated is None else stated


def _read_map(path: Path) -> tuple[CRS | None, Habitat]:
    return (_polygons if path.suffix.lower() in _POLYGONS else _raster)(path)


def _from_map(path: Path, captures: Captures) -> Habitat:
    crs, habitat = _read_map(path)
    if captures.crs is None and crs is not None and crs.is_geographic:
        raise InputError(
            f"{path.name} is in degrees, and the detectors' coordinate system is unknown. Give it "
            "with --crs (`crs` in a study)."
        )
    return lambda xy: habitat(move(xy, captures.crs, crs))


def _polygons(path: Path) -> tuple[CRS | None, Habitat]:
    import geopandas as gpd
    import shapely
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        shapes = gpd.read_file(path, force_2d=True)
    except (DataSourceError, DataLayerError) as error:
        raise InputError(f"{path} cannot be read as polygons. Save it as a GeoPackage.") from error
    geometry = np.asarray(getattr(shapes, "geometry", []), object)
    polygons = geometry[shapely.get_dimensions(geometry) == 2]
    if not len(polygons):
        raise InputError(f"{path} holds no polygons. Give the habitat's outline as polygons.")
    area = shapely.union_all(shapely.make_valid(polygons))
    return shapes.crs, lambda xy: shapely.intersects_xy(area, *xy.T)


def _raster(path: Path) -> tuple[CRS | None, Habitat]:
    import rasterio
    from affine import TransformNotInvertibleError
    from rasterio.errors import CRSError, RasterioError
    from rasterio.windows import Window

    @contextmanager
    def opened() -> Iterator[Any]:
        try:
            with rasterio.open(path) as source:
                yield source
        except (RasterioError, CRSError, TransformNotInvertibleError) as error:
            raise InputError(f"{path} cannot be read as a raster. Save it as a GeoTIFF.") from error

    def habitat(xy: Points) -> np.ndarray:
        with opened() as source:
            columns, rows = np.floor(~source.transform @ tuple(np.nan_to_num(xy).T))
            inside = (rows >= 0) & (rows < source.height) & (columns >= 0)
            inside &= columns < source.width
            if inside.any():
                r, c = rows[inside].astype(int), columns[inside].astype(int)
                window = Window(c.min(), r.min(), np.ptp(c) + 1, np.ptp(r) + 1)
                cells = source.read(1, window=window, masked=True).filled(0)
                inside[inside] = cells[r - r.min(), c - c.min()] > 0
        return inside

    with opened() as source:
        return (CRS(source.crs.to_wkt()) if source.crs else None), habitat
