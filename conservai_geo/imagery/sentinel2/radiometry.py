"""Each scene's scale and offset, which turn its stored values into reflectance.

Since processing baseline 04.00, ESA adds 1000 to every value. Providers keep it or take it out,
and do not always say which, and a wrong choice gives a plausible, wrong map.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from conservai_geo.cache import cache_key, cached
from conservai_geo.errors import InputError
from conservai_geo.imagery.indices import SCL
from conservai_geo.imagery.profiles import HOW_TO_SKIP
from conservai_geo.imagery.read.access import fingerprint, with_file
from conservai_geo.imagery.read.bands import check_file, without_no_data
from conservai_geo.imagery.read.gdal import Opener
from conservai_geo.imagery.scene import SCALE, Scene
from conservai_geo.imagery.sentinel2.clouds import is_ground

OFFSET = -0.1
_FIRST_BASELINE_WITH_OFFSET = 4.0

_SAMPLE_VERSION = 1
_SAMPLE_SIDE = 340
_FEWEST_PIXELS = 20
# With the offset this would be a reflectance of -0.015, which only stray pixels have.
_TOO_LOW_FOR_OFFSET = 850
_BRIGHTEST_GROUND = 11_000


class UnclearOffset(InputError):
    """Neither the catalog nor the pixels show whether a scene holds the offset."""


def settle(scene: Scene, cache: Path | None = None) -> Scene | None:
    """Return the scene with each band's scale and offset set, and the reason recorded.

    A scene whose pixels must decide, and which has no clear one, gives None.
    """
    return _from_metadata(scene) or _from_pixels(scene, cache)


def needs_pixels(scene: Scene) -> bool:
    """Say whether a scene's offset can be found only by reading some of it."""
    return _from_metadata(scene) is None


def _is_credible(scene: Scene) -> bool:
    """Say whether the declared scales and offsets can be those of reflectance.

    Tools that write items copy GDAL's default scale of 1 from any file, so that counts only where
    an offset comes with it, or `catalog build` has seen the pixels.
    """
    return all(
        (band.scale is None or 0 < band.scale <= 1)
        and abs(band.offset or 0) < 1
        and (band.scale != 1 or band.offset or scene.settled_by)
        for band in scene.reflectance_bands.values()
    )


def _trusts_declaration(scene: Scene) -> bool:
    """Say whether a declared offset counts. ESA's own pixels have none before baseline 04.00."""
    rule = scene.profile.radiometry.offset
    if rule == "baseline":
        return bool(scene.settled_by) or (scene.baseline or 0) >= _FIRST_BASELINE_WITH_OFFSET
    return rule == "declared"


def _undeclared(scene: Scene) -> Scene:
    bands = {name: replace(band, scale=None, offset=None) for name, band in scene.bands.items()}
    return replace(scene, bands=bands)


def _from_metadata(scene: Scene) -> Scene | None:
    rule, bands = scene.profile.radiometry, scene.reflectance_bands.values()
    if not _is_credible(scene):
        return None
    if scene.offset_applied:
        return with_offset(scene, 0.0, f"{rule.applied_flag} says it is already applied")
    if _trusts_declaration(scene) and all(band.offset is not None for band in bands):
        return with_offset(scene, None, scene.settled_by or "declared in the catalog")
    if scene.baseline is None:
        return None
    if scene.baseline < _FIRST_BASELINE_WITH_OFFSET:
        return with_offset(scene, 0.0, "processing baseline before 04.00")
    if rule.offset == "baseline":
        return with_offset(scene, OFFSET, "processing baseline 04.00 or later")
    return None


def with_offset(scene: Scene, offset: float | None, reason: str, scale: float = SCALE) -> Scene:
    """Give every band an offset, or with None keep its own, and `scale` where it has none."""
    settled = {
        name: replace(
            band, scale=band.scale or scale, offset=band.offset if offset is None else offset
        )
        for name, band in scene.reflectance_bands.items()
    }
    return replace(scene, bands={**scene.bands, **settled}, settled_by=reason)


