"""The effort that animals met at each detector, in each state that has an intercept of its own."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from conservai_secr.data.captures import Captures, animal_session
from conservai_secr.model.detection import Detection
from conservai_secr.model.kernel import Floats, Integers


class Exposure(NamedTuple):
    """Some animals and sessions. A *state* is a detector with one value of each varying effect.

    The kernel takes each state for a detector. With no such effects, the two are the same.
    """

    xy: Floats  # (state, 2)
    effects: Floats  # (state, effect)
    of_sessions: Floats  # (session, state): the effort that an animal meets if never detected
    of_animals: Floats  # (animal, state)
    # For each detection:
    animal: Integers
    state: Integers
    effort: Floats
    of_occasions: Floats  # (detection, state): that of the competing traps. Only for multi-catch


def expose(
    captures: Captures, detection: Detection, sessions: Integers, animals: Integers
) -> Exposure:
    """Work out the exposure of these animals, which belong to these sessions."""
    working = (captures.effort > 0) & np.isin(captures.session, sessions)
    rows = np.c_[np.nonzero(working)[0], detection.covariates[working]]
    states, which = np.unique(rows, axis=0, return_inverse=True)
    naive, count = np.zeros(working.shape, np.int64), len(states)
    naive[working] = which.ravel()
    if detection.behaviour:
        states = np.c_[np.tile(states, (2, 1)), np.repeat([0, 1], count)]

    def by_state(state: Integers, effort: Floats) -> Floats:
        return np.bincount(state.ravel(), effort.ravel(), len(states)).astype(float)

    of_sessions, of_animals, of_occasions, records = (
        [],
        np.zeros((len(animals), len(states))),
        [],
        [],
    )
    home = animal_session(captures)[animals]
    for session in sessions:
        span = np.flatnonzero(captures.session == session)
        detectors = np.flatnonzero(working[:, span].any(axis=1))
        efforts, before = captures.effort[np.ix_(detectors, span)], naive[np.ix_(detectors, span)]
        of_sessions.append(by_state(before, efforts))
        for number in np.flatnonzero(home == session):
            own = np.flatnonzero(captures.animal == animals[number])
            traps = detectors.searchsorted(captures.trap[own])
            occasions = span.searchsorted(captures.occasion[own])
            first = np.full(len(detectors), np.inf)
            if detection.behaviour == "b":
                first[:] = occasions.min()
            elif detection.behaviour == "bk":
                np.minimum.at(first, traps, occasions)
            state = before + count * (np.arange(len(span)) > first[:, None])
            end = occasions.max() + 1 if captures.died[own].any() else None
            of_animals[number] = by_state(state[:, :end], efforts[:, :end])
            for trap, occasion in zip(traps, occasions, strict=True):
                records.append((number, state[trap, occasion], efforts[trap, occasion]))
                if captures.detector == "multi":
                    of_occasions.append(by_state(state[:, occasion], efforts[:, occasion]))
    owners, at, effort = np.reshape(records, (-1, 3)).T
    return Exposure(
        xy=captures.xy[states[:, 0].astype(int)],
        effects=states[:, 1:],
        of_sessions=np.array(of_sessions),
        of_animals=of_animals,
        animal=owners.astype(np.int64),
        state=at.astype(np.int64),
        effort=effort,
        of_occasions=np.reshape(of_occasions, (-1, len(states))),
    )
