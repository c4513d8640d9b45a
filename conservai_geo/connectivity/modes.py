"""Circuitscape's and Omniscape's calculations on layers and vectors. Each loads its rasters."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from conservai_geo.arguments import checks_arguments
from conservai_geo.connectivity.checks import check_sources
from conservai_geo.connectivity.core_cells import burn_cores, pair_table
from conservai_geo.connectivity.layers import like, map_shape, on_one_grid, resistance_grid
from conservai_geo.connectivity.pairwise.advanced import solve_advanced
from conservai_geo.connectivity.pairwise.cost import advanced_size, choose_resources
from conservai_geo.connectivity.pairwise.focal import MODES, FocalProblem, Mode
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.maps import MapOptions
from conservai_geo.connectivity.pairwise.raster_modes import FocalRun
from conservai_geo.connectivity.pairwise.unsolved import warn_of_unsolved
from conservai_geo.connectivity.resistance import load_resistance
from conservai_geo.connectivity.solver.lanes import Floats
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood, conductance_of
from conservai_geo.connectivity.windows.cost import choose_block
from conservai_geo.connectivity.windows.omniscape import Omniscape
from conservai_geo.display import Displayed, Summary, draw_layer
from conservai_geo.errors import InputError, suggest

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class FocalCurrents(Displayed):
    """What `focal_currents` found.

    Attributes
    ----------
    current
        Amperes, summed over the cases.
    resistances
        A row for each pair in pairwise mode, and else for each core. -1 means that no path exists.
    """

    current: xr.DataArray
    resistances: pd.DataFrame

    def _summary(self) -> Summary:
        return "Currents between focal nodes", {"Cases": len(self.resistances)}, self.resistances

    def _draw(self, ax: Axes, **style: Any) -> None:
        draw_layer(ax, self.current, "Cumulative current", "amperes", "current", **style)


@dataclass(frozen=True)
class Condition:
    """A source counts only if its `present` value matches the target's `future` value.

    Parameters
    ----------
    present
        A layer such as today's temperature, on the grid of the resistance.
    future
        The layer that targets are judged by. It defaults to `present`.
    within
        The lowest and highest that the source minus the target block's median may be. Without it,
        the source must equal the block's most common value.

    Raises
    ------
    InputError
        If the lower limit is above the upper.
    """

    present: xr.DataArray
    future: xr.DataArray | None = None
    within: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.within is None:
            return
        ends = list(self.within) if isinstance(self.within, Iterable) else []
        if len(ends) != 2 or not ends[0] <= ends[1]:
            raise InputError(
                f"No source can lie within {self.within!r}. For 1 either way, give (-1, 1)."
            )


@checks_arguments
def focal_currents(
    resistance: xr.DataArray,
    cores: gpd.GeoDataFrame,
    *,
    mode: Mode = "pairwise",
    pairs: Iterable[tuple[Hashable, Hashable]] | None = None,
    strength: str | None = None,
    regions: xr.DataArray | None = None,
    diagonals: bool = True,
    mean_resistance: bool = False,
    cache: Path | None = None,
) -> FocalCurrents:
    """Solve Circuitscape's pairwise, one-to-all or all-to-one mode, with its defaults.

    Parameters
    ----------
    resistance
        NaN and infinity are both barriers.
    cores
        Points or polygons in any CRS, named by the index.
    mode
        ``pairwise``, ``one-to-all`` or ``all-to-one``.
    pairs
        The pairs of names to solve; by default all.
    strength
        The column of `cores` that holds their amperes, in the modes other than pairwise.
    regions
        Cells that share a label other than 0 are short-circuited.
    diagonals, mean_resistance
        Whether cells have eight neighbours, and whether a link takes their mean resistance.
    cache
        Where to work if the circuit does not fit in memory, so that a killed job resumes. With a
        folder, dask's current cluster does the work if there is one.

    Returns
    -------
    FocalCurrents
        The current summed over the cases, and their resistances.

    Raises
    ------
    InputError
        If a resistance is not above zero, fewer than two cores lie on the raster, the layers are on
        different grids, or the job does not fit in memory.

    Examples
    --------
    >>> strip = xr.DataArray(np.ones((2, 5)), {"y": [1.5, 0.5], "x": np.arange(5) + 0.5})
    >>> ends = gpd.GeoDataFrame(geometry=gpd.points_from_xy([0.5, 4.5], [0.5, 0.5]))
    >>> focal_currents(strip.where(strip.y < 1), ends).resistances.round(6)
       core_a  core_b  resistance
    0       0       1         4.0
    """
    if mode not in MODES:
        raise InputError(f"There is no mode {mode!r}. {suggest(mode, MODES)}")
    landscape, known = _landscape(resistance, regions, Neighbourhood(diagonals, mean_resistance))
    names, focals = burn_cores(cores, resistance_grid(resistance))
    problem = FocalProblem(mode, _included(names, pairs), _strengths(cores, strength, mode, names))
    run = FocalRun(landscape, focals, problem, MapOptions(cumulative=True), folder=cache)
    solution = run.solve()
    run.discard()
    warn_of_unsolved(landscape, focals, problem, solution, names, "core")
    if mode == "pairwise":
        table = pair_table(names, problem.included, resistance=solution.resistances)
    else:
        table = pd.DataFrame({"core": pd.Index(names), "resistance": solution.resistances})
    current = like(resistance, np.where(known, solution.sums.cumulative, np.nan), units="A")
    return FocalCurrents(current, table)


@checks_arguments
def advanced_currents(
    resistance: xr.DataArray,
    source: xr.DataArray,
    ground: xr.DataArray,
    *,
    regions: xr.DataArray | None = None,
    diagonals: bool = True,
    mean_resistance: bool = False,
) -> xr.Dataset:
    """Solve Circuitscape's advanced mode, and return the layers ``current`` and ``voltage``.

    Parameters
    ----------
    resistance, regions, diagonals, mean_resistance
        As for `focal_currents`.
    source
        The amperes put in at each cell.
    ground
        Each cell's resistance to earth: 0 for a direct ground, and NaN for none.

    Returns
    -------
    xarray.Dataset
        ``current`` in amperes and ``voltage`` in volts, with NaN where the resistance is NaN.

    Raises
    ------
    InputError
        If a value is out of range, no source or no ground is left, the layers are on different
        grids, or the job does not fit in memory.

    Examples
    --------
    >>> def row(*values):
    ...     return xr.DataArray([list(values)], dims=("y", "x"))
    >>> layers = advanced_currents(row(2, 2, 2), row(1, 0, 0), row(np.nan, np.nan, 0))
    >>> layers.voltage.values.tolist()
    [[4.0, 2.0, 0.0]]
    """
    resources, _, _ = choose_resources(advanced_size(map_shape(resistance)))
    landscape, known = _landscape(resistance, regions, Neighbourhood(diagonals, mean_resistance))
    sources, grounds = _beside(resistance, source=source, ground=ground)
    check_sources(abs(sources), "The source layer")
    if (grounds < 0).any():
        raise InputError("The ground layer has negative resistances. Use NaN for no ground.")
    leaks = np.where(grounds == 0, np.inf, conductance_of(grounds))
    solution = solve_advanced(landscape, np.nan_to_num(sources), leaks, "keepall", resources)
    return xr.Dataset(
        {
            "current": like(resistance, np.where(known, solution.current, np.nan), units="A"),
            "voltage": like(resistance, np.where(known, solution.voltage, np.nan), units="V"),
        }
    )


@checks_arguments
def window_currents(
    resistance: xr.DataArray,
    source: xr.DataArray,
    *,
    radius: int,
    block: int | None = None,
    buffer: int = 0,
    conditions: Sequence[Condition] = (),
    diagonals: bool = True,
    cache: Path | None = None,
) -> xr.Dataset:
    """Solve Omniscape's moving window: ``current``, ``flow_potential`` and ``normalized_current``.

    Tiles run on dask's current cluster if there is one.

    Parameters
    ----------
    resistance
        NaN and infinity are both barriers.
    source
        Each cell's strength. NaN and negative values count as 0.
    radius, block, buffer
        In cells. The block defaults to the odd number nearest a fifth of the radius.
    conditions
        What a source must have in common with its target.
    diagonals
        Whether cells have eight neighbours.
    cache
        A folder for finished tiles. A later call solves only the tiles whose inputs differ.

    Returns
    -------
    xarray.Dataset
        ``current``, ``flow_potential`` (the current on resistance 1) and their ratio
        ``normalized_current``.

    Raises
    ------
    InputError
        If a value is out of range, the block does not suit the radius, the layers are on different
        grids, or the job does not fit in memory.

    Examples
    --------
    >>> even = xr.DataArray(np.ones((15, 15)), dims=("y", "x"))
    >>> round(float(window_currents(even, even, radius=5).normalized_current.mean()), 1)
    1.0
    """
    if buffer < 0:
        raise InputError(f"The buffer is {buffer}, but it cannot be negative.")
    limits = tuple(condition.within for condition in conditions)
    block = choose_block(radius, block)
    job = Omniscape(int(radius), block, int(buffer), diagonals, True, conditions=limits)
    threads, estimate = job.plan(map_shape(resistance))
    cells, (sources,) = load_resistance(resistance), _beside(resistance, source=source)
    check_sources(sources, "The source layer")
    layers = [conductance_of(cells), sources]
    for condition in conditions:
        future = condition.present if condition.future is None else condition.future
        layers += _beside(resistance, present=condition.present, future=future)
    maps = job.run(layers, cache, threads, estimate)
    return xr.Dataset(
        {name: like(resistance, np.where(np.isnan(cells), np.nan, m)) for name, m in maps.items()}
    )


def _beside(resistance: xr.DataArray, **layers: xr.DataArray) -> list[Floats]:
    return [np.asarray(x, np.float64) for x in on_one_grid(resistance=resistance, **layers)[1:]]


def _landscape(
    resistance: xr.DataArray, regions: xr.DataArray | None, neighbourhood: Neighbourhood
) -> tuple[Landscape, Any]:
    cells = load_resistance(resistance)
    landscape = Landscape(conductance_of(cells), neighbourhood)
    if regions is not None:
        labels = _beside(resistance, regions=regions)[0].ravel()
        members = np.flatnonzero(abs(labels) > 0)
        landscape = landscape.shorted(members, np.unique(labels[members], return_inverse=True)[1])
    return landscape, ~np.isnan(cells)


def _included(names: list[Any], pairs: Iterable[tuple[Hashable, Hashable]] | None) -> Any:
    included = np.full((len(names),) * 2, pairs is None)
    number = {name: k for k, name in enumerate(names)}
    for a, b in () if pairs is None else pairs:
        if a not in number or b not in number:
            raise InputError(
                f"The pair ({a!r}, {b!r}) names a core that is not in the cores' index."
            )
        included[number[a], number[b]] = included[number[b], number[a]] = True
    np.fill_diagonal(included, False)
    return included


def _strengths(cores: gpd.GeoDataFrame, column: str | None, mode: Mode, names: list[Any]) -> Floats:
    if column is None:
        return np.ones(len(names))
    if mode == "pairwise":
        raise InputError("Pairwise mode passes one ampere between each pair. Leave out `strength`.")
    if column not in cores:
        raise InputError(f"The cores have no column {column!r}. {suggest(column, map(str, cores))}")
    amperes = pd.to_numeric(cores[column][~cores.index.duplicated()], errors="coerce")
    if not np.isfinite(amperes.to_numpy(float)).all():
        raise InputError(f"The cores' column {column!r} must hold a number for every core.")
    return amperes.to_numpy(float)
