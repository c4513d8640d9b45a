"""Values that no circuit can be built from, and results that deserve a warning."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from conservai_geo.errors import InputError, warn

if TYPE_CHECKING:
    from conservai_geo.connectivity.landscape import Landscape
    from conservai_geo.connectivity.pairwise.focal import Question
    from conservai_geo.connectivity.pairwise.raster_modes import Answer, Focals

# Values beyond this count as infinite, and those below its inverse as zero. It leaves room for
# their products, and for the far stronger link that stands for a direct ground.
LARGEST = 1e50
EXTREME_CONTRAST = (
    "Their current must cross a resistance some 10^13 times the lowest, where rounding swamps it. "
    "Declare such cells as no data, or lower them."
)


def check_resistance(resistance: NDArray[np.float64], name: str, *, locate: bool = True) -> None:
    """Refuse zero and negative resistances. Without `locate`, this is only part of the raster."""
    bad = resistance < 1 / LARGEST
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        place = f" at row {row + 1}, column {column + 1} ({bad.sum():,} such cells in all)"
        raise InputError(
            f"{name} has a resistance of {resistance[row, column]:g}{place if locate else ''}. "
            "Resistances must be above zero: give such cells a small value, or declare the value "
            "as no data if it marks barriers."
        )


def to_conductance(
    values: NDArray[np.float64], name: str, *, is_resistance: bool
) -> NDArray[np.float64]:
    """Return a raster's checked conductances, with 0 for no data and for barriers."""
    if is_resistance:
        check_resistance(values, name)
        return np.divide(1.0, values, out=np.zeros(values.shape), where=values < LARGEST)
    bad = (values < 0) | (values > LARGEST)
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        raise InputError(
            f"{name} has a conductance of {values[row, column]:g} at row {row + 1}, column "
            f"{column + 1}. Conductances must be finite and not negative: correct such cells, or "
            "declare the value as no data."
        )
    return np.where(values > 1 / LARGEST, values, 0.0)


def check_sources(source: NDArray[np.float64], name: str) -> None:
    """Refuse infinite source strengths."""
    if (huge := source[source > LARGEST]).size:
        raise InputError(
            f"{name} has a strength of {huge[0]:g}. Correct it, or declare it as no data."
        )


def listed(names: Sequence[Any], most: int = 20, *, total: int = 0) -> str:
    """Join the first few names for a message. `total` counts any that were not passed as well.

    >>> listed([1, 2, 3], most=2)
    '1, 2 and 1 more'
    """
    more = max(total, len(names)) - most
    return ", ".join(map(str, names[:most])) + (f" and {more:,} more" if more > 0 else "")


def warn_of_unsolved(
    landscape: Landscape,
    focals: Focals,
    question: Question,
    answer: Answer,
    names: Sequence[Any],
    kind: str = "focal node",
) -> None:
    """Name the focal nodes of a raster that lie on no data, are cut off, or cannot be mapped."""
    present = landscape.is_present(landscape.node_of(focals.cells))
    is_absent = np.bincount(focals.focal, present, focals.count) == 0
    if is_absent.any():
        absent = listed([names[k] for k in np.flatnonzero(is_absent).tolist()])
        warn(f"No passable cell lies under {kind} {absent}, so the result there is -1.")
    warn_of_cut_off(question, answer.resistances, names, is_absent, kind)
    if answer.unmapped:
        cases = listed(["-".join(str(names[k]) for k in case) for case in answer.unmapped])
        warn(f"The maps leave out {kind}s {cases}, though the table has them. {EXTREME_CONTRAST}")


def warn_of_cut_off(
    question: Question,
    resistances: NDArray[np.float64],
    names: Sequence[Any],
    is_absent: NDArray[np.bool_],
    kind: str = "focal node",
) -> None:
    """Name the focal nodes that lack a path to their partners, other than the absent ones."""
    asked = question.included & ~is_absent & ~is_absent[:, None]
    failed = (resistances < 0) & (asked if resistances.ndim == 2 else asked.any(axis=1))
    if not failed.any():
        return
    if resistances.ndim == 1:
        cut_off = listed([names[k] for k in np.flatnonzero(failed).tolist()])
        warn(f"No current passes between {kind} {cut_off} and the others: its result is -1.")
    else:
        pairs = np.argwhere(np.triu(failed))
        first = listed([f"{names[i]}-{names[j]}" for i, j in pairs[:20]], total=len(pairs))
        warn(f"No path joins {kind}s {first}, so their resistance is given as -1.")
