"""Keeping what the plugins returned: their surfaces as layers, and their surveys as tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import geopandas as gpd
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.grid import crs_of
from conservai_geo.plugin import DensitySurfaces, Indicator
from conservai_geo.plugin.evidence import Evidence
from conservai_geo.surveys import Survey, pool, species_table


def surface_layers(evidence: Sequence[Evidence]) -> tuple[xr.Dataset, list[dict[str, Any]]]:
    """Return a period's rasters as ``surface_1``, ``surface_1_sd``, ..., and what each one is.

    They are numbered, since a species' name need not be a file's.
    """
    layers: dict[str, xr.DataArray] = {}

    def keep(values: xr.DataArray, sd: xr.DataArray) -> str:
        name = f"surface_{len(layers) // 2 + 1}"
        layers.update({name: values, f"{name}_sd": sd})
        return name

    records: list[dict[str, Any]] = []
    for item in evidence:
        if isinstance(item, Indicator):
            record: dict[str, Any] = {
                "kind": "indicator",
                "layer": keep(item.values, item.sd),
                "quantity": item.quantity,
                "units": item.units,
                "range": item.range,
            }
        elif isinstance(item, DensitySurfaces):
            names = {}
            for species in item.density["species"].values.tolist():
                names[species] = keep(
                    *(x.sel(species=species, drop=True) for x in (item.density, item.sd))
                )
            record = {"kind": "density", "layers": names}
        else:
            continue
        records.append(record | {"summary": dict(item.summary)})
    return xr.Dataset(layers), records


def stored_surfaces(
    layers: xr.Dataset, records: Sequence[Mapping[str, Any]]
) -> list[DensitySurfaces | Indicator]:
    """Undo `surface_layers`."""
    surfaces: list[DensitySurfaces | Indicator] = []
    for record in records:
        if record["kind"] == "indicator":
            about = {key: record[key] for key in ("quantity", "units", "range", "summary")}
            values, sd = layers[record["layer"]], layers[f"{record['layer']}_sd"]
            surfaces.append(Indicator(values=values, sd=sd, **about))
        else:
            species = pd.Index(record["layers"], name="species")
            density, sd = (
                xr.concat([layers[name + suffix] for name in record["layers"].values()], species)
                for suffix in ("", "_sd")
            )
            surfaces.append(DensitySurfaces(density=density, sd=sd, summary=record["summary"]))
    return surfaces


def station_points(stations: pd.DataFrame, grid: GeoBox) -> gpd.GeoDataFrame:
    points = gpd.GeoSeries.from_xy(stations["longitude"], stations["latitude"], crs=4326)
    placed = points.to_crs(crs_of(grid).wkt).where(stations["latitude"].notna())
    return gpd.GeoDataFrame(stations, geometry=placed)


def species_by_period(evidence: Mapping[str, Sequence[Evidence]]) -> pd.DataFrame:
    """Return each sensor's species table in each period."""
    tables = []
    for period, items in evidence.items():
        surveys = [item for item in items if isinstance(item, Survey)]
        for sensor in dict.fromkeys(survey.sensor for survey in surveys):
            table = species_table(pool([survey for survey in surveys if survey.sensor == sensor]))
            tables.append(table.assign(period=period, sensor=sensor)[["period", "sensor", *table]])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
