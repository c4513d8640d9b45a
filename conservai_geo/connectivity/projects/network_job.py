"""A Circuitscape project on a network. Outputs use the node ids of the input."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from conservai_geo.connectivity.checks import LARGEST
from conservai_geo.connectivity.estimate import Estimate
from conservai_geo.connectivity.pairwise.advanced import (
    require_both,
    settle_conflicts,
    warn_of_stranded,
)
from conservai_geo.connectivity.pairwise.cost import network_estimate
from conservai_geo.connectivity.pairwise.focal import (
    UNSOLVED,
    Mode,
    Pieces,
    point_resistances,
    solve_cases,
)
from conservai_geo.connectivity.pairwise.network import Network, Reduced
from conservai_geo.connectivity.pairwise.terminals import Terminals
from conservai_geo.connectivity.pairwise.unsolved import warn_of_cut_off
from conservai_geo.connectivity.projects.grids import NO_DATA
from conservai_geo.connectivity.projects.lists import (
    read_list,
    reclassified,
    warn_of_repeats,
    whole_numbers,
)
from conservai_geo.connectivity.projects.project import Project
from conservai_geo.connectivity.solver.lanes import Floats, Indices
from conservai_geo.errors import InputError, some, warn

_LEAST_LISTED_CURRENT = 1e-6
_BYTES_A_ROW = 26
# SuperLU's pivots are left over from subtractions, which lose about as many digits as this has.
_SAFE_CONTRAST = 1e10


def run_network_job(project: Project) -> None:
    job = _NetworkJob(project)
    if project.mode is None:
        job.run_advanced()
    else:
        job.run_focal(project.mode)


class _NetworkJob:
    def __init__(self, project: Project) -> None:
        self._project, settings, path = project, project.settings, project.habitat_file
        edges = read_list(path, "node", "node", "value")
        self._names, ends = np.unique(
            whole_numbers(edges[:, :2], path, "nodes"), return_inverse=True
        )
        values = edges[:, 2]
        if settings.flag("use_reclass_table"):
            values = reclassified(values, settings.input("reclass_file"), path.name)
        bad = values < 1 / LARGEST if project.is_resistance else (values < 0) | (values > LARGEST)
        if bad.any():
            a, b, _ = edges[bad.argmax()]
            raise InputError(
                f"{path}: the edge from {a:.0f} to {b:.0f} has the value {values[bad][0]:g}. "
                "Resistances must be above zero, and conductances finite and not negative."
            )
        conductances = np.nan_to_num(1 / values if project.is_resistance else values)
        conductances[conductances < 1 / LARGEST] = 0.0
        contrast = conductances.max() / conductances[conductances > 0].min(initial=np.inf)
        if contrast > _SAFE_CONTRAST:
            warn(
                f"The values in {path.name} differ {contrast:.0e}-fold, so results across its "
                "weakest edges may have few correct digits. Remove the edges that mark barriers."
            )
        self._network = Network(self._names.size, ends[:, 0], ends[:, 1], conductances)
        self._currents, self._voltages = (
            map(settings.flag, ("write_cur_maps", "write_volt_maps"))
            if project.mode
            else project.advanced_outputs()
        )

    def run_focal(self, mode: Mode) -> None:
        project, network = self._project, self._network
        path = project.settings.input("point_file")
        given = self._names if path.samefile(project.habitat_file) else read_list(path).ravel()
        all_ids = whole_numbers(given.astype(float), path, "nodes")
        ids, problem = project.focal_problem(mode, all_ids, path)
        is_known = self._known(ids, path)
        nodes = np.searchsorted(self._names, ids[is_known])
        only_sum = project.settings.flag("write_cum_cur_map_only")
        own_currents, any_currents = self._currents and not only_sum, self._currents or only_sum
        zero_at_focals = project.settings.flag("set_focal_node_currents_to_zero")
        estimate = self._announce(nodes.size, problem.case_count, own_currents)

        reduced = Reduced(network, nodes)
        terminals = Terminals(reduced.between())
        own = np.split(np.arange(nodes.size), np.cumsum(is_known, dtype=np.int64)[:-1])
        pieces = Pieces(own, list(np.arange(nodes.size)[:, None]))
        is_pairwise = mode == "pairwise"
        resistances = np.full(ids.size, UNSOLVED)
        if is_pairwise:
            resistances = point_resistances(terminals, pieces, problem)
        branch_sum, node_sum = np.zeros(network.heads.size), np.zeros(network.size)
        needs_cases = any_currents or self._voltages or not is_pairwise
        with estimate.progress("Solving the circuit", problem.case_count) as advance:
            for case in solve_cases(terminals, pieces, problem) if needs_cases else ():
                resistances[case.focals] = case.resistance
                voltages, outside = reduced.voltages(case.voltages), np.zeros(network.size)
                for group, amperes in zip(case.groups, case.amperes, strict=True):
                    outside[nodes[group]] = abs(amperes)
                branches = network.branch_currents(voltages)
                through = network.node_currents(branches, outside)
                if zero_at_focals:
                    through[nodes[np.concatenate(case.groups)]] = 0.0
                branch_sum, node_sum = branch_sum + branches, node_sum + through
                name = "".join(f"_{ids[k]}" for k in case.focals)
                shown = np.isin(network.component, network.component[nodes[case.groups[0]]])
                if own_currents:
                    self._write_currents(name, branches, through, shown)
                if self._voltages:
                    project.write_list(f"voltages{name}.txt", self._names[shown], voltages[shown])
                advance(1)
        warn_of_cut_off(problem, resistances, ids.tolist(), ~is_known)
        project.write_resistances(ids, resistances)
        if any_currents:
            self._write_currents("_cum", branch_sum, node_sum, np.ones(network.size, bool))

    def run_advanced(self) -> None:
        project, network = self._project, self._network
        given = project.sources_and_grounds(
            self._by_node("source_file"), self._by_node("ground_file")
        )
        sources, grounds = settle_conflicts(*given, project.conflict_rule())
        require_both(sources, grounds)
        self._announce(0, 1, self._currents)
        direct, leaks = np.flatnonzero(np.isinf(grounds)), np.where(np.isinf(grounds), 0.0, grounds)
        reduced = Reduced(network, direct, leaks)
        warn_of_stranded(int(np.count_nonzero(sources[~reduced.is_anchored])))
        voltages = reduced.voltages(np.zeros(direct.size), sources)
        outside = abs(sources) * reduced.is_anchored + abs(voltages) * leaks
        outside[direct] = abs(network.links[direct] @ voltages)
        if self._currents:
            branches = network.branch_currents(voltages)
            through = network.node_currents(branches, outside)
            self._write_currents("", branches, through, np.ones(network.size, bool))
        if self._voltages:
            project.write_list("voltages.txt", self._names, voltages)

    def _announce(self, terminals: int, cases: int, with_currents: bool) -> Estimate:
        network = self._network
        rows = network.size if self._voltages else 0
        if with_currents:
            rows += network.size + network.heads.size
        estimate = network_estimate(network.heads.size, terminals, cases * rows)
        estimate.require("This network", "Use fewer focal nodes or edges.")
        self._project.prepare_folder(cases * rows * _BYTES_A_ROW)
        self._project.say(f"A network of {network.size:,} nodes: {estimate}.")
        return estimate

    def _known(self, ids: Indices, path: Path) -> NDArray[np.bool_]:
        is_known = np.isin(ids, self._names)
        if not is_known.all():
            warn(f"{path.name} names nodes that have no edge: {some(ids[~is_known].tolist())}.")
        return is_known

    def _by_node(self, key: str) -> Floats:
        path = self._project.settings.input(key)
        table = read_list(path, "node", "value")
        ids = whole_numbers(table[:, 0], path, "nodes")
        warn_of_repeats(ids, path, "node")
        is_known, values = self._known(ids, path), np.full(self._network.size, np.nan)
        values[np.searchsorted(self._names, ids[is_known])] = table[is_known, 1]
        return np.where(values == NO_DATA, np.nan, values)

    def _write_currents(
        self, name: str, branches: Floats, through: Floats, shown: NDArray[np.bool_]
    ) -> None:
        names, live = self._names, branches > _LEAST_LISTED_CURRENT
        ends = names[self._network.heads[live]], names[self._network.tails[live]]
        self._project.write_list(f"branch_currents{name}.txt", *ends, branches[live])
        self._project.write_list(f"node_currents{name}.txt", names[shown], through[shown])
