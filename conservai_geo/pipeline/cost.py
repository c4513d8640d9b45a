"""What a run will cost, to within a factor of two or three."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from dask.system import CPU_COUNT

from conservai_geo import connectivity
from conservai_geo.errors import InputError
from conservai_geo.grid import BLOCK, cell_size
from conservai_geo.imagery.read.download import download_estimate
from conservai_geo.pipeline.plan import Plan

# Rounded from benchmarks/large_study.py.
_START_SECONDS, _START_BYTES = 8, 500e6
_SECONDS_PER_LAYER_CELL = 8e-8
_SECONDS_PER_SCENE_CELL = 5e-8
_DOWNLOAD_BYTES_PER_SECOND = 10e6
_COPIES_OF_A_BLOCK = 6


@dataclass(frozen=True)
class Estimate:
    """A study's size, and the rough cost of its first run on this machine."""

    shape: tuple[int, int]
    resolution_m: float
    scenes: int
    download_bytes: int
    memory_bytes: int
    disk_bytes: int
    seconds: float

    def __str__(self) -> str:
        minutes = self.seconds / 60
        return "\n".join(
            [
                f"Grid:     {self.shape[1]:,} × {self.shape[0]:,} cells of {self.resolution_m:g} m",
                f"Scenes:   {self.scenes}",
                f"Download: {_size(self.download_bytes) if self.download_bytes else 'none'}",
                f"Memory:   {_size(self.memory_bytes)}",
                f"Disk:     {_size(self.disk_bytes)}",
                f"Time:     {'under a minute' if minutes < 1 else f'about {minutes:.0f} min'}",
            ]
        )


def estimate(plan: Plan) -> Estimate:
    study, grid = plan.study, plan.area.grid
    cells = grid.width * grid.height
    per_period = 2 * len(study.terms) + 7
    layers = len(plan.periods) * per_period + (len(plan.periods) - 1) * (len(study.terms) + 2)
    layers += 6 * len(study.scenarios)
    scenes = sum(map(len, plan.scenes.values()))
    indices = study.imagery.indices if study.imagery else ()
    download = sum(
        download_estimate(own, plan.padded, indices) for own in plan.scenes.values() if own
    )
    passes = sum(len({scene.time.date() for scene in own}) for own in plan.scenes.values())

    seconds = cells * (layers * _SECONDS_PER_LAYER_CELL + passes * _SECONDS_PER_SCENE_CELL)
    seconds = _START_SECONDS + seconds / min(CPU_COUNT, 4) + download / _DOWNLOAD_BYTES_PER_SECOND
    block_bytes = min(cells, BLOCK**2 * CPU_COUNT) * 4
    memory = block_bytes * max(per_period * _COPIES_OF_A_BLOCK, 3 * passes / len(plan.periods))
    if circuit := plan.circuit:
        shape = circuit.grid.shape.yx
        solve = (
            connectivity.window_estimate(shape, circuit.radius, circuit.section.block)
            if circuit.cores is None
            else connectivity.cores_estimate(shape, len(circuit.cores))
        )
        runs = (1 if circuit.section.keep_first else len(plan.periods)) + len(study.scenarios)
        seconds += solve.seconds * runs
        memory = max(memory, solve.memory_bytes)
    # The result, one period's layers before compression, and the features twice: scratch and cache.
    disk = cells * 4 * (0.7 * layers + per_period + 2 * len(plan.periods) * (len(study.terms) + 1))
    return Estimate(
        grid.shape.yx,
        cell_size(grid),
        scenes,
        download,
        int(_START_BYTES + memory),
        int(disk),
        seconds,
    )


def require_room(cost: Estimate, folder: Path) -> None:
    """Refuse a run that could not fit even if the estimate were twice too high."""
    free = shutil.disk_usage(folder).free
    if cost.disk_bytes > 2 * free:
        raise InputError(
            f"The study needs {_size(cost.disk_bytes)} of disk, and {folder} has less than half of "
            "that free. Make room, choose another folder, or use a coarser resolution."
        )


def _size(count: float) -> str:
    return f"about {count / 1e9:.1f} GB" if count >= 1e9 else f"about {max(count / 1e6, 1):.0f} MB"
