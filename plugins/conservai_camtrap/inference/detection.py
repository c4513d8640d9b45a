"""Where a command's boxes come from: a detector, another tool's results, or nowhere."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from conservai_camtrap.detectors.choice import default_threshold, own_temperature
from conservai_camtrap.formats.results import Result, ResultFile, read_results
from conservai_camtrap.inference.engine import Recipe
from conservai_geo import InputError, note, warn


@dataclass(frozen=True)
class Detection:
    detector: str | None
    results: ResultFile | None
    threshold: float
    temperature: float

    @classmethod
    def of(
        cls,
        detector: str | Path | None,
        results: str | Path | None,
        threshold: float | None = None,
        temperature: float | None = None,
    ) -> Detection:
        """Check a user's choices, and fill in the detector's own threshold and temperature."""
        if detector is not None and results is not None:
            raise InputError("Boxes come from --detector or from --results. Give only one.")
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"The threshold is a confidence from 0 to 1, not {threshold}.")
        if temperature is not None and not 0 < temperature < math.inf:
            raise InputError(f"The temperature must be above 0, not {temperature}.")
        source = None if detector is None else name_or_folder(detector)
        file = None if results is None else read_results(Path(results))
        if not (source or file) and (threshold is not None or temperature is not None):
            warn("threshold and temperature have no effect without a detector or results.")
        if threshold is None and file and file.box_threshold is not None:
            threshold = file.box_threshold
            note(f"{file.path.name}: boxes count from its detector's threshold, {threshold:g}.")
        if threshold is None:
            threshold = default_threshold(source)
        return cls(source, file, threshold, temperature or own_temperature(source))

    @property
    def name(self) -> str | None:
        source = self.detector or (self.results.path if self.results else None)
        return None if source is None else short_name(source)

    def recipe(self, **rest: Any) -> Recipe:
        return Recipe(
            detector=self.detector, threshold=self.threshold, temperature=self.temperature, **rest
        )

    def results_for(self, frames: pd.DataFrame) -> list[Result] | None:
        return None if self.results is None else self.results.of_frames(frames)


def name_or_folder(source: str | Path) -> str:
    """Make a folder absolute, as a cluster's workers start elsewhere. A model's name stays."""
    return str(Path(source).absolute() if Path(source).exists() else source)


def short_name(source: str | Path) -> str:
    """Name a model in outputs, which are shared, without the path to it."""
    return Path(source).resolve().name if Path(source).exists() else str(source)
