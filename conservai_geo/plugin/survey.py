"""The options of any source that reads survey tables, and the built-in plugin that has them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, field_validator

from conservai_geo.errors import warn
from conservai_geo.plugin.contract import Context, Options, Plugin

if TYPE_CHECKING:
    import pandas as pd

    from conservai_geo.surveys import Survey


class SurveyOptions(Options):
    """Base of the options of a plugin that reads a survey or a table of deployments.

    Attributes
    ----------
    columns, crs, date_order, effort, exclude, include
        As for `conservai_geo.read_survey`. A plugin that labels records itself must apply
        `exclude` and `include` to them, as `conservai_geo.surveys.only_wildlife` does.

    Examples
    --------
    >>> class OwlOptions(SurveyOptions):
    ...     calls: Path
    >>> OwlOptions(calls="calls.csv", exclude="Strix").exclude
    ('Strix',)
    """

    columns: dict[str, Any] | Path | None = Field(
        None, description="Which of your headers holds what"
    )
    crs: str | int | None = Field(None, description="The CRS of coordinates that are not degrees")
    date_order: Literal["dmy", "mdy"] | None = Field(
        None, description="How to read 03/04/2020, where the table does not settle it"
    )
    effort: Literal["dates", "records"] = Field(
        "dates", description="records: a missing start or end is the first or last record's"
    )
    exclude: tuple[str, ...] = Field((), description="Species or genera to leave out")
    include: tuple[str, ...] = Field((), description="Names to keep that would be left out")

    @field_validator("exclude", "include", mode="before")
    @classmethod
    def _one_name_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    def read_survey(self, path: str | Path) -> Survey:
        """Read a survey with these options.

        Parameters
        ----------
        path : str or pathlib.Path
            A folder, zip or workbook of survey tables.

        Returns
        -------
        Survey

        Raises
        ------
        InputError
            If no survey is found, or it cannot be read without guessing.
        """
        from conservai_geo.surveys import read_survey

        return read_survey(path, **{key: getattr(self, key) for key in SurveyOptions.model_fields})

    def read_deployments(self, path: str | Path) -> pd.DataFrame:
        """Read a table of deployments alone, with `columns`, `crs` and `date_order`.

        Parameters
        ----------
        path : str or pathlib.Path
            The table's own file, or a folder, zip or workbook that holds it.

        Returns
        -------
        pandas.DataFrame
            As `Survey.deployments`.

        Raises
        ------
        InputError
            If no such table is found, or it cannot be read without guessing.
        """
        from conservai_geo.surveys import read_deployments

        if self.effort != "dates":
            warn(f'effort = "{self.effort}" has no effect on {path}, which needs its own dates.')
        return read_deployments(
            path, columns=self.columns, crs=self.crs, date_order=self.date_order
        )


class SurveySourceOptions(SurveyOptions):
    path: Path = Field(description="A folder, zip or workbook of survey tables")
    taxon_class: str | None = Field(None, alias="class", description="Keep one class: Mammalia")


class SurveyPlugin(Plugin):
    """Camera-trap tables: Camtrap DP, Wildlife Insights, camtrapR, or plain CSV and Excel."""

    name = "survey"
    contract = 1
    options = SurveySourceOptions

    def __init__(self) -> None:
        self._read: tuple[SurveySourceOptions, Survey] | None = None

    def run(self, options: SurveySourceOptions, context: Context) -> Survey:
        return self.check(options)

    def check(self, options: SurveySourceOptions) -> Survey:
        from conservai_geo.surveys import read_survey

        if self._read is None or self._read[0] != options:
            self._read = options, read_survey(**dict(options))
        return self._read[1]
