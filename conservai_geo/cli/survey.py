"""`conservai survey`: a survey's tables on standard output, and its warnings on standard error."""

import re
import sys
import tomllib
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from conservai_geo.errors import InputError, note

if TYPE_CHECKING:
    import pandas as pd

    from conservai_geo.surveys import Survey

_STATION_COLUMNS = "station trap_nights events richness shannon shannon_chao coverage"


class Table(StrEnum):
    stations = "stations"
    counts = "counts"
    events = "events"
    species = "species"
    activity = "activity"
    overlap = "overlap"


class Since(StrEnum):
    record = "record"
    event = "event"


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


class EffortSource(StrEnum):
    dates = "dates"
    records = "records"


def _option(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar)


def survey(
    path: Annotated[Path, typer.Argument(help="A folder, a zip, a workbook or one table.")],
    taxon_class: Annotated[
        str | None, _option("Keep one class, such as Mammalia.", "CLASS", "--class")
    ] = None,
    exclude: Annotated[
        list[str] | None, _option("Species or genera to leave out. Repeat, or use commas.", "NAME")
    ] = None,
    include: Annotated[
        list[str] | None, _option("Names to keep that are left out by default.", "NAME")
    ] = None,
    columns: Annotated[
        list[str] | None,
        _option(
            "An unusual header, as station=Sitio, start=Fecha+Hora or detections.deployment=Cam. "
            "Repeat it, or give a TOML file of them.",
            "FIELD=HEADER",
        ),
    ] = None,
    crs: Annotated[
        str | None, _option("The system of projected coordinates.", "EPSG:CODE", "--crs")
    ] = None,
    date_order: Annotated[
        DateOrder | None, _option("How to read 03/04/2020, if the dates do not settle it.")
    ] = None,
    effort: Annotated[
        EffortSource,
        _option("With records, a missing start or end is the first or last record's time."),
    ] = EffortSource.dates,
    table: Annotated[
        Table,
        _option(
            "What to print. counts is events by station and species; species has occupancy, "
            "detection probability, activity level and the abundance index."
        ),
    ] = Table.stations,
    minutes: Annotated[float, _option("The gap that starts a new event.")] = 30,
    since: Annotated[
        Since, _option("Whether that gap runs from the last record or the last event.")
    ] = Since.record,
    occasion_days: Annotated[int, _option("The length of an occupancy occasion.")] = 7,
    doubts: Annotated[
        Path | None, _option("Write every row that was flagged or left out, as CSV.", "FILE")
    ] = None,
    camtrap_dp: Annotated[
        Path | None, _option("Export the survey as Camtrap DP, to a new folder.", "DIR")
    ] = None,
    utc_offset: Annotated[
        float | None, _option("The clocks' offset from UTC, for the export.", "HOURS")
    ] = None,
) -> None:
    """Print a camera survey's station table as CSV, and report the rows that were flagged.

    Reads Camtrap DP, Wildlife Insights, camtrapR, eMammal, WildTrax, Wild.ID, Timelapse, and
    plain tables.
    """
    from conservai_geo.surveys import read_survey, write_camtrap_dp
    from conservai_geo.tables import write_csv

    found = read_survey(
        path,
        taxon_class=taxon_class,
        exclude=_names(exclude),
        include=_names(include),
        columns=_mapping(columns or []),
        crs=crs,
        date_order=date_order.value if date_order else None,
        effort=effort.value,
    )
    if doubts:
        _write_warnings(found, doubts)
    result = _tabulate(found, table, occasion_days, minutes=minutes, since=since.value)
    if table is Table.species:
        note("The abundance index is corrected for detection, and not for daily activity.")
    if camtrap_dp:
        write_camtrap_dp(found, camtrap_dp, utc_offset=utc_offset)
    write_csv(result.round(8), sys.stdout)


def _tabulate(found: "Survey", table: Table, occasion_days: int, **rule: Any) -> "pd.DataFrame":
    from conservai_geo import surveys
    from conservai_geo.surveys.estimates import summaries

    makers = {
        Table.stations: lambda: _station_table(found, **rule),
        Table.counts: lambda: surveys.event_counts(found, **rule).reset_index(
            allow_duplicates=True
        ),
        Table.events: lambda: surveys.events(found, **rule),
        Table.species: lambda: surveys.species_table(found, occasion_days=occasion_days, **rule),
        Table.activity: lambda: summaries.activity_table(found, **rule),
        Table.overlap: lambda: summaries.overlap_table(found, **rule),
    }
    return makers[table]()


def _station_table(found: "Survey", **rule: Any) -> "pd.DataFrame":
    from conservai_geo.biodiversity import station_table

    table = station_table(found, **rule)[_STATION_COLUMNS.split()]
    if "effort_from_records" not in found.deployments:
        return table
    estimated = found.deployments.groupby("station")["effort_from_records"].any()
    return table.assign(effort_from_records=table["station"].map(estimated))


def _write_warnings(found: "Survey", target: Path) -> None:
    from conservai_geo.surveys.messages import warning_table
    from conservai_geo.tables import write_csv

    if target.exists() and any(target.samefile(file) for file in found.files):
        raise InputError(f"{target} is one of the survey's own files. Name another for --doubts.")
    try:
        write_csv(warning_table(found.doubts), target)
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror or error}") from error


def _names(given: list[str] | None) -> list[str]:
    return [name.strip() for text in given or () for name in text.split(",") if name.strip()]


def _mapping(given: list[str]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for text in given:
        if "=" not in text or text.lstrip().startswith("{"):
            mapping |= _from_toml(text)
            continue
        for pair in re.split(r",(?=\s*[\w.]+\s*=)", text):
            key, _, header = (part.strip() for part in pair.partition("="))
            role, _, field = key.rpartition(".")
            fields = mapping.setdefault(role, {}) if role else mapping
            if not isinstance(fields, dict):
                raise InputError(f"--columns {pair}: {role} is a field, not a table.")
            fields[field] = [name.strip().strip("\"'") for name in header.split("+")]
    return mapping


def _from_toml(text: str) -> dict[str, Any]:
    from conservai_geo.surveys.reading.columns import load_mapping

    if not text.lstrip().startswith("{"):
        return load_mapping(Path(text))
    try:
        return tomllib.loads(f"columns = {text}")["columns"]
    except ValueError as error:
        raise InputError(f"--columns {text} is not a TOML table ({error}).") from error
