"""Showing what a reader flagged: briefly as warnings, and in full as a table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from conservai_geo.errors import warn
from conservai_geo.tables.flags import Doubt

_SHOWN_PER_KIND = 10


def warn_briefly(flags: Iterable[Doubt]) -> None:
    """Issue the first few warnings of each kind, and count the rest."""
    by_kind = defaultdict(list)
    for flag in flags:
        by_kind[flag.kind].append(flag)
    for kind, alike in by_kind.items():
        shown = len(alike) if len(alike) <= _SHOWN_PER_KIND + 1 else _SHOWN_PER_KIND
        for flag in alike[:shown]:
            warn(str(flag))
        if rest := alike[shown:]:
            files = ", ".join(dict.fromkeys(flag.file for flag in rest))
            warn(
                f"{files}: {len(rest):,} more warnings of the kind '{kind}', in "
                f"{sum(len(flag.rows) for flag in rest):,} rows. "
                "`conservai survey PATH --doubts FILE.csv` lists every row."
            )


def warning_table(flags: Iterable[Doubt]) -> pd.DataFrame:
    """List the warnings with one line for each row of input."""
    flags = list(flags)
    columns = ["file", "kind", "left_out", "reason"]
    table = pd.DataFrame([[getattr(d, c) for c in columns] for d in flags], columns=columns)
    rows = [flag.rows if len(flag.rows) else np.zeros(1, np.int64) for flag in flags]
    table = table.loc[table.index.repeat([len(each) for each in rows])].reset_index(drop=True)
    numbers = pd.Series(np.concatenate(rows) if rows else [], dtype="Int64")
    table.insert(1, "row", numbers.mask(numbers == 0))
    return table
