"""Running a Circuitscape project."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from pathlib import Path

from conservai_geo.arguments import checks_arguments
from conservai_geo.connectivity.projects.project import OPTIONS, WITHOUT_EFFECT, Project
from conservai_geo.connectivity.projects.settings import Settings, to_standard_error
from conservai_geo.errors import collect_warnings

_LEVELS = "debug", "info", "warn", "warning", "error", "critical", "fatal"
_LOGS = "log_file", "profiler_log_file"


@checks_arguments
def run_circuitscape(
    path: str | Path, *, say: Callable[[str], None] = to_standard_error
) -> list[Path]:
    """Run a Circuitscape ``.ini`` file, write the files that Circuitscape would, and list them.

    Parameters
    ----------
    path
        The project. Its paths resolve from the working directory, then from its own folder.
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
    started, log = time.perf_counter(), list[str]()
    settings = Settings(Path(path), OPTIONS)
    is_verbose = settings.choice("log_level", _LEVELS, "info") in ("debug", "info")
    wants_costs = settings.flag("print_timings") | settings.flag("print_rusages")

    def remark(message: str) -> None:
        log.append(message)
        if is_verbose:
            say(message)

    with collect_warnings() as warnings:
        project = Project(settings, remark)
        logs = {key: settings.output(key) for key in _LOGS if settings.has(key)}
        if settings.choice("data_type", ("raster", "network"), "raster") == "raster":
            from conservai_geo.connectivity.projects.raster_job import run_raster_job as run
        else:
            from conservai_geo.connectivity.projects.network_job import run_network_job as run
        run(project)
    log += [f"warning: {warning}" for warning in warnings]
    costs = _costs(started)
    if wants_costs:
        say(costs)
    settings.report_unused(WITHOUT_EFFECT, say)
    project.write_settings()
    for key, lines in zip(_LOGS, ([*log, costs], [costs]), strict=True):
        if key in logs:
            project.write_text(logs[key], "".join(f"{line}\n" for line in lines))
    return project.written


def _costs(started: float) -> str:
    times = f"Took {time.perf_counter() - started:.2f} s, with {time.process_time():.2f} s of CPU"
    if sys.platform == "win32":
        return f"{times}."
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{times} and {peak / (1e6 if sys.platform == 'darwin' else 1e3):,.0f} MB at most."
