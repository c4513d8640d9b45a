"""From a table of identities to a re-identifier's folder."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from conservai_camtrap.inference.detection import Detection, short_name
from conservai_camtrap.inference.observing import observe
from conservai_camtrap.labels import folder_if_in_memory, labelled_frames
from conservai_camtrap.learning import DEFAULT_BACKBONE, training_engine, training_store
from conservai_camtrap.model_folder import BACKBONE, card, write_model
from conservai_camtrap.options import DateOrder
from conservai_camtrap.outputs import staging
from conservai_camtrap.reid.network import STEPS, fit_embedder
from conservai_geo import InputError
from conservai_geo.plugin.tools import TableSource, as_path, checks_arguments

_FEWEST_IDENTITIES = 4
_FOLDS = 3
_MOST_QUERIES = 2000
_NEIGHBOURS = 3


@checks_arguments
def train_reid(
    labels: TableSource,
    out: str | Path,
    *,
    images: str | Path | None = None,
    backbone: str | Path = DEFAULT_BACKBONE,
    side: int = 224,
    detector: str | Path | None = None,
    results: str | Path | None = None,
    cache: str | Path | None = None,
    device: str = "auto",
    seed: int = 0,
    date_order: DateOrder | None = None,
) -> str:
    """Train a network that tells individuals of one species apart, and return its card.

    Parameters
    ----------
    labels
        A table with ``file`` and ``identity``, and optionally ``flank``. An animal's two flanks
        are learned as two patterns.
    out, images, backbone, side, cache, device, seed, date_order
        As for `train`.
    detector, results
        Give one, as for `run`, unless the images are already crops.

    Returns
    -------
    str
        The model's card, in Markdown, as written to README.md in `out`.

    Raises
    ------
    InputError
        If fewer than four individuals were seen twice, an input cannot be used, or a file in
        `out` would be lost.
    """
    images = images or folder_if_in_memory(labels)
    labels = as_path(labels, "labels", table=True)
    detection = Detection.of(detector, results)
    frames = labelled_frames(Path(labels), images, "identity", date_order)
    _patterns(frames, labels)
    engine = training_engine(detection, backbone, side, device, summary_only=True)
    with training_store(Path(out), cache) as store:
        seen = observe(frames, engine, store, detection.results_for(frames))
        summaries, frames = seen.features(np.flatnonzero(seen.described)), frames[seen.described]
        patterns = _patterns(frames, labels)
        threshold, rates = _threshold(summaries, patterns, frames["sequence"].to_numpy(), seed)
        facts = {
            "Backbone": f"{short_name(backbone)}, frozen, at {side} pixels",
            "Trained on": f"{len(frames):,} photos of {frames['identity'].nunique():,} individuals",
            "Greatest distance of a match": f"{threshold:.3f}",
            **{name: f"{rate:.1%}" for name, rate in rates.items()},
        }
        text = card("Re-identification model", facts, _LIMITS)
        settings = {
            "training_steps": STEPS,
            "width": summaries.shape[1],
            "side": side,
            "threshold": threshold,
        }
        with staging(Path(out)) as folder:
            write_model(folder, "reid", settings, fit_embedder(summaries, patterns, seed), text)
            engine.backbone.save(folder / BACKBONE)
    return text


_LIMITS = (
    "The rates are for individuals held out of training, at the distance chosen on those same "
    "individuals, and fall as the gallery grows. Every missed match adds an animal to a density "
    "estimate, so review the matches first. The backbone keeps its own licence."
)


def _patterns(frames: pd.DataFrame, labels: str | Path) -> NDArray[np.int64]:
    patterns = frames.groupby(list(frames.filter(["identity", "flank"])), dropna=False).ngroup()
    repeated = frames.groupby(patterns)["sequence"].nunique() >= 2
    if repeated.sum() < _FEWEST_IDENTITIES:
        raise InputError(
            f"{labels}: training needs {_FEWEST_IDENTITIES} individuals with photos from two or "
            f"more triggers each, and has {repeated.sum()}."
        )
    # Those seen again are numbered first, so that they spread evenly over the folds.
    return np.argsort(np.argsort(~repeated.to_numpy(), kind="stable"))[patterns]


def _threshold(
    summaries: NDArray[np.floating],
    patterns: NDArray[np.int64],
    sequences: NDArray[np.int64],
    seed: int,
) -> tuple[float, dict[str, float]]:
    """Choose the distance that best separates known animals from new ones, on held-out animals.

    Each photo is a query twice: with its own animal in the gallery, and without it.
    """
    folds = min(_FOLDS, (patterns.max() + 1) // 2)
    own, other = [], []
    for fold in range(folds):
        held = np.flatnonzero(patterns % folds == fold)
        embedder = fit_embedder(np.delete(summaries, held, 0), np.delete(patterns, held), seed)
        embeddings = embedder.embed(summaries[held])
        for i in range(0, len(held), len(held) // _MOST_QUERIES + 1):
            distances = np.linalg.norm(embeddings - embeddings[i], axis=1)
            same = patterns[held] == patterns[held[i]]
            again = same & (sequences[held] != sequences[held[i]])
            # Neighbouring files tend to show one encounter, which is too easy a match.
            apart = again & (np.abs(held - held[i]) > _NEIGHBOURS)
            if again.any():
                own.append(distances[apart if apart.any() else again].min())
                other.append(distances[~same].min())
    known, new = np.array(own), np.array(other)
    distances = np.hstack([known, new])
    false, true, cuts = roc_curve(np.repeat([1, 0], len(known)), -distances)
    last_match = -cuts[1:][(true - false)[1:].argmax()]
    # Halfway across the gap, so that a match a little worse than any seen here still counts.
    threshold = float(last_match + distances[distances > last_match].min(initial=2)) / 2
    return threshold, {
        "Nearest photo is of the right animal": (known < new).mean(),
        "Known animals matched rightly": ((known < new) & (known <= threshold)).mean(),
        "New animals called new": (new > threshold).mean(),
    }
