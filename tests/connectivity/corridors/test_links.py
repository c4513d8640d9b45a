import geopandas as gpd
import numpy as np
import pytest
import shapely

from conservai_geo.connectivity import find_cores, focal_currents, link_cores
from conservai_geo.connectivity.corridors.cores import divide_cores
from conservai_geo.errors import DataWarning, InputError
from tests.connectivity.corridors import slow
from tests.connectivity.corridors.slow import landscape, layer


def with_holes(seed):
    resistance, labels = landscape(seed)
    draws = np.where(labels == 0, np.random.default_rng(seed).random(labels.shape), 1)
    return np.select([draws < 0.1, draws < 0.2], [np.nan, np.inf], resistance), labels


def ends(table):
    return table["core_a"].to_numpy() - 1, table["core_b"].to_numpy() - 1


@pytest.mark.parametrize("seed", range(4))
def test_costs_and_bands_match_scipy_on_oblong_cells(seed):
    resistance, labels = with_holes(seed)
    fields = slow.cost_fields(resistance, labels, 30, 50)
    costs = slow.cost_matrix(fields, labels)
    found = link_cores(layer(resistance, 30, 50), layer(labels, 30, 50), pairs="all")
    a, b = ends(found.links)
    np.testing.assert_allclose(found.links["cost_distance"], costs[a, b], rtol=1e-12)

    detours = fields[a] + fields[b] - costs[a, b, None, None]
    corridors = found.corridors(900)
    expected = np.where(detours.min(axis=0) <= 900, detours.min(axis=0), np.nan)
    np.testing.assert_allclose(corridors.detour, expected, atol=1e-3)
    middle = corridors.bands.query("grade == 'middle'")
    cells = ((detours <= 270) & (labels == 0)).sum(axis=(1, 2))
    np.testing.assert_allclose([middle.area / 1500, middle["hectares"] / 0.15], [cells, cells])
    assert corridors.bands.is_valid.all()


@pytest.mark.parametrize("seed", range(4))
def test_neighbours_are_the_cores_whose_zones_touch(seed):
    resistance, labels = landscape(seed, cores=12)
    zone = slow.cost_fields(resistance, labels).argmin(axis=0) + 1
    sides = [(zone[1:], zone[:-1]), (zone[:, 1:], zone[:, :-1])]
    sides += [(zone[1:, 1:], zone[:-1, :-1]), (zone[1:, :-1], zone[:-1, 1:])]
    touching = {
        (min(a, b), max(a, b)) for x, y in sides for a, b in zip(x[x != y], y[x != y], strict=True)
    }
    every = link_cores(layer(resistance), layer(labels), pairs=touching)
    inner = every.cores.buffer(-40)
    direct = every.links[[inner.intersects(line).sum() == 2 for line in every.links.geometry]]
    found = link_cores(layer(resistance), layer(labels)).links
    np.testing.assert_array_equal(ends(found), ends(direct))


def test_link_through_a_third_core_is_dropped_unless_asked_for():
    resistance, labels = np.full((9, 21), 100.0), np.zeros((9, 21))
    resistance[7], resistance[:, [0, -1]], resistance[0] = 1, 1, 3
    labels[4, 0], labels[7, 10], labels[4, 20] = 1, 2, 3
    assert len(link_cores(layer(resistance), layer(labels)).links) == 2
    assert len(link_cores(layer(resistance), layer(labels), pairs="all").links) == 3


