"""Step selection: against R's fits, on synthetic animals of known taste, and on real ones."""

import pickle

import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from odc.geo.geobox import GeoBox
from pyproj import Transformer
from scipy import ndimage

from conservai_geo.errors import DataWarning, InputError
from conservai_geo.grid import as_layer
from conservai_geo.species import fit_tracks, read_tracks
from conservai_geo.species.tracks.layers import with_surroundings
from conservai_geo.species.tracks.logit import fit_logit
from conservai_geo.species.tracks.ranking import animal_scores, species_scores
from conservai_geo.species.tracks.steps import Track
from tests.support import shared

pytestmark = pytest.mark.filterwarnings("error::conservai_geo.errors.DataWarning")

GRID = GeoBox.from_bbox((500_000, 5_000_000, 512_000, 5_010_000), 32633, resolution=100)


def field(seed):
    """Return a smooth random surface whose values are spread evenly from 0 to 1."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=GRID.shape), 2)
    return (noise.argsort(axis=None).argsort() / noise.size).reshape(GRID.shape).astype("f4")


LAYERS = xr.Dataset({"forest": as_layer(field(0), GRID), "noise": as_layer(field(1), GRID)})
FOREST = LAYERS["forest"].to_numpy()


def walk(animal, score, species="lynx", fixes=250):
    """Simulate an animal that weighs the ends of its possible steps by exp(score)."""
    rng, path = np.random.default_rng(animal), [60 + 50j]
    for _ in range(fixes - 1):
        ends = path[-1] + rng.gamma(2, 3, 200) * np.exp(2j * np.pi * rng.random(200))
        ends = ends[(abs(ends.real - 60) < 60) & (abs(ends.imag - 50) < 50)]
        weights = np.exp(score[ends.imag.astype(int), ends.real.astype(int)], dtype=float)
        path.append(rng.choice(ends, p=weights / weights.sum()))
    xy = 500_000 + 100 * np.real(path), 5_010_000 - 100 * np.imag(path)
    latitude, longitude = Transformer.from_crs(32633, 4326).transform(*xy)
    times = pd.date_range("2020", periods=fixes, freq="4h")
    columns = {"timestamp": times, "latitude": latitude, "longitude": longitude}
    return pd.DataFrame({"species": species, "animal": animal, **columns})


@pytest.fixture(scope="module")
def tracks():
    return pd.concat(walk(animal, 2 * FOREST) for animal in range(6))


@pytest.fixture(scope="module")
def model(tracks):
    return fit_tracks(tracks, LAYERS)


def clogit(folder, terms, animal=None):
    steps = pd.read_csv(shared(f"data/tracks/{folder}/steps.csv"))
    steps = steps if animal is None else steps[steps["animal"] == animal]
    steps = steps.sort_values(["step", "used"], ascending=[True, False])
    design = np.column_stack([steps.eval(term) for term in terms])
    design = design.reshape(steps["used"].sum(), -1, len(terms))
    return fit_logit(design, np.ones(design.shape[:2], bool), np.ones(len(design)))


def r_table(folder):
    """Return the numbers in each row of the table of R's fits."""
    text = shared(f"data/tracks/{folder}/SOURCES.md").read_text("utf-8").replace("−", "-")
    section = text.split("## Fixed steps")[1].split("##")[0]
    rows = [line.split("|") for line in section.splitlines() if line.startswith("|")][2:]
    return [pd.to_numeric(pd.Series(row), errors="coerce").dropna().tolist() for row in rows]


def assert_matches(fit, rows):
    found = np.column_stack([fit.coefficients, fit.covariance.diagonal() ** 0.5])
    np.testing.assert_allclose(found, [row[:2] for row in rows], 0, 1e-6)


MOVEMENT = ["length / 1000", "log(length)", "cos(turn)"]


def test_logit_matches_r_on_the_red_deer():
    rows = r_table("red-deer")
    for terms, expected in (["forest"], rows[:1]), (["forest", *MOVEMENT], rows[1:]):
        fit = clogit("red-deer", terms)
        assert_matches(fit, expected)
        assert round(fit.log_likelihood, 4) == expected[0][2]


def test_logit_matches_r_on_the_cougars_and_the_coyote():
    rows = r_table("utah-cougar-coyote")
    terms = ["tree_cover / 10", "elevation / 100", "road_distance / 1000", *MOVEMENT]
    assert_matches(clogit("utah-cougar-coyote", terms), rows)
    for column, animal in enumerate(["C028", "F53", "F64"], 2):
        fit = clogit("utah-cougar-coyote", terms, animal)
        np.testing.assert_allclose(fit.coefficients, [row[column] for row in rows], 0, 1e-6)


def test_logit_weights_repeat_steps_and_impossible_ends_are_absent():
    design = np.random.default_rng(0).normal(size=(50, 6, 2))
    weights, possible = np.arange(50) % 3, np.tile(np.arange(6) < 4, (50, 1))
    repeated = design[:, :4].repeat(weights, axis=0)
    plain = fit_logit(repeated, np.ones(repeated.shape[:2], bool), np.ones(len(repeated)))
    weighted = fit_logit(design, possible, weights)
    np.testing.assert_allclose(weighted.coefficients, plain.coefficients)


