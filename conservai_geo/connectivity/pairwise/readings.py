"""What a sweep reads off each tile. These are values, so they can be sent to a cluster's workers.

Each returns arrays by name. Maps cover the tile's box, and `maps.Mapper` gathers them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from conservai_geo.cache import Arrays
from conservai_geo.connectivity.pairwise.currents import (
    all_pairs_flow,
    dissipation,
    sum_of_cases,
    take_shorted_flow,
    throughflow,
)
from conservai_geo.connectivity.pairwise.tile import OpenTile
from conservai_geo.connectivity.solver.lanes import Floats, padded

# Cases solved at once: few enough that a tile's voltages and currents stay in cache.
_CASES_AT_ONCE = 32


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
    def summed_maps(self) -> int:
        return self.cumulative + self.maximum + self.dissipation + self.routes

    @property
    def any_map(self) -> bool:
        return self.cumulative or self.maps_each > 0

    @property
    def is_plain_sum(self) -> bool:
        return self.cumulative and not self.maps_each


@dataclass(frozen=True)
class AllPairs:
    """The current between every two of `count` points, from one ampere at each.

    With `has_power`, as many cases follow whose powers add up to the pairs' weighted power.
    """

    count: int
    has_power: bool

    def __call__(self, tile: OpenTile) -> Arrays:
        found = {"cumulative": all_pairs_flow(tile.solve(slice(self.count)), self.count)}
        if self.has_power:
            solved = tile.solve(slice(self.count, 2 * self.count))
            weights = np.ones(padded(self.count))
            found["dissipation"] = dissipation(solved, tile.tile.conductance, weights)
        return found


@dataclass(frozen=True)
class EachCase:
    """The maps of cases that short some pieces, and whose power counts with these weights.

    A shorted piece is one node. Its cells are left at 0, and their flow is given as `piece_flow`.
    """

    outputs: MapOptions
    is_shorted: NDArray[np.bool_]  # (piece, case)
    power_weights: Floats

    def __call__(self, tile: OpenTile) -> Arrays:
        count = int((tile.cases < self.power_weights.size).sum())
        batches = [
            self._read(tile, slice(start, min(start + _CASES_AT_ONCE, count)))
            for start in range(0, count, _CASES_AT_ONCE)
        ]
        found = {"cases": tile.cases[:count], "pieces": np.unique(tile.tile.focal.pieces)}
        for name in batches[0]:
            parts = [batch[name] for batch in batches]
            is_sum = name in ("cumulative", "dissipation")
            found[name] = sum(parts[1:], parts[0]) if is_sum else np.concatenate(parts)
        return found

    def _read(self, tile: OpenTile, columns: slice) -> Arrays:
        outputs, solved, cases = self.outputs, tile.solve(columns), tile.cases[columns]
        found = {}
        if outputs.voltages:
            found["voltages"] = solved.values[solved.nodes, : cases.size].transpose(2, 0, 1)
        if outputs.dissipation:
            weights = np.zeros(padded(cases.size))
            weights[: cases.size] = self.power_weights[cases]
            found["dissipation"] = dissipation(solved, tile.tile.conductance, weights)
        if not (outputs.cumulative or outputs.currents or outputs.maximum):
            return found
        flow, focal = throughflow(solved), tile.tile.focal
        pieces, piece = np.unique(focal.pieces, return_inverse=True)
        is_shorted = np.ascontiguousarray(self.is_shorted[np.ix_(pieces, cases)])
        found["piece_flow"] = take_shorted_flow(flow, focal.cells, piece, is_shorted).T
        if outputs.cumulative:
            found["cumulative"] = sum_of_cases(flow)
        if outputs.currents or outputs.maximum:
            found["currents"] = flow[..., : cases.size].transpose(2, 0, 1).copy()
        return found
