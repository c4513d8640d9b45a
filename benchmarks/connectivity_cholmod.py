"""Connectivity beside CHOLMOD, the solver that Circuitscape's and Omniscape's fastest modes call.

    python -m benchmarks.connectivity_cholmod [pairs] [windows]

It needs scikit-sparse, built on a SuiteSparse that uses OpenBLAS. CHOLMOD gets every saving that
it can use: one factorisation for all pairs, one analysis for all windows, and one factorisation for
all flow potentials of one shape. Its currents are summed by compiled loops. Both programs have one
thread, start from the same arrays, and are timed in CPU seconds without imports or compiling.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import geopandas as gpd
import numpy as np
import xarray as xr
from numba import njit
from numpy.typing import NDArray
from scipy import ndimage, sparse
from sksparse import cholmod

from benchmarks import connectivity_jobs as jobs
from benchmarks.connectivity_peer import laplacian
from benchmarks.connectivity_windows import omniscape
from benchmarks.measure import report
from benchmarks.release import run
from conservai_geo.connectivity import focal_currents
from conservai_geo.connectivity.windows.window import block_correction, disc

Floats = NDArray[np.float64]
Maps = dict[str, Floats]

_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "DASK_NUM_WORKERS": "1"}
_EIGHT = np.ones((3, 3))


class Clock:
    """Adds up the CPU seconds spent inside CHOLMOD itself."""

    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        start = time.process_time()
        yield
        self.seconds += time.process_time() - start


@njit(fastmath=True)
def _pair_currents(heads: Floats, tails: Floats, links: Floats, voltages: Floats) -> Floats:
    """Sum half of what each node's links carry, over all pairs of (node, point) voltages."""
    current = np.zeros(len(voltages))
    drops = np.empty(voltages.shape[1])
    for link in range(links.size):
        flow = 0.0
        for a in range(drops.size):
            drops[a] = voltages[heads[link], a] - voltages[tails[link], a]
            for b in range(a):
                flow += abs(drops[a] - drops[b])
        current[heads[link]] += links[link] * flow / 2
        current[tails[link]] += links[link] * flow / 2
    return current


def cholmod_pairs(
    resistance: Floats, points: NDArray[np.int64], ordering: str
) -> tuple[Maps, float]:
    """Ground the first point, solve once for each other one, and subtract for every pair."""
    conductance, clock = np.nan_to_num(1 / resistance), Clock()
    parts, _ = ndimage.label(conductance > 0, _EIGHT)
    cells = np.ravel_multi_index(tuple(points.T), resistance.shape)
    is_joined = parts.ravel() == parts.flat[cells[0]]
    matrix = laplacian(conductance * is_joined.reshape(parts.shape), mean_resistance=True)
    earth = 1.0 * ~is_joined
    earth[cells[0]] = 1.0
    system = sparse.csc_matrix(matrix + sparse.diags_array(earth))
    loads = np.zeros((earth.size, cells.size - 1), order="F")
    loads[cells[1:], np.arange(cells.size - 1)], loads[cells[0]] = 1.0, -1.0
    voltages = np.zeros((earth.size, cells.size))
    with clock.running():
        solved = cholmod.cholesky(system, mode="supernodal", ordering_method=ordering)(loads)
    voltages[:, 1:] = solved
    links = sparse.triu(matrix, 1).tocoo()
    current = _pair_currents(links.row, links.col, -links.data, voltages)
    current[cells] += (cells.size - 1) / 2
    own = np.diag(voltages[cells])
    resistances = own[:, None] + own - voltages[cells] - voltages[cells].T
    resistances = resistances[np.triu_indices(cells.size, 1)]
    current = np.where(np.isnan(resistance), np.nan, current.reshape(resistance.shape))
    return {"current": current, "resistances": resistances}, clock.seconds


class Network:
    """The links of one shape of window, and CHOLMOD's analysis of them."""

    def __init__(self, inside: NDArray[np.bool_], ordering: str, clock: Clock) -> None:
        self.cells, self.clock = np.flatnonzero(inside), clock
        even = laplacian(1.0 * inside)[self.cells][:, self.cells]
        self.matrix = sparse.csc_matrix(sparse.tril(even))
        self.scales = -self.matrix.data
        with clock.running():
            self.factor = cholmod.analyze(self.matrix, mode="supernodal", ordering_method=ordering)

    def factorise(self, conductance: Floats, ground: int) -> None:
        """Fill in the matrix. An absent cell stays in it, alone."""
        matrix = self.matrix
        _fill(matrix.indptr, matrix.indices, self.scales, conductance.flat[self.cells], matrix.data)
        self.ground = int(np.searchsorted(self.cells, ground))
        matrix.data[matrix.indptr[self.ground]] += 1.0
        with self.clock.running():
            self.factor.cholesky_inplace(matrix)

    def currents(self, maps: list[Floats]) -> Iterator[Floats]:
        loads = np.array([sources.flat[self.cells] for sources in maps])
        loads[:, self.ground] -= loads.sum(axis=1)
        with self.clock.running():
            voltages = self.factor(loads.T).T
        for amperes, voltage in zip(loads, voltages, strict=True):
            current, matrix = np.zeros(maps[0].shape), self.matrix
            current.flat[self.cells] = _current(
                matrix.indptr, matrix.indices, matrix.data, voltage, amperes
            )
            yield current


