"""The files of a folder or a zip, and the limits on their size. Nothing is unpacked to disk."""

from __future__ import annotations

import gzip
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from conservai_geo.errors import InputError

MAX_ROWS = 20_000_000
MAX_BYTES = 4_000_000_000
MAX_ZIP_FILES = 200_000
MAX_PACKING = 500
MAX_TABLES = 1_000
MAX_DEPTH = 4

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".csv.gz", ".tsv.gz")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")  # the last is refused
_WANTED = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".json")
_DAMAGE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, NotImplementedError)


class TooLargeError(InputError):
    """Input that is over a stated limit."""


@dataclass(frozen=True)
class File:
    """A file on disk, or a member of a zip. `name` is what messages call it."""

    path: Path
    name: str
    size: int
    archive: zipfile.ZipFile | None = None
    member: str = ""

    @property
    def folder(self) -> PurePosixPath:
        return PurePosixPath(self.name).parent

    def ends_with(self, suffixes: str | tuple[str, ...]) -> bool:
        return self.name.lower().endswith(suffixes)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                member = _open_member(self.archive, self.member) if self.archive else None
                stream: IO[bytes] = stack.enter_context(member or self.path.open("rb"))
                if self.ends_with(".gz"):
                    stream = stack.enter_context(gzip.open(stream))  # type: ignore[arg-type]
                yield stream
        except _DAMAGE as error:
            raise InputError(f"{self.name} cannot be read ({error}). Copy it again.") from error


def _open_member(archive: zipfile.ZipFile, member: str) -> IO[bytes]:
    try:
        return archive.open(member)
    except ValueError as error:  # a name that does not decode, or an offset out of range
        raise zipfile.BadZipFile(str(error)) from error


def single_file(path: Path) -> File:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Check the path.")
    return File(path, path.name, path.stat().st_size)


def files_by_depth(path: Path) -> Iterator[list[File]]:
    """Yield the files that may be tables or their metadata, a level of folders at a time."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    if path.is_dir():
        yield from _folder_levels(path)
    elif not path.name.lower().endswith(_WANTED) and (
        path.suffix.lower() == ".zip" or zipfile.is_zipfile(path)
    ):
        members = _zip_members(path)
        for depth in sorted({len(file.folder.parts) for file in members}):
            yield [file for file in members if len(file.folder.parts) == depth]
    else:
        yield [single_file(path)]


def check_packing(name: str, members: list[zipfile.ZipInfo], limit: int = MAX_BYTES) -> None:
    """Refuse, from a zip's index alone, members that would unpack to too much."""
    size = sum(member.file_size for member in members)
    if size > limit:
        raise TooLargeError(
            f"{name} unpacks to {size / 1e9:.1f} GB of tables, and the limit is "
            f"{limit / 1e9:g} GB. Split the data into smaller parts."
        )
    if size > 50_000_000 and size > MAX_PACKING * sum(m.compress_size for m in members):
        raise TooLargeError(
            f"{name} unpacks to more than {MAX_PACKING} times its size, which is the limit and "
            "more than real tables do. If you trust it, unpack it and give the folder."
        )


def _is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__MACOSX"


def _may_be_table(name: str) -> bool:
    return name.lower().endswith(_WANTED) and not _is_litter(name)


def _folder_levels(root: Path) -> Iterator[list[File]]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be listed: {error.strerror}.") from error

    folders = [root]
    for _ in range(MAX_DEPTH):
        # A listing tells folders from files, so a million images are not looked at one by one.
        level = [next(os.walk(folder, onerror=refuse)) for folder in sorted(folders)]
        paths = [Path(at, name) for at, _, names in level for name in filter(_may_be_table, names)]
        yield [
            File(path, path.relative_to(root).as_posix(), path.stat().st_size)
            for path in sorted(filter(Path.is_file, paths))
        ]
        folders = [
            Path(at, name) for at, names, _ in level for name in names if not _is_litter(name)
        ]


def _zip_members(path: Path) -> list[File]:
    try:
        # Its members share it, and it closes with the last of them: each opening reads the index.
        archive = zipfile.ZipFile(path)
        members = archive.infolist()
    except (*_DAMAGE, ValueError) as error:
        raise InputError(f"{path} is not a whole zip ({error}). Download it again.") from error
    if len(members) > MAX_ZIP_FILES:
        raise TooLargeError(
            f"{path} holds {len(members):,} files, and the limit is {MAX_ZIP_FILES:,}. "
            "Zip the tables without the images."
        )
    named = {member.filename.replace("\\", "/"): member for member in members}
    named = {
        name: member
        for name, member in sorted(named.items())
        if name.lower().endswith(_WANTED) and not any(map(_is_litter, PurePosixPath(name).parts))
    }
    check_packing(str(path), list(named.values()))
    if any(member.flag_bits & 1 for member in named.values()):
        raise InputError(f"{path} needs a password. Unpack it and give the folder.")
    return [File(path, name, m.file_size, archive, m.filename) for name, m in named.items()]
