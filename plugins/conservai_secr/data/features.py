"""A study's features as covariates on the mask."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import xarray as xr
from pyproj import CRS
from scipy.spatial import KDTree

from conservai_geo import InputError, warn
from conservai_secr.data.coordinates import move
from conservai_secr.data.mask import Mask

_POINTS_ACROSS = 3
_TOLERATED_GAPS = 0.1


def with_features(mask: Mask, crs: CRS | None, features: xr.Dataset, names: Sequence[str]) -> Mask:
    """Give each cell its mean of each feature. A cell with no data takes the nearest cell's."""
    if unknown := [name for name in names if name not in features]:
        raise InputError(
            f"The covariate {unknown[0]!r} is not a feature of the study. "
            f"Choose from: {', '.join(map(str, features.data_vars))}."
        )
    if not names:
        return mask
    grid = features[names[0]].odc.geobox
    # Averaging blocks first keeps a large study out of memory.
    block = max(int(mask.spacing / _POINTS_ACROSS / abs(grid.resolution.x)), 1)
    blocks = dict.fromkeys(features[names[0]].dims, block)
    windows = features[list(names)].drop_vars(blocks).coarsen(blocks, boundary="pad")
    coarse = windows.mean().compute()  # type: ignore[attr-defined]
    offsets = (np.indices((_POINTS_ACROSS,) * 2).reshape(2, -1).T + 0.5) / _POINTS_ACROSS - 0.5
    points = move(
        (mask.xy[:, None] + offsets * mask.spacing).reshape(-1, 2), crs, CRS(grid.crs.wkt)
    )
    columns, rows = ~grid.affine @ tuple(points.T)
    on_grid = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
    at = tuple((along[on_grid] // block).astype(int) for along in (rows, columns))
    covariates = {}
    for name in names:
        sampled = np.full(len(points), np.nan)
        sampled[on_grid] = coarse[name].to_numpy()[at]
        covariates[name] = _cell_means(mask, sampled.reshape(len(mask.xy), -1), name)
    return mask.with_covariates(covariates)


def _cell_means(mask: Mask, sampled: np.ndarray, name: str) -> np.ndarray:
    counts = np.isfinite(sampled).sum(axis=1)
    known = counts > 0
    if not known.any():
        raise InputError(
            f"The covariate {name} has no data round the detectors. Check the `crs`, and that "
            "the study's area holds them."
        )
    if 1 - known.mean() > _TOLERATED_GAPS:
        warn(
            f"The covariate {name} has no data in {1 - known.mean():.0%} of the capture-recapture "
            "mask, where the nearest value was used. Widen the study's area to hold the buffer."
        )
    means = np.where(np.isfinite(sampled), sampled, 0).sum(axis=1)[known] / counts[known]
    return means[KDTree(mask.xy[known]).query(mask.xy)[1]]
