"""Rasters as programs really save them, and what `check` says of them."""

import warnings
import zipfile

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
import xarray as xr
from odc.geo.geobox import GeoBox

import conservai_geo as cg
from conservai_geo.files.hashes import fingerprint
from conservai_geo.files.rasters import read_raster
from tests.imagery.scenes import make_item, write_catalog
from tests.studies import YEAR, utm_grid, write_raster, write_shapes
from tests.support import conservai

GRID = utm_grid((20, 20))
LATITUDE, LONGITUDE = np.linspace(45.6, 45.8, 21), np.linspace(14.9, 15.1, 31)


def check(tmp_path, *paths, area=None, weights=None, **feature):
    """Check a study of these rasters, and return its warnings."""
    like = write_raster(tmp_path / "like.tif", np.ones((20, 20), np.uint8))
    features = {p.stem: {"path": p, "range": [0, 100], **feature} for p in paths}
    study = cg.Study(area=area or {"like": like}, periods=YEAR, features=features, weights=weights)
    with warnings.catch_warnings(record=True, action="always", category=cg.DataWarning) as shown:
        cg.check(study)
    return [str(own.message) for own in shown if own.category is cg.DataWarning]


def netcdf(path, dims=("lat", "lon"), **variables):
    coords = {"lat": LATITUDE, "lon": ("lon", LONGITUDE, {"units": "degrees_east"})}
    data = {name: (("lat", "lon"), np.float32(values)) for name, values in variables.items()}
    data["lat_bnds"] = ("lat", "ends"), np.zeros((21, 2))
    xr.Dataset(data, coords).transpose(*dims, "ends").to_netcdf(path, engine="scipy")
    return path


def test_netcdf_on_longitude_and_latitude_is_placed_and_its_variable_chosen(tmp_path):
    latitudes = np.tile(LATITUDE[:, None], 31)
    one = netcdf(tmp_path / "one.nc", cover=latitudes)
    two = netcdf(tmp_path / "two.nc", cover=latitudes, sd=0 * latitudes)
    assert check(tmp_path, one) == check(tmp_path, two, band="cover") == []
    centre = GRID.to_crs(4326).extent.centroid.coords[0][1]
    for path, band, value in ((one, 1, centre), (two, "cover", centre), (two, 2, 0)):
        assert read_raster(path, GRID, band=band).mean() == pytest.approx(value, abs=2e-4)
    with pytest.raises(cg.InputError, match=r"two\.nc has 2 .*1 is 'cover', 2 is 'sd'"):
        check(tmp_path, two)
    with pytest.raises(cg.InputError, match="Did you mean 'cover'"):
        check(tmp_path, two, band="covr")
    with pytest.raises(cg.InputError, match=r"turned\.nc .*\(latitude, longitude\)"):
        check(tmp_path, netcdf(tmp_path / "turned.nc", ("lon", "lat"), cover=latitudes))


@pytest.mark.parametrize(
    ("x", "units"), [("x", {"units": "degree_E", "axis": "X"}), ("Longitude", {})]
)
def test_netcdf_longitude_is_known_by_any_usual_spelling(tmp_path, x, units):
    y = {
        "x": ("y", LATITUDE, {"units": "degree_N", "axis": "Y"}),
        "Longitude": ("Latitude", LATITUDE),
    }[x]
    cover = (y[0], x), np.full((21, 31), 7, np.float32)
    data = xr.Dataset({"cover": cover}, {y[0]: y, x: (x, LONGITUDE, units)})
    data.to_netcdf(tmp_path / "a.nc", engine="scipy")
    assert np.allclose(read_raster(tmp_path / "a.nc", GRID), 7)


def test_raster_in_a_zip_is_read(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.full((20, 20), 7, np.uint8))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(path, "maps/a.tif")
        archive.writestr("__MACOSX/maps/._a.tif", "")
    assert (read_raster(tmp_path / "a.zip", GRID) == 7).all()


@pytest.mark.parametrize(
    ("crs", "message"),
    [
        ('LOCAL_CS["site",UNIT["metre",1]]', "not tied to the Earth"),
        (4326, "too large"),
        (32755, ""),
    ],
)
def test_mislabelled_raster_is_named(tmp_path, crs, message):
    grid = GeoBox(GRID.shape, GRID.affine, crs)
    with pytest.raises(cg.InputError, match=rf"wrong\.tif.*{message}"):
        check(tmp_path, write_raster(tmp_path / "wrong.tif", np.ones((20, 20), np.uint8), grid))


def test_mask_and_no_data_value_both_count(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.int16([[5, 0, 7]]), nodata=7)
    with rasterio.open(path, "r+") as file:
        file.write_mask(np.array([[True, False, True]]))
    np.testing.assert_array_equal(read_raster(path, utm_grid((1, 3))), [[5, np.nan, np.nan]])


def test_undeclared_fill_is_masked_before_averaging_unless_values_are_packed(tmp_path):
    values = np.full((200, 200), 80, np.int16)
    values[::15, ::15] = -9999
    path = write_raster(tmp_path / "a.tif", values, utm_grid((200, 200), 3))
    assert (read_raster(path, GRID) == 80).all()
    assert ["holds -9999" in message for message in check(tmp_path, path)] == [True]
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = [0.001], [10]
    assert read_raster(path, utm_grid((1, 1), 3)).values.item() == pytest.approx(0.001, abs=1e-6)


