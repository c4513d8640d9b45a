"""The step that chooses land to protect, and places for new stations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import shapely
import xarray as xr

from conservai_geo.errors import InputError, warn
from conservai_geo.pipeline.area import shapes_on
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Cost, Run, Step
from conservai_geo.pipeline.steps.priorities import features
from conservai_geo.pipeline.steps.priorities.land import Floats, Land, divide
from conservai_geo.pipeline.steps.priorities.outputs import outputs as declared
from conservai_geo.pipeline.steps.priorities.report import report, summary
from conservai_geo.pipeline.steps.priorities.sharing import publish
from conservai_geo.study.priorities import Priorities

if TYPE_CHECKING:
    from conservai_geo.planning.units import Units

# Rounded from benchmarks/planning.py, and from studies with about 15 species.
_SECONDS_PER_UNIT, _QUICK_SECONDS_PER_UNIT, _BYTES_PER_UNIT = 6e-4, 8e-5, 8e3
_OTHER_BUDGETS, _SECONDS_PER_CELL = 10, 6e-7
_STATION_SECONDS, _STATION_BYTES = 6, 800e6


@dataclass(frozen=True, eq=False)
class Inputs:
    """`per_cell` is the hectares that a cell of each unit stands for. No station is on `closed`."""

    section: Priorities
    land: Land
    units: Units
    per_cell: Floats
    layers: dict[str, str]
    rasters: dict[str, xr.DataArray]
    closed: Any
    roads: gpd.GeoSeries | None


def check(plan: Plan) -> Inputs | None:
    section = plan.study.priorities
    if section is None:
        return None
    # The solver is slow to load, and most studies choose no land.
    from conservai_geo.pipeline.steps.priorities.units import empty_units, own_raster

    area, layers = plan.area, {}
    for key, reason in _unused(section):
        warn(f"[priorities] {key} has no effect, because {reason}.")
    with plan.checking():
        if section.cameras and not plan.study.species:
            raise InputError("[priorities] cameras: it needs species maps. Add [species].")
    with plan.checking():
        layers = features.stored_layers(plan, section)
        features.check_names(plan, section, [*layers, *section.rasters])
    rasters = {name: own_raster(path, "rasters", area) for name, path in section.rasters.items()}
    closed = shapely.Polygon()
    if section.unavailable:
        closed = shapes_on(section.unavailable, area.grid, {2}).union_all()
    roads = shapes_on(section.roads, area.grid, {0, 1, 2}).geometry if section.roads else None
    land = divide(area, section, closed)
    return Inputs(section, land, *empty_units(land, area, section), layers, rasters, closed, roads)


def _unused(section: Priorities) -> Iterator[tuple[str, str]]:
    given = section.model_fields_set
    if not section.cameras:
        for key in sorted(given & {"spacing", "roads", "reach"}):
            yield key, "no `cameras` are asked for"
    elif "reach" in given and not section.roads:
        yield "reach", "no `roads` are given"
    if section.budget is None and len(set(section.weights.values()) - {0, 1}):
        yield "weights: a weight's size", "every target is met when there is no `budget`"


def cost(plan: Plan, inputs: Inputs) -> Cost:
    section, count, grid = inputs.section, len(inputs.per_cell), plan.area.grid
    quick = (section.draws + _OTHER_BUDGETS) * _QUICK_SECONDS_PER_UNIT
    seconds = min(count * (_SECONDS_PER_UNIT + quick), 3 * section.time_limit)
    seconds += grid.width * grid.height * _SECONDS_PER_CELL
    if section.cameras:
        return Cost(seconds + _STATION_SECONDS, max(count * _BYTES_PER_UNIT, _STATION_BYTES))
    return Cost(seconds, count * _BYTES_PER_UNIT)


def run(run: Run, inputs: Inputs) -> None:
    from conservai_geo.pipeline.steps.priorities.sites import plan_sites
    from conservai_geo.pipeline.steps.priorities.stations import propose_stations

    used, left_out = features.gather(run, inputs.section, inputs.layers, inputs.rasters)
    record = plan_sites(run, inputs.land, inputs.units, inputs.per_cell, used) or {}
    record["left_out"] = [feature.label for feature in left_out]
    if inputs.section.cameras:
        record |= propose_stations(run, inputs.closed, inputs.roads)
    run.record(priorities=record)


STEP = Step(declared, check, run, cost, report, summary, publish, position=5)
