"""Circuits that are solved from disk: by threads or a cluster, whole or after a mishap."""

import itertools
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from shapely import Point, box

from conservai_geo.connectivity import connect_cores, cores_estimate, run_circuitscape
from conservai_geo.connectivity.estimate import Estimate
from conservai_geo.connectivity.pairwise import raster_modes, streamed, tree
from conservai_geo.connectivity.pairwise.cost import JobSize, Resources, choose_resources
from conservai_geo.connectivity.pairwise.focal import FocalProblem
from conservai_geo.connectivity.pairwise.focal_cells import Focals
from conservai_geo.connectivity.pairwise.landscape import Landscape
from conservai_geo.connectivity.pairwise.maps import MapOptions
from conservai_geo.connectivity.pairwise.raster_modes import FocalRun
from conservai_geo.connectivity.projects.grids import read_raster
from conservai_geo.errors import InputError
from tests.connectivity.dense import layer, write_grid, write_ini
from tests.support import conservai

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
GROUND = 10 ** np.random.default_rng(0).uniform(0, 2, (33, 49))
POINTS = Focals(6, np.arange(6), np.array([3, 140, 700, 808, 1300, 1610]))
SUMS = MapOptions(cumulative=True, dissipation=True, routes=True)


@pytest.fixture
def small_tiles(monkeypatch):
    """Cut `GROUND` into 24 tiles, each of them a block."""
    monkeypatch.setattr(tree, "TILE", 8)


def solve(folder=None):
    problem = FocalProblem.for_all("pairwise", POINTS.count)
    return FocalRun(Landscape(1 / GROUND), POINTS, problem, SUMS, folder=folder).solve()


def assert_same(found, expected):
    np.testing.assert_allclose(found.resistances, expected.resistances, rtol=1e-12)
    for name in ("cumulative", "dissipation", "routes"):
        np.testing.assert_allclose(vars(found.sums)[name], vars(expected.sums)[name], rtol=1e-10)


def stream(monkeypatch, advance=lambda units: None, *, on_cluster=False):
    """Make jobs stream, and call `advance` for each finished block and joining."""
    way = Resources(1, False, is_streamed=True, on_cluster=on_cluster), Estimate(0, 0), False
    monkeypatch.setattr(raster_modes, "choose_resources", lambda *_: way)
    monkeypatch.setattr(streamed.StreamedCircuit, "_ticker", lambda *_: advance)


def note_writes(monkeypatch):
    keys, write = [], streamed.write_entry
    monkeypatch.setattr(
        streamed, "write_entry", lambda *entry: write(*entry) or keys.append(entry[1])
    )
    return keys


def stop_at(step):
    steps = itertools.count(1)

    def advance(_):
        if next(steps) == step:
            raise KeyboardInterrupt

    return advance


# There are 24 blocks and 23 joinings on the way up, and the same in reverse on the way down.
@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("step", [9, 35, 55, 80])
def test_stopped_job_makes_nothing_twice(step, tmp_path, monkeypatch):
    expected, written = solve(), note_writes(monkeypatch)
    stream(monkeypatch, stop_at(step))
    with pytest.raises(KeyboardInterrupt):
        solve(tmp_path)
    before = len(written)
    assert_same(solve(tmp_path), expected)
    lasting = [key for key in written if not key.startswith("green")]
    assert len(written) > before >= step
    assert len(lasting) == len(set(lasting)) == 24 + 2 * 23 + 1 + 24
    assert not list(tmp_path.rglob("factor-*"))


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("step", [35, 80])
def test_damaged_and_missing_files_are_made_again(step, tmp_path, monkeypatch):
    expected = solve()
    stream(monkeypatch, stop_at(step))
    with pytest.raises(KeyboardInterrupt):
        solve(tmp_path)
    files = sorted(tmp_path.rglob("*.npz"))
    for file in files[::3]:
        content = bytearray(file.read_bytes())
        content[250] ^= 1
        file.write_bytes(content)
    for file in files[1::3]:
        file.unlink()
    assert_same(solve(tmp_path), expected)


@pytest.mark.usefixtures("small_tiles")
def test_other_ground_takes_nothing_from_a_stopped_job(tmp_path, monkeypatch):
    stream(monkeypatch, stop_at(80))
    with pytest.raises(KeyboardInterrupt):
        solve(tmp_path)
    monkeypatch.setitem(globals(), "GROUND", GROUND[::-1].copy())
    assert_same(solve(tmp_path), solve())


@pytest.mark.usefixtures("small_tiles")
def test_blocks_without_data_and_blocks_that_are_alike(monkeypatch):
    ground = np.ones(GROUND.shape)
    ground[:17, 24:] = np.inf
    monkeypatch.setitem(globals(), "GROUND", ground)
    expected = solve()
    stream(monkeypatch)
    assert_same(solve(), expected)


