"""One tile of a large raster, reduced to the nodes that it shares with the rest.

Neighbouring tiles share a line of cells, and each link belongs to exactly one tile.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.solver.factor import Factor, Scratch
from conservai_geo.connectivity.solver.inversion import ground_resistances
from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.connectivity.solver.neighbourhood import EARTH, SLOTS, list_links
from conservai_geo.connectivity.solver.plan import Plan, make_plan

Box = tuple[slice, slice]


@dataclass(frozen=True)
class Injection:
    """Per cell, the current put in and the conductance to earth."""

    sources: Floats
    leaks: Floats


@dataclass(frozen=True)
class SolvedTile:
    """A tile's voltages: cell (r, c) of `box` has ``values[nodes[r, c]]``, one for each case."""

    box: Box
    links: Floats
    nodes: Indices
    values: Floats
    scratch: Scratch


@dataclass(frozen=True)
class _Factorised:
    """A tile's factor, and a view of the links that it `left` between the kept nodes."""

    box: Box
    links: Floats
    factor: Factor
    nodes: Indices
    left: Floats


class TileScratch(Scratch):
    """One thread's working memory for one circuit. It remembers the factor that it holds."""

    last: _Factorised | None = None


class Tile:
    """A box of cells. `kept` names the nodes that outlive it: its rim, and the `lasting` ones."""

    def __init__(
        self, landscape: Landscape, box: Box, lasting: Indices, injection: Injection | None
    ) -> None:
        self._landscape, self.box, self._injection = landscape, box, injection
        self._stored: tuple[Factor, Indices] | None = None
        self._own_plan: tuple[Plan, Indices] | None = None
        nodes = self._nodes()
        rim = nodes[_rim(nodes.shape)]
        self._is_plain = not landscape.members.size or np.array_equal(nodes, self._cells())
        # Kept nodes are few, so look for them by position unless regions hide them.
        inner = nodes[1:-1, 1:-1]
        if self._is_plain:
            row, column = np.divmod(lasting, landscape.shape[1])
            rows, columns = box
            within = (rows.start < row) & (row < rows.stop - 1)
            inside = lasting[within & (columns.start < column) & (column < columns.stop - 1)]
            self.kept = np.concatenate([rim, inside])
        else:
            self.kept = np.union1d(rim, inner[np.isin(inner, lasting)])
        self._inner_kept = self.kept.size - rim.size
        if injection is not None:
            self.kept = np.append(self.kept, landscape.earth)
        self.is_empty = not landscape.conductance[box].any()

    def reduce(self, scratch: TileScratch, *, store: bool) -> tuple[Floats, Floats | None]:
        """Return views of the links left between the kept nodes, and of the loads on them."""
        done = self._factorise(scratch, lasting=store)
        if store:
            self._stored = done.factor, done.nodes
        if self._injection is None:
            return done.left, None
        return done.left, self._loaded(done.factor, done.nodes, 8, scratch)[-self.kept.size :]

    def solve(self, kept_voltages: Floats, scratch: TileScratch) -> SolvedTile:
        """Find every cell's voltages from those of the kept nodes."""
        links, factor, nodes = self._factor(scratch)
        values = self._loaded(factor, nodes, kept_voltages.shape[1], scratch)
        values[-self.kept.size :] = kept_voltages
        factor.find_voltages(values, scratch)
        return SolvedTile(self.box, links, nodes, values, scratch)

    def ground_resistances(self, block: Floats, kept: Indices, scratch: TileScratch) -> Floats:
        """Find every cell's resistance to ground from Green's matrix on the ungrounded `kept`."""
        _, factor, nodes = self._factor(scratch)
        return ground_resistances(factor, block, kept, scratch)[nodes]

    def _factor(self, scratch: TileScratch) -> tuple[Floats, Factor, Indices]:
        if self._stored is not None:
            return self._links(), *self._stored
        done = self._factorise(scratch)
        return done.links, done.factor, done.nodes

    def _factorise(self, scratch: TileScratch, *, lasting: bool = False) -> _Factorised:
        """Factorise, unless the last tile was this one or, as on uniform ground, just like it."""
        last = scratch.last
        if last is not None and last.box == self.box:
            return last
        links, (plan, nodes) = self._links(), self._plan()
        if last is not None and last.factor.plan is plan and np.array_equal(last.links, links):
            scratch.last = replace(last, box=self.box)
        else:
            factor = Factor(plan, scratch, lasting=lasting)
            left = factor.eliminate(links.ravel(), scratch)
            scratch.last = _Factorised(self.box, links, factor, nodes, left)
        return scratch.last

    def _cells(self) -> Indices:
        rows, columns = (np.arange(side.start, side.stop) for side in self.box)
        return rows[:, None] * self._landscape.shape[1] + columns

    def _nodes(self) -> Indices:
        return self._landscape.node_of(self._cells())

    def _plan(self) -> tuple[Plan, Indices]:
        has_earth = self._injection is not None
        if self._is_plain and not self._inner_kept:
            return _plain_plan(self._landscape.conductance[self.box].shape, has_earth)
        if self._own_plan is not None:
            return self._own_plan
        names, nodes = np.unique(self._nodes(), return_inverse=True)
        plan = _plan(nodes, np.searchsorted(names, self.kept), has_earth)
        # Tiles with terminals are few. Regions may be everywhere, and their plans would add up.
        if self._is_plain:
            self._own_plan = plan
        return plan

    def _owned(self, layer: Floats) -> Floats:
        """Return this tile's part of a layer, with 0 on the lines that belong to the next tiles."""
        part = layer[self.box].copy()
        if self.box[0].stop < layer.shape[0]:
            part[-1] = 0.0
        if self.box[1].stop < layer.shape[1]:
            part[:, -1] = 0.0
        return part

    def _links(self) -> Floats:
        height, width = self._landscape.shape
        links = self._landscape.neighbourhood.links(self._landscape.conductance[self.box])
        if self.box[0].stop < height:
            links[-1] = 0.0
        if self.box[1].stop < width:
            links[:, 1, -1] = 0.0
        if self._injection is not None:
            links[:, EARTH] = self._owned(self._injection.leaks)
        return links

    def _loaded(self, factor: Factor, nodes: Indices, width: int, scratch: Scratch) -> Floats:
        values = scratch.array("values", int(factor.plan.first_pivot[-1]), width)
        values[:] = 0.0
        if self._injection is not None:
            sources = self._owned(self._injection.sources)
            values[:, 0] = np.bincount(nodes.ravel(), sources.ravel(), len(values))
            factor.pass_loads(values, scratch)
        return values


