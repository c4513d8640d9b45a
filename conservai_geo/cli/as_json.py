"""The --json form of a command: one object on standard output, whether it worked or not."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from conservai_geo.cli.messages import describe
from conservai_geo.errors import InputError

FORMAT = 1


@contextmanager
def json_answer() -> Iterator[dict[str, Any]]:
    """Yield a dict to fill, and print it. Whatever a plugin prints goes to standard error."""
    answer: dict[str, Any] = {"format": FORMAT, "ok": True, "problems": []}
    try:
        with redirect_stdout(sys.stderr):
            yield answer
    except Exception as error:
        message = describe(error)
        problems = message.splitlines() if isinstance(error, InputError) else [message]
        answer |= {"ok": False, "problems": problems}
        print(json.dumps(answer, indent=1))
        raise
    print(json.dumps(answer, indent=1))
