"""The f terms: indices from imagery, and the analyst's own rasters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dask
import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError, warn
from conservai_geo.files.rasters import overlaps, raster_grid, read_raster
from conservai_geo.grid import grid_of, thin
from conservai_geo.habitat.index import Term
from conservai_geo.imagery import Scene, composite
from conservai_geo.imagery.indices import INDICES
from conservai_geo.plugin import Period
from conservai_geo.store.geotiff import described, open_layers, write_scratch
from conservai_geo.study import Study, sections
from conservai_geo.study.model import file_for
from conservai_geo.tables.classes import read_class_table, reclassify

_OWN_FEATURE_WEIGHT = 2.0
_NOTABLE_SHARE = 0.05


@dataclass(frozen=True)
class Features:
    """One period's features. `files` also cover the margin that connectivity needs."""

    files: dict[str, Path]
    layers: xr.Dataset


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


def check_feature(name: str, study: Study, grid: GeoBox) -> None:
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


def compute_features(
    study: Study,
    period: Period,
    scenes: Sequence[Scene],
    inside: xr.DataArray,
    padded: GeoBox,
    scratch: Path,
    cache: Path,
) -> Features:
    """Composite the period's scenes, and read the analyst's rasters, onto the padded grid."""
    layers = xr.Dataset()
    if study.imagery:
        indices, buffer = study.imagery.indices, study.imagery.cloud_buffer
        layers = composite(scenes, padded, indices=indices, cloud_buffer=buffer, cache=cache)
        layers["clear_count"] = described(layers["clear_count"], "Clear observations", "count")
    for name, feature in study.features.items():
        layers[name] = own_raster(
            file_for(feature.path, period), feature.band, feature.table, padded
        )
    terms = feature_terms(study)
    for name, term in terms.items():
        layers[name] = described(layers[name], term.quantity, term.units)
    if not layers.data_vars:
        return Features({}, layers)

    step = f"{'Compositing' if study.imagery else 'Reading rasters for'} {period.name}"
    files = write_scratch(layers, scratch, step)
    features = Features(files, open_layers(files, grid_of(inside)))
    _check_coverage(study, period, len(scenes), features.layers, inside)
    for name in study.features:
        _check_range(name, terms[name], features.layers[[name]].where(inside))
    return features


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
            mend = (
                f"Its {scenes} scene(s) show cloud, shadow, snow or nothing there. Lengthen the "
                "period, raise max_cloud or lower cloud_buffer."
            )
        else:
            gap = f"{file_for(study.features[name].path, period).name} has no data"
            mend = "Check [area], and the raster's extent and no-data value."
        if not count:
            raise InputError(f"{gap} in the study area. {mend}")
        if (share := 1 - int(count) / max(int(whole), 1)) > _NOTABLE_SHARE:
            warn(f"{gap} in {share:.0%} of the study area. {mend}")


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
