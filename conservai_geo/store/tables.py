"""Writing a result's tables."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio

from conservai_geo.files.vectors import with_positions
from conservai_geo.store.declarations import TableSpec
from conservai_geo.tables import write_csv

GEOPACKAGE = "study.gpkg"


def write_tables(
    folder: Path, tables: Iterable[tuple[TableSpec, pd.DataFrame]], weights: str
) -> None:
    """Put every table in the GeoPackage, and those of places or without shapes in CSV files too."""
    (folder / "tables").mkdir(exist_ok=True)
    for spec, table in tables:
        pyogrio.write_dataframe(
            table,
            folder / GEOPACKAGE,
            layer=spec.name,
            # The newest version that older QGIS releases open without a warning.
            dataset_options={"VERSION": "1.2"},
            layer_metadata={"DESCRIPTION": f"Weights of H: {weights}"},
        )
        if spec.places:
            table = with_positions(table, decimals=6)
        if not isinstance(table, gpd.GeoDataFrame):
            write_csv(table, folder / "tables" / f"{spec.name}.csv")
