"""The abundance index: a detection rate corrected for what the cameras would miss."""

from __future__ import annotations

import pandas as pd

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, warn
from conservai_geo.surveys.estimates.activity import Activity, hours_of, with_times, within
from conservai_geo.surveys.estimates.events import events, events_of, trap_nights
from conservai_geo.surveys.estimates.occupancy import occupancy
from conservai_geo.surveys.survey import Survey

STANDARD_DAYS = 100


@checks_arguments
def abundance_index(
    survey: Survey,
    species: str,
    *,
    detection_probability: float | None = None,
    hours: tuple[float, float] = (0, 24),
    activity: Activity | None = None,
    standard_days: float = STANDARD_DAYS,
) -> pd.Series:
    """Return ``n / (p A) × T / trap-nights`` for each station. It counts no individuals.

    Parameters
    ----------
    survey : Survey
    species : str
    detection_probability : float, optional
        p. By default it is the `occupancy` model's, for an occasion of seven days.
    hours : tuple of float
        When the cameras worked each day, such as ``(18, 6)``. n is the events in those hours, and
        A is the share of the species' activity that they cover.
    activity : Activity, optional
        The species' activity round the clock. By default it is fitted to this survey.
    standard_days : float
        T, the effort to which the index refers.

    Returns
    -------
    pandas.Series
        By station, and empty where there was no effort.

    Raises
    ------
    InputError
        If the survey lacks the species, or p is not given and cannot be estimated.
    """
    if detection_probability is None:
        detection_probability = occupancy(survey, species).detection_probability
    if not 0 < detection_probability <= 1:
        raise InputError(
            f"A detection probability is above 0 and at most 1, not {detection_probability}."
        )
    if not standard_days > 0:
        raise InputError(f"The standard period must be above 0 days, not {standard_days}.")
    if tuple(hours) == (0, 24):
        found, covered = events_of(events(survey), species), 1.0
    else:
        found = events_of(with_times(events(survey)), species)
        working = within(hours_of(found), *hours)
        if activity is None and working.all():
            warn(
                f"No event of '{species}' lies outside the working hours, so this survey cannot "
                "show the activity that they miss. Give an activity curve from cameras that ran "
                "all day."
            )
        covered = (activity or Activity(hours_of(found))).share(*hours)
        if covered < 1e-6:
            raise InputError(f"'{species}' is not active from {hours[0]:g} to {hours[1]:g} h.")
        found = found[working]
    nights = trap_nights(survey)
    counts = found["station"].value_counts().reindex(nights.index)
    index = counts / (detection_probability * covered) * standard_days / nights.where(nights > 0)
    return index.rename("abundance_index")
