"""What is known of the planning units before a run: their costs, boundaries and locks."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import xarray as xr

from conservai_geo.errors import InputError, warn
from conservai_geo.export.wording import hectares
from conservai_geo.files.coverage import check_raster
from conservai_geo.files.rasters import read_raster
from conservai_geo.pipeline.area import Area
from conservai_geo.pipeline.steps.priorities.land import (
    PROTECTED,
    REST,
    Floats,
    Land,
    not_negative,
)
from conservai_geo.planning.units import Units, require_room
from conservai_geo.study.priorities import Priorities


def own_raster(path: Path, key: str, area: Area) -> xr.DataArray:
    """Check a raster of costs or amounts, and bring it onto the grid."""
    convert = not_negative(f"[priorities] {key}: {path.name}")
    check_raster(path, area.grid, area.boundary.geometry, convert=convert)
    return read_raster(path, area.grid, convert=convert, smooth=False)


def _costs(land: Land, area: Area, section: Priorities) -> Floats:
    """Return each unit's cost, or NaN where none is known."""
    if not section.cost:
        return land.hectares if land.costs is None else land.costs
    layer = own_raster(section.cost, "cost", area)
    totals, known = land.sums([layer, layer.notnull().astype(np.float32)], "Costs").T
    return totals / np.where(known > 0, known, np.nan) * land.hectares


def empty_units(land: Land, area: Area, section: Priorities) -> tuple[Units, Floats]:
    """Return the units with no feature yet, and the hectares that a cell of each stands for."""
    cells, metres = land.boundaries()
    count, inner = len(cells), metres.col < len(cells)
    protected, unavailable = np.arange(count) == count + PROTECTED, cells == 0
    if land.side is None and (small := unavailable[:PROTECTED].sum()):
        warn(
            f"[priorities] unit: {small:,} parcel(s) are too small for the study's cells, and "
            "cannot be chosen. Use a finer resolution, or merge them."
        )
    cost = _costs(land, area, section)
    if not np.nansum(cost):
        raise InputError("[priorities] cost: no land has a cost above 0. Check the costs.")
    if (lacking := (np.isnan(cost) & ~unavailable)[:PROTECTED]).any():
        lost = hectares(land.hectares[:PROTECTED] @ lacking)
        warn(f"[priorities] cost: {lost} ha lie in units with no cost, and cannot be chosen.")
    unavailable |= np.isnan(cost)
    cost = np.nan_to_num(cost)
    unavailable[[PROTECTED, REST]] = False, True
    try:
        require_room(cost[PROTECTED], cost.sum(), section.budget)
    except InputError as error:
        raise InputError(f"[priorities] budget: {error}") from None
    units = Units(
        np.empty((count, 0)),
        cost,
        land.hectares * 1e4,
        np.array([metres.row[inner], metres.col[inner]], np.intp),
        metres.data[inner],
        np.bincount(metres.row[~inner], metres.data[~inner], count).astype(float),
        protected,
        unavailable,
    )
    return units, land.hectares / cells.clip(1)
