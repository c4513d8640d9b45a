"""Turning pydantic's errors into sentences that name the place and the fix."""

from __future__ import annotations

import typing
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from conservai_geo.errors import suggest

Place = tuple[str | int, ...]

_EXPECTED = {
    "float_type": "a number without quotes",
    "int_type": "a whole number without quotes",
    "string_type": "text in quotes",
    "path_type": "a path in quotes",
    "tuple_type": "a list in square brackets",
    "list_type": "a list in square brackets",
    "dict_type": "a section of its own",
    "model_type": "a section of its own",
}


def findings(error: ValidationError, model: type[BaseModel]) -> Iterator[tuple[Place, str]]:
    """Yield each problem's path of keys, and what to say of it."""
    for found in error.errors():
        place, kind = found["loc"], found["type"]
        if kind == "extra_forbidden":
            yield place, f"unknown key. {suggest(str(place[-1]), _keys_at(model, place[:-1]))}"
        elif kind == "missing" and isinstance(place[-1], int):
            yield place[:-1], "the list is too short. Add the missing values."
        elif kind == "missing":
            yield place, "it is missing. Add it."
        elif kind == "value_error":
            yield place, str(found["ctx"]["error"])
        elif kind in _EXPECTED:
            yield place, f"give {_EXPECTED[kind]}, not {found['input']!r}."
        else:
            message = found["msg"].replace("Input should", "it should", 1)
            yield place, f"{message.replace('Tuple', 'the list')} (found {found['input']!r})."


def _keys_at(model: type[BaseModel], place: Sequence[str | int]) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    if not place:
        return list(fields)
    inner = _model_in(fields[str(place[0])].annotation) if place[0] in fields else None
    # A step that is no field of this model is a name or an index in a table of such models.
    return _keys_at(inner or model, place[1:])


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, typing.get_args(annotation))), None)
