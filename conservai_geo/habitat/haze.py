"""Telling haze, cloud and shadow that the cloud mask missed from change on the ground.

Cleared land is bright in blue too, but soil gains about twice as much red as blue. Haze and cloud
are white or bluish. Shadow darkens every band together, and leaves the colour as it was.

Colours are arrays that hold red, green, blue and near infrared reflectance along their first axis.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Colours = NDArray[np.float32]
Mask = NDArray[np.bool_]

_LEAST_BLUE = 0.004
_MOST_RED_TO_BLUE = 1.15
_INFRARED_SHARE = 0.3  # haze changes it less than this. Fire, flood and paving change it more
_SHADOW_BRIGHTNESS = 0.8
_SAME_COLOUR = 0.2
# What a change of sun angle or of processing can add to a whole scene.
_LARGEST_SHIFTS = np.float32([0.02, 0.02, 0.02, 0.1])


def as_colours(red: Any, green: Any, blue: Any, ndvi: Any = np.nan) -> Colours:
    """Recover near infrared from NDVI. Without it, the tests use the visible bands alone."""
    infrared = red * (1 + ndvi) / np.maximum(1 - ndvi, 1e-3)
    return np.stack([red, green, blue, infrared], dtype=np.float32)


def colour_shift(before: Colours, after: Colours) -> Colours:
    """Return what the whole scene gained in each band, from a sample of its cells."""
    known = [band[np.isfinite(band)] for band in after - before]
    medians = np.float32([np.median(band) if band.size else 0 for band in known])
    return medians.clip(-_LARGEST_SHIFTS, _LARGEST_SHIFTS)


def obscured(colours: Colours, other: Colours, scores_lower: Mask) -> Mask:
    """Mark the cells that look like those of another period under haze, cloud or shadow.

    Haze can move a score either way. Shadow is blamed only in the period that `scores_lower`.

    >>> forest, soil = [0.025, 0.04, 0.02, 0.35], [0.15, 0.11, 0.08, 0.25]
    >>> later = np.array([soil, np.add(forest, 0.05), np.multiply(forest, 0.4)]).T
    >>> obscured(later, np.array([forest]).T, True).tolist()
    [False, True, True]
    """
    return _is_hazy(colours, other) | (scores_lower & _is_shaded(colours, other))


def _is_hazy(colours: Colours, other: Colours) -> Mask:
    red, _, blue, infrared = colours - other
    allowed = _INFRARED_SHARE * other[3]
    is_ground = (infrared < -allowed) | (infrared > allowed + _MOST_RED_TO_BLUE * blue)
    return (blue > _LEAST_BLUE) & (red < _MOST_RED_TO_BLUE * blue) & ~is_ground


def _is_shaded(colours: Colours, other: Colours) -> Mask:
    as_bright = (colours[1::2] > _SHADOW_BRIGHTNESS * other[1::2]).any(axis=0)
    return ~as_bright & (abs(_greenness(colours) - _greenness(other)) < _SAME_COLOUR)


def _greenness(colours: Colours) -> NDArray[np.float32]:
    red, green, _, infrared = colours
    bright = np.where(np.isnan(infrared), green, infrared)
    return (bright - red) / np.maximum(bright + red, 1e-6)
