"""What a scenario does to the resistance between core areas."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from conservai_geo.export.wording import counted, figure
from conservai_geo.store.manifest import Record

# A pair counts as changed from this ratio on.
_LEAST_RATIO = 1.01


def compare_pairs(before: pd.DataFrame, after: pd.DataFrame) -> Record:
    """Count the pairs that become easier and harder, and keep the extreme one of each kind.

    The extremes are in `largest`, the greater change first. -1 means that there is no route.
    """
    pairs = before[["core_a", "core_b"]].assign(before=before.resistance, after=after.resistance)
    # No route ranks above any resistance, and cores that overlap below any.
    old, new = (
        np.log(x.astype(float).mask(x < 0, 1e300).clip(1e-300)) for x in (pairs.before, pairs.after)
    )
    change = new - old
    easier, harder = (change[sign * change >= math.log(_LEAST_RATIO)] for sign in (-1, 1))
    extremes = [kind.abs().idxmax() for kind in (easier, harder) if len(kind)]
    extremes.sort(key=lambda row: -abs(change[row]))
    largest = pairs.loc[extremes].to_dict("records")
    return {"pairs": len(pairs), "easier": len(easier), "harder": len(harder), "largest": largest}


def largest_changes(record: Record) -> str:
    """Say what the scenario would do, after "would".

    >>> pair = {"core_a": "W", "core_b": "E", "before": 3.12, "after": 1.62}
    >>> largest_changes({"largest": [pair]})
    'lower the resistance between W and E from 3.12 to 1.62 (by 48%)'
    """
    changes = [_change(**pair) for pair in record["largest"]]
    return ", and ".join(changes) or "change no resistance between core areas by as much as 1%"


def other_changes(record: Record) -> str:
    """Return a sentence on all the pairs, or nothing if `largest_changes` has said it all."""
    if record["pairs"] == 1 or not record["largest"]:
        return ""
    return (
        f"Of {counted(record['pairs'], 'pair')} of core areas, {record['easier']:,} would be "
        f"easier to move between, and {record['harder']:,} harder."
    )


def _change(core_a: str, core_b: str, before: float, after: float) -> str:
    cores = f"{core_a} and {core_b}"
    if before < 0:
        return f"join {cores}, which have no route between them now"
    if after < 0:
        return f"cut the last route between {cores}"
    fold = max(before, after) / min(before, after)
    size = f"{figure(fold, 2)}-fold" if fold >= 3 else f"by {abs(after / before - 1):.0%}"
    return (
        f"{'lower' if after < before else 'raise'} the resistance between {cores} "
        f"from {figure(before)} to {figure(after)} ({size})"
    )
