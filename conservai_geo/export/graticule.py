"""Round latitudes and longitudes, and where they meet a map's edges."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from pyproj import Transformer

from conservai_geo.grid import crs_of

_SAMPLES = 200
_SHORT_SIDE = 0.45  # of the longer one


@dataclass(frozen=True)
class Edge:
    """Labels, each with its share of the way from the top left corner."""

    ticks: list[tuple[str, float]]
    step: float  # degrees
    decimals: int


def graticule(grid: GeoBox) -> tuple[Edge, Edge]:
    """Return the longitudes along the top edge, and the latitudes down the left one.

    >>> top, left = graticule(GeoBox.from_bbox((499_000, 0, 501_000, 2000), 32633, resolution=10))
    >>> top.ticks[1], left.ticks[0][0]
    (('15.000°E', 0.5), '0.005°N')
    """
    to_degrees = Transformer.from_crs(crs_of(grid).wkt, 4326, always_xy=True).transform
    west, south, east, north = grid.boundingbox
    longitudes, _ = to_degrees(np.linspace(west, east, _SAMPLES), np.full(_SAMPLES, north))
    _, latitudes = to_degrees(np.full(_SAMPLES, west), np.linspace(north, south, _SAMPLES))
    across, down = (min(side / max(grid.shape), 1) for side in grid.shape.xy)
    return _edge(np.unwrap(longitudes, period=360), "EW", across), _edge(latitudes, "NS", down)


def north_angle(grid: GeoBox) -> float:
    """Return how far true north is turned clockwise from the top of the map, at its middle.

    >>> north_angle(GeoBox.from_bbox((99_000, 6_570_000, 101_000, 6_572_000), 32633, resolution=10))
    6
    """
    to_degrees = Transformer.from_crs(crs_of(grid).wkt, 4326, always_xy=True).transform
    middle = grid.affine @ (grid.width / 2, grid.height / 2)
    longitude, latitude = to_degrees(*middle)
    ahead = to_degrees(longitude, min(latitude + 1e-3, 90), direction="INVERSE")
    return round(math.degrees(math.atan2(*np.subtract(ahead, middle))))


def _edge(degrees: NDArray[np.float64], sides: str, length: float) -> Edge:
    """Take the widest step that gives two labels, or one along a short side."""
    if not np.isfinite(degrees).all():  # a corner lies off the Earth
        return Edge([], 1, 0)
    power = math.floor(math.log10(max(np.ptp(degrees), 1e-6)))
    for step in (10.0**power * factor for factor in (5, 2, 1, 0.5, 0.2)):
        edge = _ticks(degrees, sides, step, margin=min(0.05 / length, 0.15))
        if len(edge.ticks) >= (2 if length > _SHORT_SIDE else 1):
            break
    return edge


def _ticks(degrees: NDArray[np.float64], sides: str, step: float, margin: float) -> Edge:
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    ticks, steps = [], np.floor(degrees / step)
    for n in np.flatnonzero(np.diff(steps)):
        value = max(steps[n : n + 2]) * step
        share = (n + (value - degrees[n]) / (degrees[n + 1] - degrees[n])) / (_SAMPLES - 1)
        signed = (value + 180) % 360 - 180
        label = f"{abs(signed):.{decimals}f}°{sides[int(signed < -step / 2)]}"
        if margin < share < 1 - margin:  # or it would hang over the corner
            ticks.append((value, label, round(float(share), 4)))
    return Edge([(label, share) for _, label, share in sorted(ticks)], step, decimals)
