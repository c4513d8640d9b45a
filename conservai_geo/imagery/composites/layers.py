"""Lazy cloud-free composites."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import shapely
import xarray as xr
from odc.geo.geobox import GeoBox
from pyproj.exceptions import CRSError

from conservai_geo.cache import cache_key
from conservai_geo.grid import as_layer
from conservai_geo.imagery import footprints
from conservai_geo.imagery.catalog.selection import check_bands
from conservai_geo.imagery.composites.block import Block
from conservai_geo.imagery.composites.tiling import Piece, cut, join
from conservai_geo.imagery.indices import INDICES, SCL, bands_for
from conservai_geo.imagery.read.access import fingerprint
from conservai_geo.imagery.read.sampling import same_crs
from conservai_geo.imagery.scene import Scene, passes
from conservai_geo.imagery.sentinel2.clouds import CloudBuffer

# Raise this when the same inputs would give other values, so that no old block is reused.
_VERSION = 1
# Catalogs simplify their outlines, so a scene may hold data a little outside its own.
_OUTLINE_SLACK_DEGREES = 0.03


def composite(
    scenes: Sequence[Scene],
    grid: GeoBox,
    *,
    indices: Sequence[str],
    cloud_buffer: float = 40,
    cache: str | Path | None = None,
) -> xr.Dataset:
    """Compute indices from each band's median over the clear observations, lazily.

    Parameters
    ----------
    scenes
        From `find_scenes`.
    grid
        The cells to fill, in any CRS and at any resolution.
    indices
        Names such as ``"ndvi"``.
    cloud_buffer
        Metres round each cloud and cloud shadow that do not count as clear.
    cache
        A folder for finished blocks. A block is reused for as long as its inputs stay the same.

    Returns
    -------
    xarray.Dataset
        A float32 layer for each index, NaN where nothing was clear, and ``clear_count``.
    """
    names = tuple(dict.fromkeys(indices))
    bands = bands_for(names)
    check_bands(scenes, bands, names)
    buffer = CloudBuffer.on(grid, cloud_buffer)
    groups = ordered_passes(scenes, grid)
    sources = {s: cache_key([fingerprint(s, band) for band in (*bands, SCL)]) for s in scenes}
    outlines = _padded_outlines(scenes, grid)
    area = footprints.of_grid(grid)
    folder = None if cache is None else Path(cache).absolute()

    def block(piece: Piece) -> Block:
        part, tile = grid[piece.rows, piece.columns], piece.tile
        outline = footprints.beside(footprints.of_grid(part.pad(buffer.margin)), area)
        near = (tuple(s for s in group if outlines[s].intersects(outline)) for group in groups)
        seen = tuple(filter(None, near))
        place = (
            part.crs and part.crs.wkt,  # Its str() depends on how the process first met it.
            part.affine[:6],
            part.shape.yx,
            tile and (tile.crs, tile.affine[:6]),
        )
        inputs = [[sources[scene] for scene in group] for group in seen]
        key = cache_key("composite", _VERSION, place, names, buffer.reach, inputs)
        return Block(part, tile, seen, names, buffer, folder, key)

    blocks = [(piece, task) for piece in cut(grid, scenes) if (task := block(piece)).passes]
    token = cache_key([task.key for _, task in blocks], names, repr(grid), str(folder))
    stack = join(blocks, grid, len(names) + 1, f"composite-{token[:32]}")
    quantities = {name: INDICES[name].quantity for name in names}
    quantities["clear_count"] = "clear observations"
    return xr.Dataset(
        {
            label: as_layer(stack[k], grid, long_name=quantity, units="1")
            for k, (label, quantity) in enumerate(quantities.items())
        }
    )


def ordered_passes(scenes: Sequence[Scene], grid: GeoBox) -> list[list[Scene]]:
    """Group scenes by pass, each in order of preference: those that need no warping first."""
    return [
        sorted(group, key=lambda s: (not _in_crs_of(s, grid), -(s.baseline or 0), s.id))
        for group in passes(scenes)
    ]


def _padded_outlines(scenes: Sequence[Scene], grid: GeoBox) -> dict[Scene, shapely.Geometry]:
    """Return outlines outside which each scene surely has no data."""
    area = footprints.of_grid(grid)
    return {
        scene: footprints.beside(scene.footprint, area).buffer(_OUTLINE_SLACK_DEGREES, quad_segs=2)
        for scene in scenes
    }


def _in_crs_of(scene: Scene, grid: GeoBox) -> bool:
    try:
        return bool(scene.crs and grid.crs and same_crs(scene.crs, grid.crs.wkt))
    except CRSError:
        return False
