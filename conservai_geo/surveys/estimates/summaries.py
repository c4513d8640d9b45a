"""Tables that cover every species of a survey."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations

import numpy as np
import pandas as pd

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError
from conservai_geo.surveys.estimates.abundance import STANDARD_DAYS
from conservai_geo.surveys.estimates.activity import FEW_EVENTS, Activity, hours_of, with_times
from conservai_geo.surveys.estimates.events import Since, events, trap_nights
from conservai_geo.surveys.estimates.occupancy import Occasions
from conservai_geo.surveys.survey import Survey

_ESTIMATES = [
    *("naive_occupancy", "occupancy", "occupancy_se", "detection_probability"),
    *("activity_level", "abundance_index"),
]


@checks_arguments
def species_table(
    survey: Survey, *, occasion_days: int = 7, minutes: float = 30, since: Since = "record"
) -> pd.DataFrame:
    """Summarise each species. A figure that the data cannot give is left empty.

    Parameters
    ----------
    survey : Survey
    occasion_days : int
        As for `occupancy`.
    minutes, since
        As for `events`.

    Returns
    -------
    pandas.DataFrame
        ``species``, ``events``, ``stations`` that saw it, ``naive_occupancy`` (their share of the
        stations with effort or records), ``occupancy``, ``occupancy_se`` and
        ``detection_probability`` (see `occupancy`), ``activity_level`` (from ten events), and
        ``abundance_index`` for 100 trap-nights, over all stations with effort. The index is
        corrected for detection only: cameras are taken to work all day, so no activity is missed.

    Raises
    ------
    InputError
        If `occasion_days` is not a whole number of days, or the rule for events is not valid.
    """
    found = events(survey, minutes=minutes, since=since)
    nights = trap_nights(survey).to_numpy()
    occasions = Occasions(survey, occasion_days)
    levels = {}
    with suppress(InputError):
        levels = {species: curve.level for species, curve in _curves(found)}
    recorded = np.bincount(found["station"].cat.codes, minlength=len(nights)) > 0
    rows = []
    for species, own in found.groupby("species", observed=True):
        counts = np.bincount(own["station"].cat.codes, minlength=len(nights))
        row = {"species": species, "events": len(own), "stations": np.count_nonzero(counts)}
        row["naive_occupancy"] = row["stations"] / np.count_nonzero(recorded | (nights > 0))
        row["activity_level"] = levels.get(species, np.nan)
        if fitted := occasions.fit(own):
            row |= {name: getattr(fitted, name) for name in _ESTIMATES[1:4]}
            rate = counts[nights > 0].sum() / nights.sum()
            row["abundance_index"] = rate / fitted.detection_probability * STANDARD_DAYS
        rows.append(row)
    types = {"species": str, "events": np.int64, "stations": np.int64}
    types |= dict.fromkeys(_ESTIMATES, float)
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def activity_table(survey: Survey, *, minutes: float = 30, since: Since = "record") -> pd.DataFrame:
    """Tabulate activity per hour at each quarter of an hour, for species with ten events."""
    hours = np.arange(0, 24, 0.25)
    curves = _curves(events(survey, minutes=minutes, since=since))
    densities = pd.DataFrame({species: curve.density(hours) for species, curve in curves})
    return pd.concat([pd.DataFrame({"hour": hours}), densities], axis=1)


def overlap_table(survey: Survey, *, minutes: float = 30, since: Since = "record") -> pd.DataFrame:
    """Tabulate `Activity.overlap` for each pair of species with ten events."""
    curves = list(_curves(events(survey, minutes=minutes, since=since)))
    return pd.DataFrame(
        [(a, b, f.events, g.events, f.overlap(g)) for (a, f), (b, g) in combinations(curves, 2)],
        columns=["species_a", "species_b", "events_a", "events_b", "overlap"],
    )


def _curves(found: pd.DataFrame) -> Iterator[tuple[str, Activity]]:
    for species, own in with_times(found).groupby("species", observed=True):
        hours = hours_of(own)
        if len(hours) >= FEW_EVENTS and hours.min() < hours.max():
            yield species, Activity(hours)
