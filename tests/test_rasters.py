from functools import partial

import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine
from odc.geo.geobox import GeoBox

from conservai_geo import InputError
from conservai_geo.files import resampling
from conservai_geo.files.rasters import raster_grid, read_raster, regrid
from conservai_geo.grid import as_layer, cell_centres
from conservai_geo.tables.classes import reclassify
from tests.studies import utm_grid, write_raster


def plane(x, y):
    return (x - 500_000) / 100 + (y - 5_060_000) / 300


def plane_on(grid):
    x, y = np.meshgrid(*cell_centres(grid))
    to_utm = pyproj.Transformer.from_crs(grid.crs.wkt, 32633, always_xy=True)
    return plane(*to_utm.transform(x, y)).astype(np.float32)


def test_cells_that_coincide_are_copied_and_the_rest_is_no_data(tmp_path):
    values = np.random.default_rng(0).random((1030, 20), np.float32)
    layer = read_raster(write_raster(tmp_path / "a.tif", values), utm_grid(values.shape).pad(3))
    np.testing.assert_array_equal(layer, np.pad(values, 3, constant_values=np.nan))


@pytest.mark.parametrize("degrees", [0.0001, 0.0004, 0.002])
def test_reprojection_shifts_nothing(tmp_path, degrees):
    source = GeoBox.from_bbox((14.98, 45.68, 15.04, 45.73), 4326, resolution=degrees)
    grid = utm_grid((40, 40))
    layer = read_raster(write_raster(tmp_path / "a.tif", plane_on(source), source), grid)
    # Half a cell east or west would be 0.15.
    np.testing.assert_allclose(layer, plane_on(grid), atol=0.02)


def test_south_up_raster_is_turned(tmp_path):
    grid = utm_grid((20, 30))
    flipped = GeoBox((20, 30), grid.affine @ Affine(1, 0, 0, 0, -1, 20), grid.crs)
    path = write_raster(tmp_path / "a.tif", plane_on(flipped), flipped)
    np.testing.assert_allclose(read_raster(path, grid), plane_on(grid), atol=1e-4)


def test_no_data_scale_and_undeclared_fill_are_honoured(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.float32([[10, -9999, -3.4e38, 20]]), nodata=-9999)
    with rasterio.open(path, "r+") as target:
        target.scales, target.offsets = [0.1], [1]
    np.testing.assert_allclose(read_raster(path, utm_grid((1, 4))), [[2, np.nan, np.nan, 3]])


def test_classes_are_scored_before_they_are_averaged(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.uint8([[10, 30], [30, 30]]))
    convert = partial(reclassify, table={10: 1.0, 25: 9.0, 30: 0.0}, name="a.tif")
    assert read_raster(path, utm_grid((1, 1), 60), convert=convert).values.item() == 0.25


def test_thin_barrier_survives_coarsening_and_a_lone_barrier_cell_does_not(tmp_path):
    codes = np.ones((9, 9), np.float32)
    codes[:, 4] = codes[0, 0] = 2
    path = write_raster(tmp_path / "a.tif", codes)
    layer = read_raster(path, utm_grid((3, 3), 90), convert=lambda v: np.where(v == 2, np.inf, v))
    np.testing.assert_array_equal(layer, [[1, np.inf, 1]] * 3)


def test_very_fine_source_is_read_in_parts_with_the_same_result(tmp_path, monkeypatch):
    values = np.random.default_rng(1).random((120, 120), np.float32)
    monkeypatch.setattr(resampling, "_MOST_SOURCE_CELLS", 900)
    layer = read_raster(write_raster(tmp_path / "a.tif", values), utm_grid((30, 30), 120))
    np.testing.assert_allclose(layer, values.reshape(30, 4, 30, 4).mean((1, 3)), atol=1e-6)


def test_coarse_cell_that_overhangs_a_fine_raster_keeps_its_value(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.full((16, 16), 7, np.uint8), utm_grid((16, 16), 3))
    assert (read_raster(path, utm_grid((2, 2))) == 7).all()


def test_layer_in_memory_is_brought_onto_a_grid():
    source, grid = utm_grid((30, 30), 100).pad(2), utm_grid((50, 50))
    np.testing.assert_allclose(
        regrid(as_layer(plane_on(source), source), grid), plane_on(grid), atol=1e-3
    )


@pytest.mark.parametrize("side", [33, 40, 50, 75])
@pytest.mark.parametrize("resistance", [1000, np.inf])
def test_road_survives_coarsening_wherever_it_lies(tmp_path, side, resistance):
    def convert(codes):
        return np.where(codes == 2, resistance, codes)

    for column in range(2, 14):
        codes = np.ones((20, 20), np.float32)
        codes[:, column] = 2
        path = write_raster(tmp_path / f"{column}.tif", codes)
        grid = utm_grid((3, 500 // side), side)
        layer = read_raster(path, grid, convert=convert, smooth=False).values
        assert (layer.sum(axis=1) >= 0.99 * resistance * 30 / side).all()


def test_unusable_files_are_named(tmp_path):
    (tmp_path / "text.tif").write_text("not a raster")
    with pytest.raises(InputError, match=r"text\.tif cannot be read"):
        raster_grid(tmp_path / "text.tif")
    whole = write_raster(tmp_path / "cut.tif", np.ones((300, 300), np.float32))
    whole.write_bytes(whole.read_bytes()[:100_000])
    with pytest.raises(InputError, match=r"cut\.tif cannot be read"):
        read_raster(whole, utm_grid((300, 300))).compute()
