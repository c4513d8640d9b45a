"""The last step of a result: its tables, what people open, and then the manifest."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio

from conservai_geo.export.products import write_products
from conservai_geo.progress import progress_bar
from conservai_geo.store.folder import RESULT_FORMAT, write_manifest
from conservai_geo.store.result import GEOPACKAGE, StoredResult
from conservai_geo.tables import write_csv


def finish_result(
    folder: Path,
    manifest: Mapping[str, Any],
    found: Mapping[str, pd.DataFrame | None],
    *,
    zarr: bool,
) -> None:
    """Complete a folder that already holds its layers. Empty tables are left out."""
    tables = {name: table for name, table in found.items() if table is not None and len(table)}
    _write_tables(folder, tables, manifest["weights"])
    result = StoredResult(
        folder, _as_json({"format": RESULT_FORMAT, **manifest, "tables": [*tables]})
    )
    if zarr:
        _write_zarr(result)
    write_products(result)
    write_manifest(folder, result.manifest)


def _write_tables(folder: Path, tables: Mapping[str, pd.DataFrame], weights: str) -> None:
    (folder / "tables").mkdir()
    for name, table in tables.items():
        spatial = isinstance(table, gpd.GeoDataFrame)
        pyogrio.write_dataframe(
            table,
            folder / GEOPACKAGE,
            layer=name,
            # The newest version that older QGIS releases open without a warning.
            dataset_options={"VERSION": "1.2"},
            layer_metadata={"DESCRIPTION": f"Weights of H: {weights}"},
        )
        if not spatial:
            write_csv(table, folder / "tables" / f"{name}.csv")


def _write_zarr(result: StoredResult) -> None:
    groups = {None: result.layers, "change": result.change, "scenarios": result.scenarios}
    with progress_bar("Writing Zarr", len(groups)) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        for group, layers in groups.items():
            if layers.data_vars:
                stamped = layers.assign_attrs(format=RESULT_FORMAT)
                stamped.to_zarr(result.folder / "layers.zarr", group=group, zarr_format=2)
            advance(1)


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, np.generic):
        return _as_json(value.item())
    if isinstance(value, date):
        return value.isoformat()
    return None if isinstance(value, float) and not math.isfinite(value) else value
