"""A resistance surface on its own padded grid, and the current through it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from conservai_geo import connectivity
from conservai_geo.connectivity.estimate import Estimate
from conservai_geo.errors import InputError, warn
from conservai_geo.files.coverage import check_raster
from conservai_geo.files.rasters import Convert, read_raster
from conservai_geo.grid import cell_size, thin
from conservai_geo.habitat.index import Term
from conservai_geo.pipeline.area import Area
from conservai_geo.pipeline.plan import Gap
from conservai_geo.pipeline.projection import cover
from conservai_geo.pipeline.steps.connectivity.cores import plan_cores
from conservai_geo.plugin import Period
from conservai_geo.store.geotiff import write_scratch
from conservai_geo.study import sections
from conservai_geo.study.model import file_for
from conservai_geo.tables.classes import Reclassifier, read_class_table

# The default resolution keeps a window within this many cells, since cost grows with their cube.
_DEFAULT_RADIUS_CELLS = 40
_BARE_RESISTANCE = 100.0


@dataclass(frozen=True)
class Circuit:
    """How a study computes C. `grid` reaches `radius` cells beyond the study's own."""

    section: sections.Connectivity
    study_grid: GeoBox
    grid: GeoBox
    radius: int
    cores: gpd.GeoDataFrame | None
    estimate: Estimate  # of one solve

    def record(self) -> dict[str, Any]:
        return {
            "method": "moving window" if self.cores is None else "core areas",
            "from": self.section.from_,
            "own_resistance": self.section.resistance is not None,
            "resolution_m": cell_size(self.grid),
            "radius_m": self.radius * cell_size(self.grid),
            "block_cells": self.section.block,
            "keep_first": self.section.keep_first,
        }


@dataclass(frozen=True)
class Connection:
    """`layers` lie on the study's grid. `landscape` is what they came from, on the circuit's."""

    landscape: xr.Dataset
    layers: xr.Dataset
    tables: dict[str, pd.DataFrame]
    pinch_points_found: int


def circuit_cells(section: sections.Connectivity, grid: GeoBox) -> tuple[float, int]:
    """Return the circuit's resolution in metres, and its radius in cells."""
    step = cell_size(grid)
    coarsest = step * math.ceil(section.radius / step / _DEFAULT_RADIUS_CELLS)
    resolution = section.resolution or coarsest
    return resolution, round(section.radius / resolution)


def plan_circuit(section: sections.Connectivity, area: Area) -> Circuit:
    grid = area.grid
    resolution, radius = circuit_cells(section, grid)
    if section.cores is None and radius < max(2, section.block or 0):
        raise InputError(
            f"[connectivity] radius: {section.radius:g} m is {radius} cell(s) of {resolution:g} m. "
            "It must be at least 2 cells, and at least the block. Give a larger radius in metres, "
            "or a finer resolution."
        )
    padded = cover(grid, resolution).pad(radius)
    if section.table is not None:
        table = read_class_table(section.table, of_resistance=True)
        _positive(np.array(list(table.values())), section.table)
    if section.cores is None:
        cores, estimate = None, connectivity.window_estimate(padded.shape.yx, radius, section.block)
        estimate.require("[connectivity]: the window", "Give a coarser `resolution`.")
    else:
        cores, estimate = plan_cores(section, padded, grid)
    return Circuit(section, grid, padded, radius, cores, estimate)


def check_resistance(circuit: Circuit, path: Path, area: Area) -> Gap:
    section = circuit.section
    convert = _converter(path, section)
    share = check_raster(
        path, area.grid, area.boundary.geometry, band=section.band, convert=convert
    )
    _check_scale(path, _read_own(path, section, circuit.grid))
    return Gap(path, share, _read_own(path, section, area.grid))


