"""Camtrap DP with a media file for each frame, and an observation for each species in it."""

from __future__ import annotations

import json
import mimetypes
from pathlib import Path

import pandas as pd

from conservai_camtrap.deployments import Placed, species_records
from conservai_camtrap.taxonomy import RANKS
from conservai_camtrap.videos import is_video
from conservai_geo.surveys import write_camtrap_dp
from conservai_geo.tables import write_csv

_OFFSET_LENGTH = len("+01:00")


def write_package(
    folder: Path, predictions: pd.DataFrame, placed: Placed, model: str, utc_offset: float | None
) -> None:
    """Let the core write the package, and then fill in what only images have."""
    descriptor = write_camtrap_dp(
        placed.survey(species_records(predictions)), folder, utc_offset=utc_offset
    )
    starts = pd.read_csv(folder / "deployments.csv", dtype=str)["deploymentStart"]
    zones = dict(zip(placed.deployments["deployment"], starts.str[-_OFFSET_LENGTH:], strict=True))
    frames = placed.assigned(predictions)
    stamps = frames["timestamp"].dt.strftime("%Y-%m-%dT%H:%M:%S") + frames["deployment"].map(zones)
    shared = {"deploymentID": frames["deployment"], "mediaID": frames.index + 1}
    media = {
        "timestamp": stamps,
        "filePath": frames["file"],
        "filePublic": "false",
        "fileMediatype": frames["file"].map(_media_type),
    }
    _refill(folder / "media.csv", pd.DataFrame(shared | media).drop_duplicates("mediaID"))
    animal = frames["kind"] == "animal"
    observations = {
        "observationID": range(1, len(frames) + 1),
        "eventID": frames["sequence"],
        "eventStart": stamps,
        "eventEnd": stamps,
        "observationLevel": "media",
        "observationType": frames["kind"].replace("failed", "unclassified"),
        "scientificName": frames["taxon"].where(animal),
        "count": frames["count"],
        "classificationMethod": frames["reviewed"].map({True: "human", False: "machine"}),
        "classifiedBy": frames["reviewed"].map({False: model}),
        "classificationProbability": frames["confidence"].round(4).mask(frames["reviewed"]),
    }
    _refill(folder / "observations.csv", pd.DataFrame(shared | observations))
    package = json.loads(descriptor.read_bytes())
    package["project"]["observationLevel"] = ["media"]
    package["taxonomic"] = [
        {"scientificName": taxon} | ({} if rank not in RANKS else {"taxonRank": rank})
        for taxon, rank in frames[animal].groupby("taxon")["rank"].first().items()
    ]
    descriptor.write_text(json.dumps(package, indent=2) + "\n", "utf-8")


def _media_type(file: str) -> str:
    suffix = Path(file).suffix.lower()
    kind, guess = "video" if is_video(file) else "image", mimetypes.guess_type(f"media{suffix}")[0]
    return guess if guess and guess.startswith(kind) else f"{kind}/{suffix[1:]}"


def _refill(path: Path, table: pd.DataFrame) -> None:
    header = pd.read_csv(path, nrows=0).columns
    write_csv(table.reindex(columns=header), path)
