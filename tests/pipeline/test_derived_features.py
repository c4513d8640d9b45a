"""Distance, slope, shares, smoothing and peaks on synthetic data, against whole-array answers."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
from scipy import ndimage

import conservai_geo as cg
from conservai_geo import grid as grids
from conservai_geo.files import distances
from conservai_geo.habitat import neighbourhoods
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.steps import features
from tests.studies import (
    TWO_YEARS,
    assert_recomputable,
    utm_grid,
    write_raster,
    write_shapes,
)

WHOLE = utm_grid((90, 100))
INNER = np.s_[20:70, 25:85]
ROWS, COLUMNS = np.indices(WHOLE.shape.yx) + 0.5


@pytest.fixture
def small_blocks(monkeypatch):
    for module in grids, distances, neighbourhoods:
        monkeypatch.setattr(module, "BLOCK", 24)
    monkeypatch.setattr(distances, "MARGIN_METRES", 1500)


def study(folder, **own):
    """Return a study of the inner part of `WHOLE`."""
    like = write_raster(folder / "like.tif", np.ones((50, 60), np.uint8), WHOLE[INNER])
    plain = {"path": like, "range": [0, 1]}
    return {"area": {"like": like}, "features": {"plain": plain, **own}}


def derive(folder, values=None, grid=None, **keys):
    if values is not None:
        keys["path"] = write_raster(folder / "input.tif", values, grid)
    plan = Plan(cg.Study(**study(folder, own=keys)), [features.STEP], None)
    layer = plan.inputs[features.STEP].own["own"]["undated"]
    assert layer.chunks
    assert layer.dtype == np.float32
    return layer.values


@pytest.mark.parametrize("crs", [32633, 4326])
def test_distance_to_shapes_is_shapelys(tmp_path, small_blocks, crs):
    walk = np.random.default_rng(0).normal(0, 2, (60, 2)).cumsum(axis=0) + 40
    lake = shapely.box(60, 45, 80, 65).difference(shapely.box(65, 50, 75, 60))
    beyond = shapely.LineString([(0, 18), (100, 19)])
    shapes = [shapely.LineString(walk), lake, beyond, shapely.MultiPoint([(30, 65), (88, 30)])]
    drawn = gpd.read_file(write_shapes(tmp_path / "drawn.gpkg", shapes))
    drawn.segmentize(30).to_crs(crs).to_file(tmp_path / "all.gpkg", layer="ways")
    drawn[:1].to_file(tmp_path / "all.gpkg", layer="other")
    found = derive(
        tmp_path, path={"path": tmp_path / "all.gpkg", "layer": "ways"}, derive="distance"
    )
    cells = shapely.distance(shapely.points(COLUMNS, ROWS), shapely.GeometryCollection(shapes))
    np.testing.assert_allclose(found, 30 * cells[INNER], atol=1e-3)


def test_road_outside_the_area_counts(tmp_path):
    road = write_shapes(tmp_path / "road.gpkg", [shapely.LineString([(-300, -50), (-300, 150)])])
    found = derive(tmp_path, path=road, derive="distance")
    np.testing.assert_allclose(found, 30 * (COLUMNS + 300)[INNER])


@pytest.mark.parametrize("share", [0.0004, 0.01, 0.6])
def test_distance_to_classes_is_scipys(tmp_path, small_blocks, share):
    cover = np.where(np.random.default_rng(1).random(ROWS.shape) < share, 2, 1).astype(np.float32)
    cover[0, 0], cover[30:33, 40:50] = 3, np.nan
    expected = ndimage.distance_transform_edt(~np.isin(cover, [2, 3]), sampling=30) + 0 * cover
    found = derive(tmp_path, cover, classes=[2, 3], derive="distance")
    np.testing.assert_allclose(found, expected[INNER], rtol=1e-6)


def test_class_that_lies_only_far_outside_counts(tmp_path, small_blocks):
    cover = np.ones((90, 140), np.uint8)
    cover[:, 130] = 2
    found = derive(tmp_path, cover, classes=[2], derive="distance")
    np.testing.assert_allclose(found, 30 * (130.5 - COLUMNS)[INNER])


def test_narrow_river_on_an_empty_background_gives_distances_everywhere(tmp_path):
    rivers = np.full((270, 300), np.nan, np.float32)
    rivers[:, 150] = 1
    found = derive(tmp_path, rivers, utm_grid(rivers.shape, 10), classes=[1], derive="distance")
    np.testing.assert_allclose(found, 30 * abs(COLUMNS - 50.5)[INNER])


def test_slope_is_horns(tmp_path, small_blocks):
    heights = np.random.default_rng(2).normal(900, 20, ROWS.shape).astype(np.float32)
    rise = np.hypot(*(ndimage.sobel(heights.astype(float), axis) for axis in (0, 1))) / (8 * 30)
    found = derive(tmp_path, heights, derive="slope")
    np.testing.assert_allclose(found, np.degrees(np.arctan(rise))[INNER], atol=1e-4)


def test_plane_keeps_its_slope_beside_gaps_and_at_the_rasters_edge(tmp_path, small_blocks):
    heights = np.float32(30 * (0.6 * ROWS + 0.8 * COLUMNS))[INNER]
    heights[20:25, 22:26] = np.nan
    found = derive(tmp_path, heights, WHOLE[INNER], derive="slope")
    np.testing.assert_allclose(found, 45 + 0 * heights, atol=1e-3)


def test_slope_of_heights_in_degrees_is_over_metres(tmp_path):
    grid = WHOLE.to_crs(4326)
    latitudes = np.broadcast_to(grids.cell_centres(grid)[1][:, None], grid.shape.yx)
    heights = (latitudes - latitudes.min()) * 111_146  # the metres in a degree at 45.7° north
    np.testing.assert_allclose(derive(tmp_path, heights, grid, derive="slope"), 45, atol=0.2)


@pytest.mark.parametrize("radius", [90, 800])
def test_smoothing_is_the_mean_of_known_cells_in_a_circle(tmp_path, small_blocks, radius):
    cover = np.random.default_rng(3).integers(1, 4, ROWS.shape).astype(np.float32)
    cover[40:44, 30:60], cover[:, 70:] = np.nan, 1
    disc = np.hypot(*np.ogrid[-26:27, -26:27]) * 30 <= radius
    known = np.isfinite(cover)
    sums = [ndimage.correlate(1.0 * x, disc, mode="constant") for x in (cover >= 2, known)]
    expected = np.where(known, sums[0] / sums[1].clip(1), np.nan)
    found = derive(tmp_path, cover, classes=[2, 3], smooth=radius)
    np.testing.assert_allclose(found, expected[INNER], rtol=1e-6)


def test_finer_classes_give_their_share_of_a_cell(tmp_path):
    cover = np.tile(np.uint8([41, 11, 42]), (270, 100))
    found = derive(tmp_path, cover, utm_grid(cover.shape, 10), classes=[41, 42])
    np.testing.assert_allclose(found, 2 / 3, rtol=1e-6)


def test_class_that_is_not_there_and_a_tiny_radius_draw_warnings(tmp_path):
    with pytest.warns(UserWarning, match="lacks 7 in input.tif|smooth has no effect") as caught:
        assert not derive(tmp_path, np.uint8(ROWS), classes=[7], smooth=3).any()
    assert sum(own.category is cg.DataWarning for own in caught) == 2


def test_peaked_distance_by_period_makes_h_and_drives_connectivity(tmp_path):
    places = {"2020": 20, "2024": 40}
    paths = {
        year: {"path": write_shapes(tmp_path / f"{year}.gpkg", [shapely.box(-99, -99, x, 199)])}
        for year, x in places.items()
    }
    water = {"path": paths, "derive": "distance", "peak": [0, 300, 600, 1200]}
    more = {"periods": TWO_YEARS, "connectivity": {"from": "water", "radius": 90}}
    settings = cg.Study(**study(tmp_path, water=water), **more, weights={"water": 1})
    result = cg.run(settings, tmp_path / "out")
    for year, x in places.items():
        expected = np.interp(30 * (COLUMNS - x), water["peak"], [0, 1, 1, 0])[INNER]
        np.testing.assert_allclose(result.layers["habitat"].sel(period=year), expected, atol=1e-6)
    assert_recomputable(result.folder)
    assert {"2020.gpkg", "2024.gpkg"} <= {name.split("/")[-1] for name in result.manifest["inputs"]}
    assert "Water (score)" in str(result.manifest["declarations"])
    assert "1 at 300 to 600, and 0 again" in (result.folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"derive": "distance"}, "is a raster. Add `classes`"),
        ({"derive": "distance", "classes": [200]}, "has none of them"),
        ({"derive": "distance", "path": "far.gpkg"}, "none of its shapes lies"),
        ({"derive": "distance", "path": "far.gpkg", "band": 1}, "band belongs to a raster"),
        ({"path": {"path": "far.gpkg", "layer": "far"}}, 'needs derive = "distance"'),
        ({"path": "far.gpkg"}, 'derive = "distance"'),
        ({"derive": "slope", "classes": [1]}, "not from classes"),
        ({"table": "input.tif", "classes": [1]}, "classes has no use"),
        ({"classes": [1], "range": [0, 100]}, "a share, from 0 to 1"),
        ({"peak": [0, 1, 2], "range": [0, 1]}, "two ways"),
        ({"peak": [0, 2, 1]}, "three or four rising"),
        ({"smooth": 40_000}, "the most is 1,000"),
    ],
)
def test_check_refuses(tmp_path, monkeypatch, keys, message):
    monkeypatch.chdir(tmp_path)
    write_raster(tmp_path / "input.tif", np.uint8(ROWS))
    write_shapes(tmp_path / "far.gpkg", [shapely.Point(9000, 0)])
    with pytest.raises((ValueError, cg.InputError), match=message):
        cg.check(cg.Study(**study(tmp_path, own={"path": "input.tif", **keys})))
