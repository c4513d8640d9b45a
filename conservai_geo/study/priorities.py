"""The [priorities] section."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializeAsAny,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from conservai_geo.study.fields import (
    File,
    Margin,
    Metres,
    Name,
    NonNegative,
    Number,
    OrOne,
    Positive,
    Section,
    VectorFile,
)
from conservai_geo.study.species import OneOrSeveral

_USUAL_TARGET = 0.3
#: In a table of targets, the key for every feature that is not named.
OTHERS = "default"


def _share(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"give a share from 0 to 1, such as 0.1 for 10%, not {value:g}.")
    return value


Share = Annotated[Number, AfterValidator(_share)]


def _one_or_by_name(value: Any) -> Any:
    kind = dict[str, Share] if isinstance(value, dict) else Share
    return TypeAdapter(kind).validate_python(value)


class Parcels(VectorFile):
    """`cost` is the column that holds each whole parcel's cost."""

    cost: str | None = None


def _metres_or_parcels(value: Any, info: ValidationInfo) -> Any:
    kind = Parcels if isinstance(value, str | Path | dict | Parcels) else Metres
    return TypeAdapter(kind).validate_python(value, context=info.context)


class Priorities(Section):
    budget: Annotated[Share, Field(gt=0)] | None = None
    target: Annotated[float | dict[str, float], BeforeValidator(_one_or_by_name)] | None = None
    weights: dict[str, NonNegative] = Field(default_factory=dict)
    layers: Annotated[tuple[str, ...], OneOrSeveral, OrOne()] = ()
    rasters: dict[Name, File] = Field(default_factory=dict)
    cost: File | None = None
    protected: VectorFile | None = None
    unavailable: VectorFile | None = None
    unit: (
        Annotated[float | Parcels, SerializeAsAny(), BeforeValidator(_metres_or_parcels)] | None
    ) = None
    compactness: Annotated[NonNegative, Field(le=1000)] = 1
    draws: int = Field(20, strict=True, ge=0, le=1000)
    time_limit: Positive = 600
    cameras: int = Field(0, strict=True, ge=0, le=1000)
    spacing: Margin | None = None
    roads: VectorFile | None = None
    reach: Metres = 1000

    @model_validator(mode="after")
    def _one_cost(self) -> Self:
        if self.cost and isinstance(self.unit, Parcels) and self.unit.cost:
            raise ValueError("give either the `cost` raster or the parcels' `cost` column.")
        return self

    @property
    def targets(self) -> dict[str, float]:
        """The targets by name, with that of the others.

        Under targets far beyond its budget, a plan goes wholly to the habitat that most features
        share. So the default follows the budget.
        """
        budget, given = self.budget, {} if self.target is None else self.target
        usual = _USUAL_TARGET if budget is None else min(2 * budget, (1 + budget) / 2)
        return {OTHERS: usual} | (given if isinstance(given, dict) else {OTHERS: given})
