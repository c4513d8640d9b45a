"""The cores and the memory that a job may use. dask knows a container's limits."""

from __future__ import annotations

import os
from contextlib import suppress

from conservai_geo.errors import InputError


def core_count() -> int:
    """Count the cores that this process may use.

    Returns
    -------
    int
        ``DASK_NUM_WORKERS`` if it is set, and else the cores that the system allows.
    """
    import dask.system

    return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


def available_memory() -> float:
    """Return the bytes that a job may take: ``CONSERVAI_MEMORY_GB``, or else what is free."""
    if stated := os.environ.get("CONSERVAI_MEMORY_GB"):
        with suppress(ValueError):
            if float(stated) > 0:
                return float(stated) * 1e9
        raise InputError(f"CONSERVAI_MEMORY_GB is {stated!r}. Give a number above zero.")
    import psutil
    from distributed.system import MEMORY_LIMIT

    # Estimates cover the whole process, so what it already holds counts as available.
    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    return min(free, MEMORY_LIMIT)
