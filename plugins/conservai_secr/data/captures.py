"""Capture histories of one species, with the detectors and effort that gave them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from conservai_geo import InputError
from conservai_geo.plugin.tools import Displayed, Summary
from conservai_secr.choices import Detector

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pyproj import CRS


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Captures(Displayed):
    """Capture histories, as `read_captures`, `from_survey` and `simulate` return them.

    Occasions are numbered from 0, straight through all sessions. An animal belongs to one session.

    Attributes
    ----------
    name
        What messages call these data.
    detector
        ``"proximity"``, ``"count"`` or ``"multi"``.
    detectors, xy
        The detectors' names, and their positions in metres.
    effort
        Effort by (detector, occasion). 0 where a detector was idle.
    sessions, session
        The sessions' names, and each occasion's session.
    animals
        The animals' names.
    animal, occasion, trap, died
        For each detection: the positions of its animal, occasion and detector, and whether the
        animal died there.
    crs, given_crs
        The coordinate system of `xy`, and the one that the files use. None for a local grid.
    metres_per_unit
        1,000 where the files' coordinates are in km.
    sex
        Each animal's sex, or "" where it is unknown. It may be empty if none is known.
    covariates
        By name, the detectors' numbers or classes, as (detector, occasion).
    """

    name: str
    detector: Detector
    detectors: NDArray[np.str_]
    xy: NDArray[np.float64]
    effort: NDArray[np.float64]
    sessions: tuple[str, ...] = ("1",)
    session: NDArray[np.int64]
    animals: NDArray[np.str_]
    animal: NDArray[np.int64]
    occasion: NDArray[np.int64]
    trap: NDArray[np.int64]
    died: NDArray[np.bool_]
    crs: CRS | None = None
    given_crs: CRS | None = None
    metres_per_unit: float = 1.0
    sex: NDArray[np.str_] = field(default_factory=lambda: np.array([], str))
    covariates: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return (
            f"<Captures: {self.detector}; animals {len(self.animals)}, detections "
            f"{len(self.animal)}, detectors {len(self.xy)}, occasions {len(self.session)}, "
            f"sessions {len(self.sessions)}>"
        )

    def during(self, sessions: str | Iterable[str]) -> Captures:
        """Keep one named session or several, and the detectors that worked in them.

        Parameters
        ----------
        sessions
            Their names.

        Returns
        -------
        Captures

        Raises
        ------
        InputError
            If there is no such session.
        """
        wanted = [sessions] if isinstance(sessions, str) else list(sessions)
        if unknown := [name for name in wanted if name not in self.sessions]:
            raise InputError(
                f"{self.name} has no session {unknown[0]!r}. "
                f"Choose from: {', '.join(self.sessions)}."
            )
        kept = np.isin(self.sessions, wanted)
        occasions = kept[self.session]
        detectors = self.effort[:, occasions].any(axis=1)
        records = occasions[self.occasion]
        animals, animal = np.unique(self.animal[records], return_inverse=True)
        return replace(
            self,
            detectors=self.detectors[detectors],
            xy=self.xy[detectors],
            effort=self.effort[np.ix_(detectors, occasions)],
            sessions=tuple(name for name in self.sessions if name in wanted),
            session=(kept.cumsum() - 1)[self.session[occasions]],
            animals=self.animals[animals],
            animal=animal,
            occasion=(occasions.cumsum() - 1)[self.occasion[records]],
            trap=(detectors.cumsum() - 1)[self.trap[records]],
            died=self.died[records],
            sex=self.sex[animals] if len(self.sex) else self.sex,
            covariates={k: v[np.ix_(detectors, occasions)] for k, v in self.covariates.items()},
        )

    def centroids(self) -> NDArray[np.float64]:
        """Return the mean position of each animal's detections."""
        totals = [np.bincount(self.animal, along) for along in self.xy[self.trap].T]
        return np.column_stack(totals) / np.bincount(self.animal)[:, None]

    def rough_sigma(self) -> float:
        """Return the root pooled spatial variance in metres, which tends to fall short of σ."""
        recaptures = len(self.animal) - len(self.animals)
        return float(scatter(self).sum() / max(2 * recaptures, 1)) ** 0.5

    def _summary(self) -> Summary:
        facts = {
            "Animals": len(self.animals),
            "Detections": len(self.animal),
            "Detectors": f"{len(self.xy):,} ({self.detector})",
            "Occasions": len(self.session),
            "Sessions": self.sessions,
        }
        return f"Captures: {self.name}", facts, None

    def _draw(self, ax: Axes, **style: Any) -> None:
        xy, centroids = self.xy / 1000, self.centroids() / 1000
        ends = np.stack([xy[self.trap], centroids[self.animal]])
        ax.plot(ends[..., 0], ends[..., 1], color="#3b6ea5", linewidth=0.6)
        ax.scatter(
            xy[:, 0], xy[:, 1], marker="+", color="black", s=10, linewidths=0.5, label="Detector"
        )
        ax.scatter(
            *centroids.T, **{"color": "#c8452d", "s": 6, "zorder": 3, "label": "Animal", **style}
        )
        ax.legend(loc="upper right", fontsize=8)
        ax.locator_params(nbins=4)
        ax.set(title="Captures", xlabel="x (km)", ylabel="y (km)", aspect="equal")


def animal_session(captures: Captures) -> NDArray[np.int64]:
    """Return each animal's session."""
    session = np.zeros(len(captures.animals), np.int64)
    session[captures.animal] = captures.session[captures.occasion]
    return session


def sexes_known(captures: Captures) -> dict[str, int]:
    """Count the animals of each sex."""
    sexes, counts = np.unique(captures.sex[captures.sex != ""], return_counts=True)
    return dict(zip(sexes.tolist(), counts.tolist(), strict=True))


def scatter(captures: Captures) -> NDArray[np.float64]:
    """Return the summed squared distance of each animal's detections from their centroid."""
    gaps = captures.xy[captures.trap] - captures.centroids()[captures.animal]
    return np.bincount(captures.animal, (gaps**2).sum(axis=1)).astype(float)


def require_recaptures(captures: Captures) -> None:
    """Refuse data that cannot tell how far animals move."""
    animals = len(captures.animals)
    if not animals:
        raise InputError(f"{captures.name} holds no detections, so there is nothing to fit.")
    if len(captures.animal) == animals:
        raise InputError(
            f"{captures.name}: there are no recaptures. Each of the {animals} animals was detected "
            "once, so density cannot be estimated. Check that an animal keeps its name in every "
            "row, and that the session column does not hold the occasion. If both are right, "
            "survey for longer or set the detectors closer together."
        )
    if captures.rough_sigma() < 1e-6:
        raise InputError(
            f"{captures.name}: there are no recaptures at a second detector, so sigma and density "
            "cannot be estimated. Check the detector column. If it is right, set the detectors "
            "closer together, at about twice sigma."
        )
