"""Daily activity as a circular kernel density, and the overlap between two species.

The bandwidth and the overlap estimators are those of Ridout and Linkie (2009), Journal of
Agricultural, Biological and Environmental Statistics 14: 322-337. The activity level is that of
Rowcliffe et al. (2014), Methods in Ecology and Evolution 5: 1170-1179. Times are counted into the
seconds of the day and smoothed by Fourier transform, so the cost does not grow with their number.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import ive

from conservai_geo.arguments import Values, checks_arguments
from conservai_geo.display import Displayed, Summary
from conservai_geo.errors import InputError, warn
from conservai_geo.surveys.estimates.events import events, events_of
from conservai_geo.surveys.survey import Survey

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW_EVENTS = 10
_DAY = 86_400
_MOST_CONCENTRATED = 500
_MOST_HARMONICS = 10_000
# The grids of R's overlap and activity packages, so that the figures agree with theirs.
_OVERLAP_GRID = np.linspace(0, 24, 128)
_MOST_EXACT = 140  # with more events than this, densities are interpolated from that grid
_LEVEL_GRID = np.linspace(0, 24, 513)
_SMOOTHING = {"Dhat1": 0.8, "Dhat4": 1.0, "Dhat5": 4.0}


class Activity(Displayed):
    """A species' activity through the day.

    Parameters
    ----------
    hours : array-like
        The time of each event, from 0 to 24.

    Attributes
    ----------
    events : int
        The number of times.
    concentration : float
        That of the von Mises kernel.

    Raises
    ------
    InputError
        If a time is outside the day, or all are the same.

    Examples
    --------
    >>> night = Activity([20, 21, 22, 22.5, 23, 0, 1, 1.5, 2, 4])
    >>> night.share(18, 6) > 0.95
    True
    """

    @checks_arguments
    def __init__(self, hours: Values) -> None:
        times = np.asarray(hours, dtype=float).ravel()
        if not ((times >= 0) & (times <= 24)).all():
            raise InputError("Times of day must be hours from 0 to 24.")
        seconds = np.rint(times * 3600).astype(np.int64) % _DAY
        counts = np.bincount(seconds, minlength=_DAY)
        if np.count_nonzero(counts) < 2:
            raise InputError("An activity curve needs events at two or more times of day.")
        self.events = len(times)
        self._hours, self._counts = np.flatnonzero(counts) / 3600, counts[counts > 0]
        self._moments = np.fft.rfft(counts)[:_MOST_HARMONICS] / self.events
        self.concentration = _concentration(np.abs(self._moments[1:4]), self.events)

    @property
    def level(self) -> float:
        """The share of the day spent active, if all animals are active at the peak."""
        return float(1 / (24 * self.density(_LEVEL_GRID).max()))

    @checks_arguments
    def density(self, hours: Values | float) -> NDArray[np.float64]:
        """Return the height of the activity curve.

        Parameters
        ----------
        hours : array-like
            Times of day, from 0 to 24.

        Returns
        -------
        numpy.ndarray
            The share of the day's activity per hour, at each time.
        """
        return self._density(np.asarray(hours, dtype=float))

    @checks_arguments
    def share(self, start: float, end: float) -> float:
        """Return the share of the day's activity that falls between two times.

        Parameters
        ----------
        start, end : float
            Hours from 0 to 24. An `end` before the `start` is on the next day.

        Returns
        -------
        float
            From 0 to 1.

        Raises
        ------
        InputError
            If the two are equal, or are not hours of a day.
        """
        _check_hours(start, end)
        orders, coefficients = self._harmonics()
        angles = 2 * np.pi * np.array([start, end if end > start else end + 24]) / 24
        waves = (np.exp(1j * np.outer(angles, orders)) @ (coefficients / (1j * orders))).real
        return float(np.clip(np.diff(angles + 2 * waves)[0] / (2 * np.pi), 0, 1))

    @checks_arguments
    def overlap(
        self, other: Activity, *, estimator: Literal["Dhat1", "Dhat4", "Dhat5"] | None = None
    ) -> float:
        """Estimate the area under both curves, from 0 to 1.

        Parameters
        ----------
        other : Activity
        estimator : {"Dhat1", "Dhat4", "Dhat5"}, optional
            By default Dhat1 if either has under 50 events, and otherwise Dhat4.

        Returns
        -------
        float

        Raises
        ------
        InputError
            If the estimator is not one of these.
        """
        estimator = estimator or ("Dhat1" if min(self.events, other.events) < 50 else "Dhat4")
        if estimator not in _SMOOTHING:
            raise InputError(f"The estimator is one of {', '.join(_SMOOTHING)}, not {estimator!r}.")
        smoothing = _SMOOTHING[estimator]
        if estimator == "Dhat1":
            ours, theirs = (each._density(_OVERLAP_GRID[1:], smoothing) for each in (self, other))
            return float(np.minimum(ours / ours.sum(), theirs / theirs.sum()).sum())

        def density(of: Activity, hours: NDArray[np.float64]) -> NDArray[np.float64]:
            if self.events + other.events <= _MOST_EXACT:
                return of._density(hours, smoothing)
            return np.interp(hours, _OVERLAP_GRID, of._density(_OVERLAP_GRID, smoothing))

        ratios = [
            density(far, own._hours) / density(own, own._hours)
            for own, far in ((self, other), (other, self))
        ]
        if estimator == "Dhat4":
            return (
                self._mean(np.minimum(ratios[0], 1)) + other._mean(np.minimum(ratios[1], 1))
            ) / 2
        return self._mean(ratios[0] > 1) + other._mean(ratios[1] >= 1)

    def _mean(self, values: NDArray[Any]) -> float:
        return float(self._counts @ values / self.events)

    def _harmonics(self, smoothing: float = 1.0) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """Return the orders above 0 and their coefficients, in the curve's Fourier series."""
        concentration = self.concentration / smoothing
        orders = np.arange(1, min(int(10 * concentration**0.5) + 20, len(self._moments)))
        return orders, self._moments[orders] * ive(orders, concentration) / ive(0, concentration)

    def _density(self, hours: NDArray[np.float64], smoothing: float = 1.0) -> NDArray[np.float64]:
        _, coefficients = self._harmonics(smoothing)
        waves = polyval(np.exp(2j * np.pi * hours / 24), np.r_[0, coefficients]).real
        return np.maximum((1 + 2 * waves) / 24, 1e-300)

    def __repr__(self) -> str:
        return f"<Activity: {self.events:,} events, level {self.level:.2f}>"

    def _summary(self) -> Summary:
        peak = _LEVEL_GRID[self.density(_LEVEL_GRID).argmax()] % 24
        facts = {"Events": self.events, "Most active": f"{int(peak):02}:{int(peak % 1 * 60):02}"}
        return "Activity", facts | {"Share of the day spent active": self.level}, None

    def _draw(self, ax: Axes, **style: Any) -> None:
        ax.plot(_LEVEL_GRID, self.density(_LEVEL_GRID), **style)
        ax.set(title="Activity", xlabel="Hour of the day", ylabel="Share of activity per hour")
        ax.set(xlim=(0, 24), xticks=range(0, 25, 3))
        ax.set_ylim(0, 1.05 * ax.dataLim.ymax)


