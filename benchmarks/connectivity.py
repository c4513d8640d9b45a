"""Connectivity beside Circuitscape 4 and pyamg, as whole processes from the same files.

    python -m benchmarks.connectivity [PART ...] [--circuitscape FOLDER]

FOLDER is a Python 2.7 environment with Circuitscape 4.0.5. Its ten points take many minutes.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import connectivity_jobs as jobs
from benchmarks.connectivity_peer import laplacian, window_seconds
from benchmarks.measure import Cost, measure, report
from conservai_geo.connectivity.pairwise.focal import FocalProblem
from conservai_geo.connectivity.pairwise.focal_cells import Focals
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.maps import CaseMaps, MapOptions
from conservai_geo.connectivity.pairwise.raster_modes import FocalRun
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood, conductance_of


class Bench:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        self.forest = jobs.resistance("zion")
        jobs.write_grid(folder, "zion", self.forest)

    def ours(self, command: str, ini: str, repeats: int | None = None, **env: str) -> Cost:
        """Return the run of median wall time."""
        line = [sys.executable, "-m", "conservai_geo", command, ini]
        costs = [measure(line, self.folder, env) for _ in range(repeats or self.options.repeats)]
        cost = sorted(costs, key=lambda run: run.wall_s)[len(costs) // 2]
        print(f"  conservai {command} {ini}: {cost}", flush=True)
        return cost

    def on_zion(
        self, name: str, points: np.ndarray, radius: int = 0, habitat: str = "zion"
    ) -> Cost:
        ini = jobs.pairwise_job(self.folder, name, habitat, self.forest.shape, points, radius)
        return self.ours("circuitscape", ini)

    def warm_up(self) -> None:
        points = np.array([[1, 1], [1, 8], [5, 5], [8, 1], [8, 8]])
        jobs.write_grid(self.folder, "small", np.ones((10, 10)))
        for radius in (0, 1):
            ini = jobs.pairwise_job(self.folder, "warm_up", "small", (10, 10), points, radius)
            self.ours("circuitscape", ini, 1)

    def first(self) -> list[bool]:
        """The first run after installing, which compiles the kernels."""
        ini = jobs.pairwise_job(self.folder, "first", "zion", self.forest.shape, jobs.zion_points())
        cost = self.ours("circuitscape", ini, 1, NUMBA_CACHE_DIR=str(self.folder / "kernels"))
        return [report("Zion, 10 points, first run, s", cost.wall_s)]

    def zion(self) -> list[bool]:
        """Ten points and the cumulative map, beside Circuitscape 4."""
        ours = self.on_zion("zion", jobs.zion_points(self.options.points))
        if (peer := self.options.circuitscape) is None:
            print("  Circuitscape 4 was not run: give --circuitscape.")
            return [False]
        our_table, our_map = self._results("zion")
        line = [peer.resolve() / "bin/python", peer.resolve() / "bin/csrun.py", "zion.ini"]
        theirs = measure(line, self.folder)
        print(f"  Circuitscape 4: {theirs}")
        table, current = self._results("zion")
        label = f"Zion, {self.options.points} points"
        return [
            report(f"{label}, speed-up", theirs.wall_s / ours.wall_s, at_least=150),
            report(f"{label}, memory ratio", ours.peak_mb / theirs.peak_mb, at_most=1),
            report("  resistances differ by", abs(our_table - table).max(), at_most=1e-3),
            report("  currents differ by", abs(our_map - current).max(), at_most=1e-3),
        ]

    def focal(self) -> list[bool]:
        """Many points, and core polygons, against ten points."""
        ten = self.on_zion("ten", jobs.zion_points()).wall_s
        many = self.on_zion("many", jobs.random_points(self.forest, 200)).wall_s
        met = [report("200 points over 10", many / ten, at_most=10)]
        for radius, limit in ((15, 2), (30, 2), (60, None)):
            cores = self.on_zion(f"cores_{radius}", jobs.zion_points(), radius).wall_s
            label = f"Ten discs of radius {radius} cells over 10 points"
            met.append(report(label, cores / ten, at_most=limit))
        return met

    def contrast(self) -> list[bool]:
        """Resistances of 1 to 100,000."""
        hard = jobs.resistance("zion", "high_contrast")
        jobs.write_grid(self.folder, "hard", hard)
        plain = self.on_zion("plain", jobs.zion_points())
        slow = self.on_zion("hard", jobs.zion_points(), habitat="hard")
        return [
            # Two runs of one job differ by up to a tenth.
            report("High contrast, time ratio", slow.wall_s / plain.wall_s, at_most=1.1),
            report("High contrast, worst relative residual", _worst_residual(hard), at_most=1e-9),
        ]

    def windows(self) -> list[bool]:
        """Frederick with radius 100, block 21 and flow potential, beside pyamg on one core."""
        frederick = jobs.resistance("frederick")
        jobs.write_grid(self.folder, "frederick", frederick)
        both = jobs.window_job(self.folder, "all_cores", parallel=True)
        self.ours("omniscape", both, 1)
        one = self.ours("omniscape", jobs.window_job(self.folder, "one_core", parallel=False))
        two = self.ours("omniscape", both)
        seconds, count = window_seconds(frederick, 100, 21, self.options.every)
        print(f"  pyamg: {seconds:.0f} s for {count} windows, from one in {self.options.every}")
        return [
            report("Frederick, speed-up on one core", seconds / one.wall_s, at_least=25),
            report("Frederick, speed-up on all cores", seconds / two.wall_s),
            report("Frederick, gain from the other cores", one.wall_s / two.wall_s, at_least=1.7),
        ]

    def scale(self) -> list[bool]:
        """Ten points and the cumulative map on mirror images of Zion."""
        met = []
        for millions in self.options.millions:
            values, name = jobs.mirrored(self.forest, millions * 1e6), f"mirrored_{millions:g}m"
            jobs.write_grid(self.folder, name, values)
            points = jobs.random_points(values, 10)
            ini = jobs.pairwise_job(self.folder, name, name, values.shape, points)
            cost = self.ours("circuitscape", ini, 1)
            report(f"{millions:g}M cells, s", cost.wall_s)
            met.append(report(f"{millions:g}M cells, GB", cost.peak_mb * 2**20 / 1e9, at_most=16))
        return met

    def _results(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Read a job's outputs and remove them, so that the next program must write its own."""
        paths = [self.folder / f"out/{name}_{end}" for end in ("resistances.out", "cum_curmap.asc")]
        results = np.loadtxt(paths[0]), np.loadtxt(paths[1], skiprows=6)
        for path in paths:
            path.unlink()
        return results


