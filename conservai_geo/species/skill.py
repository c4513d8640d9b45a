"""The table of each species' skill, from predictions at sites that were left out."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import norm, rankdata

from conservai_geo.errors import InputError
from conservai_geo.species.validation import (
    Floats,
    Labels,
    auc_within_folds,
    margin_of_error,
)

# With fewer detections than this, or fewer sites without one, no skill is claimed.
MIN_DETECTIONS = 10
# An R² under this is of no use on a map, however sure it is.
_USEFUL_R2 = 0.1


def require_positions(xy: Floats | None, argument: str = "xy") -> Floats:
    """Return the positions that spatial cross-validation needs."""
    if xy is None:
        raise InputError(
            f"Spatial cross-validation needs positions. Fit the model with {argument}."
        )
    if len(np.unique(xy, axis=0)) < MIN_DETECTIONS:
        raise InputError(f"Spatial cross-validation needs {MIN_DETECTIONS} places or more.")
    return xy


def as_groups(labels: pd.Series, what: str) -> Labels:
    """Number the folds or blocks that a user has given."""
    groups = pd.factorize(labels)[0]
    if groups.min() < 0 or groups.max() < 1:
        raise InputError(f"{what}: every site needs a label, and there must be two labels or more.")
    return groups


def auc_skill(
    seen: NDArray[np.bool_],
    predicted: Floats,
    folds: Labels,
    blocks: Labels,
    effort: Floats | None = None,
) -> dict[str, Any]:
    """Return one species' row of the table."""
    auc, influence = auc_within_folds(seen, predicted, folds)
    # A perfect ranking of a few pairs has no spread between blocks, but may still be luck.
    margin = max(margin_of_error(influence, blocks), _margin_of_luck(seen, folds))
    enough = min(seen.sum(), (~seen).sum()) >= MIN_DETECTIONS
    row = {
        "detections": int(seen.sum()),
        "auc": auc,
        "auc_low": max(auc - margin, 0.0),
        "chance": 0.5,
    }
    has_skill = bool(enough and auc - margin > 0.5)
    if effort is not None:
        row["auc_effort"] = auc_within_folds(seen, effort, folds)[0]
        has_skill = has_skill and _adds_to_effort(seen, predicted, effort, folds, blocks)
    return {**row, "has_skill": has_skill}


def diversity_skill(observed: Floats, predicted: Floats, blocks: Labels) -> dict[str, Any]:
    """Return R², the root mean squared error, and whether that is skill."""
    errors, spread = (observed - predicted) ** 2, (observed - observed.mean()) ** 2
    gains = spread - errors
    r2 = float(gains.sum() / spread.sum()) if np.ptp(observed) > 1e-9 else 0.0
    clear = gains.sum() > margin_of_error(gains - gains.mean(), blocks)
    return {
        "r2": r2,
        "rmse": float(errors.mean() ** 0.5),
        "has_skill": bool(clear and r2 >= _USEFUL_R2),
    }


def _margin_of_luck(seen: NDArray[np.bool_], folds: Labels) -> float:
    """Return how far above 0.5 a random ranking scores one time in twenty."""
    sites, found = np.bincount(folds), np.bincount(folds, seen)
    pairs = found * (sites - found)
    return float(norm.ppf(0.95) * np.sqrt(pairs @ (sites + 1) / 12) / max(pairs.sum(), 1))


def _adds_to_effort(
    seen: NDArray[np.bool_], predicted: Floats, effort: Floats, folds: Labels, blocks: Labels
) -> bool:
    """Test that predictions and detections still correlate once effort is allowed for.

    Where cameras ran longer in one habitat, any map of that habitat would otherwise seem right.
    """
    if np.ptp(effort) == 0:
        return True
    products = np.zeros(len(seen))
    for fold in np.unique(folds):
        held = folds == fold
        design = np.column_stack([np.ones(held.sum()), np.log(effort[held])])
        both = np.column_stack([seen[held], rankdata(predicted[held]) / held.sum()])
        products[held] = (both - design @ np.linalg.lstsq(design, both)[0]).prod(axis=1)
    return bool(products.sum() > margin_of_error(products - products.mean(), blocks))
