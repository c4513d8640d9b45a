"""The pairwise, one-to-all and all-to-one modes on a raster."""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path

import numpy as np

from conservai_geo.cache import cache_key
from conservai_geo.connectivity.pairwise.circuit import PASS
from conservai_geo.connectivity.pairwise.cost import (
    JobSize,
    choose_resources,
    streaming_for,
)
from conservai_geo.connectivity.pairwise.focal import (
    UNSOLVED,
    FocalProblem,
)
from conservai_geo.connectivity.pairwise.focal_cells import Focals
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.layout import Layout
from conservai_geo.connectivity.pairwise.maps import CaseMaps, MapOptions, Sums
from conservai_geo.connectivity.pairwise.ways import FocalSolution, Solver, can_sort
from conservai_geo.connectivity.pairwise.workspace import workspace

# Raise this when anything that a streamed job keeps on disk changes.
_STREAMED_VERSION = 2


class FocalRun:
    """A job that is laid out and estimated, and ready to `solve`.

    If it is streamed, it works within `folder` and resumes from what it finds there, until it is
    told to `discard` that. With no folder it works in a temporary one, and uses no cluster.
    `other_maps` counts the whole maps that the caller holds at most, the sums among them, and
    `other_bytes` is what else it holds.
    """

    def __init__(
        self,
        landscape: Landscape,
        focals: Focals,
        problem: FocalProblem,
        outputs: MapOptions,
        *,
        threads: int | None = None,
        lean: bool = False,
        folder: Path | None = None,
        other_maps: int = 5,
        other_bytes: float = 0,
    ) -> None:
        self._problem, self._outputs = problem, outputs
        if problem.is_complete and (problem.mode != "pairwise" or focals.count == 2):
            # Every region is shorted in every case, so each may as well be one node.
            landscape = landscape.shorted(focals.cells, focals.focal)
        layout = self._layout = Layout(landscape, focals)
        is_sorted = can_sort(layout, problem, outputs)
        cases = focals.count * (1 + outputs.dissipation) if is_sorted else problem.case_count
        job = JobSize(
            shape=landscape.shape,
            terminals=layout.terminals.size,
            cases=cases if outputs.any_map else 0,
            maps_each=outputs.maps_each,
            is_sorted=is_sorted,
            other_maps=other_maps,
            other_bytes=other_bytes,
            summed_maps=outputs.summed_maps,
            has_routes=outputs.routes,
            regions=focals.count if problem.mode == "pairwise" else 0,
            focal_cells=layout.focal.cells.size + landscape.members.size,
        )
        # With very long outlines, the dense network costs more than shorting them case by case.
        separately = None if layout.pieces.are_points else problem.case_count
        self.resources, self.estimate, self._is_separate = choose_resources(
            job, separately, threads, lean, streaming_for(has_folder=folder is not None)
        )
        self._passes = 1 + job.sweeps(self.resources)
        if self._is_separate:
            circuits = math.ceil(problem.case_count / (self.resources.pairs if job.regions else 1))
            sweeps = max(self._passes - 1, circuits) * outputs.any_map
            self._passes = circuits + sweeps + 2 * outputs.routes
        self._folder = None
        if folder is not None and self.resources.is_streamed:
            inputs = landscape.conductance, landscape.members, landscape.leaders
            asked = *astuple(focals), *astuple(problem), astuple(outputs)
            key = cache_key(_STREAMED_VERSION, astuple(landscape.neighbourhood), *inputs, *asked)
            self._folder = Path(folder).resolve() / f"circuit-{key[:16]}"

    def solve(self, each: Callable[[CaseMaps], None] = lambda maps: None) -> FocalSolution:
        """Solve every case, handing its own maps to `each` if any are asked for."""
        layout, is_pairwise = self._layout, self._problem.mode == "pairwise"
        count = layout.focals.count
        solution = FocalSolution(
            np.where(np.eye(count), 0.0, UNSOLVED) if is_pairwise else np.full(count, UNSOLVED),
            Sums.empty(layout.landscape.shape, self._outputs),
        )
        with (
            workspace(self._folder, self.resources, self.estimate) as factorise,
            self.estimate.progress("Solving the circuit", self._passes * PASS) as advance,
        ):
            solver = Solver(factorise, advance, self.resources, self._outputs, solution, each)
            if not self._is_separate:
                solver.solve_together(layout, self._problem)
                return solution
            if self._outputs.routes:
                solver.map_routes(layout)
            (solver.solve_wired if is_pairwise else solver.solve_afresh)(layout, self._problem)
        return solution

    def discard(self) -> None:
        """Delete what was kept for resuming, once the solution is safe elsewhere."""
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
