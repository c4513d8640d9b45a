"""The plugin's entry point. Importing this loads nothing heavy."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator

from conservai_geo.plugin import Context, Options, Plugin
from conservai_hsa.plan import DateOrder

if TYPE_CHECKING:
    import typer

    from conservai_geo.surveys import Survey


class HsaOptions(Options):
    model: Path = Field(description="The folder of a trained model")
    observations: tuple[Path, ...] = Field(
        min_length=1, description="A CSV of observations with their effort, or several"
    )
    min_confidence: float = Field(0.8, ge=0, le=1, description="Less sure predictions are dropped")
    exclude: tuple[str, ...] = Field((), description="Labels, species or genera to leave out")
    include: tuple[str, ...] = Field((), description="Names to keep that would be left out")
    date_order: DateOrder | None = Field(None, description="How to read 03/04/2020")
    unknown: bool = Field(True, description="Whether records unlike those taught are left out")

    @field_validator("observations", "exclude", "include", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str | Path) else value


class HsaPlugin(Plugin):
    """A federated species model's confident predictions on images, sound and eDNA."""

    name = "hsa"
    contract = 1
    options = HsaOptions
    requires = ("torch", "timm", "safetensors", "flwr", "opacus", "soundfile")
    install = 'pip install "conservai-geo[hsa]"'

    def __init__(self) -> None:
        self._made: tuple[HsaOptions, list[Survey]] | None = None

    def run(self, options: HsaOptions, context: Context) -> list[Survey]:
        from conservai_hsa.surveys import predicted_surveys

        if self._made is None or self._made[0] != options:
            self._made = options, predicted_surveys(**dict(options))
        return self._made[1]

    def check(self, options: HsaOptions) -> None:
        from conservai_hsa.surveys import check_source

        check_source(options.model, options.observations, options.date_order)

    def commands(self) -> typer.Typer:
        from conservai_hsa.cli import app

        return app
