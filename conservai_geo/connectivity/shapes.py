"""Between vectors and cells: core areas going in, and pinch points coming out."""

from __future__ import annotations

from typing import Any

import geopandas as gpd
import numpy as np
import odc.geo.xr  # noqa: F401  (adds the `odc` accessor)
import pandas as pd
import shapely
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from rasterio import features
from scipy import ndimage

from conservai_geo.connectivity.pairwise.raster_modes import Focals
from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.errors import InputError, warn

# A pinch point carries this many times the ideal current, and is among the busiest cells.
_CONCENTRATION = 2.0
_BUSIEST_PERCENT = 5.0
_MOST_PINCH_POINTS = 100


def burn_cores(cores: gpd.GeoDataFrame, layer: xr.DataArray) -> tuple[list[Any], Focals]:
    """Return the cores' names and cells: those with their centre inside, or else any touched."""
    affine, crs = _placement(layer)
    if crs is not None and cores.crs is not None:
        cores = cores.to_crs(crs)
    number, names = pd.factorize(cores.index, use_na_sentinel=False)
    cells = [_cells_under(shape, affine, layer.shape[-2:]) for shape in cores.geometry]
    focal = np.repeat(number, [part.size for part in cells])
    outside = [str(names[k]) for k in np.setdiff1d(number, focal)]
    if len(names) - len(outside) < 2:
        raise InputError(
            f"{len(names) - len(outside)} of the {len(names)} cores lie on the resistance raster, "
            "and at least two must. Check that both have the right CRS and cover the same place."
        )
    if outside:
        warn(f"These cores lie outside the resistance raster: {', '.join(outside)}.")
    return names.tolist(), Focals(len(names), focal, np.concatenate(cells))


def find_pinch_points(
    current: Floats,
    ideal: Floats,
    restoration: Floats,
    candidates: NDArray[np.bool_],
    layer: xr.DataArray,
) -> gpd.GeoDataFrame:
    """Outline the patches of concentrated current, ranked by their peak above the ideal."""
    affine, crs = _placement(layer)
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


def _placement(layer: xr.DataArray) -> tuple[Affine, str | None]:
    grid = layer.odc.geobox
    if grid is None:
        raise InputError(
            "The resistance layer has no x and y coordinates, so cores cannot be placed on it. "
            "Open it with rioxarray, or give it coordinates."
        )
    return grid.affine, None if grid.crs is None else grid.crs.to_wkt()


def _cells_under(shape: Any, affine: Affine, size: tuple[int, ...]) -> Indices:
    nothing = np.empty(0, np.int64)
    if shape is None or shape.is_empty or not np.isfinite(shape.bounds).all():
        return nothing
    in_cells = shapely.affinity.affine_transform(shape, (~affine).to_shapely())
    left, top, right, bottom = np.floor(in_cells.bounds).astype(int)
    left, top = max(left, 0), max(top, 0)
    window = min(bottom + 1, size[0]) - top, min(right + 1, size[1]) - left
    if min(window) <= 0:
        return nothing
    corner = Affine.translation(left, top)
    for all_touched in (False, True):
        burnt = features.rasterize([in_cells], window, transform=corner, all_touched=all_touched)
        if burnt.any():
            break
    row, column = np.nonzero(burnt)
    return (row + top) * size[1] + column + left
