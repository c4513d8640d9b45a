"""What a table's first rows show of a column, where its header is not enough to go by."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from conservai_geo.tables.table import Table
from conservai_geo.tables.time_shapes import take_apart

_MEDIA = re.compile(r"://|\.(jpe?g|png|mp4|avi)", re.IGNORECASE)


def holds_file_names(table: Table, position: int) -> bool:
    return bool(_MEDIA.search(table.glimpse(position)))


def date_columns(table: Table) -> list[int]:
    """Return the positions of the columns that hold dates, other than as plain numbers."""
    return [
        position
        for position in range(len(table.header))
        if re.search(r"[-/a-zA-Z]|\d\.\d\d?\.\d{2,4}", table.glimpse(position))
        and not np.isnat(_dates(table, position)).all()
    ]


def spans_days(table: Table, start: int, end: int) -> bool:
    """Tell whether most rows last a day or more, as deployments do and sequences do not."""
    lengths, day = np.abs(_dates(table, end) - _dates(table, start)), np.timedelta64(1, "D")
    return bool((lengths >= day).sum() > (lengths < day).sum())


def _dates(table: Table, position: int) -> NDArray[np.datetime64]:
    rows = table.sheet.top[table.header_row + 1 :]
    parsed = take_apart(np.array([row[position] if row[position:] else "" for row in rows], object))
    return np.where(np.isnat(parsed["day_first"]), parsed["month_first"], parsed["day_first"])
