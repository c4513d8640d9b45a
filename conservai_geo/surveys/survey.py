"""The survey: where and when sensors worked, and what they detected."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from conservai_geo.arguments import checks_arguments
from conservai_geo.display import Displayed, Summary, as_map
from conservai_geo.errors import InputError
from conservai_geo.surveys.names import as_list, as_names, one_spelling, species_key
from conservai_geo.tables.flags import Doubt
from conservai_geo.tables.labels import spread

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RECORD_COLUMNS = ["deployment", "species", "timestamp", "count", "individual"]
WRITTEN_AS = "species_as_written"


@dataclass(frozen=True, eq=False, repr=False)
class Survey(Displayed):
    """Deployments of one type of sensor, and the species that they detected.

    The frames are checked and copied. Names become text without stray spaces, a species written
    in two letter cases becomes one, and times become the local clock time, to the second.

    Parameters
    ----------
    deployments : pandas.DataFrame
        A row for each unbroken period of work by one sensor: ``deployment`` (unique), ``station``,
        ``latitude`` and ``longitude`` (WGS 84 degrees), ``start``, ``end``, and optionally
        ``coordinate_uncertainty`` (metres). Positions and dates may be missing.
    detections : pandas.DataFrame
        A row for each record: ``deployment``, ``species``, ``timestamp``, and optionally
        ``count`` and ``individual``. The names in this frame become categoricals. Where the
        reader counted a longer name as its species, ``species_as_written`` keeps that name.
    sensor : str
        The type of sensor. Only surveys of one type are pooled.
    doubts : tuple of Doubt
        What the reader flagged or left out.
    files : tuple of pathlib.Path
        The files that were read.

    Raises
    ------
    InputError
        If a frame lacks a column, or holds a value that is not valid.

    Examples
    --------
    >>> survey = Survey(
    ...     pd.DataFrame({"deployment": ["a"], "station": ["Ridge"], "latitude": [5.5],
    ...                   "longitude": [-61.2], "start": ["2020-01-01"], "end": ["2020-03-01"]}),
    ...     pd.DataFrame({"deployment": ["a"], "species": ["Puma concolor"],
    ...                   "timestamp": ["2020-01-20 04:10"]}),
    ... )
    >>> survey
    <Survey: camera; stations 1, deployments 1, records 1, species 1>
    """

    deployments: pd.DataFrame
    detections: pd.DataFrame
    sensor: str = "camera"
    doubts: tuple[Doubt, ...] = field(default=(), kw_only=True)
    files: tuple[Path, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.sensor, str) or not self.sensor.strip():
            raise InputError(f"A survey's sensor is a name such as 'camera', not {self.sensor!r}.")
        deployments = _checked_deployments(self.deployments)
        checked = {
            "deployments": deployments,
            "detections": _checked_detections(self.detections, deployments["deployment"]),
            "sensor": self.sensor.strip().lower(),
            "doubts": tuple(self.doubts),
            "files": tuple(map(Path, self.files)),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @checks_arguments
    def during(self, start: date, end: date) -> Survey:
        """Keep the records and the effort from `start` to `end`, both days included.

        Parameters
        ----------
        start, end : datetime.date

        Returns
        -------
        Survey
            It may be empty. A deployment with records but no effort in the period stays.

        Raises
        ------
        InputError
            If `end` is before `start`.
        """
        first = pd.Timestamp(start).normalize()
        after = pd.Timestamp(end).normalize() + pd.Timedelta(1, "D")
        if after <= first:
            raise InputError(f"The period ends on {end}, before its start on {start}.")
        detections = self.detections[self.detections["timestamp"].between(first, after, "left")]
        began, ended = self.deployments["start"], self.deployments["end"]
        worked = ((began < after) & (ended >= first)) | began.between(first, after, "left")
        recorded = self.deployments["deployment"].isin(detections["deployment"].unique())
        clipped = self.deployments.assign(
            start=began.clip(first, after), end=ended.clip(first, after)
        )
        return replace(self, deployments=clipped[worked | recorded], detections=detections)

    @checks_arguments
    def without(self, species: str | Iterable[str]) -> Survey:
        """Drop the records of some species.

        Parameters
        ----------
        species : str or iterable of str
            Names, in any letter case. A subspecies that was read as its species takes only its
            own records with it.

        Returns
        -------
        Survey
            With the same deployments.
        """
        unwanted = set(map(species_key, as_list(species)))
        drop = np.zeros(len(self.detections), bool)
        for column in self.detections.columns.intersection(["species", WRITTEN_AS]):
            names = self.detections[column].astype("category")
            named = [species_key(name) in unwanted for name in names.cat.categories]
            drop |= spread(names, named, False)
        return replace(self, detections=self.detections[~drop])

    def _counts(self) -> dict[str, int]:
        return {
            "stations": self.deployments["station"].nunique(),
            "deployments": len(self.deployments),
            "records": len(self.detections),
            "species": len(self.detections["species"].cat.categories),
        }

    def __repr__(self) -> str:
        counts = ", ".join(f"{name} {count:,}" for name, count in self._counts().items())
        return f"<Survey: {self.sensor}; {counts}>"

    def _summary(self) -> Summary:
        facts = {"sensor": self.sensor} | {name: f"{n:,}" for name, n in self._counts().items()}
        first, last = self.deployments["start"].min(), self.deployments["end"].max()
        if pd.notna(first) and pd.notna(last):
            facts["dates"] = f"{first:%Y-%m-%d} to {last:%Y-%m-%d}"
        records = self.detections["species"].value_counts().to_frame("records")
        return "Survey", facts | {"warnings": f"{len(self.doubts):,}"}, records

    def _draw(self, ax: Axes, **style: Any) -> None:
        places = self.deployments.groupby("station")[["longitude", "latitude"]].mean().dropna()
        if places.empty:
            raise InputError("The survey has no station with a position, so it has no map.")
        stations = self.deployments["station"].to_numpy()[self.detections["deployment"].cat.codes]
        species = self.detections["species"].groupby(stations).nunique()
        shading = {"c": species.reindex(places.index, fill_value=0)}
        is_plain = bool({"c", "color"} & style.keys())
        dots = ax.scatter(*places.to_numpy().T, **({} if is_plain else shading) | style)
        if not is_plain:
            ax.figure.colorbar(dots, ax=ax, label="Species recorded", shrink=0.8)
        as_map(ax, "Stations")
        stretch = 1 / np.cos(np.radians(places["latitude"].mean()))
        ax.set(xlabel="Longitude", ylabel="Latitude", aspect=stretch)


def _checked_deployments(given: pd.DataFrame) -> pd.DataFrame:
    needed = ["deployment", "station", "latitude", "longitude", "start", "end"]
    frame = _with_columns(given, "deployments", needed, ["coordinate_uncertainty"])
    for column in ("deployment", "station"):
        names = as_names(frame[column])
        _refuse(names.isna(), frame[column], "deployments", "is empty")
        frame[column] = names.astype(str)
    _refuse(frame["deployment"].duplicated(), frame["deployment"], "deployments", "is given twice")
    frame["latitude"] = _numbers(frame["latitude"], "deployments", -90, 90)
    frame["longitude"] = _numbers(frame["longitude"], "deployments", -180, 180)
    frame["coordinate_uncertainty"] = _numbers(frame["coordinate_uncertainty"], "deployments", 0)
    for column in ("start", "end"):
        frame[column] = _clock_times(frame[column], "deployments")
    return frame


def _checked_detections(given: pd.DataFrame, deployments: pd.Series) -> pd.DataFrame:
    frame = _with_columns(given, "detections", RECORD_COLUMNS[:3], RECORD_COLUMNS[3:])
    # The categories follow the deployments, so that a record's code is its deployment's row.
    known = as_names(frame["deployment"]).cat.set_categories(list(deployments))
    _refuse(known.isna(), frame["deployment"], "detections", "is not among the deployments")
    species = as_names(frame["species"])
    _refuse(species.isna(), frame["species"], "detections", "is empty")
    timestamps = _clock_times(frame["timestamp"], "detections")
    _refuse(timestamps.isna(), frame["timestamp"], "detections", "is empty")
    frame["deployment"] = known
    frame["species"] = one_spelling(species, species_key)
    frame["timestamp"] = timestamps
    frame["count"] = _numbers(frame["count"], "detections", 0)
    frame["individual"] = as_names(frame["individual"])
    return frame


def _with_columns(
    frame: pd.DataFrame, table: str, needed: Sequence[str], optional: Sequence[str]
) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"A survey's {table} must be a DataFrame, not {type(frame).__name__}.")
    if not frame.columns.is_unique:
        raise InputError(f"The survey's {table} have two columns of the same name.")
    missing = [column for column in needed if column not in frame]
    if missing and frame.shape != (0, 0):
        raise InputError(
            f"The survey's {table} lack the column {', '.join(missing)}. "
            f"They need {', '.join(needed)}, and have {', '.join(map(str, frame.columns))}."
        )
    own = [*needed, *optional]
    others = [column for column in frame.columns if column not in own]
    return pd.DataFrame(frame).reset_index(drop=True).reindex(columns=own + others)


def _numbers(values: pd.Series, table: str, low: float, high: float = np.inf) -> pd.Series:
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    expected = f"from {low} to {high}" if np.isfinite(high) else f"of {low} or more"
    wrong = values.notna() & ~numbers.between(low, high)
    _refuse(wrong, values, table, f"is not a number {expected}")
    return numbers


def _clock_times(values: pd.Series, table: str) -> pd.Series:
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        values = values.dt.tz_localize(None)
    if pd.api.types.is_datetime64_dtype(values):
        return values.astype("datetime64[s]")
    times = pd.Series(np.array([_clock_time(value) for value in values], dtype="datetime64[s]"))
    _refuse(times.isna() & values.notna(), values, table, "is not a date, or ISO 8601 text")
    return times


def _clock_time(value: object) -> datetime | None:
    if not isinstance(value, str | date | np.datetime64) or value is pd.NaT:
        return None
    try:
        return datetime.fromisoformat(str(value).strip()).replace(tzinfo=None)
    except ValueError:
        return None


def _refuse(wrong: pd.Series, values: pd.Series, table: str, problem: str) -> None:
    if wrong.any():
        first, count = int(wrong.to_numpy().argmax()), int(wrong.sum())
        value = "" if pd.isna(values.iloc[first]) else f" '{values.iloc[first]}'"
        others = f" {count - 1:,} more rows have the same problem." if count > 1 else ""
        raise InputError(
            f"The survey's {table}, position {first}: {values.name}{value} {problem}.{others}"
        )
