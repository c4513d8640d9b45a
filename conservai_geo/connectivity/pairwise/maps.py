"""Current and voltage maps of solved cases: each on its own, or only their sums."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from conservai_geo.cache import Arrays
from conservai_geo.connectivity.pairwise.circuit import Circuit, Sweep
from conservai_geo.connectivity.pairwise.focal import Case, Wiring
from conservai_geo.connectivity.pairwise.focal_cells import PieceCells
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.readings import AllPairs, EachCase, MapOptions
from conservai_geo.connectivity.pairwise.routes import Routes
from conservai_geo.connectivity.pairwise.subtree import Measure
from conservai_geo.connectivity.pairwise.tile import Box
from conservai_geo.connectivity.solver.lanes import Floats, Indices

__all__ = ["CaseMaps", "MapOptions", "Mapper", "Sums"]


@dataclass(frozen=True)
class Sums:
    """Maps over all the cases so far, where cells have data. Those not asked for are empty."""

    cumulative: Floats
    maximum: Floats
    dissipation: Floats
    routes: Floats

    @classmethod
    def empty(cls, shape: tuple[int, int], outputs: MapOptions) -> Sums:
        """Return zeros, which take no memory until they are written to."""
        flags = outputs.cumulative, outputs.maximum, outputs.dissipation, outputs.routes
        return cls(*(np.zeros(shape if flag else (0, 0)) for flag in flags))

    def collect(self, box: Box, found: Arrays) -> None:
        """Take in one tile's measures."""
        if "cumulative" in found:
            self.cumulative[box] += found["cumulative"]
        if "dissipation" in found:
            self.dissipation[box] += found["dissipation"]
        if "routes" in found:
            self.routes[box] = found["routes"]


@dataclass(frozen=True)
class CaseMaps:
    """One case's own maps. Those not asked for are None."""

    focals: tuple[int, ...]
    current: Floats | None
    voltage: Floats | None


class Mapper:
    """Sweeps cases through a circuit. Any `routes` that are waiting go down with the next sweep."""

    def __init__(
        self,
        landscape: Landscape,
        circuit: Circuit,
        focal: PieceCells,
        outputs: MapOptions,
        sums: Sums,
        each: Callable[[CaseMaps], None],
        routes: tuple[Routes, Floats] | None = None,
    ) -> None:
        self._landscape, self._circuit, self._routes = landscape, circuit, routes
        self._cells, self._pieces = focal.cells, focal.pieces
        self._piece_count = int(focal.pieces.max(initial=0)) + 1
        self._outputs, self._sums, self._each = outputs, sums, each

    def add_all_pairs(self, voltages: Floats, resistances: Floats, pieces: Indices) -> None:
        """Add the maps of every two points, from the voltages of one ampere at each."""
        count = voltages.shape[1]
        if self._outputs.dissipation:
            voltages = np.hstack([voltages, voltages @ _power_mixtures(resistances)])
        with self._summing() as flat:
            self._sweep(voltages, AllPairs(count, self._outputs.dissipation), self._sums.collect)
            self._landscape.pool(flat)
            # A point carries one ampere in each pair of its own, and its links gave half of that.
            points = np.bincount(pieces, minlength=self._piece_count)
            halves = points * (count - points) / (-2 if self._outputs.zero_at_focals else 2)
            flat[self._cells] += halves[self._pieces]
            flat[self._cells] *= flat[self._cells] > 1e-12 * count

    def add(self, cases: Sequence[Case]) -> None:
        """Add a batch of cases to the sums, and hand on their own maps."""
        batch = _Batch(cases, self._landscape.shape, self._piece_count, self._outputs, self._sums)
        weights = np.array([1 / (case.resistance or np.inf) for case in cases])
        with self._summing() as flat:
            self._sweep(
                np.stack([case.voltages for case in cases], axis=1),
                EachCase(self._outputs, batch.is_shorted, weights),
                batch.collect,
                [case.wiring for case in cases],
            )
            at_focals = self._focal_currents(batch)
            if self._outputs.cumulative:
                self._landscape.pool(flat)[self._cells] += at_focals.sum(axis=1)[self._pieces]
        for lane, case in enumerate(cases if self._outputs.maps_each else []):
            self._hand_on(case, lane, batch, at_focals[:, lane])

    def finish_routes(self) -> None:
        """Map the routes, unless they have gone down with some cases."""
        if self._routes is not None:
            measure, voltages = self._routes
            self._circuit.descend(Sweep(voltages, measure, self._sums.collect, inverts=True))

    @contextmanager
    def _summing(self) -> Iterator[Floats]:
        """Yield the flat cumulative map, with what regions and focal cells hold put aside."""
        flat = self._sums.cumulative.reshape(-1)
        cells = np.append(self._cells, self._landscape.members)[: None if flat.size else 0]
        cells = cells[flat[cells] > 0]
        earlier = flat[cells]
        flat[cells] = 0.0
        yield flat
        flat[cells] += earlier

    def _sweep(
        self,
        voltages: Floats,
        measure: Measure,
        collect: Callable[[Box, Arrays], None],
        wirings: Sequence[Wiring] = (),
    ) -> None:
        sweep = Sweep(voltages, measure, collect, wirings)
        if self._routes is not None:
            (routes, own), self._routes = self._routes, None
            voltages, measure = np.hstack([voltages, own]), replace(routes, other=measure)
            sweep = Sweep(voltages, measure, collect, inverts=True)
        self._circuit.descend(sweep)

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
    """What one sweep fills in, besides the sums."""

    def __init__(
        self,
        cases: Sequence[Case],
        shape: tuple[int, int],
        pieces: int,
        outputs: MapOptions,
        sums: Sums,
    ) -> None:
        self.cases, self._sums, count = cases, sums, len(cases)
        self.is_shorted = np.zeros((pieces, count), bool)
        for lane, case in enumerate(cases):
            self.is_shorted[np.concatenate(case.groups), lane] = True
        self.piece_flow = np.zeros((pieces, count))
        self.currents = np.zeros((count if outputs.currents or outputs.maximum else 0, *shape))
        self.voltages = np.zeros((count if outputs.voltages else 0, *shape))

    def collect(self, box: Box, found: Arrays) -> None:
        self._sums.collect(box, found)
        if "piece_flow" in found:
            self.piece_flow[np.ix_(found["pieces"], found["cases"])] += found["piece_flow"].T
        if "currents" in found:
            self.currents[found["cases"], *box] += found["currents"]
        if "voltages" in found:
            self.voltages[found["cases"], *box] = found["voltages"]


def _power_mixtures(resistances: Floats) -> Floats:
    """Return k mixtures of k points' cases, whose powers sum to each pair's over its resistance.

    That sum is a quadratic form in a link's k drops, and these are its principal axes.
    """
    weights = np.divide(1, resistances, out=np.zeros_like(resistances), where=resistances > 0)
    lengths, axes = np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights)
    # What all the cases have in common is in no pair, and must not come in by rounding.
    return (axes - axes.mean(axis=0)) * np.sqrt(lengths.clip(min=0))
