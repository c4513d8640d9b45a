"""The mean of a raster within a circle round each cell."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def mean_within(values: NDArray[Any], disc: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Average the cells with data under a disc centred on each cell. No data stays no data.

    >>> mean_within(np.array([[1, 3, np.nan, 0]]), np.ones((1, 3), bool)).tolist()
    [[2.0, 2.0, nan, 0.0]]
    """
    from scipy.signal import fftconvolve  # slow to import

    known, kernel = np.isfinite(values), disc.astype(float)
    values = np.where(known, values, 0).astype(float)
    counts = fftconvolve(known.astype(float), kernel, "same").round()
    means = fftconvolve(values, kernel, "same") / counts.clip(min=1)
    # The transform leaves a trace where the mean is exactly 0.
    means[abs(means) <= 1e-12 * abs(values).max()] = 0
    return np.where(known, means, np.nan).astype(np.float32)
