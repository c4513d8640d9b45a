import json
import pickle
from datetime import date

import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from distributed import Client
from odc.geo.geobox import GeoBox
from odc.geo.geom import box

from conservai_geo.biodiversity import estimate_biodiversity
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.errors import DataWarning, InputError
from conservai_geo.grid import BLOCK, as_layer, cell_centres
from conservai_geo.surveys import read_survey
from tests.biodiversity.simulation import (
    at,
    community,
    dataset,
    field,
    places,
    scatter,
    square,
    survey_of,
)
from tests.support import shared

pytestmark = pytest.mark.usefixtures("quiet")
GRID = square()


def forest_survey(grid=GRID, count=40, seed=0):
    rng = np.random.default_rng(seed)
    forest, sites = field(rng, grid), scatter(rng, grid, count)
    return forest, sites, community(rng, at(forest, sites))


def estimate(survey, grid=GRID, method="kriging", **features):
    layers = {"now": dataset(grid, **features)}
    return estimate_biodiversity({"now": [survey]}, grid, layers, method=method)


def figures(b, period="now"):
    return b.summary["periods"][period][0]


def gran_sabana():
    folder = shared("data/camera-traps/gran-sabana")
    area = box(-61.84, 5.456, -61.01, 5.745, "EPSG:4326").to_crs("EPSG:32620")
    grid = GeoBox.from_geopolygon(area, resolution=60)
    cover = rioxarray.open_rasterio(folder / "treecover2000.tif", masked=True)[0]
    return folder, grid, cover.odc.reproject(grid, resampling="average").to_numpy() / 100


def test_gran_sabana_scores_at_least_030_leaving_one_station_out():
    folder, grid, cover = gran_sabana()
    b = estimate(read_survey(folder), grid, tree_cover=cover)
    # The figures of version 0.1.0.
    assert figures(b)["loo_r2"] == pytest.approx(0.3181, abs=1e-3)
    assert figures(b)["block_r2"] == pytest.approx(0.0236, abs=1e-3)
    assert figures(b)["loo_r2"] >= 0.30
    assert figures(b)["features"] == ["tree_cover"]
    assert (b.low, b.high, b.units) == (0, pytest.approx(np.log(28)), "nats")
    wild = b.stations.set_index("station").loc["Is17"]
    assert (wild["shannon_chao"], wild["b_value"]) == pytest.approx((3.432178, np.log(28)))
    assert wild["flags"] == "capped; low coverage"
    assert any("cannot be separated" in note for note in b.summary["notes"])
    assert any("reflect effort" in note for note in b.summary["notes"])


@pytest.mark.parametrize(
    "grid",
    [
        GRID,
        square(100, 0.001, "EPSG:4326", (15, 60)),
        square(100, 0.001, "EPSG:4326", (179.95, -17)),
        square(100, 100, "EPSG:32760", (815_000, 8_120_000)),
        square(100, 328, "EPSG:2227", (6_000_000, 2_000_000)),
    ],
    ids=["utm", "degrees", "degrees across 180", "utm across 180", "feet"],
)
@pytest.mark.parametrize("method", ["species", "kriging"])
def test_b_follows_the_feature_that_drives_diversity(grid, method):
    forest, sites, counts = forest_survey(grid)
    other = field(np.random.default_rng(9), grid)
    b = estimate(survey_of(sites, counts), grid, method, other=other, forest=forest)
    layers = b.layers["now"]
    assert all(layer.chunks and layer.dtype == np.float32 for layer in layers.values())
    assert layers.odc.geobox.crs == grid.crs
    assert np.corrcoef(layers["biodiversity"].to_numpy().ravel(), forest.ravel())[0, 1] > 0.95
    assert figures(b)["stations"] == 40
    assert 500 < figures(b)["validated_distance_m"] < 4000


def test_empty_stations_count_as_zero_only_after_twenty_nights():
    sites = places(GRID, [10, 20, 30, 40, 50], [10, 20, 30, 40, 50])
    counts = [[0, 0], [0, 0], [1, 0], [30, 0], [9, 9]]
    stations = estimate(survey_of(sites, counts, nights=[19, 20, 5, 60, 60])).stations
    assert stations["used"].tolist() == [False, True, True, True, True]
    assert stations["shannon_chao"].isna().tolist() == [True, True, False, False, False]
    assert stations["b_value"][1:4].tolist() == [0, 0, 0]
    assert stations["b_variance"][2] > stations["b_variance"][3] > 0


def test_summary_is_json_without_names_or_positions():
    forest, sites, counts = forest_survey()
    text = json.dumps(estimate(survey_of(sites, counts), forest=forest).summary, allow_nan=False)
    assert "S00" not in text
    assert not any(f"{latitude:.4f}" in text for latitude in sites["latitude"])


