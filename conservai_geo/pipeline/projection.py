"""Choosing a grid whose cells have their stated size, and are square, all over the study area."""

from __future__ import annotations

import math

import geopandas as gpd
import numpy as np
import pyproj
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from pyproj.crs.coordinate_operation import LambertAzimuthalEqualAreaConversion

from conservai_geo.errors import InputError, note, warn
from conservai_geo.files.crs import Points, densified, distortion
from conservai_geo.files.rasters import raster_grid
from conservai_geo.files.vectors import read_shapes
from conservai_geo.grid import cell_size, crs_of, utm_crs
from conservai_geo.study import sections

_DEFAULT_RESOLUTION = 10.0
_MOST_AREA_ERROR = 0.03
# A cell's length over its width on the ground: 3% more one way, and 3% less the other.
_MOST_ELONGATION = 1.06
# An equal-area projection passes this about 7,000 km from its centre.
_ELONGATION_OF_A_CONTINENT = 1.4
_MOST_PLACES = 2000


def choose_grid(section: sections.Area) -> tuple[GeoBox, gpd.GeoSeries]:
    """Return a study's grid, and its outline in any CRS."""
    if section.like is not None:
        return _grid_like(section)
    if section.boundary is not None:
        outline = read_shapes(section.boundary.path, section.boundary.layer, {2}).geometry
        return _grid_around(outline, section, section.boundary.path), outline
    assert section.bbox is not None
    west, south, east, north = section.bbox
    box = shapely.box(west, south, east - 360 * math.floor((east - west) / 360), north)
    grid = _grid_around(gpd.GeoSeries([box.segmentize(box.length / 200)], crs=4326), section, "it")
    return grid, _extent(grid)


def cover(grid: GeoBox, resolution: float) -> GeoBox:
    """Return the grid of another resolution that has the same top left and covers this one."""
    is_square = math.isclose(grid.affine.a, -grid.affine.e, rel_tol=_MOST_ELONGATION - 1)
    if is_square and math.isclose(resolution, cell_size(grid), rel_tol=1e-3):
        return grid
    height, width = (
        math.ceil(side / resolution - 1e-6)
        for side in (grid.boundingbox.span_y, grid.boundingbox.span_x)
    )
    affine = Affine(resolution, 0, grid.affine.c, 0, -resolution, grid.affine.f)
    return GeoBox((height, width), affine, grid.crs)


def _extent(grid: GeoBox) -> gpd.GeoSeries:
    return gpd.GeoSeries([grid.extent.geom], crs=crs_of(grid).wkt)


def _grid_like(section: sections.Area) -> tuple[GeoBox, gpd.GeoSeries]:
    assert section.like is not None
    own = raster_grid(section.like)
    extent = _extent(own)
    places = _places(extent, section.like)
    problem: str | None = "is not north-up"
    if own.affine.is_rectilinear and own.affine.a > 0 > own.affine.e:
        cell_shape = 1 if section.resolution else -own.affine.a / own.affine.e
        problem = _area_problem(extent.crs, places) or _shape_problem(
            extent.crs, places, cell_shape
        )
    if problem is None and section.crs is None:
        grid = cover(own, section.resolution) if section.resolution else own
        return grid, _extent(grid)
    area = densified(extent).to_crs(_equal_area(places)).area.iloc[0]
    native = float(f"{math.sqrt(area / (own.width * own.height)):.2g}")
    grid = _grid_around(extent, section, section.like, native)
    if section.crs is None:
        warn(
            f"The grid of {section.like.name} {problem}, so the study covers its extent with "
            f"{cell_size(grid):g} m cells in {crs_of(grid).proj.name}."
        )
    return grid, extent


def _grid_around(
    outline: gpd.GeoSeries,
    section: sections.Area,
    origin: object,
    resolution: float = _DEFAULT_RESOLUTION,
) -> GeoBox:
    places = _places(outline, origin)
    crs = _local_crs(places) if section.crs is None else _chosen_crs(section.crs, places)
    if problem := _shape_problem(crs, places):
        warn(
            f"[area]: a grid in {crs.name} {problem}, so distances and connectivity depend on "
            "direction. Hectares are right. Choose another crs, or a smaller area."
        )
    bounds = densified(outline).to_crs(crs).total_bounds
    return GeoBox.from_bbox(tuple(bounds), crs, resolution=section.resolution or resolution)


def _local_crs(places: Points) -> pyproj.CRS:
    crs = utm_crs(*_centre(places))
    if _area_problem(crs, places):
        crs = _equal_area(places)
        note(f"The area is too wide for one UTM zone, so its grid is in {crs.name}.")
    return crs


def _chosen_crs(code: str | int, places: Points) -> pyproj.CRS:
    try:
        crs = pyproj.CRS(code).to_2d()
        problem = _area_problem(crs, places)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f'[area] crs: {code!r} is not known. Give a code such as "EPSG:32633".'
        ) from None
    if problem:
        raise InputError(
            f"[area] crs: {crs.name} {problem}. Set crs to a projection in metres that suits the "
            "area, or leave it out for the local UTM zone."
        )
    return crs


def _places(outline: gpd.GeoSeries, origin: object) -> Points:
    """Return longitudes and latitudes along an outline, and within each of its parts."""
    rim = densified(outline).to_crs(4326).get_coordinates().to_numpy()
    inner = outline.explode().representative_point().to_crs(4326).get_coordinates().to_numpy()
    if np.isfinite(rim).all():
        # Measured from one vertex, so that an area across 180° is not centred on Greenwich.
        for points in (inner, rim):
            points[:, 0] -= 360 * np.round((points[:, 0] - rim[0, 0]) / 360)
        extremes = rim[[*rim.argmin(axis=0), *rim.argmax(axis=0)]]
        x, y = np.vstack([rim[:: len(rim) // _MOST_PLACES + 1], extremes, inner]).T
        if distortion(_equal_area((x, y)), (x, y))[1] <= _ELONGATION_OF_A_CONTINENT:
            return x, y
    raise InputError(
        f"[area]: {origin} spans more of the world than one grid can hold. Give the part to study "
        "as a smaller bbox or boundary, or check the coordinate system."
    )


def _centre(places: Points) -> tuple[float, float]:
    longitude, latitude = (float(values.min() + values.max()) / 2 for values in places)
    return (longitude + 180) % 360 - 180, latitude


def _equal_area(places: Points) -> pyproj.CRS:
    longitude, latitude = (round(degrees, 1) for degrees in _centre(places))
    return pyproj.crs.ProjectedCRS(
        LambertAzimuthalEqualAreaConversion(latitude, longitude),
        name=f"Lambert azimuthal equal area at {latitude:g}, {longitude:g}",
        geodetic_crs=pyproj.CRS(4326),
    )


def _area_problem(crs: pyproj.CRS, places: Points) -> str | None:
    """Say why hectares could not be counted on a grid in this CRS."""
    if not crs.is_projected or crs.axis_info[0].unit_conversion_factor != 1:
        return "is not in metres"
    scale, _ = distortion(crs, places)
    if not math.isfinite(scale):
        return "cannot span the area"
    if abs(scale - 1) >= _MOST_AREA_ERROR:
        return f"makes some areas there {scale:.2f} times their size"
    return None


def _shape_problem(crs: pyproj.CRS, places: Points, cell_shape: float = 1) -> str | None:
    _, elongation = distortion(crs, places, cell_shape)
    if elongation > _MOST_ELONGATION:
        return f"has cells up to {elongation:.2f} times as long as they are wide on the ground"
    return None
