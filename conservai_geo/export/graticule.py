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
_MOST_TICKS = 4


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
    along = np.linspace(0, 1, _SAMPLES)
    to_degrees = Transformer.from_crs(crs_of(grid).wkt, 4326, always_xy=True).transform
    longitudes, _ = to_degrees(*(grid.affine @ (along * grid.width, 0 * along)))
    _, latitudes = to_degrees(*(grid.affine @ (0 * along, along * grid.height)))
    across, down = (min(side / max(grid.shape), 1) for side in grid.shape.xy)
    return _edge(np.unwrap(longitudes, period=360), "EW", across), _edge(latitudes, "NS", down)


def _edge(degrees: NDArray[np.float64], sides: str, length: float) -> Edge:
    if not np.isfinite(degrees).all():  # a corner lies off the Earth
        return Edge([], 1, 0)
    least = max(np.ptp(degrees), 1e-6) / max(_MOST_TICKS * length, 1.5)
    power = math.floor(math.log10(least))
    step = next(x * 10.0**power for x in (1, 2, 5, 10) if x * 10.0**power >= least)
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    ticks, steps = [], np.floor(degrees / step)
    for n in np.flatnonzero(np.diff(steps)):
        value = max(steps[n : n + 2]) * step
        share = (n + (value - degrees[n]) / (degrees[n + 1] - degrees[n])) / (_SAMPLES - 1)
        signed = (value + 180) % 360 - 180
        label = f"{abs(signed):.{decimals}f}°{sides[int(signed < -step / 2)]}"
        # A label at the very end would hang over the corner.
        if min(share, 1 - share) > min(0.05 / length, 0.15):
            ticks.append((value, label, round(float(share), 4)))
    return Edge([(label, share) for _, label, share in sorted(ticks)], step, decimals)
