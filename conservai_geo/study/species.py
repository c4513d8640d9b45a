"""The [species] section."""

from __future__ import annotations

from typing import Annotated

from pydantic import BeforeValidator, StringConstraints

from conservai_geo.study.fields import File, OrOne, Section

SpeciesName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
OneOrSeveral = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Species(Section):
    names: Annotated[tuple[SpeciesName, ...], OneOrSeveral, OrOne()] = ()
    records: File | None = None
    tracks: File | None = None
    table: File | None = None
