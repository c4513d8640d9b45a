"""B from the species models, on synthetic landscapes unless a test names its survey."""

import json

import dask
import numpy as np
import pytest
import xarray as xr

from conservai_geo.biodiversity import estimate_biodiversity
from conservai_geo.biodiversity.combining import coarsen_biodiversity
from conservai_geo.biodiversity.covariates import Covariates
from conservai_geo.biodiversity.fitting import Fit, choose
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.validation import leave_block_out, leave_station_out
from conservai_geo.errors import DataWarning, InputError
from conservai_geo.grid import BLOCK
from conservai_geo.species.validation import spatial_blocks
from tests.biodiversity import real
from tests.biodiversity.simulation import at, community, dataset, field, scatter, square, survey_of
from tests.biodiversity.test_surveys import GRID, figures, forest_survey

pytestmark = pytest.mark.usefixtures("quiet")


def estimate(survey, layers, grid=GRID, **options):
    return estimate_biodiversity({"now": [survey]}, grid, {"now": layers}, **options)


def peak(height):
    return 1 - abs(height - 1500) / 500


@pytest.fixture(scope="module")
def hill():
    """Diversity peaks at a middle height. Height is a covariate, with a hole in the west."""
    rng = np.random.default_rng(0)
    height, sites = 1000 + 1000 * field(rng, GRID, 8), scatter(rng, GRID, 80)
    survey = survey_of(sites, community(rng, peak(at(height, sites))))
    holed = np.where(np.arange(100) < 10, np.float32("nan"), height)
    layers = dataset(GRID, height=holed, flat=np.full_like(height, 0.7), empty=holed * np.nan)
    b = estimate_biodiversity({"now": [survey]}, GRID, {}, covariates={"now": layers})
    return b, survey, height


def test_b_follows_a_peak_that_kriging_misses(hill):
    b, survey, height = hill
    kriged = estimate(survey, dataset(GRID, height=height / 1000 - 1), method="kriging")
    assert (figures(b)["method"], figures(b)["features"]) == ("species", ["height"])
    assert figures(b)["block_r2"] > 0.6 > 0.2 > figures(kriged)["block_r2"]
    mapped = b.layers["now"]["biodiversity"].to_numpy()
    assert np.corrcoef(mapped[:, 10:].ravel(), peak(height)[:, 10:].ravel())[0, 1] > 0.93
    assert set(figures(kriged)) <= set(figures(b))
    json.dumps(b.summary, allow_nan=False)


def test_a_hole_has_a_wider_spread_and_is_extrapolated_and_keeps_its_stations(hill):
    layers = hill[0].layers["now"].compute()
    assert np.isfinite(layers.to_array()).all() and figures(hill[0])["stations"] == 80
    assert (layers["biodiversity_extrapolation"][:, :10] == 1).all()
    assert layers["biodiversity_extrapolation"][:, 10:].mean() < 0.2
    assert layers["biodiversity_sd"][:, 9].mean() > 1.3 * layers["biodiversity_sd"][:, 10].mean()


def test_the_map_is_the_fit_that_was_validated(hill):
    surface, ground = hill[0]._surfaces["now"][0], Ground.of(GRID)
    rows, columns = np.random.default_rng(0).integers(10, 100, (2, 200))
    xy = np.column_stack([ground.x(columns), ground.y(rows)])
    fit = Fit(surface.observed, choose(surface.observed, 0))
    covariates = surface.features_around(xy, np.zeros(200))
    mapped, sd, _ = surface.stack.compute()[:, rows, columns]
    np.testing.assert_allclose(mapped, fit.predict(xy, covariates), atol=0.003)
    added = sd**2 - fit.variance(xy, covariates)
    assert added.min() > 0 and np.ptp(added) < 0.001


def test_a_station_has_no_say_in_its_own_validation(hill):
    observed = hill[0]._surfaces["now"][0].observed[np.arange(30)]
    changed = observed[np.arange(30)]
    changed.values[3], changed.counts[3] = 0, 0
    blocks = spatial_blocks(observed.xy, 4)
    for predict in lambda x: leave_station_out(x, 0), lambda x: leave_block_out(x, blocks, 0)[0]:
        before, after = predict(observed), predict(changed)
        assert after[3] == pytest.approx(before[3], abs=1e-9)
        assert abs(after - before).max() > 0.01


