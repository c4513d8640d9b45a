"""Streaming lazy layers into GeoTIFFs: plain ones for a run's own use, and the result's COGs."""

from __future__ import annotations

import errno
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from conservai_geo.files.bands import GDAL_CACHE_BYTES
from conservai_geo.files.rasters import read_raster
from conservai_geo.grid import BLOCK, crs_of, grid_of
from conservai_geo.progress import progress_bar
from conservai_geo.resources import core_count
from conservai_geo.scheduler import for_each_block


def described(layer: xr.DataArray, quantity: str, units: str) -> xr.DataArray:
    """Say what a layer holds. The words reach its file."""
    return layer.drop_attrs(deep=False).assign_attrs(long_name=quantity, units=units)


def open_layers(files: Mapping[str, Path], grid: GeoBox) -> xr.Dataset:
    """Read files lazily onto a grid, each with its description."""
    layers = {}
    for name, path in files.items():
        with rasterio.open(path) as source:
            quantity, units = source.descriptions[0] or name, source.units[0] or ""
        layers[name] = described(read_raster(path, grid), quantity, units)
    return xr.Dataset(layers)


def write_scratch(layers: xr.Dataset, scratch: Path, description: str) -> dict[str, Path]:
    """Compute layers once, into uncompressed files in a new folder under `scratch`."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    files = {str(name): folder / f"{name}.tif" for name in layers.data_vars}
    with _writing_to(folder), ExitStack() as stack:
        targets = [stack.enter_context(_create(files[name], layers[name])) for name in files]

        def write(top: int, left: int, blocks: Sequence[NDArray[Any]]) -> None:
            for target, block in zip(targets, blocks, strict=True):
                window = Window(left, top, block.shape[1], block.shape[0])
                target.write(block.astype(np.float32, copy=False), 1, window=window)

        for_each_block([layers[name].chunk(BLOCK).data for name in files], write, description)
        stack.close()
        for path in files.values():
            _check_written(path)
    return files


def write_layers(
    layers: xr.Dataset, files: Mapping[str, tuple[Path, bool]], scratch: Path, tag: str, doing: str
) -> xr.Dataset:
    """Write layers as COGs, and return them as they are read back.

    `files` holds each one's path, and whether it is categorical. `tag` says where the weights came
    from, which every file states.
    """
    plain = write_scratch(layers, scratch, doing)
    with (
        progress_bar("Compressing", len(files)) as advance,
        ThreadPoolExecutor(min(core_count(), 8)) as pool,
    ):
        for _ in pool.map(lambda name: _compress(plain[name], *files[name], tag), files):
            advance(1)
    return open_layers({name: path for name, (path, _) in files.items()}, grid_of(layers))


def write_picture(bands: xr.Dataset, target: Path, scratch: Path, tag: str, doing: str) -> None:
    """Write red, green and blue bytes as one COG, in which 0 is no data."""
    plain = Path(tempfile.mkdtemp(dir=scratch)) / target.name
    profile = _profile(grid_of(bands)) | {"count": 3, "dtype": "uint8", "nodata": 0}
    with _writing_to(plain.parent):
        with rasterio.open(plain, "w", photometric="RGB", **profile) as file:
            file.descriptions = tuple(map(str, bands))

            def write(top: int, left: int, blocks: Sequence[NDArray[Any]]) -> None:
                file.write(np.stack(blocks), window=Window(left, top, *blocks[0].shape[::-1]))

            for_each_block([band.chunk(BLOCK).data for band in bands.values()], write, doing)
        _check_written(plain)
    _compress(plain, target, False, tag)


def _compress(plain: Path, target: Path, categorical: bool, tag: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with _writing_to(target.parent):
        with rasterio.open(plain, "r+") as source:
            source.update_tags(WEIGHTS=tag)
        rasterio.shutil.copy(
            plain,
            target,
            driver="COG",
            compress="DEFLATE",
            level=1,
            predictor="YES",
            bigtiff="IF_SAFER",
            overview_resampling="NEAREST" if categorical else "AVERAGE",
        )
        _check_written(target)
    plain.unlink()


def _profile(grid: GeoBox) -> dict[str, Any]:
    place = {"crs": crs_of(grid).wkt, "transform": grid.affine}
    size = {"width": grid.width, "height": grid.height}
    return {"driver": "GTiff", "tiled": True, "bigtiff": "IF_SAFER", **place, **size}


def _create(path: Path, layer: xr.DataArray) -> Any:
    profile = _profile(grid_of(layer))
    target = rasterio.open(path, "w", count=1, dtype="float32", nodata=np.nan, **profile)
    target.set_band_description(1, layer.attrs.get("long_name", ""))
    target.set_band_unit(1, layer.attrs.get("units", ""))
    return target


def _check_written(path: Path) -> None:
    """GDAL writes the last tiles as it closes a file, and raises nothing if that fails."""
    size = path.stat().st_size
    with rasterio.open(path) as file:
        for (row, column), _ in file.block_windows(1):
            start, length = (
                int(file.get_tag_item(f"BLOCK_{key}_{column}_{row}", "TIFF", 1) or 0)
                for key in ("OFFSET", "SIZE")
            )
            if not (start and length and start + length <= size):
                raise RasterioIOError(f"{path.name} is incomplete")


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES, COG_TMP_COMPRESSION="NONE"):
            yield
    except (RasterioIOError, CPLE_BaseError) as error:
        # GDAL drops the system's error number, and a full disk is by far the likeliest.
        raise OSError(errno.ENOSPC, str(error.__cause__ or error), str(folder)) from error
