"""What rounding and overviews do to a layer on its way to disk."""

import numpy as np
import pytest
import rasterio
import xarray as xr

from conservai_geo.grid import as_layer
from conservai_geo.store.geotiff import write_layers
from conservai_geo.store.precision import rounded
from tests.studies import utm_grid


@pytest.mark.parametrize("precision", ["six decimals", "four digits"])
def test_rounding_keeps_its_bounds_at_every_size(precision):
    random = np.random.default_rng(0)
    cells = np.float32(random.choice([-1, 1], 10**5) * 10 ** random.uniform(-30, 18, 10**5))
    found = rounded(cells, precision)
    assert found.dtype == np.float32
    assert abs(found / cells - 1).max() <= 3.1e-5
    assert precision == "four digits" or abs(found - cells).max() <= 5e-7
    np.testing.assert_array_equal(rounded(found, precision), found)
    plain = np.float32([0, 1, -1, 0.5, np.nan, np.inf])
    np.testing.assert_array_equal(rounded(plain, precision), plain)


def test_overviews_are_means_of_the_known_cells_and_empty_tiles_read_as_no_data(tmp_path):
    cells = np.random.default_rng(0).random((7, 2500), np.float32)
    cells[:, 500:2100], cells[0, 1] = np.nan, np.nan
    layers, path = xr.Dataset({"cover": as_layer(cells, utm_grid(cells.shape))}), tmp_path / "x.tif"
    stored = write_layers(layers, {"cover": (path, False)}, tmp_path, "declared", "Writing")
    np.testing.assert_array_equal(stored["cover"], cells)
    assert [x for x in tmp_path.rglob("*") if x.is_file()] == [path]
    with rasterio.open(path) as file:
        assert file.overviews(1) == [2, 4, 8]
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
    means = xr.DataArray(cells).coarsen(dim_0=2, dim_1=2, boundary="pad").mean()
    with rasterio.open(path, overview_level=0) as file:
        np.testing.assert_allclose(file.read(1), means, rtol=5e-4)
