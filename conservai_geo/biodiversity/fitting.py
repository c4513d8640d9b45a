"""B at points: the species models' trend where there is one, and kriging of what is left."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from conservai_geo.biodiversity.kriging import (
    Floats,
    Kriging,
    Model,
    Observations,
    choose_local_model,
    choose_model,
)

if TYPE_CHECKING:
    from conservai_geo.biodiversity.trend import Trend

MIN_SPECIES = 3
# A survey needs twice as many stations, so that most of its validation's fits have these.
MIN_STATIONS_IN_FIT = 10


class Choice(NamedTuple):
    """All that is learned from some stations before the kriging is conditioned on any."""

    model: Model
    trend: Trend | None = None


def choose(observed: Observations, seed: int) -> Choice:
    """Fit the species models, if the stations have their counts, and then the covariance."""
    counts = observed.counts
    if counts is None or len(observed) < MIN_STATIONS_IN_FIT or not counts.any():
        return Choice(choose_model(observed, seed))
    # scikit-learn is slow to load, and checking a study has no need of it.
    from conservai_geo.biodiversity.trend import Trend

    trend = Trend(observed, seed)
    # The trend has a broad field of its own. A second would carry local luck into distant land.
    return Choice(choose_local_model(_left_by(trend, observed), seed), trend)


class Fit:
    """A choice, conditioned on stations. Its predictions are not yet clipped to B's scale."""

    def __init__(self, observed: Observations, choice: Choice) -> None:
        self.observed, self.trend = observed, choice.trend
        self.kriging = Kriging(_left_by(self.trend, observed), choice.model)

    def predict(self, xy: Floats, features: Floats) -> Floats:
        """Return B at points."""
        return self._trend(xy, features) + self.kriging.predict(xy, self._own(features))

    def predict_without(self, xy: Floats, features: Floats, hidden: NDArray[np.bool_]) -> Floats:
        """Like `predict`, but the kriging at point i sees no station that `hidden[i]` marks."""
        rest = self.kriging.predict_without(xy, self._own(features), hidden)
        return self._trend(xy, features) + rest

    def leave_one_out(self) -> Floats:
        """Return B at each station, kriged from the others."""
        return self._trend(self.observed.xy, self.observed.features) + self.kriging.leave_one_out()

    def variance(self, xy: Floats, features: Floats) -> Floats:
        """Return the kriging's variance of the true diversity at points."""
        return self.kriging.variance(xy, self._own(features))

    def _trend(self, xy: Floats, features: Floats) -> Floats:
        return np.zeros(len(xy)) if self.trend is None else self.trend.at(xy, features)

    def _own(self, features: Floats) -> Floats:
        """Return the features of the kriging's own mean, which are none beside a trend."""
        return features if self.trend is None else features[:, :0]


def _left_by(trend: Trend | None, observed: Observations) -> Observations:
    if trend is None:
        return observed
    residuals = observed.values - trend.at(observed.xy, observed.features)
    return replace(observed, values=residuals, features=observed.features[:, :0])
