"""Positions on the study grid in metres, and layers' means around points."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from odc.geo.geobox import GeoBox
from pyproj import Geod, Transformer

from conservai_geo.biodiversity.kriging import Floats
from conservai_geo.errors import InputError
from conservai_geo.grid import BLOCK


@dataclass(frozen=True)
class Ground:
    """A grid seen as a plane in metres from its first corner, whatever the units of its CRS."""

    grid: GeoBox
    cell_width: float
    cell_height: float
    longitude: float

    @classmethod
    def of(cls, grid: GeoBox) -> Ground:
        """Measure a cell at the grid's centre."""
        columns = grid.width / 2 + np.array([0, 1, 0])
        rows = grid.height / 2 + np.array([0, 0, 1])
        longitude, latitude = _to_degrees(grid, columns, rows)
        start = longitude[[0, 0]], latitude[[0, 0]]
        width, height = Geod(ellps="WGS84").inv(*start, longitude[1:], latitude[1:])[2]
        return cls(grid, float(width), float(height), float(longitude[0]))

    def locate(self, latitude: ArrayLike, longitude: ArrayLike) -> Floats:
        """Return the points' (x, y)."""
        to_grid = Transformer.from_crs("EPSG:4326", str(self.grid.crs), always_xy=True)
        x, y = to_grid.transform(self.unwrap(longitude).tolist(), np.asarray(latitude).tolist())
        # Points that the projection cannot reach come back infinite.
        x, y = (np.where(np.isfinite(v), v, np.nan) for v in (x, y))
        columns, rows = ~self.grid.affine @ (x, y)
        return np.column_stack([columns * self.cell_width, rows * self.cell_height])

    def degrees(self, rows: NDArray[Any], columns: NDArray[Any]) -> tuple[Floats, Floats]:
        """Return the latitude and longitude of the centres of these rows and columns."""
        longitude, latitude = _to_degrees(self.grid, *np.meshgrid(columns + 0.5, rows + 0.5))
        return latitude, self.unwrap(longitude)

    def unwrap(self, longitude: ArrayLike) -> Floats:
        """Return longitudes that run on smoothly where the grid crosses 180°."""
        longitude = np.asarray(longitude, float)
        return longitude - 360 * np.round((longitude - self.longitude) / 360)

    def holds(self, xy: Floats) -> NDArray[np.bool_]:
        """Say which points lie on the grid."""
        size = self.grid.width * self.cell_width, self.grid.height * self.cell_height
        return np.asarray(((xy >= 0) & (xy < size)).all(axis=1))

    def x(self, columns: ArrayLike) -> Floats:
        """Return the x of columns' centres."""
        return (np.asarray(columns) + 0.5) * self.cell_width

    def y(self, rows: ArrayLike) -> Floats:
        """Return the y of rows' centres."""
        return (np.asarray(rows) + 0.5) * self.cell_height

    def blocked(self, layer: xr.DataArray) -> da.Array:
        """Return a layer's values as float32, in the grid's blocks."""
        if layer.shape != tuple(self.grid.shape.yx):
            raise InputError(
                f"The layer {layer.name!r} has the shape {layer.shape}, and the study grid "
                f"{tuple(self.grid.shape.yx)}. Reproject it onto the grid first."
            )
        return da.asarray(layer.data).rechunk(BLOCK).astype(np.float32)

    def windows(self) -> Iterator[tuple[tuple[int, int], range, range]]:
        """Yield each block's index, rows and columns."""
        height, width = self.grid.shape.yx
        for i, top in enumerate(range(0, height, BLOCK)):
            for j, left in enumerate(range(0, width, BLOCK)):
                yield (i, j), range(height)[top : top + BLOCK], range(width)[left : left + BLOCK]

    def map_windows(
        self, compute: Callable[..., Any], model: object, layers: Sequence[da.Array], *depth: int
    ) -> da.Array:
        """Build a lazy (*depth, y, x) array from ``compute(model, rows, columns, blocks)``."""
        # One task holds the model, so a cluster receives it once and not with every block.
        shared = dask.delayed(model, traverse=False)
        delayed = [layer.to_delayed(optimize_graph=False) for layer in layers]
        blocks: list[list[da.Array]] = [[] for _ in range(0, self.grid.height, BLOCK)]
        for index, rows, columns in self.windows():
            task = dask.delayed(compute)(shared, rows, columns, [layer[index] for layer in delayed])
            shape = *depth, len(rows), len(columns)
            blocks[index[0]].append(da.from_delayed(task, shape, np.float32))
        return da.block(blocks)

    def means(self, layers: Sequence[da.Array], xy: Floats, radius: Floats) -> Floats:
        """Return each layer's mean within a radius of each point on the grid, as (point, layer).

        The cell under a point always counts. Sums are taken block by block, so that the disc
        around a position fuzzed by many kilometres needs no more memory than a small one.
        """
        sums = np.zeros((2, len(xy), len(layers)))
        delayed = [layer.to_delayed(optimize_graph=False) for layer in layers]
        cell = np.array([self.cell_width, self.cell_height])
        reach = radius[:, None] + cell
        points, tasks = [], []
        for index, rows, columns in self.windows():
            x, y = self.x(columns), self.y(rows)
            near = ((xy + reach > (x[0], y[0])) & (xy - reach < (x[-1], y[-1]))).all(axis=1)
            if layers and near.any():
                under = (np.floor(xy[near] / cell) + 0.5) * cell
                blocks = [layer[index] for layer in delayed]
                points.append(near)
                tasks.append(dask.delayed(_disc_sums)(blocks, x, y, xy[near], under, radius[near]))
        for near, part in zip(points, dask.compute(*tasks), strict=True):
            sums[:, near] += part
        totals, counts = sums
        return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def _disc_sums(
    blocks: Sequence[NDArray[Any]], x: Floats, y: Floats, xy: Floats, under: Floats, radius: Floats
) -> Floats:
    sums = np.zeros((2, len(xy), len(blocks)))
    for point, ((east, south), (own_x, own_y)) in enumerate(zip(xy, under, strict=True)):
        columns = np.flatnonzero((abs(x - east) <= radius[point]) | (x == own_x))
        rows = np.flatnonzero((abs(y - south) <= radius[point]) | (y == own_y))[:, None]
        disc = (x[columns] - east) ** 2 + (y[rows] - south) ** 2 <= radius[point] ** 2
        disc |= (x[columns] == own_x) & (y[rows] == own_y)
        if disc.any():
            window = np.s_[rows[0, 0] : rows[-1, 0] + 1, columns[0] : columns[-1] + 1]
            for layer, block in enumerate(blocks):
                values = block[window][disc]
                values = values[np.isfinite(values)]
                sums[:, point, layer] = values.sum(dtype=float), values.size
    return sums


def _to_degrees(grid: GeoBox, columns: Any, rows: Any) -> tuple[Floats, Floats]:
    to_degrees = Transformer.from_crs(str(grid.crs), "EPSG:4326", always_xy=True)
    return to_degrees.transform(*(grid.affine @ (columns, rows)))
