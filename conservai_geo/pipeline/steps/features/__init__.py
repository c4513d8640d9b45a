"""The step that computes the f terms: indices from imagery, and the analyst's own features."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from shapely.geometry.base import BaseGeometry

from conservai_geo.errors import note, warn, with_period
from conservai_geo.export.wording import capital, figure, listed
from conservai_geo.grid import BLOCK, blocks_under, thin
from conservai_geo.habitat.index import Term
from conservai_geo.habitat.neighbourhoods import cells_within
from conservai_geo.imagery import Scene, composite, find_scenes
from conservai_geo.imagery.composites.trial import try_reading
from conservai_geo.imagery.indices import INDICES
from conservai_geo.imagery.read.download import download_estimate
from conservai_geo.pipeline.area import Area
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Cost, Outputs, Run, Step
from conservai_geo.pipeline.steps.features.colours import KEYS, has_colours
from conservai_geo.pipeline.steps.features.extent import needed_land, share_needed
from conservai_geo.pipeline.steps.features.gaps import (
    NO_CLEAR_PIXEL,
    Gaps,
    check_footprints,
    unclear_cells,
)
from conservai_geo.pipeline.steps.features.own import check_feature
from conservai_geo.pipeline.steps.features.report import report
from conservai_geo.plugin import Period
from conservai_geo.resources import core_count
from conservai_geo.store.declarations import LayerSpec, Ramp
from conservai_geo.store.geotiff import open_layers, write_scratch
from conservai_geo.store.manifest import Covariate, Manifest, as_json
from conservai_geo.study import Study, sections
from conservai_geo.study.model import covariate_names
from conservai_geo.study.unused import unused_settings

_OWN_FEATURE_WEIGHT = 2.0
_RECIPE = {"classes", "derive", "smooth", "peak"}
_SECONDS_PER_SCENE_CELL = 5e-8
_SECONDS_PER_DISTANCE = 6e-7
_BYTES_PER_DERIVED_CELL = 80
_DOWNLOAD_BYTES_PER_SECOND = 10e6

Scenes = dict[str, list[Scene]]
#: Each period's features and colours. These files also cover the margin that later steps need.
Files = dict[str, dict[str, Path]]


@dataclass(frozen=True)
class Inputs:
    scenes: Scenes
    own: dict[str, dict[str, xr.DataArray]]  # by feature, then by period
    has_colour: bool = False


def outputs(manifest: Manifest) -> Outputs:
    for name, record in manifest["terms"].items():
        if name not in ("biodiversity", "connectivity"):
            term = Term(**record)
            yield LayerSpec(
                name,
                _title(manifest, name, term.quantity),
                term.units,
                _ramp(name, term),
                "Features",
                quantity=term.quantity,
                overview=5 if len(manifest["terms"]) > 1 else 0,  # alone, it is H again
                sharing="copy",
                precision="six decimals" if _is_index(name, term) else "exact",
            )
    for name, covariate in manifest.get("covariates", {}).items():
        units = covariate["units"]
        low, high = covariate["legend"]
        is_whole_share = units == "share" and high == 1
        ramp = Ramp("feature", low, high, units, below=low != 0, above=not is_whole_share)
        title = _title(manifest, name, covariate["quantity"])
        yield LayerSpec(name, title, units, ramp, "Covariates", sharing="copy")
    views = Ramp("water", caption="cloud-free views", above=True, steps="whole")
    yield LayerSpec(
        "clear_count", "Clear observations", "count", views, "Cloud coverage", sharing="copy"
    )


def _is_index(name: str, term: Term) -> bool:
    return name in INDICES and term.quantity == INDICES[name].quantity


def _title(manifest: Manifest, name: str, quantity: str) -> str:
    """Keep a map that darkens away from water from being read as one of water."""
    recipe = manifest.get("derived", {}).get(name, {})
    if "peak" in recipe:
        return f"{capital(quantity)} (score)"
    if recipe.get("derive") == "distance" and "distance" not in name.lower():
        return f"{capital(quantity)} (distance)"
    return capital(quantity)


def _ramp(name: str, term: Term) -> Ramp:
    units = "" if term.units in ("index", "score", "as in its file") else f" {term.units}"
    caption = f"worst at {figure(term.low)}, best at {figure(term.high)}{units}"
    if name == "ndvi" and term.high > term.low:
        # Forest lies above the value that scores 1, and would be one flat colour.
        return Ramp("feature", 0, 1, caption, below=True)
    colours = "water" if name == "ndwi" else "feature"
    return Ramp(colours, term.low, term.high, caption, below=True, above=True)


def check(plan: Plan) -> Inputs:
    study = plan.study
    plan.terms |= feature_terms(study)
    for name in covariate_names(study):
        quantity, units = _wording(name, study.features[name])
        plan.covariates[name] = Covariate(quantity=quantity, units=units, legend=(0, 1))
    if plan.covariates:
        note(f"Covariates, with no score and no part in H: {listed([*plan.covariates])}.")
    for message in unused_settings(study):
        warn(message)
    own = {}
    for name in study.features:
        with plan.checking():
            own[name] = check_feature(plan, name)
    scenes: Scenes = {period.name: [] for period in plan.periods}
    has_colour = False
    if imagery := study.imagery:
        for period in plan.periods:
            with plan.checking():
                scenes[period.name] += find_scenes(
                    imagery.catalog,
                    plan.padded,
                    period.start,
                    period.end,
                    indices=imagery.indices,
                    max_cloud=imagery.max_cloud,
                    cache=plan.cache,
                )
        with plan.checking():
            check_footprints(plan, scenes)
        has_colour = imagery.true_colour and has_colours(scenes)
        with plan.checking():
            indices, buffer = imagery.indices, imagery.cloud_buffer
            land = plan.area.boundary.union_all()
            try_reading(scenes.values(), plan.padded, indices, buffer, plan.cache, has_colour, land)
    return Inputs(scenes, own, has_colour)


def cost(plan: Plan, inputs: Inputs) -> Cost:
    scenes, features = inputs.scenes, plan.study.features.values()
    share, periods = share_needed(plan), len(plan.periods)
    cells = plan.area.grid.width * plan.area.grid.height * share
    indices = plan.study.imagery.indices if plan.study.imagery else ()
    download = share * sum(
        download_estimate(own, plan.padded, indices, inputs.has_colour)
        for own in scenes.values()
        if own
    )
    layers = len(plan.terms) + len(plan.covariates) + 1 + 3 * inputs.has_colour
    passes = sum(len({scene.time.date() for scene in own}) for own in scenes.values())
    compositing = cells * passes * _SECONDS_PER_SCENE_CELL / min(core_count(), 4)
    measuring = cells * periods * sum(x.of_shapes for x in features) * _SECONDS_PER_DISTANCE
    margins = [cells_within(x.smooth, plan.padded) for x in features if x.smooth]
    sides = [min(side, BLOCK) + 2 * max(margins, default=0) for side in plan.padded.shape]
    derived = any(feature.derive or feature.smooth for feature in features)
    deriving = math.prod(sides) * core_count() * _BYTES_PER_DERIVED_CELL if derived else 0
    return Cost(
        seconds=compositing + measuring + download / _DOWNLOAD_BYTES_PER_SECOND,
        memory_bytes=min(cells, BLOCK**2 * core_count()) * 4 * 3 * passes / periods + deriving,
        # The features twice: in the scratch folder, and in the cache.
        disk_bytes=cells * 4 * 2 * periods * layers,
        download_bytes=download,
        scenes=sum(map(len, scenes.values())),
    )


def run(run: Run, inputs: Inputs) -> Files:
    files, clouds = {}, Gaps(run.area, NO_CLEAR_PIXEL)
    land = needed_land(run.plan)
    for period in run.plan.periods:
        own = inputs.scenes[period.name]
        run.manifest["periods"][period.name]["scenes"] = as_json([x.record() for x in own])
        files[period.name] = _compute(run, period, inputs, land)
        if run.plan.study.imagery:
            clouds.add(period, *unclear_cells(run.layers[period.name]["clear_count"], run.area))
    clouds.report()
    recipes = {
        name: feature.model_dump(include=_RECIPE, exclude_defaults=True)
        for name, feature in run.plan.study.features.items()
    }
    run.record(derived={name: own for name, own in recipes.items() if own})
    for name, covariate in run.manifest["covariates"].items():
        covariate["legend"] = _legend([layers[name] for layers in run.layers.values()], run.area)
    return files


def _legend(layers: Sequence[xr.DataArray], area: Area) -> tuple[float, float]:
    """Return the ends of one colour scale for all periods, which a few extremes do not stretch."""
    samples = (thin(x.where(area.inside).to_dataset(name="cells"), 100_000) for x in layers)
    values = np.concatenate([sample["cells"].values.ravel() for sample in samples])
    values = values[np.isfinite(values)]
    for shares in (0.01, 0.99), (0, 1):
        low, high = np.quantile(values, shares).tolist() if values.size else (0, 1)
        if low < high:
            return low, high
    return low, low + max(abs(low), 1)


def feature_terms(study: Study) -> dict[str, Term]:
    """Return each feature's default weight and scale, with the study's own ranges."""
    terms = {}
    for name in study.imagery.indices if study.imagery else ():
        index = INDICES[name]
        ends = study.ranges.get(name, (index.low, index.high))
        terms[name] = Term(index.weight, *ends, index.quantity, "index")
    for name, feature in study.features.items():
        if not feature.is_covariate:
            ends = study.ranges.get(name, feature.range or (0.0, 1.0))
            terms[name] = Term(_OWN_FEATURE_WEIGHT, *ends, *_wording(name, feature))
    return terms


def _wording(name: str, feature: sections.Feature) -> tuple[str, str]:
    """Return a feature's quantity and units."""
    if feature.table or feature.peak:
        units = "score"
    elif feature.derive:
        units = "m" if feature.derive == "distance" else "degrees"
    else:
        units = "share" if feature.classes else "as in its file"
    return capital(name.replace("_", " ")), feature.units or units


