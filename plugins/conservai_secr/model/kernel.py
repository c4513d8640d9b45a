"""The two sums over the mask that the likelihood needs, with their derivatives.

Write p = a exp(-c d²) for the detection function, with intercept a and c = 1 / 2σ², and h for the
hazard: p itself, or -log(1 - p) for the half-normal. Given a centre, and but for a constant, a
history's log probability is

    Σ detections (log p + ψ + φ) - H,

where H is the hazard summed over all effort, ψ = log(h / p), and φ(x) = log((eˣ - 1) / x) is taken
at the detector's hazard on that occasion (proximity), at all traps' (multi-catch), or not at all
(count). The sum of log p needs only the centroid of the detections. ψ and φ are small and smooth,
so they come from series, which vectorise, and from the exact forms only near a detector.

Cells are stored in compact tiles of `TILE`. A detector or an animal is skipped in a tile where its
share is below exp(-`_NEGLIGIBLE`). An array with an axis of 3 holds a value, its derivative as
each detector's log a moves by its own `direction`, and its derivative by log σ.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from conservai_secr.model.series import SMALL_P, compiled, fast_exp, inlined, minus_log_of_rest

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

TILE = 64
_NEGLIGIBLE = 14.5
# Below this, the series of φ is right to 1e-9.
_SMALL_HAZARD = 0.5


class Layout(NamedTuple):
    """A study, arranged for `integrate`.

    An *exposure* is a row of effort by detector. A *term* is a ψ + φ that animals may share: first
    those of single detectors, in the detectors' order, then those of whole occasions.
    """

    x: Floats  # (tile, cell)
    y: Floats
    covariates: Floats  # (tile, covariate, cell)
    detectors: Floats  # (detector, 2)
    detector_gap: Floats  # (tile, detector): the least squared distance
    exposures: Floats  # (exposure, detector)
    session_exposure: Integers
    session_scale: Floats
    first_term: Integers  # (detector + 1)
    term_exposure: Integers
    term_scale: Floats
    centroids: Floats  # (animal, 2)
    detections: Floats
    animal_exposure: Integers
    animal_scale: Floats
    animal_gap: Floats  # (tile, animal): the least squared distance, less that of its home cell
    home_distance: Floats  # (animal, detector): squared, from the cell nearest its centroid
    first_use: Integers  # (animal + 1), into the next two
    used_term: Integers
    used_times: Floats


@inlined
def _hazard(
    x: Floats, y: Floats, at: Floats, a: float, c: float, half_normal: bool, near: bool, out: Floats
) -> None:
    """Fill `out` with one detector's hazard (3 rows), p, and the derivative of log p by log σ."""
    east, north = at[0], at[1]
    for m in range(TILE):
        reach = c * ((x[m] - east) ** 2 + (y[m] - north) ** 2)
        out[3, m] = a * fast_exp(-reach)
        out[4, m] = 2 * reach
    if half_normal:
        for m in range(TILE):
            p = out[3, m]
            out[0, m] = minus_log_of_rest(p)
            out[1, m] = p / (1 - p)
            out[2, m] = out[1, m] * out[4, m]
        if near:
            for m in range(TILE):
                if out[3, m] > SMALL_P:
                    out[0, m] = -math.log(1 - out[3, m])
    else:
        for m in range(TILE):
            out[0, m] = out[1, m] = out[3, m]
            out[2, m] = out[3, m] * out[4, m]


@inlined
def _set_psi(hazard: Floats, near: bool, term: Floats) -> None:
    for m in range(TILE):
        p = hazard[3, m]
        tail = 251 / 2880 + p * (19 / 288 + p * (19087 / 362880))
        term[0, m] = p * (1 / 2 + p * (5 / 24 + p * (1 / 8 + p * tail)))
        term[1, m] = hazard[1, m] / hazard[0, m] - 1
        term[2, m] = term[1, m] * hazard[4, m]
    if near:
        for m in range(TILE):
            if hazard[3, m] > SMALL_P:
                term[0, m] = math.log(hazard[0, m] / hazard[3, m])


