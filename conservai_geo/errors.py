"""The one error and the one warning that users are meant to see."""

from __future__ import annotations

import difflib
import inspect
import logging
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, cast


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the place and the fix."""


class DataWarning(UserWarning):
    """Input that was used, or left out, for a reason that the analyst should read."""


#: The name of the one period of a study without [periods].
NO_DATES = "undated"
LOGGER = logging.getLogger("conservai_geo")
_NUMBER, _MOST_ALIKE = re.compile(r"\d+(?:[.,]\d+)*"), 4

_collected: ContextVar[list[str] | None] = ContextVar("collected_warnings", default=None)
_filters: ContextVar[tuple[Any, ...]] = ContextVar("filters_at_start")
_noted: ContextVar[list[str] | None] = ContextVar("collected_notes", default=None)


def warn(message: str) -> None:
    """Issue a `DataWarning`, which also reaches the report of a run.

    Call it in the caller's thread: a warning from a dask task would be lost.

    Parameters
    ----------
    message
        What may be wrong, in which file, and what to do about it.
    """
    collected = _collected.get()
    if collected is None:
        warnings.warn(message, DataWarning, stacklevel=_levels_to_caller())
    elif message not in collected:
        collected.append(message)
        with warnings.catch_warnings():
            cast(list[Any], warnings.filters)[:] = _filters.get()
            warnings.warn(message, DataWarning, stacklevel=_levels_to_caller())


def _levels_to_caller() -> int:
    """Count the frames from `warn` to the user's own code, whose line a warning should show."""
    frame, levels = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("conservai_"):
        frame, levels = frame.f_back, levels + 1
    return levels


def note(message: str) -> None:
    """Say what was used, where nothing is wrong. Commands print it, and a run's report lists it.

    In Python it goes to the logger ``conservai_geo``, at the level INFO.

    Parameters
    ----------
    message
        One sentence, such as the species that were kept from a file.
    """
    noted = _noted.get()
    if noted is not None:
        shape = _NUMBER.sub("", message)
        alike = sum(_NUMBER.sub("", earlier) == shape for earlier in noted)
        if alike >= _MOST_ALIKE:  # such as one for each of many periods
            message = "Further notes that differ from earlier ones only in numbers are left out."
        if message in noted:
            return
        noted.append(message)
    LOGGER.info(message)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Keep each distinct message that `warn` issues in this block, as well as showing it.

    rasterio turns warnings off and on again as it works. When two threads do that at once, they
    can stay off, or one of its own can escape. So the filters at the start hold for `warn`, and
    are put back at the end.
    """
    with warnings.catch_warnings(), _collecting(_collected) as messages:
        warnings.filterwarnings("ignore", "Dataset has no geotransform")
        token = _filters.set(tuple(warnings.filters))
        try:
            yield messages
        finally:
            _filters.reset(token)


def collect_notes() -> AbstractContextManager[list[str]]:
    """Do the same for `note`."""
    return _collecting(_noted)


@contextmanager
def _collecting(variable: ContextVar[list[str] | None]) -> Iterator[list[str]]:
    messages: list[str] = []
    token = variable.set(messages)
    try:
        yield messages
    finally:
        variable.reset(token)


def with_period(text: str, word: str, period: str) -> str:
    """Follow a text with its period, unless that is the one period of a study without dates.

    >>> with_period("Habitat", "for", "2024"), with_period("Habitat", "for", "undated")
    ('Habitat for 2024', 'Habitat')
    """
    return text if period == NO_DATES else f"{text} {word} {period}"


def some(names: Iterable[object], most: int = 12, *, total: int = 0) -> str:
    """List the first few names in a message, and count the rest.

    `total` is how many there are, if only the first were passed.

    >>> some("abcd", 2), some([1, 2], total=40)
    ('a, b and 2 more', '1, 2 and 38 more')
    """
    given = list(names)
    more = max(total, len(given)) - len(given[:most])
    return ", ".join(map(str, given[:most])) + (f" and {more:,} more" if more else "")


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or lists them all.

    >>> suggest("raduis", ["radius", "block"])
    "Did you mean 'radius'?"
    """
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from: {', '.join(by_lower_case.values())}." if by_lower_case else ""
