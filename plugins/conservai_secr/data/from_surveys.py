"""Capture histories from a survey whose detections name individuals."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo import InputError, warn
from conservai_geo.plugin.tools import checks_arguments
from conservai_secr.choices import Detector, choose
from conservai_secr.data.captures import Captures
from conservai_secr.data.coordinates import DEGREES, in_metres, typical_spacing
from conservai_secr.data.records import UNNAMED, check_spelling

if TYPE_CHECKING:
    from conservai_geo.surveys import Survey

_SAME_VISIT = pd.Timedelta(30, "min")
_DAY = pd.Timedelta(1, "D")
_CLOSED_DAYS = 183


def identified_species(survey: Survey) -> list[str]:
    """List the species that have any record of a named individual."""
    named = sorted(survey.detections["species"][_is_named(survey.detections)].unique())
    if not named:
        raise InputError(
            "No record of the survey names an individual. Add a column `individual` "
            "(individualID in Camtrap DP), and check that the dates are within the period."
        )
    return named


@checks_arguments
def from_survey(
    survey: Survey,
    species: str | None = None,
    *,
    detector: Detector = "proximity",
    occasion_days: int = 1,
) -> Captures:
    """Turn one species' records of named individuals into a session of capture histories.

    Parameters
    ----------
    survey
        Its deployments give positions and effort. Cut it first with ``survey.during``.
    species
        Needed if several species have named individuals.
    detector
        ``"count"`` counts visits 30 minutes or more apart. The others keep an occasion's first.
    occasion_days
        The length of an occasion. Effort is the share of it that a station worked.

    Returns
    -------
    Captures

    Raises
    ------
    InputError
        If no record names an individual, or fewer than two stations have a position and dates.
    """
    detector = choose(detector, Detector, "The detector")
    if occasion_days < 1:
        raise InputError(f"An occasion must last 1 day or more, not {occasion_days}.")
    species = choose_species(survey, species)
    deployments = _usable(survey.deployments)
    places = deployments[["station", "longitude", "latitude"]]
    trap_of = places.groupby(list(places), sort=False).ngroup().to_numpy()
    places = places.drop_duplicates()
    origin, length = deployments["start"].min().normalize(), occasion_days * _DAY
    effort = _effort(deployments, trap_of, origin, length)
    xy, crs = in_metres(places[["longitude", "latitude"]].to_numpy(), DEGREES, "The survey")
    _check_design(deployments, typical_spacing(xy))

    records = _named_records(survey.detections, species)
    traps = dict(zip(deployments["deployment"], trap_of, strict=True))
    records = records.assign(
        trap=records["deployment"].astype(str).map(traps).fillna(-1).astype(np.int64),
        occasion=(records["timestamp"] - origin) // length,
    )
    records = _independent(_while_working(records, effort, species), detector)
    animal, animals = pd.factorize(records["individual"].astype(str), sort=True)
    check_spelling(species, "animals", animals)
    return Captures(
        name=species,
        detector=detector,
        detectors=places["station"].to_numpy(str),
        xy=xy,
        effort=effort,
        session=np.zeros(effort.shape[1], np.int64),
        animals=animals.to_numpy(str),
        animal=animal.astype(np.int64),
        occasion=records["occasion"].to_numpy(np.int64),
        trap=records["trap"].to_numpy(np.int64),
        died=np.zeros(len(records), bool),
        crs=crs,
        given_crs=crs,
    )


def _is_named(records: pd.DataFrame) -> pd.Series:
    names = records["individual"]
    return names.notna() & ~names.astype(str).str.casefold().isin(UNNAMED)


def choose_species(survey: Survey, species: str | None) -> str:
    from conservai_geo.surveys import find_species

    named = identified_species(survey)
    found = find_species(species, survey.detections["species"].unique()) if species else None
    matches = [name for name in named if species is None or name == found]
    if len(matches) != 1:
        problem = "Several species have" if species is None else f"{species} has no"
        raise InputError(
            f"{problem} named individuals in the survey. Choose a species from: {', '.join(named)}."
        )
    return matches[0]


def _usable(deployments: pd.DataFrame) -> pd.DataFrame:
    known = deployments[["latitude", "longitude"]].notna().all(axis=1)
    known &= deployments["end"] >= deployments["start"]
    if len(deployments.loc[known, ["latitude", "longitude"]].drop_duplicates()) < 2:
        raise InputError(
            "Fewer than two stations of the survey have a position, a start and an end. Fill them "
            "in, and give the `crs` if the positions are not degrees."
        )
    if not known.all():
        warn(
            f"{(~known).sum()} deployment(s) lack a position or dates in order, and were left out "
            "of capture-recapture. Fill those in to use them."
        )
    return deployments[known]


def _effort(
    deployments: pd.DataFrame,
    trap_of: NDArray[np.int64],
    origin: pd.Timestamp,
    length: pd.Timedelta,
) -> NDArray[np.float64]:
    start, end = deployments["start"], deployments["end"]
    # Dates without times mean some time on those days. Noon keeps the count of trap-nights.
    noon = ((start == start.dt.normalize()) & (end == end.dt.normalize())) * (_DAY / 2)
    first, last = (((time + noon - origin) / length).to_numpy()[:, None] for time in (start, end))
    occasions = np.arange(max(np.ceil(last.max()), 1))
    effort = np.zeros((trap_of.max() + 1, len(occasions)))
    np.add.at(effort, trap_of, np.clip(last - occasions, 0, 1) - np.clip(first - occasions, 0, 1))
    # Two cameras that face each other are one detector.
    return np.minimum(effort, 1)


def _check_design(deployments: pd.DataFrame, spacing: float) -> None:
    if (days := (deployments["end"].max() - deployments["start"].min()).days) > _CLOSED_DAYS:
        warn(
            f"The survey spans {days} days. Capture-recapture assumes that no animal arrives or "
            "leaves, so density may come out too high. Cut the survey to a shorter period."
        )
    if (deployments["coordinate_uncertainty"] > spacing / 2).any():
        warn(
            "Some stations' positions are uncertain by more than half the distance between "
            "stations, which distorts sigma and density. Use the exact positions."
        )


def _named_records(detections: pd.DataFrame, species: str) -> pd.DataFrame:
    records = detections[detections["species"] == species]
    named = _is_named(records)
    if not named.all():
        warn(
            f"{species}: {(~named).sum()} of {len(records)} records name no individual, and were "
            "left out. Density is that of the animals that can be told apart."
        )
    return records[named].sort_values("timestamp", kind="stable")


def _while_working(
    records: pd.DataFrame, effort: NDArray[np.float64], species: str
) -> pd.DataFrame:
    records = records[records["trap"] >= 0]
    occasion = records["occasion"].clip(0, effort.shape[1] - 1)
    working = (occasion == records["occasion"]) & (effort[records["trap"], occasion] > 0)
    if not working.all():
        first = records[~working].iloc[0]
        warn(
            f"{species}: {(~working).sum()} record(s) fall when their detector was idle, such as "
            f"one on {first['timestamp']:%Y-%m-%d} in deployment {first['deployment']}, and were "
            "left out. Correct the deployment's dates or the camera's clock."
        )
    return records[working]


def _independent(records: pd.DataFrame, detector: Detector) -> pd.DataFrame:
    if detector == "count":
        since = records.groupby(["individual", "trap"], observed=True)["timestamp"].diff()
        return records[~(since < _SAME_VISIT)]
    once = ["individual", "occasion"] if detector == "multi" else ["individual", "occasion", "trap"]
    return records.drop_duplicates(once)
