import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from conservai_geo.species.validation import (
    auc_within_folds,
    independent_blocks,
    margin_of_error,
    spatial_folds,
)


def test_auc_is_the_mean_of_scikit_learns_in_each_fold_weighted_by_pairs():
    rng = np.random.default_rng(0)
    folds, scores = rng.integers(4, size=200), rng.normal(size=200).round(1)
    seen = (rng.normal(scores) > folds - 1) & (folds < 3)
    held = [folds == fold for fold in range(3)]
    each = [roc_auc_score(seen[own], scores[own]) for own in held]
    pairs = [seen[own].sum() * (~seen[own]).sum() for own in held]
    assert auc_within_folds(seen, scores, folds)[0] == pytest.approx(np.average(each, None, pairs))


def test_each_folds_own_intercept_scores_a_half_though_pooling_gives_far_less():
    xy = np.random.default_rng(0).random((150, 2))
    seen, folds = xy[:, 0] < 0.5, spatial_folds(xy)
    prevalence = np.array([seen[folds != fold].mean() for fold in folds])
    assert roc_auc_score(seen, prevalence) < 0.3
    assert auc_within_folds(seen, prevalence, folds)[0] == 0.5


def test_folds_that_each_hold_one_outcome_show_nothing():
    seen = np.arange(10) < 5
    auc, influence = auc_within_folds(seen, seen.astype(float), seen.astype(int))
    assert auc == 0.5 and not influence.any()


def test_noise_passes_the_test_one_time_in_twenty():
    rng = np.random.default_rng(0)
    xy = rng.random((100, 2))
    folds, blocks = spatial_folds(xy), independent_blocks(xy)
    fits = [auc_within_folds(rng.random(100) < 0.4, rng.random(100), folds) for _ in range(1000)]
    passed = [auc - 0.5 > margin_of_error(influence, blocks) for auc, influence in fits]
    assert np.mean([auc for auc, _ in fits]) == pytest.approx(0.5, abs=0.01)
    assert 0.03 <= np.mean(passed) <= 0.07
