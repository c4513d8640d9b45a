"""One way of compositing, in a process of its own: `APPROACH CATALOG GRID OUT`.

Each approach imports what it needs and returns the job. The job's own CPU and wall seconds are
printed, and its layers saved for comparison.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

THREADS = 2
BANDS = ["B02", "B03", "B04", "B08", "B11"]
INDICES = ["ndvi", "evi", "ndwi", "bsi"]
# The EPSG code, the left and top edges, and the cells of 10 m along a side.
Place = tuple[int, float, float, int]
Job = Callable[[], Any]


def floor(catalog: Path, place: Place) -> Job:
    """Decode every file once, and do nothing with it."""

    def decode(href: str) -> None:
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"), rasterio.open(href) as file:
            file.read(1)

    def job() -> None:
        hrefs = [asset["href"] for item in _items(catalog) for asset in item["assets"].values()]
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(decode, hrefs))

    return job


def conservai(catalog: Path, place: Place, cloud_buffer: float = 0) -> Job:
    from conservai_geo.imagery import composite, find_scenes
    from conservai_geo.imagery.composites.median import masked_median

    # Compiling, or loading what was compiled before, counts with the imports.
    masked_median(np.ones((1, 1), np.uint16), np.ones((1, 1), bool))

    def job() -> Any:
        grid = _geobox(place)
        scenes = find_scenes(catalog, grid, date(2024, 1, 1), date(2025, 1, 1), indices=INDICES)
        return _compute(composite(scenes, grid, indices=INDICES, cloud_buffer=cloud_buffer))

    return job


def conservai_buffered(catalog: Path, place: Place) -> Job:
    return conservai(catalog, place, cloud_buffer=40)


def stackstac(catalog: Path, place: Place) -> Job:
    import stackstac

    def job() -> Any:
        epsg, left, top, side = place
        bounds = (left, top - 10 * side, left + 10 * side, top)
        cube = stackstac.stack(_items(catalog), epsg=epsg, resolution=10, bounds=bounds)
        bands = cube.sel(band=BANDS)
        clear = cube.sel(band="SCL").isin([4, 5, 6, 7]) & bands.notnull().all("band")
        median = bands.where(clear).median("time")
        return _compute(_indices(*(median.sel(band=band, drop=True) for band in BANDS)))

    return job


def odc_stac(catalog: Path, place: Place) -> Job:
    import odc.stac
    import pystac

    def job() -> Any:
        items = [pystac.Item.from_dict(item) for item in _items(catalog)]
        odc.stac.configure_rio(cloud_defaults=True)
        cube = odc.stac.load(items, geobox=_geobox(place), chunks={"x": 1024, "y": 1024})
        clear = cube["SCL"].isin([4, 5, 6, 7])
        for band in BANDS:
            clear &= cube[band] != 0
        median = cube[BANDS].where(clear).median("time") * 0.0001 - 0.1
        return _compute(_indices(*(median[band] for band in BANDS)))

    return job


def _items(catalog: Path) -> list[dict]:
    return json.loads(catalog.read_text())["features"]


def _geobox(place: Place) -> Any:
    from odc.geo.geobox import GeoBox

    epsg, left, top, side = place
    return GeoBox((side, side), rasterio.Affine(10, 0, left, 0, -10, top), f"EPSG:{epsg}")


def _indices(blue: Any, green: Any, red: Any, nir: Any, swir: Any) -> Any:
    import xarray as xr

    return xr.Dataset(
        {
            "ndvi": (nir - red) / (nir + red),
            "evi": 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1),
            "ndwi": (green - nir) / (green + nir),
            "bsi": (swir + red - nir - blue) / (swir + red + nir + blue),
        }
    )


def _compute(layers: Any) -> Any:
    return layers.compute(scheduler="threads", num_workers=THREADS)


APPROACHES = {f.__name__: f for f in (floor, conservai, conservai_buffered, stackstac, odc_stac)}


def main(approach: str, catalog: str, place: str, out: str) -> None:
    if approach != "floor":
        import_module("distributed")  # dask would import it on its first computation.
    job = APPROACHES[approach](Path(catalog), tuple(json.loads(place)))
    cpu, wall = time.process_time(), time.perf_counter()
    layers = job()
    print(time.process_time() - cpu, time.perf_counter() - wall)
    if layers is not None:
        np.save(out, np.stack([layers[name].values[::7, ::7] for name in INDICES]))


if __name__ == "__main__":
    main(*sys.argv[1:])
