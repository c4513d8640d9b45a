"""The user's parcels: their land, and their costs."""

from __future__ import annotations

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from conservai_geo.errors import InputError, suggest, warn
from conservai_geo.study.priorities import Parcels
from conservai_geo.tables.labels import has_value
from conservai_geo.tables.numbers import decimal_mark, is_ambiguous, parse_numbers


def apart(parcels: gpd.GeoDataFrame, file: Parcels) -> NDArray[Any]:
    """Give land that two parcels claim to the smaller, so that none is counted twice."""
    shapes = parcels.geometry.to_numpy().copy()
    areas, (a, b) = shapely.area(shapes), shapely.STRtree(shapes).query(shapes, "intersects")
    place = areas.argsort(kind="stable").argsort()
    a, b = a[place[a] > place[b]], b[place[a] > place[b]]
    overlap = ~shapely.touches(shapes[a], shapes[b])
    for larger, smaller in zip(a[overlap], b[overlap], strict=True):
        shapes[larger] = shapes[larger].difference(shapes[smaller])
    if count := (shapely.area(shapes) < 0.99 * areas).sum():
        warn(f"{file.path.name}: {count:,} parcel(s) overlap smaller ones, which keep that land.")
    return shapes


def cost_per_hectare(parcels: gpd.GeoDataFrame, file: Parcels) -> NDArray[np.float64]:
    """Spread each parcel's cost over its land. One that is blank has NaN."""
    columns = list(parcels.columns.drop(parcels.geometry.name))
    if file.cost not in columns:
        hint = suggest(str(file.cost), columns)
        raise InputError(f"{file.path} has no column {file.cost!r}. {hint}")
    column, place = parcels[file.cost], f"{file.path.name}, column {file.cost!r}"
    if pd.api.types.is_numeric_dtype(column):
        costs, given = column.to_numpy(float, na_value=np.nan), column.notna().to_numpy()
    else:
        texts = column.astype("string").str.strip().astype("category")
        costs, given = parse_numbers(texts, place), has_value(texts)
        written = texts.cat.categories
        if not decimal_mark(written) and (text := next(filter(is_ambiguous, written), "")):
            warn(
                f"{place}: the point in '{text}' is read as a decimal point. If it marks "
                "thousands, save the costs without it."
            )
    if (wrong := given & ~(np.isfinite(costs) & (costs >= 0))).any():
        raise InputError(
            f"{place}: feature {column.index[wrong][0] + 1} costs '{column[wrong].iloc[0]}'. "
            "Give a number of 0 or more, or leave it blank."
        )
    return costs / (parcels.area.to_numpy() / 1e4)
