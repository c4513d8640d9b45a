"""Reaching a scene's files, on disk or over the network, and telling when they have changed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from conservai_geo.errors import InputError
from conservai_geo.imagery.network import first_cause, is_remote, redact
from conservai_geo.imagery.read import gdal
from conservai_geo.imagery.scene import Scene

T = TypeVar("T")


def with_file(scene: Scene, band: str, use: Callable[[gdal.Opener], T]) -> T:
    """Call `use` with a function that opens a band's file, again after a network failure."""
    href = scene.bands[band].href
    if is_remote(href):
        from conservai_geo.imagery.read.remote import with_remote_file

        return with_remote_file(scene, band, use)
    try:
        with gdal.gdal_env(gdal.OPTIONS):
            return use(partial(gdal.open_raster, href))
    except gdal.GDAL_ERRORS as error:
        raise InputError(
            f"Scene {scene.id}: cannot read {band} from {href} ({first_cause(error)}). "
            "Download the file again, or take the scene out of the catalog."
        ) from None


def fingerprint(scene: Scene, band: str) -> list[Any]:
    """Return JSON values that change when a band's pixels or their meaning may have."""
    source = scene.bands[band]
    identity: list[Any] = [source.href, source.layer, source.scale, source.offset, scene.revision]
    if is_remote(source.href):
        return identity
    try:
        status = gdal.local_file(source.href).stat()
    except OSError as error:
        raise InputError(
            f"Scene {scene.id}: cannot read {band} from {redact(source.href)} ({error.strerror}). "
            "Restore the file, or take the scene out of the catalog."
        ) from None
    return [*identity, status.st_size, status.st_mtime_ns]
