"""Omniscape's moving window: current from all around into each block in turn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from conservai_geo.cache import Arrays
from conservai_geo.connectivity.checks import LARGEST
from conservai_geo.connectivity.estimate import Estimate
from conservai_geo.connectivity.solver.factor import Scratch
from conservai_geo.connectivity.solver.lanes import Floats
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood
from conservai_geo.connectivity.windows.batch import Windows
from conservai_geo.connectivity.windows.cost import choose_window_threads
from conservai_geo.connectivity.windows.even_ground import even_current
from conservai_geo.connectivity.windows.tasks import Corner, around, sum_windows, targets_in
from conservai_geo.connectivity.windows.window import (
    Problem,
    add_current,
    block_correction,
    donors_in,
    share_out,
)
from conservai_geo.errors import InputError, warn

# How far below and above the target's median a source may be, or None to equal its mode.
Limits = tuple[float, float] | None
# The rows above and below, and the columns left and right, that a window has off the raster.
_Cut = tuple[int, int, int, int]

_SOLVED, _NO_SOURCE, _NO_CONDITION, _NO_GROUND = range(4)
_SKIPPED = {
    _NO_SOURCE: "had no valid source within the radius",
    _NO_CONDITION: "had no valid condition cell in the target block",
    _NO_GROUND: "had no data at the centre of the target block",
}


@dataclass(frozen=True)
class Omniscape:
    """The settings. Layers are conductance, source, then each condition's present and future."""

    radius: int
    block: int = 1
    buffer: int = 0
    diagonals: bool = True
    flow_potential: bool = False
    corrects_artifacts: bool = True
    conditions: tuple[Limits, ...] = ()
    legacy_edges: bool = False

    @property
    def reach(self) -> int:
        return self.radius + self.buffer

    def plan(self, shape: Sequence[int], threads: int | None = None) -> tuple[int, Estimate]:
        """Return how many threads fit in memory and what the job will cost, or refuse it."""
        if self.block > min(shape) or self.block // 2 >= self.radius:
            raise InputError(
                f"A block of {self.block} cells is too large for a radius of {self.radius} cells "
                f"on a raster of {shape[0]} by {shape[1]}. Both are counted in cells, and the "
                "block is usually a fifth of the radius or less."
            )
        if self.reach > 4 * max(*shape, 100):
            raise InputError(
                f"The radius and buffer reach {self.reach:,} cells, far beyond this raster of "
                f"{shape[0]} by {shape[1]}. They are counted in cells, not in metres."
            )
        rasters = 8 * shape[0] * shape[1] * (8 + 2 * len(self.conditions))
        return choose_window_threads(shape, self.reach, self.block, rasters, threads)

    def run(
        self, layers: Sequence[Floats], cache: Path | None, threads: int, estimate: Estimate
    ) -> dict[str, Floats]:
        """Return the current, and if asked the flow potential and their ratio."""
        sums = np.zeros((2 if self.flow_potential else 1, *layers[0].shape))
        counts = sum_windows(self, layers, sums, cache, threads, estimate)
        if not counts.any():
            warn("No block holds any source, so every map is zero. Check the source strengths.")
        for reason, words in _SKIPPED.items():
            if counts[reason]:
                warn(f"{counts[reason]:,} of {counts.sum():,} windows {words}, and were skipped.")
        maps = {"current": sums[0]}
        if self.flow_potential:
            potential = maps["flow_potential"] = sums[1]
            maps["normalized_current"] = maps["current"] / np.where(
                potential > 0, potential, np.inf
            )
        return maps

    def solve(self, patch: Floats) -> Arrays:
        on_raster, conductance = ~np.isnan(patch[0]), np.nan_to_num(patch[0])
        source = np.where(patch[1] > 1 / LARGEST, patch[1], 0.0)
        maps = np.zeros((1 + self.flow_potential, *source.shape))
        counts, scratch = np.zeros(4, np.int64), Scratch()

        def problems() -> Iterator[Problem]:
            # Column by column, so that windows of one width follow each other.
            for centre in sorted(targets_in(self, source.shape), key=lambda cell: cell[1]):
                target = around(centre, self.block // 2)
                if not on_raster[target].all() or not source[target].sum() > 0:
                    continue
                cut = self._cut(on_raster, centre)
                sources = self._sources(source, patch[2:], centre, cut)
                if sources is None or not sources.any():
                    counts[_NO_CONDITION if sources is None else _NO_SOURCE] += 1
                    continue
                if self.flow_potential:
                    self._add_potential(maps[1][around(centre, self.reach)], sources, cut, scratch)
                counts[_SOLVED if conductance[centre] > 0 else _NO_GROUND] += 1
                if conductance[centre] > 0:
                    yield Problem(centre, sources)

        windows = Windows(conductance, Neighbourhood(self.diagonals), self.reach, 1, scratch)
        for flow in chain.from_iterable(windows.solve(problems())):
            centre = flow.problem.centre
            correction = self._correction(self._cut(on_raster, centre))
            add_current(maps[0][around(centre, self.reach)], flow.current, correction, 1.0)
        return {"maps": maps, "counts": counts}

    def _add_potential(self, total: Floats, sources: Floats, cut: _Cut, scratch: Scratch) -> None:
        """Add the current on resistance 1, in the part of the window's square on the raster."""
        above, below, left, right = cut
        part = np.s_[above : len(sources) - below, left : len(sources) - right]
        ground = self.reach - above, self.reach - left
        current = even_current(sources[part], ground, self.diagonals, scratch)
        add_current(total[part], current, self._correction(cut)[part], 1.0)

    def _cut(self, on_raster: NDArray[np.bool_], centre: Corner) -> _Cut:
        rows, columns = around(centre, self.reach)
        down, across = on_raster[rows, centre[1]], on_raster[centre[0], columns]
        above, below, left, right = (
            int(x.argmax()) for x in (down, down[::-1], across, across[::-1])
        )
        return above, below, left, right

    def _sources(
        self, source: Floats, conditions: Floats, centre: Corner, cut: _Cut
    ) -> Floats | None:
        """Return the amperes put into a window, or None if its target lacks a condition."""
        window, target = around(centre, self.reach), around(centre, self.block // 2)
        # Omniscape looks for the target block as if the window were never cut at the top or left.
        shift = (cut[0], cut[2]) if self.legacy_edges else (0, 0)
        donors = donors_in(self.radius, self.reach, self.block, shift)
        sources, _ = share_out(source[window], donors, source[target].sum())
        sources[self.reach, self.reach] = 0.0
        for limits, present, future in zip(
            self.conditions, conditions[::2], conditions[1::2], strict=True
        ):
            values = future[target].ravel(order="F")
            values = values[~np.isnan(values)]
            if not values.size:
                return None
            lower, upper = limits or (0.0, 0.0)
            difference = present[window] - (_mode(values) if limits is None else np.median(values))
            sources[(difference < lower) | (difference > upper)] = 0.0
        return sources

    def _correction(self, cut: _Cut) -> Floats:
        block = self.block if self.corrects_artifacts else 1
        factors = block_correction(self.radius, self.buffer, block, self.diagonals)
        if self.legacy_edges:
            # Where a window is cut on both sides, Omniscape starts its factors at the first cut.
            shift = cut[0] * (cut[1] > 0), cut[2] * (cut[3] > 0)
            return np.roll(factors, shift, (0, 1)) if any(shift) else factors
        return factors


def _mode(values: Floats) -> float:
    """Return the commonest value: among equals, the first to reach that count."""
    distinct, from_end, counts = np.unique(values[::-1], return_index=True, return_counts=True)
    return float(distinct[np.lexsort((from_end, counts))[-1]])
