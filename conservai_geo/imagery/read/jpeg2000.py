"""Reading a window of a remote JPEG 2000 file in a few requests.

ESA's files hold up to 121 tiles, one after another, and most have no table of where each starts.
GDAL steps from each tile to the next, with a request for every one that it skips.

But a tile begins with a marker that cannot occur in coded pixels, followed by its number and its
length. So we fetch the bytes where a tile should be, see which tiles are there, and correct the
guess. The file's header and the wanted tiles then make a small file in memory, which GDAL decodes.
"""

from __future__ import annotations

import math
import re
import struct
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from rasterio.io import DatasetReader, MemoryFile
from rasterio.windows import Window

from conservai_geo.imagery.read.gdal import Opener, open_raster

#: Takes a start and a stop, and returns those bytes of a file and the size of the whole.
Fetch = Callable[[int, int], tuple[bytes, int]]

_HEADER_BYTES = 16_384
# Fetching this much more takes about as long as one more request.
_CHEAP_BYTES = 131_072
_CODESTREAM = re.compile(rb"....jp2c(?:.{8})?\xff\x4f(?=\xff\x51)", re.DOTALL)
# The number and the length of a tile that is stored in one part.
_TILE = re.compile(rb"\xff\x90\x00\x0a(..)(....)\x00\x01", re.DOTALL)
_START_OF_TILE, _END = b"\xff\x90", b"\xff\xd9"
# Markers that describe all tiles. Tables of lengths can be dropped, but packet headers cannot.
_LENGTH_TABLES, _PACKET_HEADERS = (b"\xff\x55", b"\xff\x57"), b"\xff\x60"

