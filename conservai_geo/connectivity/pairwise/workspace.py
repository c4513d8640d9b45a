"""Where a job's circuits live: in memory, or in a folder that has room for them."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from conservai_geo.connectivity.estimate import Estimate
from conservai_geo.connectivity.pairwise.circuit import Circuit, CircuitInMemory
from conservai_geo.connectivity.pairwise.cost import Resources
from conservai_geo.connectivity.pairwise.focal import Wiring
from conservai_geo.connectivity.pairwise.tree import Tiling
from conservai_geo.errors import InputError
from conservai_geo.progress import Advance

Factorise = Callable[[Tiling, Advance, Sequence[Wiring]], Circuit]


@contextmanager
def workspace(folder: Path | None, resources: Resources, estimate: Estimate) -> Iterator[Factorise]:
    """Yield the means to make circuits. If they need a folder and have none, it is temporary."""
    if not resources.is_streamed:
        yield lambda tiling, advance, wirings: CircuitInMemory(tiling, resources, advance, wirings)
        return
    # It imports dask's arrays, which would add a fifth to a small job's time.
    from conservai_geo.connectivity.pairwise.streamed import StreamedCircuit

    with ExitStack() as stack:
        room = folder or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="conservai-")))
        _require_disk(room, estimate.disk_bytes)
        yield lambda tiling, advance, wirings: StreamedCircuit(
            tiling, resources, advance, room, wirings
        )


def _require_disk(folder: Path, needed: int) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    resumed = sum(file.stat().st_size for file in folder.rglob("*.npz"))
    if needed > (free := shutil.disk_usage(folder.parent).free + resumed):
        raise InputError(
            f"Solving this circuit from disk needs about {needed / 1e9:,.1f} GB there, and "
            f"{folder.parent} has {free / 1e9:,.1f} GB free. Make room, work on a larger disk, or "
            "use coarser cells."
        )
