"""What Circuitscape's raster and network jobs share: options, focal nodes and result tables."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from conservai_geo.connectivity.checks import LARGEST, check_sources
from conservai_geo.connectivity.pairwise.advanced import Conflict
from conservai_geo.connectivity.pairwise.focal import MODES, FocalProblem, Mode
from conservai_geo.connectivity.projects.lists import (
    MOST_FOCAL_NODES,
    read_list,
    read_pairs,
    warn_of_repeats,
    whole_numbers,
    write_list,
)
from conservai_geo.connectivity.projects.settings import Say, Settings
from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.errors import InputError, some, warn

_ONE_SOLVER = "there is one exact solver, in double precision, which plans its own memory"
WITHOUT_EFFECT = {
    **dict.fromkeys(("solver", "precision", "cholmod_batch_size"), _ONE_SOLVER),
    **dict.fromkeys(("use_64bit_indexing", "preemptive_memory_release"), _ONE_SOLVER),
    "residual_tolerance": _ONE_SOLVER,
    "point_file_contains_polygons": "focal regions are found by their ids",
    "parallelize": "every core is used unless max_parallel is set",
    **dict.fromkeys(("screenprint_log", "suppress_messages"), "log_level sets what is printed"),
}
_NAMES = """
    version data_type scenario habitat_file habitat_map_is_resistances use_reclass_table
    reclass_file connect_four_neighbors_only connect_using_avg_resistances use_polygons
    polygon_file use_mask mask_file point_file use_included_pairs included_pairs_file
    use_variable_source_strengths variable_source_file source_file ground_file
    ground_file_is_resistances use_unit_currents use_direct_grounds remove_src_or_gnd output_file
    write_cur_maps write_volt_maps write_cum_cur_map_only write_max_cur_maps log_transform_maps
    set_null_currents_to_nodata set_null_voltages_to_nodata set_focal_node_currents_to_zero
    compress_grids write_as_tif low_memory_mode max_parallel print_timings print_rusages log_file
    log_level profiler_log_file
