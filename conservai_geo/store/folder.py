"""Replacing the result in a folder so that no kill, at any moment, loses one.

A run builds its result in ``.unfinished``, and writing the manifest there is the one step at which
the new result takes over. The earlier files are then set aside and the new ones moved into place,
the manifest last, by steps that can be repeated: whoever next opens the folder completes them.

Windows cannot move a file that a program has open. The earlier result is then put back whole, and
the new one waits.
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

from conservai_geo.errors import InputError, warn
from conservai_geo.files.text import read_text
from conservai_geo.store.manifest import MANIFEST, read_manifest

_UNFINISHED, _EARLIER, _REPLACED = ".unfinished", ".earlier", ".replaced.json"
_WAITING = ".finished", _UNFINISHED  # a result of format 1 waits under the first name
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
        if (folder / MANIFEST).exists():
            earlier = read_manifest(folder)["files"]
        else:
            earlier = []
            _refuse_foreign_files(folder, _RESULT_NAMES)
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
        except Exception as error:
            if not _disk_is_full(error, folder):
                raise
            raise OSError(
                f"Writing to {folder} failed ({error}), and its disk seems to be full. Any earlier "
                "result is unchanged. Make room, or choose another folder, and run again."
            ) from error
        finally:
            if not (unfinished / MANIFEST).exists():
                shutil.rmtree(unfinished, ignore_errors=True)
        _move_into_place(folder)


def complete_replacement(folder: Path) -> None:
    """Move a finished result into place, if a kill or an open file kept its run from doing so."""
    if any((folder / name / MANIFEST).exists() for name in _WAITING):
        with _locked(folder):
            try:
                _move_into_place(folder)
            except InputError as error:
                if not (folder / MANIFEST).exists():
                    raise
                warn(f"This is the earlier result. {error}")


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


def _refuse_foreign_files(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        if (folder / name).exists():
            raise InputError(
                f"{folder / name} is not part of an earlier result, and would be overwritten. "
                "Move it, or choose another folder."
            )


def _move_into_place(folder: Path) -> None:
    for new in (folder / name for name in _WAITING):
        if not (new / MANIFEST).exists():
            continue
        files = read_manifest(new)["files"]
        try:
            _set_aside(folder, new, files)
            for name in [*files, MANIFEST]:
                _move(new / name, folder / name)
        except PermissionError as error:
            raise InputError(
                f"{error.filename} cannot be moved, perhaps because QGIS or another program has it "
                f"open. Nothing is lost: the new result is kept in {new}. Close that file, then "
                f"run the study again, or open {folder} with `open_result`."
            ) from error
        shutil.rmtree(new, ignore_errors=True)


def _set_aside(folder: Path, new: Path, files: list[str]) -> None:
    """Move the earlier result out of the way: all of it, or none."""
    listing = next(filter(Path.exists, [folder / MANIFEST, new / _REPLACED]), None)
    listed = json.loads(read_text(listing))["files"] if listing else []
    in_place = {name for name in files if not (new / name).exists()}
    _refuse_foreign_files(folder, sorted({*files} - {*listed} - in_place))
    _move(folder / MANIFEST, new / _REPLACED)
    earlier = [
        name + suffix
        for name in listed
        # A manifest is a file like any other: whatever it lists, stay inside the result.
        if Path(name).parts[0] in _RESULT_NAMES and ".." not in Path(name).parts
        if name not in in_place
        for suffix in ("", *_SIDECARS)
    ]
    try:
        for name in earlier:
            _move(folder / name, new / _EARLIER / name)
    except PermissionError:
        if not in_place:
            for name in earlier:
                _move(new / _EARLIER / name, folder / name)
            _move(new / _REPLACED, folder / MANIFEST)
        raise
    for parent in {(folder / name).parent for name in earlier} - {folder}:
        with suppress(OSError):
            os.removedirs(parent)


def _move(source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
