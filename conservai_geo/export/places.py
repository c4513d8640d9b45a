"""Saying where a shape lies."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio import features
from scipy import ndimage

from conservai_geo.export.atlas import Atlas, Layer
from conservai_geo.export.wording import distance

_LATTICE = 50
_BLOCK_PIXELS = 1500
_NEAR = 0.1  # of the area's longer side
_WIDE = 0.7  # of each side
_PARTS = (
    ("south-west", "south", "south-east"),
    ("west", "middle", "east"),
    ("north-west", "north", "north-east"),
)


def whereabouts(atlas: Atlas, shape: Any) -> str:
    """Place a shape in words, such as "in Upper Valley, 300 m from Mill Road".

    It goes by the study's zones and named context shapes, or else by the compass.
    """
    size = np.array([atlas.width, atlas.height])
    if zone := zone_of(atlas, shape):
        place = f"mostly in {zone}" if shape.area else f"in {zone}"
    elif (np.ptp(np.reshape(shape.bounds, (2, 2)), axis=0) > _WIDE * size).all():
        return "across much of the area"
    else:
        corner, middle = np.array(atlas.bounds[:2]), np.array(shape.centroid.coords[0][:2])
        column, row = (3 * (middle - corner) / size).clip(0, 2).astype(int)
        place = f"in the {_PARTS[row][column]} of the area"
    return f"{place}, {nearest}" if (nearest := landmark(atlas, shape)) else place


def landmark(atlas: Atlas, shape: Any) -> str:
    """Name the nearest context shape. Of several that touch it, the most central."""
    reach, cell = _NEAR * max(atlas.width, atlas.height), atlas.manifest["grid"]["resolution_m"]
    simple = shape.simplify(cell / 2, preserve_topology=False) or shape
    found: list[tuple[float, float, str]] = []
    for spec in (spec for spec in atlas.tables if spec.is_context):
        table = atlas.table(spec.name)
        near = table.iloc[table.sindex.query(simple.envelope, "dwithin", distance=reach)]
        near = near[near[spec.label] != ""]
        gaps = near.distance(simple), near.distance(shape.centroid)
        found += zip(*gaps, near[spec.label], strict=True)
    gap, _, name = min(found, default=(np.inf, 0, ""))
    if gap > reach:
        return ""
    return f"by {name}" if gap <= 2 * cell else f"{distance(float(f'{gap:.1g}'))} from {name}"


def largest_block(
    atlas: Atlas, layer: Layer | None, test: Callable[[NDArray[Any]], NDArray[np.bool_]]
) -> Any:
    """Outline the largest group of touching cells that pass a test, or return None.

    A large study is looked at in a reduced view, so the shape and its area are approximate.
    """
    if layer is None:
        return None
    cells = atlas.cells(layer, _BLOCK_PIXELS)
    labels, count = ndimage.label(test(cells), np.ones((3, 3)))
    if not count:
        return None
    block = labels == np.bincount(labels.ravel())[1:].argmax() + 1
    transform = atlas.result.grid.zoom_to(cells.shape).affine
    parts = features.shapes(block.astype(np.uint8), block, transform=transform)
    return shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in parts])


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
