"""The cache of boxes and features, which is also what lets an interrupted run resume."""

from __future__ import annotations

import hashlib
import io
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conservai_camtrap.videos import split_frame
from conservai_geo import InputError

STORE = "camtrap-cache.sqlite"
_APPLICATION = 0x43544331  # "CTC1": the format and its version


class Store:
    """Arrays by key, in SQLite so that a batch is kept whole or not at all."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = path = folder / STORE
        with self._on_disk():
            self._database = sqlite3.connect(path, timeout=60)
        try:
            self._prepare()
        except sqlite3.DatabaseError as error:
            self.close()
            raise InputError(f"{path} cannot be used as a cache ({error}). Move it.") from error

    @contextmanager
    def _on_disk(self) -> Iterator[None]:
        """Report a full disk or a read-only folder as that, with the file's name."""
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(
                f"{self._path} cannot be written ({error}). Make room or allow writing there, "
                "and run the command again to resume."
            ) from error

    def _prepare(self) -> None:
        with self._on_disk():
            ours = self._query("PRAGMA application_id") == _APPLICATION
            if not ours and self._query("SELECT count(*) FROM sqlite_master"):
                raise sqlite3.DatabaseError("it is another program's database")
            self._database.executescript(
                f"PRAGMA application_id = {_APPLICATION};"
                "CREATE TABLE IF NOT EXISTS arrays (key BLOB PRIMARY KEY, npy BLOB)"
            )

    def __contains__(self, key: bytes) -> bool:
        return self._query("SELECT 1 FROM arrays WHERE key = ?", key) is not None

    def __getitem__(self, key: bytes) -> NDArray[Any]:
        stored = self._query("SELECT npy FROM arrays WHERE key = ?", key)
        return np.load(io.BytesIO(stored), allow_pickle=False)

    def put(self, arrays: Iterable[tuple[bytes, NDArray[Any]]]) -> None:
        with self._on_disk(), self._database:
            rows = ((key, _as_npy(array)) for key, array in arrays)
            self._database.executemany("INSERT OR REPLACE INTO arrays VALUES (?, ?)", rows)

    def close(self) -> None:
        self._database.close()

    def _query(self, query: str, *values: bytes) -> Any:
        row = self._database.execute(query, values).fetchone()
        return row[0] if row else None


def _as_npy(array: NDArray[Any]) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def key_of(*parts: object) -> bytes:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()


def file_key(path: str) -> bytes:
    """Return a key that changes when the file does."""
    try:
        status = os.stat(split_frame(path)[0])  # noqa: PTH116
    except (OSError, ValueError):
        return key_of(path)
    key = key_of(path, status.st_size, status.st_mtime_ns)
    # Only these may hold 16 bits, and an older cache has what was made of their upper 8.
    return key_of(key, "stretched") if path.lower().endswith((".png", ".tif", ".tiff")) else key
