"""Writing a survey as a Camtrap DP 1.0.2 package."""

from __future__ import annotations

import json
import mimetypes
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo._version import __version__
from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError, warn
from conservai_geo.files.atomic import atomic_write
from conservai_geo.surveys.formats.descriptor import SENSOR_PROPERTY
from conservai_geo.surveys.survey import Survey
from conservai_geo.tables import write_csv

_STANDARD = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
_COLUMNS = {
    "deployments": (
        "deploymentID locationID locationName latitude longitude coordinateUncertainty "
        "deploymentStart deploymentEnd setupBy cameraID cameraModel cameraDelay cameraHeight "
        "cameraDepth cameraTilt cameraHeading detectionDistance timestampIssues baitUse "
        "featureType habitat deploymentGroups deploymentTags deploymentComments"
    ),
    "media": (
        "mediaID deploymentID captureMethod timestamp filePath filePublic fileName fileMediatype "
        "exifData favorite mediaComments"
    ),
    "observations": (
        "observationID deploymentID mediaID eventID eventStart eventEnd observationLevel "
        "observationType cameraSetupType scientificName count lifeStage sex behavior individualID "
        "individualPositionRadius individualPositionAngle individualSpeed bboxX bboxY bboxWidth "
        "bboxHeight classificationMethod classifiedBy classificationTimestamp "
        "classificationProbability observationTags observationComments"
    ),
}
_CHUNK = 200_000


@checks_arguments
def write_camtrap_dp(
    survey: Survey, folder: str | Path, *, utc_offset: float | None = None
) -> Path:
    """Write a survey as Camtrap DP, with an observation for each record.

    If the detections have a column ``file``, of paths relative to the package, the files are
    listed as its media. A column ``confidence`` marks them as classified by machine, and
    ``classified_by`` says by what.

    Parameters
    ----------
    survey : Survey
    folder : str or pathlib.Path
        A new or empty folder.
    utc_offset : float, optional
        The hours by which the cameras' clocks were ahead of UTC, which the standard requires. By
        default it is the offset that the survey was read with, or else the longitude's.

    Returns
    -------
    pathlib.Path
        The package's ``datapackage.json``.

    Raises
    ------
    InputError
        If the folder is in use, or a deployment has no position or no date at all.
    """
    folder = Path(folder).resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use. Name a new or empty folder for the package.")
    deployments = _completed(survey)
    zones = _zones(deployments, utc_offset)
    records = survey.detections
    if "file" in records:
        numbers = pd.Series(pd.factorize(records["file"])[0] + 1, dtype="Int64")
        records = records.assign(media=numbers.mask(numbers == 0))
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        package, *tables = (
            stack.enter_context(atomic_write(folder / name))
            for name in ("datapackage.json", "deployments.csv", "media.csv", "observations.csv")
        )
        write_csv(_deployment_rows(deployments, zones), tables[0])
        write_csv(_media_rows(records, zones), tables[1])
        with tables[2].open("w", encoding="utf-8", newline="") as stream:
            for first in range(0, max(len(records), 1), _CHUNK):
                rows = _observation_rows(records.iloc[first : first + _CHUNK], zones)
                write_csv(rows, stream, header=first == 0)
        descriptor = json.dumps(_descriptor(survey, deployments, folder.name), indent=2)
        package.write_text(descriptor + "\n", encoding="utf-8")
    warn(
        f"{folder.name}/datapackage.json: the project's title, sampling design and contributors "
        "are required but not known. Replace them, and add licences, before you publish."
    )
    return folder / "datapackage.json"


def _completed(survey: Survey) -> pd.DataFrame:
    """Give each deployment the position and dates that the standard requires."""
    deployments = survey.deployments.copy()
    if deployments.empty:
        raise InputError("The survey has no deployment to export.")
    for field in ("latitude", "longitude"):
        of_station = deployments.groupby("station")[field].transform("first")
        deployments[field] = deployments[field].fillna(of_station)
    unplaced = deployments["station"][deployments[["latitude", "longitude"]].isna().any(axis=1)]
    if len(unplaced):
        raise InputError(
            f"Camtrap DP needs every position, and station '{unplaced.iloc[0]}' has none. "
            "Fix it, or give the crs (--crs) of projected coordinates."
        )
    undated = ~(deployments["start"] <= deployments["end"])
    first_record = survey.detections.groupby("deployment", observed=False)["timestamp"].min()
    start = deployments["start"].fillna(deployments["end"])
    start = start.fillna(first_record.reset_index(drop=True))
    if start.isna().any():
        name = deployments["deployment"][start.isna()].iloc[0]
        raise InputError(f"Camtrap DP needs dates, and deployment '{name}' has none.")
    if undated.any():
        names = ", ".join(deployments["deployment"][undated][:5])
        warn(f"Deployments without usable dates are exported with no length: {names}.")
    comment = np.where(undated, "The dates were missing or reversed; no effort is counted.", "")
    return deployments.assign(
        start=start, end=deployments["end"].mask(undated, start), note=comment
    )


