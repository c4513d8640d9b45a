"""The history's layers, from the stored periods. A block reads one period at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.files.bands import Band, find_band, own_band
from conservai_geo.files.rasters import read_block
from conservai_geo.grid import lazy_layers, thin
from conservai_geo.habitat.haze import as_colours
from conservai_geo.habitat.history import Calibration, Cells, Observation, Rules, Status, Tracker
from conservai_geo.habitat.trends import Trend
from conservai_geo.pipeline.draft import Draft
from conservai_geo.pipeline.steps import true_colour
from conservai_geo.pipeline.steps.change.evidence import TermKinds, term_kinds
from conservai_geo.progress import progress_bar
from conservai_geo.store.declarations import FOLDERS
from conservai_geo.store.manifest import Manifest
from conservai_geo.store.pictures import as_reflectance

_SAMPLE = 100_000
_MOST_MARGIN = 256  # cells
_LEAST_SHARE_OF_A_FALL = 0.25


@dataclass(frozen=True)
class _Period:
    """A period's files. `mapped` and `surroundings` are parts of H."""

    habitat: Band
    mapped: list[Band]
    surroundings: list[Band]
    views: Band | None
    picture: list[Band]
    ndvi: Band | None

    @property
    def rows(self) -> int:
        return 8 if self.picture else 4

    def read(self, block: GeoBox) -> Cells:
        """Return H, and then what `_observed` takes."""
        habitat = _sum([self.habitat], block)
        views = _sum([self.views], block) if self.views else np.full_like(habitat, np.inf)
        rows = [habitat, habitat - _sum(self.surroundings, block), _sum(self.mapped, block), views]
        if self.picture:
            red, green, blue = (
                read_block(x, as_reflectance, False, block)[0] for x in self.picture
            )
            rows += [
                *as_colours(red, green, blue, _sum([self.ndvi], block) if self.ndvi else np.nan)
            ]
        return np.stack(rows)


@dataclass(frozen=True)
class _Pair:
    significant: Band
    habitat: Band
    surroundings: list[Band]

    def fell_from_surroundings(self, block: GeoBox) -> Any:
        fell = _sum([self.significant], block) < 0
        if not fell.any():
            return fell
        least = _LEAST_SHARE_OF_A_FALL * _sum([self.habitat], block)
        return fell & (_sum(self.surroundings, block) < least)


@dataclass(frozen=True)
class _Series:
    grid: GeoBox
    rules: Rules
    periods: dict[int, _Period]
    years: list[float]
    calibrations: dict[int, Calibration]
    pairs: list[_Pair]


def history_layers(draft: Draft, rules: Rules) -> tuple[xr.Dataset, dict[int, Calibration]]:
    """Return the lazy layers, and each period's calibration by its position."""
    grid, kinds, names = draft.area.grid, term_kinds(draft.manifest), list(draft.layers)
    periods = {number: _period(draft, names[number], kinds) for number in rules.seasons}
    pairs = [_pair(draft, pair, kinds) for pair in draft.manifest["change"] if kinds.surroundings]
    calibrations = _calibrate(periods, grid, rules)
    series = _Series(grid, rules, periods, years_of(draft.manifest), calibrations, pairs)
    outputs = "first_loss", "status", "trend", "trend_se"
    return lazy_layers(partial(_follow, series), grid, outputs), calibrations


def years_of(manifest: Manifest) -> list[float]:
    """Return the middle of each period, in years from that of the first."""
    days = [middle(period).toordinal() for period in manifest["periods"].values()]
    return [(day - days[0]) / 365.25 for day in days]


def middle(period: Any) -> date:
    start, end = (date.fromisoformat(period[key]) for key in ("start", "end"))
    return start + (end - start) / 2


def _period(draft: Draft, name: str, kinds: TermKinds) -> _Period:
    band = partial(_band, draft.area.grid, draft.folder / FOLDERS["period"] / name)
    picture = true_colour.file_of(draft, name) if kinds.indices else None
    return _Period(
        band("habitat"),
        [band(f"contribution_{term}") for term in kinds.mapped if kinds.indices],
        [band(f"contribution_{term}") for term in kinds.surroundings],
        band("clear_count") if kinds.indices else None,
        [find_band(picture, number) for number in (1, 2, 3)] if picture else [],
        band("ndvi") if "ndvi" in draft.layers[name] else None,
    )


def _pair(draft: Draft, name: str, kinds: TermKinds) -> _Pair:
    band = partial(_band, draft.area.grid, draft.folder / FOLDERS["pair"] / name)
    return _Pair(band("significant"), band("habitat"), [*map(band, kinds.surroundings)])


def _band(grid: GeoBox, folder: Path, name: str) -> Band:
    return own_band(folder / f"{name}.tif", grid)


def _sum(bands: list[Band], block: GeoBox) -> Cells:
    cells = (read_block(band, None, False, block)[0] for band in bands)
    return sum(cells, np.zeros(block.shape.yx, np.float32))


def _observed(rows: Cells) -> Observation:
    return Observation(rows[1], rows[2], rows[3], rows[4:] if len(rows) > 4 else None)


def _calibrate(periods: dict[int, _Period], grid: GeoBox, rules: Rules) -> dict[int, Calibration]:
    tracker, found = None, {}
    with progress_bar("Measuring each period's noise", len(periods)) as advance:
        for number, period in periods.items():
            seen = _observed(_sample(period, grid))
            # The cells of a sample do not touch, and so make no patches.
            tracker = tracker or Tracker(seen.score.shape, replace(rules, smallest_cells=0))
            found[number] = tracker.calibrate(number, seen)
            tracker.add(number, seen, found[number])
            advance(1)
    return found


def _sample(period: _Period, grid: GeoBox) -> Cells:
    if grid.width * grid.height <= _SAMPLE:
        return period.read(grid)
    layers = lazy_layers(period.read, grid, [*map(str, range(period.rows))])
    return thin(layers, _SAMPLE).to_dataarray().values


def _follow(series: _Series, block: GeoBox) -> Cells:
    wider, inner = _with_margin(block, series.grid, math.ceil(series.rules.smallest_cells))
    tracker, trend = Tracker(wider.shape.yx, series.rules), Trend(block.shape.yx)
    for number, period in series.periods.items():
        rows, season = period.read(wider), series.rules.seasons[number]
        unclear, replaced = tracker.add(number, _observed(rows), series.calibrations[number])
        trend.forget_first(season, replaced[inner])
        trend.add(series.years[number], season, np.where(unclear, np.nan, rows[0])[inner])
    status, first_loss = tracker.status()[inner], tracker.first_loss[inner]
    for pair in series.pairs:
        status[(status == Status.UNCHANGED) & pair.fell_from_surroundings(block)] = Status.STANDING
    slope, error, _ = trend.fit()
    dated = np.where(np.isnan(status), np.nan, first_loss)
    return np.stack([dated, status, slope, error], dtype=np.float32)


def _with_margin(block: GeoBox, grid: GeoBox, cells: int) -> tuple[GeoBox, tuple[slice, slice]]:
    """Widen a block within its grid, so that a patch across its edge is judged as a whole."""
    left, top = map(round, ~grid.affine @ (block.affine.c, block.affine.f))
    margin, (height, width) = min(cells, _MOST_MARGIN), block.shape.yx
    above, beside = min(margin, top), min(margin, left)
    bottom, right = min(top + height + margin, grid.height), min(left + width + margin, grid.width)
    wider = grid[top - above : bottom, left - beside : right]
    return wider, (slice(above, above + height), slice(beside, beside + width))
