"""The deformable detector on the ENA24 boxes, a training step of D4, and calibration.

    python -m benchmarks.camtrap_detector [learn] [d4] [calibrate]

On a GPU, `d4` also gives D4's time an image.
"""

from __future__ import annotations

import sys
import tempfile
import time
from pathlib import Path

import conservai_camtrap as camtrap
import numpy as np
import torch
from conservai_camtrap.detectors.annotations import read_annotations
from conservai_camtrap.detectors.efficientdet import EfficientDetector, Shape, build
from conservai_camtrap.detectors.training import batches, fit_network
from conservai_camtrap.networks.runtime import choose_device
from safetensors.torch import load_file

from benchmarks.measure import SHARED, report

BOXES = SHARED / "data/wildlife/ena24_boxes/annotations.json"
SAMPLER = SHARED / "data/wildlife/lila_sampler"


def learn():
    with tempfile.TemporaryDirectory() as model:
        start = time.process_time()
        camtrap.train_detector(BOXES, model, size="d0", backbone="resnet18.a1_in1k", side=256)
        print(f"D0 at 256 pixels trained in {time.process_time() - start:.0f} CPU s")
        weights = load_file(Path(model, "model.safetensors"))
        moved = [bool(w.any()) for name, w in weights.items() if name.endswith("offsets.weight")]
        print(f"{sum(moved)} of {len(moved)} deformable convolutions moved their taps")
        return score_learned(model)


def score_learned(model):
    own = camtrap.calibrate_detector(BOXES, detector=model)
    new = camtrap.calibrate_detector(
        SAMPLER / "megadetector_v5_output.json", detector=model, images=SAMPLER / "images"
    )
    print(f"On its training frames\n{own}\nOn other projects' frames, against MegaDetector\n{new}")
    ratio = new.calibrated_log_loss / new.log_loss
    return report("AP50 on its training frames", own.ap50, at_least=0.8) & report(
        "held-out log loss, calibrated over raw", ratio, at_most=0.999
    )


def d4():
    device = choose_device()
    # A step at the full 1,024 pixels needs more memory than most machines without a GPU have.
    shape = Shape.of("d4", side=None if device.type == "cuda" else 512)
    network = build(shape).to(device)
    before = [weights.detach().clone() for weights in network.parameters()]
    start = time.process_time()
    fit_network(network, batches(read_annotations(BOXES, None), shape.side, 2, seed=0), 1, device)
    print(f"D4 at {shape.side} pixels took a step in {time.process_time() - start:.0f} CPU s")
    if device.type == "cuda":
        detector, batch = EfficientDetector(network, device), np.zeros((8, 1024, 1024, 3), "u1")
        detector.detect(list(batch))
        start = time.perf_counter()
        for _ in range(10):
            detector.detect(list(batch))
        each = (time.perf_counter() - start) / (10 * len(batch))
        print(f"D4 on {torch.cuda.get_device_name()}: {1000 * each:.1f} ms an image")
    after = list(network.parameters())
    moved = [
        bool(b.isfinite().all() and (a != b).any()) for a, b in zip(before, after, strict=True)
    ]
    return report("share of D4's tensors that the step moved", np.mean(moved), at_least=0.8)


def calibrate():
    scores = camtrap.calibrate_detector(BOXES, detector="facebook/detr-resnet-50")
    print(f"facebook/detr-resnet-50\n{scores}")
    ratio = scores.calibrated_log_loss / scores.log_loss
    return report("held-out log loss, calibrated over raw", ratio, at_most=0.999)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (learn, d4, calibrate)}
    met = [parts[name]() for name in sys.argv[1:] or parts]
    raise SystemExit(not all(met))
