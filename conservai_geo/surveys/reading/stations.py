"""Which deployments share a station, and a unique name for each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.surveys.places import SAME_PLACE_M, distance_m, distinct, number_places, on_globe
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.labels import fold, is_no_value

_POSITION = ["latitude", "longitude"]
_LEAST_TYPO_M = 5_000
# A name that someone gave to a station is trusted further than a camera's id.
_WIDEST_STATION_M = 500
_USUAL_STATION_M = 100


def settle_stations(deployments: Cells, joined_on: Sequence[str]) -> pd.DataFrame:
    """Give each deployment a station and a unique name.

    Deployments of one name are one station if they are at one place. They also are if their
    records cannot be told apart: they ran at once, and agree in the fields `joined_on`.
    """
    frame = deployments.frame.reset_index(drop=True)
    names, named = _names(frame)
    positions = frame[_POSITION].to_numpy(copy=True)
    stations = _one_letter_case(names, on_globe(*positions.T))
    known = positions[~np.isnan(positions).any(axis=1)]
    centre = np.median(on_globe(*known.T), axis=0) if len(known) else np.zeros(3)
    taken = set(names)
    for name, rows in pd.Series(stations).groupby(stations.copy(), sort=False).indices.items():
        if len(rows) > 1 and (positions[rows] != positions[rows[0]]).any():
            _fix_typos(deployments, name, rows, positions, centre)
            reach = _WIDEST_STATION_M if named[rows].all() else SAME_PLACE_M
            places = number_places(on_globe(*positions[rows].T), reach)
            if places.any():
                alike = frame.iloc[rows].assign(place=places).groupby(list(joined_on) or "place")
                together = any(_overlap(some, some["place"].to_numpy()) for _, some in alike)
                if not together and places.max() > 1 and _overlap(frame.iloc[rows], places):
                    # The name is an area's, whose cameras may stand closer than `reach`.
                    places = number_places(on_globe(*positions[rows].T), _USUAL_STATION_M)
                _split_station(deployments, stations, rows, places, positions, taken, together)
            elif number_places(on_globe(*positions[rows].T), _USUAL_STATION_M).any():
                reason = (
                    f"these lie over {_USUAL_STATION_M} m apart, but are one station, '{name}'."
                )
                deployments.flag(rows, "wide station", reason)
    frame[_POSITION] = positions
    if not named.all():
        stations = _join_unnamed(frame, stations, named)
        if "station" in frame:
            reason = "no station is named, so each place takes the name of its deployment or id."
            deployments.flag(~named, "no station name", reason)
    return frame.assign(station=stations, deployment=_deployment_names(frame, stations))


def _names(frame: pd.DataFrame) -> tuple[list[str], NDArray[np.bool_]]:
    def column(field: str) -> list[str]:
        texts = frame[field] if field in frame else [""] * len(frame)
        return ["" if is_no_value(text) else text for text in texts]

    stations, ids = column("station"), column("location_id")
    name_of_id = {id_: name for id_, name in zip(ids, stations, strict=True) if id_ and name}
    given = [name or name_of_id.get(id_, id_) for name, id_ in zip(stations, ids, strict=True)]
    names = [name or label for name, label in zip(given, frame["label"], strict=True)]
    return names, np.array([bool(name) for name in given])


def _one_letter_case(names: Sequence[str], points: NDArray[np.float64]) -> NDArray[np.object_]:
    """Give names that differ only in case the commonest spelling, unless they lie apart."""
    first_row = {name: row for row, name in reversed(list(enumerate(names)))}
    usual: dict[str, str] = {}
    spelling = {}
    for name, _ in Counter(names).most_common():
        other = usual.setdefault(fold(name), name)
        here, there = points[first_row[name]], points[first_row[other]]
        spelling[name] = name if other == name or distance_m(here, there) > SAME_PLACE_M else other
    return np.array([spelling[name] for name in names], dtype=object)


def _fix_typos(
    deployments: Cells,
    name: str,
    rows: NDArray[np.intp],
    positions: NDArray[np.float64],
    centre: NDArray[np.float64],
) -> None:
    """Move a deployment that is one typing error away from its station's other deployments."""
    seen = Counter(tuple(positions[row]) for row in rows if not np.isnan(positions[row]).any())
    if len(seen) < 2:
        return
    usual = max(seen, key=lambda at: (seen[at], -distance_m(on_globe(*at), centre)))
    for row in rows:
        here = tuple(positions[row])
        away = distance_m(on_globe(*here), on_globe(*usual))
        if away > _LEAST_TYPO_M and _is_typo(here, usual):
            reason = (
                f"latitude {here[0]:.7g} and longitude {here[1]:.7g} are {away / 1000:,.0f} km "
                f"from the other deployments of '{name}', and look mistyped. The station stays at "
                f"{usual[0]:.7g}, {usual[1]:.7g}."
            )
            deployments.flag(row, "mistyped position", reason)
            positions[row] = usual


