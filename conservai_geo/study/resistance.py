"""The keys that say how hard land is to cross, which more than one section has."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from conservai_geo.study.fields import Band, File, FilePerPeriod, Metres, OrOne, Section, VectorFile


class Barrier(VectorFile):
    """Existing lines or polygons. A `resistance` of ``inf`` cannot be crossed."""

    path: Annotated[File, WithJsonSchema({"type": ["string", "object"]})]
    resistance: Annotated[float, Field(strict=True, gt=1)]
    width: Metres | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        if isinstance(value, str | Path):
            raise ValueError(f'give it a resistance: {{path = "{value}", resistance = 500}}.')
        if isinstance(value, dict) and isinstance(value.get("path"), dict):
            return value | value["path"]  # a layer, named as under [features]
        return value

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> dict[str, Any]:
        return handler(core)  # a path alone will not do


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | Path | dict | Barrier) else value


class Resistance(Section):
    """A section with resistance keys. `study.model.resistance_keys` lists those to be checked."""

    from_: str | None = Field(None, alias="from")
    resistance: FilePerPeriod | None = None
    band: Band | None = None
    table: File | None = None
    barriers: Annotated[tuple[Barrier, ...], BeforeValidator(_as_list), OrOne()] | None = None

    def inheriting(self, other: Resistance | None) -> Resistance:
        """Return these keys, with those of another section for any that are not given.

        `from` or `resistance` replaces all that the other says of the land, since its table and
        band describe its own raster. A `table` alone scores that raster anew. Barriers are kept
        either way, unless they are given, and ``barriers = []`` removes them.
        """
        keys = list(Resistance.model_fields)
        taken = ["barriers"] if self.from_ is not None or self.resistance is not None else keys
        inherited = {key: getattr(other, key) for key in taken} if other else {}
        own = {key: value for key in keys if (value := getattr(self, key)) is not None}
        return Resistance.model_construct(**inherited | own)