def test_one_survey_for_all_periods_invents_no_change():
    forest, sites, counts = forest_survey()
    survey = survey_of(sites, counts)
    features = {"then": dataset(GRID, forest=forest), "now": dataset(GRID, forest=forest**2)}
    b = estimate_biodiversity({"then": [survey], "now": [survey]}, GRID, features)
    assert figures(b)["features"] == ["forest"]
    xr.testing.assert_equal(b.layers["then"], b.layers["now"])
    assert any("nothing of change" in note for note in b.summary["notes"])


def test_periods_share_a_scale_and_show_a_real_loss():
    _, sites, counts = forest_survey()
    surveys = {"then": [survey_of(sites, counts)], "now": [survey_of(sites, counts[:, :2])]}
    b = estimate_biodiversity(surveys, GRID, {})
    assert figures(b, "then")["high"] == figures(b)["high"] == pytest.approx(np.log(12))
    assert (b.layers["then"] - b.layers["now"])["biodiversity"].mean() > 0.3


def test_a_model_that_differs_between_periods_is_noted():
    forest, sites, counts = forest_survey()
    surveys = {"then": [survey_of(sites, counts)], "now": [survey_of(sites, [[5, 5]] * 40)]}
    b = estimate_biodiversity(surveys, GRID, dict.fromkeys(surveys, dataset(GRID, forest=forest)))
    assert any("different features" in note for note in b.summary["notes"])


def test_surveys_of_one_sensor_are_pooled_and_a_repeat_is_refused():
    _, sites, counts = forest_survey()
    halves = [survey_of(sites[:20], counts[:20]), survey_of(sites[20:], counts[20:], prefix="T")]
    pooled = estimate_biodiversity({"now": halves}, GRID, {})
    xr.testing.assert_allclose(
        pooled.layers["now"], estimate(survey_of(sites, counts)).layers["now"]
    )
    with pytest.raises(InputError, match="twice"):
        estimate_biodiversity({"now": [halves[0], halves[0]]}, GRID, {})


@pytest.mark.parametrize("absent", [False, True])
def test_a_period_without_records_suggests_all_dates(absent):
    survey = survey_of(*forest_survey()[1:])
    later = [] if absent else [survey.during(date(2030, 1, 1), date(2030, 12, 31))]
    with pytest.raises(InputError, match=r'2030 has no camera records.*dates = "all"'):
        estimate_biodiversity({"2024": [survey], "2030": later}, GRID, {})


def test_one_species_is_refused():
    _, sites, counts = forest_survey()
    with pytest.raises(InputError, match="one species only"):
        estimate(survey_of(sites, counts[:, :1]))


def test_stations_outside_or_unplaced_are_left_out_and_flagged():
    forest, sites, counts = forest_survey()
    sites.loc[0, "latitude"] = -sites.loc[0, "latitude"]
    sites.loc[1, ["latitude", "longitude"]] = np.nan
    with pytest.warns(DataWarning, match="leaves out 1 of 40"):
        b = estimate(survey_of(sites, counts), forest=forest)
    assert b.stations["flags"][:2].tolist() == ["outside the area", "no position"]
    rest = estimate(survey_of(sites[2:], counts[2:]), forest=forest)
    xr.testing.assert_allclose(b.layers["now"], rest.layers["now"])


def test_no_station_in_the_area_is_refused():
    _, sites, counts = forest_survey()
    swapped = sites.assign(latitude=sites["longitude"], longitude=sites["latitude"])
    with pytest.raises(InputError, match="swapped"):
        estimate(survey_of(swapped, counts))
    with pytest.raises(InputError, match="has a position"):
        estimate(survey_of(sites.assign(latitude=np.nan, longitude=np.nan), counts))


@pytest.mark.parametrize("rows", [[50], [20, 70], [50] * 12], ids=["one", "two", "coincident"])
def test_too_few_places_give_a_map_that_is_all_extrapolation(rows):
    rng = np.random.default_rng(0)
    survey = survey_of(places(GRID, rows, rows), community(rng, np.full(len(rows), 0.6)))
    with pytest.warns(DataWarning, match="too few to validate"):
        b = estimate(survey, forest=field(rng, GRID))
    layers, values = b.layers["now"].compute(), b.stations["b_value"]
    assert figures(b)["loo_r2"] is None
    assert (layers["biodiversity_extrapolation"] == 1).all()
    assert values.min() - 1e-3 <= layers["biodiversity"].min()
    assert layers["biodiversity"].max() <= values.max() + 1e-3
    assert layers["biodiversity_sd"].min() > 0.05


