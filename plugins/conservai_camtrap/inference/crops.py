"""The parts of a frame that are compared with a list's names."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from conservai_camtrap.boxes import ANIMAL, CATEGORY, CONFIDENCE, Boxes
from conservai_camtrap.images import crop, square

MOST_CROPS = 3
SIDE = 448
_MARGIN = 1.15
_SURE = 0.5


def possible_animals(boxes: Boxes) -> list[int]:
    """Return the positions of the animals, or else of a person or vehicle that may be one."""
    animals: list[int] = np.flatnonzero(boxes[:, CATEGORY] == ANIMAL).tolist()
    return animals or np.flatnonzero(boxes[:1, CONFIDENCE] < _SURE).tolist()


def crops_of(image: Image.Image, animals: Boxes | None) -> list[NDArray[np.uint8]]:
    """Cut a square round each box, which keeps the animal's shape. With None, keep the whole."""
    if animals is None:
        return [square(image, SIDE)]
    size, pictures = np.array(image.size), []
    for box in animals:
        extent = np.minimum(_MARGIN * (box[2:4] * size).max() / size, 1)
        corner = np.clip(box[:2] + (box[2:4] - extent) / 2, 0, 1 - extent)
        pictures.append(square(crop(image, np.array([*corner, *extent])), SIDE))
    return pictures
