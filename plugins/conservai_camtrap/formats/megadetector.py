"""Writing predictions in MegaDetector's batch format."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conservai_camtrap.boxes import ANIMAL, CATEGORIES, CATEGORY, Boxes, as_boxes, category_of


def write_megadetector(
    path: Path, predictions: pd.DataFrame, boxes: Sequence[Boxes | None], info: Mapping[str, Any]
) -> None:
    """Write the file an image at a time.

    A label of the whole frame goes on the best animal box. With no detector, a frame that is not
    empty gets one box of the whole frame, as the format has no other place for a label.
    """
    labels = predictions["label"][~predictions["kind"].isin(["blank", "failed"])]
    codes = {label: str(code) for code, label in enumerate(sorted(set(labels)))}
    head = {
        "info": {"format_version": "1.4", **info},
        "detection_categories": CATEGORIES,
        "classification_categories": {code: label for label, code in codes.items()},
    }
    with path.open("w", encoding="utf-8") as stream:
        stream.write(json.dumps(head)[:-1] + ', "images": [')
        for frame, rows in groupby(predictions.itertuples(), attrgetter("Index")):
            stream.write(",\n" if frame else "\n")
            stream.write(json.dumps(_entry(list(rows), boxes[frame], codes)))
        stream.write("\n]}\n")


def _entry(rows: Sequence[Any], boxes: Boxes | None, codes: Mapping[str, str]) -> dict[str, Any]:
    first = rows[0]
    if first.kind == "failed":
        return {"file": first.file, "failure": first.failure, "detections": None}
    category = category_of(first.kind)
    if boxes is None:
        boxes = as_boxes([] if first.kind == "blank" else [0, 0, 1, 1, first.presence, category])
    detections = [
        {"category": str(int(box[CATEGORY])), "conf": box[4], "bbox": box[:4]}
        for box in boxes.astype(float).round(4).tolist()
    ]
    best = np.flatnonzero(boxes[:, CATEGORY] == ANIMAL)[:1].tolist()
    for row in rows:
        if category == ANIMAL and row.kind != "blank":
            scores = (
                row.boxes if isinstance(row.boxes, dict) else dict.fromkeys(best, row.confidence)
            )
            for position, score in scores.items():
                answer = [codes[row.label], round(float(score), 4)]
                detections[position]["classifications"] = [answer]
    if pd.notna(getattr(first, "video_frame", None)):
        detections = [one | {"frame_number": int(first.video_frame)} for one in detections]
    return {"file": first.file, "detections": detections}