def _worst_residual(resistance: np.ndarray) -> float:
    """Return the largest |Lv - b| / |b| over the pairs of the ten points."""
    conductance = conductance_of(resistance)
    matrix = laplacian(conductance, mean_resistance=True)
    cells = np.ravel_multi_index(tuple(jobs.zion_points().T), resistance.shape)
    residuals = []

    def check(maps: CaseMaps) -> None:
        residual = matrix @ np.ravel(maps.voltage)
        residual[cells[list(maps.focals)]] -= (-1, 1)
        residuals.append(np.linalg.norm(residual) / 2**0.5)

    landscape = Landscape(conductance, Neighbourhood(mean_resistance=True))
    problem = FocalProblem.for_all("pairwise", 10)
    FocalRun(landscape, Focals(10, np.arange(10), cells), problem, MapOptions(voltages=True)).solve(
        check
    )
    return float(max(residuals))


def main() -> None:
    parts = ["first", "zion", "focal", "contrast", "windows", "scale"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    parser.add_argument("--circuitscape", type=Path, metavar="FOLDER")
    parser.add_argument("--points", type=int, default=10, help="for the part `zion`")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--every", type=int, default=7, help="pyamg solves one window in so many")
    parser.add_argument("--millions", type=float, nargs="+", default=[1, 3, 6, 12, 24])
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options)
        bench.warm_up()
        met = [ok for part in options.parts for ok in getattr(bench, part)()]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
