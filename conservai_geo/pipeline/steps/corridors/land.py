"""An animal's resistance and cores, in a period or under a scenario."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy import ndimage

from conservai_geo.connectivity import find_cores
from conservai_geo.connectivity.corridors.changes import counterparts
from conservai_geo.connectivity.corridors.cores import label_cores
from conservai_geo.connectivity.corridors.linking import network_estimate, terrain_of
from conservai_geo.connectivity.corridors.search import NO_CORE, Labels
from conservai_geo.connectivity.corridors.terrain import Terrain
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

_AROUND = np.ones((3, 3))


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
        core, names = _without_lost_land(*label_cores(animal.drawn, resistance), animal, edits)
    estimate = network_estimate(animal.grid.shape.yx, len(names))
    estimate.require(f"{animal.place}: linking {len(names):,} cores", "Keep fewer and larger ones.")
    return terrain_of(resistance, core, names)


def _derived(
    run: Run, animal: Animal, rule: DerivedCores, period: Period, edits: list[Edit]
) -> Labels:
    """Restored land is habitat. Barriers divide it, and a bridge over one is a link, not a core."""
    score, grid = _score(run, animal, rule.from_, period), animal.grid
    is_good = score.astype(np.float32) >= np.float32(rule.min_score)
    for edit in (*edits, *animal.surface.barriers):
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


def _without_lost_land(
    core: Labels, names: list[str], animal: Animal, edits: Sequence[Edit]
) -> tuple[Labels, list[str]]:
    """Take cleared and cut land from drawn cores. A part that it cuts off is a core of its own."""
    lost = np.zeros(core.shape, bool)
    for edit in edits:
        if edit.action in ("clear", "cut"):
            lost |= edit.cells(animal.grid).values
    boxes = ndimage.find_objects(core + 1)
    for own in np.unique(core[lost & (core != NO_CORE)]):
        cells = core[boxes[own]]
        parts = _parts_cut_off(cells == own, lost[boxes[own]])
        cells[(cells == own) & lost[boxes[own]]] = NO_CORE
        for number in range(1, parts.max() + 1):
            cells[parts == number] = len(names)
            names.append(f"{names[own]} (part {number + 1})")
    return core, names


def _parts_cut_off(inside: NDArray[np.bool_], lost: NDArray[np.bool_]) -> Labels:
    """Number what is left of each block of a core, except for its largest part."""
    blocks, _ = ndimage.label(inside, _AROUND)
    parts, found = ndimage.label(inside & ~lost, _AROUND)
    block_of = np.zeros(found + 1, int)
    block_of[parts[parts > 0]] = blocks[parts > 0]
    largest_first = 1 + np.argsort(-np.bincount(parts.ravel())[1:], kind="stable")
    cut_off = np.delete(largest_first, np.unique(block_of[largest_first], return_index=True)[1])
    numbers = np.zeros(found + 1, np.int32)
    numbers[cut_off] = np.arange(cut_off.size) + 1
    return numbers[parts]
