"""Reading sightings without absences: a GBIF download, or a plain table."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, note, some, warn
from conservai_geo.files.in_memory import TableSource, as_path
from conservai_geo.surveys.names import one_spelling, species_key
from conservai_geo.surveys.scientific_names import binomials
from conservai_geo.tables.files import files_by_depth
from conservai_geo.tables.flags import Flags
from conservai_geo.tables.labels import has_value, relabel, where
from conservai_geo.tables.numbers import parse_degrees, parse_numbers
from conservai_geo.tables.reading import choose_table
from conservai_geo.tables.sites import LATITUDE, LONGITUDE

_HEADERS = {
    "species": ("species", "scientific name", "species name", "taxon", "especie", "common name"),
    "latitude": LATITUDE,
    "longitude": LONGITUDE,
    "uncertainty": (
        *("coordinateUncertaintyInMeters", "coordinate uncertainty", "uncertainty"),
        # iNaturalist's first also covers the positions that it obscures.
        *("public positional accuracy", "positional accuracy", "accuracy"),
    ),
    "precision": ("coordinatePrecision",),
    "status": ("occurrenceStatus", "presence", "present"),
    "count": ("individualCount", "count"),
    "basis": ("basisOfRecord",),
    "year": ("year",),
}
_ABSENT = {"absent", "absence", "0", "no", "false"}
_NOT_WILD = {"fossilspecimen", "livingspecimen"}
_METRES_PER_DEGREE = 111_320
_LISTED = 8


@checks_arguments
def read_records(
    path: TableSource, *, max_uncertainty: float = 1000.0, spacing: float = 100.0
) -> pd.DataFrame:
    """Read sightings, and keep those that a species model can use.

    Absences, fossils, animals in zoos, coarse positions and duplicates are left out, and counted
    in a note. A position's uncertainty is the largest of the one stated, half its stated precision,
    and half the step of coordinates that are rounded to 0.01° or more.

    Parameters
    ----------
    path
        A GBIF download, simple or Darwin Core, zipped or not. Or a CSV file or workbook with a
        species, and latitude and longitude in WGS 84 degrees.
    max_uncertainty
        The coarsest position to keep, in metres. One whose uncertainty is not known is kept.
    spacing
        A species keeps one record, its latest, in each square of this many metres.

    Returns
    -------
    pandas.DataFrame
        ``species``, ``latitude``, ``longitude``, ``coordinate_uncertainty`` in metres, and ``year``
        if the file has that column. It is indexed by row number.

    Raises
    ------
    InputError
        If a column is missing, or no record can be used.

    Warns
    -----
    DataWarning
        If rows have a position or an uncertainty that cannot be read, and so are left out.

    Examples
    --------
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "lynx.csv")
    ...     _ = path.write_text("species,lat,lon\\nLynx lynx,45.6712,14.5043\\nLynx lynx,46,14\\n")
    ...     read_records(path)[["species", "latitude"]].to_dict("index")
    {2: {'species': 'Lynx lynx', 'latitude': 45.6712}}
    """
    if not (max_uncertainty >= 0 and 0 < spacing < np.inf):
        raise InputError("max_uncertainty and spacing are in metres, and must be above 0.")
    problems, path = Flags(), Path(as_path(path, "records", table=True))
    with _table_file(path) as file:
        table, columns = choose_table(file, _HEADERS, ("species", "latitude", "longitude"))
        cells = table.read(columns, problems)
    cells = cells.reindex(columns=list(_HEADERS)).astype("category")
    records, unreadable = _parsed(cells, table.name)
    for name, rows in unreadable.items():
        if rows.any():
            header, text = table.header[columns[name]], cells[name][rows].iloc[0]
            expected = "in degrees" if name in ("latitude", "longitude") else "a number"
            reason = f"{header} is not {expected}: '{text}'. Left out."
            problems.add(table.name, cells.index[rows], "unreadable record", reason, left_out=True)
    position = records[["latitude", "longitude"]]
    reasons = {
        "that cannot be read": np.any(list(unreadable.values()), axis=0),
        "not named to species": ~has_value(cells["species"]),
        "without a position": position.isna().any(axis=1) | (position == 0).all(axis=1),
        "of absence": where(cells["status"], lambda text: text.lower() in _ABSENT)
        | (parse_numbers(cells["count"]) == 0),
        "of fossils or captives": where(
            cells["basis"], lambda text: text.lower().replace("_", "") in _NOT_WILD
        ),
        f"less precise than {max_uncertainty:g} m": records["coordinate_uncertainty"]
        > max_uncertainty,
    }
    kept, left_out = np.ones(len(records), bool), {}
    for reason, rows in reasons.items():
        left_out[reason] = int((kept & rows).sum())
        kept &= ~np.asarray(rows)
    records = _thinned(records[kept], spacing)
    left_out[f"repeated within {spacing:g} m"] = kept.sum() - len(records)
    counts = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items() if count)
    lost = f" Records left out: {counts}." if counts else ""
    if records.empty:
        raise InputError(
            " ".join([f"{table.name} has no usable record.{lost}", *map(str, problems)])
        )
    for problem in problems:
        warn(str(problem))
    note(
        f"{table.name}: kept {len(records):,} of {len(cells):,} records: {_listed(records)}.{lost}"
    )
    return records if "year" in columns else records.drop(columns="year")


def _parsed(cells: pd.DataFrame, file: str) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Return the records, and for each column of numbers the rows where it holds something else."""
    position = cells["latitude"], cells["longitude"]
    numbers = {
        "latitude": parse_degrees(cells["latitude"], "NS"),
        "longitude": parse_degrees(cells["longitude"], "EW"),
        **{
            name: parse_numbers(cells[name], f"{file}, the positions' {name}", beside=position)
            for name in ("uncertainty", "precision")
        },
    }
    limits = {"latitude": 90, "longitude": 180}
    unreadable = {
        name: has_value(cells[name]) & ~(abs(values) <= limits.get(name, np.inf))
        for name, values in numbers.items()
    }
    degrees = np.array([numbers["latitude"], numbers["longitude"]]).clip(-180, 180)
    precision = numbers["precision"].clip(max=360)
    for step in 0.01, 0.1, 1:
        rounded = (abs(degrees / step - np.round(degrees / step)) < 1e-6).all(axis=0)
        precision = np.where(rounded, np.fmax(precision, step), precision)
    records = pd.DataFrame(
        {
            "species": _species(cells["species"]),
            "latitude": degrees[0],
            "longitude": degrees[1],
            "coordinate_uncertainty": np.fmax(
                numbers["uncertainty"], precision * _METRES_PER_DEGREE / 2
            ),
            "year": parse_numbers(cells["year"]),
        }
    )
    return records.rename_axis("row"), unreadable