@inlined
def _turn(direction: float, values: Floats) -> None:
    for m in range(TILE):
        values[1, m] *= direction


@inlined
def _add_phi(hazard: Floats, scale: float, term: Floats) -> None:
    large = 0
    for m in range(TILE):
        x = scale * hazard[0, m]
        small = x <= _SMALL_HAZARD
        large += not small
        xx = x * x
        value = x / 2 + xx * (1 / 24 - xx * (1 / 2880 - xx * (1 / 181440)))
        slope = 1 / 2 + x * (1 / 12 - xx * (1 / 720 - xx * (1 / 30240)))
        term[0, m] += value if small else 0.0
        term[1, m] += (scale * slope if small else 0.0) * hazard[1, m]
        term[2, m] += (scale * slope if small else 0.0) * hazard[2, m]
    if large:
        for m in range(TILE):
            x = scale * hazard[0, m]
            if x > _SMALL_HAZARD:
                caught = 1 - fast_exp(-x)
                slope = scale * (1 / caught - 1 / x)
                term[0, m] += x + math.log(caught / x)
                term[1, m] += slope * hazard[1, m]
                term[2, m] += slope * hazard[2, m]


@inlined
def _add_scaled(source: Floats, scale: float, target: Floats) -> None:
    for m in range(TILE):
        target[0, m] += scale * source[0, m]
        target[1, m] += scale * source[1, m]
        target[2, m] += scale * source[2, m]


@inlined
def _animal_reach(study: Layout, a: Floats, c: float, half_normal: bool, spread: float) -> Floats:
    """Bound the `animal_gap` beyond which a tile is negligible beside the animal's home cell."""
    most_ratio = max(-math.log1p(-a.max()) / a.max(), 1.0) if half_normal else 1.0
    reach = np.empty(len(study.detections))
    for i in range(len(reach)):
        effort, distance = study.exposures[study.animal_exposure[i]], study.home_distance[i]
        at_home = 0.0
        for k in range(len(effort)):
            at_home += effort[k] * a[k] * fast_exp(-c * distance[k])
        slack = spread + at_home * most_ratio * study.animal_scale[i]
        reach[i] = ((_NEGLIGIBLE + slack) / study.detections[i] + math.log(most_ratio)) / c
    return reach


@inlined
def _fill_tile(
    study: Layout,
    tile: int,
    a: Floats,
    direction: Floats,
    c: float,
    half_normal: bool,
    hazard: Floats,
    totals: Floats,
    terms: Floats,
    active: NDArray[np.bool_],
) -> None:
    """Compute a tile's summed hazard for each exposure, and the terms that are not negligible."""
    totals[:] = 0.0
    active[:] = False
    x, y = study.x[tile], study.y[tile]
    for k in range(len(study.detectors)):
        gap = c * study.detector_gap[tile, k]
        if gap > _NEGLIGIBLE:
            continue
        near = a[k] * fast_exp(-gap) > SMALL_P
        _hazard(x, y, study.detectors[k], a[k], c, half_normal, near, hazard)
        own = range(study.first_term[k], study.first_term[k + 1])
        for j in own:
            active[j] = True
            if half_normal:
                _set_psi(hazard, near, terms[j])
                _turn(direction[k], terms[j])
            else:
                terms[j] = 0.0
        _turn(direction[k], hazard)
        for row in range(len(totals)):
            if study.exposures[row, k] > 0:
                _add_scaled(hazard, study.exposures[row, k], totals[row])
        for j in own:
            if study.term_scale[j] > 0:
                _add_phi(hazard, study.term_scale[j], terms[j])
    for j in range(study.first_term[-1], len(terms)):
        active[j] = True
        terms[j] = 0.0
        _add_phi(totals[study.term_exposure[j]], study.term_scale[j], terms[j])


@inlined
def _add_moments(weights: Floats, covariates: Floats, sums: Floats) -> None:
    for b in range(len(covariates)):
        moment = 0.0
        for m in range(TILE):
            moment += weights[m] * covariates[b, m]
        sums[3 + b] += moment


