"""A fitted Gaussian process as lazy layers: its mean, its spread and where it extrapolates.

Whatever depends on position alone is smooth, so it is computed on a lattice. With k the
covariance between a place and the stations, those fields are the kriged residual, kᵀK⁻¹k, the
distance to the nearest station, and XᵀK⁻¹k for each regressor. Features enter cell by cell.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.kriging import Floats, Kriging, matern
from conservai_geo.biodiversity.lattice import Lattice
from conservai_geo.species.validation import tested_distance

_NODES_PER_LENGTH = 8
# At this many length scales the correlation is 3e-6, and a station is left out of a tile.
_CUTOFF = 9
_TILE = 32
# Stations' features are often tied, which would make the smallest gap between them look new.
_LEAST_FEATURE_DISTANCE = 0.1
_LOOKUP_STEPS = {1: 1024, 2: 256, 3: 64}


@dataclass(frozen=True)
class Applicability:
    """Where B's validation applies: near stations on the ground, and in the mean's features.

    `familiar` tabulates the second test over the features' unit cube.
    """

    reach: float
    familiar: NDArray[np.bool_]

    @classmethod
    def of(cls, kriging: Kriging, blocks: NDArray[np.intp] | None) -> Applicability:
        """Take both thresholds from the validation's blocks. Without any, nothing is covered."""
        if blocks is None:
            return cls(0.0, np.array(False))
        reach = tested_distance(kriging.observed.xy, blocks)
        columns = list(kriging.model.columns)
        if not columns:
            return cls(reach, np.array(True))
        importance = abs(kriging.coefficients[1:]) / abs(kriging.coefficients[1:]).max()
        features = kriging.design(kriging.observed.features)[:, 1:] + kriging.centre[columns]
        limit = max(tested_distance(features * importance, blocks), _LEAST_FEATURE_DISTANCE)
        axes = [np.linspace(0, weight, _LOOKUP_STEPS[len(columns)]) for weight in importance]
        cube = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        distance, _ = KDTree(features * importance).query(cube, distance_upper_bound=limit)
        return cls(reach, np.isfinite(distance))

    def covers(self, distance: NDArray[Any], features: Sequence[NDArray[Any]]) -> NDArray[np.bool_]:
        """Say which cells pass both tests. One with an unknown feature does not."""
        covered = distance <= self.reach
        index = []
        for feature, steps in zip(features, self.familiar.shape, strict=False):
            covered &= np.isfinite(feature)
            index.append(np.rint(np.nan_to_num(feature).clip(0, 1) * (steps - 1)).astype(np.int16))
        return covered & self.familiar[tuple(index)]


def kriged_layers(
    kriging: Kriging, applicability: Applicability, ground: Ground, features: Sequence[da.Array]
) -> da.Array:
    """Return the mean, standard deviation and extrapolation flag, as a lazy (3, y, x) array."""
    used = [features[column] for column in kriging.model.columns]
    return ground.map_windows(_Mapper.predict, _Mapper(kriging, applicability, ground), used, 3)


def layers_with_trend(
    kriging: Kriging, applicability: Applicability, ground: Ground, trend: Sequence[da.Array]
) -> da.Array:
    """Like `kriged_layers` for residuals, given a trend's value, variance and extrapolation."""
    mapper = _Mapper(kriging, applicability, ground)
    return ground.map_windows(_Mapper.predict_with_trend, mapper, trend, 3)


class _Mapper:
    def __init__(self, kriging: Kriging, applicability: Applicability, ground: Ground) -> None:
        self.kriging, self.applicability, self.ground = kriging, applicability, ground
        finest = min(kriging.model.length, applicability.reach or np.inf)
        cell = max(ground.cell_width, ground.cell_height)
        self.step = int(np.clip(finest / _NODES_PER_LENGTH / cell, 1, 32))

    def predict(
        self, rows: range, columns: range, features: Sequence[NDArray[np.float32]]
    ) -> NDArray[np.float32]:
        return self._layers(*self._moments(rows, columns, features))

    def predict_with_trend(
        self, rows: range, columns: range, trend: Sequence[NDArray[np.float32]]
    ) -> NDArray[np.float32]:
        mean, variance, covered = self._moments(rows, columns, [])
        value, own_variance, novel = trend
        return self._layers(mean + value, variance + own_variance, covered & (novel < 0.5))

    def _layers(
        self, mean: NDArray[Any], variance: NDArray[Any], covered: NDArray[np.bool_]
    ) -> NDArray[np.float32]:
        mean = mean.clip(0, self.kriging.observed.ceiling)
        spread = np.sqrt(np.maximum(variance, self.kriging.model.nugget))
        return np.stack([mean, spread, ~covered], dtype=np.float32)

    def _moments(
        self, rows: range, columns: range, features: Sequence[NDArray[np.float32]]
    ) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.bool_]]:
        kriging, model = self.kriging, self.kriging.model
        lattice = Lattice(rows, columns, self.step)
        nodes = self._smooth_fields(self.ground.x(lattice.columns), self.ground.y(lattice.rows))
        mean, explained, distance, *seen = map(lattice.interpolate, nodes)

        mean += float(kriging.coefficients[0])
        variance = model.sill + model.nugget - explained
        unseen = [1 - seen[0]]
        for k, (column, feature) in enumerate(zip(model.columns, features, strict=True), start=1):
            slope, unknown = float(kriging.coefficients[k]), ~np.isfinite(feature)
            centred = np.where(unknown, 0, feature - float(kriging.centre[column]))
            mean += slope * centred
            variance[unknown] += slope**2 * np.nanvar(kriging.observed.features[:, column])
            unseen.append(centred - seen[k])
        for (i, j), covariance in np.ndenumerate(kriging.coefficient_covariance):
            if i <= j:
                variance += float(covariance * (1 if i == j else 2)) * unseen[i] * unseen[j]
        return mean, variance, self.applicability.covers(distance, features)

    def _smooth_fields(self, x: Floats, y: Floats) -> NDArray[np.float32]:
        fields = np.empty((4 + len(self.kriging.model.columns), len(y), len(x)), np.float32)
        stations = KDTree(self.kriging.observed.xy)
        for top in range(0, len(y), _TILE):
            for left in range(0, len(x), _TILE):
                tile = fields[:, top : top + _TILE, left : left + _TILE]
                nodes = np.stack(np.meshgrid(x[left : left + _TILE], y[top : top + _TILE]), axis=-1)
                tile[:] = self._at_nodes(nodes.reshape(-1, 2), stations).reshape(tile.shape)
        return fields

    def _at_nodes(self, nodes: Floats, stations: KDTree) -> Floats:
        kriging, model, xy = self.kriging, self.kriging.model, self.kriging.observed.xy
        gap = np.maximum(nodes[0] - xy, xy - nodes[-1]).clip(min=0)
        near = np.flatnonzero(np.hypot(*gap.T) < _CUTOFF * model.length)
        covariance = model.sill * matern(cdist(xy[near], nodes), model.length)
        explained = (kriging.precision[np.ix_(near, near)] @ covariance * covariance).sum(axis=0)
        return np.vstack(
            [
                kriging.dual[near] @ covariance,
                explained,
                stations.query(nodes)[0],
                kriging.weighted_design[near].T @ covariance,
            ]
        )
