"""Independent events, and the effort that gave them."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, suggest
from conservai_geo.surveys.scientific_names import find_species
from conservai_geo.surveys.survey import Survey

Since = Literal["record", "event"]


@checks_arguments
def events(survey: Survey, *, minutes: float = 30, since: Since = "record") -> pd.DataFrame:
    """List the independent events of a survey.

    Parameters
    ----------
    survey : Survey
    minutes : float
        A record starts an event when it comes this long or longer after the species' previous
        record at that station. Records at the same second always count once.
    since : {"record", "event"}
        Whether that time runs from the previous record, or from the start of the previous event.

    Returns
    -------
    pandas.DataFrame
        ``station``, ``species`` (categoricals that list all of each) and ``timestamp``, sorted so.

    Raises
    ------
    InputError
        If `minutes` is negative, or `since` is neither choice.

    Examples
    --------
    >>> survey = Survey(
    ...     pd.DataFrame({"deployment": ["a"], "station": "Ridge", "latitude": 5.5,
    ...                   "longitude": -61.2, "start": "2020-01-01", "end": "2020-03-01"}),
    ...     pd.DataFrame({"deployment": "a", "species": "Puma concolor", "timestamp": [
    ...         "2020-01-20 04:10", "2020-01-20 04:30", "2020-01-20 04:50"]}),
    ... )
    >>> len(events(survey)), len(events(survey, since="event"))
    (1, 2)
    """
    if not minutes >= 0:
        raise InputError(f"The gap between events must be 0 minutes or more, not {minutes}.")
    if since not in ("record", "event"):
        raise InputError(f"The gap runs since the last 'record' or 'event', not {since!r}.")
    station_of, stations = pd.factorize(survey.deployments["station"], sort=True)
    records = survey.detections
    species = records["species"].cat.categories
    seconds = records["timestamp"].to_numpy().astype(np.int64)
    origin = int(seconds.min()) if len(seconds) else 0
    span = int(seconds.max(initial=origin)) - origin + 1
    gap = int(np.clip(np.ceil(minutes * 60), 1, span))
    # One sortable number a record, with each station and species more than a gap from the next.
    pair = station_of[records["deployment"].cat.codes] * len(species)
    pair += records["species"].cat.codes.to_numpy()
    line = np.sort(pair * (span + gap) + (seconds - origin))
    starts = np.diff(line, prepend=-gap) >= gap
    if since == "event":
        _restart_within_visits(line, starts, gap)
    pair, offset = np.divmod(line[starts], span + gap)
    station_code, species_code = np.divmod(pair, max(len(species), 1))
    return pd.DataFrame(
        {
            "station": pd.Categorical.from_codes(station_code, stations),
            "species": pd.Categorical.from_codes(species_code, species),
            "timestamp": (offset + origin).astype("datetime64[s]"),
        }
    )


def _restart_within_visits(line: NDArray[np.int64], starts: NDArray[np.bool_], gap: int) -> None:
    newest = np.flatnonzero(starts)
    while len(newest):
        following = np.searchsorted(line, line[newest] + gap)
        following = following[following < len(line)]
        newest = following[~starts[following]]
        starts[newest] = True


def events_of(found: pd.DataFrame, species: str) -> pd.DataFrame:
    """Select one species' `events`, by any name that `find_species` knows it by."""
    names = list(found["species"].cat.categories)
    if name := find_species(species, names):
        return found[found["species"] == name]
    raise InputError(f"The survey has no record of '{species}'. {suggest(species, names)}")


@checks_arguments
def event_counts(survey: Survey, *, minutes: float = 30, since: Since = "record") -> pd.DataFrame:
    """Count the independent events of each species at each station.

    Parameters
    ----------
    survey : Survey
    minutes, since
        As for `events`.

    Returns
    -------
    pandas.DataFrame
        A row for every station, and a column for each species.
    """
    found = events(survey, minutes=minutes, since=since)
    stations, species = found["station"].cat, found["species"].cat
    shape = len(stations.categories), len(species.categories)
    cells = stations.codes.to_numpy(np.int64) * shape[1] + species.codes.to_numpy()
    return pd.DataFrame(
        np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape),
        index=stations.categories.rename("station"),
        columns=species.categories.rename("species"),
    )


@checks_arguments
def trap_nights(survey: Survey) -> pd.Series:
    """Sum end date minus start date over each station's deployments.

    A deployment that lacks a date, or ends before it starts, adds nothing.

    Parameters
    ----------
    survey : Survey

    Returns
    -------
    pandas.Series
        Whole nights, by station. They are empty if no deployment of the survey has a date.
    """
    deployments = survey.deployments
    nights = nights_of(deployments)
    if deployments.empty or deployments[["start", "end"]].notna().any(axis=None):
        nights = nights.fillna(0).astype(np.int64)
    return nights.groupby(deployments["station"]).sum(min_count=1).rename("trap_nights")


def nights_of(deployments: pd.DataFrame) -> pd.Series:
    days = deployments["end"].dt.normalize() - deployments["start"].dt.normalize()
    return days.dt.days.clip(lower=0)
