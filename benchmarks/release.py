"""Running one job under the first release and under today's code, each in a process of its own.

    old, new = compare(partial(my_job, folder))
    report("CPU time over the release's", new.cpu_s / old.cpu_s, at_most=0.5)

A job is a function without arguments, and may use only those names of `conservai_geo` that both
have. What it returns comes back as `result`.
"""

from __future__ import annotations

import io
import os
import pickle
import runpy
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
from numba.core import event

from benchmarks.measure import measure

RELEASE = "a126ced"
ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Run:
    """What a job cost, without the time that numba took to compile."""

    cpu_s: float  # of the whole process and its children
    job_s: float  # CPU time of the call alone, in that one process
    peak_mb: float
    result: Any

    def __str__(self) -> str:
        return f"{self.cpu_s:.2f} s CPU ({self.job_s:.2f} s in the job), {self.peak_mb:.0f} MB"


def release_folder() -> Path:
    """Unpack the release from git's history. It is kept, and so are its compiled kernels."""
    folder = Path(tempfile.gettempdir()) / f"conservai-geo-{RELEASE}"
    if not folder.exists():
        command = ["git", "archive", RELEASE, "catalogs", "conservai_geo", "plugins"]
        archive = subprocess.check_output(command, cwd=ROOT)
        unpacked = Path(tempfile.mkdtemp())
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(unpacked, filter="data")
        unpacked.rename(folder)
    return folder


def run(
    job: Callable[[], Any],
    *,
    release: bool = False,
    warm_up: Callable[[], Any] = lambda: None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Run:
    """Run a job. `warm_up` runs first in the same process, and is left out of `job_s`.

    Compiling takes memory too, so run a small job beforehand if the peak matters.
    """
    code = release_folder() if release else ROOT
    search_path = os.pathsep.join(map(str, [code, code / "plugins", ROOT]))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "job.pickle"
        file.write_bytes(cloudpickle.dumps((warm_up, job)))
        command = [sys.executable, "-P", "-m", "benchmarks.release", str(file)]
        cost = measure(command, cwd, {**(env or {}), "PYTHONPATH": search_path})
        result, job_s, compiling_s = pickle.loads(file.read_bytes())
    return Run(cost.cpu_s - compiling_s, job_s - compiling_s, cost.peak_mb, result)


def compare(job: Callable[[], Any], **options: Any) -> tuple[Run, Run]:
    """Run a job under the release and then under today's code, and print what each cost."""
    old, new = run(job, release=True, **options), run(job, **options)
    print(f"  release {RELEASE}: {old}\n  today: {new}", flush=True)
    return old, new


def conservai(*arguments: str | Path) -> None:
    """Run the command line, as in `compare(partial(conservai, "run", "study.toml"))`."""
    sys.argv = ["conservai", *map(str, arguments)]
    try:
        runpy.run_module("conservai_geo", run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise


class _CompileClock(event.Listener):
    """Adds up the CPU time spent under numba's lock, which one thread may take many times over."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._starts: dict[int, list[float]] = {}

    def on_start(self, _: event.Event) -> None:
        self._starts.setdefault(threading.get_ident(), []).append(time.thread_time())

    def on_end(self, _: event.Event) -> None:
        starts = self._starts[threading.get_ident()]
        start = starts.pop()
        if not starts:
            self.seconds += time.thread_time() - start


def _run_here(file: Path) -> None:
    clock = _CompileClock()
    event.register("numba:compiler_lock", clock)
    warm_up, job = pickle.loads(file.read_bytes())
    warm_up()
    start, compiled = time.process_time(), clock.seconds
    result = job()
    job_s = time.process_time() - start + compiled
    file.write_bytes(cloudpickle.dumps((result, job_s, clock.seconds)))


if __name__ == "__main__":
    _run_here(Path(sys.argv[1]))