def _compute(
    run: Run, period: Period, inputs: Inputs, land: BaseGeometry | None
) -> dict[str, Path]:
    """Composite the period's scenes, and read the analyst's rasters, onto the padded grid."""
    study, padded, scenes = run.plan.study, run.plan.padded, inputs.scenes[period.name]
    layers = xr.Dataset()
    if study.imagery:
        layers = composite(
            scenes,
            padded,
            indices=study.imagery.indices,
            cloud_buffer=study.imagery.cloud_buffer,
            cache=run.cache,
            true_colour=inputs.has_colour,
            within=land,
        )
    colours = {key: layers[band] for band, key in KEYS.items() if band in layers}
    layers = layers.drop_vars(KEYS, errors="ignore")
    for name, own in inputs.own.items():
        layers[name] = own[period.name]
    if not layers.data_vars:
        return {}

    doing = with_period("Reading rasters", "for", period.name)
    if study.imagery:
        doing = f"Compositing {period.name}"
    layers = run.described("period", period.name, layers).assign(colours)
    files = write_scratch(layers, run.scratch, doing, land and blocks_under(land, padded))
    features = {name: path for name, path in files.items() if name not in colours}
    run.add_layers(period.name, open_layers(features, run.area.grid))
    return files


STEP = Step(
    outputs, check, run, cost, report, shared_entries=("covariates", "derived"), position=90
)
