"""The resistance of the easiest route between two cores by way of each cell.

Effective resistance is a distance that counts every path, and by Rayleigh's law it never rises when
the resistance of a cell falls. With all cores grounded, let D be a cell's resistance to ground, and
h the shares of its current that reach each core. If R holds the resistances between the cores, the
cell's resistance to core a is ``D + (R h)[a] - h R h / 2``.
"""

from __future__ import annotations

import numpy as np
from threadpoolctl import threadpool_limits

from conservai_geo.connectivity.pairwise.circuit import Circuit
from conservai_geo.connectivity.pairwise.cost import Resources
from conservai_geo.connectivity.pairwise.focal import FocalProblem, Pieces, point_resistances
from conservai_geo.connectivity.pairwise.focal_cells import Focals
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.terminals import Terminals
from conservai_geo.connectivity.pairwise.tile import SolvedTile
from conservai_geo.connectivity.solver.lanes import Floats
from conservai_geo.progress import Advance

# How often `route_resistances` goes over the tiles.
PASSES = 3


def route_resistances(
    landscape: Landscape, cores: Focals, resources: Resources, advance: Advance
) -> Floats:
    """Return the sum of each cell's two lowest resistances to a core: infinite if it lacks two.

    Each core is one node, and cores that overlap count as one.
    """
    landscape = landscape.shorted(cores.cells, cores.focal)
    nodes = np.unique(landscape.node_of(cores.cells))
    nodes = nodes[landscape.is_present(nodes)]
    routes = np.full(landscape.shape, np.inf)
    if nodes.size < 2:
        return routes
    circuit = Circuit(landscape, nodes, resources, advance)
    each = list(np.arange(nodes.size)[:, None])
    problem = FocalProblem.for_all("pairwise", nodes.size)
    between = point_resistances(Terminals(circuit.between), Pieces(each, each), problem)
    is_joined, between = (between >= 0).astype(float), between.clip(min=0)

    def consume(tile: SolvedTile) -> None:
        shares = tile.values[:, : nodes.size]
        onward = shares @ between
        spread = np.einsum("nc,nc->n", shares, onward)
        onward[shares @ is_joined < 0.5] = np.inf
        onward.partition(1, axis=1)
        beyond = (onward[:, 0] + onward[:, 1] - spread)[tile.nodes]
        routes[tile.box] = 2 * to_ground[tile.box] + beyond

    # The tiles already fill the cores, and BLAS threads beneath them would only spin.
    with threadpool_limits(1, "blas"):
        to_ground = circuit.ground_resistances()
        circuit.sweep(np.eye(nodes.size), consume)
    return routes
