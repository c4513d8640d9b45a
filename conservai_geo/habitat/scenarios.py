"""What restoring, clearing, cutting or bridging land does to features, sources and resistance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import dask
import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.files.vectors import covered
from conservai_geo.grid import grid_of, thin
from conservai_geo.habitat.index import Term

# In this order, so that a road through restored land still cuts it, and a bridge crosses the road.
ACTIONS = ("restore", "clear", "cut", "bridge")
IMPROVEMENTS = ("restore", "bridge")


@dataclass(frozen=True)
class Edit:
    """One action on some polygons. Lines have been given their width."""

    action: str
    shapes: gpd.GeoSeries
    all_touched: bool  # for what must not vanish between the centres of cells
    resistance: float | None = None  # of a cut that has its own

    def cells(self, grid: GeoBox) -> xr.DataArray:
        return covered(self.shapes, grid, all_touched=self.all_touched)


def edits(
    action: str, shapes: gpd.GeoSeries, width: float, resistance: float | None = None
) -> list[Edit]:
    """Turn polygons and lines, in metres, into edits."""
    is_line = shapes.area == 0
    polygons = Edit(action, shapes[~is_line], action in ("cut", "bridge"), resistance)
    lines = Edit(action, shapes[is_line].buffer(width / 2), True, resistance)
    return [edit for edit in (polygons, lines) if len(edit.shapes)]


def count_cells(changes: list[Edit], inside: xr.DataArray) -> pd.DataFrame:
    """Count the cells of `inside` that each action covers (rows), by their last (columns)."""
    covers = dict.fromkeys(ACTIONS, xr.zeros_like(inside))
    for edit in changes:
        covers[edit.action] = covers[edit.action] | (inside & edit.cells(grid_of(inside)))
    ends, later = {}, xr.zeros_like(inside)
    for action in reversed(ACTIONS):
        ends[action], later = covers[action] & ~later, later | covers[action]
    (counts,) = dask.compute([[(covers[a] & ends[b]).data.sum() for b in ACTIONS] for a in ACTIONS])
    return pd.DataFrame(counts, list(ACTIONS), list(ACTIONS))


def edit_scores(scores: xr.Dataset, terms: Mapping[str, Term], changes: list[Edit]) -> xr.Dataset:
    """Return feature scores after the edits.

    Cleared and cut land scores 0. Restored and bridged land becomes like the top 10% of the
    area, unless it is better already: 1 in every term would make it forest and open water at once.
    """
    if not scores.data_vars:
        return scores
    edited = scores
    for edit in changes:
        cells = edit.cells(grid_of(scores))
        if edit.action in IMPROVEMENTS:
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


def add_barriers(landscape: xr.Dataset, barriers: Sequence[Edit]) -> xr.Dataset:
    """Raise each known cell under a barrier to its resistance, and make it as weak a source."""
    resistance, source = landscape["resistance"], landscape["source"]
    for barrier in barriers:
        assert barrier.resistance is not None
        beside = ~barrier.cells(grid_of(landscape))
        resistance = resistance.where(beside, resistance.clip(barrier.resistance))
        source = source.where(beside, source.clip(max=1 / barrier.resistance))
    return xr.Dataset({"resistance": resistance, "source": source}).astype(np.float32)


def edit_landscape(
    landscape: xr.Dataset,
    floors: Mapping[str, float],
    changes: list[Edit],
    barriers: Sequence[Edit] = (),
) -> xr.Dataset:
    """Return `resistance` and `source` after the edits.

    `floors` holds the resistance that "clear" and "cut" raise the land to. The existing `barriers`
    stay on restored land: planting up to a road does not remove it. Only a bridge opens them.
    """
    for edit in changes:
        resistance, source = landscape["resistance"], landscape["source"]
        kept = ~edit.cells(grid_of(landscape)) | resistance.isnull()
        if restored := edit.action in IMPROVEMENTS:
            edited = resistance.clip(max=1)
        else:
            edited = resistance.clip(edit.resistance or floors[edit.action])
        landscape = landscape.assign(
            resistance=resistance.where(kept, edited), source=source.where(kept, float(restored))
        )
        if edit.action == "restore":
            landscape = add_barriers(landscape, barriers)
    return landscape.astype(np.float32)
