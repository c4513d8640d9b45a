"""Reading a STAC item, in any of its providers' spellings, as a `Scene`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from affine import Affine

from conservai_geo.imagery import footprints
from conservai_geo.imagery.indices import band_named
from conservai_geo.imagery.profiles import Profile
from conservai_geo.imagery.scene import Band, Scene

Json = dict[str, Any]

#: Where `catalog build` notes the format of what it writes.
FORMAT_KEY, CATALOG_FORMAT = "conservai:format", 1
#: Where `catalog build` notes how it came to the offset that an item declares.
SETTLED_BY = "conservai:offset_settled_by"

_BASELINE = ("s2:processing_baseline", "sentinel2:processing_baseline", "processing:version")
# What Sen2Cor writes when run outside ESA, whatever the baseline of its input.
_NO_BASELINE = 99.99
_REVISION = ("s2:generation_time", "processing:datetime", "updated", "created")
# Amazon's copy of ESA's JPEG 2000 files. Items that point there do not say that it charges.
_REQUESTER_PAYS = re.compile(r"(s3|https)://sentinel-s2-l(1c|2a)(/|\.s3[.-])")
_KEY = re.compile(r"(?P<band>.+?)(?:[_-](?P<metres>\d+)m)?")


def to_scene(item: Json, profile: Profile) -> Scene:
    """Return the scene that an item describes, with its radiometry only as declared."""
    properties = item["properties"]
    found = _find_bands(item, profile)
    finest = min(found.values(), key=lambda pair: pair[0].resolution or 10, default=(None, {}))[1]
    flag = properties.get(profile.radiometry.applied_flag)
    return Scene(
        id=str(item["id"]),
        time=in_utc(properties.get("datetime") or properties["start_datetime"]),
        cloud_cover=_cloud_cover(properties.get("eo:cloud_cover")),
        baseline=_baseline(item),
        bands={name: band for name, (band, _) in found.items()},
        profile=profile,
        footprint=footprints.of_item(item),
        platform=_platform(properties),
        tile=_tile(item),
        strip_start=_strip_start(properties),
        revision=str(_first(properties, _REVISION) or ""),
        crs=_crs(finest) or _crs(properties),
        transform=_transform({**properties, **finest}.get("proj:transform")),
        offset_applied=None if flag is None else str(flag).lower() == "true",
        credit=str(properties.get("sci:citation") or profile.credit),
        settled_by=str(properties.get(SETTLED_BY, "")),
    )


def _cloud_cover(stated: Any) -> float | None:
    if stated is None or math.isnan(percent := float(stated)):
        return None
    # Providers' sums of percentages can overshoot a little.
    if not 0 <= percent < 101:
        raise ValueError(f"eo:cloud_cover is {stated}, which is not a percentage")
    return min(percent, 100.0)


def _transform(stated: Any) -> Affine | None:
    """Return a band's transform. It only guides the cutting of blocks, so a faulty one is none."""
    numbers = [float(number) for number in (stated or ())[:6]]
    return Affine(*numbers) if len(numbers) == 6 and all(abs(n) < 1e9 for n in numbers) else None


