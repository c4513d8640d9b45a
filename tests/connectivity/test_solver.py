"""The tiled solver against a dense solve, and against the laws of circuits."""

import itertools

import numpy as np
import pytest
import rasterio

from conservai_geo.connectivity.estimate import Estimate
from conservai_geo.connectivity.pairwise import raster_modes, subtree, tree
from conservai_geo.connectivity.pairwise.advanced import solve_advanced
from conservai_geo.connectivity.pairwise.cost import Resources
from conservai_geo.connectivity.pairwise.focal import MODES, FocalProblem
from conservai_geo.connectivity.pairwise.focal_cells import Focals
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.maps import MapOptions
from conservai_geo.connectivity.pairwise.raster_modes import FocalRun
from conservai_geo.connectivity.solver.lanes import aligned_zeros
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood, conductance_of
from conservai_geo.tables.classes import read_class_table, reclassify
from tests.connectivity import dense
from tests.support import shared

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")

EVERY_MAP = MapOptions(cumulative=True, maximum=True, currents=True, voltages=True)


@pytest.fixture
def small_tiles(monkeypatch):
    """Make a raster that a dense solve can check into a deep tree of tiles."""
    monkeypatch.setattr(tree, "TILE", 8)
    # NaN would spread from any number that is read before it is written.
    monkeypatch.setattr(subtree, "aligned_empty", lambda *shape: _poisoned(shape))


def _poisoned(shape):
    memory = aligned_zeros(*shape)
    memory[:] = np.nan
    return memory


def run(landscape, groups, problem=None, outputs=EVERY_MAP):
    focal = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    focals = Focals(len(groups), focal, np.concatenate(groups))
    problem = problem or FocalProblem.for_all("pairwise", len(groups))
    maps = {}
    solution = FocalRun(landscape, focals, problem, outputs).solve(
        lambda m: maps.update({m.focals: m})
    )
    return solution, maps


