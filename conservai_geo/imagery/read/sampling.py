"""Which pixel of a file lies under the centre of each cell of a grid.

All bands and dates of a tile share their pixels' positions. So these are worked out once for a
block, and after that bringing a band onto the grid is a plain look-up, even from another CRS.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio.windows import Window

from conservai_geo.imagery.read.kernels import Positions, locate_cells, narrow_window, take_cells

# A centre on the line between two pixels takes the later one, whatever the rounding.
_NUDGE = 1e-6
# Between exact points this far apart, interpolation errs by millimetres.
_LATTICE_METRES = 500


@dataclass(frozen=True)
class Tile:
    """A square of pixels in a scene's CRS."""

    crs: str
    affine: Affine
    side: int


@dataclass(frozen=True)
class Lookup:
    """A window of a file, and the place in it of each cell: by row and column, or one by one."""

    window: Window
    lines: tuple[Positions, Positions] | None = None
    cells: Positions | None = None
    #: The cells that the file covers, when they are found by row and column.
    covered: tuple[slice, slice] = (slice(None), slice(None))

    def read(self, dataset: Any, layer: int, out: NDArray[Any]) -> None:
        """Fill `out`, with 0 where the file does not reach."""
        if out[self.covered].shape != out.shape:
            out[:] = 0
        if self.lines is None and self.cells is None:
            dataset.read(layer, window=self.window, out=out[self.covered])
            return
        pixels = np.empty((self.window.height + 1, self.window.width), out.dtype)
        pixels[-1] = 0
        dataset.read(layer, window=self.window, out=pixels[:-1])
        if self.lines is not None:
            rows, columns = self.lines
            # With the default mode, NumPy would write to a copy of `out` first.
            pixels.take(columns, axis=1).take(rows, axis=0, out=out[self.covered], mode="clip")
        elif self.cells is not None:
            take_cells(pixels.reshape(-1), self.cells.reshape(-1), out.reshape(-1))


class Sampler:
    """Finds and remembers the look-ups of one grid. Threads may share it.

    With a tile, only the cells in it are `wanted`, and the others may be left without data.
    """

    def __init__(self, grid: GeoBox, tile: Tile | None = None) -> None:
        self.grid = grid
        self.shape = grid.shape.yx
        self._wkt = grid.crs.wkt if grid.crs else ""
        self._cell_metres = cell_metres(grid)
        self._lookups: dict[Any, Lookup | None] = {}
        self._lock = threading.Lock()
        self.wanted: NDArray[np.bool_] | None = None
        if tile is not None:
            found = self._by_cells(tile.crs, tile.affine, (tile.side, tile.side))
            if found is None or found.cells is None:
                self.wanted = np.zeros(self.shape, bool)
            else:
                self.wanted = found.cells < found.window.height * found.window.width

    def pixels_per_cell(self, wkt: str, transform: Affine) -> float:
        """Return how many of a file's pixels lie along a cell's shorter side."""
        return min(self._cell_metres) / min(_pixel_metres(wkt, transform))

    def lookup(self, wkt: str, transform: Affine, shape: tuple[int, int]) -> Lookup | None:
        """Return the look-up for a file, or None if the file misses the grid."""
        key = (wkt, transform[:6], shape)
        with self._lock:
            if key not in self._lookups:
                relative = ~transform @ self.grid.affine
                if same_crs(self._wkt, wkt) and relative.b == relative.d == 0:
                    self._lookups[key] = self._by_lines(relative, shape)
                else:
                    self._lookups[key] = self._by_cells(wkt, transform, shape)
            return self._lookups[key]

    def _by_lines(self, relative: Affine, shape: tuple[int, int]) -> Lookup | None:
        axes = ((relative.e, relative.f), (relative.a, relative.c))
        lines, covered, spans = [], [], []
        for (step, start), cells, size in zip(axes, self.shape, shape, strict=True):
            pixels = np.floor(start + step * (np.arange(cells) + 0.5) + _NUDGE)
            inside = np.flatnonzero((pixels >= 0) & (pixels < size))
            if not inside.size:
                return None
            pixels = pixels[inside].astype(np.int32)
            covered.append(slice(inside[0], inside[-1] + 1))
            spans.append((int(pixels.min()), int(pixels.max()) + 1))
            lines.append(pixels - pixels.min())
        one_to_one = all(np.array_equal(line, np.arange(len(line))) for line in lines)
        return Lookup(
            Window.from_slices(*spans),
            lines=None if one_to_one else (lines[0], lines[1]),
            covered=(covered[0], covered[1]),
        )

    def _by_cells(self, wkt: str, transform: Affine, shape: tuple[int, int]) -> Lookup | None:
        affine = self.grid.affine
        step = int(np.clip(_LATTICE_METRES / max(self._cell_metres), 4, 32))
        # The lattice is tied to the CRS and not to the block, so that all blocks agree on it.
        column, row = ~affine @ (0, 0)
        first = (int(np.floor(0.123 - row)) % step, int(np.floor(0.123 - column)) % step)
        rows, columns = (
            np.arange(-skip, size + step, step) + 0.5
            for skip, size in zip(first, self.shape, strict=True)
        )
        x, y = affine @ tuple(np.meshgrid(columns, rows))
        with np.errstate(invalid="ignore"):
            columns, rows = ~transform @ transformer(self._wkt, wkt).transform(x, y)
        lattice = np.stack([rows, columns]) + _NUDGE
        known = lattice[:, np.isfinite(lattice).all(axis=0)]
        if not known.size:
            return None
        low = np.maximum(np.floor(known.min(axis=1)), 0)
        high = np.minimum(np.floor(known.max(axis=1)) + 1, shape)
        if (high <= low).any():
            return None
        (top, left), (height, width) = map(int, low), map(int, high - low)
        cells = np.empty(self.shape, np.int32)
        locate_cells(lattice - low[:, None, None], step, first, (height, width), cells)
        if self.wanted is not None:
            down, across, height, width = narrow_window(cells, self.wanted, (height, width))
            top, left = top + down, left + across
        return Lookup(Window(left, top, width, height), cells=cells) if height else None


def cell_metres(grid: GeoBox) -> tuple[float, float]:
    """Return a cell's height and width in metres, at the middle of a grid."""
    middle = grid.affine @ Affine.translation(grid.width / 2, grid.height / 2)
    return _pixel_metres(grid.crs.wkt if grid.crs else "", middle)


@lru_cache(maxsize=256)
def same_crs(first: str, second: str) -> bool:
    """Say whether two texts describe one CRS."""
    return first == second or pyproj.CRS(first).equals(second, ignore_axis_order=True)


def _pixel_metres(wkt: str, transform: Affine) -> tuple[float, float]:
    height = float(np.hypot(transform.b, transform.e))
    width = float(np.hypot(transform.a, transform.d))
    unit, in_degrees = _unit_metres(wkt)
    narrowing = float(np.cos(np.radians(transform.f))) if in_degrees else 1.0
    return height * unit, width * unit * narrowing


@lru_cache(maxsize=256)
def _unit_metres(wkt: str) -> tuple[float, bool]:
    crs = pyproj.CRS(wkt)
    if crs.is_geographic:
        return 111_195.0, True
    return crs.axis_info[0].unit_conversion_factor, False


@lru_cache(maxsize=64)
def transformer(source: str, target: str) -> pyproj.Transformer:
    """Return the transformer between two CRSs, with x first."""
    return pyproj.Transformer.from_crs(source, target, always_xy=True)
