"""The cells of a raster that focal nodes and regions cover."""

from __future__ import annotations

from dataclasses import dataclass, field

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


@dataclass(frozen=True)
class PieceCells:
    """The flat indices of focal cells, in ascending order, and the piece that each lies in."""

    cells: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    pieces: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))

    def within(self, box: tuple[slice, slice], width: int) -> PieceCells:
        """Return those in a box of a raster so wide, with their indices in that box."""
        rows, columns = box
        lefts = np.arange(rows.start, rows.stop) * width + columns.start
        length = columns.stop - columns.start
        starts, ends = np.searchsorted(self.cells, [lefts, lefts + length])
        counts = ends - starts
        row = np.repeat(np.arange(lefts.size), counts)
        at = np.arange(row.size) + (ends - np.cumsum(counts))[row]
        return PieceCells(row * length + self.cells[at] - lefts[row], self.pieces[at])
