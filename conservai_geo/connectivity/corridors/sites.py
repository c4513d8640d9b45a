"""Where restoring a small circle of land, or crossing a road, connects the cores most.

Every possible site is screened from the costs of reaching it from both ends of each link, as in
McRae et al. (2012). The best few are then restored one at a time, and the links are solved again.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from conservai_geo.connectivity.corridors.importance import chain_lengths, connected_hectares
from conservai_geo.connectivity.corridors.search import Ground, moves, spread
from conservai_geo.connectivity.corridors.terrain import (
    Box,
    Field,
    Pair,
    Terrain,
    in_threads,
    overlap,
)
from conservai_geo.connectivity.solver.lanes import Floats, Indices, kernel

# In dispersal distances: a way this long has a chance of one in a thousand million.
_REACH = 30.0
# Sites lie about this many metres and this many radii apart, or more.
_APART_METRES, _APART_RADII = 500.0, 4.0
_MOST_SITES_A_LINK, _KNOTS = 2000, 8
# A score is too high where links stand in for each other, so the best sites are moved to the cell
# that is best for all links together.
_MOVED_SITES = 3
_ALTERNATIVES = 3
_ROUNDING = 1e-9
_COLUMNS = ["core_a", "core_b", "cost_before", "cost_after", "gain_hectares", "gain"]

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Work:
    """At a site, the cells within `radius` cells take the resistance that they have in `eased`."""

    possible: Mask
    eased: Floats
    radius: float
    #: Whether to try links between cores that only share a neighbour.
    looks_farther: bool = False

    @property
    def circle(self) -> Mask:
        """The cells of a site, with room for a ring of unchanged cells and for a rim."""
        steps = np.arange(-int(self.radius) - 2, int(self.radius) + 3)
        return np.hypot(steps[:, None], steps) <= self.radius


def restoration(terrain: Terrain, allowed: Mask, radius: float, restored: float) -> Work:
    """Known land may be restored around any allowed cell. Large circles are tried on a lattice."""
    cells, possible = max(radius / terrain.cell_metres, 1.5), np.zeros_like(terrain.known)
    stride = math.ceil(cells / 4)
    possible[::stride, ::stride] = allowed[::stride, ::stride]
    return Work(possible, _eased(terrain, terrain.known, restored), cells)


def crossing(terrain: Terrain, on_road: Mask, length: float, restored: float) -> Work:
    """A crossing spans the road's cells, and those beside it that are as hard as its median.

    A gap in a long road draws animals from afar, so it can join cores that are not neighbours.
    """
    cells = max(length / 2 / terrain.cell_metres, 1.5)
    usual = np.quantile(terrain.resistance[on_road], 0.5, method="lower")
    beside = ndimage.maximum_filter(on_road, 2 * int(cells) + 1) & terrain.known
    road = on_road | (beside & (terrain.resistance >= usual))
    return Work(on_road, _eased(terrain, road, restored), cells, looks_farther=True)


def rank_sites(
    terrain: Terrain, costs: Mapping[Pair, float], dispersal: float, work: Work, count: int
) -> gpd.GeoDataFrame:
    """Return the best sites, each with the gain from work there alone."""
    found = terrain.paths(_possible_links(terrain, work) - set(costs), _REACH * dispersal)
    costs = {**costs, **{pair: path.cost for pair, path in found.items()}}
    chains = chain_lengths(len(terrain.names), costs, dispersal)
    # A link gains only once it is cheaper than the best chain between its cores.
    limits = {pair: min(chains[pair], _REACH) * dispersal * (1 - _ROUNDING) for pair in costs}
    score, shortened = _screen(terrain, limits, chains, dispersal, work)

    def area_with(cheaper: Mapping[Pair, float]) -> float:
        return connected_hectares(terrain.hectares, {**costs, **cheaper}, dispersal)

    def screened(cell: int) -> dict[Pair, float]:
        return {pair: own[cell] for pair, own in shortened.items() if cell in own}

    def main_link(cheaper: Mapping[Pair, float]) -> Pair:
        lengths = {pair: np.array([cost / dispersal]) for pair, cost in cheaper.items()}
        return max(lengths, key=lambda x: _gains(chains, terrain.hectares, x, lengths[x])[0])

    expected = cache(lambda cell: area_with(screened(cell)))
    apart = max(_APART_METRES / terrain.cell_metres, _APART_RADII * work.radius)
    cells = sorted(spaced_out(score, apart, 4 * count).tolist(), key=expected, reverse=True)
    cells = _varied({cell: main_link(screened(cell)) for cell in cells}, count)
    cells = _settled(cells, score, expected, apart / 2)
    solved = in_threads(lambda cell: _solve_again(terrain, limits, work, cell), cells)
    before, rows = area_with({}), {}
    for cell, cheaper in zip(cells, solved, strict=True):
        if (after := area_with(cheaper)) > before:
            pair = main_link(cheaper)
            names, percent = [terrain.names[k] for k in pair], 100 * ((after / before) ** 2 - 1)
            rows[cell] = *names, costs[pair], cheaper[pair], after - before, percent
    table = pd.DataFrame(rows.values(), list(rows), _COLUMNS)
    table = table.sort_values("gain", ascending=False, kind="stable").head(count)
    table.insert(0, "rank", np.arange(len(table)) + 1)
    points = shapely.points(terrain.centres(table.index.to_numpy(np.int64)))
    return gpd.GeoDataFrame(table.reset_index(drop=True), geometry=points, crs=terrain.crs)


def spaced_out(score: Floats, apart: float, count: int) -> Indices:
    """Return the cells that score highest, leaving out any within `apart` cells of a better one."""
    cells, chosen = np.flatnonzero(score > 0), list[int]()
    cells = cells[np.argsort(-score.ravel()[cells], kind="stable")]
    places = np.column_stack(np.divmod(cells, score.shape[1]))
    while cells.size and len(chosen) < count:
        chosen.append(cells[0])
        is_far = np.hypot(*(places - places[0]).T) >= apart
        cells, places = cells[is_far], places[is_far]
    return np.array(chosen, np.int64)


def _possible_links(terrain: Terrain, work: Work) -> set[Pair]:
    """Return the pairs of cores that the work may join, whether or not they have a link today."""
    pairs = terrain.with_resistance(work.eased).neighbours()
    if not work.looks_farther:
        return set(pairs)
    around = [{core} for core in range(len(terrain.names))]
    for a, b in pairs:
        around[a].add(b)
        around[b].add(a)
    return {pair for cores in around for pair in combinations(sorted(cores), 2)}


def _varied(links: Mapping[int, Pair], count: int) -> list[int]:
    """Keep the first sites, but not so many on one link that it crowds out the others."""
    seen, place = Counter[Pair](), {}
    for cell, link in links.items():
        seen[link] += 1
        place[cell] = seen[link]
    most = max([_ALTERNATIVES, *sorted(place.values())[:count]])
    return [cell for cell in links if place[cell] <= most][:count]


def _settled(
    cells: list[int], score: Floats, gain: Callable[[int], float], apart: float
) -> list[int]:
    """Move the first sites to their best cell, unless that is next to another site."""
    cells, width = cells.copy(), score.shape[1]
    for place, cell in enumerate(cells[:_MOVED_SITES]):
        best, others = _climb(cell, score, gain), cells[:place] + cells[place + 1 :]
        if all(math.dist(divmod(best, width), divmod(x, width)) >= apart for x in others):
            cells[place] = best
    return cells


def _climb(cell: int, score: Floats, gain: Callable[[int], float]) -> int:
    """Move a site from cell to cell while that gains more."""
    while True:
        near = cell + moves(score.shape[1])
        best = max([cell, *near[score.ravel()[near] > 0].tolist()], key=gain)
        if best == cell:
            return cell
        cell = best


def _eased(terrain: Terrain, where: Mask, restored: float) -> Floats:
    return np.where(where, np.minimum(terrain.resistance, restored), terrain.resistance)


def _screen(
    terrain: Terrain, limits: Mapping[Pair, float], chains: Floats, dispersal: float, work: Work
) -> tuple[Floats, dict[Pair, dict[int, float]]]:
    """Score each site by the sum of what each link that it shortens would gain alone.

    Also return each link's cost by way of the sites that bring it under its limit.
    """
    score: Floats = np.zeros(terrain.core.shape)
    circle, shortened = work.circle, {}
    half, whole = len(circle) // 2, np.s_[0 : score.shape[0], 0 : score.shape[1]]
    for pair, from_a, from_b in terrain.fields(limits):
        box = overlap(overlap(_grown(from_a.box, half), _grown(from_b.box, half)), whole)
        if not work.possible[box].any():
            continue
        around, inner = _grown(box, half), np.s_[half:-half, half:-half]
        ends = [field.within(around) for field in (from_a, from_b)]
        bound = np.add(*(ndimage.minimum_filter(end, 2 * half - 1)[inner] for end in ends))
        sites = np.argwhere(work.possible[box] & (bound < limits[pair]))
        sites = sites[np.argsort(bound[*sites.T], kind="stable")[:_MOST_SITES_A_LINK]]
        old, new = (Field(whole, x).within(around) for x in (terrain.resistance, work.eased))
        through = _costs_through(sites, circle, old, new, *ends, terrain.ground.half_metres)
        if (helps := through < limits[pair]).any():
            knots = np.linspace(through.min(), limits[pair], _KNOTS) / dispersal
            gains = _gains(chains, terrain.hectares, pair, knots)
            chances = 0.5 ** (through[helps] / dispersal)
            score[box][*sites[helps].T] += np.interp(chances, 0.5 ** knots[::-1], gains[::-1])
            cells = (sites[helps] + [side.start for side in box]) @ (score.shape[1], 1)
            shortened[pair] = dict(zip(cells.tolist(), through[helps].tolist(), strict=True))
    return score, shortened


def _gains(chains: Floats, hectares: Floats, pair: Pair, lengths: Floats) -> Floats:
    """Return what PC's numerator gains if one link takes each of these lengths."""
    to_a, to_b = chains[pair[0]], chains[pair[1]]
    behind_a, behind_b = to_a + lengths.min() < to_b, to_b + lengths.min() < to_a
    now = 0.5 ** chains[np.ix_(behind_a, behind_b)]
    ends = np.outer(0.5 ** to_a[behind_a], 0.5 ** to_b[behind_b])
    rises = ((ends * 0.5**length - now).clip(0) for length in lengths)
    return np.array([2 * hectares[behind_a] @ rise @ hectares[behind_b] for rise in rises])


