"""A whole study the size of a Sentinel-2 tile, and one of a tenth of its cells.

It measures `conservai run` on 12 dates of synthetic scenes, with four indices and connectivity.
The scenes repeat a pattern of 2048 cells, so they take little disk, but every tile is decoded. The
smaller is also run under the first release. The results of the full size need some 10 GB in the
temporary folder.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import rasterio

from benchmarks.imagery_scenes import FIRST_DAY, LAST_DAY, write_scenes
from benchmarks.measure import Cost, measure, report
from benchmarks.release import Run, conservai, run

FULL, TENTH, WARM_UP = 10_980, 3_472, 256
STUDY = f"""format = 1
name = "Synthetic tile"

[area]
like = "{FIRST_DAY}/B04.tif"

[periods]
summer = [{FIRST_DAY}, {LAST_DAY}]

[imagery]
catalog = "catalog.json"

[connectivity]
from = "ndvi"
radius = 1000
resolution = 30
"""


def run_study(folder: Path, side: int) -> Cost:
    """Make a study, run it with nothing cached, and check that it gave a whole map."""
    write_scenes(folder, side, distinct=2048 if side > 2048 else None)
    (folder / "study.toml").write_text(STUDY)
    cost = measure(
        [sys.executable, "-m", "conservai_geo", "run", "study.toml", "--out", "out"], folder
    )
    terms = json.loads((folder / "out" / "manifest.json").read_text())["terms"]
    with rasterio.open(folder / "out" / "layers" / "summer" / "habitat.tif") as file:
        filled = np.isfinite(file.read(1, out_shape=(200, 200))).mean()
        if file.shape != (side, side) or filled < 0.99 or "connectivity" not in terms:
            raise RuntimeError(f"The study of {side} x {side} cells gave an incomplete result.")
    shutil.rmtree(folder)
    return cost


def compare_runs(folder: Path) -> tuple[Run, Run]:
    """Run a folder's study under the release and today's code, and check that H is the same."""
    runs = {}
    for out in "release", "today":
        job = partial(conservai, "run", "study.toml", "--out", out)
        runs[out] = run(job, release=out == "release", cwd=folder)
        print(f"  {out}: {runs[out]}, {layer_bytes(folder / out) / 1e6:.0f} MB of layers")
    for path in (folder / "release").glob("layers/*/habitat.tif"):
        twin = folder / "today" / path.relative_to(folder / "release")
        with rasterio.open(path) as old, rasterio.open(twin) as new:
            np.testing.assert_allclose(new.read(), old.read(), rtol=0, atol=1e-6)
    return runs["release"], runs["today"]


def layer_bytes(result: Path) -> int:
    return sum(path.stat().st_size for path in result.glob("layers/**/*.tif"))


def against_release(folder: Path) -> list[bool]:
    write_scenes(folder, TENTH, distinct=2048)
    (folder / "study.toml").write_text(STUDY)
    old, new = compare_runs(folder)
    disk = layer_bytes(folder / "today") / layer_bytes(folder / "release")
    shutil.rmtree(folder)
    return [
        report("CPU time over the release's", new.cpu_s / old.cpu_s, at_most=2 / 3),
        report("Disk over the release's", disk, at_most=3 / 4),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenth", action="store_true", help="leave out the full size")
    sides = [TENTH] if parser.parse_args().tenth else [TENTH, FULL]
    costs = {}
    with tempfile.TemporaryDirectory() as name:
        run_study(Path(name) / "compile", WARM_UP)
        met = against_release(Path(name) / "both")
        for side in sides:
            costs[side] = run_study(Path(name) / str(side), side)
            print(f"{side} x {side} cells: {costs[side]}", flush=True)
    met += [report("Peak memory, GB", costs[sides[-1]].peak_mb * 2**20 / 1e9, at_most=4)]
    if FULL in costs:
        cells = (FULL / TENTH) ** 2
        for clock in ("cpu_s", "wall_s"):
            growth = getattr(costs[FULL], clock) / getattr(costs[TENTH], clock) / cells
            met.append(report(f"{clock[:-2]} time a cell, full / tenth", growth, at_most=1.15))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
