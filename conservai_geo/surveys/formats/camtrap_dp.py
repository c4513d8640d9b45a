"""Camtrap DP, from the 0.1 drafts to 1.0. The tables are read even without their descriptor."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from conservai_geo.surveys.formats.layout import Layout, Metadata, Taxon
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.files import File
from conservai_geo.tables.flags import Doubts
from conservai_geo.tables.labels import combinations, fold, is_no_value, where

SENSOR_PROPERTY = "conservai:sensor"
_LARGEST_DESCRIPTOR = 50_000_000


def _one_level(records: Cells) -> Cells:
    """Where an event is described both as a whole and image by image, keep the whole."""
    if "level" not in records or "deployment" not in records:
        return records
    is_media = where(records["level"], lambda level: fold(level) == "media")
    is_event = ~is_media
    if "type" in records:
        is_event &= ~where(records["type"], lambda kind: fold(kind) == "unclassified")
    if not is_media.any() or not is_event.any():
        return records
    deployments, _ = combinations([records["deployment"]])
    described = np.isin(deployments, deployments[is_event])
    if "event" in records:
        numbers, ids = pd.factorize(records["event"])
        named = np.append([not is_no_value(id_) for id_ in ids], False)[numbers].astype(bool)
        events = numbers * (deployments.max() + 1) + deployments
        # Some packages give event ids at one level only.
        by_id = named & np.isin(deployments, deployments[is_event & named])
        described = np.where(by_id, np.isin(events, events[is_event]), described)
    return records.leave_out(
        is_media & described,
        "second level",
        "these describe single images of events that have rows of their own. Left out, "
        "so that no animal counts twice.",
    )


def _read_descriptor(files: Sequence[File], doubts: Doubts) -> Metadata:
    for file in files:
        if not file.ends_with(".json") or file.size > _LARGEST_DESCRIPTOR:
            continue
        with file.open() as stream:
            content = stream.read()
        try:
            package = json.loads(content)
            if isinstance(package, dict) and "resources" in package:
                return _metadata(package, file)
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            if file.ends_with("datapackage.json"):
                reason = f"cannot be read ({error}), so its taxa and precision are not used."
                doubts.add_for_file(file.name, "unread file", reason)
    return Metadata()


def _metadata(package: dict[str, Any], file: File) -> Metadata:
    taxa = [
        Taxon(*(str(taxon.get(key) or "") for key in ("scientificName", "taxonRank", "class")))
        for taxon in package.get("taxonomic") or ()
    ]
    precision = float(package.get("coordinatePrecision") or 0)
    if not 0 <= precision <= 180:
        raise ValueError(f"coordinatePrecision is {precision:g}, which is not in degrees")
    return Metadata(taxa, precision, str(package.get(SENSOR_PROPERTY) or "camera"), [file])


LAYOUT = Layout(
    deployment_headers={
        "deployment": "deploymentid",
        "station": "locationname",
        "location_id": "locationid",
        "coordinate_uncertainty": "coordinateuncertainty",
        "start": "deploymentstart",
        "end": "deploymentend",
        "clock_wrong": "timestampissues",
    },
    detection_headers={
        "deployment": "deploymentid",
        "station": "locationname",
        "location_id": "locationid",
        "species": "scientificname",
        "timestamp": "eventstart",
        "count": "count",
        "type": "observationtype",
    },
    recognises=lambda keys: "observationtype" in keys and "scientificname" in keys,
    latin_names=True,
    own_fields={"level": "observationlevel", "event": "eventid"},
    select=_one_level,
    read_metadata=_read_descriptor,
)
