"""Core areas as labelled cells: derived from a score, or taken from shapes or a raster."""

from __future__ import annotations

from collections import defaultdict
from itertools import count
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from rasterio import features
from scipy import ndimage

from conservai_geo.arguments import checks_arguments
from conservai_geo.connectivity.core_cells import burn_cores
from conservai_geo.connectivity.corridors.search import NO_CORE, Labels
from conservai_geo.connectivity.corridors.terrain import metres_in_unit
from conservai_geo.connectivity.layers import like, on_one_grid, resistance_grid
from conservai_geo.errors import InputError, some, warn

_AROUND = np.ones((3, 3))
# A part that is cut off a core is too small to count if it is under both.
_SLIVER_SHARE, _SLIVER_CELLS = 0.01, 100


@checks_arguments
def find_cores(
    score: xr.DataArray, *, min_score: float, min_hectares: float, edge: float = 0.0
) -> xr.DataArray:
    """Find the large blocks of good habitat.

    Cells that touch at a side or a corner form one block.

    Parameters
    ----------
    score
        A habitat score in a projected CRS. It is loaded into memory.
    min_score
        The lowest score that counts as habitat.
    min_hectares
        The smallest core, after its edge is taken off.
    edge
        Metres. Habitat whose centre lies this near to the centre of a poorer cell is left out.
        Unknown cells and the raster's border make no edge.

    Returns
    -------
    xarray.DataArray
        The cores, numbered from 1 for the largest, and 0 elsewhere. `link_cores` takes it.

    Raises
    ------
    InputError
        If the layer is in degrees, or a size is negative.

    Examples
    --------
    >>> values = [[0.9, 0.1, 0.7, 0.8, 0.1], [0.1, 0.1, 0.9, 0.2, 0.1]]
    >>> score = xr.DataArray(values, {"y": [150, 50], "x": np.arange(5) * 100 + 50})
    >>> find_cores(score, min_score=0.6, min_hectares=2).values.astype(int).tolist()
    [[0, 0, 1, 1, 0], [0, 0, 1, 0, 0]]
    """
    if np.isnan(min_score):
        raise InputError("min_score is not a number. Give the least score of a core's cells.")
    if not (min_hectares >= 0 and edge >= 0):
        raise InputError(f"min_hectares is {min_hectares} and edge {edge}. Give 0 or more.")
    values, grid = np.asarray(on_one_grid(score=score)[0]), resistance_grid(score)
    sides = np.abs(grid.resolution.yx) * metres_in_unit(grid)
    # A score of 0.7 in single precision lies just under 0.7.
    is_good = values.astype(np.float32) >= np.float32(min_score)
    if edge and (is_poor := ~is_good & ~np.isnan(values)).any():
        is_good &= ndimage.distance_transform_edt(~is_poor, sides) > edge
    blocks, found = ndimage.label(is_good, _AROUND)
    hectares = np.bincount(blocks.ravel(), minlength=1)[1:] * sides.prod() / 1e4
    kept = np.argsort(-hectares, kind="stable")[: (hectares >= min_hectares * (1 - 1e-9)).sum()]
    numbers = np.zeros(found + 1)
    numbers[kept + 1] = np.arange(kept.size) + 1
    return like(score, numbers[blocks])


def label_cores(
    cores: gpd.GeoDataFrame | xr.DataArray, resistance: xr.DataArray
) -> tuple[Labels, list[Any]]:
    """Return each cell's core, as a position in the list of names."""
    if isinstance(cores, xr.DataArray):
        return _from_raster(np.asarray(on_one_grid(resistance=resistance, cores=cores)[1]))
    grid = resistance_grid(resistance)
    names, focals = burn_cores(cores, grid)
    sizes = np.bincount(focals.focal, minlength=focals.count)
    # The smaller core is written last, so that one inside another keeps its cells.
    order = np.argsort(-sizes[focals.focal], kind="stable")
    core = np.full(grid.shape.yx, NO_CORE, np.int32)
    core.ravel()[focals.cells[order]] = focals.focal[order]
    if (losing := np.unique(focals.focal[core.ravel()[focals.cells] != focals.focal])).size:
        warn(
            f"Cores overlap, and the cells that they share count for the smaller one. These "
            f"lose cells: {some([names[k] for k in losing])}."
        )
    return core, names


def divide_cores(
    core: Labels, names: list[Any], lost: NDArray[np.bool_]
) -> tuple[Labels, list[Any], list[Any]]:
    """Take land from cores, and make a core of each part that this cuts off, but for slivers.

    Return the cores, their names, and the names of those that were divided.
    """
    core, names, divided = core.copy(), names.copy(), []
    boxes = ndimage.find_objects(core + 1)
    for own in np.unique(core[lost & (core != NO_CORE)]):
        cells, gone = core[boxes[own]], lost[boxes[own]]
        inside = cells == own
        parts, least = _parts_cut_off(inside, gone), _SLIVER_SHARE * inside.sum()
        cells[inside & gone | (parts > 0)] = NO_CORE
        kept = np.flatnonzero(np.bincount(parts.ravel())[1:] >= min(least, _SLIVER_CELLS)) + 1
        titles = (f"{names[own]} (part {number})" for number in count(2))
        for part in kept:
            cells[parts == part] = len(names)
            names.append(next(title for title in titles if title not in names))
        divided += [names[own]] if kept.size else []
    return core, names, divided


def outlines(labels: NDArray[Any], mask: NDArray[np.bool_], affine: Affine) -> dict[int, Any]:
    """Return a valid multipolygon for each label among the masked cells."""
    parts = defaultdict(list)
    for outline, label in features.shapes(labels, mask, transform=affine) if mask.any() else ():
        shell, *holes = map(np.array, outline["coordinates"])
        parts[int(label)].append(shapely.Polygon(shell, holes))
    return {label: shapely.MultiPolygon(own) for label, own in parts.items()}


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


def _from_raster(values: NDArray[Any]) -> tuple[Labels, list[Any]]:
    inside = values > 0
    position, numbers = pd.factorize(values[inside], sort=True)
    if (broken := numbers[~np.isfinite(numbers) | (numbers != np.floor(numbers))]).size:
        raise InputError(
            f"The cores layer holds {broken[0]:g}, but cores are numbered 1, 2 and so on, with 0 "
            "elsewhere. To derive them from a score, use find_cores."
        )
    core = np.full(values.shape, NO_CORE, np.int32)
    core[inside] = position
    return core, numbers.astype(int).tolist()
