"""A trial read of a remote scene, so that a study's check meets the errors that its run would."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from affine import Affine
from odc.geo.geobox import GeoBox
from odc.geo.geom import point
from shapely.geometry.base import BaseGeometry

from conservai_geo.grid import crs_of
from conservai_geo.imagery import footprints
from conservai_geo.imagery.composites.layers import plan_blocks
from conservai_geo.imagery.indices import bands_for
from conservai_geo.imagery.network import is_remote
from conservai_geo.imagery.read.bands import read_classes, read_counts
from conservai_geo.imagery.read.sampling import Sampler
from conservai_geo.imagery.scene import Scene
from conservai_geo.imagery.sentinel2.clouds import is_ground


def try_reading(
    periods: Iterable[Sequence[Scene]],
    grid: GeoBox,
    indices: Sequence[str],
    cloud_buffer: float,
    cache: Path | None,
    true_colour: bool = False,
    within: BaseGeometry | None = None,
) -> None:
    """Read one stored block of each band of one remote scene that the cache does not replace.

    Parameters
    ----------
    periods
        The scenes of each composite that a run will make.
    grid, indices, cloud_buffer, cache, true_colour, within
        As `composite` will be given them.

    Raises
    ------
    ConnectionError
        If a certificate, a proxy, a token or a key keeps the files from being read.
    InputError
        If a file is not the band that the catalog says it is.
    """
    for scenes in periods:
        remote = [scene for scene in scenes if any(is_remote(b.href) for b in scene.bands.values())]
        if not remote:
            continue
        names = tuple(dict.fromkeys(indices))
        blocks = plan_blocks(scenes, grid, names, cloud_buffer, cache, true_colour, within)
        needed = {s for _, b in blocks if not b.is_cached for group in b.passes for s in group}
        if candidates := [scene for scene in remote if scene in needed]:
            scene = min(candidates, key=lambda scene: scene.cloud_cover or 0)
            cell = Sampler(_cell_in(scene, grid))
            # As in a run, the bands are not fetched under cloud.
            if is_ground(read_classes(scene, cell)).any():
                for band in bands_for(indices, true_colour):
                    read_counts(scene, band, cell)
            return


def _cell_in(scene: Scene, grid: GeoBox) -> GeoBox:
    """Return one cell of a grid that lies within a scene's outline."""
    area = footprints.of_grid(grid)
    overlap = footprints.beside(scene.footprint, area).intersection(area)
    inside = (overlap or area).representative_point()
    column, row = ~grid.affine @ point(inside.x, inside.y, 4326).to_crs(crs_of(grid)).coords[0]
    return GeoBox((1, 1), grid.affine @ Affine.translation(int(column), int(row)), grid.crs)
