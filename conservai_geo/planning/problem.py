"""The choice of units as a program for HiGHS.

With x the units' 0 or 1, minimise::

    constant + price·x + Σ weight · max(0, need − amounts·x) + Σ penalty · |x[a] − x[b]|

within the budget. Amounts are shares of each feature's target. Without a budget, the price includes
the cost, and every need must be met.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Labels = NDArray[np.intp]

#: A budget or a target that is missed by less than this share is met.
TOLERANCE = 1e-9
_FAINT = 1e-8


@dataclass(frozen=True, eq=False)
class Problem:
    """`amounts` is (unit, feature), `pairs` is (2, edge), and costs are shares of the budget."""

    amounts: Floats
    need: Floats
    weights: Floats
    cost: Floats
    budget: float | None
    price: Floats
    pairs: Labels
    penalty: Floats
    constant: float = 0.0

    def __len__(self) -> int:
        return len(self.cost)

    def objective(self, x: NDArray[Any]) -> float:
        x = x.astype(float)
        shortfall = 0 if self.budget is None else self.weights @ self.lacking(x)
        boundary = self.penalty @ abs(x[self.pairs[0]] - x[self.pairs[1]])
        return float(self.constant + self.price @ x + shortfall + boundary)

    def lacking(self, x: NDArray[Any]) -> Floats:
        return (self.need - x @ self.amounts).clip(0)

    def allows(self, x: Flags) -> bool:
        if self.budget is None:
            return bool(self.lacking(x).max() <= TOLERANCE)
        return bool(self.cost @ x <= self.budget + TOLERANCE)

    def boundary_change(self, x: Flags) -> Floats:
        """Return what turning each unit over, on its own, would add to the penalty on edges."""
        signed = np.where(x[self.pairs[0]] == x[self.pairs[1]], self.penalty, -self.penalty)
        return np.bincount(self.pairs.ravel(), np.tile(signed, 2), len(self)).astype(float)

    def merged(self, groups: Labels) -> Problem:
        """Return the problem in which each group of units is chosen as one."""
        count = groups.max() + 1
        members = sparse.csr_array((np.ones(len(self)), (groups, np.arange(len(self)))))
        ends = np.sort(groups[self.pairs], axis=0)
        between = ends[0] != ends[1]
        edges = sparse.coo_array((self.penalty[between], tuple(ends[:, between])), (count, count))
        edges.sum_duplicates()
        return replace(
            self,
            amounts=members @ self.amounts,
            cost=members @ self.cost,
            price=members @ self.price,
            pairs=np.array([edges.row, edges.col], np.intp),
            penalty=edges.data,
        )

    def among(self, free: Flags, x: Flags) -> Problem:
        """Return the problem of the free units, with the others fixed as in `x`."""
        fixed, (a, b) = x & ~free, self.pairs
        inner, spent = free[a] & free[b], float(self.cost @ fixed)
        # Beside a fixed unit, an edge is paid either when the free one is chosen or when it is not.
        signed = np.tile(self.penalty * ~inner, 2) * np.where(fixed[np.r_[b, a]], -1, 1)
        price = self.price + np.bincount(np.r_[a, b], signed, len(self))
        return replace(
            self,
            amounts=self.amounts[free],
            need=self.lacking(fixed),
            cost=self.cost[free],
            budget=None if self.budget is None else max(0.0, self.budget - spent),
            price=price[free],
            pairs=(np.cumsum(free) - 1)[self.pairs[:, inner]],
            penalty=self.penalty[inner],
            constant=self.constant + self.price @ fixed + self.penalty @ (fixed[a] != fixed[b]),
        )

    def as_program(self) -> tuple[Floats, sparse.csr_array, Floats, Floats]:
        """Return c, A, b and u of: minimise c·v, with A v ≤ b and 0 ≤ v ≤ u, less the constant.

        v holds the units, each feature's shortfall, and max(0, x[a] − x[b]) for each edge. The rows
        are the features, the budget and the edges.
        """
        features, edges = len(self.need), len(self.penalty)
        step = sparse.csr_array(
            (np.repeat([1.0, -1.0], edges), (np.tile(np.arange(edges), 2), self.pairs.ravel())),
            (edges, len(self)),
        )
        # HiGHS drops faint amounts, and a target that takes all of them would be out of its reach.
        # Counting them as held already can only lower the optimum, so bounds stay true.
        amounts = np.where(self.amounts < _FAINT, 0, self.amounts)
        need = self.need - (self.amounts - amounts).sum(axis=0)
        rows = sparse.block_array(
            [
                [sparse.csr_array(-amounts.T), -sparse.eye_array(features), None],
                [sparse.csr_array(self.cost[None]), None, None],
                [step, None, -sparse.eye_array(edges)],
            ],
            format="csr",
        )
        strict = self.budget is None
        limit = self.cost.sum() + 1 if self.budget is None else self.budget
        return (
            # |d| = 2 max(0, d) − d, which takes one row for an edge and not two.
            np.r_[self.price - self.penalty @ step, self.weights, 2 * self.penalty],
            rows,
            np.r_[-need, limit, np.zeros(edges)],
            np.r_[np.ones(len(self)), np.full(features, 0 if strict else np.inf), np.ones(edges)],
        )


def components(pairs: Labels, kinds: NDArray[Any]) -> Labels:
    """Number the connected groups of units of one kind."""
    alike = pairs[:, kinds[pairs[0]] == kinds[pairs[1]]]
    graph = sparse.csr_array((np.ones(alike.shape[1]), tuple(alike)), (len(kinds), len(kinds)))
    return connected_components(graph, directed=False)[1].astype(np.intp)
