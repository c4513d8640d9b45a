"""Coordinate systems: checking a file's own, and moving points and shapes out of it.

No projection holds the whole world. So a study's grid is taken to the file's coordinate system,
where it is always small, and only what lies near it there is brought back.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError
from conservai_geo.grid import cell_size, crs_of

Points = tuple[NDArray[np.float64], NDArray[np.float64]]

LATTICE_STEPS = 16
# Shapes are kept this far beyond the grid, for the width of lines and for distances to them.
MARGIN_METRES = 50_000
# An edge of this length strays from its true curve by a few centimetres.
_EDGE_METRES = 1000
_EARTH_RADIUS = 6_371_000
_GEOD = pyproj.Geod(ellps="WGS84")


def check_crs(crs: Any, bounds: Sequence[float], path: Path) -> None:
    """Refuse a file that its coordinate system and bounds do not place on the Earth."""
    fix = "Assign its true one, for example with Assign Projection in QGIS, and save it again."
    if not crs:
        raise InputError(f"{path} has no coordinate system. {fix}")
    own = _usable(crs.to_wkt())
    if own is None or not (own.is_geographic or own.is_projected):
        raise InputError(f"{path} has a coordinate system that is not tied to the Earth. {fix}")
    # The outer cells of a world-wide raster may be centred on the poles.
    if own.is_geographic and (np.abs(bounds) > [540, 100, 540, 100]).any():
        raise InputError(
            f"{path} has a coordinate system in degrees, but its coordinates are too large for "
            f"longitude and latitude. {fix}"
        )


@lru_cache(64)
def _usable(wkt: str) -> pyproj.CRS | None:
    try:
        _transformer(wkt, "EPSG:4326")
        return pyproj.CRS(wkt)
    except pyproj.exceptions.ProjError:
        return None


@lru_cache(64)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def full_turn(crs: pyproj.CRS) -> float:
    """Return 360° in the units of a geographic coordinate system."""
    return round(math.tau / crs.axis_info[0].unit_conversion_factor, 6)


def locate(grid: GeoBox, columns: Any, rows: Any, crs: pyproj.CRS) -> Points:
    """Return places on a grid in another coordinate system, with NaN where that has none.

    Longitudes run on without a jump, so they may pass 180°.
    """
    places: Any = np.meshgrid(columns, rows)
    x, y = grid.affine @ places
    if crs_of(grid).wkt == crs.to_wkt():
        return x, y
    x, y = _transformer(crs_of(grid).wkt, crs.to_wkt()).transform(x, y)
    x, y = np.where(np.isfinite(x) & np.isfinite(y), [x, y], np.nan)
    if crs.is_geographic:
        x = x - full_turn(crs) * np.round((x - np.fmax.reduce(x, None)) / full_turn(crs))
    return x, y


def lattice(grid: GeoBox, crs: pyproj.CRS) -> Points:
    """Return a square lattice of points over a grid, in another coordinate system."""
    steps = np.linspace(0, 1, LATTICE_STEPS + 1)
    return locate(grid, steps * grid.width, steps * grid.height, crs)


def is_torn(x: NDArray[Any], y: NDArray[Any]) -> bool:
    """Say whether a lattice lies over a pole, or over the edge of a map of the world."""
    steps = (np.hypot(np.diff(x, axis=axis), np.diff(y, axis=axis)) for axis in (0, 1))
    return not all(step.max() <= 8 * np.median(step) for step in steps)


def densified(shapes: gpd.GeoSeries) -> gpd.GeoSeries:
    """Add vertices to long edges, so that they keep their course in another projection."""
    metres = shapes.crs.axis_info[0].unit_conversion_factor
    if shapes.crs.is_geographic:
        metres *= _EARTH_RADIUS
    return shapes.segmentize(np.maximum(_EDGE_METRES / metres, shapely.length(shapes.array) / 1e5))


def repaired(shapes: gpd.GeoSeries) -> gpd.GeoSeries:
    """Make shapes valid. A polygon stays a polygon, without any spike that has no area."""
    fixed, invalid = shapes.copy(), ~shapes.is_valid
    fixed[invalid] = shapes[invalid].make_valid(method="structure", keep_collapsed=False)
    return fixed


def parts_of(shape: Any, dimensions: Collection[int]) -> Any:
    """Keep the points (0), lines (1) or polygons (2) of a mixed shape."""
    parts = shapely.get_parts(shape)
    return shapely.union_all(parts[np.isin(shapely.get_dimensions(parts), list(dimensions))])


def project(shapes: gpd.GeoSeries, grid: GeoBox) -> gpd.GeoSeries:
    """Bring whole shapes into a grid's coordinate system."""
    crs = crs_of(grid).proj
    return repaired((shapes if shapes.crs == crs else densified(shapes)).to_crs(crs))


