"""Running an Omniscape project."""

from __future__ import annotations

import itertools
import math
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from conservai_geo.arguments import checks_arguments
from conservai_geo.connectivity.checks import check_sources, to_conductance
from conservai_geo.connectivity.projects.grids import Format, Raster, read_raster, write_raster
from conservai_geo.connectivity.projects.lists import reclassified
from conservai_geo.connectivity.projects.settings import Settings, to_standard_error
from conservai_geo.connectivity.solver.lanes import Floats
from conservai_geo.connectivity.windows.omniscape import Limits, Omniscape
from conservai_geo.errors import InputError, warn

_WITHOUT_EFFECT = {
    **dict.fromkeys(("solver", "precision"), "there is one exact solver, in double precision"),
    "parallel_batch_size": "windows are shared out in tiles",
    "suppress_cs_messages": "single windows print nothing",
}
_CONDITION_OPTIONS = (
    "condition{}_file condition{}_future_file comparison{} condition{}_lower condition{}_upper"
)
_NAMES = """
    resistance_file resistance_is_conductance resistance_file_is_conductance source_file
    source_from_resistance r_cutoff source_threshold project_name radius block_size buffer
    connect_four_neighbors_only correct_artifacts calc_flow_potential calc_normalized_current
    write_raw_currmap write_as_tif mask_nodata reclassify_resistance reclass_table
    write_reclassified_resistance allow_different_projections parallelize conditional n_conditions
    compare_to_future
"""
_OPTIONS = [
    *_WITHOUT_EFFECT,
    *(option.format(n) for n in (1, 2) for option in _CONDITION_OPTIONS.split()),
    *_NAMES.split(),
]


@checks_arguments
def run_omniscape(
    path: str | Path,
    *,
    legacy_edges: bool = False,
    say: Callable[[str], None] = to_standard_error,
) -> list[Path]:
    """Run an Omniscape ``.ini`` file, write the files that Omniscape would, and list them.

    Tiles run on dask's current cluster if there is one, and a killed run resumes.

    Parameters
    ----------
    path
        The project. Its paths resolve from the working directory, then from its own folder.
    legacy_edges
        Whether to repeat Omniscape's fault at the top and left borders.
    say
        Receives the estimate and other remarks, which by default go to standard error. Problems
        with the data are issued as warnings.

    Returns
    -------
    list of pathlib.Path
        The files that were written.

    Raises
    ------
    InputError
        If an option or a file cannot be used, or the job does not fit in memory or on the disk.
    """
    settings = Settings(Path(path), _OPTIONS)
    resistance = read_raster(settings.input("resistance_file"))
    resistance.warn_unless_square()
    project = settings.output("project_name")
    values, conductance = _conductance(settings, resistance)
    anywhere = settings.flag("allow_different_projections")

    def read(key: str) -> Floats:
        return read_raster(settings.input(key)).on(resistance, anywhere=anywhere)

    source = _source(settings, conductance, read)
    limits, condition_layers = _conditions(settings, read)
    outputs = {
        "current": ("cum_currmap", settings.flag("write_raw_currmap", True)),
        "flow_potential": ("flow_potential", settings.flag("calc_flow_potential")),
        "normalized_current": ("normalized_cum_currmap", settings.flag("calc_normalized_current")),
    }
    names = {key: name for key, (name, is_written) in outputs.items() if is_written}
    if not names:
        warn("write_raw_currmap is false and no other map is asked for, so it is written anyway.")
        names = {"current": "cum_currmap"}
    job = _job(settings, limits, set(names) != {"current"}, legacy_edges)
    suffix: Format = ".tif" if settings.flag("write_as_tif", True) else ".asc"
    is_masked = np.isnan(values) & settings.flag("mask_nodata", True)
    keeps_classes = settings.flag("reclassify_resistance") and settings.flag(
        "write_reclassified_resistance"
    )
    threads, estimate = job.plan(values.shape, None if settings.flag("parallelize", True) else 1)
    settings.report_unused(_WITHOUT_EFFECT, say)
    say(f"Moving windows of radius {job.radius}, block {job.block}: {estimate}.")

    work = _work_folder(project, values.size, say)
    maps = job.run([conductance, source, *condition_layers], work / "tiles", threads, estimate)
    results = {name: np.where(is_masked, np.nan, maps[key]) for key, name in names.items()}
    if keeps_classes:
        results["classified_resistance"] = values
    staged = work / "outputs"
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(parents=True)
    for name, result in results.items():
        write_raster(staged / name, suffix, result, resistance.frame)
    (staged / "config.ini").write_text(settings.text, encoding="utf-8", newline="")
    folder = staged.rename(_unused_name(project))
    shutil.rmtree(work, ignore_errors=True)
    return sorted(folder.iterdir())


