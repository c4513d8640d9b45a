"""The analyst's own features: checking their files, and building each one's lazy layer.

The keys apply in this order: `classes` or `table`, `derive`, `smooth`, `peak`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from shapely.geometry.base import BaseGeometry

from conservai_geo.errors import InputError, note, warn
from conservai_geo.export.wording import distance, listed
from conservai_geo.files.bands import RASTER_SUFFIXES, Band, find_band
from conservai_geo.files.coverage import check_raster
from conservai_geo.files.crs import MARGIN_METRES, near, project
from conservai_geo.files.distances import distance_to_cells, distance_to_shapes
from conservai_geo.files.rasters import Convert, read_block, read_raster
from conservai_geo.files.vectors import VECTOR_SUFFIXES, read_shapes
from conservai_geo.grid import as_layer, cell_size
from conservai_geo.habitat.index import peaked_score
from conservai_geo.habitat.neighbourhoods import Source, cells_within, slope, smoothed
from conservai_geo.pipeline.plan import Gap, Plan
from conservai_geo.pipeline.steps.features.extent import land_to_check
from conservai_geo.study import sections
from conservai_geo.study.fields import VectorFile
from conservai_geo.study.model import file_for
from conservai_geo.tables.classes import Reclassifier, read_class_table

# Smoothing holds a block with this many cells round it, several times over.
_MOST_SMOOTHING_CELLS = 1000
_NEARBY = f"in the study area, or within {distance(MARGIN_METRES)} of it"


def check_feature(plan: Plan, name: str) -> dict[str, xr.DataArray]:
    """Return a feature on the padded grid for each period, once its files are read through."""
    feature = plan.study.features[name]
    if feature.table is not None and feature.range is None and name not in plan.study.ranges:
        scores = np.array(list(read_class_table(feature.table).values()))
        if (abs(scores - 0.5) > 0.5).any():
            raise InputError(
                f"{feature.table} has scores outside 0 to 1. Under [features.{name}], add "
                f"range = [{np.nanmin(scores):g}, {np.nanmax(scores):g}], or the ends you mean."
            )
    margin = _smoothing_cells(name, feature, plan.padded)
    land = land_to_check(plan)
    if land and (cells := margin + (feature.derive == "slope")):
        land = land.buffer(cells * cell_size(plan.padded), join_style="mitre")
    files = dict.fromkeys(feature.path.values())
    built = {file: _build(plan, name, file, margin, land) for file in files}
    layers, grid = {}, plan.area.grid
    pad = (plan.padded.width - grid.width) // 2
    for period in plan.periods:
        layer, path, share = built[file_for(feature.path, period)]
        layers[period.name] = layer
        if share and name in plan.terms:
            inner = as_layer(layer.data[pad : pad + grid.height, pad : pad + grid.width], grid)
            plan.gaps[period.name][name] = Gap(path, share, inner)
    return layers


def _smoothing_cells(name: str, feature: sections.Feature, grid: GeoBox) -> int:
    if feature.smooth is None:
        return 0
    cells, place = cells_within(feature.smooth, grid), f"[features.{name}] smooth"
    if cells > _MOST_SMOOTHING_CELLS:
        raise InputError(
            f"{place}: it reaches {cells:,} cells, and the most is {_MOST_SMOOTHING_CELLS:,}. "
            "Give a smaller radius in metres, or a coarser resolution under [area]."
        )
    if not cells:
        side = distance(cell_size(grid))
        warn(f"{place} has no effect, because it is less than a cell of {side}. It is in metres.")
    return cells


def _build(
    plan: Plan, name: str, file: Path | VectorFile, margin: int, land: BaseGeometry | None
) -> tuple[xr.DataArray, Path, float]:
    """Return the layer, its file, and the share of the study area that the file lacks."""
    feature, grid = plan.study.features[name], plan.padded
    source: Source
    if feature.of_shapes:
        shapes = file if isinstance(file, VectorFile) else VectorFile(path=file)
        path, source, gap = shapes.path, partial(_to_shapes, name, shapes), 0.0
    else:
        assert isinstance(file, Path)
        if file.suffix.lower() in VECTOR_SUFFIXES:
            _refuse_shapes(name, file, feature.band)
        path, (source, gap) = file, _from_raster(plan, name, file, grid.pad(margin), land)
    layer = smoothed(source, grid, feature.smooth) if feature.smooth and margin else source(grid)
    return peaked_score(layer, feature.peak) if feature.peak else layer, path, gap


def _refuse_shapes(name: str, path: Path, band: int | str | None) -> None:
    try:
        find_band(path, band)  # a GeoPackage may hold a raster
    except InputError as error:
        advice = f'For shapes, give derive = "distance" and no classes in [features.{name}].'
        raise InputError(f"{error} {advice}") from error


def _to_shapes(name: str, file: VectorFile, grid: GeoBox) -> xr.DataArray:
    if file.path.suffix.lower() in RASTER_SUFFIXES:
        raise InputError(
            f"[features.{name}] derive: {file.path.name} is a raster. Add `classes`, such as "
            "classes = [1], to say which of its cells the distance is to."
        )
    shapes = near(read_shapes(file.path, file.layer, {0, 1, 2}).geometry, grid)
    if shapes.empty:
        raise InputError(
            f"{file.path}: none of its shapes lies {_NEARBY}. Check its coordinate system."
        )
    return distance_to_shapes(project(shapes, grid), grid)


def _from_raster(
    plan: Plan, name: str, path: Path, grid: GeoBox, land: BaseGeometry | None
) -> tuple[Source, float]:
    """Check a raster on the widest grid that is asked of it. Return its source, and its gap."""
    feature, term = plan.study.features[name], plan.terms.get(name)
    check = partial(
        check_raster, path, boundary=plan.area.boundary.geometry, band=feature.band, within=land
    )
    read = partial(read_raster, path, band=feature.band or 1)
    if feature.classes is None:
        convert = _converter(feature, path)
        values = partial(read, convert=convert, smooth=feature.table is None)
        if feature.derive == "slope":
            return partial(slope, values), check(grid.pad(1), convert=convert)
        ends = (term.low, term.high) if term and not feature.peak else None
        return values, check(grid, convert=convert, ends=ends)

    census = _Census(feature.classes)
    convert = partial(_in_classes, feature.classes)
    shares = partial(read, convert=convert, smooth=False)
    if feature.derive is None:
        gap = check(grid, convert=census.count)
        census.report(name, path)
        return shares, gap

    band = find_band(path, feature.band)
    distances = distance_to_cells(partial(_targets, band, census.count), grid)
    if distances is None:
        raise InputError(
            f"[features.{name}] classes: {path.name} has none of them {_NEARBY}. Check the "
            "classes, and the raster's coordinate system."
        )
    census.report(name, path)
    if not census.has_others:
        note(f"{path.name} holds no other class here, so its empty cells get a distance too.")
        return lambda _: distances, 0.0
    return lambda _: distances.where(shares(grid).notnull()), check(grid, convert=convert)


def _converter(feature: sections.Feature, path: Path) -> Convert:
    if feature.table is None:
        return _finite
    return Reclassifier(read_class_table(feature.table), f"{path.name} ({feature.table.name})")


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    """Read infinity, which a division by zero leaves in an index, as no data."""
    return np.where(np.isinf(values), np.nan, values)


def _in_classes(classes: tuple[float, ...], values: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.isfinite(values), np.isin(values, np.array(classes, values.dtype)), np.nan)


def _targets(band: Band, in_classes: Convert, block: GeoBox) -> NDArray[np.bool_]:
    """Mark the cells that hold any of the classes, so that a narrow river is not lost."""
    return read_block(band, in_classes, False, block)[0] > 1e-6


@dataclass
class _Census:
    """Which of some classes a raster holds, and whether it holds any others."""

    classes: tuple[float, ...]
    seen: set[float] = field(default_factory=set)
    has_others: bool = False

    def count(self, values: NDArray[Any]) -> NDArray[Any]:
        self.seen.update([code for code in self.classes if (values == code).any()])
        marked = _in_classes(self.classes, values)
        if (marked == 0).any():
            self.has_others = True
        return marked

    def report(self, name: str, path: Path) -> None:
        if absent := [f"{code:.10g}" for code in self.classes if code not in self.seen]:
            say = note if self.seen else warn
            say(f"[features.{name}] classes: the study area lacks {listed(absent)} in {path.name}.")