@lru_cache(maxsize=16)
def _rim(shape: tuple[int, ...]) -> tuple[Indices, ...]:
    """Return the outermost cells side by side, so that each side is one run."""
    height, width = shape
    cells = np.arange(height * width).reshape(shape)
    sides = np.concatenate([cells[0], cells[-1], cells[1:-1, 0], cells[1:-1, -1]])
    return np.divmod(sides[np.sort(np.unique(sides, return_index=True)[1])], width)


@lru_cache(maxsize=16)
def _plain_plan(shape: tuple[int, int], has_earth: bool) -> tuple[Plan, Indices]:
    nodes = np.arange(shape[0] * shape[1]).reshape(shape)
    rim = nodes[_rim(shape)]
    return _plan(nodes, np.append(rim, nodes.size) if has_earth else rim, has_earth)


def _plan(nodes: Indices, kept: Indices, has_earth: bool) -> tuple[Plan, Indices]:
    heads, tails, weights = list_links(nodes, nodes.shape[1])
    if has_earth:
        row, column = np.indices(nodes.shape).reshape(2, -1)
        heads = np.append(heads, nodes)
        tails = np.append(tails, np.full(nodes.size, kept[-1]))
        weights = np.append(weights, (row * SLOTS + EARTH) * nodes.shape[1] + column)
    plan, rank = make_plan(nodes[1:-1, 1:-1], kept, heads, tails, weights)
    return plan, rank[nodes]
