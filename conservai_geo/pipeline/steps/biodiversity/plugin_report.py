"""The report on the surfaces that plugins returned, from their own summaries."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import (
    Block,
    Maps,
    Notes,
    Table,
    Text,
)
from conservai_geo.export.wording import (
    UNKNOWN,
    capital,
    figure,
)

_MOST_SURFACE_MAPS = 12
_MOST_COLUMNS, _RECORDS_ACROSS = 6, 3


def plugin_blocks(atlas: Atlas) -> Iterator[Block]:
    periods_of: dict[str, list[str]] = {}
    for period, records in atlas.manifest["surfaces"].items():
        for record in records:
            periods_of.setdefault(json.dumps(record), []).append(period)
    for text, periods in periods_of.items():
        record = json.loads(text)
        summary = record["summary"]
        title = summary.get("title") or record.get("quantity") or "Density"
        when = periods[0] if len(periods) == 1 else f"{periods[0]} to {periods[-1]}"
        yield Text("", f"{capital(_plain(title))}, {when}")
        yield from _summary(summary)
        if atlas.latest in periods:
            names = list(record["layers"].values()) if "layers" in record else [record["layer"]]
            names = names[:_MOST_SURFACE_MAPS] if names[1:] else [names[0], f"{names[0]}_sd"]
            yield Maps([atlas.find(name) for name in names], 3 if len(names) > 4 else 2)


def _summary(summary: Mapping[str, Any]) -> Iterator[Block]:
    """Show a list of records as a table, notes as a list, and anything else by name."""
    facts = []
    for key, value in summary.items():
        if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            yield from _records(_heading(key), value)
        elif key not in ("title", "notes", "estimates") or (key == "estimates" and value):
            facts.append([_heading(key), _plain(value)])
    yield Table("Details", ["Item", "Value"], facts, names=2)
    notes = summary.get("notes") or []
    yield Notes(list(map(_plain, notes if isinstance(notes, list) else [notes])))


def _records(caption: str, records: list[dict[str, Any]]) -> Iterator[Table]:
    """Give each record a row, or a column if a row would be wider than a page."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    headers = list(map(_heading, keys))
    rows = [[_plain(record.get(key)) for key in keys] for record in records]
    if len(keys) <= _MOST_COLUMNS:
        yield Table(caption, headers, rows)
        return
    for start in range(0, len(rows), _RECORDS_ACROSS):
        top, *turned = zip(headers, *rows[start : start + _RECORDS_ACROSS], strict=True)
        yield Table(caption, top, turned)


def _heading(key: str) -> str:
    words = key.replace("_", " ").split(" ")
    return capital(" ".join(w.upper() if w in ("sd", "se", "cv", "ci") else w for w in words))


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_plain(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_plain, value))
    return (
        UNKNOWN if value is None else figure(value, 4) if isinstance(value, float) else str(value)
    )
