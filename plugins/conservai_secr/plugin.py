"""The entry point. Importing this loads nothing heavy."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, field_validator, model_validator

from conservai_geo.plugin import Context, DensitySurfaces, Plugin, SurveyOptions
from conservai_secr.choices import WORKBOOKS, DetectFn, Detector, Idle, Method, Priors, Units

if TYPE_CHECKING:
    import typer

    from conservai_geo.surveys import Survey
    from conservai_secr.source import Source


class SecrOptions(SurveyOptions):
    captures: dict[str, Path] | Path | None = Field(
        None, description="A capture file, or a table of them by species"
    )
    traps: tuple[Path, ...] = Field((), description="The trap file, or one for each session")
    usage: tuple[Path, ...] = Field((), description="A file of effort, or one for each session")
    idle: Idle = Field(
        "refuse", description="A detection at an idle detector: refuse, drop or keep"
    )
    survey: Path | None = Field(None, description="Instead: survey tables that name individuals")
    species: tuple[str, ...] = Field(
        (), description="The name for one capture file, or which of a survey's species to fit"
    )
    crs: str | int | None = Field(None, description="The files' CRS. By default, the study's")
    detector: Detector = Field("proximity", description="proximity, count or multi")
    occasions: tuple[int, ...] = Field((), description="Occasions a session, if there is no usage")
    occasion_days: int = Field(1, ge=1, description="The length of a survey's occasions")
    sessions: dict[str, tuple[str, ...]] = Field({}, description="Each period's sessions")
    buffer: float | None = Field(None, gt=0, description="Metres from the detectors to map")
    mask: Path | None = Field(None, description="Habitat: a table of cells, polygons or a raster")
    cell_area: float | None = Field(None, gt=0, description="Hectares in a cell of that table")
    spacing: float | None = Field(None, gt=0, description="Metres between the mask's cells")
    covariates: tuple[str, ...] = Field((), description="Features that log density is linear in")
    model: tuple[str, ...] = Field((), description='Effects on detection, such as "sigma~sex"')
    sexes: Path | None = Field(None, description="A table of each animal's sex")
    units: Units = Field("m", description="Those of the files' coordinates: m or km")
    detectfn: DetectFn = Field("hn", description="hn or hhn")
    method: Method = Field("nuts", description="nuts, laplace or ml")
    draws: int = Field(4000, ge=40, description="Posterior draws")
    priors: Priors = Field(Priors(), description="95% ranges, such as sigma_m = [500, 5000]")
    surface: Literal["smoothed", "realised", "expected"] = Field(
        "smoothed", description="The map that becomes B: smoothed, realised or expected"
    )

    @field_validator("traps", "usage", "species", "occasions", "covariates", "model", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else (value,)

    @field_validator("sessions", mode="before")
    @classmethod
    def _sessions_as_text(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {period: tuple(map(str, cls._one_or_many(own))) for period, own in value.items()}

    @model_validator(mode="after")
    def _one_kind_of_input(self) -> SecrOptions:
        files = self.captures.values() if isinstance(self.captures, dict) else [self.captures]
        has_traps = self.traps or all(file and file.suffix.lower() in WORKBOOKS for file in files)
        if bool(self.captures) == bool(self.survey) or bool(self.captures) != bool(has_traps):
            raise ValueError("Give `captures` with `traps`, or else give `survey`.")
        if self.buffer is None and self.mask is None:
            raise ValueError(
                "Give a `buffer` in metres or a `mask`, to say where animals may live."
            )
        if self.captures and len(self.species) > isinstance(self.captures, Path):
            raise ValueError('Name each species\' file, as in captures = {Tiger = "tiger.txt"}.')
        for_surveys = {*SurveyOptions.model_fields, "occasion_days"} - {"crs"}
        unused = {"sessions", "occasions", "usage", "idle", "units"} if self.survey else for_surveys
        if given := [
            k for k in sorted(unused) if getattr(self, k) != type(self).model_fields[k].default
        ]:
            kind = "a survey" if self.survey else "capture files"
            raise ValueError(f"`{given[0]}` does not apply to {kind}. Leave it out.")
        return self


class SecrPlugin(Plugin):
    """Density of animals that can be told apart, by spatial capture-recapture."""

    name = "secr"
    contract = 1
    options = SecrOptions
    requires = ("pymc", "nutpie", "arviz")
    install = 'pip install "conservai-geo[secr]"'

    def __init__(self) -> None:
        self._source: Source | None = None

    def run(self, options: SecrOptions, context: Context) -> DensitySurfaces:
        return self._read(options).surfaces(context)

    def check(self, options: SecrOptions) -> Survey | None:
        source = self._read(options)
        source.check_masks()
        return source.survey

    def commands(self) -> typer.Typer:
        from conservai_secr.cli import app

        return app

    def _read(self, options: SecrOptions) -> Source:
        from conservai_secr.source import Source

        if self._source is None or self._source.options != options:
            self._source = Source(options)
        return self._source
