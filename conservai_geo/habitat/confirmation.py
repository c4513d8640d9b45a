"""Which of the change between two periods is confirmed, and which may be the sky's doing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy import ndimage

from conservai_geo.grid import thin
from conservai_geo.habitat.change import LARGEST_SHIFT, Change, is_scene_wide
from conservai_geo.habitat.haze import Colours, as_colours, colour_shift, obscured
from conservai_geo.habitat.index import total

_SAMPLE = 100_000
_MOST_REACH = 128  # cells


@dataclass(frozen=True)
class Evidence:
    """How well the satellite saw a period.

    `colours` holds red, green, blue and, if the study has it, NDVI.
    """

    views: xr.DataArray
    colours: xr.Dataset | None = None


def enough_views(lower: Any, higher: Any, min_views: int) -> Any:
    """Cloud and shadow seldom make land look better, so the higher score needs one view less."""
    return (lower >= min_views) & (higher >= min_views - 1)


def moved_with_the_scene(change: Change, before: xr.DataArray) -> xr.DataArray | bool:
    """Mark what stands out only because the scene shifted further than `habitat_change` allows."""
    if not abs(change.median) > LARGEST_SHIFT:
        return False
    difference = change.layers["habitat"]
    sample = thin(xr.Dataset({"before": before, "difference": difference}), _SAMPLE)
    known = sample["difference"].notnull().values
    scores, differences = (sample[name].values[known] for name in ("before", "difference"))
    if not is_scene_wide(scores, differences, change.threshold):
        return False
    return abs(difference - change.median) <= change.threshold


def poorly_seen(
    change: Change,
    before: Evidence,
    after: Evidence,
    indices: Sequence[str],
    min_views: int,
    reach: int,
) -> xr.DataArray:
    """Mark the change that rests on few views, haze or shadow.

    `indices` are the terms that come from imagery. Cloud also lowers connectivity on the clear land
    beside it, so change from the other terms is judged by the imagery's within `reach` cells.
    """
    sign = change.layers["significant"]
    fell = sign < 0
    lower, higher = before.views.where(~fell, after.views), after.views.where(~fell, before.views)
    is_poor = ~enough_views(lower, higher, min_views)
    if before.colours is not None and after.colours is not None:
        is_poor |= _obscured_in_either(before.colours, after.colours, fell, change.median)
    shift = float(np.clip(change.median, -LARGEST_SHIFT, LARGEST_SHIFT))
    from_imagery = (total(change.layers[list(indices)]) - shift) * sign > change.threshold / 2
    if not reach:
        return is_poor & from_imagery
    votes = (xr.where(is_poor, np.int8(1), np.int8(-1)) * from_imagery).data
    reach = min(reach, _MOST_REACH)
    depth = tuple(min(reach, side) if blocks > 1 else 0 for side, blocks in _extent(votes))
    near = votes.map_overlap(partial(_outvoted, reach=reach), depth, "none", dtype=bool)
    return is_poor.where(from_imagery, sign.copy(data=near.rechunk(votes.chunks)))


def _extent(array: Any) -> list[tuple[int, int]]:
    return list(zip(array.shape, array.numblocks, strict=True))


def _outvoted(votes: NDArray[np.int8], reach: int) -> NDArray[np.bool_]:
    """Weigh the votes around each cell. Two passes of a box give nearer ones more weight."""
    if not (votes > 0).any():
        return np.zeros(votes.shape, bool)
    box = partial(ndimage.uniform_filter, size=reach // 2 * 2 + 1, mode="constant")
    return box(box(votes.astype(float))) > 1e-10


def _obscured_in_either(
    before: xr.Dataset, after: xr.Dataset, fell: xr.DataArray, median: float
) -> xr.DataArray:
    shift = np.zeros(4, np.float32)
    if abs(median) <= LARGEST_SHIFT:  # a larger shift may itself be haze
        samples = (thin(colours, _SAMPLE).to_dataarray().values for colours in (before, after))
        shift = colour_shift(*(as_colours(*sample) for sample in samples))
    return xr.apply_ufunc(
        partial(_obscured_block, shift),
        fell,
        *before.data_vars.values(),
        *after.data_vars.values(),
        dask="parallelized",
        output_dtypes=[bool],
    )


def _obscured_block(shift: Colours, fell: NDArray[np.bool_], *bands: Any) -> NDArray[np.bool_]:
    half = len(bands) // 2
    before, after = as_colours(*bands[:half]), as_colours(*bands[half:]) - shift[:, None, None]
    return obscured(after, before, fell) | obscured(before, after, ~fell)
