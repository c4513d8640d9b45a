import numpy as np
import pytest

from conservai_geo.biodiversity import estimate_biodiversity
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.held_out import HeldOutBiodiversity
from conservai_geo.errors import DataWarning
from conservai_geo.habitat import learn_weights
from conservai_geo.habitat.learning import resampling
from conservai_geo.species.validation import spatial_folds
from tests.biodiversity.simulation import at, community, dataset, field, scatter, survey_of
from tests.habitat.learning import trials
from tests.habitat.learning.trials import GRID

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")


@pytest.mark.parametrize("seed", range(3))
def test_planted_weights_come_back_apart_from_intercept_and_slope(seed):
    learned = trials.scores(seed, sites=200, noise=0.05)
    assert trials.worst_error(learned, trials.PLANTED) < 0.05
    assert (learned.intercept, learned.slope) == pytest.approx((2, 5), abs=0.3)
    assert learned.validation["has_skill"]
    assert learned.validation["clearly_beats"] == ["mean", "ndvi alone", "features alone"]


@pytest.mark.parametrize("seed", range(2))
def test_planted_weight_of_b_comes_back(seed):
    learned = trials.scores_with_b(seed)
    assert trials.worst_error(learned, trials.PLANTED_WITH_B) < 0.05
    assert min(learned.weights.values()) >= 0
    assert sum(learned.weights.values()) == pytest.approx(1)
    np.testing.assert_allclose(learned.draws.sum(axis=1), 1)


def test_intervals_cover_nine_times_in_ten():
    covered = [trials.covered(trials.scores(seed), trials.PLANTED) for seed in range(100)]
    assert 0.85 <= np.mean(covered) <= 0.95


def test_a_focal_species_shows_skill_beyond_effort():
    learned = trials.detections(0)
    validation = learned.validation
    assert validation["metric"] == "auc" and validation["has_skill"]
    assert validation["model"] > validation["baselines"]["mean"] + 0.1
    assert max(learned.weights, key=learned.weights.get) == "ndvi"


def test_pure_noise_has_no_skill():
    assert not any(trials.pure_noise(seed).validation["has_skill"] for seed in range(20))


def test_effort_alone_is_no_skill():
    validation = trials.detections(0, stations=80, slope=0).validation
    assert validation["model"] > 0.6 and not validation["has_skill"]


@pytest.mark.parametrize(("seed", "method"), list(enumerate(["species", "kriging"] * 2)))
def test_noise_shared_with_b_has_no_skill_though_the_map_of_b_seems_to_predict_it(seed, method):
    learned, sites, survey = trials.shared_noise(seed, method=method)
    b = estimate_biodiversity({"now": [survey]}, GRID, {}).layers["now"]["biodiversity"]
    assert np.corrcoef(at(b.to_numpy(), sites), sites["value"])[0, 1] > 0.3
    assert not learned.validation["has_skill"]


def test_a_target_that_falls_with_every_term_warns_and_leaves_equal_weights():
    rng = np.random.default_rng(0)
    layers, sites = trials.landscape(rng), scatter(rng, GRID, 60)
    sites["value"] = -trials.index(layers, trials.PLANTED, sites)
    with pytest.warns(DataWarning, match="no skill"):
        learned = learn_weights(sites, dataset(GRID, **layers), [], GRID)
    assert learned.slope == 0 and set(learned.weights.values()) == {1 / 3}
    assert all(high - low > 0.6 for low, high in learned.intervals.values())


def test_a_term_that_runs_the_wrong_way_is_named():
    rng = np.random.default_rng(0)
    layers, sites = trials.landscape(rng), scatter(rng, GRID, 60)
    sites["value"] = at(layers["ndvi"] - layers["water"], sites)
    with pytest.warns(DataWarning, match="water runs the wrong way.*reverse"):
        learned = learn_weights(sites, dataset(GRID, **layers), [], GRID)
    assert learned.validation["wrong_way"] == ["water"] and learned.weights["water"] == 0


def test_a_model_with_no_information_scores_an_auc_of_a_half():
    # The species lives in the west, so each fold's intercept comes from a different prevalence.
    rng = np.random.default_rng(0)
    sites = scatter(rng, GRID, 40)
    counts = np.column_stack([sites["column"] < 50, community(rng, np.full(40, 0.5))])
    flat = np.full(GRID.shape.yx, 0.5)
    validation = trials.learn("Species 0", {"ndvi": flat}, [survey_of(sites, counts)]).validation
    assert validation["baselines"] == dict.fromkeys(["mean", "ndvi alone", "features alone"], 0.5)
    assert validation["within_folds"] and not validation["has_skill"]


def test_records_never_reach_the_b_of_their_own_site_or_of_a_fit_that_leaves_them_out():
    rng, ground = np.random.default_rng(0), Ground.of(GRID)
    forest, sites = field(rng, GRID), scatter(rng, GRID, 30)
    counts = community(rng, at(forest, sites))
    changed = counts.copy()
    changed[7] = 0 if counts[7, 0] < 25 else 3
    xy = ground.locate(sites["latitude"], sites["longitude"])
    folds, left_out = spatial_folds(xy), resampling.left_out_sets()

    def refits(events):
        features = {"now": dataset(GRID, forest=forest)}
        b = estimate_biodiversity({"now": [survey_of(sites, events)]}, GRID, features)
        held_out = HeldOutBiodiversity(b, "now", ground, xy, np.zeros(30))
        return np.array(list(held_out.by_folds(np.ones(30, bool), folds, left_out, 0)))

    effect = abs(refits(changed) - refits(counts))
    absent = np.array([folds[7] in without for without in left_out])
    assert effect[:, 7].max() < 1e-9
    assert effect[absent].max() < 1e-9
    assert (effect[~absent].max(axis=1) > 0.01).all()
