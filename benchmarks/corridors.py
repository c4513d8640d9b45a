"""Links, corridors and importance for many cores, beside whole-grid passes of SciPy's Dijkstra.

    python -m benchmarks.corridors [--side 3163] [--cores 200]

The landscape is synthetic. SciPy is timed on a few cores, without building its graph, and that
time is scaled to all of them: every pass covers the whole grid.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import ndimage, sparse

from benchmarks.measure import measure, report

CELL, DISPERSAL, PEER_PASSES = 30.0, 50_000, 3


def landscape(side: int, cores: int) -> tuple[np.ndarray, np.ndarray]:
    """Return resistances of 1 to 100 that vary at three scales, and round cores among them."""
    rng = np.random.default_rng(0)
    noise = sum(
        ndimage.zoom(rng.normal(size=(side // scale + 2,) * 2), scale, order=1)[:side, :side]
        for scale in (2, 12, 80)
    )
    resistance = (10 ** (1 + noise / 2.5).clip(0, 2)).astype(np.float32)
    labels, count = np.zeros((side, side), np.int16), 0
    while count < cores:
        radius = int(rng.integers(8, 40))
        row, column = rng.integers(radius, side - radius, 2)
        box = labels[row - radius : row + radius, column - radius : column + radius]
        if not box.any():
            count += 1
            box[np.hypot(*(np.indices(box.shape) - radius)) < radius] = count
    return np.where(labels, 1, resistance), labels


def ours(resistance: np.ndarray, labels: np.ndarray) -> dict:
    from conservai_geo.connectivity import link_cores

    centres = (np.arange(len(labels)) + 0.5) * CELL
    layers = (xr.DataArray(x, {"y": centres[::-1], "x": centres}) for x in (resistance, labels))
    found = link_cores(*layers, dispersal=DISPERSAL)
    bands = found.corridors().bands
    return {
        "links": found.links[["core_a", "core_b", "cost_distance"]].to_numpy().tolist(),
        "polygons": len(bands),
        "top_connector": found.cores["connector"].max(),
    }


def peer(resistance: np.ndarray, labels: np.ndarray) -> dict:
    index = np.arange(labels.size, dtype=np.int32).reshape(labels.shape)
    flat, graph = resistance.ravel().astype(float), sparse.csr_array((labels.size,) * 2)
    for a, b, length in (
        (index[:, :-1], index[:, 1:], 1),
        (index[:-1], index[1:], 1),
        (index[:-1, :-1], index[1:, 1:], 2**0.5),
        (index[:-1, 1:], index[1:, :-1], 2**0.5),
    ):
        cost = (flat[a] + flat[b]).ravel() / 2 * length * CELL
        graph += sparse.csr_array((cost, (a.ravel(), b.ravel())), shape=graph.shape)
    graph += graph.T  # A directed search is quicker than one that must transpose the graph.
    seconds, costs = [], {}
    for core in range(1, PEER_PASSES + 1):
        start = time.process_time()
        field = sparse.csgraph.dijkstra(graph, indices=index[labels == core], min_only=True)
        seconds.append(time.process_time() - start)
        inside = labels.ravel() > 0
        cores = np.arange(1, labels.max() + 1)
        costs[core] = np.array(
            ndimage.minimum(field[inside], labels.ravel()[inside], cores)
        ).tolist()
    return {"seconds": min(seconds), "costs": costs}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=3163)
    parser.add_argument("--cores", type=int, default=200)
    parser.add_argument("--job", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        name, file = options.job
        print(json.dumps({"ours": ours, "peer": peer}[name](**np.load(file))))
        return True

    ours(*landscape(300, 4))  # so that numba has compiled
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "landscape.npz"
        resistance, labels = landscape(options.side, options.cores)
        np.savez(file, resistance=resistance, labels=labels)
        command = [sys.executable, "-m", "benchmarks.corridors", "--job"]
        own, other = (measure([*command, name, file]) for name in ("ours", "peer"))
    found, passes = json.loads(own.output), json.loads(other.output)
    print(f"{len(found['links'])} links and {found['polygons']} polygons: {own}")
    print(f"SciPy's quickest pass: {passes['seconds']:.2f} s CPU")
    errors = [
        abs(cost / passes["costs"][f"{a:.0f}"][int(b) - 1] - 1)
        for a, b, cost in found["links"]
        if a <= PEER_PASSES
    ]
    share = own.cpu_s / (options.cores * passes["seconds"])
    return all(
        [
            report("Our CPU time over that of a pass for each core", share, at_most=0.1),
            report("Peak memory in GB", own.peak_mb * 2**20 / 1e9, at_most=4),
            report(f"Largest relative error of {len(errors)} links", max(errors), at_most=1e-6),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main())
