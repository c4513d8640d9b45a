"""Putting a reviewer's labels in place of the predicted ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from conservai_camtrap.boxes import CATEGORY, CONFIDENCE, Boxes, category_of, confident
from conservai_camtrap.predictions import kind_of
from conservai_camtrap.review.names import Name, Names
from conservai_camtrap.taxonomy import SPECIES_RANKS, UNKNOWN

Row = dict[str, Any]


def correct(
    predictions: pd.DataFrame,
    boxes: Sequence[Boxes | None],
    corrections: pd.DataFrame,
    names: Names,
    threshold: float,
) -> tuple[pd.DataFrame, list[Boxes | None]]:
    """Return the predictions with ``reviewed``, and boxes that agree with their labels.

    ``best_label`` stays the model's, so that the model can be scored against the corrections.
    """
    corrections = corrections[corrections["file"].isin(predictions["file"])]
    table = predictions.assign(reviewed=predictions["file"].isin(corrections["file"]))
    boxes = list(boxes)
    if corrections.empty:
        return table, boxes
    answers: dict[str, dict[Name, Any]] = defaultdict(dict)
    for file, name, count in zip(
        corrections["file"], names.of(corrections), corrections["count"], strict=True
    ):
        answers[file][name] = count
    predicted: dict[int, list[Row]] = defaultdict(list)
    reviewed = table[table["reviewed"]]
    for frame, row in zip(reviewed.index, reviewed.to_dict("records"), strict=True):
        predicted[frame].append(row)
    rows, index = [], []
    for frame, old in predicted.items():
        new, boxes[frame] = _relabel(old, boxes[frame], answers[old[0]["file"]], threshold)
        rows += new
        index += [frame] * len(new)
    kinds = table.dtypes[["timestamp", "count"]].to_dict()
    changed = pd.DataFrame(rows, index).astype(kinds)
    return pd.concat([table[~table["reviewed"]], changed]).sort_index(kind="stable"), boxes


def _relabel(
    old: list[Row], boxes: Boxes | None, answers: dict[Name, Any], threshold: float
) -> tuple[list[Row], Boxes]:
    """Give each answer the boxes that had its label, or if it is the only one, all of its kind."""
    sure = np.empty((0, 6), np.float32) if boxes is None else confident(boxes, threshold)
    rows, kept = [], list[Boxes]()
    for name, count in answers.items():
        kind = kind_of(name.label, name.taxon)
        same = next((row for row in old if row["label"] == name.label), {})
        if kind == "blank":
            own = sure[:0]
        elif boxes is not None and isinstance(same.get("boxes"), dict):
            sources = [same, *(filter(_is_vague, old) if len(answers) == 1 else [])]
            own = boxes[sorted({position for row in sources for position in row["boxes"]})]
        else:
            own = sure[(sure[:, CATEGORY] == category_of(kind)) & (len(answers) == 1)]
        if pd.isna(count):
            count = max(len(own), _in_video(same if len(answers) > 1 else same or old[0])) or None
        if kind != "blank" and not len(own):
            own = np.array([[0, 0, 1, 1, 1, category_of(kind)]], np.float32)
        answer = {
            **vars(name),
            "kind": kind,
            "confidence": 1.0,
            "presence": 1.0,
            "count": count if kind == "animal" else None,
            "boxes": dict.fromkeys(range(len(kept), len(kept) + len(own)), 1.0),
        }
        rows.append(old[0] | answer)
        kept += list(own)
    agreed = np.array(kept, np.float32).reshape(-1, 6)
    agreed[:, CONFIDENCE] = 1
    return rows, agreed


def _is_vague(row: Row) -> bool:
    return row["kind"] in ("animal", UNKNOWN) and row["rank"] not in SPECIES_RANKS


def _in_video(row: Row) -> int:
    """A video's count may come from another frame than the one whose boxes it keeps."""
    return int(row["count"]) if pd.notna(row.get("video_frame")) and pd.notna(row["count"]) else 0
