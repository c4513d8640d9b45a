"""Current within each corridor, and the pinch points where it has little room."""

from __future__ import annotations

from collections.abc import Mapping

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy import ndimage

from conservai_geo.connectivity.corridors.bands import Band, each_band
from conservai_geo.connectivity.corridors.search import NO_CORE
from conservai_geo.connectivity.corridors.sites import spaced_out
from conservai_geo.connectivity.corridors.terrain import Pair, Terrain
from conservai_geo.connectivity.pairwise.focal import FocalProblem
from conservai_geo.connectivity.pairwise.focal_cells import Focals
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.maps import MapOptions
from conservai_geo.connectivity.pairwise.raster_modes import FocalRun
from conservai_geo.connectivity.solver.lanes import Floats
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood

# A pinch point's cell carries at least this share of a link's current, and lies this many cells
# from any busier one.
_LEAST_SHARE, _APART = 0.15, 15
_MOST_PINCH_POINTS = 100


def corridor_flow(
    terrain: Terrain, costs: Mapping[Pair, float], weights: Mapping[Pair, float], cutoff: float
) -> tuple[Floats, gpd.GeoDataFrame]:
    """Return the links' currents outside the cores, summed by their weights, and pinch points."""
    flow, strongest = np.zeros(terrain.core.shape), np.zeros(terrain.core.shape, np.float32)
    share, link = np.zeros_like(strongest), np.zeros(flow.shape, np.int32)
    pairs = {pair: number for number, pair in enumerate(costs)}
    for band in each_band(terrain, costs, cutoff):
        current = np.where(terrain.core[band.box] == NO_CORE, _current(terrain, band), 0)
        weighted = weights[band.pair] * current
        flow[band.box] += weighted
        leads = (current >= _LEAST_SHARE) & (weighted > strongest[band.box])
        strongest[band.box][leads], share[band.box][leads] = weighted[leads], current[leads]
        link[band.box][leads] = pairs[band.pair]

    narrow = np.where(strongest > 0, flow, 0)
    peaks = np.where(narrow == ndimage.maximum_filter(narrow, _APART), narrow, 0)
    cells = spaced_out(peaks, _APART, _MOST_PINCH_POINTS)
    ends = np.array(list(pairs), int).reshape(-1, 2)[link.ravel()[cells]]
    table = {
        "rank": np.arange(cells.size) + 1,
        "core_a": pd.Index(terrain.names)[ends[:, 0]],
        "core_b": pd.Index(terrain.names)[ends[:, 1]],
        "flow": flow.ravel()[cells],
        "share_of_link": 100 * share.ravel()[cells].astype(float).clip(max=1),
    }
    points = shapely.points(terrain.centres(cells))
    return flow, gpd.GeoDataFrame(table, geometry=points, crs=terrain.crs)


def _current(terrain: Terrain, band: Band) -> Floats:
    """Pass one ampere between a band's two cores, through the band alone."""
    inside = np.isfinite(band.detour)
    conductance = np.where(inside, 1 / terrain.resistance[band.box], 0)
    ends = [np.flatnonzero(inside & (terrain.core[band.box] == core)) for core in band.pair]
    focals = Focals(2, np.repeat([0, 1], [cells.size for cells in ends]), np.concatenate(ends))
    landscape = Landscape(conductance, Neighbourhood(mean_resistance=True))
    job = FocalRun(landscape, focals, FocalProblem.for_all("pairwise", 2), MapOptions(True))
    return job.solve().sums.cumulative
