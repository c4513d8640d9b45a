"""The table of a survey's stations: effort, richness and Shannon diversity."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from conservai_geo.arguments import checks_arguments
from conservai_geo.species.shannon import shannon_indices
from conservai_geo.surveys import Survey, event_counts, trap_nights
from conservai_geo.surveys.places import station_positions


@checks_arguments
def station_table(
    survey: Survey, *, minutes: float = 30, since: Literal["record", "event"] = "record"
) -> pd.DataFrame:
    """Summarise each station of a survey.

    Parameters
    ----------
    survey
        Its deployments and detections.
    minutes, since
        What makes an event: see `conservai_geo.surveys.events`.

    Returns
    -------
    pandas.DataFrame
        ``station``, ``latitude``, ``longitude``, ``coordinate_uncertainty`` (metres),
        ``trap_nights``, ``events``, ``richness``, ``shannon`` (nats), ``shannon_chao``, its
        bootstrap variance ``shannon_variance``, and the sample ``coverage``. The last four are
        empty where nothing was seen. The variance is the same for the same counts, and is 0
        where one species was seen.

    Examples
    --------
    >>> day = pd.Timestamp("2025-03-01")
    >>> deployments = pd.DataFrame(
    ...     {"deployment": ["a"], "station": "Ridge", "latitude": 45.7, "longitude": 15.0}
    ... ).assign(start=day, end=day + pd.Timedelta(days=30))
    >>> detections = pd.DataFrame({"deployment": "a", "species": ["Lynx lynx", "Sus scrofa"]})
    >>> table = station_table(Survey(deployments, detections.assign(timestamp=day)))
    >>> table[["station", "trap_nights", "richness", "shannon"]].round(2)
      station  trap_nights  richness  shannon
    0   Ridge           30         2     0.69
    """
    counts = event_counts(survey, minutes=minutes, since=since)
    table = station_positions(survey.deployments).reindex(counts.index)
    table["trap_nights"] = trap_nights(survey)
    table["events"] = counts.sum(axis=1).astype(np.int64)
    table["richness"] = (counts > 0).sum(axis=1).astype(np.int64)
    indices = shannon_indices(counts.to_numpy())
    table[["shannon", "shannon_chao", "shannon_variance", "coverage"]] = indices
    return table.reset_index()
