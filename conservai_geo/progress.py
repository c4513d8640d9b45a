"""Progress of long steps: a bar in a terminal or a notebook, and plain lines in a log."""

from __future__ import annotations

import html
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]
_Show = Callable[[int], None]


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Advance]:
    """Show the progress of a long step. ``CONSERVAI_PROGRESS=0`` shows nothing.

    Parameters
    ----------
    description
        What is being done, such as "Reading images".
    total
        The number of units in the step.

    Yields
    ------
    callable
        Call it with the number of units just finished, from any thread.

    Examples
    --------
    >>> with progress_bar("Reading images", total=3) as advance:
    ...     for name in ("a.jpg", "b.jpg", "c.jpg"):
    ...         advance(1)
    """
    if os.environ.get("CONSERVAI_PROGRESS") == "0":
        yield lambda units: None
        return
    lock = threading.Lock()
    done = 0
    with _display(description, max(total, 1)) as show:

        def advance(units: int) -> None:
            nonlocal done
            with lock:
                done += units
                show(done)

        yield advance


def _display(description: str, total: int) -> AbstractContextManager[_Show]:
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return _notebook_bar(description, total)
    if sys.stderr.isatty():
        return _terminal_bar(description, total)
    return _log_lines(description, total)


def _at_most_every(seconds: float, show: _Show) -> _Show:
    last = time.monotonic()

    def throttled(done: int) -> None:
        nonlocal last
        if time.monotonic() - last >= seconds:
            last = time.monotonic()
            show(done)

    return throttled


@contextmanager
def _notebook_bar(description: str, total: int) -> Iterator[_Show]:
    # A plain <progress> element needs no widget extension, and survives in a saved notebook.
    from IPython.display import HTML, display

    def bar(done: int) -> HTML:
        element = f'<progress value="{done}" max="{total}"></progress>'
        return HTML(f"<div>{element} {html.escape(description)}</div>")

    handle = display(bar(0), display_id=True)
    yield _at_most_every(0.2, lambda done: handle.update(bar(done)))
    handle.update(bar(total))


@contextmanager
def _terminal_bar(description: str, total: int) -> Iterator[_Show]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(escape(f"{description:<36}"), total=total)
        yield lambda done: bar.update(task, completed=done)
        bar.update(task, completed=total)


@contextmanager
def _log_lines(description: str, total: int) -> Iterator[_Show]:
    print(f"{description} ...", file=sys.stderr, flush=True)
    yield _at_most_every(
        10, lambda done: print(f"{description}: {done / total:.0%}", file=sys.stderr, flush=True)
    )
