"""Forests of scikit-learn's trees, whose leaves hold the means of any values at their sites."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sklearn
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from conservai_geo.species.validation import Floats

_FEATURE_SHARE = 0.6
_STEP = 2.0**-12


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees, and a row of `values` for each of their nodes, one tree after another."""

    trees: Sequence[DecisionTreeRegressor]
    values: NDArray[np.float32]

    @classmethod
    def grow(
        cls,
        features: Floats,
        targets: Floats,
        values: Floats,
        *,
        trees: int,
        leaf: int,
        seed: int,
        weights: Floats | None = None,
    ) -> Forest:
        """Grow extremely randomised trees that split on `targets`, and predict `values`."""
        rng, rows = np.random.RandomState(seed), np.asfortranarray(features, np.float32)
        weights = np.ones(len(rows)) if weights is None else weights
        # Sums of these are exact, so equally good splits tie in the same way on every processor.
        exact_targets, exact_weights = (np.round(x / _STEP) * _STEP for x in (targets, weights))
        # scikit-learn's own forest spends longer on checks than on trees as small as these.
        with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
            grown = [
                ExtraTreeRegressor(
                    min_samples_leaf=leaf, max_features=_FEATURE_SHARE, random_state=rng
                ).fit(rows, exact_targets, exact_weights, check_input=False)
                for _ in range(trees)
            ]
        sites = _leaves(grown, rows).T
        means = sites @ (weights[:, None] * values).astype(np.float32)
        means /= np.maximum(sites @ weights, 1e-30)[:, None]
        return cls(grown, means)

    @classmethod
    def of(cls, trees: Sequence[DecisionTreeRegressor]) -> Forest:
        """Gather trees that each predict their own target."""
        return cls(trees, np.vstack([tree.tree_.value[:, 0] for tree in trees], dtype=np.float32))

    def predict(self, features: Floats) -> Floats:
        """Return the mean over the trees, as (place, value)."""
        return (_leaves(self.trees, features) @ self.values).astype(float) / len(self.trees)


def _leaves(trees: Sequence[DecisionTreeRegressor], features: ArrayLike) -> csr_array:
    """Return a (place, node) matrix, with a 1 for the leaf that a place reaches in each tree."""
    rows = np.ascontiguousarray(features, np.float32)
    starts = np.cumsum([0, *(tree.tree_.node_count for tree in trees)])
    nodes = np.empty((len(trees), len(rows)), np.int32)
    for number, tree in enumerate(trees):
        nodes[number] = tree.tree_.apply(rows) + starts[number]
    ends = np.arange(0, nodes.size + 1, len(trees), dtype=np.int32)
    ones = np.ones(nodes.size, np.float32)
    return csr_array((ones, nodes.T.ravel(), ends), shape=(len(rows), starts[-1]))
