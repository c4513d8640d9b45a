"""The tables behind the report's charts: responses, daily activity and species accumulation."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from conservai_geo.errors import InputError
from conservai_geo.surveys import Survey
from conservai_geo.surveys.estimates.summaries import activity_table

if TYPE_CHECKING:
    from conservai_geo.species import SpeciesModel

_MOST_POINTS = 200


def responses(model: SpeciesModel, features: Sequence[str], names: Sequence[str]) -> pd.DataFrame:
    """Return each species' response to each feature, whose radii all change together."""
    tables = []
    for feature in features:
        own = [x for x in model.covariates if feature in (x, str(x).rpartition(" within ")[0])]
        if own:
            curves = model.response_curves(own[0], along_with=own[1:])[list(names)]
            rows = curves.rename_axis(index="value", columns="species").stack().rename("prediction")
            tables.append(rows.reset_index().assign(covariate=feature))
    return pd.concat(tables)[["species", "covariate", "value", "prediction"]]


def activity(survey: Survey) -> pd.DataFrame | None:
    """Return the share of each species' events that falls in an hour, through the day."""
    with suppress(InputError):  # the survey holds dates without times
        wide = activity_table(survey).set_index("hour").rename_axis(columns="species")
        return wide.unstack().rename("share_per_hour").reset_index() if wide.size else None
    return None


def accumulation(counts: pd.DataFrame) -> pd.DataFrame:
    """Return the species that a random choice of stations is expected to find.

    >>> accumulation(pd.DataFrame({"fox": [1, 4], "lynx": [0, 1]}))["species"].round(9).tolist()
    [0.0, 1.5, 2.0]
    """
    stations = np.unique(np.linspace(0, len(counts), _MOST_POINTS).round().astype(int))
    found_at = (counts > 0).sum().to_numpy()
    missed = hypergeom.pmf(0, len(counts), found_at, stations[:, None])
    return pd.DataFrame({"stations": stations, "species": (1 - missed).sum(axis=1)})
