"""Stations that are named by one folder of each image's path, as in Timelapse's export."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from conservai_geo.errors import note
from conservai_geo.surveys.reading.columns import KEYS
from conservai_geo.surveys.reading.linking import loose_key
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.labels import relabel

_SEPARATOR = re.compile(r"[\\/]+")


def stations_from_paths(records: Cells, named: Cells | None) -> Cells:
    """Replace each path by its folder that names a station or a deployment of `named`.

    With no such table, it is the first folder in which the paths differ.
    """
    keys = [key for key in KEYS if key in records]
    paths = list(records[keys[0]].cat.categories)
    if len(keys) > 1 or not any(map(_SEPARATOR.search, paths)):
        return records
    folders = [_SEPARATOR.split(path.strip("\\/")) for path in paths]
    if named is None:
        chosen = _first_that_differ(folders)
    else:
        columns = [{*map(loose_key, named[key].dropna())} - {""} for key in KEYS if key in named]
        if any(loose_key(path) in known for path in paths for known in columns if "/" in path):
            return records
        chosen = next(filter(any, (_known_folders(folders, known) for known in columns)), [])
    changed = [(name, path) for name, path in zip(chosen, paths, strict=False) if name]
    if not changed:
        return records
    name, path = max(changed, key=lambda pair: pair[0] != pair[1])
    note(f"{records.name}: each record's station is a folder of its path, as '{name}' in '{path}'.")
    names = [name or path for name, path in zip(chosen, paths, strict=True)]
    return records.holding(records.frame.assign(**{keys[0]: relabel(records[keys[0]], names)}))


def _known_folders(folders: Sequence[Sequence[str]], known: Collection[str]) -> list[str]:
    """Where several folders of a path are known, choose the level that names the most."""
    matches = [
        {level: name for level, name in enumerate(path) if loose_key(name) in known}
        for path in folders
    ]
    names_at = defaultdict(set)
    for found in matches:
        for level, name in found.items():
            names_at[level].add(name)
    return [
        found[max(found, key=lambda at: len(names_at[at]))] if found else "" for found in matches
    ]


def _first_that_differ(folders: Sequence[Sequence[str]]) -> list[str]:
    levels = range(min(map(len, folders)))
    level = next((at for at in levels if len({path[at] for path in folders}) > 1), 0)
    return [path[level] for path in folders]
