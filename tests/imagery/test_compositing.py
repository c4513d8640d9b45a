import os
import pickle
from pathlib import Path

import numpy as np
import pyproj
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from odc.geo.geobox import GeoBox
from scipy.ndimage import distance_transform_edt

from conservai_geo.errors import InputError
from conservai_geo.grid import BLOCK, cell_centres
from conservai_geo.imagery import composite, find_scenes, open_cube
from conservai_geo.imagery.composites import block, tiling
from conservai_geo.imagery.composites.median import masked_median
from conservai_geo.imagery.composites.tiling import cut
from conservai_geo.imagery.indices import INDICES
from conservai_geo.imagery.read.sampling import Lookup
from conservai_geo.imagery.sentinel2.clouds import CloudBuffer
from tests.imagery.scenes import (
    ALWAYS,
    FOREST_NDVI,
    layers_of,
    make_item,
    real_items,
    utm_grid,
    with_pixels,
    write_catalog,
    write_raster,
)

GRID = utm_grid()


def catalog_of(folder, grid=GRID, **values):
    return write_catalog(folder, [make_item(folder, "a", "2024-06-01", grid, **values)])


def nir_of(layers, red=250):
    """Recover the stored near infrared from NDVI, to see which pixel each cell was given."""
    ndvi = layers.ndvi.values.astype(float)
    return np.rint(red * (1 + ndvi) / (1 - ndvi))


@pytest.mark.filterwarnings("ignore:All-NaN")
@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.integers(1, 70), st.integers(1, 2100), st.floats(0, 1), st.sampled_from([3, 65536]))
def test_the_median_kernel_equals_numpys(passes, cells, share, limit):
    random = np.random.default_rng(passes)
    counts = random.integers(1, limit, (passes, cells), dtype=np.uint16)
    clear = random.random((passes, cells)) < share
    medians, clear_count = masked_median(counts, clear)
    np.testing.assert_array_equal(medians, np.nanmedian(np.where(clear, counts, np.nan), 0))
    np.testing.assert_array_equal(clear_count, clear.sum(axis=0))


def test_every_index_follows_its_formula(tmp_path):
    layers = layers_of(catalog_of(tmp_path, B12=700), GRID, list(INDICES))
    expected = {
        "ndvi": 0.3 / 0.35,
        "evi": 2.5 * 0.3 / (0.325 + 0.15 - 0.225 + 1),
        "ndwi": -0.275 / 0.375,
        "bsi": -0.18 / 0.53,
        "ndmi": 0.175 / 0.475,
        "nbr": 0.255 / 0.395,
    }
    assert {name: layers[name].values[3, 4] for name in INDICES} == pytest.approx(expected)


def test_only_clear_classes_with_every_band_count_and_the_rest_is_no_data(tmp_path):
    red = np.where(np.arange(32)[:, None] == 0, 0, 250)
    layers = layers_of(catalog_of(tmp_path, SCL=np.arange(32), B04=red), GRID, cloud_buffer=0)
    clear = np.isin(np.arange(32), (4, 5, 6, 7)) & (red > 0)
    np.testing.assert_array_equal(layers.clear_count, clear)
    np.testing.assert_array_equal(np.isfinite(layers.ndvi), clear)


def test_water_darker_than_zero_still_reads_as_water(tmp_path):
    water = {"B03": 40, "B08": -90, "SCL": 6}
    layers = layers_of(catalog_of(tmp_path, offset=-0.1, added=1000, **water), GRID, ["ndwi"])
    np.testing.assert_allclose(layers.ndwi, 39 / 41, atol=1e-6)


@pytest.mark.parametrize("metres", [10, 40, 75])
def test_the_cloud_buffer_is_a_disc_across_block_edges_and_from_outside(tmp_path, metres):
    scene = utm_grid(60, BLOCK + 90)
    classes = np.random.default_rng(0).choice(
        [4, 3, 8, 9, 10], (60, BLOCK + 90), p=[0.992] + [0.002] * 4
    )
    classes[30, BLOCK - 1], classes[9, 500] = 9, 9
    catalog = catalog_of(tmp_path, scene, SCL=classes)
    layers = layers_of(catalog, scene[10:50, 10:-10], cloud_buffer=metres)
    clear = (classes == 4) & (10 * distance_transform_edt(~np.isin(classes, (3, 8, 9))) > metres)
    np.testing.assert_array_equal(layers.clear_count, clear[10:50, 10:-10])
    cube = open_cube(catalog, scene[10:50, 10:-10], *ALWAYS, bands="red", cloud_buffer=metres)
    np.testing.assert_array_equal(cube.notnull()[0, 0], clear[10:50, 10:-10])


