"""What an analysis declares, is given and returns. Importing this loads nothing heavy."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from conservai_geo.plugin.contract import Extension

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from odc.geo.geobox import GeoBox


@dataclass(frozen=True)
class Layer:
    """A map that an analysis may return.

    Parameters
    ----------
    name
        Its name in `Result.layers`, and that of its file: the plugin's name, alone or followed
        by ``_`` and lower-case letters.
    title, units
        For legends, the report and QGIS.
    range
        The values that are drawn lightest and darkest. By default 0, and a high value of the map.
    classes
        Instead of `range`: a label for each whole number in the map, for at most 8 of them.
    """

    name: str
    title: str
    units: str = ""
    range: tuple[float, float] | None = field(default=None, kw_only=True)
    classes: Mapping[int, str] | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Table:
    """A table that an analysis may return. Its shapes, if any, are drawn over the analysis' maps.

    Parameters
    ----------
    name
        Its name for `Result.table`, formed as a layer's is.
    title
        For the report and QGIS.
    label
        The column that names each shape on a map.
    """

    name: str
    title: str
    label: str = field(default="", kw_only=True)


@dataclass(frozen=True, kw_only=True)
class AnalysisContext:
    """What an analysis may know of the study, once all the built-in steps have run.

    Attributes
    ----------
    grid, layers, change, history, scenarios
        As in `conservai_geo.Result`. The layers are lazy, and include those of earlier analyses.
    tables
        The result's tables, by name.
    cache, progress, seed
        As in `Context`.
    """

    grid: GeoBox
    layers: xr.Dataset
    change: xr.Dataset
    history: xr.Dataset
    scenarios: xr.Dataset
    tables: Mapping[str, pd.DataFrame]
    cache: Path
    progress: Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
    seed: int


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What an analysis found. Its text is plain, and is never read as HTML.

    Parameters
    ----------
    layers
        By their declared names: (period, y, x), or (y, x) for the last period alone. Any grid with
        a CRS will do, but classes must lie on the study's. NaN is no data.
    tables
        By their declared names. A column ``period`` says which period's maps a shape is drawn on.
    headline
        One sentence, which stands among the report's findings and in the command's summary.
    text
        What the analysis' section says above its maps and tables.
    method, limits
        How it was computed, and what it cannot show.
    """

    layers: Mapping[str, xr.DataArray] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    headline: str = ""
    text: str = ""
    method: str = ""
    limits: str = ""


class Analysis(Extension):
    """A step of a study. Name a subclass in the entry-point group ``conservai_geo.plugins``.

    A study turns it on with the section ``[analyses.NAME]``. All that it finds is stored in the
    result, which therefore opens without it. A public copy holds none of it.

    Attributes
    ----------
    name, options, requires, install
        As for `Plugin`.
    contract
        The version of this contract that it was written for: 2.
    title
        The heading of its part of the report, and its group in QGIS.
    """

    title: ClassVar[str]

    @abstractmethod
    def outputs(self, options: Any) -> Sequence[Layer | Table]:
        """Declare all that `run` may return, so that names and disk space are checked beforehand.

        Parameters
        ----------
        options
            The section's keys in the study file, as an instance of `options`.

        Returns
        -------
        list of Layer and Table
            In the order in which readers should meet them.
        """

    @abstractmethod
    def run(self, options: Any, context: AnalysisContext) -> Findings:
        """Do the analysis, once for the whole study.

        Parameters
        ----------
        options
            As for `outputs`.
        context
            The study's grid, layers and tables.

        Returns
        -------
        Findings

        Raises
        ------
        InputError
            For bad input.
        """

    def check(self, options: Any) -> None:
        """Look for bad input quickly, before any long step.

        Parameters
        ----------
        options
            As for `outputs`.

        Raises
        ------
        InputError
            For bad input.
        """