def _is_typo(here: Sequence[float], usual: Sequence[float]) -> bool:
    if np.allclose(np.sort(np.abs(here)), np.sort(np.abs(usual)), rtol=0, atol=1e-3):
        return True
    for same, other in ((0, 1), (1, 0)):
        # Two real places seldom agree in one coordinate to four decimals.
        if abs(here[same] - usual[same]) < 1e-4 and abs(here[same] - round(here[same], 3)) > 1e-9:
            error = abs(here[other] - usual[other])
            return abs(error - float(f"{error:.0e}")) < 2e-4
    return False


def _overlap(deployments: pd.DataFrame, places: NDArray[np.int64]) -> bool:
    start, end = (deployments[field].dt.normalize().to_numpy() for field in ("start", "end"))
    at_once = (start[:, None] < end) & (start < end[:, None])
    return bool((at_once & (places[:, None] != places)).any())


def _split_station(
    deployments: Cells,
    stations: NDArray[np.object_],
    rows: NDArray[np.intp],
    places: NDArray[np.int64],
    positions: NDArray[np.float64],
    taken: set[str],
    together: bool,
) -> None:
    name = stations[rows[0]]
    points = on_globe(*positions[rows].T)
    apart = np.nanmax(distance_m(points, points[places == 1][0])) / 1000
    problem = f"'{name}' names {places.max() + 1} places, {apart:,.1f} km apart."
    if together:
        outcome = "They ran at the same time and their records share the name, so they are one."
    else:
        for place in range(1, places.max() + 1):
            stations[rows[places == place]] = distinct(name, taken)
        outcome = f"They are kept apart, as {', '.join(dict.fromkeys(stations[rows]))}."
    deployments.flag(rows, "name at several places", f"{problem} {outcome}")


def _join_unnamed(
    frame: pd.DataFrame, stations: NDArray[np.object_], named: NDArray[np.bool_]
) -> NDArray[np.object_]:
    """Make one station of unnamed deployments that follow each other at one exact position."""
    exact = ~named & frame["latitude"].notna() & ~(frame["coordinate_uncertainty"] >= 500)
    for _, visits in frame[exact].sort_values("start", kind="stable").groupby(_POSITION):
        if len(visits) > 1 and not _overlap(visits, np.arange(len(visits))):
            stations[np.isin(stations, stations[visits.index])] = stations[visits.index[0]]
    return stations


def _deployment_names(frame: pd.DataFrame, stations: NDArray[np.object_]) -> list[str]:
    ids = list(frame["deployment"]) if "deployment" in frame else [""] * len(frame)
    cameras = list(frame["camera"]) if "camera" in frame else [""] * len(frame)
    shared = pd.Series(stations).groupby(ids).nunique() > 1
    taken: set[str] = set()
    return [
        distinct(id_ if id_ and not shared[id_] else f"{station} {id_ or camera}".strip(), taken)
        for id_, camera, station in zip(ids, cameras, stations, strict=True)
    ]
