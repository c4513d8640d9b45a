"""Core areas on a raster: the cells that they cover, and tables of their pairs."""

from __future__ import annotations

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio import features

from conservai_geo.connectivity.pairwise.focal_cells import Focals
from conservai_geo.errors import InputError, warn


def burn_cores(cores: gpd.GeoDataFrame, grid: GeoBox) -> tuple[list[Any], Focals]:
    """Return the cores' names and cells: those with their centre inside, or else any touched."""
    if grid.crs is not None and cores.crs is not None:
        cores = cores.to_crs(grid.crs.wkt)
    number, names = pd.factorize(cores.index, use_na_sentinel=False)
    cells = [_cells_under(shape, grid.affine, grid.shape.yx) for shape in cores.geometry]
    focal = np.repeat(number, [part.size for part in cells])
    outside = [str(names[k]) for k in np.setdiff1d(number, focal)]
    if len(names) - len(outside) < 2:
        raise InputError(
            f"{len(names) - len(outside)} of the {len(names)} cores lie on the resistance raster, "
            "and at least two must. Check that both have the right CRS and cover the same place."
        )
    if outside:
        warn(f"These cores lie outside the resistance raster: {', '.join(outside)}.")
    return names.tolist(), Focals(len(names), focal, np.concatenate(cells))


def pair_table(names: list[Any], included: NDArray[np.bool_], **matrices: Any) -> pd.DataFrame:
    """Return a row for each included pair of cores, with a column for each matrix."""
    a, b = np.nonzero(np.triu(included))
    values = {column: matrix[a, b] for column, matrix in matrices.items()}
    return pd.DataFrame({"core_a": pd.Index(names)[a], "core_b": pd.Index(names)[b], **values})


def _cells_under(shape: Any, affine: Affine, size: tuple[int, ...]) -> NDArray[np.int64]:
    nothing = np.empty(0, np.int64)
    if shape is None or shape.is_empty or not np.isfinite(shape.bounds).all():
        return nothing
    in_cells = shapely.affinity.affine_transform(shape, (~affine).to_shapely())
    left, top, right, bottom = np.floor(in_cells.bounds).astype(int)
    left, top = max(left, 0), max(top, 0)
    window = min(bottom + 1, size[0]) - top, min(right + 1, size[1]) - left
    if min(window) <= 0:
        return nothing
    corner = Affine.translation(left, top)
    for all_touched in (False, True):
        burnt = features.rasterize([in_cells], window, transform=corner, all_touched=all_touched)
        if burnt.any():
            break
    row, column = np.nonzero(burnt)
    return (row + top) * size[1] + column + left
