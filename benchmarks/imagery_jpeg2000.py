"""Requests and bytes for remote JPEG 2000, beside GDAL's own reads and the download estimate.

The scene is synthetic, with the size, tiles and compression of ESA's: a band of 10 m, one of 20 m
and the classes, on a loopback server.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from odc.geo.geobox import GeoBox

from benchmarks.imagery_scenes import scene_grid
from benchmarks.measure import report
from conservai_geo.imagery import composite, find_scenes
from conservai_geo.imagery.read import jpeg2000
from conservai_geo.imagery.read.download import download_estimate
from tests.imagery.scenes import ALWAYS, write_raster
from tests.imagery.servers import serve

SIDE = 10_980
GRID = scene_grid(SIDE)
AREAS = {
    "3 km": GRID[5500:5800, 5500:5800],
    "12 km": GRID[7000:8200, 3000:4200],
    "25 km": GRID[4000:6500, 6000:8500],
    "25 km in cells of 40 m": GRID[4000:6500, 6000:8500].zoom_out(4),
}


def write_scene(folder: Path) -> dict:
    """Write the files, with noise that varies so that tiles differ in size. Return the item."""
    random = np.random.default_rng(0)
    assets = {}
    for band, metres, tile in (("B08", 10, 1024), ("B11", 20, 640), ("SCL", 20, 640)):
        grid, path = scene_grid(SIDE, metres), folder / f"{band}.jp2"
        if band == "SCL":
            patches = random.integers(4, 6, (183, 183), np.uint8)
            values = patches.repeat(30, 0).repeat(30, 1)
        else:
            spread = random.integers(30, 250, (9, 9), np.uint16)
            spread = spread.repeat(grid.height // 9, 0).repeat(grid.width // 9, 1)
            values = 2000 + random.integers(0, 2**16, grid.shape.yx, np.uint16) % spread
        write_raster(path, values, grid, values.dtype, blockxsize=tile, blockysize=tile)
        assets[band] = {
            "href": str(path),
            "file:size": path.stat().st_size,
            "proj:transform": list(grid.affine[:6]),
            "raster:offset": -0.1,
        }
    outline = GRID.extent.to_crs(4326, resolution=10_000)
    return {
        "id": "synthetic",
        "collection": "sentinel-2-l2a",
        "bbox": list(outline.boundingbox),
        "geometry": outline.json,
        "properties": {"datetime": "2024-06-01T10:00:00Z", "proj:epsg": 32633},
        "assets": assets,
    }


def traffic(provider: Any, item: dict, grid: GeoBox) -> tuple[int, int, int, np.ndarray]:
    """Return a composite's requests, bytes, estimated bytes and values, with nothing cached."""
    provider.reset()
    provider.publish([item])
    scenes = find_scenes(provider.url(), grid, *ALWAYS, indices=["ndmi"])
    values = composite(scenes, grid, indices=["ndmi"])["ndmi"].values
    requests = provider.requests("jp2")
    fetched = sum(request["bytes"] for request in requests)
    return len(requests), fetched, download_estimate(scenes, grid, ["ndmi"]), values


def compare(provider: Any, item: dict, name: str) -> bool:
    requests, fetched, estimate, values = traffic(provider, item, AREAS[name])
    with patch.object(jpeg2000, "opener", lambda identity, fetch, with_gdal: with_gdal):
        gdal_requests, gdal_fetched, _, gdal_values = traffic(provider, item, AREAS[name])
    print(
        f"\n{name}: {requests} requests and {fetched / 1e6:.1f} MB; "
        f"GDAL alone {gdal_requests} and {gdal_fetched / 1e6:.1f} MB"
    )
    met = [
        report("  Requests, GDAL / ours", gdal_requests / requests, at_least=4),
        report("  Bytes, estimated / fetched", estimate / fetched, at_least=0.5, at_most=2),
        report("  Share of values equal to GDAL's", (values == gdal_values).mean(), at_least=1),
    ]
    return all(met)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, serve(folder) as provider:
        item = write_scene(Path(folder))
        met = [compare(provider, item, name) for name in AREAS]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
