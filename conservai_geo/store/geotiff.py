"""Streaming lazy layers into GeoTIFFs: plain ones for a run's own use, and the result's COGs."""

from __future__ import annotations

import errno
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import rasterio
import rasterio.shutil
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioIOError

from conservai_geo.files.bands import GDAL_CACHE_BYTES, own_band
from conservai_geo.files.rasters import lazy_band
from conservai_geo.grid import BLOCK, BlockSet, as_layers, grid_of
from conservai_geo.progress import progress_bar
from conservai_geo.resources import core_count
from conservai_geo.scheduler import for_each_block
from conservai_geo.store.tiles import (
    Tiles,
    add_overviews,
    check_written,
    placement,
    tile_side,
    tile_writer,
)

_FLOAT = {"count": 1, "dtype": "float32", "nodata": np.nan}


def described(layer: xr.DataArray, quantity: str, units: str) -> xr.DataArray:
    """Say what a layer holds. The words reach its file."""
    return layer.drop_attrs(deep=False).assign_attrs(long_name=quantity, units=units)


def open_layers(files: Mapping[str, Path], grid: GeoBox) -> xr.Dataset:
    """Read files lazily onto a grid, each with its description."""
    layers, attrs = {}, {}
    for name, path in files.items():
        with rasterio.open(path) as file:
            attrs[name] = {"long_name": file.descriptions[0] or name, "units": file.units[0] or ""}
            own = GeoBox(file.shape, file.transform, file.crs.to_wkt())
        layers[name] = lazy_band(own_band(path.resolve(), own), grid)
    return as_layers(layers, grid, attrs)


def write_scratch(
    layers: xr.Dataset, scratch: Path, description: str, only: BlockSet | None = None
) -> dict[str, Path]:
    """Compute layers once, into uncompressed files in a new folder under `scratch`.

    With `only`, the other blocks are not computed, and hold no data.
    """
    return {name: x for name, (x, _) in _write_plain(layers, scratch, description, only).items()}


def write_layers(
    layers: xr.Dataset,
    files: Mapping[str, tuple[Path, bool]],
    scratch: Path,
    tag: str,
    doing: str,
    only: BlockSet | None = None,
) -> xr.Dataset:
    """Write layers as COGs, and return them as they are read back.

    `files` holds each one's path, and whether it is categorical. `tag` says where the weights came
    from, which every file states.
    """
    grid, plain = grid_of(layers), _write_plain(layers, scratch, doing, only, WEIGHTS=tag)

    def compress(name: str) -> None:
        (path, tiles), (target, categorical) = plain[name], files[name]
        with _writing_to(path.parent):
            if not categorical:
                add_overviews(path, grid, tiles)
        _compress(path, tiles, target, grid, categorical)

    with (
        progress_bar("Compressing", len(files)) as advance,
        ThreadPoolExecutor(min(core_count(), 8)) as pool,
    ):
        for _ in pool.map(compress, files):
            advance(1)
    return open_layers({name: path for name, (path, _) in files.items()}, grid)


def write_tile(
    cells: NDArray[Any], grid: GeoBox, path: Path, attrs: Mapping[str, str], tag: str
) -> None:
    """Write a layer that fits in one tile, and so has no overviews, straight from memory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.MemoryFile() as memory:
        with memory.open(**_cog(grid), **placement(grid), **_FLOAT) as file:
            file.write(cells, 1)
            _describe(file, attrs, {"WEIGHTS": tag})
        path.write_bytes(memory.getbuffer())


def write_picture(
    bands: xr.Dataset, target: Path, scratch: Path, tag: str, doing: str, only: BlockSet
) -> None:
    """Write red, green and blue bytes as one COG, in which 0 is no data."""
    plain, grid = Path(tempfile.mkdtemp(dir=scratch)) / target.name, grid_of(bands)
    profile = {"count": 3, "dtype": "uint8", "nodata": 0, "photometric": "RGB"}
    with _writing_to(plain.parent), tile_writer(plain, grid, tile_side(grid), **profile) as writer:
        writer.file.descriptions = tuple(map(str, bands))
        writer.file.update_tags(WEIGHTS=tag)
        for_each_block(
            [band.chunk(BLOCK).data for band in bands.values()],
            lambda top, left, blocks: writer.write(top, left, np.stack(blocks)),
            doing,
            only,
        )
    _compress(plain, writer.tiles, target, grid, False)


def _write_plain(
    layers: xr.Dataset, scratch: Path, doing: str, only: BlockSet | None, **tags: str
) -> dict[str, tuple[Path, Tiles]]:
    folder, grid, writers = Path(tempfile.mkdtemp(dir=scratch)), grid_of(layers), {}
    with _writing_to(folder), ExitStack() as stack:
        for name, layer in layers.items():
            new = tile_writer(folder / f"{name}.tif", grid, tile_side(grid), **_FLOAT)
            writers[str(name)] = stack.enter_context(new)
            _describe(writers[str(name)].file, layer.attrs, tags)

        def write(top: int, left: int, blocks: Sequence[NDArray[Any]]) -> None:
            for writer, block in zip(writers.values(), blocks, strict=True):
                writer.write(top, left, block.astype(np.float32, copy=False)[np.newaxis])

        arrays = [da.asarray(layer.data).rechunk(BLOCK) for layer in layers.values()]
        for_each_block(arrays, write, doing, only)
    return {name: (folder / f"{name}.tif", writer.tiles) for name, writer in writers.items()}


def _describe(file: Any, attrs: Mapping[str, str], tags: Mapping[str, str]) -> None:
    file.set_band_description(1, attrs.get("long_name", ""))
    file.set_band_unit(1, attrs.get("units", ""))
    file.update_tags(**tags)


def _compress(plain: Path, tiles: Tiles, target: Path, grid: GeoBox, categorical: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with _writing_to(target.parent):
        resampling = "NEAREST" if categorical else "AVERAGE"
        rasterio.shutil.copy(plain, target, overview_resampling=resampling, **_cog(grid))
        check_written(target, tiles)
    while plain.exists():
        plain.unlink()
        plain = plain.with_name(f"{plain.name}.ovr")


def _cog(grid: GeoBox) -> dict[str, Any]:
    compression = {"compress": "DEFLATE", "level": 1, "predictor": "YES", "sparse_ok": "TRUE"}
    return {"driver": "COG", "blocksize": tile_side(grid), "bigtiff": "IF_SAFER", **compression}


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES, COG_TMP_COMPRESSION="NONE"):
            yield
    except (RasterioIOError, CPLE_BaseError) as error:
        # GDAL drops the system's error number, and a full disk is by far the likeliest.
        raise OSError(errno.ENOSPC, str(error.__cause__ or error), str(folder)) from error
