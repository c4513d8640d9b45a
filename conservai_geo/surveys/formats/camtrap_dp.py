"""Camtrap DP, from the 0.1 drafts to 1.0. The tables are read even without their descriptor."""

from __future__ import annotations

import numpy as np
import pandas as pd

from conservai_geo.surveys.formats.layout import Layout
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.labels import combinations, fold, is_no_value, where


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
    other_files=("media.csv",),
)
