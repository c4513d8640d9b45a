"""Patches of loss and gain as polygons, traced block by block and joined across block edges."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from rasterio.features import shapes
from scipy import ndimage, sparse

from conservai_geo.grid import cell_size, crs_of, grid_of
from conservai_geo.scheduler import for_each_block

_SMALLEST_CELLS = 3

#: The rows, then the columns, at which blocks meet.
Seams = list[NDArray[Any]]


def smallest_cells(grid: GeoBox, min_hectares: float | None) -> float:
    """Return the fewest cells that make a patch."""
    if min_hectares is None:
        return _SMALLEST_CELLS
    return min_hectares / (cell_size(grid) ** 2 / 1e4) - 1e-9


def change_patches(change: xr.Dataset, min_hectares: float | None = None) -> gpd.GeoDataFrame:
    """Outline the significant cells of a change, largest patch first.

    `main_term` is the term that moved H most in the patch's direction.
    """
    terms = [str(name) for name in change if name not in ("habitat", "significant")]
    smallest = smallest_cells(grid_of(change), min_hectares)
    patches, sums = outline_patches(change["significant"], change[terms], smallest)
    moved = sums.to_numpy(float) * patches[["value"]].to_numpy(float)
    return gpd.GeoDataFrame(
        {
            "kind": np.where(patches["value"] < 0, "loss", "gain"),
            "hectares": patches["hectares"],
            "mean_change": sums.sum(axis=1) / patches["cells"],
            "main_term": np.array(terms)[moved.argmax(axis=1)],
        },
        geometry=patches.geometry,
    )


def outline_patches(
    values: xr.DataArray, summed: xr.Dataset, smallest: float
) -> tuple[gpd.GeoDataFrame, pd.DataFrame]:
    """Return each patch's `value`, `cells` and `hectares`, and the sums of some layers over it.

    Cells with one value other than 0 that touch at a side or a corner form one patch. The largest
    comes first.
    """
    grid, terms = grid_of(values), [str(name) for name in summed]
    pieces: dict[tuple[int, int, int], pd.DataFrame] = {}

    def trace(top: int, left: int, blocks: Sequence[NDArray[Any]]) -> None:
        parts = dict(zip(terms, blocks[1:], strict=True))
        # A block with no patch still gives the table its columns.
        for value in np.unique(blocks[0][abs(blocks[0]) > 0]).astype(int).tolist() or [1]:
            found = _trace(blocks[0] == value, parts, Affine.translation(left, top), smallest)
            pieces[top, left, value] = found.assign(**{"/value": value})

    arrays = [values.data, *(summed[name].data for name in terms)]
    for_each_block(arrays, trace, "Outlining change")
    seams = [np.cumsum(sizes[:-1]) for sizes in arrays[0].chunks]
    traced = pd.concat([pieces[key] for key in sorted(pieces)], ignore_index=True)
    patches = _join(traced, terms, seams)
    patches = patches[patches["/cells"] >= smallest]
    patches = patches.sort_values("/cells", ascending=False, kind="stable", ignore_index=True)
    outlines = gpd.GeoSeries(patches["/outline"].to_numpy(), crs=crs_of(grid).proj)
    facts = {"value": patches["/value"], "cells": patches["/cells"]}
    facts["hectares"] = patches["/cells"] * (cell_size(grid) ** 2 / 1e4)
    placed = outlines.affine_transform(grid.affine.to_shapely())
    return gpd.GeoDataFrame(facts, geometry=placed), patches[terms]


# The working columns start with a slash, which no term's name can.
def _trace(
    marked: NDArray[np.bool_], parts: dict[str, NDArray[Any]], origin: Affine, smallest: float
) -> pd.DataFrame:
    labels, count = ndimage.label(marked, np.ones((3, 3)))
    inside = labels[marked]
    cells = np.bincount(inside, minlength=count + 1)
    at_edge = np.zeros(count + 1, bool)
    at_edge[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = True
    kept = (at_edge | (cells >= smallest)) & (cells > 0)
    rings: dict[int, list[Any]] = {int(label): [] for label in np.flatnonzero(kept)}
    for outline, label in shapes(labels, mask=kept[labels], transform=origin) if rings else ():
        rings[int(label)].append(_polygon(outline["coordinates"]))
    outlines = pd.Series([shapely.MultiPolygon(group) for group in rings.values()], dtype=object)
    sums = {
        name: np.bincount(inside, part[marked], count + 1)[kept] for name, part in parts.items()
    }
    return pd.DataFrame(
        {"/outline": outlines, "/cells": cells[kept], "/at_edge": at_edge[kept], **sums}
    )


def _polygon(rings: list[list[tuple[float, float]]]) -> Any:
    """Build all rings in one call, as a burn scar has too many to build one by one."""
    if len(rings) == 1:
        return shapely.polygons(rings[0])
    ring = np.repeat(np.arange(len(rings)), [len(points) for points in rings])
    built = shapely.linearrings(list(chain.from_iterable(rings)), indices=ring)
    return shapely.polygons(built[0], built[1:])


def _join(pieces: pd.DataFrame, terms: list[str], seams: Seams) -> pd.DataFrame:
    edge = pieces[pieces["/at_edge"]]
    parts, piece = shapely.get_parts(edge["/outline"].to_numpy(), return_index=True)
    on_seam = _on_seam(parts, seams)
    if not on_seam.any():
        return pieces
    shells, values = _filled(parts[on_seam]), edge["/value"].to_numpy()
    first, second = piece[on_seam][shapely.STRtree(shells).query(shells, "intersects")]
    alike = values[first] == values[second]
    links = np.ones(alike.sum()), (first[alike], second[alike])
    touching = sparse.coo_array(links, shape=(len(edge), len(edge)))
    _, patch = sparse.csgraph.connected_components(touching, directed=False)
    rules: dict[str, Any] = dict.fromkeys((*terms, "/cells"), "sum")
    rules |= {"/value": "first", "/outline": lambda group: _merged(group.to_numpy(), seams)}
    joined, inner = edge.groupby(patch).agg(rules), pieces[~pieces["/at_edge"]]
    return joined if inner.empty else pd.concat([inner, joined])


def _merged(outlines: NDArray[Any], seams: Seams) -> shapely.MultiPolygon:
    """Join the pieces of a patch along their outer rings, and then put their holes back.

    A burn scar has tens of thousands of holes, which a plain union would test against each other.
    """
    parts = shapely.get_parts(outlines)
    on_seam = _on_seam(parts, seams)
    cut, shells = parts[on_seam], _filled(parts[on_seam])
    wholes = shapely.get_parts(shapely.union_all(shells))
    whole, part = shapely.STRtree(shapely.point_on_surface(shells)).query(wholes, "contains")
    holes = [list(shapely.get_rings(own)) for own in wholes]
    for number, own in zip(whole, cut[part], strict=True):
        holes[number].extend(shapely.get_rings(own)[1:])
    joined = [shapely.polygons(shell, rest or None) for shell, *rest in holes]
    return shapely.multipolygons([*joined, *parts[~on_seam]])


def _on_seam(parts: NDArray[Any], seams: Seams) -> Any:
    left, top, right, bottom = shapely.bounds(parts).T
    return (np.isin([top, bottom], seams[0]) | np.isin([left, right], seams[1])).any(axis=0)


def _filled(parts: NDArray[Any]) -> NDArray[Any]:
    return shapely.polygons(shapely.get_exterior_ring(parts))
