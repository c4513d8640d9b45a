"""The cores and the memory that a job may use.

dask gives its own setting and the cores that the process is pinned to. It reads Linux's control
groups too, but not those between the process and the root, where Slurm and systemd set a job's
limits. So these are read here, at every level and in both versions.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from conservai_geo.errors import InputError

_OWN_GROUPS = Path("/proc/self/cgroup")
_ALL_GROUPS = Path("/sys/fs/cgroup")


def core_count() -> int:
    """Count the cores that this process may use.

    Returns
    -------
    int
        ``DASK_NUM_WORKERS`` if it is set, and else the cores that the system allows.

    Raises
    ------
    InputError
        If ``DASK_NUM_WORKERS`` is not a whole number above zero.
    """
    import dask.system

    stated = dask.config.get("num_workers", None)
    if not stated:
        return min([dask.system.CPU_COUNT, *map(math.ceil, _cpu_quotas())])
    if not isinstance(stated, int) or stated < 0:
        raise InputError(f"DASK_NUM_WORKERS is {stated!r}. Give a whole number above zero.")
    return stated


def available_memory() -> float:
    """Find how much memory a job may take.

    Returns
    -------
    float
        In bytes: ``CONSERVAI_MEMORY_GB`` if it is set, and else what is free and allowed.

    Raises
    ------
    InputError
        If ``CONSERVAI_MEMORY_GB`` is not a number above zero.
    """
    if stated := os.environ.get("CONSERVAI_MEMORY_GB"):
        with suppress(ValueError):
            if float(stated) > 0:
                return float(stated) * 1e9
        raise InputError(f"CONSERVAI_MEMORY_GB is {stated!r}. Give a number above zero.")
    import psutil

    # Estimates cover the whole process, so what it already holds counts as available.
    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    return min([free, *_memory_limits()])


def _cpu_quotas() -> Iterator[float]:
    for group in _control_groups():
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                yield quota / period


def _memory_limits() -> Iterator[int]:
    for group in _control_groups():
        yield from _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")


def _control_groups() -> Iterator[Path]:
    """Yield the folder of each group that this process is in, and of the groups above it."""
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)  # Version 2 names no controllers.
            own = PurePosixPath(path.lstrip("/"))
            for group in (own, *own.parents):
                yield _ALL_GROUPS / controllers / group


def _numbers(group: Path, *files: str) -> list[int]:
    """Read those of the files that exist. No limit is written as "max" or -1, and is left out."""
    words: list[str] = []
    for name in files:
        with suppress(OSError):
            words += (group / name).read_text().split()
    return [int(word) for word in words if word.isdigit()]
