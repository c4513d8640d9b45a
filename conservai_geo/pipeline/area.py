"""The study's grid, and the cells and zones that count."""

from __future__ import annotations

import math
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pyproj
import shapely
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError, suggest, warn
from conservai_geo.files.rasters import raster_grid
from conservai_geo.files.vectors import covered, read_shapes, repaired
from conservai_geo.grid import cell_size, crs_of, utm_crs
from conservai_geo.habitat.zones import WHOLE_AREA
from conservai_geo.study import sections
from conservai_geo.study.fields import VectorFile

_DEFAULT_RESOLUTION = 10.0
_MOST_CELLS = 10**10
_NAME_COLUMNS = ("name", "zone", "label", "nom", "nombre", "compartment")
_CODE_COLUMNS = ("code", "id")


@dataclass(frozen=True)
class Area:
    """`boundary` is what remains after exclusions. Shapes are in the grid's CRS."""

    grid: GeoBox
    boundary: gpd.GeoDataFrame
    zones: gpd.GeoDataFrame | None

    @property
    def inside(self) -> xr.DataArray:
        return covered(self.boundary.geometry, self.grid)


def read_area(section: sections.Area) -> Area:
    if section.boundary is not None:
        outline = read_shapes(section.boundary.path, section.boundary.layer, {2}).geometry
        grid = _grid_around(outline, section)
    else:
        grid = _grid_like(section) if section.like else _grid_around(_box(section), section)
        outline = gpd.GeoSeries([grid.extent.geom], crs=crs_of(grid).wkt)
    if grid.width * grid.height > _MOST_CELLS:
        raise InputError(
            f"[area]: it makes {grid.width:,} × {grid.height:,} cells of {cell_size(grid):g} m. "
            "Check the area, or choose a coarser resolution."
        )
    shape = repaired(outline.to_crs(crs_of(grid).wkt)).union_all()
    if section.exclude is not None:
        shape = shape.difference(shapes_on(section.exclude, grid, {2}).union_all())
    if shape.area < cell_size(grid) ** 2:
        raise InputError(
            "[area]: less than one cell of it is left. Check the boundary and what `exclude` "
            "removes, or choose a finer resolution."
        )
    boundary = gpd.GeoDataFrame(geometry=[shape], crs=crs_of(grid).wkt)
    return Area(grid, boundary, _zones(section.zones, grid) if section.zones else None)


def shapes_on(file: VectorFile, grid: GeoBox, dimensions: set[int]) -> gpd.GeoDataFrame:
    """Read shapes into the grid's CRS. At least one must reach the grid."""
    shapes = read_shapes(file.path, file.layer, dimensions).to_crs(crs_of(grid).wkt)
    shapes = shapes[np.isfinite(shapes.bounds).all(axis=1)]
    if not shapes.intersects(grid.extent.geom).any():
        raise InputError(
            f"{file.path}: none of its shapes lies in the study area. Check its coordinate system."
        )
    return shapes.set_geometry(repaired(shapes.geometry))


def names_of(shapes: gpd.GeoDataFrame, file: VectorFile) -> list[str]:
    """Name each shape from the chosen column, or from the likeliest one, or by its number."""
    columns = [column for column in shapes.columns if column != shapes.geometry.name]
    if file.names is not None and file.names not in columns:
        raise InputError(
            f"{file.path} has no column {file.names!r}. {suggest(file.names, columns)}"
        )
    by_lower_case = {column.lower(): column for column in columns}
    likely = [by_lower_case[name] for name in _NAME_COLUMNS if name in by_lower_case]
    likely += [column for column in columns if "name" in column.lower()]
    others = [by_lower_case[name] for name in _CODE_COLUMNS if name in by_lower_case]
    others += [column for column in columns if shapes[column].map(type).eq(str).all()]
    # One value throughout, like the zeros in ArcGIS's `Id`, would merge every shape.
    likely += [c for c in others if len(shapes) == 1 or shapes[c].astype(str).nunique() > 1]
    column = file.names or next((c for c in likely if shapes[c].notna().any()), None)
    if column is None:
        return [str(index + 1) for index in shapes.index]
    names = shapes[column].convert_dtypes().astype("string").fillna("").str.strip()
    return [name or f"unnamed {index + 1}" for index, name in names.items()]


