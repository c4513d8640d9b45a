"""The layers of B's species models: in cells no finer than a station sees, and at three radii."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.kriging import Floats, Observations
from conservai_geo.biodiversity.lattice import Lattice
from conservai_geo.biodiversity.stations import SURROUNDINGS_M
from conservai_geo.grid import as_layer
from conservai_geo.species.maps import Evaluate, lazy_map
from conservai_geo.species.surroundings import at_radii, coarsened

RADII = 3
# The finest radius in a survey of small plots, where it may be under a camera's surroundings.
_PLOT_M = 30.0
# A cell of 100 m on a map measures a little more or less on the ground, and must count as 100.
_ALLOWANCE = 1.01
# Any CRS in metres would do for the plane, which is never reprojected.
_PLANE = "EPSG:3857"

# Takes lazy layers and what to call the wait, and returns them, perhaps computed and on disk.
Keep = Callable[[xr.Dataset, str], xr.Dataset]


@dataclass(frozen=True, eq=False)
class Covariates:
    """Features' means in cells `step` times the study's, by radius and then by feature."""

    names: list[str]
    layers: xr.Dataset
    ground: Ground
    step: int
    radii: Floats
    keep: Keep

    @classmethod
    def of(
        cls, features: Mapping[str, da.Array], ground: Ground, stations: Observations, keep: Keep
    ) -> Covariates:
        """Prepare features at the scales of which these stations can tell."""
        cell = max(ground.cell_width, ground.cell_height)
        radii = _radii(stations, cell)
        step = int(radii[0] * _ALLOWANCE / cell)
        plane = GeoBox(
            ground.grid.shape, Affine.scale(ground.cell_width, ground.cell_height), _PLANE
        )
        # Numbered, since a feature may bear the name that another's mean would get.
        fine = {str(n): as_layer(_finite(x), plane) for n, x in enumerate(features.values())}
        means = at_radii(coarsened(xr.Dataset(fine), step), list(radii * _ALLOWANCE))
        return cls(list(features), keep(means, "Covariates for B"), ground, step, radii, keep)

    def around(self, xy: Floats, radius: Floats) -> Floats:
        """Return each layer's mean within a radius of each point, as (point, layer)."""
        fine, step = self.ground, self.step
        coarse = replace(
            fine,
            grid=fine.grid.zoom_out(step),
            cell_width=fine.cell_width * step,
            cell_height=fine.cell_height * step,
        )
        return coarse.means(list(map(coarse.blocked, self.layers.values())), xy, radius)

    def only(self, chosen: NDArray[np.bool_]) -> Covariates:
        """Keep these features, at all their radii."""
        layers = pd.Index(list(self.layers))[np.tile(chosen, RADII)]
        return replace(
            self, names=pd.Index(self.names)[chosen].tolist(), layers=self.layers[list(layers)]
        )

    def map(self, evaluate: Evaluate, depth: int) -> list[da.Array]:
        """Predict in the coarse cells, and interpolate each of `depth` values to the study's."""
        stack = lazy_map(evaluate, depth, self.layers, list(self.layers), None)
        values = xr.Dataset({f"value_{n}": layer for n, layer in enumerate(stack)})
        return [self._enlarged(x.data) for x in self.keep(values, "Mapping B").values()]

    def _enlarged(self, coarse: da.Array) -> da.Array:
        if self.step == 1:
            return self.ground.blocked(xr.DataArray(coarse))
        blocks: dict[int, list[da.Array]] = {}
        for (row, _), *window in self.ground.windows():
            # A coarse cell's value belongs to its middle.
            rows, columns = (
                range(x.start - self.step // 2, x.stop - self.step // 2) for x in window
            )
            lattice = Lattice(rows, columns, self.step)
            down, across = (
                (nodes // self.step).clip(0, size - 1)
                for nodes, size in zip((lattice.rows, lattice.columns), coarse.shape, strict=True)
            )
            part = coarse[down[0] : down[-1] + 1, across[0] : across[-1] + 1].rechunk(-1)
            # Given the array itself, dask would copy all that lies behind it for every block.
            part = part.to_delayed(optimize_graph=False).item()
            task = dask.delayed(_interpolated)(lattice, part, down - down[0], across - across[0])
            block = da.from_delayed(task, (len(rows), len(columns)), np.float32)
            blocks.setdefault(row, []).append(block)
        return da.block(list(blocks.values()))


def reach_of_stations(uncertainty: float) -> float:
    """Return the most metres from a station or a cell at which B reads a feature."""
    # The widest radius, the station's own disc, and a few coarse cells.
    return 25 * max(uncertainty, SURROUNDINGS_M)


def _radii(stations: Observations, cell: float) -> Floats:
    """Run from 100 m to 2 km, or less in a small survey, and from no less than a position's error.

    A mean over much of a survey is only a position by another name, which misleads beyond it.
    """
    tenth = np.hypot(*np.ptp(stations.xy, axis=0)) / 10
    finest = max(
        np.clip(tenth / 20, _PLOT_M, SURROUNDINGS_M), np.median(stations.uncertainty), cell
    )
    return np.geomspace(finest, np.clip(tenth, 4 * finest, 20 * finest), RADII)


def _finite(layer: da.Array) -> da.Array:
    return da.where(da.isfinite(layer), layer, np.float32("nan"))


def _interpolated(
    lattice: Lattice, part: NDArray[Any], down: NDArray[Any], across: NDArray[Any]
) -> NDArray[Any]:
    return lattice.interpolate(part[np.ix_(down, across)])
