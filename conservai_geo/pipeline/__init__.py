"""The steps from a study to a result, in order."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from conservai_geo.errors import collect_warnings
from conservai_geo.export.finish import finish_result
from conservai_geo.pipeline.assessment import Rules, assess
from conservai_geo.pipeline.cost import Estimate, estimate, require_room
from conservai_geo.pipeline.plan import Plan, make_plan
from conservai_geo.pipeline.provenance import portable, provenance
from conservai_geo.pipeline.terms import compute_terms
from conservai_geo.result import Result, open_result
from conservai_geo.scheduler import use_scheduler
from conservai_geo.store.folder import new_result, refuse_replacing
from conservai_geo.store.geotiff import LayerWriter
from conservai_geo.study import Study, load_study


def check(study: Study | str | Path) -> Estimate:
    """Open every input and search the catalog, without running the study.

    Returns
    -------
    Estimate
        The grid's size, and the rough download, memory, disk and time of a run.

    Raises
    ------
    InputError
        With one line for each problem.
    """
    return estimate(make_plan(_loaded(study), cache=None))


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

    Raises
    ------
    InputError
        For bad input, with the file, the place and the mend.
    """
    out = Path(out).expanduser().resolve()
    cache = out / ".cache" if cache is None else Path(cache).expanduser().resolve()
    with collect_warnings() as warnings:
        plan = make_plan(_loaded(study), cache)
        with new_result(out) as folder, use_scheduler(scheduler):
            require_room(estimate(plan), out)
            _write_result(plan, folder, cache, warnings)
    return open_result(out)


def _write_result(plan: Plan, folder: Path, cache: Path, warnings: list[str]) -> None:
    study, area = plan.study, plan.area
    manifest = provenance(plan)
    saved = study.learn and study.learn.saved
    inputs = {(study._folder / name).resolve() for name in manifest["inputs"]}
    refuse_replacing(folder.parent, inputs - {saved})
    if saved:
        shutil.copyfile(saved, folder / "weights.json")
    with tempfile.TemporaryDirectory(dir=folder, prefix=".scratch") as scratch:
        found = compute_terms(plan, Path(scratch), cache)
        weighting = found.weighting
        rules = Rules(
            weighting.terms,
            weighting.covariance,
            area.zones,
            study.habitat.breaks,
            study.change.threshold,
            study.change.min_hectares,
        )
        writer = LayerWriter(folder, Path(scratch), area.inside, weighting.record["weights"])
        entries, tables = assess(writer, found.layers, found.outcomes, rules)
    weighting.save(folder / "weights.json")
    manifest |= weighting.record | entries | found.record | {"warnings": portable(warnings, study)}
    shapes = {"boundary": area.boundary, "zones": area.zones}
    finish_result(folder, manifest, shapes | found.tables | tables, zarr=study.output.zarr)


def _loaded(study: Study | str | Path) -> Study:
    return study if isinstance(study, Study) else load_study(study)
