"""The step that computes C."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr

from conservai_geo.errors import warn
from conservai_geo.grid import cell_size
from conservai_geo.habitat.index import Term
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Cost, Outputs, Run, Step
from conservai_geo.pipeline.steps.connectivity.circuit import (
    Circuit,
    Connection,
    circuit_cells,
    connect,
    plan_circuit,
)
from conservai_geo.pipeline.steps.connectivity.from_species import mapping_seconds, species_map
from conservai_geo.pipeline.steps.connectivity.report import lacks_skill, report
from conservai_geo.pipeline.steps.connectivity.resistance import Surface
from conservai_geo.pipeline.steps.connectivity.sharing import publish, sharing_of_c
from conservai_geo.store.declarations import LayerSpec, Mark, Ramp, TableSpec
from conservai_geo.store.manifest import Manifest, Record
from conservai_geo.study.model import feature_names

_DEFAULT_WEIGHT = 2.5
_SHARE = "share of the resistance between cores"

_layer = partial(LayerSpec, group="Connectivity", overlays=("cores", "pinch_points"))
_LAYERS = (
    _layer(
        "connectivity",
        "Connectivity",
        "0 to 1",
        Ramp("connectivity", 0, 1, "0 is cut off, 1 is fully connected"),
        overview=2,
        precision="six decimals",
    ),
    _layer(
        "current",
        "Flow of movement (current)",
        "amperes",
        Ramp("current", caption="darker carries more movement", above=True),
        quantity="Current",
        precision="four digits",
    ),
    _layer(
        "restoration", "Gain from restoration", _SHARE, Ramp("current", caption=_SHARE, above=True)
    ),
    _layer(
        "resistance",
        "Resistance to movement",
        "relative to ideal habitat",
        Ramp("resistance", caption="1 is the easiest ground", steps="powers"),
        quantity="Resistance",
    ),
)
_CORE = Mark("Core areas", "#3d4548", 0.6, halo=True)
_PINCH = {
    "top": Mark("Top ten pinch points", "#e0218a", 1.5, halo=True),
    "rest": Mark("Other pinch points", "#6b7378", 0.5),
}
_CORES = TableSpec(
    "cores", "Core areas", {"": _CORE}, label="core", popup=("core",), sharing="copy"
)
_TABLES = (
    TableSpec("pinch_points", "Pinch points", _PINCH, rank="rank", label="rank", popup=("rank",)),
    TableSpec("core_resistances", "Core resistances"),
)


@dataclass(frozen=True)
class Solved:
    circuit: Circuit
    by_period: dict[str, Connection]


def layers(manifest: Manifest) -> Iterator[LayerSpec]:
    """Declare the layers. A barrier has no finite resistance, so that map has no value there."""
    record = manifest["connectivity"] or {}
    missing = record.get("without_resistance", LayerSpec.missing)
    caution = "From a map with no skill" if lacks_skill(record) else ""
    for spec in _LAYERS:
        spec = replace(spec, sharing=sharing_of_c(manifest), caution=caution)
        # Each core is one node, and all of its cells hold the whole of its current.
        if spec.name == "current" and record.get("method") == "core areas":
            spec = replace(spec, hidden_under="cores", missing="Core area or no data")
        yield replace(spec, missing=missing) if spec.name == "resistance" else spec


def outputs(manifest: Manifest) -> Outputs:
    yield from layers(manifest)
    yield _CORES
    yield from (replace(spec, sharing=sharing_of_c(manifest)) for spec in _TABLES)


def margin(plan: Plan) -> int:
    section, grid = plan.study.connectivity, plan.area.grid
    if section is None or section.from_ is None:
        return 0
    resolution, radius = circuit_cells(section, grid)
    return math.ceil(radius * resolution / cell_size(grid) - 1e-6)


def check(plan: Plan) -> Circuit | None:
    if plan.study.connectivity is None:
        return None
    ends = plan.study.ranges.get("connectivity", (0.0, 1.0))
    plan.terms["connectivity"] = Term(_DEFAULT_WEIGHT, *ends, "Connectivity", "0 to 1")
    section = plan.study.connectivity
    circuit = plan_circuit(section, plan)
    for period in plan.periods:
        gap = circuit.surface.gaps.get(circuit.period_for(period, plan).name)
        if gap and gap.share:
            plan.gaps[period.name]["connectivity"] = gap
    return circuit


def cost(plan: Plan, circuit: Circuit) -> Cost:
    periods = 1 if circuit.section.keep_first else len(plan.periods)
    # The features reach into the margin too, and the cache holds imagery a second time.
    margin_cells = math.prod(plan.padded.shape.yx) - math.prod(plan.area.grid.shape.yx)
    copies = len(plan.periods) * len(feature_names(plan.study)) * (2 if plan.study.imagery else 1)
    solves = solving(plan, circuit, periods, len(plan.study.scenarios))
    return replace(solves, disk_bytes=solves.disk_bytes + 4 * margin_cells * copies)


def solving(plan: Plan, circuit: Circuit, maps: int, scenarios: int = 0) -> Cost:
    """Cost the solves for some maps of resistance, and for scenarios that edit them."""
    runs = maps + scenarios
    # Each solve leaves five layers on the circuit's grid. The cache holds the windows' three maps
    # on patches that overlap up to ninefold, or else the solution for ideal ground.
    layers = runs * (5 + 3 * 6) if circuit.cores is None else runs * 5 + 4
    # With cores, only the first solve includes that of the ideal ground.
    solves = runs if circuit.cores is None else (runs + 1) / 2
    # A circuit that is solved from disk also leaves three maps of doubles in the cache.
    layers += runs * 6 if circuit.estimate.disk_bytes else 0
    disk = 4 * layers * circuit.grid.width * circuit.grid.height + circuit.estimate.disk_bytes
    mapping = maps * mapping_seconds(plan, circuit.surface.species)
    return Cost(circuit.estimate.seconds * solves + mapping, circuit.estimate.memory_bytes, disk)


def run(run: Run, circuit: Circuit) -> Solved:
    solved, connection = {}, None
    for period in run.plan.periods:
        if connection is None or not circuit.section.keep_first:
            landscape = circuit.surface.landscape(run, period)
            connection = connect(circuit, landscape, period.name, run.scratch, run.cache)
        solved[period.name] = connection
        run.add_layers(period.name, connection.layers)
        for name, table in connection.tables.items():
            run.add_rows(name, table, period=period.name, scenario="")
    run.add_rows("cores", circuit.cores)
    record = circuit.record()
    if circuit.cores is not None:
        record["pinch_points_found"] = {
            name: own.pinch_points_found for name, own in solved.items()
        }
    if circuit.surface.species is not None:
        record["species"] = _species_record(run, circuit.surface)
    may_be_infinite = circuit.section.table or circuit.section.barriers
    if may_be_infinite and (missing := _without_resistance(solved, run.area.inside)):
        record["without_resistance"] = missing
    run.record(connectivity=record)
    return Solved(circuit, solved)


def _species_record(run: Run, surface: Surface) -> Record:
    mapped = species_map(run, surface.place, str(surface.species))
    learn = run.plan.study.learn
    if learn and not learn.saved and not learn.sites and mapped.evidence.kind == "survey":
        warn(
            f"[learn]: C comes from the map of {mapped.name}, which was fitted at every station, "
            "including those that are left out to test the weights. Their skill is overstated."
        )
    return {"name": mapped.name, "evidence": mapped.evidence.kind, "has_skill": mapped.has_skill}


def _without_resistance(solved: dict[str, Connection], inside: xr.DataArray) -> str:
    """Say what the cells without a finite resistance are, if any is a barrier."""
    resistance = xr.concat([own.layers["resistance"] for own in solved.values()], "period")
    kinds = xr.Dataset({"barrier": resistance == np.inf, "unknown": resistance.isnull()})
    found = (kinds & inside).any().compute()
    if not found["barrier"]:
        return ""
    return "Barrier or no data" if found["unknown"] else "Barrier"


STEP = Step(
    outputs,
    check,
    run,
    cost,
    report,
    publish=publish,
    shared_entries=("connectivity",),
    position=40,
    margin=margin,
)
