"""A table, layer, set of shapes or survey gives what its file gives."""

import json
import tempfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from shapely import LineString, MultiPolygon, box

import conservai_geo as cg
from conservai_geo.files.rasters import read_raster
from conservai_geo.files.vectors import read_shapes
from conservai_geo.plugin.tools import as_path
from tests.notebook.calls import COVER, GRID, OWL, degrees, field_work, shapes
from tests.studies import TWO_YEARS, write_raster

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")

CLASSES = COVER.copy(data=np.where(COVER > 0.5, 41, 11).astype("u1"))


def whole_study(given):
    """Pass every input through `given`, which may save it."""
    sites, tables, fixes = field_work()
    cores = given("cores.gpkg", shapes([box(1, 2, 5, 9), box(24, 20, 29, 28)], name=["A", "B"]))
    road = given("road.gpkg", shapes([LineString([(15, 0), (16, 30)])]))
    zones = shapes([box(0, 0, 15, 30), box(15, 0, 30, 30)], name=["West", "Östra"])
    costs = pd.DataFrame({"class": [11, 41], "resistance": [20.5, 1]})
    return cg.Study(
        area={"like": given("cover.tif", COVER), "zones": given("zones.gpkg", zones.to_crs(4326))},
        features={
            "cover": {"path": given("cover.tif", COVER), "range": [0, 1]},
            "road": {"path": road, "derive": "distance"},
        },
        biodiversity={
            "sources": [{"plugin": "survey", "path": given("survey", tables)}],
            "method": "kriging",
        },
        species={"names": "Lynx lynx", "records": given("records.csv", fixes)},
        connectivity={
            "resistance": given("classes.tif", CLASSES),
            "table": given("costs.csv", costs),
            "cores": cores,
            "barriers": [{"path": road, "resistance": 100}],
            "radius": 60,
        },
        corridors={"lynx": {"cores": {"path": cores, "names": "name"}, "roads": road}},
        learn={"sites": given("sites.csv", sites), "column": "score", "buffer": 30},
        scenarios={"wider": {"cut": road, "width": 90}},
        priorities={
            "budget": 0.3,
            "protected": cores,
            "rasters": {"own": given("cover.tif", COVER)},
            "draws": 0,
        },
    )


def saved(path, value):
    if isinstance(value, dict):
        path.mkdir()
        for name, table in value.items():
            saved(path / f"{name}.csv", table)
    elif path.suffix == ".csv":
        (degrees(value) if "geometry" in value else value).to_csv(path, index=False)
    elif path.suffix == ".gpkg":
        value.to_file(path)
    else:
        write_raster(path, value)
    return path


def test_a_study_of_objects_gives_the_result_of_its_files_and_shares_their_cache(tmp_path):
    cache = tmp_path / "cache"
    files = whole_study(lambda name, value: saved(tmp_path / name, value))
    expected = cg.run(files, tmp_path / "files", cache=cache)
    entries = {path: path.stat().st_mtime_ns for path in cache.rglob("*.npz")}
    assert entries

    def survey_or_same(name, value):
        return cg.read_survey(value) if name == "survey" else value

    found = cg.run(whole_study(survey_or_same), tmp_path / "objects", cache=cache)
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*.npz")} == entries
    for group in ("layers", "scenarios"):
        xr.testing.assert_equal(getattr(found, group), getattr(expected, group))
    assert found.manifest["tables"] == expected.manifest["tables"]
    for name in found.manifest["tables"]:
        ours, theirs = (
            x.table(name).drop(columns="source", errors="ignore") for x in (found, expected)
        )
        pd.testing.assert_frame_equal(ours, theirs)

    assert found.manifest["study"]["area"]["zones"]["path"] == "area.zones (GeoDataFrame)"
    assert len(found.manifest["inputs"]["area.like (DataArray)"]["sha256"]) == 64
    written = json.dumps(found.manifest) + (found.folder / "report.html").read_text("utf-8")
    assert f"{tempfile.gettempdir()}/conservai-" not in written


def test_the_same_content_is_the_same_file_and_later_edits_do_not_reach_it():
    zones = shapes([box(0, 0, 15, 30)], name=["West"])
    first = as_path(zones, "zones")
    assert as_path(zones.copy(), "zones") == first
    zones.loc[0, "name"] = "East"
    assert as_path(zones, "zones") != first
    assert read_shapes(first, None, {2})["name"].tolist() == ["West"]


def test_a_layer_of_periods_gives_each_period_its_own(tmp_path):
    cover = xr.concat([COVER, COVER / 2], "period").assign_coords(period=[2020, 2024])
    features = {"cover": {"path": cover.chunk(), "range": [0, 1]}}
    result = cg.run(cg.Study(area={"like": COVER}, periods=TWO_YEARS, features=features), tmp_path)
    np.testing.assert_allclose(result.layers["habitat"], cover, atol=1e-6)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x.squeeze().T,
        lambda x: x.isel(y=slice(None, None, -1)),
        lambda x: x.chunk(7).rename("cover").to_dataset(),
    ],
)
def test_a_layer_keeps_its_place_no_data_and_scale_however_it_is_held(tmp_path, change, masked):
    values = np.arange(900, dtype="i2").reshape(30, 30) % 201
    path = write_raster(tmp_path / "packed.tif", values, nodata=200)
    with rioxarray.open_rasterio(path) as opened:
        opened.assign_attrs(scale_factor=0.5).rio.to_raster(path := tmp_path / "scaled.tif")
    with rioxarray.open_rasterio(path, mask_and_scale=masked) as layer:
        found = read_raster(as_path(change(layer), "cover"), GRID)
    np.testing.assert_array_equal(found, np.where(values == 200, np.nan, values / 2))


