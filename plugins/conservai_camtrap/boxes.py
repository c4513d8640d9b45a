"""Detections as arrays, in MegaDetector's terms."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

from conservai_camtrap.labels import name_key

Boxes = NDArray[np.float32]
"""A row a box: x, y, width and height as fractions of the image, confidence and category."""

CONFIDENCE, CATEGORY = 4, 5
ANIMAL, PERSON, VEHICLE = 1, 2, 3
CATEGORIES = {ANIMAL: "animal", PERSON: "person", VEHICLE: "vehicle"}
LOWEST_CONFIDENCE = 0.02
ANY_ANIMAL = ("animal", "animals", "wildlife", "group")
"""What detectors call an animal of no particular species."""
_PEOPLE = ("person", "persons", "human", "humans", "people", "homo sapiens")
_VEHICLES = (
    "vehicle", "vehicles", "car", "truck", "bus", "motorcycle", "motorbike", "bicycle", "boat",
)  # fmt: skip


def category_of(name: str) -> int:
    """Return the category of a wildlife label: an animal, unless it is a person or a vehicle."""
    key = name_key(name)
    return PERSON if key in _PEOPLE else VEHICLE if key in _VEHICLES else ANIMAL


def as_boxes(rows: ArrayLike, columns: int = 6) -> Boxes:
    """Clip rows to the image and sort them, the most confident first. Extra columns follow."""
    boxes = np.array(rows, dtype=np.float32).reshape(-1, columns)
    far = np.clip(boxes[:, :2] + boxes[:, 2:4], 0, 1)
    boxes[:, :2] = np.clip(boxes[:, :2], 0, 1)
    boxes[:, 2:4] = far - boxes[:, :2]
    boxes = boxes[(boxes[:, 2:4] > 0).all(1)]
    return boxes[np.argsort(-boxes[:, CONFIDENCE], kind="stable")]


def from_corners(corners: ArrayLike, confidence: ArrayLike, category: ArrayLike) -> Boxes:
    low, high = np.split(np.asarray(corners).reshape(-1, 4), 2, axis=1)
    return as_boxes(np.column_stack([low, high - low, confidence, category]))


def scale_confidence(confidence: ArrayLike, temperature: float) -> NDArray[np.float64]:
    """Divide the log odds by a temperature.

    >>> scale_confidence([0.5, 0.9], 2.0).round(2)
    array([0.5 , 0.75])
    """
    return expit(logit(np.clip(np.asarray(confidence, float), 1e-6, 1 - 1e-6)) / temperature)


def rescaled(boxes: Boxes, temperature: float) -> Boxes:
    if temperature == 1:
        return boxes
    boxes = boxes.copy()
    boxes[:, CONFIDENCE] = scale_confidence(boxes[:, CONFIDENCE], temperature)
    return boxes


def confident(boxes: Boxes, threshold: float, category: int | None = None) -> Boxes:
    boxes = boxes[boxes[:, CONFIDENCE] >= np.float32(threshold)]
    return boxes if category is None else boxes[boxes[:, CATEGORY] == category]
