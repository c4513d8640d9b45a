"""Species models from records without absences, which are compared with a background.

Each species gets the mean of a spline logistic regression, a random forest and extremely randomised
trees. Every tree sees as many background places as records.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import SplineTransformer
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from threadpoolctl import threadpool_limits

from conservai_geo.arguments import Seed, Values, checks_arguments
from conservai_geo.errors import InputError, some, suggest, warn
from conservai_geo.progress import progress_bar
from conservai_geo.species import validation
from conservai_geo.species.community import quadratic_forms
from conservai_geo.species.covariates import (
    as_covariates,
    as_positions,
    choose_species,
    match_rows,
    without_constants,
)
from conservai_geo.species.forest import Forest
from conservai_geo.species.model import SpeciesModel
from conservai_geo.species.skill import MIN_DETECTIONS, auc_skill, require_positions
from conservai_geo.species.validation import Floats, Labels

_TREES = 200
_KNOTS = 6
_MOST_BACKGROUND = 10_000
_MOST_RECORDS_A_TREE = 1000
# Leaves grow with the records, which bounds the size of a tree and the time to map it.
_RECORDS_A_LEAF_SITE = 200


@checks_arguments
def fit_records(
    names: Values,
    covariates: pd.DataFrame,
    background: pd.DataFrame | None = None,
    *,
    species: Sequence[Hashable] | None = None,
    xy: Values | None = None,
    background_xy: Values | None = None,
    seed: Seed = 0,
) -> RecordsModel:
    """Fit a distribution model to each species in a set of sightings.

    People record where they go. The records of a whole group, such as all birds, show where that
    is, so they are the default background, and usually a better one than random places.

    Parameters
    ----------
    names
        The species of each record.
    covariates
        A row for each record and a column for each covariate. Those of dtype ``category`` are
        classes.
    background
        The same covariates at places that stand for the whole area. By default, the distinct
        places of all the records. A sample of 10,000 is used if there are more.
    species
        The names to fit. By default, all. The others' records still serve as background.
    xy, background_xy
        The x and y of the records and of `background`. They serve only for cross-validation.
    seed
        Fixes the samples and the trees.

    Returns
    -------
    RecordsModel
        It predicts and maps relative suitability, which is no chance of presence.

    Raises
    ------
    InputError
        If the tables do not match, no covariate varies, or there is one species and no background.

    Warns
    -----
    DataWarning
        If rows lack a name or a covariate, and so are left out, or a species has under 10 records.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> names = ["ibex"] * 40 + ["otter"] * 40
    >>> height = np.concatenate([rng.normal(2200, 300, 40), rng.normal(500, 300, 40)])
    >>> model = fit_records(names, pd.DataFrame({"elevation": height}))
    >>> model.predict(pd.DataFrame({"elevation": [400, 2400]})).idxmax(axis=1).tolist()
    ['otter', 'ibex']
    """
    covariates = as_covariates(covariates)
    labels = match_rows(names, covariates.index, "The names").iloc[:, 0].to_numpy(object)
    records = _complete(covariates, xy, labels, "records")
    found = pd.Series(records.names).value_counts().sort_index(key=lambda index: index.map(str))
    chosen = list(found.index[choose_species(species, list(found.index))])
    if background is not None:
        available = _complete(
            _like(covariates, background), background_xy, None, "background places"
        )
    elif len(found) < 2:
        raise InputError(
            "The records are of one species, so they cannot be their own background. Add the "
            "records of its whole group, or give `background`."
        )
    else:
        available = _distinct_places(records)
    available = available[
        np.random.default_rng(seed).permutation(len(available))[:_MOST_BACKGROUND]
    ]
    if few := [str(name) for name in chosen if found.loc[name] < MIN_DETECTIONS]:
        warn(f"Under {MIN_DETECTIONS} records are too few to trust: {some(few, 5)}.")
    used = without_constants(_joined(records.covariates, available.covariates)).columns
    return RecordsModel(chosen, records, available, list(used), seed)


@dataclass(frozen=True, eq=False)
class Places:
    """Records or background places. The background's `names` are not read."""

    covariates: pd.DataFrame
    xy: Floats | None
    names: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: NDArray[Any]) -> Places:
        xy = None if self.xy is None else self.xy[rows]
        return Places(self.covariates.iloc[rows], xy, self.names[rows])


