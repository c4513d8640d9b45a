"""Exposing animals to detectors.

Encounters are a Poisson process. A proximity detector records the first of each occasion, and a
multi-catch trap ends the animal's occasion. Where the intercept varies, encounters are drawn at its
highest value, and thinned.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from conservai_secr.choices import DetectFn
from conservai_secr.data.captures import Captures
from conservai_secr.model.kernel import Floats, Integers
from conservai_secr.model.series import SMALL_P, compiled, fast_exp, minus_log_of_rest


class Array(NamedTuple):
    """The detectors that worked in a session, and their cumulative effort over its occasions."""

    session: int
    detectors: Integers
    occasions: Integers
    worked: Floats


class Population(NamedTuple):
    """Animals that are alike. `intercept` is one value, or one by (state, detector, occasion).

    The second state is that of an animal that has been detected, by the rule of `behaviour`.
    """

    array: Array
    centres: Floats
    intercept: Floats | float
    sigma: float
    behaviour: str = ""


def arrays_of(design: Captures) -> list[Array]:
    arrays = []
    for session in range(len(design.sessions)):
        occasions = np.flatnonzero(design.session == session)
        detectors = np.flatnonzero(design.effort[:, occasions].any(axis=1))
        worked = design.effort[np.ix_(detectors, occasions)].cumsum(axis=1)
        arrays.append(Array(session, detectors, occasions, worked))
    return arrays


def detect(
    design: Captures,
    centres: list[Floats],
    detectfn: DetectFn,
    intercept: float,
    sigma: float,
    rng: np.random.Generator,
) -> Captures:
    """Expose each session's activity centres to a design's detectors, with constant detection."""
    sessions = zip(arrays_of(design), centres, strict=True)
    return survey(design, [Population(*own, intercept, sigma) for own in sessions], detectfn, rng)


def survey(
    design: Captures,
    populations: Sequence[Population],
    detectfn: DetectFn,
    rng: np.random.Generator,
    most_encounters: float = math.inf,
) -> Captures:
    """Return what a design would record of some populations."""
    found, before = [], 0
    for own in populations:
        animal, occasion, trap = _encounters(design, own, detectfn, rng, most_encounters).T
        found.append([animal + before, own.array.occasions[occasion], own.array.detectors[trap]])
        before += len(own.centres)
    records = _recorded(design, np.hstack(found).T)
    seen, animal = np.unique(records[:, 0], return_inverse=True)
    return replace(
        design,
        animals=np.arange(1, len(seen) + 1).astype(str),
        animal=animal,
        occasion=records[:, 1],
        trap=records[:, 2],
        died=np.zeros(len(records), bool),
        sex=design.sex[:0],
    )


def _encounters(
    design: Captures, own: Population, detectfn: DetectFn, rng: np.random.Generator, most: float
) -> Integers:
    """Return rows of (animal, occasion, detector), numbered within the population's array."""
    xy, c, half_normal = design.xy[own.array.detectors], 0.5 / own.sigma**2, detectfn == "hn"
    varies = np.ndim(own.intercept) > 0
    highest = np.max(own.intercept, (0, 2)) if varies else np.full(len(xy), own.intercept)
    x, y, effort = xy[:, 0].copy(), xy[:, 1].copy(), own.array.worked[:, -1].copy()
    rates = _cumulative_hazard(own.centres, x, y, effort, highest, c, half_normal)
    total = rates[-1] if len(rates) else 0.0
    pairs = np.searchsorted(rates, rng.uniform(0, total, rng.poisson(min(total, most))))
    animal, trap = np.divmod(pairs, len(xy))
    worked = own.array.worked[trap]
    occasion = (worked <= rng.random((len(trap), 1)) * worked[:, -1:]).sum(axis=1)
    records = np.column_stack([animal, occasion, trap])
    if not varies:
        return records
    shape = np.exp(-c * ((own.centres[animal] - xy[trap]) ** 2).sum(axis=1))
    p = np.vstack([highest[trap], np.asarray(own.intercept)[:, trap, occasion]]) * shape
    drawn_at, *hazards = -np.log1p(-p) if half_normal else p
    happens = rng.random(len(trap)) * drawn_at < np.array(hazards)
    return _responding(design, own, records, happens) if own.behaviour else records[happens[0]]


@compiled
def _cumulative_hazard(
    centres: Floats, x: Floats, y: Floats, effort: Floats, a: Floats, c: float, half_normal: bool
) -> Floats:
    """Return the running sum of the hazard over (centre, detector), for drawing encounters."""
    sums, p, hazard = np.empty((len(centres), len(x))), np.empty(len(x)), np.empty(len(x))
    total = 0.0
    for i in range(len(centres)):
        east, north = centres[i, 0], centres[i, 1]
        for k in range(len(x)):
            p[k] = a[k] * fast_exp(-c * ((x[k] - east) ** 2 + (y[k] - north) ** 2))
            hazard[k] = minus_log_of_rest(p[k]) if half_normal else p[k]
        for k in range(len(x)):
            if half_normal and p[k] > SMALL_P:
                hazard[k] = -math.log(1 - p[k])
            total += hazard[k] * effort[k]
            sums[i, k] = total
    return sums.ravel()


def _responding(design: Captures, own: Population, records: Integers, happens: Floats) -> Integers:
    """Keep the encounters that happen in the state that earlier occasions have left."""
    detected = np.zeros((len(own.centres), len(own.array.detectors)), np.int64)
    kept = [records[:0]]
    for occasion in np.unique(records[:, 1]):
        now = np.flatnonzero(records[:, 1] == occasion)
        state = detected[records[now, 0], records[now, 2]]
        kept.append(_recorded(design, records[now[happens[state, now]]]))
        detected[kept[-1][:, 0], kept[-1][:, 2] if own.behaviour == "bk" else slice(None)] = 1
    return np.vstack(kept)


def _recorded(design: Captures, records: Integers) -> Integers:
    """Encounters are in random order, so the first of a kind is a fair draw."""
    if design.detector == "count":
        return records
    kinds = records[:, 0] * len(design.session) + records[:, 1]
    kinds = kinds if design.detector == "multi" else kinds * len(design.xy) + records[:, 2]
    return records[np.unique(kinds, return_index=True)[1]]
