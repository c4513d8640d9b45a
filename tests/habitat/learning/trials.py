"""Seeded synthetic studies with planted weights, or with none. The benchmarks run more of them."""

import warnings

import numpy as np

from conservai_geo.biodiversity import estimate_biodiversity
from conservai_geo.errors import DataWarning
from conservai_geo.habitat import learn_weights
from tests.biodiversity.simulation import at, community, dataset, field, scatter, square, survey_of

GRID = square()
PLANTED = {"ndvi": 0.5, "water": 0.2, "connectivity": 0.3}
PLANTED_WITH_B = {"ndvi": 0.35, "water": 0.0, "biodiversity": 0.4, "connectivity": 0.25}


def landscape(rng):
    return {name: field(rng, GRID) for name in PLANTED}


def index(layers, weights, sites):
    return sum(weight * at(layers[name], sites) for name, weight in weights.items())


def learn(target, layers, sources=(), **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        return learn_weights(target, dataset(GRID, **layers), sources, GRID, buffer=0, **options)


def map_of_b(survey, layers, seed, method):
    features = {"now": dataset(GRID, ndvi=layers["ndvi"], water=layers["water"])}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        return estimate_biodiversity({"now": [survey]}, GRID, features, seed=seed, method=method)


def scores(seed, sites=100, noise=0.1, patchy=0.0, alike=0.0):
    """Scores are 2 + 5 (H + noise).

    `patchy` is the share of the noise that neighbours share, and `alike` of NDVI in connectivity.
    """
    rng = np.random.default_rng(seed)
    layers, table = landscape(rng), scatter(rng, GRID, sites)
    layers["connectivity"] += alike * (layers["ndvi"] - layers["connectivity"])
    shared = (at(field(rng, GRID), table) - 0.5) * 12**0.5
    error = patchy**0.5 * shared + (1 - patchy) ** 0.5 * rng.normal(size=sites)
    value = 2 + 5 * (index(layers, PLANTED, table) + noise * error)
    return learn(table.assign(value=value), layers, seed=seed)


def scores_with_b(seed, sites=200, noise=0.03):
    """Scores follow an H that holds the map of B, and are taken away from the cameras."""
    rng = np.random.default_rng(seed)
    layers, stations, table = landscape(rng), scatter(rng, GRID, 60), scatter(rng, GRID, sites)
    survey = survey_of(stations, community(rng, at(field(rng, GRID, 10), stations)))
    b = estimate_biodiversity({"now": [survey]}, GRID, {})
    mapped = {**layers, "biodiversity": b.layers["now"]["biodiversity"].to_numpy() / b.high}
    value = index(mapped, PLANTED_WITH_B, table) + rng.normal(0, noise, sites)
    return learn(table.assign(value=value), layers, [survey], biodiversity=b, seed=seed)


def focal_survey(rng, stations, slope=6):
    """Species 0 is seen at exp(−4 + slope (H − 0.5)) a night. The rest are alike everywhere."""
    layers, table = landscape(rng), scatter(rng, GRID, stations)
    nights = rng.integers(15, 120, stations)
    focal = rng.poisson(nights * np.exp(-4 + slope * (index(layers, PLANTED, table) - 0.5)))
    others = community(rng, np.full(stations, 0.5), events=10)
    return survey_of(table, np.column_stack([focal, others]), nights), layers


def detections(seed, stations=150, slope=6):
    """B has no pattern here, so it is kriged, which is quicker."""
    survey, layers = focal_survey(np.random.default_rng(seed), stations, slope)
    b = map_of_b(survey.without(["Species 0"]), layers, seed, "kriging")
    return learn("Species 0", layers, [survey], biodiversity=b, seed=seed)


def pure_noise(seed, sites=60):
    rng = np.random.default_rng(seed)
    layers, table = landscape(rng), scatter(rng, GRID, sites)
    return learn(table.assign(value=rng.normal(size=sites)), layers, seed=seed)


def shared_noise(seed, stations=60, method="kriging"):
    """Each station has luck of its own, which lifts both its diversity and its score."""
    rng = np.random.default_rng(seed)
    layers, table = landscape(rng), scatter(rng, GRID, stations)
    luck = rng.random(stations)
    survey = survey_of(table, community(rng, luck))
    table["value"] = luck + rng.normal(0, 0.1, stations)
    b = map_of_b(survey, layers, seed, method)
    return learn(table, layers, [survey], biodiversity=b, seed=seed), table, survey


def covered(learned, planted):
    bounds = learned.intervals
    return [bounds[term][0] <= weight <= bounds[term][1] for term, weight in planted.items()]


def worst_error(learned, planted):
    return max(abs(weight - planted.get(term, 0)) for term, weight in learned.weights.items())
