"""Reading a file of detectors, in the layout of R's secr, oSCR or SPACECAP."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo import InputError, warn
from conservai_geo.plugin.tools import as_path
from conservai_geo.tables import Row, Rows, read_rows
from conservai_secr.data import row_names
from conservai_secr.data.trap_covariates import Column, read_covariates
from conservai_secr.data.trap_names import without_row_numbers
from conservai_secr.data.usage import is_occasion, usage_by_name, usage_in_rows

# Where a header has several of these, the earlier is taken.
DETECTOR_NAMES = ("locid", "detector", "detectorid", "trap", "trapid", "station", "camera", "site")
POSITION_NAMES = {
    "x": ("x", "xcoord", "easting", "east", "utmx", "longitude", "lon", "long"),
    "y": ("y", "ycoord", "northing", "north", "utmy", "latitude", "lat"),
}
_NAMES = {"detector": (*DETECTOR_NAMES, "id", "name"), **POSITION_NAMES}
MASK_SHEETS = ("mask", "habitat", "state")
_TRAP_SHEETS = ("trap", "detector", "camera", "station", "tdf")
_USAGE_SHEETS = ("usage", "effort", "operation")


@dataclass(frozen=True)
class Traps:
    """Detectors, with effort by (detector, occasion) if the files give any.

    `tables` are those that were read: the detectors', and then any of usage.
    """

    tables: list[Rows]
    detectors: list[str]
    xy: NDArray[np.float64]
    usage: NDArray[np.float64] | None
    covariates: dict[str, Column]

    @property
    def name(self) -> str:
        return self.tables[0].name

    @property
    def usage_name(self) -> str:
        return self.tables[-1].name


def traps_file(traps: Any, crs: Any) -> tuple[Any, Any]:
    """Give a path for detectors in memory, and their CRS. Points bring their own."""
    if isinstance(traps, list | tuple) and any(isinstance(one, pd.DataFrame) for one in traps):
        crs = crs or getattr(traps[0], "crs", None)
        return [traps_file(one, crs)[0] for one in traps], crs
    if isinstance(traps, gpd.GeoDataFrame) and traps.geom_type.eq("Point").all():
        points = traps.geometry.to_crs(crs) if crs and traps.crs else traps.geometry
        names = [name for names in POSITION_NAMES.values() for name in names]
        own = [name for name in traps if name == points.name or str(name).lower() in names]
        traps, crs = pd.DataFrame(traps.drop(columns=own)), crs or traps.crs
        after_name = 0 if traps.index.name or traps.columns.empty else 1
        traps.insert(after_name, "y", points.y)
        traps.insert(after_name, "x", points.x)
    return as_path(traps, "traps", table=True), crs


def read_traps(path: Path, last_occasion: int | None, usage_path: Path | None = None) -> Traps:
    """Read ``name x y [usage] [/ covariates]``.

    `last_occasion` is the last with a detection, if known. If it is 1, a lone ``30`` is an effort.
    """
    table = without_row_numbers(read_rows(path, _NAMES, sheets=_TRAP_SHEETS))
    at, header = _columns(table)
    first_seen: dict[str, int] = {}
    for row in table.rows:
        if len(row.cells) < 3:
            raise table.error(row, "a detector needs a name, x and y. Complete the line.")
        name = table.text(row, at["detector"], "detector's name")
        if first_seen.setdefault(name, row.line) != row.line:
            raise table.error(
                row,
                f"detector {name!r} is also on line {first_seen[name]}. Give each detector one "
                "line, and each session its own file if the detectors moved.",
            )
    named = {i for i, name in enumerate(header) if i not in at.values() and not is_occasion(name)}
    rows = [Row(row.line, _before_covariates(row.cells, at, named)) for row in table.rows]
    xy = [[table.number(row, at[axis], f"{axis} coordinate") for axis in "xy"] for row in rows]
    usage = usage_in_rows(replace(table, header=header, rows=rows), at.values(), last_occasion)
    tables, names = [table], list(first_seen)
    if usage_path is not None:
        tables.append(read_rows(usage_path, {"detector": _NAMES["detector"]}, sheets=_USAGE_SHEETS))
        if usage is not None:
            raise InputError(
                f"{table.name} has usage, and so has {tables[1].name}. Give only one of the two."
            )
        usage = usage_by_name(tables[1], names, last_occasion or 0)
    covariates = read_covariates(table, header or _header_of_covariates(table), rows, named)
    return Traps(tables, names, np.array(xy), usage, covariates)


def warn_of_unused_sheets(tables: Sequence[Rows]) -> None:
    """Name the sheets that none of these tables came from. A mask's is read later."""
    used = {table.sheet for table in tables}
    others = {sheet: None for table in tables for sheet in table.other_sheets if sheet not in used}
    if unused := [sheet for sheet in others if not any(w in sheet.lower() for w in MASK_SHEETS)]:
        has_effort = any(word in sheet.lower() for sheet in unused for word in _USAGE_SHEETS)
        hint = " To use effort, give the workbook as --usage (`usage` in a study)."
        warn(
            f"Read {' and '.join(table.name for table in tables if table.sheet)}. "
            f"Sheets not used: {', '.join(unused)}.{hint if has_effort else ''}"
        )


def _header_of_covariates(table: Rows) -> list[str]:
    """Return a header of unknown names if it fits the rows. Any other may be a title."""
    if "/" in table.header or len(table.header) == len(table.rows[0].cells):
        return table.header
    return ["", *table.header] if row_names.is_one_short(table) else []


def _columns(table: Rows) -> tuple[dict[str, int], list[str]]:
    at = table.columns
    if "x" not in at or "y" not in at:
        return {"detector": 0, "x": 1, "y": 2}, []
    if "detector" not in at and 0 in at.values():
        # R's write.table gives the column of row names no heading.
        return {"detector": 0, "x": at["x"] + 1, "y": at["y"] + 1}, ["", *table.header]
    # R's write.csv puts the rows' numbers first, under no heading.
    first = int(not table.header[0] and min(at["x"], at["y"]) > 1)
    return {"detector": first} | at, table.header


def _before_covariates(cells: list[str], at: dict[str, int], named: set[int]) -> list[str]:
    """Cut a row at its /. One within the text of a `named` column, such as a date, is no cut."""
    for position in range(max(at["x"], at["y"]), len(cells)):
        start, slash, _ = map(str.strip, cells[position].partition("/"))
        if slash and position != at["detector"] and not (start and position in named):
            return [*cells[:position], start] if start else cells[:position]
    return cells
