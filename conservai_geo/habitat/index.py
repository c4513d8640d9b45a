"""H = Σ weight × score, where a term's score runs from 0 at `low` to 1 at `high`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, SupportsFloat

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, suggest
from conservai_geo.grid import grid_of

_ONE_GRID = "Bring them onto one first, for example with `.rio.reproject_match`."


@dataclass(frozen=True)
class Term:
    """How one layer enters H.

    Parameters
    ----------
    weight
        0 or more.
    low, high
        The values that score 0 and 1. `high` is the smaller for a layer that scores downward.
    quantity, units
        Words for legends.
    """

    weight: float
    low: float
    high: float
    quantity: str = ""
    units: str = ""

    def __post_init__(self) -> None:
        for name in ("weight", "low", "high"):
            if not isinstance(value := getattr(self, name), SupportsFloat):
                raise InputError(f"A term's {name} should be a number, not {value!r}.")

    @checks_arguments
    def score(self, values: Any) -> Any:
        """Scale values to 0-1.

        Parameters
        ----------
        values
            An array or a layer, in the term's own units.

        Returns
        -------
        numpy.ndarray or xarray.DataArray
            The scores. Values beyond `low` or `high` score as that end, and NaN stays NaN.

        Examples
        --------
        >>> Term(1, 0.3, -0.4, "BSI", "").score(np.array([0.5, -0.05, -0.9])).round(2).tolist()
        [0.0, 0.5, 1.0]
        """
        # Adding zero turns the -0.0 of a downward scale into 0.0.
        return ((values - self.low) / (self.high - self.low)).clip(0, 1) + 0


def peaked_score(values: Any, peak: Sequence[float]) -> Any:
    """Score 0 at the first and last of three or four rising values, and 1 at those between.

    >>> peaked_score(np.array([-5, 5, 15, 30, np.nan]), [0, 10, 20, 60]).tolist()
    [0.0, 0.5, 1.0, 0.75, nan]
    """
    rising, falling = Term(0, peak[0], peak[1]), Term(0, peak[-1], peak[-2])
    return rising.score(values) * falling.score(values)


def scores(layers: xr.Dataset, terms: Mapping[str, Term]) -> xr.Dataset:
    """Scale those of the terms that the layers hold."""
    return xr.Dataset({name: terms[name].score(layers[name]) for name in terms if name in layers})


def contributions(layers: xr.Dataset, terms: Mapping[str, Term]) -> xr.Dataset:
    """Return each weighted term's part of H. No data in one of them is no data in all."""
    weighted = {name: term for name, term in terms.items() if term.weight}
    parts = xr.Dataset({name: x.weight * x.score(layers[name]) for name, x in weighted.items()})
    return parts.where(total(parts).notnull())


def total(parts: xr.Dataset) -> xr.DataArray:
    """Add layers up, keeping no data."""
    first, *rest = parts.data_vars.values()
    return sum(rest, first).astype(np.float32)


@checks_arguments
def habitat_index(layers: xr.Dataset, terms: Mapping[str, Term]) -> xr.DataArray:
    """Compute the habitat index H, the weighted mean of the layers' scores.

    Parameters
    ----------
    layers
        A layer for each weighted term, in its own units.
    terms
        Each layer's weight and scale. The weights are scaled to sum to 1.

    Returns
    -------
    xarray.DataArray
        H, from 0 to 1, and NaN where a weighted layer has no data. It is lazy if the layers are.

    Raises
    ------
    InputError
        If a weighted term has no layer, a weight is negative, all are 0, a scale has no width,
        or the layers come from different grids.

    Examples
    --------
    >>> layers = xr.Dataset({"ndvi": ("x", [0.2, 0.8]), "cover": ("x", [100, 50])})
    >>> habitat_index(layers, {"ndvi": Term(3, 0.2, 0.8), "cover": Term(1, 0, 100)}).values
    array([0.25 , 0.875], dtype=float32)
    """
    terms = normalised(terms, layers)
    weighted = {name: layers[name] for name, term in terms.items() if term.weight}
    require_one_grid(weighted)
    joined = xr.Dataset(weighted)
    if len(weighted) > 1:
        joined = joined.map(_without_interleaving)
    return total(contributions(joined, terms)).clip(0, 1).rename("habitat")


def require_one_grid(layers: Mapping[str, xr.DataArray]) -> None:
    """Refuse layers that differ in their dimensions, coordinates or CRS."""
    widest = max(layers.values(), key=lambda layer: layer.ndim)
    different = any(not set(layer.dims) <= set(widest.dims) for layer in layers.values())
    grids = [grid_of(layer) for layer in layers.values() if layer.ndim > 1]
    systems = [grid.crs for grid in grids if grid is not None and grid.crs]
    different |= any(crs != systems[0] for crs in systems)
    try:
        xr.align(*layers.values(), join="exact", copy=False)
    except ValueError:
        different = True
    # A Dataset that is made of layers on different grids takes the coordinates of all of them.
    for axis in (systems and len(layers) > 1 and widest.odc.spatial_dims) or ():
        steps = abs(np.diff(widest[axis].values))
        different |= bool(steps.size and steps.max() > 1.2 * steps.min())
    if different:
        raise InputError(f"The layers {', '.join(layers)} lie on different grids. {_ONE_GRID}")


def _without_interleaving(layer: xr.DataArray) -> xr.DataArray:
    """Refuse, as it is computed, a layer that a Dataset has spread out over a finer grid."""

    def checked(values: NDArray[Any]) -> NDArray[Any]:
        known = np.isfinite(values).reshape(-1, *values.shape[-2:]).any(axis=0)
        rows, columns = (np.flatnonzero(known.any(axis=axis)) for axis in (1, 0))
        steps = [np.unique(np.diff(lines)) for lines in (rows, columns)]
        is_lattice = all(step.size == 1 for step in steps) and max(step[0] for step in steps) > 1
        if is_lattice and known.sum() >= max(4, rows.size * columns.size / 2):
            raise InputError(
                f"The layer {layer.name!r} has data only in evenly spaced rows or columns, so the "
                f"layers came from different grids. {_ONE_GRID}"
            )
        return values

    if layer.ndim < 2:
        return layer
    return xr.apply_ufunc(checked, layer, dask="parallelized", output_dtypes=[layer.dtype])


def normalised(terms: Mapping[str, Term], *datasets: xr.Dataset) -> dict[str, Term]:
    """Check a caller's terms against their layers, and scale the weights to sum to 1."""
    whole = sum(term.weight for term in terms.values())
    if not 0 < whole < np.inf or any(term.weight < 0 for term in terms.values()):
        raise InputError("Give each term a weight of 0 or more, and one of them a weight above 0.")
    for name, term in terms.items():
        if not 0 < abs(term.high - term.low) < np.inf:
            raise InputError(f"The term {name!r} needs two different numbers for low and high.")
        for layers in datasets:
            if term.weight and name not in layers:
                raise InputError(f"There is no layer {name!r}. {suggest(name, map(str, layers))}")
    return {name: replace(term, weight=term.weight / whole) for name, term in terms.items()}
