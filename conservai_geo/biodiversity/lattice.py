"""Smooth fields, evaluated every few cells and interpolated between by cubic convolution.

Nodes sit on every `step`-th cell of the whole grid, so neighbouring blocks share theirs and no
seam can show.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array


class Lattice:
    """The nodes around a window of the grid, as `rows` and `columns` that may lie off the grid."""

    def __init__(self, rows: range, columns: range, step: int) -> None:
        self.rows, self._down = _axis(rows, step)
        self.columns, self._across = _axis(columns, step)

    def interpolate(self, nodes: NDArray[Any]) -> NDArray[Any]:
        """Return a field on the window's cells, in the type of its values on the nodes."""
        across = self._across.astype(nodes.dtype) @ nodes.T
        return self._down.astype(nodes.dtype) @ np.ascontiguousarray(across.T)


def _axis(cells: range, step: int) -> tuple[NDArray[np.int64], csr_array]:
    """Return the nodes along one axis, and each cell's weights on them (Keys 1981)."""
    before, remainder = np.divmod(np.asarray(cells), step)
    t = remainder / step
    weights = np.column_stack(
        [
            ((2 - t) * t - 1) * t / 2,
            ((3 * t - 5) * t * t + 2) / 2,
            ((4 - 3 * t) * t + 1) * t / 2,
            (t - 1) * t * t / 2,
        ]
    )
    nodes = np.arange(before[0] - 1, before[-1] + 3) * step
    indices = (before - before[0])[:, None] + np.arange(4)
    starts = np.arange(len(cells) + 1) * 4
    matrix = csr_array((weights.ravel(), indices.ravel(), starts), shape=(len(cells), len(nodes)))
    return nodes, matrix
