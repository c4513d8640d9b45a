"""Each [corridors.NAME] section, with its files opened and checked."""

from __future__ import annotations

from dataclasses import dataclass

import geopandas as gpd
from odc.geo.geobox import GeoBox

from conservai_geo.connectivity.core_cells import burn_cores
from conservai_geo.connectivity.corridors.linking import network_estimate
from conservai_geo.errors import InputError, suggest, warn
from conservai_geo.grid import cell_size
from conservai_geo.habitat.scenarios import Edit, edits
from conservai_geo.imagery.indices import INDICES
from conservai_geo.pipeline.area import shapes_on
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.projection import cover
from conservai_geo.pipeline.steps.connectivity.cores import read_cores
from conservai_geo.pipeline.steps.connectivity.from_species import check_species
from conservai_geo.pipeline.steps.connectivity.resistance import Surface, check_surface
from conservai_geo.study.corridors import Corridors, DerivedCores
from conservai_geo.study.fields import VectorFile
from conservai_geo.study.model import covariate_names, feature_names

HABITAT = "habitat"


@dataclass(frozen=True)
class Animal:
    name: str
    section: Corridors
    surface: Surface
    #: The cores of a file, named by the index.
    drawn: gpd.GeoDataFrame | None
    #: The species from whose map the cores are derived.
    core_species: str | None
    #: Their parts within the study area.
    roads: gpd.GeoSeries | None

    @property
    def place(self) -> str:
        return self.surface.place

    @property
    def grid(self) -> GeoBox:
        return self.surface.grid

    @property
    def dividers(self) -> list[Edit]:
        """The barriers and roads. No core spans one, or crossing it there would cost nothing."""
        if self.roads is None:
            return self.surface.barriers
        hairline = cell_size(self.grid) / 1000
        return [*self.surface.barriers, *edits("cut", self.roads.explode(), hairline)]


def check_animal(plan: Plan, name: str) -> Animal:
    section, place = plan.study.corridors[name], f"[corridors.{name}]"
    grid = _grid(plan, place, section)
    surface = check_surface(plan, place, section.inheriting(plan.study.connectivity), grid)
    drawn, species = None, None
    if isinstance(section.cores, VectorFile):
        drawn = _drawn_cores(section.cores, grid)
    else:
        species = _check_derived(plan, place, section.cores)
    if section.public and (source := _private_source(plan, section, surface.species or species)):
        raise InputError(
            f"{place} public: these corridors come from {source}, which could give away where "
            "animals were recorded. Remove `public`, or take them from a feature or a file."
        )
    if section.dispersal is None:
        warn(
            f"{place} has no `dispersal`, so the median link's cost stands in for it. The ranks of "
            "cores, links and sites depend on it. Give the animal's own, in resistance × metres."
        )
    if section.roads is None and "crossing_length" in section.model_fields_set:
        warn(f"{place} crossing_length has no effect, because the section has no `roads`.")
    roads = section.roads and _roads(plan, place, section.roads)
    return Animal(name, section, surface, drawn, species, roads)


def _grid(plan: Plan, place: str, section: Corridors) -> GeoBox:
    grid = plan.area.grid
    if section.resolution is not None:
        if section.resolution < 0.99 * cell_size(grid):
            raise InputError(
                f"{place} resolution: {section.resolution:g} m is finer than the study's "
                f"{cell_size(grid):g} m. Remove it, or give [area] a finer resolution."
            )
        grid = cover(grid, section.resolution)
    network_estimate(grid.shape.yx, 0).require(f"{place}: linking", "Give a coarser `resolution`.")
    return grid


def _drawn_cores(file: VectorFile, grid: GeoBox) -> gpd.GeoDataFrame:
    cores = read_cores(file, grid).set_index("core")
    cores = cores[cores.intersects(grid.extent.geom)]  # reading them has noted the others
    try:
        burn_cores(cores, grid)
    except InputError as error:
        raise InputError(f"{file.path}: {error}") from None
    return cores


def _check_derived(plan: Plan, place: str, cores: DerivedCores) -> str | None:
    """Return the species that `from` names, if it names one."""
    study, name = plan.study, cores.from_
    if name in covariate_names(study):
        return None
    if not 0 < cores.min_score <= 1:
        raise InputError(
            f"{place} cores: min_score is {cores.min_score:g}, but {name} is scored from 0 to 1. "
            "Give a score above 0, such as 0.6."
        )
    if name in (*feature_names(study), HABITAT):
        return None
    if study.species and name not in INDICES:
        return check_species(plan, f"{place} cores", name)
    advice = suggest(name, [*feature_names(study), *covariate_names(study), HABITAT])
    raise InputError(f"{place} cores: the study has no feature {name!r}. {advice}")


def _private_source(plan: Plan, section: Corridors, species: str | None) -> str:
    study, cores = plan.study, section.cores
    if species:
        return f"the map of {species}"
    from_h = isinstance(cores, DerivedCores) and cores.from_ == HABITAT
    return "H" if from_h and (study.biodiversity or study.species or study.learn) else ""


def _roads(plan: Plan, place: str, file: VectorFile) -> gpd.GeoSeries:
    if file.names:
        warn(
            f"{place} roads: names has no effect. For the report to name the road at each "
            "crossing, give the file under [report] context too."
        )
    roads = shapes_on(file, plan.area.grid, {1, 2}).geometry.clip(plan.area.boundary, sort=True)
    if not roads.length.any():
        raise InputError(f"{file.path}: no road lies within the study's boundary. Check both.")
    return roads[roads.length > 0]
