"""Learning the weights of H, and finding out whether they predict anything."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox
from threadpoolctl import threadpool_limits

from conservai_geo.arguments import Seed, checks_arguments
from conservai_geo.biodiversity.combining import Source, estimate_biodiversity
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.held_out import HeldOutBiodiversity, counts_species
from conservai_geo.biodiversity.result import Biodiversity
from conservai_geo.errors import InputError, warn
from conservai_geo.habitat.learning import resampling, targets
from conservai_geo.habitat.learning.notes import describe
from conservai_geo.habitat.learning.result import LearnedWeights
from conservai_geo.habitat.learning.ridge import Detections, Floats, Response, Scores
from conservai_geo.progress import progress_bar
from conservai_geo.species.validation import FOLDS, Labels, independent_blocks, spatial_folds

MIN_PLACES = 10
MIN_EACH_OUTCOME = 3
_UNUSABLE = "lie outside the study area, lack a position or a value, or have no data in a term"
_B, _C = "biodiversity", "connectivity"


@checks_arguments
def learn_weights(
    target: pd.DataFrame | str,
    terms: xr.Dataset,
    biodiversity_sources: Sequence[Source],
    grid: GeoBox,
    *,
    buffer: float = 100.0,
    seed: Seed = 0,
    biodiversity: Biodiversity | None = None,
    period: str | None = None,
    biodiversity_range: tuple[float, float] | None = None,
) -> LearnedWeights:
    """Learn the weights of H by non-negative ridge regression, and validate them in space.

    Parameters
    ----------
    target
        Site scores, where higher is better: ``latitude``, ``longitude``, ``value``, and optionally
        ``coordinate_uncertainty`` in metres. Or the name of a species in a survey.
    terms
        One period's features, and ``connectivity`` if there is one, on the grid and scaled from 0
        to 1. B is not among them, since it is fitted again in every fold.
    biodiversity_sources
        That period's sources of B, with the focal species still in them. There may be none.
    grid
        The study grid.
    buffer
        Terms are averaged within this many metres of a site.
    seed
        Fixes the bootstrap.
    biodiversity, period
        The B that H will use, and which of its periods this is (by default its last). With a focal
        species, estimate it from `without_species`. By default B is estimated from the sources.
    biodiversity_range
        The values of B that score 0 and 1, if H does not use B's own scale.

    Returns
    -------
    LearnedWeights
        The weights, their intervals, and their skill in spatial cross-validation.

    Raises
    ------
    InputError
        If there are too few usable sites, the target does not vary, or B was made from the target.

    Warns
    -----
    DataWarning
        If sites are left out, the weights show no skill, or the target falls as a term rises.

    Examples
    --------
    >>> from conservai_geo.grid import as_layer
    >>> grid = GeoBox.from_bbox((15.0, 45.0, 15.1, 45.1), "EPSG:4326", shape=(10, 10))
    >>> forest, water = np.random.default_rng(0).random((2, 10, 10))
    >>> terms = xr.Dataset({"forest": as_layer(forest, grid), "water": as_layer(water, grid)})
    >>> sites = terms.to_dataframe().reset_index(names=["latitude", "longitude"])
    >>> sites["value"] = 3 * sites["forest"] + sites["water"]
    >>> learned = learn_weights(sites, terms, [], grid)
    >>> round(learned.weights["forest"], 2), learned.validation["has_skill"]
    (0.75, True)
    """
    if not 0 <= buffer < np.inf:
        raise InputError(f"The buffer around each site is {buffer}. Give metres, 0 or more.")
    if _B in terms:
        raise InputError("Leave biodiversity out of the terms: it is fitted again in every fold.")
    ground = Ground.of(grid)
    species, sites, xy, total = _placed_sites(target, biodiversity_sources, ground)

    features = [str(name) for name in terms if name != _C]
    names = [*features, _C] if _C in terms else [*features]
    radius = np.fmax(sites["coordinate_uncertainty"].to_numpy(float), buffer)
    sampled = ground.means([ground.blocked(terms[name]) for name in names], xy, radius)
    usable = np.asarray(np.isfinite(sampled).all(axis=1))
    held_out = None
    if biodiversity is None and biodiversity_sources:
        period = period or "the period"
        own = {period: list(biodiversity_sources)}
        own = targets.without_species(own, species) if species else own
        biodiversity = estimate_biodiversity(own, grid, {period: terms[features]}, seed=seed)
    if biodiversity is not None:
        if species and counts_species(biodiversity, species):
            raise InputError(
                f"B still counts {species}, and would predict it from itself. Estimate B from "
                "without_species(sources, species)."
            )
        period = period or list(biodiversity.layers)[-1]
        held_out = HeldOutBiodiversity(biodiversity, period, ground, xy, radius)
        usable &= held_out.known()
        names.insert(len(features), _B)
    if not names:
        raise InputError(
            "There is no term to give a weight to. Add imagery, a feature or a survey."
        )

    sites, xy, sampled = sites[usable], xy[usable], sampled[usable]
    _check_sites(xy, total)
    if len(xy) < total:
        warn(
            f"Learning the weights leaves out {total - len(xy)} of {total} sites that {_UNUSABLE}."
        )
    folds, left_out = spatial_folds(xy), resampling.left_out_sets()
    response, about = _response(sites, species, folds)
    by_folds = dict.fromkeys(left_out, sampled)
    with (
        threadpool_limits(1, "blas"),
        progress_bar("Learning weights", len(left_out) + 1) as advance,
    ):
        if biodiversity is not None and held_out is not None:
            low, high = biodiversity_range or (biodiversity.low, biodiversity.high)
            refits = held_out.by_folds(usable, folds, left_out, seed)
            for without, b in zip(left_out, refits, strict=True):
                score = ((b - low) / (high - low)).clip(0, 1)
                by_folds[without] = np.insert(sampled, len(features), score, axis=1)
                advance(1)
        nested = resampling.Nested(response, folds, by_folds)
        fitted = _fit(nested, names, features, xy, seed)
    notes = describe(fitted, pd.DataFrame(by_folds[frozenset()], columns=names), held_out)
    return LearnedWeights(**fitted, target={**about, "buffer_m": float(buffer)}, notes=notes)


def check_target(
    target: pd.DataFrame | str,
    sources: Sequence[Source],
    grid: GeoBox,
    gappy: Sequence[xr.DataArray] = (),
    buffer: float = 100,
) -> None:
    """Refuse what `learn_weights` would. `gappy` are those terms that are known to have gaps."""
    ground = Ground.of(grid)
    species, sites, xy, total = _placed_sites(target, sources, ground)
    radius = np.fmax(sites["coordinate_uncertainty"].to_numpy(float), buffer)
    sampled = ground.means([ground.blocked(layer) for layer in gappy], xy, radius)
    usable = np.asarray(np.isfinite(sampled).all(axis=1))
    sites, xy = sites[usable], xy[usable]
    _check_sites(xy, total)
    _response(sites, species, spatial_folds(xy))


def _placed_sites(
    target: pd.DataFrame | str, sources: Sequence[Source], ground: Ground
) -> tuple[str | None, pd.DataFrame, Floats, int]:
    """Return the focal species, the sites on the grid and their (x, y), and the count of all."""
    species = targets.focal_name(sources, target) if isinstance(target, str) else None
    sites = targets.detection_sites(sources, species) if species else targets.score_sites(target)
    xy = ground.locate(sites["latitude"], sites["longitude"])
    placed = ground.holds(xy) & sites["value"].notna().to_numpy()
    if species is None:
        targets.refuse_own_diversity(sites[placed], sources, ground)
    return species, sites[placed], xy[placed], len(sites)


def _check_sites(xy: Floats, total: int) -> None:
    places = len(np.unique(xy, axis=0))
    if places < MIN_PLACES:
        lost = f" {total - len(xy)} of the {total} sites {_UNUSABLE}." if len(xy) < total else ""
        raise InputError(
            f"Learning weights needs sites at {MIN_PLACES} places or more, and has {places}.{lost} "
            "Check the sites' latitude and longitude, add more, or declare the weights."
        )


def _response(
    sites: pd.DataFrame, species: str | None, folds: Labels
) -> tuple[Response, dict[str, Any]]:
    if species is None:
        values = sites["value"].to_numpy(float)
        if np.ptp(values) == 0:
            raise InputError(
                f"Every site scores {values[0]:g}, so there is nothing to learn weights from. "
                "Check which column holds the scores."
            )
        return Scores(values), {"kind": "sites", "sites": len(sites)}
    seen = sites["value"].to_numpy(bool)
    if min(seen.sum(), (~seen).sum()) < MIN_EACH_OUTCOME:
        raise InputError(
            f"{species} was seen at {seen.sum()} of {len(seen)} stations. Learning weights needs "
            f"{MIN_EACH_OUTCOME} that saw it and {MIN_EACH_OUTCOME} that did not. Choose another "
            "species, or declare the weights."
        )
    about = {"kind": "species", "species": species, "sites": len(seen), "detected": int(seen.sum())}
    return Detections(seen, np.log(sites["trap_nights"].to_numpy(float)), folds), about


def _fit(
    nested: resampling.Nested, names: Sequence[str], features: Sequence[str], xy: Floats, seed: int
) -> dict[str, Any]:
    terms, blocks = nested.terms[frozenset()], independent_blocks(xy)
    penalty = nested.penalty(range(len(names)))
    fit = nested.response.fit(terms, np.ones(len(terms)), penalty)
    slope = float(fit[1:].sum())
    weights = fit[1:] / slope if slope > 0 else np.full(len(names), 1 / len(names))
    draws = resampling.bootstrap(nested.response, terms, penalty, blocks, seed)
    lower, upper = resampling.intervals(draws, blocks).T
    bounds = np.column_stack([np.minimum(lower, weights), np.maximum(upper, weights)]).tolist()
    validation = _validate(nested, _baselines(features), blocks)
    validation["has_skill"] &= slope > 0
    validation["wrong_way"] = [
        name
        for name, term in zip(names, terms.T, strict=True)
        if resampling.runs_wrong_way(nested.response, term, blocks)
    ]
    return {
        "weights": dict(zip(names, weights.tolist(), strict=True)),
        "intervals": dict(zip(names, map(tuple, bounds), strict=True)),
        "draws": pd.DataFrame(draws, columns=names),
        "intercept": float(fit[0]),
        "slope": slope,
        "penalty": penalty,
        "validation": validation,
    }


def _baselines(features: Sequence[str]) -> dict[str, Sequence[int]]:
    """Return the columns that each baseline may use. Features come first among the terms."""
    if not features:
        return {"mean": []}
    single = features.index("ndvi") if "ndvi" in features else 0
    return {
        "mean": [],
        f"{features[single]} alone": [single],
        "features alone": range(len(features)),
    }


def _validate(
    nested: resampling.Nested, baselines: Mapping[str, Sequence[int]], blocks: Labels
) -> dict[str, Any]:
    response = nested.response
    model = nested.held_out(range(nested.terms[frozenset()].shape[1]))
    others = {name: nested.held_out(columns) for name, columns in baselines.items()}
    beaten = [
        name
        for name, predictor in others.items()
        if resampling.clearly_better(response, model, predictor, blocks)
    ]
    # A baseline can be far worse than chance, and beating it then shows nothing.
    above_chance = resampling.above_chance(response, model, blocks)
    validation = {
        "metric": response.metric,
        "model": response.skill(model)[0],
        "baselines": {name: response.skill(predictor)[0] for name, predictor in others.items()},
        "has_skill": "mean" in beaten and above_chance,
        "above_chance": above_chance,
        "clearly_beats": beaten,
        "folds": FOLDS,
    }
    if isinstance(response, Detections):
        # Effort lifts every score alike, though it says nothing of habitat.
        ranked = {"model": model} | {name: others[name] for name in others if name != "mean"}
        validation["without_effort"] = {
            name: response.skill(predictor - response.log_effort)[0]
            for name, predictor in ranked.items()
        }
        validation["within_folds"] = True
    return validation
