"""How a raster is cut into tiles, how they are joined again, and which nodes go at each joining."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.tile import Box, Tile
from conservai_geo.connectivity.solver.lanes import Indices

TILE = 128


def _no_nodes() -> Indices:
    return np.empty(0, np.int64)


@dataclass(eq=False)
class Branch:
    """A tile, or the joining of branches. It spans the tiles from `first` up to `end`."""

    first: int
    end: int
    children: list[Branch]
    pivots: range = range(0)
    ring: Indices = field(default_factory=_no_nodes)
    source: Indices = field(default_factory=_no_nodes)  # of a tile's ring among its kept nodes
    places: Indices = field(default_factory=_no_nodes)  # of the ring in the parent's front

    def joinings(self) -> Iterator[Branch]:
        if self.children:
            yield self
        for child in self.children:
            yield from child.joinings()


def tile_count(shape: tuple[int, int]) -> int:
    """Return how many times one pass over a raster advances its progress."""
    return len(_spans(shape[0])) * len(_spans(shape[1]))


def cut(shape: tuple[int, int]) -> tuple[Branch, list[Box]]:
    """Return the root, which is always a joining, and the tiles' boxes."""
    boxes: list[Box] = []
    top = _halve(_spans(shape[0]), _spans(shape[1]), boxes)
    return top if top.children else Branch(0, 1, [top]), boxes


def order_nodes(
    root: Branch, tiles: list[Tile], landscape: Landscape, terminals: Indices
) -> Indices:
    """Number the kept nodes in order of elimination, and give each branch its own.

    Return which terminals are in the root's ring, as only those with data are.
    """
    present = np.append(landscape.conductance.ravel() > 0, True)
    sources = [np.flatnonzero(present[t.kept] & (not t.is_empty)) for t in tiles]
    kept = np.concatenate([t.kept[s] for t, s in zip(tiles, sources, strict=True)])
    names, node = np.unique(kept, return_inverse=True)
    tile = np.repeat(np.arange(len(sources)), [source.size for source in sources])
    first, last = np.full(names.size, len(sources)), np.zeros(names.size, np.int64)
    np.minimum.at(first, node, tile)
    np.maximum.at(last, node, tile)

    rank = np.empty(names.size, np.int64)
    is_terminal = np.isin(names, terminals)
    count = _number(root, np.flatnonzero(~is_terminal), first, last, rank, 0)
    in_circuit = np.flatnonzero(np.isin(terminals, names))
    rank[np.searchsorted(names, terminals[in_circuit])] = np.arange(count, names.size)
    ranks = np.split(rank[node], np.cumsum([source.size for source in sources])[:-1])
    _connect(root, ranks, sources)
    return in_circuit


def _spans(length: int) -> list[slice]:
    cuts = [*range(0, max(length - 1, 1), TILE), length - 1]
    return [slice(start, stop + 1) for start, stop in pairwise(cuts)]


def _halve(rows: list[slice], columns: list[slice], boxes: list[Box]) -> Branch:
    first, children = len(boxes), []
    if len(rows) == len(columns) == 1:
        boxes.append((rows[0], columns[0]))
    elif len(rows) >= len(columns):
        half = len(rows) // 2
        children = [_halve(part, columns, boxes) for part in (rows[:half], rows[half:])]
    else:
        half = len(columns) // 2
        children = [_halve(rows, part, boxes) for part in (columns[:half], columns[half:])]
    return Branch(first, len(boxes), children)


def wide_regions(landscape: Landscape) -> Indices:
    """Return the regions that reach beyond the inside of one tile."""
    (row, column), (lead_row, lead_column) = (
        np.divmod(cells, landscape.shape[1]) for cells in (landscape.members, landscape.leaders)
    )
    apart = (row // TILE != lead_row // TILE) | (column // TILE != lead_column // TILE)
    return np.unique(landscape.leaders[apart | (row % TILE == 0) | (column % TILE == 0)])


def _number(
    branch: Branch, nodes: Indices, first: Indices, last: Indices, rank: Indices, count: int
) -> int:
    """Rank the nodes whose tiles all lie in this branch, the deepest first, counting on."""
    for child in branch.children:
        if child.children:
            inside = (first[nodes] >= child.first) & (last[nodes] < child.end)
            count = _number(child, nodes[inside], first, last, rank, count)
            nodes = nodes[~inside]
    branch.pivots = range(count, count + nodes.size)
    rank[nodes] = np.arange(count, count + nodes.size)
    return branch.pivots.stop


def _connect(branch: Branch, ranks: list[Indices], sources: list[Indices]) -> None:
    if not branch.children:
        order = np.argsort(ranks[branch.first])
        branch.ring, branch.source = ranks[branch.first][order], sources[branch.first][order]
        return
    for child in branch.children:
        _connect(child, ranks, sources)
    nodes = np.unique(np.concatenate([child.ring for child in branch.children]))
    branch.ring = nodes[len(branch.pivots) :]
    for child in branch.children:
        child.places = np.searchsorted(nodes, child.ring)
