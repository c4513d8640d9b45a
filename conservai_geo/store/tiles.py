"""Uncompressed GeoTIFFs that hold only the tiles with data, and their overviews."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from conservai_geo.files.aligned import average
from conservai_geo.grid import crs_of
from conservai_geo.store.precision import for_display

TILE = 512
#: The row and column, among the tiles, of each one that holds data.
Tiles = set[tuple[int, int]]


def tile_side(grid: GeoBox) -> int:
    """A tile is compressed whole, so a small grid gets a small one."""
    return next((side for side in (128, 256) if max(grid.shape) <= side), TILE)


def placement(grid: GeoBox) -> dict[str, Any]:
    """Return the part of a rasterio profile that a grid settles."""
    size = {"width": grid.width, "height": grid.height}
    return {"crs": crs_of(grid).wkt, "transform": grid.affine, **size}


@dataclass
class TileWriter:
    file: Any
    tiles: Tiles = field(default_factory=set)

    def write(self, top: int, left: int, bands: NDArray[Any]) -> None:
        """Write (band, y, x) cells that start at the corner of a tile."""
        side = self.file.block_shapes[0][0]
        for row, column in product(*(range(0, size, side) for size in bands.shape[1:])):
            tile = bands[:, row : row + side, column : column + side]
            if tile.any() if self.file.nodata == 0 else not np.isnan(tile).all():
                window = Window(left + column, top + row, tile.shape[2], tile.shape[1])
                self.file.write(tile, window=window)
                self.tiles.add(((top + row) // side, (left + column) // side))


@contextmanager
def tile_writer(path: Path, grid: GeoBox, side: int, **bands: Any) -> Iterator[TileWriter]:
    """Create a file. `bands` is the rest of its rasterio profile."""
    layout = {"tiled": True, "blockxsize": side, "blockysize": side, "sparse_ok": True}
    profile = {"driver": "GTiff", "bigtiff": "IF_SAFER", **layout, **placement(grid), **bands}
    with rasterio.open(path, "w", **profile) as file:
        writer = TileWriter(file)
        yield writer
    check_written(path, writer.tiles)


def check_written(path: Path, tiles: Tiles) -> None:
    """GDAL writes the last tiles as it closes a file, and raises nothing if that fails."""
    size = path.stat().st_size
    with rasterio.open(path) as file:
        for row, column in tiles:
            start, length = (
                int(file.get_tag_item(f"BLOCK_{key}_{column}_{row}", "TIFF", 1) or 0)
                for key in ("OFFSET", "SIZE")
            )
            if not (start and length and start + length <= size):
                raise RasterioIOError(f"{path.name} is incomplete")


def add_overviews(path: Path, grid: GeoBox, tiles: Tiles) -> None:
    """Halve a float32 layer again and again, each time into the `.ovr` file that GDAL looks for.

    GDAL's own averaging takes longer than compressing the layer, and visits empty tiles too.
    """
    side = tile_side(grid)
    if max(grid.shape) <= side:
        return
    half, coarser = grid.zoom_out(2), path.with_name(f"{path.name}.ovr")
    with (
        rasterio.open(path) as source,
        tile_writer(coarser, half, side, count=1, dtype="float32", nodata=math.nan) as target,
    ):
        for row, column in sorted({(row // 2, column // 2) for row, column in tiles}):
            cells = source.read(1, window=Window(*(2 * side * x for x in (column, row, 1, 1))))
            if any(odd := [size % 2 for size in cells.shape]):
                cells = np.pad(cells, [(0, extra) for extra in odd], "edge")
            halved = average(cells, Affine.scale(2), (len(cells) // 2, cells.shape[1] // 2))
            target.write(row * side, column * side, for_display(halved)[np.newaxis])
    if max(half.shape) > side:
        add_overviews(coarser, half, target.tiles)
