"""Moving windows beside the first release, in CPU seconds and with the maps compared.

python -m benchmarks.connectivity_windows [JOB ...]
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr

from benchmarks import connectivity_jobs as jobs
from benchmarks.measure import report
from benchmarks.release import compare
from conservai_geo import connectivity

Job = Callable[[], dict[str, np.ndarray]]


def _layer(values: np.ndarray) -> xr.DataArray:
    return xr.DataArray(values, dims=("y", "x"))


def _maps(layers: xr.Dataset) -> dict[str, np.ndarray]:
    return {str(name): layer.values for name, layer in layers.compute().items()}


def omniscape(
    resistance: np.ndarray, radius: int, block: int, *, conditional: bool = False
) -> dict[str, np.ndarray]:
    """Solve the current and the flow potential, with forest as the source."""
    slope = _layer(np.indices(resistance.shape).sum(axis=0, dtype=float))
    conditions = [connectivity.Condition(slope, within=(-radius, 5))] if conditional else []
    layers = _layer(resistance), _layer(1.0 * (resistance == 1))
    return _maps(
        connectivity.window_currents(*layers, radius=radius, block=block, conditions=conditions)
    )


def index(resistance: np.ndarray, radius: int, block: int | None = None) -> dict[str, np.ndarray]:
    """Compute C from a resistance map, as a study does."""
    layers = _layer(resistance), _layer(np.nan_to_num(1 / resistance))
    return _maps(connectivity.connectivity_index(*layers, radius=radius, block=block))


def warm_up() -> None:
    """Import what the jobs need, and load their kernels."""
    omniscape(np.ones((15, 15)), 4, 3)
    index(np.ones((15, 15)), 4, 3)


def list_jobs() -> dict[str, tuple[Job, float]]:
    """Return each job, with the most that its CPU time may be as a share of the release's."""
    holes = jobs.resistance("frederick")
    barriers, whole = np.nan_to_num(holes, nan=np.inf), np.nan_to_num(holes, nan=100)
    # By default a study's radius is 1 km, which is 33 cells of 30 m. It is never over 40 cells.
    return {
        "block_21": (partial(omniscape, holes, 100, 21), 0.5),
        "block_11": (partial(omniscape, holes, 100, 11), 0.5),
        "c": (partial(index, jobs.mirrored(whole, 1e6), 33), 0.5),
        "c_radius_40": (partial(index, jobs.mirrored(whole, 1e6), 40), 0.5),
        "c_barriers": (partial(index, barriers, 33), 0.5),
        "c_holes": (partial(index, holes, 33), 0.5),
        "c_block_1": (partial(index, barriers[:120, :120], 10, 1), 1),
        "block_1": (partial(omniscape, holes[300:450, 100:250], 15, 1), 1),
        "conditional": (partial(omniscape, holes, 40, 9, conditional=True), 1),
        "all_edge": (partial(omniscape, holes[300:400, 100:200], 100, 5), 1),
        "wide": (partial(omniscape, holes, 200, 81), 1),
    }


def main() -> None:
    every = list_jobs()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=every, help=f"any of {', '.join(every)}")
    met = []
    for name in parser.parse_args().jobs:
        job, limit = every[name]
        old, new = compare(job, warm_up=warm_up)
        met.append(
            report(f"{name}, CPU time over the release's", new.job_s / old.job_s, at_most=limit)
        )
        worst = max(jobs.difference(new.result[key], old.result[key]) for key in old.result)
        met.append(report("  the maps differ by", worst, at_most=1e-6))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
