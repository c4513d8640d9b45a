"""The overlapping tiles of one pass, read as one observation of a block."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from conservai_geo.imagery.read.bands import read_classes, read_counts
from conservai_geo.imagery.read.kernels import Counts
from conservai_geo.imagery.read.sampling import Sampler
from conservai_geo.imagery.scene import Scene
from conservai_geo.imagery.sentinel2.clouds import Classes, CloudBuffer, Mask, is_ground


class Mosaic:
    """Gives each clear cell to the first scene that has it. A scene with none is never read.

    Attributes
    ----------
    clear
        The cells that some scene supplies, as far as the bands read so far show.
    """

    def __init__(
        self, scenes: Sequence[Scene], cells: Sampler, padded: Sampler, buffer: CloudBuffer
    ) -> None:
        self._scenes, self._cells, self._padded, self._buffer = scenes, cells, padded, buffer
        # The buffer grows on the joined classes, so a cloud just beyond a tile's edge counts.
        classes = [read_classes(scenes[0], padded)]
        joined = classes[0]
        while len(classes) < len(scenes) and not joined.min():
            classes.append(read_classes(scenes[len(classes)], padded))
            joined = joined + classes[-1] * (joined == 0)
        self._wanted = buffer.clear(joined)
        if cells.wanted is not None:
            self._wanted &= cells.wanted
        self._usable = [self._wanted] if len(scenes) == 1 else list(map(self._usable_in, classes))
        self._assign_cells()

    def read(self, band: str, out: Counts) -> bool:
        """Fill the clear cells of `out`. Return whether its gaps moved cells between scenes."""
        changed = False
        while gaps := self._read_shares(band, out):
            changed = True
            for number, gap in gaps.items():
                self._usable[number] &= ~gap
            self._assign_cells()
            if len(self._scenes) == 1:
                break
        return changed

    def _usable_in(self, classes: Classes) -> Mask:
        return self._wanted & is_ground(self._buffer.inner(classes))

    def _assign_cells(self) -> None:
        self._shares: dict[int, Mask] = {}
        self.clear = self._usable[0]
        if self.clear.any():
            self._shares[0] = self.clear
        for number, scene in enumerate(self._scenes[1:], start=1):
            left = self._wanted & ~self.clear
            if not left.any():
                return
            if number == len(self._usable):
                self._usable.append(self._usable_in(read_classes(scene, self._padded)))
            if (share := left & self._usable[number]).any():
                self._shares[number] = share
                self.clear = self.clear | share

    def _read_shares(self, band: str, out: Counts) -> dict[int, Mask]:
        """Read each scene's share, and return the cells of it in which the band has no data."""
        gaps = {}
        for turn, (number, share) in enumerate(self._shares.items()):
            counts = read_counts(self._scenes[number], band, self._cells, None if turn else out)
            if turn:
                np.copyto(out, counts, where=share)
            if not counts.min() and (gap := share & (counts == 0)).any():
                gaps[number] = gap
        return gaps
