"""The features that a plan is for, with their targets and weights."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import xarray as xr

from conservai_geo.errors import InputError, note, suggest, warn
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Run
from conservai_geo.pipeline.steps import species
from conservai_geo.pipeline.steps.corridors.outputs import AGREEMENT, CORE, layer_name
from conservai_geo.store.manifest import Manifest
from conservai_geo.study.priorities import OTHERS, Priorities
from conservai_geo.surveys import find_species

_LETTERS = {"H": "habitat", "B": "biodiversity", "C": "connectivity"}


@dataclass(frozen=True, eq=False)
class Feature:
    """`kind` is "species", "layer" or "raster". `label` is its name in the report.

    `stored` is its layer's name in the result, if it has one.
    """

    name: str
    label: str
    kind: str
    layer: xr.DataArray
    sd: xr.DataArray | None = None
    has_skill: bool = True
    stored: str = ""
    target: float = 0
    weight: float = 1


def stored_layers(plan: Plan, section: Priorities) -> dict[str, str]:
    """Find each layer that the section names. With nothing else to plan for, that is H."""
    names = section.layers
    if not (names or section.rasters or plan.study.species):
        note("Priorities are chosen for H, because the study has no [species] section.")
        names = ("H",)
    stored = [x.name for x in plan.outputs.layers if x.scope == "period" and not x.is_picture]
    animals = {name: layer_name(name, "corridors") for name in plan.study.corridors}
    stored += [*animals.values(), *([AGREEMENT] if len(animals) > 1 else [])]
    known = _LETTERS | {name: name for name in stored} | animals
    known = {name: layer for name, layer in known.items() if layer in stored}
    by_key = {name.casefold(): layer for name, layer in known.items()}
    for name in names:
        if name.casefold() not in by_key:
            hint = suggest(name, known)
            raise InputError(f"[priorities] layers: the study has no layer {name!r}. {hint}")
    return {name: by_key[name.casefold()] for name in names}


def check_names(plan: Plan, section: Priorities, others: Sequence[str]) -> None:
    """Refuse a name that two features share, and a target or a weight for no feature."""
    inputs = plan.inputs.get(species.STEP)
    mapped = [name for own in ((inputs and inputs.chosen) or {}).values() for name in own]
    names = [*mapped, *others]
    if repeated := [name for name in others if names.count(name) > 1]:
        hint = "Rename one."
        if repeated[0] in plan.study.corridors:
            hint = f"Under `layers`, call the corridors {layer_name(repeated[0], 'corridors')!r}."
        raise InputError(f"[priorities]: two features are named {repeated[0]!r}. {hint}")
    are_known = plan.study.species is None or (inputs and inputs.chosen is not None)
    if are_known and (problems := list(_unknown(section, names))):
        raise InputError("\n".join(problems))


def gather(
    run: Run,
    section: Priorities,
    layers: Mapping[str, str],
    rasters: Mapping[str, xr.DataArray],
) -> tuple[list[Feature], list[Feature]]:
    """Return the features of the plan, and the species that it leaves out for lack of skill."""
    features = [
        *species_maps(run),
        *_layers(run, layers),
        *(Feature(name, name, "raster", layer) for name, layer in rasters.items()),
    ]
    names = [feature.name for feature in features]
    for problem in _unknown(section, names):
        warn(problem)
    targets, weights = (
        {_match(key, names): value for key, value in table.items()}
        for table in (section.targets, section.weights)
    )
    others = section.targets[OTHERS]
    features = [
        replace(x, target=targets.get(x.name, others), weight=weights.get(x.name, 1))
        for x in features
    ]
    features = [x for x in features if x.target and x.weight]
    asked_for = {*targets, *weights, *layers}
    kept = [x for x in features if x.has_skill or x.name in asked_for] or features
    return kept, [x for x in features if x not in kept]


def species_maps(run: Run) -> list[Feature]:
    layers = run.layers[run.plan.periods[-1].name]
    records = {k: v for x in run.manifest.get("species_maps", ()) for k, v in x["species"].items()}
    return [
        Feature(
            own.name,
            records[own.name]["common_name"] or own.name,
            "species",
            layers[own.layer],
            layers[records[own.name]["sd"]],
            own.has_skill,
            own.layer,
        )
        for own in (run.found_by(species.STEP) or {}).values()
        if own.layer in layers
    ]


def _layers(run: Run, names: Mapping[str, str]) -> Iterator[Feature]:
    period, declared = run.plan.periods[-1].name, run.declare(run.manifest)
    layers, corridors = run.layers[period], run.plan.study.corridors
    for name, stored in names.items():
        if stored not in layers:
            warn(f"[priorities] layers: the run made no layer {name!r}, so the plan leaves it out.")
            continue
        spec, layer = declared.layer("period", period, stored), layers[stored].clip(0)
        if stored in (layer_name(animal, "corridors") for animal in corridors):
            layer = layer.where(layer != CORE, 0)
        sd = layers.get(f"{stored}_sd") if stored in ("habitat", "biodiversity") else None
        has_skill = not spec.caution and stored not in _without_skill(run.manifest, period)
        yield Feature(name, spec.title, "layer", layer, sd, has_skill, stored)


def _without_skill(manifest: Manifest, period: str) -> set[str]:
    """Name those of B, C, H and the corridors' agreement that rest on a model with no skill."""
    b, c = manifest["biodiversity"] or {}, manifest["connectivity"] or {}
    models = {
        "biodiversity": b.get("periods", {}).get(period, []),
        "connectivity": [c.get("species") or {}],
    }
    weak = {x for x, own in models.items() if any(y.get("has_skill") is False for y in own)}
    if any(manifest["terms"][x]["weight"] for x in weak) or "no skill" in manifest["weights"]:
        weak.add("habitat")
    if any(own["maps_without_skill"] for own in manifest.get("corridors", {}).values()):
        weak.add(AGREEMENT)
    return weak


def _match(key: str, names: Sequence[str]) -> str | None:
    return key if key in names else find_species(key, names)


def _unknown(section: Priorities, names: Sequence[str]) -> Iterable[str]:
    for place, keys in ("target", set(section.targets) - {OTHERS}), ("weights", section.weights):
        for key in sorted(keys):
            if _match(key, names) is None:
                yield (
                    f"[priorities] {place}: {key!r} is no mapped species, and is not under "
                    f"`layers` or `rasters`. {suggest(key, names)}"
                )
