"""A table of sites, each with a position and a value."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from conservai_geo.errors import InputError, warn
from conservai_geo.tables.flags import Flags
from conservai_geo.tables.numbers import parse_degrees, parse_numbers
from conservai_geo.tables.reading import choose_table

LATITUDE = (
    "latitude",
    "lat",
    "decimallatitude",
    "latitudedd",
    "latdd",
    "latitud",
    "gpslat",
    "gpslatitude",
    "latwgs84",
    "latitudewgs84",
    "latituderesolution",
)
LONGITUDE = (
    *("longitude", "lon", "long", "lng", "decimallongitude", "longitudedd", "londd", "longdd"),
    *("longitud", "gpslon", "gpslong", "gpslongitude", "lonwgs84", "longwgs84", "longitudewgs84"),
    "longituderesolution",
)


def read_sites(path: str | Path, column: str) -> pd.DataFrame:
    """Read sites from a CSV file, or from the sheet of a workbook that has them.

    Parameters
    ----------
    path : str or pathlib.Path
        A table with latitude and longitude in WGS 84 degrees.
    column : str
        The header of the values.

    Returns
    -------
    pandas.DataFrame
        ``latitude``, ``longitude`` and ``value``, indexed by row number. A row that lacks one of
        them is left out with a warning.
    """
    headers = {"latitude": LATITUDE, "longitude": LONGITUDE, "value": (column,)}
    table, positions = choose_table(path, headers, required=headers)
    flags = Flags()
    cells = table.read(positions, flags)
    place, position = f"{table.name}, column '{column}'", (cells["latitude"], cells["longitude"])
    sites = pd.DataFrame(
        {
            "latitude": parse_degrees(cells["latitude"], "NS"),
            "longitude": parse_degrees(cells["longitude"], "EW"),
            "value": parse_numbers(cells["value"], place, beside=position),
        },
        index=cells.index.rename("row"),
    )
    for name, limit in {"latitude": 90, "longitude": 180, "value": np.inf}.items():
        wrong = sites.index[~(sites[name].abs() <= limit)]
        if len(wrong):
            text = cells[name].astype(object).fillna("")[wrong[0]]
            expected = "a number" if name == "value" else f"in degrees from -{limit} to {limit}"
            reason = f"{table.header[positions[name]]} is not {expected}: '{text}'. Left out."
            flags.add(table.name, wrong, "unreadable site", reason, left_out=True)
            sites = sites.drop(wrong)
    if sites.empty:
        raise InputError(" ".join([f"{table.name} holds no usable site.", *map(str, flags)]))
    for flag in flags:
        warn(str(flag))
    return sites
