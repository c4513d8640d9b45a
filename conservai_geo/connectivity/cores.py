"""Connectivity between core areas: current, restoration value, pinch points and C."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from conservai_geo.connectivity.core_cells import burn_cores
from conservai_geo.connectivity.layers import like, map_shape
from conservai_geo.connectivity.pairwise.cost import cores_estimate
from conservai_geo.connectivity.pairwise.focal import Case, FocalProblem
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.maps import MapOptions
from conservai_geo.connectivity.pairwise.raster_modes import FocalRun
from conservai_geo.connectivity.pairwise.unsolved import warn_of_unsolved
from conservai_geo.connectivity.pinch_points import find_pinch_points
from conservai_geo.connectivity.resistance import load_resistance
from conservai_geo.connectivity.solver.lanes import Floats
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood, conductance_of

_LINKS = Neighbourhood(mean_resistance=True)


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
        Polygons where current is squeezed together, the tightest first.
    """

    layers: xr.Dataset
    resistances: pd.DataFrame
    pinch_points: gpd.GeoDataFrame


def connect_cores(resistance: xr.DataArray, cores: gpd.GeoDataFrame) -> CoreConnectivity:
    """Pass one ampere between every two core areas.

    The ``connectivity`` score is the current with each pair driven at the power it would take on
    resistance 1, divided by the current there, and capped at 1. Inside the cores it is 1.

    Parameters
    ----------
    resistance
        1 is the easiest ground, infinity a barrier and NaN unknown. It is loaded into memory.
    cores
        Polygons, lines or points in any CRS, named by the index. Rows of one name are one core.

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
    cores_estimate(map_shape(resistance), len(cores)).require(
        "Connecting the cores on this raster", "Use coarser cells or a smaller area."
    )
    cells = load_resistance(resistance)
    known, conductance = ~np.isnan(cells), conductance_of(cells)
    del cells
    names, focals = burn_cores(cores, resistance)
    problem = FocalProblem.for_all("pairwise", focals.count)
    ideal_ground = Landscape(known.astype(float), _LINKS)
    ideal = FocalRun(ideal_ground, focals, problem, MapOptions(cumulative=True)).solve()
    del ideal_ground

    def weigh(case: Case) -> tuple[float, float]:
        if case.resistance == 0:
            return 1.0, 0.0
        return (ideal.resistances[case.focals] / case.resistance) ** 0.5, 1 / case.resistance

    landscape = Landscape(conductance, _LINKS)
    real = FocalRun(landscape, focals, problem, MapOptions(cumulative=True, weigh=weigh)).solve()
    warn_of_unsolved(landscape, focals, problem, real, names, "core")

    in_core = np.zeros(known.shape, bool)
    in_core.ravel()[focals.cells] = True
    passable, reference = conductance > 0, ideal.sums.cumulative
    current = real.sums.cumulative * passable
    # Ground that even the ideal current never reaches is a dead end, whose ratio would be noise.
    score = np.minimum(real.sums.weighted / np.where(reference > 1e-12, reference, np.inf), 1)
    restoration = real.sums.dissipation / max((real.resistances > 0).sum() // 2, 1)
    maps = {
        "current": (current, "A"),
        "restoration": (restoration, "1"),
        "connectivity": (np.where(in_core, 1.0, score) * passable, "1"),
    }
    layers = {
        k: like(resistance, np.where(known, v, np.nan), units=u) for k, (v, u) in maps.items()
    }
    return CoreConnectivity(
        xr.Dataset(layers),
        _pairs(names, real.resistances, ideal.resistances),
        find_pinch_points(current, reference, restoration, passable & ~in_core, resistance),
    )


def _pairs(names: list[Any], real: Floats, ideal: Floats) -> pd.DataFrame:
    a, b = np.triu_indices(len(names), 1)
    labels = pd.Index(names)
    return pd.DataFrame(
        {
            "core_a": labels[a],
            "core_b": labels[b],
            "resistance": real[a, b],
            "ideal_resistance": ideal[a, b],
        }
    )
