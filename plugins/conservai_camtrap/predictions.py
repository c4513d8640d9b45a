"""A row for each species in a frame, from a classifier, another tool's labels, or boxes alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_camtrap.boxes import (
    ANIMAL,
    CATEGORIES,
    CATEGORY,
    CONFIDENCE,
    Boxes,
    category_of,
    confident,
)
from conservai_camtrap.classifier.fitting import classify
from conservai_camtrap.classifier.model import Classifier
from conservai_camtrap.formats.results import Classification, Result
from conservai_camtrap.inference.observing import Observations
from conservai_camtrap.labels import name_key
from conservai_camtrap.paths import some
from conservai_camtrap.taxonomy import EMPTY_LABELS, UNKNOWN, Tree
from conservai_camtrap.zeroshot.labelling import ZeroShot
from conservai_geo import warn

ANSWER = ["label", "rank", "confidence", "best_label", "best_confidence", "taxon"]
COLUMNS = ["file", *ANSWER, "count", "station", "timestamp", "sequence", "failure", "reviewed"]

Row = dict[str, Any]


def predict(
    frames: pd.DataFrame,
    seen: Observations,
    classifier: Classifier | ZeroShot | None,
    results: Sequence[Result] | None,
    threshold: float,
    tau: float,
) -> pd.DataFrame:
    """Return the frames with `COLUMNS`. One with several species repeats, under the same index.

    Also there are ``presence``; ``kind``, which is "failed" or a Camtrap DP observation type; and
    ``boxes``, the score of each box by its position, where the label was given box by box.
    """
    parts, rows, empty = [], [], "empty"
    if isinstance(classifier, ZeroShot):
        rows = classifier.rows(frames, seen, threshold, tau)
    elif classifier is not None:
        parts = _classified(frames, seen, classifier, tau)
    if classifier is not None:
        results = None
        empty = next(iter(np.array(classifier.tree.labels)[classifier.tree.empty]), empty)
    answered = {row["frame"] for row in rows}
    rows += [
        row | {"frame": i}
        for i in np.flatnonzero(~seen.described).tolist()
        if not seen.failures[i] and i not in answered
        for row in _rows(results[i] if results else Result(), seen.boxes[i], threshold, tau, empty)
    ]
    if rows:
        parts.append(pd.DataFrame(rows).set_index("frame").rename_axis(None))
    animals = [0 if b is None else len(confident(b, threshold, ANIMAL)) for b in seen.boxes]
    answers = pd.concat(parts).reindex(columns=[*ANSWER, "presence", "boxes"])
    table = frames.assign(failure=seen.failures, count=animals).join(answers)
    table["kind"] = list(map(kind_of, table["label"], table["taxon"]))
    is_animal = table["kind"] == "animal"
    # An animal's label with no lineage, such as a species code, has to stand for its taxon.
    unplaced = is_animal & (table["taxon"] == "")
    table["rank"] = table["rank"].mask(unplaced, "unranked")
    table["taxon"] = table["taxon"].mask(unplaced, table["label"])
    own = table["boxes"].map(len, na_action="ignore")
    if (
        mixed := own.isna() & is_animal & (table["count"] > 1) & (table["rank"] != "kingdom")
    ).any():
        warn(
            f"Several animals share one label in {some(table['file'][mixed])}. The count is of "
            "them all, and a second species among them is missed."
        )
    count = own.astype("Int64").fillna(table["count"])
    return table.assign(count=count.where(is_animal & (count > 0)))


def _classified(
    frames: pd.DataFrame, seen: Observations, classifier: Classifier, tau: float
) -> list[pd.DataFrame]:
    positions, tree, parts = np.flatnonzero(seen.described), classifier.tree, []
    frames, strange = frames.iloc[positions], None

    def features(rows: NDArray[np.int64]) -> NDArray[Any]:
        return seen.features(positions[rows])

    if familiarity := classifier.familiarity:
        likeness = familiarity.likeness(frames, features)
        strange = familiarity.is_strange(likeness)
        if stations := familiarity.strange_stations(likeness, frames["station"]):
            warn(
                f"These stations look unlike the model's training images: {some(stations, 10)}. "
                "Expect more mistakes and more unknown frames there. Review some of their frames, "
                "and train again with the corrections."
            )
    for chunk, logs in classify(classifier.head, frames, features):
        probabilities = np.exp(logs)
        answers = tree.answers(probabilities, tau, None if strange is None else strange[chunk])
        answers = answers.set_index(positions[chunk])
        parts.append(answers.assign(presence=1 - probabilities[:, tree.empty].sum(1)))
    return parts


def _rows(
    result: Result, boxes: Boxes | None, threshold: float, tau: float, empty: str
) -> list[Row]:
    """Answer for a frame that our own classifier did not see."""
    if boxes is None or (result.of_image and result.of_image[0].final):
        return [_labelled(result.of_image, tau)]
    animals = confident(boxes, threshold, ANIMAL)
    if not len(animals):
        return [_without_animal(boxes, threshold, empty)]
    if result.of_boxes:
        rows = _by_species(result.of_boxes, confident(boxes, threshold), tau)
        # If each "animal" is nothing, a person or a vehicle beside it still counts.
        others = confident(boxes[boxes[:, CATEGORY] != ANIMAL], threshold)
        if rows[0]["label"] == "empty" and len(others):
            return [_without_animal(others, threshold, empty)]
        return rows
    return [_labelled(result.of_image, tau) if result.of_image else _any_animal(animals[0])]


def _by_species(labels: Sequence[Sequence[Classification]], boxes: Boxes, tau: float) -> list[Row]:
    """Group the animal boxes by label. The surest box of each gives the row its confidence."""
    rows: dict[str, Row] = {}
    for i in np.flatnonzero(boxes[:, CATEGORY] == ANIMAL).tolist():
        row = _labelled(labels[i], tau) if labels[i] else _any_animal(boxes[i])
        rows.setdefault(row["label"], row | {"boxes": {}})["boxes"][i] = row["confidence"]
    # A classifier may find that an "animal" is a person, or nothing.
    animals = [r for r in rows.values() if kind_of(r["label"], r["taxon"]) in ("animal", UNKNOWN)]
    return animals or [min(rows.values(), key=lambda row: row["label"] == "empty")]


def _any_animal(box: Boxes) -> Row:
    return _row("animal", "kingdom", float(box[CONFIDENCE]), "Animalia")


def _without_animal(boxes: Boxes, threshold: float, empty: str) -> Row:
    if not len(confident(boxes, threshold)):
        return _row(empty, "none", 1 - float(boxes[:, CONFIDENCE].max(initial=0)), "")
    return _row(CATEGORIES[int(boxes[0, CATEGORY])], "none", float(boxes[0, CONFIDENCE]), "")


def _labelled(classifications: Sequence[Classification], tau: float) -> Row:
    ranked = sorted(classifications, key=lambda one: -one.score)
    labels = ["empty" if name_key(one.label) in EMPTY_LABELS else one.label for one in ranked]
    best = ranked[0]
    if best.final or best.score >= tau > 0.5:
        rank, taxon = best.lineage[-1] if best.lineage else ("none", "")
        return _row(labels[0], rank, best.score, taxon)
    scores = np.array([[one.score for one in ranked]], np.float32)
    row = Tree(labels, [one.lineage for one in ranked]).answers(scores, tau).iloc[0].to_dict()
    return row | {"presence": row["confidence"]}


def _row(label: str, rank: str, confidence: float, taxon: str) -> Row:
    values = [label, rank, confidence, label, confidence, taxon]
    return dict(zip(ANSWER, values, strict=True)) | {"presence": confidence}


def kind_of(label: object, taxon: str) -> str:
    if not isinstance(label, str):
        return "failed"
    if name_key(label) in EMPTY_LABELS:
        return "blank"
    category = max(category_of(label), category_of(taxon))
    if category != ANIMAL:
        return "human" if CATEGORIES[category] == "person" else "vehicle"
    return UNKNOWN if name_key(label) in (UNKNOWN, "no cv result") else "animal"
