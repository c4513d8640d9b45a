"""From the likeness of crops and sentences to a row for each species in a frame."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from conservai_camtrap.boxes import ANIMAL, CATEGORIES, CATEGORY, CONFIDENCE, Boxes, confident
from conservai_camtrap.classifier.context import REACH, Timeline, bursts_of
from conservai_camtrap.inference.crops import possible_animals
from conservai_camtrap.inference.engine import Engine
from conservai_camtrap.inference.observing import Observations
from conservai_camtrap.inference.store import Store, key_of
from conservai_camtrap.networks.pretrained import identity
from conservai_camtrap.paths import some
from conservai_camtrap.taxonomy import UNKNOWN, Tree, common_names
from conservai_camtrap.zeroshot.species_list import COMMON_ANIMALS, SpeciesList
from conservai_geo import note, progress_bar

DEFAULT_DETECTOR = "google/owlvit-base-patch32"
DEFAULT_BACKBONE = "google/siglip-base-patch16-224"
_NOT_ANIMALS = ("an empty scene", "a person", "a vehicle")
_SHARPNESS = 150.0
"""Turns a cosine into log odds."""
_UNLISTED_PRIOR, _OTHER_CLASS_PRIOR = 0.01, 0.05
"""How likely each common animal that is not listed is, beside one that is. See `_priors`."""
_HANDICAP = 0.1
"""The share of a name's likeness to an empty scene that is taken from its likeness to a crop."""
_LIKENESS = 10.0
"""How fast a neighbouring crop's weight falls as it looks less alike."""
_FAINT, _EMPTY_IF_FAINT = 1 / 3, 0.7
"""Beside an animal, a box at this share of the threshold leaves a frame this likely to be empty."""
_CHUNK = 1024
_SENTENCES_AT_ONCE = 16

Floats = NDArray[np.floating]


def detector_for(
    species: object, detector: str | Path | None, results: object
) -> str | Path | None:
    """A list of species needs boxes, so it brings a detector if nothing else gives them."""
    needed = species is not None and detector is None and results is None
    return DEFAULT_DETECTOR if needed else detector


@dataclass(frozen=True)
class ZeroShot:
    """A list, and a vector for each label of its tree and then for each unlisted animal."""

    tree: Tree
    unlisted: list[str]
    vectors: Floats

    @classmethod
    def of(cls, species: SpeciesList, engine: Engine, store: Store) -> ZeroShot:
        names = [*map(_one, species.names), *_NOT_ANIMALS, *map(_one, species.unlisted)]
        vectors = _embed([f"a camera trap photo of {name}." for name in names], engine, store)
        own, others = np.split(vectors, [len(species.tree.labels)])
        # With no taxon, a cougar would lose to a puma. So its nearest name is taken for its own.
        nearest = (own[species.unplaced] @ others.T).argmax(1) if len(others) else []
        kept = np.setdiff1d(np.arange(len(others)), nearest)
        return cls(
            species.tree, [species.unlisted[i] for i in kept], np.vstack([own, others[kept]])
        )

    def rows(
        self, frames: pd.DataFrame, seen: Observations, threshold: float, tau: float
    ) -> list[dict[str, Any]]:
        """Answer for each frame with a crop or a faint box. ``frame`` is its position."""
        positions, rows, strangers = np.flatnonzero(seen.described), [], Counter[str]()
        timeline = bursts_of(frames.iloc[positions])
        for start in range(0, len(positions), _CHUNK):
            chunk = timeline.order[start : start + _CHUNK]
            crops = _in_context(timeline, chunk, positions, seen, threshold)
            cosines = np.vstack(crops) @ self.vectors.T
            answers = iter(self._answers(cosines, tau).to_dict("records"))
            for frame, own in zip(positions[chunk].tolist(), crops, strict=True):
                found = _by_species([next(answers) for _ in own], seen.boxes[frame], threshold)
                rows += [row | {"frame": frame} for row in found]
                strangers.update(r["like"] for r in found if r["label"] == UNKNOWN and r["like"])
        if strangers:
            likes = some((f"{name} ({n:,})" for name, n in strangers.most_common()), 5)
            note(
                f"Frames that are {UNKNOWN} look most like: {likes}. Look at them, and add any "
                "species that the list lacks."
            )
        with_animal = [row["frame"] for row in rows if row.get("is_animal")]
        probably_empty = self.tree.answers(_EMPTY_IF_FAINT * self.tree.empty[None], tau)
        (row,) = probably_empty.assign(presence=0.0).to_dict("records")
        return rows + [row | {"frame": i} for i in _faint(frames, seen, with_animal, threshold)]

    @cached_property
    def _handicaps(self) -> Floats:
        """Some names suggest any camera-trap scene, and would win every dim or distant crop."""
        empty = len(self.tree.labels) - len(_NOT_ANIMALS)
        is_animal = np.ones(len(self.vectors), bool)
        is_animal[empty : len(self.tree.labels)] = False
        likeness = self.vectors @ self.vectors[empty]
        return _HANDICAP * is_animal * (likeness - likeness[is_animal].mean())

    @cached_property
    def _priors(self) -> Floats:
        """A list of mammals says that other mammals are rare, and says little of birds."""
        common = common_names(COMMON_ANIMALS)
        listed = {dict(line).get("class") for line in self.tree.lineages} - {None} or {"Mammalia"}
        covered = [dict(common[name])["class"] in listed for name in self.unlisted]
        return np.where(covered, _UNLISTED_PRIOR, _OTHER_CLASS_PRIOR)

    def _answers(self, cosines: Floats, tau: float) -> pd.DataFrame:
        labels = len(self.tree.labels)
        logits = _SHARPNESS * (cosines - self._handicaps)
        logits[:, labels:] += np.log(self._priors)
        probabilities = softmax(logits, 1)
        answers = self.tree.answers(probabilities[:, :labels], tau)
        return answers.assign(
            presence=1 - probabilities[:, :labels][:, self.tree.empty].sum(1),
            is_animal=probabilities[:, labels - len(_NOT_ANIMALS) : labels].sum(1) < 0.5,
            is_empty=answers["best_label"] == self.tree.labels[-len(_NOT_ANIMALS)],
            like=np.array([""] * labels + self.unlisted)[probabilities.argmax(1)],
        )


