import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import bernoulli

from conservai_geo.errors import DataWarning, InputError
from conservai_geo.species import community, fit_survey
from conservai_geo.species.diversity import site_diversity
from conservai_geo.species.forest import Forest
from tests.species import surveys
from tests.species.simulation import places, rates

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::conservai_geo.errors.DataWarning"
)


def survey(count=40, seed=0):
    rng = np.random.default_rng(seed)
    covariates, xy = places(rng, count)
    return rates(covariates).apply(rng.poisson), covariates, xy


@pytest.fixture(scope="module")
def model():
    counts, covariates, xy = survey(250)
    return fit_survey(counts, covariates, xy=xy)


def test_planted_responses_come_back_at_new_places(model):
    covariates, xy = places(np.random.default_rng(1), 500)
    truth = -np.expm1(-rates(covariates).drop(columns="generalist"))
    error = model.predict(covariates, xy=xy)[truth.columns] - truth
    assert (1 - (error**2).mean() / truth.var() > 0.75).all()


def test_response_curves_rise_peak_and_name_the_class(model):
    forest, height, soil = map(model.response_curves, ["forest", "height", "soil"])
    assert forest["forest species"].diff().sum() > 0.6
    assert height["mid-slope species"].idxmax() == pytest.approx(0.5, abs=0.12)
    assert soil["clay species"].idxmax() == 20 and list(soil.index) == [10, 20, 30]
    with pytest.raises(InputError, match="Did you mean 'forest'"):
        model.response_curves("forrest")


def test_only_species_that_respond_to_something_have_skill(model):
    skill = model.cross_validate()
    assert skill["has_skill"].tolist() == [True, True, True, False]
    assert skill.loc["generalist", "auc"] == pytest.approx(0.5, abs=0.1)


def test_effort_that_follows_habitat_is_not_taken_for_habitat():
    rng = np.random.default_rng(0)
    covariates, xy = places(rng, 200)
    nights = 5 * 20 ** covariates["forest"]
    counts = pd.DataFrame(rng.poisson(0.02 * nights, (6, 200)).T)
    model = fit_survey(counts, covariates, effort=nights, xy=xy)
    curve = model.response_curves("forest").mean(axis=1)
    np.testing.assert_allclose(curve, -np.expm1(-0.02 * nights.mean()), atol=0.08)
    skill = model.cross_validate()
    assert (skill["auc_effort"] > 0.7).all() and not skill["has_skill"].any()


def test_newtons_method_reaches_the_mode_that_a_general_optimiser_finds():
    rng = np.random.default_rng(0)
    design, log_effort = np.column_stack([np.ones(80), rng.normal(size=(80, 2))]), rng.random(80)
    means, precision = np.array([[-1.0, 0.5, 0.0]]), np.diag([0.1, 2, 1])
    seen = rng.random(80) < community.chance(design @ [-1, 2, -1] + log_effort)

    def objective(fit):
        chance = community.chance(design @ fit + log_effort).clip(1e-14, 1 - 1e-14)
        return (fit - means[0]) @ precision @ (fit - means[0]) / 2 - bernoulli.logpmf(
            seen, chance
        ).sum()

    fit = means
    for _ in range(15):
        fit, _ = community._newton_step(seen[:, None], design, log_effort, fit, means, precision)
    np.testing.assert_allclose(fit[0], minimize(objective, means[0], tol=1e-10).x, atol=1e-4)


def test_a_rare_species_borrows_from_the_others():
    rng = np.random.default_rng(0)
    forest = np.linspace(-1.7, 1.7, 60)[:, None]
    common = rng.poisson(np.exp(1.5 * forest), (60, 20)) > 0
    rare = (np.arange(60) == 35)[:, None]
    alone, together = (
        community.Community.fit(seen, forest, 1, np.ones(60), None).coefficients[0, 1]
        for seen in (rare, np.hstack([rare, common]))
    )
    assert alone < 0.4 and together > 1


def test_rows_are_matched_by_label_and_columns_by_name():
    counts, covariates, xy = survey()
    counts.index = covariates.index = [f"S{number}" for number in range(40)]
    positions = pd.DataFrame(xy, counts.index, ["x", "y"])
    expected = fit_survey(counts, covariates, xy=xy).predict(covariates, xy)
    shuffled = fit_survey(counts, covariates[::-1], effort=7, xy=positions.iloc[::-1, ::-1])
    new = covariates.iloc[:, ::-1].astype({"soil": int}).assign(remark="unused")
    pd.testing.assert_frame_equal(shuffled.predict(new, positions), expected)


def test_a_table_with_default_labels_is_matched_to_shuffled_counts():
    counts, covariates, _ = survey()
    order = np.random.default_rng(0).permutation(40)
    by_label, in_order = (
        fit_survey(counts.iloc[order], x) for x in (covariates, covariates.iloc[order])
    )
    assert by_label.predict(covariates).equals(in_order.predict(covariates))


