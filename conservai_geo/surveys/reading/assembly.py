"""Reading a survey, step by step."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyproj

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError
from conservai_geo.files.in_memory import TableSource, as_path
from conservai_geo.surveys.formats.plain import LATIN_HEADERS
from conservai_geo.surveys.in_memory import given_survey
from conservai_geo.surveys.messages import warn_briefly
from conservai_geo.surveys.names import as_list
from conservai_geo.surveys.reading import species, unused
from conservai_geo.surveys.reading.columns import (
    FOLDER_HEADERS,
    KEYS,
    ColumnMapping,
    Columns,
    read_fields,
)
from conservai_geo.surveys.reading.date_checks import flag_overlaps, flag_record_dates
from conservai_geo.surveys.reading.deployments import dates_from_records, parse_deployments
from conservai_geo.surveys.reading.discovery import SurveyTables, find_survey
from conservai_geo.surveys.reading.downtime import subtract_downtime
from conservai_geo.surveys.reading.folders import stations_from_paths
from conservai_geo.surveys.reading.linking import loose_key
from conservai_geo.surveys.reading.positions import from_stations, read_positions
from conservai_geo.surveys.reading.records import Records, detection_table, read_records
from conservai_geo.surveys.reading.roles import ROLES, has_position
from conservai_geo.surveys.reading.stations import settle_stations
from conservai_geo.surveys.survey import Survey
from conservai_geo.surveys.wildlife import excluding, note_species
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.flags import Flags
from conservai_geo.tables.times import DateOrder

CrsLike: TypeAlias = str | int | Mapping[str, Any] | pyproj.CRS
SurveySource: TypeAlias = TableSource | Mapping[str, pd.DataFrame] | Survey

_DEPLOYMENT_COLUMNS = [
    *("deployment", "station", "latitude", "longitude", "start", "end"),
    *("coordinate_uncertainty", "utc_offset", "effort_from_records"),
]


@checks_arguments
def read_survey(
    path: SurveySource,
    *,
    taxon_class: str | None = None,
    exclude: str | Iterable[str] = (),
    include: str | Iterable[str] = (),
    columns: Columns = None,
    crs: CrsLike | None = None,
    date_order: DateOrder | None = None,
    effort: Literal["dates", "records"] = "dates",
) -> Survey:
    """Read a camera-trap platform's export or plain tables, recognised by their headers.

    Blanks, people, vehicles, domestic animals and records not identified to species are left
    out. Each problem is issued as a `DataWarning`, and kept in `Survey.doubts` with all its rows.
    The columns that were used and the species that were kept are logged at the level INFO.

    Parameters
    ----------
    path : path, pandas.DataFrame, dict of them, or Survey
        A folder, a zip or a workbook, a ``datapackage.json``, or one table of records. A dict of
        tables is read as a folder of them. A `Survey` is taken as it is, less `exclude`.
    taxon_class : str, optional
        Keep only this class, such as ``"Mammalia"``, if the survey gives classes.
    exclude : str or iterable of str
        Species or genera to leave out as well.
    include : str or iterable of str
        Names to keep although they would be left out, such as feral ``"Felis catus"``. They
        draw no warning, and a subspecies that is named here stays apart from its species.
    columns : mapping or path, optional
        Headers by field, as in ``{"station": "Sitio", "start": ["Fecha", "Hora"]}``. Under the
        keys ``"deployments"``, ``"detections"`` and ``"stations"``, a mapping is for one table.
        A path names a TOML file of the same.
    crs : optional
        The coordinate system of positions that are not in WGS 84, such as ``"EPSG:32650"``.
    date_order : {"dmy", "mdy"}, optional
        How to read 03/04/2020, if the dates do not settle it.
    effort : {"dates", "records"}
        With ``"records"``, a deployment that lacks a start or an end takes its first or last
        record's time, and is marked in the deployments' column ``effort_from_records``.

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
    if effort not in ("dates", "records"):
        raise InputError(f"effort is 'dates' or 'records', not {effort!r}.")
    filters = species.Filters(taxon_class, as_list(exclude), as_list(include))
    flags, from_records = Flags(), effort == "records"
    reading: dict[str, Any] = {
        "include": as_list(include) or None,
        "taxon_class": taxon_class,
        "columns": columns,
        "crs": crs,
        "effort": from_records or None,
    }
    if given := given_survey(path, date_order=date_order, **reading):
        return excluding(given, as_list(exclude))
    found = find_survey(
        Path(as_path(path, "survey", table=True)),
        ColumnMapping.parse(columns),
        flags,
        with_classes=bool(taxon_class),
        dates_optional=from_records,
    )
    deployments = _deployments(found, crs, date_order, flags, will_fill_dates=from_records)
    records = read_records(found, deployments, date_order)
    links = records.links[records.usable]
    if from_records:
        deployments = dates_from_records(deployments, links, records.times[records.usable])
    flag_record_dates(records.cells, records.times, records.links, deployments)
    detections = detection_table(records, _species(found, records, filters))

    # A row of totals or notes has neither dates nor records.
    real = np.bincount(links, minlength=len(deployments)) > 0
    real |= deployments.frame[["start", "end"]].notna().any(axis=1).to_numpy()
    deployments = deployments.leave_out(~real, "no dates", "neither dates nor records. Left out.")
    table = _with_stations(found, deployments, records)
    detections["deployment"] = pd.Categorical.from_codes(
        (np.cumsum(real) - 1)[detections["deployment"]], table["deployment"], validate=False
    )
    files = [table.file.path for table in found.tables]
    files += [found.descriptor.file.path] if found.descriptor.file else []
    files += [Path(columns)] if isinstance(columns, str | Path) else []
    sensor, name = found.descriptor.sensor, records.cells.name
    del records, links  # to free their memory before the survey copies its own
    survey = Survey(table, detections, sensor, doubts=tuple(flags), files=(*dict.fromkeys(files),))
    note_species(survey, name)
    return survey


