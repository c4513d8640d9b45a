"""The step that tests H and C on the steps of tracked animals, beside two controls."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import xarray as xr

from conservai_geo import species as library
from conservai_geo.errors import note
from conservai_geo.files.rasters import regrid
from conservai_geo.habitat.index import habitat_index
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Cost, Run, Step
from conservai_geo.pipeline.steps import connectivity, species
from conservai_geo.pipeline.steps.connectivity.circuit import Circuit, Connection, connect
from conservai_geo.pipeline.steps.tracks.report import BLURRED, MAP, TABLE, report
from conservai_geo.store.declarations import TableSpec
from conservai_geo.store.manifest import Manifest
from conservai_geo.surveys.scientific_names import find_species

if TYPE_CHECKING:
    from conservai_geo.species import TracksModel


@dataclass(frozen=True)
class Inputs:
    solves: int  # of the circuit, at most


def check(plan: Plan) -> Inputs | None:
    inputs, circuit = plan.inputs.get(species.STEP), plan.inputs.get(connectivity.STEP)
    tracks = next((own for own in inputs.files if own.kind == "tracks"), None) if inputs else None
    if tracks is None:
        return None
    from conservai_geo.species.validation import FOLDS

    is_tracked = circuit is not None and circuit.surface.species in tracks.found
    return Inputs(min(FOLDS, tracks.rows["animal"].nunique()) if is_tracked else 0)


def cost(plan: Plan, inputs: Inputs) -> Cost:
    if not inputs.solves:
        return Cost()
    return connectivity.solving(plan, plan.inputs[connectivity.STEP], inputs.solves)


def run(run: Run, inputs: Inputs) -> None:
    # SciPy's statistics are slow to load, and most studies have no tracks.
    from conservai_geo.species.tracks.ranking import against_control

    maps = (run.found_by(species.STEP) or {}).values()
    tracked = {own.name: own.model for own in maps if isinstance(own.model, library.TracksModel)}
    if not tracked:
        return
    model = next(iter(tracked.values()))
    if not model.animals["species"].duplicated().any():
        note("H and C are not tested on the tracks: that needs two animals of one species.")
        return
    solved = run.found_by(connectivity.STEP)
    if solved and find_species(solved.circuit.surface.species or "", tracked):
        layers = partial(_layers_of_fold, run, solved.circuit)
        animals = model.rank_layers(layers, by_animal=True, density=True)
    else:
        connection = solved.by_period[run.plan.periods[-1].name] if solved else None
        animals = model.rank_layers(_layers(run, connection), by_animal=True, density=True)
    table = against_control(animals, BLURRED).dropna(subset="auc")
    if untested := [name for name in tracked if name not in set(table["species"])]:
        note(
            f"H and C are not tested on {', '.join(untested)}: that needs two animals with steps "
            "where H has a value."
        )
    run.add_rows(TABLE, table)
    by_species = table.set_index("layer").groupby("species", sort=False)["auc"]
    run.record(tracks_auc={name: own.to_dict() for name, own in by_species})


def _layers_of_fold(run: Run, circuit: Circuit, model: TracksModel) -> xr.Dataset:
    """Solve again from a map that has not seen the animals that will test it."""
    period = circuit.period_for(run.plan.periods[-1], run.plan)
    landscape = circuit.surface.landscape(run, period, model)
    return _layers(run, connect(circuit, landscape, "animals left out", run.scratch, run.cache))


def _layers(run: Run, connection: Connection | None) -> xr.Dataset:
    from conservai_geo.species.tracks.ranking import blurred

    last = run.layers[run.plan.periods[-1].name]
    if connection is None:
        return xr.Dataset({"H": last["habitat"], BLURRED: blurred(last["habitat"])})
    c, land = connection.layers["connectivity"], connection.landscape
    habitat = land["source"].where(land["resistance"].notnull())
    return xr.Dataset(
        {
            "H": habitat_index(last.assign(connectivity=c), run.terms).where(run.area.inside),
            "C": c,
            MAP: regrid(habitat, run.area.grid),
            BLURRED: regrid(blurred(habitat), run.area.grid),
        }
    )


def summary(manifest: Manifest) -> Iterator[str]:
    for name, scores in manifest.get("tracks_auc", {}).items():
        listed = ", ".join(f"{layer} {auc:.3f}" for layer, auc in scores.items())
        yield f"Steps of {name} left out (AUC, chance 0.5): {listed}"


STEP = Step(
    lambda manifest: [TableSpec(TABLE, "Skill on tracked animals")],
    check,
    run,
    cost,
    report,
    summary,
    position=45,
)
