"""Cells of latitude and longitude, over which a public copy averages all that it shows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.kriging import Floats
from conservai_geo.biodiversity.lattice import Lattice
from conservai_geo.errors import InputError
from conservai_geo.grid import BLOCK

_METRES_PER_DEGREE = 111_320
_MAX_CELLS = 20_000_000
# The typical distance from a square's centre to a point in it, in sides.
_OFF_CENTRE = 0.4


@dataclass(frozen=True)
class Cells:
    """The cells around a grid, with edges at multiples of `degrees`, numbered row by row."""

    ground: Ground
    degrees: float
    south: int
    west: int
    height: int
    width: int

    @classmethod
    def over(cls, ground: Ground, degrees: float) -> Cells:
        """Cover the grid, with one cell to spare on each side."""
        if not 0 < degrees <= 10:
            raise InputError(f"Cells of {degrees}° cannot be used. Try 0.1, 0.01 or 0.001.")
        rows, columns = (np.linspace(-1, size, 201) for size in ground.grid.shape.yx)
        (south, north), (west, east) = (
            (math.floor(angles.min() / degrees) - 1, math.ceil(angles.max() / degrees) + 1)
            for angles in ground.degrees(rows, columns)
        )
        if (north - south) * (east - west) > _MAX_CELLS:
            raise InputError(
                f"Cells of {degrees}° would divide this area into more than {_MAX_CELLS:,}. "
                "Choose larger ones."
            )
        return cls(ground, degrees, south, west, north - south, east - west)

    def number(self, latitude: ArrayLike, longitude: ArrayLike) -> NDArray[np.int64]:
        """Return each point's cell, or −1 for one that is far from the grid or has no position."""
        # The allowance keeps 5.47 on the edge of its cell, though 5.47 / 0.01 is 546.99...
        row = np.floor(np.asarray(latitude, float) / self.degrees + 1e-9) - self.south
        column = np.floor(self.ground.unwrap(longitude) / self.degrees + 1e-9) - self.west
        known = (row >= 0) & (row < self.height) & (column >= 0) & (column < self.width)
        return np.where(known, row * self.width + column, -1).astype(np.int64)

    def centres(self, numbers: ArrayLike) -> tuple[Floats, Floats]:
        """Return the cells' latitudes and longitudes."""
        row, column = np.divmod(np.asarray(numbers), self.width)
        longitude = (column + self.west + 0.5) * self.degrees
        return (row + self.south + 0.5) * self.degrees, (longitude + 180) % 360 - 180

    def means(self, layer: da.Array) -> NDArray[np.float32]:
        """Return the layer's mean in each cell, over the pixels that have a value."""
        blocks = layer.to_delayed(optimize_graph=False)
        tasks = [
            dask.delayed(self._sums)(blocks[index], rows, columns)
            for index, rows, columns in self.ground.windows()
        ]
        sums = np.zeros((2, self.height * self.width))
        for numbers, part in dask.compute(*tasks):
            sums[:, numbers] += part
        return np.where(sums[1] > 0, sums[0] / np.maximum(sums[1], 1), np.nan).astype(np.float32)

    def averaged(self, layer: da.Array) -> da.Array:
        """Give every pixel its cell's mean. That also fills a mask's outline out to whole cells."""
        return self.ground.map_windows(self._look_up, self.means(layer), [])

    def merge(self, stations: pd.DataFrame) -> pd.DataFrame:
        """Replace the stations of each cell that touches the grid by one at its centre.

        Only a station's cell is read. Its flags are not, since they say on which side of the
        area's edge it stands.
        """
        rows = stations.assign(cell=self.number(stations["latitude"], stations["longitude"]))
        rows = rows[(rows["cell"] >= 0) & rows["b_value"].notna()]
        merged = rows.groupby(["sensor", "period", "cell"], as_index=False).agg(
            stations=("b_value", "size"),
            coordinate_uncertainty=("coordinate_uncertainty", "max"),
            trap_nights=("trap_nights", "mean"),
            events=("events", "sum"),
            coverage=("coverage", "mean"),
            pooled_richness=("pooled_richness", "first"),
            b_value=("b_value", "mean"),
            b_variance=("b_variance", "mean"),
        )
        latitude, longitude = self.centres(merged["cell"].to_numpy(np.int64))
        displaced = _OFF_CENTRE * self.degrees * _METRES_PER_DEGREE
        merged = merged.assign(
            latitude=latitude,
            longitude=longitude,
            coordinate_uncertainty=np.hypot(merged["coordinate_uncertainty"].fillna(0), displaced),
            b_variance=merged["b_variance"] / merged["stations"],
            used=True,
        )
        touches = self.ground.holds(self.ground.locate(latitude, longitude))
        if not touches.all():
            everywhere = da.ones(self.ground.grid.shape.yx, chunks=BLOCK, dtype=np.float32)
            touches |= np.isfinite(self.means(everywhere))[merged["cell"]]
        return merged[touches].reset_index(drop=True)

    def sample(self, stations: pd.DataFrame, xy: Floats, layers: Any) -> Floats:
        """Return the averaged layers' values in merged stations' cells."""
        values = np.empty((len(stations), len(layers)))
        for column, layer in enumerate(layers):
            values[:, column] = self.means(layer)[stations["cell"]]
        # A cell smaller than a pixel may hold no pixel's centre.
        empty = np.isnan(values).all(axis=1) & self.ground.holds(xy)
        values[empty] = self.ground.means(layers, xy[empty], np.zeros(empty.sum()))
        return values

    def _numbers(self, rows: range, columns: range) -> NDArray[np.int64]:
        lattice = Lattice(rows, columns, 16)
        return self.number(
            *map(lattice.interpolate, self.ground.degrees(lattice.rows, lattice.columns))
        )

    def _sums(self, block: NDArray[Any], rows: range, columns: range) -> tuple[Any, Floats]:
        numbers = self._numbers(rows, columns)
        known = np.isfinite(block) & (numbers >= 0)
        counts = np.bincount(numbers[known])
        present = np.flatnonzero(counts)
        totals = np.bincount(numbers[known], block[known])
        return present, np.stack([totals[present], counts[present]])

    def _look_up(self, means: NDArray[Any], rows: range, columns: range, _: object) -> NDArray[Any]:
        return means[self._numbers(rows, columns)]
