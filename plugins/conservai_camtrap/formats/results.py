"""Reading the result files of MegaDetector and SpeciesNet.

MegaDetector's format is specified at https://lila.science/megadetector-output-format.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from conservai_camtrap.boxes import ANIMAL, ANY_ANIMAL, CATEGORIES, Boxes, as_boxes, category_of
from conservai_camtrap.labels import name_key
from conservai_camtrap.paths import match_files, some
from conservai_camtrap.taxonomy import EMPTY_LABELS, RANKS, Lineage, lineage_of
from conservai_geo import InputError, note, warn
from conservai_geo.plugin.tools import read_text

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
"""What walking through JSON of the wrong shape raises."""

# Before version 5 its confidences ran higher, and its files did not always state a threshold.
_OLD_MEGADETECTOR = re.compile(r"(?<![a-z])(md|megadetector)_?v[234](?!\d)[^/\\]*$", re.I)
_OLD_THRESHOLD = 0.8

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Classification:
    """A label and its score. A `final` one is an answer as it stands, whatever its score."""

    label: str
    lineage: Lineage
    score: float
    final: bool = False


@dataclass(frozen=True)
class Result:
    """What another tool found in one image. It labels the whole image, or each box, or nothing."""

    boxes: Boxes | None = None
    of_image: Sequence[Classification] = ()
    of_boxes: Sequence[Sequence[Classification]] = ()
    failure: str | None = None
    of_frames: Mapping[int, Result] | None = None
    """For a video, the result of each frame that has a detection, by the frame's number."""


@dataclass(frozen=True)
class ResultFile:
    """Results by the file names as written, and the thresholds that the file recommends."""

    path: Path
    by_name: dict[str, Result]
    box_threshold: float | None
    label_threshold: float | None

    @property
    def has_labels(self) -> bool:
        return bool(self.lineages)

    @cached_property
    def lineages(self) -> list[tuple[str, Lineage]]:
        """Every label in the file, with its lineage."""
        found = {
            classification.label: classification.lineage
            for result in self.by_name.values()
            for one in (result.of_frames or {0: result}).values()
            for classification in chain(one.of_image, *one.of_boxes)
        }
        return list(found.items())

    def matching(self, frames: pd.DataFrame) -> list[Result | None]:
        """Return each frame's result, or None where the file has none."""
        results = list(self.by_name.values())
        positions = match_files(frames["file"], list(self.by_name))
        return [None if position is None else results[position] for position in positions]

    def of_frames(self, frames: pd.DataFrame) -> list[Result]:
        """Return a result for each frame. A frame that the file lacks has failed."""
        results = self.matching(frames)
        if not any(results):
            raise InputError(
                f"{self.path} has no result for any of these images, such as "
                f"{frames['file'].iloc[0]}. Give the folder that the other tool was run on."
            )
        if (used := sum(map(bool, results))) < len(self.by_name):
            note(
                f"{self.path.name}: {used:,} of its {len(self.by_name):,} results are used. "
                "The others are of other files."
            )
        return [result or Result(failure=f"not in {self.path.name}") for result in results]


def read_json(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a whole JSON file ({error}).") from error
    return document if isinstance(document, dict) else {}


def read_results(path: Path) -> ResultFile:
    """Read MegaDetector's batch format or SpeciesNet's."""
    document = read_json(path)
    speciesnet = "predictions" in document
    entries = document.get("predictions" if speciesnet else "images")
    if not isinstance(entries, list) or "annotations" in document:
        raise InputError(f"{path} is not a result file of MegaDetector or SpeciesNet.")
    by_name, repeated, place = {}, [], "its header"
    try:
        parser = _Parser(document)
        for number, entry in enumerate(entries, 1):
            place = f"image {number}"
            name = str(entry["filepath" if speciesnet else "file"])
            if name in by_name:
                repeated.append(name)
            by_name[name] = parser.speciesnet(entry) if speciesnet else parser.megadetector(entry)
    except MALFORMED as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}, {place}: {problem}.") from error
    if repeated:
        warn(f"{path.name} has two results for {some(repeated)}. The last of each is used.")
    if parser.unlisted:
        warn(
            f"{path.name}: detection_categories does not list the category {some(parser.unlisted)}"
            f", so its boxes ({parser.unlisted.total():,}) count as no detection."
        )
    try:
        return ResultFile(path, by_name, *_thresholds(document.get("info") or {}))
    except MALFORMED:
        warn(f"{path.name}: its `info` gives no thresholds from 0 to 1, and is not used.")
        return ResultFile(path, by_name, None, None)


