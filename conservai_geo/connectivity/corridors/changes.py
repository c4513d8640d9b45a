"""How a network changes between two periods, or under a scenario.

Who is whose neighbour shifts with the land. A link that only one side counted would read as a gain
or a loss, so both sides are solved for the links that either has.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from conservai_geo.connectivity.corridors.importance import connected_hectares
from conservai_geo.connectivity.corridors.search import NO_CORE, Labels
from conservai_geo.connectivity.corridors.terrain import Pair, Path, Terrain
from conservai_geo.connectivity.solver.lanes import Indices

# A link counts as changed from this ratio of its costs on.
_LEAST_RATIO = 1.01


@dataclass(frozen=True)
class Change:
    """`largest` is the link whose change matters most, with a cost of 0 if its cores merge."""

    hectares_before: float
    hectares_after: float
    easier: int
    harder: int
    largest: dict[str, Any] | None


def compare(
    before: Terrain,
    before_paths: Mapping[Pair, Path],
    after: Terrain,
    after_paths: Mapping[Pair, Path],
    dispersal: float,
) -> Change:
    becomes, was = counterparts(before.core, after.core), counterparts(after.core, before.core)
    old = _with(before, before_paths, {_moved(pair, was) for pair in after_paths})
    new = _with(after, after_paths, {_moved(pair, becomes) for pair in old})

    links = []
    for (a, b), cost in old.items():
        merged = becomes.get(a, -1) == becomes.get(b, -2)
        then = 0.0 if merged else new.get(_moved((a, b), becomes), np.inf)
        if max(cost, then) > _LEAST_RATIO * min(cost, then):
            chance = abs(0.5 ** (then / dispersal) - 0.5 ** (cost / dispersal))
            link = {"core_a": before.names[a], "core_b": before.names[b]}
            weight = chance * before.hectares[a] * before.hectares[b]
            links.append((weight, link | {"before": cost, "after": then}))
    hectares = [
        connected_hectares(side.hectares, costs, dispersal)
        for side, costs in ((before, old), (after, new))
    ]
    easier = [x for x in links if x[1]["after"] < x[1]["before"]]
    harder = [x for x in links if x[1]["after"] > x[1]["before"]]
    telling = (easier if hectares[1] >= hectares[0] else harder) or links
    largest = max(telling, key=lambda link: link[0])[1] if links else None
    return Change(hectares[0], hectares[1], len(easier), len(harder), largest)


def counterparts(one: Labels, other: Labels) -> dict[int, int]:
    """Return, for each core of one raster, the core of another that holds most of its cells."""
    shared = (one != NO_CORE) & (other != NO_CORE)
    if not shared.any():
        return {}
    cells = sparse.csr_array((np.ones(shared.sum()), (one[shared], other[shared])))
    most: Indices = np.ravel(cells.argmax(axis=1))
    return {int(core): int(most[core]) for core in np.flatnonzero(cells.sum(axis=1))}


def _moved(pair: Pair, counterpart: Mapping[int, int]) -> Pair:
    a, b = sorted(counterpart.get(core, NO_CORE) for core in pair)
    return a, b


def _with(terrain: Terrain, paths: Mapping[Pair, Path], others: set[Pair]) -> dict[Pair, float]:
    lacking = {(a, b) for a, b in others - set(paths) if NO_CORE != a != b}
    return {pair: path.cost for pair, path in {**paths, **terrain.paths(lacking)}.items()}
