"""What a reader flagged or left out, row by row."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

_SHOWN_RUNS = 8


@dataclass(frozen=True, eq=False)
class Doubt:
    """Rows of one file that were flagged or left out for one reason.

    Attributes
    ----------
    file : str
        The file, and the sheet or zip member if there is one.
    rows : numpy.ndarray
        Row numbers as a spreadsheet shows them. Empty when the warning is about the whole file.
    reason : str
        What was found, and what was done about it.
    kind : str
        A short label that warnings of one sort share, such as ``"outside deployment"``.
    left_out : bool
        Whether the rows were dropped.
    """

    file: str
    rows: NDArray[np.int64] = field(repr=False)
    reason: str
    kind: str = ""
    left_out: bool = False

    def __str__(self) -> str:
        place = f"{self.file}, {name_rows(self.rows)}" if len(self.rows) else self.file
        return f"{place}: {self.reason}"


class Flags(list[Doubt]):
    """The warnings that are collected while input is read."""

    def add(
        self, file: str, rows: ArrayLike, kind: str, reason: str, *, left_out: bool = False
    ) -> None:
        """Flag some rows, if there are any."""
        numbers = np.sort(np.atleast_1d(np.asarray(rows, dtype=np.int64)))
        if len(numbers):
            distinct = numbers[np.r_[True, numbers[1:] != numbers[:-1]]]
            self.append(Doubt(file, distinct, reason, kind, left_out))

    def add_for_file(self, file: str, kind: str, reason: str) -> None:
        self.append(Doubt(file, np.empty(0, dtype=np.int64), reason, kind))


def name_rows(rows: ArrayLike) -> str:
    """Name ascending row numbers briefly.

    >>> name_rows([7]), name_rows([2, 3, 4, 9])
    ('row 7', 'rows 2-4, 9')
    """
    numbers = np.asarray(rows)
    if len(numbers) == 1:
        return f"row {numbers[0]}"
    breaks = np.flatnonzero(np.diff(numbers) != 1)
    firsts = np.r_[0, breaks + 1][:_SHOWN_RUNS]
    lasts = np.r_[breaks, len(numbers) - 1][:_SHOWN_RUNS]
    runs = ", ".join(
        f"{numbers[first]}" if first == last else f"{numbers[first]}-{numbers[last]}"
        for first, last in zip(firsts, lasts, strict=True)
    )
    more = len(numbers) - 1 - lasts[-1]
    return f"rows {runs}" + (f" and {more:,} more" if more else "")
