"""A frozen pretrained network that turns an image into tokens."""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from conservai_camtrap.networks.pretrained import load_pretrained, quietly
from conservai_camtrap.networks.runtime import in_mixed_precision


class Backbone:
    """A vision transformer or a convolutional network, from Hugging Face or timm's part of it."""

    def __init__(self, source: str, device: torch.device) -> None:
        model, self._processor = load_pretrained("AutoModel", source, unused=("pooler.",))
        if hasattr(model, "vision_model") and hasattr(model, "text_model"):
            model = model.vision_model
            # SigLIP has a pooling head for a class token. The choice is saved with the model.
            model.config.pooled_summary = hasattr(model, "head")
        self.model, self.device = model.to(device), device
        timm = getattr(self._processor, "data_config", None)
        mean = timm["mean"] if timm else self._processor.image_mean
        spread = timm["std"] if timm else self._processor.image_std
        self._mean, self._spread = (
            255 * torch.tensor(values, device=device).view(-1, 1, 1) for values in (mean, spread)
        )
        resizable = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if resizable else {}

    @torch.inference_mode()
    def tokens(self, pictures: Sequence[NDArray[np.uint8]]) -> torch.Tensor:
        """Return (images, 1 + patches, width): a summary of each image, and then its patches."""
        pixels = torch.from_numpy(np.stack(pictures)).to(self.device).permute(0, 3, 1, 2)
        pixels = (pixels - self._mean) / self._spread
        hidden, *pooled = in_mixed_precision(self.device, lambda: self._outputs(pixels))
        if pooled:
            return torch.cat([pooled[0][:, None], hidden], 1)
        if hidden.ndim == 4:
            hidden = hidden.flatten(2).transpose(1, 2)
        # Whatever comes before the square of patches is the class token and its registers.
        leading = hidden.shape[1] - math.isqrt(hidden.shape[1]) ** 2
        summary = hidden[:, :1] if leading else hidden.mean(1, keepdim=True)
        return torch.cat([summary, hidden[:, leading:]], 1)

    def _outputs(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        output = self.model(pixels, **self._options)
        if getattr(self.model.config, "pooled_summary", False):
            return [output.last_hidden_state, output.pooler_output]
        return [output.last_hidden_state]

    def save(self, folder: Path) -> None:
        with quietly():
            self.model.save_pretrained(folder)
            self._processor.save_pretrained(folder)
