"""A network that places images and sentences in one space, such as SigLIP or CLIP."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn import functional

from conservai_camtrap.networks.pretrained import load_pretrained
from conservai_camtrap.networks.runtime import in_mixed_precision
from conservai_geo import InputError


class ImageText:
    """Both kinds of vector have a length of 1."""

    def __init__(self, source: str, device: torch.device) -> None:
        model, self._processor = load_pretrained(
            "AutoModelForZeroShotImageClassification", source, with_text=True
        )
        if not all(hasattr(model, f"get_{kind}_features") for kind in ("image", "text")):
            raise InputError(
                f"The model '{source}' does not describe images and text apart. Give one like "
                "SigLIP or CLIP."
            )
        self.model, self.device = model.to(device), device

    @torch.inference_mode()
    def of_images(self, pictures: Sequence[NDArray[np.uint8]]) -> torch.Tensor:
        images = list(map(Image.fromarray, pictures))
        inputs = self._processor.image_processor(images=images, return_tensors="pt")
        return self._vectors(self.model.get_image_features, inputs)

    @torch.inference_mode()
    def of_texts(self, texts: Sequence[str]) -> torch.Tensor:
        # SigLIP reads a sentence's last position, and was trained with 64 of them.
        siglip = "siglip" in self.model.config.model_type
        padding = {"padding": "max_length", "max_length": 64} if siglip else {"padding": True}
        # It was trained in lower case too, and the tokenizer of SigLIP 2 does not see to that.
        inputs = self._processor.tokenizer(
            [text.lower() for text in texts], truncation=True, return_tensors="pt", **padding
        )
        return self._vectors(self.model.get_text_features, inputs)

    def _vectors(self, network: Any, inputs: Any) -> torch.Tensor:
        inputs = inputs.to(self.device)
        (vectors,) = in_mixed_precision(self.device, lambda: [network(**inputs).pooler_output])
        return functional.normalize(vectors, dim=-1)
