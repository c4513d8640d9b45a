"""Writing a file whole or not at all."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Replace a file in one step, so that a crash leaves either the old one or the new.

    Parameters
    ----------
    path
        The file to write. Its folder must exist.
    durable
        Also wait until the content is on the disk, so that it survives a power cut.

    Yields
    ------
    pathlib.Path
        A temporary file to write to. It becomes `path` when the block ends without an error.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with atomic_write(Path(folder, "count.txt")) as draft:
    ...         _ = draft.write_text("12")
    ...     [file.name for file in Path(folder).iterdir()]
    ['count.txt']
    """
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield draft
        if durable:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
