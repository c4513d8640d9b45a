"""Connectivity between core areas: current, restoration value, pinch points and C."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from conservai_geo.arguments import checks_arguments
from conservai_geo.cache import Arrays, cache_key, cached, read_entry, write_entry
from conservai_geo.connectivity.core_cells import burn_cores, pair_table
from conservai_geo.connectivity.layers import like, map_shape, resistance_grid
from conservai_geo.connectivity.pairwise.cost import CORES_BYTES, CORES_MAPS, cores_estimate
from conservai_geo.connectivity.pairwise.focal import FocalProblem
from conservai_geo.connectivity.pairwise.focal_cells import Focals
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.maps import MapOptions, Sums
from conservai_geo.connectivity.pairwise.raster_modes import FocalRun
from conservai_geo.connectivity.pairwise.unsolved import warn_of_unsolved
from conservai_geo.connectivity.pairwise.ways import FocalSolution
from conservai_geo.connectivity.pinch_points import find_pinch_points
from conservai_geo.connectivity.resistance import load_resistance
from conservai_geo.connectivity.solver.lanes import Floats
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood, conductance_of
from conservai_geo.display import Mapped, Summary, draw_layer, draw_shapes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINKS = Neighbourhood(mean_resistance=True)
# Raise this when a cached solution changes.
_VERSION = 1
_LEGENDS = {
    "current": ("Current between cores, and pinch points", "amperes", "current"),
    "restoration": ("Value of restoring", "% fall in resistance between cores", "current"),
    "connectivity": ("Connectivity", "0 to 1", "connectivity"),
}

_Mask = NDArray[np.bool_]
_Run = partial(FocalRun, other_maps=CORES_MAPS, other_bytes=CORES_BYTES)


@dataclass(frozen=True)
class CoreConnectivity(Mapped):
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

    def _summary(self) -> Summary:
        facts = {"Layers": list(self.layers), "Pinch points": self.pinch_points_found}
        return "Connectivity between cores", facts, self.resistances

    def _maps(self) -> xr.Dataset:
        return self.layers

    def _draw(self, ax: Axes, layer: Any = None, **style: Any) -> None:
        draw_layer(ax, self.layers[layer], *_LEGENDS[layer], **style)
        if layer == "current":
            draw_shapes(ax, self.pinch_points)


@checks_arguments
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
        unknown cells, as for another date or a scenario, then takes about half as long. A circuit
        that does not fit in memory is solved from this folder, and resumes after a kill. With a
        folder, dask's current cluster does the work if there is one.

    Returns
    -------
    CoreConnectivity
        The layers, each pair's resistance, and the pinch points.

    Raises
    ------
    InputError
        If a resistance is not above zero, fewer than two cores lie on the raster, or the job does
        not fit in memory or on the disk.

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
    folder = None if cache is None else Path(cache)
    ideal = _solve_ideal(known, focals, problem, folder)
    real = _solve_real(landscape, focals, problem, folder)
    warn_of_unsolved(landscape, focals, problem, real, names, "core")
    table = pair_table(
        names, problem.included, resistance=real.resistances, ideal_resistance=ideal["pairs"]
    )

    # From here on each map is changed in place and let go early, as it may be gigabytes.
    passable, in_core = landscape.conductance > 0, np.zeros(known.shape, bool)
    in_core.ravel()[focals.cells] = True
    current, restoration = real.sums.cumulative, real.sums.dissipation
    current *= passable
    restoration /= max((real.resistances > 0).sum() // 2, 1)
    score = _score(ideal.pop("routes"), real.sums.routes, passable, in_core)
    del landscape, real
    pinch = find_pinch_points(current, ideal.pop("current"), restoration, passable & ~in_core, grid)
    maps: dict[str, tuple[NDArray[Any], str]] = {
        "current": (current, "A"),
        "restoration": (restoration, "1"),
        "connectivity": (score, "1"),
    }
    layers = {}
    for name, (values, units) in maps.items():
        values[~known] = np.nan
        layers[name] = like(resistance, values, units=units)
    return CoreConnectivity(xr.Dataset(layers), table, *pinch)


def _solve_ideal(known: _Mask, focals: Focals, problem: FocalProblem, cache: Path | None) -> Arrays:
    """Solve on ground of resistance 1."""
    key = cache_key(_VERSION, "ideal cores", known, focals.count, focals.focal, focals.cells)
    if cache is not None and (found := read_entry(cache, key)) is not None:
        return found
    ground, outputs = Landscape(known.astype(float), _LINKS), MapOptions(True, routes=True)
    run = _Run(ground, focals, problem, outputs, folder=cache)
    solved = run.solve()
    found = {"routes": solved.sums.routes, "current": solved.sums.cumulative}
    found["pairs"] = solved.resistances
    if cache is not None:
        write_entry(cache, key, found)
    run.discard()
    return found


def _solve_real(
    landscape: Landscape, focals: Focals, problem: FocalProblem, cache: Path | None
) -> FocalSolution:
    """Solve on the real ground. A streamed solution is kept, as it took long and may be resumed."""
    outputs = MapOptions(True, dissipation=True, routes=True)
    run = _Run(landscape, focals, problem, outputs, folder=cache)
    if cache is None or not run.resources.is_streamed:
        return run.solve()

    def solve() -> Arrays:
        solved = run.solve()
        tables = {"pairs": solved.resistances, "unmapped": np.array(solved.unmapped)}
        return tables | vars(solved.sums)

    places = focals.count, focals.focal, focals.cells
    found = cached(cache, cache_key(_VERSION, "real cores", landscape.conductance, *places), solve)
    run.discard()
    pairs, unmapped = found.pop("pairs"), found.pop("unmapped").tolist()
    return FocalSolution(pairs, Sums(**found), list(map(tuple, unmapped)))


def _score(ideal: Floats, real: Floats, passable: _Mask, in_core: _Mask) -> NDArray[np.float32]:
    """Return C from the routes' resistances on both grounds."""
    score = (in_core & passable).astype(np.float32)
    is_on_route = passable & ~in_core & np.isfinite(real)
    np.divide(ideal, real, out=ideal, where=is_on_route)
    np.sqrt(ideal.clip(max=1, out=ideal), out=score, where=is_on_route, casting="same_kind")
    return score
