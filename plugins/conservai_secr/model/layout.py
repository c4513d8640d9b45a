"""Arranging captures and a mask for the kernel."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from conservai_secr.data.captures import Captures, animal_effort, session_effort
from conservai_secr.model.kernel import TILE, Floats, Integers, Layout


def tile_cells(xy: Floats) -> Integers:
    """Return cell numbers as (tile, cell). The last tile is filled up with its own last cell."""

    def split(cells: Integers) -> list[Integers]:
        if len(cells) <= TILE:
            return [np.pad(cells, (0, TILE - len(cells)), mode="edge")]
        longer = np.ptp(xy[cells], axis=0).argmax()
        cells = cells[np.argsort(xy[cells, longer], kind="stable")]
        half = -(-len(cells) // TILE) // 2 * TILE
        return split(cells[:half]) + split(cells[half:])

    return np.array(split(np.arange(len(xy))))


def arrange(captures: Captures, xy: Floats, covariates: Floats, tiles: Integers) -> Layout:
    """Build the kernel's arrays. `covariates` is (cell, covariate)."""
    sessions, animals = len(captures.sessions), len(captures.animals)
    efforts = [session_effort(captures), animal_effort(captures)]
    if captures.detector == "multi":
        efforts.append(captures.effort.T[captures.occasion])
    exposures, exposure, scale = _distinct_rows(np.vstack(efforts))
    own = slice(sessions, sessions + animals)
    terms, owners, uses = _terms(captures, exposure[own.stop :], scale[own.stop :])
    pairs, times = np.unique(np.c_[owners, uses], axis=0, return_counts=True)
    centroids = captures.centroids()
    home_gap, home = KDTree(xy).query(centroids)
    arrays = Layout(
        x=xy[tiles, 0],
        y=xy[tiles, 1],
        covariates=covariates[tiles].transpose(0, 2, 1),
        detectors=captures.xy,
        detector_gap=_least_gaps(xy[tiles], captures.xy),
        exposures=exposures,
        session_exposure=exposure[:sessions],
        session_scale=scale[:sessions],
        first_term=np.searchsorted(terms[:, 0], np.arange(len(captures.xy) + 1)),
        term_exposure=terms[:, 1].astype(np.int64),
        term_scale=terms[:, 2],
        centroids=centroids,
        detections=np.bincount(captures.animal).astype(float),
        animal_exposure=exposure[own],
        animal_scale=scale[own],
        animal_gap=_least_gaps(xy[tiles], centroids) - home_gap**2,
        home_distance=cdist(xy[home], captures.xy, "sqeuclidean"),
        first_use=np.searchsorted(pairs[:, 0], np.arange(animals + 1)),
        used_term=pairs[:, 1],
        used_times=times.astype(float),
    )
    # One memory order means one compiled version.
    return Layout._make(np.array(array, order="C") for array in arrays)


def _distinct_rows(efforts: Floats) -> tuple[Floats, Integers, Floats]:
    """Write each row as a multiple of one of a few, whose hazards are then summed only once."""
    scale = efforts.max(axis=1)
    shapes = (efforts / np.where(scale > 0, scale, 1)[:, None]).round(12)
    distinct, which = np.unique(shapes, axis=0, return_inverse=True)
    return distinct, which.ravel(), scale


def _terms(
    captures: Captures, occasion_exposure: Integers, occasion_scale: Floats
) -> tuple[Floats, Integers, Integers]:
    """Return distinct terms as (detector, exposure, scale), and each use's animal and term."""
    none = np.zeros(len(captures.trap))
    effort = captures.effort[captures.trap, captures.occasion]
    rows = np.c_[captures.trap, none, effort if captures.detector == "proximity" else none]
    owners = captures.animal
    if captures.detector == "multi":
        rows = np.vstack([rows, np.c_[none + len(captures.xy), occasion_exposure, occasion_scale]])
        owners = np.tile(owners, 2)
    terms, uses = np.unique(rows, axis=0, return_inverse=True)
    return terms, owners, uses.ravel()


def _least_gaps(tiled: Floats, points: Floats) -> Floats:
    return np.array([cdist(cells, points, "sqeuclidean").min(axis=0) for cells in tiled])
