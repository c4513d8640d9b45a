"""Saying where a shape lies."""

from __future__ import annotations

from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from conservai_geo.export.atlas import Atlas

_LATTICE = 50


def zone_of(atlas: Atlas, shape: Any) -> str:
    """Name the zone that holds more than half of a shape, if one does."""
    zones = atlas.table("zones")
    if zones.empty:
        return ""
    # A lattice of points, since intersecting a patch of a million corners would take minutes.
    west, south, east, north = shape.bounds
    steps = (np.arange(_LATTICE) + 0.5) / _LATTICE
    x, y = np.meshgrid(west + (east - west) * steps, south + (north - south) * steps)
    shapely.prepare(shape)
    inside = shapely.contains_xy(shape, x, y)
    _, held = zones.sindex.query(shapely.points(x[inside], y[inside]), "intersects")
    counts = np.bincount(held, minlength=len(zones))
    return str(zones["zone"].iloc[counts.argmax()]) if counts.max() > inside.sum() / 2 else ""


def positions(shapes: gpd.GeoDataFrame) -> list[str]:
    """Give a latitude and longitude within each shape."""
    points = shapes.representative_point().to_crs(4326) if len(shapes) else []
    return [f"{point.y:.4f},\N{NO-BREAK SPACE}{point.x:.4f}" for point in points]
