"""The links between a raster's cells, by Circuitscape's conventions.

Conductances are held as (row, slot, column). A cell's first four slots lead to the neighbours in
`STEPS`, and the last to earth. A cell that is absent has conductance 0, and so have its links.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conservai_geo.connectivity.solver.lanes import Floats, Indices, kernel

STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))
EARTH = 4
SLOTS = 5
# Elimination never subtracts, so a link this strong is a perfect ground and costs no precision.
GROUNDED = 1e100


@dataclass(frozen=True)
class Neighbourhood:
    """Which cells are linked, and whether by their mean resistance or their mean conductance."""

    diagonals: bool = True
    mean_resistance: bool = False

    def links(self, conductance: Floats) -> Floats:
        """Return the conductances of all links, with none to earth."""
        links = np.zeros((conductance.shape[0], SLOTS, conductance.shape[1]))
        cells = np.ascontiguousarray(conductance, dtype=np.float64)
        _fill_links(cells, 4 if self.diagonals else 2, self.mean_resistance, links)
        return links


@kernel
def _fill_links(conductance: Floats, slots: int, mean_resistance: bool, links: Floats) -> None:
    height, width = conductance.shape
    for row in range(height):
        for slot in range(slots):
            down, across = STEPS[slot]
            if row + down == height:
                continue
            scale = 0.5**0.5 if down and across else 1.0
            for column in range(max(-across, 0), width - max(across, 0)):
                a, b = conductance[row, column], conductance[row + down, column + across]
                if a > 0 and b > 0:
                    mean = 2 * a * (b / (a + b)) if mean_resistance else (a + b) / 2
                    links[row, slot, column] = scale * mean


def list_links(nodes: Indices, row_length: int) -> tuple[Indices, Indices, Indices]:
    """Return both nodes of each link between cells, and the index of its conductance.

    Indices are for a flattened (row, slot, column) array that is `row_length` cells wide.
    """
    height, width = nodes.shape
    framed = np.pad(nodes, 1, constant_values=-1)
    tails = np.stack([framed[1 + r :, 1 + c :][:height, :width] for r, c in STEPS], axis=-1)
    heads = nodes[..., None]
    row, column, slot = np.nonzero((heads >= 0) & (tails >= 0) & (heads != tails))
    return nodes[row, column], tails[row, column, slot], (row * SLOTS + slot) * row_length + column


def conductance_of(resistance: Floats) -> Floats:
    """Return 1 / resistance, with 0 for no data and for barriers."""
    resistance = np.asarray(resistance, dtype=np.float64)
    return np.divide(1.0, resistance, out=np.zeros(resistance.shape), where=resistance > 0)
