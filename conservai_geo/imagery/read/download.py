"""How much a composite will download, from the catalog alone."""

from __future__ import annotations

import math
from collections.abc import Sequence

from odc.geo.geobox import GeoBox

from conservai_geo.imagery import footprints
from conservai_geo.imagery.indices import SCL, bands_for
from conservai_geo.imagery.network import is_remote
from conservai_geo.imagery.read.sampling import cell_metres
from conservai_geo.imagery.scene import Scene

# Compressed sizes: a full 10 m band of 10980 x 10980 pixels takes some 120 to 240 MB.
_BYTES_PER_PIXEL = 1.6
_BYTES_PER_CLASS = 0.1
_TILE_METRES = 10_240
_SCENE_METRES = 109_800
_HEADER_BYTES = 16_384


def download_estimate(scenes: Sequence[Scene], grid: GeoBox, indices: Sequence[str]) -> int:
    """Estimate the bytes that `composite` fetches with nothing cached. Local files count 0.

    It is a rough figure, from typical tile sizes and compression. Cloud lowers the real one.
    """
    area = footprints.of_grid(grid)
    height, width = cell_metres(grid)
    square_metres = height * width * grid.height * grid.width
    total = 0.0
    for scene in scenes:
        share = footprints.beside(scene.footprint, area).intersection(area).area / area.area
        side = math.sqrt(share * square_metres)
        for name in (*bands_for(indices), SCL):
            band = scene.bands[name]
            if not is_remote(band.href):
                continue
            native = band.resolution or (10 if name in ("B02", "B03", "B04", "B08") else 20)
            levels = 0 if name == SCL else int(math.log2(max(1, min(height, width) / native)))
            factor = 2 ** min(levels, 4)
            # Whole tiles are fetched, which adds one tile to each side on average.
            tile = _TILE_METRES * max(1, factor / 2)
            pixels = (min(side + tile, _SCENE_METRES) / (native * factor)) ** 2
            total += _HEADER_BYTES + pixels * (
                _BYTES_PER_CLASS if name == SCL else _BYTES_PER_PIXEL
            )
    return round(total)
