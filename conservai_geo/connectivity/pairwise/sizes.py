"""The sizes of a raster's tiles, blocks and joinings, from its shape alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

TILE = 128
# A block of about two million cells needs under 1 GB, and its mesh is still quick to make again.
_MOST_TILES_A_BLOCK = 128
_LEAST_BLOCKS = 16


def block_tiles(tile_count: int) -> float:
    """Return the most tiles in a block of a streamed circuit.

    It does not depend on the machine, so that a job can resume with other memory or workers.
    """
    return min(max(tile_count / _LEAST_BLOCKS, 1), _MOST_TILES_A_BLOCK)


def joining_bytes(pivots: float, ring: float, children: Sequence[float]) -> float:
    """Return the memory that a streamed joining needs: its panel, factor and meshes."""
    meshes = [float(size) ** 2 for size in (ring, *children)]
    return 8 * (2 * pivots * (pivots + ring) + sum(meshes) + max(meshes) / 4)


@dataclass(frozen=True)
class Level:
    """The joinings at one depth of the tree, each of about `tiles` tiles, and their totals."""

    count: int
    tiles: float
    flops: float
    factor_bytes: float
    mesh_bytes: float  # of the children's meshes
    largest_bytes: float


def levels(shape: tuple[int, int], terminals: int) -> list[Level]:
    """Return the levels of joinings from the top, for terminals that are spread evenly."""
    sides, parts, found = [float(length) for length in shape], [1, 1], list[Level]()
    while not found or math.prod(max(side / TILE, 1) for side in sides) > 1.5:
        count, cut = math.prod(parts), int(sides[1] > sides[0])
        tiles, pivots = math.prod(max(side / TILE, 1) for side in sides), sides[1 - cut]
        ring, widest = _rings(sides, parts, terminals)
        sides[cut], parts[cut] = sides[cut] / 2, parts[cut] * 2
        child, widest_child = _rings(sides, parts, terminals)
        found.append(
            Level(
                count,
                tiles,
                flops=count * (pivots**3 / 3 + pivots**2 * ring + pivots * ring**2),
                factor_bytes=count * 8 * pivots * (pivots + ring),
                mesh_bytes=count * 16 * child**2,
                largest_bytes=joining_bytes(pivots, widest, [widest_child, child]),
            )
        )
    return found


def _rings(sides: list[float], parts: list[int], terminals: int) -> tuple[float, float]:
    """Return the mean and the largest ring of a raster's equal parts. Its outer edge is in none."""
    own = terminals / math.prod(parts)
    across = list(zip(parts, reversed(sides), strict=True))
    mean = sum(2 * (count - 1) / count * length for count, length in across)
    return own + mean, own + sum(min(count - 1, 2) * length for count, length in across)
