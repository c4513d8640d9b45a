"""Limits on cores and memory. Control groups are files as Linux lays them out, in a folder."""

import threading
import time

import dask
import dask.array as da
import dask.system
import pytest

from conservai_geo import InputError, resources
from conservai_geo.scheduler import for_each_block, use_scheduler

MEGABYTE = 2**20
NO_LIMIT = "9223372036854771712"
# Each allows 2.5 cores and 300 MB.
LAYOUTS = {
    "container, version 2": ("0::/", {"cpu.max": "250000 100000", "memory.max": 300 * MEGABYTE}),
    "container, version 1": (
        "5:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n1:name=systemd:/docker/1f",
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 250_000,
            "cpu,cpuacct/cpu.cfs_period_us": 100_000,
            "memory/memory.limit_in_bytes": 300 * MEGABYTE,
        },
    ),
    "job, version 2": (
        "0::/jobs/job_7/step_0",
        {
            "jobs/cpu.max": "800000 100000",
            "jobs/memory.max": 900 * MEGABYTE,
            "jobs/job_7/cpu.max": "125000 50000",
            "jobs/job_7/memory.high": 300 * MEGABYTE,
            "jobs/job_7/step_0/cpu.max": "max 100000",
            "jobs/job_7/step_0/memory.max": "max",
            "jobs/job_8/memory.max": MEGABYTE,
        },
    ),
    "job, both versions mounted": (
        "4:memory:/job_7/step_0\n1:cpu:/job_7/step_0\n0::/",
        {
            "cpu/job_7/cpu.cfs_quota_us": 250_000,
            "cpu/job_7/cpu.cfs_period_us": 100_000,
            "cpu/job_7/step_0/cpu.cfs_quota_us": -1,
            "cpu/job_7/step_0/cpu.cfs_period_us": 100_000,
            "memory/memory.limit_in_bytes": NO_LIMIT,
            "memory/job_7/memory.limit_in_bytes": 300 * MEGABYTE,
            "memory/job_7/step_0/memory.limit_in_bytes": NO_LIMIT,
        },
    ),
}


@pytest.fixture(autouse=True)
def machine_of_16_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(resources, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "_ALL_GROUPS", tmp_path)
    monkeypatch.setattr(dask.system, "CPU_COUNT", 16)
    monkeypatch.delenv("CONSERVAI_MEMORY_GB", raising=False)
    with dask.config.set(num_workers=None):
        yield


def lay_out(folder, layout):
    own, files = LAYOUTS[layout]
    for name, content in {"own": own, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")


def threads_used(compute):
    threads = set()

    def note_thread(block):
        threads.add(threading.get_ident())
        time.sleep(0.02)
        return block

    ones = da.ones((6, 4), chunks=1)
    compute(ones.map_blocks(note_thread, meta=ones._meta))
    return len(threads)


def stream(array):
    for_each_block([array], lambda *_: None, "")


def compute_as_in_a_run(array):
    with use_scheduler(None):
        array.compute()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tightest_limit_at_any_level_holds(tmp_path, layout):
    lay_out(tmp_path, layout)
    assert (resources.core_count(), resources.available_memory()) == (3, 300 * MEGABYTE)


def test_system_without_control_groups_has_all_its_cores_and_free_memory():
    assert resources.core_count() == 16
    assert resources.available_memory() > 300 * MEGABYTE


def test_stated_limits_win(tmp_path, monkeypatch):
    lay_out(tmp_path, "job, version 2")
    monkeypatch.setenv("CONSERVAI_MEMORY_GB", "1.5")
    with dask.config.set(dask.config.collect_env({"DASK_NUM_WORKERS": "5"})):
        assert (resources.core_count(), resources.available_memory()) == (5, 1.5e9)


@pytest.mark.parametrize("compute", [stream, compute_as_in_a_run])
def test_blocks_run_on_as_many_threads_as_the_quota_or_the_setting_allows(tmp_path, compute):
    lay_out(tmp_path, "job, version 2")
    assert threads_used(compute) == 3
    with dask.config.set(num_workers=1):
        assert threads_used(compute) == 1


@pytest.mark.parametrize("stated", ["two", "-1", "1.5"])
def test_count_of_workers_that_is_no_count_is_refused(stated):
    setting = dask.config.collect_env({"DASK_NUM_WORKERS": stated})
    with dask.config.set(setting), pytest.raises(InputError, match=f"NUM_WORKERS is '?{stated}"):
        resources.core_count()


@pytest.mark.parametrize("stated", ["8 GB", "0", "nan"])
def test_amount_of_memory_that_is_no_amount_is_refused(monkeypatch, stated):
    monkeypatch.setenv("CONSERVAI_MEMORY_GB", stated)
    with pytest.raises(InputError, match="CONSERVAI_MEMORY_GB"):
        resources.available_memory()