def _complete(table: pd.DataFrame, xy: Any, names: NDArray[Any] | None, what: str) -> Places:
    positions = None if xy is None else as_positions(xy, table.index, f"The xy of the {what}")
    names = np.full(len(table), "", object) if names is None else names
    usable = table.notna().all(axis=1).to_numpy() & pd.notna(names)
    if positions is not None:
        usable &= np.isfinite(positions).all(axis=1)
    lost = f"{(~usable).sum():,} of the {len(table):,} {what} have an empty cell"
    if not usable.any():
        raise InputError(f"There are no {what} to fit a species model to: {lost}.")
    if not usable.all():
        warn(f"{lost}, and are left out of the species model.")
    return Places(table.reset_index(drop=True), positions, names)[usable]


def _like(covariates: pd.DataFrame, background: Any) -> pd.DataFrame:
    """Return the background's columns of the same names, as classes where the records' are."""
    background = pd.DataFrame(background)
    for name in covariates:
        if name not in background:
            hint = suggest(str(name), map(str, background))
            raise InputError(f"The background lacks the covariate {name!r}. {hint}")
    classes = dict.fromkeys(covariates.select_dtypes("category"), "category")
    return as_covariates(background[list(covariates)].astype(classes), "The background")


def _joined(records: pd.DataFrame, background: pd.DataFrame) -> pd.DataFrame:
    """Stack two tables. A column holds classes if it does in either."""
    classes = [name for table in (records, background) for name in table.select_dtypes("category")]
    plain = (table.astype(dict.fromkeys(classes, object)) for table in (records, background))
    return pd.concat(plain, ignore_index=True).astype(dict.fromkeys(classes, "category"))


def _distinct_places(records: Places) -> Places:
    """Count a place once, however many species were recorded there.

    Places are known by their covariates. Where those are coarse, and one species has several
    records with the same values, there are that many places.
    """
    place = pd.util.hash_pandas_object(records.covariates, index=False).to_numpy()
    table = pd.DataFrame({"place": place, "name": records.names})
    table["copy"] = table.groupby(["place", "name"], sort=False).cumcount()
    return records[~table.duplicated(["place", "copy"]).to_numpy()]


@dataclass(frozen=True, eq=False)
class _Fit:
    """One species' regression, with the covariance of its coefficients, and its two forests."""

    coefficients: Floats
    covariance: Floats
    forests: list[Forest]


