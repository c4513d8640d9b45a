"""Rounding away the last bits of float32 values, which are noise and do not compress."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from conservai_geo.store.declarations import Precision

Cells = NDArray[np.float32]

# From here up, neighbouring float32 values lie a millionth apart or more.
_ALREADY_COARSE = np.float32(8)
_FOUR_DIGITS, _THREE_DIGITS = 14, 10  # bits


def rounded(cells: Cells, precision: Precision) -> Cells:
    """Move no value by more than 0.0031% of itself, nor at "six decimals" by over 0.0000005.

    >>> cells = np.float32([0.123456789, 1234.5678, 1.2345678e-9])
    >>> [f"{x:.8g}" for x in rounded(cells, "six decimals")]
    ['0.12345695', '1234.5677', '1.2345822e-09']
    """
    if precision == "exact":
        return cells
    result = _to_bits(cells, _FOUR_DIGITS)
    if precision == "six decimals":
        size = abs(cells)
        shift = np.copysign(_ALREADY_COARSE, cells)  # pushes the lower bits out of the mantissa
        np.copyto(result, cells + shift - shift, where=size >= 2.0 ** (_FOUR_DIGITS - 20))
        np.copyto(result, cells, where=size >= _ALREADY_COARSE)
    return result


def for_display(cells: Cells) -> Cells:
    return _to_bits(cells, _THREE_DIGITS)


def _to_bits(cells: Cells, bits: int) -> Cells:
    """Keep that many of the mantissa's 23 bits."""
    dropped = 23 - bits
    pattern = cells.view(np.uint32) + np.uint32(1 << dropped - 1)
    pattern &= np.uint32(2**32 - (1 << dropped))
    return np.where(np.isnan(cells), cells, pattern.view(np.float32))
