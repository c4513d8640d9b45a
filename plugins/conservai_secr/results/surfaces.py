"""Maps of density, each with its standard deviation."""

from __future__ import annotations

import numpy as np
import xarray as xr
from odc.geo.xr import xr_coords
from scipy.ndimage import gaussian_filter

from conservai_secr.model.kernel import Floats
from conservai_secr.model.likelihood import Likelihood


def density_surfaces(model: Likelihood, links: Floats, sigma_m: float, seed: int) -> xr.Dataset:
    """Average over the rows of `links`, and over sessions. See `Fit.surfaces`."""
    rng, mask = np.random.default_rng(seed), model.mask
    grid, cell = mask.raster(model.captures.crs)
    inside, width = cell >= 0, sigma_m / mask.spacing
    cover = gaussian_filter(inside.astype(float), width, mode="constant")[inside]
    per_km2 = 1 / (mask.cell_km2 * len(model.captures.sessions))

    def smoothed(values: Floats) -> Floats:
        image = np.where(inside, values[cell], 0.0)
        return gaussian_filter(image, width, mode="constant")[inside] / cover

    expected, realised, drawn = _Moments(), _Moments(), _Moments()
    unknown_centres = np.zeros(len(mask.xy))
    for link in links:
        density = model.density(link)
        seen, centres = model.centres(link)
        unseen = (density * (1 - seen)).sum(axis=0) * mask.cell_km2
        expected.add(density.mean(axis=0))
        realised.add((centres.sum(axis=0) + unseen) * per_km2)
        unknown_centres += ((centres * (1 - centres)).sum(axis=0) + unseen) * per_km2**2
        homes = (centres.cumsum(axis=1)[:, :-1] < rng.random((len(centres), 1))).sum(axis=1)
        counts = np.bincount(homes, minlength=len(unseen)) + rng.poisson(np.minimum(unseen, 1e12))
        drawn.add(smoothed(counts * per_km2))

    pixels = cell[inside]
    layers = {
        "expected": expected.mean()[pixels],
        "expected_sd": expected.variance()[pixels] ** 0.5,
        "realised": realised.mean()[pixels],
        "realised_sd": (realised.variance() + unknown_centres / len(links))[pixels] ** 0.5,
        "smoothed": smoothed(realised.mean()),
        "smoothed_sd": drawn.variance() ** 0.5,
    }
    surfaces = xr.Dataset(coords=xr_coords(grid, dims=("y", "x")))
    for name, values in layers.items():
        image = np.full(cell.shape, np.nan, np.float32)
        image[inside] = values
        surfaces[name] = (("y", "x"), image, {"units": "animals per km²", "nodata": np.nan})
    return surfaces


class _Moments:
    def __init__(self) -> None:
        self.count, self.total, self.squares = 0, np.zeros(1), np.zeros(1)

    def add(self, values: Floats) -> None:
        self.count += 1
        self.total, self.squares = self.total + values, self.squares + values**2

    def mean(self) -> Floats:
        return self.total / self.count

    def variance(self) -> Floats:
        return np.maximum(self.squares / self.count - self.mean() ** 2, 0)
