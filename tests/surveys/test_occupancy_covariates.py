"""Occupancy with covariates: against unmarked, the constant model, and histories with gaps."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from conservai_geo.errors import DataWarning, InputError
from conservai_geo.surveys import fit_occupancy, occupancy
from conservai_geo.surveys.estimates import occupancy_likelihood
from tests.support import shared
from tests.surveys.support import build

pytestmark = pytest.mark.filterwarnings("error")


def reference(name):
    return pd.read_csv(shared(f"data/species/{name}.csv"))


def swiss_terms(scaled):
    return scaled.assign(squared=scaled["elev"] ** 2)[["elev", "squared", "forest"]]


def swiss_birds(species):
    sites = reference("swiss-birds/sites").set_index("site")
    visits = reference("swiss-birds/visits").set_index(["site", "visit"])
    counts = reference("swiss-birds/counts").set_index(["site", "visit"])
    counts = counts["count"][counts["species"] == species].reindex(visits.index, fill_value=0)
    scaled = {"elev": (sites["elevation"] - 1200) / 600, "forest": (sites["forest"] - 35) / 30}
    day, minutes = (visits["day"] - 60) / 30, (visits["minutes"] - 240) / 60
    on_visits = {"day": day.unstack(), "minutes": minutes.unstack()}
    return counts.unstack(), swiss_terms(pd.DataFrame(scaled)), on_visits


def mara(species):
    visits = reference("occupancy-reference/mara_histories").set_index(["station", "occasion"])
    sites = reference("occupancy-reference/mara_sites").set_index("station")
    return visits[species].unstack(), sites, {"log_days": np.log(visits["days"] / 5).unstack()}


@pytest.mark.filterwarnings("ignore:Visits that lack")
@pytest.mark.parametrize(("theirs", "ours"), [("occu", "mackenzie"), ("occuRN", "royle-nichols")])
def test_fits_match_unmarked(theirs, ours):
    table = reference("occupancy-reference/coefficients")
    fits = table[table["model"] == theirs].groupby(["data", "species"])
    assert len(fits) == 11
    for (data, species), expected in fits:
        history, sites, visits = (mara if data == "mara" else swiss_birds)(species)
        fitted = fit_occupancy(history, site_covariates=sites, visit_covariates=visits, model=ours)
        columns, deviance = ["estimate", "se"], 2 * expected["neg_log_likelihood"].iloc[0]
        np.testing.assert_allclose(fitted.coefficients[columns], expected[columns], 0, 1e-3)
        assert -2 * fitted.log_likelihood == pytest.approx(deviance, abs=1e-3)
        assert fitted.aic == pytest.approx(deviance + 2 * len(expected), abs=1e-3)
        assert fitted.sites == expected["sites"].iloc[0]
        assert fitted.converged and not fitted.at_boundary


@pytest.mark.filterwarnings("ignore:Visits that lack")
def test_predictions_match_unmarked():
    for species, expected in reference("occupancy-reference/predictions").groupby("species"):
        history, sites, visits = swiss_birds(species)
        fitted = fit_occupancy(history, site_covariates=sites, visit_covariates=visits)
        predicted = fitted.predict(swiss_terms(expected))
        np.testing.assert_allclose(predicted, expected[["psi", "se", "lower", "upper"]], 0, 1e-3)


@pytest.fixture
def simulated():
    """Return a synthetic history with missed visits, and its covariates."""
    rng = np.random.default_rng(1)
    names = [f"s{number}" for number in range(150)]
    sites = pd.DataFrame({"forest": rng.normal(size=150)}, names)
    wind = pd.DataFrame(rng.normal(size=(150, 4)), names)
    occupied = rng.random((150, 1)) < expit(sites.to_numpy())
    history = ((rng.random((150, 4)) < expit(-wind)) & occupied).astype(float)
    return history.mask(rng.random((150, 4)) < 0.15), sites, wind


def fit(history, sites, wind, **options):
    return fit_occupancy(history, site_covariates=sites, visit_covariates={"wind": wind}, **options)


@pytest.fixture(scope="module")
def survey():
    """Return a synthetic survey with partial occasions, a long gap and a station never set."""
    rng, first = np.random.default_rng(2), pd.Timestamp("2020-03-01")
    intervals, records = [("idle", first, first)], []
    for number in range(40):
        start, nights = first + pd.Timedelta(days=number % 9), int(rng.integers(10, 40))
        intervals.append((str(number), start, start + pd.Timedelta(days=nights)))
        if rng.random() < 0.6:
            days = np.flatnonzero(rng.random(nights) < 0.08)
            records += [(str(number), "Paca", start + pd.Timedelta(days=d + 0.5)) for d in days]
    return build([*intervals, ("0", "2020-06-01", "2020-06-12")], records)


def test_survey_without_covariates_gives_the_constant_model(survey):
    fitted, constant = fit_occupancy(survey, "paca"), occupancy(survey, "paca")
    assert fitted.sites == constant.stations == 40
    np.testing.assert_allclose(
        [*fitted.predict().iloc[0, :2], *fitted.predict_detection().iloc[0, :2]],
        [
            *(constant.occupancy, constant.occupancy_se),
            *(constant.detection_probability, constant.detection_probability_se),
        ],
        atol=1e-5,
    )


def test_dated_covariate_is_averaged_over_each_occasions_nights(survey):
    days = pd.date_range("2020-03-01", "2020-07-01")
    rain = pd.Series(np.random.default_rng(0).normal(size=len(days)), days)
    by_hand = {}
    for station, own in survey.deployments.groupby("station"):
        spans = own[own["start"] < own["end"]][["start", "end"]].to_numpy()
        if len(spans):
            nights = pd.concat([rain[start:end][:-1] for start, end in spans])
            occasion = (nights.index - nights.index[0]).days // 7 + 1
            by_hand[int(station)] = nights.groupby(occasion).mean()
    dated = fit_occupancy(survey, "Paca", visit_covariates={"rain": rain})
    table = pd.DataFrame(by_hand).T.reindex(columns=dated.history.columns)
    tabled = fit_occupancy(survey, "Paca", visit_covariates={"rain": table})
    np.testing.assert_allclose(dated.coefficients, tabled.coefficients, atol=1e-6)


def test_order_of_rows_and_units_of_covariates_do_not_matter(simulated):
    history, sites, wind = simulated
    plain = fit(*simulated)
    other = fit(history * 3, sites[::-1] * 1e4 + 5e6, wind.iloc[::-1, ::-1] / 1e3)
    assert other.log_likelihood == pytest.approx(plain.log_likelihood)
    slopes = [fitted.coefficients[["estimate", "se"]].to_numpy()[1::2] for fitted in (plain, other)]
    np.testing.assert_allclose(slopes[0], slopes[1] * [[1e4], [1e-3]], 1e-4)
    np.testing.assert_allclose(other.predict(), plain.predict(), atol=1e-5)
    arrays = fit(*(table.to_numpy() for table in simulated))
    assert arrays.aic == pytest.approx(plain.aic)


def test_missing_covariates_leave_out_their_sites_and_visits(simulated):
    history, sites, wind = simulated
    history.iloc[:3] = 1
    sites.iloc[0], wind.iloc[1, :2] = np.inf, np.nan
    with pytest.warns(DataWarning) as caught:
        fitted = fit(history, sites, wind)
    assert [str(warning.message) for warning in caught] == [
        "Sites that lack 'forest' are left out of the occupancy model: 1.",
        "Visits that lack 'wind' are left out of the occupancy model: 2.",
    ]
    expected = fit(history.mask(wind.isna())[1:], sites, wind)
    pd.testing.assert_frame_equal(fitted.coefficients, expected.coefficients)
    assert fitted.predict(sites).isna().any(axis=1).tolist() == [True] + [False] * 149


def test_classes_are_compared_with_the_first(simulated):
    history, sites, wind = simulated
    cover = (sites > 0).map({True: "wood", False: "grass"}.get)
    named = fit(history, cover, (wind > 0).map({True: "gale", False: "calm"}.get))
    np.testing.assert_allclose(named.coefficients, fit(history, sites > 0, wind > 0).coefficients)
    assert list(named.coefficients.index[1::2]) == [
        ("occupancy", "forest[wood]"),
        ("detection", "wind[gale]"),
    ]
    chances = named.predict_detection(pd.DataFrame({"wind": ["calm", "gale"]}))["detection"]
    assert chances[0] > 0.6 > 0.4 > chances[1]
    with pytest.raises(InputError, match="without 'bog' in 'forest'"):
        named.predict(pd.DataFrame({"forest": ["bog"]}))
    with pytest.raises(InputError, match="Did you mean 'Forest'"):
        named.predict(pd.DataFrame({"Forest": ["wood"]}))


def test_royle_nichols_occupancy_is_the_chance_of_any_animal(simulated):
    fitted = fit(*simulated, model="royle-nichols")
    log_mean, se = fitted.coefficients.loc["abundance", "(Intercept)"][["estimate", "se"]]
    mean, predicted = np.exp(log_mean), fitted.predict(pd.DataFrame({"forest": [0]})).iloc[0]
    assert predicted["occupancy"] == pytest.approx(1 - np.exp(-mean))
    assert predicted["se"] == pytest.approx(se * mean * np.exp(-mean))


def test_class_that_is_always_occupied_is_named_as_a_boundary(simulated):
    history, sites, wind = simulated
    history.iloc[:12, 0] = 1
    sites["marsh"] = np.arange(150) < 12
    with pytest.warns(DataWarning, match=r"boundary.*means nothing: occupancy marsh\. "):
        fitted = fit(history, sites, wind)
    assert fitted.converged and fitted.at_boundary and "boundary" in repr(fitted)
    assert fitted.coefficients["se"].isna().tolist() == [False, False, True, False, False]
    assert fitted.predict()["se"].isna().equals(sites["marsh"])


def test_history_without_a_repeated_detection_is_a_boundary():
    with pytest.warns(DataWarning, match=r"boundary.*occupancy \(Intercept\)"):
        fitted = fit_occupancy(np.eye(30, 5))
    assert fitted.predict()["occupancy"].min() > 0.999


def test_search_that_is_cut_short_gives_no_standard_errors(simulated, monkeypatch):
    def two_steps(misfit, start, **_):
        return minimize(misfit, start, jac=True, options={"maxiter": 2})

    monkeypatch.setattr(occupancy_likelihood, "minimize", two_steps)
    with pytest.warns(DataWarning, match="did not converge"):
        fitted = fit(*simulated)
    assert not fitted.converged
    assert fitted.coefficients["se"].isna().all() and fitted.predict()["lower"].isna().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h, s, w: (h.reset_index(), s, w), "'s0' for site 0.*belong in the index"),
        (lambda h, s, w: (h.fillna(-1), s, w), "'-1.0' for site"),
        (lambda h, s, w: (h * 0, s, w), "no usable visit detected"),
        (lambda h, s, w: (h[[0]], s, w[[0]]), "repeated visits"),
        (lambda h, s, w: (h, s[1:], w), "no row for site s0"),
        (lambda h, s, w: (h, s.reset_index(drop=True), w), "names as the index"),
        (lambda h, s, w: (h, pd.concat([s, s[:1]]), w), "s0 has two rows"),
        (lambda h, s, w: (h, s, w[[0, 1]]), "2 columns for 4 visits"),
        (lambda h, s, w: (h, s.assign(year=2020), w), "'year' does not vary"),
        (lambda h, s, w: (h, s.assign(open=1 - s["forest"]), w), "'open' follows from"),
        (lambda h, s, w: (h, s.assign(pH=["7,1", *range(149)]), w), "numbers and text.*7,1"),
        (lambda h, s, w: (h, s.assign(day=pd.Timestamp(0)), w), "holds times"),
    ],
)
def test_unusable_tables_are_refused(simulated, change, message):
    with pytest.raises(InputError, match=message):
        fit(*change(*simulated))


def test_survey_needs_a_species_that_it_has(survey):
    with pytest.raises(InputError, match="species' name"):
        fit_occupancy(survey)
    with pytest.raises(InputError, match="Did you mean 'Paca'"):
        fit_occupancy(survey, "Pacca")
