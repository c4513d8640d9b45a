"""Writing a result's tables."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio

from conservai_geo.tables import write_csv

GEOPACKAGE = "study.gpkg"


def write_tables(folder: Path, tables: Mapping[str, pd.DataFrame], weights: str) -> None:
    """Put every table in the GeoPackage, and those without shapes in CSV files too."""
    (folder / "tables").mkdir(exist_ok=True)
    for name, table in tables.items():
        pyogrio.write_dataframe(
            table,
            folder / GEOPACKAGE,
            layer=name,
            # The newest version that older QGIS releases open without a warning.
            dataset_options={"VERSION": "1.2"},
            layer_metadata={"DESCRIPTION": f"Weights of H: {weights}"},
        )
        if not isinstance(table, gpd.GeoDataFrame):
            write_csv(table, folder / "tables" / f"{name}.csv")
