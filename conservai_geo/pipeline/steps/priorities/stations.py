"""Proposing new stations, as a table and as waypoints for a GPS receiver."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError, warn
from conservai_geo.grid import cell_centres
from conservai_geo.pipeline.step import Run
from conservai_geo.pipeline.steps import species
from conservai_geo.pipeline.steps.priorities import outputs
from conservai_geo.pipeline.steps.priorities.features import Feature, species_maps
from conservai_geo.pipeline.steps.priorities.land import Floats
from conservai_geo.planning import choose_stations
from conservai_geo.species.tracks.layers import values_at
from conservai_geo.store.manifest import Record
from conservai_geo.study.model import covariate_names, feature_names

_PLACES = 60_000


def propose_stations(run: Run, closed: shapely.Geometry, roads: gpd.GeoSeries | None) -> Record:
    """Choose among the centres of cells that are not `closed`, and return the record."""
    study, period, area = run.plan.study, run.plan.periods[-1].name, run.area.boundary.union_all()
    section, maps = study.priorities, species_maps(run)
    assert section
    if not maps:
        warn("[priorities] cameras: no station is proposed, because no species is mapped.")
        return {}
    evidence = {own.evidence for own in (run.found_by(species.STEP) or {}).values()}
    old = np.vstack([np.empty((0, 2)), *(x.xy for x in evidence if x.kind == "survey")])
    old = np.unique(old, axis=0)
    xy = np.vstack([old, _lattice(run.area.grid, area)])
    points = gpd.GeoSeries.from_xy(*xy.T, crs=run.area.boundary.crs)
    allowed, to_road = ~shapely.intersects_xy(closed, *xy.T), np.full(len(xy), np.nan)
    if roads is not None:
        (near, _), metres = roads.sindex.nearest(points, False, section.reach, True)
        to_road[near] = metres
        allowed &= np.isfinite(to_road)
    # Half of what the stations would have if they were all spread evenly.
    usual = float(f"{(area.area * allowed.mean() / (len(old) + section.cameras)) ** 0.5 / 2:.2g}")
    spacing = usual if section.spacing is None else section.spacing

    run.add_layers(period, {outputs.UNCERTAINTY: _uncertainty(maps)})
    layers, covariates = run.layers[period], [*feature_names(study), *covariate_names(study)]
    try:
        chosen = choose_stations(
            values_at(layers, [outputs.UNCERTAINTY], xy),
            values_at(layers, covariates, xy),
            xy,
            section.cameras,
            surveyed=np.arange(len(xy)) < len(old),
            allowed=allowed,
            spacing=spacing,
        )
    except InputError as error:
        warn(f"[priorities] cameras: no station is proposed. {error}")
        return {}
    if chosen.empty:
        return {}
    degrees = points[chosen.index].to_crs(4326)
    table = pd.DataFrame(
        {
            "station": [f"N{number}" for number in range(1, len(chosen) + 1)],
            "latitude": degrees.y.round(6),
            "longitude": degrees.x.round(6),
            "variance_removed": chosen["variance_removed"],
        }
    )
    if roads is not None:
        table["road_metres"] = to_road[chosen.index].round()
    run.add_rows(outputs.STATIONS, gpd.GeoDataFrame(table, geometry=points[chosen.index]))
    _write_for_the_field(table, degrees, run.folder / "tables")
    return {"stations": len(table), "stations_before": len(old), "spacing_m": spacing}


def _lattice(grid: GeoBox, area: shapely.Geometry) -> Floats:
    step = max(1, round((area.area / abs(grid.affine.determinant) / _PLACES) ** 0.5))
    x, y = np.meshgrid(*(axis[min(step, len(axis)) // 2 :: step] for axis in cell_centres(grid)))
    return np.column_stack([x.ravel(), y.ravel()])[shapely.contains_xy(area, x, y).ravel()]


def _uncertainty(maps: Sequence[Feature]) -> xr.DataArray:
    squares = (feature.sd**2 for feature in maps if feature.sd is not None)
    return (sum(squares, xr.DataArray(np.float32(0))) / len(maps)) ** 0.5


def _write_for_the_field(table: pd.DataFrame, degrees: gpd.GeoSeries, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    # Older pyogrio fills GPX's fields by position, and these come before the name.
    empty = {"ele": np.nan, "time": pd.NaT, "magvar": np.nan, "geoidheight": np.nan}
    waypoints = gpd.GeoDataFrame(empty | {"name": table["station"]}, geometry=degrees)
    pyogrio.write_dataframe(waypoints, folder / f"{outputs.STATIONS}.gpx", "waypoints", "GPX")
