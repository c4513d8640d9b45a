"""Detection histories and their covariates, checked and laid out with a row for each visit."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.errors import InputError, suggest
from conservai_geo.surveys.estimates.events import events, events_of
from conservai_geo.surveys.estimates.occupancy import _STRIDE, Occasions
from conservai_geo.surveys.survey import Survey
from conservai_geo.tables.labels import tidy


@dataclass(frozen=True, eq=False)
class History:
    """The visits that were made, in the order of their sites."""

    table: pd.DataFrame  # site by visit: 1, 0, or NaN for no visit
    effort: NDArray[np.float64]  # each visit's share of a whole one
    nights: pd.Series | None = None  # a survey's working nights, indexed by their visit

    @classmethod
    def of_table(cls, counts: Any) -> History:
        counts = pd.DataFrame(counts)
        values = counts.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
        wrong = counts.notna().to_numpy() & ~((values >= 0) & (values == np.floor(values)))
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(
                f"The history has '{counts.iat[row, column]}' for site {counts.index[row]}, visit "
                f"{counts.columns[column]}. Give 0, 1 or a count, or NaN for a visit that was not "
                "made. The sites' names belong in the index."
            )
        table = pd.DataFrame(np.sign(values), counts.index, counts.columns)
        return cls(table, np.ones(table.count().sum()))

    @property
    def cells(self) -> tuple[NDArray[np.intp], ...]:
        """The row and the column of each visit in `table`."""
        return self.table.notna().to_numpy().nonzero()

    def at_sites(self, values: Any, what: str) -> pd.DataFrame:
        """Return a table's row for each site: by label, or in order if it is a plain array."""
        table, sites = pd.DataFrame(values), self.table.index
        labelled = isinstance(values, pd.DataFrame | pd.Series)
        if table.index.equals(sites) or (not labelled and len(table) == len(sites)):
            return table.set_axis(sites)
        labels = table.index.map(tidy)
        if labels.has_duplicates:
            raise InputError(f"{what}: site {labels[labels.duplicated()][0]} has two rows.")
        rows = labels.get_indexer(sites.map(tidy))
        if rows.min() < 0:
            raise InputError(
                f"{what}: there is no row for site {sites[rows.argmin()]}. Give one for each site, "
                "with the sites' names as the index."
            )
        return table.iloc[rows].set_axis(sites)

    def at_visits(self, covariates: Mapping[Hashable, Any]) -> pd.DataFrame:
        """Return the covariates of detection, with a row for each visit."""
        columns = {name: self._at_visits(values, name) for name, values in covariates.items()}
        return pd.DataFrame(columns, pd.RangeIndex(len(self.effort)))

    def _at_visits(self, values: Any, name: Hashable) -> Any:
        what, (rows, columns) = f"The visit covariate {name!r}", self.cells
        if isinstance(values, pd.Series) and isinstance(values.index, pd.DatetimeIndex):
            if self.nights is None or not pd.api.types.is_numeric_dtype(values):
                raise InputError(f"{what} is given by date, which needs numbers and a Survey.")
            daily = values.groupby(values.index.tz_localize(None).normalize()).mean()
            return self.nights.map(daily).groupby(level=0).mean().array
        table, visits = self.at_sites(values, what), self.table.columns
        if table.shape[1] == 1:
            return table.iloc[rows, 0].array
        if table.columns.is_unique and visits.isin(table.columns).all():
            table = table[visits]
        if table.shape[1] != len(visits):
            raise InputError(f"{what} has {table.shape[1]} columns for {len(visits)} visits.")
        stacked = pd.concat([column for _, column in table.items()], ignore_index=True)
        return stacked.array[columns * len(table) + rows]


class SurveyOccasions(Occasions):
    """A survey's occasions as the visits of a history, numbered from 1 at each station."""

    def __init__(self, survey: Survey, days: int) -> None:
        super().__init__(survey, days)
        self._survey = survey

    def history(self, species: str) -> History:
        if not len(self._nights):
            raise InputError("Occupancy needs deployments with a start and an end date.")
        stations = pd.factorize(self._survey.deployments["station"], sort=True)[1]
        station, day = np.divmod(self._nights, _STRIDE)
        found = self._occasions_of(events_of(events(self._survey), species))
        nights = pd.DataFrame(
            {
                "station": stations[station],
                "occasion": (day - day[np.searchsorted(station, station)]) // self._days + 1,
                "detected": np.isin(self._occasion_of_night, found).astype(float),
            }
        )
        table = nights.groupby(["station", "occasion"])["detected"].max().unstack()
        table = table.reindex(columns=pd.RangeIndex(1, table.columns.max() + 1, name="occasion"))
        dates = pd.Series(pd.to_datetime(day - _STRIDE // 2, unit="D"), self._occasion_of_night)
        return History(table, self._effort / self._days, dates)


@dataclass(frozen=True, eq=False)
class Terms:
    """The covariates of one part of a model. The first class of each is its reference."""

    names: list[Hashable]
    classes: dict[Hashable, pd.Index]

    @classmethod
    def of(cls, table: pd.DataFrame) -> Terms:
        classes = {
            name: pd.Categorical(column).remove_unused_categories().categories
            for name, column in table.select_dtypes(exclude="number").items()
        }
        return cls(list(table), classes)

    def select(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return these covariates from a new table."""
        for name in self.names:
            if name not in table:
                hint = suggest(str(name), map(str, table))
                raise InputError(f"The model was fitted with {name!r}, which is not given. {hint}")
        classes = dict.fromkeys(self.classes, "category")
        return as_numbers_or_classes(table[self.names].astype(classes))

    def design(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a column for each coefficient. A row that lacks a covariate holds NaN."""
        columns: dict[str, Any] = {"(Intercept)": 1.0}
        for name in self.names:
            column, classes = table[name], self.classes.get(name)
            if classes is None:
                if column.notna().any() and not pd.api.types.is_numeric_dtype(column):
                    raise InputError(f"The model was fitted with {name!r} as numbers, not classes.")
                columns[str(name)] = column.to_numpy(float, na_value=np.nan)
                continue
            if len(new := column[column.notna() & ~column.isin(classes)]):
                raise InputError(f"The model was fitted without '{new.iloc[0]}' in {name!r}.")
            for label in classes[1:]:
                columns[f"{name}[{label}]"] = np.where(column.isna(), np.nan, column.isin([label]))
        return pd.DataFrame(columns, table.index)


def as_numbers_or_classes(table: pd.DataFrame) -> pd.DataFrame:
    """Return covariates as floats, in which an infinite value is missing, or as categories."""
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"Two covariates are called {name!r}. Rename or drop one.")
    table = table.copy()
    for name, column in table.select_dtypes(exclude="category").items():
        if column.dtype.kind in "mM":
            raise InputError(f"The covariate {name!r} holds times. Give numbers, such as days.")
        numbers = pd.to_numeric(column, errors="coerce").astype(float)
        text = column[numbers.isna() & column.notna()]
        if len(text) and numbers.notna().any():
            raise InputError(
                f"The covariate {name!r} holds both numbers and text, such as '{text.iloc[0]}'. "
                'Fix the text or, if they are classes, convert it with .astype("category").'
            )
        table[name] = column.astype("category") if len(text) else numbers.where(np.isfinite)
    return table
