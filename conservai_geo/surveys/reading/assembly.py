"""Reading a survey, step by step."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.errors import InputError
from conservai_geo.surveys.formats.layout import Metadata
from conservai_geo.surveys.messages import warn_briefly
from conservai_geo.surveys.names import as_list
from conservai_geo.surveys.reading import linking, species
from conservai_geo.surveys.reading.columns import ColumnMapping, Columns, read_fields
from conservai_geo.surveys.reading.date_checks import flag_overlaps, flag_record_dates
from conservai_geo.surveys.reading.deployments import parse_deployments
from conservai_geo.surveys.reading.discovery import SurveyTables, find_survey
from conservai_geo.surveys.reading.local_time import read_times, to_local
from conservai_geo.surveys.reading.positions import from_stations, read_positions
from conservai_geo.surveys.reading.stations import settle_stations
from conservai_geo.surveys.survey import Survey
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.flags import Doubts
from conservai_geo.tables.labels import has_value, is_no_value, relabel
from conservai_geo.tables.numbers import parse_numbers
from conservai_geo.tables.times import DateOrder, Times

_DEPLOYMENT_COLUMNS = [
    *("deployment", "station", "latitude", "longitude", "start", "end"),
    *("coordinate_uncertainty", "utc_offset"),
]


def read_survey(
    path: str | Path,
    *,
    taxon_class: str | None = None,
    exclude: str | Iterable[str] = (),
    include: str | Iterable[str] = (),
    columns: Columns = None,
    crs: Any = None,
    date_order: DateOrder | None = None,
) -> Survey:
    """Read Camtrap DP, Wildlife Insights, camtrapR or plain tables, recognised by their headers.

    Blanks, people, vehicles, domestic animals and records not identified to species are left
    out. Each problem is issued as a `DataWarning`, and kept in `Survey.doubts` with all its rows.

    Parameters
    ----------
    path : str or pathlib.Path
        A folder, a zip or an Excel workbook.
    taxon_class : str, optional
        Keep only this class, such as ``"Mammalia"``, if the survey gives classes.
    exclude : str or iterable of str
        Species or genera to leave out as well.
    include : str or iterable of str
        Names to keep although they would be left out, such as feral ``"Felis catus"``.
    columns : mapping or path, optional
        Headers by field, as in ``{"station": "Sitio", "start": ["Fecha", "Hora"]}``. Under the
        keys ``"deployments"``, ``"detections"`` and ``"stations"``, a mapping is for one table.
        A path names a TOML file of the same.
    crs : optional
        The coordinate system of positions that are not in WGS 84, such as ``"EPSG:32650"``.
    date_order : {"dmy", "mdy"}, optional
        How to read 03/04/2020, if the dates do not settle it.

    Returns
    -------
    Survey

    Raises
    ------
    InputError
        If no survey is found, or it cannot be read without guessing.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "cameras.csv").write_text(
    ...         "station,lat,lon,start,end\\nRidge,5.4759,-61.2434,2020-03-01,2020-03-31")
    ...     _ = Path(folder, "records.csv").write_text(
    ...         "station,species,timestamp\\nRidge,Puma concolor,2020-03-04 22:10")
    ...     read_survey(folder)
    <Survey: camera; stations 1, deployments 1, records 1, species 1>
    """
    filters = species.Filters(taxon_class, as_list(exclude), as_list(include))
    doubts = Doubts()
    found = find_survey(Path(path), ColumnMapping.parse(columns), doubts)
    metadata = found.layout.read_metadata(found.files, doubts)
    if taxon_class and found.species_lists:
        metadata = _with_listed_classes(metadata, found, doubts)
    deployments = _deployments(found, crs, metadata, date_order, doubts)
    detections, join = _detections(found, deployments, filters, metadata, date_order)

    # A row of totals or notes has neither dates nor records.
    links = detections["deployment"].to_numpy()
    real = np.bincount(links, minlength=len(deployments)) > 0
    real |= deployments.frame[["start", "end"]].notna().any(axis=1).to_numpy()
    deployments = deployments.leave_out(~real, "no dates", "neither dates nor records. Left out.")
    table = settle_stations(deployments, list(join.values()))
    flag_overlaps(deployments, table["station"])
    detections["deployment"] = pd.Categorical.from_codes(
        (np.cumsum(real) - 1)[links], table["deployment"], validate=False
    )
    parts = [*found.deployments, *found.detections, *found.stations]
    files = dict.fromkeys(file.path for file in [*(t.file for t, _ in parts), *metadata.files])
    warn_briefly(doubts)
    return Survey(
        table[_DEPLOYMENT_COLUMNS],
        detections,
        metadata.sensor,
        doubts=tuple(doubts),
        files=(*files, Path(columns)) if isinstance(columns, str | Path) else tuple(files),
    )


def read_deployments(
    path: str | Path,
    *,
    columns: Columns = None,
    crs: Any = None,
    date_order: DateOrder | None = None,
) -> pd.DataFrame:
    """Read a table of deployments alone, for a `Survey` whose detections come from elsewhere.

    Parameters
    ----------
    path : str or pathlib.Path
        The table's own file, or a folder, zip or workbook that holds it.
    columns, crs, date_order
        As for `read_survey`, whose warnings it also gives.

    Returns
    -------
    pandas.DataFrame
        As `Survey.deployments`.

    Raises
    ------
    InputError
        If no such table is found, or it cannot be read without guessing.
    """
    doubts = Doubts()
    found = find_survey(Path(path), ColumnMapping.parse(columns), doubts, needed=["deployments"])
    cells = _deployments(found, crs, Metadata(), date_order, doubts)
    table = settle_stations(cells, [])
    flag_overlaps(cells, table["station"])
    warn_briefly(doubts)
    return Survey(table[_DEPLOYMENT_COLUMNS], pd.DataFrame()).deployments


def _with_listed_classes(metadata: Metadata, found: SurveyTables, doubts: Doubts) -> Metadata:
    listed = read_fields(found.species_lists, ("species", "genus", "class"), doubts)
    files = [*metadata.files, *(table.file for table in listed.tables)]
    return replace(metadata, taxa=[*species.listed_taxa(listed), *metadata.taxa], files=files)


def _deployments(
    found: SurveyTables, crs: Any, metadata: Metadata, order: DateOrder | None, doubts: Doubts
) -> Cells:
    cells = read_fields(found.deployments, None, doubts)
    if found.in_one_table:
        cells = cells.keep(~cells.frame.duplicated().to_numpy())
    if found.stations:
        stations = read_fields(found.stations, None, doubts)
        listed = read_positions(stations, crs, metadata.coordinate_precision)
        return parse_deployments(cells, from_stations(cells, stations, listed), order)
    return parse_deployments(
        cells, read_positions(cells, crs, metadata.coordinate_precision), order
    )


def _detections(
    found: SurveyTables,
    deployments: Cells,
    filters: species.Filters,
    metadata: Metadata,
    order: DateOrder | None,
) -> tuple[pd.DataFrame, linking.Join]:
    """Read the records that are kept. Their `deployment` is a position among the deployments."""
    layout = found.layout
    ways = linking.joins(found.detections[0][1], deployments)
    wanted = {"date", "time", "count", "individual", *species.FIELDS, *layout.own_fields}
    wanted |= {field for way in ways for field in way}
    records = layout.select(read_fields(found.detections, wanted, deployments.doubts))
    times = read_times(records, ["date"], order)["date"]
    _flag_clock(records, times, deployments)
    # Millions of timestamps as text are most of the memory in use.
    records.frame.pop("date")
    links, join = linking.link(records, times.clock, deployments, ways)
    offsets = deployments["utc_offset"].to_numpy()[np.maximum(links, 0)]
    local = to_local(records, times, offsets)
    flag_record_dates(records, local, links, deployments)
    usable = (links >= 0) & ~np.isnat(local)
    table, fields = found.detections[0]
    latin_names = layout.latin_names or table.keys[fields["species"][0]] in species.LATIN_HEADERS
    names = species.read_species(records, usable, filters, metadata.taxa, latin_names=latin_names)
    usable &= ~names.isna()
    if not usable.any():
        reason = "has no record of a wild species that can be used."
        records.doubts.add_for_file(records.name, "no records", reason)
    columns = {"deployment": links, "species": names, "timestamp": local}
    if "count" in records:
        columns["count"] = _counts(records, usable)
    if "individual" in records:
        marks = records["individual"]
        labels = [None if is_no_value(mark) else mark for mark in marks.cat.categories]
        columns["individual"] = relabel(marks, labels).array
    return pd.DataFrame(
        {name: values[usable] for name, values in columns.items()}, copy=False
    ), join


def _flag_clock(records: Cells, times: Times, deployments: Cells) -> None:
    dated = ~np.isnat(times.clock)
    example = records.quote(times.unreadable, "date", "time")
    if len(records) and not dated.any():
        raise InputError(
            f"{records.place(records.frame.index[0])}: {records.quote(0, 'date', 'time')} is not a "
            "date and time, and nor is any other in its column. Write them as 2020-03-31 14:05:00, "
            "or name the right columns in columns (--columns)."
        )
    reason = f"not a valid date and time (the first is {example}). Left out."
    records.doubt(times.unreadable, "unreadable time", reason, left_out=True)
    records.doubt(times.empty, "no time", "no date is given. Left out.", left_out=True)
    if not dated.any():
        return
    if not (times.clock[dated].astype(np.int64) % 86_400).any():
        reason = (
            "every time is midnight, so only dates are known. A species gives at most one event a "
            "day at a station, and activity cannot be estimated."
        )
        records.doubts.add_for_file(records.name, "midnight", reason)
        return
    records.doubt(dated & ~times.has_clock, "midnight", "no time of day, so taken as midnight.")
    no_offset = (deployments["utc_offset"].fillna(0) == 0).all()
    if (
        no_offset
        and (times.offset[dated] == 0).all()
        and (deployments["longitude"].abs() > 15).any()
    ):
        reason = (
            "every time is marked as UTC, and no deployment gives the local offset. They are used "
            "as written: if they really are UTC, activity is shifted from the local clock."
        )
        records.doubts.add_for_file(records.name, "UTC", reason)


def _counts(records: Cells, usable: NDArray[np.bool_]) -> NDArray[np.float64]:
    counts = parse_numbers(records["count"])
    wrong = ~(counts > 0) & has_value(records["count"]) & usable
    reason = (
        f"the count is not a number above 0 (the first is {records.quote(wrong, 'count')}). "
        "The record is kept, without it."
    )
    records.doubt(wrong, "count", reason)
    return np.where(counts > 0, counts, np.nan)
