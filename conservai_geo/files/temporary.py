"""The folder of objects given in place of paths. Importing this loads nothing heavy."""

from __future__ import annotations

import re
import tempfile
from functools import cache
from pathlib import Path

_FILE = re.compile(r"(?<=\))\.(csv|fgb|tif)\b")


def without_temporary_paths(text: str) -> str:
    """Name what was in memory as the user knows it: ``area.boundary (GeoDataFrame)``."""
    if not temporary_folder.cache_info().currsize:
        return text
    folder = re.escape(str(Path(temporary_folder().name).resolve()))
    return _FILE.sub("", re.sub(rf"{folder}[/\\]\w+[/\\]", "", text))


@cache
def temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="conservai-", ignore_cleanup_errors=True)