# Neighbouring blocks share tiles, and each request brings some that were not asked for.
_recent_tiles: LRUCache[tuple[_Layout, int], bytes] = LRUCache(64 * 2**20, getsizeof=len)
_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class _Layout:
    """A file's header and tiling. `starts` gains the position of each tile that is seen."""

    header: bytes
    size: int
    width: int
    tile_shape: tuple[int, int]
    rows: int
    columns: int
    starts: dict[int, int]

    @property
    def _mean_tile_bytes(self) -> float:
        return self.size / (self.rows * self.columns)

    def runs(self, window: Window) -> list[range]:
        """Return the numbers of the tiles under a window, as runs to fetch in one request each."""
        (top, bottom), (left, right) = (
            (int(start) // side, min(math.ceil(stop / side), count))
            for (start, stop), side, count in zip(
                window.toranges(), self.tile_shape, (self.rows, self.columns), strict=True
            )
        )
        row_starts = range(top * self.columns, bottom * self.columns, self.columns)
        runs = [range(first + left, first + right) for first in row_starts]
        gap = (self.columns - (right - left)) * self._mean_tile_bytes
        return [range(runs[0].start, runs[-1].stop)] if gap <= _CHEAP_BYTES else runs

    def tiles(self, run: range, fetch: Fetch) -> bytes | None:
        """Fetch a run of tiles. None means that they are not where their order would put them."""
        with _lock:
            found = {number: _recent_tiles.get((self, number), b"") for number in run}
        slack = max(self._mean_tile_bytes, _CHEAP_BYTES) / 2
        while missing := [number for number in run if not found[number]]:
            start, stop = self._guess(missing[0], -slack), self._guess(missing[-1] + 1, slack)
            if stop <= start or slack > 2 * max(self.size, _CHEAP_BYTES):
                return None
            found |= self._whole_tiles_in(fetch(start, stop)[0], start)
            slack *= 2
        return b"".join(found[number] for number in run)

    def _whole_tiles_in(self, content: bytes, start: int) -> dict[int, bytes]:
        """Find and remember the tiles in bytes that were fetched from a position."""
        tiles = {}
        for match in _TILE.finditer(content):
            number, length = map(int.from_bytes, match.groups())
            # Only the last tile may leave its length unstated.
            end = match.start() + length if length else self.size - len(_END) - start
            self.starts.update({number: start + match.start(), number + 1: start + end})
            if end <= len(content):
                tiles[number] = content[match.start() : end]
        with _lock, suppress(ValueError):  # A tile may be larger than the whole cache.
            _recent_tiles.update({(self, number): tile for number, tile in tiles.items()})
        return tiles

    def _guess(self, tile: int, slack: float) -> int:
        """Return where a tile starts, or else an estimate from its nearest known neighbours."""
        starts = self.starts.copy()  # Other threads add to it.
        if tile in starts:
            return starts[tile]
        before, after = max(n for n in starts if n < tile), min(n for n in starts if n > tile)
        known = (starts[before], starts[after])
        return int(np.clip(np.interp(tile, (before, after), known) + slack, *known))


def opener(identity: Hashable, fetch: Fetch, open_with_gdal: Opener) -> Opener:
    """Return a function that opens a remote file, or GDAL's own if the file is not tiled as ESA's.

    GDAL is also left to try a file whose header is refused, as it has further ways to log in.
    """
    try:
        layout = _read_layout(identity, fetch)
    except OSError:
        layout = None
    return partial(_open, layout, fetch, open_with_gdal) if layout else open_with_gdal


@cached(LRUCache(4096), key=lambda identity, fetch: identity, lock=_lock)
def _read_layout(identity: Hashable, fetch: Fetch) -> _Layout | None:
    """Read a file's first bytes. None means that its tiles cannot be read apart."""
    start, size = fetch(0, _HEADER_BYTES)
    if not (codestream := _CODESTREAM.search(start)):
        return None
    # A box of length 0 runs to the end of the file, however many tiles that has.
    header = start[: codestream.start()] + b"\0\0\0\0jp2c\xff\x4f"
    position = codestream.end()
    while not _TILE.match(start, position):
        marker, length = start[position : position + 2], start[position + 2 : position + 4]
        if marker in (_START_OF_TILE, _PACKET_HEADERS) or len(length) < 2:
            return None
        end = position + 2 + int.from_bytes(length)
        if marker not in _LENGTH_TABLES:
            header += start[position:end]
        position = end
    sizes = struct.unpack_from(">8I", start.ljust(position + 64), codestream.end() + 6)
    width, height, left, top, tile_width, tile_height, *_ = sizes
    if left or top or not (tile_width and tile_height):
        return None
    rows, columns = math.ceil(height / tile_height), math.ceil(width / tile_width)
    # The CRS is in one of these boxes, which a few files have after their pixels.
    if rows * columns < 2 or not re.search(rb"uuid|asoc", header):
        return None
    starts = {0: position, rows * columns: size}
    return _Layout(header, size, width, (tile_height, tile_width), rows, columns, starts)


@contextmanager
def _in_memory(content: bytes, **open_options: Any) -> Iterator[DatasetReader]:
    with MemoryFile(content, ext="jp2") as file, open_raster(file.name, **open_options) as dataset:
        yield dataset


@contextmanager
def _open(
    layout: _Layout, fetch: Fetch, open_with_gdal: Opener, **open_options: Any
) -> Iterator[_Dataset]:
    def open_window(window: Window) -> Any:
        runs = [layout.tiles(run, fetch) for run in layout.runs(window)]
        if None in runs:
            return open_with_gdal(**open_options)
        return _in_memory(b"".join([layout.header, *filter(None, runs), _END]), **open_options)

    with _in_memory(layout.header + _START_OF_TILE, **open_options) as header:
        yield _Dataset(header, 2 ** round(math.log2(layout.width / header.width)), open_window)


@dataclass(frozen=True)
class _Dataset:
    """Answers from a file's header as a rasterio dataset does, and fetches only what is read."""

    header: DatasetReader
    #: The file's pixels along one of these, which is above 1 for an overview.
    factor: int
    open_window: Callable[[Window], Any]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.header, name)

    def read(self, layer: int, window: Window | None = None, **options: Any) -> NDArray[Any]:
        window = window or Window(0, 0, self.header.width, self.header.height)
        with self.open_window(Window(*(n * self.factor for n in window.flatten()))) as dataset:
            return dataset.read(layer, window=window, **options)
