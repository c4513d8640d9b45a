"""Numbers to text and back, for ASCII grids and lists.

Reading with `numpy.loadtxt` adds a tenth or more to a pairwise job. A project may write a map for
every pair of focal nodes, and `numpy.savetxt`, four times slower, would then be most of the run.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.solver.lanes import Floats, Pointer, kernel, start_of, step

Bytes = NDArray[np.uint8]

_POWERS = np.array([float(f"1e{power}") for power in range(309)])
_SPACE, _NEWLINE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _E = b" \n+,-.0e"
_DIGITS = 10
_LONGEST = len("-1.234567891e-100 ")


def parse_numbers(text: bytes, count: int) -> Floats | None:
    """Return exactly `count` plain decimal numbers, or None if the text holds anything else."""
    numbers = np.empty(count)
    return numbers if _parse(np.frombuffer(text, np.uint8), numbers) == count else None


def format_rows(values: Floats) -> Bytes:
    """Return finite values as lines of text, with ten significant digits."""
    text = np.empty(values.size * _LONGEST + _LONGEST, np.uint8)
    return text[: _format(np.ascontiguousarray(values, dtype=np.float64), text)]


@kernel
def _parse(characters: Bytes, numbers: Floats) -> int:
    text, end = start_of(characters), characters.size
    at = count = 0
    while at < end:
        if text[at] <= _SPACE:
            at += 1
            continue
        sign = -1.0 if text[at] == _MINUS else 1.0
        at += text[at] == _MINUS or text[at] == _PLUS
        whole = power = digits = points = 0
        while at < end:
            if _ZERO <= text[at] <= _ZERO + 9:
                digits += 1
                power -= points
                if whole < 10**17:
                    whole = whole * 10 + (text[at] - _ZERO)
                else:
                    power += 1
            elif text[at] == _POINT or text[at] == _COMMA:
                points += 1
            else:
                break
            at += 1
        if at + 1 < end and text[at] | 32 == _E:
            direction = -1 if text[at + 1] == _MINUS else 1
            at += 1 + (text[at + 1] == _MINUS or text[at + 1] == _PLUS)
            exponent = 0
            while at < end and _ZERO <= text[at] <= _ZERO + 9 and exponent < 1000:
                exponent = exponent * 10 + (text[at] - _ZERO)
                at += 1
            power += direction * exponent
        is_ended = at == end or text[at] <= _SPACE
        if not is_ended or not digits or points > 1 or abs(power) > 280 or count == numbers.size:
            return -1
        numbers[count] = sign * (whole * _POWERS[power] if power >= 0 else whole / _POWERS[-power])
        count += 1
    return count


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