@checks_arguments
def read_deployments(
    path: SurveySource,
    *,
    columns: Columns = None,
    crs: CrsLike | None = None,
    date_order: DateOrder | None = None,
) -> pd.DataFrame:
    """Read a table of deployments alone, for a `Survey` whose detections come from elsewhere.

    Parameters
    ----------
    path : path, pandas.DataFrame or Survey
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
    if given := given_survey(path, columns=columns, crs=crs, date_order=date_order):
        return given.deployments
    flags, file = Flags(), Path(as_path(path, "deployments", table=True))
    found = find_survey(file, ColumnMapping.parse(columns), flags, needed=["deployments"])
    cells = _deployments(found, crs, date_order, flags, will_fill_dates=False)
    return Survey(_with_stations(found, cells, None), pd.DataFrame()).deployments


def _deployments(
    found: SurveyTables, crs: Any, order: DateOrder | None, flags: Flags, *, will_fill_dates: bool
) -> Cells:
    cells = read_fields(found.deployments, None, flags)
    stations = read_fields(found.stations, None, flags) if found.stations else None
    if found.in_one_table:
        cells, stations = _distinct_deployments(found, cells, stations)
    positions = read_positions(
        cells if stations is None else stations, crs, found.descriptor.coordinate_precision
    )
    if stations is not None:
        positions = from_stations(cells, stations, positions)
    cells = parse_deployments(cells, positions, order, will_fill_dates=will_fill_dates)
    return subtract_downtime(cells, found.problems, found.matrices, order)


def _distinct_deployments(
    found: SurveyTables, records: Cells, stations: Cells | None
) -> tuple[Cells, Cells | None]:
    """Reduce a table of records to its deployments, and the table that has their positions."""
    table, fields = found.deployments[0]
    if stations is not None or table.keys[fields.get("station", (0,))[0]] in FOLDER_HEADERS:
        records = stations_from_paths(records, stations)
    cells = records.keep(~records.frame.duplicated().to_numpy())
    if "start" in cells:
        return cells, stations
    # Without dates, a name's records cannot be shared out between its positions.
    text = cells.frame.astype(object).fillna("")
    respelled = text.map(loose_key).duplicated()
    repeated = text.filter([*KEYS, "project"]).duplicated()
    names = cells.keep(~(repeated | respelled).to_numpy())
    return names, cells if has_position(fields) else stations


def _species(
    found: SurveyTables, records: Records, filters: species.Filters
) -> dict[str, pd.Categorical]:
    taxa = list(found.descriptor.taxa)
    if found.species_lists:
        listed = read_fields(
            found.species_lists, ("species", "genus", "class"), records.cells.flags
        )
        taxa = [*species.listed_taxa(listed), *taxa]
    table, fields = found.detections[0]
    latin_names = found.layout.latin_names or table.keys[fields["species"][0]] in LATIN_HEADERS
    return species.read_species(
        records.cells, records.usable, filters, taxa, latin_names=latin_names
    )


def _with_stations(
    found: SurveyTables, deployments: Cells, records: Records | None
) -> pd.DataFrame:
    """Finish the table of deployments, and say what was read and what was flagged."""
    table = settle_stations(deployments, list(records.join.values()) if records else [])
    flag_overlaps(deployments, table["station"])
    read = {role: getattr(found, role) for role in ROLES}
    if records:
        own = {"date", *records.cells.frame}
        read["detections"] = [(t, {n: f[n] for n in own & f.keys()}) for t, f in found.detections]
    unused.flag_effort_columns(
        deployments, found.stations, [*chain(found.problems, *read.values())]
    )
    unused.note_columns(read)
    warn_briefly(deployments.flags)
    return table.filter(_DEPLOYMENT_COLUMNS)
