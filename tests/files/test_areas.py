"""Vector files as programs really save them, and the grid that an area gets."""

import zipfile

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

import conservai_geo as cg
from conservai_geo.files.vectors import read_shapes
from conservai_geo.pipeline.area import read_area
from conservai_geo.study import sections
from tests.studies import write_raster, write_shapes

GEOD = pyproj.Geod(ellps="WGS84")
HALVES = [shapely.box(0, 0, 10, 20), shapely.box(10, 0, 20, 20)]
RING = "<coordinates>15,45 15.1,45 15.1,45.1 15,45.1 15,45</coordinates>"
POLYGON = f"<Polygon><outerBoundaryIs><LinearRing>{RING}</LinearRing></outerBoundaryIs></Polygon>"
PIN = "<Point><coordinates>15.05,45.05</coordinates></Point>"


def area(**keys):
    return read_area(sections.Area(**keys))


def zone_names(tmp_path, zones):
    like = write_raster(tmp_path / "like.tif", np.ones((20, 20), np.uint8))
    return list(area(like=like, zones=zones).zones["zone"])


def true_hectares(shape):
    return abs(GEOD.geometry_area_perimeter(shape.segmentize(0.01))[0]) / 1e4


def test_zipped_folder_is_read(tmp_path):
    write_shapes(tmp_path / "zones.shp", HALVES, name=["W", "E"])
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        for part in tmp_path.glob("zones.*"):
            archive.write(part, f"My reserve/GIS/{part.name}")
            archive.writestr(f"__MACOSX/My reserve/GIS/._{part.name}", "")
    assert zone_names(tmp_path, tmp_path / "download.zip") == ["W", "E"]


@pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
@pytest.mark.parametrize(
    "body",
    [
        f"<Placemark>{PIN}</Placemark><Placemark>{POLYGON}</Placemark>",
        f"<Placemark><MultiGeometry>{PIN}{POLYGON}</MultiGeometry></Placemark>",
        f"<Folder><name>Pins</name><Placemark>{PIN}</Placemark></Folder>"
        f"<Folder><name>Park</name><Placemark>{POLYGON}</Placemark></Folder>",
    ],
    ids=["beside", "joined", "folders"],
)
def test_pin_in_a_kml_is_left_out(tmp_path, body):
    path = tmp_path / "park.kml"
    path.write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>'
    )
    (shape,) = read_shapes(path, None, {2}).geometry
    assert shape.equals(shapely.box(15, 45, 15.1, 45.1))


def test_shapes_of_the_wrong_kind_are_warned_of_or_refused(tmp_path):
    path = write_shapes(tmp_path / "a.gpkg", [HALVES[0], shapely.Point(1, 1)])
    with pytest.warns(cg.DataWarning, match="feature 2, a Point"):
        read_shapes(path, None, {2})
    with pytest.raises(cg.InputError, match="lines are needed"):
        read_shapes(path, None, {1})


@pytest.mark.parametrize(
    ("names", "encoding", "cpg"),
    [
        (["Forêt", "Cœur"], "cp1252", "UTF-8"),
        (["Forêt", "Cœur"], "cp1252", None),
        (["Café", "Mirador"], "cp1252", None),
        (["Forêt", "ป่าไม้"], "utf-8", None),
        (["Forêt", "वन"], "utf-8", "1252"),
        (["Лес", "Луг"], "cp1251", "1251"),
    ],
)
def test_shapefile_names_survive_a_wrong_or_absent_cpg(tmp_path, names, encoding, cpg):
    path = write_shapes(tmp_path / "z.shp", HALVES, name=names)
    gpd.read_file(path).to_file(path, encoding=encoding)
    path.with_suffix(".cpg").unlink()
    if cpg:
        path.with_suffix(".cpg").write_text(cpg)
    assert zone_names(tmp_path, path) == names