def _from_pixels(scene: Scene, cache: Path | None) -> Scene | None:
    bands = [band for band in ("B02", "B04", "B08") if band in scene.bands]
    bands = bands or list(scene.reflectance_bands)
    key = cache_key("dark pixels", _SAMPLE_VERSION, [fingerprint(scene, b) for b in (*bands, SCL)])
    stored = cached(cache, key, lambda: {"dark": np.array(_measure(scene, bands))})
    dark = _DarkPixels(*stored["dark"])
    if np.isnan(dark.ground):
        return None
    if dark.in_fractions:
        reason = "the pixels hold reflectance from 0 to 1"
        return with_offset(_undeclared(scene), 0.0, reason, scale=1.0)
    if not _is_credible(scene):
        scene = _undeclared(scene)
        if settled := _from_metadata(scene):
            return settled
    if dark.typical > _BRIGHTEST_GROUND and not np.isnan(dark.vegetation):
        raise InputError(
            f"Scene {scene.id}: clear ground has values near {dark.typical:.0f}, so they are not "
            "reflectance times 10000. Export the scene as such, or as floats from 0 to 1."
        )
    offset = dark.offset()
    if offset is not None:
        return with_offset(scene, offset, f"dark pixels, at {dark.ground:.0f}")
    if (assumed := scene.profile.radiometry.offset_if_unclear) is not None:
        return with_offset(scene, assumed, "offset_if_unclear in the catalog profile")
    raise UnclearOffset(
        f"Scene {scene.id}: cannot tell whether its values include the offset of 1000. The catalog "
        f"does not show it, and neither do its darkest clear pixels, at {dark.ground:.0f}. Give "
        "-0.1 if they include it and 0 if not: as `--offset` of `conservai catalog build`, or as "
        f"`offset_if_unclear` in a catalog profile. Or {HOW_TO_SKIP}."
    )


class _DarkPixels(NamedTuple):
    """Low stored values of a scene, each pixel's darkest band. NaN where there are too few."""

    #: The 1st percentile of all clear pixels, and the 10th of vegetation and of water.
    ground: float
    vegetation: float
    water: float
    #: The share of vegetation whose red would be below 0 if there were an offset.
    negative_vegetation: float
    #: The median of clear pixels in the band of the longest wavelength.
    typical: float
    #: Whether the values are reflectance itself.
    in_fractions: bool

    def offset(self) -> float | None:
        """Return the offset, if the values allow only one.

        Low values show that there is none. High ones prove nothing by themselves, as deserts,
        snow and haze are bright too, so they must be those of something known to be dark.
        """
        if not np.isnan(self.vegetation):
            if self.vegetation < _TOO_LOW_FOR_OFFSET:
                return 0.0
            fits = 950 <= self.vegetation <= 2000 and self.negative_vegetation <= 0.002
            return OFFSET if fits else None
        if self.ground < _TOO_LOW_FOR_OFFSET:
            return 0.0
        return OFFSET if 950 <= self.water <= 1250 else None


def _measure(scene: Scene, bands: list[str]) -> _DarkPixels:
    """Measure a sparse sample of the whole scene, so that any study area gives the same."""
    classes = sparse_sample(scene, SCL)
    samples = {band: sparse_sample(scene, band, classes.shape).astype(float) for band in bands}
    stack = np.stack(list(samples.values()))
    classes[(stack == 0).any(axis=0)] = 0
    lowest, clear = stack.min(axis=0), is_ground(classes)

    def percentile(values: NDArray[Any], percent: float, fewest: int = _FEWEST_PIXELS) -> float:
        return float(np.percentile(values, percent)) if values.size >= fewest else np.nan

    red = samples.get("B04", lowest)[classes == 4]
    return _DarkPixels(
        ground=percentile(lowest[clear], 1, fewest=1),
        vegetation=percentile(lowest[classes == 4], 10),
        water=percentile(lowest[classes == 6], 10),
        negative_vegetation=float((red < 1000).sum() / max(red.size, 1)),
        typical=percentile(stack[-1][clear], 50, fewest=1),
        in_fractions=bool((stack % 1).any() and percentile(lowest[clear], 50, fewest=1) < 2),
    )


def sparse_sample(scene: Scene, band: str, shape: tuple[int, ...] | None = None) -> NDArray[Any]:
    """Read evenly spread pixels of a whole band, with 0 for no data."""
    layer = scene.bands[band].layer

    def read(open_file: Opener) -> NDArray[Any]:
        with open_file(**({"OVERVIEW_LEVEL": "NONE"} if band == SCL else {})) as dataset:
            check_file(scene, band, dataset)
            size = shape or tuple(min(side, _SAMPLE_SIDE) for side in dataset.shape)
            values = dataset.read(layer, out_shape=size)
            return without_no_data(values, dataset.nodatavals[layer - 1])

    return with_file(scene, band, read)