def test_the_cloud_buffer_is_in_metres_on_a_grid_in_degrees():
    grid = GeoBox.from_bbox((10, 59.99, 10.02, 60.01), "EPSG:4326", resolution=0.0001)
    buffer = CloudBuffer.on(grid, 40)
    assert (len(buffer.reach) - 1, buffer.reach[0]) == (3, 7)


def test_a_cloud_just_beyond_a_tiles_edge_is_buffered(tmp_path):
    east = utm_grid(x=500_200)
    classes = np.where(np.arange(32) == 12, 9, 4)
    items = [
        make_item(tmp_path, "a", "2024-06-01T10:00:00Z", GRID),
        make_item(tmp_path, "b", "2024-06-01T10:00:04Z", east, SCL=classes),
    ]
    layers = layers_of(write_catalog(tmp_path, items), utm_grid(32, 52))
    np.testing.assert_array_equal(layers.clear_count[5], abs(np.arange(52) - 32) > 4)


def test_a_tiles_gaps_are_filled_from_its_neighbour(tmp_path):
    items = [
        make_item(tmp_path, "a", "2024-06-01T10:00:00Z", GRID, B04=250 * (np.arange(32) < 9)),
        make_item(tmp_path, "b", "2024-06-01T10:00:04Z", GRID, B08=2000),
    ]
    layers = layers_of(write_catalog(tmp_path, items), GRID)
    np.testing.assert_array_equal(nir_of(layers)[0], np.where(np.arange(32) < 9, 3250, 2000))
    assert (layers.clear_count == 1).all()


def test_a_gap_in_one_band_takes_the_observation_out_of_all(tmp_path):
    gap = np.arange(32) < 9
    items = [
        make_item(tmp_path, "a", "2024-06-01", GRID),
        make_item(tmp_path, "b", "2024-06-06", GRID, B08=1250, B11=1500 * ~gap),
    ]
    layers = layers_of(write_catalog(tmp_path, items), GRID, ["ndvi", "bsi"])
    np.testing.assert_array_equal(nir_of(layers)[0], np.where(gap, 3250, 2250))
    np.testing.assert_array_equal(layers.clear_count[0], np.where(gap, 1, 2))


def test_coarser_bands_are_repeated_by_nearest_neighbour(tmp_path):
    nir = 1000 + np.arange(256).reshape(16, 16)
    catalog = catalog_of(tmp_path, utm_grid(16, cell=20), B08=nir)
    layers = layers_of(catalog, utm_grid(40, x=499_970, y=5_100_010))
    expected = np.full((40, 40), np.nan)
    expected[1:33, 3:35] = nir.repeat(2, 0).repeat(2, 1)
    np.testing.assert_array_equal(nir_of(layers), expected)


def test_a_coarser_grid_takes_means_from_overviews_but_never_classes(tmp_path):
    checks = np.indices((256, 256)).sum(axis=0) % 2
    options = {"driver": "COG", "blocksize": 128, "overview_count": 2, "resampling": "average"}
    classes = np.where(np.arange(256) < 128, 4, 3 + 6 * checks)
    values = {"B08": 2000 + 1000 * checks, "SCL": classes, "options": options}
    layers = layers_of(catalog_of(tmp_path, utm_grid(256), **values), utm_grid(64, cell=40))
    assert (nir_of(layers)[:, :30] == 2500).all()
    assert (layers.clear_count[:, 32:] == 0).all()


def ramp(grid, onto):
    """Values that grow by 1 for every 10 m east and 2 for every 10 m south in another grid."""
    to_target = pyproj.Transformer.from_crs(grid.crs.wkt, onto.crs.wkt, always_xy=True)
    x, y = to_target.transform(*np.meshgrid(*cell_centres(grid)))
    return np.rint(3000 + (x - onto.affine.c) / 10 + (onto.affine.f - y) / 5)


