import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

from conservai_geo import InputError
from conservai_geo.files.vectors import burn
from conservai_geo.grid import as_layer
from conservai_geo.habitat.change import habitat_change
from conservai_geo.habitat.index import Term
from conservai_geo.habitat.patches import change_patches
from tests.studies import utm_grid

TERMS = {"a": Term(0.75, 0, 1, "A", ""), "b": Term(0.25, 1, 0, "B", "")}
GRID = utm_grid((60, 60), 10)


def layers(**values):
    own = {name: as_layer(np.float32(v + np.zeros((60, 60))), GRID) for name, v in values.items()}
    return xr.Dataset(own).chunk(25)


def test_felling_stands_out_from_a_shift_and_noise():
    after = 0.75 + np.random.default_rng(0).normal(0, 0.01, (60, 60))
    after[10:30, 20:30] = 0.3
    change = habitat_change(layers(a=0.8, b=0.5), layers(a=after, b=0.5), TERMS)
    np.testing.assert_array_equal(change.layers["significant"], -1.0 * (after == 0.3))
    assert change.median == pytest.approx(-0.0375, abs=0.002)
    np.testing.assert_allclose(change.layers["a"] + change.layers["b"], change.layers["habitat"])


@pytest.mark.parametrize("burnt_rows", [30, 45, 60])
def test_fire_over_most_of_the_area_is_neither_shift_nor_noise(burnt_rows):
    after = np.full((60, 60), 0.8)
    after[:burnt_rows] = 0.2
    change = habitat_change(layers(a=0.8, b=0.5), layers(a=after, b=0.5), TERMS)
    np.testing.assert_array_equal(change.layers["significant"], -1.0 * (after == 0.2))


def test_change_in_an_uncertain_b_is_not_significant():
    terms = {"biodiversity": Term(1, 0, 1, "B", "")}
    after = np.full((60, 60), 0.5)
    after[:10] = 0.3
    for sd, cells in ((0.01, 600), (0.1, 0)):
        before, later = (layers(biodiversity=b, biodiversity_sd=sd) for b in (0.5, after))
        assert abs(habitat_change(before, later, terms).layers["significant"]).sum() == cells


@pytest.mark.parametrize(("seed", "lost"), [*enumerate([0.3, 0.3, 0.55, 0.65, 0.85])])
def test_patches_across_block_edges_match_labelling_the_whole(seed, lost):
    shares = [lost, 0.6 * (1 - lost), 0.4 * (1 - lost)]
    sign = np.random.default_rng(seed).choice([-1, 0, 1], (60, 60), p=shares)
    patches = change_patches(
        layers(significant=sign, habitat=0.3 * sign, a=0.2 * sign, b=0.1 * sign)
    )
    for kind, value in (("loss", -1), ("gain", 1)):
        labels, _ = ndimage.label(sign == value, np.ones((3, 3)))
        cells = np.bincount(labels.ravel())
        own = patches[patches["kind"] == kind]
        np.testing.assert_allclose(own["hectares"] * 100, np.sort(cells[1:][cells[1:] >= 3])[::-1])
        np.testing.assert_allclose(own.area / 1e4, own["hectares"])
        np.testing.assert_allclose(own["mean_change"], 0.3 * value, rtol=1e-6)
        np.testing.assert_array_equal(burn(own.geometry, GRID), (labels > 0) & (cells[labels] >= 3))
    assert patches.is_valid.all()
    assert set(patches["main_term"]) == {"a"}


def test_no_change_gives_no_patches():
    same = layers(a=0.8, b=0.5)
    assert change_patches(habitat_change(same, same, TERMS).layers).empty


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"covr": Term(1, 0, 1)}, "Did you mean 'cover'"),
        ({"cover": Term(0, 0, 1)}, "a weight above 0"),
        ({"cover": Term(1, 5, 5)}, "two different numbers"),
    ],
)
def test_terms_that_cannot_score_the_layers_are_refused(terms, message):
    layers = xr.Dataset({"cover": (("y", "x"), np.ones((2, 2)))})
    with pytest.raises(InputError, match=message):
        habitat_change(layers, layers, terms)
