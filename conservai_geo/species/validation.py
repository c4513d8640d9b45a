"""Spatial cross-validation: blocks and folds of sites, AUC within folds, and its standard error.

Each fold is predicted by a model of its own, with its own intercept. A fold with many detections
leaves few to train on, so its predictions are low. Ranking sites of different folds against each
other therefore gives a model with no information an AUC well under 0.5, which anything can beat.
Only pairs of sites in the same fold are counted here.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial import KDTree

Floats = NDArray[np.float64]
Labels = NDArray[np.intp]

BLOCKS = 10
FOLDS = 5
_MOST_CLUSTERED = 3000


def spatial_blocks(xy: Floats, count: int) -> Labels:
    """Number `count` compact groups of points, or each place if there are fewer."""
    places, place_of = np.unique(xy, axis=0, return_inverse=True)
    if len(places) <= count:
        return place_of.ravel()
    # Clustering takes memory by the square of the points, so very many join their nearest of a few.
    seeds = places[np.sort(np.random.default_rng(0).permutation(len(places))[:_MOST_CLUSTERED])]
    tree = linkage(seeds, "ward")
    # Cameras on a regular grid tie many merges, and a cut by height would give too few groups.
    tree[:, 2] = np.arange(len(tree))
    labels = fcluster(tree, count, "maxclust") - 1
    return labels[KDTree(seeds).query(xy)[1]].astype(np.intp)


def spatial_folds(xy: Floats) -> Labels:
    """Share compact blocks of sites among folds of about one size."""
    blocks = spatial_blocks(xy, BLOCKS)
    sizes, filled = np.bincount(blocks), np.zeros(FOLDS)
    fold_of = np.empty(len(sizes), np.intp)
    for block in np.argsort(-sizes, kind="stable"):
        fold_of[block] = filled.argmin()
        filled[fold_of[block]] += sizes[block]
    return fold_of[blocks]


def independent_blocks(xy: Floats) -> Labels:
    """Group sites into the units of a test or a bootstrap, which grow in size and in number."""
    return spatial_blocks(xy, max(BLOCKS, round(1.5 * len(xy) ** 0.5)))


def auc_within_folds(
    seen: NDArray[np.bool_], scores: Floats, folds: Labels
) -> tuple[float, Floats]:
    """Return the share of a fold's pairs of sites, one seen and one not, that rank correctly.

    Also return how far each site moves that share (DeLong et al. 1988). Ties count as half. With
    no such pair in any fold, the AUC is 0.5.

    >>> seen, scores = np.array([True, False, True, False]), np.array([0.2, 0.1, 0.9, 0.8])
    >>> auc_within_folds(seen, scores, np.array([0, 0, 1, 1]))[0]
    1.0
    """
    scores = np.round(scores, 9)
    correct, pairs, own_auc = np.zeros((3, len(seen)))
    for fold in np.unique(folds):
        found, missed = (folds == fold) & seen, (folds == fold) & ~seen
        if found.any() and missed.any():
            pairs[found], pairs[missed] = missed.sum(), found.sum()
            correct[found] = _count_below(scores[found], scores[missed])
            correct[missed] = _count_below(-scores[missed], -scores[found])
            own_auc[found | missed] = correct[found].sum() / pairs[found].sum()
    if not pairs.any():
        return 0.5, pairs
    auc = float(correct.sum() / pairs.sum())
    # A pair counts at both its sites. Centred halfway, a fold's departure is shared between them.
    return auc, (correct - pairs * (auc + own_auc) / 2) / pairs[seen].sum()


def _count_below(scores: Floats, others: Floats) -> Floats:
    ordered = np.sort(others)
    return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / 2


def margin_of_error(influence: Floats, blocks: Labels, level: float = 0.05) -> float:
    """Return what an estimate must exceed in a one-sided test, with blocks as its units.

    `influence` says how far each site moves the estimate.
    """
    departures = np.bincount(blocks, influence)
    count = len(np.unique(blocks))
    error = np.sqrt(departures @ departures * count / max(count - 1, 1))
    return float(stats.t.isf(level, max(count - 1, 1)) * error + 1e-9)


def tested_distance(points: Floats, blocks: Labels) -> float:
    """Return how far from its training points the block validation reached, outliers aside.

    This is the threshold of Meyer and Pebesma's (2021) area of applicability: the upper whisker
    of each point's distance to the nearest point in another block.
    """
    distances = np.empty(len(points))
    for block in np.unique(blocks):
        held = blocks == block
        distances[held] = KDTree(points[~held]).query(points[held])[0]
    lower, upper = np.percentile(distances, [25, 75])
    return float(distances[distances <= upper + 1.5 * (upper - lower)].max())
