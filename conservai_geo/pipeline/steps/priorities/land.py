"""Cutting the study area into planning units, and summing layers into them block by block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import shapely
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio.features import rasterize
from scipy import sparse

from conservai_geo.errors import InputError, note
from conservai_geo.export.wording import distance
from conservai_geo.files.crs import parts_of
from conservai_geo.grid import BLOCK, blocks_of, cell_size, lazy_layers
from conservai_geo.pipeline.area import Area, names_of, shapes_on
from conservai_geo.pipeline.steps.priorities.parcels import apart, cost_per_hectare
from conservai_geo.scheduler import for_each_block
from conservai_geo.study.priorities import Parcels, Priorities

Floats = NDArray[np.float64]
Labels = NDArray[np.intp]

#: The last two units: all the land that is protected, and all that cannot be chosen.
PROTECTED, REST = -2, -1
_USUAL_UNITS, _MOST_UNITS = 2500, 500_000
_LAYERS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Land:
    """The units' shapes, which do not overlap. `side` is None for parcels, which have `names`.

    `costs` are those that the parcels give, if they do, and NaN for a parcel that has none.
    """

    grid: GeoBox
    shapes: NDArray[Any]
    side: float | None
    names: list[str]
    costs: Floats | None = None

    @cached_property
    def hectares(self) -> Floats:
        return shapely.area(self.shapes) / 1e4

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    def labels(self, block: GeoBox) -> Labels:
        """Number each cell's unit. A cell outside the area has the number after the last."""
        near = np.sort(self._tree.query(block.extent.geom))[::-1]
        cells = np.full(block.shape.yx, len(self.shapes), np.int32)
        if len(near):
            rasterize(zip(self.shapes[near], near, strict=True), out=cells, transform=block.affine)
        return cells.astype(np.intp)

    def boundaries(self) -> tuple[Labels, sparse.coo_array]:
        """Count each unit's cells, and the metres of cell edge between each pair of labels."""
        count, (width, height) = len(self.shapes) + 1, map(abs, self.grid.resolution.xy)
        cells, metres = np.zeros(count, np.intp), sparse.csr_array((count, count))
        # A margin of one cell, so that the edges between blocks and round the grid are counted.
        for block in blocks_of(self.grid.pad(1)).values():
            labels = self.labels(block.pad(1))[1:, 1:]
            own = labels[:-1, :-1]
            cells += np.bincount(own.ravel(), minlength=count)
            for other, length in (labels[:-1, 1:], height), (labels[1:, :-1], width):
                ends = np.sort([own[own != other], other[own != other]], axis=0)
                lengths = np.full(ends.shape[1], length)
                metres += sparse.csr_array((lengths, tuple(ends)), (count, count))
        return cells[:-1], metres.tocoo()

    def sums(self, layers: Sequence[xr.DataArray], doing: str) -> Floats:
        """Return each layer's sum over each unit's cells, as (unit, layer). NaN counts as 0."""
        totals = np.zeros((len(layers), len(self.shapes) + 1))

        def add(into: Floats, top: int, left: int, blocks: Sequence[NDArray[Any]]) -> None:
            height, width = blocks[0].shape
            labels = self.labels(self.grid[top : top + height, left : left + width]).ravel()
            for total, block in zip(into, blocks, strict=True):
                total += np.bincount(labels, np.nan_to_num(block.ravel(), posinf=0), len(total))

        for start in range(0, len(layers), _LAYERS_AT_ONCE):
            batch = slice(start, start + _LAYERS_AT_ONCE)
            arrays = [layer.chunk(BLOCK).data for layer in layers[batch]]
            for_each_block(arrays, partial(add, totals[batch]), doing)
        return totals[:, :-1].T

    def painted(self, values: dict[str, Floats]) -> xr.Dataset:
        """Return lazy layers in which each cell has its unit's value."""
        table = np.array([np.r_[own, np.nan] for own in values.values()], np.float32)
        paint = partial(_paint, tuple(shapely.to_wkb(self.shapes)), table)
        return lazy_layers(paint, self.grid, list(values))


