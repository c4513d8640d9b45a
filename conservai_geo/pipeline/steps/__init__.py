"""The steps of a study, in the order in which they run."""

from __future__ import annotations

from typing import Any

from conservai_geo.pipeline.step import Step
from conservai_geo.pipeline.steps import (
    analyses,
    biodiversity,
    change,
    connectivity,
    corridors,
    features,
    habitat,
    history,
    presentation,
    priorities,
    scenarios,
    species,
    tracks,
    true_colour,
    weights,
)

STEPS: tuple[Step[Any, Any], ...] = (
    presentation.STEP,
    features.STEP,
    biodiversity.STEP,  # before C, so that a fault in a survey is found before the longest step
    species.STEP,
    connectivity.STEP,
    weights.STEP,
    habitat.STEP,
    tracks.STEP,
    true_colour.STEP,
    change.STEP,
    history.STEP,
    scenarios.STEP,
    corridors.STEP,  # after scenarios, whose land it uses
    priorities.STEP,
    analyses.STEP,
)
