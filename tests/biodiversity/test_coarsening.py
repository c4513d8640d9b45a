import io
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from conservai_geo.biodiversity import estimate_biodiversity
from conservai_geo.biodiversity.combining import coarsen_biodiversity
from conservai_geo.errors import InputError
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
from tests.biodiversity.test_plugin_surfaces import densities, indicator

pytestmark = pytest.mark.usefixtures("quiet")
GRID = square(corner=(503_330, 5_000_000))


def study(grid=GRID):
    rng = np.random.default_rng(0)
    forest, sites = field(rng, grid, 10), scatter(rng, grid, 50)
    return sites, community(rng, at(forest, sites)), {"2024": dataset(grid, forest=forest)}


def stations_of(sites, counts, features, grid=GRID):
    sources = {"2024": [survey_of(sites, counts)]}
    return estimate_biodiversity(sources, grid, features, method="kriging").stations


@pytest.mark.parametrize(
    "grid, degrees",
    [
        (GRID, 0.01),
        (GRID, 0.1),
        (GRID, 0.001),
        (square(100, 100, "EPSG:32760", (815e3, 812e4)), 0.01),
    ],
)
def test_moving_stations_within_their_cells_changes_nothing(grid, degrees):
    sites, counts, features = study(grid)
    moved, rng = sites.copy(), np.random.default_rng(1)
    for axis in "latitude", "longitude":
        moved[axis] = (np.floor(sites[axis] / degrees) + rng.uniform(0.01, 0.99, 50)) * degrees
    tables = [stations_of(where, counts, features, grid) for where in (sites, moved)]
    if degrees >= 0.01:
        assert tables[0]["used"].all() and not tables[1]["used"].all(), "some must cross the edge"
    first, second = (
        coarsen_biodiversity(table, {}, grid, features, degrees=degrees) for table in tables
    )
    xr.testing.assert_identical(first.layers["2024"].compute(), second.layers["2024"].compute())
    pd.testing.assert_frame_equal(first.stations, second.stations)
    assert first.summary == second.summary
    assert first.stations["stations"].sum() == 50


def test_a_stored_table_rebuilds_a_similar_map():
    sites, counts, features = study()
    fine = estimate_biodiversity({"2024": [survey_of(sites, counts)]}, GRID, features)
    stored = pd.read_csv(io.StringIO(fine.stations.to_csv(index=False)))
    coarse = coarsen_biodiversity(stored, {}, GRID, features)
    assert (coarse.low, coarse.high, coarse.units) == (fine.low, fine.high, "nats")
    assert xr.corr(*(b.layers["2024"]["biodiversity"].compute() for b in (fine, coarse))) > 0.85
    np.testing.assert_allclose(coarse.stations[["latitude", "longitude"]] * 100 % 1, 0.5)
    assert "S00" not in coarse.stations.to_csv() + json.dumps(coarse.summary, allow_nan=False)


def test_shared_surveys_stay_without_change():
    sites, counts, features = study()
    features["2025"] = features["2024"] ** 2
    sources = dict.fromkeys(features, (survey_of(sites, counts),))
    stations = estimate_biodiversity(sources, GRID, features).stations
    xr.testing.assert_equal(*coarsen_biodiversity(stations, {}, GRID, features).layers.values())


@pytest.mark.parametrize("kind", ["indicator", "density"])
def test_surfaces_take_their_cell_mean_and_lose_their_outline(kind):
    values = field(np.random.default_rng(0), GRID, 1)
    values[np.hypot(*(np.indices(values.shape) - 50)) > 30] = np.nan
    source = indicator(values, grid=GRID) if kind == "indicator" else densities([values], grid=GRID)
    b = coarsen_biodiversity(pd.DataFrame(), {"2024": [source]}, GRID, {})
    pixels = places(GRID, *np.indices(values.shape).reshape(2, -1)).assign(value=values.ravel())
    cells = [np.floor(pixels[axis] * 100) for axis in ("latitude", "longitude")]
    expected = pixels.groupby(cells)["value"].transform("mean")
    found = b.layers["2024"]["biodiversity"].to_numpy().ravel()
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert np.isfinite(found).sum() > np.isfinite(values).sum()


def test_bad_requests_are_refused():
    stations = stations_of(*study())
    for degrees in 0, -1, np.nan, 1e-7:
        with pytest.raises(InputError, match="Cells of"):
            coarsen_biodiversity(stations, {}, GRID, {}, degrees=degrees)
    with pytest.raises(InputError, match="b_value"):
        coarsen_biodiversity(stations.drop(columns="b_value"), {}, GRID, {})
    with pytest.raises(InputError, match="touches the grid"):
        coarsen_biodiversity(stations, {}, square(corner=(300_000, 4e6)), {})
