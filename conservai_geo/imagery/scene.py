"""Scenes, their satellite passes, and their reprocessed copies."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import geopandas as gpd
from affine import Affine
from shapely import Geometry

from conservai_geo.display import Displayed, Summary, draw_shapes
from conservai_geo.imagery.indices import SCL
from conservai_geo.imagery.profiles import Profile

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCALE = 0.0001

# A satellite crosses a continent in this time, and returns only after 100 minutes.
_PASS = timedelta(minutes=20)
# Reprocessing moves a datastrip's start by seconds; the next strip starts minutes later.
_SAME_STRIP = timedelta(seconds=30)


@dataclass(frozen=True)
class Band:
    """One band of one scene: where it is, and reflectance = value * scale + offset."""

    href: str = field(repr=False)
    layer: int = 1
    scale: float | None = None
    offset: float | None = None
    resolution: float | None = None
    #: The file's size in bytes, if the catalog says.
    size: int | None = None
    is_jpeg_2000: bool = False
    #: Whether its bucket charges for reads, and the profile has no keys of an account to charge.
    requester_pays: bool = False


@dataclass(frozen=True, eq=False)
class Scene(Displayed):
    """One Sentinel-2 product, as `find_scenes` returns it.

    Attributes
    ----------
    id
        Its name in the catalog.
    time
        When it was sensed, in UTC.
    cloud_cover
        Percent of the whole scene, if the catalog says.
    baseline
        ESA's processing baseline, such as 5.09, if the catalog says.
    """

    id: str
    time: datetime
    cloud_cover: float | None
    baseline: float | None
    bands: Mapping[str, Band] = field(repr=False)
    profile: Profile = field(repr=False)
    footprint: Geometry = field(repr=False)
    platform: str | None = field(default=None, repr=False)
    tile: str | None = field(default=None, repr=False)
    strip_start: datetime | None = field(default=None, repr=False)
    revision: str = field(default="", repr=False)
    crs: str | None = field(default=None, repr=False)
    transform: Affine | None = field(default=None, repr=False)
    offset_applied: bool | None = field(default=None, repr=False)
    credit: str = field(default="", repr=False)
    settled_by: str = field(default="", repr=False)

    @property
    def reflectance_bands(self) -> dict[str, Band]:
        """Every band but the scene classification."""
        return {name: band for name, band in self.bands.items() if name != SCL}

    def record(self) -> dict[str, Any]:
        """Return the scene's provenance as JSON values. It holds no address and no key."""
        band = next(iter(self.reflectance_bands.values()))
        return {
            "id": self.id,
            "time": self.time.isoformat().replace("+00:00", "Z"),
            "cloud_cover": self.cloud_cover,
            "baseline": None if self.baseline is None else f"{self.baseline:05.2f}",
            "scale": band.scale,
            "offset": band.offset,
            "offset_settled_by": self.settled_by,
            "provider": self.profile.name,
            "credit": self.credit,
        }

    def _summary(self) -> Summary:
        facts = {"Sensed (UTC)": f"{self.time:%Y-%m-%d %H:%M}", "Cloud (%)": self.cloud_cover}
        return f"Scene {self.id}", facts | {"Baseline": self.baseline}, None

    def _draw(self, ax: Axes, **style: Any) -> None:
        draw_shapes(ax, gpd.GeoSeries([self.footprint], crs=4326), **style)
        ax.ticklabel_format(useOffset=False)
        ax.set(title=f"Footprint of {self.id}", xlabel="Longitude", ylabel="Latitude")


def passes(scenes: Iterable[Scene]) -> list[list[Scene]]:
    """Group scenes by satellite pass, in time order. A pass sees each place once."""
    groups: list[list[Scene]] = []
    for scene in sorted(scenes, key=lambda scene: (scene.time, scene.id)):
        group = next((g for g in reversed(groups[-4:]) if _same_pass(g[-1], scene)), None)
        if group is None:
            groups.append([scene])
        else:
            group.append(scene)
    return groups


def _same_pass(earlier: Scene, later: Scene) -> bool:
    if earlier.platform and later.platform and earlier.platform != later.platform:
        return False
    # Midnight stands for a scene of which only the day is known.
    only_day = earlier.time == later.time.replace(hour=0, minute=0, second=0, microsecond=0)
    return only_day or later.time - earlier.time <= _PASS


def without_copies(scenes: Iterable[Scene]) -> list[Scene]:
    """Keep the newest processing of each acquisition, and both halves of a split tile."""
    kept: list[Scene] = []
    # An id is unique only within its collection, and a catalog may have one for each tile.
    distinct = {(scene.id, scene.time, scene.footprint.bounds): scene for scene in scenes}
    for group in passes(distinct.values()):
        originals: list[Scene] = []
        for scene in sorted(group, key=lambda s: (s.baseline or 0, s.revision, s.id), reverse=True):
            if not any(_replaces(newer, scene) for newer in originals):
                originals.append(scene)
        kept += originals
    return sorted(kept, key=lambda scene: (scene.time, scene.id))


def _replaces(newer: Scene, older: Scene) -> bool:
    # If it is unclear, both stay: within a pass, each cell still counts once.
    if newer.tile != older.tile:
        return False
    if newer.footprint.intersection(older.footprint).area < 0.9 * older.footprint.area:
        return False
    same_time = abs(newer.time - older.time) < timedelta(seconds=1)
    if newer.strip_start is None or older.strip_start is None:
        return same_time and newer.baseline != older.baseline
    if newer.baseline == older.baseline:
        return same_time and newer.strip_start == older.strip_start
    return abs(newer.strip_start - older.strip_start) <= _SAME_STRIP
