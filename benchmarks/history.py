"""How the history's time grows with the periods, beside the rest of the same run.

python -m benchmarks.history FOLDER [--years 3 10] [--side 100]
"""

from __future__ import annotations

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from odc.geo.geobox import GeoBox
from odc.geo.xr import wrap_xr

import conservai_geo as cg
from conservai_geo.pipeline import steps


def monthly_study(folder: Path, years: int, side: int) -> cg.Study:
    """Write synthetic monthly cover, with seasons, noise and a new clearing every third month."""
    folder.mkdir(parents=True, exist_ok=True)
    grid = GeoBox.from_bbox((5e5, 5e6, 5e5 + 10 * side, 5e6 + 10 * side), 32633, resolution=10)
    random, cleared, files = np.random.default_rng(0), np.zeros((side, side), bool), {}
    for month in range(12 * years):
        if month >= 12 and month % 3 == 0:
            top, left = random.integers(0, side, 2)
            cleared[top : top + side // 15, left : left + side // 15] = True
        cover = np.where(cleared, 15, 70 - 20 * np.cos(month * np.pi / 6))
        name = f"{2015 + month // 12}-{month % 12 + 1:02}"
        files[name] = folder / f"{name}.tif"
        wrap_xr(np.float32(random.normal(cover, 1)), grid).rio.to_raster(files[name])
    print(f"Planted: {cleared.sum() / 100:.2f} ha")
    return cg.Study(
        area={"like": files["2015-01"]},
        periods={"all": {"dates": ["2015-01-01", f"{2014 + years}-12-31"], "every": "month"}},
        features={"cover": {"path": files, "range": [0, 100]}},
    )


def measure(folder: Path, years: int, side: int) -> None:
    study, own = monthly_study(folder, years, side), []

    def timed(*arguments: Any) -> None:
        start = time.process_time()
        steps.history.STEP.run(*arguments)
        own.append(time.process_time() - start)

    timing = tuple(replace(x, run=timed) if x is steps.history.STEP else x for x in steps.STEPS)
    start = time.process_time()
    with patch.object(steps, "STEPS", timing):
        found = cg.run(study, folder / "out").manifest["history"]["loss_hectares"]
    whole = time.process_time() - start
    print(
        f"{12 * years} periods: {found:.2f} ha lost. The history took {own[0]:.1f} CPU seconds, "
        f"{own[0] / whole:.0%} of the run's {whole:.0f}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--years", type=int, nargs="+", default=[3, 10])
    parser.add_argument("--side", type=int, default=100, help="cells")
    given = parser.parse_args()
    for count in given.years:
        measure(given.folder / f"{count} years", count, given.side)
