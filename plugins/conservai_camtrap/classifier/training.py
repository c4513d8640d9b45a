"""From a table of labels to a classifier's folder."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_camtrap.classifier.examples import training_frames
from conservai_camtrap.classifier.fitting import CALIBRATION_FOLDS, Fit, Trainer, held_out_groups
from conservai_camtrap.classifier.head import Design
from conservai_camtrap.classifier.model import Classifier
from conservai_camtrap.inference.detection import Detection, short_name
from conservai_camtrap.inference.observing import Observations, observe
from conservai_camtrap.labels import folder_if_in_memory
from conservai_camtrap.learning import DEFAULT_BACKBONE, training_engine, training_store
from conservai_camtrap.model_folder import BACKBONE, card
from conservai_camtrap.options import DateOrder
from conservai_camtrap.outputs import staging
from conservai_camtrap.paths import some
from conservai_camtrap.taxonomy import Lineage, Tree, place_labels
from conservai_geo import InputError, progress_bar, warn
from conservai_geo.plugin.tools import TableSource, as_path, checks_arguments

_FEW_FRAMES = 10


@checks_arguments
def train(
    labels: TableSource,
    out: str | Path,
    *,
    taxonomy: TableSource | None = None,
    images: str | Path | None = None,
    backbone: str | Path = DEFAULT_BACKBONE,
    side: int = 224,
    detector: str | Path | None = None,
    results: str | Path | None = None,
    cache: str | Path | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    seed: int = 0,
    date_order: DateOrder | None = None,
    corrections: TableSource | None = None,
) -> str:
    """Train and calibrate a species classifier, and return its card.

    Parameters
    ----------
    labels
        A table with ``file`` and ``label``, and optionally ``taxon``, ``station`` and
        ``timestamp``. Without the last two, the image's folder and its EXIF time are used.
    out
        The model's folder.
    taxonomy
        A table with a column for each rank, such as SpeciesNet's.
    images
        Where the table's paths start. By default, its own folder.
    backbone, side
        A Hugging Face model, by name or folder, and the side of its input in pixels.
    detector, results
        Give one, as for `run`, to train on crops instead of whole frames.
    cache
        A folder in which to keep the backbone's tokens for later trainings.
    device, scheduler
        As for `run`.
    seed
        The seed for anything random.
    date_order
        How to read 03/04/2020 in `labels`, if its dates do not settle it: "dmy" or "mdy".
    corrections
        The reviewed labels of a run. They replace those of the same images in `labels`, and
        other images are added.

    Returns
    -------
    str
        The model's card, in Markdown, as written to README.md in `out`.

    Raises
    ------
    InputError
        If there are fewer than two labels, an input cannot be used, or a file in `out` would be
        lost.
    """
    images = images or folder_if_in_memory(labels)
    labels = as_path(labels, "labels", table=True)
    taxonomy = as_path(taxonomy, "taxonomy", table=True)
    corrections = as_path(corrections, "corrections", table=True)
    detection, table = Detection.of(detector, results), Path(labels)
    frames = training_frames(table, images, corrections, date_order)
    lineages = place_labels(frames, table, Path(taxonomy) if taxonomy else None)
    _tree(frames, lineages, table)
    engine = training_engine(detection, backbone, side, device, summary_only=False)
    crops = engine.recipe.crops
    with training_store(Path(out), cache) as store:
        seen = observe(frames, engine, store, detection.results_for(frames), scheduler)
        frames = frames[seen.described].reset_index(drop=True)
        tree = _tree(frames, lineages, table)
        with (
            token_file(seen, Path(cache or out)) as tokens,
            progress_bar("Training and calibrating", CALIBRATION_FOLDS + 1) as advance,
        ):
            fit = Trainer(frames, tokens, tree, seed).fit(np.arange(len(frames)), Design(), advance)
        _warn_of_weaknesses(frames, fit)
        view = f"crops from {detection.name}" if crops else "whole frames"
        text = _card(frames, fit, f"{short_name(backbone)}, frozen, on {view} at {side} pixels")
        with staging(Path(out)) as folder:
            Classifier(folder, tree, fit.head, side, crops, fit.familiarity).write(fit.steps, text)
            engine.backbone.save(folder / BACKBONE)
    return text


def _tree(frames: pd.DataFrame, lineages: dict[str, Lineage], table: Path) -> Tree:
    labels = sorted(set(frames["label"]))
    tree = Tree(labels, [lineages[label] for label in labels])
    if len(labels) < 2:
        raise InputError(
            f"{table}: training needs images of two labels, and all are '{labels[0]}'."
        )
    if tree.empty.sum() > 1:
        names = " and ".join(np.array(labels)[tree.empty])
        raise InputError(f"{table}: the labels {names} each mean an empty frame. Use one of them.")
    return tree


@contextmanager
def token_file(seen: Observations, folder: Path) -> Iterator[NDArray[np.float16]]:
    """Lay the tokens out in a scratch file, as they may not fit in memory."""
    positions = np.flatnonzero(seen.described)
    shape = (len(positions), *seen.features(positions[:1]).shape[1:])
    with tempfile.TemporaryFile(dir=folder) as file:
        # On a full disk a write raises an error, where filling a mapped file kills the process.
        for position in positions.tolist():
            file.write(seen.features([position]).tobytes())
        file.flush()
        yield np.memmap(file, np.float16, "r+", shape=shape)


def _warn_of_weaknesses(frames: pd.DataFrame, fit: Fit) -> None:
    counts = frames["label"].value_counts()
    if len(rare := counts.index[counts < _FEW_FRAMES]):
        warn(f"Labels with under {_FEW_FRAMES} frames will seldom be found: {some(rare, 10)}.")
    if (untimed := frames["timestamp"].isna()).any():
        warn(f"No time is known for {some(frames['file'][untimed])}, so they have no context.")
    if fit.held_out is None:
        warn(
            "There are too few images to hold any out, so confidences are not calibrated, "
            "and a species that was not taught gets another's name."
        )


def _card(frames: pd.DataFrame, fit: Fit, backbone: str) -> str:
    counts, stations = frames["label"].value_counts(), frames["station"].nunique()
    facts = {
        "Backbone": backbone,
        "Frames": f"{len(frames):,}",
        "Stations": f"{stations:,}",
        "Labels": ", ".join(f"{label} ({count:,})" for label, count in counts.items()),
        "Temperature": f"{float(fit.head.temperature):.3f}" if fit.held_out else "not calibrated",
    }
    if scores := fit.held_out:
        facts[f"Held-out {held_out_groups(frames)[0]}, {CALIBRATION_FOLDS} folds"] = (
            f"accuracy {scores.accuracy:.1%}, balanced {scores.balanced_accuracy:.1%}"
        )
    other = "is unknown, unless it looks like one of them" if fit.held_out else "gets one of them"
    limits = (
        f"It knows only the labels above. Any other species {other}. Expect it to do worse at "
        "stations that it has not seen, most of all on empty frames. The backbone keeps its own "
        "licence."
    )
    return card("Camera-trap classifier", facts, limits)
