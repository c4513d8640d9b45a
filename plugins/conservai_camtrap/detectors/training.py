"""Training the deformable EfficientDet."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import timm
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.torch import load_file

from conservai_camtrap.boxes import CATEGORY, Boxes
from conservai_camtrap.detectors.annotations import read_annotations
from conservai_camtrap.detectors.efficientdet import (
    EfficientDetector,
    Shape,
    as_input,
    build,
    effdet,
)
from conservai_camtrap.detectors.scoring import DetectorScores, score_boxes
from conservai_camtrap.images import square
from conservai_camtrap.model_folder import FILES, WEIGHTS, card, write_model
from conservai_camtrap.networks.runtime import choose_device, is_out_of_memory
from conservai_camtrap.outputs import claim, staging
from conservai_camtrap.paths import some
from conservai_geo import InputError, progress_bar, warn
from conservai_geo.plugin.tools import ImageError, checks_arguments, read_image

_FEWEST_TO_HOLD_OUT = 50
_MOST_SCORED = 1000
_NORM_BATCHES = 50

Batch = tuple[list[NDArray[np.uint8]], list[Boxes]]


@checks_arguments
def train_detector(
    annotations: str | Path,
    out: str | Path,
    *,
    images: str | Path | None = None,
    size: str = "d4",
    backbone: str | None = None,
    side: int | None = None,
    pretrained: bool = True,
    epochs: int = 60,
    batch_size: int = 8,
    device: str = "auto",
    seed: int = 0,
) -> str:
    """Train an EfficientDet with a deformable feature pyramid, and return its card.

    Parameters
    ----------
    annotations
        COCO boxes, or MegaDetector or SpeciesNet results, whose sure boxes are taken as true.
    out
        The model's folder.
    images
        Where the annotations' paths start. By default, their own folder.
    size, backbone, side
        "d0" to "d4", and a timm backbone and input side in place of that size's own.
    pretrained
        Whether the backbone starts from its ImageNet weights.
    epochs, batch_size
        The passes over the images, and the images in each step: two or more.
    device, seed
        As for `train`.

    Returns
    -------
    str
        The model's card, in Markdown, as written to README.md in `out`.

    Raises
    ------
    InputError
        If the annotations or the backbone cannot be used, or a file in `out` would be lost.
    MemoryError
        If a batch does not fit in the device's memory.
    """
    if epochs < 1 or batch_size < 2:
        raise InputError("Training needs at least one epoch, and batches of at least two images.")
    shape, place = Shape.of(size, backbone, side), choose_device(device)
    frames = _readable(read_annotations(Path(annotations), images))
    claim(Path(out), FILES)
    # Neighbouring files are often near copies, so those held out are one unbroken stretch.
    held = min(len(frames) // 7, _MOST_SCORED) if len(frames) >= _FEWEST_TO_HOLD_OUT else 0
    training, held_out = frames.iloc[: len(frames) - held], frames.iloc[len(frames) - held :]
    steps = epochs * math.ceil(len(training) / batch_size)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = build(shape)
        if pretrained:
            _load_backbone(network, shape.backbone)
        fit_network(
            network.to(place), batches(training, shape.side, batch_size, seed), steps, place
        )
    detector = EfficientDetector(network, place)
    scores = _score(detector, held_out if held else training)
    temperature = scores.temperature if held else 1.0
    facts = {
        "Network": f"EfficientDet-{shape.size.upper()}, deformable pyramid, {shape.side} pixels",
        "Backbone": f"{shape.backbone}, from {'ImageNet' if pretrained else 'random'} weights",
        "Trained on": f"{len(training):,} images of {Path(annotations).name}, {steps:,} steps",
        f"AP50 on {'held-out' if held else 'its own training'} images": f"{scores.ap50:.3f}",
        "Temperature": f"{temperature:.3f}" if held else "1: too few images to hold any out",
    }
    if scores.ap50 < 0.5:
        warn(f"The detector has learned little (AP50 {scores.ap50:.2f}). Train it for longer.")
    text = card("Camera-trap detector", facts, "Measure it at your own sites before relying on it.")
    settings = {"shape": asdict(shape), "training_steps": steps, "temperature": temperature}
    with staging(Path(out)) as folder:
        write_model(folder, "detector", settings, network, text)
    return text


def _readable(frames: pd.DataFrame) -> pd.DataFrame:
    def readable(path: str) -> bool:
        try:
            read_image(path, 1)
        except ImageError:
            return False
        return True

    with ThreadPoolExecutor() as pool:
        good = np.array(list(pool.map(readable, frames["path"])))
    if good.sum() < 2:
        raise InputError("Training needs at least two images that can be read.")
    if not good.all():
        warn(f"Images that cannot be read are left out: {some(frames['file'][~good])}.")
    return frames[good].sort_values("file")


def _load_backbone(network: Any, name: str) -> None:
    try:
        published: Any = timm.get_pretrained_cfg(name)
        weights = load_file(hf_hub_download(published.hf_hub_id, WEIGHTS))
    except (OSError, ValueError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"The ImageNet weights of '{name}' cannot be downloaded. Check the connection, choose "
            "another --backbone, such as resnet18.a1_in1k, or train with --no-pretrained."
        ) from error
    if missing := network.backbone.load_state_dict(weights, strict=False).missing_keys:
        raise InputError(
            f"The weights of '{name}' lack {missing[0]}. Use an EfficientNet or ResNet."
        )


def batches(frames: pd.DataFrame, side: int, size: int, seed: int) -> Iterator[Batch]:
    """Yield shuffled batches for ever, mirrored at random, and decoded one batch ahead."""
    random = np.random.default_rng(seed)

    def example(position: int, mirrored: bool) -> tuple[NDArray[np.uint8], Boxes]:
        picture = square(read_image(frames["path"].iloc[position], side), side)
        boxes = frames["boxes"].iloc[position].copy()
        if mirrored:
            picture, boxes[:, 0] = picture[:, ::-1], 1 - boxes[:, 0] - boxes[:, 2]
        return picture, boxes

    parts = min(math.ceil(len(frames) / size), len(frames) // 2)
    with ThreadPoolExecutor() as pool:
        ready = None
        while True:
            for batch in np.array_split(random.permutation(len(frames)), parts):
                coming = pool.map(example, batch, random.random(len(batch)) < 0.5)
                if ready is not None:
                    pictures, boxes = zip(*ready, strict=True)
                    yield list(pictures), list(boxes)
                ready = coming


def _targets(boxes: Sequence[Boxes], side: int, device: torch.device) -> dict[str, torch.Tensor]:
    """Pad the boxes to one length, as top, left, bottom and right in pixels. Class −1 pads."""
    corners = np.zeros((len(boxes), max(1, *map(len, boxes)), 4), np.float32)
    classes = np.full(corners.shape[:2], -1, np.float32)
    for image, own in enumerate(boxes):
        corners[image, : len(own)] = np.hstack([own[:, [1, 0]], own[:, [1, 0]] + own[:, [3, 2]]])
        classes[image, : len(own)] = own[:, CATEGORY]
    return {
        "bbox": torch.from_numpy(corners * side).to(device),
        "cls": torch.from_numpy(classes).to(device),
    }


def fit_network(network: Any, feed: Iterator[Batch], steps: int, device: torch.device) -> None:
    bench = effdet.DetBenchTrain(network).to(device).train()
    side, halved = network.config.image_size[0], device.type == "cuda"
    rates = {name: _rate(name) for name, _ in network.named_parameters()}
    groups = [
        {"params": [p for name, p in network.named_parameters() if rates[name] == rate], "lr": rate}
        for rate in sorted(set(rates.values()))
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.1 * steps + 1), 1, 2 - 2 * step / steps)
    )
    scaler = torch.amp.GradScaler(enabled=halved)
    with progress_bar("Training the detector", steps) as advance:
        for pictures, boxes in islice(feed, steps):
            try:
                with torch.autocast("cuda" if halved else "cpu", enabled=halved):
                    loss = bench(as_input(pictures, device), _targets(boxes, side, device))["loss"]
                scaler.scale(loss).backward()
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise MemoryError(
                        f"A batch of {len(pictures)} images at {side} pixels does not fit in "
                        "memory. Lower --batch-size, --side or --size."
                    ) from error
                raise
            scaler.unscale_(optimiser)
            torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
            schedule.step()
            advance(1)
    # Running statistics lag the weights, badly so after a short training.
    last = islice(feed, min(_NORM_BATCHES, math.ceil(steps / 10)))
    torch.optim.swa_utils.update_bn((as_input(pictures, device) for pictures, _ in last), network)


def _rate(name: str) -> float:
    """Offsets that move quickly leave their features behind, and the backbone starts out good."""
    return 3e-4 if ".offsets." in name else 1e-3 if name.startswith("backbone.") else 4e-3


def _score(detector: EfficientDetector, frames: pd.DataFrame) -> DetectorScores:
    pictures = (detector.prepare(read_image(path, detector.side)) for path in frames["path"])
    return score_boxes([detector.detect([one])[0] for one in pictures], list(frames["boxes"]))
