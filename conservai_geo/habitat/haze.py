"""Telling haze, cloud and shadow that the cloud mask missed from change on the ground.

Cleared land is bright in blue too, but soil gains about twice as much red as blue. Haze and cloud
are white or bluish. Shadow darkens every band together, and leaves the colour as it was.

Colours are arrays that hold red, green, blue and near infrared reflectance along their first axis.
"""

from __future__ import annotations

from dataclasses import dataclass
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
_LEAST_GREENNESS = 0.02
_DARKEST = 0.001
# What a change of sun angle or of processing can do to a whole scene.
_LARGEST_OFFSET, _LARGEST_FACTOR = 0.02, 1.45


def as_colours(red: Any, green: Any, blue: Any, ndvi: Any = np.nan) -> Colours:
    """Recover near infrared from NDVI. Without it, the tests use the visible bands alone."""
    infrared = red * (1 + ndvi) / np.maximum(1 - ndvi, 1e-3)
    return np.stack([red, green, blue, infrared], dtype=np.float32)


@dataclass(frozen=True)
class ColourShift:
    """What a whole scene gained in each band, as a factor and an offset."""

    factors: tuple[float, ...] = (1, 1, 1, 1)
    offsets: tuple[float, ...] = (0, 0, 0, 0)

    def undo(self, colours: Colours) -> Colours:
        bands = zip(colours, self.factors, self.offsets, strict=True)
        return np.stack([(band - offset) / factor for band, factor, offset in bands])


def colour_shift(before: Colours, after: Colours, steady: Mask) -> ColourShift:
    """Measure the shift on the `steady` cells of a sample, whose score hardly changed.

    Haze adds to the visible bands, and a new sensor multiplies them. One kind of cover cannot tell
    the two apart, so all the cells decide.
    """
    earlier, later = before[:, steady], after[:, steady]
    ratios = np.maximum(later, _DARKEST) / np.maximum(earlier, _DARKEST)
    factors = np.clip(_medians(ratios, 1), 1 / _LARGEST_FACTOR, _LARGEST_FACTOR).tolist()

    def with_offsets(factors: list[float]) -> ColourShift:
        rest = _medians(later - np.array(factors, np.float32)[:, None] * earlier, 0)
        offsets = np.clip(rest, -_LARGEST_OFFSET, _LARGEST_OFFSET).tolist()
        return ColourShift(tuple(factors), tuple(offsets))

    def misfit(shift: ColourShift) -> float:
        left = abs(greenness(shift.undo(after)) - greenness(before))
        return float(np.nansum(np.minimum(left, _SAME_COLOUR / 2)))

    return min(with_offsets([1, 1, 1, factors[3]]), with_offsets(factors), key=misfit)


def _medians(bands: NDArray[Any], default: float) -> NDArray[Any]:
    known = (band[np.isfinite(band)] for band in bands)
    return np.array([np.median(band) if band.size else default for band in known], float)


def follows_the_scene(change: NDArray[np.float32], unshifted: NDArray[np.float32]) -> Mask:
    """Mark where undoing the scene's shift takes away most of a change in `greenness`.

    One shift of colour moves H far more on grass than on forest, which is at the top of its scales.
    """
    return (abs(change) > _LEAST_GREENNESS) & (abs(unshifted) < abs(change) / 2)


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
    return ~as_bright & (abs(greenness(colours) - greenness(other)) < _SAME_COLOUR)


def greenness(colours: Colours) -> NDArray[np.float32]:
    """Return NDVI, or without near infrared the same contrast of green with red."""
    red, green, _, infrared = colours
    bright = np.where(np.isnan(infrared), green, infrared)
    return (bright - red) / np.maximum(bright + red, 1e-6)