@pytest.mark.parametrize("fill", [65535, -999.9, -1])
def test_possible_fill_is_warned_of_only_where_it_counts(tmp_path, fill):
    values = np.random.default_rng(0).uniform(0, 100, (200, 200)).astype(np.float32)
    values[5, 5] = fill
    path = write_raster(tmp_path / "a.tif", values, utm_grid((200, 200), 3))
    assert [f"holds {fill}," in message for message in check(tmp_path, path)] == [True]
    assert check(tmp_path, path, range=[-1000, 65535]) == []
    boundary = write_shapes(tmp_path / "b.gpkg", [shapely.Polygon([(20, 0), (20, 20), (0, 20)])])
    assert check(tmp_path, path, area={"boundary": boundary, "resolution": 30}) == []


def test_check_says_how_much_land_is_empty(tmp_path, caplog):
    values = np.full((20, 20), 50, np.float32)
    values[0, 0] = np.inf
    with caplog.at_level("INFO", "conservai_geo"):
        assert check(tmp_path, write_raster(tmp_path / "a.tif", values, nodata=np.nan)) == []
    assert "a.tif has no data in under 1% of the study area (0.09 ha)." in caplog.messages
    (message,) = check(tmp_path, write_raster(tmp_path / "a.tif", np.ones((19, 20), np.uint8)))
    assert message.startswith("a.tif has no data in 5% of the study area (1.8 ha).")


def test_check_refuses_what_a_run_would(tmp_path):
    halves = np.repeat(np.uint8([[0], [1]]), 10, axis=0).repeat(20, axis=1)
    north, south = (write_raster(tmp_path / f"h{n}.tif", halves, nodata=n) for n in (1, 0))
    with pytest.raises(cg.InputError, match=r"no cell has data in all of h1\.tif, h0\.tif"):
        check(tmp_path, north, south)
    assert len(check(tmp_path, north, south, weights={"h1": 1})) == 2
    with pytest.raises(cg.InputError, match=r"none\.tif has no data in the study area"):
        check(tmp_path, write_raster(tmp_path / "none.tif", 0 * halves, nodata=0))
    (tmp_path / "scores.csv").write_text("0,0.5\n2,1\n")
    with pytest.raises(cg.InputError, match="does not list: 1"):
        check(tmp_path, south, table=tmp_path / "scores.csv")


def test_check_says_what_no_scene_reaches(tmp_path):
    half = make_item(tmp_path, "west", "2024-07-01", utm_grid((60, 30), 10))
    like = write_raster(tmp_path / "like.tif", np.ones((60, 60), np.uint8), utm_grid((60, 60), 10))
    imagery = {"catalog": str(write_catalog(tmp_path, [half]))}
    with pytest.warns(cg.DataWarning, match="has no scene in 48% of the study area"):
        cg.check(cg.Study(area={"like": like}, periods=YEAR, imagery=imagery))


def test_hash_follows_every_file_that_is_read(tmp_path):
    (tmp_path / "tiles").mkdir()
    tile = write_raster(tmp_path / "tiles/a.tif", np.uint8([[1]]))
    rasterio.shutil.copy(tile, tmp_path / "inner.vrt", driver="VRT")
    outer = (tmp_path / "inner.vrt").read_text().replace("tiles/a.tif", "inner.vrt")
    (tmp_path / "outer.vrt").write_text(outer)
    shapes = write_shapes(tmp_path / "b.shp", [shapely.box(0, 0, 1, 1)])
    changes = [
        (tmp_path / "outer.vrt", lambda: write_raster(tile, np.uint8([[2]]))),
        (tmp_path / "outer.vrt", lambda: (tmp_path / "tiles/a.tif.aux.xml").write_text(AUX)),
        (shapes, lambda: shapes.with_suffix(".cpg").write_text("1251")),
    ]
    for path, change in changes:
        before = fingerprint(path)
        assert fingerprint(path) == before
        change()
        assert fingerprint(path)["sha256"] != before["sha256"]


AUX = '<PAMDataset><PAMRasterBand band="1"><Scale>2</Scale></PAMRasterBand></PAMDataset>'
STUDY = """
area = {bbox = [14.99, 45.66, 15.07, 45.71], resolution = 100}
periods = {2024 = [2024-01-01, 2024-12-31]}
features.cover = {path = "world.tif", range = [0, 100]}
"""


def test_world_raster_in_a_fresh_process_with_another_programs_proj_data(tmp_path):
    grid = GeoBox.from_bbox((-180, -90, 180, 90), 4326, resolution=1)
    write_raster(tmp_path / "world.tif", np.full((180, 360), 60, np.uint8), grid)
    (tmp_path / "study.toml").write_text(STUDY)
    (tmp_path / "proj.db").touch()
    process = conservai("check", tmp_path / "study.toml", env={"PROJ_LIB": str(tmp_path)})
    assert (process.returncode, process.stderr) == (0, "")
    assert "63 × 57 cells" in process.stdout