def read_landscape(
    circuit: Circuit, period: Period, features: dict[str, Path], terms: dict[str, Term]
) -> xr.Dataset:
    """Return `resistance` and `source`.

    Resistance is derived in the finer cells and then averaged, so a narrow road stays a barrier.
    """
    section = circuit.section
    read = partial(read_raster, grid=circuit.grid, smooth=False)
    if section.from_ is not None:
        feature, term = features[section.from_], terms[section.from_]
        source = read(feature, convert=term.score)
        resistance = read(feature, convert=partial(_from_feature, term=term))
    if section.resistance is not None:
        resistance = _read_own(file_for(section.resistance, period), section, circuit.grid)
        if section.from_ is None:
            source = (1 / resistance).clip(max=1)
    return xr.Dataset({"resistance": resistance, "source": source.fillna(0)})


def scenario_resistances(circuit: Circuit, landscape: xr.Dataset) -> dict[str, float]:
    """Return the resistance of land that a scenario clears, and of land that it cuts.

    Crossing a cut is as hard as crossing a whole radius of cleared land. A fixed value would make
    the same road a weaker barrier on a finer grid.
    """
    cleared = _BARE_RESISTANCE
    if circuit.section.resistance is not None:
        values = thin(landscape[["resistance"]])["resistance"].values
        cleared = max(cleared, float(np.quantile(values[np.isfinite(values)], 0.95)))
    return {"clear": cleared, "cut": cleared * max(circuit.radius, 10)}


def connect(
    circuit: Circuit, landscape: xr.Dataset, label: str, scratch: Path, cache: Path
) -> Connection:
    """Solve the circuit, and bring its layers back onto the study's grid."""
    files = write_scratch(landscape, scratch, f"Resistance for {label}")
    stored = xr.Dataset({name: read_raster(path, circuit.grid) for name, path in files.items()})
    tables, found = {}, 0
    if circuit.cores is None:
        solved = connectivity.connectivity_index(
            stored["resistance"],
            stored["source"],
            radius=circuit.radius,
            block=circuit.section.block,
            cache=cache,
        )
    else:
        cores = circuit.cores.set_index("core")
        joined = connectivity.connect_cores(stored["resistance"], cores, cache=cache)
        solved, found = joined.layers, joined.pinch_points_found
        tables = {"core_resistances": joined.resistances, "pinch_points": joined.pinch_points}
    files |= write_scratch(solved, scratch, f"Connectivity for {label}")
    layers = {
        name: read_raster(files[name], circuit.study_grid, smooth=name != "resistance")
        for name in ("connectivity", "current", "resistance", "restoration")
        if name in files
    }
    return Connection(stored, xr.Dataset(layers), tables, found)


def _from_feature(values: NDArray[Any], term: Term) -> NDArray[Any]:
    return connectivity.resistance_from_habitat(term.score(values))


def _read_own(path: Path, section: sections.Connectivity, grid: GeoBox) -> xr.DataArray:
    convert = _converter(path, section)
    return read_raster(path, grid, band=section.band or 1, convert=convert, smooth=False)


def _converter(path: Path, section: sections.Connectivity) -> Convert:
    if section.table is None:
        return partial(_positive, path=path)
    return Reclassifier(read_class_table(section.table), path.name, missing=np.inf)


def _positive(resistance: NDArray[Any], path: Path) -> NDArray[Any]:
    if (resistance <= 0).any():
        raise InputError(
            f"{path} holds a resistance of {np.nanmin(resistance):g}. Resistance must be above 0, "
            "with 1 for ideal habitat. If that value means no data, declare it so in the file."
        )
    return resistance


def _check_scale(path: Path, resistance: xr.DataArray) -> None:
    values = thin(resistance.to_dataset(name="resistance"))["resistance"].values
    values = values[np.isfinite(values)]
    if not values.size:
        raise InputError(f"{path} has no passable cell in the study area. Check it, and [area].")
    if values.min() < 0.9 or values.min() > 5:
        warn(
            f"The lowest resistance in {path.name} is {values.min():.3g}, but C takes 1 as ideal "
            "habitat. Rescale it, unless no land here is near ideal."
        )
