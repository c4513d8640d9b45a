"""Functions as series, which numba can vectorise."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np

# Below this, series in the chance of detection are right to 1e-9.
SMALL_P = 0.05

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "nogil": True, "cache": True}
compiled = numba.njit(**_OPTIONS)
inlined = numba.njit(inline="always", **_OPTIONS)


@inlined
def fast_exp(x: float) -> float:
    """Exponential, right to 1e-11. The C library's is a call, which stops vectorisation."""
    x = max(x, -200.0)  # so that products stay clear of the slow subnormal numbers
    power = np.floor(x * 1.4426950408889634 + 0.5)
    r = x - power * 0.6931471805599453
    tail = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * tail))))
    return series * np.int64((np.int64(np.int32(power)) + 1023) << 52).view(np.float64)


@inlined
def minus_log_of_rest(p: float) -> float:
    """Return -log(1 - p), for a small p."""
    tail = 1 / 4 + p * (1 / 5 + p * (1 / 6 + p * (1 / 7)))
    return p * (1 + p * (1 / 2 + p * (1 / 3 + p * tail)))
