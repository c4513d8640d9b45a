"""Objects that a `Study` built in code holds in place of paths."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import xarray as xr

from conservai_geo.files.in_memory import IN_MEMORY, are_tables, as_path
from conservai_geo.surveys import Survey
from conservai_geo.surveys.in_memory import survey_path

# Here points are a table of positions, and elsewhere a vector file.
_TABLES = {("learn", "sites"), ("species", "records"), ("species", "tracks")}
_TABLES |= {("survey", "path"), ("secr", "survey"), ("secr", "traps"), ("camtrap", "deployments")}
_TABLES |= {("hsa", "observations")}


def with_paths(sections: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each table, layer, set of shapes and survey with the path of a temporary file."""
    return _replaced(sections, ())


def _replaced(value: Any, place: tuple[str, ...], plugin: object = None) -> Any:
    name = ".".join(place)
    if isinstance(value, Survey):
        path = survey_path(value, name)
        return {"plugin": "survey", "path": path} if place[-1].startswith("sources") else path
    if isinstance(value, xr.DataArray) and "period" in value.dims:
        by_period = {str(layer["period"].values): layer for layer in value.transpose("period", ...)}
        if place[-1] in ("path", "resistance"):
            return _replaced(by_period, place)
    section = str(plugin or ".".join(place[:-1]))
    is_table = bool(place) and (section, place[-1].partition(" ")[0]) in _TABLES
    if isinstance(value, IN_MEMORY) or (is_table and are_tables(value)):
        return as_path(value, name, table=is_table)
    if isinstance(value, Mapping):
        named = value.get("plugin") if place[:1] == ("biodiversity",) else None
        return {k: _replaced(x, (*place, str(k)), named) for k, x in value.items()}
    if type(value) in (list, tuple):
        places = ((*place[:-1], f"{place[-1]} {n}") for n in range(1, len(value) + 1))
        return type(value)(_replaced(x, at, plugin) for x, at in zip(value, places, strict=True))
    return value
