"""An animal's resistance and cores, in a period or under a scenario."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from conservai_geo.connectivity import find_cores
from conservai_geo.connectivity.corridors.changes import counterparts
from conservai_geo.connectivity.corridors.cores import divide_cores, label_cores
from conservai_geo.connectivity.corridors.linking import network_estimate, terrain_of
from conservai_geo.connectivity.corridors.search import NO_CORE, Labels
from conservai_geo.connectivity.corridors.terrain import Terrain
from conservai_geo.errors import note, some
from conservai_geo.files.rasters import read_raster
from conservai_geo.files.vectors import covered
from conservai_geo.habitat.scenarios import Edit
from conservai_geo.pipeline.step import Run
from conservai_geo.pipeline.steps import features
from conservai_geo.pipeline.steps.connectivity.from_species import species_landscape, species_map
from conservai_geo.pipeline.steps.corridors.animals import Animal
from conservai_geo.plugin import Period
from conservai_geo.store.geotiff import write_scratch
from conservai_geo.study.corridors import DerivedCores


def read_terrain(
    run: Run, animal: Animal, period: Period, edits: list[Edit], named_as: Terrain | None
) -> Terrain:
    """Derived cores take the names of those that they overlap in `named_as`."""
    landscape = animal.surface.landscape(run, period)
    resistance = (animal.surface.edited(landscape, edits) if edits else landscape)["resistance"]
    if isinstance(rule := animal.section.cores, DerivedCores):
        core = _derived(run, animal, rule, period, edits)
        names = _names(core, named_as)
    else:
        core, names = _drawn(animal, resistance, edits)
    estimate = network_estimate(animal.grid.shape.yx, len(names))
    estimate.require(f"{animal.place}: linking {len(names):,} cores", "Keep fewer and larger ones.")
    return terrain_of(resistance, core, names)


def _derived(
    run: Run, animal: Animal, rule: DerivedCores, period: Period, edits: list[Edit]
) -> Labels:
    """Restored land is habitat. Barriers divide it, and a bridge over one is a link, not a core."""
    score, grid = _score(run, animal, rule.from_, period), animal.grid
    is_good = score.astype(np.float32) >= np.float32(rule.min_score)
    for edit in (*edits, *animal.dividers):
        if edit.action != "bridge":
            is_good = is_good.where(~edit.cells(grid), edit.action == "restore")
    counts = score.notnull() & covered(run.area.boundary.geometry, grid)
    found = find_cores(
        is_good.where(counts), min_score=1, min_hectares=rule.min_hectares, edge=rule.edge
    )
    return found.values.astype(np.int32) - 1


def _score(run: Run, animal: Animal, name: str, period: Period) -> xr.DataArray:
    if animal.core_species is not None:
        mapped = species_map(run, f"{animal.place} cores", animal.core_species)
        return species_landscape(run, mapped, mapped.model, period, animal.grid)["source"]
    files = run.found[features.STEP][period.name]
    if name not in files:
        files = write_scratch(run.layers[period.name][[name]], run.scratch, "H for the cores")
    convert = run.terms[name].score if name in run.terms else None
    return read_raster(files[name], animal.grid, convert=convert, smooth=False)


def _names(core: Labels, named_as: Terrain | None) -> list[str]:
    """Cores come largest first, so the largest part of a divided one keeps its name."""
    earlier = [] if named_as is None else named_as.names
    was = {} if named_as is None else counterparts(core, named_as.core[1:-1, 1:-1])
    free, fresh = dict(enumerate(earlier)), map(str, count(len(earlier) + 1))
    return [free.pop(was.get(k, NO_CORE), None) or next(fresh) for k in range(core.max() + 1)]


def _drawn(
    animal: Animal, resistance: xr.DataArray, edits: Sequence[Edit]
) -> tuple[Labels, list[str]]:
    """Existing lines divide the cores first, so that their parts keep their names in scenarios."""
    core, names = label_cores(animal.drawn, resistance)
    walls = _under(animal.dividers, animal)
    # A core that lies wholly on a line, such as a point, would vanish.
    walls &= np.isin(core, np.unique(core[~walls]))
    core, names, divided = divide_cores(core, names, walls)
    if divided:
        note(
            f"{animal.place}: barriers or roads run through these cores, and each side counts as "
            f"a core: {some(divided)}."
        )
    lost = _under([edit for edit in edits if edit.action in ("clear", "cut")], animal)
    return divide_cores(core, names, lost)[:2]


def _under(edits: Sequence[Edit], animal: Animal) -> NDArray[np.bool_]:
    cells = np.zeros(animal.grid.shape.yx, bool)
    for edit in edits:
        cells |= edit.cells(animal.grid).values
    return cells
