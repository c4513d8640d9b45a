"""Showing true colour: one stretch for all of a result's periods."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Bands = NDArray[np.uint8]  # red, green and blue, as (band, y, x), with 0 for no data

# Even land would otherwise be stretched until its noise showed.
_NARROWEST = 70


def common_stretch(pictures: Iterable[Bands]) -> tuple[int, int]:
    """Return the values shown as black and as white.

    All three bands share them, which keeps the hues true. The middle period's ends are taken, so
    that one of cloud or snow does not darken the rest.

    >>> common_stretch([np.full((3, 2, 2), shade, np.uint8) for shade in (50, 60, 250)])
    (50, 120)
    """
    ends = [np.quantile(bands[bands > 0], (0.005, 0.998)) for bands in pictures if bands.any()]
    low, high = np.median(ends, axis=0) if ends else (1, 255)
    black = int(np.clip(low - 10, 0, 255 - _NARROWEST))
    return black, int(np.clip(high + 10, black + _NARROWEST, 255))


def stretched(bands: Bands, stretch: tuple[int, int]) -> Image.Image:
    """No data is transparent."""
    shades = np.interp(np.arange(256), stretch, (0, 255)).astype(np.uint8)
    return Image.fromarray(np.dstack([*shades[bands], np.uint8(255) * bands.all(axis=0)]))
