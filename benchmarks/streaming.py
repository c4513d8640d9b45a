"""Twenty points on a raster too large for memory, from a Circuitscape project and from a study.

    python -m benchmarks.streaming [PART ...] [--millions 48 100]

The landscape is synthetic: mirror images of Zion. Each job is allowed 12 GB for every 100 million
cells, 6 GB for 48 million and at least 2 GB. It needs about 300 bytes a cell of temporary disk.
"""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio

from benchmarks import connectivity_jobs as jobs
from benchmarks.measure import measure, report

POINTS, CELL = 20, 30.0
WEST, NORTH, CRS = 300_000.0, 4_300_000.0, "EPSG:32612"
STUDY = """format = 1
name = "Mirrored Zion"

[area]
like = "resistance.tif"

[features.ease]
path = "resistance.tif"
range = [1000, 1]

[connectivity]
resistance = "resistance.tif"
cores = "points.gpkg"
resolution = 30
radius = 60
"""
PROJECT = """data_type = raster
scenario = pairwise
habitat_file = resistance.tif
point_file = points.txt
connect_using_avg_resistances = True
output_file = out/job.out
write_cum_cur_map_only = True
write_as_tif = True
"""
COMMANDS = {"project": ["circuitscape", "job.ini"], "study": ["run", "study.toml", "--out", "out"]}


def write_inputs(folder: Path, cells: float) -> None:
    values = jobs.mirrored(jobs.resistance("zion").astype(np.float32), cells)
    rows, columns = jobs.random_points(values, POINTS).T
    x, y = WEST + (columns + 0.5) * CELL, NORTH - (rows + 0.5) * CELL
    layout = {"height": len(values), "width": len(values), "count": 1, "dtype": "float32"}
    place = {"crs": CRS, "transform": rasterio.Affine(CELL, 0, WEST, 0, -CELL, NORTH)}
    packing = {"tiled": True, "compress": "zstd", "zstd_level": 1, "nodata": np.nan}
    with rasterio.open(folder / "resistance.tif", "w", **layout, **place, **packing) as file:
        file.write(values, 1)
    np.savetxt(folder / "points.txt", np.column_stack([np.arange(POINTS) + 1, x, y]))
    gpd.GeoSeries(gpd.points_from_xy(x, y), crs=CRS).to_file(folder / "points.gpkg")
    (folder / "study.toml").write_text(STUDY)
    (folder / "job.ini").write_text(PROJECT)


@contextmanager
def watching_disk(folder: Path) -> Iterator[list[int]]:
    """Yield a list that gains the size of a folder every two seconds."""
    sizes, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(2):
            with suppress(OSError):
                sizes.append(sum(file.stat().st_size for file in folder.rglob("*")))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield sizes
    finally:
        done.set()


def resistances(out: Path) -> np.ndarray:
    if (table := out / "job_resistances_3columns.out").exists():
        return np.loadtxt(table)[:, 2]
    return pd.read_csv(next(out.rglob("core_resistances.csv")))["resistance"].to_numpy()


def run_size(folder: Path, millions: float, parts: list[str]) -> list[bool]:
    write_inputs(folder, millions * 1e6)
    allowed, met, tables = max(min(millions / 8, 6), 0.12 * millions, 2), [], []
    for part in parts:
        command = [sys.executable, "-m", "conservai_geo", *COMMANDS[part]]
        with watching_disk(folder / "out") as sizes:
            cost = measure(command, folder, {"CONSERVAI_MEMORY_GB": str(allowed)})
        print(f"{millions:g}M cells, {part}: {cost}, {max(sizes) / 1e9:.1f} GB of disk")
        met.append(report("  peak memory, GB", cost.peak_mb * 2**20 / 1e9, at_most=allowed))
        tables.append(resistances(folder / "out"))
        met.append(report("  pairs solved", (tables[-1] > 0).sum(), at_least=190))
        shutil.rmtree(folder / "out")
    if len(tables) == 2:
        apart = abs(tables[0] / tables[1] - 1).max()
        met.append(report("  their resistances differ by", apart, at_most=1e-6))
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(COMMANDS), help="project, study or both")
    parser.add_argument("--millions", type=float, nargs="+", default=[48, 100])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = [ok for n in options.millions for ok in run_size(Path(folder), n, options.parts)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
