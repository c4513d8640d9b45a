"""Telling R's row numbers from the detectors' names, in a trap file's first columns."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conservai_geo import warn
from conservai_geo.tables import Rows
from conservai_secr.data.row_names import (
    column,
    counts_rows,
    is_one_short,
    with_empty_heading,
    without_first_cells,
    without_first_column,
    without_given_heading,
)
from conservai_secr.data.usage import is_occasion


def without_row_numbers(table: Rows) -> Rows:
    """Drop R's row numbers wherever the header alone would not lead past them."""
    first = table.rows[0]
    is_header = not first.cells[0] and table.numbers(first, 1, 3) == [None, None]
    if is_header and not table.header and len(table.rows) > 1:
        # A header whose occasions are 1, 2, 3 looks like data.
        table = replace(table, header=first.cells, rows=table.rows[1:])
    # R heads the / itself "X.", and a covariate may be called Site.
    cells = table.rows[0].cells
    slash = cells.index("/") - is_one_short(table) if "/" in cells else len(table.header)
    at = {name: i for name, i in table.columns.items() if i < slash}
    table = without_given_heading(replace(table, columns=at))
    at = table.columns
    if is_one_short(table):
        if 0 in (at.get("x"), at.get("y")):
            has_numbers = "detector" in at and counts_rows(table, 0)
        else:
            has_numbers = _names_come_second(with_empty_heading(table))
        return without_first_cells(table) if has_numbers else table
    if {"x", "y"} <= at.keys():
        return table
    is_unheaded, is_second = table.header[:1] == [""], at.get("detector") == 1
    if (is_unheaded and is_second) or ((is_unheaded or is_second) and _names_come_second(table)):
        return without_first_column(table)
    return table


def _names_come_second(table: Rows) -> bool:
    """Tell ``row name x y`` from ``name x y``, which usage or a covariate may follow."""
    first, second, fourth = (column(table, i) for i in (0, 1, 3))
    values = np.array(
        [[*table.numbers(row, 1, 4), None, None, None][:3] for row in table.rows], float
    )
    is_text = np.isnan(values).all(axis=0)
    if is_text[2]:
        return False
    if is_text[0] or first == second:
        return True
    before, heading = [*table.header, "", ""][2:4]
    is_usage = not "".join(fourth).strip("01") or (is_occasion(heading) and not is_occasion(before))
    if is_usage or not all(map(str.isdecimal, first)):
        return False
    # The third column is a coordinate either way, and the other has a range more like it.
    ranges = np.log(np.ptp(np.nan_to_num(values), axis=0) + 1e-9)
    is_second = bool(abs(ranges[2] - ranges[1]) < abs(ranges[0] - ranges[1]))
    warn(
        f"{table.name}: the first column may hold row numbers or the detectors' names. Columns "
        f"{'2, 3 and 4' if is_second else '1, 2 and 3'} were read as name, x and y. To be sure, "
        "give every column a heading, and head these three Detector, x and y."
    )
    return is_second