"""
OPTIONS = [*WITHOUT_EFFECT, *_NAMES.split()]


class Project:
    """A project's settings, and the files written so far. In advanced mode `mode` is None."""

    def __init__(self, settings: Settings, say: Say) -> None:
        self.settings, self.say = settings, say
        self.written: list[Path] = []
        scenario = settings.choice("scenario", (*MODES, "advanced"), None)
        self.mode: Mode | None = next((mode for mode in MODES if mode == scenario), None)
        self.habitat_file = settings.input("habitat_file")
        self.is_resistance = self._holds_resistances("habitat_map_is_resistances")
        self._output_file = settings.output("output_file")
        if self._output_file.suffix == ".out" and self._output_file.is_dir():
            raise settings.error("output_file", "which is a folder. Name a file in it.")
        settings.skip("version")

    def output(self, ending: str) -> Path:
        """Return the path of the output with this ending."""
        return self._output_file.with_name(
            f"{self._output_file.name.removesuffix('.out')}_{ending}"
        )

    @property
    def work_folder(self) -> Path:
        """Where a circuit that is solved from disk is kept, until the outputs are written."""
        return self._output_file.with_name(f"{self._output_file.name}.unfinished-tiles")

    def prepare_folder(self, expected_bytes: float) -> None:
        """Make the output folder, and refuse a job whose files would not fit there."""
        folder = self._output_file.parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self.settings.error(
                "output_file", f"but its folder cannot be made: {error.strerror}. Choose another."
            ) from error
        if expected_bytes > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"The outputs need about {expected_bytes / 1e9:,.1f} GB of disk, and {folder} has "
                f"{free / 1e9:,.1f} GB free. Set write_cum_cur_map_only = True and write_volt_maps "
                "= False, or solve fewer pairs."
            )

    def focal_problem(
        self, mode: Mode, all_ids: Indices, point_file: Path
    ) -> tuple[Indices, FocalProblem]:
        """Return the ids that take part, in ascending order, and what to solve for them."""
        ids, pairs = np.unique(all_ids), None
        if self.settings.flag("use_included_pairs"):
            pairs = read_pairs(self.settings.input("included_pairs_file"))
            ids = pairs.keep(ids)
        if ids.size > MOST_FOCAL_NODES:
            raise InputError(
                f"{point_file} has {ids.size:,} different focal ids, and at most "
                f"{MOST_FOCAL_NODES:,} can be solved. If it is a continuous raster, it is the "
                "wrong file: focal nodes are numbered cells or regions on a background of no data."
            )
        if ids.size < 2:
            raise InputError(
                f"{point_file} has {ids.size} focal node(s) to solve for, and two are needed. Give "
                "each its own positive id, and check any list of included pairs."
            )
        included = ~np.eye(ids.size, dtype=bool) if pairs is None else pairs.included(ids)
        problem = FocalProblem(mode, included, self._strengths(mode, ids))
        has_strengths = mode == "all-to-one" and self.settings.flag("use_variable_source_strengths")
        if has_strengths and not problem.is_complete:
            warn(
                "In all-to-one mode with source strengths, Circuitscape puts 1 ampere into each "
                "excluded focal node, and so does this run. Drop the node to leave it out."
            )
            problem = replace(problem, excluded_strength=1.0)
        return ids, problem

    def conflict_rule(self) -> Conflict:
        return self.settings.choice("remove_src_or_gnd", get_args(Conflict), "keepall")

    def sources_and_grounds(self, sources: Floats, grounds: Floats) -> tuple[Floats, Floats]:
        """Turn the files' values, NaN where there is none, into amperes and conductances."""
        check_sources(abs(sources), str(self.settings.input("source_file")))
        if (negative := grounds[grounds < 0]).size:
            raise InputError(
                f"{self.settings.input('ground_file')} has a negative value, {negative[0]:g}. "
                "Correct it, or declare it as no data."
            )
        sources = np.nan_to_num(sources)
        if self.settings.flag("use_unit_currents"):
            sources = (sources != 0).astype(float)
        if self._holds_resistances("ground_file_is_resistances"):
            with np.errstate(divide="ignore", over="ignore"):
                grounds = 1 / abs(grounds)
        is_direct = self.settings.flag("use_direct_grounds") | (grounds > LARGEST)
        return sources, np.where(grounds > 1 / LARGEST, np.where(is_direct, np.inf, grounds), 0.0)

    def advanced_outputs(self) -> tuple[bool, bool]:
        """Return whether to write currents and voltages, which are advanced mode's only results."""
        # There is only one case, so its current is the cumulative current too.
        currents = self.settings.flag("write_cur_maps") | self.settings.flag(
            "write_cum_cur_map_only"
        )
        voltages = self.settings.flag("write_volt_maps")
        if not currents and not voltages:
            warn("Neither write_cur_maps nor write_volt_maps is True, so no result is written.")
        return currents, voltages

    def write_resistances(self, ids: Indices, resistances: Floats) -> None:
        if resistances.ndim == 1:
            self.write_list("resistances.out", ids, resistances)
            return
        self.write_list("resistances.out", np.append(0, ids), np.vstack([ids, resistances]))
        a, b = np.triu_indices(ids.size, 1)
        self.write_list("resistances_3columns.out", ids[a], ids[b], resistances[a, b])

    def write_list(self, ending: str, *columns: Floats | Indices) -> None:
        write_list(self.output(ending), *columns)
        self.written.append(self.output(ending))

    def write_settings(self) -> None:
        """Keep the settings under the output name itself, as Circuitscape 5 does."""
        if self._output_file.suffix == ".out":
            self.write_text(self._output_file, self.settings.text)

    def write_text(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="")
        self.written.append(path)

    def _holds_resistances(self, key: str) -> bool:
        return self.settings.flag(
            key, True, resistance=True, resistances=True, conductance=False, conductances=False
        )

    def _strengths(self, mode: Mode, ids: Indices) -> Floats:
        if mode == "pairwise" or not self.settings.flag("use_variable_source_strengths"):
            return np.ones(ids.size)
        path = self.settings.input("variable_source_file")
        table = read_list(path, "id", "strength")
        named = whole_numbers(table[:, 0], path, "focal nodes")
        warn_of_repeats(named, path, "id")
        check_sources(abs(table[:, 1]), str(path))
        given = dict(zip(named.tolist(), table[:, 1], strict=True))
        if absent := [k for k in ids.tolist() if k not in given]:
            warn(f"{path.name} gives no strength for focal node {some(absent)}, so 1 is used.")
        return np.array([given.get(k, 1.0) for k in ids.tolist()])
