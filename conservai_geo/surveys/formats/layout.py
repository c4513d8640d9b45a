"""What a survey format adds to the common way of reading."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from conservai_geo.tables.cells import Cells


@dataclass(frozen=True)
class Layout:
    """A survey format.

    Attributes
    ----------
    deployment_headers, detection_headers
        For each field, its headers in this format: keys separated by spaces, the best first.
        They are understood in any table, since people mix the formats' words.
    recognises
        Whether a table of detections with these header keys is in this format.
    latin_names
        Whether names are scientific, so that a single word is not a species.
    reads_every_table
        Whether tables of detections with different columns are all parts of the survey.
    own_fields, select
        Further fields, and a function that uses them to drop rows that repeat other rows.
    other_files
        Tables that come with this format, and hold nothing that a survey needs.
    """

    deployment_headers: Mapping[str, str]
    detection_headers: Mapping[str, str]
    recognises: Callable[[Collection[str]], bool] = lambda keys: False
    latin_names: bool = False
    reads_every_table: bool = False
    own_fields: Mapping[str, str] = field(default_factory=dict)
    select: Callable[[Cells], Cells] = lambda records: records
    other_files: Sequence[str] = ()
