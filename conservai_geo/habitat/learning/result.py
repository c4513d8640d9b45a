"""Learned weights, with all that is needed to judge them."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from conservai_geo.display import Displayed, Summary, draw_estimates

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnedWeights(Displayed):
    """Weights for the terms of H, and how well they predict a target.

    The target is modelled as ``intercept + slope * H``: a site's score directly, and a species'
    detections as the log of their rate per trap-night.

    Attributes
    ----------
    weights : dict of str to float
        Non-negative, with a sum of 1.
    intervals : dict of str to (float, float)
        Each weight's 90% interval, from a spatial block bootstrap.
    draws : pandas.DataFrame
        The bootstrap's weights: a row for each draw and a column for each term.
    intercept, slope : float
        These are no part of H.
    penalty : float
        The ridge penalty that cross-validation chose.
    target : dict
        ``kind`` ("sites" or "species"), the number of ``sites``, ``buffer_m``, and for a species
        its name and the number of stations where it was ``detected``.
    validation : dict
        ``metric`` ("r2" or "auc"), the ``model``'s score in spatial blocks left out, the scores of
        the ``baselines``, those that it ``clearly_beats``, whether it is clearly ``above_chance``,
        ``has_skill``, and the terms that run the ``wrong_way``. For a species, AUCs count only
        pairs of stations in one fold (``within_folds``), and ``without_effort`` gives them for
        stations ranked by habitat alone.
    notes : tuple of str
        What a reader should know, in plain words.
    """

    weights: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    draws: pd.DataFrame = field(repr=False)
    intercept: float
    slope: float
    penalty: float
    target: dict[str, Any]
    validation: dict[str, Any]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Describe the weights for a manifest or a report.

        Returns
        -------
        dict
            Every attribute but the draws, as JSON values. They hold no site's name or position.
        """
        return {
            "weights": dict(self.weights),
            "intervals": {term: list(bounds) for term, bounds in self.intervals.items()},
            "intercept": self.intercept,
            "slope": self.slope,
            "penalty": self.penalty,
            "target": dict(self.target),
            "validation": copy.deepcopy(self.validation),
            "notes": list(self.notes),
        }

    def _table(self) -> pd.DataFrame:
        rows = {term: (weight, *self.intervals[term]) for term, weight in self.weights.items()}
        return pd.DataFrame(rows, ["weight", "lower", "upper"]).T

    def _summary(self) -> Summary:
        metric = {"r2": "R²", "auc": "AUC"}[self.validation["metric"]]
        facts = {
            "Sites": self.target["sites"],
            f"{metric} (spatial cross-validation)": self.validation["model"],
            "Has skill": self.validation["has_skill"],
            "Notes": " ".join(self.notes) or None,
        }
        return "Learned weights", facts, self._table()

    def _draw(self, ax: Axes, **style: Any) -> None:
        rows = self._table()
        draw_estimates(ax, rows.index, rows["weight"], rows["lower"], rows["upper"], **style)
        caution = "" if self.validation["has_skill"] else " (no skill shown)"
        ax.set(title=f"Learned weights{caution}", xlabel="Weight, with its 90% interval")
        ax.set_xlim(-0.02, 1.02)
