"""B's trend: the diversity that the species models predict from covariates."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.biodiversity.covariates import RADII
from conservai_geo.biodiversity.kriging import Floats, Observations
from conservai_geo.species.survey import Sites, SurveyModel


class Trend(SurveyModel):
    """The survey model of some stations. A covariate with no data takes their median."""

    def __init__(self, observed: Observations, seed: int) -> None:
        assert observed.counts is not None and observed.effort is not None
        self._medians = pd.DataFrame(observed.features).median().fillna(0).to_numpy()
        # A species that only other stations saw must leave no trace here.
        counts = pd.DataFrame(observed.counts[:, observed.counts.any(axis=0)])
        diversity = np.column_stack([observed.values, observed.variances])
        table = self._filled(observed.features)
        super().__init__(Sites(counts, table, observed.effort, observed.xy, diversity), seed)

    def at(self, xy: Floats, covariates: Floats) -> Floats:
        """Return diversity at places, in nats."""
        return self._diversities(self._filled(covariates), xy)[0].astype(float)

    @cached_property
    def effects(self) -> Floats:
        """The mean change as each feature rises from its least at the stations to its greatest."""
        assert self._xy is not None
        sites = self._sites.to_numpy()
        effects = np.empty(sites.shape[1] // RADII)
        for feature in range(len(effects)):
            own = np.arange(sites.shape[1]) % len(effects) == feature
            low, high = (np.where(own, end, sites) for end in (sites.min(0), sites.max(0)))
            effects[feature] = np.mean(self.at(self._xy, high) - self.at(self._xy, low))
        return effects

    def in_cells(self, table: pd.DataFrame, xy: Floats) -> NDArray[np.float32]:
        """Return diversity, the variance that holes add to it, and 1 where it is extrapolated."""
        covariates = table.to_numpy(float)
        holes = np.isnan(covariates[:, : len(self.effects)])
        novel = self._encoder.is_novel(self._filled(covariates)) | holes.any(axis=1)
        return np.stack([self.at(xy, covariates), holes @ self._variances, novel], dtype=np.float32)

    @cached_property
    def _variances(self) -> Floats:
        """The trend's variance among the stations, shared among the features by their effects."""
        assert self._xy is not None
        shares = abs(self.effects) / max(abs(self.effects).sum(), 1e-9)
        return shares * self.at(self._xy, self._sites.to_numpy()).var()

    def _filled(self, covariates: Floats) -> pd.DataFrame:
        return pd.DataFrame(np.where(np.isnan(covariates), self._medians, covariates))
