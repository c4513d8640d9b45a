"""The step that links each animal's core areas, and ranks the places where work would help."""

from __future__ import annotations

import math

import xarray as xr

from conservai_geo.connectivity.corridors.linking import network_estimate
from conservai_geo.errors import InputError
from conservai_geo.grid import cell_size
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Cost, Run, Step
from conservai_geo.pipeline.steps.corridors import outputs
from conservai_geo.pipeline.steps.corridors.animals import Animal, check_animal
from conservai_geo.pipeline.steps.corridors.networks import map_animal
from conservai_geo.pipeline.steps.corridors.report import report, summary
from conservai_geo.pipeline.steps.corridors.sharing import publish
from conservai_geo.progress import progress_bar

# Flow, and the ranking of sites, each take about as long as this many networks.
_FLOW, _SITES = 2, 5
# Derived cores are not counted until the run.
_USUAL_CORES = 200


def check(plan: Plan) -> list[Animal] | None:
    animals = []
    for name in plan.study.corridors:
        with plan.checking():
            animals.append(check_animal(plan, name))
    taken = {outputs.layer_name(x.name, kind).lower() for x in animals for kind in outputs.KINDS}
    for name in plan.study.features:
        if name.lower() in taken or (animals[1:] and name.lower() == outputs.AGREEMENT):
            raise InputError(
                f"[features.{name}]: a layer of [corridors] has that name. Try 'own_{name}'."
            )
    return animals or None


def cost(plan: Plan, animals: list[Animal]) -> Cost:
    periods, scenarios = len(plan.periods), len(plan.study.scenarios)
    each = [
        network_estimate(x.grid.shape.yx, _USUAL_CORES if x.drawn is None else len(x.drawn))
        for x in animals
    ]
    networks = periods * (1 + _FLOW) + scenarios + 2 * _SITES
    # Each layer is written twice: to the scratch folder, and to the result.
    layers = 2 * len(animals) * (len(outputs.KINDS) * periods + scenarios)
    return Cost(
        networks * sum(own.seconds for own in each),
        max(own.memory_bytes for own in each),
        4 * layers * math.prod(plan.area.grid.shape.yx),
    )


def run(run: Run, animals: list[Animal]) -> None:
    records, edited = {}, {name: xr.Dataset() for name in run.plan.study.scenarios}
    for animal in animals:
        parts = len(run.plan.periods) + len(edited) + 1
        with progress_bar(f"Corridors for {animal.name}", parts) as advance:
            records[animal.name], layers = map_animal(run, animal, advance)
        edited = {name: own.assign(layers[name]) for name, own in edited.items()}
    run.record(corridors=records)
    for name, own in edited.items():
        run.store("scenario", name, own, f"Corridors under {name}")
    for period, own in run.layers.items():
        run.add_layers(period, outputs.agreement(own, records))
    if len(animals) > 1:
        count = run.layers[run.plan.periods[-1].name][outputs.AGREEMENT].where(run.area.inside)
        cells = xr.Dataset({"any": count >= 1, "several": count >= 2}).sum().compute()
        hectares = cells * cell_size(run.area.grid) ** 2 / 1e4
        run.record(corridor_agreement={f"{x}_hectares": float(hectares[x]) for x in hectares})


STEP = Step(outputs.outputs, check, run, cost, report, summary, publish, position=25)
