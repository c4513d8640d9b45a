"""B on 25 million cells from 2,000 synthetic stations: memory, and speed against scikit-learn.

Run `python -m benchmarks.biodiversity`.
"""

from __future__ import annotations

import json
import sys
import time

import numpy as np

from benchmarks.measure import measure, report

CELLS, RESOLUTION, STATIONS = 5000, 10, 2000
PEER_CELLS = 20_000


def wave(x, y, metres):
    return 0.5 + 0.5 * np.sin(x / metres) * np.cos(y / (1.3 * metres))


def feature_block(block):
    from conservai_geo.grid import cell_centres

    x, y = cell_centres(block)
    return np.stack([wave(x, y[:, None], m) for m in (150, 410, 730, 1900)], dtype=np.float32)


def ours(method: str) -> dict[str, float]:
    from conservai_geo.biodiversity import estimate_biodiversity
    from conservai_geo.grid import cell_centres, lazy_layers
    from conservai_geo.scheduler import for_each_block
    from tests.biodiversity.simulation import community, scatter, square, survey_of

    rng, grid = np.random.default_rng(0), square(CELLS, RESOLUTION)
    sites = scatter(rng, grid, STATIONS)
    x, y = cell_centres(grid)
    x, y = x[sites["column"]], y[sites["row"]]
    quality = 0.3 * wave(x, y, 410) + 0.2 * wave(x, y, 730) + 0.5 * wave(x + y, y, 1100)
    survey = survey_of(sites, community(rng, quality))
    features = lazy_layers(feature_block, grid, ["ndvi", "evi", "ndwi", "bsi"])

    start = time.process_time()
    b = estimate_biodiversity({"now": [survey]}, grid, {"now": features}, method=method)
    fitted = time.process_time()
    finite = []
    arrays = [layer.data for layer in b.layers["now"].values()]
    for_each_block(arrays, lambda _, __, blocks: finite.append(np.isfinite(blocks).sum()), "B")
    assert sum(finite) == 3 * CELLS**2
    figures = b.summary["periods"]["now"][0]
    return {"fit": fitted - start, "map": time.process_time() - fitted, **figures}


def peer() -> dict[str, float]:
    """Time only the prediction, with its standard deviation, and on a sample of the cells."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    rng = np.random.default_rng(0)
    xy = rng.random((STATIONS + PEER_CELLS, 2)) * CELLS * RESOLUTION
    model = GaussianProcessRegressor(kernels.Matern(2000, nu=1.5), alpha=0.1, optimizer=None)
    model.fit(xy[:STATIONS], rng.random(STATIONS))
    start = time.process_time()
    model.predict(xy[STATIONS:], return_std=True)
    return {"map": (time.process_time() - start) * CELLS**2 / PEER_CELLS}


def main() -> int:
    if len(sys.argv) > 1:
        print(json.dumps(peer() if sys.argv[1] == "peer" else ours(sys.argv[1])))
        return 0
    command, met = [sys.executable, "-m", "benchmarks.biodiversity"], []
    theirs = json.loads(measure([*command, "peer"]).output)
    for method in "species", "kriging":
        cost = measure([*command, method])
        mine = json.loads(cost.output)
        print(f"B by {method} on {CELLS**2:,} cells from {STATIONS:,} stations: {cost}")
        print(f"Features: {mine['features']}; length scale {mine['length_scale_m']:.0f} m")
        report("CPU seconds to tabulate, fit and validate", mine["fit"])
        report("CPU seconds to map", mine["map"])
        report(
            f"Mapping, times faster than scikit-learn (scaled up from {PEER_CELLS:,} cells)",
            theirs["map"] / mine["map"],
        )
        met.append(report("Peak memory, GB", cost.peak_mb / 1024, at_most=2))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