@checks_arguments
def activity(survey: Survey, species: str) -> Activity:
    """Fit a species' daily activity to the local clock times of its events.

    Parameters
    ----------
    survey : Survey
    species : str
        Its name, in any letter case.

    Returns
    -------
    Activity

    Raises
    ------
    InputError
        If the survey holds dates without times of day.
    """
    hours = hours_of(events_of(with_times(events(survey)), species))
    if 1 < len(hours) < FEW_EVENTS:
        warn(f"The activity of '{species}' rests on only {len(hours)} events.")
    return Activity(hours)


def hours_of(found: pd.DataFrame) -> NDArray[np.float64]:
    return found["timestamp"].to_numpy().astype(np.int64) % _DAY / 3600


def within(hours: NDArray[np.float64], start: float, end: float) -> NDArray[np.bool_]:
    _check_hours(start, end)
    return (hours >= start) & (hours < end) if start < end else (hours >= start) | (hours < end)


def with_times(found: pd.DataFrame) -> pd.DataFrame:
    """Keep the events that have a time of day, or refuse if none has."""
    midnight = hours_of(found) == 0
    if len(found) and midnight.all():
        raise InputError(
            "Activity cannot be estimated: every time is midnight, so the survey holds only dates. "
            "Export it again with the times of day."
        )
    # A clock that shows minutes puts one event in 1,440 at midnight.
    if midnight.sum() > 3 + len(found) / 200:
        warn(f"{midnight.sum():,} events at exactly midnight lack a time, and are not activity.")
        return found[~midnight]
    return found


def _check_hours(start: float, end: float) -> None:
    if not (0 <= start < 24 and 0 <= end <= 24 and start != end):
        raise InputError(f"Hours must be two different times from 0 to 24, not {start} and {end}.")


def _concentration(moments: NDArray[np.float64], count: int) -> float:
    """Taylor's plug-in rule, for the most concentrated of three von Mises moment fits."""

    def fit(order: int, moment: float) -> float:
        def excess(kappa: float) -> float:
            return ive(order, kappa) / ive(0, kappa) - moment

        return (
            _MOST_CONCENTRATED
            if excess(_MOST_CONCENTRATED) < 0
            else brentq(excess, 0, _MOST_CONCENTRATED)
        )

    kappa = max(fit(order, moment) for order, moment in enumerate(moments, 1))
    roughness = 3 * kappa**2 * ive(2, 2 * kappa) / (4 * np.sqrt(np.pi) * ive(0, kappa) ** 2)
    return float((count * roughness) ** 0.4)