def test_values_are_clamped_and_gaps_stay_empty(model):
    new = pd.DataFrame({"forest": [1, 50, np.nan, 1], "height": 0.5, "soil": [10, 10, 10, 99]})
    with pytest.warns(DataWarning, match="classes of 'soil': 99"):
        predicted = model.predict(new, np.full((4, 2), 5000))
    assert predicted.iloc[0].equals(predicted.iloc[1])
    assert predicted.notna().all(axis=1).tolist() == [True, True, False, True]
    with pytest.raises(InputError, match="xy too"):
        model.predict(new[:1])
    with pytest.raises(InputError, match="'height', which the new places lack"):
        model.predict(new.drop(columns="height"))


def test_unusable_sites_and_covariates_are_named_and_left_out():
    counts, covariates, _ = survey()
    counts = counts.assign(never=0, always=1)
    gaps = covariates.assign(flat=3.0)
    gaps.loc[0, "forest"] = np.nan
    with pytest.warns(DataWarning) as warnings:
        model = fit_survey(counts, gaps, effort=np.arange(40) != 1)
    assert "1 without effort, 1 without a covariate" in str(warnings[0].message)
    assert "not used: flat" in str(warnings[1].message)
    predicted = model.predict(covariates)
    assert predicted.equals(fit_survey(counts[2:], covariates[2:]).predict(covariates))
    assert predicted["never"].max() < 0.05 and predicted["always"].min() > 0.9
    with pytest.raises(InputError, match="Fit the model with xy"):
        model.cross_validate()


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda c, x: (c.assign(site="A"), x), "site 0: site is 'A'"),
        (lambda c, x: (c.where(c > 0), x), r"fillna\(0\)"),
        (lambda c, x: (c - 1, x), "0 or more"),
        (lambda c, x: (c * 0, x), "No species was found"),
        (lambda c, x: (c[:9], x[:9]), "needs 10 sites or more, and has 9"),
        (lambda c, x: (c, x[:30]), "30 rows, and 40 are needed"),
        (lambda c, x: (c.rename(index=str), x.rename(index=str)[1:]), "no row for 0"),
        (lambda c, x: (c, x.astype({"soil": str})), "'soil' is not numeric"),
        (lambda c, x: (c, x[["forest", "forest"]]), "two columns are called"),
        (lambda c, x: (c, x[["forest"]] * 0), "No covariate varies"),
        (lambda c, x: (c, x, -x["forest"]), "not negative"),
        (lambda c, x: (c, x, None, x), "It needs two"),
    ],
)
def test_bad_tables_are_refused(spoil, message):
    with pytest.raises(InputError, match=message):
        fit_survey(*spoil(*survey()[:2]))


def test_diversity_of_presence_or_cover_is_that_of_richness():
    cover = np.array([[0.0, 0.0, 0.0], [12.5, 0.0, 3.0]])
    for values in cover, np.sign(cover):
        np.testing.assert_allclose(site_diversity(values)[:, 0], np.log([1, 3]))


def test_a_processors_rounding_does_not_change_the_forest():
    rng = np.random.default_rng(0)
    features, targets = rng.random((60, 1)) + 0.05 * rng.random((60, 5)), rng.normal(size=(60, 8))
    one, other = (
        Forest.grow(features, x, targets, trees=50, leaf=3, seed=0).predict(features[:, ::-1])
        for x in (targets, targets * (1 + 1e-15 * rng.normal(size=targets.shape)))
    )
    np.testing.assert_array_equal(one, other)


def test_gran_sabana_meets_its_targets_for_species_and_diversity():
    tables = surveys.gran_sabana()
    model = fit_survey(tables.counts, tables.covariates, tables.effort, tables.xy)
    skill = model.cross_validate(tables.sites["fold"]).query("detections >= 10")
    assert skill["auc"].mean() >= 0.68 and skill.loc["C.paca", "has_skill"]
    assert model.cross_validate_diversity()["r2"] >= 0.28
    diversity = model.predict_diversity(tables.covariates, tables.xy)
    assert diversity.corr(tables.sites["diversity"]) > 0.6


def test_mara_has_no_useful_map_of_diversity():
    tables = surveys.mara()
    observed = site_diversity(tables.counts.to_numpy(float))[:, 0]
    known = tables.sites["diversity"].notna()
    np.testing.assert_allclose(observed[known], tables.sites["diversity"][known], atol=1e-5)
    model = fit_survey(tables.counts, tables.covariates, tables.effort, tables.xy)
    assert not model.cross_validate_diversity(tables.sites["fold"])["has_skill"]
