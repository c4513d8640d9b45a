"""Decoding, detecting, cropping and describing images, a batch at a time."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn.functional import normalize

from conservai_camtrap.boxes import ANIMAL, Boxes, confident, rescaled
from conservai_camtrap.detectors.choice import Detector, load_detector
from conservai_camtrap.images import crop, square
from conservai_camtrap.inference.crops import MOST_CROPS, crops_of, possible_animals
from conservai_camtrap.networks.backbone import Backbone
from conservai_camtrap.networks.image_text import ImageText
from conservai_camtrap.networks.runtime import Batcher, choose_device
from conservai_camtrap.networks.spotter import spot
from conservai_camtrap.videos import read_picture
from conservai_geo.plugin.tools import ImageError, core_count

_CROP_SOURCE_SIDE = 1024
_MOST_DETECTIONS = 4


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What to compute for each image. It is plain data, so that it can travel to a worker.

    Features are the backbone's tokens; or only their summary if `summary_only`; or, given a
    `spotter`, what that makes of them. With `skip_empty`, a frame with no animal box gets none.
    With `zero_shot`, the backbone also reads text, and features are a vector for each animal.
    """

    detector: str | None = None
    temperature: float = 1.0
    threshold: float = 0.2
    backbone: str | None = None
    side: int = 224
    crops: bool = False
    skip_empty: bool = False
    summary_only: bool = False
    zero_shot: bool = False
    spotter: tuple[float, ...] | None = field(default=None, repr=False)
    device: str = "auto"
    batch_size: int | None = None

    def animal(self, boxes: Boxes | None) -> Boxes | None:
        animals = self.animals(boxes)
        return None if animals is None else next(iter(animals), None)

    def animals(self, boxes: Boxes | None) -> Boxes | None:
        if boxes is None:
            return None
        counted = confident(rescaled(boxes, self.temperature), self.threshold)
        if self.zero_shot:
            return counted[possible_animals(counted)][:MOST_CROPS]
        return confident(counted, self.threshold, ANIMAL)

    def describes(self, boxes: Boxes | None) -> bool:
        skipped = self.skip_empty and boxes is not None and self.animal(boxes) is None
        return self.backbone is not None and not skipped


@dataclass
class Job:
    """One image's work. It comes with its boxes if they are known, and leaves filled in."""

    position: int
    path: str
    boxes: Boxes | None = None
    features: NDArray[np.float16] | None = None
    failure: str | None = None


@dataclass
class _Decoded:
    job: Job
    for_detector: Any = None
    picture: NDArray[np.uint8] | None = None
    uncropped: Image.Image | None = None


@dataclass(frozen=True)
class _Lanes:
    """How many batches are computed side by side, with the threads and the images of each.

    Cores that share a batch wait for each other after every layer, and all of them wait when a
    decoder takes one away. So on a CPU each core, or small group of cores, gets its own batch.
    """

    count: int
    threads: int
    batch_size: int
    decoders: int


