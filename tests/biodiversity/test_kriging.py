from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from conservai_geo.biodiversity import validation
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.kriged_layers import Applicability, kriged_layers
from conservai_geo.biodiversity.kriging import (
    Kriging,
    Model,
    Observations,
    _deviance,
    choose_model,
    matern,
)
from conservai_geo.grid import BLOCK
from conservai_geo.species.validation import spatial_blocks
from tests.biodiversity.simulation import square


def simulate(seed, count=60, length=1500.0, slope=1.0, extent=10_000):
    """Draw from the model itself, with sill 0.3 and nugget 0.05. Only feature 0 matters."""
    rng = np.random.default_rng(seed)
    xy, features = rng.random((count, 2)) * extent, rng.random((count, 4))
    variances = rng.uniform(0.01, 0.1, count)
    covariance = 0.3 * matern(cdist(xy, xy), length) + np.diag(0.05 + variances)
    values = 2.5 + slope * features[:, 0] + np.linalg.cholesky(covariance) @ rng.normal(size=count)
    return Observations(xy, np.zeros(count), values, variances, features, 6.0)


@pytest.mark.parametrize("length", [60.0, 170.0, 900.0, 20_000.0])
def test_map_is_within_a_bound_of_scikit_learn_across_block_edges(length):
    grid = square(BLOCK + 60, 10)[:200]
    ground, rng = Ground.of(grid), np.random.default_rng(1)
    observed = simulate(0, 150, length, extent=(11_000, 2000))
    kriging = Kriging(observed, Model(length, 0.3, 0.05, (0,)))
    feature = rng.random(grid.shape.yx, np.float32)
    everywhere = Applicability(np.inf, np.array(True))
    layers = kriged_layers(kriging, everywhere, ground, [da.from_array(feature, BLOCK)]).compute()

    # A broad prior on the linear mean stands for our flat one. Huge lengths switch an axis off.
    spatial = 0.3 * kernels.Matern([length, length, 1e12], nu=1.5)
    trend = kernels.PairwiseKernel(metric=lambda a, b, gamma: 1e5 * (1 + a[2] * b[2]))
    peer = GaussianProcessRegressor(
        spatial + trend + kernels.WhiteKernel(0.05), alpha=observed.variances, optimizer=None
    ).fit(np.column_stack([observed.xy, observed.features[:, 0]]), observed.values)
    rows = np.append(rng.integers(200, size=300), (observed.xy[:, 1] / 10.01).astype(int))
    columns = np.concatenate(
        [
            rng.integers(BLOCK - 60, BLOCK + 60, 300),
            (observed.xy[:, 0] / 10).astype(int).clip(max=grid.width - 1),
        ]
    )
    cells = np.column_stack([ground.x(columns), ground.y(rows), feature[rows, columns]])
    mean, sd = peer.predict(cells, return_std=True)
    assert abs(layers[0, rows, columns] - mean).max() < 0.003
    assert abs(layers[1, rows, columns] - sd).max() < 0.003


def test_gradient_of_the_likelihood_matches_finite_differences():
    observed = replace(simulate(0, 30), uncertainty=np.linspace(0, 900, 30))
    distance, design = cdist(observed.xy, observed.xy), observed.features[:, :2]

    def deviance(logs):
        return _deviance(observed, distance, design, Model(*np.exp(logs)))

    logs = np.log([1000, 0.2, 0.1])
    numeric = approx_fprime(logs, lambda x: deviance(x)[0], 1e-6)
    np.testing.assert_allclose(deviance(logs)[1], numeric, atol=1e-3)


def test_shortcuts_for_leaving_stations_out_equal_real_refits():
    observed, model = simulate(0, 25), Model(1500, 0.3, 0.05, (0, 2))
    kriging, stations = Kriging(observed, model), np.arange(25)
    hidden = np.random.default_rng(0).random((25, 25)) < 0.1
    alone = kriging.leave_one_out()
    several = kriging.predict_without(observed.xy, observed.features, hidden)
    for i in stations:
        for shortcut, kept in (alone, stations != i), (several, ~hidden[i]):
            refit = Kriging(observed[kept], model).predict(observed.xy, observed.features)
            assert shortcut[i] == pytest.approx(refit[i], abs=1e-8)


def test_planted_covariance_and_feature_come_back():
    models = [choose_model(simulate(seed, 150), 0) for seed in range(12)]
    assert all(model.columns[0] == 0 for model in models)
    assert sum(len(model.columns) > 1 for model in models) <= 3
    medians = np.median([model[:3] for model in models], axis=0)
    np.testing.assert_allclose(medians, [1500, 0.3, 0.05], rtol=0.5)


def test_a_repeated_feature_enters_once():
    observed = simulate(0, slope=3)
    assert (
        len(choose_model(replace(observed, features=observed.features[:, [0, 0]]), 0).columns) == 1
    )


@pytest.mark.parametrize("count", [25, 110])
def test_a_station_has_no_say_in_its_own_validation(count):
    observed = simulate(0, count)
    changed = replace(observed, values=observed.values + 2.0 * (np.arange(count) == 3))
    blocks = spatial_blocks(observed.xy, 10)
    for predict in (
        lambda data: validation.leave_station_out(data, 0),
        lambda data: validation.leave_block_out(data, blocks, 0)[0],
    ):
        before, after = predict(observed), predict(changed)
        assert after[3] == pytest.approx(before[3], abs=1e-9)
        assert abs(after - before).max() > 0.01


@pytest.mark.parametrize("shape", [(4, 4), (1, 16), (8, 8), (60, 60)])
def test_a_regular_grid_of_stations_gives_every_block(shape):
    xy = np.indices(shape).reshape(2, -1).T * 1000.0
    blocks = spatial_blocks(np.vstack([xy, xy]), 10).reshape(2, -1)
    assert set(blocks[0]) == set(range(10))
    np.testing.assert_equal(*blocks)


def test_standard_deviation_covers_new_stations():
    grid, inside = square(50, 200), []
    ground = Ground.of(grid)
    for seed in range(15):
        everything = simulate(seed, 160, slope=0)
        known = replace(everything, features=everything.features[:, :0])[np.arange(80)]
        kriging = Kriging(known, choose_model(known, 0))
        mean, sd, _ = kriged_layers(kriging, Applicability.of(kriging, None), ground, []).compute()
        new = everything[np.arange(80, 160)]
        cell = tuple((new.xy[:, ::-1] / ground.cell_width).astype(int).T)
        spread = np.sqrt(sd[cell] ** 2 + new.variances)
        inside.append(abs(new.values - mean[cell]) < 1.645 * spread)
    assert 0.85 < np.mean(inside) < 0.95
