"""Core areas and focal points, beside the first release in the same run.

    python -m benchmarks.cores [PART ...]

C is not compared: the release's was another quantity, which could fall when land was restored.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import rioxarray

from benchmarks import connectivity_jobs as jobs
from benchmarks import release
from benchmarks.measure import SHARED, report


def connect(resistance: Any, cores: gpd.GeoDataFrame) -> dict[str, np.ndarray]:
    from conservai_geo.connectivity import connect_cores

    found = connect_cores(resistance, cores)
    tables = {
        name: found.resistances[name].to_numpy() for name in ("resistance", "ideal_resistance")
    }
    return tables | {name: found.layers[name].to_numpy() for name in ("current", "restoration")}


def landscape(name: str) -> Any:
    cover: Any = rioxarray.open_rasterio(jobs.LANDSCAPES / jobs.FILES[name], masked=True)
    return cover.squeeze(drop=True).copy(data=jobs.resistance(name))


def compare(
    label: str, resistance: Any, cores: gpd.GeoDataFrame, at_most: float | None = None
) -> list[bool]:
    old, new = release.compare(partial(connect, resistance, cores))
    met = [report(f"{label}, CPU time over the release's", new.job_s / old.job_s, at_most=at_most)]
    for name, values in old.result.items():
        apart = np.nanmax(abs(new.result[name] - values)) / np.nanmax(values)
        met.append(report(f"  {name} differs by, of its highest", apart, at_most=1e-7))
    return met


def frederick() -> list[bool]:
    """Thirteen real forest blocks, with 15,600 cells on their outlines."""
    cores = gpd.read_file(SHARED / "data/corridors/frederick/cores.gpkg")
    return compare("Frederick's cores", landscape("frederick"), cores, at_most=0.25)


def small() -> list[bool]:
    """Ten discs on Zion, each five cells in radius."""
    zion, (rows, columns) = landscape("zion"), jobs.zion_points().T
    centres = gpd.points_from_xy(zion.x.values[columns], zion.y.values[rows], crs=zion.rio.crs)
    discs = gpd.GeoDataFrame(geometry=centres.buffer(5 * zion.rio.resolution()[0]))
    return compare("Ten small cores", zion, discs)


def points() -> list[bool]:
    """Ten points on Zion from a Circuitscape project: the quickest of three whole processes."""
    forest = jobs.resistance("zion")
    with tempfile.TemporaryDirectory() as name:
        jobs.write_grid(folder := Path(name), "zion", forest)
        ini = jobs.pairwise_job(folder, "zion", "zion", forest.shape, jobs.zion_points())
        job = partial(release.conservai, "circuitscape", ini)
        runs = [release.compare(job, cwd=folder) for _ in range(3)]
    old, new = (min(run.cpu_s for run in own) for own in zip(*runs, strict=True))
    return [report("Ten points, CPU time over the release's", new / old)]


def main() -> None:
    parts = {part.__name__: part for part in (frederick, small, points)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}")
    met = [ok for name in parser.parse_args().parts for ok in parts[name]()]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
