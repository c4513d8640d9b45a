"""Models of detection side by side, by AIC."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from conservai_geo import InputError, progress_bar
from conservai_secr.model.inference import find_peak
from conservai_secr.model.likelihood import Likelihood
from conservai_secr.results import estimates

_DENSITY = {"density_km2": "estimate", "lower": "lower", "upper": "upper"}
_CLEARLY_BETTER = 2


def _score(model: Likelihood) -> dict[str, float]:
    """Fit by maximum likelihood. A model with no maximum that can be trusted has NaN."""
    row = dict.fromkeys(["parameters", "log_likelihood", "aic", *_DENSITY], math.nan)
    try:
        peak = find_peak(model, None)
    except InputError:
        return row
    if estimates.peak_faults(peak):
        return row
    value, count = model.information(peak.link)
    density = estimates.from_peak(model, peak).loc["density_km2"]
    row |= {"parameters": count, "log_likelihood": value, "aic": 2 * count - 2 * value}
    return row | {name: float(density[column]) for name, column in _DENSITY.items()}


def compare_models(models: Sequence[Likelihood]) -> pd.DataFrame:
    """Return a row for each model, the best first."""
    rows = {}
    with progress_bar("Comparing models", len(models)) as advance:
        for model in models:
            rows[model.name] = _score(model)
            advance(1)
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("model")
    delta = table["aic"] - table["aic"].min()
    table.insert(3, "delta_aic", delta)
    table.insert(4, "weight", np.exp(-delta / 2) / np.exp(-delta / 2).sum())
    return table.sort_values("aic", kind="stable")


def simpler_is_better(table: pd.DataFrame, model: str) -> list[str]:
    """Say so if a model that was not asked for has a clearly lower AIC than the one fitted."""
    if (delta := table["delta_aic"][model]) > _CLEARLY_BETTER:
        return [f"The simpler model {table.index[0]} has an AIC lower by {delta:.1f}. Consider it."]
    return []


def as_record(table: pd.DataFrame, model: str) -> dict[str, Any]:
    """Return one model's figures for JSON, with the whole table if it has others."""
    rows = json.loads(table.to_json(orient="index", double_precision=15))
    record = {name: rows[model][name] for name in ("log_likelihood", "aic")}
    return record | ({"model": model, "models": rows} if len(rows) > 1 else {})
