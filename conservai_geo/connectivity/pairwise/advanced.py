"""The advanced mode: any sources and grounds, solved once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from conservai_geo.cache import Arrays
from conservai_geo.connectivity.pairwise.circuit import PASS, CircuitInMemory, Sweep
from conservai_geo.connectivity.pairwise.cost import Resources, advanced_size
from conservai_geo.connectivity.pairwise.currents import throughflow
from conservai_geo.connectivity.pairwise.focal_cells import PieceCells
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.tile import Box, Injection, OpenTile
from conservai_geo.connectivity.pairwise.tree import Tiling
from conservai_geo.connectivity.pairwise.unsolved import EXTREME_CONTRAST
from conservai_geo.connectivity.solver.lanes import Floats
from conservai_geo.connectivity.solver.neighbourhood import GROUNDED
from conservai_geo.errors import InputError, warn

Conflict = Literal["keepall", "rmvsrc", "rmvgnd", "rmvall"]


@dataclass(frozen=True)
class Solution:
    current: Floats
    voltage: Floats


def settle_conflicts(sources: Floats, grounds: Floats, rule: Conflict) -> tuple[Floats, Floats]:
    """Apply the rule where a source and a ground coincide. A source overrides a direct ground."""
    sources, grounds = _apply_rule(sources, grounds, rule)
    return sources, np.where((sources != 0) & np.isinf(grounds), 0.0, grounds)


def _apply_rule(sources: Floats, grounds: Floats, rule: Conflict) -> tuple[Floats, Floats]:
    both = (sources != 0) & (grounds != 0)
    if rule in ("rmvsrc", "rmvall"):
        sources = np.where(both, 0.0, sources)
    if rule in ("rmvgnd", "rmvall"):
        grounds = np.where(both, 0.0, grounds)
    return sources, grounds


def require_both(sources: Floats, grounds: Floats) -> None:
    """Refuse a circuit that lacks sources or grounds."""
    for name, values in (("source", sources), ("ground", grounds)):
        if not values.any():
            raise InputError(
                f"No {name} is left to solve for. Check that the {name}s lie on places with data, "
                "and the rule for places that are both source and ground (remove_src_or_gnd)."
            )


def warn_of_stranded(count: int) -> None:
    if count:
        warn(f"{count:,} source(s) have no path to any ground, and were left out.")


def solve_advanced(
    landscape: Landscape, sources: Floats, grounds: Floats, rule: Conflict, resources: Resources
) -> Solution:
    """Solve for amperes put in at each cell and conductances to ground, infinite if direct."""
    injection = _injection(landscape, sources, grounds, rule)
    current, voltage = np.zeros((2, *landscape.shape))
    is_live = np.zeros(landscape.shape, bool)

    def measure(tile: OpenTile) -> Arrays:
        solved = tile.solve(slice(2))
        return {"flow": throughflow(solved)[..., 0], "values": solved.values[solved.nodes, :2]}

    def collect(box: Box, found: Arrays) -> None:
        current[box] += found["flow"]
        voltage[box], is_live[box] = found["values"][..., 0], found["values"][..., 1] > 0.5

    estimate = advanced_size(landscape.shape).estimate(resources)
    with estimate.progress("Solving the circuit", 2 * PASS) as advance:
        tiling = Tiling(landscape, np.array([landscape.earth]), PieceCells(), injection)
        # The second case raises earth to one volt, which marks the cells that have a path to it.
        sweep = Sweep(np.array([[0.0, 1.0]]), measure, collect)
        with CircuitInMemory(tiling, resources, advance) as circuit:
            circuit.descend(sweep)
    warn_of_stranded(int(np.count_nonzero(injection.sources[~is_live])))
    voltage *= is_live
    amperes = abs(injection.sources).sum()
    if abs(voltage).max() > landscape.highest_voltage * amperes:
        warn(f"Currents near some sources are unreliable. {EXTREME_CONTRAST}")
    current += (abs(injection.sources) + abs(voltage) * injection.leaks) / 2
    current *= is_live
    voltage[injection.leaks == GROUNDED] = 0.0
    voltage.ravel()[landscape.members] = voltage.ravel()[landscape.leaders]
    return Solution(np.minimum(landscape.pool(current), amperes), voltage)


def _injection(landscape: Landscape, sources: Floats, grounds: Floats, rule: Conflict) -> Injection:
    """Settle conflicts, and gather each region's sources and grounds on its leading cell."""
    sources, grounds = _apply_rule(sources, grounds, rule)
    is_node = landscape.conductance > 0
    is_node.ravel()[landscape.members] = True
    for name, values in (("source", sources), ("ground", grounds)):
        if (lost := np.argwhere((values != 0) & ~is_node) + 1).size:
            warn(
                f"{len(lost):,} {name}(s) lie on no passable cell, and were left out. The first is "
                f"at row {lost[0, 0]}, column {lost[0, 1]}."
            )
    is_node.ravel()[landscape.members] = landscape.members == landscape.leaders
    sources, grounds = (
        np.where(is_node, landscape.pool(x.copy()), 0.0) for x in (sources, grounds)
    )
    # Between different cells of a region, both versions of Circuitscape only ever remove the
    # source, or else a direct ground.
    in_regions: Conflict = "rmvsrc" if rule in ("rmvsrc", "rmvall") else "keepall"
    sources, grounds = settle_conflicts(sources, grounds, in_regions)
    require_both(sources, grounds)
    return Injection(sources, np.minimum(grounds, GROUNDED))
