"""Tables of covariates: checked once, standardised, and clamped to what the model has seen."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from conservai_geo.errors import InputError, suggest, warn
from conservai_geo.species.validation import Floats, Labels
from conservai_geo.surveys.scientific_names import find_species

# A value this share of the range beyond the training sites' is not yet extrapolation.
_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class Encoder:
    """The range of each continuous covariate at the training sites, and each other's classes."""

    continuous: list[Hashable]
    classes: dict[Hashable, pd.Index]
    low: Floats
    high: Floats
    mean: Floats
    sd: Floats

    @classmethod
    def fit(cls, table: pd.DataFrame) -> Encoder:
        """Describe a table that has no missing value."""
        classes = {
            name: column.cat.remove_unused_categories().cat.categories
            for name, column in table.select_dtypes("category").items()
        }
        continuous = [name for name in table if name not in classes]
        values = table[continuous].to_numpy(float)
        return cls(
            continuous,
            classes,
            values.min(0),
            values.max(0),
            values.mean(0),
            np.where(np.ptp(values, axis=0) > 0, values.std(0), 1),
        )

    @property
    def names(self) -> list[Hashable]:
        """The covariates in use."""
        return [*self.continuous, *self.classes]

    def encode(self, table: pd.DataFrame) -> Floats:
        """Return the standardised continuous covariates, then a column of 0 or 1 for each class."""
        values = table[self.continuous].to_numpy(float).clip(self.low, self.high)
        indicators = [
            classes.get_indexer(table[name].to_numpy())[:, None] == np.arange(len(classes))
            for name, classes in self.classes.items()
        ]
        return np.hstack([(values - self.mean) / self.sd, *indicators])

    def is_novel(self, table: pd.DataFrame) -> NDArray[np.bool_]:
        """Say which rows have a value beyond the training range, or a class not met in training."""
        values = table[self.continuous].to_numpy(float)
        excess = abs(values - values.clip(self.low, self.high))
        novel = np.asarray((excess > _TOLERANCE * (self.high - self.low)).any(axis=1))
        for name, classes in self.classes.items():
            novel |= ~table[name].isin(classes).to_numpy()
        return novel

    def require(self, available: Any, what: str) -> None:
        """Stop unless every covariate in use is among the available names."""
        for name in self.names:
            if name not in available:
                raise InputError(
                    f"The model was fitted with the covariate {name!r}, which {what} lack. "
                    f"{suggest(str(name), map(str, available))}"
                )


def as_covariates(table: Any, what: str = "The covariates") -> pd.DataFrame:
    """Return a table of numbers and classes, in which an infinite value is missing."""
    table = as_table(table, what)
    for name, column in table.select_dtypes(exclude="category").items():
        if not is_numeric_dtype(column):
            raise InputError(
                f"{what}: the column {name!r} is not numeric. If it holds classes, convert it with "
                '.astype("category"). Otherwise convert it to numbers, or drop it.'
            )
        values = column.to_numpy(float, na_value=np.nan)
        table[name] = np.where(np.isfinite(values), values, np.nan)
    return table


def as_table(table: Any, what: str) -> pd.DataFrame:
    """Return a copy of a table whose columns all have names of their own."""
    table = pd.DataFrame(table).copy()
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{what}: two columns are called {name!r}. Rename or drop one.")
    return table


def without_constants(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the covariates that a model cannot use, and stop if there is no other."""
    constant = table.columns[table.nunique() <= 1]
    if len(constant) == table.shape[1]:
        raise InputError("No covariate varies between the places. Give at least one that does.")
    if len(constant):
        warn(f"These covariates do not vary, and are not used: {', '.join(map(str, constant))}.")
    return table.drop(columns=constant)


def match_rows(table: Any, rows: pd.Index, what: str) -> pd.DataFrame:
    """Put a table's rows in the order of another's: by label if it has them all, else in order."""
    labelled, table = isinstance(table, pd.DataFrame | pd.Series), pd.DataFrame(table)
    found = rows.isin(table.index)
    if labelled and table.index.is_unique and found.all():
        return table.loc[rows]
    numbered = isinstance(table.index, pd.RangeIndex) or isinstance(rows, pd.RangeIndex)
    if not numbered and found.any() and not table.index.equals(rows):
        problem = "labels repeat" if found.all() else f"there is no row for {rows[~found][0]}"
        raise InputError(f"{what}: {problem}. Give one row for each, under the same labels.")
    if len(table) != len(rows):
        raise InputError(f"{what}: there are {len(table):,} rows, and {len(rows):,} are needed.")
    return table.set_axis(rows)


def as_positions(xy: Any, rows: pd.Index, what: str = "xy") -> Floats:
    """Return two columns of coordinates for these rows. Those named x and y are taken by name."""
    table = as_covariates(match_rows(xy, rows, what), what)
    if {"x", "y"} <= set(table):
        table = table[["x", "y"]]
    if table.shape[1] != 2:
        raise InputError(f"{what} has {table.shape[1]} columns. It needs two: x, then y.")
    return table.to_numpy(float)


def choose_species(wanted: Any, species: Sequence[Hashable]) -> Labels:
    """Return the positions of one name or several among the species. None chooses them all.

    A name that is not among them may find another spelling of itself, or its binomial.
    """
    texts = [name for name in species if isinstance(name, str)]

    def as_held(name: Hashable) -> Hashable:
        if isinstance(name, str) and name not in texts:
            return find_species(name, texts) or name
        return name

    asked = pd.Series(species if wanted is None else wanted, dtype=object)
    names = pd.Series(map(as_held, asked), dtype=object).unique()
    chosen = pd.Index(species).get_indexer(names)
    if not len(chosen) or chosen.min() < 0:
        name = str(names[chosen.argmin()]) if len(names) else ""
        raise InputError(f"The data have no species {name!r}. {suggest(name, map(str, species))}")
    return chosen
