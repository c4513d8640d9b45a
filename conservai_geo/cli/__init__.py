"""The `conservai` command: argument parsing and printing, nothing else.

Command modules import the science inside their functions, so that `--help` answers at once and
each command pays only for what it uses.
"""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from conservai_geo.cli.messages import describe, printing_messages
from conservai_geo.errors import InputError


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Exit with 0 for success, 2 for bad input and 1 for any other failure."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected on Windows, it would have a code page that lacks most letters.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    with printing_messages():
        try:
            from conservai_geo.cli.app import build_app

            build_app(arguments)(arguments, prog_name="conservai")
        except KeyboardInterrupt:
            sys.exit(130)
        except Exception as error:
            if os.environ.get("CONSERVAI_TRACEBACK") == "1":
                raise
            print(f"error: {describe(error)}", file=sys.stderr)
            sys.exit(2 if isinstance(error, InputError) else 1)
