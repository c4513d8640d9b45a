"""The commands that run Circuitscape and Omniscape projects."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

_Job = Annotated[Path, typer.Argument(metavar="JOB.ini", help="The project file.")]
_Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A dask cluster to solve the tiles on.")
]


def circuitscape(job: _Job, scheduler: _Scheduler = None) -> None:
    """Run a Circuitscape project, and write the files that Circuitscape would."""
    with _rare_collection(), _cluster(scheduler):
        from conservai_geo.connectivity import run_circuitscape

        print(*run_circuitscape(job), sep="\n")


def omniscape(
    job: _Job,
    legacy_edges: Annotated[
        bool,
        typer.Option(
            "--legacy-edges",
            help="Repeat Omniscape's fault at the top and left borders, to match its maps.",
        ),
    ] = False,
    scheduler: _Scheduler = None,
) -> None:
    """Run an Omniscape project. A run that was killed resumes."""
    with _rare_collection(), _cluster(scheduler):
        from conservai_geo.connectivity import run_omniscape

        print(*run_omniscape(job, legacy_edges=legacy_edges), sep="\n")


def _cluster(address: str | None) -> AbstractContextManager[object]:
    if address is None:
        return nullcontext()
    from conservai_geo.scheduler import use_scheduler

    return use_scheduler(address)


@contextmanager
def _rare_collection() -> Iterator[None]:
    """Spare a short run the garbage collector's walks over all that numba imports."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(*thresholds)
