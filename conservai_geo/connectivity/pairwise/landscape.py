"""A raster as a resistor network."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood


@dataclass(frozen=True)
class Landscape:
    """Conductances, and the short-circuit regions that make several cells one node.

    A node is named by the flat index of its cell, and a region by that of one of its cells.
    `members` lists the cells of all regions in ascending order, and `leaders` gives their nodes.
    """

    conductance: Floats
    neighbourhood: Neighbourhood = field(default_factory=Neighbourhood)
    members: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    leaders: Indices = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def shape(self) -> tuple[int, int]:
        return self.conductance.shape[0], self.conductance.shape[1]

    @property
    def earth(self) -> int:
        """The node that grounds lead to. It is the first pole, and any second comes next."""
        return self.conductance.size

    @cached_property
    def highest_voltage(self) -> float:
        """The volts for each ampere above which rounding would show in the currents.

        A current is a difference of two voltages, which keep sixteen digits between them.
        """
        return 1e13 / max(float(self.conductance.max()), 1e-290)

    def node_of(self, cells: Indices) -> Indices:
        """Return the node of each cell."""
        if not self.members.size:
            return cells
        at = np.minimum(np.searchsorted(self.members, cells), self.members.size - 1)
        return np.where(self.members[at] == cells, self.leaders[at], cells)

    def is_present(self, nodes: Indices) -> NDArray[np.bool_]:
        """Return whether each node has a cell with data. A region's leader has, if any has."""
        return self.conductance.ravel()[nodes] > 0

    def cells_of(self, nodes: Indices) -> Indices:
        """Return all the cells of the nodes, in ascending order."""
        return distinct(nodes, self.members[np.isin(self.leaders, nodes)])

    def shorted(self, cells: Indices, labels: Indices) -> Landscape:
        """Make the cells of each label one node, together with any regions that they touch."""
        nodes = self.node_of(cells)
        members = distinct(self.members, cells)
        names, index = np.unique(self.node_of(members), return_inverse=True)
        group = join(names.size, np.searchsorted(names, nodes), labels)[index]
        order = np.lexsort((members, ~self.is_present(members), group))
        groups, first = np.unique(group[order], return_index=True)
        leaders = members[order[first]][np.searchsorted(groups, group)]
        # A region with no data at all is no node, and one cell alone needs no entry.
        real = self.is_present(leaders) & (np.bincount(group)[group] > 1)
        return replace(self, members=members[real], leaders=leaders[real])

    def pool(self, values: Floats) -> Floats:
        """Give every cell of a region the sum over that region, in place."""
        if self.members.size:
            flat = values.reshape(-1)
            _, region = np.unique(self.leaders, return_inverse=True)
            flat[self.members] = np.bincount(region, flat[self.members])[region]
        return values


def distinct(*arrays: Indices) -> Indices:
    """Return the values in ascending order. For cells, sorting beats `numpy.unique`'s hashing."""
    values = np.sort(np.concatenate(arrays), kind="stable")
    return values[np.append(True, values[1:] != values[:-1])[: values.size]]


def join(count: int, items: Indices, labels: Indices) -> Indices:
    """Group `count` items, so that items that share a label share a group."""
    _, label = np.unique(labels, return_inverse=True)
    group = np.arange(count)
    while True:
        lowest = np.full(label.max(initial=-1) + 1, count)
        np.minimum.at(lowest, label, group[items])
        if np.array_equal(lowest[label], group[items]):
            return group
        np.minimum.at(group, items, lowest[label])
        group = group[group]
