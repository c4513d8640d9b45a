"""From a resistance layer and cores to their network."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from itertools import combinations
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from conservai_geo.arguments import checks_arguments
from conservai_geo.connectivity.corridors.cores import label_cores
from conservai_geo.connectivity.corridors.network import CoreNetwork, cost_at, require_positive
from conservai_geo.connectivity.corridors.search import Labels
from conservai_geo.connectivity.corridors.terrain import Pair, Path, Terrain, metres_in_unit
from conservai_geo.connectivity.estimate import PROGRAM_BYTES, Estimate
from conservai_geo.connectivity.layers import map_shape, resistance_grid
from conservai_geo.connectivity.resistance import load_resistance
from conservai_geo.errors import InputError, note, some, suggest, warn

Pairs = Literal["neighbours", "all"] | Iterable[tuple[Hashable, Hashable]]


@checks_arguments
def link_cores(
    resistance: xr.DataArray,
    cores: gpd.GeoDataFrame | xr.DataArray,
    *,
    pairs: Pairs = "neighbours",
    dispersal: float | None = None,
) -> CoreNetwork:
    """Find the least-cost links between core areas, and how much each core and link matters.

    A move to one of eight neighbours costs the two cells' mean resistance times its metres. Links
    run from edge to edge, and a link's probability is ``0.5 ** (cost / dispersal)``.

    Parameters
    ----------
    resistance
        In a projected CRS. Infinity is a barrier, and NaN unknown land that is not crossed either.
        Such cells make a wall even if they touch only at their corners. It is loaded into memory.
    cores
        Shapes in any CRS, named by the index, as after ``cores.set_index("core_id")``. Or a layer
        on the same grid that numbers the cores from 1. A shape takes the cells whose centres it
        covers, or else any that it touches.
    pairs
        "neighbours" links the cores whose cost-allocation zones touch, unless the link runs
        through a third core. "all", or a list of pairs of names, links just those, by any way.
    dispersal
        The animal's median dispersal distance, in resistance × metres. Without it, the median
        link's cost stands in.

    Returns
    -------
    CoreNetwork
        The links and the cores, with methods for corridors, pinch points, barriers and crossings.

    Raises
    ------
    InputError
        If a resistance is not above zero, the raster is in degrees, fewer than two cores lie on it,
        a pair names no core, or the job does not fit in memory.

    Examples
    --------
    >>> from shapely import box
    >>> centres = np.arange(20) * 100 + 50
    >>> ground = xr.DataArray(np.full((20, 20), 4.0), {"y": centres[::-1], "x": centres})
    >>> woods = [box(0, 0, 200, 2000), box(900, 0, 1000, 2000), box(1800, 0, 2000, 2000)]
    >>> found = link_cores(ground, gpd.GeoDataFrame(geometry=woods), dispersal=3200)
    >>> found.links[["core_a", "core_b", "cost_distance", "probability"]].round(2)
       core_a  core_b  cost_distance  probability
    0       0       1         3200.0         0.50
    1       1       2         3600.0         0.46
    >>> found.cores["connector"].round().tolist()
    [0.0, 13.0, 0.0]
    """
    terrain = _checked_terrain(resistance, cores)
    if len(terrain.names) < 2:
        raise InputError(
            f"The cores layer numbers {len(terrain.names)} core(s), and at least two are needed. "
            "Give each core its own number, as find_cores does."
        )
    if isinstance(pairs, str) and pairs in ("neighbours", "neighbors"):
        paths = neighbour_paths(terrain)
    else:
        paths = terrain.paths(_chosen(terrain.names, pairs))
    return network_of(resistance, terrain, paths, dispersal)


def network_estimate(shape: tuple[int, int], cores: int) -> Estimate:
    """Estimate the links, their importance and their corridors."""
    cells = shape[0] * shape[1]
    seconds = 3e-6 * cells + 2e-7 * cores**2.5
    return Estimate(seconds, int(PROGRAM_BYTES + 150 * cells + 40 * cores**2))


def _checked_terrain(resistance: xr.DataArray, cores: gpd.GeoDataFrame | xr.DataArray) -> Terrain:
    if not isinstance(resistance, xr.DataArray):
        raise InputError("resistance must be a DataArray, as rioxarray.open_rasterio gives.")
    if not isinstance(cores, gpd.GeoDataFrame | gpd.GeoSeries | xr.DataArray):
        raise InputError(
            "cores must be shapes, as geopandas.read_file gives, or a DataArray that numbers them."
        )
    if isinstance(cores, gpd.GeoDataFrame):
        _warn_of_unused_ids(cores)
    shape, grid, job = map_shape(resistance), resistance_grid(resistance), "Linking these cores"
    metres_in_unit(grid)
    network_estimate(shape, 0).require(job, "Use coarser cells or a smaller area.")
    core, names = label_cores(cores, resistance)
    network_estimate(shape, len(names)).require(job, "Keep fewer and larger cores.")
    return terrain_of(resistance, core, names)


def _warn_of_unused_ids(cores: gpd.GeoDataFrame) -> None:
    """Row numbers from 0 are easily taken for a file's own numbers from 1."""
    for column, ids in cores.select_dtypes("number").items():
        is_id = re.search(r"(^|_)(f?id|core)$", str(column).lower())
        if is_id and cores.index.name is None and (ids != cores.index).any():
            warn(
                f"Cores are named by the index, and not by their column {column!r}. To use that, "
                f"give cores.set_index({column!r})."
            )
            return


def terrain_of(resistance: xr.DataArray, core: Labels, names: list[Any]) -> Terrain:
    terrain = Terrain.of(load_resistance(resistance), core, names, resistance_grid(resistance))
    if shut := [
        name
        for name, cells in zip(names, terrain.cells, strict=True)
        if cells.size and np.isinf(terrain.ground.resistance[cells]).all()
    ]:
        warn(f"These cores lie wholly on barriers or unknown land, and get no link: {some(shut)}.")
    return terrain


def neighbour_paths(terrain: Terrain) -> dict[Pair, Path]:
    paths = terrain.paths(terrain.neighbours())
    return {pair: path for pair, path in paths.items() if not terrain.crosses_core(pair, path)}


def network_of(
    resistance: xr.DataArray, terrain: Terrain, paths: dict[Pair, Path], dispersal: float | None
) -> CoreNetwork:
    if dispersal is None:
        dispersal = cost_at(paths, 0.5)
        note(f"With no `dispersal`, the median link's cost of {dispersal:,.0f} stands in for it.")
    require_positive(dispersal=dispersal)
    return CoreNetwork(float(dispersal), resistance, terrain, paths)


def _chosen(names: list[Any], pairs: Pairs) -> set[Pair]:
    if isinstance(pairs, str):
        if pairs != "all":
            raise InputError(f"pairs cannot be {pairs!r}. {suggest(pairs, ['neighbours', 'all'])}")
        return set(combinations(range(len(names)), 2))
    number, chosen = {name: k for k, name in enumerate(names)}, set()
    for a, b in pairs.to_numpy()[:, :2] if isinstance(pairs, pd.DataFrame) else pairs:
        if a not in number or b not in number or a == b:
            raise InputError(f"The pair ({a}, {b}) does not name two of the cores.")
        chosen.add((min(number[a], number[b]), max(number[a], number[b])))
    return chosen
