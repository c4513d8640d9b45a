"""Opening a scene's files through GDAL: signatures, keys and retries."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.session import DummySession

from conservai_geo.errors import InputError
from conservai_geo.imagery.network import attempts, first_wait, is_remote, redact, redact_logs
from conservai_geo.imagery.profiles import HOW_TO_SKIP, Access
from conservai_geo.imagery.scene import Scene

T = TypeVar("T")
Opener = Callable[..., DatasetReader]

_LOCAL = {
    # GDAL's own threads would not see the keys, which are set for the calling thread alone.
    "GDAL_NUM_THREADS": "1",
    # Listing the folder, and checking the CRS against the EPSG register, are most of an open.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "GTIFF_SRS_SOURCE": "GEOKEYS",
}
_REMOTE = {
    **_LOCAL,
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    "GDAL_HTTP_MULTIPLEX": "YES",
    "GDAL_HTTP_CONNECTTIMEOUT": "15",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "100",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_MAX_RETRY": "2",
}
# Other formats can point at further files and addresses, which a catalog must not be able to do.
_DRIVERS = ["GTiff", "JP2OpenJPEG"]

_signing = threading.Lock()
redact_logs("rasterio._env", "rasterio._err", "rasterio._base", "rasterio._io", "rasterio.env")


class _Keys(DummySession):
    """Hands keys to GDAL, so that neither it nor boto3 goes looking for any."""

    def __init__(self, options: dict[str, str]) -> None:
        super().__init__()
        self._options = options

    def get_credential_options(self) -> dict[str, str]:
        return self._options


def with_file(scene: Scene, band: str, use: Callable[[Opener], T]) -> T:
    """Call `use` with a function that opens a band's file, again after a network failure."""
    href = scene.bands[band].href
    if not is_remote(href):
        try:
            return _attempt(gdal_path(href), _LOCAL, {}, use)
        except (RasterioError, CPLE_BaseError) as error:
            raise InputError(
                f"Scene {scene.id}: cannot read {band} from {href} ({_reason(error)}). Download "
                "the file again, or take the scene out of the catalog."
            ) from None
    access = scene.profile.access
    options = {**_REMOTE, "GDAL_HTTP_RETRY_DELAY": str(first_wait())}
    keys = s3_options(scene) if href.startswith("s3://") else {}
    failed = None
    problems: list[str] = []
    for _ in attempts(problems):
        path = gdal_path(_signed(href, access, failed))
        try:
            return _attempt(path, options, keys, use)
        except (RasterioError, CPLE_BaseError) as error:
            problems.append(_reason(error))
        _forget(path, options, keys)
        failed = path
    reason = problems[-1]
    fix = f"Run again to resume from here. If the provider's file is at fault, {HOW_TO_SKIP}."
    if "AWS_SECRET_ACCESS_KEY" in keys:
        reason = reason.replace(keys["AWS_ACCESS_KEY_ID"], "...")
        fix = f"Check the keys in {access.s3_key_variable} and {access.s3_secret_variable}. {fix}"
    raise ConnectionError(
        f"Scene {scene.id}: cannot read {band} from {redact(href)} ({reason}). {fix}"
    )


@contextmanager
def open_local(href: str) -> Iterator[DatasetReader]:
    """Open a file on disk that is not yet part of a scene."""
    with rasterio.Env(session=_Keys({})), _open(gdal_path(href)) as dataset:
        yield dataset


