"""Values that no circuit can be built from, and grids that distort one."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from conservai_geo.errors import InputError, warn

# Values beyond this count as infinite, and those below its inverse as zero. It leaves room for
# their products, and for the far stronger link that stands for a direct ground.
LARGEST = 1e50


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


def warn_if_degrees(name: str, crs: str, bounds: Sequence[float], cell_size: float) -> None:
    """Warn of a raster whose CRS is geographic, or that has none and lies where degrees would.

    `crs` is WKT or the text of a .prj file, and `bounds` are left, bottom, right and top.
    """
    left, bottom, right, top = bounds
    if re.match(r"\s*(projection\s+)?geog", crs, re.IGNORECASE):
        found = f"{name} is in degrees"
    elif (
        not crs
        and (left, bottom) != (0, 0)
        and (cell_size < 1 or right - left == 360)
        and -181 <= left < right <= 361
        and -91 <= bottom < top <= 91
    ):
        found = (
            f"{name} has no CRS, and seems to be in degrees (lower left corner {left:g}, "
            f"{bottom:g}; cells of {cell_size:g})"
        )
    else:
        return
    warn(
        f"{found}, so its cells are not square on the ground, but they are solved as if they were. "
        "Project it to metres."
    )
