"""Boxes to learn from or to score against: COCO annotations, or another detector's results."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from conservai_camtrap.boxes import Boxes, as_boxes, category_of, confident
from conservai_camtrap.formats.results import MALFORMED, read_json, read_results
from conservai_camtrap.images import image_paths
from conservai_camtrap.labels import name_key
from conservai_camtrap.paths import some
from conservai_camtrap.taxonomy import EMPTY_LABELS
from conservai_geo import InputError, warn

_SURE, _UNCERTAIN = 0.5, 0.2


def read_annotations(path: Path, images: str | Path | None) -> pd.DataFrame:
    """Return ``file``, ``path`` and ``boxes`` for each image whose boxes are all known."""
    document = read_json(path)
    try:
        by_file = _coco(document) if "annotations" in document else _from_results(path)
    except InputError:
        raise
    except MALFORMED as error:
        raise InputError(
            f"{path} is not in COCO's format ({error!r}). Images need id, file_name, width and "
            "height, and annotations need image_id, category_id and bbox, in pixels."
        ) from error
    if unknown := [file for file, boxes in by_file.items() if boxes is None]:
        warn(f"{path}: images with missing or uncertain boxes are left out: {some(unknown)}.")
    known = [(file, boxes) for file, boxes in by_file.items() if boxes is not None]
    if not any(len(boxes) for _, boxes in known):
        raise InputError(f"{path} holds no usable box.")
    frames = pd.DataFrame(known, columns=["file", "boxes"])
    return frames.assign(path=image_paths(frames["file"], path, images))


def _coco(document: dict[str, Any]) -> dict[str, Boxes | None]:
    names = {category["id"]: category["name"] for category in document["categories"]}
    notes = defaultdict(list)
    for note in document["annotations"]:
        if name_key(names[note["category_id"]]) not in EMPTY_LABELS:
            notes[str(note["image_id"])].append(note)
    boxes = [note["bbox"] for own in notes.values() for note in own if note.get("bbox")]
    if boxes and max(map(max, boxes)) <= 1:
        raise ValueError("its boxes are fractions of the image")
    by_file: dict[str, Boxes | None] = {}
    for image in document["images"]:
        own, sizes = notes[str(image["id"])], [image.get("width"), image.get("height")] * 2
        found = as_boxes(
            [
                [value / size for value, size in zip(note["bbox"], sizes, strict=True)]
                + [1, category_of(names[note["category_id"]])]
                for note in own
                if note.get("bbox")
            ]
        )
        # An animal with no box, or one with no area in the image, would be learned as background.
        by_file[str(image["file_name"])] = found if len(found) == len(own) else None
    return by_file


def _from_results(path: Path) -> dict[str, Boxes | None]:
    """Take sure boxes as true. An image with only uncertain ones is neither empty nor boxed."""
    file, by_file = read_results(path), dict[str, Boxes | None]()
    for name, result in file.by_name.items():
        by_file[name] = None
        if result.boxes is not None:
            sure = confident(result.boxes, max(_SURE, file.box_threshold or 0))
            if len(sure) or not len(confident(result.boxes, _UNCERTAIN)):
                by_file[name] = sure
    return by_file
