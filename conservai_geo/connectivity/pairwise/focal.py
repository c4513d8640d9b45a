"""Focal nodes and regions, and the cases of the pairwise, one-to-all and all-to-one modes.

This part knows only terminals, so rasters and networks share it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.pairwise.landscape import distinct, join
from conservai_geo.connectivity.pairwise.terminals import Terminals
from conservai_geo.connectivity.solver.lanes import Floats, Indices

Mode = Literal["pairwise", "one-to-all", "all-to-one"]
MODES: tuple[Mode, ...] = ("pairwise", "one-to-all", "all-to-one")
UNSOLVED = -1.0
# The pieces that are tied to a wired circuit's first pole, and those tied to its second.
Wiring = tuple[tuple[int, ...], tuple[int, ...]]
UNWIRED: Wiring = (), ()


@dataclass(frozen=True)
class FocalProblem:
    """What to solve for k focal nodes: which pairs count, and how strong each is as a source."""

    mode: Mode
    included: NDArray[np.bool_]
    strengths: Floats
    # What a node that is left out still puts in, in all-to-one mode.
    excluded_strength: float = 0.0

    @classmethod
    def for_all(cls, mode: Mode, count: int) -> FocalProblem:
        return cls(mode, ~np.eye(count, dtype=bool), np.ones(count))

    @property
    def is_complete(self) -> bool:
        count = len(self.included)
        return int(self.included.sum()) == count * (count - 1)

    def partners(self, focal: int) -> Indices:
        """Return the other nodes that take part in this one's one-to-all or all-to-one case."""
        others = np.arange(len(self.included)) != focal
        return np.flatnonzero(others if self.excluded_strength else self.included[focal])

    @property
    def case_count(self) -> int:
        return int(self.included.sum()) // 2 if self.mode == "pairwise" else len(self.included)


@dataclass(frozen=True)
class Pieces:
    """The focal nodes cut into disjoint pieces, since two of them may share a node."""

    of_focal: list[Indices]
    terminals: list[Indices]

    @property
    def are_points(self) -> bool:
        """Whether no focal node has several terminals."""
        return all(len(p) <= 1 for p in self.of_focal) and all(t.size <= 1 for t in self.terminals)

    def terminals_of(self, pieces: Sequence[int] | Indices) -> Indices:
        return np.concatenate([np.empty(0, np.int64), *(self.terminals[p] for p in pieces)])


@dataclass(frozen=True)
class Case:
    """One solve. `groups` lists the pieces of each shorted focal node."""

    focals: tuple[int, ...]
    voltages: Floats  # of the terminals
    groups: list[Indices]
    levels: Floats  # each group's voltage
    amperes: Floats  # put into each group
    resistance: float
    wiring: Wiring = UNWIRED


def split_pieces(
    focal: Indices, nodes: Indices, count: int
) -> tuple[list[Indices], Indices, Indices]:
    """From (focal, node) rows, return each focal's pieces, the distinct nodes and their pieces."""
    span = nodes.max(initial=0) + 1
    focal, nodes = np.divmod(distinct(focal * span + nodes), span)
    names, index, owners = np.unique(nodes, return_inverse=True, return_counts=True)
    label = np.empty(names.size, np.int64)
    label[index] = np.where(owners[index] > 1, count + index, focal)
    piece = np.unique(label, return_inverse=True)[1]
    starts = np.searchsorted(focal, np.arange(1, count))
    return [distinct(part) for part in np.split(piece[index], starts)], names, piece


def point_resistances(terminals: Terminals, pieces: Pieces, problem: FocalProblem) -> Floats:
    """Return the pairwise matrix at once, where every focal node is one terminal or none."""
    points = [pieces.terminals_of(own) for own in pieces.of_focal]
    present = np.flatnonzero([point.size for point in points])
    matrix = np.full(problem.included.shape, np.inf)
    nodes = np.concatenate(points)
    matrix[np.ix_(present, present)] = terminals.resistances(nodes)
    for i, j in np.argwhere(np.triu(np.isnan(matrix) & problem.included)):
        exact = terminals.solve([points[j]], np.ones(1), points[i])
        matrix[i, j] = matrix[j, i] = exact[points[j][0]]
    matrix[np.isinf(matrix) | ~problem.included] = UNSOLVED
    np.fill_diagonal(matrix, 0.0)
    return matrix


