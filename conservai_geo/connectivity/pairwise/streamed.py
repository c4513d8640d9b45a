"""A circuit that is too large for memory, or that runs on a cluster: its factor lives on disk.

The tree of tiles is cut into blocks, which are tasks for threads or for dask's workers. A task
reduces its block to a mesh on the way up. On the way down it factorises the block again, which is
quicker than reading the factor. This process makes the joinings above the blocks, level by level,
as many at a time as fit in memory.

Every mesh, front and block of maps is an entry of a cache, so nothing that is finished is lost with
a worker or the process. A mesh is deleted once it has been joined, and one that is missing or
damaged is made again.
"""

from __future__ import annotations

import shutil
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import dask
import numpy as np
from threadpoolctl import ThreadpoolController

from conservai_geo.cache import Arrays, cache_key, entry_path, read_entry, write_entry
from conservai_geo.connectivity.pairwise.circuit import PASS, Circuit, Sweep
from conservai_geo.connectivity.pairwise.cost import Resources
from conservai_geo.connectivity.pairwise.focal import UNWIRED, Wiring
from conservai_geo.connectivity.pairwise.sizes import block_tiles, joining_bytes
from conservai_geo.connectivity.pairwise.subtree import Joint, Measure, Part, Subtree, new_mesh
from conservai_geo.connectivity.pairwise.tile import OnRing, TileScratch
from conservai_geo.connectivity.pairwise.tree import Branch, Tiling
from conservai_geo.connectivity.solver.dense import mirror
from conservai_geo.connectivity.solver.factor import Scratch
from conservai_geo.connectivity.solver.lanes import Floats
from conservai_geo.errors import InputError
from conservai_geo.progress import Advance
from conservai_geo.scheduler import current_client


