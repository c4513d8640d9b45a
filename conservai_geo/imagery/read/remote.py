"""Reading a band's file over the network, with retries."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar
from urllib.parse import quote

from conservai_geo.imagery.network import attempts, first_cause, first_wait, redact
from conservai_geo.imagery.profiles import HOW_TO_SKIP, Access
from conservai_geo.imagery.read import gdal, jpeg2000
from conservai_geo.imagery.read.credentials import SigningError, s3_keys, s3_options, signed
from conservai_geo.imagery.scene import Scene
from conservai_geo.imagery.session import gdal_settings, route_to, session

T = TypeVar("T")

_OPTIONS = {
    **gdal.OPTIONS,
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    "GDAL_HTTP_MULTIPLEX": "YES",
    "GDAL_HTTP_CONNECTTIMEOUT": "15",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "100",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_MAX_RETRY": "2",
}


def with_remote_file(scene: Scene, band: str, use: Callable[[gdal.Opener], T]) -> T:
    """Call `use` with a function that opens a band's file, again after each failure."""
    source, access = scene.bands[band], scene.profile.access
    url = _url(source.href, access)
    options = {**_OPTIONS, **gdal_settings(url), "GDAL_HTTP_RETRY_DELAY": str(first_wait())}
    keys = s3_options(scene.profile) if source.href.startswith("s3://") else {}
    href = None
    problems: list[str] = []
    for _ in attempts(url, problems):
        try:
            href = signed(source.href, access, failed=href)
            open_file: gdal.Opener = partial(gdal.open_raster, href)
            if source.is_jpeg_2000:
                fetch = partial(_fetch_range, scene, href)
                open_file = jpeg2000.opener((url, scene.revision), fetch, open_file)
            with gdal.gdal_env(options, keys):
                return use(open_file)
        except SigningError as error:
            problems.append(str(error))
        except (*gdal.GDAL_ERRORS, OSError) as error:
            problems.append(first_cause(error))
            _forget(href or source.href, options, keys)
    reason = problems[-1]
    fix = f"Run again to resume from here. If the provider's file is at fault, {HOW_TO_SKIP}."
    if href is None:
        fix = "Check the connection and run again."
    elif "AWS_SECRET_ACCESS_KEY" in keys:
        reason = reason.replace(keys["AWS_ACCESS_KEY_ID"], "...")
        fix = f"Check the keys in {access.s3_key_variable} and {access.s3_secret_variable}. {fix}"
    place = redact(source.href) + route_to(url)
    raise ConnectionError(f"Scene {scene.id}: cannot read {band} from {place} ({reason}). {fix}")


def _url(href: str, access: Access) -> str:
    """Return the HTTP address that an address leads to."""
    if not href.startswith("s3://"):
        return href
    bucket, _, key = href.removeprefix("s3://").partition("/")
    if access.s3_endpoint:
        return f"{access.s3_endpoint.rstrip('/')}/{bucket}/{quote(key)}"
    region = f".{access.s3_region}" if access.s3_region else ""
    return f"https://{bucket}.s3{region}.amazonaws.com/{quote(key)}"


def _fetch_range(scene: Scene, href: str, start: int, stop: int) -> tuple[bytes, int]:
    """Return some bytes of a file, and the size of the whole."""
    access, auth = scene.profile.access, None
    if href.startswith("s3://") and (keys := s3_keys(scene.profile)):
        from requests_aws4auth import AWS4Auth

        auth = AWS4Auth(*keys, access.s3_region or "us-east-1", "s3")
    headers = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    with session().get(
        _url(href, access), headers=headers, auth=auth, timeout=(15, 60), stream=True
    ) as reply:
        size = reply.headers.get("Content-Range", "").rpartition("/")[2]
        if reply.status_code != 206 or not size.isdigit():
            raise ConnectionError(f"HTTP {reply.status_code}")
        return reply.content, int(size)


def _forget(href: str, options: dict[str, str], keys: dict[str, str]) -> None:
    """Drop what GDAL remembers of a file: that it failed, or the bytes of a cut reply.

    It does so on closing a file that it was told not to cache.
    """
    once = {"CPL_VSIL_CURL_NON_CACHED": "/vsicurl/:/vsis3/", "GDAL_HTTP_MAX_RETRY": "0"}
    with suppress(*gdal.GDAL_ERRORS), gdal.gdal_env({**options, **once}, keys):
        gdal.open_raster(href).close()
