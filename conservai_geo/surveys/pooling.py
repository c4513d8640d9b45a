"""Joining surveys of one sensor type."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, some, warn
from conservai_geo.surveys.places import (
    SAME_PLACE_M,
    distance_m,
    distinct,
    on_globe,
    station_positions,
)
from conservai_geo.surveys.survey import RECORD_COLUMNS, WRITTEN_AS, Survey
from conservai_geo.tables.cells import stack


@checks_arguments
def pool(surveys: Iterable[Survey]) -> Survey:
    """Join surveys of one sensor type, so that a station's records are counted together.

    Stations of one name are one station if they lie within 250 m. Otherwise the later one is
    numbered, as in ``Ridge (2)``.

    Parameters
    ----------
    surveys : iterable of Survey

    Returns
    -------
    Survey

    Raises
    ------
    InputError
        If the sensor types differ, or two surveys hold the same deployment.
    """
    surveys = list(surveys)
    sensors = sorted({survey.sensor for survey in surveys})
    if len(sensors) != 1:
        found = " and ".join(sensors) or "none"
        raise InputError(f"Pooling needs surveys of one sensor type, but was given {found}.")
    if len(surveys) == 1:
        return surveys[0]
    frames = _name_stations(surveys)
    _refuse_repeats(frames, surveys)
    taken: set[str] = set()
    detections = []
    for frame, survey in zip(frames, surveys, strict=True):
        frame["deployment"] = names = [distinct(name, taken) for name in frame["deployment"]]
        renamed = survey.detections["deployment"].cat.rename_categories(names)
        detections.append(survey.detections.assign(deployment=renamed))
    return Survey(
        pd.concat([frame for frame in frames if len(frame)] or frames),
        stack([frame.filter([*RECORD_COLUMNS, WRITTEN_AS]) for frame in detections]),
        sensors[0],
        doubts=tuple(flag for survey in surveys for flag in survey.doubts),
        files=tuple(dict.fromkeys(file for survey in surveys for file in survey.files)),
    )


def _name_stations(surveys: Sequence[Survey]) -> list[pd.DataFrame]:
    taken = {name for survey in surveys for name in survey.deployments["station"]}
    earlier: dict[str, list[tuple[str, np.ndarray]]] = {}
    frames, renamed = [], []
    for survey in surveys:
        positions = station_positions(survey.deployments)
        points = on_globe(positions["latitude"], positions["longitude"])
        names = {}
        for name, point in zip(positions.index, points, strict=True):
            namesakes = earlier.setdefault(name, [])
            near = [known for known, at in namesakes if not distance_m(at, point) > SAME_PLACE_M]
            if not near:
                near = [distinct(name, taken) if namesakes else name]
                namesakes.append((near[0], point))
                renamed += near if near[0] != name else []
            names[name] = near[0]
        frames.append(survey.deployments.assign(station=survey.deployments["station"].map(names)))
    if renamed:
        warn(
            "The pooled surveys use the same names for stations at different places. They stay "
            f"apart, as {some(renamed)}."
        )
    return frames


def _refuse_repeats(frames: Sequence[pd.DataFrame], surveys: Sequence[Survey]) -> None:
    columns = ["deployment", "station", "latitude", "longitude", "start", "end"]
    every = stack([frame[columns].assign(survey=number) for number, frame in enumerate(frames)])
    every = every[every["start"].notna() | every["end"].notna()].copy()
    every["days"] = [
        (str(start)[:10], str(end)[:10]) for start, end in every[["start", "end"]].to_numpy()
    ]
    every["place"] = [f"{y:.5f} {x:.5f}" for y, x in every[["latitude", "longitude"]].to_numpy()]
    every["place"] = every["place"].mask(every["latitude"].isna(), every["station"])
    for keys in (["station", "deployment"], ["station", "days"], ["place", "days"]):
        pairs = every.merge(every, on=keys, suffixes=("", "_b")).query("survey < survey_b")
        if "days" not in keys:
            overlap = (pairs["start"] < pairs["end_b"]) & (pairs["start_b"] < pairs["end"])
            pairs = pairs[overlap | (pairs["start"] == pairs["start_b"])]
        if len(pairs):
            twice = pairs.iloc[0]
            first, second = (_label(surveys, twice[key]) for key in ("survey", "survey_b"))
            raise InputError(
                f"Deployment '{twice['deployment']}' at station '{twice['station']}' is given "
                f"twice, in {first} and in {second}, so its records would count twice. "
                "Remove it from one of them."
            )


def _label(surveys: Sequence[Survey], number: int) -> str:
    files = surveys[number].files
    return f"survey {number + 1}" + (f" ({files[0]})" if files else "")
