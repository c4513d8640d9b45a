"""Columns read from one table or several, whose rows remember where they came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import union_categoricals

from conservai_geo.tables.flags import Flags
from conservai_geo.tables.labels import tidy
from conservai_geo.tables.table import Table

# A row's label is its table's number times this, plus its row number.
_STRIDE = 2**32
Selection: TypeAlias = NDArray[np.bool_] | NDArray[np.intp] | pd.Series | np.intp | int


@dataclass(frozen=True, eq=False)
class Cells:
    """A frame, the tables that it came from, and the list to which flagged rows are added.

    Rows are selected by a mask or by position.
    """

    frame: pd.DataFrame
    tables: Sequence[Table]
    flags: Flags

    @classmethod
    def gather(cls, tables: Sequence[Table], frames: Sequence[pd.DataFrame], flags: Flags) -> Cells:
        """Join what was read from each table. A column that one lacks is missing in its rows."""
        labels = [f.index.to_numpy(np.int64) + n * _STRIDE for n, f in enumerate(frames)]
        frame = stack(frames)
        frame.index = np.concatenate(labels)
        return cls(frame, tables, flags)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame

    def __getitem__(self, column: str) -> pd.Series:
        return self.frame[column]

    @property
    def name(self) -> str:
        return self.tables[0].name + (" and its other parts" if len(self.tables) > 1 else "")

    @property
    def table_numbers(self) -> NDArray[np.int64]:
        return self.frame.index.to_numpy() // _STRIDE

    def place(self, label: int) -> str:
        number, row = divmod(int(label), _STRIDE)
        return f"{self.tables[number].name}, row {row}"

    def quote(self, rows: Selection, *columns: str) -> str:
        """Quote what the first of some rows says in those of the columns that exist."""
        first = self._positions(rows)[:1]
        cells = [cell for name in columns if name in self for cell in self[name].iloc[first]]
        return "'" + " ".join(tidy(cell)[:60] for cell in cells if pd.notna(cell)) + "'"

    def flag(self, rows: Selection, kind: str, reason: str, *, left_out: bool = False) -> None:
        numbers, lines = np.divmod(self.frame.index.to_numpy()[self._positions(rows)], _STRIDE)
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            name = self.tables[number].name
            self.flags.add(name, lines[numbers == number], kind, reason, left_out=left_out)

    def flag_table(self, kind: str, reason: str) -> None:
        self.flags.add_for_file(self.name, kind, reason)

    def keep(self, rows: NDArray[np.bool_]) -> Cells:
        return self if rows.all() else self.holding(self.frame[rows])

    def leave_out(self, rows: NDArray[np.bool_], kind: str, reason: str) -> Cells:
        self.flag(rows, kind, reason, left_out=True)
        return self.keep(~rows)

    def holding(self, frame: pd.DataFrame) -> Cells:
        """Return cells of the same tables that hold another frame with the same row labels."""
        return replace(self, frame=frame)

    @staticmethod
    def _positions(rows: Selection) -> NDArray[np.intp]:
        chosen = np.atleast_1d(np.asarray(rows))
        return np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.intp)


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join frames end to end, keeping categoricals small where `pandas.concat` would not."""
    if len(frames) == 1:
        return frames[0].copy(deep=False)
    columns = {}
    for name in dict.fromkeys(name for frame in frames for name in frame):
        present = [frame[name] for frame in frames if name in frame]
        if any(isinstance(part.dtype, pd.CategoricalDtype) for part in present):
            columns[name] = union_categoricals([_categorical(frame, name) for frame in frames])
        elif len(present) == len(frames):
            columns[name] = np.concatenate([part.to_numpy() for part in present])
        else:
            parts = [f[name].to_numpy() if name in f else np.full(len(f), np.nan) for f in frames]
            columns[name] = np.concatenate(
                [part.astype(present[0].to_numpy().dtype) for part in parts]
            )
    return pd.DataFrame(columns, copy=False)


def _categorical(frame: pd.DataFrame, name: str) -> pd.Categorical:
    values = pd.Categorical(frame[name] if name in frame else np.full(len(frame), np.nan))
    return values.rename_categories(values.categories.astype(object))
