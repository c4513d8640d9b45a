"""Synthetic layers and species whose truth is known. The benchmarks use them too."""

import dask.array as da
import numpy as np
import pandas as pd

from conservai_geo.grid import BLOCK
from tests.biodiversity.simulation import dataset, square


def waves(cells, count):
    """Return lazy layers of 30 m, each a sum of two waves, from −1 to 1."""
    axis = da.arange(cells, chunks=BLOCK, dtype=np.float32) / cells
    layers = {
        f"wave {k}": (da.sin((9 + 4 * k) * axis + k) + da.cos((31 - 3 * k) * axis)[:, None]) / 2
        for k in range(count)
    }
    return dataset(square(cells, 30), **layers)


def sample(layers, rng, count):
    """Return the layers, x and y at random cells."""
    rows, columns = rng.integers(layers.sizes["x"], size=(2, count))
    values = {name: layer.data.vindex[rows, columns].compute() for name, layer in layers.items()}
    return pd.DataFrame({**values, "x": layers["x"][columns], "y": layers["y"][rows]})


def places(rng, count):
    """Return independent covariates from 0 to 1, a class, and positions in a square of 10 km."""
    table = pd.DataFrame(rng.random((count, 2)), columns=["forest", "height"])
    table["soil"] = pd.Categorical(rng.choice([10, 20, 30], count))
    return table, rng.random((count, 2)) * 10_000


def rates(covariates):
    """Return four species' detections for each unit of effort."""
    logs = {
        "forest species": 4 * covariates["forest"] - 2.5,
        "mid-slope species": 0.7 - 16 * (covariates["height"] - 0.5) ** 2,
        "clay species": 2.5 * (covariates["soil"] == 20) - 1.8,
        "generalist": 0 * covariates["forest"] - 0.4,
    }
    return np.exp(pd.DataFrame(logs))
