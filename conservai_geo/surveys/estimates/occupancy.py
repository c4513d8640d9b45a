"""The single-season occupancy model of MacKenzie et al. (2002), Ecology 83: 2248-2255.

Occupancy and detection are the same at every station. An occasion on which a station worked for
only some nights has the matching part of the detection hazard, so no effort is thrown away.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq, minimize_scalar

from conservai_geo.arguments import checks_arguments
from conservai_geo.display import Displayed, Summary, draw_estimates
from conservai_geo.errors import InputError
from conservai_geo.surveys.estimates.events import events, events_of
from conservai_geo.surveys.survey import Survey

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A night is numbered as its station times this, plus its day.
_STRIDE = 2**24
_LOG_HAZARDS = (-14.0, 3.0)


@dataclass(frozen=True)
class Occupancy(Displayed):
    """A fitted occupancy model.

    Attributes
    ----------
    occupancy, occupancy_se : float
        The share of stations that the species uses. At the bound of 1 there is no standard error.
    detection_probability, detection_probability_se : float
        The chance of detecting it on a whole occasion, at a station that it uses.
    naive_occupancy : float
        The share of stations where it was detected.
    stations : int
        The stations with any effort.
    occasion_days : int
    """

    occupancy: float
    occupancy_se: float
    detection_probability: float
    detection_probability_se: float
    naive_occupancy: float
    stations: int
    occasion_days: int

    def _estimates(self) -> pd.DataFrame:
        rows = {
            "Occupancy": (self.occupancy, self.occupancy_se),
            "Share of stations with a record": (self.naive_occupancy, np.nan),
            "Detection probability": (self.detection_probability, self.detection_probability_se),
        }
        return pd.DataFrame(rows, ["estimate", "se"]).T

    def _summary(self) -> Summary:
        facts = {"Stations": self.stations, "Days in an occasion": self.occasion_days}
        return "Occupancy", facts, self._estimates()

    def _draw(self, ax: Axes, **style: Any) -> None:
        rows = self._estimates()
        value, se = rows["estimate"], rows["se"]
        draw_estimates(ax, rows.index, value, value - se, value + se, **style)
        ax.set(title="Occupancy", xlabel="Probability ± 1 standard error", xlim=(0, 1.02))


@checks_arguments
def occupancy(survey: Survey, species: str, *, occasion_days: int = 7) -> Occupancy:
    """Estimate a species' occupancy and detection probability by maximum likelihood.

    The whole survey is one season: cut a long one with `Survey.during`. Occasions run from each
    station's first night, and records outside the deployments are not used.

    Parameters
    ----------
    survey : Survey
    species : str
        Its name, in any letter case.
    occasion_days : int
        The length of an occasion.

    Returns
    -------
    Occupancy

    Raises
    ------
    InputError
        If no station detected the species on two occasions, so that the two cannot be told apart.
    """
    fitted = Occasions(survey, occasion_days).fit(events_of(events(survey), species))
    if fitted is None:
        raise InputError(
            f"The occupancy of '{species}' cannot be estimated: it needs two or more stations with "
            f"effort, and one that detected it on two occasions of {occasion_days} days."
        )
    return fitted


class Occasions:
    """Each station's working nights, grouped into occasions."""

    def __init__(self, survey: Survey, days: int) -> None:
        if not (days >= 1 and float(days).is_integer()):
            raise InputError(f"An occasion is a whole number of days, 1 or more, not {days}.")
        self._days = int(days)
        self._nights = _working_nights(survey.deployments)
        station = self._nights // _STRIDE
        since_first = self._nights - self._nights[np.searchsorted(station, station)]
        occasion = station * _STRIDE + since_first // self._days
        self._occasion_of_night, occasions = pd.factorize(occasion)
        self._effort = np.bincount(self._occasion_of_night)
        self._station_of_occasion, _ = pd.factorize(occasions // _STRIDE)
        self._station_effort = np.bincount(self._station_of_occasion, self._effort)

    def fit(self, found: pd.DataFrame) -> Occupancy | None:
        """Fit the model to one species' events, or return None if it cannot be."""
        if len(self._station_effort) < 2:
            return None
        detected = self._occasions_of(found)
        seen = np.bincount(self._station_of_occasion[detected], minlength=len(self._station_effort))
        if seen.max() < 2:
            return None
        history = _History(
            stations_seen=int(np.count_nonzero(seen)),
            detections_by_effort=np.bincount(self._effort[detected])[1:],
            missed_nights=self._station_effort[seen > 0].sum() - self._effort[detected].sum(),
            blank_efforts=self._station_effort[seen == 0],
        )
        share, hazard = history.best_fit()
        share_se, hazard_se = history.standard_errors(share, hazard)
        missed = math.exp(-hazard * self._days)
        naive = history.stations_seen / len(seen)
        detection_se = self._days * missed * hazard_se
        return Occupancy(share, share_se, 1 - missed, detection_se, naive, len(seen), self._days)

    def _occasions_of(self, found: pd.DataFrame) -> NDArray[np.intp]:
        days = found["timestamp"].to_numpy().astype(np.int64) // 86_400 + _STRIDE // 2
        wanted = found["station"].cat.codes.to_numpy(np.int64) * _STRIDE + days
        night = np.searchsorted(self._nights, wanted, side="right") - 1
        # A record on the day of retrieval belongs to the last night.
        worked = (night >= 0) & (wanted - self._nights[night] <= 1)
        return pd.unique(self._occasion_of_night[night[worked]])


def _working_nights(deployments: pd.DataFrame) -> NDArray[np.int64]:
    station, _ = pd.factorize(deployments["station"], sort=True)
    start, end = (deployments[field].to_numpy().astype("M8[D]") for field in ("start", "end"))
    worked = start < end
    lengths = (end - start)[worked].astype(np.int64)
    firsts = station[worked] * _STRIDE + start[worked].astype(np.int64) + _STRIDE // 2
    nights = np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    return np.sort(pd.unique(nights))


@dataclass(frozen=True)
class _History:
    """All that the likelihood needs of a species' detection history."""

    stations_seen: int
    detections_by_effort: NDArray[np.int64]  # on occasions of 1, 2, ... nights
    missed_nights: float  # on the other occasions of the stations where it was seen
    blank_efforts: NDArray[np.float64]  # nights at each station where it never was

    @property
    def _efforts(self) -> NDArray[np.int64]:
        return np.arange(1, len(self.detections_by_effort) + 1)

    def log_likelihood(self, share: float, hazard: float) -> float:
        detected = self.detections_by_effort @ np.log(-np.expm1(-hazard * self._efforts))
        blank = np.log1p(share * np.expm1(-hazard * self.blank_efforts)).sum()
        return self.stations_seen * math.log(share) + detected - hazard * self.missed_nights + blank

    def best_share(self, hazard: float) -> float:
        would_be_seen = -np.expm1(-hazard * self.blank_efforts)

        def slope(share: float) -> float:
            return self.stations_seen / share - (would_be_seen / (1 - share * would_be_seen)).sum()

        return 1.0 if slope(1 - 1e-12) >= 0 else brentq(slope, 1e-9, 1 - 1e-12)

    def best_fit(self) -> tuple[float, float]:
        def misfit(log_hazard: float) -> float:
            hazard = math.exp(log_hazard)
            return -self.log_likelihood(self.best_share(hazard), hazard)

        best = minimize_scalar(misfit, bounds=_LOG_HAZARDS, options={"xatol": 1e-8})
        return self.best_share(math.exp(best.x)), math.exp(best.x)

    def standard_errors(self, share: float, hazard: float) -> tuple[float, float]:
        """Invert the observed information. A parameter at its bound is held there."""
        nights, efforts = self.blank_efforts, self._efforts
        unseen, missed = np.exp(-hazard * nights), np.exp(-hazard * efforts)
        blank = 1 - share * (1 - unseen)
        on_share = self.stations_seen / share**2 + (((1 - unseen) / blank) ** 2).sum()
        on_both = (nights * unseen / blank**2).sum()
        on_hazard = self.detections_by_effort @ (efforts**2 * missed / (1 - missed) ** 2)
        on_hazard -= (share * (1 - share) * nights**2 * unseen / blank**2).sum()
        if not self.missed_nights:
            return (on_share**-0.5 if share < 1 else math.nan), math.nan
        if share == 1:
            return math.nan, float(on_hazard**-0.5)
        determinant = on_share * on_hazard - on_both**2
        if determinant <= 0:
            return math.nan, math.nan
        return math.sqrt(on_hazard / determinant), math.sqrt(on_share / determinant)
