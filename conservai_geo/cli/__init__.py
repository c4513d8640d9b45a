"""The `conservai` command: argument parsing and printing, nothing else.

Command modules import the science inside their functions, so that `--help` answers at once and
each command pays only for what it uses.
"""

from __future__ import annotations

import errno
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from conservai_geo.errors import LOGGER, DataWarning, InputError

_FIXES = {
    errno.EROFS: "Choose a folder that can be written to.",
    errno.EACCES: "Close any program that holds it, check its permissions, or choose another.",
    errno.ENOSPC: "Make room on that disk, or choose another folder, and run again.",
    errno.EDQUOT: "Make room on that disk, or choose another folder, and run again.",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Exit with 0 for success, 2 for bad input and 1 for any other failure."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected on Windows, it would have a code page that lacks most letters.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    with _printing_messages():
        try:
            from conservai_geo.cli.app import build_app

            build_app(arguments)(arguments, prog_name="conservai")
        except KeyboardInterrupt:
            sys.exit(130)
        except Exception as error:
            if os.environ.get("CONSERVAI_TRACEBACK") == "1":
                raise
            print(f"error: {_describe(error)}", file=sys.stderr)
            sys.exit(2 if isinstance(error, InputError) else 1)


@contextmanager
def _printing_messages() -> Iterator[None]:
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


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in _FIXES:
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}. {_FIXES[error.errno]}"
    if isinstance(error, InputError | OSError | MemoryError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}\nSet CONSERVAI_TRACEBACK=1 to see where it happened."
