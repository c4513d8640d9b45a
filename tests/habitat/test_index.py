import numpy as np
import pytest
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox

from conservai_geo import InputError
from conservai_geo.grid import as_layer
from conservai_geo.habitat import Term, habitat_change, habitat_index
from tests.studies import utm_grid

TERMS = {"a": Term(1, 0, 1), "b": Term(3, 0, 1)}
GRID = utm_grid((12, 12))


def layer(grid, value=1.0):
    return as_layer(np.full(grid.shape.yx, value, np.float32), grid)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "other",
    [
        utm_grid((36, 36), 10),
        utm_grid((18, 18), 20),
        GeoBox(GRID.shape, GRID.affine @ Affine.translation(0.5, 0.5), GRID.crs),
        GeoBox(GRID.shape, GRID.affine @ Affine.translation(0.5, 0), GRID.crs),
        GeoBox(GRID.shape, GRID.affine @ Affine.translation(0.1, 0.1), GRID.crs),
        GeoBox(GRID.shape, GRID.affine @ Affine.translation(100, 0), GRID.crs),
    ],
    ids=["nested", "finer", "half-cell", "half-column", "slightly", "apart"],
)
def test_layers_of_different_grids_are_refused(other, lazy):
    layers = xr.merge([layer(GRID).rename("a"), layer(other).rename("b")], "override", "outer")
    with pytest.raises(InputError, match="different grids"):
        habitat_index(layers.chunk() if lazy else layers, TERMS).compute()


def test_other_dimensions_or_another_crs_are_refused():
    renamed = layer(GRID).rename(x="longitude", y="latitude")
    with pytest.raises(InputError, match="different grids"):
        habitat_index(xr.Dataset({"a": layer(GRID), "b": renamed}), TERMS)
    next_zone = GeoBox(GRID.shape, GRID.affine, "EPSG:32634")
    before, after = (xr.Dataset({"a": layer(x), "b": layer(x)}) for x in (GRID, next_zone))
    with pytest.raises(InputError, match="different grids"):
        habitat_change(before, after, TERMS)


def test_gaps_and_a_layer_that_all_periods_share_are_no_other_grid():
    gappy = layer(GRID).where(np.random.default_rng(0).random(GRID.shape.yx) < 0.1)
    periods = xr.concat([layer(GRID, 0), layer(GRID, 1)], "period")
    habitat = habitat_index(xr.Dataset({"a": periods, "b": gappy}).chunk(), TERMS)
    assert habitat.chunks
    np.testing.assert_array_equal(habitat, [gappy * 0.75, gappy])
    assert habitat.odc.geobox == GRID
    assert habitat.rio.crs.to_epsg() == 32633
