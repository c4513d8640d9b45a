"""One synthetic landscape, saved in many ways, must give one H and the same hectares."""

import math

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.windows import Window
from scipy import ndimage

import conservai_geo as cg
from conservai_geo.files.rasters import read_raster, regrid
from conservai_geo.grid import as_layer, cell_centres
from conservai_geo.habitat import Term, habitat_index
from conservai_geo.habitat.zones import hectares_by_class
from conservai_geo.pipeline.area import read_area
from conservai_geo.study import sections

MERCATOR = 20_037_508.342789244
SINUSOIDAL = "+proj=sinu +R=6371007.181 +units=m"
# Each map's CRS, and its west, south, east and north.
WORLDS = {
    "degrees": ("EPSG:4326", (-180, -90, 180, 90)),
    "0 to 360": ("EPSG:4326", (0, -90, 360, 90)),
    "mercator": ("EPSG:3857", (-MERCATOR, -MERCATOR, MERCATOR, MERCATOR)),
    "sinusoidal": (SINUSOIDAL, (-20_015_109.354, -10_007_554.677, 20_015_109.354, 10_007_554.677)),
}
MARKS = ["nan", "declared", "undeclared", "mask", "mask and nan", "alpha"]
_RANDOM = np.random.default_rng(0)
PLACES = [(180, -17), (0, 52), *_RANDOM.uniform((-180, -55), (180, 55), (3, 2)).round(2).tolist()]


def cover(grid, place):
    """Percent cover in smooth waves, with a round lake of no data."""
    degrees = pyproj.Transformer.from_crs(grid.crs.wkt, 4326, always_xy=True)
    longitude, latitude = degrees.transform(*np.meshgrid(*cell_centres(grid)))
    east = ((longitude - place[0] + 180) % 360 - 180) * 111 * math.cos(math.radians(place[1]))
    north = (latitude - place[1]) * 111
    values = 50 + 25 * np.sin(east / 12) + 20 * np.cos(north / 9 + 1)
    return np.where(np.hypot(east - 8, north + 6) < 7, np.nan, values).astype(np.float32)


def around(place, degrees=0.5):
    return place[0] - degrees, place[1] - degrees, place[0] + degrees, place[1] + degrees


def save(path, grid, windows, place, mark):
    """Write the landscape in some windows of a file that is otherwise empty."""
    nodata = {"nan": np.nan, "mask and nan": np.nan, "declared": -1}.get(mark)
    profile = {"crs": grid.crs.wkt, "transform": grid.affine, "nodata": nodata, "dtype": "float32"}
    profile |= {"count": 2, "alpha": "YES"} if mark == "alpha" else {"count": 1}
    with rasterio.open(
        path, "w", "GTiff", *grid.shape.xy, tiled=True, sparse_ok=True, **profile
    ) as f:
        for window in windows:
            values = cover(grid[window.toslices()], place)
            fill = {"nan": np.nan, "declared": -1, "undeclared": -9999}.get(mark, 0)
            f.write(np.nan_to_num(values, nan=fill), 1, window=window)
            if mark == "alpha":
                f.write(255 * np.float32(np.isfinite(values)), 2, window=window)
            elif mark.startswith("mask"):
                f.write_mask(np.isfinite(values), window=window)
    return path


def world(path, kind, place, mark, columns=40_000):
    crs, (west, south, east, north) = WORLDS[kind]
    side = (east - west) / columns
    grid = GeoBox(
        (round((north - south) / side), columns), Affine(side, 0, west, 0, -side, north), crs
    )
    to_map = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    windows, whole = [], Window(0, 0, *grid.shape.xy)
    for longitude in (place[0] - 0.01, place[0] + 0.01):
        x, y = to_map.transform((longitude + 180) % 360 - 180, place[1])
        column, row = map(int, ~grid.affine @ (x % 360 if kind == "0 to 360" else x, y))
        windows.append(Window(column - 100, row - 50, 200, 100).intersection(whole))
    return save(path, grid, windows, place, mark)


def area_at(place):
    west, south, east, north = around(place, 0.2)
    bbox = (west + 180) % 360 - 180, south, (east + 180) % 360 - 180, north
    return sections.Area(bbox=bbox, resolution=1000)


def assert_same(layer, area, place):
    true = as_layer(cover(area.grid, place), area.grid).chunk()
    found, expected = (
        habitat_index(xr.Dataset({"cover": own}), {"cover": Term(1, 0, 100)})
        for own in (layer, true)
    )
    errors = abs(found - expected).values
    # H changes by up to 0.03 a km. Only at the shore and at a seam is the nearest cell taken.
    assert np.nanmax(errors) < 0.04
    assert np.nanmean(errors) < 0.004
    lake = expected.isnull().values
    shore = ndimage.binary_dilation(lake, iterations=2) & ~ndimage.binary_erosion(
        lake, iterations=2
    )
    np.testing.assert_array_equal(found.isnull().values[~shore], lake[~shore])
    first, second = (
        hectares_by_class(own, area.inside, None, [0.4, 0.6])["hectares"]
        for own in (found, expected)
    )
    # An averaged cell has data if any of it has, so the 44 km of shore may move by a cell.
    np.testing.assert_allclose(first, second, rtol=0, atol=44 * 100)


