"""Current and voltage maps of solved cases: each on its own, or only their sums."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from conservai_geo.connectivity.pairwise.circuit import Circuit, Consume
from conservai_geo.connectivity.pairwise.currents import (
    all_pairs_flow,
    dissipation,
    sum_of_cases,
    throughflow,
)
from conservai_geo.connectivity.pairwise.focal import Case
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.routes import Routes
from conservai_geo.connectivity.pairwise.tile import Box, SolvedTile
from conservai_geo.connectivity.solver.lanes import Floats, Indices, padded


@dataclass(frozen=True)
class MapOptions:
    """The maps to make.

    `dissipation` sums each cell's share of the power of each case. `routes` is the map of `Routes`.
    """

    cumulative: bool = False
    maximum: bool = False
    currents: bool = False
    voltages: bool = False
    zero_at_focals: bool = False
    dissipation: bool = False
    routes: bool = False

    @property
    def maps_each(self) -> int:
        """How many whole maps each case needs."""
        return (self.currents or self.maximum) + self.voltages

    @property
    def any_map(self) -> bool:
        return self.cumulative or self.maps_each > 0

    @property
    def is_plain_sum(self) -> bool:
        return self.cumulative and not self.maps_each and not self.dissipation


@dataclass(frozen=True)
class Sums:
    """Maps over all the cases so far. Those not asked for are empty."""

    cumulative: Floats
    maximum: Floats
    dissipation: Floats
    routes: Floats

    @classmethod
    def empty(cls, shape: tuple[int, int], outputs: MapOptions) -> Sums:
        flags = outputs.cumulative, outputs.maximum, outputs.dissipation
        sums = [np.zeros(shape if flag else (0, 0)) for flag in flags]
        return cls(sums[0], sums[1], sums[2], np.full(shape if outputs.routes else (0, 0), np.inf))


@dataclass(frozen=True)
class CaseMaps:
    """One case's own maps. Those not asked for are None."""

    focals: tuple[int, ...]
    current: Floats | None
    voltage: Floats | None


