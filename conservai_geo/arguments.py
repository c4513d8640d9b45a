"""Explaining an argument of the wrong kind. Importing this loads nothing heavy."""

from __future__ import annotations

import inspect
import numbers
import os
import reprlib
import sys
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, ParamSpec, TypeAlias, TypeVar

from conservai_geo.errors import InputError
from conservai_geo.files.temporary import without_temporary_paths

_P = ParamSpec("_P")
_R = TypeVar("_R")

_WIDER: dict[Any, Any] = {float: numbers.Real, int: numbers.Integral, Path: os.PathLike}
_WORDS = {"float": "a number", "int": "a whole number", "str": "text", "bool": "True or False"}
_WORDS |= {"Path": "a path", "PathLike": "a path", "NoneType": "None", "date": "a date"}
_WORDS |= {"Callable": "a function", "Hashable": "a name"}


@dataclass(frozen=True)
class _Needs:
    """What a type alone cannot say."""

    words: str
    holds: Callable[[Any], bool]


def _is_array(value: Any) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str | Mapping)


Values: TypeAlias = Annotated[Any, _Needs("an array, a list or a column", _is_array)]
Seed: TypeAlias = Annotated[
    int,
    _Needs(
        "a whole number of 0 or more", lambda x: isinstance(x, numbers.Integral) and int(x) >= 0
    ),
]


def checks_arguments(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Make a function raise `InputError` when it fails on an argument of the wrong kind.

    Arguments are compared with the annotations only after a failure. So anything that works in
    place of the stated type still does, and a fault of the function's own keeps its traceback.

    Parameters
    ----------
    function
        A function or a method with annotations.

    Returns
    -------
    callable
        The same, with errors that name the argument and what it should be.

    Raises
    ------
    InputError
        From the function that is returned.

    Examples
    --------
    >>> @checks_arguments
    ... def hectares(side: float) -> float:
    ...     return side**2 / 1e4
    >>> hectares("100")
    Traceback (most recent call last):
    conservai_geo.errors.InputError: hectares: `side` should be a number, not the text '100'.
    """

    @wraps(function)
    def checking(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except InputError as error:
            error.args = (without_temporary_paths(str(error)),)
            raise
        except Warning:  # one that the caller has turned into an error
            raise
        except Exception as error:
            if problems := list(_problems(function, args, kwargs)):
                raise InputError("\n".join(problems)) from error
            raise

    return checking


def _problems(function: Callable[..., Any], args: Any, kwargs: Any) -> Iterator[str]:
    try:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
    except TypeError:  # Python's own message names the keyword
        return
    names = vars(sys.modules[function.__module__])
    for name, value in given.items():
        # One by one, since another may name a type that is imported only for mypy.
        one = types.SimpleNamespace(__annotations__={name: function.__annotations__.get(name, Any)})
        try:
            hint = typing.get_type_hints(one, names, include_extras=True)[name]
        except NameError:
            continue
        if not _fits(value, hint):
            called = function.__qualname__.removesuffix(".__init__")
            yield f"{called}: `{name}` should be {_kind(hint)}, not {_found(value)}."


def _fits(value: Any, hint: Any) -> bool:
    import pandas as pd
    import xarray as xr

    origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, one) for one in inner)
    if origin is Annotated:
        return inner[1].holds(value) if isinstance(inner[1], _Needs) else _fits(value, inner[0])
    if origin is Literal:
        return isinstance(value, str) and value in inner
    if hint is Any or not inspect.isclass(origin) or getattr(origin, "_is_protocol", False):
        return True
    if issubclass(origin, Mapping) and inner and isinstance(value, Mapping):
        return all(_fits(item, inner[1]) for item in value.values())
    if issubclass(origin, Iterable) and inner and type(value) in (list, tuple):
        if origin is tuple and ... not in inner:
            return len(value) == len(inner) and all(map(_fits, value, inner))
        return not issubclass(origin, Mapping) and all(_fits(item, inner[0]) for item in value)
    if inner and isinstance(value, str | pd.DataFrame | xr.DataArray):
        return False  # these can be iterated, but are no list of anything
    return isinstance(value, _WIDER.get(origin, origin))


def _kind(hint: Any) -> str:
    origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        kinds = list(dict.fromkeys(map(_kind, inner)))
        return " or ".join(kind for kind in kinds if kind != "text" or "a path" not in kinds)
    if origin is Annotated:
        return inner[1].words if isinstance(inner[1], _Needs) else _kind(inner[0])
    if origin is Literal:
        return " or ".join(map(repr, inner))
    if hint is Any:
        return "anything"
    if inner and issubclass(origin, Mapping):
        return f"a dict in which each value is {_kind(inner[1])}"
    if inner and issubclass(origin, Iterable):
        many = f"{len(inner)} values" if origin is tuple and ... not in inner else "a list"
        return f"{many}, each {_kind(inner[0])}"
    return _WORDS.get(origin.__name__, _one(origin))


def _found(value: Any) -> str:
    if isinstance(value, str):
        return f"the text {reprlib.repr(value)}"
    if value is None or isinstance(value, numbers.Number | list | tuple):
        return reprlib.repr(value)
    return _one(type(value))


def _one(kind: type) -> str:
    return f"{'an' if kind.__name__[0] in 'AEIOUaeiou' else 'a'} {kind.__name__}"