@pytest.mark.parametrize("seed", range(4))
def test_importance_is_what_removal_loses(seed):
    resistance, labels = landscape(seed, cores=14)
    found = link_cores(layer(resistance), layer(labels), dispersal=6000)
    (a, b), hectares = ends(found.links), found.cores["hectares"].to_numpy()
    costs = np.full((14, 14), np.inf)
    costs[a, b] = costs[b, a] = found.links["cost_distance"]
    whole = slow.numerator(hectares, costs, 6000)
    assert found.connected_hectares == pytest.approx(whole**0.5)
    assert found.pc == pytest.approx(whole / labels.size**2)
    for core, importance in enumerate(found.cores["importance"]):
        kept = np.arange(14) != core
        left = slow.numerator(hectares[kept], costs[kept][:, kept], 6000)
        assert importance == pytest.approx(100 * (1 - left / whole))
    for i, j, importance in zip(a, b, found.links["importance"], strict=True):
        cut = costs.copy()
        cut[i, j] = cut[j, i] = np.inf
        left = slow.numerator(hectares, cut, 6000)
        assert importance == pytest.approx(100 * (1 - left / whole), abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_planted_stepping_stone_ranks_first_among_connectors(seed):
    rng = np.random.default_rng(seed)
    resistance = landscape(seed, (60, 90))[0] ** 0.3
    labels = np.zeros(resistance.shape)
    labels[20:40, 2:20], labels[20:40, 70:88] = 1, 2
    row = rng.integers(24, 34)
    labels[row : row + 2, 38:52] = 3
    for number, column in enumerate(range(0, 85, 14), start=4):
        row = rng.choice([rng.integers(0, 6), rng.integers(48, 54)])
        labels[row : row + 6, column : column + 6] = number
    cores = link_cores(layer(resistance), layer(labels), dispersal=3000).cores.set_index("core")
    assert cores["hectares"].idxmin() == cores["connector"].idxmax() == 3


def test_pinch_point_is_the_gap_in_a_wall():
    resistance, labels = np.ones((41, 61)), np.zeros((41, 61))
    resistance[:, 30], resistance[12, 30] = np.inf, 1
    labels[:, :3], labels[:, -3:] = 1, 2
    found = link_cores(layer(resistance), layer(labels))
    flow = found.flow(600)
    first = flow.pinch_points.iloc[0]
    assert (first.geometry.x, first.geometry.y) == (3050, 2850)
    assert (first["flow"], first["share_of_link"]) == pytest.approx((100, 100))

    band = layer(resistance).where(found.corridors(600).detour.notnull())
    whole = focal_currents(band, found.cores, mean_resistance=True).current.where(labels == 0)
    np.testing.assert_allclose(flow.flow.fillna(0), 100 * whole.fillna(0), atol=1e-4)


def test_cores_with_no_way_between_them():
    resistance, labels = np.ones((5, 9)), np.zeros((5, 9))
    resistance[:, 4], labels[2, 0], labels[2, 8] = np.inf, 1, 2
    found = link_cores(layer(resistance), layer(labels), dispersal=500)
    assert found.links.empty
    assert found.connected_hectares == pytest.approx(2**0.5)
    assert found.corridors().bands.empty
    assert found.flow().pinch_points.empty
    asked = link_cores(layer(resistance), layer(labels), pairs="all").links.iloc[0]
    assert (asked["cost_distance"], asked["probability"], asked.geometry) == (np.inf, 0, None)


@pytest.mark.parametrize("wall", [np.inf, np.nan])
@pytest.mark.parametrize("turned", [np.asarray, np.fliplr])
def test_no_link_slips_between_the_corners_of_a_diagonal_wall(wall, turned):
    resistance, labels = np.where(np.eye(9), wall, 1), np.zeros((9, 9))
    labels[6, 2], labels[2, 6] = 1, 2
    cores = layer(turned(labels))
    assert link_cores(layer(turned(resistance)), cores).links.empty
    resistance[0, 0] = 1
    (line,) = link_cores(layer(turned(resistance)), cores).links.geometry
    assert line.bounds[3] == 850


def test_dividing_a_core_keeps_its_separate_blocks_and_drops_slivers():
    core, lost = np.zeros((1, 300), np.int32), np.zeros((1, 300), bool)
    core[0, 290], lost[0, [1, 50]] = -1, True
    left, names, divided = divide_cores(core, ["W", "W (part 2)"], lost)
    assert (names[2:], divided) == (["W (part 3)"], ["W"])
    assert left[0, [0, 2, 49, 50, 51, 299]].tolist() == [-1, 2, 2, -1, 0, 0]


def test_core_on_unknown_land_is_named():
    resistance, labels = landscape(0)
    with pytest.warns(DataWarning, match="get no link: 3"):
        found = link_cores(layer(np.where(labels == 3, np.nan, resistance)), layer(labels))
    assert {*found.links["core_a"], *found.links["core_b"]} == {1, 2, 4, 5, 6, 7}


def test_feet_become_metres():
    resistance, labels = landscape(0)
    plain = link_cores(layer(resistance), layer(labels))
    feet = 100 / 0.30480060960121924
    rasters = [layer(x, feet, feet).rio.write_crs(2248) for x in (resistance, labels)]
    found, columns = link_cores(*rasters), ["cost_distance", "length_m"]
    np.testing.assert_allclose(found.links[columns], plain.links[columns])
    assert found.connected_hectares == pytest.approx(plain.connected_hectares)


def test_ids_in_a_column_are_not_passed_over_in_silence():
    boxes = [shapely.box(0, 0, 100, 100), shapely.box(300, 300, 400, 400)]
    cores, ground = gpd.GeoDataFrame({"core_id": [1, 2]}, geometry=boxes), layer(np.ones((6, 6)))
    with pytest.warns(DataWarning, match=r"set_index\('core_id'\)"):
        link_cores(ground, cores)
    assert link_cores(ground, cores.set_index("core_id")).cores["core"].tolist() == [1, 2]


def test_core_inside_another_keeps_its_cells():
    boxes = [shapely.box(100, 100, 200, 200), shapely.box(0, 0, 400, 400)]
    cores = gpd.GeoDataFrame(geometry=boxes, index=["small", "large"])
    with pytest.warns(DataWarning, match="lose cells: large"):
        found = link_cores(layer(np.ones((6, 6))), cores)
    assert found.cores["hectares"].tolist() == [1, 15]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pairs": "al"}, "Did you mean 'all'"),
        ({"pairs": [(1, 99)]}, r"\(1, 99\) does not name two"),
        ({"cores": "cores.gpkg"}, "geopandas.read_file"),
        ({"resistance": np.ones((40, 50))}, "must be a DataArray"),
        ({"dispersal": 0}, "dispersal is 0"),
        ({"cores": layer(np.ones((40, 50)))}, "at least two"),
        ({"cores": layer(np.full((40, 50), 0.5))}, "find_cores"),
        ({"cores": layer(np.ones((4, 5)))}, "different grids"),
        ({"resistance": layer(np.zeros((40, 50)))}, "above zero"),
        ({"resistance": layer(np.ones((40, 50)), 0.1, 0.1).rio.write_crs(4326)}, "in degrees"),
    ],
)
def test_bad_input_is_refused(change, message):
    resistance, labels = map(layer, landscape(0))
    with pytest.raises(InputError, match=message):
        link_cores(**{"resistance": resistance, "cores": labels} | change)


def test_cores_by_threshold_size_and_edge():
    score = np.zeros((20, 30))
    score[2:9, 2:9], score[5, 9:15], score[1:10, 15:24], score[15:17, 3:5] = 0.7, 0.7, 0.9, 1
    score[0] = np.nan
    score = layer(score).astype("float32")

    def sizes(**rules):
        return np.bincount(find_cores(score, **rules).values.astype(int).ravel())[1:].tolist()

    assert sizes(min_score=0.7, min_hectares=4) == [49 + 6 + 81, 4]
    assert sizes(min_score=0.8, min_hectares=5) == [81]
    assert sizes(min_score=0.7, min_hectares=1, edge=150) == [7 * 8, 5 * 5]
    assert sizes(min_score=2, min_hectares=1) == []
