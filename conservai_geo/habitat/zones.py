"""Hectares by habitat class, for the whole area and for each zone."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from odc.geo.roi import roi_from_points

from conservai_geo.files.vectors import burn
from conservai_geo.grid import BlockSet, cell_size, grid_of
from conservai_geo.scheduler import for_each_block

WHOLE_AREA = "Whole area"
NO_DATA = "no data"


def class_names(breaks: Sequence[float]) -> list[str]:
    """Name the classes. Each includes its lower break.

    >>> class_names([0.5])
    ['0 to 0.5', '0.5 to 1']
    """
    return [f"{low:g} to {high:g}" for low, high in pairwise([0, *breaks, 1])]


def hectares_by_class(
    habitat: xr.DataArray,
    inside: xr.DataArray,
    zones: gpd.GeoDataFrame | None,
    breaks: Sequence[float],
    only: BlockSet | None = None,
) -> pd.DataFrame:
    """Return `zone`, `habitat_class`, `hectares` and `mean_habitat`, for cells that are `inside`.

    A cell belongs to each zone that holds its centre, so zones may overlap. Cells where H is
    unknown form a class of their own, so that a zone's rows add up to its area in every period.
    `only` may name the blocks that hold every cell inside.
    """
    grid = grid_of(habitat)
    names = [WHOLE_AREA, *([] if zones is None else zones["zone"])]
    classes = [*class_names(breaks), NO_DATA]
    counts, sums = np.zeros((2, len(names), len(classes)))

    def add(zone: int, values: NDArray[Any]) -> None:
        # NaN sorts after infinity, into the class of no data.
        index = np.digitize(values, np.array([*breaks, np.inf], np.float32))
        counts[zone] += np.bincount(index, minlength=len(classes))
        sums[zone] += np.bincount(index, values, minlength=len(classes))

    def count(top: int, left: int, blocks: Sequence[NDArray[Any]]) -> None:
        values, within = blocks
        add(0, values[within])
        if zones is None:
            return
        block = grid[top : top + values.shape[0], left : left + values.shape[1]]
        for zone in zones.sindex.query(block.extent.geom):
            shape = zones.geometry.iloc[zone]
            corners = [~block.affine @ corner for corner in (shape.bounds[:2], shape.bounds[2:])]
            window: Any = roi_from_points(np.array(corners), block.shape)
            if values[window].size:
                add(zone + 1, values[window][within[window] & burn(shape, block[window])])

    for_each_block([habitat.data, inside.data], count, "Counting hectares", only)
    return pd.DataFrame(
        {
            "zone": np.repeat(names, len(classes)),
            "habitat_class": np.tile(classes, len(names)),
            "hectares": counts.ravel() * cell_size(grid) ** 2 / 1e4,
            "mean_habitat": (sums / np.where(counts > 0, counts, np.nan)).ravel(),
        }
    )
