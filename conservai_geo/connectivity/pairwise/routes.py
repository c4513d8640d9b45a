"""The resistance of the easiest route between two cores by way of each cell.

Effective resistance is a distance that counts every path, and by Rayleigh's law it never rises when
the resistance of a cell falls. With all cores grounded, let D be a cell's resistance to ground, and
h the shares of its current that reach each core. If R holds the resistances between the cores, the
cell's resistance to core a is ``D + (R h)[a] - h R h / 2``.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conservai_geo.cache import Arrays
from conservai_geo.connectivity.pairwise.focal import FocalProblem, Pieces, point_resistances
from conservai_geo.connectivity.pairwise.subtree import Measure
from conservai_geo.connectivity.pairwise.terminals import Terminals
from conservai_geo.connectivity.pairwise.tile import OpenTile
from conservai_geo.connectivity.solver.lanes import Floats, Indices, kernel

_UNREACHED = 1e300


@dataclass(frozen=True)
class Routes:
    """Reads the sum of each cell's two lowest resistances to a core: infinite if it lacks two.

    It takes a sweep's last cases, in which each core in turn is at one volt and the others at none,
    and leaves the rest to the `other` measure. The values inside the cores mean nothing.
    """

    between: Floats  # the resistances between the cores, or -1 with no path
    other: Measure | None = None

    def __call__(self, tile: OpenTile) -> Arrays:
        solved = tile.solve(slice(-len(self.between), None))
        onward = solved.values[:, : len(self.between)] @ self.between.clip(min=0)
        island = (self.between >= 0).argmax(axis=1)
        beyond = _two_nearest(solved.values, onward, island)[solved.nodes]
        routes = {"routes": 2 * tile.ground_resistances() + beyond}
        return routes if self.other is None else routes | self.other(tile)


def plan_routes(network: Floats, core_of: Indices) -> tuple[Routes, Floats] | None:
    """Return the measure and the terminals' voltages in its cases, if there are two cores.

    Each core is one node, and cores that overlap count as one. `core_of` gives the core of each of
    the network's terminals, which may be whole cores or the cells of their outlines.
    """
    in_core = (core_of[:, None] == np.unique(core_of)).astype(float)
    if in_core.shape[1] < 2:
        return None
    links = in_core.T @ network @ in_core
    np.fill_diagonal(links, 0.0)
    each = list(np.arange(len(links))[:, None])
    problem = FocalProblem.for_all("pairwise", len(links))
    return Routes(point_resistances(Terminals(links), Pieces(each, each), problem)), in_core


@kernel
def _two_nearest(shares: Floats, onward: Floats, island: Indices) -> Floats:
    """Return the two lowest of ``R h`` among the cores that a node reaches, less ``h R h``."""
    beyond = np.empty(len(onward))
    for node in range(len(onward)):
        spread, most, own = 0.0, 0.0, -1
        for core in range(island.size):
            spread += shares[node, core] * onward[node, core]
            if shares[node, core] > most:
                most, own = shares[node, core], island[core]
        nearest = second = _UNREACHED
        for core in range(island.size):
            resistance = onward[node, core] if island[core] == own else _UNREACHED
            nearest, second = min(nearest, resistance), min(second, max(nearest, resistance))
        beyond[node] = nearest + second - spread if second < _UNREACHED else np.inf
    return beyond