class StreamedCircuit(Circuit):
    """A circuit in a job's `folder`. Its maps stay there when it is closed, and its factor goes."""

    def __init__(
        self,
        tiling: Tiling,
        resources: Resources,
        advance: Advance,
        folder: Path,
        wirings: Sequence[Wiring] = (UNWIRED,),
    ) -> None:
        self._tiling, self._resources, self._advance, root = tiling, resources, advance, tiling.root
        top, blocks = root.split(block_tiles(root.tile_count))
        self._blocks, self._room = set(blocks), resources.joinings * _largest_joining(top)
        self._content: dict[Branch, str] = {}
        _hash_branch(root, self._content)
        roots = [(root, root.own(wiring)) for wiring in wirings]
        self._name = cache_key([self._key(part) for part in roots])
        self._results, self._factor = folder / "results", folder / f"factor-{self._name[:16]}"
        found = read_entry(self._results, self._name)
        if found is None:
            self._reduce_all(roots)
            found = {"networks": np.array([tiling.network(self._mesh(part)) for part in roots])}
            write_entry(self._results, self._name, found)
        self.networks = list(found["networks"])

    def descend(self, sweep: Sweep) -> None:
        known = sweep.at_root(self._tiling)
        name = cache_key(self._name, sweep.voltages, sweep.wirings, sweep.inverts)
        *levels, blocks = self._levels(known, lambda part: True)
        keys = {part: cache_key(name, part[0].first, part[1]) for part in blocks}
        left = [part for part in blocks if read_entry(self._results, keys[part]) is None]
        levels = [[part for part in level if _is_above(part, left)] for level in levels]
        tick = self._ticker(left, *levels)
        for level in levels:
            self._divide_level(level, known, sweep.inverts, tick)

        def task(part: Part) -> Callable[[], None]:
            green = self._green_entry(part[0]) if sweep.inverts else None
            entry = self._results, keys[part]
            return partial(_measure_block, part, known[part], green, sweep.measure, entry)

        self._run_blocks({part: task(part) for part in left}, tick)
        for part in blocks:
            _replay(part[0], _read(self._results, keys[part]), sweep)

    def close(self) -> None:
        shutil.rmtree(self._factor, ignore_errors=True)

    def _key(self, part: Part, kind: str = "mesh") -> str:
        return cache_key(kind, self._content[part[0]], part[1])

    def _green_entry(self, branch: Branch) -> tuple[Path, str]:
        return self._factor, f"green-{branch.first}-{branch.end}"

    def _levels(self, roots: Iterable[Part], is_wanted: Callable[[Part], bool]) -> list[list[Part]]:
        """Return the wanted joinings, level by level from the top, and last the wanted blocks."""
        levels, blocks, reached = [], [], list(roots)
        while wanted := [part for part in dict.fromkeys(reached) if is_wanted(part)]:
            blocks += [part for part in wanted if part[0] in self._blocks]
            levels.append([part for part in wanted if part[0] not in self._blocks])
            reached = [child for part in levels[-1] for child in _children(part)]
        return [*levels, blocks]

    def _reduce_all(self, roots: list[Part]) -> None:
        def path(part: Part) -> Path:
            return entry_path(self._factor, self._key(part))

        # Parts that are alike, as on uniform ground, have one key and are made once.
        *levels, blocks = (
            list({path(part): part for part in level}.values())
            for level in self._levels(roots, lambda part: not path(part).exists())
        )
        tick = self._ticker(blocks, *levels)
        self._run_blocks({part: self._reducing(part) for part in blocks}, tick)
        while levels:
            level = levels.pop()
            self._run_joinings(self._join, level, tick)
            needed = {path(child) for above in levels for p in above for child in _children(p)}
            for spent in {path(child) for part in level for child in _children(part)} - needed:
                spent.unlink(missing_ok=True)

    def _reducing(self, block: Part) -> Callable[[], None]:
        return partial(_reduce_block, block, (self._factor, self._key(block)))

    def _join(self, part: Part) -> None:
        (joint,), mesh = Joint.for_each([part]), new_mesh(part[0])
        joint.join([(self._mesh(child), None) for child in _children(part)], mesh, Scratch())
        front = {"shares": joint.front.shares[: joint.front.pivots], "inverse": joint.front.inverse}
        write_entry(self._factor, self._key(part, "front"), front)
        write_entry(self._factor, self._key(part), _pack(mesh, part[0].ring.size))

    def _load(self, part: Part, kind: str) -> Arrays:
        if (found := read_entry(self._factor, self._key(part, kind))) is not None:
            return found
        (self._reducing(part) if part[0] in self._blocks else partial(self._join, part))()
        return _read(self._factor, self._key(part, kind))

    def _mesh(self, part: Part) -> Floats:
        return _unpack(self._load(part, "mesh"), new_mesh(part[0]))

    def _joint(self, part: Part) -> Joint:
        stored, (joint,) = self._load(part, "front"), Joint.for_each([part])
        joint.front.shares[: joint.front.pivots] = stored["shares"]
        joint.front.inverse[:] = stored["inverse"]
        return joint

    def _divide_level(
        self, level: list[Part], known: dict[Part, OnRing], inverts: bool, tick: _Tick
    ) -> None:
        """Pass what is known down one level. Green's matrices are large, so they wait on disk."""
        below: dict[Part, list[OnRing]] = {}

        def divide(part: Part) -> None:
            joint, ring = self._joint(part), known.pop(part)
            if inverts and ring.green is None:
                ring = replace(ring, green=_read_green(self._green_entry(part[0])))
            for child, found in joint.divide(ring):
                if found.green is not None:
                    write_entry(*self._green_entry(child), _pack(found.green, len(found.green)))
                    found = replace(found, green=None)
                below.setdefault(part, []).append(found)

        self._run_joinings(divide, level, tick)
        for part in level:
            entry_path(*self._green_entry(part[0])).unlink(missing_ok=True)
            for child, ring in zip(_children(part), below[part], strict=True):
                known[child] = ring.beside(known.get(child))

    def _ticker(self, *levels: list[Part]) -> _Tick:
        """Share a pass's progress by area, since every level takes about as long."""
        total = sum(branch.tile_count for level in levels for branch, _ in level)
        return lambda part: self._advance(PASS * part[0].tile_count // total)

    def _run_joinings(self, step: Callable[[Part], None], level: list[Part], tick: _Tick) -> None:
        if not level:
            return
        threads = self._resources.threads
        fitting = self._room / _largest_joining(branch for branch, _ in level)
        at_once = min(int(fitting), threads, len(level))
        blas_threads = min([threads // at_once, *(pool["num_threads"] for pool in _blas().info())])
        with _blas().limit(limits=blas_threads):
            tasks = {part: partial(step, part) for part in level}
            _run(ThreadPoolExecutor(at_once), at_once, tasks, tick)

    def _run_blocks(self, tasks: _Tasks, tick: _Tick) -> None:
        client = current_client() if self._resources.on_cluster else None
        if client is None:
            with _blas().limit(limits=1):
                threads = self._resources.threads
                _run(ThreadPoolExecutor(threads), threads, tasks, tick)
            return
        # A task carries its block's conductances, which is more than dask expects.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
            threads = max(1, sum(client.nthreads().values()))
            _run(client.get_executor(pure=False), threads, tasks, tick)


_Tick = Callable[[Part], None]
_Tasks = Mapping[Part, Callable[[], None]]
_Entry = tuple[Path, str]


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)

    return ThreadpoolController().select(user_api="blas")


def _run(pool: Executor, threads: int, tasks: _Tasks, tick: _Tick) -> None:
    """Run tasks, with only a few handed over at a time."""
    waiting: deque[tuple[Part, Future[None]]] = deque()
    with pool:
        try:
            for count, (part, task) in enumerate(tasks.items(), start=1):
                waiting.append((part, pool.submit(task)))
                while len(waiting) > (0 if count == len(tasks) else 2 * threads):
                    waiting[0][1].result()
                    tick(waiting.popleft()[0])
        finally:
            for _, future in waiting:
                future.cancel()


def _largest_joining(branches: Iterable[Branch]) -> float:
    return 1 + max(
        joining_bytes(len(b.pivots), b.ring.size, [child.ring.size for child in b.children])
        for b in branches
    )


def _children(part: Part) -> list[Part]:
    return [(child, child.own(part[1])) for child in part[0].children]


def _is_above(part: Part, blocks: list[Part]) -> bool:
    """Whether any of the blocks lies below a part, and takes cases from it."""
    top, wiring = part
    return any(top.first <= b.first < top.end and b.own(wiring) == own for b, own in blocks)


def _hash_branch(branch: Branch, keys: dict[Branch, str]) -> str:
    """Hash what a mesh depends on, wherever in the raster it lies, and note every key below."""
    if branch.tile is not None:
        keys[branch] = cache_key(branch.tile.key(), branch.source)
    else:
        below = [cache_key(_hash_branch(child, keys), child.places) for child in branch.children]
        keys[branch] = cache_key(len(branch.pivots), below)
    return keys[branch]


def _reduce_block(block: Part, entry: _Entry) -> None:
    if read_entry(*entry) is None:
        mesh, _ = Subtree(*block).reduce(TileScratch())
        write_entry(*entry, _pack(mesh, block[0].ring.size))


def _measure_block(
    block: Part, ring: OnRing, green: _Entry | None, measure: Measure, entry: _Entry
) -> None:
    if read_entry(*entry) is not None:
        return
    subtree = Subtree(*block)
    subtree.reduce(TileScratch())
    if green is not None:
        ring = replace(ring, green=_read_green(green))
    found = subtree.descend(ring, measure, TileScratch())
    write_entry(*entry, {f"{leaf.first} {name}": x for leaf, of in found for name, x in of.items()})


def _replay(block: Branch, stored: Arrays, sweep: Sweep) -> None:
    """Hand a finished block's measures on, tile by tile."""
    tiles: dict[int, Arrays] = {}
    for label, values in stored.items():
        number, name = label.split()
        tiles.setdefault(int(number), {})[name] = values
    for leaf in block.leaves():
        if leaf.first in tiles:
            sweep.collect(leaf.box, tiles[leaf.first])


def _read(folder: Path, key: str) -> Arrays:
    if (found := read_entry(folder, key)) is None:
        raise InputError(
            f"{entry_path(folder, key)} has just been written, but cannot be read. Leave that "
            "folder alone while a job runs. On a cluster, every worker must see it at that path."
        )
    return found


def _pack(matrix: Floats, size: int) -> Arrays:
    """Keep the upper triangle of a matrix's first rows and columns."""
    rows = [matrix[row, row:size] for row in range(size)]
    return {"size": np.array(size), "upper": np.concatenate([np.empty(0), *rows])}


def _unpack(packed: Arrays, matrix: Floats) -> Floats:
    size, start = int(packed["size"]), 0
    for row in range(size):
        matrix[row, row:size] = packed["upper"][start : start + size - row]
        start += size - row
    return matrix


def _read_green(entry: _Entry) -> Floats:
    packed = _read(*entry)
    green = _unpack(packed, np.empty((int(packed["size"]),) * 2))
    mirror(green, len(green))
    return green
