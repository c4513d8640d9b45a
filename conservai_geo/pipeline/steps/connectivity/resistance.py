"""From a section's resistance keys to its resistance, in a period and under a scenario.

Any step can use it, on a grid of its own. Derive the section from `study.resistance.Resistance`,
and add its keys to `study.model.resistance_keys`, which checks their names and periods. Then::

    def check(plan):
        keys = section.inheriting(plan.study.connectivity)
        return check_surface(plan, "[corridors.lynx]", keys, plan.area.grid)


    def run(run, surface):
        today = surface.landscape(run, period)  # lazy `resistance` and `source`
        for name, land in run.plan.inputs.get(scenarios.STEP, {}).items():
            then = surface.edited(surface.landscape(run, land.period), land.edits)

The step must follow the species step. A grid that reaches beyond the study's needs the step's
`margin` too. Where `surface.species` is set, whatever is computed from it carries that species'
map: a public copy must withhold it, and the report must say if that map has no skill.
`surface.warn_of_split_cores` checks core areas against the barriers.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from conservai_geo.connectivity import resistance_from_habitat
from conservai_geo.errors import InputError, warn
from conservai_geo.export.wording import named
from conservai_geo.files.coverage import check_raster
from conservai_geo.files.rasters import Convert, read_raster
from conservai_geo.grid import cell_size, thin
from conservai_geo.habitat.index import Term
from conservai_geo.habitat.scenarios import Edit, add_barriers, edit_landscape, edits
from conservai_geo.pipeline.area import Area, shapes_on
from conservai_geo.pipeline.plan import Gap, Plan
from conservai_geo.pipeline.step import Run
from conservai_geo.pipeline.steps import features
from conservai_geo.pipeline.steps.connectivity.from_species import (
    check_species,
    species_landscape,
    species_map,
)
from conservai_geo.plugin import Period
from conservai_geo.study import sections
from conservai_geo.study.model import feature_names, file_for
from conservai_geo.study.resistance import Barrier, Resistance
from conservai_geo.tables.classes import Reclassifier, read_class_table

_BARE_RESISTANCE = 100.0
# In cells. A line of no width could pass through a corner, and leave a diagonal step open.
_HAIRLINE = 0.02


@dataclass(frozen=True)
class Surface:
    """Resistance keys whose files have been checked."""

    place: str
    keys: Resistance
    grid: GeoBox
    barriers: list[Edit]
    #: The species whose map is used, if `from` names one.
    species: str | None
    #: By period, where the raster or the feature is known to have no data.
    gaps: dict[str, Gap]
    #: How far the animals move, in metres.
    radius: float
    _maps: dict[str, xr.Dataset] = field(default_factory=dict)

    def landscape(self, run: Run, period: Period, model: Any = None) -> xr.Dataset:
        """Return `resistance`, which is NaN if unknown and may be infinite, and `source`.

        Resistance is derived in the finer cells and then averaged, so a narrow road stays a
        barrier. `model` stands in for the species' own, to test C on animals left out.
        """
        keys = self.keys
        if self.species is not None:
            mapped = self._from_species(run, period, model)
            resistance, source = mapped["resistance"], mapped["source"]
        elif keys.from_ is not None:
            feature, term = run.found[features.STEP][period.name][keys.from_], run.terms[keys.from_]
            read = partial(read_raster, feature, self.grid, smooth=False)
            resistance = read(convert=partial(_from_feature, term=term))
            source = read(convert=term.score)
        if keys.resistance is not None:
            resistance = _read_own(file_for(keys.resistance, period), keys, self.grid)
            if keys.from_ is None:
                source = (1 / resistance).clip(max=1)
        land = xr.Dataset({"resistance": resistance, "source": source.fillna(0)})
        return add_barriers(land, self.barriers)

    def edited(self, landscape: xr.Dataset, changes: list[Edit]) -> xr.Dataset:
        """Return a landscape after a scenario's edits.

        Crossing a cut is as hard as crossing a whole radius of cleared land. A fixed value would
        make the same road a weaker barrier on a finer grid.
        """
        cleared = _BARE_RESISTANCE
        # Unlike a feature's, these may run far beyond the resistance of bare land.
        if self.keys.resistance is not None or self.species is not None:
            land = landscape["resistance"]
            for barrier in self.barriers:
                land = land.where(~barrier.cells(self.grid))
            values = thin(land.to_dataset())["resistance"].values
            if (values := values[np.isfinite(values)]).size:
                cleared = max(cleared, float(np.quantile(values, 0.95)))
        cut = cleared * max(round(self.radius / cell_size(self.grid)), 10)
        return edit_landscape(landscape, {"clear": cleared, "cut": cut}, changes, self.barriers)

    def warn_of_split_cores(self, cores: gpd.GeoSeries) -> None:
        """Warn of cores, indexed by name, that lie on both sides of a barrier and so bypass it."""
        if not self.barriers:
            return
        walls = pd.concat([barrier.shapes for barrier in self.barriers])
        least, split = cell_size(self.grid) ** 2, []
        for name, core in cores.items():
            rest = core.difference(walls.iloc[walls.sindex.query(core, "intersects")].union_all())
            before, after = (
                (shapely.area(shapely.get_parts(x)) > least).sum() for x in (core, rest)
            )
            if after > before:
                split.append(str(name))
        if split:
            warn(
                f"{self.place}: a barrier runs through these cores: {named(split)}. A core has no "
                "resistance within it, so animals cross there freely. Split it at the barrier."
            )

    def _from_species(self, run: Run, period: Period, model: Any) -> xr.Dataset:
        assert self.species is not None
        mapped = species_map(run, self.place, self.species)
        if model is not None:
            return species_landscape(run, mapped, model, period, self.grid)
        if not self._maps and not mapped.has_skill:
            warn(
                f"{self.place} from: the map of {mapped.name} has shown no skill on data left out. "
                "What is computed from it may say nothing of where that species can move."
            )
        if period.name not in self._maps:
            self._maps[period.name] = species_landscape(
                run, mapped, mapped.model, period, self.grid
            )
        return self._maps[period.name]


def check_surface(plan: Plan, place: str, keys: Resistance, grid: GeoBox) -> Surface:
    """Open and check all that the keys name. `place` is their section, as the file spells it."""
    species, barriers = None, []
    if keys.from_ is not None and keys.from_ not in feature_names(plan.study):
        species = check_species(plan, place, keys.from_)
    for barrier in keys.barriers or ():
        with plan.checking():
            barriers += _read_barrier(place, barrier, grid)
    if keys.table is not None:
        table = read_class_table(keys.table, of_resistance=True)
        _positive(np.array(list(table.values())), keys.table)
    if files := keys.resistance:
        found = {x: _check_own(x, keys, grid, plan.area) for x in dict.fromkeys(files.values())}
        gaps = {period.name: found[file_for(files, period)] for period in plan.periods}
    else:
        gaps = {name: own[keys.from_] for name, own in plan.gaps.items() if keys.from_ in own}
    radius = plan.study.connectivity.radius if plan.study.connectivity else sections.DEFAULT_RADIUS
    return Surface(place, keys, grid, barriers, species, gaps, radius)


def _read_barrier(place: str, barrier: Barrier, grid: GeoBox) -> list[Edit]:
    shapes = shapes_on(barrier, grid, {1, 2}).geometry
    # Twice, for a collection of multi-part shapes, whose lines need a width too.
    shapes = shapes[shapes.intersects(grid.extent.geom)].explode().explode()
    if barrier.names:
        warn(f"{place} barriers: names has no effect, because barriers are not named.")
    if barrier.width and shapes.area.all():
        warn(f"{place} barriers: width has no effect, because {barrier.path.name} has no lines.")
    width = max(barrier.width or 0, _HAIRLINE * cell_size(grid))
    return edits("cut", shapes, width, barrier.resistance)


def _check_own(path: Path, keys: Resistance, grid: GeoBox, area: Area) -> Gap:
    convert = _converter(path, keys)
    share = check_raster(path, area.grid, area.boundary.geometry, band=keys.band, convert=convert)
    _check_scale(path, _read_own(path, keys, grid))
    return Gap(path, share, _read_own(path, keys, area.grid))


def _from_feature(values: NDArray[Any], term: Term) -> NDArray[Any]:
    return resistance_from_habitat(term.score(values))


def _read_own(path: Path, keys: Resistance, grid: GeoBox) -> xr.DataArray:
    convert = _converter(path, keys)
    return read_raster(path, grid, band=keys.band or 1, convert=convert, smooth=False)


def _converter(path: Path, keys: Resistance) -> Convert:
    if keys.table is None:
        return partial(_positive, path=path)
    return Reclassifier(read_class_table(keys.table), path.name, missing=np.inf)


def _positive(resistance: NDArray[Any], path: Path) -> NDArray[Any]:
    if (resistance <= 0).any():
        raise InputError(
            f"{path} holds a resistance of {np.nanmin(resistance):g}. Resistance must be above 0, "
            "with 1 for ideal habitat. If that value means no data, declare it so in the file."
        )
    return resistance


def _check_scale(path: Path, resistance: xr.DataArray) -> None:
    values = thin(resistance.to_dataset(name="resistance"))["resistance"].values
    values = values[np.isfinite(values)]
    if not values.size:
        raise InputError(f"{path} has no passable cell in the study area. Check it, and [area].")
    if values.min() < 0.9 or values.min() > 5:
        warn(
            f"The lowest resistance in {path.name} is {values.min():.3g}, but C takes 1 as ideal "
            "habitat. Rescale it, unless no land here is near ideal."
        )
