"""Accuracy, calibration and confusions, and temperature scaling."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from conservai_camtrap.labels import name_key, read_labels
from conservai_camtrap.paths import match_files, some
from conservai_camtrap.taxonomy import EMPTY_LABELS
from conservai_geo import InputError, warn
from conservai_geo.plugin.tools import Displayed, Summary, TableSource, as_path, checks_arguments
from conservai_geo.tables import read_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Scores(Displayed):
    """How well the likeliest labels agree with the true ones.

    Attributes
    ----------
    frames, accuracy
        The number of frames compared, and the share that are right.
    balanced_accuracy
        The mean recall of the true labels, however rare.
    calibration_error
        The mean gap between confidence and accuracy, over 15 equal bins of confidence.
    confusions
        Counts of frames, with true labels as rows and predicted ones as columns.
    """

    frames: int
    accuracy: float
    balanced_accuracy: float
    calibration_error: float
    confusions: pd.DataFrame

    def __str__(self) -> str:
        pairs = self.confusions.stack().sort_values(ascending=False, kind="stable")
        mistakes = [f"  {a} as {b}: {n:,}" for (a, b), n in pairs.items() if n and a != b]
        recalls = [
            f"  {label}: {row.get(label, 0):,} of {row.sum():,}"
            for label, row in self.confusions.iterrows()
        ]
        return "\n".join(
            [
                f"Frames: {self.frames:,}",
                f"Accuracy: {self.accuracy:.1%}",
                f"Balanced accuracy: {self.balanced_accuracy:.1%}",
                f"Calibration error: {self.calibration_error:.3f}",
                "Found, by label:",
                *recalls,
                *(["Commonest confusions:", *mistakes[:10]] if mistakes else []),
            ]
        )

    def _summary(self) -> Summary:
        facts = {
            "Frames": self.frames,
            "Accuracy": f"{self.accuracy:.1%}",
            "Balanced accuracy": f"{self.balanced_accuracy:.1%}",
            "Calibration error": self.calibration_error,
        }
        return "Scores of the labels", facts, self.confusions

    def _draw(self, ax: Axes, **style: Any) -> None:
        counts = self.confusions
        image = ax.imshow(counts.div(counts.sum(axis=1), axis=0), **{"cmap": "Blues", **style})
        ax.figure.colorbar(image, ax=ax, label="Share of the true label's frames", shrink=0.8)
        ax.set_xticks(range(counts.shape[1]), counts.columns, rotation=45, ha="right")
        ax.set_yticks(range(len(counts)), counts.index)
        ax.set(title=f"{self.accuracy:.1%} right", xlabel="Label given", ylabel="True label")


def score(truth: ArrayLike, predicted: ArrayLike, confidence: ArrayLike) -> Scores:
    true, guess = np.asarray(truth), np.asarray(predicted)
    confidence = np.asarray(confidence, float)
    right = pd.Series(true == guess)
    gaps = np.bincount(np.minimum(confidence * 15, 14).astype(int), confidence - right)
    return Scores(
        frames=len(true),
        accuracy=float(right.mean()),
        balanced_accuracy=float(right.groupby(true).mean().mean()),
        calibration_error=float(np.abs(gaps).sum() / len(true)),
        confusions=pd.crosstab(true, guess, rownames=["true"], colnames=["predicted"]),
    )


@checks_arguments
def evaluate(predictions: TableSource, labels: TableSource) -> Scores:
    """Score a run's ``best_label`` against true labels.

    Parameters
    ----------
    predictions
        A run's folder, or its predictions.csv.
    labels
        A table with ``file`` and ``label``. Its paths may start from another folder.

    Returns
    -------
    Scores
        ``frames``, ``accuracy``, ``balanced_accuracy``, ``calibration_error`` and ``confusions``.
        Print it for a summary.

    Raises
    ------
    InputError
        If a table cannot be read, or the two share no file.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     found, true = Path(folder, "predictions.csv"), Path(folder, "labels.csv")
    ...     _ = found.write_text("file,best_label,best_confidence\\n1.jpg,elk,0.9\\n2.jpg,elk,0.6")
    ...     _ = true.write_text("file,label\\n1.jpg,elk\\n2.jpg,fox")
    ...     evaluate(found, true).accuracy
    0.5
    """
    predictions = as_path(predictions, "predictions", table=True)
    labels = as_path(labels, "labels", table=True)
    path = Path(predictions)
    path = path / "predictions.csv" if path.is_dir() else path
    columns: dict[str, list[str]] = {"file": [], "best_label": [], "best_confidence": []}
    table = read_table(
        path,
        columns,
        required=list(columns),
        numbers=["best_confidence"],
        verbatim=["file"],
        note_unused=False,
    ).dropna()
    table = table.drop_duplicates("file")  # Of several species, the surest box's comes first.
    if (wrong := ~table["best_confidence"].between(0, 1)).any():
        raise InputError(f"{path}, row {wrong.idxmax()}: best_confidence must be from 0 to 1.")
    truth = read_labels(Path(labels), timed=False)
    found = pd.Series(match_files(truth["file"], list(table["file"])), truth.index, dtype=float)
    if found.isna().all():
        raise InputError(f"No file of {labels} has a prediction in {path}.")
    if found.isna().any():
        warn(f"{labels}: there is no prediction to score for {some(truth['file'][found.isna()])}.")
    table, true = table.iloc[found.dropna().astype(int)], truth["label"][found.notna()]
    spelling = {_meaning(label): label for label in [*table["best_label"], *true]}
    actual, predicted = (
        [spelling[_meaning(label)] for label in side] for side in (true, table["best_label"])
    )
    return score(actual, predicted, table["best_confidence"])


def _meaning(label: str) -> str:
    return EMPTY_LABELS[0] if name_key(label) in EMPTY_LABELS else name_key(label)


def best_temperature(log_loss: Callable[[float], float]) -> float:
    """Find the temperature, from 1/8 to 8, that gives the lowest log loss."""
    bounds = (-np.log(8), np.log(8))
    best = minimize_scalar(lambda x: log_loss(np.exp(x)), bounds=bounds, method="bounded")
    return float(np.exp(best.x))
