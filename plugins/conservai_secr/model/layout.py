"""Arranging captures and a mask for the kernel."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from conservai_secr.data.captures import Captures
from conservai_secr.model.exposure import Exposure
from conservai_secr.model.kernel import TILE, Floats, Integers, Layout


class Tiles(NamedTuple):
    """A mask's cells as (tile, cell), with their positions and covariates on a last axis."""

    cells: Integers
    xy: Floats
    covariates: Floats


def tile_cells(xy: Floats, covariates: Floats) -> Tiles:
    """Split cells into compact tiles. The last is filled up with its own last cell."""

    def split(cells: Integers) -> list[Integers]:
        if len(cells) <= TILE:
            return [np.pad(cells, (0, TILE - len(cells)), mode="edge")]
        longer = np.ptp(xy[cells], axis=0).argmax()
        cells = cells[np.argsort(xy[cells, longer], kind="stable")]
        half = -(-len(cells) // TILE) // 2 * TILE
        return split(cells[:half]) + split(cells[half:])

    cells = np.array(split(np.arange(len(xy))))
    return Tiles(cells, xy[cells], covariates[cells])


def arrange(captures: Captures, met: Exposure, animals: Integers, tiles: Tiles) -> Layout:
    """Build the kernel's arrays for some animals, from the effort that they `met`."""
    efforts = np.vstack([met.of_sessions, met.of_animals, met.of_occasions])
    exposures, exposure, scale = _distinct_rows(efforts)
    sessions = len(met.of_sessions)
    own = slice(sessions, sessions + len(animals))
    terms, owners, uses = _terms(captures.detector, met, exposure[own.stop :], scale[own.stop :])
    pairs, times = np.unique(np.c_[owners, uses], axis=0, return_counts=True)
    centroids, xy = captures.centroids()[animals], tiles.xy.reshape(-1, 2)
    home_gap, home = KDTree(xy).query(centroids)
    arrays = Layout(
        x=tiles.xy[..., 0],
        y=tiles.xy[..., 1],
        covariates=tiles.covariates.transpose(0, 2, 1),
        detectors=met.xy,
        detector_gap=_least_gaps(tiles.xy, met.xy),
        exposures=exposures,
        session_exposure=exposure[:sessions],
        session_scale=scale[:sessions],
        first_term=np.searchsorted(terms[:, 0], np.arange(len(met.xy) + 1)),
        term_exposure=terms[:, 1].astype(np.int64),
        term_scale=terms[:, 2],
        centroids=centroids,
        detections=np.bincount(met.animal).astype(float),
        animal_exposure=exposure[own],
        animal_scale=scale[own],
        animal_gap=_least_gaps(tiles.xy, centroids) - home_gap**2,
        home_distance=cdist(xy[home], met.xy, "sqeuclidean"),
        first_use=np.searchsorted(pairs[:, 0], np.arange(len(animals) + 1)),
        used_term=pairs[:, 1],
        used_times=times.astype(float),
    )
    # One memory order means one compiled version.
    return Layout._make(np.array(array, order="C") for array in arrays)


def _distinct_rows(efforts: Floats) -> tuple[Floats, Integers, Floats]:
    """Write each row as a multiple of one of a few, whose hazards are then summed only once."""
    scale = efforts.max(axis=1)
    shapes = (efforts / np.where(scale > 0, scale, 1)[:, None]).round(12)
    # Sorting rows this wide, as np.unique does, would take longer than the fit.
    which = pd.factorize(np.array([row.tobytes() for row in shapes], object))[0]
    return shapes[np.unique(which, return_index=True)[1]], which, scale


def _terms(
    detector: str, met: Exposure, occasion_exposure: Integers, occasion_scale: Floats
) -> tuple[Floats, Integers, Integers]:
    """Return distinct terms as (detector, exposure, scale), and each use's animal and term."""
    none = np.zeros(len(met.state))
    rows = np.c_[met.state, none, met.effort if detector == "proximity" else none]
    owners = met.animal
    if detector == "multi":
        rows = np.vstack([rows, np.c_[none + len(met.xy), occasion_exposure, occasion_scale]])
        owners = np.tile(owners, 2)
    terms, uses = np.unique(rows, axis=0, return_inverse=True)
    return terms, owners, uses.ravel()


def _least_gaps(tiled: Floats, points: Floats) -> Floats:
    return np.array([cdist(cells, points, "sqeuclidean").min(axis=0) for cells in tiled])
