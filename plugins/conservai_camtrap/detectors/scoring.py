"""Average precision, and temperature scaling of any detector's confidences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from conservai_camtrap.boxes import CATEGORY, CONFIDENCE, Boxes, scale_confidence
from conservai_camtrap.detectors.overlap import overlaps
from conservai_camtrap.metrics import best_temperature
from conservai_geo.plugin.tools import Displayed, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FOLDS = 5


@dataclass(frozen=True)
class DetectorScores(Displayed):
    """How well a detector's boxes agree with true ones.

    Attributes
    ----------
    ap50
        Average precision at an overlap of 0.5, over all categories together.
    temperature
        What to divide the log odds of its confidences by. 1 if that did not lower the loss.
    log_loss, calibrated_log_loss
        Of "this box is right", before and after scaling. Each image is scaled by a temperature
        fitted on other images.
    """

    ap50: float
    temperature: float
    log_loss: float
    calibrated_log_loss: float

    def __str__(self) -> str:
        advice = "" if self.temperature != 1 else " (scaling did not help on these images)"
        return (
            f"AP50: {self.ap50:.3f}\nTemperature: {self.temperature:.3f}{advice}\nLog loss: "
            f"{self.log_loss:.4f}, and {self.calibrated_log_loss:.4f} calibrated on other images"
        )

    def _summary(self) -> Summary:
        facts = {"AP50": self.ap50, "Temperature": self.temperature, "Log loss": self.log_loss}
        return "Scores of the detector", facts | {"After scaling": self.calibrated_log_loss}, None

    def _draw(self, ax: Axes, **style: Any) -> None:
        ax.bar(["As given", "After scaling"], [self.log_loss, self.calibrated_log_loss], **style)
        ax.set(title=f"The detector's confidence (AP50 {self.ap50:.2f})", ylabel="Log loss")


def score_boxes(found: Sequence[Boxes], true: Sequence[Boxes]) -> DetectorScores:
    right = np.concatenate([_hits(*pair) for pair in zip(found, true, strict=True)])
    if not len(right):
        return DetectorScores(0.0, 1.0, np.nan, np.nan)
    confidence = np.concatenate([boxes[:, CONFIDENCE] for boxes in found])
    fold = np.repeat(np.arange(len(found)) % _FOLDS, [len(boxes) for boxes in found])

    def losses(rows: NDArray[np.bool_], temperature: float) -> NDArray[np.float64]:
        scaled = scale_confidence(confidence[rows], temperature)
        return -np.log(np.maximum(np.where(right[rows], scaled, 1 - scaled), 1e-12))

    def fitted(rows: NDArray[np.bool_]) -> float:
        return best_temperature(lambda t: losses(rows, t).mean()) if rows.any() else 1.0

    held_out = np.concatenate([losses(fold == k, fitted(fold != k)) for k in range(_FOLDS)])
    ap50 = _average_precision(right[np.argsort(-confidence, kind="stable")], sum(map(len, true)))
    raw, calibrated = float(losses(fold >= 0, 1).mean()), float(held_out.mean())
    return DetectorScores(ap50, fitted(fold >= 0) if calibrated < raw else 1.0, raw, calibrated)


def _hits(found: Boxes, true: Boxes) -> NDArray[np.bool_]:
    """Mark the boxes that are right. Each true box goes to the most confident that overlaps it."""
    hits, free = np.zeros(len(found), bool), np.ones(len(true), bool)
    alike = overlaps(found, true) * (found[:, [CATEGORY]] == true[:, CATEGORY])
    for position, own in enumerate(alike):
        overlap = own * free
        if overlap.max(initial=0) >= 0.5:
            hits[position], free[overlap.argmax()] = True, False
    return hits


def _average_precision(ranked: NDArray[np.bool_], total: int) -> float:
    precision = ranked.cumsum() / np.arange(1, len(ranked) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[ranked].sum() / max(total, 1))
