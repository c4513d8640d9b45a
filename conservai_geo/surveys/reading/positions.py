"""Coordinates: reading them, and flagging those that are swapped, far off or fuzzed."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.errors import InputError
from conservai_geo.surveys.places import distance_m, on_globe
from conservai_geo.surveys.reading.columns import KEYS
from conservai_geo.surveys.reading.linking import matching_rows
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.labels import has_value, is_yes, where
from conservai_geo.tables.numbers import parse_degrees, parse_numbers

Floats = NDArray[np.float64]
_METRES_A_DEGREE = 111_320
_FUZZING_DEGREES = 0.1
_COARSE_M = 500
_UNKNOWN = "The position is taken as unknown."


def read_positions(cells: Cells, crs: Any, precision: float) -> pd.DataFrame:
    """Return latitude, longitude and coordinate_uncertainty for each row, or NaN."""
    latitude, longitude = _degrees(cells, crs)
    _flag_outliers(cells, latitude, longitude)
    uncertainty = _uncertainty(cells, latitude, longitude, precision)
    columns = {"latitude": latitude, "longitude": longitude, "coordinate_uncertainty": uncertainty}
    return pd.DataFrame(columns, index=cells.frame.index)


def from_stations(deployments: Cells, stations: Cells, positions: pd.DataFrame) -> pd.DataFrame:
    """Look up each deployment's position in a table of stations."""
    shared = [(k, k) for k in ("station", "location_id", "deployment", "camera")]
    pairs = [*shared, ("station", "deployment"), ("deployment", "station")]
    ours, theirs = next(((a, b) for a, b in pairs if a in deployments and b in stations), ("", ""))
    if not ours:
        raise InputError(f"{deployments.name} and {stations.name} share no column of stations.")
    names = stations[theirs].astype(object).fillna("")
    moved = names.duplicated() & ~positions.assign(name=names).duplicated() & (names != "")
    reason = "these stations are listed before with another position. The first is used."
    stations.flag(moved, "repeated station", reason, left_out=True)
    wanted = [(name,) for name in deployments[ours].astype(object).fillna("")]
    rows = np.array([[*found, -1][0] for found in matching_rows(wanted, names.to_frame())], int)
    reason = f"{deployments.quote(rows < 0, ours)} is not in {stations.name}. {_UNKNOWN}"
    deployments.flag(rows < 0, "no position", reason)
    return positions.reset_index(drop=True).reindex(rows).set_axis(deployments.frame.index)


def _degrees(cells: Cells, crs: Any) -> tuple[Floats, Floats]:
    pairs = [p for p in (("latitude", "longitude"), ("y", "x")) if all(f in cells for f in p)]
    pairs = [pair for pair in pairs if has_value(cells[pair[0]]).any()]
    unknown = np.full(len(cells), np.nan)
    if not pairs:
        reason = (
            "has no latitude and longitude, so its stations cannot be placed on a map. If they "
            'have other headers, give --columns "latitude=HEADER" --columns "longitude=HEADER".'
        )
        cells.flag_table("no position", reason)
        return unknown, unknown.copy()
    north, east = pairs[-1] if crs is not None else pairs[0]
    y, x = parse_degrees(cells[north], "NS"), parse_degrees(cells[east], "EW")
    metres = [parse_numbers(cells[field], large=True) for field in (east, north)]
    like_degrees = (abs(y) <= 180) & (abs(x) <= 360)
    in_metres = bool((np.hypot(*metres)[~like_degrees] > 1000).sum() > like_degrees.sum())
    if crs is not None:
        x, y = _to_wgs84(cells, crs, metres if in_metres else [x, y], in_metres)
    elif in_metres:
        reason = (
            f"positions such as {cells.quote(has_value(cells[east]), east, north)} are not in "
            'degrees. To place the stations on a map, name their system, as in crs = "EPSG:32650" '
            "(--crs)."
        )
        cells.flag_table("no position", reason)
        return unknown, unknown.copy()
    x = np.where((x > 180) & (x <= 360), x - 360, x)
    wrong = ~((abs(y) <= 90) & (abs(x) <= 180)) | ((y == 0) & (x == 0) & (np.sum(abs(x) < 1) < 2))
    for row in np.flatnonzero(wrong):
        problem = f"{north} {cells.quote(row, north)} and {east} {cells.quote(row, east)}"
        swapped = abs(x[row]) <= 90 < abs(y[row]) <= 180
        problem += " look swapped." if swapped else " are not a position."
        cells.flag(row, "no position", f"{problem} {_UNKNOWN}")
    return np.where(wrong, np.nan, y), np.where(wrong, np.nan, x)


