"""Opening a raster through GDAL, which may not look for credentials or further files."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.session import DummySession

from conservai_geo.imagery.network import is_remote, redact_logs

#: Opens one file as a context manager, and takes GDAL's open options as keywords.
Opener = Callable[..., Any]

GDAL_ERRORS = (RasterioError, CPLE_BaseError)
OPTIONS = {
    # GDAL's own threads would not see the keys, which are set for the calling thread alone.
    "GDAL_NUM_THREADS": "1",
    # Listing the folder, and checking the CRS against the EPSG register, are most of an open.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "GTIFF_SRS_SOURCE": "GEOKEYS",
}
# Other formats can point at further files and addresses, which a catalog must not be able to do.
_DRIVERS = ["GTiff", "JP2OpenJPEG"]

redact_logs("rasterio._env", "rasterio._err", "rasterio._base", "rasterio._io", "rasterio.env")


class _Keys(DummySession):
    """Hands keys to GDAL, so that neither it nor boto3 goes looking for any."""

    def __init__(self, options: dict[str, str]) -> None:
        super().__init__()
        self._options = options

    def get_credential_options(self) -> dict[str, str]:
        return self._options


def gdal_env(options: dict[str, str], keys: dict[str, str] | None = None) -> rasterio.Env:
    """Return the context in which this thread's GDAL calls have some options and S3 keys."""
    return rasterio.Env(session=_Keys(keys or {}), **options)


def open_raster(href: str, **open_options: Any) -> DatasetReader:
    """Open a GeoTIFF or JPEG 2000 file, within `gdal_env`."""
    return DatasetReader(_gdal_path(href), driver=_DRIVERS, sharing=False, **open_options)


def local_file(href: str) -> Path:
    """Return the file on disk that holds a local band: its own, or its ZIP archive."""
    return Path(href[6:].rpartition("!")[0] if href.startswith("zip://") else href)


def _gdal_path(href: str) -> str:
    """Spell an address as GDAL does. rasterio would look for cloud credentials for a URL."""
    if href.startswith("s3://"):
        return f"/vsis3/{href[5:]}"
    if href.startswith("zip://"):
        return f"/vsizip/{{{local_file(href)}}}/{href.rpartition('!')[2]}"
    return f"/vsicurl/{href}" if is_remote(href) else href
