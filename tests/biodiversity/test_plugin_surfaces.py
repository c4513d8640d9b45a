import numpy as np
import pytest
import xarray as xr
from scipy.stats import entropy

from conservai_geo.biodiversity import estimate_biodiversity
from conservai_geo.errors import DataWarning, InputError
from conservai_geo.grid import as_layer
from conservai_geo.plugin.surfaces import DensitySurfaces, Indicator
from tests.biodiversity.simulation import at, community, field, scatter, square, survey_of

pytestmark = pytest.mark.usefixtures("quiet")
GRID = square(30)
MAPS = np.random.default_rng(0).uniform(1, 5, (3, 30, 30))


def densities(maps, names="abc", grid=GRID):
    cube = xr.concat([as_layer(values, grid) for values in maps], "species")
    cube = cube.assign_coords(species=list(names)[: len(maps)])
    return DensitySurfaces(density=cube, sd=cube / 20)


def indicator(values, limits=(0, 1), grid=GRID):
    layer = as_layer(values, grid)
    sd = xr.full_like(layer, 0.1)
    return Indicator(values=layer, sd=sd, quantity="Occupancy", units="share", range=limits)


def estimate(*sources):
    return estimate_biodiversity({"now": sources}, GRID, {})


def test_densities_give_shannon_per_cell_with_the_spread_of_a_simulation():
    b = estimate(densities(MAPS))
    layers = b.layers["now"].compute()
    assert (b.high, b.units, len(b.stations)) == (pytest.approx(np.log(3)), "nats", 0)
    np.testing.assert_allclose(layers["biodiversity"], entropy(MAPS), atol=1e-6)
    drawn = entropy(np.random.default_rng(1).normal(MAPS, MAPS / 20, (500, *MAPS.shape)), axis=1)
    assert np.median(layers["biodiversity_sd"] / drawn.std(axis=0)) == pytest.approx(1, abs=0.03)


def test_empty_and_unknown_cells():
    maps = MAPS.copy()
    maps[:, 0, 0], maps[1:, 0, 1], maps[0, 0, 2] = 0, 0, np.nan
    layers = estimate(densities(maps)).layers["now"].compute()
    np.testing.assert_equal(layers["biodiversity"][0, :3].to_numpy(), [0, 0, np.nan])
    assert np.isnan(layers.to_array()).sum() == 3


def test_species_from_separate_sources_are_pooled_but_not_repeated():
    apart = estimate(densities(MAPS[:1]), densities(MAPS[1:], "bc"))
    xr.testing.assert_allclose(apart.layers["now"], estimate(densities(MAPS)).layers["now"])
    with pytest.raises(InputError, match="a twice"):
        estimate(densities(MAPS[:1]), densities(MAPS[:1], "A"))


def test_one_species_is_labelled_as_density_on_one_scale():
    sources = {"then": [densities(MAPS[:1])], "now": [densities(MAPS[:1] / 2)]}
    b = estimate_biodiversity(sources, GRID, {})
    assert (b.quantity, b.units) == ("Density", "animals per km²")
    assert b.high == pytest.approx(MAPS[0].max())
    np.testing.assert_allclose(b.layers["now"]["biodiversity"], MAPS[0] / 2, rtol=1e-6)


def test_different_kinds_are_scaled_then_averaged():
    rng = np.random.default_rng(0)
    sites = scatter(rng, GRID, 15)
    counts = community(rng, at(field(rng, GRID), sites))
    sources = [
        survey_of(sites, counts),
        survey_of(sites, counts[:, :4], sensor="acoustic"),
        densities(MAPS),
        indicator(MAPS[0], (4, 2)),
    ]
    parts = [(estimate(source), estimate(source).layers["now"].compute()) for source in sources]
    scores = [((own["biodiversity"] - b.low) / (b.high - b.low)).clip(0, 1) for b, own in parts]
    variance = sum((own["biodiversity_sd"] / (b.high - b.low)) ** 2 for b, own in parts)
    b = estimate(*sources)
    assert (b.low, b.high, len(b.summary["periods"]["now"])) == (0, 1, 4)
    assert all(layer.dtype == np.float32 for layer in b.layers["now"].values())
    np.testing.assert_allclose(b.layers["now"]["biodiversity"], sum(scores) / 4, atol=1e-6)
    np.testing.assert_allclose(b.layers["now"]["biodiversity_sd"], variance**0.5 / 4, atol=1e-6)


@pytest.mark.parametrize(
    "then, now",
    [
        ([indicator(MAPS[0])], []),
        ([indicator(MAPS[0])], [indicator(MAPS[0], (0, 5))]),
        ([densities(MAPS)], [densities(MAPS[:2])]),
    ],
)
def test_periods_need_the_same_sources(then, now):
    with pytest.raises(InputError, match="would look like change"):
        estimate_biodiversity({"then": then, "now": now}, GRID, {})


@pytest.mark.parametrize(
    "sources, message",
    [
        ([], "at least one"),
        (["survey.csv"], "is a str"),
        ([indicator(MAPS[0], (1, 1))], "two different numbers"),
        ([indicator(MAPS[0] * np.nan)], "no value in the study area"),
        ([indicator(MAPS[0, :9, :9], grid=square(9))], "Reproject"),
    ],
)
def test_unusable_sources_are_refused(sources, message):
    with pytest.raises(InputError, match=message):
        estimate(*sources)


def test_a_flat_surface_warns():
    with pytest.warns(DataWarning, match="flat"):
        estimate(densities(np.ones((2, 30, 30))))
