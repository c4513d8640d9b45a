import geopandas as gpd
import numpy as np
import pytest
import shapely
from scipy.spatial.distance import pdist

from conservai_geo.connectivity import link_cores
from conservai_geo.errors import DataWarning, InputError
from tests.connectivity.corridors import slow
from tests.connectivity.corridors.slow import landscape, layer

DISPERSAL = 12_000
ROAD = gpd.GeoSeries([shapely.LineString([(2550, 0), (2550, 4000)])])


def divided(seed, hardness):
    """Return a landscape with a road down column 25, and cores on both sides."""
    resistance, labels = landscape(seed, cores=6)
    while labels[:, 25].any() or not (labels[:, :25].any() and labels[:, 26:].any()):
        resistance, labels = landscape(seed := seed + 1000, cores=6)
    resistance[:, 25] = hardness
    return resistance, labels


def gain(resistance, labels, rows, columns):
    eased = resistance.copy()
    eased[rows, columns] = 1
    before, after = (slow.whole_numerator(x, labels, DISPERSAL) for x in (resistance, eased))
    return 100 * (after / before - 1)


def around(index):
    return slice(max(index - 1, 0), index + 2)


def cells_of(sites):
    return (40 - sites.geometry.y / 100).astype(int), (sites.geometry.x / 100).astype(int)


@pytest.mark.parametrize("hardness", [300, np.inf])
@pytest.mark.parametrize("seed", range(6))
def test_best_crossing_by_brute_force_is_among_the_top_three(seed, hardness):
    resistance, labels = divided(seed, hardness)
    gains = np.array([gain(resistance, labels, around(row), 25) for row in range(40)])
    sites = link_cores(layer(resistance), layer(labels), dispersal=DISPERSAL).crossings(ROAD)
    rows, _ = cells_of(sites)
    assert gains[rows[:3]].max() == pytest.approx(gains.max(), rel=1e-9)

    every = link_cores(layer(resistance), layer(labels), pairs="all", dispersal=DISPERSAL)
    sites = every.crossings(ROAD)
    np.testing.assert_allclose(sites["gain"], gains[cells_of(sites)[0]], rtol=1e-6)
    assert sites["gain"].is_monotonic_decreasing
    assert (sites["cost_after"] < sites["cost_before"]).all()


def test_best_barrier_is_the_thin_place_in_a_wall():
    resistance, labels = np.ones((40, 50)), np.zeros((40, 50))
    resistance[:, 21:30], resistance[7:10, 21:30], resistance[7:10, 24:27] = 200, 1, np.inf
    labels[18:22, :4], labels[18:22, -4:] = 1, 2
    sites = link_cores(layer(resistance), layer(labels), dispersal=DISPERSAL).barriers(150)
    rows, columns = cells_of(sites)
    assert 6 <= rows[0] <= 10
    assert columns[0] == 25
    expected = [
        gain(resistance, labels, around(row), around(column))
        for row, column in zip(rows, columns, strict=True)
    ]
    np.testing.assert_allclose(sites["gain"], expected, rtol=1e-6)


def test_sites_lie_apart_and_where_they_are_allowed():
    resistance, labels = landscape(0)
    found = link_cores(layer(resistance), layer(labels), dispersal=DISPERSAL)
    west = gpd.GeoSeries([shapely.box(0, 0, 1490, 4000)])
    sites = found.barriers(count=4, within=west)
    assert sites["rank"].tolist() == [1, 2, 3, 4]
    assert sites.geometry.x.max() < 1500 < found.barriers().geometry.x.max()
    assert pdist(sites.get_coordinates()).min() >= 300


def test_one_link_does_not_crowd_out_the_others():
    resistance, labels = np.ones((60, 30)), np.zeros((60, 30))
    resistance[:, [10, 20]] = 200
    labels[:, :10], labels[:, 11:20], labels[:20, 21:] = 1, 2, 3
    sites = link_cores(layer(resistance), layer(labels), dispersal=DISPERSAL).barriers(count=5)
    assert sites["core_a"].tolist() == [1, 1, 1, 2, 2]


def test_nothing_to_restore_gives_no_site():
    labels = landscape(0)[1]
    assert link_cores(layer(np.ones(labels.shape)), layer(labels)).barriers().empty


def test_roads_that_are_absent_from_the_resistance_or_the_map():
    labels = divided(0, 1)[1]
    found = link_cores(layer(np.full(labels.shape, 5)), layer(labels))
    with pytest.warns(DataWarning, match="no harder to cross"):
        found.crossings(ROAD)
    with pytest.raises(InputError, match="No road lies"):
        found.crossings(ROAD.translate(1e5))


def test_road_through_a_core_is_named():
    resistance, labels = np.ones((40, 50)), np.zeros((40, 50))
    resistance[:, 25], labels[5:9, 2:6], labels[20:30, 20:30] = 300, 1, 2
    with pytest.warns(DataWarning, match="Roads run through these cores: 2"):
        link_cores(layer(resistance), layer(labels)).crossings(ROAD)
