"""Lazy cloud-free composites."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import xarray as xr
from odc.geo.geobox import GeoBox
from pyproj.exceptions import CRSError
from shapely.geometry.base import BaseGeometry

from conservai_geo.arguments import checks_arguments
from conservai_geo.cache import cache_key
from conservai_geo.grid import as_layer
from conservai_geo.imagery import footprints
from conservai_geo.imagery.catalog.selection import check_bands
from conservai_geo.imagery.composites.block import Block
from conservai_geo.imagery.composites.tiling import Piece, cut, join
from conservai_geo.imagery.indices import COLOURS, INDICES, SCL, bands_for
from conservai_geo.imagery.read.access import fingerprint
from conservai_geo.imagery.read.sampling import same_crs
from conservai_geo.imagery.scene import Scene, passes
from conservai_geo.imagery.sentinel2.clouds import CloudBuffer

# Raise this when the same inputs would give other values, so that no old block is reused.
_VERSION = 1
# Catalogs simplify their outlines, so a scene may hold data a little outside its own.
_OUTLINE_SLACK_DEGREES = 0.03


@checks_arguments
def composite(
    scenes: Sequence[Scene],
    grid: GeoBox,
    *,
    indices: Sequence[str],
    cloud_buffer: float = 40,
    cache: str | Path | None = None,
    true_colour: bool = False,
    within: BaseGeometry | None = None,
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
    true_colour
        Also return ``red``, ``green`` and ``blue``, as median reflectance from 0 to 1.
    within
        A shapely shape in the grid's CRS. The blocks that it does not reach are not read, and hold
        no data.

    Returns
    -------
    xarray.Dataset
        A float32 layer for each index, NaN where nothing was clear, and ``clear_count``.

    Raises
    ------
    InputError
        If an index is unknown, a scene lacks one of its bands, or a local file is missing.
    ConnectionError
        When the layers are computed, if a remote file keeps failing.

    Examples
    --------
    One small scene of a forest stands in for a provider's catalog.

    >>> import tempfile
    >>> from odc.geo.xr import xr_zeros
    >>> from conservai_geo import imagery
    >>> grid = GeoBox.from_bbox((500_000, 5_100_000, 500_100, 5_100_100), 32633, resolution=10)
    >>> folder = tempfile.TemporaryDirectory()
    >>> for band, value in {"B04": 400, "B08": 3600, "SCL": 4}.items():
    ...     (xr_zeros(grid, "uint16") + value).rio.to_raster(f"{folder.name}/2024-06-02_{band}.tif")
    >>> catalog = imagery.build_catalog(folder.name)
    >>> scenes = imagery.find_scenes(catalog, grid, "2024-06-01", "2024-06-30", indices=["ndvi"])
    >>> layers = imagery.composite(scenes, grid, indices=["ndvi"])
    >>> round(float(layers["ndvi"].mean()), 3), int(layers["clear_count"].max())
    (0.8, 1)
    >>> folder.cleanup()
    """
    names = tuple(dict.fromkeys(indices))
    folder = None if cache is None else Path(cache).absolute()
    blocks = plan_blocks(scenes, grid, names, cloud_buffer, folder, true_colour, within)
    token = cache_key([task.key for _, task in blocks], names, repr(grid), str(folder))
    quantities = {name: INDICES[name].quantity for name in names}
    if true_colour:
        quantities |= {colour: f"{colour} reflectance" for colour in COLOURS}
    quantities["clear_count"] = "clear observations"
    stack = join(blocks, grid, len(quantities), f"composite-{len(quantities)}-{token[:32]}")
    return xr.Dataset(
        {
            label: as_layer(stack[k], grid, long_name=quantity, units="1")
            for k, (label, quantity) in enumerate(quantities.items())
        }
    )


def plan_blocks(
    scenes: Sequence[Scene],
    grid: GeoBox,
    names: tuple[str, ...],
    cloud_buffer: float,
    folder: Path | None,
    true_colour: bool = False,
    within: BaseGeometry | None = None,
) -> list[tuple[Piece, Block]]:
    """Return each piece of a grid that some scene reaches, with the task that computes it."""
    bands, colours = bands_for(names, true_colour), tuple(COLOURS) if true_colour else ()
    check_bands(scenes, bands, names)
    buffer = CloudBuffer.on(grid, cloud_buffer)
    groups = ordered_passes(scenes, grid)
    sources = {s: cache_key([fingerprint(s, band) for band in (*bands, SCL)]) for s in scenes}
    area = footprints.of_grid(grid)
    outlines = {
        scene: footprints.beside(scene.footprint, area).buffer(_OUTLINE_SLACK_DEGREES, quad_segs=2)
        for scene in scenes
    }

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
        key = cache_key("composite", _VERSION, place, names + colours, buffer.reach, inputs)
        return Block(part, tile, seen, names, buffer, folder, key, colours)

    pieces = cut(grid, scenes)
    if within is not None:
        pieces = [x for x in pieces if within.intersects(grid[x.rows, x.columns].extent.geom)]
    return [(piece, task) for piece in pieces if (task := block(piece)).passes]


def ordered_passes(scenes: Sequence[Scene], grid: GeoBox) -> list[list[Scene]]:
    """Group scenes by pass, each in order of preference: those that need no warping first."""
    return [
        sorted(group, key=lambda s: (not _in_crs_of(s, grid), -(s.baseline or 0), s.id))
        for group in passes(scenes)
    ]


def _in_crs_of(scene: Scene, grid: GeoBox) -> bool:
    try:
        return bool(scene.crs and grid.crs and same_crs(scene.crs, grid.crs.wkt))
    except CRSError:
        return False
