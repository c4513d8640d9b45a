"""Wildlife Insights downloads, of image projects, sequence projects or both."""

from __future__ import annotations

import numpy as np

from conservai_geo.surveys.formats.layout import Layout
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.labels import where


def _sequences_before_images(records: Cells) -> Cells:
    """A sequence project lists each sequence's images too, but identifies the sequence."""
    holds_sequences = np.array(["timestamp" not in table.keys for table in records.tables])
    if holds_sequences.all() or not holds_sequences.any():
        return records
    is_sequence = holds_sequences[records.table_numbers]
    by_sequence = set(records["deployment"][is_sequence].unique())
    return records.keep(is_sequence | ~where(records["deployment"], by_sequence.__contains__))


LAYOUT = Layout(
    deployment_headers={
        "deployment": "deploymentid",
        "station": "placename",
        "project": "projectid",
        "start": "startdate",
        "end": "enddate",
        "fuzzed": "fuzzed",
        "functioning": "camerafunctioning",
    },
    detection_headers={
        "deployment": "deploymentid",
        "station": "placename",
        "project": "projectid",
        "class": "class",
        "genus": "genus",
        "common_name": "commonname",
        "timestamp": "timestamp",
        "count": "numberofobjects groupsize",
        "individual": "individualid",
        "blank": "isblank",
    },
    recognises=lambda keys: (
        all(key in keys for key in ("deploymentid", "genus", "species"))
        and any(key in keys for key in ("witaxonid", "isblank", "imageid", "sequenceid"))
    ),
    latin_names=True,
    reads_every_table=True,
    other_files=("cameras.csv", "projects.csv"),
    select=_sequences_before_images,
)
