"""How a raster is cut into tiles, how they are joined again, and which nodes go at each joining."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from conservai_geo.connectivity.pairwise.focal import Wiring
from conservai_geo.connectivity.pairwise.focal_cells import PieceCells
from conservai_geo.connectivity.pairwise.landscape import Landscape, distinct
from conservai_geo.connectivity.pairwise.sizes import TILE
from conservai_geo.connectivity.pairwise.tile import Box, Injection, Tile
from conservai_geo.connectivity.solver.dense import mirror
from conservai_geo.connectivity.solver.lanes import Floats, Indices


def _no_nodes() -> Indices:
    return np.empty(0, np.int64)


@dataclass(eq=False)
class Branch:
    """A tile, or the joining of branches. It spans the tiles from `first` up to `end`."""

    first: int
    end: int
    box: Box
    children: list[Branch]
    pieces: frozenset[int]  # of focal regions, that have a cell here
    tile: Tile | None = None
    pivots: range = range(0)
    ring: Indices = field(default_factory=_no_nodes)
    source: Indices = field(default_factory=_no_nodes)  # of a tile's ring among its kept nodes
    places: Indices = field(default_factory=_no_nodes)  # of the ring in the parent's front

    @property
    def tile_count(self) -> int:
        return self.end - self.first

    def joinings(self) -> Iterator[Branch]:
        if self.children:
            yield self
        for child in self.children:
            yield from child.joinings()

    def leaves(self) -> Iterator[Branch]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()

    def split(self, most: float) -> tuple[list[Branch], list[Branch]]:
        """Return this and the joinings of over `most` tiles, and what lies below: largest first."""
        top = [b for b in self.joinings() if b.tile_count > most or b is self]
        lower = [c for branch in top for c in branch.children if c.tile_count <= max(most, 1)]
        for branches in (top, lower):
            branches.sort(key=lambda branch: -branch.tile_count)
        return top, lower

    def own(self, wiring: Wiring) -> Wiring:
        """Return as much of a wiring as makes a difference here, with its poles in a set order."""
        first, second = sorted(self._within(wiring))
        return first, second

    def swaps(self, wiring: Wiring) -> bool:
        """Whether `own` exchanges the poles, which are the last two nodes of the ring."""
        first, second = self._within(wiring)
        return first > second

    def _within(self, wiring: Wiring) -> Wiring:
        is_here = self.pieces.__contains__
        return tuple(filter(is_here, wiring[0])), tuple(filter(is_here, wiring[1]))

    def variants(self, wirings: Sequence[Wiring]) -> list[Wiring]:
        """Return the different things that these wirings come to here."""
        return list(dict.fromkeys(map(self.own, wirings)))


class Tiling:
    """A landscape's tree of tiles, whose root is always a joining.

    The root's ring holds the terminals that are `present`, which are those with data. The terminals
    of a wired circuit are its two poles.
    """

    def __init__(
        self,
        landscape: Landscape,
        terminals: Indices,
        focal: PieceCells,
        injection: Injection | None = None,
    ) -> None:
        lasting = np.union1d(terminals, _wide_regions(landscape))
        is_wired = landscape.earth + 1 in terminals
        tiles: list[Tile] = []
        top = _halve(
            _spans(landscape.shape[0]),
            _spans(landscape.shape[1]),
            tiles,
            lambda box: Tile(landscape, box, lasting, focal, injection, is_wired),
        )
        self.root = top if top.children else Branch(0, 1, top.box, [top], top.pieces)
        self.present = _order_nodes(self.root, tiles, landscape, terminals)
        self._terminal_count = terminals.size

    def network(self, mesh: Floats) -> Floats:
        """Turn the root's mesh into the conductances between all the terminals."""
        count = self.present.size
        mirror(mesh, count)
        links = mesh[:count, :count]
        np.fill_diagonal(links, 0.0)
        if count == self._terminal_count:
            return links
        between = np.zeros((self._terminal_count,) * 2)
        between[np.ix_(self.present, self.present)] = links
        return between


def _order_nodes(
    root: Branch, tiles: list[Tile], landscape: Landscape, terminals: Indices
) -> Indices:
    """Number the kept nodes in order of elimination, and give each branch its own.

    Return which terminals are in the root's ring, as only those with data are.
    """

    def in_ring(tile: Tile) -> Indices:
        is_pole = tile.kept >= landscape.earth
        is_present = is_pole | landscape.is_present(np.where(is_pole, 0, tile.kept))
        return np.flatnonzero(is_present & (not tile.is_empty))

    sources = [in_ring(tile) for tile in tiles]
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


def _halve(
    rows: list[slice], columns: list[slice], tiles: list[Tile], new_tile: Callable[[Box], Tile]
) -> Branch:
    first = len(tiles)
    box = slice(rows[0].start, rows[-1].stop), slice(columns[0].start, columns[-1].stop)
    if len(rows) == len(columns) == 1:
        tiles.append(tile := new_tile(box))
        pieces = frozenset([] if tile.is_empty else np.unique(tile.focal.pieces).tolist())
        return Branch(first, first + 1, box, [], pieces, tile)
    if len(rows) >= len(columns):
        halves = [(part, columns) for part in (rows[: len(rows) // 2], rows[len(rows) // 2 :])]
    else:
        half = len(columns) // 2
        halves = [(rows, part) for part in (columns[:half], columns[half:])]
    children = [_halve(*spans, tiles, new_tile) for spans in halves]
    return Branch(first, len(tiles), box, children, children[0].pieces | children[1].pieces)


def _wide_regions(landscape: Landscape) -> Indices:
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
    nodes = distinct(*(child.ring for child in branch.children))
    branch.ring = nodes[len(branch.pivots) :]
    for child in branch.children:
        child.places = np.searchsorted(nodes, child.ring)