def in_utc(text: str) -> datetime:
    """Read an ISO 8601 time. One without an offset is in UTC."""
    time = datetime.fromisoformat(text.upper())
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _first(fields: Json, names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _crs(fields: Json) -> str | None:
    epsg = fields.get("proj:epsg")
    stated = f"EPSG:{epsg}" if epsg else _first(fields, ("proj:code", "proj:wkt2"))
    return None if stated is None else str(stated)


def _baseline(item: Json) -> float | None:
    properties = item["properties"]
    stated = str(_first(properties, _BASELINE))
    # `processing:version` may also be the version of some other program.
    pattern = r"N?(\d\d?\.\d\d?)" if _first(properties, _BASELINE[:2]) else r"(\d\d\.\d\d)"
    if match := re.fullmatch(pattern, stated):
        baseline = float(match[1])
    elif match := re.search(r"_N(\d{4})_", f"{item['id']} {properties.get('s2:product_uri')}"):
        baseline = int(match[1]) / 100
    else:
        return None
    return None if baseline == _NO_BASELINE else baseline


def _platform(properties: Json) -> str | None:
    match = re.search(r"2[A-Z]$", str(properties.get("platform")).upper())
    return match[0] if match else None


def _tile(item: Json) -> str | None:
    text = f"{_first(item['properties'], ('grid:code', 's2:mgrs_tile'))}_{item['id']}"
    match = re.search(r"(?:^|[-_])T?(\d\d?[C-X][A-Z]{2})(?:_|$)", text)
    return match[1].zfill(5) if match else None


def _strip_start(properties: Json) -> datetime | None:
    strip = _first(properties, ("s2:datastrip_id", "eopf:datastrip_id"))
    match = re.search(r"_S(\d{8}T\d{6})", str(strip))
    try:
        return in_utc(match[1]) if match else None
    except ValueError:
        return None


def _find_bands(item: Json, profile: Profile) -> dict[str, tuple[Band, Json]]:
    """Choose each band's asset: a free one first, then the one a profile names, then the finest."""
    ranked = []
    for key, asset in item["assets"].items():
        if not asset.get("href") or _is_picture(key, asset):
            continue
        for rank, name, layer in _held_bands(key, asset, profile):
            band = _band(key, asset, layer, profile)
            ranked.append(((band.requester_pays, rank, band.resolution or 0), name, band, asset))
    chosen: dict[str, tuple[Band, Json]] = {}
    for _, name, band, asset in sorted(ranked, key=lambda entry: entry[0]):
        chosen.setdefault(name, (band, asset))
    return chosen


def _is_picture(key: str, asset: Json) -> bool:
    # True-colour pictures list B04, B03 and B02 as their bands, but hold stretched bytes.
    return bool(
        {"visual", "thumbnail", "overview"} & set(asset.get("roles") or ())
        or re.match(r"visual|preview|rendered|thumbnail|overview|tci", key.lower())
    )


def _held_bands(key: str, asset: Json, profile: Profile) -> Iterator[tuple[int, str, int]]:
    """Yield how surely (0 is surest), as which band and in which layer an asset holds one."""
    for name, named_key in profile.assets.items():
        if key == named_key:
            yield 0, name, 1
    match = _KEY.fullmatch(key)
    if match and (by_key := band_named(match["band"])):
        yield 1, by_key, 1
        return
    for layer, band in enumerate(asset.get("bands") or asset.get("eo:bands") or (), start=1):
        labels = (band.get(field) for field in ("name", "eo:common_name", "common_name"))
        if by_label := next(filter(None, (band_named(str(label)) for label in labels)), None):
            yield 2, by_label, layer


def _band(key: str, asset: Json, layer: int, profile: Profile) -> Band:
    # STAC 1.0 keeps these in `raster:bands`; 1.1 in `bands`, or on the asset itself.
    fields = dict(asset)
    for listing in ("raster:bands", "bands"):
        if len(asset.get(listing) or ()) >= layer:
            fields.update(asset[listing][layer - 1])
    scale = _first(fields, ("raster:scale", "scale"))
    offset = _first(fields, ("raster:offset", "offset"))
    match = _KEY.fullmatch(key)
    transform = asset.get("proj:transform")
    resolution = (
        abs(float(transform[0])) if transform else (match and match["metres"]) or asset.get("gsd")
    )
    if resolution and not 0 < float(resolution) < math.inf:
        raise ValueError(f"asset {key} has a resolution of {resolution}")
    href, size = asset["href"], asset.get("file:size")
    charges = _REQUESTER_PAYS.match(href) or (
        href.startswith("s3://") and asset.get("storage:requester_pays") is True
    )
    return Band(
        href=href,
        layer=layer,
        scale=None if scale is None else float(scale),
        offset=None if offset is None else float(offset),
        resolution=float(resolution) if resolution else None,
        size=size if isinstance(size, int) and size > 0 else None,
        is_jpeg_2000=href.partition("?")[0].lower().endswith(".jp2"),
        requester_pays=bool(charges) and not profile.access.s3_key_variable,
    )
