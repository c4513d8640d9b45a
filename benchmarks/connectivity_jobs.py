"""The project files that the connectivity benchmarks run."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from scipy import ndimage

from benchmarks.measure import SHARED
from conservai_geo.connectivity.projects.grids import Frame, write_raster
from conservai_geo.tables.classes import read_class_table, reclassify

LANDSCAPES = SHARED / "data" / "landscapes"
FILES = {"zion": "zion_nlcd2011.tif", "frederick": "frederick_nlcd2016.tif"}

PAIRWISE = """[Circuitscape mode]
data_type = raster
scenario = pairwise
[Habitat raster or graph]
habitat_file = {habitat}.asc
habitat_map_is_resistances = True
[Connection scheme for raster habitat data]
connect_four_neighbors_only = False
connect_using_avg_resistances = True
[Options for pairwise and one-to-all and all-to-one modes]
point_file = {name}_focal.asc
[Output options]
output_file = out/{name}.out
write_cur_maps = True
write_cum_cur_map_only = True
"""

WINDOWS = """[Options]
resistance_file = frederick.asc
source_from_resistance = true
r_cutoff = 1
radius = 100
block_size = 21
calc_flow_potential = true
write_as_tif = false
project_name = out/{name}
parallelize = {parallel}
"""


def resistance(landscape: str, table: str = "forest") -> NDArray[np.float64]:
    """Return a landscape's resistances, with NaN for barriers."""
    with rasterio.open(LANDSCAPES / FILES[landscape]) as file:
        cover = file.read(1, masked=True).astype(float).filled(np.nan)
    return reclassify(cover, read_class_table(LANDSCAPES / f"reclass_{table}.tsv"), name=landscape)


def mirrored(values: NDArray[np.float64], cells: float) -> NDArray[np.float64]:
    """Make a synthetic square of any size from mirror images of a real landscape."""
    side = round(cells**0.5)
    return np.pad(values, [(0, max(side - n, 0)) for n in values.shape], "symmetric")[:side, :side]


def zion_points(count: int = 10) -> NDArray[np.int64]:
    """Return the rows and columns of the reference points."""
    table = np.loadtxt(LANDSCAPES / "zion_points.csv", delimiter=",", skiprows=1)
    return table[:count, 1:3].astype(int)


def random_points(values: NDArray[np.float64], count: int) -> NDArray[np.int64]:
    """Pick forest cells in the largest connected part."""
    parts, _ = ndimage.label(np.isfinite(values), np.ones((3, 3)))
    largest = np.bincount(parts[parts > 0]).argmax()
    cells = np.flatnonzero((parts == largest) & (values == 1))
    chosen = np.random.default_rng(0).choice(cells, count, replace=False)
    return np.column_stack(np.unravel_index(chosen, values.shape))


def write_grid(folder: Path, name: str, values: NDArray[np.float64]) -> None:
    write_raster(folder / name, ".asc", values, Frame(values.shape, 0.0, 0.0, 30.0, 30.0))


def pairwise_job(
    folder: Path,
    name: str,
    habitat: str,
    shape: tuple[int, ...],
    points: NDArray[np.int64],
    radius: int = 0,
) -> str:
    """Write a job whose focal nodes are discs round the points, and return its file name."""
    focal = np.full(shape, np.nan)
    offsets = np.argwhere(np.ones((2 * radius + 1,) * 2)) - radius
    offsets = offsets[np.hypot(*offsets.T) <= radius]
    for number, point in enumerate(points, start=1):
        cells = np.clip(point + offsets, 0, np.array(shape) - 1)
        focal[cells[:, 0], cells[:, 1]] = number
    write_grid(folder, f"{name}_focal", focal)
    (folder / f"{name}.ini").write_text(PAIRWISE.format(habitat=habitat, name=name))
    (folder / "out").mkdir(exist_ok=True)
    return f"{name}.ini"


def window_job(folder: Path, name: str, *, parallel: bool) -> str:
    (folder / f"{name}.ini").write_text(WINDOWS.format(name=name, parallel=parallel))
    return f"{name}.ini"


def difference(ours: NDArray[np.float64], theirs: NDArray[np.float64]) -> float:
    """Return the largest difference as a share of the largest value. Gaps must be the same."""
    if not np.array_equal(np.isnan(ours), np.isnan(theirs)):
        return np.inf
    return float(np.nanmax(abs(ours - theirs)) / np.nanmax(theirs))
