"""What restoring, clearing or cutting land does to features, sources and resistance."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import xarray as xr

from conservai_geo.files.vectors import covered
from conservai_geo.grid import grid_of, thin
from conservai_geo.habitat.index import Term

# In this order, so that a road through restored land still cuts it.
ACTIONS = ("restore", "clear", "cut")


@dataclass(frozen=True)
class Edit:
    action: str
    shapes: gpd.GeoSeries  # polygons: lines have been given their width
    thin: bool  # drawn as lines, so it must not vanish between cell centres

    def cells(self, layers: xr.Dataset) -> xr.DataArray:
        return covered(self.shapes, grid_of(layers), all_touched=self.thin)


def edits(action: str, shapes: gpd.GeoSeries, width: float) -> list[Edit]:
    """Turn polygons and lines, in metres, into edits."""
    is_line = shapes.area == 0
    groups = ((shapes[~is_line], action == "cut"), (shapes[is_line].buffer(width / 2), True))
    return [Edit(action, group, thin) for group, thin in groups if len(group)]


def edit_scores(scores: xr.Dataset, terms: Mapping[str, Term], changes: list[Edit]) -> xr.Dataset:
    """Return feature scores after the edits.

    Cleared and cut land scores 0. Restored land becomes like the best tenth of the area, unless it
    is better already: a score of 1 in every term would make it forest and open water at once.
    """
    if not scores.data_vars:
        return scores
    edited = scores
    for edit in changes:
        cells = edit.cells(scores)
        if edit.action == "restore":
            best = _best_land(scores, terms)
            cells &= _weighted(edited, terms) < _weighted(best, terms)
            edited = edited.where(~cells, best)
        else:
            edited = edited.where(~cells, 0)
    return edited.astype(np.float32)


def _weighted(scores: xr.Dataset, terms: Mapping[str, Term]) -> xr.DataArray:
    first, *rest = (terms[str(name)].weight * layer for name, layer in scores.items())
    return sum(rest, first)


def _best_land(scores: xr.Dataset, terms: Mapping[str, Term]) -> xr.Dataset:
    sampled = thin(scores)
    weighted = _weighted(sampled, terms)
    return sampled.where(weighted >= float(weighted.quantile(0.9))).mean()


def edit_landscape(
    landscape: xr.Dataset, floors: Mapping[str, float], changes: list[Edit]
) -> xr.Dataset:
    """Return `resistance` and `source` after the edits.

    `floors` holds the resistance that "clear" and "cut" raise the land to.
    """
    resistance, source = landscape["resistance"], landscape["source"]
    known = resistance.notnull()
    for edit in changes:
        cells = edit.cells(landscape) & known
        restored = edit.action == "restore"
        edited = resistance.clip(max=1) if restored else resistance.clip(floors[edit.action])
        resistance = resistance.where(~cells, edited)
        source = source.where(~cells, float(restored))
    return xr.Dataset({"resistance": resistance, "source": source}).astype(np.float32)
