"""Warnings about focal nodes that could not be solved or mapped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.pairwise.focal import FocalProblem
from conservai_geo.connectivity.pairwise.focal_cells import Focals
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.ways import FocalSolution
from conservai_geo.errors import some, warn

EXTREME_CONTRAST = (
    "Their current must cross a resistance some 10^13 times the lowest, where rounding swamps it. "
    "Declare such cells as no data, or lower them."
)


def warn_of_unsolved(
    landscape: Landscape,
    focals: Focals,
    problem: FocalProblem,
    solution: FocalSolution,
    names: Sequence[Any],
    kind: str = "focal node",
) -> None:
    """Name the focal nodes of a raster that lie on no data, are cut off, or cannot be mapped."""
    present = landscape.is_present(landscape.node_of(focals.cells))
    is_absent = np.bincount(focals.focal, present, focals.count) == 0
    if is_absent.any():
        absent = some([names[k] for k in np.flatnonzero(is_absent).tolist()])
        warn(f"No passable cell lies under {kind} {absent}, so the result there is -1.")
    warn_of_cut_off(problem, solution.resistances, names, is_absent, kind)
    if solution.unmapped:
        cases = some(["-".join(str(names[k]) for k in case) for case in solution.unmapped])
        warn(f"The maps leave out {kind}s {cases}, though the table has them. {EXTREME_CONTRAST}")


def warn_of_cut_off(
    problem: FocalProblem,
    resistances: NDArray[np.float64],
    names: Sequence[Any],
    is_absent: NDArray[np.bool_],
    kind: str = "focal node",
) -> None:
    """Name the focal nodes that lack a path to their partners, other than the absent ones."""
    asked = problem.included & ~is_absent & ~is_absent[:, None]
    failed = (resistances < 0) & (asked if resistances.ndim == 2 else asked.any(axis=1))
    if not failed.any():
        return
    if resistances.ndim == 1:
        cut_off = some([names[k] for k in np.flatnonzero(failed).tolist()])
        warn(f"No current passes between {kind} {cut_off} and the others: its result is -1.")
    else:
        pairs = np.argwhere(np.triu(failed))
        first = some([f"{names[i]}-{names[j]}" for i, j in pairs[:20]], 20, total=len(pairs))
        warn(f"No path joins {kind}s {first}, so their resistance is given as -1.")