def _faint(
    frames: pd.DataFrame, seen: Observations, with_animal: list[int], threshold: float
) -> list[int]:
    """Find the frames that may show an animal's tail, as its sequence shows the rest of it."""
    beside = frames["sequence"].isin(frames["sequence"].iloc[with_animal])
    return [
        i
        for i in np.flatnonzero(beside).tolist()
        if (boxes := seen.boxes[i]) is not None
        and not len(confident(boxes, threshold))
        and len(confident(boxes, _FAINT * threshold, ANIMAL))
    ]


def _one(name: str) -> str:
    return f"{'an' if name[0].lower() in 'aeiou' else 'a'} {name}"


def _embed(sentences: Sequence[str], engine: Engine, store: Store) -> Floats:
    model = identity(str(engine.recipe.backbone))
    keys = {sentence: key_of("sentence", model, sentence) for sentence in sentences}
    if new := [sentence for sentence, key in keys.items() if key not in store]:
        with progress_bar("Reading the animals' names", len(new)) as advance:
            for start in range(0, len(new), _SENTENCES_AT_ONCE):
                batch = new[start : start + _SENTENCES_AT_ONCE]
                vectors = engine.image_text.of_texts(batch).cpu().numpy()
                store.put(zip(map(keys.__getitem__, batch), vectors, strict=True))
                advance(len(batch))
    return np.stack([store[keys[sentence]] for sentence in sentences])


def _in_context(
    timeline: Timeline,
    chunk: NDArray[np.int64],
    positions: NDArray[np.int64],
    seen: Observations,
    threshold: float,
) -> list[Floats]:
    """Return each frame's crops, each averaged with the crops like it in neighbouring frames."""
    needed, windows = timeline.windows(chunk)
    crops = [seen.features([frame])[0].astype(np.float32) for frame in positions[needed]]
    clarity = [
        _clarity(seen.boxes[frame], len(own), threshold)
        for frame, own in zip(positions[needed], crops, strict=True)
    ]
    mixed = []
    for rows, valid in zip(windows.rows.numpy(), windows.valid.numpy(), strict=True):
        near = np.vstack([crops[row] for row in rows[valid]])
        weights = np.hstack([clarity[row] for row in rows[valid]])
        weights = weights * np.exp(_LIKENESS * (crops[rows[REACH]] @ near.T - 1))
        total = weights @ near
        mixed.append(total / np.linalg.norm(total, axis=1, keepdims=True))
    return mixed


def _clarity(boxes: Boxes | None, crops: int, threshold: float) -> Floats:
    if boxes is None:
        return np.ones(crops)
    return boxes[possible_animals(confident(boxes, threshold))][:crops, CONFIDENCE] + 1e-6


def _by_species(
    answers: list[dict[str, Any]], boxes: Boxes | None, threshold: float
) -> list[dict[str, Any]]:
    """Group a frame's crops by label.

    Only a listed label makes a second row. Any other box is counted with the first.
    """
    if boxes is None:
        return answers
    positions = possible_animals(confident(boxes, threshold))
    animals = {i: row for i, row in zip(positions, answers, strict=False) if row["is_animal"]}
    if not animals:
        return [_no_animal(answers, confident(boxes, threshold))]
    named = {i: row for i, row in animals.items() if row["label"] == row["best_label"]}
    first = next(iter((named or animals).values()))
    rows: dict[str, dict[str, Any]] = {first["label"]: first | {"boxes": {}}}
    for position in [*animals, *positions[len(answers) :]]:
        row = named.get(position, first)
        rows.setdefault(row["label"], row | {"boxes": {}})["boxes"][position] = row["confidence"]
    return list(rows.values())


def _no_animal(answers: list[dict[str, Any]], boxes: Boxes) -> dict[str, Any]:
    """Answer for a frame whose "animals" are people, vehicles or nothing."""
    others = boxes[boxes[:, CATEGORY] != ANIMAL]
    if not len(others):
        return min(answers, key=lambda row: row["is_empty"])
    label, confidence = CATEGORIES[int(others[0, CATEGORY])], float(others[0, CONFIDENCE])
    scores = dict.fromkeys(("confidence", "best_confidence", "presence"), confidence)
    return {"label": label, "best_label": label, "rank": "none", "taxon": "", **scores}
