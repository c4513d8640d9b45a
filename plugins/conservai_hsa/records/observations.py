"""A site's table of observations."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from conservai_geo import InputError, tables, warn
from conservai_hsa.plan import LONGEST_LABEL, MODALITIES, DateOrder, Modality
from conservai_hsa.sensors.barcodes import is_sequence

_COLUMNS = {
    "modality": ("sensor",),
    "input": ("file", "path"),
    "label": ("species",),
    "latitude": ("lat",),
    "longitude": ("lon", "long", "lng"),
    "timestamp": ("datetime",),
    "station": (),
    "start": ("station_start",),
    "end": ("station_end",),
    "pair": (),
}
_INPUTS = ("modality", "input")
_TEXTS = ["input", "label", "station", "pair"]
# How R, pandas and spreadsheets write an empty cell. As a pair, one would join unrelated rows.
_NO_VALUE = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "-"]
_TIMES = ("timestamp", "start", "end")
_NUMBERS = ("latitude", "longitude")
_SYNONYMS = {
    "visual": ("image", "images", "camera", "photo"),
    "acoustic": ("audio", "sound"),
    "trajectory": ("gps", "track", "tracks"),
    "genomic": ("edna", "dna", "barcode", "barcodes"),
}
_MODALITY_OF = {word: name for name, words in _SYNONYMS.items() for word in (name, *words)}
_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows of one file, indexed by row number. Every column is there, if only empty.

    `date_order` also holds for the track files that the rows name.
    """

    path: Path
    rows: pd.DataFrame
    date_order: DateOrder | None = None

    @property
    def modalities(self) -> list[Modality]:
        return [modality for modality in MODALITIES if (self.rows["modality"] == modality).any()]

    def of(self, modality: Modality) -> pd.DataFrame:
        return self.rows[self.rows["modality"] == modality]

    def where(self, keep: pd.Series) -> Observations:
        return replace(self, rows=self.rows[keep])

    def source(self, modality: Modality, text: str) -> Path | str:
        """Return an inline sequence, or a file's path from the table's folder."""
        if modality == "genomic" and is_sequence(text):
            return text
        return self.path.parent / text.strip().replace("\\", "/")

    def labelled(self) -> Observations:
        """Keep the rows that can be trained on. One without an input only states effort."""
        given = self.rows["input"].notna()
        labelled = given & self.rows["label"].notna()
        if not labelled.any():
            raise InputError(f"{self.path} has no row with both an input and a label.")
        if (too_long := self.rows["label"][labelled].map(len) > LONGEST_LABEL).any():
            raise InputError(
                f"{self.path}, row {too_long.idxmax()}: the label has over {LONGEST_LABEL} "
                "characters. Check that it is a species' name."
            )
        self.leave_out(self.rows.index[given & ~labelled], "no label")
        return self.where(labelled)

    def leave_out(self, rows: pd.Index, reason: str) -> None:
        """Warn that some rows go unused."""
        if len(rows):
            more = f" and {len(rows) - _SHOWN:,} more" if len(rows) > _SHOWN else ""
            numbers = ", ".join(map(str, rows[:_SHOWN])) + more
            noun = "rows" if len(rows) > 1 else "row"
            warn(f"{self.path}, {noun} {numbers}: {reason}. Left out.")

    def report(self, problems: dict[int, str], tried: int) -> None:
        """Warn of inputs that could not be read, or raise if none could."""
        lines = [f"{self.path}, row {row}: {problem}" for row, problem in problems.items()]
        if lines and len(lines) == tried:
            others = f" The other {tried - 1:,} cannot be used either." if tried > 1 else ""
            raise InputError(lines[0] + others)
        for line in lines[:_SHOWN]:
            warn(f"{line} Left out.")
        self.leave_out(pd.Index(problems)[_SHOWN:], "the input cannot be used")


def read_observations(
    path: Path, date_order: DateOrder | None = None, *, inputs_only: bool = False
) -> Observations:
    """Read a site's table. With `inputs_only`, a fault in any other column does not matter."""
    table = tables.read_table(
        path,
        {name: _COLUMNS[name] for name in _INPUTS} if inputs_only else _COLUMNS,
        required=_INPUTS,
        times=_TIMES,
        numbers=_NUMBERS,
        verbatim=("input",),
        date_order=date_order,
    )
    if table.empty:
        raise InputError(f"{path} has a header, but no rows.")
    kinds = dict.fromkeys(_TIMES, "datetime64[s]") | dict.fromkeys(_NUMBERS, "float64")
    rows = table.reindex(columns=list(_COLUMNS)).astype(dict.fromkeys(_COLUMNS, "object") | kinds)
    rows[_TEXTS] = rows[_TEXTS].where(~rows[_TEXTS].isin(_NO_VALUE))
    spellings = {name.casefold(): name for name in rows["station"].dropna()[::-1]}
    stations = rows["station"].map(lambda name: spellings[name.casefold()], na_action="ignore")
    rows["station"] = stations.astype(object)
    rows["modality"] = [_modality(text, path, row) for row, text in rows["modality"].items()]
    return Observations(path, rows, date_order)


def _modality(text: object, path: Path, row: object) -> str:
    word = text if isinstance(text, str) else ""
    if word.casefold() not in _MODALITY_OF:
        raise InputError(
            f"{path}, row {row}: the modality is {word!r}. Choose from: {', '.join(MODALITIES)}."
        )
    return _MODALITY_OF[word.casefold()]
