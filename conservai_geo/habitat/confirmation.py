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
from conservai_geo.habitat.change import LARGEST_SHIFT, Change
from conservai_geo.habitat.haze import (
    ColourShift,
    as_colours,
    colour_shift,
    follows_the_scene,
    greenness,
    obscured,
)
from conservai_geo.habitat.index import total
from conservai_geo.habitat.shifts import measure_shift

_SAMPLE = 100_000
_MOST_REACH = 128  # cells


@dataclass(frozen=True)
class Evidence:
    """How well the satellite saw a period.

    `colours` holds red, green, blue and, if the study has it, NDVI.
    """

    habitat: xr.DataArray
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
    shift = measure_shift(
        sample["before"].values, sample["difference"].values, fixed=change.threshold
    )
    return abs(difference - shift.size) <= change.threshold


def poorly_seen(
    change: Change,
    before: Evidence,
    after: Evidence,
    indices: Sequence[str],
    min_views: int,
    reach: int,
) -> xr.DataArray:
    """Mark the change that rests on few views, haze, shadow or a shift in the scene's colour.

    `indices` are the terms that come from imagery. Cloud also lowers connectivity on the clear land
    beside it, so change from the other terms is judged by the imagery's within `reach` cells.
    """
    sign = change.layers["significant"]
    fell = sign < 0
    lower, higher = before.views.where(~fell, after.views), after.views.where(~fell, before.views)
    is_poor = ~enough_views(lower, higher, min_views) | _by_colour(change, before, after)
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


def _by_colour(change: Change, before: Evidence, after: Evidence) -> xr.DataArray | bool:
    if before.colours is None or after.colours is None:
        return False
    earlier, later = (
        thin(colours.assign(habitat=habitat), _SAMPLE).to_dataarray().values
        for colours, habitat in ((before.colours, before.habitat), (after.colours, after.habitat))
    )
    steady = measure_shift(earlier[-1], later[-1] - earlier[-1]).steady
    colours = as_colours(*earlier[:-1]), as_colours(*later[:-1])
    return xr.apply_ufunc(
        partial(_block_by_colour, colour_shift(*colours, steady)),
        change.layers["significant"],
        *before.colours.data_vars.values(),
        *after.colours.data_vars.values(),
        dask="parallelized",
        output_dtypes=[bool],
    )


def _block_by_colour(shift: ColourShift, sign: NDArray[Any], *bands: Any) -> NDArray[np.bool_]:
    found, half = abs(sign) > 0, len(bands) // 2
    fell, cells = sign[found] < 0, [band[found] for band in bands]
    before, as_seen = as_colours(*cells[:half]), as_colours(*cells[half:])
    after, start = shift.undo(as_seen), greenness(before)
    shifted = follows_the_scene(greenness(as_seen) - start, greenness(after) - start)
    found[found.copy()] = shifted | obscured(after, before, fell) | obscured(before, after, ~fell)
    return found
