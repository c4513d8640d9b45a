"""Washington's problem, synthetic ones, and slow, obvious solutions."""

import numpy as np
import rioxarray
import xarray as xr
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.optimize import linprog

from tests.support import shared


def washington():
    """Return the features, the cost and the two locks."""
    folder = shared("data/planning/washington")
    features, *layers = (
        rioxarray.open_rasterio(folder / f"{name}.tif", masked=True).load()
        for name in ("features", "cost", "locked_in", "locked_out")
    )
    cost, protected, unavailable = (layer[0] for layer in layers)
    return features, cost, {"protected": protected, "unavailable": unavailable}


def on_grid(values):
    height, width = values.shape[-2:]
    grid = GeoBox.from_bbox((0, 0, 100 * width, 100 * height), "EPSG:32633", resolution=100)
    return xr.DataArray(values, xr_coords(grid), ("feature", "y", "x")[-values.ndim :])


def synthetic(shape, count, seed=0):
    """Return patchy features, from widespread to rare, and a cost that varies about tenfold."""
    rng = np.random.default_rng(seed)

    def field():
        broad, fine = (gaussian_filter(rng.normal(size=shape), s) for s in (max(shape) / 20, 1))
        return broad / broad.std() + 0.4 * fine / fine.std()

    features = [1 / (1 + np.exp(rng.uniform(0, 5) - 2 * field())) for _ in range(count)]
    return on_grid(np.array(features)), on_grid(np.exp(0.5 * field()))


def linear_bound(features, cost, budget, target, protected=None, unavailable=None, penalty=0):
    """Give HiGHS the whole relaxation as it stands. `penalty` is for one side of a cell."""
    inside = cost.notnull().values
    amounts, costs = features.fillna(0).values[:, inside].astype(float), cost.values[inside]
    amounts /= target * amounts.sum(axis=1, keepdims=True)
    count, cells = amounts.shape
    sides = sparse.csr_array((0, cells))
    if penalty:
        down, across = (sparse.eye(n + 1, n) - sparse.eye(n + 1, n, -1) for n in inside.shape)
        rows, columns = (sparse.eye(n) for n in inside.shape)
        sides = sparse.vstack([sparse.kron(down, columns), sparse.kron(rows, across)])
        sides = sides.tocsr()[:, inside.ravel()]
    edges = sides.shape[0]
    matrix = sparse.bmat(
        [
            [sparse.csr_array(-amounts), -sparse.eye(count), None],
            [sparse.csr_array(costs[None]), None, None],
            [sides, None, -sparse.eye(edges)],
            [-sides, None, -sparse.eye(edges)],
        ]
    )
    bounds = np.tile([0.0, 1.0], (cells + count + edges, 1))
    if protected is not None:
        bounds[:cells, 0] = protected.values[inside] > 0
        bounds[:cells, 1] = ~(unavailable.values[inside] > 0) | (protected.values[inside] > 0)
    limits = np.r_[-np.ones(count), budget * costs.sum(dtype=float), np.zeros(2 * edges)]
    objective = np.r_[np.zeros(cells), np.ones(count), np.full(edges, penalty)]
    return linprog(objective, matrix, limits, bounds=bounds).fun


def outline(plans):
    """Count the sides of cells on the outline of each (plan, y, x)."""
    padded = np.pad(plans.astype(int), [(0, 0), (1, 1), (1, 1)])
    return sum(abs(np.diff(padded, axis=axis)).sum(axis=(1, 2)) for axis in (1, 2))
