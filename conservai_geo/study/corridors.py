"""A [corridors.NAME] section: one kind of animal."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationInfo

from conservai_geo.errors import suggest
from conservai_geo.study.fields import (
    Margin,
    Metres,
    NonNegative,
    Number,
    Positive,
    Section,
    VectorFile,
)
from conservai_geo.study.resistance import Resistance


class DerivedCores(Section):
    """The large blocks in which a feature, a species' map or H scores well."""

    from_: str = Field(alias="from")
    min_score: Number
    min_hectares: NonNegative
    edge: Margin = 0


def _cores(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str | Path | dict | DerivedCores | VectorFile):
        raise ValueError(
            'give a vector file, or {from = "forest", min_score = 0.6, min_hectares = 100}.'
        )
    is_derived = isinstance(value, DerivedCores) or (
        isinstance(value, dict) and "path" not in value
    )
    if isinstance(value, dict) and not is_derived:
        for key in value.keys() - VectorFile.model_fields.keys():
            raise ValueError(
                f"a file of cores has no {key!r}. {suggest(key, VectorFile.model_fields)}"
            )
    return (DerivedCores if is_derived else VectorFile).model_validate(value, context=info.context)


class Corridors(Resistance):
    cores: Annotated[DerivedCores | VectorFile, SerializeAsAny(), BeforeValidator(_cores)]
    dispersal: Positive | None = None
    cutoff: Positive | None = None
    max_cost: Positive | None = None
    roads: VectorFile | None = None
    crossing_length: Metres = 100
    barrier_radius: Metres = 100
    resolution: Metres | None = None
    public: bool = False
