"""Shannon diversity at a site, corrected for the species that were missed.

The estimator and its bootstrap are those of Chao, Wang and Jost (2013), Methods in Ecology and
Evolution 4: 1091-1100.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma

# The variance of the logarithm of richness, which a list of species cannot tell.
LIST_VARIANCE = 0.02
_RESAMPLES = 200
_MANY_EVENTS = 200
_MOST_UNSEEN = 500
_STEP = 0.4
_NODES = np.exp(np.arange(-36, 4, _STEP))


def shannon_indices(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return each row's plain index, corrected index, its variance and the sample coverage.

    All four are NaN for a row of zeros.
    """
    return np.array([_indices(np.sort(row[row > 0])) for row in counts]).reshape(-1, 4)


def bounded_variance(
    variance: NDArray[np.float64], events: NDArray[np.int64], ceiling: float
) -> NDArray[np.float64]:
    """Keep an index's variance believable where there are few events."""
    # The index's variance is Var(ln p) / n, and Var(ln p) is near 1 in real communities.
    floor = 1 / (events + 1)
    # No quantity between 0 and the ceiling can vary by more than this.
    return np.fmax(variance, floor).clip(max=ceiling**2 / 4)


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
