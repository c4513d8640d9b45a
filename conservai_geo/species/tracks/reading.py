"""Reading GPS tracks: a Movebank export, or a plain table."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, note, warn
from conservai_geo.files.in_memory import TableSource, as_path
from conservai_geo.surveys.names import one_spelling, species_key
from conservai_geo.tables.flags import Flags
from conservai_geo.tables.headers import header_key
from conservai_geo.tables.labels import has_value, is_yes, join, where
from conservai_geo.tables.numbers import parse_degrees
from conservai_geo.tables.reading import choose_table
from conservai_geo.tables.sites import LATITUDE, LONGITUDE
from conservai_geo.tables.times import DateOrder, Times, parse_times

UNNAMED = "Unnamed species"

_HEADERS = {
    "animal": (
        *("animal", "individual-local-identifier", "animal id", "individual", "individual id"),
        *("animal name", "track id", "tag-local-identifier", "collar id", "tag id", "name", "id"),
    ),
    "species": (
        *("species", "individual-taxon-canonical-name", "taxon-canonical-name", "animal-taxon"),
        *("scientific name", "taxon"),
    ),
    "timestamp": ("timestamp", "date time", "acquisition time", "date", "utc date", "time"),
    "time": ("time", "utc time"),
    "latitude": (*LATITUDE, "location-lat"),
    "longitude": (*LONGITUDE, "location-long"),
    "sensor": ("sensor-type", "sensor-type-id"),
    "visible": ("visible",),
    "by hand": ("manually-marked-outlier", "outlier"),
    "by filter": ("algorithm-marked-outlier",),
    "on import": ("import-marked-outlier",),
    "valid": ("manually-marked-valid",),
}
# 653 is Movebank's number for GPS.
_GPS = {"gps", "gnss", "653"}
_EXPECTED = {"timestamp": "a date and time", "latitude": "in degrees", "longitude": "in degrees"}


@checks_arguments
def read_tracks(path: TableSource, *, date_order: DateOrder | None = None) -> pd.DataFrame:
    """Read animals' GPS fixes, and keep those that a model can use.

    Failed fixes, marked outliers, fixes of no animal and repeated times are left out, and counted
    in a note. So are the positions from other sensors, such as Argos, of an animal that has GPS.

    Parameters
    ----------
    path
        A Movebank export. Or a CSV file or workbook with an animal, a timestamp (or a date and a
        time), latitude and longitude in WGS 84 degrees, and optionally a species.
    date_order
        ``"dmy"`` or ``"mdy"``: how to read 03/04/2020, if the dates do not settle it.

    Returns
    -------
    pandas.DataFrame
        ``species``, ``animal``, ``timestamp``, ``latitude`` and ``longitude``, sorted by the first
        three and indexed by row number. Times with an offset become UTC; others stay as written.

    Raises
    ------
    InputError
        If a column is missing, or no fix can be used.

    Warns
    -----
    DataWarning
        If a time or a position cannot be read, an animal has no species, or its fixes are not GPS.

    Examples
    --------
    >>> import tempfile
    >>> rows = ["species,animal,timestamp,lat,lon", "Lynx lynx,F1,2020-03-01 04:00,45.67,14.51",
    ...         "Lynx lynx,F1,2020-03-01 08:00,,"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "lynx.csv")).write_text("\\n".join(rows))
    ...     read_tracks(path)[["animal", "latitude"]].to_dict("index")
    {2: {'animal': 'F1', 'latitude': 45.67}}
    """
    problems, path = Flags(), Path(as_path(path, "tracks", table=True))
    table, columns = choose_table(path, _HEADERS, ("animal", *_EXPECTED))
    cells = table.read(columns, problems).reindex(columns=list(_HEADERS)).astype("category")
    (times,) = parse_times([cells["timestamp"]], date_order, lambda r: f"{table.name}, row {r}")
    only_dates = not (times.clock > times.clock.astype("M8[D]")).any()
    if only_dates and columns.get("time", columns["timestamp"]) != columns["timestamp"]:
        times = times.at(cells["time"])
        times.clock[~has_value(cells["time"])] = np.datetime64("NaT")
        cells["timestamp"] = join([cells["timestamp"], cells["time"]], " ")
    fixes = _parsed(cells, times)
    unreadable = {name: has_value(cells[name]) & fixes[name].isna() for name in _EXPECTED}
    for name, rows in unreadable.items():
        if rows.any():
            header, text = table.header[columns[name]], cells[name][rows].iloc[0]
            reason = f"{header} is not {_EXPECTED[name]}: '{text}'. Left out."
            problems.add(table.name, cells.index[rows], "unreadable fix", reason, left_out=True)
    kept, left_out = _usable(fixes, cells, unreadable)
    counts = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items() if count)
    lost = f" Rows left out: {counts}." if counts else ""
    if not kept.any():
        raise InputError(" ".join([f"{table.name} has no usable fix.{lost}", *map(str, problems)]))
    for problem in problems:
        warn(str(problem))
    if len(sensors := cells["sensor"][kept & _is_other_sensor(cells)].unique()):
        warn(
            f"{table.name}: positions from {', '.join(sensors)} are used for animals without GPS. "
            "Remove them if their error is larger than a cell."
        )
    fixes = fixes[kept].sort_values(["species", "animal", "timestamp"])
    if len(unnamed := fixes["animal"][fixes["species"] == UNNAMED].unique()):
        warn(
            f"{table.name} gives no species for {len(unnamed):,} of its animals, such as "
            f"{unnamed[0]}. They are taken as one, '{UNNAMED}'. Name it in a column 'species'."
        )
    animals = fixes.groupby("species")["animal"].nunique()
    listed = ", ".join(f"{name} {count:,}" for name, count in animals.items())
    note(f"{table.name}: kept {len(fixes):,} of {len(cells):,} rows. Animals: {listed}.{lost}")
    return fixes


def _parsed(cells: pd.DataFrame, times: Times) -> pd.DataFrame:
    animal = cells["animal"].astype(object).where(has_value(cells["animal"]))
    species = one_spelling(cells["species"], species_key).where(has_value(cells["species"]))
    # A field sheet may name the species in only one of an animal's rows.
    species = species.groupby(animal).ffill().groupby(animal).bfill()
    latitude = parse_degrees(cells["latitude"], "NS")
    longitude = parse_degrees(cells["longitude"], "EW")
    fixes = {
        "species": np.where(species.isna(), UNNAMED, species.astype(object)),
        "animal": animal,
        "timestamp": times.clock - np.nan_to_num(times.offset).astype(int).astype("m8[m]"),
        "latitude": np.where(abs(latitude) <= 90, latitude, np.nan),
        "longitude": np.where(abs(longitude) <= 180, longitude, np.nan),
    }
    return pd.DataFrame(fixes).rename_axis("row")


def _usable(
    fixes: pd.DataFrame, cells: pd.DataFrame, unreadable: Mapping[str, pd.Series]
) -> tuple[NDArray[np.bool_], dict[str, int]]:
    """Mark the fixes to keep, and count the others by the first reason that applies."""
    kept, left_out = np.ones(len(fixes), bool), {}

    def leave_out(rows: NDArray[np.bool_] | pd.Series, reason: str) -> None:
        left_out[reason] = int((kept & rows).sum())
        kept[np.asarray(rows)] = False

    position = fixes[["latitude", "longitude"]]
    leave_out(pd.DataFrame(unreadable).any(axis=1), "that cannot be read")
    leave_out(position.isna().any(axis=1) | (position == 0).all(axis=1), "without a position")
    leave_out(_is_outlier(cells), "marked as outliers")
    leave_out(fixes["animal"].isna(), "of no animal")
    leave_out(fixes["timestamp"].isna(), "without a time")
    other = _is_other_sensor(cells)
    leave_out(other & fixes["animal"].isin(fixes["animal"][kept & ~other]), "not from GPS")
    repeated = fixes[kept].duplicated(["species", "animal", "timestamp"])
    leave_out(repeated.reindex(fixes.index, fill_value=False), "that repeat an animal's time")
    return kept, left_out


def _is_outlier(cells: pd.DataFrame) -> NDArray[np.bool_]:
    """Apply Movebank's rule, in which a person's mark overrides a filter's."""
    marks = ("visible", "by hand", "by filter", "on import", "valid")
    visible, by_hand, by_filter, on_import, valid = (where(cells[name], is_yes) for name in marks)
    return (has_value(cells["visible"]) & ~visible) | by_hand | ((by_filter | on_import) & ~valid)


def _is_other_sensor(cells: pd.DataFrame) -> NDArray[np.bool_]:
    sensor = cells["sensor"]
    return has_value(sensor) & where(sensor, lambda text: header_key(text) not in _GPS)