def _species(names: pd.Series) -> pd.Series:
    """Give each species one spelling, which its subspecies and names with authors also take."""
    joined = binomials(list(names.cat.categories), known_latin=False)
    names = relabel(names, [joined.get(name, name) for name in names.cat.categories])
    return one_spelling(names, species_key).astype(object)


def _thinned(records: pd.DataFrame, spacing: float) -> pd.DataFrame:
    records = records.sort_values("year", ascending=False, kind="stable")
    side = spacing / _METRES_PER_DEGREE
    row = records["latitude"] // side
    column = records["longitude"] * np.cos(np.radians(row * side)) // side
    squares = pd.DataFrame({"species": records["species"], "row": row, "column": column})
    return records[~squares.duplicated()].sort_index()


def _listed(records: pd.DataFrame) -> str:
    counts = records["species"].value_counts()
    return some((f"{name} ({count:,})" for name, count in counts.items()), _LISTED)


@contextmanager
def _table_file(path: Path) -> Iterator[Path]:
    """Yield the table of records as a plain file, which may be a temporary copy."""
    files = next(filter(None, files_by_depth(path)), [])
    files = [file for file in files if PurePosixPath(file.name).name == "occurrence.txt"] or files
    if len(files) != 1:
        raise InputError(f"{path} holds {len(files)} tables. Give the one with the records.")
    (file,) = files
    with file.open() as stream:
        # GBIF quotes nothing, so a quotation mark in a locality must not open a cell.
        from_gbif = b"gbifID\t" in stream.readline(2**16)
    if file.archive is None and not from_gbif:
        yield file.path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, PurePosixPath(file.name).name.removesuffix(".gz"))
        with copy.open("wb") as target, file.open() as stream:
            while block := stream.read(2**20):
                target.write(block.replace(b'"', b"") if from_gbif else block)
        yield copy
