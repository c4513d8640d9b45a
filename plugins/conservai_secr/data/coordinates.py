"""Bringing positions into metres on the ground."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS, Proj, Transformer
from pyproj.exceptions import CRSError
from scipy.spatial import KDTree

from conservai_geo import InputError, warn

Points = NDArray[np.float64]
DEGREES = CRS(4326)
_FARTHEST = 2e8  # round the Earth, in feet


def typical_spacing(xy: Points, neighbour: int = 1) -> float:
    """Return the median distance from a distinct position to the nearest other, or a later one."""
    distinct = np.unique(xy, axis=0)
    distances = KDTree(distinct).query(distinct, k=[min(neighbour + 1, len(distinct))])[0]
    return float(np.median(distances))


def parse_crs(crs: Any) -> CRS | None:
    if crs is None:
        return None
    try:
        parsed = CRS.from_user_input(crs)
    except CRSError as error:
        raise InputError(
            f"{crs!r} is not a known coordinate system. Give a code such as EPSG:32643."
        ) from error
    if not (parsed.is_geographic or parsed.is_projected):
        raise InputError(f"{crs!r} does not place points on a map. Give a code such as EPSG:32643.")
    return parsed


def move(xy: Points, source: CRS | None, target: CRS | None) -> Points:
    """Transform points. Without both systems, they are taken to share one."""
    if source is None or target is None or source == target:
        return xy
    return np.column_stack(Transformer.from_crs(source, target, always_xy=True).transform(*xy.T))


def in_metres(xy: Points, crs: CRS | None, name: str) -> tuple[Points, CRS | None]:
    """Return detectors' positions in a system whose units are metres on the ground."""
    if not np.ptp(xy, axis=0).any():
        raise InputError(f"{name}: every detector is in one place. Give each its own x and y.")
    if abs(xy).max() > _FARTHEST:
        raise InputError(f"{name}: the coordinate {abs(xy).max():g} is not on Earth. Correct it.")
    if crs is None or crs.is_projected:
        _check_units(xy, name)
    if crs is None:
        return xy, None
    degrees = move(xy, crs, DEGREES)
    if not (abs(degrees) <= [360, 90]).all():
        raise InputError(
            f"{name}: the coordinates lie outside {crs.name}. Check the CRS, and that x (easting "
            "or longitude) comes before y."
        )
    longitude, latitude = degrees[len(degrees) // 2]
    if crs.is_projected and crs.axis_info[0].unit_conversion_factor == 1:
        scale = Proj(crs).get_factors(longitude, latitude)
        if abs(scale.meridional_scale - 1) < 0.005 and abs(scale.parallel_scale - 1) < 0.005:
            return xy, crs
    from conservai_geo.plugin.tools import utm_crs  # slow to import, and seldom needed

    utm = utm_crs(longitude, latitude)
    return move(xy, crs, utm), utm


def _check_units(xy: Points, name: str) -> None:
    spacing = typical_spacing(xy)
    # Two traps or cameras may share a station, and then the next station gives the scale.
    if len(xy) > 4 and (between_stations := typical_spacing(xy, 2)) >= max(2, 4 * spacing):
        spacing = between_stations
    if spacing >= 1:
        like_utm_in_km = ((xy > [100, 1000]) & (xy < [900, 10_000])).all()
        if spacing < (25 if like_utm_in_km else 5):
            warn(
                f"{name}: detectors are typically only {spacing:.2g} m apart, so the coordinates "
                "may be in km. If they are, density comes out a million times too high: give "
                "--units km (`units` in a study), and any buffer in metres."
            )
        return
    if (abs(xy) <= 360).all():
        raise InputError(
            f"{name}: the coordinates look like degrees, not metres ({xy[0, 0]:g}, {xy[0, 1]:g}). "
            "If x is longitude and y latitude, say so with --crs EPSG:4326 (`crs` in a study), "
            "and they will be projected. If they are in km, give --units km."
        )
    raise InputError(
        f"{name}: detectors are typically {spacing:.2g} units apart, too close for metres. "
        "If they are in km, give --units km."
    )
