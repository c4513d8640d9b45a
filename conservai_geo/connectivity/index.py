"""C, the connectivity term of the habitat index: moving-window current against an ideal."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from conservai_geo.arguments import checks_arguments
from conservai_geo.cache import Arrays
from conservai_geo.connectivity.checks import LARGEST, check_resistance, check_sources
from conservai_geo.connectivity.layers import like, on_one_grid
from conservai_geo.connectivity.resistance import check_projection
from conservai_geo.connectivity.solver.factor import Scratch
from conservai_geo.connectivity.solver.lanes import Floats
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood, conductance_of
from conservai_geo.connectivity.windows.batch import FEWEST, Windows
from conservai_geo.connectivity.windows.cost import choose_block, window_estimate
from conservai_geo.connectivity.windows.lazy import lazy_window_sums
from conservai_geo.connectivity.windows.tasks import Corner, around, targets_in
from conservai_geo.connectivity.windows.window import (
    Flow,
    Problem,
    add_current,
    block_correction,
    disc,
    donors_in,
    share_out,
)
from conservai_geo.errors import InputError
from conservai_geo.grid import BLOCK

_LINKS = Neighbourhood(mean_resistance=True)
# An ideal current below so many amperes is only rounding error, as in a dead end.
_DEAD_END = 1e-10
# The centre of a block, and the offset of its ground.
_Target = tuple[Corner, Corner]


@checks_arguments
def connectivity_index(
    resistance: xr.DataArray,
    source: xr.DataArray,
    *,
    radius: int,
    block: int | None = None,
    cache: Path | None = None,
    inside: xr.DataArray | None = None,
) -> xr.Dataset:
    """Score how well each cell is connected to the habitat around it, from 0 to 1.

    The score is moving-window current, with each window driven at the power it would take on
    resistance 1, divided by the current of a landscape whose sources and resistances are all 1.

    Parameters
    ----------
    resistance
        1 is the easiest ground. Infinity is a barrier, which scores 0. NaN is unknown: it is left
        out of the ideal landscape too, so that borders and cloud holes do not lower the score.
    source
        Habitat quality of 0-1, on the same grid.
    radius
        How far an animal moves, in cells.
    block
        The spacing of the windows, in cells. By default the odd number nearest radius / 5.
    cache
        A folder for finished tiles. A later call solves only the tiles whose inputs differ.
    inside
        True for the cells to score, on the same grid. The others become NaN, but still carry
        current. A window that reaches no cell inside is not solved.

    Returns
    -------
    xarray.Dataset
        Lazy layers ``connectivity`` and ``current``, the plain current in amperes.

    Raises
    ------
    InputError
        If the block does not suit the radius, the layers are on different grids, or a window does
        not fit in memory. A resistance that is not above zero raises it when a layer is computed.

    Examples
    --------
    >>> habitat = xr.DataArray(np.ones((30, 30)), dims=("y", "x"))
    >>> layers = connectivity_index(100 * habitat, habitat, radius=8)
    >>> round(float(layers.connectivity.mean()), 3)
    0.1
    """
    layers = {"resistance": resistance, "source": source}
    if inside is not None:
        layers["inside"] = inside
    cells, *others = on_one_grid(**layers)
    check_projection(resistance)
    block = choose_block(radius, block)
    if block > radius + 1:
        raise InputError(
            f"A block of {block} cells is too large for a radius of {radius} cells: it would leave "
            "gaps between the windows. Use a block of about a fifth of the radius."
        )
    window_estimate(cells.shape, radius, block).require("A window of this radius")
    # A raster within one block would have no sources, and no window needs to outgrow the raster.
    block = min(block, max(cells.shape) // 3 | 1)
    radius = min(radius, int(np.hypot(*cells.shape)) + block)

    job = _IndexJob(int(radius), int(block))
    current, driven, ideal = lazy_window_sums(job, [cells, *others], 3, cache)
    known = ~da.isnan(da.asarray(cells).rechunk(BLOCK))
    if inside is not None:
        known &= da.asarray(others[1]).rechunk(BLOCK) > 0
    score = da.minimum(driven / da.where(ideal > _DEAD_END, ideal, np.inf), 1)
    return xr.Dataset(
        {
            "connectivity": like(resistance, da.where(known, score, np.nan), units="1"),
            "current": like(resistance, da.where(known, current, np.nan), units="A"),
        }
    )


@dataclass(frozen=True)
class _IndexJob:
    reach: int
    block: int

    def solve(self, patch: Floats) -> Arrays:
        """Sum the plain current, the current at equal power, and the ideal current."""
        resistance, source = patch[:2]
        check_resistance(resistance, "The resistance layer", locate=False)
        check_sources(source, "The source layer")
        conductance, known = conductance_of(resistance), ~np.isnan(resistance)
        source = np.where((conductance > 0) & (source > 1 / LARGEST), source, 0.0)
        scratch = Scratch()
        real, ideal = (
            Windows(cells, _LINKS, self.reach, self.block, scratch)
            for cells in (conductance, known)
        )
        maps, everywhere, unlike = np.zeros((3, *known.shape)), known.astype(float), []
        for targets in self._alike(self._centres(patch), conductance > 0, known):
            if len(targets) < FEWEST:
                unlike += targets
                continue
            alike = next(self._problems(everywhere, targets), None)
            if alike is None:  # nothing is known round these blocks
                continue
            flow = ideal.single.solve(alike)
            for centre, _ in targets:
                self._add(maps[2], centre, flow.current)
            for flows in real.solve(self._problems(source, targets)):
                self._add_real(maps, flows, ideal.single.powers([x.problem.sources for x in flows]))
        for flow in chain.from_iterable(ideal.solve(self._problems(everywhere, unlike))):
            self._add(maps[2], flow.problem.centre, flow.current)
        for flows in real.solve(self._problems(source, unlike)):
            self._add_real(
                maps, flows, [x.power for x in next(ideal.solve(x.problem for x in flows))]
            )
        return {"maps": maps.astype(np.float32)}

    def _centres(self, patch: Floats) -> Iterator[Corner]:
        """Yield the centres whose windows reach a cell inside, if a third layer marks those."""
        centres = targets_in(self, patch.shape[1:])
        if len(patch) == 2:
            return centres
        inside, window = patch[2] > 0, disc(self.reach, self.reach)
        return (x for x in centres if inside[x] or (inside[around(x, self.reach)] & window).any())

    def _alike(
        self, centres: Iterable[Corner], passable: NDArray[np.bool_], known: NDArray[np.bool_]
    ) -> list[list[_Target]]:
        """Group the targets whose ideal circuits are the same, to factorise each once."""
        groups: dict[tuple[bytes, Corner], list[_Target]] = {}
        for centre in centres:
            if (ground := self._ground(passable, known, centre)) is not None:
                outline = np.packbits(known[around(centre, self.reach)]).tobytes()
                groups.setdefault((outline, ground), []).append((centre, ground))
        return list(groups.values())

    def _ground(
        self, passable: NDArray[np.bool_], known: NDArray[np.bool_], centre: Corner
    ) -> Corner | None:
        """Return the offset of the nearest usable cell, so that a hole silences no block."""
        if passable[centre]:
            return 0, 0
        half = self.block // 2
        target = around(centre, half)
        offsets = np.argwhere(passable[target] if passable[target].any() else known[target]) - half
        if not offsets.size:
            return None
        row, column = offsets[(offsets**2).sum(axis=1).argmin()].tolist()
        return row, column

    def _add_real(self, maps: Floats, flows: list[Flow], ideal_powers: Iterable[float]) -> None:
        for flow, ideal_power in zip(flows, ideal_powers, strict=True):
            if flow.power > 0:
                centre, gain = flow.problem.centre, math.sqrt(ideal_power / flow.power)
                self._add(maps[0], centre, flow.current)
                self._add(maps[1], centre, flow.current, gain)

    def _add(self, total: Floats, centre: Corner, current: Floats, gain: float = 1.0) -> None:
        add_current(total[around(centre, self.reach)], current, self._correction, gain)

    @cached_property
    def _correction(self) -> Floats:
        return block_correction(self.reach, 0, self.block, True)

    def _problems(self, source: Floats, targets: list[_Target]) -> Iterator[Problem]:
        """Yield the windows that have any current."""
        donors = donors_in(self.reach, self.reach, self.block)
        for centre, ground in targets:
            if amperes := source[around(centre, self.block // 2)].sum():
                sources, any_donor = share_out(source[around(centre, self.reach)], donors, amperes)
                if any_donor:
                    yield Problem(centre, sources, ground)
