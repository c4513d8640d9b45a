"""Numbers as text, for ASCII grids and lists.

A project may write a map for every pair of focal nodes. `numpy.savetxt` takes about four times as
long as this kernel, on one thread only, and would then be most of the run.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.solver.lanes import Floats, Pointer, kernel, start_of, step

Bytes = NDArray[np.uint8]

_POWERS = np.array([float(f"1e{power}") for power in range(309)])
_SPACE, _NEWLINE, _PLUS, _MINUS, _POINT, _ZERO, _E = b" \n+-.0e"
_DIGITS = 10
_LONGEST = len("-1.234567891e-100 ")


def format_rows(values: Floats) -> Bytes:
    """Return finite values as lines of text, with ten significant digits."""
    text = np.empty(values.size * _LONGEST + _LONGEST, np.uint8)
    return text[: _format(np.ascontiguousarray(values, dtype=np.float64), text)]


@step
def _write_digits(text: Pointer, at: int, number: int, count: int, point: int) -> int:
    """Write `count` digits, with a decimal point after the first `point` unless that is all."""
    rest = np.uint64(number)
    for place in range(count - 1, -1, -1):
        text[at + place + (place >= point)] = _ZERO + np.int64(rest % np.uint64(10))
        rest //= np.uint64(10)
    if point >= count:
        return at + count
    text[at + point] = _POINT
    end = at + count + 1
    while text[end - 1] == _ZERO:
        end -= 1
    return end - (text[end - 1] == _POINT)


@kernel
def _format(values: Floats, characters: Bytes) -> int:
    text, at = start_of(characters), 0
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            value = abs(values[row, column])
            if value < 1e-290:
                text[at] = _ZERO
                at += 1
            else:
                text[at] = _MINUS
                at += values[row, column] < 0
                power = math.floor(math.log10(value))
                shift = _DIGITS - 1 - power
                scaled = value * _POWERS[shift] if shift >= 0 else value / _POWERS[-shift]
                number = np.int64(scaled + 0.5)
                if number >= 10**_DIGITS:
                    number, power = number // 10, power + 1
                is_plain = -4 <= power < _DIGITS
                leading = power if is_plain else 0
                at = _write_digits(text, at, number, _DIGITS - min(leading, 0), max(leading, 0) + 1)
                if not is_plain:
                    text[at], text[at + 1] = _E, _MINUS if power < 0 else _PLUS
                    width = 2 + (abs(power) >= 100)
                    at = _write_digits(text, at + 2, abs(power), width, width)
            text[at] = _SPACE
            at += 1
        text[at - 1] = _NEWLINE
    return at
