"""Result files of MegaDetector and SpeciesNet: reading both, and writing MegaDetector's."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conservai_camtrap.boxes import ANIMAL, CATEGORIES, CATEGORY, Boxes, as_boxes, category_of
from conservai_camtrap.labels import match_files
from conservai_camtrap.taxonomy import RANKS, Lineage, lineage_of
from conservai_geo import InputError
from conservai_geo.plugin.tools import read_text

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
"""What walking through JSON of the wrong shape raises."""


@dataclass(frozen=True)
class Guess:
    label: str
    lineage: Lineage
    score: float


@dataclass(frozen=True)
class Result:
    """What another tool found in one image. `final` marks a guess that it already rolled up."""

    boxes: Boxes | None = None
    guesses: Sequence[Guess] = ()
    final: bool = False
    failure: str | None = None


def read_json(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a whole JSON file ({error}).") from error
    return document if isinstance(document, dict) else {}


def read_results(path: Path) -> dict[str, Result]:
    """Read MegaDetector's batch format or SpeciesNet's, by the file names as written."""
    document = read_json(path)
    speciesnet = "predictions" in document
    entries = document.get("predictions" if speciesnet else "images")
    if not isinstance(entries, list) or "annotations" in document:
        raise InputError(f"{path} is not a result file of MegaDetector or SpeciesNet.")
    results = {}
    for number, entry in enumerate(entries, 1):
        try:
            name = entry["filepath" if speciesnet else "file"]
            results[str(name)] = (
                _speciesnet(entry) if speciesnet else _megadetector(entry, document)
            )
        except MALFORMED as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path}, image {number}: {problem}.") from error
    return results


def matching_results(frames: pd.DataFrame, path: Path) -> list[Result | None]:
    """Return each frame's result, or None where the file has none."""
    by_name = read_results(path)
    results, positions = list(by_name.values()), match_files(frames["file"], list(by_name))
    return [None if position is None else results[position] for position in positions]


def results_for(frames: pd.DataFrame, path: Path) -> list[Result]:
    """Return a result for each frame. A frame that the file lacks has failed."""
    results = matching_results(frames, path)
    if not any(results):
        raise InputError(
            f"{path} has no result for any of these images, such as {frames['file'].iloc[0]}. "
            "Give the folder that the other tool was run on."
        )
    return [result or Result(failure=f"not in {path.name}") for result in results]


def _boxes(detections: Sequence[Mapping[str, Any]], names: Mapping[str, str]) -> Boxes:
    rows = []
    for detection in _standing(detections):
        x, y, width, height = map(float, detection["bbox"])
        confidence = _probability(detection["conf"])
        if not all(-0.5 <= value <= 1.5 for value in (x, y, width, height)):
            raise ValueError(f"the box {detection['bbox']} is not in fractions of the image")
        rows.append([x, y, width, height, confidence, _category(detection, names)])
    return as_boxes(rows)


def _category(detection: Mapping[str, Any], names: Mapping[str, str]) -> int:
    return category_of(detection.get("label") or names[str(detection["category"])])


def _standing(detections: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """MegaDetector's repeat elimination strikes out a rock or a branch by negating its score."""
    return [found for found in detections if not -1 <= float(found["conf"]) < 0]


def _probability(value: Any) -> float:
    if not 0 <= float(value) <= 1:
        raise ValueError(f"the confidence {value} is not from 0 to 1")
    return float(value)


_STANDARD_NAMES = {str(number): name for number, name in CATEGORIES.items()}


def _megadetector(entry: Mapping[str, Any], document: Mapping[str, Any]) -> Result:
    if entry.get("failure") or entry.get("detections") is None:
        return Result(failure=str(entry.get("failure") or "it has no detections"))
    names = document.get("detection_categories") or _STANDARD_NAMES
    boxes = _boxes(entry["detections"], names)
    classified = [
        found
        for found in _standing(entry["detections"])
        if found.get("classifications") and _category(found, names) == ANIMAL
    ]
    if not classified:
        return Result(boxes)
    descriptions = document.get("classification_category_descriptions") or {}
    guesses = []
    for code, score, *_ in max(classified, key=lambda found: found["conf"])["classifications"]:
        lineage = _guess(descriptions.get(str(code), ""), 0).lineage
        label = document["classification_categories"][str(code)]
        guesses.append(Guess(str(label), lineage, _probability(score)))
    return Result(boxes, guesses)


def _speciesnet(entry: Mapping[str, Any]) -> Result:
    boxes = _boxes(entry["detections"], _STANDARD_NAMES) if "detections" in entry else None
    if "prediction" in entry and not entry["prediction"].endswith("no cv result"):
        return Result(boxes, [_guess(entry["prediction"], entry["prediction_score"])], final=True)
    ranked = entry.get("classifications") or {"classes": [], "scores": []}
    guesses = [_guess(*pair) for pair in zip(ranked["classes"], ranked["scores"], strict=True)]
    if boxes is None and not guesses:
        return Result(
            failure=f"SpeciesNet failed: {', '.join(entry.get('failures', ['no result']))}"
        )
    return Result(boxes, guesses)


def _guess(text: str, score: Any) -> Guess:
    """Read ``uuid;class;order;family;genus;species;common name``."""
    fields = text.split(";")
    names = dict(zip(RANKS[2:], fields[1:6], strict=True)) if len(fields) == 7 else {}
    if fields[-1] == "animal":
        names["kingdom"] = "animalia"
    return Guess(fields[-1], lineage_of(names), _probability(score))


def write_megadetector(
    path: Path, predictions: pd.DataFrame, boxes: Iterable[Boxes | None], info: Mapping[str, Any]
) -> None:
    """Write MegaDetector's batch format, an image at a time.

    The best animal box carries the answer. With no detector, a frame that is not empty gets one
    box of the whole frame, as the format has no other place for a label.
    """
    named = predictions[~predictions["kind"].isin(["blank", "failed"])]
    taxa = named.drop_duplicates("label").set_index("label").sort_index()
    codes = {label: str(code) for code, label in enumerate(taxa.index)}
    head = {
        "info": {"format_version": "1.4", **info},
        "detection_categories": _STANDARD_NAMES,
        "classification_categories": {code: label for label, code in codes.items()},
    }
    with path.open("w", encoding="utf-8") as stream:
        stream.write(json.dumps(head)[:-1] + ', "images": [')
        for number, (row, found) in enumerate(zip(predictions.itertuples(), boxes, strict=True)):
            stream.write((",\n" if number else "\n") + json.dumps(_entry(row, found, codes)))
        stream.write("\n]}\n")


def _entry(row: Any, boxes: Boxes | None, codes: Mapping[str, str]) -> dict[str, Any]:
    if row.kind == "failed":
        return {"file": row.file, "failure": row.failure, "detections": None}
    category = category_of(row.kind)
    if boxes is None:
        boxes = as_boxes([] if row.kind == "blank" else [0, 0, 1, 1, row.presence, category])
    detections = [
        {"category": str(int(box[CATEGORY])), "conf": box[4], "bbox": box[:4]}
        for box in boxes.astype(float).round(4).tolist()
    ]
    animals = np.flatnonzero(boxes[:, CATEGORY] == ANIMAL)
    if len(animals) and category == ANIMAL and row.kind != "blank":
        answer = [codes[row.label], round(float(row.confidence), 4)]
        detections[animals[0]]["classifications"] = [answer]
    return {"file": row.file, "detections": detections}
