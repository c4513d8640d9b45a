"""Printing notes, warnings and errors without a traceback."""

from __future__ import annotations

import errno
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from conservai_geo.errors import LOGGER, DataWarning, InputError

_FIXES = {
    errno.EROFS: "Choose a folder that can be written to.",
    errno.EACCES: "Close any program that holds it, check its permissions, or choose another.",
    errno.ENOSPC: "Make room on that disk, or choose another folder, and run again.",
    errno.EDQUOT: "Make room on that disk, or choose another folder, and run again.",
}


@contextmanager
def printing_messages() -> Iterator[None]:
    handler, level = logging.StreamHandler(sys.stderr), LOGGER.level
    handler.setFormatter(logging.Formatter("note: %(message)s"))
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False  # a plugin's library may have set up the root logger
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = _print_warning
            yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)
        LOGGER.propagate = True


def _print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in _FIXES:
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}. {_FIXES[error.errno]}"
    if isinstance(error, InputError | OSError | MemoryError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}\nSet CONSERVAI_TRACEBACK=1 to see where it happened."
