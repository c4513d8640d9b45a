"""Any object detector of the transformers library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from PIL import Image

from conservai_camtrap.boxes import (
    ANIMAL,
    ANY_ANIMAL,
    LOWEST_CONFIDENCE,
    Boxes,
    category_of,
    from_corners,
)
from conservai_camtrap.detectors.folding import fold_frozen_norms
from conservai_camtrap.detectors.overlap import without_overlaps
from conservai_camtrap.labels import name_key
from conservai_camtrap.networks.pretrained import input_side, load_pretrained
from conservai_camtrap.networks.runtime import in_mixed_precision
from conservai_camtrap.paths import some
from conservai_camtrap.taxonomy import EMPTY_LABELS
from conservai_geo import warn

_EVERYDAY_OBJECTS = {"chair", "bottle", "bicycle"}
_EVERYDAY_ANIMALS = {
    "bear", "bird", "cat", "cow", "dog", "elephant", "giraffe", "horse", "sheep", "zebra",
}  # fmt: skip


def categories_of(names: Mapping[int, str]) -> dict[int, int]:
    """Map a model's classes to categories.

    A general model, known by its chairs and bottles, has few animal classes, and takes a deer
    for a sheep or a cow. In a wildlife model, every class but people and vehicles is an animal.

    >>> categories_of({0: "chair", 1: "bottle", 2: "bicycle", 3: "cow"}), categories_of({0: "elk"})
    ({2: 3, 3: 1}, {0: 1})
    """
    keys = {number: name_key(name) for number, name in names.items()}
    general = set(keys.values()) >= _EVERYDAY_OBJECTS
    animals = _EVERYDAY_ANIMALS if general else set(keys.values()) - {*EMPTY_LABELS, "n/a"}
    return {n: category_of(k) for n, k in keys.items() if k in animals or category_of(k) != ANIMAL}


class HuggingFaceDetector:
    reentrant = True

    def __init__(self, source: str, device: torch.device) -> None:
        model, self._processor = load_pretrained("AutoModelForObjectDetection", source)
        fold_frozen_norms(model)
        self.model, self._device = model.to(device), device
        self._categories = categories_of(model.config.id2label)
        names = [model.config.id2label[n] for n, kind in self._categories.items() if kind == ANIMAL]
        if not set(map(name_key, names)) <= {*ANY_ANIMAL, *_EVERYDAY_ANIMALS}:
            warn(
                f"The detector's classes ({some(names)}) all count as 'animal'. Species come from "
                "a model, or from results in MegaDetector's format."
            )
        self.side = input_side(self._processor)

    def prepare(self, image: Image.Image) -> Mapping[str, torch.Tensor]:
        return self._processor(images=image, return_tensors="pt")

    def detect(self, prepared: Sequence[Mapping[str, torch.Tensor]]) -> list[Boxes]:
        # Padding would make an image's boxes depend on its batch, so only like shapes share one.
        alike = groupby(prepared, lambda inputs: inputs["pixel_values"].shape)
        return [boxes for _, group in alike for boxes in self._detect_alike(list(group))]

    @torch.inference_mode()
    def _detect_alike(self, group: Sequence[Mapping[str, torch.Tensor]]) -> list[Boxes]:
        inputs = {
            name: torch.cat([one[name] for one in group]).to(self._device) for name in group[0]
        }
        logits, boxes = in_mixed_precision(
            self._device, lambda: attrgetter("logits", "pred_boxes")(self.model(**inputs))
        )
        output = SimpleNamespace(logits=logits, pred_boxes=boxes)
        found = self._processor.post_process_object_detection(output, threshold=LOWEST_CONFIDENCE)
        return [self._boxes(one) for one in found]

    def _boxes(self, found: Mapping[str, Any]) -> Boxes:
        category = np.array([self._categories.get(label, 0) for label in found["labels"].tolist()])
        corners, scores = (found[name].cpu().numpy()[category > 0] for name in ("boxes", "scores"))
        # One animal may be found as both a dog and a bear.
        return without_overlaps(from_corners(corners, scores, category[category > 0]), 0.7)