def _to_wgs84(cells: Cells, crs: Any, xy: list[Floats], in_metres: bool) -> tuple[Floats, Floats]:
    import pyproj

    try:
        source = pyproj.CRS.from_user_input(crs)
        transformer = pyproj.Transformer.from_crs(source, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"crs '{crs}' is not known. Give a code such as EPSG:32650.") from error
    if source.is_geographic and in_metres:
        raise InputError(f"{cells.name} has positions in metres, but crs '{crs}' is in degrees.")
    if not source.is_geographic and not in_metres:
        reason = f"has positions in degrees, so crs '{crs}' is not applied."
        cells.flag_table("crs", reason)
        return xy[0], xy[1]
    x, y = (np.array(axis) for axis in transformer.transform(*(axis.tolist() for axis in xy)))
    area = source.area_of_use
    if area is not None and area.west < area.east:
        margin = 3
        outside = (x < area.west - margin) | (x > area.east + margin)
        outside |= (y < area.south - margin) | (y > area.north + margin)
        reason = f"outside the area where crs '{crs}' is used. Check it, and the order of x and y."
        cells.flag(outside & np.isfinite(x), "crs", reason)
    return x, y


def _flag_outliers(cells: Cells, latitude: Floats, longitude: Floats) -> None:
    """Warn of positions far from the others, and forget those that are plainly typos."""
    from scipy.spatial import KDTree

    known = np.flatnonzero(~np.isnan(latitude))
    points = on_globe(latitude[known], longitude[known])
    places = np.unique(points.round(), axis=0)
    if len(places) == 2 and (apart := distance_m(*places)) > 1_000_000:
        reason = f"the two stations are {apart / 1000:,.0f} km apart. Check for swapped columns."
        cells.flag(known, "far position", reason)
    if len(places) < 3:
        return
    centre = np.median(places, axis=0)
    from_centre = distance_m(points, centre)
    reach = max(5 * np.median(distance_m(places, centre)), 20_000)
    tree = KDTree(places)
    nearest = tree.query(points, k=2)[0][:, 1]
    lonely = nearest > max(20 * np.median(tree.query(places, k=2)[0][:, 1]), 20_000)
    core = KDTree(points[from_centre <= reach])
    for index in np.flatnonzero(from_centre > reach):
        row = known[index]
        y, x = latitude[row], longitude[row]
        typos = {
            "The two columns look swapped in this row.": (x, y),
            "The latitude's sign looks wrong.": (-y, x),
            "The longitude's sign looks wrong.": (y, -x),
            "Both signs look wrong.": (-y, -x),
        }
        away = distance_m(points[index], core.data[core.query(points[index])[1]])
        typo = next(
            (s for s, at in typos.items() if core.query(on_globe(*at))[0] < min(reach, away / 20)),
            "",
        )
        if typo or lonely[index]:
            cells.flag(
                row,
                "far position",
                f"latitude is {y:.6g} and longitude {x:.6g} for {_name(cells, row)}, which is "
                f"{away / 1000:,.0f} km from the other stations. "
                + (f"{typo} {_UNKNOWN}" if typo else "Check them."),
            )
        if typo:
            latitude[row] = longitude[row] = np.nan


def _name(cells: Cells, row: int) -> str:
    return cells.quote(row, *[key for key in KEYS if key in cells][:1])


def _uncertainty(cells: Cells, latitude: Floats, longitude: Floats, precision: float) -> Floats:
    metres = np.full(len(cells), np.nan)
    if "coordinate_uncertainty" in cells:
        metres = parse_numbers(cells["coordinate_uncertainty"], large=True)
        wrong = ~(metres >= 0) & has_value(cells["coordinate_uncertainty"])
        cells.flag(wrong, "uncertainty", "the coordinate uncertainty is not in metres. Ignored.")
        metres[wrong] = np.nan
    step = np.maximum(_rounding(latitude, longitude), precision)
    if "fuzzed" in cells:
        step = np.where(where(cells["fuzzed"], is_yes), np.maximum(step, _FUZZING_DEGREES), step)
    # A whole step, since a coordinate may have been cut off instead of rounded.
    metres = np.fmax(metres, np.where(step > 0, step * _METRES_A_DEGREE, np.nan).round())
    coarse = (metres >= _COARSE_M) & ~np.isnan(latitude)
    if coarse.any():
        reason = (
            f"the coordinates are fuzzed or rounded, to within {metres[coarse].max() / 1000:.1f} "
            "km, so they say nothing of finer pixels."
        )
        cells.flag(coarse, "fuzzed position", reason)
    return metres


def _rounding(latitude: Floats, longitude: Floats) -> Floats:
    """Return the step to which each position looks rounded, or 0."""
    steps = np.zeros(len(latitude))
    both = np.column_stack([latitude, longitude])
    known = ~np.isnan(latitude)

    def on_grid(step: float) -> NDArray[np.bool_]:
        return np.abs(both / step - np.round(both / step)).max(axis=1) < 1e-6

    if known.sum() < 3:
        return steps
    # Any one position may be round by chance, so most must be, or the others far more precise.
    for step in (0.01, 0.1):
        if on_grid(step)[known].mean() > 0.5:
            steps[on_grid(step)] = step
    if not on_grid(0.0001)[known & ~on_grid(0.1)].all():
        steps[on_grid(0.1)] = 0.1
    return steps
