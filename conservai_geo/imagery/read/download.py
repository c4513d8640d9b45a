"""How much a composite will download, from the catalog alone."""

from __future__ import annotations

import math
from collections.abc import Sequence

from odc.geo.geobox import GeoBox

from conservai_geo.grid import BLOCK
from conservai_geo.imagery import footprints
from conservai_geo.imagery.indices import SCL, bands_for
from conservai_geo.imagery.network import is_remote
from conservai_geo.imagery.read.sampling import cell_metres
from conservai_geo.imagery.scene import Scene

# Compressed sizes: a full 10 m band of 10980 x 10980 pixels takes some 120 to 240 MB as a GeoTIFF,
# and 110 MB as JPEG 2000.
_BYTES_PER_PIXEL, _BYTES_PER_CLASS = 1.6, 0.1
_JPEG_2000_SHARE = 0.6
_TILE_METRES = 10_240
# JPEG 2000 bands of 20 m have tiles of 640 pixels, which do not line up with the blocks.
_JPEG_2000_COARSE_TILE_METRES = 12_800
# Those that are fetched in looking for the wanted ones, for each row of tiles.
_JPEG_2000_EXTRA_TILES = 1.5
_SCENE_METRES = 109_800
_HEADER_BYTES = 16_384


def download_estimate(
    scenes: Sequence[Scene], grid: GeoBox, indices: Sequence[str], true_colour: bool = False
) -> int:
    """Estimate the bytes that `composite` fetches with nothing cached. Local files count 0.

    It is a rough figure, from typical tile sizes and compression. Cloud lowers the real one.
    """
    area = footprints.of_grid(grid)
    height, width = cell_metres(grid)
    square_metres_per_degree = height * width * grid.height * grid.width / area.area
    cell = min(height, width)
    total = 0.0
    for scene in scenes:
        outline = footprints.beside(scene.footprint, area)
        side = math.sqrt(outline.intersection(area).area * square_metres_per_degree)
        blocks = 1 if max(grid.shape.yx) <= BLOCK else 1 + side / (BLOCK * cell)
        for name in (*bands_for(indices, true_colour), SCL):
            band = scene.bands[name]
            if not is_remote(band.href):
                continue
            native = band.resolution or (10 if name in ("B02", "B03", "B04", "B08") else 20)
            per_square_metre = (_BYTES_PER_CLASS if name == SCL else _BYTES_PER_PIXEL) / native**2
            if band.is_jpeg_2000:
                whole = min(outline.area * square_metres_per_degree, _SCENE_METRES**2)
                size = band.size or whole * per_square_metre * _JPEG_2000_SHARE
                fetched = size * _jpeg_2000_share(side, blocks, native, whole)
            else:
                levels = 0 if name == SCL else int(math.log2(max(1, cell / native)))
                fetched = _geotiff_square_metres(side, 2 ** min(levels, 4)) * per_square_metre
            total += _HEADER_BYTES + fetched
    return round(total)


def _geotiff_square_metres(side: float, overview: int) -> float:
    """Return the area at full resolution that holds as many pixels as are fetched."""
    # Whole tiles are fetched, which adds one tile to each side on average.
    tile = _TILE_METRES * max(1, overview / 2)
    return (min(side + tile, _SCENE_METRES) / overview) ** 2


def _jpeg_2000_share(side: float, blocks: float, native: float, square_metres: float) -> float:
    """Return the share of a file that is fetched. A tile comes whole, even for a coarse grid."""
    tile = _TILE_METRES if native <= 10 else _JPEG_2000_COARSE_TILE_METRES
    # Tiles that straddle the edge between two blocks are fetched for both.
    edges = 1 if native <= 10 else blocks
    span = side + edges * tile
    share = span * (span + _JPEG_2000_EXTRA_TILES * tile) / max(square_metres, 1)
    return min(share, edges**2)
