"""MegaDetector, through its makers' package. Written against the source of version 10.0."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from PIL import Image

from conservai_camtrap.boxes import LOWEST_CONFIDENCE, Boxes, as_boxes
from conservai_geo import InputError


class MegaDetector:
    """That package downloads the weights, unpickles them, and resizes the images."""

    side = 1280
    reentrant = False

    def __init__(self, name: str, device: torch.device) -> None:
        try:
            from megadetector.detection.run_detector import load_detector
        except ImportError as error:
            raise InputError(
                "MegaDetector runs through its own package: pip install megadetector, on Python "
                "3.13 or older and without the hsa extra, whose protobuf it cannot use. Or run it "
                "in an environment of its own, and give its result file as --results."
            ) from error
        try:
            self._model = load_detector(name, detector_options={"device": str(device)})
        except (ValueError, FileNotFoundError) as error:
            raise InputError(
                f"MegaDetector cannot load '{name}' ({error}). Give a name such as MDV5A."
            ) from error

    def prepare(self, image: Image.Image) -> Image.Image:
        return image

    def detect(self, prepared: Sequence[Image.Image]) -> list[Boxes | None]:
        results = self._model.generate_detections_one_batch(
            list(prepared),
            [str(number) for number in range(len(prepared))],
            detection_threshold=LOWEST_CONFIDENCE,
        )
        return [
            None
            if result.get("failure")
            else as_boxes(
                [[*d["bbox"], d["conf"], int(d["category"])] for d in result["detections"]]
            )
            for result in results
        ]
