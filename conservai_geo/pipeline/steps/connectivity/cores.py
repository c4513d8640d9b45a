"""A study's core areas, checked against the circuit that will join them."""

from __future__ import annotations

import geopandas as gpd
import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox

from conservai_geo.connectivity import cores_estimate
from conservai_geo.connectivity.core_cells import burn_cores
from conservai_geo.connectivity.estimate import Estimate
from conservai_geo.errors import InputError, some, warn
from conservai_geo.export.wording import distance
from conservai_geo.grid import cell_size
from conservai_geo.pipeline.area import names_of, shapes_on
from conservai_geo.study import sections
from conservai_geo.study.fields import VectorFile

_TOO_LARGE = "[connectivity]: connecting the cores", "Give a coarser `resolution`."


def plan_cores(
    section: sections.Connectivity, grid: GeoBox, study_grid: GeoBox
) -> tuple[gpd.GeoDataFrame, Estimate]:
    """Return the cores, and the cost of connecting them once on the circuit's `grid`."""
    assert section.cores is not None
    cores = read_cores(section.cores, grid)
    # The cores' own cells are counted only once the grid is known to fit.
    cores_estimate(grid.shape.yx, len(cores)).require(*_TOO_LARGE)
    try:
        names, focals = burn_cores(cores.set_index("core"), grid)
    except InputError as error:
        raise InputError(f"{section.cores.path}: {error}") from None
    outline = focals.count_outline_cells(grid.width)
    estimate = cores_estimate(grid.shape.yx, len(cores), outline=outline, cells=focals.cells.size)
    estimate.require(*_TOO_LARGE)

    if (sharing := np.unique(focals.focal[pd.Index(focals.cells).duplicated(False)])).size:
        warn(
            f"{section.cores.path.name}: cores {some([names[k] for k in sharing])} share cells "
            "of the circuit. Cores that overlap have a resistance of 0, and count as one in C."
        )
    if "radius" in section.model_fields_set:
        warn(
            "[connectivity] radius does not limit movement between cores: every two are connected, "
            "however far apart. It sets only the margin of land that is read, the default "
            "`resolution`, and the default resistance of a scenario's `cut`."
        )
    if (own := cell_size(grid)) > 1.01 * (finest := cell_size(study_grid)):
        warn(
            f"[connectivity]: the circuit's cells of {distance(own)} are coarser than the study's "
            f"{distance(finest)}. Narrow corridors and gaps are blurred, which can change the "
            f"resistance between two cores several-fold. Compare with `resolution = {finest:g}`."
        )
    return cores, estimate


def read_cores(file: VectorFile, grid: GeoBox) -> gpd.GeoDataFrame:
    shapes = shapes_on(file, grid, {0, 2})
    names = names_of(shapes, file)
    if file.names is None and len(set(names)) < len(shapes):
        names = [str(index + 1) for index in shapes.index]
    cores = gpd.GeoDataFrame({"core": names}, geometry=shapes.geometry.array)
    cores = cores.dissolve("core", as_index=False, sort=False)
    if len(cores) < 2:
        raise InputError(f"{file.path} holds one core area. Give two or more features.")
    return cores
