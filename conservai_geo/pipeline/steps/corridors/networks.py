"""One animal's network in each period and scenario, as layers, rows and a record."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from conservai_geo.connectivity import CoreNetwork
from conservai_geo.connectivity.corridors.bands import GRADES
from conservai_geo.connectivity.corridors.changes import compare
from conservai_geo.connectivity.corridors.linking import neighbour_paths, network_of
from conservai_geo.connectivity.corridors.search import NO_CORE
from conservai_geo.connectivity.corridors.terrain import Pair, Path, Terrain
from conservai_geo.errors import InputError, warn, with_period
from conservai_geo.files.rasters import read_raster
from conservai_geo.files.vectors import with_positions
from conservai_geo.grid import as_layer
from conservai_geo.pipeline.step import Run
from conservai_geo.pipeline.steps import scenarios
from conservai_geo.pipeline.steps.connectivity.from_species import species_map
from conservai_geo.pipeline.steps.corridors import outputs
from conservai_geo.pipeline.steps.corridors.animals import Animal
from conservai_geo.pipeline.steps.corridors.land import read_terrain
from conservai_geo.plugin import Period
from conservai_geo.progress import Advance, progress_bar
from conservai_geo.store.geotiff import write_scratch
from conservai_geo.store.manifest import Record
from conservai_geo.study.corridors import DerivedCores

# In dispersal distances: a dearer link has a chance of under one in a thousand.
_REACH = 10


@dataclass(frozen=True)
class _Case:
    period: str
    scenario: str
    terrain: Terrain
    paths: dict[Pair, Path]
    network: CoreNetwork


@dataclass
class _Mapper:
    """The last period sets the names of derived cores, and each default, for all cases."""

    run: Run
    animal: Animal
    last: _Case = field(init=False)

    def __post_init__(self) -> None:
        self.last = self._solve(self.run.plan.periods[-1], "", None)
        section, network = self.animal.section, self.last.network
        self.cutoff = section.cutoff or network.cutoff
        self.max_cost = section.max_cost or _REACH * network.dispersal

    def case(self, period: Period, scenario: str = "") -> _Case:
        is_last = (period.name, scenario) == (self.last.period, "")
        return self.last if is_last else self._solve(period, scenario, self.last)

    def change(self, before: _Case, after: _Case) -> Record:
        sides = before.terrain, before.paths, after.terrain, after.paths
        change = asdict(compare(*sides, self.last.network.dispersal))
        if after.scenario and change["hectares_before"]:
            # Every scenario of a period then starts from that period's own figure.
            own = before.network.connected_hectares
            ratio = change["hectares_after"] / change["hectares_before"]
            change |= {"hectares_before": own, "hectares_after": own * ratio}
        return change | {
            "cores_before": before.terrain.core_count,
            "cores_after": after.terrain.core_count,
        }

    def draw(self, case: _Case, change: Record | None = None) -> tuple[xr.Dataset, Record]:
        """Add a case's rows, and return its layers and its totals.

        A scenario's connected area is that of its `change`. On its own links alone, restoring land
        could lower it, by parting two neighbours.
        """
        network, name = case.network, self.animal.name
        corridors = network.corridors(self.cutoff, max_cost=self.max_cost)
        in_core = case.terrain.core[1:-1, 1:-1] != NO_CORE
        detour = corridors.detour.values
        grade = sum(detour <= np.float32(share * self.cutoff) for share in GRADES.values())
        layers = {"corridors": np.where(in_core, outputs.CORE, grade)}
        self._add(outputs.CORES, case, _ranked(network.cores.dropna(subset="geometry")))
        self._add(outputs.LINKS, case, _ranked(network.links))
        self._add(outputs.BANDS, case, corridors.bands.dropna(subset="geometry"))
        if not case.scenario:
            flow = network.flow(self.cutoff, max_cost=self.max_cost)
            layers["flow"] = np.where(in_core, np.nan, flow.flow.fillna(0))
            layers["resistance"] = case.terrain.resistance[1:-1, 1:-1]
            inside = flow.pinch_points.intersects(self.run.area.boundary.union_all())
            points = flow.pinch_points[inside].assign(rank=np.arange(inside.sum()) + 1)
            self._add(outputs.PINCH_POINTS, case, points)
        cells = np.count_nonzero(grade * ~in_core)
        connected = change["hectares_after"] if change else network.connected_hectares
        totals = {
            "cores": case.terrain.core_count,
            "core_hectares": case.terrain.hectares.sum(),
            "links": len(network.links),
            "corridors": int((network.links["cost_distance"] <= self.max_cost).sum()),
            "corridor_hectares": cells * case.terrain.cell_metres**2 / 1e4,
            "pc": network.pc * (connected / (network.connected_hectares or 1)) ** 2,
            "connected_hectares": connected,
        }
        self._add(outputs.NETWORKS, case, pd.DataFrame([totals]))
        named = {outputs.layer_name(name, kind): values for kind, values in layers.items()}
        return self._on_study_grid(named, case), totals

    def rank_sites(self) -> Record | None:
        """Add the barriers and the crossings, and return the best crossing."""
        section, network, roads = self.animal.section, self.last.network, self.animal.roads
        if self.last.terrain.core_count < 2:
            return None
        with progress_bar(f"Ranking barriers for {self.animal.name}", 1):
            barriers = network.barriers(section.barrier_radius, within=self.run.area.boundary)
        self._add(outputs.BARRIERS, self.last, barriers)
        if roads is None:
            return None
        self._add(
            outputs.ROADS, None, gpd.GeoDataFrame(geometry=[roads.union_all()], crs=roads.crs)
        )
        try:
            with progress_bar(f"Ranking crossings for {self.animal.name}", 1):
                crossings = network.crossings(roads, section.crossing_length)
        except InputError:
            warn(f"{self.animal.place} roads: no crossing is ranked, as their land is all unknown.")
            return None
        self._add(outputs.CROSSINGS, self.last, crossings)
        best = with_positions(crossings[:1], 6)[["gain_hectares", "latitude", "longitude"]]
        return best.iloc[0].to_dict() if len(best) else None

    def _solve(self, period: Period, scenario: str, last: _Case | None) -> _Case:
        edits = self.run.plan.inputs[scenarios.STEP][scenario].edits if scenario else []
        terrain = read_terrain(self.run, self.animal, period, edits, last.terrain if last else None)
        paths, grid = neighbour_paths(terrain), self.animal.grid
        template = as_layer(np.broadcast_to(np.float32(0), grid.shape.yx), grid)
        dispersal = last.network.dispersal if last else self.animal.section.dispersal
        network = network_of(template, terrain, paths, dispersal)
        return _Case(period.name, scenario, terrain, paths, network)

    def _add(self, table: str, case: _Case | None, rows: pd.DataFrame) -> None:
        when = {"period": case.period, "scenario": case.scenario} if case else {}
        self.run.add_rows(table, rows, **when, animal=self.animal.name)

    def _on_study_grid(self, layers: dict[str, NDArray[Any]], case: _Case) -> xr.Dataset:
        known, grid, run = case.terrain.known[1:-1, 1:-1], self.animal.grid, self.run
        own = {name: as_layer(np.where(known, x, np.nan), grid) for name, x in layers.items()}
        doing = with_period(f"Layers of {self.animal.name}", "for", case.scenario or case.period)
        files = write_scratch(xr.Dataset(own), run.scratch, doing)
        return xr.Dataset({x: read_raster(files[x], run.area.grid, smooth=False) for x in files})


def map_animal(run: Run, animal: Animal, advance: Advance) -> tuple[Record, dict[str, xr.Dataset]]:
    """Add the periods' layers and all rows to the run. Return the record, and scenarios' layers."""
    mapper, periods = _Mapper(run, animal), run.plan.periods
    record: Record = _settings(run, mapper) | {"periods": {}, "scenarios": {}}
    layers = {}
    for period in periods:
        case = mapper.case(period)
        own, record["periods"][period.name] = mapper.draw(case)
        run.add_layers(period.name, own)
        if period == periods[0] != periods[-1]:
            record["change"] = mapper.change(case, mapper.last)
        advance(1)
        for name, land in run.plan.inputs.get(scenarios.STEP, {}).items():
            if land.period == period:
                edited = mapper.case(period, name)
                record["scenarios"][name] = change = mapper.change(case, edited)
                layers[name], _ = mapper.draw(edited, change)
                advance(1)
    record["best_crossing"] = mapper.rank_sites()
    advance(1)
    _warn_if_unlinked(animal, record["periods"][periods[-1].name], mapper.max_cost)
    return record, layers


def _settings(run: Run, mapper: _Mapper) -> Record:
    animal, section = mapper.animal, mapper.animal.section
    names = dict.fromkeys(filter(None, [animal.surface.species, animal.core_species]))
    maps = [species_map(run, animal.place, name) for name in names]
    derived = isinstance(section.cores, DerivedCores)
    return {
        "cores": section.cores.model_dump(by_alias=True) if derived else None,
        "dispersal": mapper.last.network.dispersal,
        "dispersal_given": section.dispersal is not None,
        "cutoff": mapper.cutoff,
        "max_cost": mapper.max_cost,
        "resolution_m": mapper.last.terrain.cell_metres,
        "barrier_radius_m": section.barrier_radius,
        "crossing_length_m": None if animal.roads is None else section.crossing_length,
        "maps_without_skill": [own.name for own in maps if not own.has_skill],
        "public": section.public,
    }


def _ranked(rows: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    rows = rows.sort_values("importance", ascending=False, kind="stable")
    return rows.assign(rank=np.arange(len(rows)) + 1)[["rank", *rows]]


def _warn_if_unlinked(animal: Animal, totals: Record, max_cost: float) -> None:
    if totals["cores"] < 2:
        warn(
            f"{animal.place} cores: {totals['cores']} found, so there is nothing to link. Lower "
            "min_hectares for more of them, or change min_score."
        )
    elif totals["links"] and not totals["corridors"]:
        warn(
            f"{animal.place}: every link costs over {max_cost:,.0f}, so none has a corridor. "
            "`dispersal` is in resistance × metres: check it, or give a higher `max_cost`."
        )
