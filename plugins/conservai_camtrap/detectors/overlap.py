"""How boxes overlap, and non-maximum suppression."""

from __future__ import annotations

import numpy as np
import torch
from torchvision.ops import batched_nms, box_convert, box_iou

from conservai_camtrap.boxes import CATEGORY, CONFIDENCE, Boxes

_MOST_BOXES = 100


def overlaps(boxes: Boxes, others: Boxes) -> np.ndarray:
    """Return the intersection over union of each box with each of the others."""
    return box_iou(_corners(boxes), _corners(others)).numpy()


def without_overlaps(boxes: Boxes, overlap: float) -> Boxes:
    """Drop each box that overlaps a more confident one of its category by more than this."""
    rows = torch.from_numpy(boxes)
    kept = batched_nms(_corners(boxes), rows[:, CONFIDENCE], rows[:, CATEGORY].long(), overlap)
    return boxes[kept[:_MOST_BOXES].numpy()]


def without_parts(boxes: Boxes) -> Boxes:
    """Drop each box that mostly holds, or lies in, a more confident one of its category."""
    boxes = without_overlaps(boxes, 0.5)
    low, high, area = boxes[:, :2], boxes[:, :2] + boxes[:, 2:4], boxes[:, 2:4].prod(1)
    shared = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0).prod(2)
    nested = shared > 0.7 * np.minimum.outer(area, area)
    nested &= np.equal.outer(boxes[:, CATEGORY], boxes[:, CATEGORY])
    kept: list[int] = []
    for position in range(len(boxes)):
        if not nested[position, kept].any():
            kept.append(position)
    return boxes[kept]


def _corners(boxes: Boxes) -> torch.Tensor:
    return box_convert(torch.from_numpy(boxes[:, :4]), "xywh", "xyxy")
