import json

import numpy as np
import pytest

from conservai_geo.biodiversity import estimate_biodiversity, station_table
from conservai_geo.errors import DataWarning, InputError
from conservai_geo.habitat import learn_weights
from conservai_geo.habitat.learning.targets import without_species
from tests.biodiversity.simulation import at, community, dataset, field, places, scatter, survey_of
from tests.biodiversity.test_plugin_surfaces import densities, indicator
from tests.habitat.learning import trials
from tests.habitat.learning.trials import GRID, learn

pytestmark = [
    pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


def scored(count=30):
    rng = np.random.default_rng(0)
    layers, sites = trials.landscape(rng), scatter(rng, GRID, count)
    return sites.assign(value=trials.index(layers, trials.PLANTED, sites)), layers


def focal():
    return trials.focal_survey(np.random.default_rng(0), 25)


@pytest.mark.parametrize(
    "measure",
    [
        lambda table: table["shannon"].round(2),
        lambda table: 10 + 3 * table["shannon_chao"],
        lambda table: np.exp(table["shannon"]),
        lambda table: table["richness"],
    ],
)
def test_the_same_cameras_diversity_is_refused(measure):
    sites, layers = scored()
    survey = survey_of(sites, community(np.random.default_rng(0), sites["value"]))
    table = station_table(survey)
    target = table.assign(value=measure(table)).round({"latitude": 4, "longitude": 4})
    with pytest.raises(InputError, match="same cameras"):
        learn(target[["latitude", "longitude", "value"]][::-1], layers, [survey])


@pytest.mark.parametrize(
    "name, message", [("Speceis 0", "Did you mean 'Species 0'"), ("Shannon", "same cameras")]
)
def test_a_name_that_is_no_species_is_refused(name, message):
    survey, layers = focal()
    with pytest.raises(InputError, match=message):
        learn(name, layers, [survey])
    with pytest.raises(InputError, match=message):
        without_species({"now": [survey]}, name)


def test_the_focal_species_leaves_b():
    survey, layers = focal()
    maps = densities(list(layers.values()), ["species 0", "x", "y"], GRID)
    alone = densities([layers["ndvi"]], ["Species 0"], GRID)
    reduced = without_species({"a": [survey, maps], "b": [survey, alone]}, "SPECIES 0")
    assert "Species 0" not in set(reduced["a"][0].detections["species"])
    assert reduced["a"][1].density["species"].to_numpy().tolist() == ["x", "y"]
    assert reduced["b"] == [reduced["a"][0]]
    with_it = estimate_biodiversity({"now": [survey]}, GRID, {})
    with pytest.raises(InputError, match="still counts Species 0"):
        learn("Species 0", layers, [survey], biodiversity=with_it)


def test_a_species_seen_everywhere_is_refused():
    survey, layers = focal()
    with pytest.raises(InputError, match="seen at 25 of 25"):
        learn("Species 1", layers, [survey])


def test_b_is_weighed_on_the_scale_that_h_uses():
    sites, layers = scored(60)
    occupancy = field(np.random.default_rng(5), GRID)
    sites["value"] = at(layers["ndvi"], sites) + at(occupancy, sites)
    source, terms = indicator(occupancy, grid=GRID), {"ndvi": layers["ndvi"]}
    own = learn(sites, terms, [source])
    stretched = learn(sites, terms, [source], biodiversity_range=(0, 3))
    assert own.weights["biodiversity"] == pytest.approx(0.5, abs=0.01)
    assert stretched.weights["biodiversity"] == pytest.approx(0.75, abs=0.01)
    assert any("finished map" in note for note in own.notes)


def test_terms_are_averaged_in_the_buffer():
    rng = np.random.default_rng(0)
    speckle, sites = rng.random((100, 100)), places(GRID, *rng.integers(2, 98, (2, 60)))
    around = [np.roll(speckle, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    sites["value"] = at(np.mean(around, axis=0), sites)
    terms = dataset(GRID, speckle=speckle)
    assert learn_weights(sites, terms, [], GRID, buffer=150).validation["model"] > 0.99
    assert learn_weights(sites, terms, [], GRID, buffer=0).validation["model"] < 0.3


def test_cameras_all_in_one_fold_leave_b_unknown_there():
    sites, layers = scored()
    rng = np.random.default_rng(0)
    huddle = places(GRID, [sites["row"][0]] * 3, [sites["column"][0]] * 3)
    learned = learn(sites, layers, [survey_of(huddle, community(rng, [0.2, 0.5, 0.8]))])
    assert learned.weights["biodiversity"] < 0.05 and learned.validation["has_skill"]


def test_unusable_sites_are_counted_and_left_out():
    sites, layers = scored()
    spoiled = sites.copy()
    spoiled.loc[0, "latitude"], spoiled.loc[1, "value"] = 0, np.nan
    layers["water"][sites["row"][2], sites["column"][2]] = np.nan
    with pytest.warns(DataWarning, match="leaves out 3 of 30"):
        learned = learn_weights(spoiled, dataset(GRID, **layers), [], GRID, buffer=0)
    assert learned.to_dict() == learn(sites[3:], layers).to_dict()
    json.dumps(learned.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda sites: sites[:9], "10 places or more, and has 9"),
        (lambda sites: sites[:0], "has 0"),
        (lambda sites: sites.assign(latitude=-sites["latitude"]), "30 of the 30 sites lie outside"),
        (lambda sites: sites.assign(value=4), "Every site scores 4"),
        (lambda sites: sites.assign(value=["good", *[1] * 29]), "row 1: value is 'good'"),
        (lambda sites: sites.assign(value=np.inf), "must be a number"),
        (lambda sites: sites.assign(latitude=5e6), "from -90 to 90"),
        (lambda sites: sites.drop(columns="value"), "lack the column value"),
    ],
)
def test_bad_sites_are_refused(spoil, message):
    sites, layers = scored()
    with pytest.raises(InputError, match=message):
        learn(spoil(sites), layers)


def test_the_seed_moves_only_the_draws():
    first, again, other = (learn(*scored(), seed=seed) for seed in (1, 1, 2))
    assert first.draws.equals(again.draws) and not first.draws.equals(other.draws)
    assert first.weights == other.weights
