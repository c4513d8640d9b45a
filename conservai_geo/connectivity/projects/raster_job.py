"""A Circuitscape project on a raster."""

from __future__ import annotations

import math
import shutil
from pathlib import Path

import numpy as np

from conservai_geo.connectivity.checks import to_conductance
from conservai_geo.connectivity.pairwise.advanced import solve_advanced
from conservai_geo.connectivity.pairwise.cost import advanced_size, choose_resources, streaming_for
from conservai_geo.connectivity.pairwise.focal import Mode
from conservai_geo.connectivity.pairwise.focal_cells import Focals
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.maps import CaseMaps, MapOptions
from conservai_geo.connectivity.pairwise.raster_modes import FocalRun
from conservai_geo.connectivity.pairwise.unsolved import warn_of_unsolved
from conservai_geo.connectivity.projects.grids import (
    NO_DATA,
    Format,
    Raster,
    is_raster,
    read_raster,
    write_raster,
)
from conservai_geo.connectivity.projects.lists import (
    read_list,
    reclassified,
    warn_of_repeats,
    whole_numbers,
)
from conservai_geo.connectivity.projects.project import Project
from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.connectivity.solver.neighbourhood import Neighbourhood
from conservai_geo.errors import InputError, warn

_BYTES_A_CELL = {".asc": 15, ".asc.gz": 7, ".tif": 8}
# A dead end carries only rounding error, whose logarithm would swamp the map's range.
_LEAST_LOGGED_SHARE = 1e-12


def run_raster_job(project: Project) -> None:
    habitat = read_raster(project.habitat_file)
    habitat.warn_unless_square()
    landscape = _landscape(project, habitat)
    # Only its place is needed from here on, and its values are as large as any map.
    habitat = Raster(habitat.path, np.empty((0, 0)), habitat.frame)
    writer = _MapWriter(project, habitat, landscape)
    if project.mode is None:
        _run_advanced(project, habitat, landscape, writer)
    else:
        _run_focal(project, project.mode, habitat, landscape, writer)


def _landscape(project: Project, habitat: Raster) -> Landscape:
    settings, values, name = project.settings, habitat.values, str(habitat.path)
    if settings.flag("use_reclass_table"):
        values = reclassified(values, settings.input("reclass_file"), habitat.path.name)
    if settings.flag("use_mask"):
        values = np.where(read_raster(settings.input("mask_file")).on(habitat) > 0, values, np.nan)
    conductance = to_conductance(values, name, is_resistance=project.is_resistance)
    if not conductance.any():
        raise InputError(f"{name} has no cell with data, or the mask leaves none. Check both.")
    neighbourhood = Neighbourhood(
        diagonals=not settings.flag("connect_four_neighbors_only"),
        mean_resistance=settings.flag("connect_using_avg_resistances"),
    )
    landscape = Landscape(conductance, neighbourhood)
    if not settings.flag("use_polygons"):
        return landscape
    regions = read_raster(settings.input("polygon_file"))
    cells = np.flatnonzero(abs(regions.on(habitat)) > 0)
    labels = whole_numbers(regions.values.ravel()[cells], regions.path, "short-circuit regions")
    return landscape.shorted(cells, labels)


def _run_focal(
    project: Project, mode: Mode, habitat: Raster, landscape: Landscape, writer: _MapWriter
) -> None:
    settings, point_file = project.settings, project.settings.input("point_file")
    cells, values = _read_places(point_file, habitat, "id", only_positive=True)
    labels = whole_numbers(values, point_file, "focal nodes")
    ids, problem = project.focal_problem(mode, labels, point_file)
    takes_part = np.isin(labels, ids)
    focals = Focals(ids.size, np.searchsorted(ids, labels[takes_part]), cells[takes_part])

    currents, only_sum = settings.flag("write_cur_maps"), settings.flag("write_cum_cur_map_only")
    outputs = MapOptions(
        cumulative=currents or only_sum,
        maximum=settings.flag("write_max_cur_maps"),
        currents=currents and not only_sum,
        voltages=settings.flag("write_volt_maps"),
        zero_at_focals=settings.flag("set_focal_node_currents_to_zero"),
    )
    threads, lean = settings.count("max_parallel", 0), settings.flag("low_memory_mode")
    work = project.work_folder
    run = FocalRun(landscape, focals, problem, outputs, threads=threads, lean=lean, folder=work)
    own_maps = problem.case_count * (outputs.currents + outputs.voltages)
    disk = writer.prepare(own_maps + outputs.cumulative + outputs.maximum)
    project.say(f"{mode.capitalize()}, {ids.size:,} focal nodes: {run.estimate}{disk}.")
    if run.resources.is_streamed:
        project.say(
            f"The circuit is solved in {work}, which takes {run.estimate.disk_bytes / 1e9:,.1f} GB "
            "of disk until the run ends. If the run is stopped, start it again to resume."
        )

    def write(maps: CaseMaps) -> None:
        name = "_".join(str(ids[k]) for k in maps.focals)
        if maps.current is not None:
            writer.current(f"curmap_{name}", maps.current)
        if maps.voltage is not None:
            writer.voltage(f"voltmap_{name}", maps.voltage)

    solution = run.solve(write)
    warn_of_unsolved(landscape, focals, problem, solution, ids.tolist())
    project.write_resistances(ids, solution.resistances)
    if outputs.cumulative:
        writer.current("cum_curmap", solution.sums.cumulative)
    if outputs.maximum:
        writer.current("max_curmap", solution.sums.maximum)
    shutil.rmtree(work, ignore_errors=True)


