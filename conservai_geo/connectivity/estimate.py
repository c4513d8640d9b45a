"""What a job will cost, known before it starts.

The constants were fitted on one server core. Trust memory to about a third, and time to a factor
of three.
"""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from conservai_geo.display import Displayed, Summary, draw_sizes
from conservai_geo.errors import InputError
from conservai_geo.progress import Advance, progress_bar
from conservai_geo.resources import available_memory

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PROGRAM_BYTES = 200e6
_SECONDS_WORTH_SHOWING = 3


@dataclass(frozen=True)
class Estimate(Displayed):
    """A job's wall time and peak memory on this machine, and the disk that it needs meanwhile."""

    seconds: float
    memory_bytes: int
    disk_bytes: int = 0

    def __str__(self) -> str:
        for unit, length in (("hours", 3600), ("minutes", 60), ("s", 1)):
            if self.seconds >= 2 * length or length == 1:
                time = f"{max(self.seconds / length, 1):,.0f} {unit}"
                break
        return f"about {time} and {self.memory_bytes / 1e9:,.1f} GB of memory"

    def require(self, job: str, fix: str = "Use coarser cells or a smaller radius.") -> None:
        """Refuse a job that would not fit in memory."""
        if self.memory_bytes > (available := available_memory()):
            raise InputError(
                f"{job} needs about {self.memory_bytes / 1e9:,.1f} GB of memory, and "
                f"{available / 1e9:,.1f} GB is available. {fix}"
            )

    def progress(self, description: str, total: int) -> AbstractContextManager[Advance]:
        """Show the job's progress, unless it is so short that a loop of them would flood a log."""
        if self.seconds < _SECONDS_WORTH_SHOWING:
            return nullcontext(lambda units: None)
        return progress_bar(description, total)

    def _summary(self) -> Summary:
        return "Estimate", {"Needs": str(self), "Disk (GB)": self.disk_bytes / 1e9}, None

    def _draw(self, ax: Axes, **style: Any) -> None:
        sizes = {"Memory": self.memory_bytes, "Disk": self.disk_bytes}
        draw_sizes(ax, sizes, **style)
