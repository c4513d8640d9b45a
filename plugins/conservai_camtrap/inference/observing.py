"""Boxes and features for a table of frames, computing only what the cache lacks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_camtrap.boxes import Boxes, rescaled
from conservai_camtrap.formats.results import Result
from conservai_camtrap.inference.cluster import work_on_cluster
from conservai_camtrap.inference.crops import MARGINS
from conservai_camtrap.inference.engine import Engine, Job, Recipe
from conservai_camtrap.inference.store import Store, file_key, key_of
from conservai_camtrap.networks.pretrained import identity
from conservai_camtrap.paths import some
from conservai_geo import InputError, progress_bar, warn
from conservai_geo.plugin.tools import use_scheduler


@dataclass
class Observations:
    """For each frame: why it failed, its calibrated boxes, and where its features are kept."""

    failures: list[str | None]
    boxes: list[Boxes | None]
    keys: list[bytes | None]
    store: Store

    @property
    def described(self) -> NDArray[np.bool_]:
        return np.array([key is not None for key in self.keys])

    def features(self, positions: Iterable[int]) -> NDArray[Any]:
        return np.stack([self.store[self.keys[position] or b""] for position in positions])


class _Keys:
    """Boxes and features are kept apart, so that a new classifier reuses the detector's work."""

    def __init__(self, recipe: Recipe, paths: Iterable[str]) -> None:
        self.recipe = recipe
        self.files = [file_key(path) for path in paths]
        self.detector = key_of(recipe.detector and identity(recipe.detector))
        backbone = recipe.backbone and identity(recipe.backbone)
        self.describer = key_of(backbone, recipe.side, recipe.summary_only, recipe.spotter)

    def boxes(self, position: int) -> bytes:
        return key_of("boxes", self.detector, self.files[position])

    def features(self, position: int, boxes: Boxes | None) -> bytes:
        if self.recipe.zero_shot:
            animals = self.recipe.animals(boxes)
            corners = None if animals is None else animals[:, :4].tolist()
            return key_of("crops", self.describer, self.files[position], corners, MARGINS)
        crop = self.recipe.animal(boxes) if self.recipe.crops else None
        corners = None if crop is None else crop[:4].tolist()
        return key_of("features", self.describer, self.files[position], corners)


def observe(
    frames: pd.DataFrame,
    engine: Engine,
    store: Store,
    results: list[Result] | None = None,
    scheduler: str | None = None,
) -> Observations:
    """Run a recipe on the frames. `results` are another tool's, and replace a detector."""
    recipe, count = engine.recipe, len(frames)
    if recipe.crops and results and all(result.boxes is None for result in results):
        raise InputError("The result file has no boxes to crop. Give one from a detector.")
    keys = _Keys(recipe, frames["path"])
    given = results or [Result()] * count
    failures, boxes = [one.failure for one in given], [one.boxes for one in given]
    jobs = []
    for i, path in enumerate(frames["path"]):
        if recipe.detector and keys.boxes(i) in store:
            boxes[i] = store[keys.boxes(i)]
        undescribed = recipe.describes(boxes[i]) and keys.features(i, boxes[i]) not in store
        if not failures[i] and (undescribed or (recipe.detector and boxes[i] is None)):
            jobs.append(Job(i, path, boxes[i]))
    reused = (
        count - len(jobs) - sum(map(bool, failures)) if recipe.backbone or recipe.detector else 0
    )
    title = f"Reading {len(jobs):,} images" + (f" ({reused:,} cached)" if reused else "")
    with use_scheduler(scheduler) as client, progress_bar(title, len(jobs)) as advance:
        version = keys.detector + keys.describer
        batches = work_on_cluster(client, recipe, version, jobs) if client else engine.work(jobs)
        for batch in batches:
            store.put(entry for job in batch for entry in _entries(job, keys))
            for job in batch:
                failures[job.position], boxes[job.position] = job.failure, job.boxes
            advance(len(batch))
    _report_failures(frames["file"], failures)
    boxes = [None if failure else found for failure, found in zip(failures, boxes, strict=True)]
    kept = [
        keys.features(i, boxes[i]) if not failures[i] and recipe.describes(boxes[i]) else None
        for i in range(count)
    ]
    boxes = [None if found is None else rescaled(found, recipe.temperature) for found in boxes]
    return Observations(failures, boxes, kept, store)


def _entries(job: Job, keys: _Keys) -> Iterable[tuple[bytes, NDArray[Any]]]:
    if job.boxes is not None and keys.recipe.detector:
        yield keys.boxes(job.position), job.boxes
    if job.features is not None:
        yield keys.features(job.position, job.boxes), job.features


def _report_failures(files: pd.Series, failures: list[str | None]) -> None:
    failed = [f"{file} ({why})" for file, why in zip(files, failures, strict=True) if why]
    if len(failed) == len(files):
        raise InputError(f"No image could be used: {some(failed)}.")
    if failed:
        warn(f"{len(failed):,} of {len(files):,} images failed: {some(failed)}.")
