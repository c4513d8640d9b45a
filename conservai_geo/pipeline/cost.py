"""What a run will cost, to within a factor of two or three."""

from __future__ import annotations

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conservai_geo.display import Displayed, Summary, draw_sizes
from conservai_geo.errors import InputError
from conservai_geo.grid import BLOCK, cell_size, share_of
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Cost
from conservai_geo.resources import core_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Rounded from benchmarks/large_study.py.
_START_SECONDS, _START_BYTES = 8, 500e6
_SECONDS_PER_LAYER, _SECONDS_PER_LAYER_CELL = 0.05, 8e-8
_COPIES_OF_A_BLOCK = 6
_SHARE_ON_DISK = 0.55  # of a layer's float32 cells, overviews included


@dataclass(frozen=True)
class Estimate(Displayed):
    """A study's size, and the rough cost of its first run on this machine."""

    shape: tuple[int, int]
    resolution_m: float
    scenes: int
    download_bytes: int
    memory_bytes: int
    disk_bytes: int
    seconds: float
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join(f"{f'{label}:':10}{fact}" for label, fact in self._facts().items())

    def _facts(self) -> dict[str, str]:
        minutes = self.seconds / 60
        return {
            "Grid": f"{self.shape[1]:,} × {self.shape[0]:,} cells of {self.resolution_m:g} m",
            "Scenes": str(self.scenes),
            "Download": _size(self.download_bytes) if self.download_bytes else "none",
            "Memory": _size(self.memory_bytes),
            "Disk": _size(self.disk_bytes),
            "Time": "under a minute" if minutes < 1 else f"about {minutes:.0f} min",
        }

    def _summary(self) -> Summary:
        return "What a run will cost", self._facts() | {"Warnings": str(len(self.warnings))}, None

    def _draw(self, ax: Axes, **style: Any) -> None:
        sizes = {
            "Download": self.download_bytes,
            "Memory": self.memory_bytes,
            "Disk": self.disk_bytes,
        }
        draw_sizes(ax, sizes, **style)


def estimate(plan: Plan) -> Estimate:
    """Add up the steps' own costs, and that of writing the layers that they declare."""
    grid, periods = plan.area.grid, len(plan.periods)
    cells, cores = grid.width * grid.height * share_of(plan.area.blocks, grid), core_count()
    each = Counter(spec.scope for spec in plan.outputs.layers)
    layers = each["period"] * periods + each["pair"] * (periods - 1)
    layers += each["scenario"] * len(plan.study.scenarios) + each["history"]
    writing = Cost(
        seconds=layers * (_SECONDS_PER_LAYER + cells * _SECONDS_PER_LAYER_CELL / min(cores, 4)),
        memory_bytes=min(cells, BLOCK**2 * cores) * 4 * each["period"] * _COPIES_OF_A_BLOCK,
        # The result, and one period's layers before compression.
        disk_bytes=cells * 4 * (_SHARE_ON_DISK * layers + each["period"]),
    )
    costs = [writing, *(step.cost(plan, inputs) for step, inputs in plan.inputs.items())]
    return Estimate(
        grid.shape.yx,
        cell_size(grid),
        sum(cost.scenes for cost in costs),
        int(sum(cost.download_bytes for cost in costs)),
        int(_START_BYTES + max(cost.memory_bytes for cost in costs)),
        int(sum(cost.disk_bytes for cost in costs)),
        _START_SECONDS + sum(cost.seconds for cost in costs),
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
