"""Objects that a `Study` built in code holds in place of paths."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import xarray as xr

from conservai_geo.files.in_memory import IN_MEMORY, are_tables, as_path
from conservai_geo.surveys import Survey
from conservai_geo.surveys.in_memory import survey_path

# Under these keys points are a table of positions, and elsewhere a vector file.
_TABLES = {"sites", "records", "tracks", "deployments", "survey", "traps", "observations"}


def with_paths(sections: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each table, layer, set of shapes and survey with the path of a temporary file."""
    return _replaced(sections, ())


def _replaced(value: Any, place: tuple[str, ...], in_survey: bool = False) -> Any:
    name = ".".join(place)
    if isinstance(value, Survey):
        path = survey_path(value, name)
        return {"plugin": "survey", "path": path} if place[-1].startswith("sources") else path
    if isinstance(value, xr.DataArray) and "period" in value.dims:
        by_period = {str(layer["period"].values): layer for layer in value.transpose("period", ...)}
        if place[-1] in ("path", "resistance"):
            return _replaced(by_period, place)
    is_table = in_survey or (bool(place) and place[-1].split(" ")[0] in _TABLES)
    if isinstance(value, IN_MEMORY) or (is_table and are_tables(value)):
        return as_path(value, name, table=is_table)
    if isinstance(value, Mapping):
        is_survey = isinstance(plugin := value.get("plugin"), str) and plugin == "survey"
        return {k: _replaced(x, (*place, str(k)), is_survey) for k, x in value.items()}
    if type(value) in (list, tuple):
        places = ((*place[:-1], f"{place[-1]} {n}") for n in range(1, len(value) + 1))
        return type(value)(map(_replaced, value, places))
    return value
