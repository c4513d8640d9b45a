"""Hashes of input files, which tell whether two results were made from the same data."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj")
# Of a folder of photographs, or a national raster, reading every byte would outlast the run.
_MOST_BYTES_HASHED = 2 * 2**30


def fingerprint(path: Path) -> dict[str, Any]:
    """Return the size and hash of a file with its side files, or of a folder."""
    files = sorted(_files_of(path))
    size = sum(file.stat().st_size for file in files)
    digest = hashlib.sha256()
    whole = size <= _MOST_BYTES_HASHED
    for file in files:
        if file != path or not whole:
            digest.update(
                f"{file.relative_to(path.parent).as_posix()} {file.stat().st_size}".encode()
            )
        if whole:
            with file.open("rb") as content:
                hashlib.file_digest(content, lambda: digest)
    return {"sha256" if whole else "sha256_of_listing": digest.hexdigest(), "bytes": size}


def _files_of(path: Path) -> Iterator[Path]:
    if path.suffix == ".shp":
        yield from filter(Path.exists, map(path.with_suffix, _SHAPEFILE_PARTS))
    elif path.is_file():
        yield path
    for folder, folders, names in os.walk(path):
        # Hidden folders hold caches, and this very run's unfinished files.
        folders[:] = [name for name in folders if not name.startswith(".")]
        files = (Path(folder, name) for name in names if not name.startswith("."))
        yield from filter(Path.is_file, files)
