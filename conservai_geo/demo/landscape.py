"""A made-up valley: forest either side of farmland and a road, and then a track and felling."""

from __future__ import annotations

from enum import IntEnum

import numpy as np
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from scipy.ndimage import gaussian_filter

from conservai_geo.files.vectors import burn

ORIGIN = (500_000, 5_060_000)
_SIZE = (5_200, 4_000)
GRID = GeoBox.from_bbox((*ORIGIN, ORIGIN[0] + _SIZE[0], ORIGIN[1] + _SIZE[1]), 32633, resolution=10)
_LOCAL = GeoBox.from_bbox((0, 0, *_SIZE), 32633, resolution=10)


class Cover(IntEnum):
    FOREST = 0
    SCRUB = 1
    PASTURE = 2
    STUBBLE = 3
    BARE = 4
    WATER = 5


# Shapes are in metres from ORIGIN.
_BOUNDARY = shapely.box(900, 900, 4300, 3100).buffer(400)
_VALLEY_ROAD = shapely.LineString([(3020, 0), (2930, 1400), (3010, 2600), (2950, 4000)])
SHAPES = {
    "boundary": {"Demo valley": _BOUNDARY},
    "zones": {
        name: _BOUNDARY.intersection(shapely.box(west, 0, east, _SIZE[1]))
        for name, west, east in [
            ("West wood", 0, 2000),
            ("Valley", 2000, 3200),
            ("East wood", 3200, 5200),
        ]
    },
    "corridor": {
        "Replanted corridor": shapely.LineString([(1900, 2500), (3300, 2650)]).buffer(130)
    },
    "road": {"Valley road": _VALLEY_ROAD},
    "reserve": {"West wood reserve": shapely.Point(1050, 2650).buffer(380)},
}
_ROAD = shapely.LineString([(3100, 1500), (3700, 1750), (4200, 1700), (5200, 2200)]).buffer(18)
_FELLED = [shapely.box(3600, 1800, 3950, 2100), shapely.box(4050, 1300, 4350, 1640)]
_COPPICED = shapely.box(950, 1150, 1250, 1400)  # cut by 2022, and green again by 2025
_REGROWN = shapely.Point(2050, 1150).buffer(230)


def smooth_noise(random: np.random.Generator, metres: float) -> NDArray[np.float64]:
    """Return a random field on the grid, with unit variance and features of about that size."""
    field = gaussian_filter(random.standard_normal(GRID.shape.yx), metres / 10)
    return (field - field.mean()) / field.std()


def land_cover(random: np.random.Generator) -> dict[int, NDArray[np.int64]]:
    """Return the `Cover` of each cell in 2020, 2022 and 2025."""
    y, x = np.mgrid[_SIZE[1] : 0 : -10, 0 : _SIZE[0] : 10]
    from_river = abs(x - 2600 - 170 * np.sin(y / 430) - 50 * np.sin(y / 130))
    wooded = from_river + 170 * smooth_noise(random, 160) + 30 * smooth_noise(random, 30)
    fields = random.choice([Cover.PASTURE, Cover.STUBBLE], (40, 40), p=[0.55, 0.45])
    before = fields[(y + x // 6) // 260, (x - y // 6) // 210]
    before[wooded > 560] = Cover.SCRUB
    before[(wooded > 680) | (from_river < 45)] = Cover.FOREST
    before[(wooded > 680) & (smooth_noise(random, 70) > 1.7)] = Cover.SCRUB
    before[from_river < 15] = Cover.WATER
    before[burn(_VALLEY_ROAD.buffer(10), _LOCAL)] = Cover.BARE

    between, after = before.copy(), before.copy()
    between[burn([_FELLED[0], _COPPICED], _LOCAL)] = Cover.BARE
    after[burn(_REGROWN, _LOCAL) & (before != Cover.WATER)] = Cover.FOREST
    after[burn([_ROAD, *_FELLED], _LOCAL)] = Cover.BARE
    return {2020: before, 2022: between, 2025: after}
