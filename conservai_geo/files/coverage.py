"""Reading a raster through once before a run, to say what it lacks and what looks wrong in it."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pyproj
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError, note, warn
from conservai_geo.files.bands import Band, find_band
from conservai_geo.files.crs import lattice
from conservai_geo.files.rasters import Convert
from conservai_geo.files.resampling import resample
from conservai_geo.files.vectors import burn
from conservai_geo.grid import blocks_of, blocks_under, cell_size
from conservai_geo.resources import core_count

# Often no data, but sometimes a measurement, so they are warned of and never masked.
_POSSIBLE_FILLS = (-999.9, -999, -128, -99.9, -99, 255, 9999, 32767, 65535, 2**31 - 1, 2**32 - 1)
_NOTABLE_SHARE = 0.01


def check_raster(
    path: Path,
    grid: GeoBox,
    boundary: gpd.GeoSeries | None = None,
    *,
    band: int | str | None = None,
    convert: Convert | None = None,
    ends: tuple[float, float] | None = None,
    within: Any = None,
) -> float:
    """Read every cell that a run will, and report gaps and suspect values within the boundary.

    `convert` is that of `read_raster`, so that its errors are raised now. `ends` are the values
    that score 0 and 1. The boundary is in the grid's CRS, and is by default the whole grid.
    Returns the share of it that has no data. If a run reads only `within` a shape, so does this.
    """
    scan = _Scan(find_band(path, band), boundary, convert, ends)
    blocks = blocks_of(grid)
    wanted = [blocks[x] for x in (blocks if within is None else blocks_under(within, grid))]
    with ThreadPoolExecutor(core_count()) as pool:
        whole, known, suspect = np.sum(list(pool.map(scan.count, wanted)), axis=0)
    if not scan.reached:
        raise InputError(
            f"The study area ({_degrees(grid)}) lies outside {path} ({_degrees(scan.band.grid)}). "
            "Check [area], and the raster's coordinate system."
        )
    if scan.fills:
        values = " and ".join(f"{value:.7g}" for value in sorted(scan.fills))
        warn(f"{path.name} holds {values} without declaring it as no data. It is read as no data.")
    fix = "Check [area], and the raster's extent and no-data value."
    report_gap(f"{path.name} has no data", whole - known, whole, grid, fix)
    if suspect > 0 and scan.possible_fills:
        warn(
            f"{path.name} holds {max(scan.possible_fills):.7g}, apart from its other values, in "
            f"{_percent(suspect / known)} of its cells, and that is read as data. If it means no "
            "data, declare it so in the file."
        )
    elif ends and suspect > _NOTABLE_SHARE * known:
        warn(
            f"{path.name}: {_percent(suspect / known)} of its cells lie far outside its range of "
            f"{ends[0]:g} to {ends[1]:g}, such as {max(scan.far, key=abs):g}, and score as the "
            "nearer end. Check the range, and that the file declares its no-data value."
        )
    return float(1 - known / whole)


def report_gap(gap: str, empty: float, whole: float, grid: GeoBox, fix: str) -> None:
    """Say that `empty` of the area's `whole` cells lack an input, and refuse it if all do."""
    if empty >= whole:
        raise InputError(f"{gap} in the study area. {fix}")
    hectares = empty * cell_size(grid) ** 2 / 1e4
    size = f"{hectares:,.0f}" if hectares >= 10 else f"{hectares:.2g}"
    message = f"{gap} in {_percent(empty / whole)} of the study area ({size} ha)."
    if empty >= _NOTABLE_SHARE * whole:
        warn(f"{message} {fix}")
    elif empty:
        note(message)


@dataclass
class _Scan:
    band: Band
    boundary: gpd.GeoSeries | None
    convert: Convert | None
    ends: tuple[float, float] | None
    reached: bool = False
    fills: set[float] = field(default_factory=set)
    possible_fills: set[float] = field(default_factory=set)
    far: set[float] = field(default_factory=set)

    def count(self, block: GeoBox) -> tuple[float, float, float]:
        """Count a block's cells within the boundary: all, those with data, and suspect ones."""

        def read(rows: slice, columns: slice) -> NDArray[Any]:
            cells, fills = self.band.read(file, rows, columns, self.convert)
            self.reached = True
            self.fills.update(fills)
            return np.where(np.isnan(cells), np.float32("nan"), self._suspect(cells))

        with self.band.opened() as file:
            marks = resample(self.band.grid, read, block, smooth=True)
        if self.boundary is not None:
            marks = marks[burn(self.boundary.to_numpy(), block)]
        return marks.size, marks.size - np.isnan(marks).sum(), np.nansum(marks, dtype=float)

    def _suspect(self, cells: NDArray[Any]) -> NDArray[np.bool_]:
        suspect = np.zeros(cells.shape, bool)
        if hasattr(self.convert, "classes"):  # every value comes from the user's own table
            return suspect
        low, high = sorted(self.ends or (np.inf, np.inf))
        extremes = np.fmin.reduce(cells, None), np.fmax.reduce(cells, None)
        if self.ends and (extremes[0] < 2 * low - high or extremes[1] > 2 * high - low):
            suspect = (cells < 2 * low - high) | (cells > 2 * high - low)
            self.far.add(float(np.median(cells[suspect])))
        for value in extremes:
            is_known = value in _POSSIBLE_FILLS
            if (is_known or (value < 0 and value == np.floor(value))) and not low <= value <= high:
                others = cells[np.isfinite(cells) & (cells != value)]
                apart = not others.size or abs(others - value).min() > np.ptp(others) / 4
                # Such as -1 in a map of percentages.
                only_negative = others.size and value < 0 <= others.min()
                if (is_known and apart) or only_negative:
                    suspect |= cells == value
                    self.possible_fills.add(float(value))
        return suspect


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= _NOTABLE_SHARE else "under 1%"


def _degrees(grid: GeoBox) -> str:
    x, y = lattice(grid, pyproj.CRS(4326))
    if np.isnan(x).all():
        return "nowhere on the Earth"
    return (
        f"{np.nanmin(x):.3f} to {np.nanmax(x):.3f}° east, "
        f"{np.nanmin(y):.3f} to {np.nanmax(y):.3f}° north"
    )
