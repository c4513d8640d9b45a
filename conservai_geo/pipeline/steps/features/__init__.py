"""The step that computes the f terms: indices from imagery, and the analyst's own rasters."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import dask
import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError, warn
from conservai_geo.export.wording import capital, figure
from conservai_geo.files.rasters import overlaps, raster_grid, read_raster
from conservai_geo.grid import BLOCK, thin
from conservai_geo.habitat.index import Term
from conservai_geo.imagery import Scene, composite, find_scenes
from conservai_geo.imagery.composites.trial import try_reading
from conservai_geo.imagery.indices import INDICES
from conservai_geo.imagery.read.download import download_estimate
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Cost, Outputs, Run, Step
from conservai_geo.pipeline.steps.features.report import report
from conservai_geo.plugin import Period
from conservai_geo.resources import core_count
from conservai_geo.store.declarations import LayerSpec, Ramp
from conservai_geo.store.geotiff import open_layers, write_scratch
from conservai_geo.store.manifest import Manifest, as_json
from conservai_geo.study import Study, sections
from conservai_geo.study.model import file_for
from conservai_geo.tables.classes import read_class_table, reclassify

_OWN_FEATURE_WEIGHT = 2.0
_NOTABLE_SHARE = 0.05
_SECONDS_PER_SCENE_CELL = 5e-8
_DOWNLOAD_BYTES_PER_SECOND = 10e6

Scenes = dict[str, list[Scene]]
#: Each period's features. These files also cover the margin that later steps need.
Files = dict[str, dict[str, Path]]


def outputs(manifest: Manifest) -> Outputs:
    for name, record in manifest["terms"].items():
        if name not in ("biodiversity", "connectivity"):
            term = Term(**record)
            yield LayerSpec(
                name,
                capital(term.quantity),
                term.units,
                _ramp(name, term),
                "Features",
                quantity=term.quantity,
                overview=5,
                sharing="copy",
            )
    views = Ramp("water", caption="cloud-free views", above=True, steps="whole")
    yield LayerSpec(
        "clear_count", "Clear observations", "count", views, "Cloud coverage", sharing="copy"
    )


def _ramp(name: str, term: Term) -> Ramp:
    units = "" if term.units in ("index", "score", "as in its file") else f"{term.units}; "
    caption = f"{units}{figure(term.low)} scores 0, {figure(term.high)} scores 1"
    if name == "ndvi" and term.high > term.low:
        # Forest lies above the value that scores 1, and would be one flat colour.
        return Ramp("feature", 0, 1, caption, below=True)
    colours = "water" if name == "ndwi" else "feature"
    return Ramp(colours, term.low, term.high, caption, below=True, above=True)


def check(plan: Plan) -> Scenes:
    study, grid = plan.study, plan.area.grid
    plan.terms |= feature_terms(study)
    for name in study.features:
        with plan.checking():
            _check_feature(name, study, grid)
    scenes: Scenes = {period.name: [] for period in plan.periods}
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
            indices, buffer = imagery.indices, imagery.cloud_buffer
            try_reading(scenes.values(), plan.padded, indices, buffer, plan.cache)
    return scenes


def cost(plan: Plan, scenes: Scenes) -> Cost:
    cells, periods = plan.area.grid.width * plan.area.grid.height, len(plan.periods)
    indices = plan.study.imagery.indices if plan.study.imagery else ()
    download = sum(download_estimate(own, plan.padded, indices) for own in scenes.values() if own)
    passes = sum(len({scene.time.date() for scene in own}) for own in scenes.values())
    compositing = cells * passes * _SECONDS_PER_SCENE_CELL / min(core_count(), 4)
    return Cost(
        seconds=compositing + download / _DOWNLOAD_BYTES_PER_SECOND,
        memory_bytes=min(cells, BLOCK**2 * core_count()) * 4 * 3 * passes / periods,
        # The features twice: in the scratch folder, and in the cache.
        disk_bytes=cells * 4 * 2 * periods * (len(plan.terms) + 1),
        download_bytes=download,
        scenes=sum(map(len, scenes.values())),
    )


def run(run: Run, scenes: Scenes) -> Files:
    files = {}
    for period in run.plan.periods:
        own = scenes[period.name]
        run.manifest["periods"][period.name]["scenes"] = as_json([x.record() for x in own])
        files[period.name] = _compute(run, period, own)
    return files


def feature_terms(study: Study) -> dict[str, Term]:
    """Return each feature's default weight and scale, with the study's own ranges."""
    terms = {}
    for name in study.imagery.indices if study.imagery else ():
        index = INDICES[name]
        ends = study.ranges.get(name, (index.low, index.high))
        terms[name] = Term(index.weight, *ends, index.quantity, "index")
    for name, feature in study.features.items():
        ends = study.ranges.get(name, feature.range or (0.0, 1.0))
        units = feature.units or ("score" if feature.table else "as in its file")
        quantity = name.replace("_", " ")
        terms[name] = Term(_OWN_FEATURE_WEIGHT, *ends, quantity[:1].upper() + quantity[1:], units)
    return terms


def own_raster(path: Path, band: int | None, table: Path | None, grid: GeoBox) -> xr.DataArray:
    """Check a raster, and read it lazily, through its class table if it has one."""
    check_covers(path, band, grid)
    if table is None:
        return read_raster(path, grid, band=band or 1)
    convert = partial(reclassify, table=read_class_table(table), name=f"{path.name} ({table.name})")
    return read_raster(path, grid, band=band or 1, convert=convert, smooth=False)


def check_covers(path: Path, band: int | None, grid: GeoBox) -> None:
    own = raster_grid(path, band)
    if not overlaps(own, grid):
        raise InputError(
            f"The study area ({_degrees(grid)}) lies outside {path} ({_degrees(own)}). "
            "Check [area], and the raster's coordinate system."
        )


def _degrees(grid: GeoBox) -> str:
    west, south, east, north = grid.geographic_extent.boundingbox
    return f"{west:.3f} to {east:.3f}° east, {south:.3f} to {north:.3f}° north"


def _check_feature(name: str, study: Study, grid: GeoBox) -> None:
    feature: sections.Feature = study.features[name]
    for path in feature.path.values():
        check_covers(path, feature.band, grid)
    if feature.table is not None:
        scores = np.array(list(read_class_table(feature.table).values()))
        if feature.range is None and name not in study.ranges and (abs(scores - 0.5) > 0.5).any():
            raise InputError(
                f"{feature.table} has scores outside 0 to 1. Under [features.{name}], add "
                f"range = [{np.nanmin(scores):g}, {np.nanmax(scores):g}], or the ends you mean."
            )


def _compute(run: Run, period: Period, scenes: Sequence[Scene]) -> dict[str, Path]:
    """Composite the period's scenes, and read the analyst's rasters, onto the padded grid."""
    study, padded, inside = run.plan.study, run.plan.padded, run.area.inside
    layers = xr.Dataset()
    if study.imagery:
        indices, buffer = study.imagery.indices, study.imagery.cloud_buffer
        layers = composite(scenes, padded, indices=indices, cloud_buffer=buffer, cache=run.cache)
    for name, feature in study.features.items():
        path = file_for(feature.path, period)
        layers[name] = own_raster(path, feature.band, feature.table, padded)
    if not layers.data_vars:
        return {}

    doing = f"{'Compositing' if study.imagery else 'Reading rasters for'} {period.name}"
    files = write_scratch(run.described("period", period.name, layers), run.scratch, doing)
    layers = open_layers(files, run.area.grid)
    _check_coverage(study, period, len(scenes), layers, inside)
    for name in study.features:
        _check_range(name, run.terms[name], layers[[name]].where(inside))
    run.add_layers(period.name, layers)
    return files


def _check_coverage(
    study: Study, period: Period, scenes: int, layers: xr.Dataset, inside: xr.DataArray
) -> None:
    known = {name: layers[name].notnull() for name in study.features}
    if study.imagery:
        known["clear_count"] = layers["clear_count"] > 0
    counts = {name: (cells & inside).sum() for name, cells in known.items()}
    whole, counts = dask.compute(inside.sum(), counts)
    for name, count in counts.items():
        if name == "clear_count":
            gap = f"Period {period.name} ({period.start} to {period.end}) has no clear pixel"
            fix = (
                f"Its {scenes} scene(s) show cloud, shadow, snow or nothing there. Lengthen the "
                "period, raise max_cloud or lower cloud_buffer."
            )
        else:
            gap = f"{file_for(study.features[name].path, period).name} has no data"
            fix = "Check [area], and the raster's extent and no-data value."
        if not count:
            raise InputError(f"{gap} in the study area. {fix}")
        if (share := 1 - int(count) / max(int(whole), 1)) > _NOTABLE_SHARE:
            warn(f"{gap} in {share:.0%} of the study area. {fix}")


def _check_range(name: str, term: Term, layers: xr.Dataset) -> None:
    values = thin(layers)[name].values
    values = values[np.isfinite(values)]
    far = values[abs((values - term.low) / (term.high - term.low) - 0.5) > 1.5]
    if far.size > 0.01 * values.size:
        warn(
            f"[features.{name}]: {far.size / values.size:.0%} of its cells lie far outside its "
            f"range of {term.low:g} to {term.high:g}, such as {np.median(far):g}, and score as the "
            "nearer end. Check the range, and that the file declares its no-data value."
        )


STEP = Step(outputs, check, run, cost, report, position=90)