def _zones(file: VectorFile, grid: GeoBox) -> gpd.GeoDataFrame:
    shapes = shapes_on(file, grid, {2})
    names = [f"{name} (zone)" if name == WHOLE_AREA else name for name in names_of(shapes, file)]
    zones = gpd.GeoDataFrame({"zone": names}, geometry=shapes.geometry.array)
    return zones.dissolve("zone", as_index=False, sort=False)[["zone", "geometry"]]


def _box(section: sections.Area) -> gpd.GeoSeries:
    assert section.bbox is not None
    west, south, east, north = section.bbox
    box = shapely.box(west, south, east + 360 * (east < west), north)
    return gpd.GeoSeries([box.segmentize(box.length / 200)], crs=4326)


def _grid_like(section: sections.Area) -> GeoBox:
    assert section.like is not None
    own = raster_grid(section.like)
    extent = gpd.GeoSeries([own.extent.geom], crs=crs_of(own).wkt)
    extent = extent.segmentize(extent.length.iloc[0] / 200 if crs_of(own).projected else 0.01)
    north_up = own.affine.is_rectilinear and own.affine.a > 0 > own.affine.e
    problem = _crs_problem(extent.crs, extent) or (None if north_up else "is not north-up")
    if problem is None and section.crs is None:
        if section.resolution is None:
            return own
        return cover(own, section.resolution)
    area = extent.to_crs(_local_utm(extent)).area.iloc[0]
    native = float(f"{math.sqrt(area / (own.width * own.height)):.2g}")
    grid = _grid_around(extent, section, native)
    if section.crs is None:
        warn(
            f"The grid of {section.like.name} {problem}, so the study covers its extent with "
            f"{cell_size(grid):g} m cells in {crs_of(grid).proj.name}."
        )
    return grid


def cover(grid: GeoBox, resolution: float) -> GeoBox:
    """Return the grid of another resolution that has the same top left and covers this one."""
    if math.isclose(resolution, cell_size(grid), rel_tol=1e-3):
        return grid
    height, width = (
        math.ceil(side / resolution - 1e-6)
        for side in (grid.boundingbox.span_y, grid.boundingbox.span_x)
    )
    affine = Affine(resolution, 0, grid.affine.c, 0, -resolution, grid.affine.f)
    return GeoBox((height, width), affine, grid.crs)


def _grid_around(
    outline: gpd.GeoSeries, section: sections.Area, resolution: float = _DEFAULT_RESOLUTION
) -> GeoBox:
    try:
        crs = _local_utm(outline) if section.crs is None else pyproj.CRS(section.crs).to_2d()
    except pyproj.exceptions.CRSError:
        raise InputError(
            f'[area] crs: {section.crs!r} is not known. Give a code such as "EPSG:32633".'
        ) from None
    bounds = outline.to_crs(crs).total_bounds
    if problem := _crs_problem(crs, outline) or (
        not np.isfinite(bounds).all() and "cannot span it"
    ):
        raise InputError(
            f"[area] crs: {crs.name} {problem}. Set crs to a projection in metres that suits the "
            "area, or leave it out for the local UTM zone."
        )
    return GeoBox.from_bbox(tuple(bounds), crs, resolution=section.resolution or resolution)


def _centre(outline: gpd.GeoSeries) -> tuple[float, float]:
    longitude, latitude = outline.to_crs(4326).get_coordinates().to_numpy().T
    # Measured from one vertex, so that an area across 180° is not centred on Greenwich.
    east = (longitude - longitude[0] + 180) % 360 - 180
    middle = longitude[0] + (east.min() + east.max()) / 2
    return (middle + 180) % 360 - 180, (latitude.min() + latitude.max()) / 2


def _local_utm(outline: gpd.GeoSeries) -> pyproj.CRS:
    return utm_crs(*_centre(outline))


def _crs_problem(crs: pyproj.CRS, outline: gpd.GeoSeries) -> str | None:
    """Say why distances and hectares could not be read off a grid in this CRS."""
    if not crs.is_projected or crs.axis_info[0].unit_conversion_factor != 1:
        return "is not in metres"
    stretch = pyproj.Proj(crs).get_factors(*_centre(outline)).areal_scale
    return None if abs(stretch - 1) < 0.03 else f"makes areas there {stretch:.2f} times their size"
