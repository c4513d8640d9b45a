"""The cells of a raster that focal nodes and regions cover."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Focals:
    """Rows of focal node, counted from 0, and flat cell index."""

    count: int
    focal: NDArray[np.int64]
    cells: NDArray[np.int64]

    def only(self, *chosen: int) -> Focals:
        rows = np.isin(self.focal, chosen)
        return Focals(len(chosen), np.searchsorted(chosen, self.focal[rows]), self.cells[rows])

    def count_outline_cells(self, width: int) -> int:
        """Count the cells that have a neighbour outside every region, on a raster so wide."""
        cells = np.unique(self.cells)
        inner = cells
        for step in (1, width):
            inner = inner[np.isin(inner - step, inner) & np.isin(inner + step, inner)]
        return cells.size - inner.size
