"""The circuit's own padded grid, and the current through it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo import connectivity
from conservai_geo.connectivity.estimate import Estimate
from conservai_geo.errors import InputError
from conservai_geo.files.rasters import read_raster
from conservai_geo.files.vectors import covered
from conservai_geo.grid import cell_size
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.projection import cover
from conservai_geo.pipeline.steps.connectivity.cores import plan_cores
from conservai_geo.pipeline.steps.connectivity.resistance import Surface, check_surface
from conservai_geo.plugin import Period
from conservai_geo.store.geotiff import write_scratch
from conservai_geo.study import sections

# The default resolution keeps a window within this many cells, since cost grows with their cube.
_DEFAULT_RADIUS_CELLS = 40


@dataclass(frozen=True)
class Circuit:
    """How a study computes C. `grid` reaches `radius` cells beyond the study's own."""

    section: sections.Connectivity
    surface: Surface
    study_grid: GeoBox
    grid: GeoBox
    radius: int
    cores: gpd.GeoDataFrame | None
    estimate: Estimate  # of one solve
    inside: xr.DataArray  # the cells of `grid` that the study's cells take their values from

    def period_for(self, period: Period, plan: Plan) -> Period:
        """Return the period whose land gives this one its C."""
        return plan.periods[0] if self.section.keep_first else period

    def record(self) -> dict[str, Any]:
        return {
            "method": "moving window" if self.cores is None else "core areas",
            "from": self.section.from_,
            "own_resistance": self.section.resistance is not None,
            "barriers": len(self.section.barriers or ()),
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


def plan_circuit(section: sections.Connectivity, plan: Plan) -> Circuit:
    grid = plan.area.grid
    resolution, radius = circuit_cells(section, grid)
    if section.cores is None and radius < max(2, section.block or 0):
        raise InputError(
            f"[connectivity] radius: {section.radius:g} m is {radius} cell(s) of {resolution:g} m. "
            "It must be at least 2 cells, and at least the block. Give a larger radius in metres, "
            "or a finer resolution."
        )
    padded = cover(grid, resolution).pad(radius)
    if section.cores is None:
        cores, estimate = None, connectivity.window_estimate(padded.shape.yx, radius, section.block)
        estimate.require("[connectivity]: the window", "Give a coarser `resolution`.")
    else:
        cores, estimate = plan_cores(section, padded, grid)
    surface = check_surface(plan, "[connectivity]", section, padded)
    if cores is not None:
        surface.warn_of_split_cores(cores.set_index("core").geometry)
    step = max(resolution, cell_size(grid))
    inside = covered(plan.area.boundary.simplify(step / 2).buffer(3 * step, 2), padded)
    return Circuit(section, surface, grid, padded, radius, cores, estimate, inside)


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
            inside=circuit.inside,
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