def around(longitude, latitude, crs, size, shift=0):
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(longitude, latitude)
    return utm_grid(size, x=x // 10 * 10 - 5 * size + shift, y=y // 10 * 10 + 5 * size, crs=crs)


@pytest.mark.parametrize(("longitude", "zones"), [(12, (32632, 32633)), (180, (32660, 32601))])
def test_two_zones_make_one_seamless_grid(provider, tmp_path, longitude, zones):
    grid = around(longitude, 52, zones[0], 120)
    items = []
    for zone, shift in zip(zones, (-700, 700), strict=True):
        tile = around(longitude, 52, zone, 180, shift)
        item = make_item(tmp_path, f"z{zone}", "2024-06-01", tile, B08=ramp(tile, grid))
        if longitude == 180:
            corners = np.array(item["geometry"]["coordinates"][0])[:, 0]
            item["bbox"][::2] = corners[corners > 0].min(), corners[corners < 0].max()
        items.append(item)
    provider.publish(items)
    layers = layers_of(provider.url(), grid)
    assert (layers.clear_count == 1).all()
    error = nir_of(layers) - ramp(grid, grid)
    assert abs(error).max() <= 2
    # Half a pixel's shift would move this by 0.5 or more.
    assert abs(error[:, -30:].mean()) < 0.1
    assert all(
        -180 <= r["body"]["bbox"][0] < r["body"]["bbox"][2] <= 180
        for r in provider.requests("POST")
    )


def test_the_real_tile_across_180_degrees_is_found_only_where_it_is(tmp_path):
    grid = around(180, 66.7, 32601, 32)
    item = with_pixels(real_items("antimeridian/*")[0], tmp_path, grid, added=1000)
    catalog = write_catalog(tmp_path, [item])
    np.testing.assert_allclose(layers_of(catalog, grid).ndvi, FOREST_NDVI, atol=1e-6)
    cube = open_cube(catalog, (179.999, 66.6995, -179.999, 66.7005), *ALWAYS, bands=["red"])
    assert cube.shape[2] < 20 and cube.notnull().all()
    # Its bbox takes in Sweden.
    with pytest.raises(InputError, match="outside the imagery"):
        layers_of(catalog, around(20, 67, 32634, 32))


@pytest.mark.parametrize("nodata", [np.nan, -3.4028235e38, 3.4028235e38, -9999])
def test_reprojected_floats_have_no_fill_value_and_no_shift(tmp_path, nodata):
    tile, grid = around(12, 52, 32633, 60), around(12, 52, 32632, 90)
    catalog = catalog_of(tmp_path, tile, offset=None)
    nir = ramp(tile, grid) / 10_000
    nir[20:30] = nodata
    for band, values in {"B02": 0.03, "B04": 0.025, "B08": nir}.items():
        write_raster(tmp_path / "a" / f"{band}.tif", values, tile, "float32", nodata=nodata)
    layers = layers_of(catalog, grid)
    error = nir_of(layers) - ramp(grid, grid)
    assert np.isfinite(error).sum() == pytest.approx(50 * 60, abs=20)
    assert np.nanmax(abs(error)) <= 2 and abs(np.nanmean(error)) < 0.1


def test_blocks_follow_the_scenes_tiles_but_layers_keep_the_common_chunks(tmp_path):
    scene = utm_grid(8, 2 * BLOCK + 200)
    nir = 1000 + np.arange(scene.width)
    grid = scene[:, 100:]
    scenes = find_scenes(catalog_of(tmp_path, scene, B08=nir), grid, *ALWAYS, indices=["ndvi"])
    assert [p.columns.start for p in cut(grid, scenes)] == [0, BLOCK - 100, 2 * BLOCK - 100]
    # A tile of the 20 m overview is 682.7 cells of 30 m.
    assert [p.columns.start for p in cut(utm_grid(8, 1400, cell=30), scenes)] == [0, 683, 1365]
    layers = pickle.loads(pickle.dumps(composite(scenes, grid, indices=["ndvi"])))
    assert layers.ndvi.chunks == ((8,), (BLOCK, BLOCK, 100))
    assert layers.ndvi.dtype == layers.clear_count.dtype == np.float32
    np.testing.assert_array_equal(nir_of(layers)[0], nir[100:])


@pytest.mark.parametrize("crs", [32632, 3035, 4326])
def test_warped_pieces_fetch_each_tile_once_and_leave_no_gap(tmp_path, monkeypatch, crs):
    random, scene = np.random.default_rng(0), utm_grid(256)
    values = {
        "B08": random.integers(1000, 5000, (256, 256)),
        "SCL": random.choice([4, 9], (256, 256), p=[0.999, 0.001]),
        "options": {"tiled": True, "blockxsize": 64, "blockysize": 64},
    }
    items = [make_item(tmp_path, "a", "2024-06-01", scene, **values)]
    items.append(make_item(tmp_path, "b", "2024-06-06", utm_grid(100, x=500_130), B08=1500))
    catalog, grid = write_catalog(tmp_path, items), scene.to_crs(crs)
    whole = layers_of(catalog, grid)

    windows, read = [], Lookup.read

    def watched(self, dataset, *arguments):
        if Path(dataset.name) == tmp_path / "a" / "B08.tif":
            windows.append(self.window)
        read(self, dataset, *arguments)

    monkeypatch.setattr(Lookup, "read", watched)
    monkeypatch.setattr(tiling, "BLOCK", 64)
    assert layers_of(catalog, grid).identical(whole)
    tiles = [
        {(r // 64, c // 64) for r in (top, bottom - 1) for c in (left, right - 1)}
        for (top, bottom), (left, right) in (w.toranges() for w in windows)
    ]
    assert sum(map(len, tiles)) == 16


def test_a_block_with_no_scene_is_no_data(tmp_path):
    layers = layers_of(catalog_of(tmp_path), utm_grid(8, 2 * BLOCK))
    assert layers.clear_count.sum() == layers.ndvi.count() == 8 * 32


def test_a_long_series_worked_in_parts_gives_the_same_layers(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    items = [
        make_item(
            tmp_path,
            f"s{day}",
            f"2024-06-0{day}",
            GRID,
            B08=random.integers(1000, 5000, (32, 32)),
            SCL=random.choice([4, 9], (32, 32), p=[0.99, 0.01]),
        )
        for day in range(1, 6)
    ]
    whole = layers_of(write_catalog(tmp_path, items), GRID)
    monkeypatch.setattr(block, "MOST_BYTES", 4500)
    assert layers_of(tmp_path, GRID).identical(whole)


def test_a_cached_block_is_reused_until_one_of_its_inputs_changes(tmp_path):
    catalog, cache, path = catalog_of(tmp_path), tmp_path / "cache", tmp_path / "a" / "B08.tif"
    first = layers_of(catalog, GRID, cache=cache)
    stamp = path.stat()
    with rasterio.open(path, "r+") as file:
        file.write(np.full((1, 32, 32), 2000, np.uint16))
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert layers_of(catalog, GRID, cache=cache).identical(first)
    assert (nir_of(layers_of(catalog, GRID, cache=cache, cloud_buffer=0)) == 2000).all()
    assert (nir_of(layers_of(catalog, GRID[1:, :], cache=cache)) == 2000).all()
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns + 10**9))
    assert (nir_of(layers_of(catalog, GRID, cache=cache)) == 2000).all()


def test_composites_and_cubes_answer_to_rio_and_odc(tmp_path):
    catalog = catalog_of(tmp_path)
    layers, cube = layers_of(catalog, GRID), open_cube(catalog, GRID, *ALWAYS)
    for layer in (layers, layers.ndvi, cube, cube.median("time")):
        assert layer.odc.geobox == GRID
        assert (layer.rio.crs.to_epsg(), layer.rio.transform()) == (32633, GRID.affine)


def test_a_cube_takes_an_area_in_degrees_and_can_keep_its_clouds(tmp_path):
    catalog, area = catalog_of(tmp_path, SCL=9), (15.001, 46.052, 15.003, 46.053)
    cube = open_cube(catalog, area, "2024-06-01", "2024-06-01", bands=["nir"], mask=False)
    assert cube.dims == ("time", "band", "y", "x") and cube.chunks is not None
    assert (cube.odc.crs.epsg, cube.attrs["scenes"]) == (32633, ["a"])
    np.testing.assert_allclose(cube.sel(band="B08"), 0.325)
    assert open_cube(catalog, area, *ALWAYS).isnull().all()
    with pytest.raises(InputError, match="west, south, east, north"):
        open_cube(catalog, (500_000, 5_100_000, 500_100, 5_100_100), *ALWAYS)
