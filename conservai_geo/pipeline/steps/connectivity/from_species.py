"""Resistance from a species' map."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from conservai_geo.connectivity import resistance_from_habitat
from conservai_geo.errors import InputError, note, suggest
from conservai_geo.files.rasters import read_raster
from conservai_geo.grid import thin
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Run
from conservai_geo.pipeline.steps import features, species
from conservai_geo.plugin import Period
from conservai_geo.store.geotiff import open_layers, write_scratch
from conservai_geo.study.model import covariate_names, feature_names
from conservai_geo.surveys.names import species_key
from conservai_geo.surveys.scientific_names import find_species

if TYPE_CHECKING:
    from conservai_geo.species import SpeciesModel

_MOST_RESISTANCE = 1000.0
# A rare species is seldom detected even in its best habitat, so this quantile counts as ideal.
_IDEAL = 0.99


def check_species(plan: Plan, place: str, name: str) -> str:
    """Return the species that `from` names, as its map will spell it."""
    inputs, section = plan.inputs.get(species.STEP), plan.study.species
    if inputs is None or section is None:  # [species] has a fault of its own
        return name
    if inputs.chosen is not None:
        mapped = [own for names in inputs.chosen.values() for own in names]
    elif not (mapped := list(section.names)):
        note(f"{place} from: whether {name!r} is mapped is known once the survey's plugin has run.")
        return name
    if found := find_species(name, mapped):
        return found
    advice = suggest(name, [*feature_names(plan.study), *mapped])
    raise InputError(
        f"{place} from: {name!r} is neither a feature nor a species that is mapped. {advice} "
        "To map another species that was recorded, list it under [species] names."
    )


def mapping_seconds(plan: Plan, name: str | None) -> float:
    """Estimate the time to map a species once, margin included. With no name it is 0."""
    chosen = plan.inputs[species.STEP].chosen if name else None
    sources = [own for own, names in (chosen or {}).items() if name in names]
    return math.prod(plan.padded.shape.yx) * sum(x.seconds[1] / x.step**2 for x in sources)


def species_map(run: Run, place: str, name: str) -> species.SpeciesMap:
    maps = run.found_by(species.STEP) or {}
    mapped = [own.name for own in maps.values()]
    if found := find_species(name, mapped):
        return maps[species_key(found)]
    raise InputError(
        f"{place} from: {name!r} could not be mapped; a warning above may say why. "
        f"{suggest(name, [*feature_names(run.plan.study), *mapped])}"
    )


def species_landscape(
    run: Run, mapped: species.SpeciesMap, model: SpeciesModel, period: Period, grid: GeoBox
) -> xr.Dataset:
    """Map the species in one period, margin included, and return `resistance` and `source`."""
    study, area, step = run.plan.study, run.area.grid, mapped.evidence.step
    margin = (run.plan.padded.width - area.width) // 2
    # In whole steps, so that the model's cells are those that it was fitted on.
    wide = area.pad(math.ceil(margin / step) * step)
    files = run.found[features.STEP][period.name]
    layers = open_layers({x: files[x] for x in feature_names(study) + covariate_names(study)}, wide)
    lazy = model.map(mapped.evidence.covariates(layers), species=[mapped.name])
    habitat = lazy.sel(species=mapped.name, drop=True).to_dataset(name="habitat")
    (path,) = write_scratch(habitat, run.scratch, f"Habitat of {mapped.name}").values()

    read = partial(read_raster, path, grid, smooth=False)
    if mapped.evidence.kind == "tracks":
        return xr.Dataset({"resistance": read(convert=_from_selection), "source": read()})
    top = _ideal(run, mapped)
    resistance = read(convert=partial(_from_suitability, top=top))
    return xr.Dataset({"resistance": resistance, "source": read(convert=partial(_score, top=top))})


def _ideal(run: Run, mapped: species.SpeciesMap) -> float:
    """Take one scale for all periods from the last, so that C can change between them."""
    layer = run.layers[run.plan.periods[-1].name][mapped.layer].where(run.area.inside)
    return float(thin(layer.to_dataset(name="map"))["map"].quantile(_IDEAL))


def _score(values: NDArray[Any], top: float) -> NDArray[Any]:
    return np.clip(values / top, 0, 1)


def _from_suitability(values: NDArray[Any], top: float) -> NDArray[Any]:
    return resistance_from_habitat(_score(values, top))


def _from_selection(values: NDArray[Any]) -> NDArray[Any]:
    return 1 / np.maximum(values, 1 / _MOST_RESISTANCE)
