"""EfficientDet (Tan et al. 2020), D0 to D4, with a deformable feature pyramid."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from conservai_camtrap.boxes import CATEGORIES, LOWEST_CONFIDENCE, Boxes, from_corners
from conservai_camtrap.detectors.deformable import DeformableDepthwise
from conservai_camtrap.detectors.overlap import without_overlaps
from conservai_camtrap.images import square
from conservai_camtrap.model_folder import load_weights, read_settings
from conservai_camtrap.networks.runtime import first_line, in_mixed_precision
from conservai_geo import InputError

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*torch.jit")
    import effdet
    from effdet.anchors import Anchors, decode_box_outputs

SIZES = ("d0", "d1", "d2", "d3", "d4")
_COARSEST_STRIDE = 128
_CANDIDATES = 1000


@dataclass(frozen=True)
class Shape:
    """A size of EfficientDet, its timm backbone, and the side of its input in pixels."""

    size: str
    backbone: str
    side: int

    @classmethod
    def of(cls, size: str, backbone: str | None = None, side: int | None = None) -> Shape:
        """Fill in the size's own backbone and side."""
        if size.lower() not in SIZES:
            raise InputError(f"There is no size '{size}'. Choose from: {', '.join(SIZES)}.")
        config = effdet.get_efficientdet_config(f"tf_efficientdet_{size.lower()}")
        side = config.image_size[0] if side is None else side
        backbone = (backbone or config.backbone_name).removeprefix("timm/")
        if side <= 0 or side % _COARSEST_STRIDE:
            raise InputError(
                f"The side must be a multiple of {_COARSEST_STRIDE} pixels, not {side}."
            )
        if not timm.is_model(backbone):
            raise InputError(f"timm has no backbone '{backbone}'. Try resnet18.a1_in1k.")
        return cls(size.lower(), backbone, side)


def build(shape: Shape) -> Any:
    """Build the network with random weights."""
    config = effdet.get_efficientdet_config(f"tf_efficientdet_{shape.size}")
    config.backbone_name, config.backbone_args = shape.backbone, {}
    config.image_size, config.num_classes = (shape.side, shape.side), len(CATEGORIES)
    try:
        network = effdet.EfficientDet(config, pretrained_backbone=False)
    except (AssertionError, IndexError, RuntimeError, TypeError) as error:
        raise InputError(
            f"'{shape.backbone}' cannot feed a feature pyramid ({first_line(error)}). Use an "
            "EfficientNet or a ResNet."
        ) from error
    for cell in network.fpn.cell:
        for node in cell.fnode:
            separable = node.after_combine.conv
            separable.conv_dw = DeformableDepthwise(separable.conv_dw)
    return network


def as_input(pictures: Sequence[NDArray[np.uint8]], device: torch.device) -> torch.Tensor:
    pixels = torch.from_numpy(np.stack(pictures)).to(device) / 255
    mean, spread = pixels.new_tensor(IMAGENET_DEFAULT_MEAN), pixels.new_tensor(IMAGENET_DEFAULT_STD)
    return ((pixels - mean) / spread).permute(0, 3, 1, 2)


class EfficientDetector:
    reentrant = True

    def __init__(self, network: Any, device: torch.device) -> None:
        self.model, self._device = network.to(device).eval(), device
        self.side = network.config.image_size[0]
        self._anchors = Anchors.from_config(network.config).boxes.to(device)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> EfficientDetector:
        with read_settings(folder, "detector") as settings:
            network = build(Shape.of(**settings["shape"]))
        load_weights(folder, network)
        return cls(network, device)

    def prepare(self, image: Image.Image) -> NDArray[np.uint8]:
        return square(image, self.side)

    @torch.inference_mode()
    def detect(self, prepared: Sequence[NDArray[np.uint8]]) -> list[Boxes]:
        pixels = as_input(prepared, self._device)
        logits, shifts = in_mixed_precision(self._device, lambda: self._by_anchor(pixels))
        scores, best = logits.topk(_CANDIDATES, dim=1)
        return [self._boxes(*one) for one in zip(scores.sigmoid(), best, shifts, strict=True)]

    def _by_anchor(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        return [
            torch.cat([level.permute(0, 2, 3, 1).flatten(1) for level in levels], 1)
            for levels in self.model(pixels)
        ]

    def _boxes(self, scores: torch.Tensor, best: torch.Tensor, shifts: torch.Tensor) -> Boxes:
        scores, best = scores[scores >= LOWEST_CONFIDENCE], best[scores >= LOWEST_CONFIDENCE]
        anchor, category = best // len(CATEGORIES), best % len(CATEGORIES) + 1
        corners = decode_box_outputs(shifts.view(-1, 4)[anchor], self._anchors[anchor], True)
        arrays = (values.cpu().numpy() for values in (corners / self.side, scores, category))
        return without_overlaps(from_corners(*arrays), 0.5)
