"""Studies of an awkward shape, beside the first release: a scar, many periods and a thin strip.

python -m benchmarks.awkward_studies [scar] [periods] [strip]

All of the data is synthetic.
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import rioxarray  # noqa: F401  (adds the `rio` accessor)
import shapely
import xarray as xr
from odc.geo.xr import wrap_xr

from benchmarks.imagery_scenes import scene_grid, write_scenes
from benchmarks.large_study import STUDY, compare_runs
from benchmarks.measure import report
from benchmarks.release import compare

SCAR_SIDE, YEARS, STRIP_SIDE = 2048, 10, 8192
_STRIP_AREA = 'boundary = "strip.gpkg"\nresolution = 10\ncrs = 32633'


def outline_scar(side: int) -> tuple[list[float], bytes]:
    """Outline a round scar in which 4% of the cells, scattered singly, did not burn."""
    from conservai_geo.habitat.patches import change_patches

    rows, columns = np.ogrid[:side, :side]
    burnt = np.hypot(rows - side / 2, columns - side / 2) < 0.4046 * side
    burnt &= np.random.default_rng(0).random(burnt.shape) > 0.04
    loss = wrap_xr(-burnt.astype(np.float32), scene_grid(side)).chunk(1024)
    patches = change_patches(xr.Dataset({"significant": loss, "ndvi": 0.3 * loss}))
    return patches["hectares"].tolist(), patches.geometry[0].wkb


def scar(_: Path) -> list[bool]:
    old, new = compare(partial(outline_scar, SCAR_SIDE), warm_up=partial(outline_scar, 64))
    before, after = (shapely.from_wkb(run.result[1]) for run in (old, new))
    print(f"  {new.result[0][0]:,.0f} ha, with {len(shapely.get_rings(after.geoms[0])):,} rings")
    if old.result[0] != new.result[0] or (before.area, before.length) != (after.area, after.length):
        raise RuntimeError("The patches differ from the release's.")
    return [report("Outlining a burn scar, times as fast", old.job_s / new.job_s, at_least=3)]


def write_months(folder: Path, years: int) -> None:
    """Write monthly cover of 100 x 100 cells, with noise and a new clearing every third month."""
    random, cleared = np.random.default_rng(0), np.zeros((100, 100), bool)
    lines = [
        'format = 1\nname = "Synthetic months"\n[area]\nlike = "2015-01.tif"\n[periods]',
        f'all = {{ dates = [2015-01-01, {2014 + years}-12-31], every = "month" }}',
        "[features.cover]\nrange = [0, 100]\n[features.cover.path]",
    ]
    for month in range(12 * years):
        if month >= 12 and month % 3 == 0:
            top, left = random.integers(0, 100, 2)
            cleared[top : top + 6, left : left + 6] = True
        cover = random.normal(np.where(cleared, 15, 70 - 20 * np.cos(month * np.pi / 6)), 1)
        name = f"{2015 + month // 12}-{month % 12 + 1:02}"
        wrap_xr(np.float32(cover), scene_grid(100)).rio.to_raster(folder / f"{name}.tif")
        lines.append(f'"{name}" = "{name}.tif"')
    (folder / "study.toml").write_text("\n".join(lines))


def periods(folder: Path) -> list[bool]:
    write_months(folder, YEARS)
    old, new = compare_runs(folder)
    return [report(f"{12 * YEARS} periods, times as fast", old.cpu_s / new.cpu_s, at_least=3)]


def write_strip(folder: Path, side: int) -> None:
    """Write the large study, within a diagonal strip that fills a tenth of its box."""
    write_scenes(folder, side, distinct=2048)
    box = scene_grid(side).extent.geom
    left, bottom, right, top = box.bounds
    line = shapely.LineString([(left, top), (right, bottom)])
    strip = line.buffer((right - left) * (1 - 0.9**0.5) / 2**0.5) & box
    gpd.GeoSeries([strip], crs=32633).to_file(folder / "strip.gpkg")
    (folder / "study.toml").write_text(re.sub("like = .*", _STRIP_AREA, STUDY))


def strip(folder: Path) -> list[bool]:
    write_strip(folder, STRIP_SIDE)
    old, new = compare_runs(folder)
    return [report("A strip, times as fast", old.cpu_s / new.cpu_s, at_least=3)]


def main() -> None:
    cases = {case.__name__: case for case in (scar, periods, strip)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*cases], metavar="|".join(cases))
    met = []
    for name in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as folder:
            met += cases[name](Path(folder))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
