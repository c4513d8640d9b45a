"""Which periods are compared with which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from conservai_geo.plugin import Period
from conservai_geo.study.model import Study, timeline

# The months in a part, and the most days of an unsplit period that may stand for one.
_PARTS = {"season": (3, 125), "month": (1, 45)}
_MOST_NAME_BYTES = 240


def compared_periods(study: Study) -> dict[str, tuple[str, str]]:
    """Return the earlier and the later period of each comparison, by the comparison's name.

    Each period is compared with the next, and the first with the last. Seasons are compared only
    with the same season of other years, and so are months once most of them come round again. The
    last comparison is the one that spans the most time.
    """
    groups = alike_periods(study)
    pairs = [pair for group in groups for pair in _pairs(group)]
    if len(groups) > 1:
        pairs.sort(key=_reach)
    named: dict[str, tuple[str, str]] = {}
    taken = set()
    for first, second in pairs:
        # Periods a and b_c would share a folder with a_b and c.
        stem = f"{first.name}_{second.name}".encode()[:_MOST_NAME_BYTES].decode(errors="ignore")
        name, number = stem, 1
        while name.casefold() in taken:
            number += 1
            name = f"{stem} ({number})"
        taken.add(name.casefold())
        named[name] = first.name, second.name
    return named


def alike_periods(study: Study) -> list[list[Period]]:
    """Group the periods that can be compared, each group in order of time."""
    periods = timeline(study)
    splits = {entry.every for entry in study.periods.values()}
    every = next((kind for kind in _PARTS if kind in splits), None)
    if every is None:
        return [periods]
    months, most_days = _PARTS[every]
    groups = defaultdict(list)
    for period in periods:
        length = period.end - period.start
        part = (period.start + length / 2).month % 12 // months
        groups[part if length.days < most_days else None].append(period)
    alone = sum(len(group) == 1 for group in groups.values())
    if every == "month" and alone > len(periods) / 2:
        return [periods]
    return list(groups.values())


def _pairs(periods: Sequence[Period]) -> list[tuple[Period, Period]]:
    pairs = list(pairwise(periods))
    return [*pairs, (periods[0], periods[-1])] if len(pairs) > 1 else pairs


def _reach(pair: tuple[Period, Period]) -> tuple[bool, int, int]:
    """Rank pairs by time. A part that the study's dates cut short never leads the report."""
    first, last = pair
    shorter, longer = sorted((period.end - period.start).days + 1 for period in pair)
    years = round((last.start - first.start).days / 365.25)
    return shorter > 0.8 * longer, years, last.end.toordinal()
