"""A part of the tree of tiles that one thread solves, and the two steps at any joining."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from conservai_geo.cache import Arrays
from conservai_geo.connectivity.pairwise.focal import UNWIRED, Wiring
from conservai_geo.connectivity.pairwise.tile import OnRing, OpenTile, TileScratch
from conservai_geo.connectivity.pairwise.tree import Branch
from conservai_geo.connectivity.solver.dense import Front, mesh_shape, new_fronts, reorder
from conservai_geo.connectivity.solver.factor import Scratch
from conservai_geo.connectivity.solver.inversion import blocks_below
from conservai_geo.connectivity.solver.lanes import LANES, Floats, aligned_empty

# What is wanted of each tile. It may run on any thread or machine, so it changes nothing.
Measure = Callable[[OpenTile], Arrays]
# A branch, and as much of a wiring as lies in it.
Part = tuple[Branch, Wiring]
# The mesh on a branch's ring, and any loads on it.
Reduced = tuple[Floats, Floats | None]


@dataclass
class Joint:
    """The factor of one joining, and any loads on its pivots.

    Its children were solved for their `own` parts of the `wiring`, maybe with the poles exchanged.
    """

    branch: Branch
    wiring: Wiring
    front: Front
    loads: Floats | None = None

    @classmethod
    def for_each(cls, parts: Sequence[Part]) -> list[Joint]:
        sizes = [(len(branch.pivots), len(branch.pivots) + branch.ring.size) for branch, _ in parts]
        fronts = new_fronts(sizes) if sizes else []
        return [cls(*part, front) for part, front in zip(parts, fronts, strict=True)]

    def join(self, parts: Sequence[Reduced], mesh: Floats, scratch: Scratch) -> Reduced:
        """Eliminate the pivots from the children's meshes, and fill `mesh` with what is left."""
        front, places = self.front, [child.places for child in self.branch.children]
        meshes = [links for links, _ in parts]
        for number, child in enumerate(self.branch.children):
            if child.swaps(self.wiring):
                # Other wirings share the child's mesh, so exchange the poles in a copy.
                copy, last = (
                    scratch.array(f"swapped {number}", *meshes[number].shape),
                    child.ring.size - 1,
                )
                copy[:] = meshes[number]
                copy[: last - 1, [last - 1, last]] = copy[: last - 1, [last, last - 1]]
                meshes[number] = copy
        front.eliminate(list(zip(meshes, places, strict=True)), mesh, scratch)
        if all(loads is None for _, loads in parts):
            return mesh, None
        values = front.new_values(LANES)
        for (_, loads), at in zip(parts, places, strict=True):
            if loads is not None:
                values[at] += loads
        front.pass_loads(values)
        self.loads = values[: front.pivots].copy()
        return mesh, values[front.pivots :]

    def divide(self, ring: OnRing) -> Iterator[tuple[Branch, OnRing]]:
        """Yield each child, and what follows on its ring from what is known on this one."""
        front, children, count = self.front, self.branch.children, ring.cases.size
        values = front.new_values(count)
        values[front.pivots :, :count] = ring.voltages
        if self.loads is not None:
            values[: front.pivots, :LANES] = self.loads
        front.find_voltages(values)
        greens: Iterator[Floats | None] = iter([None] * len(children))
        if ring.green is not None:
            greens = blocks_below(front, ring.green, [child.places for child in children])
        for child in children:
            voltages = as_seen_by(child, self.wiring, values[child.places, :count])
            yield child, OnRing(ring.cases, voltages, next(greens))


def as_seen_by(branch: Branch, wiring: Wiring, voltages: Floats) -> Floats:
    """Put the poles' rows of a ring's voltages in the order of a branch's own wiring, in place."""
    if branch.swaps(wiring):
        voltages[[-2, -1]] = voltages[[-1, -2]]
    return voltages


def new_mesh(branch: Branch) -> Floats:
    """Return room for the links between the nodes of a branch's ring."""
    return aligned_empty(*mesh_shape(branch.ring.size))


class Subtree:
    """A branch and all below it, with one wiring. `tick` is called for each tile of each pass."""

    def __init__(
        self, top: Branch, wiring: Wiring, tick: Callable[[], None] = lambda: None
    ) -> None:
        self._top, self._wiring, self._tick = top, wiring, tick
        # Its tiles all take the wiring as it is, so none of its joinings exchanges the poles.
        joints = Joint.for_each([(branch, UNWIRED) for branch in top.joinings()])
        self._joints = {joint.branch: joint for joint in joints}

    def reduce(self, scratch: TileScratch, *, store: bool = False) -> Reduced:
        """Factorise. With `store` the tiles keep their factors, as the joinings always do."""
        return self._reduce(self._top, new_mesh(self._top), scratch, store)

    def descend(
        self, ring: OnRing, measure: Measure, scratch: TileScratch
    ) -> Iterator[tuple[Branch, Arrays]]:
        """Yield each leaf that has any data, with its measures."""
        waiting = [(self._top, ring)]
        while waiting:
            branch, ring = waiting.pop()
            if branch.tile is None:
                waiting += reversed(list(self._joints[branch].divide(ring)))
                continue
            self._tick()
            if not branch.tile.is_empty:
                opened = OpenTile(branch.tile, self._wiring, branch.source, ring, scratch)
                yield branch, measure(opened)

    def _reduce(
        self, branch: Branch, mesh: Floats, scratch: TileScratch, store: bool, depth: int = 0
    ) -> Reduced:
        if branch.tile is None:
            parts = []
            for number, child in enumerate(branch.children):
                # Below the top, each (depth, child) slot reuses one mesh.
                room = scratch.array(f"mesh {depth} {number}", *mesh_shape(child.ring.size))
                parts.append(self._reduce(child, room, scratch, store, depth + 1))
            return self._joints[branch].join(parts, mesh, scratch)
        self._tick()
        if branch.tile.is_empty:
            return mesh, None
        links, loads = branch.tile.reduce(self._wiring, scratch, store=store)
        reorder(links, branch.source, mesh)
        return mesh, None if loads is None else loads[branch.source]
