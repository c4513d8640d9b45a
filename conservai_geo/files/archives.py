"""Finding datasets inside a zip file."""

from __future__ import annotations

import zipfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath


def zip_members(path: Path, suffixes: Collection[str]) -> dict[str, str]:
    """Return GDAL's path for each file or folder of these kinds in a zip, by its name there."""
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return {}
    try:
        with zipfile.ZipFile(path) as archive:
            files = [PurePosixPath(name.replace("\\", "/")) for name in archive.namelist()]
    except zipfile.BadZipFile:
        return {}
    return {
        str(member): f"/vsizip/{path.resolve().as_posix()}/{member}"
        for file in sorted(files)
        for member in (file, *file.parents)
        # macOS adds a hidden twin of each file.
        if member.suffix.lower() in suffixes and not member.name.startswith(".")
    }
