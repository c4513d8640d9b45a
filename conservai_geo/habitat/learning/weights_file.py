"""The weights file, which carries learned weights and their scales to another area or year."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, warn
from conservai_geo.files.atomic import atomic_write
from conservai_geo.files.text import read_text
from conservai_geo.habitat.learning.result import LearnedWeights

FORMAT = 1
_KIND = "conservai-geo weights"

Scales = dict[str, tuple[float, float]]
_Share = Annotated[float, Field(ge=0, le=1)]


class _Validation(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    metric: Literal["r2", "auc"]
    model: float
    baselines: dict[str, float]
    has_skill: bool


class _File(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    weights: dict[str, _Share]
    scales: Scales
    intervals: dict[str, tuple[_Share, _Share]]
    intercept: float
    slope: float
    penalty: float
    target: dict[str, Any]
    validation: _Validation
    notes: tuple[str, ...]
    draws: dict[str, Annotated[list[_Share], Field(min_length=1)]]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not math.isclose(total := sum(self.weights.values()), 1, abs_tol=1e-6):
            raise ValueError(f"the weights sum to {total:g}, not 1")
        for part in ("scales", "intervals", "draws"):
            if odd := set(getattr(self, part)) ^ set(self.weights):
                raise ValueError(f"the {part} and the weights differ in the term {min(odd)}")
        for term, (low, high) in self.scales.items():
            if low == high:
                raise ValueError(f"the scale of {term} has one value for both 0 and 1")
        if len({len(draws) for draws in self.draws.values()}) > 1:
            raise ValueError("the terms have different numbers of draws")
        return self


@checks_arguments
def save_weights(
    path: str | Path, learned: LearnedWeights, scales: Mapping[str, tuple[float, float]]
) -> None:
    """Write learned weights as JSON.

    Parameters
    ----------
    path
        The file. An earlier one is replaced only once the new one is whole.
    learned
        The weights, which are stored with their intervals, draws and validation.
    scales
        For each term, the values that scored 0 and 1. Weights mean nothing on other scales.

    Raises
    ------
    InputError
        If a weighted term has no scale, or the file cannot be written.
    """
    content = {
        **learned.to_dict(),
        "scales": {term: scales[term] for term in learned.weights if term in scales},
        "draws": learned.draws.round(6).to_dict("list"),
    }
    checked = _checked(content, f"The weights cannot be saved to {path}")
    document = {"kind": _KIND, "format": FORMAT, **checked.model_dump(mode="json")}
    try:
        with atomic_write(Path(path)) as draft:
            draft.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"The weights cannot be saved to {path}: {error.strerror}.") from error


@checks_arguments
def load_weights(path: str | Path) -> tuple[LearnedWeights, Scales]:
    """Read a file that `save_weights` wrote.

    Parameters
    ----------
    path
        The file, such as the ``weights.json`` of a run.

    Returns
    -------
    learned : LearnedWeights
        Its validation applies to the area and year where it was learned.
    scales : dict of str to (float, float)
        For each term, the values that must score 0 and 1.

    Raises
    ------
    InputError
        If the file is missing, damaged, of another kind, or of a later format.

    Warns
    -----
    DataWarning
        If its AUC was pooled over folds, as version 0.1.0 did.
    """
    text, fix = read_text(path), "Give a file of weights that conservai-geo saved."
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. {fix}") from error
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        raise InputError(f"{path} is not a weights file. {fix}")
    if str(document.get("format")) != str(FORMAT):
        raise InputError(
            f"{path} has weights of format {document.get('format')!r}, and this version reads "
            f"format {FORMAT}. Update conservai-geo, or learn the weights again."
        )
    stored = _checked(document, f"{path} is damaged, so learn the weights again").model_dump()
    if stored["validation"]["metric"] == "auc" and not stored["validation"].get("within_folds"):
        warn(
            f"The AUC in {Path(path).name} was pooled over folds, so its verdict on skill may be "
            "wrong. The weights themselves are not affected. Learn them again to test them."
        )
    scales, draws = stored.pop("scales"), pd.DataFrame(stored.pop("draws"))
    return LearnedWeights(**stored, draws=draws[list(stored["weights"])]), scales


def _checked(content: Mapping[str, Any], context: str) -> _File:
    try:
        return _File.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ")
        raise InputError(f"{context}: {f'{place}: ' if place else ''}{problem}.") from error