def _conductance(settings: Settings, raster: Raster) -> tuple[Floats, Floats]:
    """Return the values after any reclassification, and the conductances."""
    values = raster.values
    if settings.flag("reclassify_resistance"):
        values = reclassified(values, settings.input("reclass_table"), raster.path.name)
    keys = "resistance_is_conductance", "resistance_file_is_conductance"
    is_resistance = not sum(map(settings.flag, keys))
    return values, to_conductance(values, str(raster.path), is_resistance=is_resistance)


def _source(settings: Settings, conductance: Floats, read: Callable[[str], Floats]) -> Floats:
    if settings.flag("source_from_resistance"):
        cutoff = settings.number("r_cutoff", math.inf, least=0)
        return np.where(conductance >= (1 / cutoff if cutoff else math.inf), conductance, 0.0)
    source = read("source_file")
    check_sources(source, str(settings.input("source_file")))
    return np.where(source >= max(settings.number("source_threshold", 0.0), 0.0), source, 0.0)


def _conditions(
    settings: Settings, read: Callable[[str], Floats]
) -> tuple[tuple[Limits, ...], list[Floats]]:
    if not settings.flag("conditional"):
        return (), []
    count = settings.count("n_conditions", 1, least=1)
    if count > 2:
        raise settings.error("n_conditions", "but it must be 1 or 2.")
    futures = settings.choice("compare_to_future", ("1", "2", "both"), "").replace("both", "12")
    if "2" in futures and count == 1:
        warn("compare_to_future names condition 2, which is not used, as n_conditions is 1.")
    limits, layers = list[Limits](), []
    for n in map(str, range(1, count + 1)):
        present = read(f"condition{n}_file")
        layers += [present, read(f"condition{n}_future_file") if n in futures else present]
        if settings.choice(f"comparison{n}", ("within", "equal", "equals"), "within") != "within":
            limits.append(None)
            continue
        lower, upper = (settings.number(f"condition{n}_{end}", 0.0) for end in ("lower", "upper"))
        if lower > upper:
            raise InputError(
                f"{settings.path}: condition{n}_lower ({lower:g}) is above condition{n}_upper "
                f"({upper:g}), so no source could match. For a range of 1 either way, use -1 and 1."
            )
        limits.append((lower, upper))
    return tuple(limits), layers


def _job(
    settings: Settings, limits: tuple[Limits, ...], flow_potential: bool, legacy_edges: bool
) -> Omniscape:
    block = settings.count("block_size", 1, least=1)
    if block % 2 == 0:
        warn(f"block_size must be odd, so {block + 1} is used in place of {block}.")
    return Omniscape(
        radius=settings.count("radius", None, least=1),
        block=block | 1,
        buffer=settings.count("buffer", 0),
        diagonals=not settings.flag("connect_four_neighbors_only"),
        flow_potential=flow_potential,
        corrects_artifacts=settings.flag("correct_artifacts", True),
        conditions=limits,
        legacy_edges=legacy_edges,
    )


def _work_folder(project: Path, cells: int, say: Callable[[str], None]) -> Path:
    """Make the folder where finished tiles wait, so that a killed run can resume."""
    work = project.with_name(f"{project.name}.unfinished-tiles")
    if finished := len(list(work.glob("tiles/*/*.npz"))):
        say(f"Resuming: {finished:,} finished tiles are in {work}.")
    try:
        work.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{work} cannot be made: {error.strerror}. Change project_name."
        ) from error
    needed, free = 200 * cells, shutil.disk_usage(work).free
    if needed > free and not finished:
        work.rmdir()
        raise InputError(
            f"The tiles and maps need up to {needed / 1e9:,.1f} GB of disk, and {work.parent} has "
            f"{free / 1e9:,.1f} GB free. Point project_name at a larger disk."
        )
    return work


def _unused_name(project: Path) -> Path:
    """Never overwrite an earlier result: number the folder, as Omniscape does."""
    numbered = (project.with_name(f"{project.name}_{n}") for n in itertools.count(1))
    return next(path for path in itertools.chain([project], numbered) if not path.exists())