def _run_advanced(
    project: Project, habitat: Raster, landscape: Landscape, writer: _MapWriter
) -> None:
    settings = project.settings
    currents, voltages = project.advanced_outputs()
    threads, lean = settings.count("max_parallel", 0), settings.flag("low_memory_mode")
    resources, estimate, _ = choose_resources(advanced_size(landscape.shape), None, threads, lean)
    layers = np.full((2, *landscape.shape), np.nan)
    for layer, key in zip(layers, ("source_file", "ground_file"), strict=True):
        cells, values = _read_places(settings.input(key), habitat, "value", only_positive=False)
        layer.ravel()[cells] = values
    sources, grounds = project.sources_and_grounds(layers[0], layers[1])
    rule = project.conflict_rule()
    if streaming_for(has_folder=True) == "on the cluster":
        project.say("Advanced mode is solved on this machine, and does not use the cluster.")
    project.say(f"Advanced mode: {estimate}{writer.prepare(currents + voltages)}.")
    solution = solve_advanced(landscape, sources, grounds, rule, resources)
    if currents:
        writer.current("curmap", solution.current)
    if voltages:
        writer.voltage("voltmap", solution.voltage)


def _read_places(
    path: Path, habitat: Raster, what: str, *, only_positive: bool
) -> tuple[Indices, Floats]:
    """Return the cells and values of a raster on the habitat's grid, or of a list of points."""
    if is_raster(path):
        values = read_raster(path).on(habitat).ravel()
        cells = np.flatnonzero(values > 0 if only_positive else ~np.isnan(values))
        return cells, values[cells]
    values, x, y = read_list(path, what, "x", "y").T
    cells = habitat.frame.cells_at(x, y)
    if (outside := np.flatnonzero(cells < 0)).size:
        first = outside[0]
        raise InputError(
            f"{path}: {outside.size} point(s) lie outside {habitat.path.name}. The first has "
            f"{what} {values[first]:.10g}, x {x[first]:.10g} and y {y[first]:.10g}; the raster "
            f"has {habitat.frame}. Give the columns as {what}, x, y, in the raster's CRS."
        )
    is_used = values >= 0 if only_positive else values != NO_DATA
    if not only_positive:
        warn_of_repeats(cells[is_used], path, "row's cell")
    elif not is_used.all():
        warn(f"{path.name}: {(~is_used).sum():,} point(s) have a negative id, and were left out.")
    return cells[is_used], values[is_used]


class _MapWriter:
    """Applies the output options to each map."""

    def __init__(self, project: Project, habitat: Raster, landscape: Landscape) -> None:
        settings = project.settings
        self._project, self._frame = project, habitat.frame
        self._conductance = landscape.conductance
        self._suffix: Format = ".tif"
        if not settings.flag("write_as_tif"):
            self._suffix = ".asc.gz" if settings.flag("compress_grids") else ".asc"
        self._takes_log = settings.flag("log_transform_maps")
        self._masks_currents = settings.flag("set_null_currents_to_nodata")
        self._masks_voltages = settings.flag("set_null_voltages_to_nodata")

    def prepare(self, maps: int) -> str:
        """Make room for so many maps, and return words for their size if it is worth saying."""
        size = maps * math.prod(self._frame.shape) * _BYTES_A_CELL[self._suffix]
        self._project.prepare_folder(size)
        return f", and {size / 1e9:,.1f} GB of disk" if size > 1e8 else ""

    def current(self, name: str, values: Floats) -> None:
        if self._takes_log:
            flows = values > _LEAST_LOGGED_SHARE * values.max()
            values = np.log10(values, out=np.full(values.shape, np.nan), where=flows)
        self._write(name, values, self._masks_currents)

    def voltage(self, name: str, values: Floats) -> None:
        self._write(name, values, self._masks_voltages)

    def _write(self, name: str, values: Floats, is_masked: bool) -> None:
        if is_masked:
            values = np.where(self._conductance > 0, values, np.nan)
        path = write_raster(self._project.output(name), self._suffix, values, self._frame)
        self._project.written.append(path)