def test_a_public_copy_is_kriged(hill):
    b, _, height = hill
    copy = coarsen_biodiversity(b.stations, {}, GRID, {"now": dataset(GRID, height=height / 2000)})
    assert figures(copy)["method"] == "kriging"


@pytest.mark.parametrize(("resolution", "step"), [(10, 7), (30, 2)])
def test_coarse_predictions_come_back_in_place_with_no_seam(hill, resolution, step):
    ground = Ground.of(square(BLOCK + 77, resolution)[:300])
    slope = np.add.outer(ground.y(range(300)), ground.x(range(BLOCK + 77)))
    layer = ground.blocked(xr.DataArray(slope))
    stations = hill[0]._surfaces["now"][0].observed
    covariates = Covariates.of({"slope": layer}, ground, stations, lambda layers, _: layers)
    predicted = []

    def evaluate(table, xy):
        predicted.append(len(table))
        return np.stack([table.iloc[:, 0], xy.sum(axis=1)], dtype=np.float32)

    inner = np.s_[30:-30, 30:-30]
    maps = covariates.map(evaluate, 2)
    assert all(mapped.chunks == layer.chunks for mapped in maps)
    for mapped in dask.compute(*maps):
        np.testing.assert_allclose(mapped[inner], slope[inner], atol=1.1 * resolution)
    # Each coarse cell is predicted once, however many blocks and values draw on it.
    assert covariates.step == step and sum(predicted) < 1.1 * slope.size / step**2


@pytest.mark.parametrize(
    ("stations", "species", "spread", "words"),
    [
        (19, 12, 1, "20 places"),
        (30, 2, 1, "3 species"),
        (30, 12, 0, "varies"),
        (30, 12, None, "a feature or a covariate"),
    ],
)
def test_too_little_for_the_models_is_kriged_and_says_why(stations, species, spread, words):
    forest, sites, counts = forest_survey(count=stations)
    survey = survey_of(sites, counts[:, :species])
    layers = xr.Dataset() if spread is None else dataset(GRID, forest=0.1 + spread * forest / 2)
    b, kriged = (estimate(survey, layers, method=method) for method in ("species", "kriging"))
    assert figures(b)["method"] == "kriging"
    assert any("kriging alone" in note and words in note for note in b.summary["notes"])
    xr.testing.assert_identical(b.layers["now"].compute(), kriged.layers["now"].compute())


def two_periods(first, second, forest, **options):
    layers = dict.fromkeys("ab", dataset(GRID, forest=forest))
    return estimate_biodiversity({"a": [first], "b": [second]}, GRID, layers, **options)


def test_one_period_with_too_little_has_all_kriged():
    forest, sites, counts = forest_survey(count=22)
    b = two_periods(survey_of(sites, counts), survey_of(sites[:8], counts[:8]), forest)
    assert figures(b, "a")["method"] == figures(b, "b")["method"] == "kriging"
    assert any("20 places or more, in every period" in note for note in b.summary["notes"])


def test_lists_in_one_period_and_counts_in_another_show_no_change():
    forest, sites, counts = forest_survey(count=12)
    surveys = survey_of(sites, counts.clip(max=1)), survey_of(sites, counts)
    b = two_periods(*surveys, forest)
    xr.testing.assert_allclose(b.layers["a"].compute(), b.layers["b"].compute())
    np.testing.assert_allclose(b.stations["b_value"], np.log(b.stations["richness"]))
    assert figures(coarsen_biodiversity(b.stations, {}, GRID, {}), "a")["species_lists"]

    kriged = two_periods(*surveys, forest, method="kriging").stations
    np.testing.assert_allclose(kriged["b_value"], kriged["shannon_chao"].clip(upper=b.high))


def test_an_unknown_method_is_refused():
    with pytest.raises(InputError, match='"species" or "kriging"'):
        estimate(survey_of(*forest_survey()[1:]), xr.Dataset(), method="forest")


def test_mongon_plant_lists_are_mapped_by_their_richness():
    survey, grid, layers = real.mongon()
    b = estimate(survey, layers, grid)
    np.testing.assert_allclose(b.stations["b_value"], np.log(b.stations["richness"].clip(lower=1)))
    assert figures(b)["block_r2"] >= 0.68
    assert 0.85 <= figures(b)["interval_coverage"] <= 0.95


def test_mara_has_no_useful_skill():
    survey, grid, layers = real.mara()
    with pytest.warns(DataWarning, match="no useful skill|no better than the mean"):
        assert not figures(estimate(survey, layers, grid))["has_skill"]
