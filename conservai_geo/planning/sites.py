"""Joining chosen units into sites, and ranking those."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from conservai_geo.planning.problem import Flags, Labels, components
from conservai_geo.planning.units import Goal, Units

_NOTABLE = 0.1


@dataclass(frozen=True, eq=False)
class Site:
    """`gain` is the share of the targets that it adds to the sites above it.

    It `serves` the features in which it is richer than the area, or of whose target it holds a
    notable share, the richest first.
    """

    units: Labels
    gain: float
    serves: list[int]


def ranked_sites(units: Units, goal: Goal, chosen: Flags) -> list[Site]:
    """Join new units that share a side. Each next site is the one that adds most to the targets."""
    new = np.flatnonzero(chosen & ~units.protected)
    if not len(new):
        return []
    groups = components(units.pairs, chosen & ~units.protected)[new]
    members = [new[rows] for rows in pd.Series(groups).groupby(groups).indices.values()]
    shares = np.array([units.shares[own].sum(axis=0) for own in members]) * goal.counted
    areas = np.array([units.area[own].sum() for own in members]) / units.area.sum()
    richness = shares / areas[:, None]
    serves = (richness > 1) | (shares > _NOTABLE * goal.targets)
    serves[np.arange(len(members)), richness.argmax(axis=1)] |= richness.any(axis=1)
    held, left, sites = units.protected @ units.shares, list(np.argsort(-areas)), []
    while left:
        gains = goal.progress(held + shares[left]) - goal.progress(held)
        best = left.pop(gains.argmax())
        served = [int(own) for own in np.argsort(-richness[best]) if serves[best, own]]
        sites.append(Site(members[best], float(gains.max()), served))
        held = held + shares[best]
    return sites
