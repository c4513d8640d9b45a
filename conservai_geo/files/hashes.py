"""Hashes of input files, which tell whether two results were made from the same data."""

from __future__ import annotations

import hashlib
import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import rasterio
from rasterio.errors import RasterioError

from conservai_geo.files.bands import RASTER_SUFFIXES

# The files of the same stem that complete a vector file. GDAL lists those of a raster.
_PARTS = {
    ".shp": {".shx", ".dbf", ".prj", ".cpg"},
    ".tab": {".dat", ".map", ".id"},
    ".mif": {".mid"},
    ".gml": {".xsd"},
    ".gpkg": {".gpkg-wal"},
}
# Of a folder of photographs, or a national raster, reading every byte would outlast the run.
_MOST_BYTES_HASHED = 2 * 2**30


def fingerprint(path: Path) -> dict[str, Any]:
    """Return the size and hash of a folder, or of a file and all that is read along with it."""
    files = sorted(files_of(path))
    size = sum(file.stat().st_size for file in files)
    digest = hashlib.sha256()
    whole = size <= _MOST_BYTES_HASHED
    for file in files:
        if file != path or not whole:
            name = file.relative_to(path.parent) if file.is_relative_to(path.parent) else file.name
            digest.update(f"{Path(name).as_posix()} {file.stat().st_size}".encode())
        if whole or file.suffix.lower() == ".vrt":
            with file.open("rb") as content:
                hashlib.file_digest(content, lambda: digest)
    return {"sha256" if whole else "sha256_of_listing": digest.hexdigest(), "bytes": size}


def files_of(path: Path) -> set[Path]:
    """Return every local file that reading an input may open."""
    found, waiting = set(), [path]
    while waiting:
        file = waiting.pop()
        if file not in found and file.is_file():
            found.add(file)
            waiting += (Path(os.path.normpath(part)) for part in _parts(file))
    for folder, folders, names in os.walk(path):
        # Hidden folders hold caches, and this very run's unfinished files.
        folders[:] = [name for name in folders if not name.startswith(".")]
        files = (Path(folder, name) for name in names if not name.startswith("."))
        found.update(filter(Path.is_file, files))
    return found


def _parts(file: Path) -> list[Path]:
    suffix, parts = file.suffix.lower(), list[Path]()
    if suffix in _PARTS:
        siblings = (own for own in file.parent.iterdir() if own.stem == file.stem)
        parts += (own for own in siblings if own.suffix.lower() in _PARTS[suffix])
    if file.name == "datapackage.json":
        parts += file.parent.glob("*.csv*")
    if suffix == ".vrt":
        with suppress(ElementTree.ParseError):
            for element in ElementTree.parse(file).iter():
                if element.tag in ("SourceFilename", "SourceDataset", "SrcDataSource"):
                    parts.append(file.parent / _container(element.text or ""))
    elif suffix in RASTER_SUFFIXES:
        quietly = warnings.catch_warnings(action="ignore")
        with suppress(RasterioError), quietly, rasterio.open(file) as raster:
            parts += map(Path, raster.files)
    return parts


def _container(source: str) -> str:
    """Return the file that holds a VRT's source, which may be a variable or part of a zip."""
    inner = re.fullmatch(r'\w+:"?(.+?)"?:[^:]+|/vsizip/\{?(.+?\.zip).*', source, re.IGNORECASE)
    return inner[1] or inner[2] if inner else source
