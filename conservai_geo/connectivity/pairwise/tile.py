"""One tile of a large raster, reduced to the nodes that it shares with the rest.

Neighbouring tiles share a line of cells, and each link belongs to exactly one tile. A tile holds
all that is needed to solve it, so that it can be sent to another machine.

Besides its cells, a tile may have poles: nodes that any cell can be linked to. Advanced mode has
one, earth. A wired circuit has two, and shorts a focal region by tying its cells to one of them
with links too strong to matter. That changes only numbers, so one plan serves every pair.
"""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace
from functools import lru_cache

import numpy as np

from conservai_geo.cache import cache_key
from conservai_geo.connectivity.pairwise.focal import Wiring
from conservai_geo.connectivity.pairwise.focal_cells import PieceCells
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.solver.factor import Factor, Scratch
from conservai_geo.connectivity.solver.inversion import ground_resistances
from conservai_geo.connectivity.solver.lanes import LANES, Floats, Indices, padded
from conservai_geo.connectivity.solver.neighbourhood import GROUNDED, SLOTS, list_links
from conservai_geo.connectivity.solver.plan import Plan, make_plan

Box = tuple[slice, slice]


@dataclass(frozen=True)
class Injection:
    """Per cell, the current put in and the conductance to earth."""

    sources: Floats
    leaks: Floats


@dataclass(frozen=True)
class SolvedTile:
    """A tile's voltages: cell (r, c) has ``values[nodes[r, c]]``, one for each case."""

    links: Floats
    nodes: Indices
    values: Floats
    scratch: Scratch


@dataclass(frozen=True)
class Factorised:
    """A tile's factor, and a view of the links that it `left` between the kept nodes."""

    links: Floats
    to_poles: Floats
    factor: Factor
    nodes: Indices
    left: Floats


class TileScratch(Scratch):
    """One thread's working memory for one circuit. It remembers the factor that it holds."""

    last: Factorised | None = None


class Tile:
    """A box of cells. `kept` names the nodes that outlive it: rim, `lasting` nodes and poles."""

    def __init__(
        self,
        landscape: Landscape,
        box: Box,
        lasting: Indices,
        focal: PieceCells,
        injection: Injection | None,
        is_wired: bool,
    ) -> None:
        self.box, self.conductance = box, landscape.conductance[box]
        self.is_empty = not self.conductance.any()
        self.focal = focal.within(box, landscape.shape[1])
        self._neighbourhood = landscape.neighbourhood
        self._has_next = box[0].stop < landscape.shape[0], box[1].stop < landscape.shape[1]
        self._injection = injection and Injection(injection.sources[box], injection.leaks[box])
        self._poles = 1 if injection else 2 if is_wired and self.focal.cells.size else 0
        self._stored: dict[Wiring, tuple[Factor, Indices]] = {}
        kept, self._kept_here, self._nodes = _kept_nodes(landscape, box, lasting)
        self.kept = np.append(kept, landscape.earth + np.arange(self._poles))

    def key(self) -> str:
        """Hash all that the links left between the kept nodes depend on, but for the wiring."""
        layout = self._has_next, self._poles, astuple(self._neighbourhood)
        arrays = self.conductance, self._nodes, self._kept_here, self.focal.cells, self.focal.pieces
        return cache_key(layout, *arrays)

    def reduce(
        self, wiring: Wiring, scratch: TileScratch, *, store: bool
    ) -> tuple[Floats, Floats | None]:
        """Return views of the links left between the kept nodes, and of the loads on them."""
        done = self._factorise(wiring, scratch, lasting=store)
        if store:
            self._stored[wiring] = done.factor, done.nodes
        if self._injection is None:
            return done.left, None
        return done.left, self.loaded(done.factor, done.nodes, LANES, scratch)[-self.kept.size :]

    def factor(self, wiring: Wiring, scratch: TileScratch) -> tuple[Floats, Factor, Indices]:
        """Return the links, their factor, and each cell's place in it."""
        if wiring in self._stored:
            return self._links(wiring)[0], *self._stored[wiring]
        done = self._factorise(wiring, scratch)
        return done.links, done.factor, done.nodes

    def loaded(self, factor: Factor, nodes: Indices, width: int, scratch: Scratch) -> Floats:
        """Return (node, case) values that are ready for substitution, but for the kept nodes'."""
        values = scratch.array("values", int(factor.plan.first_pivot[-1]), width)
        values[:] = 0.0
        if self._injection is not None:
            sources = self._owned(self._injection.sources)
            values[:, 0] = np.bincount(nodes.ravel(), sources.ravel(), len(values))
            factor.pass_loads(values, scratch)
        return values

    def _factorise(
        self, wiring: Wiring, scratch: TileScratch, *, lasting: bool = False
    ) -> Factorised:
        """Factorise, unless the last tile was this one or, as on uniform ground, just like it."""
        (links, to_poles), last = self._links(wiring), scratch.last
        shared = None if self._nodes is None else self._nodes.tobytes()
        plan, nodes = _plan(self.conductance.shape, shared, self._kept_here.tobytes(), self._poles)
        if (
            last is not None
            and last.factor.plan is plan
            and np.array_equal(last.to_poles, to_poles)
            and np.array_equal(last.links, links)
        ):
            return last
        factor = Factor(plan, scratch, lasting=lasting)
        flat = np.append(links, to_poles) if self._poles else links.ravel()
        scratch.last = Factorised(links, to_poles, factor, nodes, factor.eliminate(flat, scratch))
        return scratch.last

    def _owned(self, layer: Floats) -> Floats:
        """Return a layer of this tile, with 0 on the lines that belong to the next tiles."""
        part = layer.copy()
        if self._has_next[0]:
            part[-1] = 0.0
        if self._has_next[1]:
            part[:, -1] = 0.0
        return part

    def _links(self, wiring: Wiring) -> tuple[Floats, Floats]:
        """Return the links between cells, and each cell's link to each pole."""
        links = self._neighbourhood.links(self.conductance)
        if self._has_next[0]:
            links[-1] = 0.0
        if self._has_next[1]:
            links[:, 1, -1] = 0.0
        if self._injection is not None:
            return links, self._owned(self._injection.leaks)
        to_poles = np.zeros((self._poles, *self.conductance.shape))
        for ties, pieces in zip(to_poles, wiring, strict=False):
            if (cells := self.focal.cells[np.isin(self.focal.pieces, pieces)]).size:
                ties.ravel()[cells] = GROUNDED
                # Links within a shorted region carry nothing, and would only breed underflows.
                links[self._neighbourhood.links(ties) > 0] = 0.0
        return links, to_poles