def near(shapes: gpd.GeoSeries, grid: GeoBox) -> gpd.GeoSeries:
    """Cut shapes down to a grid's surroundings, and drop those that lie beyond."""
    x, y = lattice(grid.pad(math.ceil(MARGIN_METRES / cell_size(grid))), shapes.crs)
    if np.isnan(x).all():
        return shapes[:0]
    (west, south), (east, north) = (end([x, y], (1, 2)).tolist() for end in (np.nanmin, np.nanmax))
    if shapes.crs.is_geographic:
        turn = full_turn(shapes.crs)
        if east - west > turn / 2:  # around a pole
            west, east = 0, turn
            south, north = (south, turn / 4) if north > 0 else (-turn / 4, north)
        shifts = turn * np.arange(-2, 3)
        window = shapely.union_all(shapely.box(west + shifts, south, east + shifts, north))
        return _clipped(shapes, window)
    if not is_torn(x, y):
        return _clipped(shapes, shapely.box(west, south, east, north))
    # The grid lies at both ends of this map, so only its latitudes can be cut out here.
    band = _clipped(shapes, shapely.box(2 * west - east, south, 2 * east - west, north))
    band = densified(band).to_crs(4326)
    return near(repaired(joined_across_180(band[np.isfinite(band.bounds).all(axis=1)])), grid)


def _clipped(shapes: gpd.GeoSeries, window: Any) -> gpd.GeoSeries:
    shapely.prepare(window)
    shapes = shapes[shapely.intersects(window, shapes.to_numpy())]
    cut = shapes.to_numpy().copy()
    for index in np.flatnonzero(~shapely.contains(window, cut)):
        dimension = shapely.get_dimensions(cut[index])
        cut[index] = parts_of(cut[index].intersection(window), {dimension})
    return gpd.GeoSeries(cut, shapes.index, shapes.crs)[~shapely.is_empty(cut)]


def joined_across_180(shapes: gpd.GeoSeries) -> gpd.GeoSeries:
    """Read an edge from 179° to -179° as the short way round, by going on to 181°."""
    if not shapes.crs.is_geographic:
        return shapes
    joined = shapes.to_numpy().copy()
    west, south, east, north = shapely.bounds(joined).T
    # A rectangle around most of the world has such edges too, and means the long way.
    is_world = (shapely.get_num_coordinates(joined) == 5) & (north - south > 30)
    for index in np.flatnonzero((east - west > 330) & ~is_world):
        parts = shapely.get_parts(joined[index])
        lines = [*shapely.get_rings(parts), *parts[shapely.get_dimensions(parts) == 1]]
        points, line = shapely.get_coordinates(lines, return_index=True)
        steps = abs(np.diff(points[:, 0]))[np.diff(line) == 0]
        if ((steps > 330) & (steps < 359.999)).any():
            points = shapely.get_coordinates(joined[index])
            points[points[:, 0] < (west[index] + east[index]) / 2, 0] += 360
            joined[index] = shapely.set_coordinates(joined[index], points)
    return gpd.GeoSeries(joined, shapes.index, shapes.crs)


def distortion(crs: pyproj.CRS, places: Points, cell_shape: float = 1) -> tuple[float, float]:
    """Return the worst scale of area, and the worst ratio of a cell's length to its width.

    `places` are longitudes and latitudes, and `cell_shape` is a cell's width over its height in
    the projection's own metres.
    """
    project_points, step = _transformer("EPSG:4326", crs.to_wkt()).transform, 10.0
    ones = np.ones_like(places[0])
    ends = [project_points(*_GEOD.fwd(*places, ones * way, ones * step)[:2]) for way in (0, 90)]
    if not np.isfinite(ends).all():
        return math.inf, math.inf
    jacobians = ((np.array(ends) - project_points(*places)) / step).T
    areas = abs(np.linalg.det(jacobians))
    shapes = np.linalg.cond(jacobians / [[cell_shape], [1]])
    return float(areas[abs(areas - 1).argmax()]), float(shapes.max())
