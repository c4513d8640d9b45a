"""Following each cell through the periods: when it was first lost, and what became of it.

A cell is compared with its own baseline, which is the mean of its first periods, and not with the
period before. So a slow decline adds up, and a gap or a hazy period hides nothing. Each season has
its own baseline. A fall waits, from period to period, until enough clear views confirm it.

Periods are taken one at a time, so memory does not grow with their number. A sample of the cells is
followed first, to find each period's general shift and noise. Every block then uses those.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from conservai_geo.habitat.confirmation import enough_views
from conservai_geo.habitat.haze import (
    Colours,
    ColourShift,
    Mask,
    colour_shift,
    follows_the_scene,
    greenness,
    obscured,
)
from conservai_geo.habitat.shifts import measure_shift

Cells = NDArray[np.float32]

_BASELINE_PERIODS = 3
_LASTING_PERIODS = 3  # what looks like haze for this long is on the ground
# The rows of a period's values: its score without and with the general shift, the mapped part, and
# with imagery its greenness as seen and its colours without the shift.
_LEVEL, _MAPPED, _GREENNESS, _COLOURS = 0, 2, 3, slice(4, None)
_SCORES = slice(0, 2)


class Status(IntEnum):
    UNCHANGED = 0
    LOST = 1
    RECOVERED = 2
    STANDING = 3  # never lost, but H fell because of its surroundings
    GAINED = 4
    UNCONFIRMED = 5


@dataclass(frozen=True)
class Observation:
    """One period's cells."""

    score: Cells  # the part of H that comes from the land itself
    mapped: Cells  # the part of that which comes from the analyst's own rasters
    views: Cells  # infinite without imagery
    colours: Colours | None = None


@dataclass(frozen=True)
class Calibration:
    """A period's general shift from the baselines, and the least change that counts."""

    shift: float
    threshold: float
    colour_shift: ColourShift = field(default_factory=ColourShift)


@dataclass(frozen=True)
class Rules:
    """`seasons` gives the season of each period to be followed, by the period's position."""

    seasons: dict[int, int]
    min_views: int
    smallest_cells: float = 0
    threshold: float | None = None

    @property
    def is_seasonal(self) -> bool:
        return len(set(self.seasons.values())) > 1


class _Baseline:
    """What a season's cells were like before any loss."""

    def __init__(self, like: Cells) -> None:
        self.values = np.full_like(like, np.nan)
        self.origin = self.values[_SCORES].copy()  # the same before any gain, too
        self.periods = np.zeros(like.shape[1:], np.uint8)
        self.views, self.views_higher = np.zeros((2, *like.shape[1:]), np.float32)
        self.is_down = np.zeros(like.shape[1:], bool)

    def restart(self, values: Cells, views: Cells, where: Mask) -> None:
        np.copyto(self.values, values, where=where)
        np.copyto(self.views, views, where=where)
        self.periods[where] = 1

    def add(self, values: Cells, views: Cells, where: Mask) -> None:
        np.add(self.views, views, out=self.views, where=where)
        where = where & (self.periods < _BASELINE_PERIODS)
        if where.any():
            is_original = self.origin[_LEVEL] == self.values[_LEVEL]
            self.periods += where
            mean = self.values + (values - self.values) / np.maximum(self.periods, 1)
            np.copyto(self.values, mean, where=where)
            np.copyto(self.origin, mean[_SCORES], where=where & is_original)