def test_blank_feature_is_left_out_and_a_bow_tie_repaired(tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (20, 20), (20, 0), (0, 20)])
    path = write_shapes(tmp_path / "z.gpkg", [None, bow_tie])
    with pytest.warns(cg.DataWarning, match="1 feature.* no shape"):
        assert read_shapes(path, None, {2}).area.to_dict() == {1: 200 * 30**2}


def test_local_coordinate_system_is_named(tmp_path):
    path = write_shapes(tmp_path / "site.shp", HALVES)
    path.with_suffix(".prj").write_text('LOCAL_CS["site",UNIT["Meter",1.0]]')
    with pytest.raises(cg.InputError, match=r"site\.shp .* not tied to the Earth"):
        area(boundary=path)


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"park_name": ["Kinabalu"] * 2}, ["1", "2"]),
        ({"park_name": ["Kinabalu"] * 2, "block": ["W", "E"]}, ["W", "E"]),
        ({"name": ["Kinabalu"] * 2, "zone": ["W", "E"]}, ["W", "E"]),
    ],
)
def test_a_constant_column_does_not_merge_zones(tmp_path, columns, names):
    assert zone_names(tmp_path, write_shapes(tmp_path / "z.gpkg", HALVES, **columns)) == names


@pytest.mark.parametrize(
    "shape",
    [
        shapely.box(179.9, -17, -179.9, -16.9),
        shapely.box(179.9, -17, 180.1, -16.9),
        shapely.box(179.9, -17, 180, -16.9) | shapely.box(-180, -17, -179.9, -16.9),
    ],
)
def test_boundary_across_180_has_its_true_area(tmp_path, shape):
    gpd.GeoSeries([shape], crs=4326).to_file(tmp_path / "b.gpkg")
    found = area(boundary=tmp_path / "b.gpkg", resolution=100)
    expected = true_hectares(shapely.box(0, -17, 0.2, -16.9))
    assert found.boundary.area.sum() / 1e4 == pytest.approx(expected, rel=0.003)
    for east in (-179.9, 180.1):
        assert area(bbox=(179.9, -17, east, -16.9), resolution=100).grid == found.grid


def test_parts_too_far_apart_for_one_utm_zone_keep_their_hectares(tmp_path):
    parks = shapely.box(10, -5, 11, -4) | shapely.box(40, -5, 41, -4)
    gpd.GeoSeries([parks], crs=4326).to_file(tmp_path / "b.gpkg")
    found = area(boundary=tmp_path / "b.gpkg", resolution=2000)
    assert found.boundary.area.sum() / 1e4 == pytest.approx(true_hectares(parks), rel=1e-4)
    with pytest.raises(cg.InputError, match="times their size"):
        area(boundary=tmp_path / "b.gpkg", resolution=2000, crs=32735)


@pytest.mark.parametrize(
    ("crs", "width", "height"), [("+proj=sinu +R=6371007", 200, 200), ("EPSG:32755", 160, 240)]
)
def test_like_gives_cells_that_are_square_on_the_ground(tmp_path, crs, width, height):
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(145, -37)
    grid = GeoBox((30, 30), Affine(width, 0, x, 0, -height, y), crs)
    path = write_raster(tmp_path / "like.tif", np.ones((30, 30), np.uint8), grid)
    with pytest.warns(cg.DataWarning, match="as long as they are wide"):
        found = area(like=path)
    assert (found.grid.crs.epsg, found.grid.affine.a, found.grid.affine.e) == (32755, 200, -200)
    assert found.boundary.area.sum() == pytest.approx(900 * width * height, rel=0.005)


def test_chosen_crs_that_stretches_cells_is_warned_of():
    with pytest.warns(cg.DataWarning, match="depend on direction"):
        area(bbox=(15, 50, 15.1, 50.1), crs=6933)


def test_like_a_raster_of_the_world_is_refused(tmp_path):
    grid = GeoBox.from_bbox((-180, -90, 180, 90), 4326, resolution=10)
    with pytest.raises(cg.InputError, match=r"world\.tif spans more of the world"):
        area(like=write_raster(tmp_path / "world.tif", np.ones((18, 36), np.uint8), grid))
