"""What a detector is, and which one a name means."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Protocol

import torch
from PIL import Image
from pydantic import Field

from conservai_camtrap.boxes import Boxes
from conservai_camtrap.model_folder import SETTINGS, checked, read_settings
from conservai_camtrap.networks.pretrained import model_type
from conservai_geo import InputError

MEGADETECTOR = "megadetector:"
_PICKLES = (".pt", ".pth", ".bin", ".ckpt", ".pkl")
_PROMPTED_THRESHOLDS = {"owlvit": 0.02, "owlv2": 0.1}


class Detector(Protocol):
    """Finds animals, people and vehicles.

    `side` is the shortest side worth decoding, and `reentrant` says that several threads may
    call `detect` at once.
    """

    side: int
    reentrant: bool

    def prepare(self, image: Image.Image) -> Any:
        """Turn an upright RGB image into the network's input. This runs in decoding threads."""

    def detect(self, prepared: Sequence[Any]) -> Sequence[Boxes | None]:
        """Return each image's uncalibrated boxes, or None where it failed."""


def load_detector(source: str, device: torch.device) -> Detector:
    """Load ``megadetector:NAME``, a folder from train-detector, or a Hugging Face model."""
    if source.startswith(MEGADETECTOR):
        from conservai_camtrap.detectors.megadetector import MegaDetector

        return MegaDetector(source.removeprefix(MEGADETECTOR), device)
    if source.lower().endswith(_PICKLES):
        raise InputError(
            f"{source} is a pickle, which can run any code, so it is not loaded. If it is "
            f"MegaDetector's own file, have its package load it: --detector {MEGADETECTOR}{source}"
        )
    if source.lower().endswith(".json"):
        raise InputError(f"{source} looks like a result file. Give it as --results.")
    if _is_ours(source):
        from conservai_camtrap.detectors.efficientdet import EfficientDetector

        return EfficientDetector.load(Path(source), device)
    if _prompted_type(source):
        from conservai_camtrap.detectors.prompted import PromptedDetector

        return PromptedDetector(source, device)
    from conservai_camtrap.detectors.huggingface import HuggingFaceDetector

    return HuggingFaceDetector(source, device)


def default_threshold(source: str | None) -> float:
    """Return the usual threshold for a detector, or with None for a result file."""
    if source is None or source.startswith(MEGADETECTOR):
        return 0.2
    if _is_ours(source):
        return 0.3
    kind = _prompted_type(source)
    return _PROMPTED_THRESHOLDS.get(kind, 0.3) if kind else 0.5


def own_temperature(source: str | None) -> float:
    if source is None or not _is_ours(source):
        return 1.0
    with read_settings(Path(source), "detector") as settings:
        return checked(settings["temperature"], Annotated[float, Field(gt=0, lt=math.inf)])


def _prompted_type(source: str) -> str | None:
    """Return the architecture of a detector that is prompted by text, and None for any other."""
    if source.lower().endswith((*_PICKLES, ".json")):
        return None
    from transformers.models.auto import modeling_auto

    kind = model_type(source)
    return (
        kind if kind in modeling_auto.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING_NAMES else None
    )


def _is_ours(source: str) -> bool:
    return (Path(source) / SETTINGS).is_file()
