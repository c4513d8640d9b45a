"""A network given as a list of edges.

It has no geometry to dissect, so SuperLU orders and factorises it. It is reduced to its terminals
just as a raster is, and the same modes then apply.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.errors import InputError

_CASES_AT_ONCE = 64


class Network:
    """Nodes counted from 0, and the conductances of their edges. Parallel edges add up."""

    def __init__(self, size: int, heads: Indices, tails: Indices, conductances: Floats) -> None:
        real = (heads != tails) & (conductances > 0)
        ends = np.minimum(heads, tails)[real], np.maximum(heads, tails)[real]
        upper = sparse.csr_array((conductances[real], ends), shape=(size, size))
        upper.sum_duplicates()
        edges = upper.tocoo()
        self.size, self.conductances = size, edges.data
        self.heads, self.tails = edges.row, edges.col
        self.links = upper + upper.T
        self.component: Indices = connected_components(self.links, directed=False)[1]

    def branch_currents(self, voltages: Floats) -> Floats:
        return self.conductances * abs(voltages[self.heads] - voltages[self.tails])

    def node_currents(self, branch_currents: Floats, outside: Floats) -> Floats:
        """Return each node's inflow, given the magnitudes that enter or leave it from outside."""
        ends = (np.bincount(end, branch_currents, self.size) for end in (self.heads, self.tails))
        return sum(ends, outside) / 2


class Reduced:
    """A network whose `terminals` have given voltages, and whose nodes may leak to earth."""

    def __init__(self, network: Network, terminals: Indices, leaks: Floats | None = None) -> None:
        leaks = np.zeros(network.size) if leaks is None else leaks
        anchors = network.component[np.union1d(terminals, np.flatnonzero(leaks))]
        self.is_anchored = np.isin(network.component, anchors)
        self._network, self._terminals = network, terminals
        self._free = free = np.setdiff1d(np.flatnonzero(self.is_anchored), terminals)
        rows = network.links[free]
        self._to_terminals = rows[:, terminals].tocsc()
        laplacian = sparse.diags_array(rows.sum(axis=1) + leaks[free]) - rows[:, free]
        self._solve = np.asarray
        if free.size:
            try:
                self._solve = splu(
                    laplacian.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}
                ).solve
            except RuntimeError as error:
                raise InputError(
                    "The network cannot be solved: its weakest edges or grounds vanish in rounding "
                    "beside its strongest. Remove those that mark barriers, or narrow the range."
                ) from error

    def between(self) -> Floats:
        """Return the conductances left between the terminals once the other nodes are gone."""
        between = self._network.links[self._terminals][:, self._terminals].toarray()
        for start in range(0, self._terminals.size, _CASES_AT_ONCE):
            part = slice(start, start + _CASES_AT_ONCE)
            between[:, part] += self._to_terminals.T @ self._solve(
                self._to_terminals[:, part].toarray()
            )
        np.fill_diagonal(between, 0.0)
        return (between + between.T) / 2

    def voltages(self, at_terminals: Floats, sources: Floats | None = None) -> Floats:
        loads = self._to_terminals @ at_terminals + (0 if sources is None else sources[self._free])
        voltages = np.zeros(self._network.size)
        voltages[self._terminals], voltages[self._free] = at_terminals, self._solve(loads)
        return voltages
