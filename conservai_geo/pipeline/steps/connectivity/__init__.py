"""The step that computes C."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

from conservai_geo.connectivity import cores_estimate, window_estimate
from conservai_geo.grid import cell_size
from conservai_geo.habitat.index import Term
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Cost, Run, Step
from conservai_geo.pipeline.steps import features
from conservai_geo.pipeline.steps.connectivity.circuit import (
    Circuit,
    Connection,
    circuit_cells,
    connect,
    plan_circuit,
    read_landscape,
)
from conservai_geo.pipeline.steps.connectivity.report import report
from conservai_geo.store.declarations import LayerSpec, Mark, Ramp, TableSpec

_DEFAULT_WEIGHT = 2.5
_SHARE = "share of the resistance between cores"

OVERLAYS = "cores", "pinch_points"
_layer = partial(LayerSpec, group="Connectivity", overlays=OVERLAYS, sharing="copy")
LAYERS = (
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
    return plan_circuit(plan.study.connectivity, plan.area.grid)


def cost(plan: Plan, circuit: Circuit) -> Cost:
    shape = circuit.grid.shape.yx
    solve = (
        window_estimate(shape, circuit.radius, circuit.section.block)
        if circuit.cores is None
        else cores_estimate(shape, len(circuit.cores))
    )
    runs = (1 if circuit.section.keep_first else len(plan.periods)) + len(plan.study.scenarios)
    return Cost(solve.seconds * runs, solve.memory_bytes)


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
    run.record(connectivity=circuit.record())
    return Solved(circuit, solved)


STEP = Step(
    lambda manifest: (*LAYERS, *_TABLES),
    check,
    run,
    cost,
    report,
    shared_entries=("connectivity",),
    position=40,
    margin=margin,
)