@contextmanager
def two_workers():
    """Yield a client, and its workers' processes, which nothing restarts."""
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster) as client:
        line = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        line += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        line += ["--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen(line) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=300)
            yield client, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.mark.usefixtures("small_tiles")
def test_two_workers_give_the_same_maps_and_a_lost_one_loses_no_block(tmp_path, monkeypatch):
    expected, steps, finished = solve(), itertools.count(1), {}
    polygons = [box(1, 1, 14, 20), box(20, 5, 30, 30), box(35, 2, 47, 12), Point(40.5, 25.5)]
    cores = gpd.GeoDataFrame(geometry=polygons)
    alone = connect_cores(layer(GROUND), cores)
    with two_workers() as (client, (victim, _)):
        together = connect_cores(layer(GROUND), cores, cache=tmp_path / "cores")
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        def advance(_):
            step = next(steps)
            if step == 6:
                victim.kill()
                finished.update({f: f.stat().st_mtime_ns for f in tmp_path.glob("lost/**/*.npz")})
            if step == 24:
                assert {file: file.stat().st_mtime_ns for file in finished} == finished

        stream(monkeypatch, advance, on_cluster=True)
        assert_same(solve(tmp_path / "lost"), expected)
    assert 6 <= len(finished) < 24
    for name, values in alone.layers.items():
        np.testing.assert_allclose(together.layers[name], values, rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(together.resistances, alone.resistances, rtol=1e-10)
    # Only the two solutions stay.
    assert len(list(tmp_path.glob("cores/**/*.npz"))) == 2


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A project of 12 tiles, and its cumulative map."""
    monkeypatch.chdir(tmp_path)
    write_grid(tmp_path / "habitat.asc", np.random.default_rng(1).integers(1, 50, (385, 513)))
    (tmp_path / "points.txt").write_text("1 5 5\n2 400 30\n3 250 200\n4 20 370\n5 500 380\n")
    files = {"habitat_file": "habitat.asc", "point_file": "points.txt", "output_file": "out/a.out"}
    ini = write_ini(tmp_path / "job.ini", scenario="pairwise", write_cum_cur_map_only=True, **files)
    run_circuitscape(ini)
    expected = read_raster(tmp_path / "out/a_cum_curmap.asc").values
    shutil.rmtree(tmp_path / "out")
    return ini, expected


def assert_finished(folder, expected):
    np.testing.assert_allclose(read_raster(folder / "a_cum_curmap.asc").values, expected, rtol=1e-9)
    assert not [path for path in folder.iterdir() if path.is_dir()]


def test_killed_command_resumes_on_its_cluster(project, tmp_path):
    ini, expected = project
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **LOOPBACK) as cluster:
        line, state = (
            ["circuitscape", ini, "--scheduler", cluster.scheduler_address],
            cluster.workers[0].state,
        )
        with subprocess.Popen([sys.executable, "-m", "conservai_geo", *line]) as process:
            while len(list(tmp_path.rglob("*.npz"))) < 3 and process.poll() is None:
                time.sleep(0.002)
            process.kill()
        while state.tasks:
            time.sleep(0.01)
        finished, before = len(list(tmp_path.rglob("*.npz"))), state.executed_count
        assert 3 <= finished < 12
        resumed = conservai(*line)
        assert resumed.returncode == 0, resumed.stderr
        assert state.executed_count - before == 2 * 12 - finished
    assert_finished(tmp_path / "out", expected)


def test_project_streams_when_memory_is_short_unless_the_disk_is(project, tmp_path, monkeypatch):
    (ini, expected), said = project, []
    in_memory = choose_resources(JobSize((385, 513), 5, 5, is_sorted=True), lean=True)[1]
    monkeypatch.setenv("CONSERVAI_MEMORY_GB", str(0.99e-9 * in_memory.memory_bytes))
    run_circuitscape(ini, say=said.append)
    assert "start it again to resume" in said[1]
    assert_finished(tmp_path / "out", expected)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5e6))
    with pytest.raises(InputError, match=r"from disk needs .* Make room"):
        run_circuitscape(ini)


@pytest.mark.parametrize(("side", "gigabytes"), [(6928, 6), (10_000, 12)])
def test_estimate_trades_memory_for_disk(side, gigabytes, monkeypatch):
    monkeypatch.setenv("CONSERVAI_MEMORY_GB", "500")
    roomy = cores_estimate((side, side), 20)
    monkeypatch.setenv("CONSERVAI_MEMORY_GB", str(gigabytes))
    tight = cores_estimate((side, side), 20)
    assert tight.memory_bytes < gigabytes * 1e9 < roomy.memory_bytes
    assert roomy.disk_bytes == 0 < tight.disk_bytes
