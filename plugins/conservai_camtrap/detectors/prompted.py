"""Any detector of the transformers library that is told in words what to find."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from conservai_camtrap.boxes import (
    ANIMAL,
    CATEGORY,
    CONFIDENCE,
    Boxes,
    category_of,
    from_corners,
)
from conservai_camtrap.detectors.overlap import without_parts
from conservai_camtrap.networks.pretrained import input_side, load_pretrained

PROMPTS = tuple(f"a photo of {x}" for x in ("an animal", "a bird", "a person", "a vehicle"))
"""They name no species, so that an animal which is not on a list is still found."""
_LOWEST_CONFIDENCE = 0.002
_SHARE_OF_BEST, _SHARE_IF_LARGER = 0.4, 0.2


class PromptedDetector:
    reentrant = True

    def __init__(self, source: str, device: torch.device) -> None:
        model, self._processor = load_pretrained(
            "AutoModelForZeroShotObjectDetection", source, with_text=True
        )
        self.model, self._device = model.to(device), device
        self.side = input_side(self._processor.image_processor)
        # A tokenizer cannot be shared between threads, so the prompts are encoded once.
        blank = Image.new("RGB", (self.side, self.side))
        self._text = self._processor(images=blank, text=[list(PROMPTS)], return_tensors="pt")
        self._read = self._processor.post_process_grounded_object_detection
        by_word = "text_threshold" in inspect.signature(self._read).parameters
        self._options = {"text_threshold": 0.25} if by_word else {}

    def prepare(self, image: Image.Image) -> tuple[dict[str, torch.Tensor], tuple[int, int]]:
        pixels = self._processor.image_processor(images=image, return_tensors="pt")
        return {**self._text, **pixels}, image.size

    def detect(self, prepared: Sequence[Any]) -> list[Boxes]:
        return [self._detect(inputs, size) for inputs, size in prepared]

    @torch.inference_mode()
    def _detect(self, inputs: dict[str, torch.Tensor], size: tuple[int, int]) -> Boxes:
        output = self.model(**{name: tensor.to(self._device) for name, tensor in inputs.items()})
        (found,) = self._read(
            output,
            threshold=_LOWEST_CONFIDENCE,
            target_sizes=[size[::-1]],
            text_labels=[list(PROMPTS)],
            **self._options,
        )
        # Some models answer with part of a prompt, or with the words of several.
        category = [max(map(category_of, t.split()), default=ANIMAL) for t in found["text_labels"]]
        corners = found["boxes"].cpu().numpy() / np.tile(size, 2)
        boxes = from_corners(corners, found["scores"].cpu().numpy(), category)
        return without_parts(_without_echoes(boxes))


def _without_echoes(boxes: Boxes) -> Boxes:
    """Drop the faint echoes of a clear animal, which would pass a threshold set for dim ones.

    Less is asked of a box that is over twice as large as the clear one, since OWL-ViT often
    scores a distant animal well above a near one.
    """
    area = boxes[:, 2:4].prod(1)
    shares = np.where(area[:, None] > 2 * area, _SHARE_IF_LARGER, _SHARE_OF_BEST)
    shares *= np.equal.outer(boxes[:, CATEGORY], boxes[:, CATEGORY])
    return boxes[boxes[:, CONFIDENCE] >= (shares * boxes[:, CONFIDENCE]).max(1, initial=0)]
