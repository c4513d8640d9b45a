"""A network of cores and least-cost links, and what can be asked of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from conservai_geo.arguments import checks_arguments
from conservai_geo.colours import RAMPS
from conservai_geo.connectivity.corridors import sites
from conservai_geo.connectivity.corridors.bands import draw_bands
from conservai_geo.connectivity.corridors.cores import divide_cores, outlines
from conservai_geo.connectivity.corridors.flow import corridor_flow
from conservai_geo.connectivity.corridors.importance import Importance, importance
from conservai_geo.connectivity.corridors.search import NO_CORE
from conservai_geo.connectivity.corridors.terrain import Pair, Path, Terrain, metres_in_unit
from conservai_geo.connectivity.layers import like
from conservai_geo.connectivity.solver.lanes import Floats
from conservai_geo.display import Displayed, Summary, as_map, draw_layer, draw_shapes
from conservai_geo.errors import InputError, some, warn
from conservai_geo.files.vectors import burn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Shapes: TypeAlias = gpd.GeoDataFrame | gpd.GeoSeries


@dataclass(frozen=True)
class Corridors(Displayed):
    """What `CoreNetwork.corridors` found.

    Attributes
    ----------
    detour
        The least that a way through each cell adds to the cost of any link. It is 0 on the
        least-cost paths, and NaN outside every corridor.
    bands
        Three nested polygons for each link, without the cores. The ``grade`` "outer" holds
        detours up to the cut-off, "middle" up to 0.3 of it and "inner" up to 0.1. ``hectares``
        is the polygon's area, and ``cells`` also counts the band's cells inside cores.
    """

    detour: xr.DataArray
    bands: gpd.GeoDataFrame

    def _summary(self) -> Summary:
        outer = self.bands[self.bands["grade"] == "outer"]
        return "Corridors", {"Links with a corridor": len(outer)}, outer

    def _draw(self, ax: Axes, **style: Any) -> None:
        caption = "detour from the least-cost path (resistance × m)"
        draw_layer(ax, self.detour, "Corridors", caption, "connectivity_r", **style)


@dataclass(frozen=True)
class CorridorFlow(Displayed):
    """What `CoreNetwork.flow` found.

    Attributes
    ----------
    flow
        The percentage of all movement between cores that passes through each cell. It is NaN
        inside the cores and outside the corridors.
    pinch_points
        At most 100 points, the busiest first, where one cell carries 15% or more of a link's
        current: its ``share_of_link``.
    """

    flow: xr.DataArray
    pinch_points: gpd.GeoDataFrame

    def _summary(self) -> Summary:
        return "Flow in the corridors", {"Pinch points": len(self.pinch_points)}, self.pinch_points

    def _draw(self, ax: Axes, **style: Any) -> None:
        caption = "% of all movement between cores"
        draw_layer(ax, self.flow, "Flow, and pinch points", caption, "current", **style)
        draw_shapes(ax, self.pinch_points, markersize=12)


@dataclass(frozen=True, eq=False)
class CoreNetwork(Displayed):
    """What `link_cores` found. Its methods map the corridors, and rank sites for work.

    Attributes
    ----------
    links
        A row for each link: ``core_a``, ``core_b``, ``cost_distance`` (resistance × metres, and
        infinite where there is no way), ``length_m``, ``probability``, ``importance`` (the
        percentage of PC that is lost without it), and ``flow`` (the percentage of all movement
        between cores that uses it). The line is the least-cost path, which is no animal's route.
    cores
        A row for each core: ``core``, ``hectares``, ``importance``, and its three fractions
        ``intra``, ``flux`` and ``connector``, all as percentages of PC.
    pc
        The probability of connectivity: that two points, put at random on the known land, lie in
        cores and are connected.
    connected_hectares
        The equivalent connected area: the size of the one core that would give the same PC.
    dispersal
        The cost at which a link's probability is one half.
    cutoff
        The default for `corridors` and `flow`: a quarter of the links' upper quartile of cost, and
        at most `dispersal`.
    """

    dispersal: float
    _template: xr.DataArray = field(repr=False)
    _terrain: Terrain = field(repr=False)
    _paths: dict[Pair, Path] = field(repr=False)

    @cached_property
    def links(self) -> gpd.GeoDataFrame:
        terrain, shares = self._terrain, self._importance
        a, b = np.array(list(self._paths), int).reshape(-1, 2).T
        lines = gpd.GeoSeries([terrain.line(x) for x in self._paths.values()], crs=terrain.crs)
        cost = np.array(list(self._costs.values()), float)
        table = {
            "core_a": pd.Index(terrain.names)[a],
            "core_b": pd.Index(terrain.names)[b],
            "cost_distance": cost,
            "length_m": lines.length * metres_in_unit(terrain.grid),
            "probability": 0.5 ** (cost / self.dispersal),
            "importance": 100 * shares.link_lost / shares.total,
            "flow": self._flows,
        }
        return gpd.GeoDataFrame(table, geometry=lines)

    @cached_property
    def cores(self) -> gpd.GeoDataFrame:
        terrain, shares = self._terrain, self._importance
        parts = {"intra": shares.intra, "flux": shares.flux, "connector": shares.connector}
        parts = {name: 100 * part / shares.total for name, part in parts.items()}
        table = {"hectares": terrain.hectares, "importance": sum(parts.values()), **parts}
        shapes = outlines(terrain.core, terrain.core != NO_CORE, terrain.grid.affine)
        geometry = [shapes.get(core) for core in range(len(terrain.names))]
        return gpd.GeoDataFrame(
            {"core": terrain.names, **table}, geometry=geometry, crs=terrain.crs
        )

    @property
    def pc(self) -> float:
        land = self._terrain.known.sum() * self._terrain.cell_metres**2 / 1e4
        return float(self._importance.total / (land or 1) ** 2)

    @property
    def connected_hectares(self) -> float:
        return float(self._importance.total**0.5)

    @property
    def cutoff(self) -> float:
        return min(cost_at(self._paths, 0.75) / 4, self.dispersal)

    @checks_arguments
    def corridors(self, cutoff: float | None = None, *, max_cost: float = np.inf) -> Corridors:
        """Map each link as a band of the ways that cost little more than its cheapest.

        Parameters
        ----------
        cutoff
            The most that a way may add to its link's cost, in resistance × metres.
        max_cost
            Links that cost more than this get no corridor.

        Returns
        -------
        Corridors
            One raster of all the bands, and their polygons.

        Raises
        ------
        InputError
            If the cut-off is not above zero.
        """
        least, bands = draw_bands(self._terrain, self._up_to(max_cost), self._cutoff(cutoff))
        return Corridors(self._layer(least, np.isfinite(least), "resistance × m"), bands)

    @checks_arguments
    def flow(self, cutoff: float | None = None, *, max_cost: float = np.inf) -> CorridorFlow:
        """Pass current through each corridor, in proportion to its link's ``flow``.

        Parameters
        ----------
        cutoff, max_cost
            As for `corridors`.

        Returns
        -------
        CorridorFlow
            The summed current, and the pinch points.

        Raises
        ------
        InputError
            If the cut-off is not above zero, or a corridor does not fit in memory.
        """
        weights = dict(zip(self._paths, self._flows, strict=True))
        costs, cutoff = self._up_to(max_cost), self._cutoff(cutoff)
        flow, pinch_points = corridor_flow(self._terrain, costs, weights, cutoff)
        return CorridorFlow(self._layer(flow, flow > 0, "%"), pinch_points)

    @checks_arguments
    def barriers(
        self,
        radius: float = 100.0,
        *,
        count: int = 20,
        restored: float = 1.0,
        within: Shapes | None = None,
    ) -> gpd.GeoDataFrame:
        """Rank the circles of land whose restoration would raise PC most.

        Parameters
        ----------
        radius
            In metres. A circle is at least three cells wide.
        count
            The most sites to return. They are picked at least 500 m and four radii apart.
            No link gets more than three, unless there are too few links to fill the list.
        restored
            The resistance of restored land.
        within
            Polygons in any CRS, to which the sites' centres are confined.

        Returns
        -------
        geopandas.GeoDataFrame
            The circles' centres by ``rank``. ``gain`` is the percentage by which PC rises when the
            links are solved again with that site alone restored, and ``gain_hectares`` the rise in
            equivalent connected area. ``core_a``, ``core_b``, ``cost_before`` and ``cost_after``
            describe the link that gains most.

        Raises
        ------
        InputError
            If a number is not above zero.
        """
        require_positive(radius=radius, count=count, restored=restored)
        allowed = self._terrain.known if within is None else self._under(within)
        work = sites.restoration(self._terrain, allowed, radius, restored)
        return sites.rank_sites(self._terrain, self._costs, self.dispersal, work, count)

    @checks_arguments
    def crossings(
        self,
        roads: Shapes,
        length: float = 100.0,
        *,
        count: int = 20,
        restored: float = 1.0,
    ) -> gpd.GeoDataFrame:
        """Rank the places along roads where a crossing would raise PC most.

        Parameters
        ----------
        roads
            Lines or polygons in any CRS. The resistance must already hold them.
        length
            The metres that a crossing can span, and at least three cells. Within that circle it
            takes the road's cells, and any others that are as hard as the median road cell.
        count, restored
            As for `barriers`.

        Returns
        -------
        geopandas.GeoDataFrame
            As for `barriers`.

        Raises
        ------
        InputError
            If a number is not above zero, or no road lies on the raster.
        """
        require_positive(length=length, count=count, restored=restored)
        terrain, on_road = self._terrain, self._under(roads)
        if not on_road.any():
            raise InputError("No road lies on the resistance raster. Check the CRS of both.")
        if np.median(terrain.resistance[on_road]) <= np.median(terrain.resistance[terrain.known]):
            warn(
                "The roads are no harder to cross than most land, so a crossing only restores the "
                "land around it. Give them a resistance, as with `barriers` in a study."
            )
        if divided := divide_cores(terrain.core, terrain.names, on_road)[2]:
            warn(
                f"Roads run through these cores: {some(divided)}. Moving within a core costs "
                "nothing, so no crossing is sought there. Split the cores along the roads."
            )
        work = sites.crossing(terrain, on_road, length, restored)
        return sites.rank_sites(terrain, self._costs, self.dispersal, work, count)

    @cached_property
    def _costs(self) -> dict[Pair, float]:
        return {pair: path.cost for pair, path in self._paths.items()}

    @cached_property
    def _importance(self) -> Importance:
        return importance(self._terrain.hectares, self._costs, self.dispersal)

    @property
    def _flows(self) -> Floats:
        return 100 * self._importance.link_carries / (self._importance.flux.sum() / 2 or 1)

    def _up_to(self, most: float) -> dict[Pair, float]:
        if not most >= 0:
            raise InputError(f"max_cost is {most}. Give a cost of 0 or more.")
        return {pair: cost for pair, cost in self._costs.items() if cost <= most and cost < np.inf}

    def _under(self, shapes: Shapes) -> sites.Mask:
        terrain = self._terrain
        placed = shapes.to_crs(terrain.crs) if terrain.crs and shapes.crs else shapes
        return burn(placed.geometry.to_numpy(), terrain.grid, all_touched=True) & terrain.known

    def _cutoff(self, cutoff: float | None) -> float:
        cutoff = self.cutoff if cutoff is None else cutoff
        require_positive(cutoff=cutoff)
        return cutoff

    def _layer(self, values: Floats, where: Any, units: str) -> xr.DataArray:
        return like(self._template, np.where(where, values, np.nan)[1:-1, 1:-1], units=units)

    def _summary(self) -> Summary:
        facts = {
            "Cores": len(self.cores),
            "Links": len(self.links),
            "Probability of connectivity": self.pc,
            "Connected area (ha)": self.connected_hectares,
            "Dispersal (resistance × m)": self.dispersal,
        }
        return "Network of cores", facts, self.links.sort_values("importance", ascending=False)

    def _draw(self, ax: Axes, **style: Any) -> None:
        self.cores.plot(ax=ax, color=RAMPS["habitat"][3])
        links = self.links[np.isfinite(self.links["cost_distance"])]
        widths = 0.5 + 3.5 * links["flow"] / (links["flow"].max() or 1)
        draw_shapes(ax, links, **{"linewidth": widths.to_numpy(), **style})
        as_map(ax, "Cores, and links as wide as their flow")


def cost_at(paths: dict[Pair, Path], quantile: float) -> float:
    """With no link, any cost serves."""
    costs = [path.cost for path in paths.values() if path.cells.size]
    return float(np.quantile(costs, quantile)) if costs else 1.0


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < np.inf:
            raise InputError(f"{name} is {value}. Give a finite number above zero.")
