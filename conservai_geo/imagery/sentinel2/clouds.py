"""Which cells the scene classification calls clear."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError
from conservai_geo.imagery.read.sampling import cell_metres

Mask = NDArray[np.bool_]
Classes = NDArray[np.uint8]


def is_ground(classes: Any) -> Any:
    """Mark vegetation (4), bare ground (5), water (6) and the unclassified (7)."""
    return (classes >= 4) & (classes <= 7)


def is_cloud(classes: Classes) -> Mask:
    """Mark cloud shadow (3) and cloud (8, 9)."""
    return (classes == 3) | (classes == 8) | (classes == 9)


@dataclass(frozen=True)
class CloudBuffer:
    """A disc of cells: how many columns it reaches, for each row out from its middle."""

    reach: tuple[int, ...]

    @classmethod
    def on(cls, grid: GeoBox, metres: float) -> CloudBuffer:
        """Return the disc of the cells whose centres lie within a distance."""
        if not 0 <= metres <= 10_000:
            raise InputError(f"cloud_buffer is {metres:g}. Give metres, from 0 to 10000.")
        height, width = cell_metres(grid)
        radius = metres * (1 + 1e-9)
        rows = range(int(radius / height) + 1)
        return cls(tuple(int(math.sqrt(radius**2 - (row * height) ** 2) / width) for row in rows))

    @property
    def margin(self) -> int:
        """The cells by which classes must extend beyond the block they are for."""
        return max(len(self.reach) - 1, self.reach[0])

    def inner(self, padded: Any) -> Any:
        """Cut the margin off the last two axes."""
        margin = self.margin
        return padded[..., margin:-margin, margin:-margin] if margin else padded

    def clear(self, classes: Classes) -> Mask:
        """Mark clear ground beyond the buffer. `classes` has a margin; the result has none.

        >>> classes = np.array([[4, 4, 4, 4], [9, 4, 4, 4], [4, 4, 4, 4]], np.uint8)
        >>> CloudBuffer((1, 0)).clear(classes)
        array([[False,  True]])
        """
        clear = is_ground(self.inner(classes))
        margin, (height, width) = self.margin, clear.shape
        if not margin or not (cloud := is_cloud(classes)).any():
            return clear
        # The disc is a stack of bars that lengthen towards its middle row.
        bars = cloud[:, margin : margin + width].copy()
        near = np.zeros_like(clear)
        length = 0
        for row, reach in reversed(list(enumerate(self.reach))):
            for shift in range(length + 1, reach + 1):
                bars |= cloud[:, margin + shift :][:, :width]
                bars |= cloud[:, margin - shift :][:, :width]
            length = reach
            near |= bars[margin + row :][:height]
            near |= bars[margin - row :][:height]
        return clear & ~near
