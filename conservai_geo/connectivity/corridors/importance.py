"""The probability of connectivity, PC, and how much of it rests on each core and link.

PC's numerator sums, over all ordered pairs of cores, their areas times the chance of the best
chain of links between them (Saura and Rubio 2010). The best chains from one core form a tree. So
removing a core or a link changes only the chains in the branch behind it, and only that branch is
searched again.
"""

from __future__ import annotations

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from conservai_geo.connectivity.corridors.terrain import Pair
from conservai_geo.connectivity.solver.lanes import Floats, Indices, kernel, step

#: In dispersal distances. A longer chain has a chance under 1e-18, which no sum of areas shows.
FARTHEST = 60.0


@dataclass(frozen=True)
class Importance:
    """`total` is PC's numerator. The rest are parts of it, for each core or for each link."""

    total: float
    intra: Floats
    flux: Floats
    connector: Floats
    link_lost: Floats
    link_carries: Floats


class _Graph(NamedTuple):
    """Each core's links are the rows from its `first` to the next core's."""

    first: Indices
    other: Indices
    link: Indices
    length: Floats


def chain_lengths(count: int, costs: Mapping[Pair, float], dispersal: float) -> Floats:
    """Return the cost of the best chain between every two cores, in dispersal distances."""
    return _chains(_graph(count, costs, dispersal))[0]


def connected_hectares(hectares: Floats, costs: Mapping[Pair, float], dispersal: float) -> float:
    """Return the equivalent connected area: the root of PC's numerator."""
    return float(
        (hectares @ 0.5 ** chain_lengths(hectares.size, costs, dispersal) @ hectares) ** 0.5
    )


def importance(hectares: Floats, costs: Mapping[Pair, float], dispersal: float) -> Importance:
    graph = _graph(hectares.size, costs, dispersal)
    lengths, parents = _chains(graph)
    reach = hectares * (0.5**lengths @ hectares)
    np.fill_diagonal(lengths, np.inf)
    flux = 2 * hectares * (0.5**lengths @ hectares)
    np.fill_diagonal(lengths, 0)
    lost = _losses(graph, lengths, parents, hectares, len(costs))
    return Importance(float(reach.sum()), hectares**2, flux, *lost)


def _graph(count: int, costs: Mapping[Pair, float], dispersal: float) -> _Graph:
    a, b = np.array(list(costs), np.int64).reshape(-1, 2).T
    start, end = np.concatenate([a, b]), np.concatenate([b, a])
    order = np.argsort(start, kind="stable")
    link = np.tile(np.arange(a.size), 2)[order]
    first = np.searchsorted(start[order], np.arange(count + 1))
    return _Graph(first, end[order], link, np.array([*costs.values()], float)[link] / dispersal)


def _chains(graph: _Graph) -> tuple[Floats, NDArray[np.int32]]:
    rows = graph.length, graph.other.astype(np.int32), graph.first.astype(np.int32)
    matrix = sparse.csr_array(rows, shape=(graph.first.size - 1,) * 2)
    return sparse.csgraph.dijkstra(matrix, return_predecessors=True, limit=FARTHEST)


@kernel
def _losses(
    graph: _Graph, lengths: Floats, parents: NDArray[np.int32], hectares: Floats, links: int
) -> tuple[Floats, Floats, Floats]:
    """Return what others lose without each core, and without each link, and what each carries."""
    connector, lost, carries = np.zeros(hectares.size), np.zeros(links), np.zeros(links)
    for source in range(hectares.size):
        length, parent = lengths[source].copy(), parents[source]
        cores, sizes = _depth_first(length, parent)
        weight = hectares[source] * hectares
        for place in range(1, cores.size):
            core = cores[place]
            branch, link = cores[place : place + sizes[core]], _link(graph, core, parent[core])
            for member in branch:
                carries[link] += weight[member] * 0.5 ** length[member]
            lost[link] += _loss(graph, length, weight, branch, -1, link)
            connector[core] += _loss(graph, length, weight, branch[1:], core, -1)
    return connector, lost, carries


@step
def _depth_first(length: Floats, parent: NDArray[np.int32]) -> tuple[Indices, Indices]:
    """Order a tree's cores so that each is followed by its branch, and give the branches' sizes."""
    nearest_first = np.argsort(length)[: np.isfinite(length).sum()]
    sizes, free = np.ones(length.size, np.int64), np.ones(length.size, np.int64)
    for core in nearest_first[:0:-1]:
        sizes[parent[core]] += sizes[core]
    cores = nearest_first.copy()
    for core in nearest_first[1:]:
        place = free[parent[core]]
        cores[place], free[core] = core, place + 1
        free[parent[core]] += sizes[core]
    return cores, sizes


@step
def _link(graph: _Graph, core: int, other: int) -> int:
    row = graph.first[core]
    while graph.other[row] != other:
        row += 1
    return graph.link[row]


@step
def _loss(
    graph: _Graph, length: Floats, weight: Floats, branch: Indices, no_core: int, no_link: int
) -> float:
    """Return what a branch loses when it is reached without one core or one link."""
    before = length[branch]
    length[branch] = np.inf
    waiting = [(0.0, 0) for _ in range(0)]
    for core in branch:
        for row in range(graph.first[core], graph.first[core + 1]):
            if graph.other[row] != no_core and graph.link[row] != no_link:
                length[core] = min(length[core], length[graph.other[row]] + graph.length[row])
        heapq.heappush(waiting, (length[core], core))
    while waiting:
        so_far, core = heapq.heappop(waiting)
        if so_far > min(length[core], FARTHEST):
            continue
        for row in range(graph.first[core], graph.first[core + 1]):
            other, new = graph.other[row], so_far + graph.length[row]
            if new < min(length[other], FARTHEST):
                length[other] = new
                heapq.heappush(waiting, (new, other))
    loss = 0.0
    for place, core in enumerate(branch):
        loss += weight[core] * max(0.5 ** before[place] - 0.5 ** length[core], 0.0)
        length[core] = before[place]
    return loss
