"""Nested spatial validation and the block bootstrap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats

from conservai_geo.habitat.learning.ridge import Floats, Response, predict
from conservai_geo.species.validation import FOLDS, Labels, margin_of_error

DRAWS = 500
# Terms lie in 0-1, so a penalty of 1 weighs about as much as a dozen sites.
PENALTIES = np.logspace(1, -3, 9)
LEVEL = 0.9
# Folds share their training sites, which the test of a gain ignores, so its level is halved.
_GAIN_LEVEL = 0.025


def left_out_sets() -> list[frozenset[int]]:
    """Return the folds left out by the final fit, by each outer fit and by each inner one."""
    return [frozenset(folds) for size in (0, 1, 2) for folds in combinations(range(FOLDS), size)]


@dataclass(frozen=True)
class Nested:
    """A response, and the sites' terms as they are with each of `left_out_sets` left out."""

    response: Response
    folds: Labels
    terms: Mapping[frozenset[int], Floats]

    def penalty(self, columns: Sequence[int], without: frozenset[int] = frozenset()) -> float:
        """Choose the penalty by leaving out, in turn, each fold that remains."""
        losses = np.zeros(len(PENALTIES))
        for fold in sorted(set(range(FOLDS)) - without):
            for k, penalty in enumerate(PENALTIES):
                predictor = self._predictor(columns, without | {fold}, penalty)
                losses[k] += self.response.losses(predictor)[self.folds == fold].sum()
        return float(PENALTIES[losses.argmin()])

    def held_out(self, columns: Sequence[int]) -> Floats:
        """Predict each fold by a fit, a penalty and a B that all come from the other folds."""
        predictor = np.empty(len(self.folds))
        for fold in range(FOLDS):
            without, held = frozenset({fold}), self.folds == fold
            penalty = self.penalty(columns, without)
            predictor[held] = self._predictor(columns, without, penalty)[held]
        return predictor

    def _predictor(self, columns: Sequence[int], without: frozenset[int], penalty: float) -> Floats:
        terms = self.terms[without][:, list(columns)]
        training = np.isin(self.folds, list(without), invert=True).astype(float)
        return predict(self.response.fit(terms, training, penalty), terms)


def clearly_better(response: Response, model: Floats, baseline: Floats, blocks: Labels) -> bool:
    """Test, with blocks as the independent units, that a predictor errs less than another.

    The test is on losses. One on the gain in AUC has little power where a model extends its
    baseline.
    """
    gains = response.held_out_losses(baseline) - response.held_out_losses(model)
    clear = gains.sum() > margin_of_error(gains - gains.mean(), blocks, _GAIN_LEVEL)
    return bool(clear and response.skill(model)[0] > response.skill(baseline)[0])


def above_chance(response: Response, model: Floats, blocks: Labels) -> bool:
    """Test that R² is above 0, or AUC above 0.5."""
    skill, influence = response.skill(model)
    return skill - response.chance > margin_of_error(influence, blocks)


def runs_wrong_way(response: Response, term: Floats, blocks: Labels) -> bool:
    """Test that the target falls as a term rises, allowing for effort but for no other term."""
    intercept = response.fit(np.empty((len(term), 0)), np.ones(len(term)), 0.0)
    products = (term - term.mean()) * response.residuals(np.full(len(term), intercept[0]))
    return bool(-products.sum() > margin_of_error(products - products.mean(), blocks))


def bootstrap(
    response: Response, terms: Floats, penalty: float, blocks: Labels, seed: int
) -> Floats:
    """Return the weights fitted to resamples of whole blocks, as (draw, term)."""
    rng = np.random.default_rng(seed)
    count = int(blocks.max()) + 1
    draws = np.empty((DRAWS, terms.shape[1]))
    for draw in draws:
        # Resampling as many blocks as there are understates the variance by one part in `count`.
        taken = np.bincount(rng.integers(count, size=count - 1), minlength=count)
        coefficients = response.fit(terms, taken[blocks].astype(float), penalty)[1:]
        # A resample in which no term helps says nothing of the weights, so any will do.
        draw[:] = coefficients if coefficients.any() else rng.exponential(size=len(draw))
    return draws / draws.sum(axis=1, keepdims=True)


def intervals(draws: Floats, blocks: Labels) -> Floats:
    """Return percentile intervals as (term, 2), widened from normal to t for the few blocks."""
    tail = stats.norm.cdf(stats.t.ppf((1 - LEVEL) / 2, blocks.max()))
    return np.quantile(draws, [tail, 1 - tail], axis=0).T
