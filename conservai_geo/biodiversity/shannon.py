"""Shannon diversity at stations, corrected for the species that were missed.

The estimator and its bootstrap are those of Chao, Wang and Jost (2013), Methods in Ecology and
Evolution 4: 1091-1100.
"""

from __future__ import annotations

import math
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import digamma

from conservai_geo.surveys import Survey, event_counts, trap_nights
from conservai_geo.surveys.places import station_positions

_RESAMPLES = 200
_MANY_EVENTS = 200
_MOST_UNSEEN = 500
_STEP = 0.4
_NODES = np.exp(np.arange(-36, 4, _STEP))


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
    indices = np.array([_indices(np.sort(row[row > 0])) for row in counts.to_numpy()])
    table[["shannon", "shannon_chao", "shannon_variance", "coverage"]] = indices.reshape(-1, 4)
    return table.reset_index()


def _indices(counts: NDArray[np.int64]) -> tuple[float, float, float, float]:
    if not len(counts):
        return math.nan, math.nan, math.nan, math.nan
    total = int(counts.sum())
    shannon = float(np.sum(counts / total * np.log(total / counts)))
    coverage, unseen = _coverage(counts)
    variance = _variance(_assemblage(counts, coverage, unseen), total, coverage)
    return shannon, float(_chao_entropy(counts[None])[0]), variance, coverage


def _variance(shares: NDArray[np.float64], total: int, coverage: float) -> float:
    if total >= _MANY_EVENTS and coverage >= 0.97:
        # So little is corrected that the plain index's large-sample variance serves.
        surprise = -np.log(shares)
        spread = shares @ (surprise - shares @ surprise) ** 2
        return float(spread / total + (len(shares) - 1) / (2 * total**2))
    resamples = np.random.default_rng(0).multinomial(total, shares, _RESAMPLES)
    return float(_chao_entropy(resamples).var(ddof=1))


def _chao_entropy(samples: NDArray[np.int64]) -> NDArray[np.float64]:
    """Estimate entropy from each row of counts. All rows have the same total."""
    n = int(samples[0].sum())
    seen = (samples / n * (digamma(n) - digamma(np.maximum(samples, 1)))).sum(axis=1)
    f1, f2 = (samples == 1).sum(axis=1), (samples == 2).sum(axis=1)
    rare = (n - 1) * np.where(f2 > 0, f1, np.maximum(f1 - 1, 0))
    z = (rare / (rare + 2 * np.maximum(f2, 1)))[:, None]
    # The paper's closed form for the sum of z^k / (n + k) loses every digit at large n. It is also
    # the integral of e^(-nt) / (1 - z e^(-t)), which the trapezium rule in log t gives to 1e-10.
    series = (1 / (1 - z * np.exp(-_NODES / n))) @ (_STEP * _NODES * np.exp(-_NODES)) / n
    return seen + f1 / n * z[:, 0] * series


def _coverage(counts: NDArray[np.int64]) -> tuple[float, float]:
    """Return the sample coverage, and the Chao1 estimate of the number of unseen species."""
    n, f1, f2 = int(counts.sum()), int((counts == 1).sum()), int((counts == 2).sum())
    unseen = (n - 1) / n * (f1**2 / (2 * f2) if f2 else f1 * (f1 - 1) / 2)
    return (1 - f1 * unseen / (n * unseen + f1) if f1 else 1.0), unseen


def _assemblage(counts: NDArray[np.int64], coverage: float, unseen: float) -> NDArray[np.float64]:
    """Estimate the true shares: the rarer species seen give up what the unseen ones are owed."""
    shares = counts / counts.sum()
    if coverage == 1:
        return shares
    excess = shares * (1 - shares) ** counts.sum()
    shares = np.maximum(shares - (1 - coverage) * excess / excess.sum(), 0)
    missed = min(math.ceil(unseen), _MOST_UNSEEN)
    shares = np.append(shares, np.full(missed, (1 - coverage) / missed))
    return shares / shares.sum()