class Tracker:
    """The history so far of an array of cells. Call `add` with each period, in order of time."""

    def __init__(self, shape: tuple[int, ...], rules: Rules) -> None:
        self.rules = rules
        self.first_loss = np.zeros(shape, np.int16)
        self._baselines: dict[int, _Baseline] = {}
        self._is_compared, self._is_suspect = np.zeros((2, *shape), bool)
        # The present run of periods below the baseline, and the views since it ended.
        self._since, self._periods, self._unclear_periods = np.zeros((3, *shape), np.int16)
        self._views_before, self._views_after, self._views_back = np.zeros((3, *shape), np.float32)

    def calibrate(self, number: int, seen: Observation) -> Calibration:
        """Measure a period's shift and noise, on the land that is not yet lost."""
        base, fixed = self._baselines.get(self.rules.seasons[number]), self.rules.threshold
        before = base.values[_LEVEL] if base else np.nan * seen.score
        used = np.isfinite(seen.score - before) & (self.first_loss == 0)
        comparisons = len(self.rules.seasons) - len(set(self.rules.seasons.values()))
        differences = (seen.score - before)[used]
        shift, threshold, steady = measure_shift(before[used], differences, comparisons, fixed)
        if base is None or seen.colours is None or not steady.any():
            return Calibration(shift, threshold)
        colours = base.values[_COLOURS][:, used], seen.colours[:, used]
        return Calibration(shift, threshold, colour_shift(*colours, steady))

    def add(self, number: int, seen: Observation, calibration: Calibration) -> tuple[Mask, Mask]:
        """Take a period in. Return where it was obscured, and where it replaced a baseline."""
        now, threshold = _values(seen, calibration), calibration.threshold
        if (season := self.rules.seasons[number]) not in self._baselines:
            self._baselines[season] = _Baseline(now)
        base = self._baselines[season]
        change = now[_SCORES] - base.values[_SCORES]
        compared = np.isfinite(change[_LEVEL])
        self._is_compared |= compared
        # A cell that merely failed to follow the general shift has not changed.
        fell, rose = np.maximum(*change) < -threshold, np.minimum(*change) > threshold
        on_maps = abs(now[_MAPPED] - base.values[_MAPPED]) > threshold
        views, views_before = (np.where(on_maps, np.inf, x) for x in (seen.views, base.views))
        shifted, unclear, stale = _doubts(now, base, (fell | rose) & ~on_maps, fell)
        fell, rose = fell & ~shifted, rose & ~shifted
        stale &= self.first_loss == 0

        falling, clear = fell & ~stale, compared & ~unclear
        confirmed = self._follow_fall(number, falling, unclear, compared, views_before, views)
        self._is_suspect |= self._in_patches(fell & ~confirmed)
        lost = self._in_patches(confirmed & (self.first_loss == 0))
        self.first_loss[lost] = self._since[lost]

        down = confirmed | (falling & clear)
        back = now[_LEVEL] > np.fmax(base.origin[_LEVEL], base.values[_LEVEL]) - threshold / 2
        base.is_down = down | (base.is_down & ~(clear & (back | shifted)))
        _tally(self._views_back, views, clear & ~down, reset=down)
        higher = clear & ~shifted & (now[_SCORES] - base.origin > threshold).all(axis=0)
        _tally(base.views_higher, views, higher, reset=clear & ~higher)

        # A baseline that was too poorly seen to confirm a change gives way to the later period.
        least = self.rules.min_views
        weak = (fell & (views_before < least - 1)) | (rose & (views_before < least))
        intact = clear & (self.first_loss == 0)
        anew = (intact & (stale | weak)) | (np.isfinite(seen.score) & (base.periods == 0))
        base.add(now, seen.views, intact & ~fell & ~rose)
        base.restart(now, seen.views, anew)
        np.fmax(base.origin, now[_SCORES], out=base.origin, where=anew)
        base.views_higher[anew] = 0
        if not self.rules.is_seasonal:  # in which the next season's baseline may yet confirm it
            self._end_fall(anew)
        # Land that has gained can be lost again. Its first high score was partly luck.
        now[_SCORES] -= threshold / 2
        gained = intact & rose & ~anew & (base.views_higher >= least - 1)
        base.restart(now, base.views_higher, gained)
        return unclear, anew

    def status(self) -> Cells:
        """Return each cell's `Status`, or NaN if it was never seen twice in one season."""
        baselines, least = self._baselines.values(), max(self.rules.min_views - 1, 1)
        lost = self.first_loss > 0
        back = ~np.any([x.is_down for x in baselines], axis=0) & (self._views_back >= least)
        seasons_higher = np.sum([x.views_higher >= least for x in baselines], axis=0)
        gained = self._in_patches((2 * seasons_higher >= len(baselines)) & ~lost)
        cases = {
            Status.RECOVERED: lost & back,
            Status.LOST: lost,
            Status.GAINED: gained,
            Status.UNCONFIRMED: self._is_suspect,
            Status.UNCHANGED: self._is_compared,
        }
        return np.select([*cases.values()], [*map(np.float32, cases)], np.float32(np.nan))

    def _follow_fall(
        self, number: int, falling: Mask, unclear: Mask, compared: Mask, before: Any, after: Any
    ) -> Mask:
        """Add a period to each cell's run of falls, and return where the run is now confirmed."""
        self._end_fall(compared & ~falling)
        clear = falling & ~unclear
        # Haze in the period before a clearing must not give the clearing its date.
        self._since[(falling & (self._periods == 0)) | (clear & (self._views_after == 0))] = number
        self._periods += falling
        self._unclear_periods += falling & unclear
        np.add(self._views_before, before, out=self._views_before, where=clear)
        np.add(self._views_after, after, out=self._views_after, where=clear)
        after = np.where(self._unclear_periods >= _LASTING_PERIODS, np.inf, self._views_after)
        before = np.maximum(before, self._views_before)
        confirmed = falling & enough_views(after, before, self.rules.min_views)
        if self.rules.is_seasonal and number != max(self.rules.seasons):
            confirmed &= self._periods > 1  # or a late spring would be a loss
        return confirmed

    def _end_fall(self, where: Mask) -> None:
        for tally in (self._periods, self._unclear_periods, self._views_before, self._views_after):
            tally[where] = 0

    def _in_patches(self, marked: Mask) -> Mask:
        if self.rules.smallest_cells <= 1 or not marked.any():
            return marked
        labels, _ = ndimage.label(marked, np.ones((3, 3)))
        inside, kept = labels[marked], marked.copy()
        kept[marked] = np.bincount(inside)[inside] >= self.rules.smallest_cells
        return kept


def _values(seen: Observation, calibration: Calibration) -> Cells:
    rows = [seen.score - calibration.shift, seen.score, seen.mapped]
    if seen.colours is not None:
        rows += [greenness(seen.colours), *calibration.colour_shift.undo(seen.colours)]
    return np.stack(rows, dtype=np.float32)


def _doubts(now: Cells, base: _Baseline, changed: Mask, fell: Mask) -> tuple[Mask, Mask, Mask]:
    """Return where a change is the scene's shift, haze or shadow now, or those in the baseline."""
    shifted, unclear, stale = np.zeros((3, *fell.shape), bool)
    if len(now[_COLOURS]):
        later, earlier = now[_COLOURS][:, changed], base.values[_COLOURS][:, changed]
        as_seen = now[_GREENNESS][changed] - base.values[_GREENNESS][changed]
        shifted[changed] = follows_the_scene(as_seen, greenness(later) - greenness(earlier))
        unclear[changed] = obscured(later, earlier, fell[changed])
        stale[changed] = obscured(earlier, later, ~fell[changed])
    return shifted, unclear & ~shifted, stale & ~unclear & ~shifted & (base.periods == 1)


def _tally(total: NDArray[Any], more: Any, where: Mask, reset: Mask) -> None:
    np.add(total, more, out=total, where=where)
    total[reset] = 0
