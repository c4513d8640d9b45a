"""The slow and obvious way: one dense matrix for the whole raster."""

import itertools

import numpy as np
import xarray as xr
from scipy.sparse.csgraph import connected_components

from conservai_geo.connectivity.projects.grids import Frame, write_raster


def links_of(conductance, diagonals=True, mean_resistance=False):
    height, width = conductance.shape
    links = np.zeros((conductance.size,) * 2)
    for r, c, dr, dc in itertools.product(range(height), range(width), (-1, 0, 1), (-1, 0, 1)):
        inside = 0 <= r + dr < height and 0 <= c + dc < width
        if inside and (dr or dc) and (diagonals or not (dr and dc)):
            a, b = conductance[r, c], conductance[r + dr, c + dc]
            if a > 0 and b > 0:
                mean = 2 / (1 / a + 1 / b) if mean_resistance else (a + b) / 2
                links[r * width + c, (r + dr) * width + c + dc] = mean / np.hypot(dr, dc)
    return links


def solve(links, sources, grounds, shorted=()):
    """Return each cell's current and voltage. Grounds are conductances, and may be infinite."""
    node = np.arange(len(links))
    for cells in shorted:
        node[np.isin(node, node[cells])] = node[cells[0]]
    member = (node[:, None] == np.arange(len(links))).astype(float)
    links = member.T @ links @ member
    np.fill_diagonal(links, 0)
    sources, grounds = (np.bincount(node, x.ravel(), len(links)) for x in (sources, grounds))
    _, part = connected_components(links > 0)
    free = np.isin(part, part[grounds > 0]) & np.isfinite(grounds)
    leaks = np.where(free, grounds, 0)
    matrix = np.diag(links.sum(axis=1) + leaks) - links
    voltage = np.zeros(len(links))
    voltage[free] = np.linalg.solve(matrix[np.ix_(free, free)], sources[free])
    flow = np.column_stack([links * (voltage[:, None] - voltage), leaks * voltage])
    current = np.maximum(flow.clip(min=0).sum(axis=1), -flow.clip(max=0).sum(axis=1))
    return current[node], voltage[node]


def resistances_to(links, groups):
    """Return every cell's resistance to each distinct group, with all the groups shorted."""
    node = np.arange(len(links))
    for cells in groups:
        node[np.isin(node, node[cells])] = node[cells[0]]
    member = (node[:, None] == np.arange(len(links))).astype(float)
    links = member.T @ links @ member
    np.fill_diagonal(links, 0)
    _, part = connected_components(links > 0)
    laplacian, found = np.diag(links.sum(axis=1)) - links, []
    for ground in {node[cells[0]] for cells in groups}:
        free = (part == part[ground]) & (np.arange(len(links)) != ground)
        resistance = np.full(len(links), np.inf)
        resistance[free] = np.linalg.inv(laplacian[np.ix_(free, free)]).diagonal()
        found.append(resistance[node])
    return np.array(found)


def random_conductance(rng, shape, holes=0.15, decades=3):
    return 10 ** rng.uniform(-decades, 0, shape) * (rng.random(shape) >= holes)


def layer(values):
    """Put values on a grid of unit cells whose lower left corner is the origin."""
    height, width = np.shape(values)
    coords = {"y": np.arange(height)[::-1] + 0.5, "x": np.arange(width) + 0.5}
    return xr.DataArray(np.asarray(values, float), coords)


def write_grid(path, values, left=0.0, crs=""):
    values = np.asarray(values, float)
    frame = Frame(values.shape, left, 0.0, 1.0, 1.0, crs)
    return write_raster(path.with_suffix(""), path.suffix, values, frame)


def write_ini(path, **options):
    path.write_text("[Options]\n" + "".join(f"{k} = {v}\n" for k, v in options.items()))
    return path
