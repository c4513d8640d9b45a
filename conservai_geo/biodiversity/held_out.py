"""B at the sites that test it, fitted again without the stations that would give it away."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from conservai_geo.biodiversity.fitting import Choice, Fit, choose
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.kriging import Floats, Model, Observations
from conservai_geo.biodiversity.result import Biodiversity, Surface
from conservai_geo.biodiversity.stations import SURROUNDINGS_M
from conservai_geo.errors import InputError, suggest
from conservai_geo.species.validation import FOLDS
from conservai_geo.surveys.names import species_key


def counts_species(biodiversity: Biodiversity, species: str) -> bool:
    """Say whether records or a density of this species went into B."""
    return species_key(species) in biodiversity._species


class HeldOutBiodiversity:
    """One period's B around sites, each within its radius in metres.

    Density surfaces and indicators cannot be fitted again, and are sampled as they are.
    """

    def __init__(
        self, biodiversity: Biodiversity, period: str, ground: Ground, xy: Floats, radius: Floats
    ) -> None:
        if period not in biodiversity.layers:
            raise InputError(f"B has no period {period!r}. {suggest(period, biodiversity.layers)}")
        self._xy, self._radius = xy, radius
        self._surfaces = biodiversity._surfaces[period]
        self._samples = [
            s.features_around(xy, radius)
            if s.features_around
            else ground.means([s.stack[0]], xy, radius)
            for s in self._surfaces
        ]
        self.fixed = [s.name for s in self._surfaces if s.observed is None]
        self.covariates = sorted({f for s in self._surfaces for f in s.figures.get("features", ())})

    def known(self) -> NDArray[np.bool_]:
        """Say at which sites B has a value."""
        known = np.ones(len(self._xy), bool)
        for surface, sample in zip(self._surfaces, self._samples, strict=True):
            if surface.observed is None:
                known &= np.isfinite(sample[:, 0])
        return known

    def by_folds(
        self,
        sites: NDArray[np.bool_],
        folds: NDArray[np.intp],
        left_out: Iterable[frozenset[int]],
        seed: int,
    ) -> Iterable[Floats]:
        """Yield B at the chosen sites, in its own units, with each set of folds left out in turn.

        Stations in the folds left out play no part. Nor do a site's own stations in its value.
        """
        parts = [
            _Refitted(s.observed, self._xy[sites], self._radius[sites], sample[sites], folds, seed)
            if s.observed
            else sample[sites, 0]
            for s, sample in zip(self._surfaces, self._samples, strict=True)
        ]
        for without in left_out:
            values = [p.predict(without) if isinstance(p, _Refitted) else p for p in parts]
            scores = map(Surface.scaled, self._surfaces, values)
            yield values[0] if len(values) == 1 else np.mean(list(scores), axis=0)


class _Refitted:
    def __init__(
        self,
        observed: Observations,
        xy: Floats,
        radius: Floats,
        features: Floats,
        folds: NDArray[np.intp],
        seed: int,
    ) -> None:
        self.observed, self.xy, self.features = observed, xy, features
        self.folds, self.seed = folds, seed
        self.models: dict[frozenset[int], Choice] = {}
        self.own = np.zeros((len(xy), len(observed)), bool)
        for station, place in enumerate(observed.xy):
            reach = np.maximum(radius, max(SURROUNDINGS_M, observed.uncertainty[station]))
            self.own[:, station] = np.hypot(*(xy - place).T) <= reach
        # A station belongs to the fold of its nearest site, and of any site that it stands at.
        nearest = folds[KDTree(xy).query(observed.xy)[1]]
        self.members = np.array(
            [(nearest == fold) | self.own[folds == fold].any(axis=0) for fold in range(FOLDS)]
        )

    def predict(self, without: frozenset[int]) -> Floats:
        kept = self._kept(without)
        # With no station to go by, B is the middle of its scale.
        values = np.full(len(self.xy), self.observed.ceiling / 2)
        if not kept.any():
            return values
        hidden = self.own[:, kept]
        # At a site with a station, the species models and the covariance come from other folds.
        also = np.where(hidden.any(axis=1), self.folds, -1)
        for fold in np.unique(also).tolist():
            sites = (also == fold) & ~hidden.all(axis=1)
            model = self._model(without | {fold} if fold >= 0 else without)
            values[sites] = Fit(self.observed[kept], model).predict_without(
                self.xy[sites], self.features[sites], hidden[sites]
            )
        return values.clip(0, self.observed.ceiling)

    def _kept(self, without: frozenset[int]) -> NDArray[np.bool_]:
        return np.asarray(~self.members[list(without)].any(axis=0))

    def _model(self, without: frozenset[int]) -> Choice:
        if without not in self.models:
            rest = self.observed[self._kept(without)]
            plain_mean = Choice(Model(length=1.0, sill=0.0, nugget=1.0))
            self.models[without] = choose(rest, self.seed) if len(rest) else plain_mean
        return self.models[without]
