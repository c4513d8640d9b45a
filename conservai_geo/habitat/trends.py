"""The least-squares trend of H through time, with a level of its own for each season."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.float32]


class Trend:
    """A line for each cell of an array, fitted one period at a time by Welford's updates.

    >>> trend = Trend((1,))
    >>> for year, value in enumerate([0.8, 0.7, np.nan, 0.5]):
    ...     trend.add(year, 0, np.float32([value]))
    >>> [round(float(x[0]), 3) for x in trend.fit()]
    [-0.1, 0.0, 1.0]
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._seasons: dict[int, Cells] = {}  # the count, the mean year and the mean value
        self._sums = np.zeros((3, *shape))  # of year², year × value and value², about those means

    def add(self, year: float, season: int, values: Cells) -> None:
        if season not in self._seasons:
            self._seasons[season] = np.zeros_like(self._sums, np.float32)
        count, mean_year, mean_value = self._seasons[season]
        known = np.isfinite(values)
        years, rises = (year - mean_year) * known, np.where(known, values - mean_value, 0)
        count += known
        share = 1 / np.maximum(count, 1)
        mean_year += share * years
        mean_value += share * rises
        products = (years, years), (years, rises), (rises, rises)
        for total, (first, second) in zip(self._sums, products, strict=True):
            total += (1 - share) * first * second

    def forget_first(self, season: int, where: NDArray[np.bool_]) -> None:
        """Take back a season's first value, where it is still the only one."""
        if (own := self._seasons.get(season)) is not None:
            own[:, where & (own[0] == 1)] = 0

    def fit(self) -> tuple[Any, Any, Any]:
        """Return the slope per year, its standard error, and the degrees of freedom.

        The first two are NaN where too few periods leave nothing to judge the line by.
        """
        years, products, values = self._sums
        freedom = sum(np.maximum(own[0] - 1, 0) for own in self._seasons.values()) - 1
        years = np.where((freedom > 0) & (years > 0), years, np.nan)
        slope = products / years
        variance = np.maximum(values - slope * products, 0) / np.maximum(freedom, 1)
        return slope, np.sqrt(variance / years), freedom
