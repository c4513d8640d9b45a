"""Replacing the result in a folder so that no kill, at any moment, loses one.

A run builds its result in ``.unfinished``. Renaming that to ``.finished`` is the one step at which
the new result takes over. Its files are then moved into place, the manifest last, by steps that
can be repeated: whoever next opens the folder completes them.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from conservai_geo.errors import InputError
from conservai_geo.files.text import read_text
from conservai_geo.store.manifest import MANIFEST, read_manifest

_UNFINISHED, _FINISHED, _REPLACED = ".unfinished", ".finished", ".replaced.json"
_RESULT_NAMES = (
    "layers",
    "layers.zarr",
    "tables",
    "study.gpkg",
    "study.qgz",
    "report.html",
    "overview.png",
    "weights.json",
)
# QGIS and SQLite leave these beside a file, and would apply them to its successor.
_SIDECARS = (".aux.xml", ".ovr", "-wal", "-shm")


@contextmanager
def new_result(folder: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield an empty folder to fill. If the block ends well, it becomes `folder`'s result.

    An earlier result is not replaced if one of its files is among the `inputs`.
    """
    with _locked(folder):
        _move_into_place(folder)
        _refuse_foreign_files(folder, _RESULT_NAMES if not (folder / MANIFEST).exists() else ())
        earlier = read_manifest(folder)["files"] if (folder / MANIFEST).exists() else []
        for path in {folder / name for name in earlier}.intersection(inputs):
            raise InputError(
                f"{path} is an input of the study, and this run would replace it. "
                "Copy it out of that folder, or write the result to another."
            )
        unfinished = folder / _UNFINISHED
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        try:
            yield unfinished
            added = set(read_manifest(unfinished)["files"]) - set(earlier)
            _refuse_foreign_files(folder, tuple(sorted(added)))
            unfinished.rename(folder / _FINISHED)
        except Exception as error:
            if not _disk_is_full(error, folder):
                raise
            raise OSError(
                f"Writing to {folder} failed, and its disk seems to be full. Any earlier result "
                "is unchanged. Make room, or choose another folder, and run again."
            ) from error
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
        _move_into_place(folder)


def complete_replacement(folder: Path) -> None:
    """Finish moving a result into place, if its run was killed while doing so."""
    if (folder / _FINISHED).exists():
        with _locked(folder):
            _move_into_place(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=2)
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise InputError(
            f"Results cannot be written to {folder} ({error.strerror}). Choose another folder."
        ) from error
    try:
        yield
    finally:
        lock.release()


def _disk_is_full(error: Exception, folder: Path) -> bool:
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return True
    # SQLite and GDAL have errors of their own for it.
    return not isinstance(error, InputError) and shutil.disk_usage(folder).free < 2**20


def _refuse_foreign_files(folder: Path, names: tuple[str, ...]) -> None:
    for name in names:
        if (folder / name).exists():
            raise InputError(
                f"{folder / name} is not part of an earlier result, and would be overwritten. "
                "Move it, or choose another folder."
            )


def _move_into_place(folder: Path) -> None:
    finished = folder / _FINISHED
    if not finished.exists():
        return
    if (finished / MANIFEST).exists():
        if (folder / MANIFEST).exists():
            (folder / MANIFEST).replace(finished / _REPLACED)
        files = read_manifest(finished)["files"]
        if (finished / _REPLACED).exists():
            earlier = json.loads(read_text(finished / _REPLACED))["files"]
            _remove(folder, set(earlier) - set(files))
        for name in files:
            if (finished / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                _remove_sidecars(folder / name)
                (finished / name).replace(folder / name)
        (finished / MANIFEST).replace(folder / MANIFEST)
    shutil.rmtree(finished)


def _remove(folder: Path, names: set[str]) -> None:
    for name in names:
        path = folder / name
        # A manifest is a file like any other: whatever it lists, stay inside the result.
        if Path(name).parts[0] in _RESULT_NAMES and ".." not in Path(name).parts:
            path.unlink(missing_ok=True)
            _remove_sidecars(path)
            with suppress(OSError):
                os.removedirs(path.parent)


def _remove_sidecars(path: Path) -> None:
    for suffix in _SIDECARS:
        path.with_name(path.name + suffix).unlink(missing_ok=True)