def _zones(deployments: pd.DataFrame, utc_offset: float | None) -> NDArray[np.str_]:
    if utc_offset is not None and not -12 <= utc_offset <= 14:
        raise InputError(f"The UTC offset is in hours, from -12 to 14, not {utc_offset}.")
    minutes = deployments.get("utc_offset", pd.Series(np.nan, deployments.index))
    if utc_offset is not None:
        minutes = pd.Series(utc_offset * 60, deployments.index)
    elif minutes.isna().any():
        hours = round(deployments["longitude"].quantile(0.5, interpolation="lower") / 15)
        warn(
            f"The clocks' offset from UTC is not known, so {hours:+d} hours is taken from the "
            "longitude. Give the true one as utc_offset (--utc-offset)."
        )
        minutes = minutes.fillna(hours * 60)
    whole = minutes.round().astype(int)
    return np.array([f"{'-' if m < 0 else '+'}{abs(m) // 60:02d}:{abs(m) % 60:02d}" for m in whole])


def _stamps(times: pd.Series, zones: NDArray[np.str_]) -> NDArray[np.str_]:
    return np.char.add(np.datetime_as_string(times.to_numpy(), unit="s"), zones)


def _in_order(columns: dict[str, Any], table: str) -> pd.DataFrame:
    return pd.DataFrame(columns).reindex(columns=_COLUMNS[table].split())


def _deployment_rows(deployments: pd.DataFrame, zones: NDArray[np.str_]) -> pd.DataFrame:
    uncertainty = np.ceil(deployments["coordinate_uncertainty"].clip(lower=1)).astype("Int64")
    columns = {
        "deploymentID": deployments["deployment"],
        "locationID": deployments["station"],
        "locationName": deployments["station"],
        "latitude": deployments["latitude"],
        "longitude": deployments["longitude"],
        "coordinateUncertainty": uncertainty,
        "deploymentStart": _stamps(deployments["start"], zones),
        "deploymentEnd": _stamps(deployments["end"], zones),
        "deploymentComments": deployments["note"],
    }
    return _in_order(columns, "deployments")


def _media_rows(records: pd.DataFrame, zones: NDArray[np.str_]) -> pd.DataFrame:
    if "file" not in records:
        return _in_order({}, "media")
    media = records.dropna(subset="media").drop_duplicates("media")
    paths = [str(path).replace("\\", "/") for path in media["file"]]
    columns = {
        "mediaID": media["media"],
        "deploymentID": media["deployment"],
        "timestamp": _stamps(media["timestamp"], zones[media["deployment"].cat.codes]),
        "filePath": paths,
        "filePublic": "false",
        "fileName": [path.rpartition("/")[2] for path in paths],
        "fileMediatype": [mimetypes.guess_type(path)[0] or "image/jpeg" for path in paths],
    }
    return _in_order(columns, "media")


def _observation_rows(records: pd.DataFrame, zones: NDArray[np.str_]) -> pd.DataFrame:
    stamps = _stamps(records["timestamp"], zones[records["deployment"].cat.codes])
    counts = records["count"].round()
    columns = {
        "observationID": records.index + 1,
        "deploymentID": records["deployment"],
        "eventID": records.index + 1,
        "eventStart": stamps,
        "eventEnd": stamps,
        "observationLevel": "event",
        "observationType": "animal",
        "scientificName": records["species"],
        "count": counts.where(counts >= 1).astype("Int64"),
        "individualID": records["individual"],
        "classifiedBy": records.get("classified_by"),
    }
    if "file" in records:
        level = np.where(records["media"].isna(), "event", "media")
        columns |= {"mediaID": records["media"], "observationLevel": level}
    if "confidence" in records:
        method = np.where(records["confidence"].isna(), "", "machine")
        columns |= {
            "classificationMethod": method,
            "classificationProbability": records["confidence"],
        }
    return _in_order(columns, "observations")


def _descriptor(survey: Survey, deployments: pd.DataFrame, title: str) -> dict[str, Any]:
    west, east = deployments["longitude"].min(), deployments["longitude"].max()
    south, north = deployments["latitude"].min(), deployments["latitude"].max()
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {
        "profile": f"{_STANDARD}/camtrap-dp-profile.json",
        "resources": [
            {
                "name": table,
                "path": f"{table}.csv",
                "profile": "tabular-data-resource",
                "format": "csv",
                "mediatype": "text/csv",
                "encoding": "utf-8",
                "schema": f"{_STANDARD}/{table}-table-schema.json",
            }
            for table in _COLUMNS
        ],
        "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "contributors": [{"title": "Not stated", "role": "contributor"}],
        "sources": [{"title": "conservai-geo", "version": __version__}],
        "project": {
            "title": title,
            "samplingDesign": "opportunistic",
            "captureMethod": ["activityDetection"],
            "individualAnimals": bool(survey.detections["individual"].notna().any()),
            "observationLevel": ["media" if "file" in survey.detections else "event"],
        },
        "spatial": {"type": "Polygon", "coordinates": [ring]},
        "temporal": {
            "start": f"{deployments['start'].min():%Y-%m-%d}",
            "end": f"{deployments['end'].max():%Y-%m-%d}",
        },
        "taxonomic": [
            {"scientificName": name, "taxonRank": "species"}
            for name in survey.detections["species"].cat.categories
        ],
        SENSOR_PROPERTY: survey.sensor,
    }
