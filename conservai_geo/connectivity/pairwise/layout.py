"""Focal nodes and regions on a raster, as the pieces and terminals of a circuit."""

from __future__ import annotations

import numpy as np

from conservai_geo.connectivity.pairwise.focal import Pieces, split_pieces
from conservai_geo.connectivity.pairwise.focal_cells import Focals, PieceCells
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.solver.lanes import Indices
from conservai_geo.connectivity.solver.neighbourhood import STEPS


class Layout:
    """Where the focal nodes lie: their pieces, their cells, and the terminals on their outlines."""

    def __init__(self, landscape: Landscape, focals: Focals) -> None:
        self.landscape, self.focals = landscape, focals
        nodes = landscape.node_of(focals.cells)
        # A cell without data is part of its focal region, if the rest of that region has data.
        is_live = np.bincount(focals.focal, landscape.is_present(nodes), focals.count) > 0
        live = is_live[focals.focal]
        of_focal, nodes, piece = split_pieces(focals.focal[live], nodes[live], focals.count)
        cells = landscape.cells_of(nodes)
        node_index = np.searchsorted(nodes, landscape.node_of(cells))
        self.focal = PieceCells(cells, piece[node_index])

        is_terminal = np.bincount(piece)[piece] == 1
        is_terminal[node_index[self._outline()]] = True
        is_terminal &= landscape.is_present(nodes)
        order = np.argsort(piece[is_terminal], kind="stable")
        self.terminals = nodes[is_terminal][order]
        ends = np.searchsorted(piece[is_terminal][order], np.arange(1, piece.max(initial=0) + 1))
        self.pieces = Pieces(of_focal, np.split(np.arange(order.size), ends))

    def with_all_shorted(self) -> Landscape:
        """Return the landscape in which every focal region is one node."""
        return self.landscape.shorted(self.focals.cells, self.focals.focal)

    def _outline(self) -> Indices:
        """Return the focal cells with a link out of their piece.

        When these are held at one voltage, so is all that they enclose.
        """
        (height, width), cells, piece = self.landscape.shape, self.focal.cells, self.focal.pieces
        row, column = np.divmod(cells, width)
        conductance = self.landscape.conductance.ravel()
        is_outline = np.zeros(cells.size, bool)
        for down, across in STEPS[: 4 if self.landscape.neighbourhood.diagonals else 2]:
            for sign in (1, -1):
                r, c = row + sign * down, column + sign * across
                on_raster = (r >= 0) & (r < height) & (c >= 0) & (c < width)
                other = np.where(on_raster, r * width + c, cells)
                at = np.minimum(np.searchsorted(cells, other), cells.size - 1)
                is_own = (cells[at] == other) & (piece[at] == piece)
                is_outline |= ~is_own & (conductance[other] > 0)
        return np.flatnonzero(is_outline & (conductance[cells] > 0))
