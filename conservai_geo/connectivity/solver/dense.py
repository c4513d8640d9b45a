"""One large front at a time, for use from Python: the upper part of a raster's dissection."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from conservai_geo.connectivity.solver import fronts
from conservai_geo.connectivity.solver.factor import Scratch
from conservai_geo.connectivity.solver.lanes import (
    ROWS,
    Floats,
    Indices,
    aligned_zeros,
    kernel,
    padded,
    start_of,
)
from conservai_geo.connectivity.solver.plan import Short


def mesh_shape(rows: int, columns: int | None = None) -> tuple[int, int]:
    """Return the shape that holds one of a front's matrices, by default a square one."""
    return rows + ROWS, fronts.stride_for.py_func(rows if columns is None else columns)


def new_fronts(sizes: Sequence[tuple[int, int]]) -> list[Front]:
    """Make a front for each (pivots, size), in one block of memory, which gets large pages."""
    shapes = [mesh_shape(ROWS + pivots, size) for pivots, size in sizes]
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    blocks = np.split(aligned_zeros(ends[-1]), ends[:-1])
    return [
        Front(*size, block.reshape(shape)[ROWS:])
        for size, block, shape in zip(sizes, blocks, shapes, strict=True)
    ]


@kernel
def mirror(matrix: Floats, size: int) -> None:
    """Copy the upper triangle of a matrix's first rows and columns onto the lower one."""
    for top in range(0, size, 16):
        for column in range(top + 1, size):
            for row in range(top, min(top + 16, column)):
                matrix[column, row] = matrix[row, column]


class Front:
    """The factor of a dense network's first `pivots` nodes."""

    def __init__(self, pivots: int, size: int, shares: Floats) -> None:
        self.pivots, self.size, self.shares = pivots, size, shares
        self.inverse = np.zeros(pivots)

    def eliminate(
        self, parts: Sequence[tuple[Floats, Indices]], mesh: Floats, scratch: Scratch
    ) -> None:
        """Join meshes at the given ascending places, and fill `mesh` with what the ring is left."""
        pivots = self.pivots
        panel = scratch.array("large panel", *mesh_shape(pivots, self.size))
        panel[:] = 0.0
        splits = [int(np.searchsorted(places, pivots)) for _, places in parts]
        for (part, places), split in zip(parts, splits, strict=True):
            _add_mesh(panel, 0, part, places.astype(np.int32), 0, split)
        _eliminate(panel, self.shares, self.inverse, mesh, pivots, self.size)
        for (part, places), split in zip(parts, splits, strict=True):
            _add_mesh(mesh, pivots, part, places.astype(np.int32), split, places.size)

    def eliminate_links(self, links: Floats, scratch: Scratch) -> None:
        """Eliminate the pivots of a whole network, where what the ring is left is not needed."""
        panel = scratch.array("large panel", *mesh_shape(self.pivots, self.size))
        panel[: self.pivots, : self.size] = links[: self.pivots]
        panel[self.pivots :] = panel[:, self.size :] = 0.0
        mesh = aligned_zeros(*mesh_shape(self.size - self.pivots))
        _eliminate(panel, self.shares, self.inverse, mesh, self.pivots, self.size)

    def new_values(self, cases: int) -> Floats:
        """Return zeros for every node and case, with the spare rows that the steps need."""
        return aligned_zeros(self.size + 2 * ROWS, padded(cases))[ROWS:-ROWS]

    def pass_loads(self, values: Floats) -> None:
        """Move loads onto the ring. The pivots' rows become what `find_voltages` expects."""
        _substitute(self.shares, values, self.pivots, True)
        values[: self.pivots] *= self.inverse[:, None]

    def find_voltages(self, values: Floats) -> None:
        """Fill in the pivots' voltages from the ring's."""
        _substitute(self.shares, values, self.pivots, False)


@kernel
def reorder(links: Floats, order: Indices, mesh: Floats) -> None:
    """Fill `mesh` with the links between the chosen nodes, in their new order."""
    for row in range(order.size):
        a = order[row]
        for column in range(row + 1, order.size):
            b = order[column]
            mesh[row, column] = links[np.uint64(min(a, b)), np.uint64(max(a, b))]


@kernel
def _add_mesh(
    out: Floats, origin: int, mesh: Floats, places: Short, first_row: int, end_row: int
) -> None:
    to, source, at = start_of(out), start_of(mesh), start_of(places)
    fronts.add_mesh(to, out.shape[1], origin, source, places.size, at, first_row, end_row)


@kernel
def _eliminate(
    panel: Floats, shares: Floats, inverse: Floats, mesh: Floats, pivots: int, size: int
) -> None:
    fronts.eliminate(
        start_of(panel), start_of(shares), start_of(inverse), start_of(mesh), pivots, size
    )


@kernel
def _substitute(shares: Floats, values: Floats, pivots: int, is_forward: bool) -> None:
    size, width = values.shape
    if is_forward:
        fronts.pass_loads(start_of(shares), shares.shape[1], start_of(values), width, pivots, size)
    else:
        fronts.find_voltages(
            start_of(shares), shares.shape[1], start_of(values), width, pivots, size
        )
