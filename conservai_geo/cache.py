"""Finished blocks, kept on disk under a hash of everything that went into them."""

from __future__ import annotations

import hashlib
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conservai_geo.files.atomic import atomic_write

CACHE_FORMAT = 1

Arrays = dict[str, NDArray[Any]]


def cache_key(*inputs: Any) -> str:
    """Hash arrays and JSON values. Include a version of the computation, raised when it changes."""
    digest = hashlib.sha256()
    for value in inputs:
        if isinstance(value, np.ndarray):
            digest.update(f"{value.dtype.str}{value.shape}".encode())
            digest.update(np.ascontiguousarray(value).data)
        else:
            digest.update(json.dumps(value, sort_keys=True).encode())
        digest.update(b"\0")
    return digest.hexdigest()


def entry_path(folder: Path, key: str) -> Path:
    """Return the file in which `cached` keeps a key's arrays."""
    return folder / f"v{CACHE_FORMAT}" / f"{key}.npz"


def cached(folder: Path | None, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """Return the arrays kept under `key`, or compute and keep them. No folder means no cache.

    An entry appears by one rename, so a killed process never leaves half of one, and workers can
    share the folder. A damaged entry fails its checksum and is computed again.
    """
    if folder is None:
        return compute()
    if (arrays := read_entry(folder, key)) is None:
        write_entry(folder, key, arrays := compute())
    return arrays


def read_entry(folder: Path, key: str) -> Arrays | None:
    """Return the arrays kept under `key`, or None if they are missing or damaged."""
    try:
        with entry_path(folder, key).open("rb") as file, np.load(file, allow_pickle=False) as kept:
            return dict(kept)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None


def write_entry(folder: Path, key: str, arrays: Arrays) -> None:
    """Keep arrays under `key`."""
    entry = entry_path(folder, key)
    entry.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(entry) as draft, draft.open("wb") as target:
        np.savez(target, **arrays)  # type: ignore[arg-type]