class Engine:
    """The networks of one recipe, each loaded when it is first needed."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.device = choose_device(recipe.device)
        self.batch_size = recipe.batch_size or (8 if self.device.type == "cpu" else 32)
        self._detecting = Batcher(self.batch_size)
        self._describing = Batcher(self.batch_size)

    @cached_property
    def detector(self) -> Detector:
        return load_detector(str(self.recipe.detector), self.device)

    @cached_property
    def backbone(self) -> Backbone:
        return Backbone(str(self.recipe.backbone), self.device)

    @cached_property
    def image_text(self) -> ImageText:
        return ImageText(str(self.recipe.backbone), self.device)

    def work(self, jobs: Sequence[Job], cores: int | None = None) -> Iterator[list[Job]]:
        """Yield finished batches in order, while threads decode and compute the next ones."""
        if not jobs:
            return
        detector = self.detector if any(map(self._undetected, jobs)) else None
        if self.recipe.backbone:
            # Loaded here, or each thread would load its own.
            _ = self.image_text if self.recipe.zero_shot else self.backbone
        own_threads = torch.get_num_threads()
        lanes = self._lanes(detector, cores or min(own_threads, core_count()))
        decoders, computers = (
            ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(lanes.threads,))
            for count in (lanes.decoders, lanes.count)
        )
        ahead: deque[Future[list[Job]]] = deque()
        try:
            for start in range(0, len(jobs), lanes.batch_size):
                batch = jobs[start : start + lanes.batch_size]
                decoded = decoders.map(partial(self._decode, detector=detector), batch)
                ahead.append(computers.submit(self._compute, decoded))
                if len(ahead) > 2 * lanes.count:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            decoders.shutdown(cancel_futures=True)
            computers.shutdown(cancel_futures=True)
            torch.set_num_threads(own_threads)

    def _lanes(self, detector: Detector | None, cores: int) -> _Lanes:
        if self.device.type != "cpu":
            return _Lanes(1, 1, self.batch_size, min(core_count(), 16))
        if self.recipe.batch_size or (detector and not detector.reentrant):
            return _Lanes(1, cores, self.recipe.batch_size or 1, max(1, cores // 4))
        # A detector's large images gain nothing from batches, and each needs much memory.
        at_once = _MOST_DETECTIONS if detector else self.batch_size
        threads = math.ceil(cores / at_once)
        count = cores // threads
        return _Lanes(count, threads, 1 if detector else at_once // count, count)

    def _undetected(self, job: Job) -> bool:
        return job.boxes is None and self.recipe.detector is not None

    def _decode(self, job: Job, detector: Detector | None) -> _Decoded:
        recipe = self.recipe
        # The caller's list outlives the batch, so results go into a copy of the job.
        decoded = _Decoded(replace(job))
        detector = detector if self._undetected(job) else None
        side = max(
            _CROP_SOURCE_SIDE if recipe.crops else recipe.side, detector.side if detector else 0
        )
        try:
            image = read_picture(job.path, side)
            decoded.for_detector = detector.prepare(image) if detector else None
        except ValueError as error:  # A detector may also refuse an image's shape.
            decoded.job.failure = error.reason if isinstance(error, ImageError) else str(error)
            return decoded
        if detector and recipe.crops:
            decoded.uncropped = image
        elif recipe.describes(job.boxes):
            decoded.picture = self._picture(image, job.boxes)
        return decoded

    def _picture(self, image: Image.Image, boxes: Boxes | None) -> NDArray[np.uint8]:
        if self.recipe.zero_shot:
            return crops_of(image, self.recipe.animals(boxes))
        box = self.recipe.animal(boxes) if self.recipe.crops else None
        return square(crop(image, box), self.recipe.side)

    def _compute(self, decoded: Iterable[_Decoded]) -> list[Job]:
        batch = list(decoded)
        if todo := [item for item in batch if item.for_detector is not None]:
            found = self._detecting.map(self.detector.detect, [item.for_detector for item in todo])
            for item, boxes in zip(todo, found, strict=True):
                item.job.boxes = boxes
                item.job.failure = "the detector failed on it" if boxes is None else None
        todo = [i for i in batch if not i.job.failure and self.recipe.describes(i.job.boxes)]
        pictures = [
            self._picture(i.uncropped, i.job.boxes) if i.uncropped else i.picture for i in todo
        ]
        described = self._describing.map(self._describe, pictures)
        for item, features in zip(todo, described, strict=True):
            item.job.features = features
        return [item.job for item in batch]

    @torch.inference_mode()
    def _describe(self, pictures: Sequence[Any]) -> list[NDArray[np.float16]]:
        if self.recipe.zero_shot:
            animals = [views for frame in pictures for views in frame]
            views = self.image_text.of_images(list(chain(*animals))).split(list(map(len, animals)))
            vectors = normalize(torch.stack([own.sum(0) for own in views]))
            return [own.numpy() for own in vectors.half().cpu().split(list(map(len, pictures)))]
        features = self.backbone.tokens(pictures)
        if self.recipe.spotter is not None:
            features = spot(features, torch.tensor(self.recipe.spotter, device=self.device))
        elif self.recipe.summary_only:
            features = features[:, 0]
        return list(features.half().cpu().numpy())