class RecordsModel(SpeciesModel):
    """The model that `fit_records` returns. It has all that a `SpeciesModel` has."""

    _quantity = "Relative suitability"

    def __init__(
        self,
        species: Sequence[Hashable],
        records: Places,
        background: Places,
        used: list[Hashable],
        seed: int,
    ) -> None:
        super().__init__(species, _joined(records.covariates, background.covariates)[used], None)
        self._records, self._background, self._seed = records, background, seed
        features = self._encoder.encode(self._sites)
        self._splines = None
        if continuous := len(self._encoder.continuous):
            self._splines = SplineTransformer(_KNOTS, 2).fit(features[:, :continuous])
        others = features[len(records) :]
        design, self._fits = self._design(others), []
        with (
            threadpool_limits(1, "blas"),
            sklearn.config_context(skip_parameter_validation=True, assume_finite=True),
            progress_bar("Fitting species to their records", len(species)) as advance,
        ):
            for name in species:
                own = features[: len(records)][records.names == name]
                regression = _regression(self._design(own), design)
                self._fits.append(_Fit(*regression, _forests(own, others, seed)))
                advance(1)

    def _design(self, features: Floats) -> Floats:
        continuous = features[:, : len(self._encoder.continuous)]
        curves = [] if self._splines is None else [self._splines.transform(continuous)]
        classes = features[:, continuous.shape[1] :]
        return np.hstack([np.ones((len(features), 1)), continuous / 2, classes, *curves])

    def _members(self, features: Floats, xy: Floats | None, species: Labels) -> Floats:
        fits = [self._fits[number] for number in species]
        regression = expit(self._design(features) @ np.array([fit.coefficients for fit in fits]).T)
        forests = [[forest.predict(features)[:, 0] for forest in fit.forests] for fit in fits]
        return np.concatenate([regression[None], np.transpose(forests, (1, 2, 0))])

    def _regression_sd(self, features: Floats, xy: Floats | None, species: Labels) -> Floats:
        design, fits = self._design(features), [self._fits[number] for number in species]
        middle = design @ np.array([fit.coefficients for fit in fits]).T
        spread = np.sqrt(quadratic_forms(design, np.array([fit.covariance for fit in fits])))
        return (expit(middle + spread) - expit(middle - spread)) / 2

    def cross_validate(self) -> pd.DataFrame:
        """Test how well each species' records rank above the background, in five spatial folds.

        Returns
        -------
        pandas.DataFrame
            A row for each species: ``detections`` (its records), ``auc`` within folds, its
            one-sided 95% lower bound ``auc_low``, ``chance``, and ``has_skill``. Skill needs 10
            records and a lower bound above chance. Against random places, a model can show skill
            by learning where people look.

        Raises
        ------
        InputError
            If the model was fitted without the positions of the records and the background.
        """
        records, background = self._records, self._background
        own = require_positions(records.xy)
        xy = np.vstack([own, require_positions(background.xy, "background_xy")])
        folds, blocks = validation.spatial_folds(xy), validation.independent_blocks(xy)
        predicted = np.zeros((len(self.species), len(xy)))
        for fold in np.unique(folds):
            held = folds == fold
            rest, others = records[~held[: len(own)]], background[~held[len(own) :]]
            # A species whose records all lie in this fold ties everywhere in it.
            known = pd.Index(self.species).isin(rest.names)
            if known.any() and len(others):
                names = list(pd.Index(self.species)[known])
                model = RecordsModel(names, rest, others, self.covariates, self._seed)
                values = model._predictions(np.arange(len(names)), self._sites[held], None)
                predicted[np.ix_(known, held)] = values
        is_record, rows = np.arange(len(xy)) < len(own), []
        for name, values in zip(self.species, predicted, strict=True):
            kept = np.concatenate([records.names == name, np.ones(len(background), bool)])
            rows.append(auc_skill(is_record[kept], values[kept], folds[kept], blocks[kept]))
        return pd.DataFrame(rows, pd.Index(self.species, name="species"))


def _regression(records: Floats, background: Floats) -> tuple[Floats, Floats]:
    """Fit a logistic ridge in which the background weighs as much in all as the records."""
    design = np.vstack([records, background])
    is_record = np.arange(len(design)) < len(records)
    weights = np.where(is_record, 1, len(records) / len(background))
    fit = LogisticRegression(solver="newton-cholesky").fit(design[:, 1:], is_record, weights)
    coefficients = np.concatenate([fit.intercept_, fit.coef_[0]])
    predicted = expit(design @ coefficients)
    information = design.T * (weights * predicted * (1 - predicted)) @ design
    penalty = np.diag(np.arange(design.shape[1]) > 0)
    return coefficients, np.linalg.inv(information + penalty)


def _forests(records: Floats, background: Floats, seed: int) -> list[Forest]:
    rng = np.random.RandomState(seed)
    size = min(len(records), _MOST_RECORDS_A_TREE)
    is_record = np.repeat([1.0, 0.0], size)
    leaf = max(1, size // _RECORDS_A_LEAF_SITE)

    def grow(kind: type[DecisionTreeRegressor]) -> DecisionTreeRegressor:
        drawn = [part[rng.randint(len(part), size=size)] for part in (records, background)]
        tree = kind(max_features="sqrt", min_samples_leaf=leaf, random_state=rng)
        return tree.fit(np.vstack(drawn, dtype=np.float32), is_record, check_input=False)

    kinds = DecisionTreeRegressor, ExtraTreeRegressor
    return [Forest.of([grow(kind) for _ in range(_TREES)]) for kind in kinds]
