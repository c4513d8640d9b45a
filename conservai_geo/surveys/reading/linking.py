"""Finding each record's deployment: by name and, where that leaves several, by time."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.errors import InputError, suggest
from conservai_geo.surveys.reading.columns import KEYS
from conservai_geo.surveys.reading.roles import headers
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.labels import combinations, fold

# Fields of the records, and the fields of the deployments that they must equal.
Join = Mapping[str, str]
UNKNOWN, AMBIGUOUS = -1, -2
_DAY = 86_400


def loose_key(name: str) -> str:
    """Return a name without what typing or a spreadsheet changes: case, spaces, 007 and 7.0."""
    return re.sub(r"^0*(\d+)(?:[.,]0+)?$", r"\1", fold(name).replace(" ", "").rstrip("."))


def joins(record_fields: Collection[str], deployments: Cells) -> list[Join]:
    """List the ways to join the two tables, to be tried in turn."""
    named = [k for k in (*KEYS, "project") if k in deployments and (deployments[k] != "").any()]
    shared = [key for key in named if key in record_fields]
    if not set(shared) & set(KEYS):
        ours = next(key for key in KEYS if key in record_fields)
        return [{ours: named[0]}]
    needed = shared[:1]
    if needed == ["deployment"]:
        distinct_rows = deployments.frame[~deployments.frame.index.duplicated()]
        if distinct_rows["deployment"].is_unique and distinct_rows["deployment"].all():
            return [{"deployment": "deployment"}]
        needed += [key for key in shared if key in ("station", "location_id")][:1]
    return [{key: key for key in keys} for keys in dict.fromkeys([tuple(shared), tuple(needed)])]


def link(
    records: Cells, times: NDArray[np.datetime64], deployments: Cells, ways: Sequence[Join]
) -> tuple[NDArray[np.int32], Join]:
    """Return each record's position among the deployments, and the join that found it.

    The position is negative, with a warning, where there is none.
    """
    links, used = _follow(records, times, deployments, ways), ways[0]
    if len(links) and (links == UNKNOWN).all():
        # One table's "camera" may be the other's "station".
        ours = next(iter(used))
        for way in ({ours: theirs} for theirs in KEYS if theirs in deployments):
            if (crossed := _follow(records, times, deployments, [way])).max() >= 0:
                links, used = crossed, way
                break
    _flag_unlinked(records, links, deployments, used)
    return links, used


def _follow(
    records: Cells, times: NDArray[np.datetime64], deployments: Cells, ways: Sequence[Join]
) -> NDArray[np.int32]:
    links = np.full(len(records), UNKNOWN, dtype=np.int32)
    frame = deployments.frame
    key = next(key for key in ("station", "location_id", "label") if key in frame)
    stations, _ = pd.factorize(frame[key].map(loose_key))
    spans = np.column_stack([seconds_of(frame["start"]), seconds_of(frame["end"])])
    for way in ways:
        numbers, names = combinations([records[field] for field in way])
        candidates = matching_rows(names, frame[list(way.values())])
        only = np.array([rows[0] if len(rows) == 1 else UNKNOWN for rows in candidates], np.int32)
        links = np.where(links == UNKNOWN, only[numbers], links)
        several = np.array([len(rows) > 1 for rows in candidates], dtype=bool)
        for number, rows in groups(numbers, several[numbers] & (links == UNKNOWN)):
            links[rows] = _nearest(times[rows], candidates[number], spans, stations)
    return links


def groups(
    numbers: NDArray[np.integer], chosen: NDArray[np.bool_]
) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Yield each number among the chosen rows, and its rows in order."""
    rows = np.flatnonzero(chosen)
    for number, part in pd.Series(rows).groupby(numbers[rows]).indices.items():
        yield int(number), rows[part]


def matching_rows(names: Sequence[tuple[str, ...]], keys: pd.DataFrame) -> list[list[int]]:
    """Return the rows of `keys` that have each name, as it is spelled or else loosely."""
    exact, loose = defaultdict(list), defaultdict(list)
    for row, name in enumerate(keys.itertuples(index=False, name=None)):
        if any(name):
            exact[name].append(row)
            loose[tuple(map(loose_key, name))].append(row)
    return [exact.get(name) or loose.get(tuple(map(loose_key, name)), []) for name in names]


def seconds_of(times: pd.Series) -> NDArray[np.float64]:
    return np.where(times.isna(), np.nan, times.to_numpy().astype(np.int64))


def _nearest(
    times: NDArray[np.datetime64], rows: list[int], spans: np.ndarray, stations: np.ndarray
) -> NDArray[np.intp]:
    """Choose the deployment that holds each time, or else comes nearest to it."""
    seconds = times.astype(np.int64)
    best = np.full(len(times), rows[0])
    least = np.full(len(times), np.inf)
    ambiguous = np.zeros(len(times), dtype=bool)
    for row, (start, end) in zip(rows, spans[rows], strict=True):
        # A deployment that lacks a date may hold the record, but one with both comes first.
        gap = np.fmax(np.fmax(start - seconds, seconds + 1 - end), 0) + _DAY * np.isnan(start + end)
        ambiguous |= (gap == 0) & (least == 0) & (stations[best] != stations[row])
        best = np.where(gap < least, row, best)
        least = np.minimum(gap, least)
    return np.where(ambiguous, AMBIGUOUS, best)


def _flag_unlinked(records: Cells, links: NDArray[np.int32], deployments: Cells, way: Join) -> None:
    reason = f"these fit deployments at two stations at once in {deployments.name}. Left out."
    records.flag(links == AMBIGUOUS, "ambiguous deployment", reason, left_out=True)
    unknown = links == UNKNOWN
    if not unknown.any():
        return
    ours, theirs = next(iter(way.items()))
    known = list(deployments[theirs].unique())
    if unknown.all():
        raise InputError(
            f"No record in {records.name} belongs to a deployment: the first has the {ours} "
            f"{records.quote(0, *way)}, and {deployments.name} has {', '.join(known[:3])} and so "
            f'on. Name the columns that join them, with --columns "detections.{theirs}=HEADER" and '
            f'--columns "deployments.{theirs}=HEADER". If another table has the deployments, name '
            'it with --columns "deployments.file=NAME".'
            + "".join(
                f"\n  {cells.tables[0].name} has the headers: {headers(cells.tables[0])}"
                for cells in (records, deployments)
            )
        )
    numbers, names = combinations([records[field] for field in way])
    for count, (number, rows) in enumerate(groups(numbers, unknown)):
        name = " ".join(names[number]).strip()
        hint = suggest(name, known) if name and count < 20 else ""
        problem = f"{ours} '{name}' is not in {deployments.name}" if name else f"no {ours} is named"
        reason = f"{problem}. Left out. {hint if hint.startswith('Did') else ''}".strip()
        records.flag(rows, "unknown deployment", reason, left_out=True)
