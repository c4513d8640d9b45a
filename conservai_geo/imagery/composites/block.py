"""One block of a composite: read each pass, take the medians, and compute the indices."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from operator import call
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from conservai_geo.cache import cached, entry_path
from conservai_geo.imagery.composites.median import masked_median
from conservai_geo.imagery.composites.mosaic import Mosaic
from conservai_geo.imagery.indices import COLOURS, INDICES, SCL, bands_for
from conservai_geo.imagery.network import is_remote
from conservai_geo.imagery.read.sampling import Sampler, Tile
from conservai_geo.imagery.scene import SCALE, Scene
from conservai_geo.imagery.sentinel2.clouds import CloudBuffer

T = TypeVar("T")
Layer = NDArray[np.float32]

# A block whose passes need more than this is worked in parts, so any period fits in memory.
MOST_BYTES = 512 * 2**20
_BYTES_PER_OBSERVATION = 4
_ROWS_IN_CACHE = 32


@dataclass(frozen=True)
class Block:
    """A task that returns a block's indices, colours and clear count, as (layer, y, x)."""

    grid: GeoBox
    tile: Tile | None
    passes: tuple[tuple[Scene, ...], ...]
    indices: tuple[str, ...]
    buffer: CloudBuffer
    cache: Path | None
    key: str
    colours: tuple[str, ...] = ()

    def __call__(self) -> Layer:
        return cached(self.cache, self.key, lambda: {"layers": self._compute()})["layers"]

    def __dask_tokenize__(self) -> str:
        return self.key

    @property
    def is_cached(self) -> bool:
        """Whether the cache holds this block, so that it needs no file."""
        return bool(self.cache and entry_path(self.cache, self.key).exists())

    def _compute(self) -> Layer:
        height, width = self.grid.shape.yx
        count = len(self.indices)
        layers = np.empty((count + len(self.colours) + 1, height, width), np.float32)
        size = len(self.passes) * height * width * _BYTES_PER_OBSERVATION
        step = -(-height // (size // MOST_BYTES + 1))
        for top in range(0, height, step):
            rows = slice(top, min(top + step, height))
            medians, layers[-1, rows] = self._medians(self.grid[rows, :])
            self._write_indices(medians, layers[:count, rows])
            for colour, layer in zip(self.colours, layers[count:-1, rows], strict=True):
                np.multiply(medians[COLOURS[colour]], np.float32(SCALE), out=layer)
        return layers

    def _medians(self, grid: GeoBox) -> tuple[dict[str, Layer], NDArray[np.uint16]]:
        """Return each band's median count, and the number of clear passes.

        Only one band is held at a time. An observation needs all its bands, so the rare band with
        a gap under a clear class makes the finished bands be read again.
        """
        cells, padded = Sampler(grid, self.tile), Sampler(grid.pad(self.buffer.margin))
        mosaics = self._run(
            partial(Mosaic, group, cells, padded, self.buffer) for group in self.passes
        )
        mosaics = [mosaic for mosaic in mosaics if mosaic.clear.any()]
        counts = np.empty((len(mosaics), *cells.shape), np.uint16)
        clear = np.empty(counts.shape, bool)
        medians: dict[str, Layer] = {}
        waiting = deque(bands_for(self.indices))
        while waiting:
            band = waiting.popleft()
            reads = zip(mosaics, counts, strict=True)
            if any(self._run(partial(mosaic.read, band, out) for mosaic, out in reads)):
                waiting.extend(medians)
                medians.clear()
            if not medians:
                for mosaic, out in zip(mosaics, clear, strict=True):
                    out[:] = mosaic.clear
            medians[band], clear_count = masked_median(counts, clear)
        # These come last, so that a gap in a band that only the picture needs changes no index.
        for band in [COLOURS[name] for name in self.colours if COLOURS[name] not in medians]:
            reads = zip(mosaics, counts, strict=True)
            self._run(partial(mosaic.read, band, out) for mosaic, out in reads)
            for mosaic, out in zip(mosaics, clear, strict=True):
                out[:] = mosaic.clear
            medians[band], _ = masked_median(counts, clear)
        return medians, clear_count

    def _run(self, reads: Iterable[Callable[[], T]]) -> list[T]:
        """Run reads in turn from disk, where dask keeps the cores busy, and together otherwise."""
        remote = [s for group in self.passes for s in group if is_remote(s.bands[SCL].href)]
        if not remote:
            return [read() for read in reads]
        pool = _connections(min(scene.profile.connections for scene in remote), os.getpid())
        return list(pool.map(call, reads))

    def _write_indices(self, medians: dict[str, Layer], out: Layer) -> None:
        for top in range(0, out.shape[1], _ROWS_IN_CACHE):
            rows = slice(top, top + _ROWS_IN_CACHE)
            reflectance = {band: v[rows] * np.float32(SCALE) for band, v in medians.items()}
            for name, layer in zip(self.indices, out, strict=True):
                index = INDICES[name]
                with np.errstate(divide="ignore", invalid="ignore"):
                    values = index.formula(*(reflectance[band] for band in index.bands))
                values[np.isinf(values)] = np.nan
                layer[rows] = values


@cache
def _connections(count: int, process: int) -> ThreadPoolExecutor:
    """Return the threads that all blocks of a process share. Their connections stay open."""
    return ThreadPoolExecutor(count, thread_name_prefix="conservai-read")