@inlined
def _add_area(total: Floats, scale: float, habitat: Floats, seen: Floats, sums: Floats) -> None:
    """Add a tile to a session's effective area, and leave each cell's part of it in `seen`."""
    value = by_a = by_sigma = 0.0
    for m in range(TILE):
        h = scale * total[0, m]
        missed = fast_exp(-h)
        weight = fast_exp(habitat[m])
        seen[m] = weight * (1 - missed if h > 1e-5 else h * (1 - h / 2))
        value += seen[m]
        by_a += weight * missed * total[1, m]
        by_sigma += weight * missed * total[2, m]
    sums[0] += value
    sums[1] += scale * by_a
    sums[2] += scale * by_sigma


@inlined
def _add_animal(history: Floats, peak: float, sums: Floats) -> float:
    """Add a tile to sums kept relative to exp(peak). Leave weights in `history[0]`."""
    higher = 0
    for m in range(TILE):
        higher += history[0, m] > peak + 30
    if higher:
        top = history[0].max()
        sums *= fast_exp(peak - top)
        peak = top
    value = by_a = by_sigma = 0.0
    for m in range(TILE):
        weight = fast_exp(history[0, m] - peak)
        history[0, m] = weight
        value += weight
        by_a += weight * history[1, m]
        by_sigma += weight * history[2, m]
    sums[0] += value
    sums[1] += by_a
    sums[2] += by_sigma
    return peak


@compiled
def integrate(
    study: Layout,
    a: Floats,
    direction: Floats,
    c: float,
    half_normal: bool,
    habitat: Floats,
    spread: float,
    cells: Floats,
) -> Floats:
    """Sum over the mask, whose cells have log weights `habitat`, at most `spread` apart.

    Each session has a row: its effective area in cells, then the two derivatives, and those by each
    covariate's effect. So has each animal, for its log probability without the part of log p that
    no centre changes. If `cells` has rows, they receive the same values by cell.
    """
    sessions, animals = len(study.session_scale), len(study.detections)
    result = np.zeros((sessions + animals, 3 + study.covariates.shape[1]))
    sums, peaks = result[sessions:], np.full(animals, -1e300)
    reach = _animal_reach(study, a, c, half_normal, spread)
    hazard, history, seen = np.empty((5, TILE)), np.empty((3, TILE)), np.empty(TILE)
    totals = np.empty((len(study.exposures), 3, TILE))
    terms = np.empty((len(study.term_scale), 3, TILE))
    active = np.empty(len(terms), np.bool_)
    for tile in range(len(study.x)):
        _fill_tile(study, tile, a, direction, c, half_normal, hazard, totals, terms, active)
        x, y, weights = study.x[tile], study.y[tile], habitat[tile]
        for s in range(sessions):
            total = totals[study.session_exposure[s]]
            _add_area(total, study.session_scale[s], weights, seen, result[s])
            _add_moments(seen, study.covariates[tile], result[s])
            if len(cells):
                for m in range(TILE):
                    cells[s, tile, m] = seen[m]
        for i in range(animals):
            if study.animal_gap[tile, i] > reach[i]:
                continue
            east, north, pull = study.centroids[i, 0], study.centroids[i, 1], study.detections[i]
            total, scale = totals[study.animal_exposure[i]], study.animal_scale[i]
            for m in range(TILE):
                distance = c * pull * ((x[m] - east) ** 2 + (y[m] - north) ** 2)
                history[0, m] = weights[m] - distance - scale * total[0, m]
                history[1, m] = -scale * total[1, m]
                history[2, m] = 2 * distance - scale * total[2, m]
            for use in range(study.first_use[i], study.first_use[i + 1]):
                if active[study.used_term[use]]:
                    _add_scaled(terms[study.used_term[use]], study.used_times[use], history)
            if len(cells):
                for m in range(TILE):
                    cells[sessions + i, tile, m] = history[0, m]
            peaks[i] = _add_animal(history, peaks[i], sums[i])
            _add_moments(history[0], study.covariates[tile], sums[i])
    for i in range(animals):
        for b in range(1, result.shape[1]):
            sums[i, b] /= sums[i, 0]
        sums[i, 0] = peaks[i] + math.log(sums[i, 0])
    return result