@pytest.mark.parametrize("method", ["species", "kriging"])
def test_flat_values_warn(method):
    forest, sites, _ = forest_survey()
    with pytest.warns(DataWarning, match="flat"):
        b = estimate(survey_of(sites, [[8, 4, 4]] * 40), method=method, forest=forest)
    assert np.ptp(b.layers["now"]["biodiversity"].to_numpy()) < 1e-5
    assert figures(b)["features"] == []
    json.dumps(b.summary, allow_nan=False)


def test_diversity_without_a_pattern_is_said_to_have_no_skill():
    forest, sites, counts = forest_survey()
    with pytest.warns(DataWarning, match="no better than the mean"):
        estimate(survey_of(sites, np.random.default_rng(0).permutation(counts)), forest=forest)


def test_holes_in_a_feature_widen_the_spread_and_count_as_extrapolation():
    forest, sites, counts = forest_survey()
    forest[:, :15] = np.nan
    empty = np.full_like(forest, np.nan)
    layers = estimate(survey_of(sites, counts), forest=forest, empty=empty).layers["now"].compute()
    assert np.isfinite(layers.to_array()).all()
    assert (layers["biodiversity_extrapolation"][:, :15] == 1).all()
    assert layers["biodiversity_sd"][:, 14].mean() > 1.3 * layers["biodiversity_sd"][:, 15].mean()


@pytest.mark.parametrize("method", ["species", "kriging"])
def test_extrapolation_marks_far_places_and_unseen_feature_values(method):
    rng = np.random.default_rng(0)
    forest = field(rng, GRID) / 2
    sites = places(GRID, *rng.integers(10, 40, (2, 50)))
    counts = community(rng, 2 * at(forest, sites))
    forest[:3, :50] = 1
    forest[5, 25] = 0.25
    b = estimate(survey_of(sites, counts), method=method, forest=forest)
    flags = b.layers["now"]["biodiversity_extrapolation"].to_numpy()
    assert flags[60:].all() and flags[:3].all()
    assert not flags[15:35, 15:35].any() and not flags[5, 25]


@pytest.mark.parametrize("method", ["species", "kriging"])
def test_fuzzed_stations_do_not_sample_fine_pixels(method):
    rng = np.random.default_rng(0)
    sites = places(GRID, *(10 + 10 * np.indices((8, 8)).reshape(2, -1)))
    speckle = np.kron(rng.random((20, 20)), np.ones((5, 5))).astype(np.float32)
    speckle = np.roll(speckle, 3, (0, 1))
    counts = community(rng, at(speckle, sites))
    exact = estimate(survey_of(sites, counts), method=method, speckle=speckle)
    fuzzed = estimate(
        survey_of(sites.assign(coordinate_uncertainty=3000), counts), method=method, speckle=speckle
    )
    assert figures(exact)["features"] == ["speckle"] and figures(exact)["loo_r2"] > 0.7
    assert figures(fuzzed)["loo_r2"] < 0.1
    assert figures(fuzzed)["length_scale_m"] >= 2999


def test_means_round_points_agree_with_plain_sampling_across_blocks():
    grid, rng = square(BLOCK + 50, 10), np.random.default_rng(0)
    values = rng.random(grid.shape.yx, np.float32)
    values[values < 0.2] = np.nan
    rows, columns = [0, 500, BLOCK - 1, BLOCK + 3], [0, BLOCK, BLOCK - 2, BLOCK + 49]
    sites, ground, layer = places(grid, rows, columns), Ground.of(grid), as_layer(values, grid)
    xy, (x, y) = ground.locate(sites["latitude"], sites["longitude"]), cell_centres(grid)
    for radius in 0.0, 55.0:
        means = ground.means([ground.blocked(layer)], xy, np.full(4, radius))[:, 0]
        discs = (
            np.hypot(x - x[c], y[:, None] - y[r]) <= radius
            for r, c in zip(rows, columns, strict=True)
        )
        expected = [pd.Series(values[disc]).mean() for disc in discs]
        np.testing.assert_allclose(means, expected, rtol=1e-6)


@pytest.mark.parametrize("method", ["species", "kriging"])
def test_layers_survive_pickling_and_compute_on_a_cluster(method):
    forest, sites, counts = forest_survey()
    layers = estimate(survey_of(sites, counts), method=method, forest=forest).layers["now"]
    expected = layers.compute()
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        xr.testing.assert_allclose(pickle.loads(pickle.dumps(layers)).compute(), expected)


def test_many_stations_are_all_used():
    forest, sites, counts = forest_survey(count=500)
    b = estimate(survey_of(sites, counts), forest=forest)
    assert (figures(b)["stations"], figures(b)["features"]) == (500, ["forest"])
    assert figures(b)["block_r2"] > 0.85