def s3_options(scene: Scene) -> dict[str, str]:
    """Return GDAL's settings for a provider's S3 store.

    There are always either keys or the setting not to sign. With neither, GDAL would search for
    credentials, and ask the cloud metadata address for some.
    """
    access = scene.profile.access
    options = {"AWS_NO_SIGN_REQUEST": "YES"}
    if access.s3_endpoint:
        endpoint = urlsplit(access.s3_endpoint)
        options["AWS_S3_ENDPOINT"] = endpoint.netloc
        options["AWS_HTTPS"] = "YES" if endpoint.scheme == "https" else "NO"
        options["AWS_VIRTUAL_HOSTING"] = "FALSE"
    if access.s3_region:
        options["AWS_REGION"] = options["AWS_DEFAULT_REGION"] = access.s3_region
    if access.s3_key_variable or access.s3_secret_variable:
        names = (access.s3_key_variable or "", access.s3_secret_variable or "")
        key, secret = (os.environ.get(name, "").strip() for name in names)
        if not (key and secret):
            raise InputError(
                f"The catalog {scene.profile.name} needs your S3 keys. Set the environment "
                f"variables {names[0]} and {names[1]}, on every worker too if you use a cluster."
            )
        options["AWS_NO_SIGN_REQUEST"] = "NO"
        options.update(AWS_ACCESS_KEY_ID=key, AWS_SECRET_ACCESS_KEY=secret, AWS_SESSION_TOKEN="")
    return options


def local_file(href: str) -> Path:
    """Return the file on disk that holds a local band: its own, or its ZIP archive."""
    return Path(href[6:].rpartition("!")[0] if href.startswith("zip://") else href)


def fingerprint(scene: Scene, band: str) -> list[Any]:
    """Return JSON values that change when a band's pixels or their meaning may have."""
    source = scene.bands[band]
    identity: list[Any] = [source.href, source.layer, source.scale, source.offset, scene.revision]
    if is_remote(source.href):
        return identity
    try:
        status = local_file(source.href).stat()
    except OSError as error:
        raise InputError(
            f"Scene {scene.id}: cannot read {band} from {redact(source.href)} ({error.strerror}). "
            "Restore the file, or take the scene out of the catalog."
        ) from None
    return [*identity, status.st_size, status.st_mtime_ns]


def gdal_path(href: str) -> str:
    """Spell an address as GDAL does. rasterio would look for cloud credentials for a URL."""
    if href.startswith("s3://"):
        return f"/vsis3/{href[5:]}"
    if href.startswith("zip://"):
        return f"/vsizip/{{{local_file(href)}}}/{href.rpartition('!')[2]}"
    return f"/vsicurl/{href}" if is_remote(href) else href


def _attempt(
    path: str, options: dict[str, str], keys: dict[str, str], use: Callable[[Opener], T]
) -> T:
    with rasterio.Env(session=_Keys(keys), **options):
        return use(partial(_open, path))


def _open(path: str, **how: Any) -> DatasetReader:
    return DatasetReader(path, driver=_DRIVERS, sharing=False, **how)


def _forget(path: str, options: dict[str, str], keys: dict[str, str]) -> None:
    """Drop what GDAL remembers of a file: that it failed, or the bytes of a cut reply.

    It does so on closing a file that it was told not to cache.
    """
    once = {"CPL_VSIL_CURL_NON_CACHED": "/vsicurl/:/vsis3/", "GDAL_HTTP_MAX_RETRY": "0"}
    with suppress(RasterioError, CPLE_BaseError):
        _attempt(path, {**options, **once}, keys, lambda open_file: open_file().close())


def _reason(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return redact(error).strip().rstrip(".")


def _signed(href: str, access: Access, failed: str | None) -> str:
    """Add a Planetary Computer token: a new one if the present one is about to expire or failed."""
    parts = urlsplit(href)
    host = parts.hostname or ""
    if not host.endswith(access.signed_hosts):
        return href
    from planetary_computer import sas

    account, container = host.split(".")[0], parts.path.lstrip("/").partition("/")[0]
    with _signing:
        for key, token in list(sas.TOKEN_CACHE.items()):
            if failed and failed.endswith(token.token):
                del sas.TOKEN_CACHE[key]
        try:
            token = sas.get_token(account, container, 5, first_wait())
        except (OSError, ValueError) as error:
            raise ConnectionError(
                f"Cannot get a signature for {redact(href)} ({type(error).__name__}). Check the "
                "connection and run again."
            ) from None
    return f"{href.partition('?')[0]}?{token.token}"