def _paint(stored: tuple[bytes, ...], table: NDArray[Any], block: GeoBox) -> NDArray[Any]:
    return table[:, Land(block, shapely.from_wkb(stored), None, []).labels(block)]


def divide(area: Area, section: Priorities, unavailable: Any) -> Land:
    """Cut the land that may be chosen into squares or parcels."""
    grid, whole = area.grid, area.boundary.union_all().intersection(area.grid.extent.geom)
    protected = shapely.Polygon()
    if section.protected:
        reserves = shapes_on(section.protected, grid, {2}).union_all()
        protected = parts_of(reserves.intersection(whole), {2})
    if unavailable.intersection(protected).area >= cell_size(grid) ** 2:
        note("Land that is both protected and unavailable counts as protected.")
    free, side, names = whole.difference(unavailable).difference(protected), None, np.empty(0)
    rates = None
    if isinstance(section.unit, Parcels):
        parcels = shapes_on(section.unit, grid, {2})
        names, uncut = np.array(names_of(parcels, section.unit)), apart(parcels, section.unit)
        rates = cost_per_hectare(parcels, section.unit) if section.unit.cost else None
    else:
        side = section.unit or _usual_side(whole.area, cell_size(grid))
        uncut = _squares(grid, side)
    shapes = _clipped(uncut, free)
    # Cutting leaves slivers, which would be sites of no size.
    kept = shapely.area(shapes) > 0.01 * cell_size(grid) ** 2
    if not kept.any():
        raise InputError("[priorities]: all of the land is protected or unavailable. Check those.")
    rest = whole.difference(protected).difference(free if side else shapely.union_all(shapes))
    ends = np.array([parts_of(shape, {2}) for shape in (protected, rest)], object)
    costs = None
    if rates is not None:
        locked = [np.nansum(rates * shapely.area(_clipped(uncut, shape))) for shape in ends]
        costs = np.r_[(rates * shapely.area(shapes))[kept], locked] / 1e4
    return Land(grid, np.r_[shapes[kept], ends], side, [] if side else names[kept].tolist(), costs)


def _usual_side(area: float, cell: float) -> float:
    side = cell * max(1, round(float(f"{(area / _USUAL_UNITS) ** 0.5:.1g}") / cell))
    note(f"Priorities are chosen among squares of {distance(side)}. `unit` sets another size.")
    return side


def _squares(grid: GeoBox, side: float) -> NDArray[Any]:
    west, south, east, north = grid.boundingbox
    cell = max(map(abs, grid.resolution.xy))
    least = max(cell, ((east - west) * (north - south) / _MOST_UNITS) ** 0.5)
    if side < least * (1 - 1e-6):
        why = "smaller than the study's cells" if side < cell else f"over {_MOST_UNITS:,} in number"
        raise InputError(
            f"[priorities] unit: squares of {side:g} m would be {why}. "
            f"Give {np.ceil(least):.0f} or more."
        )
    x = west + side * np.arange(np.ceil((east - west) / side) + 1)
    y = north - side * np.arange(np.ceil((north - south) / side) + 1)[:, None]
    return shapely.box(x[:-1], y[1:], x[1:], y[:-1]).ravel()


def _clipped(shapes: NDArray[Any], free: Any) -> NDArray[Any]:
    shapely.prepare(free)
    cut = np.where(shapely.intersects(free, shapes), shapes, shapely.Polygon())
    for index in np.flatnonzero(~shapely.covers(free, cut) & ~shapely.is_empty(cut)):
        cut[index] = parts_of(cut[index].intersection(free), {2})
    return cut


def not_negative(place: str) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Return what refuses a raster's negative and infinite cells as they are read."""
    return partial(_not_negative, place)


def _not_negative(place: str, cells: NDArray[Any]) -> NDArray[Any]:
    if (wrong := (cells < 0) | np.isinf(cells)).any():
        raise InputError(
            f"{place} holds {cells[wrong][0]:g}, and must be finite and not negative. "
            "If that means no data, declare it so in the file."
        )
    return cells
