import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import bernoulli
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from conservai_geo.habitat.learning.ridge import Detections, Scores


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    terms, counts = rng.random((50, 4)), rng.integers(0, 3, 50).astype(float)
    values = terms @ [2, -1, 0.5, 0] + rng.normal(0, 0.2, 50)
    peer = Ridge(0.5, positive=True, tol=1e-12).fit(terms, values, counts)
    fit = Scores(values).fit(terms, counts, 0.5)
    np.testing.assert_allclose(fit, [peer.intercept_, *peer.coef_], atol=1e-5)


@pytest.mark.parametrize("strength", [2, 40], ids=["overlapping", "separable"])
def test_detections_reach_the_optimum_that_a_general_optimiser_finds(strength):
    rng = np.random.default_rng(0)
    terms, nights = rng.random((120, 3)), rng.integers(5, 200, 120)

    def chance(fit):
        return -np.expm1(-nights * np.exp(fit[0] + terms @ fit[1:]))

    seen = rng.random(120) < chance(np.array([-4 - strength / 2, strength, -1, 1]))

    def objective(fit):
        likelihood = bernoulli.logpmf(seen, chance(fit).clip(1e-14, 1 - 1e-14)).sum()
        return -2 * likelihood + 0.1 * fit[1:] @ fit[1:]

    peer = minimize(objective, [-5, 0, 0, 0], bounds=[(None, None), *[(0, None)] * 3], tol=1e-12)
    response = Detections(seen, np.log(nights), np.zeros(len(seen), int))
    fit = response.fit(terms, np.ones(120), 0.1)
    np.testing.assert_allclose(fit, peer.x, atol=5e-3)
    predictor = np.round(terms[:, 0], 1)
    assert response.skill(predictor)[0] == pytest.approx(
        roc_auc_score(seen, predictor + np.log(nights))
    )


def test_planted_weights_come_back_from_enough_detections():
    rng = np.random.default_rng(0)
    terms, nights = rng.random((5000, 3)), rng.integers(15, 120, 5000)
    seen = rng.poisson(nights * np.exp(-7 + 6 * terms @ [0.5, 0.2, 0.3])) > 0
    fit = Detections(seen, np.log(nights), np.zeros(len(seen), int)).fit(terms, np.ones(5000), 0.1)
    np.testing.assert_allclose(fit[1:] / fit[1:].sum(), [0.5, 0.2, 0.3], atol=0.05)


@pytest.mark.parametrize("seen", [True, False])
def test_a_resample_with_one_outcome_gives_a_finite_fit(seen):
    terms = np.random.default_rng(0).random((12, 2))
    fit = Detections(np.full(12, seen), np.zeros(12), np.arange(12)).fit(terms, np.ones(12), 0.001)
    assert np.isfinite(fit).all() and (fit[1:] >= 0).all()