@pytest.mark.parametrize("kind", WORLDS)
@pytest.mark.parametrize("number", range(len(PLACES)))
def test_any_map_of_the_world(tmp_path, kind, number):
    place, mark = PLACES[number], MARKS[(number + list(WORLDS).index(kind)) % len(MARKS)]
    area = read_area(area_at(place))
    layer = read_raster(world(tmp_path / "a.tif", kind, place, mark), area.grid)
    assert_same(layer.compute().chunk(), area, place)


@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize("turn", [-360, 0])
def test_any_mark_of_no_data_and_longitudes_past_180(tmp_path, mark, turn):
    place = PLACES[0]
    grid = GeoBox.from_bbox(around((place[0] + turn, place[1])), 4326, resolution=0.004)
    path = save(tmp_path / "a.tif", grid, [Window(0, 0, *grid.shape.xy)], place, mark)
    area = read_area(area_at(place))
    assert_same(read_raster(path, area.grid).compute().chunk(), area, place)


@pytest.mark.parametrize("smooth", [True, False])
@pytest.mark.parametrize("resolution", [300, 5000, 30_000])
@pytest.mark.parametrize(("west", "place"), [(0, (0, 52)), (-180, (180, -17))])
def test_the_seam_of_a_world_raster_leaves_no_trace(west, place, resolution, smooth, tmp_path):
    values = np.random.default_rng(1).random((100, 3600), np.float32)
    grid = read_area(area_at(place).model_copy(update={"resolution": resolution})).grid
    layers = []
    for start, own in ((west, values), (west + 180, np.roll(values, -1800, axis=1))):
        affine = Affine(0.1, 0, start, 0, -0.1, place[1] + 5)
        path = tmp_path / f"{start}.tif"
        with rasterio.open(path, "w", "GTiff", 3600, 100, 1, 4326, affine, "float32") as file:
            file.write(own, 1)
        layers.append(read_raster(path, grid, smooth=smooth).values)
    assert np.isfinite(layers).all()
    np.testing.assert_allclose(*layers, atol=1e-5)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_plugins_layer_may_pass_180_too(lazy):
    place, area = PLACES[0], read_area(area_at(PLACES[0]))
    grid = GeoBox.from_bbox(around(place), 4326, resolution=0.01)
    layer = as_layer(cover(grid, place), grid)
    assert_same(regrid(layer.chunk(40) if lazy else layer, area.grid), area, place)


@pytest.mark.parametrize("kind", [*WORLDS, "unsplit"])
@pytest.mark.parametrize("place", PLACES)
def test_zones_of_the_whole_world_share_out_the_area(tmp_path, place, kind):
    """Zones meet along a parallel through the study, with no vertex within thousands of km."""
    edges = [0, 180, 360] if kind == "0 to 360" else [-180, 0, 180]
    boxes = {
        name: shapely.MultiPolygon([shapely.box(x, y, x + 180, top) for x in edges[:2]])
        for name, y, top in (("S", -80, place[1]), ("N", place[1], 80))
    }
    if kind == "unsplit":
        west, east = ((place[0] + step + 180) % 360 - 180 for step in (-9, 9))
        boxes = {"S": shapely.box(west, place[1] - 9, east, place[1])}
        boxes["N"] = shapely.box(west, place[1], east, place[1] + 9)
    far = (place[0] + 360) % 360 - 180
    boxes["far"] = shapely.box(far - 20, -20, far + 20, 20) & shapely.box(-180, -90, 180, 90)
    zones = gpd.GeoDataFrame({"name": list(boxes)}, geometry=list(boxes.values()), crs=4326)
    if kind in ("mercator", "sinusoidal"):
        zones = zones.set_geometry(zones.segmentize(0.05)).to_crs(WORLDS[kind][0])
    zones.to_file(tmp_path / "zones.gpkg")
    area = read_area(sections.Area(**dict(area_at(place)) | {"zones": tmp_path / "zones.gpkg"}))
    habitat = as_layer(np.ones(area.grid.shape.yx), area.grid).chunk()
    table = hectares_by_class(habitat, area.inside, area.zones, [0.5])
    degrees = pyproj.Transformer.from_crs(area.grid.crs.wkt, 4326, always_xy=True)
    north = degrees.transform(*np.meshgrid(*cell_centres(area.grid)))[1] > place[1]
    expected = {"Whole area": north.size, "N": north.sum(), "S": (~north).sum()}
    cells = table.groupby("zone")["hectares"].sum() / 100
    assert cells.to_dict() == pytest.approx(expected, abs=1)


@pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
def test_whole_runs_agree(tmp_path):
    place, found = PLACES[0], []
    for kind, mark in (("0 to 360", "undeclared"), ("mercator", "alpha")):
        study = cg.Study(
            area=area_at(place),
            periods={"2024": ["2024-01-01", "2024-12-31"]},
            features={
                "cover": {"path": world(tmp_path / "a.tif", kind, place, mark), "range": [0, 100]}
            },
        )
        found.append(cg.run(study, tmp_path / kind).manifest["habitat"]["2024"])
    true = cover(read_area(area_at(place)).grid, place)
    for habitat in found:
        assert habitat["mean"] == pytest.approx(np.nanmean(true) / 100, abs=0.003)
        assert habitat["hectares"] == pytest.approx(np.isfinite(true).sum() * 100, rel=0.01)
