"""The step that runs the plugins, and maps B from what they return."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import xarray as xr

from conservai_geo.biodiversity import Biodiversity
from conservai_geo.biodiversity.combining import map_biodiversity
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.stations import SURROUNDINGS_M, stations_for_b
from conservai_geo.colours import INK, NO_CHANGE
from conservai_geo.errors import InputError, warn
from conservai_geo.export.wording import capital, plain_units
from conservai_geo.grid import cell_size, grid_of
from conservai_geo.habitat.index import Term, scores
from conservai_geo.habitat.learning.targets import without_species
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Cost, Outputs, Run, Step
from conservai_geo.pipeline.steps.biodiversity.report import report
from conservai_geo.pipeline.steps.biodiversity.sharing import publish
from conservai_geo.pipeline.steps.biodiversity.skill import summary
from conservai_geo.pipeline.steps.biodiversity.sources import (
    Source,
    known_surveys,
    prepare_source,
    run_sources,
)
from conservai_geo.pipeline.steps.biodiversity.surfaces import (
    species_by_period,
    station_points,
    surface_layers,
)
from conservai_geo.plugin.evidence import Evidence
from conservai_geo.resources import core_count
from conservai_geo.store.declarations import Classes, LayerSpec, Mark, Ramp, TableSpec
from conservai_geo.store.geotiff import open_layers, write_scratch
from conservai_geo.store.manifest import Manifest, Record, as_json

_DEFAULT_WEIGHT = 2.5
# Roughly, for the species models: the seconds to fit and test them, and those to predict a cell.
_FIT_SECONDS, _CELL_SECONDS = 3, 1e-5
_layer = partial(LayerSpec, group="Biodiversity", sharing="rebuild")
_STATIONS = TableSpec(
    "stations",
    "Stations",
    {
        "true": Mark("Stations", INK, 4.6, dot_fill="#ffffff"),
        "false": Mark("Stations not used for B", INK, 3.4, dot_fill="#8a8a8a"),
    },
    by="used",
    popup=("station", "sensor", "trap_nights", "events", "richness", "shannon_chao", "flags"),
)


@dataclass(frozen=True)
class Wildlife:
    evidence: dict[str, list[Evidence]]  # by period, with every species
    biodiversity: Biodiversity


def outputs(manifest: Manifest) -> Outputs:
    yield from (_STATIONS, TableSpec("species", "Species", sharing="rebuild"))
    if "biodiversity" not in manifest["terms"]:
        return
    b, layer = Term(**manifest["terms"]["biodiversity"]), partial(_layer, overlays=("stations",))
    labels = "Within reach of the data", "Extrapolated"
    yield layer(
        "biodiversity_extrapolation",
        "Where B is extrapolated",
        "1 or 0",
        Classes((0, 1), (NO_CHANGE, "#e39a45"), labels),
        quantity="Where B extrapolates",
    )
    ramp = Ramp("uncertainty", 0, abs(b.high - b.low) / 3, plain_units(b.units), above=True)
    yield layer("biodiversity_sd", "Uncertainty of B", b.units, ramp, quantity=f"{b.quantity}, SD")
    caption = "higher is more diverse" if b.units == "nats" else b.units
    ramp = Ramp("biodiversity", b.low, b.high, caption, above=b.units != "0 to 1")
    yield layer("biodiversity", capital(b.quantity), b.units, ramp, quantity=b.quantity, overview=3)
    for period, records in manifest["surfaces"].items():
        for record in records:
            yield from _surfaces(period, record)


def _surfaces(period: str, record: Record) -> Iterator[LayerSpec]:
    units = record.get("units", "animals per km²")
    ramp = Ramp("biodiversity", caption=units, above=True)
    if record["kind"] == "indicator":
        named, (low, high) = {record["layer"]: record["quantity"]}, record["range"]
        ramp = replace(ramp, light=low, dark=high, below=low != 0)
    else:
        named = {name: f"Density of {species}" for species, name in record["layers"].items()}
    spread = Ramp("uncertainty", caption=units, above=True)
    for name, quantity in named.items():
        for own, words, style in (name, quantity, ramp), (f"{name}_sd", f"{quantity}, SD", spread):
            yield _layer(own, capital(words), units, style, member=period, quantity=words)


def check(plan: Plan) -> list[Source] | None:
    study, sources = plan.study, []
    if study.biodiversity is None:
        return None
    plan.terms["biodiversity"] = Term(_DEFAULT_WEIGHT, 0, 1)  # its scale depends on the evidence
    for number, section in enumerate(study.biodiversity.sources):
        with plan.checking():
            sources.append(prepare_source(number + 1, section, study._folder, plan.periods))
    # A plugin's own view of its options hides those that it declares secret.
    plan.settings["biodiversity"]["sources"] = [
        {
            "plugin": x.plugin.name,
            "dates": x.dates,
            **x.options.model_dump(by_alias=True, exclude_none=True),
        }
        for x in sources
    ]
    for name in study.features:
        if re.fullmatch(r"surface_\d+(_sd)?", name.lower()):
            raise InputError(
                f"[features.{name}]: a plugin's layer has that name. Try 'own_{name}'."
            )
    if len(sources) == len(study.biodiversity.sources):
        _check_surveys(plan, sources)
    return sources


def _check_surveys(plan: Plan, sources: list[Source]) -> None:
    """Refuse surveys that B could not use. Beside sources that have yet to run, only warn."""
    known = [source for source in sources if source.survey is not None]
    surveys: Mapping[str, Any] | None = known_surveys(known, plan.periods)
    if surveys and len(known) == len(sources):
        for_b: Mapping[str, Any] = _without_focal_species(plan, surveys)
        stations_for_b(for_b, Ground.of(plan.area.grid))
    elif surveys and plan.cache is None:  # in a run, the other sources will settle it
        try:
            stations_for_b(surveys, Ground.of(plan.area.grid))
        except InputError as error:
            warn(f"A run will stop, unless the other sources add camera records. {error}")


def cost(plan: Plan, sources: list[Source]) -> Cost:
    section, grid = plan.study.biodiversity, plan.area.grid
    if not section or section.method == "kriging" or not any(x.survey for x in sources):
        return Cost()
    cells = grid.width * grid.height / max(1, int(SURROUNDINGS_M / cell_size(grid))) ** 2
    maps = len(plan.periods) if any(source.dates == "period" for source in sources) else 1
    return Cost(
        seconds=maps * (_FIT_SECONDS + cells * _CELL_SECONDS / min(core_count(), 4)),
        disk_bytes=maps * cells * 4 * 3 * (len(plan.terms) + len(plan.covariates)),
    )


def run(run: Run, sources: list[Source]) -> Wildlife:
    plan, grid, seed = run.plan, run.area.grid, run.plan.study.seed
    evidence = run_sources(sources, plan.periods, grid, run.layers, run.cache, seed)
    scaled = {period: scores(own, run.terms) for period, own in run.layers.items()}
    # In their own units, since a score is flat beyond its range.
    covariates = {
        period: own[[*scaled[period], *run.manifest.get("covariates", ())]]
        for period, own in run.layers.items()
    }
    assert plan.study.biodiversity
    for_b, method = _without_focal_species(plan, evidence), plan.study.biodiversity.method
    b = map_biodiversity(for_b, grid, scaled, covariates, method, seed, partial(_kept, run))
    ends = plan.study.ranges.get("biodiversity", (b.low, b.high))
    run.set_terms({"biodiversity": Term(_DEFAULT_WEIGHT, *ends, b.quantity, b.units)})
    for period, layers in b.layers.items():
        surfaces, records = surface_layers(evidence[period])
        run.add_layers(period, {**layers, **surfaces})
        run.manifest["surfaces"][period] = as_json(records)
    run.add_rows("stations", station_points(b.stations, grid))
    run.add_rows("species", species_by_period(evidence))
    if "method" in plan.study.biodiversity.model_fields_set and b.stations.empty:
        warn("[biodiversity] method has no effect, because no source is a survey of stations.")
    run.record(biodiversity=b.summary, plugins=[source.record() for source in sources])
    return Wildlife(evidence, b)


def _kept(run: Run, layers: xr.Dataset, doing: str) -> xr.Dataset:
    """Compute layers now. Left lazy, they would hold many blocks of the features in memory."""
    return open_layers(write_scratch(layers, run.scratch, doing), grid_of(layers))


def _without_focal_species(
    plan: Plan, evidence: Mapping[str, Sequence[Evidence]]
) -> Mapping[str, Sequence[Evidence]]:
    """Take the species that the weights predict out of B."""
    if plan.study.learn and plan.study.learn.species:
        return without_species(evidence, plan.study.learn.species)
    if plan.saved and plan.saved.target["kind"] == "species":
        with suppress(InputError):  # it need not live in the area that the weights are applied to
            return without_species(evidence, plan.saved.target["species"])
    return evidence


STEP = Step(
    outputs, check, run, cost, report, summary, publish, shared_entries=("plugins",), position=60
)
