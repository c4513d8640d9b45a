"""From reviewed matches to capture histories."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from conservai_camtrap.deployments import place
from conservai_camtrap.labels import name_key
from conservai_camtrap.options import DateOrder
from conservai_camtrap.outputs import staging
from conservai_camtrap.paths import some
from conservai_geo import InputError, warn
from conservai_geo.plugin.tools import TableSource, as_path, checks_arguments
from conservai_geo.surveys import Survey, read_deployments
from conservai_geo.tables import read_table, write_csv

_NEEDED = ["file", "station", "timestamp", "individual"]


@checks_arguments
def capture_histories(
    matches: TableSource,
    out: str | Path,
    *,
    deployments: TableSource,
    species: str,
    crs: str | int | None = None,
    columns: dict[str, Any] | str | Path | None = None,
    date_order: DateOrder | None = None,
) -> Survey:
    """Write deployments.csv and detections.csv, with a record for each animal in each sequence.

    Parameters
    ----------
    matches
        The matches.csv of `identify`, corrected or not. Rows with no individual are left out.
    out
        The folder to give the secr plugin as its ``survey``.
    deployments, crs, columns, date_order
        As for `run`. Every station counts as effort, whether or not it has a match.
    species
        The name of the species.

    Returns
    -------
    conservai_geo.Survey
        What was written. Its detections have an ``individual``.

    Raises
    ------
    InputError
        If no row names an individual, or none of their stations is among the deployments.
    """
    matches = as_path(matches, "matches", table=True)
    deployments = as_path(deployments, "deployments", table=True)
    headers = dict.fromkeys([*_NEEDED, "sequence"], ())
    table = read_table(
        matches,
        headers,
        required=_NEEDED,
        times=["timestamp"],
        date_order=date_order,
        note_unused=False,
    )
    table = table.dropna(subset="individual")
    if table.empty:
        raise InputError(f"{matches} names no individual.")
    if (lost := table[["station", "timestamp"]].isna().any(axis=1)).any():
        warn(f"{matches}: rows {some(table.index[lost])} lack a station or a time. Left out.")
    # A name retyped in another letter case is not another animal.
    table["individual"] = table.groupby(table["individual"].map(name_key))["individual"].transform(
        "first"
    )
    table = table[~lost].sort_values("timestamp", kind="stable")
    if "sequence" in table:
        table = table[
            ~table.duplicated(["station", "sequence", "individual"]) | table["sequence"].isna()
        ]
    stations = read_deployments(deployments, columns=columns, crs=crs, date_order=date_order)
    survey = place(table, stations, Path(deployments)).survey(table.assign(species=species))
    with staging(Path(out)) as draft:
        effort = survey.deployments[
            ["deployment", "station", "latitude", "longitude", "start", "end"]
        ]
        write_csv(effort, draft / "deployments.csv")
        write_csv(survey.detections.drop(columns="count"), draft / "detections.csv")
    return survey
