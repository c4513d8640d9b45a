"""Checking a study, and running it."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, collect_notes, collect_warnings
from conservai_geo.pipeline import steps
from conservai_geo.pipeline.cost import Estimate, estimate, require_room
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.products import declare, write_products
from conservai_geo.pipeline.provenance import input_files, portable, provenance
from conservai_geo.pipeline.step import Run
from conservai_geo.result import Result, open_result
from conservai_geo.scheduler import use_scheduler
from conservai_geo.store.folder import new_result
from conservai_geo.store.manifest import MANIFEST, read_manifest
from conservai_geo.store.result import write_zarr
from conservai_geo.study import Study, load_study


@checks_arguments
def check(study: Study | str | Path) -> Estimate:
    """Open every input and search the catalog, without running the study.

    Parameters
    ----------
    study
        A study file, or a `Study` built in code.

    Returns
    -------
    Estimate
        The grid's size, and the rough download, memory, disk and time of a run. Its `notes` say
        what was used, and its `warnings` what was not, or may be wrong.

    Raises
    ------
    InputError
        With one line for each problem.

    Examples
    --------
    >>> import tempfile
    >>> from conservai_geo.demo import write_demo
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     check(write_demo(Path(folder))).resolution_m
    10.0
    """
    with collect_warnings() as warnings, collect_notes() as notes:
        cost = estimate(Plan(_loaded(study), steps.STEPS, cache=None))
    return replace(cost, warnings=tuple(warnings), notes=tuple(notes))


@checks_arguments
def run(
    study: Study | str | Path,
    out: str | Path = "results",
    *,
    scheduler: str | None = None,
    cache: str | Path | None = None,
) -> Result:
    """Run a study, and write its layers, QGIS project and report.

    Parameters
    ----------
    study
        A study file, or a `Study` built in code.
    out
        The result's folder. An earlier result there stays whole until this one is finished.
    scheduler
        The address of a dask cluster whose workers see the same files. By default, dask's current
        client if there is one, and else this machine's threads.
    cache
        Where finished blocks are kept, so that a run resumes and reuses what has not changed.
        By default ``.cache`` in `out`. Several studies can share one.

    Returns
    -------
    Result
        The layers, tables and manifest in `out`.

    Raises
    ------
    InputError
        For bad input, with the file, the place and the fix.

    Examples
    --------
    >>> import tempfile
    >>> import xarray as xr
    >>> cover = xr.DataArray([[20, 40], [60, 80]], {"y": [75, 25], "x": [500_025, 500_075]})
    >>> cover = cover.rio.write_crs(32633)
    >>> study = Study(area={"like": cover}, features={"cover": {"path": cover, "range": [0, 80]}})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     run(study, folder).layers["habitat"].values.tolist()
    [[[0.25, 0.5], [0.75, 1.0]]]
    """
    out = Path(out).expanduser().resolve()
    cache = out / ".cache" if cache is None else Path(cache).expanduser().resolve()
    if (out / MANIFEST).exists() and "published" in read_manifest(out):
        raise InputError(
            f"{out} holds a public copy, and a run's result shows where the stations are. "
            "Choose another folder, and then make the copy again with `conservai publish`."
        )
    with collect_warnings() as warnings, collect_notes() as notes:
        plan = Plan(_loaded(study), steps.STEPS, cache)
        with (
            new_result(out, input_files(plan)) as folder,
            use_scheduler(scheduler),
        ):
            require_room(estimate(plan), out)
            with tempfile.TemporaryDirectory(dir=folder, prefix=".scratch") as scratch:
                run = Run(
                    folder=folder,
                    scratch=Path(scratch),
                    area=plan.area,
                    manifest=provenance(plan),
                    declare=declare,
                    plan=plan,
                    cache=cache,
                )
                for step, inputs in plan.inputs.items():
                    run.found[step] = step.run(run, inputs)
                run.record(
                    warnings=portable(warnings, plan.study), notes=portable(notes, plan.study)
                )
                result = run.finish()
            if plan.study.output.zarr:
                write_zarr(result)
            write_products(result)
    return open_result(out)


def _loaded(study: Study | str | Path) -> Study:
    return study if isinstance(study, Study) else load_study(Path(study))
