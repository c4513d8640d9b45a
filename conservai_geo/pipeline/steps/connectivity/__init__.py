"""The step that computes C."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr

from conservai_geo.grid import cell_size
from conservai_geo.habitat.index import Term
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Cost, Run, Step
from conservai_geo.pipeline.steps import features
from conservai_geo.pipeline.steps.connectivity.circuit import (
    Circuit,
    Connection,
    check_resistance,
    circuit_cells,
    connect,
    plan_circuit,
    read_landscape,
)
from conservai_geo.pipeline.steps.connectivity.report import report
from conservai_geo.store.declarations import LayerSpec, Mark, Ramp, TableSpec
from conservai_geo.store.manifest import Manifest
from conservai_geo.study.model import feature_names, file_for

_DEFAULT_WEIGHT = 2.5
_SHARE = "share of the resistance between cores"

_layer = partial(
    LayerSpec, group="Connectivity", overlays=("cores", "pinch_points"), sharing="copy"
)
_LAYERS = (
    _layer(
        "connectivity",
        "Connectivity",
        "0 to 1",
        Ramp("connectivity", 0, 1, "0 is cut off, 1 is fully connected"),
        overview=2,
    ),
    _layer(
        "current",
        "Flow of movement (current)",
        "amperes",
        Ramp("current", caption="amperes", above=True),
        quantity="Current",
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
_CORE = Mark("Core areas", "#000000", 1.3, halo=True)
_PINCH = Mark("Pinch points", "#e0218a", 1.3, halo=True)
_TABLES = (
    TableSpec("cores", "Core areas", {"": _CORE}, label="core", popup=("core",), sharing="copy"),
    TableSpec(
        "pinch_points", "Pinch points", {"": _PINCH}, label="rank", popup=("rank",), sharing="copy"
    ),
    TableSpec("core_resistances", "Core resistances", sharing="copy"),
)


@dataclass(frozen=True)
class Solved:
    circuit: Circuit
    by_period: dict[str, Connection]


def layers(manifest: Manifest) -> Iterator[LayerSpec]:
    """Declare the layers. A barrier has no finite resistance, so that map has no value there."""
    missing = (manifest["connectivity"] or {}).get("without_resistance", LayerSpec.missing)
    for spec in _LAYERS:
        yield replace(spec, missing=missing) if spec.name == "resistance" else spec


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
    circuit, files = plan_circuit(section, plan.area), section.resistance or {}
    gaps = {x: check_resistance(circuit, x, plan.area) for x in dict.fromkeys(files.values())}
    for period in plan.periods:
        used = plan.periods[0] if section.keep_first else period
        gap = gaps[file_for(files, used)] if files else plan.gaps[used.name].get(str(section.from_))
        if gap and gap.share:
            plan.gaps[period.name]["connectivity"] = gap
    return circuit


def cost(plan: Plan, circuit: Circuit) -> Cost:
    runs = (1 if circuit.section.keep_first else len(plan.periods)) + len(plan.study.scenarios)
    # Each solve leaves five layers on the circuit's grid. The cache holds the windows' three maps
    # on patches that overlap up to ninefold, or else the solution for ideal ground.
    layers = runs * (5 + 3 * 6) if circuit.cores is None else runs * 5 + 4
    # With cores, only the first solve includes that of the ideal ground.
    solves = runs if circuit.cores is None else (runs + 1) / 2
    disk = 4 * layers * circuit.grid.width * circuit.grid.height
    # The features reach into the margin too, and the cache holds imagery a second time.
    margin_cells = math.prod(plan.padded.shape.yx) - math.prod(plan.area.grid.shape.yx)
    copies = len(plan.periods) * len(feature_names(plan.study)) * (2 if plan.study.imagery else 1)
    disk += 4 * margin_cells * copies
    return Cost(circuit.estimate.seconds * solves, circuit.estimate.memory_bytes, disk)


def run(run: Run, circuit: Circuit) -> Solved:
    files, solved, connection = run.found[features.STEP], {}, None
    for period in run.plan.periods:
        if connection is None or not circuit.section.keep_first:
            landscape = read_landscape(circuit, period, files[period.name], run.terms)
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
    # Only a class table can make a barrier.
    if circuit.section.table and (missing := _without_resistance(solved, run.area.inside)):
        record["without_resistance"] = missing
    run.record(connectivity=record)
    return Solved(circuit, solved)


def _without_resistance(solved: dict[str, Connection], inside: xr.DataArray) -> str:
    """Say what the cells without a finite resistance are, if any is a barrier."""
    resistance = xr.concat([own.layers["resistance"] for own in solved.values()], "period")
    kinds = xr.Dataset({"barrier": resistance == np.inf, "unknown": resistance.isnull()})
    found = (kinds & inside).any().compute()
    if not found["barrier"]:
        return ""
    return "Barrier or no data" if found["unknown"] else "Barrier"


STEP = Step(
    lambda manifest: (*layers(manifest), *_TABLES),
    check,
    run,
    cost,
    report,
    shared_entries=("connectivity",),
    position=40,
    margin=margin,
)