def test_attributes_that_arithmetic_left_behind_are_not_applied():
    stale = {"_FillValue": 0, "scale_factor": 1e-4}
    for derived in CLASSES == 41, COVER:
        found = read_raster(as_path(derived.assign_attrs(stale), "cover"), GRID)
        np.testing.assert_array_equal(found, derived)
    layers = {"forest": COVER, "protected": (COVER > 0.9).assign_attrs(_FillValue=1)}
    plan = cg.planning.prioritize(layers["forest"], budget=0.2, protected=layers["protected"])
    assert plan.features["before"].item() > 0


def test_a_users_own_name_does_not_make_shapes_a_table():
    usual = {"area": {"like": COVER}, "features": {"cover": {"path": COVER, "range": [0, 1]}}}
    scenarios = {"sites": {"clear": shapes([box(0, 0, 5, 5)])}}
    study = cg.Study(**usual, scenarios=scenarios, priorities={"rasters": {"tracks": COVER}})
    assert cg.check(study).shape == COVER.shape


def test_shapes_keep_their_order_index_and_awkward_columns():
    drawn = [box(9, 9, 10, 10), None, MultiPolygon([box(0, 0, 1, 1), box(2, 2, 3, 3)])]
    frame = shapes(drawn, fid=[7, 7, 7], tags=[[1], [], None], size=[1, None, 3])
    frame = frame.assign(middle=frame.centroid).set_axis(["c", "b", "a"]).rename_geometry("outline")
    with pytest.warns(cg.DataWarning, match="1 feature"):
        found = read_shapes(as_path(frame, "zones"), None, {2})
    assert found["index"].tolist() == ["c", "a"]
    assert found.geometry.geom_equals(frame.geometry.dropna(), align=False).all()
    assert len(read_shapes(as_path(frame.geometry[:1], "zones"), None, {2})) == 1


def test_a_survey_is_used_as_it_is():
    survey = cg.read_survey(field_work()[1])
    pigs = survey.detections.assign(
        species=survey.detections["species"].map({OWL: "Sus domesticus"}.get)
    )
    own = cg.Survey(survey.deployments, pigs.dropna(subset="species"), "acoustic")
    study = cg.Study(area={"like": COVER}, biodiversity={"sources": [own]})
    again = cg.read_survey(study.biodiversity.sources[0].path)
    assert again.sensor == "acoustic" and again.detections.equals(own.detections)
    assert OWL not in set(cg.read_survey(survey, exclude="Strix").detections["species"])
    with pytest.raises(cg.InputError, match="read already, so taxon_class cannot"):
        cg.read_survey(survey, taxon_class="Aves")


def test_readers_take_tables_and_points(tmp_path):
    _, tables, fixes = field_work()
    path = saved(tmp_path / "fixes.csv", fixes)
    for read in cg.species.read_records, cg.species.read_tracks:
        pd.testing.assert_frame_equal(read(fixes), read(path))
        assert len(read(read(path))) == len(read(path))
    stations = tables["deployments"]
    expected = cg.surveys.read_deployments(saved(tmp_path / "stations.csv", stations))
    pd.testing.assert_frame_equal(
        cg.surveys.read_deployments(stations.set_index("station")), expected
    )
    for table in pd.DataFrame({"class": [11, 41], "cost": [9, 1]}), pd.Series({11: 9, 41: 1}):
        found = cg.connectivity.resistance_from_classes(CLASSES, table)
        np.testing.assert_array_equal(found, np.where(CLASSES == 11, 9, 1))


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"area": {"boundary": gpd.GeoSeries([box(0, 0, 1, 1)])}}, r"area.boundary .* no CRS"),
        ({"area": {"like": xr.DataArray(np.ones((3, 3)))}}, r"area.like \(DataArray\) needs"),
        ({"area": {"like": COVER.isel(x=[0, 1, 2, 9])}}, "evenly spaced"),
        ({"area": {"like": pd.DataFrame({"a": [1]})}}, r"^area.like \(DataFrame\) cannot be read"),
        ({"area": {"like": COVER.expand_dims(a=2, b=2)}}, "Select one map"),
        ({"learn": {"sites": shapes([box(0, 0, 1, 1)]), "column": "a"}}, "points are needed"),
        ({"learn": {"sites": COVER, "column": "a"}}, "a table is needed"),
        ({"name": pd.DataFrame({"a": [1]})}, "name: give text"),
    ],
)
def test_an_unsuitable_object_is_refused_by_its_key(sections, words):
    usual = {"area": {"like": COVER}, "features": {"cover": {"path": COVER, "range": [0, 1]}}}
    with pytest.raises(cg.InputError, match=words) as error:
        cg.check(cg.Study(**usual | sections))
    assert "conservai-" not in str(error.value)