@kernel
def _costs_through(
    sites: Indices,
    circle: Mask,
    resistance: Floats,
    eased: Floats,
    from_a: Floats,
    from_b: Floats,
    half_metres: Floats,
) -> Floats:
    """Return a link's cost by way of each site, from a search in a window with that top left."""
    size, through = len(circle), np.full(len(sites), np.inf)
    ground = Ground(np.full(size * size, np.inf), size, moves(size), half_metres)
    cost, no_cores, no_arrivals = (
        np.zeros(size * size),
        np.empty(0, np.int32),
        np.empty(0, np.int64),
    )
    for site, (top, left) in enumerate(sites):
        for row in range(1, size - 1):
            for column in range(1, size - 1):
                at, cell = (top + row, left + column), row * size + column
                ground.resistance[cell] = eased[at] if circle[row, column] else resistance[at]
                cost[cell] = from_a[at] if from_a[at] < np.inf else 0.0
        spread(ground, cost, np.flatnonzero(cost), np.inf, no_cores, no_arrivals)
        for reached in np.flatnonzero(cost):
            onward = from_b[top + reached // size, left + reached % size]
            through[site] = min(through[site], cost[reached] + onward)
    return through


def _solve_again(
    terrain: Terrain, limits: Mapping[Pair, float], work: Work, site: int
) -> dict[Pair, float]:
    """Do the work at a site, and return the links whose cost falls under their limit."""
    circle, shape = work.circle, terrain.core.shape
    places = np.argwhere(circle) - len(circle) // 2 + np.unravel_index(site, shape)
    cells = np.ravel_multi_index(tuple(places.T), shape, mode="clip")
    resistance = terrain.resistance.copy()
    resistance.ravel()[cells] = work.eased.ravel()[cells]
    after = terrain.with_resistance(resistance)
    # A cheaper way passes through the site, so it costs at least the way there from both ends.
    paths = after.paths_from(cells, range(len(terrain.names)), max(limits.values()))
    pairs = [(a, b) for (a, b), limit in limits.items() if paths[a].cost + paths[b].cost < limit]
    solved = after.paths(pairs, max((limits[pair] for pair in pairs), default=0))
    return {pair: path.cost for pair, path in solved.items() if path.cost < limits[pair]}


def _grown(box: Box, cells: int) -> Any:
    return tuple(slice(side.start - cells, side.stop + cells) for side in box)
