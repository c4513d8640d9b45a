"""How well a map ranks each step's used end above its available ones."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage, stats

from conservai_geo.grid import BLOCK
from conservai_geo.species.validation import Floats, Labels

_MOST_CELLS_ACROSS = 1500
_BLUR_CELLS = 2


def step_ranks(values: Floats) -> Floats:
    """Return the share of each step's available ends that its used end outranks.

    Ties count half. Ends without a value are not counted.

    >>> step_ranks(np.array([[2, 1, 2, np.nan], [np.nan, 1, 2, 3]]))
    array([0.75,  nan])
    """
    signs = np.sign(values[:, :1] - values[:, 1:])
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(signs, axis=1) / np.isfinite(signs).sum(axis=1) / 2 + 0.5)


def animal_scores(ranks: Floats, animal: Labels, count: int) -> pd.DataFrame:
    """Return each animal's ``steps``, mean rank ``auc`` and its ``se``, by the animal's number."""
    table = pd.Series(ranks).groupby(animal).agg(steps="count", auc="mean", se="sem")
    return table.reindex(range(count)).fillna({"steps": 0}).astype({"steps": int})


def species_scores(scores: pd.DataFrame, species: pd.Series) -> pd.DataFrame:
    """Average the animals' scores, and test them against chance with animals as the units."""
    groups = scores.assign(variance=scores["se"] ** 2).groupby(species, sort=False)
    animals, auc = groups["auc"].count(), groups["auc"].mean()
    # A few animals may agree by luck, more closely than their steps warrant.
    error = np.maximum(groups["auc"].sem(), (groups["variance"].mean() / animals) ** 0.5)
    low = (auc - stats.t.isf(0.05, animals - 1) * error).clip(lower=0)
    table = {"animals": animals, "steps": groups["steps"].sum(), "auc": auc, "auc_low": low}
    return pd.DataFrame({**table, "chance": 0.5, "has_skill": low > 0.5})


def against_control(animals: pd.DataFrame, control: str) -> pd.DataFrame:
    """Sum up `rank_layers` by animal: a row for each species and layer.

    ``gain`` is the mean of each animal's AUC less its AUC for the layer `control`, and ``gain_low``
    is the one-sided 95% lower bound of that.
    """
    controls, tables = animals.xs(control)["auc"].to_numpy(), {}
    for layer, own in animals.reset_index().groupby("layer", sort=False):
        gains = (own["auc"] - controls).groupby(own["species"])
        low = gains.mean() - stats.t.isf(0.05, gains.count() - 1) * gains.sem()
        tables[layer] = species_scores(own, own["species"]).assign(gain=gains.mean(), gain_low=low)
    table = pd.concat(tables, names=["layer", "species"]).swaplevel().reset_index()
    return table.sort_values("species", kind="stable", ignore_index=True)


def blurred(layer: xr.DataArray) -> xr.DataArray:
    """Blur a layer lazily, with a Gaussian of two cells: the plain rival of a circuit."""
    depth = tuple(min(4 * _BLUR_CELLS, side - 1) for side in layer.shape)
    cells = layer.chunk(BLOCK).data.map_overlap(_blur, depth, "none", dtype=layer.dtype)
    return layer.copy(data=cells)


def _blur(values: Floats) -> Floats:
    known = np.isfinite(values)
    sums, weights = (
        ndimage.gaussian_filter(part.astype(values.dtype), _BLUR_CELLS, mode="constant")
        for part in (np.where(known, values, 0), known)
    )
    return np.asarray(sums / np.where(known, weights, np.nan))


def density_at(fixes: Floats, points: Floats, bandwidth: float) -> Floats:
    """Return the relative Gaussian kernel density of the fixes, at points of any shape."""
    low, high = fixes.min(axis=0) - 5 * bandwidth, fixes.max(axis=0) + 5 * bandwidth
    side = max(bandwidth / 3, (high - low).max() / _MOST_CELLS_ACROSS)
    edges = [np.arange(start, stop + side, side) for start, stop in zip(low, high, strict=True)]
    density = ndimage.gaussian_filter(np.histogramdd(fixes, edges)[0], bandwidth / side)
    cells = np.moveaxis((points - low) / side - 0.5, -1, 0)
    return np.asarray(ndimage.map_coordinates(density, cells, order=1))
