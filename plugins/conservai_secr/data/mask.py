"""The habitat mask: the cells in which an activity centre may lie."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from conservai_geo import InputError
from conservai_geo.plugin.tools import Displayed, Summary, checks_arguments
from conservai_secr.data.captures import Captures
from conservai_secr.data.coordinates import Points

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from odc.geo.geobox import GeoBox
    from pyproj import CRS

Habitat = Callable[[Points], NDArray[np.bool_]]
MOST_CELLS = 200_000
_MOST_PIXELS = 16_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Mask(Displayed):
    """Cells of habitat, as `make_mask` returns them.

    Attributes
    ----------
    xy
        The cells' centres, in the coordinates of the captures.
    cell_km2
        The area of one cell.
    covariates
        What log density is linear in: a value for each cell, in the covariate's own units.
    buffer
        How far the mask reaches from the detectors, in metres, if a distance ended it.
    habitat
        Says which points are habitat, if a map ended it.
    """

    xy: Points
    cell_km2: float
    covariates: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    buffer: float | None = None
    habitat: Habitat | None = None

    def __repr__(self) -> str:
        return f"<Mask: {len(self.xy):,} cells of {self.cell_km2 * 100:.4g} ha>"

    @property
    def spacing(self) -> float:
        """The side of a square cell, in metres."""
        return self.cell_km2**0.5 * 1000

    @checks_arguments
    def with_covariates(self, covariates: Mapping[str, ArrayLike]) -> Mask:
        """Return the mask with covariates of density.

        Parameters
        ----------
        covariates
            By name, a value for every row of `xy`.

        Returns
        -------
        Mask

        Raises
        ------
        InputError
            If a covariate has gaps, or is the same in every cell.
        """
        checked = {name: np.asarray(values, float) for name, values in covariates.items()}
        for name, values in checked.items():
            if values.shape != (len(self.xy),) or not np.isfinite(values).all():
                raise InputError(
                    f"The covariate {name} needs a number for each of the mask's "
                    f"{len(self.xy):,} cells. Fill its gaps, or leave those cells out."
                )
            if values.std() <= 1e-9 * abs(values).max():
                raise InputError(f"The covariate {name} is the same in every cell. Leave it out.")
        return replace(self, covariates=checked)

    def raster(self, crs: CRS | None) -> tuple[GeoBox, NDArray[np.int64]]:
        """Return a north-up grid over the mask, and each pixel's cell, or -1 outside it."""
        from affine import Affine
        from odc.geo.geobox import GeoBox

        step, (west, _), (_, north) = self.spacing, self.xy.min(axis=0), self.xy.max(axis=0)
        width, height = (np.round(np.ptp(self.xy, axis=0) / step) + 1).astype(int)
        if float(width) * height > _MOST_PIXELS:
            raise InputError(
                f"The mask spans {width:,} by {height:,} cells, too many to map. Correct any "
                "detector that is far from the others, or fit distant arrays one at a time."
            )
        x, y = np.meshgrid(west + step * np.arange(width), north - step * np.arange(height))
        gap, cell = KDTree(self.xy).query(np.dstack([x, y]), distance_upper_bound=0.75 * step)
        affine = Affine(step, 0, west - step / 2, 0, -step, north + step / 2)
        return GeoBox((int(height), int(width)), affine, crs), np.where(np.isfinite(gap), cell, -1)

    def _summary(self) -> Summary:
        facts = {"Cells": len(self.xy), "Spacing (m)": self.spacing, "Buffer (m)": self.buffer}
        area = {"Area (km²)": len(self.xy) * self.cell_km2, "Covariates": list(self.covariates)}
        return "Habitat mask", facts | area, None

    def _draw(self, ax: Axes, **style: Any) -> None:
        ax.scatter(*self.xy.T / 1000, **{"marker": "s", "s": 6, "linewidths": 0, **style})
        ax.set(title="Habitat mask", xlabel="x (km)", ylabel="y (km)", aspect="equal")


def resampled(mask: Mask, xy: Points, cell_km2: float) -> Mask:
    """Return other cells, with the covariates of the nearest of the mask's."""
    nearest = KDTree(mask.xy).query(xy)[1] if mask.covariates else None
    covariates = {name: values[nearest] for name, values in mask.covariates.items()}
    return replace(mask, xy=xy, cell_km2=cell_km2, covariates=covariates)


def default_spacing(captures: Captures, buffer: float) -> float:
    """Lay 64 cells from west to east as R's secr does, unless that is coarse or needlessly fine."""
    sigma, extent = captures.rough_sigma(), np.ptp(captures.xy, axis=0) + 2 * buffer
    spacing = min(np.clip(extent[0] / 64, sigma / 10, sigma / 2), buffer / 3)
    area = min(extent.prod(), len(captures.xy) * np.pi * buffer**2)
    return float(max(spacing, (2 * area / MOST_CELLS) ** 0.5))


def lattice(detectors: Points, buffer: float, spacing: float, corner: Points) -> Points:
    """Return the centres within `buffer` of a detector, of cells counted from `corner`."""
    if buffer / spacing > 1000 or len(detectors) * (buffer / spacing) ** 2 > 1e9:
        raise InputError(
            f"Cells of {spacing:g} m are too many for a buffer of {buffer:g} m. Space them wider."
        )
    # Blocks keep the work in proportion to the mask when arrays of detectors lie far apart.
    side = int(np.ceil(buffer / spacing)) + 1
    homes = np.unique(np.floor((detectors - corner) / spacing / side), axis=0)
    around = np.indices((3, 3)).reshape(2, -1).T - 1
    blocks = np.unique((homes[:, None] + around).reshape(-1, 2), axis=0)
    cells = (blocks[:, None] * side + np.indices((side, side)).reshape(2, -1).T).reshape(-1, 2)
    xy = corner + (cells + 0.5) * spacing
    xy = xy[KDTree(detectors).query(xy, distance_upper_bound=buffer * 1.01)[0] <= buffer]
    return xy[np.lexsort(xy.T)]


def buffered(
    detectors: Points, buffer: float, spacing: float, habitat: Habitat | None = None
) -> Mask:
    """Return square cells round the detectors, less those that are not habitat."""
    xy = lattice(detectors, buffer, spacing, detectors.min(axis=0) - buffer)
    return Mask(xy[habitat(xy)] if habitat else xy, spacing**2 / 1e6, {}, buffer, habitat)
