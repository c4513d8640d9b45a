"""The step that maps species from surveys, sightings and tracks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.biodiversity.stations import pool_by_sensor
from conservai_geo.errors import InputError, note, warn
from conservai_geo.export.wording import named
from conservai_geo.files.rasters import read_raster
from conservai_geo.grid import BLOCK, cell_size, grid_of
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Cost, Run, Step
from conservai_geo.pipeline.steps import biodiversity
from conservai_geo.pipeline.steps.biodiversity.sources import known_surveys
from conservai_geo.pipeline.steps.species import curves
from conservai_geo.pipeline.steps.species.choice import choose, file_stem, read_labels
from conservai_geo.pipeline.steps.species.evidence import (
    ENOUGH,
    Evidence,
    Sightings,
    Stations,
    Tracks,
)
from conservai_geo.pipeline.steps.species.outputs import outputs
from conservai_geo.pipeline.steps.species.report import report, summary
from conservai_geo.resources import core_count
from conservai_geo.store.geotiff import open_layers, write_scratch
from conservai_geo.store.manifest import Record
from conservai_geo.surveys import Survey
from conservai_geo.surveys.names import species_key

if TYPE_CHECKING:
    from conservai_geo.species import SpeciesModel

_NO_LABELS = {"common_name": "", "status": ""}
_SKILL_COLUMNS = [
    *("species", "common_name", "status", "evidence", "source", "detections", "animals", "auc"),
    *("auc_low", "chance", "auc_effort", "auc_density", "has_skill", "verdict", "layer"),
]
# Assumed of a source that has yet to run.
_USUAL_SPECIES = 15
_SECONDS_PER_LAYER, _SECONDS_PER_LAYER_CELL = 0.15, 1.5e-7
# Species are mapped this many at a time, which bounds the memory and the open files.
_SPECIES_AT_ONCE = 16


@dataclass(frozen=True)
class Inputs:
    """`chosen` is None while a plugin that may return a survey has yet to run."""

    files: list[Evidence]
    labels: dict[str, dict[str, str]]
    chosen: dict[Evidence, list[str]] | None


@dataclass(frozen=True)
class SpeciesMap:
    """One species' map. `layer` names it among the last period's layers.

    For another period or extent, give `model.map` the `evidence.covariates` of its features.
    """

    name: str
    layer: str
    has_skill: bool
    model: SpeciesModel
    evidence: Evidence


def check(plan: Plan) -> Inputs | None:
    study, section = plan.study, plan.study.species
    if section is None:
        return None
    if not (study.features or study.imagery):
        raise InputError("[species]: its maps need covariates. Add [features] or [imagery].")
    if not (study.biodiversity or section.records or section.tracks):
        raise InputError(
            "[species]: it needs `records`, `tracks`, or a survey under [[biodiversity.sources]]."
        )
    grid = plan.area.grid
    paths = (Sightings, section.records), (Tracks, section.tracks)
    files: list[Evidence] = [kind(path, grid) for kind, path in paths if path]
    labels = read_labels(section.table) if section.table else {}
    if len(plan.periods) > 1:
        note(f"Species maps use the features and surveys of {plan.periods[-1].name} alone.")
    surveys: list[Survey] = []
    if study.biodiversity:
        sources = plan.inputs.get(biodiversity.STEP, [])
        known = known_surveys(sources, plan.periods)
        if known is None or len(sources) < len(study.biodiversity.sources):
            return Inputs(files, labels, None)
        surveys = known[plan.periods[-1].name]
    chosen = choose([*_stations(surveys, grid), *files], section.names)
    if labels and not any(species_key(x) in labels for own in chosen.values() for x in own):
        warn("[species] table: it lists none of the species that are mapped. Check its spelling.")
    return Inputs(files, labels, chosen)


def cost(plan: Plan, inputs: Inputs) -> Cost:
    cells, cores = plan.area.grid.width * plan.area.grid.height, min(core_count(), 4)
    work = [(own.seconds, own.step, len(names)) for own, names in (inputs.chosen or {}).items()]
    if inputs.chosen is None:
        work = [(own.seconds, own.step, int((own.found >= ENOUGH).sum())) for own in inputs.files]
        work.append(
            (Stations.seconds, max(1, int(100 / cell_size(plan.area.grid))), _USUAL_SPECIES)
        )
    layers = sum(2 * count + 1 for _, _, count in work)
    models = sum(n * (fit + cells / step**2 * each / cores) for (fit, each), step, n in work)
    return Cost(
        seconds=models + layers * (_SECONDS_PER_LAYER + cells * _SECONDS_PER_LAYER_CELL / cores),
        memory_bytes=min(cells, BLOCK**2 * core_count())
        * 4
        * min(layers, 2 * _SPECIES_AT_ONCE)
        * 3,
        # The result, the layers before compression, and the predictions that they are made from.
        disk_bytes=cells * 4 * (1.7 * layers + sum(2 * n / step**2 for _, step, n in work)),
    )


def run(run: Run, inputs: Inputs) -> dict[str, SpeciesMap]:
    """Return each map under its `species_key`.

    What `check` could not know, such as a feature that is the same at every station, costs the
    study those maps with a warning, and does not stop it.
    """
    period, chosen = run.plan.periods[-1].name, inputs.chosen
    run.record(species_maps=[])
    if chosen is None:
        wildlife, section = run.found_by(biodiversity.STEP), run.plan.study.species
        assert wildlife and section
        surveys = [item for item in wildlife.evidence[period] if isinstance(item, Survey)]
        try:
            chosen = choose([*_stations(surveys, run.area.grid), *inputs.files], section.names)
        except InputError as error:
            warn(f"No species is mapped. {error}")
            return {}
    terms = [name for name in run.terms if name not in ("biodiversity", "connectivity")]
    features = run.layers[period][[*terms, *run.manifest.get("covariates", ())]]
    maps = {}
    for evidence, names in chosen.items():
        for own in _map_species(run, evidence, names, features, inputs.labels):
            maps[species_key(own.name)] = own
        if isinstance(evidence, Stations):
            sensor = evidence.survey.sensor
            run.add_rows("species_activity", curves.activity(evidence.survey), sensor=sensor)
            run.add_rows(
                "species_accumulation", curves.accumulation(evidence.counts), sensor=sensor
            )
    return maps


def _stations(surveys: Sequence[Survey], grid: GeoBox) -> list[Stations]:
    return [Stations(survey, grid) for survey in pool_by_sensor(surveys).values()]


def _map_species(
    run: Run, evidence: Evidence, names: list[str], features: xr.Dataset, labels: Record
) -> Iterator[SpeciesMap]:
    """Fit and test one model, and add its layers, rows and record to the run."""
    lazy = evidence.covariates(features)
    files = write_scratch(lazy, run.scratch, f"Covariates for {evidence.name}")
    covariates = open_layers(files, grid_of(lazy))
    evidence = evidence.where_known(covariates)
    found = evidence.found
    if lost := [name for name in names if not found.get(name)]:
        warn(f"Not mapped, as they were found only where a feature has no data: {named(lost)}.")
    if not (names := [name for name in names if name not in lost]):
        return
    try:
        model = evidence.fit(covariates, names, run.plan.study.seed)
        skill = model.cross_validate()
    except InputError as error:
        warn(f"No species is mapped from {evidence.name}. {error}")
        return
    names = [name for name in names if name in model.species]
    models = run.manifest["species_maps"]
    record = _record(evidence, skill.loc[names], labels, models)
    record["radii_m"] = list(getattr(model, "radii", evidence.radii))
    run.record(species_maps=[*models, record])
    for start in range(0, len(names), _SPECIES_AT_ONCE):
        batch = names[start : start + _SPECIES_AT_ONCE]
        _add_layers(run, model.map_with_uncertainty(covariates, species=batch), record)

    about = pd.DataFrame(record["species"]).T.assign(evidence=evidence.kind, source=evidence.name)
    rows = skill.loc[names].assign(**about).rename_axis("species").reset_index()
    rows = rows.assign(detections=rows.get("detections", found[names].to_numpy()))
    run.add_rows("species_skill", rows.reindex(columns=_SKILL_COLUMNS))
    run.add_rows("species_responses", curves.responses(model, list(map(str, features)), names))
    for name, own in record["species"].items():
        run.add_rows("species_detections", evidence.detections(name), species=name)
        yield SpeciesMap(name, own["layer"], own["verdict"] == "skill", model, evidence)


def _record(
    evidence: Evidence, skill: pd.DataFrame, labels: Record, earlier: list[Record]
) -> Record:
    """Describe a model for the manifest. No feature's name has brackets, so its layers' do."""
    stems = [own["layer"].removesuffix(" (map)") for x in earlier for own in x["species"].values()]
    species = {}
    for name, row in skill.iterrows():
        stems.append(file_stem(name, stems))
        species[name] = {
            **labels.get(species_key(name), _NO_LABELS),
            "layer": f"{stems[-1]} (map)",
            "sd": f"{stems[-1]} (SD)",
            "verdict": _verdict(row, evidence),
        }
    found = evidence.found
    rare = found.index[found.between(1, ENOUGH - 1)]
    return {
        "kind": evidence.kind,
        "source": evidence.name,
        "places": len(evidence.rows),
        "random_background": getattr(evidence, "random_background", False),
        "resolution_m": evidence.step * evidence.cell_metres,
        "extrapolation": f"Species model {len(earlier) + 1} (extrapolation)",
        "species": species,
        "too_rare": [name for name in rare if name not in species],
    }


def _verdict(skill: Any, evidence: Evidence) -> str:
    if skill["has_skill"]:
        return "skill"
    found = skill.get("detections", ENOUGH)
    missed = len(evidence.rows) - found if isinstance(evidence, Stations) else ENOUGH
    return "untested" if min(found, missed) < ENOUGH or pd.isna(skill["auc"]) else "no skill"


def _add_layers(run: Run, maps: xr.Dataset, record: Record) -> None:
    """Predict once, in the model's own cells, and then resample to the study's."""
    layers = {record["extrapolation"]: maps["extrapolation"]}
    for name in maps["species"].values:
        one, own = maps.sel(species=name, drop=True), record["species"][name]
        layers |= {own["layer"]: one["prediction"], own["sd"]: one["sd"]}
    files = write_scratch(xr.Dataset(layers), run.scratch, f"Mapping species of {record['source']}")
    resampled = {
        name: read_raster(path, run.area.grid, smooth=name != record["extrapolation"])
        for name, path in files.items()
    }
    run.add_layers(run.plan.periods[-1].name, resampled)


STEP = Step(outputs, check, run, cost, report, summary, position=65)
