"""Omniscape projects: conditions, empty windows, clusters and resuming."""

import subprocess
import sys
import time
from pathlib import Path

import dask
import numpy as np
import pytest
from distributed import LocalCluster

from conservai_geo.connectivity import Condition, run_omniscape, window_currents
from conservai_geo.connectivity.projects.grids import read_raster
from conservai_geo.connectivity.windows.omniscape import Omniscape
from conservai_geo.errors import DataWarning, InputError
from tests.connectivity.dense import layer, write_grid, write_ini
from tests.support import assert_refused, conservai


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(shape=(21, 21), **options):
        write_grid(tmp_path / "r.asc", 1 + np.random.default_rng(0).random(shape))
        usual = {"resistance_file": "r.asc", "source_from_resistance": True, "project_name": "p"}
        return write_ini(tmp_path / "job.ini", **{**usual, "radius": 5, "block_size": 3, **options})

    return write


def current(folder="p"):
    return read_raster(Path(folder) / "cum_currmap.tif").values


def test_function_and_project_agree(job, tmp_path):
    run_omniscape(job(buffer=2))
    resistance = layer(read_raster(tmp_path / "r.asc").values)
    layers = window_currents(resistance, 1 / resistance, radius=5, block=3, buffer=2)
    np.testing.assert_allclose(layers.current, current(), rtol=1e-6)


def test_earlier_result_is_never_overwritten(job):
    run_omniscape(job())
    first = current()
    written = run_omniscape(job(radius=6))
    assert {path.parent.name for path in written} == {"p_1"}
    np.testing.assert_array_equal(current(), first)


def test_window_without_a_source_or_a_condition_is_skipped_and_counted(job, tmp_path):
    source, climate = np.ones((2, 21, 21))
    source[:10, :10], source[1, 1], climate[18:, 18:] = 0, 1, np.nan
    write_grid(tmp_path / "s.asc", source)
    write_grid(tmp_path / "c.asc", climate)
    files = {"source_file": "s.asc", "conditional": True, "condition1_file": "c.asc"}
    with pytest.warns(DataWarning) as caught:
        run_omniscape(job(source_from_resistance=False, **files))
    assert "1 of 41 windows had no valid source" in str(caught[0].message)
    assert "1 of 41 windows had no valid condition" in str(caught[1].message)
    assert np.isfinite(current()).all()
    assert current()[12:, 12:].min() > 0


def test_equal_condition_joins_like_to_like_and_follows_the_future(job, tmp_path):
    classes = np.where(np.arange(21) < 9, 1.0, 2.0) * np.ones((21, 1))
    write_grid(tmp_path / "now.asc", classes)
    write_grid(tmp_path / "then.asc", classes + 5)
    options = {"conditional": True, "comparison1": "equal", "condition1_file": "now.asc"}
    run_omniscape(job(**options))
    resistance = layer(read_raster(tmp_path / "r.asc").values)
    free, within = (
        window_currents(resistance, 1 / resistance, radius=5, block=3, conditions=c).current.values
        for c in ([], [Condition(layer(classes), within=(-0.5, 0.5))])
    )
    np.testing.assert_allclose(current(), within, rtol=1e-6)
    assert (current()[:, 8:10] < free[:, 8:10]).all()
    with pytest.warns(DataWarning, match="49 of 49 windows"):
        run_omniscape(job(compare_to_future=1, condition1_future_file="then.asc", **options))
    assert not current("p_1").any()


def test_source_on_another_grid_is_refused_with_both_grids(job, tmp_path):
    write_grid(tmp_path / "s.asc", np.ones((20, 21)))
    process = conservai("omniscape", job(source_from_resistance=False, source_file="s.asc"))
    assert_refused(process, "20 rows by 21", "21 rows by 21")


def test_shifted_source_is_matched_cell_by_cell_only_if_allowed(job, tmp_path):
    write_grid(tmp_path / "s.asc", np.ones((21, 21)), left=100.0)
    options = {"source_from_resistance": False, "source_file": "s.asc"}
    with pytest.raises(InputError, match="different grids"):
        run_omniscape(job(**options))
    with pytest.warns(DataWarning, match="cell by cell"):
        run_omniscape(job(allow_different_projections=True, **options))
    assert current().all()


def test_wide_windows_take_fewer_cores_or_are_refused(monkeypatch):
    monkeypatch.setitem(dask.config.config, "num_workers", 16)
    monkeypatch.setenv("CONSERVAI_MEMORY_GB", "4")
    assert Omniscape(50, 11).plan((200, 200))[0] == 16
    assert 1 < Omniscape(250, 11).plan((200, 200))[0] < 16
    # The window is not cut down to the raster, so its whole size counts.
    with pytest.raises(InputError, match="Even on one core"):
        Omniscape(800, 11).plan((200, 200))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": 5000}, "not in metres"),
        ({"radius": "five"}, "not a number"),
        ({"block_size": 31}, "too large"),
        ({"source_from_resistance": False}, "does not set source_file"),
    ],
)
def test_impossible_job_is_refused(job, options, message):
    with pytest.raises(InputError, match=message):
        run_omniscape(job(**options))


def test_cluster_gives_the_same_maps(job):
    ini = job((70, 140))
    run_omniscape(ini)
    place = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **place) as cluster:
        process = conservai("omniscape", ini, "--scheduler", cluster.scheduler_address)
        assert process.returncode == 0, process.stderr
        assert cluster.workers[0].state.executed_count == 6
    np.testing.assert_allclose(current("p_1"), current(), rtol=1e-12)


def test_killed_run_resumes_from_its_finished_tiles(job, tmp_path, monkeypatch):
    ini = job((35, 560), radius=12, parallelize=False)
    with subprocess.Popen([sys.executable, "-m", "conservai_geo", "omniscape", ini]) as process:
        while not list(tmp_path.rglob("*.npz")) and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "p").exists()
    finished, solved, solve = len(list(tmp_path.rglob("*.npz"))), [], Omniscape.solve
    monkeypatch.setattr(Omniscape, "solve", lambda *given: solved.append(1) or solve(*given))
    run_omniscape(ini)
    resumed = len(solved)
    run_omniscape(ini)
    assert len(solved) - resumed == resumed + finished > resumed
    np.testing.assert_allclose(current(), current("p_1"), rtol=1e-12)
    assert not list(tmp_path.rglob("*.npz"))
