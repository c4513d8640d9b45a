"""A period's general shift and noise, measured so that a wide loss passes for neither.

A fire over half of the area moves the median change, and widens the spread about it. Both are then
measured on the land that it spared.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from conservai_geo.habitat.change import LARGEST_SHIFT, general_shift, spread, threshold_for

_LEAST_SHARE_SPARED = 0.1
_LEAST_SHARE_FALLEN = 0.2  # less than this hardly moves the median or the spread


class Shift(NamedTuple):
    size: float
    threshold: float  # the least change that counts
    steady: NDArray[np.bool_]  # the cells that moved with the scene, and no further


def measure_shift(
    before: NDArray[Any], change: NDArray[Any], comparisons: int = 1, fixed: float | None = None
) -> Shift:
    """Measure a sample of cells. A `fixed` threshold replaces the one from their noise."""
    known, least = np.isfinite(change), threshold_for(0)
    before, differences = before[known], change[known]
    if not differences.size:
        return Shift(0, fixed or least, known)
    if spared := _spared_land(before, differences):
        size, threshold = spared[0], fixed or threshold_for(spared[1], comparisons)
        return Shift(size, threshold, abs(change - size) <= threshold)
    median, noise = spread(differences)
    threshold = fixed or threshold_for(noise, comparisons)
    size = general_shift(before, differences, threshold)
    if median < -3 * least:
        # The spread is that of the damage, and the least damaged land is not steady.
        return Shift(size, fixed or min(threshold, -median / 3), np.zeros_like(known))
    return Shift(size, threshold, abs(change - size) <= threshold)


def _spared_land(before: NDArray[Any], differences: NDArray[Any]) -> tuple[float, float] | None:
    """Return the shift and noise of the better land that a wide loss spared, if there is any."""
    # The poorest land may have held steady only because it had no room to fall.
    better = differences[before >= np.median(before) - LARGEST_SHIFT]
    near = better[abs(better) <= LARGEST_SHIFT]
    if near.size < _LEAST_SHARE_SPARED * better.size:
        return None
    centre = float(np.median(near))
    rises = better[better >= centre] - centre  # no loss lies among these
    noise = spread(np.concatenate([rises, -rises]))[1]
    width = max(noise, threshold_for(0) / 3)
    # Spared land is a peak of its own, and not the tail of a scene that shifted.
    peak, below = ((abs(better - x) <= width).sum() for x in (centre, centre - 2 * width))
    is_wide = (differences < centre - 3 * width).mean() >= _LEAST_SHARE_FALLEN
    return (centre, noise) if is_wide and peak > 2 * below else None
