"""What learned weights can and cannot be trusted for, in plain words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import pandas as pd

from conservai_geo.biodiversity.held_out import HeldOutBiodiversity
from conservai_geo.errors import warn

_HIGH_CORRELATION = 0.8
_LEAST_SPREAD = 0.02


def describe(
    fitted: Mapping[str, Any], terms: pd.DataFrame, held_out: HeldOutBiodiversity | None
) -> tuple[str, ...]:
    """Return the notes on a fit to these terms at the sites, and warn of the serious ones."""
    wrong_way = [
        _wrong_way(name, fitted["validation"]) for name in fitted["validation"]["wrong_way"]
    ]
    notes = [*_skill(fitted["validation"], fitted["slope"]), *wrong_way, *_terms(terms)]
    if held_out is not None and (shared := [x for x in held_out.covariates if x in terms]):
        *others, last = shared
        names = f"{', '.join(others)} and {last}" if others else last
        notes.append(f"B is predicted from {names}, so their weights cannot be separated.")
    if held_out is not None and held_out.fixed:
        notes.append(
            f"Part of B ({', '.join(held_out.fixed)}) came as a finished map, and could not be "
            "fitted again in each fold. If it was made from these sites, the skill is overstated."
        )
    if not fitted["validation"]["has_skill"]:
        warn(notes[0])
    for problem in wrong_way:
        warn(problem)
    return tuple(notes)


def _wrong_way(name: str, validation: Mapping[str, Any]) -> str:
    target = (
        "the species is detected less" if validation["metric"] == "auc" else "sites score lower"
    )
    return (
        f"{name} runs the wrong way: {target} where it is higher, and a weight cannot be negative. "
        "If lower is better for this target, reverse the term's range."
    )


def _skill(validation: Mapping[str, Any], slope: float) -> Iterator[str]:
    detections = validation["metric"] == "auc"
    metric, mean, chance = ("AUC", "effort alone", 0.5) if detections else ("R²", "the mean", 0)
    baselines = dict(validation["baselines"])
    scores = (
        f"in spatial cross-validation, {metric} is {validation['model']:.2f}, against "
        f"{baselines.pop('mean'):.2f} for {mean} and {chance} for chance"
    )
    if not validation["has_skill"]:
        rival = "chance" if "mean" in validation["clearly_beats"] else mean
        yield (
            f"The learned weights show no skill: {scores}. That is not clearly better than "
            f"{rival}. Do not rely on them. Add sites, or declare the weights."
        )
    else:
        yield f"The learned weights have skill: {scores}."
    if slope == 0:
        yield "The target rises with no term, so the weights were left equal."
    unbeaten = [
        f"{name} ({score:.2f})"
        for name, score in baselines.items()
        if name not in validation["clearly_beats"]
    ]
    if unbeaten:
        yield f"They are not clearly better than {' or '.join(unbeaten)}."


def _terms(terms: pd.DataFrame) -> Iterator[str]:
    constant = terms.std() < _LEAST_SPREAD
    for name in terms.columns[constant]:
        yield f"{name} hardly varies between the sites, so they say little of its weight."
    correlations = terms.loc[:, ~constant].corr()
    for first, second in combinations(correlations.columns, 2):
        if abs(r := correlations.loc[first, second]) >= _HIGH_CORRELATION:
            yield (
                f"{first} and {second} are correlated at the sites (r = {r:.2f}), so the "
                "split of weight between them is uncertain."
            )
