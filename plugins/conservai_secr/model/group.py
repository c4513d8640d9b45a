"""The part of the likelihood that belongs to animals with one σ: those of a sex or a session."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import expit

from conservai_secr.data.captures import Captures, animal_session, scatter
from conservai_secr.model.detection import Detection
from conservai_secr.model.exposure import expose
from conservai_secr.model.kernel import Floats, Integers, integrate
from conservai_secr.model.layout import Tiles, arrange

NO_CELLS = np.empty((0, 0, 0))
# The hazard of a half-normal whose intercept has rounded to 1 would be infinite.
_HIGHEST_G0 = 1 - 1e-14


class Group:
    """An animal of unknown sex is in the groups of both sexes."""

    def __init__(
        self,
        captures: Captures,
        detection: Detection,
        sex: int,
        sessions: Integers,
        tiles: Tiles,
        half_normal: bool,
    ) -> None:
        member = np.isin(animal_session(captures), sessions)
        if label := detection.sexes[sex]:
            member &= np.isin(captures.sex, (label, ""))
        self.sex, self.sessions, self.animals = sex, sessions, np.flatnonzero(member)
        self.exposure = exposure = expose(captures, detection, sessions, self.animals)
        self.layout = arrange(captures, exposure, self.animals, tiles)
        self._half_normal, self._scatter = half_normal, scatter(captures)[self.animals]
        self._counts = np.zeros(exposure.of_animals.shape)
        np.add.at(self._counts, (exposure.animal, exposure.state), 1)
        # From the coefficients to the intercept, log σ, and each effect that varies the intercept.
        own = detection.of_group[sex, sessions[0]]
        self.rows = np.vstack([own, np.eye(own.shape[1])[2 : 2 + detection.varying]])

    def sums(self, own: Floats, habitat: Floats, spread: float, cells: Floats = NO_CELLS) -> Floats:
        """Return a row for each session's effective area, and then each animal's log probability.

        `own` is `rows` times the coefficients. The columns are the value, its derivatives by each
        of `own`, and those by the effects on density. `cells` is as for `integrate`, with each
        animal's values right but for a constant.
        """
        linked, c = own[0] + self.exposure.effects @ own[2:], math.exp(-2 * own[1]) / 2
        if self._half_normal:
            a = np.minimum(expit(linked), _HIGHEST_G0)
            slope = 1 - a
        else:
            a, slope = np.exp(linked), np.ones(len(linked))
        animals = slice(len(self.sessions), None)

        def along(direction: Floats) -> Floats:
            shape = self._half_normal
            sums = integrate(self.layout, a, direction, c, shape, habitat, spread, cells)
            sums[animals, 1] += self._counts @ direction
            return sums

        sums = along(slope)
        sums[animals, 0] += self._counts @ np.log(a) - c * self._scatter
        sums[animals, 2] += 2 * c * self._scatter
        if len(own) == 2:
            return sums
        # The kernel is fastest with one direction at a time.
        others = [along(slope * effect)[:, 1] for effect in self.exposure.effects.T]
        return np.column_stack([sums[:, :3], *others, sums[:, 3:]])