def _thresholds(info: Json) -> list[float | None]:
    boxes = (info.get("detector_metadata") or {}).get("typical_detection_threshold")
    labels = (info.get("classifier_metadata") or {}).get("typical_classification_threshold")
    if boxes is None and _OLD_MEGADETECTOR.search(str(info.get("detector"))):
        boxes = _OLD_THRESHOLD
    return [None if value is None else _probability(value) for value in (boxes, labels)]


class _Parser:
    """Reads a file's entries by its own categories, and counts the boxes of unlisted ones."""

    def __init__(self, document: Json) -> None:
        names = document.get("detection_categories") or CATEGORIES
        self._names = {str(code): name for code, name in names.items()}
        self._labels = document.get("classification_categories") or {}
        self._descriptions = document.get("classification_category_descriptions") or {}
        self.unlisted: Counter[str] = Counter()

    def megadetector(self, entry: Json) -> Result:
        if entry.get("failure") or entry.get("detections") is None:
            return Result(failure=str(entry.get("failure") or "it has no detections"))
        frames = defaultdict(list)
        for found in entry["detections"]:
            if "frame_number" in found:
                frames[max(0, int(found["frame_number"]))].append(found)
        of_frames = {number: self._detections(frames[number]) for number in sorted(frames)}
        if of_frames:
            return replace(next(iter(of_frames.values())), of_frames=of_frames)
        return self._detections(entry["detections"])

    def speciesnet(self, entry: Json) -> Result:
        boxes = self._detections(entry["detections"]).boxes if "detections" in entry else None
        if "prediction" in entry and not entry["prediction"].endswith("no cv result"):
            answer = _classification(entry["prediction"], entry["prediction_score"])
            return Result(boxes, [replace(answer, final=True)])
        ranked = entry.get("classifications") or {"classes": [], "scores": []}
        pairs = zip(ranked["classes"], ranked["scores"], strict=True)
        labels = [_classification(*pair) for pair in pairs]
        if boxes is None and not labels:
            stages = ", ".join(entry.get("failures", ["no result"]))
            return Result(failure=f"SpeciesNet failed: {stages}")
        return Result(boxes, labels)

    def _detections(self, detections: Sequence[Json]) -> Result:
        rows, labels = [], list[Sequence[Classification]]()
        for found in detections:
            # Repeat elimination strikes out a rock or a branch by negating its confidence.
            if -1 <= float(found["conf"]) < 0:
                continue
            x, y, width, height = box = [float(value) for value in found["bbox"]]
            if not all(-0.5 <= value <= 1.5 for value in box):
                raise ValueError(f"the box {found['bbox']} is not in fractions of the image")
            name = found.get("label") or self._names.get(str(found["category"]))
            if name is None:
                self.unlisted[str(found["category"])] += 1
            elif name_key(name) not in EMPTY_LABELS:
                confidence, category = _probability(found["conf"]), category_of(name)
                rows.append([x, y, width, height, confidence, category, len(labels)])
                labels.append(self._classifications(found, name) if category == ANIMAL else ())
        if not any(labels):
            return Result(as_boxes([row[:-1] for row in rows]))
        boxes = as_boxes(rows, columns=7)
        return Result(boxes[:, :-1], of_boxes=[labels[int(i)] for i in boxes[:, -1]])

    def _classifications(self, found: Json, category: str) -> list[Classification]:
        labels = []
        for code, score, *_ in found.get("classifications") or ():
            if not (label := str(self._labels.get(str(code)) or "").strip()):
                raise ValueError(f"classification_categories has no name for {code!r}")
            described = _classification(self._descriptions.get(str(code)) or label, score)
            labels.append(replace(described, label=label))
        if labels or name_key(category) in ANY_ANIMAL:
            return labels
        # The detector's own categories are species.
        return [Classification(category, (), float(found["conf"]), final=True)]


def _probability(value: Any) -> float:
    if not 0 <= float(value) <= 1:
        raise ValueError(f"the confidence {value} is not from 0 to 1")
    return float(value)


def _classification(text: str, score: Any) -> Classification:
    """Read a plain name, or ``uuid;class;order;family;genus;species;common name``."""
    fields = text.split(";")
    names = dict(zip(RANKS[2:], fields[1:6], strict=True)) if len(fields) == 7 else {}
    if fields[-1] == "animal":
        names["kingdom"] = "animalia"
    return Classification(fields[-1], lineage_of(names), _probability(score))
