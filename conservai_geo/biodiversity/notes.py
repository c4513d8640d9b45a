"""What a survey's B can and cannot be trusted for, in plain words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from conservai_geo.biodiversity import validation
from conservai_geo.biodiversity.stations import LOW_COVERAGE
from conservai_geo.errors import warn

_STRONG_CORRELATION = 0.3
_SKILL = 0.05


def describe(figures: Mapping[str, Any], label: str, shortage: str | None) -> list[str]:
    """Put the figures in words, and warn of those that make B unreliable.

    `shortage` is what the species models needed and lacked, if B was kriged for that reason.
    """
    subject = f"B from {label}"
    notes, problems = [], []
    if figures["blocks"] == 0:
        problems.append(
            f"{subject} is based on fewer than {validation.MIN_STATIONS} places, which is too few "
            "to validate, so the whole map is marked as extrapolation."
        )
    elif figures["loo_r2"] is not None:
        scores = (
            f"R² is {figures['loo_r2']:.2f} with one station left out, and "
            f"{figures['block_r2']:.2f} in spatial cross-validation"
        )
        if figures["loo_r2"] < _SKILL:
            problems.append(f"{subject} predicts little or no better than the mean: {scores}.")
        elif figures["method"] == "species" and not figures["has_skill"]:
            problems.append(f"{subject} has no useful skill away from the stations: {scores}.")
        else:
            notes.append(f"{subject} is based on {figures['stations']:,} stations. Its {scores}.")
    if shortage:
        notes.append(f"{subject} is mapped by kriging alone, since species models need {shortage}.")
    if figures["flat"]:
        problems.append(f"{subject} is nearly flat, so it does not distinguish between places.")
    if figures["features"]:
        *others, last = figures["features"]
        names = f"{', '.join(others)} and {last}" if others else last
        notes.append(
            f"{subject} is predicted from {names}. Where such a feature is a term of H too, its "
            "weight and B's cannot be separated."
        )
    if abs(figures["effort_correlation"] or 0) >= _STRONG_CORRELATION:
        notes.append(
            f"In {label}, diversity is correlated with effort (rank correlation "
            f"{figures['effort_correlation']:.2f}), so part of B may reflect effort."
        )
    if figures["species_lists"]:
        notes.append(
            f"In {label}, a station's diversity is the logarithm of its richness, because a survey "
            "of that kind only lists species: none of its stations has one twice."
        )
    elif figures["low_coverage"]:
        notes.append(
            f"In {label}, sample coverage is under {LOW_COVERAGE} at {figures['low_coverage']:,} "
            "of the stations, whose diversity is therefore a rough estimate."
        )
    if figures["shared_between_periods"]:
        notes.append(f"{subject} is one map for all those periods, and says nothing of change.")
    for problem in problems:
        warn(problem)
    return problems + notes
