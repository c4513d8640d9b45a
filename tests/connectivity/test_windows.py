"""Each way of solving a moving window, against one dense matrix."""

import numpy as np
import pytest

from conservai_geo.connectivity.solver.factor import Scratch
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood
from conservai_geo.connectivity.windows.batch import Windows
from conservai_geo.connectivity.windows.even_ground import even_current
from conservai_geo.connectivity.windows.tasks import around
from conservai_geo.connectivity.windows.window import Problem, disc, donors_in
from tests.connectivity import dense


def random_problems(rng, conductance, reach, block, count):
    for _ in range(count):
        centre = tuple(rng.integers(reach, len(conductance) - reach, 2).tolist())
        ground = tuple(rng.integers(-(block // 2), block // 2 + 1, 2).tolist())
        donors = donors_in(reach, reach, block) * (conductance[around(centre, reach)] > 0)
        yield Problem(centre, rng.random(donors.shape) * donors, ground)


@pytest.mark.parametrize("count", [2, 13])  # singly, and a full batch with one that has spare lanes
@pytest.mark.parametrize(
    ("reach", "block", "holes", "links"),
    [
        (1, 1, 0.0, Neighbourhood()),
        (4, 3, 0.5, Neighbourhood(mean_resistance=True)),
        (7, 5, 0.3, Neighbourhood(diagonals=False)),
        (9, 1, 0.1, Neighbourhood()),
    ],
)
def test_windows_match_a_dense_solve(reach, block, holes, links, count):
    rng = np.random.default_rng(reach)
    conductance = dense.random_conductance(rng, (30, 30), holes)
    problems = list(random_problems(rng, conductance, reach, block, count))
    batches = Windows(conductance, links, reach, block, Scratch()).solve(problems)
    for problem, flow in zip(problems, (flow for batch in batches for flow in batch), strict=True):
        cells = conductance[around(problem.centre, reach)] * disc(reach, reach)
        earth = np.zeros(cells.shape)
        earth[reach + problem.ground[0], reach + problem.ground[1]] = np.inf
        network = dense.links_of(cells, links.diagonals, links.mean_resistance)
        current, voltage = dense.solve(network, problem.sources, earth)
        np.testing.assert_allclose(flow.current.ravel(), current, rtol=1e-8, atol=1e-10)
        assert flow.power == pytest.approx(problem.sources.ravel() @ voltage, rel=1e-9)
        delivered = problem.sources.ravel() * (voltage > 0)
        np.testing.assert_array_equal(flow.problem.sources.ravel(), delivered)


@pytest.mark.parametrize("decades", [3, 49])
def test_wide_batch_matches_single_windows_at_any_contrast(decades):
    rng = np.random.default_rng(0)
    conductance = dense.random_conductance(rng, (130, 130), decades=decades)
    conductance[:, :45] = 0.0
    windows = Windows(conductance, Neighbourhood(mean_resistance=True), 55, 5, Scratch())
    problems = list(random_problems(rng, conductance, 55, 5, 8))
    for problem, flow in zip(problems, next(windows.solve(problems)), strict=True):
        single = windows.single.solve(problem)
        assert flow.power == pytest.approx(single.power, rel=1e-10)
        assert windows.single.powers([single.problem.sources])[0] == pytest.approx(single.power)
        assert 0 <= flow.current.min() <= flow.current.max() <= problem.sources.sum() * (1 + 1e-12)
        if decades == 3:
            np.testing.assert_allclose(flow.current, single.current, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("diagonals", [True, False])
@pytest.mark.parametrize("shape", [(1, 7), (6, 1), (2, 2), (9, 8), (13, 41)])
def test_even_ground_matches_a_dense_solve(shape, diagonals):
    rng = np.random.default_rng(0)
    sources, earth, ground = rng.random(shape), np.zeros(shape), tuple(rng.integers(shape))
    sources[ground], earth[ground] = 0.0, np.inf
    expected, _ = dense.solve(dense.links_of(np.ones(shape), diagonals), sources, earth)
    current = even_current(sources, ground, diagonals, Scratch())
    np.testing.assert_allclose(current.ravel(), expected, rtol=1e-9)
