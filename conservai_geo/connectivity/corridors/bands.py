"""Corridors: the land where a way between two cores costs little more than the cheapest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy import ndimage

from conservai_geo.connectivity.corridors.cores import outlines
from conservai_geo.connectivity.corridors.search import NO_CORE
from conservai_geo.connectivity.corridors.terrain import Box, Pair, Terrain, overlap
from conservai_geo.connectivity.solver.lanes import Floats

#: Each grade's dearest detour, as a share of the cut-off. A wider grade holds the narrower ones.
GRADES = {"outer": 1.0, "middle": 0.3, "inner": 0.1}
# Two sums of the same moves differ by about this share.
_ROUNDING = 1e-12
_COLUMNS = ["core_a", "core_b", "grade", "max_detour", "cells", "hectares"]


@dataclass(frozen=True)
class Band:
    """`detour` is what a way through each cell of the box adds, and infinite outside the band."""

    pair: Pair
    box: Box
    detour: Floats


def each_band(terrain: Terrain, costs: Mapping[Pair, float], cutoff: float) -> Iterator[Band]:
    limits = {pair: (cost + cutoff) * (1 + _ROUNDING) for pair, cost in costs.items()}
    for pair, from_a, from_b in terrain.fields(limits):
        shared = overlap(from_a.box, from_b.box)
        top, left = (side.start for side in shared)
        through = from_a.within(shared) + from_b.within(shared)
        inside = through <= limits[pair]
        ((rows, columns),) = ndimage.find_objects(inside.view(np.uint8))
        detour = (through[rows, columns] - costs[pair]).clip(0, cutoff)
        box = np.s_[top + rows.start : top + rows.stop, left + columns.start : left + columns.stop]
        yield Band(pair, box, np.where(inside[rows, columns], detour, np.inf))


def draw_bands(
    terrain: Terrain, costs: Mapping[Pair, float], cutoff: float
) -> tuple[Floats, gpd.GeoDataFrame]:
    """Return each cell's least detour over all links, and a polygon for each link and grade."""
    least, rows = np.full(terrain.core.shape, np.inf), {}
    for band in each_band(terrain, costs, cutoff):
        least[band.box] = np.minimum(least[band.box], band.detour)
        rows[band.pair] = list(_grades(terrain, band, cutoff))
    ordered = [row for pair in costs for row in rows[pair]]
    table = pd.DataFrame(ordered, columns=[*_COLUMNS, "geometry"])
    return least, gpd.GeoDataFrame(table, geometry="geometry", crs=terrain.crs)


def _grades(terrain: Terrain, band: Band, cutoff: float) -> Iterator[tuple[object, ...]]:
    names = [terrain.names[core] for core in band.pair]
    between, affine = terrain.core[band.box] == NO_CORE, terrain.grid[band.box].affine
    for grade, share in GRADES.items():
        inside = band.detour <= share * cutoff
        land = inside & between
        hectares = land.sum() * terrain.cell_metres**2 / 1e4
        outline = outlines(land.view(np.uint8), land, affine).get(1)
        yield *names, grade, share * cutoff, int(inside.sum()), hectares, outline
