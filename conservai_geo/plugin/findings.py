"""Checking what an analysis declared and returned, and bringing it onto the study's grid."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import geopandas as gpd
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.colours import CLASSES
from conservai_geo.errors import InputError, suggest
from conservai_geo.files.in_memory import storable, with_index
from conservai_geo.files.rasters import regrid
from conservai_geo.grid import crs_of, grid_of, masked, thin
from conservai_geo.plugin.analysis import Analysis, Findings, Layer, Table
from conservai_geo.plugin.contract import COORDINATES

TEXTS = ("headline", "text", "method", "limits")


def declared_outputs(analysis: Analysis, options: Any) -> list[Layer | Table]:
    outputs, stem = list(analysis.outputs(options)), re.sub(r"\W", "_", analysis.name.lower())
    own = re.compile(rf"{stem}(_[a-z0-9_]{{1,40}})?")
    for output in outputs:
        if not isinstance(output, Layer | Table):
            raise InputError(f"it declares a {type(output).__name__}, not a Layer or a Table.")
        name, is_layer = output.name, isinstance(output, Layer)
        if not own.fullmatch(name) or name in COORDINATES:
            raise InputError(
                f"{name!r} cannot name an output. Use {stem!r}, alone or followed by _ and "
                "lower-case letters, so that it clashes with no other."
            )
        if sum(x.name == name and isinstance(x, Layer) == is_layer for x in outputs) > 1:
            raise InputError(f"it declares {name!r} twice.")
        if isinstance(output, Layer):
            _check_style(output)
    return outputs


def accept_findings(
    found: object, outputs: Sequence[Layer | Table], grid: GeoBox, periods: Sequence[str]
) -> Findings:
    """Return findings whose layers are all (period, y, x) on the grid, and shapes in its CRS."""
    if not isinstance(found, Findings):
        raise InputError(f"it returned a {type(found).__name__}, not Findings.")
    for name in TEXTS:
        if not isinstance(getattr(found, name), str):
            raise InputError(f"its {name} is not text.")
    layers = {
        name: _by_period(layer, _declared(name, Layer, outputs), grid, periods)
        for name, layer in found.layers.items()
    }
    tables = {
        name: _placed(table, _declared(name, Table, outputs), grid, periods)
        for name, table in found.tables.items()
    }
    return replace(found, layers=layers, tables=tables)


def _check_style(layer: Layer) -> None:
    if layer.classes is not None:
        is_whole = all(float(value).is_integer() for value in layer.classes)
        if layer.range or not is_whole or not 2 <= len(layer.classes) <= len(CLASSES):
            raise InputError(
                f"{layer.name!r} needs 2 to {len(CLASSES)} classes, as whole numbers, and no range."
            )
    elif layer.range is not None:
        low, high = layer.range
        if low == high or not math.isfinite(high - low):
            raise InputError(f"the range of {layer.name!r} must be two different numbers.")


def _declared(name: str, kind: type, outputs: Sequence[Layer | Table]) -> Any:
    own = {output.name: output for output in outputs if isinstance(output, kind)}
    if name not in own:
        raise InputError(f"it declares no {kind.__name__} {name!r}. {suggest(str(name), own)}")
    return own[name]


def _by_period(layer: Any, spec: Layer, grid: GeoBox, periods: Sequence[str]) -> xr.DataArray:
    own = grid_of(layer) if isinstance(layer, xr.DataArray) else None
    if own is None or own.crs is None:
        raise InputError(f"its layer {spec.name!r} is not a DataArray with coordinates and a CRS.")
    if set(layer.dims) - {"period"} != set(layer.odc.spatial_dims):
        raise InputError(f"its layer {spec.name!r} must be (period, y, x), not {layer.dims}.")
    if spec.classes and own != grid:
        raise InputError(f"its layer {spec.name!r} has classes, so it must be on the study's grid.")
    if "period" not in layer.coords:
        layer = layer.assign_coords(period=list(periods) if "period" in layer.dims else periods[-1])
    layer = masked(layer)
    dims = layer.odc.spatial_dims
    stack = layer if "period" in layer.dims else layer.expand_dims("period")
    names = _known_periods(stack["period"].values, periods, f"layer {spec.name!r}")
    maps = [regrid(one, grid) for one in stack.transpose("period", *dims)]
    for one in maps if spec.classes else ():
        values = thin(one.to_dataset(name="layer"))["layer"].to_series().dropna()
        if len(others := values[~values.isin(list(spec.classes or ()))]):
            raise InputError(
                f"its layer {spec.name!r} holds {others.iloc[0]:g}, which is no class."
            )
    return xr.concat(maps, "period").assign_coords(period=names)


def _placed(table: Any, spec: Table, grid: GeoBox, periods: Sequence[str]) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"its table {spec.name!r} is not a DataFrame.")
    table = storable(with_index(table))
    if table.columns.str.lower().has_duplicates or "fid" in table.columns.str.lower():
        raise InputError(f"its table {spec.name!r} has a column twice, or one named fid.")
    if spec.label and spec.label not in table:
        raise InputError(f"its table {spec.name!r} lacks its label, the column {spec.label!r}.")
    if "period" in table:
        table["period"] = _known_periods(table["period"], periods, f"table {spec.name!r}")
    if not isinstance(table, gpd.GeoDataFrame):
        return table
    if table.crs is None:
        raise InputError(f"the shapes of its table {spec.name!r} have no CRS.")
    return table.to_crs(crs_of(grid).wkt)


def _known_periods(given: Any, periods: Sequence[str], where: str) -> list[str]:
    names = list(map(str, given))
    for name in set(names) - set(periods):
        raise InputError(f"its {where} has the period {name!r}. {suggest(name, periods)}")
    return names