class Mapper:
    """Sweeps cases through a circuit. Focal `cells`, in ascending order, lie in these `pieces`.

    Any `routes` that are waiting go down with the next sweep.
    """

    def __init__(
        self,
        landscape: Landscape,
        circuit: Circuit,
        cells: Indices,
        pieces: Indices,
        outputs: MapOptions,
        sums: Sums,
        each: Callable[[CaseMaps], None],
        routes: Routes | None,
    ) -> None:
        self._landscape, self._circuit, self.routes = landscape, circuit, routes
        self._cells, self._pieces = cells, pieces
        self._rows, self._columns = np.divmod(cells, landscape.shape[1])
        self._piece_count = int(pieces.max(initial=0)) + 1
        self._outputs, self._sums, self._each = outputs, sums, each
        self._lock = threading.Lock()

    def add_all_pairs(self, voltages: Floats, pieces: Indices) -> None:
        """Add the current between every two points, from the voltages of one ampere at each."""
        count = voltages.shape[1]
        summed = np.zeros(self._landscape.shape)

        def consume(tile: SolvedTile) -> None:
            flow = all_pairs_flow(tile, count)
            with self._lock:
                summed[tile.box] += flow

        self._sweep(voltages, consume)
        # A point carries one ampere in each pair of its own, and its links gave half of that.
        points = np.bincount(pieces, minlength=self._piece_count)
        halves = points * (count - points) / (-2 if self._outputs.zero_at_focals else 2)
        flat = self._landscape.pool(summed).ravel()
        flat[self._cells] += halves[self._pieces]
        flat[self._cells] *= flat[self._cells] > 1e-12 * count
        self._sums.cumulative[:] += summed

    def add(self, cases: Sequence[Case]) -> None:
        """Add a batch of cases to the sums, and hand on their own maps."""
        batch = _Batch(cases, self._landscape.shape, self._piece_count, self._outputs)
        self._sweep(
            np.stack([case.voltages for case in cases], axis=1),
            lambda tile: self._consume(tile, batch),
        )
        at_focals = self._focal_currents(batch)
        if self._outputs.cumulative:
            summed = self._landscape.pool(batch.cumulative)
            summed.ravel()[self._cells] += at_focals.sum(axis=1)[self._pieces]
            self._sums.cumulative[:] += summed
        for lane, case in enumerate(cases if self._outputs.maps_each else []):
            self._hand_on(case, lane, batch, at_focals[:, lane])

    def _sweep(self, voltages: Floats, consume: Consume) -> None:
        routes, self.routes = self.routes, None
        (routes or self._circuit).descend(self._circuit.solving(voltages, consume))

    def _consume(self, tile: SolvedTile, batch: _Batch) -> None:
        count, everything = len(batch.cases), slice(None)
        if batch.voltages.size:
            voltages = tile.values[tile.nodes, :count].transpose(2, 0, 1)
            batch.voltages[everything, *tile.box] = voltages
        if not batch.cumulative.size and not batch.currents.size:
            return
        flow = throughflow(tile)
        row, column, pieces = self._focal_cells_in(tile.box)
        own = flow[row, column]
        flow[row, column] = np.where(batch.is_shorted[pieces], 0.0, own)
        summed = sum_of_cases(flow)
        power = None
        if self._outputs.dissipation:
            power = dissipation(tile, self._landscape.conductance, batch.power_weights)
        with self._lock:
            for piece in np.unique(pieces):
                batch.piece_flow[piece] += own[pieces == piece].sum(axis=0)
            if batch.cumulative.size:
                batch.cumulative[tile.box] += summed
            if power is not None:
                self._sums.dissipation[tile.box] += power
            if batch.currents.size:
                batch.currents[everything, *tile.box] += flow[..., :count].transpose(2, 0, 1)

    def _focal_cells_in(self, box: Box) -> tuple[Indices, Indices, Indices]:
        band = slice(*np.searchsorted(self._rows, [box[0].start, box[0].stop]))
        row, column = self._rows[band] - box[0].start, self._columns[band] - box[1].start
        inside = (column >= 0) & (column < box[1].stop - box[1].start)
        return row[inside], column[inside], self._pieces[band][inside]

    def _focal_currents(self, batch: _Batch) -> Floats:
        """Return the (piece, case) current of the one node that a shorted piece is part of."""
        currents = np.zeros_like(batch.piece_flow)
        if not self._outputs.zero_at_focals:
            for lane, case in enumerate(batch.cases):
                for group, amperes in zip(case.groups, case.amperes, strict=True):
                    currents[group, lane] = batch.piece_flow[group, lane].sum() + abs(amperes) / 2
        return currents

    def _hand_on(self, case: Case, lane: int, batch: _Batch, at_focals: Floats) -> None:
        current = voltage = None
        if batch.currents.size:
            current = self._landscape.pool(batch.currents[lane])
            current.ravel()[self._cells] += at_focals[self._pieces]
            if self._outputs.maximum:
                np.maximum(self._sums.maximum, current, out=self._sums.maximum)
        if batch.voltages.size:
            voltage = batch.voltages[lane]
            flat = voltage.ravel()
            flat[self._landscape.members] = flat[self._landscape.leaders]
            levels = np.zeros(self._piece_count)
            for group, level in zip(case.groups, case.levels, strict=True):
                levels[group] = level
            shorted = batch.is_shorted[self._pieces, lane]
            flat[self._cells[shorted]] = levels[self._pieces[shorted]]
        self._each(CaseMaps(case.focals, current if self._outputs.currents else None, voltage))


class _Batch:
    """What one sweep fills in."""

    def __init__(
        self, cases: Sequence[Case], shape: tuple[int, int], pieces: int, outputs: MapOptions
    ) -> None:
        self.cases, count, lanes = cases, len(cases), padded(len(cases))
        self.is_shorted = np.zeros((pieces, lanes), bool)
        for lane, case in enumerate(cases):
            self.is_shorted[np.concatenate(case.groups), lane] = True
        self.piece_flow = np.zeros((pieces, lanes))
        self.power_weights = np.zeros(lanes)
        self.power_weights[:count] = [1 / (case.resistance or np.inf) for case in cases]
        self.cumulative = np.zeros(shape if outputs.cumulative else (0, 0))
        self.currents = np.zeros((count if outputs.currents or outputs.maximum else 0, *shape))
        self.voltages = np.zeros((count if outputs.voltages else 0, *shape))
