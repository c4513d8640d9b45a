"""Choosing the scenes of an area and a period, and saying why when there are none."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import shapely
from odc.geo.geobox import GeoBox

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, note, warn
from conservai_geo.imagery import footprints
from conservai_geo.imagery.catalog.search import Catalog, open_catalog
from conservai_geo.imagery.indices import BANDS, INDICES, SCL, bands_for
from conservai_geo.imagery.periods import as_period
from conservai_geo.imagery.profiles import HOW_TO_SKIP, Profile
from conservai_geo.imagery.read.access import fingerprint
from conservai_geo.imagery.read.credentials import s3_keys
from conservai_geo.imagery.scene import Scene, without_copies
from conservai_geo.imagery.sentinel2.radiometry import needs_pixels, settle
from conservai_geo.progress import progress_bar


@checks_arguments
def find_scenes(
    catalog: str | Path,
    grid: GeoBox,
    start: date | str,
    end: date | str,
    *,
    indices: Sequence[str],
    max_cloud: float = 80,
    cache: str | Path | None = None,
) -> list[Scene]:
    """Find the Sentinel-2 Level-2A scenes of an area and a period, ready for `composite`.

    Parameters
    ----------
    catalog
        A profile's name, a profile file, a static STAC catalog, or the address of a STAC API.
    grid
        The area.
    start, end
        The first and the last day, in UTC, as dates or as ``"2024-06-01"``.
    indices
        Names such as ``"ndvi"``. Every scene must have their bands.
    max_cloud
        The most cloud that a scene may have, in percent of the whole scene.
    cache
        A folder in which to remember what had to be read from pixels.

    Returns
    -------
    list of Scene
        In time order, with reprocessed copies left out, and each band's scale and offset known.

    Raises
    ------
    InputError
        If no scene fits, a band is missing, or a scene's offset cannot be found.
    ConnectionError
        If the catalog's server keeps failing.

    See Also
    --------
    composite : Turns the scenes into index layers, and has an example.
    """
    bands = bands_for(indices)
    folder = None if cache is None else Path(cache)
    return select(catalog, grid, as_period(start, end), bands, max_cloud, folder, indices)


def select(
    catalog: str | Path,
    grid: GeoBox,
    period: tuple[date, date],
    bands: Sequence[str],
    max_cloud: float,
    cache: Path | None = None,
    indices: Sequence[str] = (),
) -> list[Scene]:
    """Do the work of `find_scenes`, for bands that need not be those of any index."""
    found = _in_area_and_period(open_catalog(catalog), grid, period)
    # A newer copy that cannot be read must not replace an older one that can.
    free = _without_requester_pays(found, bands, period)
    scenes = without_copies(free)
    usable = [scene for scene in scenes if (scene.cloud_cover or 0) <= max_cloud]
    if not usable:
        least = min(scene.cloud_cover or 0 for scene in scenes)
        raise InputError(
            f"Every scene from {period[0]} to {period[1]} has more cloud than max_cloud = "
            f"{max_cloud:g}. The clearest of {len(scenes)} has {least:.1f}%. Raise max_cloud or "
            "lengthen the period."
        )
    check_bands(usable, bands, indices)
    settled = _settle_all(usable, cache)
    if not settled:
        raise InputError(
            f"No scene from {period[0]} to {period[1]} has a clear pixel. Lengthen the period."
        )
    left_out = {
        f"with over {max_cloud:g}% cloud": len(scenes) - len(usable),
        "replaced by a newer processing": len(free) - len(scenes),
        "in a requester-pays bucket": len(found) - len(free),
        "with no clear pixel": len(usable) - len(settled),
    }
    reasons = ", ".join(f"{count} {reason}" for reason, count in left_out.items() if count)
    used = f"Scenes from {period[0]} to {period[1]}: {len(settled)} used"
    note(f"{used}. Left out: {reasons}." if reasons else f"{used}.")
    return settled


def _without_requester_pays(
    scenes: list[Scene], bands: Sequence[str], period: tuple[date, date]
) -> list[Scene]:
    def is_free(scene: Scene) -> bool:
        needed = scene.bands.keys() & {*bands, SCL}
        return not any(scene.bands[band].requester_pays for band in needed)

    if paid := [scene.id for scene in scenes if not is_free(scene)]:
        problem = (
            f"{len(paid)} of {len(scenes)} scenes from {period[0]} to {period[1]} "
            f"({_first_few(paid)}) have their files only in a requester-pays bucket"
        )
        if len(paid) == len(scenes):
            raise InputError(
                f"{problem}, which is not read. Lengthen the period, or choose another catalog, "
                "such as planetary-computer."
            )
        warn(f"{problem}, and were left out. Another catalog may have them.")
    return list(filter(is_free, scenes))


def check_bands(scenes: Sequence[Scene], bands: Sequence[str], indices: Sequence[str]) -> None:
    """Refuse scenes that lack a band, or whose local files or S3 keys are missing."""
    for band in (*bands, SCL):
        if lacking := [scene.id for scene in scenes if band not in scene.bands]:
            raise InputError(_missing_band(band, lacking, len(scenes), indices))
        for scene in scenes:
            fingerprint(scene, band)
            if scene.bands[band].href.startswith("s3://"):
                s3_keys(scene.profile)


def _missing_band(band: str, lacking: list[str], total: int, indices: Sequence[str]) -> str:
    where = f"{len(lacking)} of {total} scenes ({_first_few(lacking)})"
    instead = HOW_TO_SKIP if len(lacking) < total else "use scenes with it"
    if band == SCL:
        return (
            f"The scene classification (SCL), which marks clouds, is missing from {where}. Only "
            f"Level-2A has it. Add it, or {instead}."
        )
    users = [name for name in indices if band in INDICES[name].bands]
    fix = f"Take {' and '.join(users)} out of `indices`" if users else "Leave the band out"
    return f"Band {band} ({BANDS[band]}) is missing from {where}. {fix}, or {instead}."


def _first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")


def _in_area_and_period(catalog: Catalog, grid: GeoBox, period: tuple[date, date]) -> list[Scene]:
    area = footprints.of_grid(grid)
    boxes = footprints.search_boxes(area)

    def in_area(scenes: list[Scene]) -> list[Scene]:
        return [s for s in scenes if footprints.beside(s.footprint, area).intersects(area)]

    found = catalog.search(boxes, period)
    here = in_area(found)
    if chosen := [scene for scene in here if period[0] <= scene.time.date() <= period[1]]:
        return chosen
    if catalog.is_api:
        here = here or in_area(catalog.search(boxes, None))
    if not here:
        extent = shapely.total_bounds([scene.footprint for scene in found]) if found else None
        covered = "" if extent is None else f", which covers {footprints.describe(tuple(extent))}"
        fix = "the area's coordinates"
        if catalog.is_api:
            fix += f" and the collection ({(catalog.profile or Profile()).collection})"
        raise InputError(
            f"The area ({footprints.describe(area.bounds)}) lies outside the imagery of "
            f"{catalog.name}{covered}. Check {fix}, or choose another catalog."
        )
    days = sorted(scene.time.date() for scene in here)
    held = "" if catalog.is_api else f" Its scenes there run from {days[0]} to {days[-1]}."
    raise InputError(
        f"{catalog.name} has no scene of the area from {period[0]} to {period[1]}.{held} Change "
        "or lengthen the period."
    )


def _settle_all(scenes: list[Scene], cache: Path | None) -> list[Scene]:
    """Give each scene its scale and offset. Leave out those in which cloud hides them."""
    results = {scene: settle(scene) for scene in scenes if not needs_pixels(scene)}
    if unsure := [scene for scene in scenes if scene not in results]:
        with (
            progress_bar("Checking scenes' offsets", len(unsure)) as advance,
            ThreadPoolExecutor(min(8, *(scene.profile.connections for scene in unsure))) as pool,
        ):
            measured = pool.map(lambda scene: settle(scene, cache), unsure)
            for scene in unsure:
                results[scene] = next(measured)
                advance(1)
    if overcast := [scene.id for scene in unsure if results[scene] is None]:
        warn(f"Left out, because no clear pixel shows their offset: {', '.join(overcast)}.")
    return [result for scene in scenes if (result := results[scene])]
