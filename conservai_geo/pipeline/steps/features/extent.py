"""The land whose features a study needs, which may be a small part of its grid."""

from __future__ import annotations

import geopandas as gpd
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from conservai_geo.biodiversity.covariates import reach_of_stations
from conservai_geo.grid import blocks_of, blocks_under, cell_size, share_of
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.steps import biodiversity

# Interpolation, and the land that a window's centre is sought in, reach some cells further.
_SPARE_CELLS = 8
_PLACE = ["longitude", "latitude", "coordinate_uncertainty"]


def _for_windows(plan: Plan) -> BaseGeometry:
    """Return the boundary, with all the land of the moving windows that reach it."""
    grid, section = plan.area.grid, plan.study.connectivity
    boundary, cell = plan.area.boundary.union_all(), cell_size(grid)
    if section is None or section.from_ is None:
        return boundary
    radius = (plan.padded.width - grid.width) / 2 * cell
    # A circuit's cells are by default under a twentieth of its radius, or else the study's own.
    spare = _SPARE_CELLS * max(section.resolution or radius / 20, cell)
    return _widened(boundary, 2 * radius + spare)


def needed_land(plan: Plan) -> BaseGeometry | None:
    """Return the land that any step reads, or None for the whole grid.

    Paths between cores, a species' records and background, and a plugin's model may lie anywhere.
    """
    study = plan.study
    cores = study.connectivity and study.connectivity.cores
    if cores or study.corridors or study.species or study.learn:
        return None
    if study.biodiversity is None:
        return _for_windows(plan)
    surveys = [source.survey for source in plan.inputs.get(biodiversity.STEP, ())]
    if not surveys or any(survey is None for survey in surveys):
        return None
    places = np.vstack([survey.deployments[_PLACE].to_numpy(float) for survey in surveys])
    stations = gpd.GeoSeries.from_xy(places[:, 0], places[:, 1], crs=4326).to_crs(
        plan.area.grid.crs
    )
    on_grid = stations[np.isfinite(stations.x + stations.y)].union_all()
    metres = reach_of_stations(np.nanmax(places[:, 2], initial=cell_size(plan.area.grid)))
    shapes = _for_windows(plan), plan.area.boundary.union_all(), on_grid
    return shapely.union_all([shapes[0], *(_widened(x, metres) for x in shapes[1:])])


def _widened(shape: BaseGeometry, metres: float) -> BaseGeometry:
    # The extra tenth covers the simplifying, the chords of the corners and the projection's scale.
    return shape.simplify(metres / 50).buffer(1.1 * metres, quad_segs=4)


def share_needed(plan: Plan) -> float:
    """Return the share of the blocks in which features are computed."""
    land = needed_land(plan)
    return 1 if land is None else share_of(blocks_under(land, plan.padded), plan.padded)


def land_to_check(plan: Plan) -> BaseGeometry | None:
    """Return the blocks that a run reads, whole. Before B's check, that may be any of them."""
    if (land := needed_land(plan)) is None:
        return None
    blocks = blocks_of(plan.padded)
    return shapely.union_all([blocks[x].extent.geom for x in blocks_under(land, plan.padded)])
