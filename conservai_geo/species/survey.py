"""Species models from a survey, which says where each species was not found as well."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from conservai_geo.arguments import Seed, Values, checks_arguments
from conservai_geo.errors import InputError, note, warn
from conservai_geo.progress import progress_bar
from conservai_geo.species import validation
from conservai_geo.species.community import Community, chance
from conservai_geo.species.covariates import (
    as_covariates,
    as_positions,
    as_table,
    match_rows,
    without_constants,
)
from conservai_geo.species.diversity import Diversity, are_counts, site_diversity
from conservai_geo.species.forest import Forest
from conservai_geo.species.model import SpeciesModel
from conservai_geo.species.skill import as_groups, auc_skill, diversity_skill, require_positions
from conservai_geo.species.validation import Floats, Labels

MIN_SITES = 10
_TREES = 500
_COMPONENTS = 16


@checks_arguments
def fit_survey(
    counts: pd.DataFrame,
    covariates: pd.DataFrame,
    effort: Values | None = None,
    xy: Values | None = None,
    *,
    seed: Seed = 0,
) -> SurveyModel:
    """Fit a distribution model to all the species of a survey.

    It is the mean of a regression, in which rare species borrow from common ones, and a forest of
    extremely randomised trees. Give every species, even those that will not be mapped.

    Parameters
    ----------
    counts
        A row for each site and a column for each species: events or animals counted, or else
        presence or cover. 0 means that the species was not found.
    covariates
        A row for each site and a column for each covariate. Those of dtype ``category`` are
        classes. Rows are matched to `counts` by their labels, or else by their order.
    effort
        Each site's trap-nights, visits or the like. By default it is equal.
    xy
        Each site's x and y in a projected CRS. Position then helps to predict, and the model can
        be cross-validated.
    seed
        Fixes the forest.

    Returns
    -------
    SurveyModel
        It predicts and maps each species, and predicts diversity.

    Raises
    ------
    InputError
        If the tables do not match, a count is missing or negative, no covariate varies, or fewer
        than 10 sites can be used.

    Warns
    -----
    DataWarning
        If sites lack effort, a position or a covariate, and so are left out.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sites = pd.DataFrame({"forest": rng.random(80)})
    >>> counts = pd.DataFrame(
    ...     {"paca": rng.poisson(3 * sites["forest"]), "fox": rng.poisson(3 - 3 * sites["forest"])}
    ... )
    >>> model = fit_survey(counts, sites)
    >>> model.predict(pd.DataFrame({"forest": [0.1, 0.9]})).idxmax(axis=1).tolist()
    ['fox', 'paca']
    """
    counts = _as_counts(counts)
    rows = counts.index
    covariates = as_covariates(match_rows(covariates, rows, "The covariates"))
    efforts = np.ones(len(rows)) if effort is None else _as_effort(effort, rows)
    places = None if xy is None else as_positions(xy, rows)
    lacks = {"effort": ~(efforts > 0), "a covariate": covariates.isna().any(axis=1).to_numpy()}
    if places is not None:
        lacks["a position"] = np.isnan(places).any(axis=1)
    usable = ~np.any(list(lacks.values()), axis=0)
    reasons = ", ".join(f"{own.sum():,} without {what}" for what, own in lacks.items() if own.any())
    if usable.sum() < MIN_SITES:
        raise InputError(
            f"A species model needs {MIN_SITES} sites or more, and has {usable.sum()}"
            f"{f' ({reasons})' if reasons else ''}. Add sites, or fill the gaps."
        )
    if reasons:
        warn(f"The species model leaves out {(~usable).sum():,} of {len(rows):,} sites: {reasons}.")
    sites = Sites(counts, covariates, efforts, places, site_diversity(counts.to_numpy()))[usable]
    if not sites.counts.to_numpy().any():
        raise InputError("No species was found at any site that can be used. Check the counts.")
    sites = replace(sites, covariates=without_constants(sites.covariates))
    return SurveyModel(sites, seed, rows, usable)


def _as_counts(counts: Any) -> pd.DataFrame:
    counts = as_table(counts, "The counts")
    numbers = counts.astype(object).apply(pd.to_numeric, errors="coerce").astype(float)
    wrong = np.argwhere(~(np.isfinite(numbers) & (numbers >= 0)).to_numpy(bool))
    if len(wrong):
        row, column = wrong[0]
        raise InputError(
            f"The counts, site {counts.index[row]}: {counts.columns[column]} is "
            f"'{counts.iat[row, column]}'. Every column must be a species, with a number of 0 or "
            "more at each site. Use .fillna(0) if an empty cell means that it was not found."
        )
    return numbers


def _as_effort(effort: Any, rows: pd.Index) -> Floats:
    table = pd.DataFrame({"effort": effort}, rows) if np.isscalar(effort) else effort
    table = as_covariates(match_rows(table, rows, "The effort"), "The effort")
    if table.shape[1] != 1 or (table < 0).any(axis=None):
        raise InputError("The effort must be one number for each site, and not negative.")
    return table.iloc[:, 0].to_numpy(float)


@dataclass(frozen=True, eq=False)
class Sites:
    """A survey's tables, checked and in one order. Indexing takes some of the sites.

    `diversity` holds each site's index and its variance.
    """

    counts: pd.DataFrame
    covariates: pd.DataFrame
    effort: Floats
    xy: Floats | None
    diversity: Floats

    def __getitem__(self, rows: NDArray[np.bool_]) -> Sites:
        xy = None if self.xy is None else self.xy[rows]
        return Sites(
            self.counts[rows], self.covariates[rows], self.effort[rows], xy, self.diversity[rows]
        )


class SurveyModel(SpeciesModel):
    """The model that `fit_survey` returns. It has all that a `SpeciesModel` has, and diversity."""

    _quantity = "Chance of detection"

    def __init__(
        self, sites: Sites, seed: int, given: pd.Index | None = None, usable: Any = slice(None)
    ) -> None:
        super().__init__(list(sites.counts), sites.covariates, sites.xy)
        self._survey, self._seed = sites, seed
        self._given, self._usable = sites.counts.index if given is None else given, usable
        self._features = self._encoder.encode(sites.covariates)
        self._seen = sites.counts.to_numpy() > 0
        self._effort = sites.effort / sites.effort.mean()
        continuous = len(self._encoder.continuous)
        # The matrices are small, and threads would spend longer waking than working.
        with threadpool_limits(1, "blas"):
            self._community = Community.fit(
                self._seen, self._features, continuous, self._effort, sites.xy
            )

    @cached_property
    def _forest(self) -> Forest:
        """One forest for all species, which splits on the main patterns in what was found.

        It is grown on first use, since a model that is refitted for diversity has no need of it.
        """
        rates = np.sqrt(self._survey.counts.to_numpy() / self._effort[:, None])
        found = np.hstack([self._seen, rates])
        found = (found - found.mean(axis=0)) / np.maximum(found.std(axis=0), 1e-9)
        axes, sizes, _ = np.linalg.svd(found, full_matrices=False)
        return Forest.grow(
            self._with_position(self._features, self._xy),
            (axes * sizes)[:, :_COMPONENTS],
            np.column_stack([self._seen, self._effort]),
            trees=_TREES,
            leaf=max(3, round(len(found) ** 0.5 / 3)),
            seed=self._seed,
        )

    def _with_position(self, features: Floats, xy: Floats | None) -> Floats:
        if xy is None or self._xy is None:
            return features
        # Trees work in single precision, which is too coarse for whole UTM coordinates.
        return np.hstack([features, xy - self._xy.mean(axis=0)])

    def _members(self, features: Floats, xy: Floats | None, species: Labels) -> Floats:
        regression = chance(self._log_rates(features, xy)[:, species])
        similar = self._forest.predict(self._with_position(features, xy))
        # The sites that share a place's leaves may have had more or less than the mean effort.
        forest = 1 - (1 - similar[:, species]).clip(0, 1) ** (1 / similar[:, -1:])
        return np.stack([regression, forest])

    def _regression_sd(self, features: Floats, xy: Floats | None, species: Labels) -> Floats:
        return self._community.sd(self._community.design(features, xy), species)

    def _log_rates(self, features: Floats, xy: Floats | None) -> Floats:
        return self._community.log_rates(self._community.design(features, xy))

    @checks_arguments
    def cross_validate(self, folds: Any = None) -> pd.DataFrame:
        """Test each species' predictions on groups of sites that are left out in turn.

        Parameters
        ----------
        folds
            Each site's fold. By default, ten compact blocks of sites make five folds.

        Returns
        -------
        pandas.DataFrame
            A row for each species: ``detections`` (the sites that found it), ``auc`` within folds,
            its one-sided 95% lower bound ``auc_low``, ``chance``, ``auc_effort`` for effort alone,
            and ``has_skill``. Skill needs a lower bound above chance, a clear gain on effort, and
            10 sites with the species and 10 without.

        Raises
        ------
        InputError
            If the model was fitted without `xy`.
        """
        xy = require_positions(self._xy)
        groups = validation.spatial_folds(xy) if folds is None else self._groups(folds, "folds")
        everyone = np.arange(len(self.species))
        predicted = np.empty(self._seen.T.shape)
        for held, model in self._refits(groups):
            predicted[:, held] = model._predictions(everyone, self._sites[held], xy[held])
        blocks = validation.independent_blocks(xy)
        rows = [
            auc_skill(seen, own, groups, blocks, self._effort)
            for seen, own in zip(self._seen.T, predicted, strict=True)
        ]
        return pd.DataFrame(rows, pd.Index(self.species, name="species"))

    @checks_arguments
    def predict_diversity(self, covariates: pd.DataFrame, xy: Values | None = None) -> pd.Series:
        """Predict the diversity that a site would record at new places.

        Parameters
        ----------
        covariates, xy
            As for `predict`.

        Returns
        -------
        pandas.Series
            In nats. For counts it is B: Shannon's index, corrected for species that were missed.
            For presence or cover it is ln(1 + richness).

        Raises
        ------
        InputError
            As for `predict`.
        """
        table, places = self._checked(covariates, xy)
        if not are_counts(self._survey.counts.to_numpy()):
            note("The survey holds presence or cover, so diversity is ln(1 + richness).")
        values = self._diversities(table, places)
        return pd.Series(values[0], table.index, float, "diversity")

    @checks_arguments
    def cross_validate_diversity(self, blocks: Any = None) -> dict[str, Any]:
        """Test `predict_diversity` on blocks of sites that are left out in turn.

        Parameters
        ----------
        blocks
            Each site's block. By default there are ten compact ones.

        Returns
        -------
        dict
            ``r2``, which is 0 for the sites' mean; ``rmse`` in nats, the typical error at a new
            site; and ``has_skill``, which needs an R² of 0.1 or more that is clearly above 0.

        Raises
        ------
        InputError
            If the model was fitted without `xy`.
        """
        xy = require_positions(self._xy)
        groups = validation.spatial_blocks(xy, validation.BLOCKS)
        if blocks is not None:
            groups = self._groups(blocks, "blocks")
        predicted = np.empty(len(groups))
        for held, model in self._refits(groups):
            predicted[held] = model._diversities(self._sites[held], xy[held])[0]
        return diversity_skill(
            self._survey.diversity[:, 0], predicted, validation.independent_blocks(xy)
        )

    @cached_property
    def _diversity(self) -> Diversity:
        log_rates = self._log_rates(self._features, self._xy)
        return Diversity.fit(self._survey.diversity, log_rates, self._features, self._seed)

    def _diversities(self, table: pd.DataFrame, xy: Floats | None) -> NDArray[np.float32]:
        def estimate(features: Floats, places: Floats | None) -> Floats:
            return self._diversity.predict(self._log_rates(features, places), features)[:, None]

        return self._in_batches(estimate, 1, table, xy)

    def _groups(self, labels: Any, what: str) -> Labels:
        return as_groups(match_rows(labels, self._given, what).iloc[self._usable, 0], what)

    def _refits(self, groups: Labels) -> Iterator[tuple[NDArray[np.bool_], SurveyModel]]:
        """Yield each group's sites, and the model fitted afresh to the others."""
        with progress_bar("Validating the species model", len(np.unique(groups))) as advance:
            for group in np.unique(groups):
                yield groups == group, SurveyModel(self._survey[groups != group], self._seed)
                advance(1)
