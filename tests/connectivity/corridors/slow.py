"""Slow, obvious versions of the corridor calculations, and synthetic landscapes for them."""

import numpy as np
import xarray as xr
from scipy import ndimage, sparse

CELL = 100.0


def layer(values, dx=CELL, dy=CELL):
    rows, columns = np.shape(values)
    coords = {"y": (np.arange(rows)[::-1] + 0.5) * dy, "x": (np.arange(columns) + 0.5) * dx}
    return xr.DataArray(np.asarray(values, float), coords)


def landscape(seed, shape=(40, 50), cores=7):
    """Return patchy resistances of 1 to 50, and square cores that do not touch."""
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=shape), 2)
    resistance = 50 ** ((noise - noise.min()) / np.ptp(noise))
    labels = np.zeros(shape)
    while labels.max() < cores:
        side = rng.integers(1, 5)
        row, column = rng.integers(1, np.array(shape) - side)
        if not labels[row - 1 : row + side + 1, column - 1 : column + side + 1].any():
            labels[row : row + side, column : column + side] = labels.max() + 1
    return resistance, labels


def cost_fields(resistance, labels, dx=CELL, dy=CELL):
    """Return the least cost from each core to every cell, by SciPy."""
    index = np.arange(resistance.size).reshape(resistance.shape)
    sides = [
        (index[:, :-1], index[:, 1:], dx),
        (index[:-1], index[1:], dy),
        (index[:-1, :-1], index[1:, 1:], np.hypot(dx, dy)),
        (index[:-1, 1:], index[1:, :-1], np.hypot(dx, dy)),
    ]
    a, b = (np.concatenate([side[end].ravel() for side in sides]) for end in (0, 1))
    metres = np.concatenate([np.full(side[0].size, side[2]) for side in sides])
    cost = (resistance.ravel()[a] + resistance.ravel()[b]) / 2 * metres
    is_open = np.isfinite(resistance)
    (row_a, column_a), (row_b, column_b) = (np.divmod(x, resistance.shape[1]) for x in (a, b))
    ok = np.isfinite(cost) & (is_open[row_a, column_b] | is_open[row_b, column_a])
    graph = sparse.csr_matrix((cost[ok], (a[ok], b[ok])), shape=(index.size,) * 2)
    starts = [index[(labels == k + 1) & np.isfinite(resistance)] for k in range(int(labels.max()))]
    found = [sparse.csgraph.dijkstra(graph, False, cells, min_only=True) for cells in starts]
    return np.reshape(found, (-1, *resistance.shape))


def cost_matrix(fields, labels):
    return np.array([[own[labels == k + 1].min() for k in range(len(fields))] for own in fields])


def numerator(hectares, costs, dispersal):
    """Return PC's numerator, by Floyd and Warshall."""
    chains = np.where(np.eye(len(costs)), 0, costs)
    for k in range(len(costs)):
        chains = np.minimum(chains, chains[:, [k]] + chains[[k]])
    return hectares @ 0.5 ** (chains / dispersal) @ hectares


def whole_numerator(resistance, labels, dispersal):
    """Return PC's numerator over the links between all pairs."""
    hectares = np.bincount(labels.astype(int).ravel())[1:] * CELL**2 / 1e4
    return numerator(hectares, cost_matrix(cost_fields(resistance, labels), labels), dispersal)