def real(folder):
    folder = shared(f"data/tracks/{folder}")
    layers = {p.stem: rioxarray.open_rasterio(p)[0] for p in sorted(folder.glob("*.tif"))}
    return read_tracks(folder / "tracks.csv"), xr.Dataset(layers)


def test_each_cougar_predicts_the_other_and_the_lone_coyote_is_untested():
    skill = fit_tracks(*real("utah-cougar-coyote"), interval_hours=8).cross_validate()
    assert skill.loc["Puma concolor", "auc"] > 0.59
    assert skill["has_skill"].to_dict() == {"Canis latrans": False, "Puma concolor": True}
    assert skill.loc["Canis latrans", ["auc", "auc_density"]].isna().all()


def test_reindeer_have_skill_but_less_than_their_shared_range_gives():
    skill = fit_tracks(*real("setesdal-reindeer")).cross_validate().iloc[0]
    assert skill["animals"] == 9 and skill["has_skill"]
    assert 0.52 < skill["auc"] < skill["auc_density"]


def test_map_recovers_the_known_selection(model):
    mapped = model.map(LAYERS)
    assert mapped.dims == ("species", "y", "x") and mapped.chunks and mapped.odc.geobox == GRID
    truth = np.exp(2 * (FOREST - np.quantile(FOREST, 0.95))).clip(max=1)
    assert abs(mapped[0].to_numpy() - truth).mean() < 0.08
    sd = model.map_with_uncertainty(LAYERS)["sd"]
    assert (abs(mapped - truth) <= 2 * sd).mean() > 0.85 and (abs(mapped - truth) > sd).any()
    forest, noise = (np.log(model.response_curves(name)["lynx"]) for name in LAYERS)
    assert forest[0.1:0.8].diff().mean() / np.diff(forest.index).mean() == pytest.approx(2, abs=0.4)
    assert np.ptp(noise) < 0.4


def test_skill_is_found_only_where_animals_select(model):
    skill = model.cross_validate().loc["lynx"]
    assert skill["has_skill"] and skill["auc"] > 0.6 and skill["auc"] > skill["auc_density"]
    assert model.cross_validate(by_animal=True)["auc"].mean() == pytest.approx(skill["auc"])
    indifferent = pd.concat(walk(animal, 0 * FOREST) for animal in range(6))
    skill = fit_tracks(indifferent, LAYERS).cross_validate().loc["lynx"]
    assert not skill["has_skill"] and skill["auc"] == pytest.approx(0.5, abs=0.03)


def test_two_animals_that_agree_by_luck_are_no_skill():
    ranks = np.tile([0.1, 0.94], 20)
    scores = animal_scores(ranks, np.repeat([0, 1], 20), 2)
    assert not species_scores(scores, pd.Series(["lynx"] * 2))["has_skill"].any()


def test_animals_of_opposite_taste_weigh_equally_and_draw_a_warning():
    opposed = pd.concat([walk(0, 2 * FOREST, fixes=1000), walk(1, -2 * FOREST)])
    with pytest.warns(DataWarning, match="lynx disagree about 'forest': 0 selects high.*1 low"):
        model = fit_tracks(opposed, LAYERS[["forest"]])
    low, high = model.predict(pd.DataFrame({"forest": [0.2, 0.8]}))["lynx"]
    assert abs(np.log(high / low)) < 0.3
    assert (model.cross_validate(by_animal=True)["auc"] < 0.45).all()
    assert float(model.map_with_uncertainty(LAYERS)["sd"].mean()) > 0.15


def test_species_are_never_pooled(tracks):
    both = pd.concat([tracks, walk(0, -2 * FOREST, "hare")])
    model = fit_tracks(both, LAYERS)
    predicted = model.predict(pd.DataFrame({"forest": [0.1, 0.9], "noise": 0.5}))
    assert predicted.idxmax().to_dict() == {"hare": 0, "lynx": 1}
    assert fit_tracks(both, LAYERS, species=["hare"]).species == ["hare"]
    ranked = model.rank_layers(lambda fold: fold.map(LAYERS).to_dataset("species"))["auc"]
    assert ranked["lynx", "lynx"] > 0.6 and ranked["hare", "lynx"] < 0.45
    assert np.isnan(ranked["hare", "hare"])


def test_any_layer_is_ranked_on_any_grid(model):
    layers = LAYERS[["forest"]].assign(open=1 - LAYERS["forest"], flat=0 * LAYERS["forest"])
    ranked = model.rank_layers(layers).xs("lynx", level="species")
    assert ranked.index[ranked["has_skill"]].tolist() == ["forest"]
    assert ranked["auc"]["flat"] == 0.5
    assert ranked["auc"][["forest", "open"]].sum() == pytest.approx(1)
    degrees = model.rank_layers(LAYERS.odc.reproject(4326, resolution=2e-4))
    assert degrees["auc"].iloc[0] == pytest.approx(ranked["auc"]["forest"], abs=0.005)