@njit
def _fill(starts: Floats, rows: Floats, scales: Floats, cells: Floats, data: Floats) -> None:
    degrees = 1.0 * (cells == 0)
    for node in range(cells.size):
        for entry in range(starts[node] + 1, starts[node + 1]):
            a, b = cells[node], cells[rows[entry]]
            link = scales[entry] * (a + b) / 2 if a > 0 and b > 0 else 0.0
            data[entry] = -link
            degrees[node] += link
            degrees[rows[entry]] += link
        data[starts[node]] = degrees[node]


@njit
def _current(
    starts: Floats, rows: Floats, data: Floats, voltage: Floats, amperes: Floats
) -> Floats:
    current = np.abs(amperes)
    for node in range(current.size):
        for entry in range(starts[node] + 1, starts[node + 1]):
            flow = abs(data[entry] * (voltage[node] - voltage[rows[entry]]))
            current[node] += flow
            current[rows[entry]] += flow
    return current / 2


def cholmod_windows(
    resistance: Floats, radius: int, block: int, ordering: str
) -> tuple[Maps, float]:
    """Sum Omniscape's current and flow potential, with forest as the source."""
    conductance = np.pad(np.nan_to_num(1 / resistance), radius)
    source, on_raster = 1.0 * (conductance == 1), np.pad(np.ones(resistance.shape, bool), radius)
    inside, half, clock = disc(radius, radius), block // 2, Clock()
    target = (slice(radius - half, radius + half + 1),) * 2
    correction, network = block_correction(radius, 0, block, True), Network(inside, ordering, clock)
    current, potential = np.zeros((2, *source.shape))

    def sources_in(window: tuple[slice, slice]) -> Floats:
        sources = source[window] * inside
        sources[target] = 0.0
        return sources * source[window][target].sum() / (sources.sum() or 1.0)

    alike = defaultdict(list)
    for row in range(half, resistance.shape[0] - half, block):
        for column in range(half, resistance.shape[1] - half, block):
            window = np.s_[row : row + 2 * radius + 1, column : column + 2 * radius + 1]
            if not (sources := sources_in(window)).any():
                continue
            alike[on_raster[window].tobytes()].append(window)
            parts, _ = ndimage.label((conductance[window] > 0) & inside, _EIGHT)
            if parts[radius, radius]:
                is_joined = parts == parts[radius, radius]
                network.factorise(conductance[window] * is_joined, inside.size // 2)
                current[window] += next(network.currents([sources * is_joined])) * correction
    network = Network(np.ones_like(inside), ordering, clock)
    for windows in alike.values():
        network.factorise(1.0 * on_raster[windows[0]], inside.size // 2)
        for start in range(0, len(windows), 32):
            batch = windows[start : start + 32]
            for window, flow in zip(
                batch, network.currents([*map(sources_in, batch)]), strict=True
            ):
                potential[window] += flow * correction
    maps = {"current": current, "flow_potential": potential}
    known = np.where(np.isnan(resistance), np.nan, 1.0)
    return {k: v[radius:-radius, radius:-radius] * known for k, v in maps.items()}, clock.seconds


def our_pairs(resistance: Floats, points: NDArray[np.int64]) -> Maps:
    rows, columns = map(np.arange, resistance.shape)
    layer = xr.DataArray(resistance, {"y": -0.5 - rows, "x": 0.5 + columns})
    places = gpd.points_from_xy(0.5 + points[:, 1], -0.5 - points[:, 0])
    found = focal_currents(layer, gpd.GeoDataFrame(geometry=places), mean_resistance=True)
    return {
        "current": found.current.values,
        "resistances": found.resistances["resistance"].to_numpy(),
    }


def race(label: str, ours: Callable[[], Maps], theirs: Callable[[], tuple[Maps, float]]) -> bool:
    own, peer = run(ours, env=_ONE_THREAD), run(theirs, env=_ONE_THREAD)
    maps, solving_s = peer.result
    print(f"  conservai: {own}\n  CHOLMOD: {peer}, of which {solving_s:.2f} s in CHOLMOD itself")
    report(f"{label}, speed-up over CHOLMOD's calls alone", solving_s / own.job_s)
    worst = max(jobs.difference(own.result[name], maps[name]) for name in maps)
    is_faster = report(f"{label}, speed-up", peer.job_s / own.job_s, at_least=1)
    return report("  the maps differ by", worst, at_most=1e-6) and is_faster


def pairs(ordering: str | None) -> bool:
    job = jobs.resistance("zion"), jobs.zion_points()
    return race("Zion", partial(our_pairs, *job), partial(cholmod_pairs, *job, ordering or "amd"))


def windows(ordering: str | None) -> bool:
    job = jobs.resistance("frederick"), 100, 21
    theirs = partial(cholmod_windows, *job, ordering or "nesdis")
    return race("Frederick", partial(omniscape, *job), theirs)


def main() -> None:
    parts = {"pairs": pairs, "windows": windows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    parser.add_argument("--ordering", choices=["amd", "metis", "nesdis"], help="for CHOLMOD")
    options = parser.parse_args()
    met = [parts[name](options.ordering) for name in options.parts]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
