"""What a plugin is, and what it is given. Importing this loads nothing heavy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    import typer
    import xarray as xr
    from odc.geo.geobox import GeoBox

    from conservai_geo.plugin.evidence import Evidence
    from conservai_geo.surveys import Survey

#: Version 1 has sources of B, and version 2 adds analyses.
CONTRACT = 2
#: The names of a result's coordinates, which no layer can have.
COORDINATES = {"x", "y", "period", "pair", "scenario", "spatial_ref"}


@dataclass(frozen=True)
class Period:
    """A named span of days, both ends included."""

    name: str
    start: date
    end: date


@dataclass(frozen=True, kw_only=True)
class Context:
    """What a plugin may know of the study.

    Attributes
    ----------
    grid
        The study's grid, in metres.
    period
        The period to cover, or None when the source has ``dates = "all"``.
    features
        The period's features on the grid, lazy and in their own units. The first period's when
        `period` is None.
    cache
        A folder of the plugin's own, which is kept between runs.
    progress
        Use as ``with context.progress("Fitting", total) as advance: advance(1)``.
    seed
        The seed for anything random.
    """

    grid: GeoBox
    period: Period | None
    features: xr.Dataset
    cache: Path
    progress: Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
    seed: int


class Options(BaseModel):
    """Base of a plugin's options: the keys of its section in a study.

    A `Path` in any field is an input. It is resolved from the study file's folder, checked to
    exist, and hashed into the manifest.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True)


class Extension(ABC):
    """What a source of B and an analysis have in common."""

    name: ClassVar[str]
    contract: ClassVar[int]
    options: ClassVar[type[BaseModel]] = Options
    requires: ClassVar[tuple[str, ...]] = ()
    install: ClassVar[str] = ""

    def commands(self) -> typer.Typer | None:
        """Offer commands of the plugin's own.

        Returns
        -------
        typer.Typer or None
            Subcommands, which appear as ``conservai NAME ...``.
        """
        return None


class Plugin(Extension):
    """A source of B. Name a subclass in the entry-point group ``conservai_geo.plugins``.

    Import heavy libraries inside the methods, so that listing plugins stays quick. One instance
    serves one source for all periods of a run.

    Attributes
    ----------
    name
        The name that study files use. It must equal the entry point's.
    contract
        The version of this contract that the plugin was written for: 1 or 2, which are the same
        for a source.
    options
        The model of its options.
    requires
        Modules that it imports when it runs. They are looked for without being imported.
    install
        The command that installs those modules, shown when one is missing.
    """

    @abstractmethod
    def run(self, options: Any, context: Context) -> Evidence | Sequence[Evidence]:
        """Supply the evidence for B in one period.

        Parameters
        ----------
        options
            The source's keys in the study file, as an instance of the plugin's `options`.
        context
            The study's grid, period and features.

        Returns
        -------
        Survey, DensitySurfaces or Indicator, or a list of them
            A survey may cover any dates: it is cut to the period.

        Raises
        ------
        InputError
            For bad input.
        """

    def check(self, options: Any) -> Survey | None:
        """Look for bad input quickly, before any long step.

        Parameters
        ----------
        options
            As for `run`.

        Returns
        -------
        Survey or None
            The survey, if it is cheap to read. Its dates are then checked against the periods.

        Raises
        ------
        InputError
            For bad input.
        """
        return None
