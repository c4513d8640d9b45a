"""Runs that are killed, repeated, or spread over a cluster that loses a worker."""

import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import conservai_geo as cg
from tests.studies import cover_study, digests
from tests.support import assert_refused, conservai

resource = pytest.importorskip("resource", reason="these tests use Unix's signals and limits")


@pytest.fixture
def demo(finished, tmp_path):
    return shutil.copytree(finished("demo").folder, tmp_path / "demo")


def _heed_interrupts():
    """The children of a shell's background job start with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_killed_runs_leave_the_earlier_result_and_the_next_one_finishes(demo):
    before = digests(demo)
    command = [sys.executable, "-m", "conservai_geo", "run", demo / "study.toml", "--out", demo]
    stages = {".unfinished/.scratch*/*/ndvi.tif": signal.SIGINT, ".unfinished/layers/2025": 9}
    for sign_of_stage, ending in stages.items():
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, preexec_fn=_heed_interrupts
        ) as process:
            while process.poll() is None and not any(demo.glob(sign_of_stage)):
                time.sleep(0.01)
            process.send_signal(ending)
            assert "Traceback" not in process.communicate()[1]
        assert process.returncode != 0
        assert digests(demo) == before

    cached = {path: path.stat().st_mtime_ns for path in demo.glob(".cache/**/*.npz")}
    with (demo / "study.toml").open("a") as study:
        study.write("[weights]\nndvi = 3\nconnectivity = 1\n")
    result = cg.run(demo / "study.toml", demo)
    assert result.manifest["terms"]["ndvi"]["weight"] == 0.75
    assert cached == {path: path.stat().st_mtime_ns for path in demo.glob(".cache/**/*.npz")}
    assert not (demo / "layers/2020/contribution_evi.tif").exists()
    assert not (demo / ".unfinished").exists()


@pytest.mark.parametrize("kilobytes", [100, 250])
def test_file_that_cannot_be_written_whole_stops_the_run_and_loses_nothing(tmp_path, kilobytes):
    study, out = cg.Study(**cover_study(tmp_path, np.full((20, 200), 50))), tmp_path / "out"
    before = digests(cg.run(study, out).folder)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # One tile takes 256 kB, and GDAL writes its end only as it closes the file.
    resource.setrlimit(resource.RLIMIT_FSIZE, (kilobytes * 1024, limits[1]))
    try:
        with pytest.raises(OSError, match="disk seems to be full"):
            cg.run(study, out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert digests(out) == before


def test_cluster_that_loses_a_worker_gives_the_layers_of_one_machine(finished, tmp_path):
    local = finished("demo")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        killed, stop = [], threading.Event()

        def kill_a_busy_worker():
            while not killed and not stop.wait(0.002):
                for nanny in cluster.workers.values():
                    worker = cluster.scheduler.workers.get(nanny.worker_address)
                    if (
                        not killed
                        and worker
                        and worker.processing
                        and any(tmp_path.glob("**/*.npz"))
                    ):
                        nanny.process.process._process.kill()
                        killed.append(worker)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        try:
            spread = cg.run(
                local.folder / "study.toml", tmp_path, scheduler=cluster.scheduler_address
            )
        finally:
            stop.set()
            killer.join()
        with Client(cluster, set_as_default=False):
            assert killed[0].address not in cluster.scheduler.workers
    for group in ("layers", "change", "scenarios"):
        xr.testing.assert_allclose(getattr(spread, group), getattr(local, group), atol=1e-6)


def test_address_that_is_no_scheduler_is_refused(finished, tmp_path):
    study = finished("demo").folder / "study.toml"
    process = conservai("run", study, "--out", tmp_path, "--scheduler", "nonsense://x")
    assert_refused(process, "No dask scheduler answers")