def random_case(seed, focal_side):
    """Return a landscape with regions, its dense links, the regions, and five focal groups."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(9, 22, 2))
    conductance = dense.random_conductance(rng, shape, holes=rng.choice([0, 0.2, 0.4]))
    rules = bool(seed % 2), bool(seed // 2 % 2)
    cells = np.arange(conductance.size).reshape(shape)
    present = np.flatnonzero(conductance)
    regions = list(rng.choice(present, (3, 4), replace=False))
    landscape = Landscape(conductance, Neighbourhood(*rules))
    landscape = landscape.shorted(np.concatenate(regions), np.repeat([7, 8, 9], 4))
    corners = np.column_stack(np.divmod(rng.choice(present, 5, replace=False), shape[1]))
    groups = [cells[r : r + focal_side, c : c + focal_side].ravel() for r, c in corners]
    return landscape, dense.links_of(conductance, *rules), regions, groups


def dense_case(links, regions, groups, problem, name):
    """Return the current and voltage of one case, by the conventions as they are written."""
    partners = name[1:] or np.flatnonzero(problem.included[name[0]])
    shorted = [*regions, *(groups[k] for k in (name[0], *partners))]
    sources, grounds = np.zeros((2, len(links)))
    node = np.arange(len(links))
    for cells in shorted:
        node[np.isin(node, node[cells])] = node[cells[0]]
    others = [k for k in partners if node[groups[k][0]] != node[groups[name[0]][0]]]
    if problem.mode == "one-to-all":
        sources[groups[name[0]][0]] = problem.strengths[name[0]]
        grounds[[groups[k][0] for k in others]] = np.inf
    else:
        grounds[groups[name[0]][0]] = np.inf
        for k in others:
            sources[groups[k][0]] += 1 if problem.mode == "pairwise" else problem.strengths[k]
    return dense.solve(links, sources, grounds, shorted)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("separately", [False, True])
@pytest.mark.parametrize("focal_side", [1, 4])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", range(6))
def test_every_map_matches_a_dense_solve(seed, mode, focal_side, separately, monkeypatch):
    resources = Resources(2, seed % 2 == 0, map_bytes=2e4, is_streamed=seed >= 4)
    way = resources, Estimate(0, 0), separately
    monkeypatch.setattr(raster_modes, "choose_resources", lambda *_: way)
    landscape, links, regions, groups = random_case(seed + 4 * separately, focal_side)
    included = ~np.eye(5, dtype=bool)
    included[0, 1] = included[1, 0] = seed in (0, 1, 4)
    problem = FocalProblem(mode, included, np.arange(1.0, 6))
    solution, maps = run(landscape, groups, problem)

    names = np.argwhere(np.triu(included)) if mode == "pairwise" else np.arange(5)[:, None]
    currents = []
    for name in map(tuple, names.tolist()):
        current, voltage = dense_case(links, regions, groups, problem, name)
        currents.append(current)
        if name not in maps:
            assert not voltage.any()
            assert solution.resistances[name] == -1
            continue
        np.testing.assert_allclose(maps[name].current.ravel(), current, atol=1e-8)
        np.testing.assert_allclose(maps[name].voltage.ravel(), voltage, rtol=1e-8, atol=1e-8)
        if mode == "pairwise":
            assert solution.resistances[name] == pytest.approx(voltage.max(), rel=1e-9)
    np.testing.assert_allclose(solution.sums.maximum.ravel(), np.max(currents, axis=0), atol=1e-8)
    only_sum, _ = run(landscape, groups, problem, MapOptions(cumulative=True))
    for summed in (solution.sums.cumulative, only_sum.sums.cumulative):
        np.testing.assert_allclose(summed.ravel(), np.sum(currents, axis=0), atol=1e-8)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("zero_at_focals", [False, True])
@pytest.mark.parametrize("count", [5, 9, 23])
def test_sorted_sum_equals_the_sum_of_each_pairs_map(count, zero_at_focals):
    rng = np.random.default_rng(count)
    conductance = dense.random_conductance(rng, (19, 26), holes=0.05)
    conductance[:, 20] = 0
    points = list(rng.choice(conductance.size, (count, 1), replace=False))
    points.append(points[0])
    both = (
        MapOptions(True, currents=each, zero_at_focals=zero_at_focals, dissipation=True)
        for each in (False, True)
    )
    (quick, _), (slow, maps) = (run(Landscape(conductance), points, outputs=w) for w in both)
    summed = sum(case.current for case in maps.values())
    np.testing.assert_allclose(quick.sums.cumulative, summed, atol=1e-9)
    np.testing.assert_allclose(quick.sums.dissipation, slow.sums.dissipation, rtol=1e-8, atol=1e-12)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("seed", range(6))
def test_advanced_mode_matches_a_dense_solve(seed):
    landscape, links, regions, _ = random_case(seed, 1)
    rng, present = np.random.default_rng(seed), landscape.conductance > 0
    kind = rng.integers(0, 40, landscape.shape) * present
    kind.ravel()[np.concatenate(regions)] = 0
    sources = np.where(kind > 30, rng.normal(size=kind.shape), 0)
    grounds = np.select([kind == 1, (kind == 2) | (kind == 39)], [np.inf, 0.3])
    sources.ravel()[regions[0]], grounds.ravel()[regions[1]] = 0.5, 0.1
    solution = solve_advanced(landscape, sources, grounds, "keepall", Resources(2, seed % 2 == 0))
    current, voltage = dense.solve(links, sources, grounds, regions)
    np.testing.assert_allclose(solution.current.ravel(), current, atol=1e-8)
    np.testing.assert_allclose(solution.voltage.ravel(), voltage, rtol=1e-8, atol=1e-8)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("seed", range(8))
def test_resistance_is_a_symmetric_metric_that_obeys_rayleigh(seed):
    rng = np.random.default_rng(seed)
    conductance = dense.random_conductance(rng, (17, 14), holes=0, decades=5)
    points = list(rng.choice(conductance.size, (6, 1), replace=False))
    solution, maps = run(Landscape(conductance), points)
    links, matrix = dense.links_of(conductance), solution.resistances
    laplacian = np.diag(links.sum(axis=1)) - links

    for (i, j), case in maps.items():
        injected = np.zeros(conductance.size)
        injected[points[i]], injected[points[j]] = -1, 1
        np.testing.assert_allclose(laplacian @ case.voltage.ravel(), injected, atol=1e-10)
    backwards, _ = run(Landscape(conductance), points[::-1], outputs=MapOptions())
    np.testing.assert_allclose(backwards.resistances[::-1, ::-1], matrix, rtol=1e-10)
    for i, j, k in itertools.permutations(range(6), 3):
        assert matrix[i, k] <= matrix[i, j] + matrix[j, k]
    harder = conductance * np.where(rng.random(conductance.shape) < 0.2, 0.1, 1)
    rise = run(Landscape(harder), points, outputs=MapOptions())[0].resistances - matrix
    assert (rise[~np.eye(6, dtype=bool)] > 0).all()


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("way", ["alone", "with the currents", "separately"])
@pytest.mark.parametrize("seed", range(8))
def test_routes_match_the_inverse_of_the_whole_matrix(seed, way, monkeypatch):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(9, 28, 2))
    conductance = dense.random_conductance(rng, shape, holes=[0, 0.2, 0.4, 0.55][seed % 4])
    corners = rng.integers(0, 9, (4, 2)) * np.array(shape) // 9
    cells = np.arange(conductance.size).reshape(shape)
    groups = [cells[r : r + n, c : c + n].ravel() for n, (r, c) in enumerate(corners, start=1)]
    resources = Resources(2, store_tiles=seed < 3, is_streamed=seed >= 5)
    chosen = resources, Estimate(0, 0), way == "separately"
    monkeypatch.setattr(raster_modes, "choose_resources", lambda *_: chosen)
    outputs = MapOptions(cumulative=way != "alone", routes=True)
    routes = run(Landscape(conductance), groups, outputs=outputs)[0].sums.routes

    to_cores = np.sort(dense.resistances_to(dense.links_of(conductance), groups), axis=0)
    outside = (conductance.ravel() > 0) & ~np.isin(cells.ravel(), np.concatenate(groups))
    np.testing.assert_allclose(routes.ravel()[outside], to_cores[:2, outside].sum(0), rtol=1e-7)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("store_tiles", [False, True])
def test_uniform_ground_with_one_odd_cell_matches_a_dense_solve(store_tiles, monkeypatch):
    """Tiles that are alike share a factor, and the odd one must not."""
    chosen = Resources(1, store_tiles), Estimate(0, 0), False
    monkeypatch.setattr(raster_modes, "choose_resources", lambda *_: chosen)
    conductance = np.ones((28, 35))
    conductance[11, 12] = 0.5
    groups = [np.array([0, 1]), np.array([30]), np.array([930, 931])]
    outputs = MapOptions(cumulative=True, routes=True)
    routes = run(Landscape(conductance), groups, outputs=outputs)[0].sums.routes

    to_cores = np.sort(dense.resistances_to(dense.links_of(conductance), groups), axis=0)
    outside = np.setdiff1d(range(conductance.size), np.concatenate(groups))
    np.testing.assert_allclose(routes.ravel()[outside], to_cores[:2, outside].sum(0), rtol=1e-9)


@pytest.mark.parametrize("shape", [(1, 2), (1, 300), (300, 1), (2, 129), (130, 3)])
def test_thin_rasters_add_up_in_series(shape):
    cells = np.arange(shape[0] * shape[1]).reshape(shape)
    ends = [cells[:, 0], cells[:, -1]] if shape[1] > shape[0] else [cells[0], cells[-1]]
    solution, _ = run(Landscape(np.ones(shape), Neighbourhood(diagonals=False)), ends)
    assert solution.resistances[0, 1] == pytest.approx((max(shape) - 1) / min(shape))


@pytest.mark.parametrize("wall", [1e9, 1e18, 1e38])
def test_extreme_contrast_loses_no_digits(wall):
    resistance = np.ones((1, 200))
    resistance[0, 100] = wall
    landscape = Landscape(1 / resistance, Neighbourhood(mean_resistance=True))
    points = np.array([0, 10, 20, 150, 160, 199])
    solution, _ = run(landscape, list(points[:, None]), outputs=MapOptions(cumulative=True))
    along = np.where(points > 100, wall - 1, 0)
    exact = abs(points[:, None] - points) + abs(along[:, None] - along)
    np.testing.assert_allclose(solution.resistances, exact, rtol=1e-9)
    across = 9 if wall < 1e13 else 0
    assert len(solution.unmapped) == 9 - across
    expected = np.array([2, 2, 0, 2, 2]) + across * np.array([1 / 3, 2 / 3, 1, 2 / 3, 1 / 3])
    np.testing.assert_allclose(
        solution.sums.cumulative[0, [5, 15, 100, 155, 170]], expected, atol=1e-5
    )


def test_zion_matches_circuitscape():
    folder = shared("data/landscapes")
    with rasterio.open(folder / "zion_nlcd2011.tif") as file:
        cover = file.read(1, masked=True).astype(float).filled(np.nan)
    resistance = reclassify(cover, read_class_table(folder / "reclass_forest.tsv"), name="Zion")
    rows = np.loadtxt(folder / "zion_points.csv", delimiter=",", skiprows=1)[:4].astype(int)
    points = list((rows[:, 1] * cover.shape[1] + rows[:, 2])[:, None])
    landscape = Landscape(conductance_of(resistance), Neighbourhood(mean_resistance=True))
    solution, _ = run(landscape, points, outputs=MapOptions(cumulative=True))

    table = np.loadtxt(folder / "expected/zion_forest_4points_resistances.out")
    np.testing.assert_allclose(solution.resistances, table[1:, 1:], rtol=1e-6)
    with rasterio.open(folder / "expected/zion_forest_4points_cum_curmap.tif") as file:
        expected = file.read(1)
    assert abs(solution.sums.cumulative - expected).max() < 1e-5
    assert np.linalg.norm(solution.sums.cumulative - expected) < 1e-5 * np.linalg.norm(expected)