class OpenTile:
    """A factorised tile, with the voltages of some `cases` on the nodes of its ring.

    `source` gives the ring's places among the kept nodes, and `green` is Green's matrix on the
    ring's first nodes, if the circuit is being inverted.
    """

    def __init__(
        self,
        tile: Tile,
        wiring: Wiring,
        source: Indices,
        ring: OnRing,
        scratch: TileScratch,
    ) -> None:
        self.tile, self.cases = tile, ring.cases
        self._source, self._ring, self._scratch = source, ring, scratch
        self._links, self._factor, self._nodes = tile.factor(wiring, scratch)

    def solve(self, columns: slice) -> SolvedTile:
        """Find every cell's voltages in some of the cases. They last until the next call."""
        voltages = self._ring.voltages[:, columns]
        count = voltages.shape[1]
        values = self.tile.loaded(self._factor, self._nodes, padded(count), self._scratch)
        kept = values[-self.tile.kept.size :]
        kept[:] = 0.0
        kept[self._source, :count] = voltages
        self._factor.find_voltages(values, self._scratch)
        return SolvedTile(self._links, self._nodes, values, self._scratch)

    def ground_resistances(self) -> Floats:
        """Find every cell's resistance to the circuit's terminals, when all are grounded."""
        green = self._ring.green
        assert green is not None
        ungrounded = self._source[: len(green)]
        return ground_resistances(self._factor, green, ungrounded, self._scratch)[self._nodes]


@dataclass(frozen=True)
class OnRing:
    """What is known on a ring: (node, case) voltages of these `cases`, and any Green's matrix."""

    cases: Indices
    voltages: Floats
    green: Floats | None = None

    def beside(self, other: OnRing | None) -> OnRing:
        """Return the cases of both."""
        if other is None:
            return self
        cases = np.append(other.cases, self.cases)
        return replace(self, cases=cases, voltages=np.hstack([other.voltages, self.voltages]))


def _kept_nodes(
    landscape: Landscape, box: Box, lasting: Indices
) -> tuple[Indices, Indices, Indices | None]:
    """Return the kept nodes by name and by number, and each cell's number if any share a node."""
    (rows, columns), width = box, landscape.shape[1]
    shape = rows.stop - rows.start, columns.stop - columns.start
    if landscape.members.size:
        cells = np.arange(rows.start, rows.stop)[:, None] * width + np.arange(shape[1])
        nodes = landscape.node_of(cells + columns.start)
        if not np.array_equal(nodes, cells + columns.start):
            names, numbers = np.unique(nodes, return_inverse=True)
            kept = np.union1d(numbers.ravel()[_rim(shape)], np.flatnonzero(np.isin(names, lasting)))
            return names[kept], kept, numbers.astype(np.int32)
    row, column = np.divmod(lasting, width)
    row, column = row - rows.start, column - columns.start
    is_inside = (row > 0) & (row < shape[0] - 1) & (column > 0) & (column < shape[1] - 1)
    kept = np.append(_rim(shape), row[is_inside] * shape[1] + column[is_inside])
    row, column = np.divmod(kept, shape[1])
    return (row + rows.start) * width + column + columns.start, kept, None


@lru_cache(maxsize=16)
def _rim(shape: tuple[int, int]) -> Indices:
    """Return the outermost cells side by side, so that each side is one run."""
    cells = np.arange(shape[0] * shape[1]).reshape(shape)
    sides = np.concatenate([cells[0], cells[-1], cells[1:-1, 0], cells[1:-1, -1]])
    return sides[np.sort(np.unique(sides, return_index=True)[1])]


@lru_cache(maxsize=64)
def _plan(
    shape: tuple[int, int], shared: bytes | None, kept: bytes, poles: int
) -> tuple[Plan, Indices]:
    """Plan a tile, and place its cells. Arrays come as bytes, so that the answer is remembered."""
    cells = np.arange(shape[0] * shape[1])
    nodes = cells if shared is None else np.frombuffer(shared, np.int32).astype(np.int64)
    nodes, pole_nodes = nodes.reshape(shape), nodes.max() + 1 + np.arange(poles)
    heads, tails, weights = list_links(nodes, shape[1])
    plan, rank = make_plan(
        nodes[1:-1, 1:-1],
        np.append(np.frombuffer(kept, np.int64), pole_nodes),
        np.append(heads, np.tile(nodes.ravel(), poles)),
        np.append(tails, np.repeat(pole_nodes, cells.size)),
        np.append(weights, SLOTS * cells.size + np.arange(poles * cells.size)),
    )
    return plan, rank[nodes]