def solve_cases(terminals: Terminals, pieces: Pieces, problem: FocalProblem) -> Iterator[Case]:
    """Yield each included pair that is connected, or each focal node that has any partner."""
    if problem.mode == "pairwise":
        for i, j in np.argwhere(np.triu(problem.included)).tolist():
            if (case := solve_pair(terminals, pieces, i, j)) is not None:
                yield case
    else:
        for focal in np.flatnonzero(problem.included.any(axis=1)).tolist():
            yield _solve_star(terminals, pieces, problem, focal)


def solve_pair(terminals: Terminals, pieces: Pieces, i: int, j: int) -> Case | None:
    """Put one ampere into j and ground i."""
    groups = [pieces.of_focal[i], pieces.of_focal[j]]
    if np.intersect1d(groups[0], groups[1]).size:
        return _overlapping(i, j, groups, terminals.count)
    ground, source = map(pieces.terminals_of, groups)
    voltages = terminals.pair(ground, source)
    if voltages is None:
        return None
    resistance = float(voltages[source[0]])
    levels, amperes = np.array([0.0, resistance]), np.array([-1.0, 1.0])
    return Case((i, j), np.nan_to_num(voltages), groups, levels, amperes, resistance)


def wire_pair(pieces: Pieces, i: int, j: int) -> Wiring:
    """Return the wiring that shorts two focal nodes. If they overlap, nothing is to be solved."""
    ground, source = (tuple(pieces.of_focal[k].tolist()) for k in (i, j))
    return UNWIRED if set(ground) & set(source) else (ground, source)


def solve_wired_pair(conductance: float, pieces: Pieces, i: int, j: int) -> Case | None:
    """Do `solve_pair` on a circuit with that pair's wiring, and this conductance between poles."""
    groups = [pieces.of_focal[i], pieces.of_focal[j]]
    if np.intersect1d(groups[0], groups[1]).size:
        return _overlapping(i, j, groups, 2)
    if not conductance:
        return None
    levels, amperes = np.array([0.0, 1 / conductance]), np.array([-1.0, 1.0])
    return Case((i, j), levels, groups, levels, amperes, 1 / conductance, wire_pair(pieces, i, j))


def _overlapping(i: int, j: int, groups: list[Indices], terminals: int) -> Case:
    nothing = np.zeros(1)
    return Case((i, j), np.zeros(terminals), [np.union1d(*groups)], nothing, nothing, 0.0)


def _solve_star(terminals: Terminals, pieces: Pieces, problem: FocalProblem, focal: int) -> Case:
    """Solve one focal node against all its partners. Those that share its node drop out."""
    strengths = np.where(problem.included[focal], problem.strengths, problem.excluded_strength)
    active = np.append(focal, problem.partners(focal))
    owned = [pieces.of_focal[k] for k in active]
    flat = np.concatenate(owned)
    owner = np.repeat(np.arange(active.size), [own.size for own in owned])
    # The focal node itself is item 0, so its group comes first.
    names, group_of = np.unique(join(active.size, owner, flat), return_inverse=True)
    groups = [np.unique(flat[group_of[owner] == g]) for g in range(names.size)]
    members = [pieces.terminals_of(group) for group in groups]
    amperes = np.zeros(names.size)
    if problem.mode == "one-to-all":
        amperes[0] = problem.strengths[focal]
        ground = np.concatenate([np.empty(0, np.int64), *members[1:]])
        voltages = terminals.solve(members[:1], amperes[:1], ground)
        sources, grounds = np.arange(1), np.arange(1, names.size)
    else:
        amperes = np.bincount(group_of, strengths[active]).astype(float)
        voltages = terminals.solve(members[1:], amperes[1:], members[0])
        sources, grounds = np.arange(1, names.size), np.arange(1)

    levels = np.array([voltages[m[0]] if m.size else np.nan for m in members])
    amperes[np.isnan(levels)] = 0.0
    is_solved = amperes[sources].any()
    voltages, levels = np.nan_to_num(voltages), np.nan_to_num(levels)
    amperes[grounds] = [-(terminals.between[members[g]] @ voltages).sum() for g in grounds]
    if not is_solved:
        resistance = UNSOLVED
    else:
        resistance = float(levels[0] / amperes[0]) if problem.mode == "one-to-all" else 0.0
    return Case((focal,), voltages, groups, levels, amperes, resistance)
