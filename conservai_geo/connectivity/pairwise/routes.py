"""The resistance of the easiest route between two cores by way of each cell.

Effective resistance is a distance that counts every path, and by Rayleigh's law it never rises when
the resistance of a cell falls. With all cores grounded, let D be a cell's resistance to ground, and
h the shares of its current that reach each core. If R holds the resistances between the cores, the
cell's resistance to core a is ``D + (R h)[a] - h R h / 2``.
"""

from __future__ import annotations

import numpy as np
from threadpoolctl import threadpool_limits

from conservai_geo.connectivity.pairwise.circuit import Circuit, Descent
from conservai_geo.connectivity.pairwise.focal import FocalProblem, Pieces, point_resistances
from conservai_geo.connectivity.pairwise.terminals import Terminals
from conservai_geo.connectivity.pairwise.tile import SolvedTile
from conservai_geo.connectivity.solver.lanes import Floats, Indices


class Routes:
    """Maps the sum of each cell's two lowest resistances to a core: infinite if it lacks two.

    Each core is one node, and cores that overlap count as one. `core_of` gives the core of each
    of the circuit's terminals, which may be whole cores or the cells of their outlines. The values
    inside the cores mean nothing.
    """

    def __init__(self, circuit: Circuit, core_of: Indices, routes: Floats) -> None:
        self._circuit, self._routes = circuit, routes
        self._in_core = (core_of[:, None] == np.unique(core_of)).astype(float)

    def descend(self, *others: Descent) -> None:
        """Fill in the map, in one pass over the tiles with any other descents."""
        circuit, routes, count = self._circuit, self._routes, self._in_core.shape[1]
        if count < 2:
            circuit.descend(*others)
            return
        between = self._between_cores()
        is_joined, between = (between >= 0).astype(float), between.clip(min=0)
        to_ground = np.zeros(routes.shape)

        def consume(tile: SolvedTile) -> None:
            shares = tile.values[:, :count]
            onward = shares @ between
            spread = np.einsum("nc,nc->n", shares, onward)
            onward[shares @ is_joined < 0.5] = np.inf
            onward.sort(axis=1)
            beyond = (onward[:, 0] + onward[:, 1] - spread)[tile.nodes]
            routes[tile.box] = 2 * to_ground[tile.box] + beyond

        # The tiles already fill the cores, and BLAS threads beneath them would only spin.
        with threadpool_limits(1, "blas"):
            shares = circuit.solving(self._in_core, consume)
            circuit.descend(circuit.inverting(to_ground), shares, *others)

    def _between_cores(self) -> Floats:
        """Return the resistances between the cores, with all of them shorted at once."""
        links = self._in_core.T @ self._circuit.between @ self._in_core
        np.fill_diagonal(links, 0.0)
        each = list(np.arange(len(links))[:, None])
        problem = FocalProblem.for_all("pairwise", len(links))
        return point_resistances(Terminals(links), Pieces(each, each), problem)
