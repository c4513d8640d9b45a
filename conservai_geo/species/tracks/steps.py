"""Steps between fixes at a regular interval, each with others that the animal could have taken."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import gamma

from conservai_geo.species.validation import Floats, Labels

AVAILABLE = 20
# An animal with fewer steps would weigh as much as the others, and bring only noise.
MIN_STEPS = 20
_USUAL_SECONDS = 60 * np.array([1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440])
_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class Steps:
    """Arrays with a row for each step. Along the second axis, the used end comes first."""

    animal: Labels
    length: Floats
    ends: Floats  # (step, end, x or y)
    movement: Floats  # (step, end, term): length, its logarithm, and the cosine of the turn

    def __getitem__(self, rows: NDArray[Any]) -> Steps:
        return Steps(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def join(cls, parts: list[Steps]) -> Steps:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


@dataclass(frozen=True, eq=False)
class Track:
    """One animal's fixes, in order of time. A step no longer than `resting` metres is a rest."""

    seconds: Floats
    xy: Floats
    resting: float

    def best_interval(self) -> float:
        """Return the seconds between fixes that give the most steps other than rests.

        That is the collar's own schedule, unless the animal seldom leaves a cell in that time.
        """
        gaps = np.diff(self.seconds)
        if not len(gaps):
            return np.nan
        own = max(60, np.round(np.quantile(gaps, 0.5, method="lower") / 60) * 60)
        usual = _USUAL_SECONDS[gaps.min() * (1 - _TOLERANCE) <= _USUAL_SECONDS]
        return float(max([*usual, own], key=lambda interval: len(self._moves(interval)[0])))

    def steps(self, animal: int, interval: float, most: int, rng: np.random.Generator) -> Steps:
        """Return up to `most` steps, with available ones of gamma length and uniform direction."""
        start, end, heading = self._moves(interval)
        chosen = np.linspace(0, len(start) - 1, min(len(start), most)).astype(int)
        origin, heading = self.xy[start[chosen]] @ [1, 1j], heading[chosen]
        used = self.xy[end[chosen]] @ [1, 1j] - origin
        excess = abs(used) - self.resting
        shape, scale = 1.0, excess.mean() if len(excess) else 1.0
        if len(excess) >= MIN_STEPS and excess.std() > 1e-3 * scale:
            shape, _, scale = gamma.fit(excess, floc=0)
        size = len(used), AVAILABLE
        excess = np.column_stack([excess, rng.gamma(shape, scale, size)])
        direction = np.column_stack([np.angle(used), rng.uniform(-np.pi, np.pi, size)])
        ends = origin[:, None] + (self.resting + excess) * np.exp(1j * direction)
        # In units of the animal's own mean, so that animals can share the movement terms.
        relative = (excess / (shape * scale)).clip(min=1e-6)
        turn = np.nan_to_num(np.cos(direction - heading[:, None]))
        return Steps(
            np.full(len(used), animal),
            abs(used),
            np.stack([ends.real, ends.imag], axis=-1),
            np.stack([relative, np.log(relative), turn], axis=-1),
        )

    def _moves(self, interval: float) -> tuple[Labels, Labels, Floats]:
        """Return each move's two fixes, and the direction of the move just before it, or NaN."""
        start, end = regular_pairs(self.seconds, interval)
        shift = (self.xy[end] - self.xy[start]) @ [1, 1j]
        moved = abs(shift) > self.resting
        follows = (start == np.roll(end, 1)) & np.roll(moved, 1)
        heading = np.where(follows, np.roll(np.angle(shift), 1), np.nan)
        return start[moved], end[moved], heading[moved]


def regular_pairs(seconds: Floats, interval: float) -> tuple[Labels, Labels]:
    """Return the first and last fixes of steps that last the interval, and do not overlap.

    >>> regular_pairs(np.array([0, 30, 61, 118, 400, 460]), 60)
    (array([0, 2, 4]), array([2, 3, 5]))
    """
    wanted = seconds + interval
    nearest = np.searchsorted((seconds[1:] + seconds[:-1]) / 2, wanted)
    candidates = np.flatnonzero(abs(seconds[nearest] - wanted) <= _TOLERANCE * interval)
    following = candidates.searchsorted(nearest[candidates]).tolist()
    chain, position = [], 0
    while position < len(following):
        chain.append(position)
        position = following[position]
    return candidates[chain], nearest[candidates[chain]]


def animal_weights(animal: Labels) -> Floats:
    """Return a weight for each step that averages 1, and sums to the same for every animal."""
    number, found = pd.factorize(animal)
    return len(animal) / len(found) / np.bincount(number)[number]
