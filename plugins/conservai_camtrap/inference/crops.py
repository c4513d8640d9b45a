"""The parts of a frame that are compared with a list's names."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from conservai_camtrap.boxes import ANIMAL, CATEGORY, CONFIDENCE, Boxes
from conservai_camtrap.images import crop, square

MOST_CROPS = 3
SIDE = 448
MARGINS = (1.15, 1.8)
"""A close view shows the coat, and a wide one the animal's size and whatever its box cut off."""
_SURE = 0.5


def possible_animals(boxes: Boxes) -> list[int]:
    """Return the positions of the animals, or else of a person or vehicle that may be one."""
    animals: list[int] = np.flatnonzero(boxes[:, CATEGORY] == ANIMAL).tolist()
    return animals or np.flatnonzero(boxes[:1, CONFIDENCE] < _SURE).tolist()


def crops_of(image: Image.Image, animals: Boxes | None) -> NDArray[np.uint8]:
    """Return pictures by animal and by margin. With None, the whole frame is the only one."""
    if animals is None:
        return square(image, SIDE)[None, None]
    return np.array([[_round(image, box, margin) for margin in MARGINS] for box in animals])


def _round(image: Image.Image, box: Boxes, margin: float) -> NDArray[np.uint8]:
    """Cut a square round a box, which keeps the animal's shape."""
    size = np.array(image.size)
    extent = np.minimum(margin * (box[2:4] * size).max() / size, 1)
    corner = np.clip(box[:2] + (box[2:4] - extent) / 2, 0, 1 - extent)
    return square(crop(image, np.array([*corner, *extent])), SIDE)
