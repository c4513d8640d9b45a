"""Connectivity between core areas: current, restoration value, pinch points and C."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from conservai_geo.cache import Arrays, cache_key, cached
from conservai_geo.connectivity.core_cells import burn_cores, pair_table
from conservai_geo.connectivity.layers import like, map_shape, resistance_grid
from conservai_geo.connectivity.pairwise.cost import cores_estimate
from conservai_geo.connectivity.pairwise.focal import FocalProblem
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.maps import MapOptions
from conservai_geo.connectivity.pairwise.raster_modes import FocalRun
from conservai_geo.connectivity.pairwise.unsolved import warn_of_unsolved
from conservai_geo.connectivity.pinch_points import find_pinch_points
from conservai_geo.connectivity.resistance import load_resistance
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood, conductance_of

_LINKS = Neighbourhood(mean_resistance=True)
# Raise this when the ideal solution changes.
_IDEAL_VERSION = 1


@dataclass(frozen=True)
class CoreConnectivity:
    """What `connect_cores` found.

    Attributes
    ----------
    layers
        ``current``: amperes, summed over the pairs. ``restoration``: the percentage by which the
        resistance between cores falls when a cell's own falls by one percent, as a mean over the
        connected pairs. ``connectivity``: a score of 0-1.
    resistances
        A row for each pair: ``core_a``, ``core_b``, their effective ``resistance``, and the
        ``ideal_resistance`` on ground of resistance 1. Both are -1 where no path joins them.
    pinch_points
        Polygons where current is squeezed together, the tightest first: at most 100.
    pinch_points_found
        How many there were in all.
    """

    layers: xr.Dataset
    resistances: pd.DataFrame
    pinch_points: gpd.GeoDataFrame
    pinch_points_found: int = 0


def connect_cores(
    resistance: xr.DataArray, cores: gpd.GeoDataFrame, *, cache: Path | None = None
) -> CoreConnectivity:
    """Pass one ampere between every two core areas.

    A cell's ``connectivity`` says how easily an animal gets from one core to another by way of that
    cell. With R the sum of its two lowest effective resistances to a core, it is the square root of
    R on ground of resistance 1 over R as it is. It is 1 inside the cores and 0 where no two cores
    can be reached, and it never falls in any cell when a resistance is lowered.

    Parameters
    ----------
    resistance
        1 is the easiest ground, infinity a barrier and NaN unknown. It is loaded into memory.
    cores
        Polygons, lines or points in any CRS, named by the index. Rows of one name are one core.
    cache
        A folder for the solution on resistance 1. A later call with the same cores and the same
        unknown cells, as for another date or a scenario, then takes about half as long.

    Returns
    -------
    CoreConnectivity
        The layers, each pair's resistance, and the pinch points.

    Raises
    ------
    InputError
        If a resistance is not above zero, fewer than two cores lie on the raster, or the job does
        not fit in memory.

    Examples
    --------
    >>> from shapely import box
    >>> centres = np.arange(20) + 0.5
    >>> ground = xr.DataArray(np.full((20, 20), 4.0), {"y": centres[::-1], "x": centres})
    >>> cores = gpd.GeoDataFrame(geometry=[box(0, 0, 2, 20), box(18, 0, 20, 20)])
    >>> float(connect_cores(ground, cores).layers.connectivity[10, 10])
    0.5
    """
    estimate = cores_estimate(map_shape(resistance), cores.index.nunique(dropna=False))
    estimate.require("Connecting the cores on this raster", "Use coarser cells or a smaller area.")
    cells = load_resistance(resistance)
    known, landscape = ~np.isnan(cells), Landscape(conductance_of(cells), _LINKS)
    del cells
    grid = resistance_grid(resistance)
    names, focals = burn_cores(cores, grid)
    problem = FocalProblem.for_all("pairwise", focals.count)
    in_core, passable = np.zeros(known.shape, bool), landscape.conductance > 0
    in_core.ravel()[focals.cells] = True

    def solve_ideal() -> Arrays:
        ground = Landscape(known.astype(float), _LINKS)
        solved = FocalRun(ground, focals, problem, MapOptions(True, routes=True)).solve()
        sums = solved.sums
        return {"routes": sums.routes, "current": sums.cumulative, "pairs": solved.resistances}

    key = cache_key(_IDEAL_VERSION, "ideal cores", known, focals.count, focals.focal, focals.cells)
    ideal = cached(None if cache is None else Path(cache), key, solve_ideal)
    outputs = MapOptions(True, dissipation=True, routes=True)
    real = FocalRun(landscape, focals, problem, outputs).solve()
    warn_of_unsolved(landscape, focals, problem, real, names, "core")

    routes = real.sums.routes
    is_on_route = passable & ~in_core & np.isfinite(routes)
    score = (in_core & passable).astype(np.float32)
    score[is_on_route] = np.sqrt(ideal.pop("routes")[is_on_route] / routes[is_on_route]).clip(max=1)
    current = real.sums.cumulative * passable
    restoration = real.sums.dissipation / max((real.resistances > 0).sum() // 2, 1)
    maps = {
        "current": (current, "A"),
        "restoration": (restoration, "1"),
        "connectivity": (score, "1"),
    }
    layers = {
        name: like(resistance, np.where(known, values, np.nan), units=units)
        for name, (values, units) in maps.items()
    }
    return CoreConnectivity(
        xr.Dataset(layers),
        pair_table(
            names, problem.included, resistance=real.resistances, ideal_resistance=ideal["pairs"]
        ),
        *find_pinch_points(current, ideal["current"], restoration, passable & ~in_core, grid),
    )
