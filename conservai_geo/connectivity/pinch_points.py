"""Pinch points: where current between cores is squeezed together."""

from __future__ import annotations

from collections.abc import Iterator

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio import features
from scipy import ndimage

from conservai_geo.connectivity.solver.lanes import Floats

# A pinch point carries this many times the ideal current, and is among the busiest cells.
_CONCENTRATION = 2.0
_BUSIEST_PERCENT = 5.0
_MOST_PINCH_POINTS = 100
# In cells: how far a pinch point may extend from its peak, and the width that it stays under.
_REACH = 25
_TOO_WIDE = 7
_NEIGHBOURS = np.ones((3, 3))

_Box = tuple[slice, slice]


def find_pinch_points(
    current: Floats,
    ideal: Floats,
    restoration: Floats,
    candidates: NDArray[np.bool_],
    grid: GeoBox,
) -> tuple[gpd.GeoDataFrame, int]:
    """Outline the tightest pinch points, ranked by their peak above the ideal, and count all."""
    busy = 0.0
    if candidates.any():
        busy = np.percentile(current[candidates], 100 - _BUSIEST_PERCENT, overwrite_input=True)
    squeezed = candidates & (current >= busy) & (current > _CONCENTRATION * ideal + 1e-9)
    excess = np.subtract(current, ideal, out=np.zeros(current.shape), where=candidates)
    peaks = list(_distinct_peaks(excess, squeezed))

    rows, outlines = [], []
    for rank, (box, peak) in enumerate(peaks[:_MOST_PINCH_POINTS], start=1):
        inside = _narrow_top(excess[box], peak)
        gain = restoration[box][inside].sum()
        rows.append((rank, current[box][peak], ideal[box][peak], gain, inside.sum()))
        parts = features.shapes(inside.astype(np.uint8), inside, transform=grid[box].affine)
        outlines.append(shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in parts]))
    table = pd.DataFrame(rows, columns=["rank", "current", "ideal_current", "restoration", "cells"])
    table = table.astype(float).astype({"rank": int, "cells": int})
    crs = None if grid.crs is None else grid.crs.wkt
    return gpd.GeoDataFrame(table, geometry=gpd.GeoSeries(outlines), crs=crs), len(peaks)


def _distinct_peaks(
    excess: Floats, squeezed: NDArray[np.bool_]
) -> Iterator[tuple[_Box, tuple[int, int]]]:
    """Yield a box round each squeezed peak and its place there, the highest first.

    A peak counts only if the excess falls below half of it on every way to a higher one.
    """
    places = np.argwhere(squeezed & (excess == ndimage.maximum_filter(excess, _TOO_WIDE)))
    is_taken = np.zeros(excess.shape, bool)
    for row, column in places[np.argsort(-excess[*places.T], kind="stable")].tolist():
        top, left = max(row - _REACH, 0), max(column - _REACH, 0)
        box = slice(top, row + _REACH + 1), slice(left, column + _REACH + 1)
        peak = row - top, column - left
        hill = _around(excess[box], peak, 0.5)
        if not is_taken[box][hill].any() and excess[box][hill].max() == excess[row, column]:
            yield box, peak
        is_taken[box] |= hill


def _narrow_top(excess: Floats, peak: tuple[int, int]) -> NDArray[np.bool_]:
    """Return the cells above half of a peak, or above as much more as makes them narrow."""
    for share in (0.5, 0.6, 0.7, 0.8, 0.9):
        cells = _around(excess, peak, share)
        if not ndimage.minimum_filter(cells, _TOO_WIDE, mode="constant").any():
            return cells
    cells[:] = False
    cells[peak] = True
    return cells


def _around(excess: Floats, peak: tuple[int, int], share: float) -> NDArray[np.bool_]:
    patches, _ = ndimage.label(excess >= share * excess[peak], _NEIGHBOURS)
    return patches == patches[peak]
