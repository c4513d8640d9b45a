"""The kinds of value that a study file holds."""

from __future__ import annotations

import re
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any
from unicodedata import category

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from conservai_geo.errors import suggest

_JOINERS = "\u200c\u200d"


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True)


class OrOne:
    """Tells the JSON Schema that one item may stand for a list or a table of them."""

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> dict[str, Any]:
        several = handler(core)
        return {"anyOf": [several.get("items") or several["additionalProperties"], several]}


def folder_of(info: ValidationInfo) -> Path:
    """Return the folder that relative paths start from."""
    return (info.context or {}).get("folder") or Path.cwd()


def locate(written: str | Path, folder: Path) -> Path:
    """Resolve a path as someone wrote it, perhaps on Windows. It need not exist."""
    path = folder / Path(written).expanduser()
    if not path.exists():
        path = folder / Path(str(written).replace("\\", "/")).expanduser()
    return path.resolve()


def existing(written: Path, folder: Path) -> Path:
    """Resolve a path, or say why nothing is there."""
    if re.search(r"[\x00-\x1f]", str(written)):
        raise ValueError("a backslash between double quotes is an escape. Write paths with /.")
    try:
        path = locate(written, folder)
    except OSError as error:
        raise ValueError(f"it cannot be opened ({error.strerror}). Check the path.") from None
    if path.exists():
        return path
    neighbours = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    hint = suggest(path.name, neighbours)
    fix = hint if hint.startswith("Did") else "Paths start from the study file's folder."
    raise ValueError(f"{path} does not exist. {fix}")


def _day(value: Any) -> date:
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    try:
        return date.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError(f"{value!r} is not a date. Write it as 2024-06-30.") from None


def _distinct_ends(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] == ends[1]:
        raise ValueError("give two different values: the one that scores 0, then the one for 1.")
    return ends


def _name(name: str) -> str:
    # In Hindi, Thai and many other scripts, a word also holds marks and invisible joiners.
    letters = "".join("a" if category(c)[0] == "M" or c in _JOINERS else c for c in name)
    if not re.fullmatch(r"\w([\w .-]{0,58}\w)?", letters):
        raise ValueError(
            f"{name!r} cannot name a file. Use up to 60 letters, digits, spaces, - and _."
        )
    return name


def _band(band: Any) -> int | str:
    if (type(band) is int and band >= 1) or (isinstance(band, str) and band):
        return band
    raise ValueError(f"give the band's number, counting from 1, or its name, not {band!r}.")


def _keys_as_text(value: Any) -> Any:
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else value


def _per_period(value: Any) -> Any:
    return _keys_as_text(value) if isinstance(value, dict) else {EVERY_PERIOD: value}


EVERY_PERIOD = "*"

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Metres = Annotated[Number, Field(ge=0.01, le=1e6)]
Margin = Annotated[Number, Field(ge=0, le=1e6)]
Count = Annotated[int, Field(strict=True, ge=1, le=100_000)]
Band = Annotated[int | str, BeforeValidator(_band)]
Day = Annotated[date, BeforeValidator(_day)]
Range = Annotated[tuple[Number, Number], AfterValidator(_distinct_ends)]
Name = Annotated[str, AfterValidator(_name)]
File = Annotated[Path, AfterValidator(lambda path, info: existing(path, folder_of(info)))]
KeysAsText = BeforeValidator(_keys_as_text)
FilePerPeriod = Annotated[dict[str, File], BeforeValidator(_per_period), OrOne()]


class VectorFile(Section):
    """A vector file: its path alone, or a table that also picks a layer and a column of names."""

    path: File
    layer: str | None = None
    names: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | Path) else value

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> dict[str, Any]:
        return {"anyOf": [{"type": "string"}, handler(core)]}


def _file_or_layer(value: Any, info: ValidationInfo) -> Any:
    kind = VectorFile if isinstance(value, dict | VectorFile) else File
    return TypeAdapter(kind).validate_python(value, context=info.context)


def _layer_per_period(value: Any) -> Any:
    is_one_layer = isinstance(value, dict) and "path" in value
    return {EVERY_PERIOD: value} if is_one_layer else _per_period(value)


FileOrLayerPerPeriod = Annotated[
    dict[str, Annotated[Path | VectorFile, SerializeAsAny(), BeforeValidator(_file_or_layer)]],
    BeforeValidator(_layer_per_period),
    OrOne(),
]
