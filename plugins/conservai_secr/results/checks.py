"""Whether the mask was wide and fine enough, and whether the model could have given the data."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import expit

from conservai_geo import InputError, progress_bar
from conservai_secr.data.captures import Captures
from conservai_secr.data.mask import Mask, lattice, resampled
from conservai_secr.model.encounters import Array, Population, arrays_of, survey
from conservai_secr.model.inference import Peak, find_peak
from conservai_secr.model.kernel import Floats
from conservai_secr.model.likelihood import Likelihood, Prior
from conservai_secr.model.simulation import REACH

_TOLERATED_CHANGE = 0.01
_TOLERATED_AT_EDGE = 0.01
# Five statistics are tested at once.
_UNUSUAL = 0.005


def check_mask(model: Likelihood, prior: Prior | None, peak: Peak) -> dict[str, float]:
    """Refit on a finer and on a wider mask, and return the relative changes in the estimates.

    A table of cells cannot be widened. For it, ``edge_detection`` is the chance of detecting an
    animal that lives at the cell farthest from the detectors.
    """
    mask, detectors = model.mask, model.captures.xy
    sigma = model.widest_sigma(peak.link)
    gaps = KDTree(detectors).query(mask.xy)[0]
    quarters = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]) * mask.spacing / 4
    finer = resampled(mask, (mask.xy[:, None] + quarters).reshape(-1, 2), mask.cell_km2 / 4)
    figures = {"finer_change": _change(model, prior, peak, finer, len(finer.xy))}
    if mask.buffer is None:
        seen = model.centres(peak.link)[0]
        return figures | {"edge_detection": float(seen[:, gaps.argmax()].max())}
    wide = min(max(1.5 * mask.buffer, REACH * sigma), 4 * mask.buffer)
    added = lattice(detectors, wide, mask.spacing, mask.xy[0] - mask.spacing / 2)
    added = added[KDTree(detectors).query(added)[0] > mask.buffer]
    added = added[mask.habitat(added)] if mask.habitat else added
    wider = resampled(mask, np.vstack([mask.xy, added]), mask.cell_km2)
    return figures | {"wider_change": _change(model, prior, peak, wider, len(mask.xy))}


def _change(model: Likelihood, prior: Prior | None, peak: Peak, mask: Mask, cells: int) -> float:
    """Return the larger change of density and σ on a mask whose first `cells` are ours."""
    other = model.on(mask, model.detection.formula)
    try:
        link = find_peak(other, prior, peak).link
    except InputError:
        return 1.0
    # Over the same ground: with covariates, a wider mask has another mean density by right.
    density = other.density(link)[:, :cells].mean() / model.density(peak.link).mean()
    sigma = other.widest_sigma(link) / model.widest_sigma(peak.link)
    return max(float(density) - 1, float(sigma) - 1, key=abs)


def mask_problems(figures: dict[str, float], mask: Mask, sigma: float) -> list[str]:
    problems = []
    if abs(change := figures["finer_change"]) > _TOLERATED_CHANGE:
        problems.append(
            f"The mask is too coarse: halving its spacing of {_rounded(mask.spacing)} m moves an "
            f"estimate by {change:+.1%}. Use a spacing of "
            f"{_rounded(min(sigma, mask.spacing) / 2)} m or less."
        )
    if abs(change := figures.get("wider_change", 0)) > _TOLERATED_CHANGE:
        wide = _rounded(max(5 * sigma, 1.5 * (mask.buffer or 0)))
        problems.append(
            f"The buffer of {mask.buffer:.0f} m is too small: a wider one moves an estimate by "
            f"{change:+.1%}. Use a buffer of {wide} m or more."
        )
    if (seen := figures.get("edge_detection", 0)) > _TOLERATED_AT_EDGE:
        problems.append(
            f"The mask may be too small: an animal at its farthest cell has a {seen:.0%} chance of "
            f"being detected. Unless habitat ends there, extend it to {_rounded(5 * sigma)} m "
            "from the detectors."
        )
    return problems


def _rounded(metres: float) -> str:
    return np.format_float_positional(metres, 2, fractional=False, trim="-")


def statistics(captures: Captures) -> dict[str, float]:
    """Summarise captures in ways that show different faults of the model."""
    times = np.bincount(captures.animal, minlength=1)
    effort = captures.effort.sum(axis=1)
    by_detector = np.bincount(captures.trap, minlength=len(effort))
    even = effort * len(captures.trap) / effort.sum()
    return {
        "animals": len(captures.animals),
        "share_seen_once": float((times == 1).mean()),
        "most_detections": int(times.max()),
        "movement_m": captures.rough_sigma(),
        "detector_unevenness": float(((by_detector**0.5 - even**0.5) ** 2).sum()),
    }


_MEANINGS = {
    "animals": "the number of animals",
    "share_seen_once": "the share of animals seen once (animals may differ in detectability)",
    "most_detections": "the most detections of one animal (animals may differ in detectability)",
    "movement_m": "the spread of each animal's detections (look for a misidentified animal)",
    "detector_unevenness": "how unevenly detections fall among detectors (density or the "
    "detectors may vary)",
}


def replicate(model: Likelihood, links: Floats, seed: int) -> pd.DataFrame:
    """Simulate the survey again for each row of `links`, and return the `statistics` of each."""
    rng, mask, design = np.random.default_rng(seed), model.mask, model.captures
    gaps, arrays = KDTree(design.xy).query(mask.xy)[0], arrays_of(design)
    # A wild draw, of a fit with few data, must not fill the memory with encounters or animals.
    most = 100 * len(design.animal) + 1000
    rows = []
    with progress_bar("Checking the fit against replicate surveys", len(links)) as advance:
        for link in links:
            near = gaps < 5 * model.widest_sigma(link)
            cells = mask.xy[near]
            expected = model.density(link)[:, None, near] * model.shares(link)[:, None]
            expected *= mask.cell_km2
            expected *= min(1, 2e7 / max(expected.sum() * len(design.xy), 1))
            populations = [
                _population(model, link, arrays[session], sex, np.repeat(cells, counts, axis=0))
                for session, by_sex in enumerate(rng.poisson(expected))
                for sex, counts in enumerate(by_sex)
            ]
            rows.append(statistics(survey(design, populations, model.detectfn, rng, most)))
            advance(1)
    return pd.DataFrame(rows)


def _population(
    model: Likelihood, link: Floats, array: Array, sex: int, centres: Floats
) -> Population:
    detection, coefficients = model.detection, link[model.coefficients]
    linked, log_sigma = detection.of_group[sex, array.session] @ coefficients
    inverse = expit if model.detectfn == "hn" else np.exp
    effects, count = coefficients[2 : 2 + detection.varying], detection.covariates.shape[2]
    if detection.varying:
        covariates = detection.covariates[np.ix_(array.detectors, array.occasions)]
        linked = linked + covariates @ effects[:count] + np.r_[0, effects[count:]][:, None, None]
    return Population(array, centres, inverse(linked), np.exp(log_sigma), detection.behaviour)


def compare(captures: Captures, replicates: pd.DataFrame) -> pd.DataFrame:
    observed = pd.Series(statistics(captures))
    return pd.DataFrame(
        {
            "observed": observed,
            "lower": replicates.quantile(0.025),
            "upper": replicates.quantile(0.975),
            "p": (replicates > observed).mean() + (replicates == observed).mean() / 2,
        }
    )


def predictive_problems(table: pd.DataFrame) -> list[str]:
    unusual = table[(table["p"] < _UNUSUAL) | (table["p"] > 1 - _UNUSUAL)]
    return [
        f"The model does not reproduce {_MEANINGS[str(name)]}: {row.observed:.3g} was observed, "
        f"against {row.lower:.3g} to {row.upper:.3g} in replicates. The intervals may be too "
        "narrow."
        for name, row in unusual.iterrows()
    ]
