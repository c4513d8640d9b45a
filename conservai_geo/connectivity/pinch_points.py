"""Pinch points: where current between cores is squeezed together."""

from __future__ import annotations

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from rasterio import features
from scipy import ndimage

from conservai_geo.connectivity.layers import placement
from conservai_geo.connectivity.solver.lanes import Floats

# A pinch point carries this many times the ideal current, and is among the busiest cells.
_CONCENTRATION = 2.0
_BUSIEST_PERCENT = 5.0
_MOST_PINCH_POINTS = 100


def find_pinch_points(
    current: Floats,
    ideal: Floats,
    restoration: Floats,
    candidates: NDArray[np.bool_],
    layer: xr.DataArray,
) -> gpd.GeoDataFrame:
    """Outline the patches of concentrated current, ranked by their peak above the ideal."""
    affine, crs = placement(layer)
    busy = np.percentile(current[candidates], 100 - _BUSIEST_PERCENT) if candidates.any() else 0.0
    squeezed = candidates & (current >= busy) & (current > _CONCENTRATION * ideal + 1e-9)
    patches, count = ndimage.label(squeezed, np.ones((3, 3)))
    boxes = ndimage.find_objects(patches)
    excess = np.zeros(count + 1)
    np.maximum.at(excess, patches[squeezed], current[squeezed] - ideal[squeezed])

    rows, outlines = [], []
    for rank, label in enumerate(np.argsort(-excess[1:])[:_MOST_PINCH_POINTS] + 1, start=1):
        box = boxes[label - 1]
        inside = patches[box] == label
        here, there = current[box][inside], ideal[box][inside]
        peak = (here - there).argmax()
        rows.append((rank, here[peak], there[peak], restoration[box][inside].sum(), inside.sum()))
        corner = Affine.translation(box[1].start, box[0].start)
        parts = features.shapes(inside.astype(np.uint8), inside, transform=corner)
        outline = shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in parts])
        outlines.append(shapely.affinity.affine_transform(outline, affine.to_shapely()))
    columns = {
        "rank": int,
        "current": float,
        "ideal_current": float,
        "restoration": float,
        "cells": int,
    }
    table = pd.DataFrame(rows, columns=list(columns)).astype(columns)
    return gpd.GeoDataFrame(table, geometry=gpd.GeoSeries(outlines), crs=crs)
