"""Circuits on the small dense network that is left between the terminals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from conservai_geo.connectivity.solver.dense import Front, mirror, new_fronts
from conservai_geo.connectivity.solver.factor import Scratch
from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.resources import core_count

# A resistance this far below the voltages it is the difference of has too few digits left.
_LEAST_SHARE = 1e-6


class Terminals:
    """Solves cases on a symmetric matrix of conductances, which has a zero diagonal."""

    def __init__(self, between: Floats) -> None:
        self.between = between
        self.count = len(between)
        self._factors: dict[bytes, Floats | None] = {}

    @cached_property
    def island(self) -> Indices:
        """Label the terminals so that those joined by any path share a label."""
        # With all other nodes eliminated, terminals are nearly always joined directly.
        labels = np.full(self.count, -1)
        for start in range(self.count):
            reached = np.array([start] if labels[start] < 0 else [], np.int64)
            while reached.size:
                labels[reached] = start
                others = np.flatnonzero(labels < 0)
                reached = others[self.between[np.ix_(reached, others)].any(axis=0)]
        return labels

    @cached_property
    def green(self) -> Floats:
        """The voltages for one ampere at each terminal, with each island earthed at one place."""
        from scipy.linalg.lapack import dpotri

        if not self.count:
            return self.between
        scratch = Scratch()
        front = _factorise(self.between, self.count, scratch)
        # Any resistor to earth will do for an island's last node: its voltage cancels in each use.
        typical = np.median(front.inverse[front.inverse > 0]) if front.inverse.any() else 1.0
        root = np.where(front.inverse > 0, front.inverse, typical) ** -0.5
        # The panel is spent, and its memory comes cheaper than fresh pages.
        factor = scratch.array("large panel", self.count, self.count)
        np.multiply(front.shares[: self.count, : self.count], -root[:, None], out=factor)
        np.fill_diagonal(factor, root)
        threads = min([core_count(), *(pool["num_threads"] for pool in self._blas.info())])
        with self._blas.limit(limits=threads):
            green = np.ascontiguousarray(dpotri(factor.T, lower=True, overwrite_c=True)[0].T)
        mirror(green, self.count)
        return green

    @cached_property
    def _blas(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    def resistances(self, nodes: Indices) -> Floats:
        """Return the resistance between every two terminals: infinite with no path between them.

        It is NaN where extreme contrast leaves too few digits, and `pair` has to be asked.
        """
        green = self.green[np.ix_(nodes, nodes)]
        both = green.diagonal()[:, None] + green.diagonal()
        resistances = both - 2 * green
        resistances[resistances < _LEAST_SHARE * both] = np.nan
        resistances[nodes[:, None] == nodes] = 0.0
        resistances[self.island[nodes][:, None] != self.island[nodes]] = np.inf
        return resistances

    def pair(self, ground: Indices, source: Indices) -> Floats | None:
        """Return the voltages for one ampere between two shorted sets, if a path joins them."""
        if not np.isin(self.island[source], self.island[ground]).any():
            return None
        green = self.green
        if ground.size == source.size == 1:
            voltages = self._pair_of_points(green, ground[0], source[0])
        else:
            # Each pair is too small for BLAS threads to repay their waking.
            with self._blas.limit(limits=1):
                voltages = self._pair_by_charges(green, ground, source)
        return self.solve([source], np.ones(1), ground) if voltages is None else voltages

    def solve(self, groups: Sequence[Indices], loads: Floats, ground: Indices) -> Floats:
        """Return the voltages for a load on each shorted group. With no path to ground, NaN."""
        label = np.arange(self.count)
        for group in groups:
            label[group] = group[:1]
        label[ground] = self.count
        names, node = np.unique(np.append(label, self.count), return_inverse=True)
        free, order = names.size - 1, np.argsort(node[:-1], kind="stable")
        starts = np.searchsorted(node[order], np.arange(names.size))
        links = np.zeros((names.size,) * 2)
        if free and ground.size:
            rows = np.add.reduceat(self.between[order[: starts[-1]]], starts[:-1], axis=0)
            links[:free] = np.add.reduceat(rows[:, order], starts, axis=1)

        front = _factorise(links, free, Scratch())
        values = front.new_values(2)
        for group, amperes in zip(groups, loads, strict=True):
            values[node[group[:1]], 0] += amperes
        front.pass_loads(values)
        values[free, :2] = 0.0, 1.0
        front.find_voltages(values)
        return np.where(values[:, 1] > 0.5, values[:, 0], np.nan)[node[:-1]]

    def _pair_of_points(self, green: Floats, ground: int, source: int) -> Floats | None:
        voltages = green[source] - green[ground]
        voltages = np.where(self.island == self.island[ground], voltages - voltages[ground], np.nan)
        scale = green[ground, ground] + green[source, source]
        return voltages if voltages[source] >= _LEAST_SHARE * scale else None

    def _pair_by_charges(self, green: Floats, ground: Indices, source: Indices) -> Floats | None:
        """Find the currents into both sets that hold each at one voltage: a small system.

        Every island adds one unknown, its level, and one condition, that its currents sum to 0.
        """
        large, small = (ground, source) if ground.size >= source.size else (source, ground)
        both = np.concatenate([large, small])
        targets = np.isin(both, source).astype(float)
        islands = np.unique(self.island[both])
        member = (self.island[:, None] == islands).astype(float)
        least, scale = green.diagonal()[both].min(), green.diagonal()[both].max()
        if least < _LEAST_SHARE * scale:
            return None
        right = np.column_stack([targets, member[both]])
        if (solved := self._charges(large, small, right)) is None:
            return None
        sums = member[both].T @ solved
        levels = np.linalg.solve(sums[:, 1:], sums[:, 0])
        charges = solved[:, 0] - solved[:, 1:] @ levels
        amperes = charges @ targets
        if not _LEAST_SHARE < amperes * scale < 1 / _LEAST_SHARE:
            return None
        voltages = np.where(member.any(axis=1), member @ levels, np.nan)
        everywhere = np.zeros(self.count)
        everywhere[both] = charges
        for run in _runs(both):
            voltages += everywhere[run] @ green[run]
        voltages[both] = targets
        return voltages / amperes

    def _charges(self, large: Indices, small: Indices, voltages: Floats) -> Floats | None:
        """Solve with Green's matrix on two sets. The larger set's factor serves all its pairs."""
        from scipy.linalg.lapack import dposv, dpotrf, dtrtrs

        if (key := large.tobytes()) not in self._factors:
            factor, failed = dpotrf(self._block(large, large).T, lower=True)
            self._factors[key] = None if failed else factor
        if (factor := self._factors[key]) is None:
            return None
        across = dtrtrs(factor, self._block(small, large).T, lower=True)[0]
        near = dtrtrs(factor, voltages[: large.size], lower=True)[0]
        rest = self._block(small, small) - across.T @ across
        _, far, failed = dposv(rest.T, voltages[large.size :] - across.T @ near, lower=True)
        near = dtrtrs(factor, near - across @ far, lower=True, trans=1)[0]
        return None if failed else np.vstack([near, far])

    def _block(self, rows: Indices, columns: Indices) -> Floats:
        return np.hstack([self.green[rows, run] for run in _runs(columns)])


def _runs(terminals: Indices) -> list[slice]:
    """Return the few runs that a set's terminals are numbered in, which need no gathering."""
    starts = [0, *(np.flatnonzero(terminals[1:] != terminals[:-1] + 1) + 1), terminals.size]
    return [slice(terminals[start], terminals[end - 1] + 1) for start, end in pairwise(starts)]


def _factorise(links: Floats, pivots: int, scratch: Scratch) -> Front:
    (front,) = new_fronts([(pivots, len(links))])
    front.eliminate_links(links, scratch)
    return front