def test_layers_made_from_the_map_are_ranked_on_animals_left_out(model):
    ranked = model.rank_layers(lambda fold: fold.map(LAYERS).to_dataset("species"), by_animal=True)
    np.testing.assert_allclose(ranked["auc"], model.cross_validate(by_animal=True)["auc"], 0, 1e-3)


def test_map_shows_gaps_and_extrapolation_in_any_blocks(model):
    layers = LAYERS.copy(deep=True)
    layers["forest"][:5, :5], layers["noise"][50, 50] = 3, np.nan
    maps = pickle.loads(pickle.dumps(model)).map_with_uncertainty(layers).compute()
    assert maps["extrapolation"].sum() == 25 == maps["extrapolation"][:5, :5].sum()
    assert all(int(layer.isnull().sum()) == 1 for layer in maps.values())
    assert 0.01 < maps["sd"].mean() < 0.1
    in_blocks = model.map(layers.chunk(45).transpose("x", "y"))
    np.testing.assert_allclose(in_blocks, maps["prediction"], atol=1e-5)
    assert model.map(layers, resolution=400).shape == (1, 25, 30)


def test_surroundings_are_the_mean_of_the_cells_with_data_in_a_circle():
    layer = as_layer(np.where(FOREST > 0.9, -1, FOREST), GRID, nodata=-1)
    mean = with_surroundings(xr.Dataset({"a": layer}), ["a"], [250])["a within 250 m"].to_numpy()
    rows, columns = np.indices(GRID.shape)
    for cell in np.argwhere(FOREST <= 0.9)[::499]:
        near = (np.hypot(rows - cell[0], columns - cell[1]) <= 2.5) & (FOREST <= 0.9)
        assert mean[*cell] == pytest.approx(FOREST[near].mean(), abs=1e-6)


def test_class_codes_have_no_order():
    cover = (FOREST * 3).astype(np.uint8)
    layers = xr.Dataset({"cover": as_layer(cover, GRID)})
    tracks = pd.concat(walk(animal, np.array([1, 0, 1.5])[cover]) for animal in range(4))
    model = fit_tracks(tracks, layers, classes=["cover"])
    expected = np.exp([-0.5, -1.5, 0])
    np.testing.assert_allclose(model.response_curves("cover")["lynx"], expected, atol=0.1)
    np.testing.assert_allclose(model.map(layers)[0], expected[cover], atol=0.1)


@pytest.mark.parametrize(
    ("seconds", "metres_a_second", "expected"),
    [
        (np.arange(200) * 18_000.0 + np.arange(200) % 3 * 10, 1, 18_000),
        (np.arange(5000) * 60.0, 0.1, 1200),
        ((np.arange(200)[:, None] * 3600.0 + np.arange(10)).ravel(), 0.1, 3600),
    ],
    ids=["five hours", "slow animal", "hourly bursts"],
)
def test_interval_gives_the_most_steps_that_leave_a_cell(seconds, metres_a_second, expected):
    xy = np.column_stack([seconds * metres_a_second, 0 * seconds])
    assert Track(seconds, xy, 100).best_interval() == expected


def test_unusable_fixes_and_animals_are_left_out_with_warnings(tracks, model):
    astray = walk(7, FOREST, fixes=3).assign(latitude=[10, 11, np.nan])
    untidy = pd.concat([tracks, walk(8, FOREST, fixes=1), astray, tracks[:1]])
    with pytest.warns(DataWarning) as caught:
        other = fit_tracks(untidy, LAYERS.assign(flat=0 * LAYERS["noise"]))
    messages = "\n".join(str(warning.message) for warning in caught)
    for words in "2 fixes have an empty", "2 of 1,503 fixes lie", "out: 8 (lynx)", "used: flat":
        assert words in messages
    pd.testing.assert_frame_equal(other.animals, model.animals)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: {"tracks": t.drop(columns="animal")}, "as read_tracks gives"),
        (lambda t: {"tracks": t.astype({"timestamp": str})}, "must hold times"),
        (lambda t: {"tracks": t.assign(latitude=t["longitude"])}, "No fix lies.*swapped"),
        (lambda t: {"layers": LAYERS["forest"]}, "xarray.Dataset"),
        (lambda t: {"layers": LAYERS.odc.reproject(4326)}, "CRS in metres"),
        (lambda t: {"layers": LAYERS.expand_dims(year=2)}, "one value of year"),
        (lambda t: {"layers": LAYERS * 0}, "No covariate varies"),
        (lambda t: {"interval_hours": 1}, "No animal has 20 steps of over 100 m"),
        (lambda t: {"radii": [-1]}, "above 0"),
        (lambda t: {"species": ["lynks"]}, "Did you mean 'lynx'"),
        (lambda t: {"classes": ["forrest"]}, "Did you mean 'forest'"),
        (lambda t: {"classes": ["forest"]}, "over 40 classes"),
    ],
)
def test_unusable_input_is_refused(tracks, change, message):
    with pytest.raises(InputError, match=message):
        fit_tracks(**{"tracks": tracks[:500], "layers": LAYERS, **change(tracks[:500])})
