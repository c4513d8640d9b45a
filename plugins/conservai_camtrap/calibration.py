"""Scoring a detector, or a result file, against true boxes."""

from __future__ import annotations

import tempfile
from contextlib import closing
from pathlib import Path

from conservai_camtrap.detectors.annotations import read_annotations
from conservai_camtrap.detectors.scoring import DetectorScores, score_boxes
from conservai_camtrap.inference.detection import Detection
from conservai_camtrap.inference.engine import Engine
from conservai_camtrap.inference.observing import observe
from conservai_camtrap.inference.store import Store
from conservai_geo import InputError
from conservai_geo.plugin.tools import checks_arguments


@checks_arguments
def calibrate_detector(
    annotations: str | Path,
    *,
    detector: str | Path | None = None,
    results: str | Path | None = None,
    images: str | Path | None = None,
    device: str = "auto",
) -> DetectorScores:
    """Find the temperature of a detector, or of a result file, on images that it has not seen.

    Parameters
    ----------
    annotations
        True boxes, in COCO's format.
    detector, results
        One of the two, as for `run`.
    images
        Where the annotations' paths start. By default, their own folder.
    device
        "auto", "cpu", "mps", "cuda" or "cuda:N".

    Returns
    -------
    DetectorScores
        ``ap50``, the ``temperature`` to give to `run`, ``log_loss`` and ``calibrated_log_loss``.

    Raises
    ------
    InputError
        If the annotations, the detector or the results cannot be used.
    """
    if detector is None and results is None:
        raise InputError("Say what to calibrate, with --detector or --results.")
    detection = Detection.of(detector, results, threshold=0, temperature=1.0)
    frames = read_annotations(Path(annotations), images)
    with tempfile.TemporaryDirectory() as cache, closing(Store(Path(cache))) as store:
        engine = Engine(detection.recipe(device=device))
        found = observe(frames, engine, store, detection.results_for(frames)).boxes
    pairs = [(a, b) for a, b in zip(found, frames["boxes"], strict=True) if a is not None]
    if not pairs:
        raise InputError(f"{results} holds no boxes for these images.")
    return score_boxes(*zip(*pairs, strict=True))
