"""Whole studies on small synthetic rasters."""

import geopandas as gpd
import numpy as np
import pytest
import shapely
import xarray as xr
from odc.geo.geobox import GeoBox

import conservai_geo as cg
from conservai_geo.pipeline.area import read_area
from conservai_geo.study import sections
from tests.studies import TWO_YEARS, assert_recomputable, cover_study, write_raster, write_shapes

FOREST = np.full((70, 70), 100.0)
WINDOW = {"from": "cover", "radius": 360}


def run(tmp_path, study):
    return cg.run(cg.Study(**study), tmp_path / "out")


def test_c_sees_a_road_and_not_the_border(tmp_path):
    resistance = np.ones((70, 70), np.float32)
    resistance[:, 35] = 1000
    circuit = {"resistance": write_raster(tmp_path / "r.tif", resistance), "radius": 360}
    result = run(tmp_path, cover_study(tmp_path, FOREST, connectivity=circuit))
    across = result.layers["connectivity"].values[0, 35]
    assert across[37] < 0.5 < across[47]
    assert across[37] < across[40] < across[47]
    np.testing.assert_allclose(across[:8], 1, atol=1e-5)


def test_land_beyond_the_boundary_still_connects(tmp_path):
    cover = FOREST.copy()
    cover[:, 40:] = 0
    study = cover_study(tmp_path, cover, connectivity=WINDOW)
    study["area"] = {"like": write_raster(tmp_path / "part.tif", np.uint8(FOREST[:, :40]))}
    across = run(tmp_path, study).layers["connectivity"].values[0, 35]
    assert across[-1] < 0.8 < across[0]


def test_hectares_add_up_by_zone_and_class_without_what_is_excluded(tmp_path):
    cover = np.full((20, 20), 90.0)
    cover[:, :5], cover[0, 10:] = 10, np.nan
    zones = [shapely.box(0, 0, 10, 20), shapely.box(10, 0, 20, 20)]
    area = {
        "zones": write_shapes(tmp_path / "zones.gpkg", zones, name=["=West()", "East"]),
        "exclude": write_shapes(tmp_path / "lake.gpkg", [shapely.box(0, 10, 5, 20)]),
    }
    result = run(tmp_path, cover_study(tmp_path, cover, area=area, output={"zarr": True}))
    cells = result.table("hectares").set_index(["zone", "habitat_class"])["hectares"] / 0.09
    assert cells[cells > 0].round(6).to_dict() == {
        ("Whole area", "0 to 0.2"): 50,
        ("Whole area", "0.8 to 1"): 290,
        ("Whole area", "no data"): 10,
        ("=West()", "0 to 0.2"): 50,
        ("=West()", "0.8 to 1"): 100,
        ("East", "0.8 to 1"): 190,
        ("East", "no data"): 10,
    }
    assert ",=West" not in (result.folder / "tables/hectares.csv").read_text()
    assert_recomputable(result.folder)
    with xr.open_zarr(result.folder / "layers.zarr", decode_coords="all") as stored:
        np.testing.assert_array_equal(stored["habitat"], result.layers["habitat"])
        assert stored.odc.geobox == result.grid


def test_two_land_cover_years_are_compared_through_class_tables(tmp_path):
    before = np.full((70, 70), 41, np.uint8)
    after = before.copy()
    after[20:30, 20:40], after[50, 50] = 82, 11
    maps = {
        y: write_raster(tmp_path / f"{y}.tif", v)
        for y, v in zip(TWO_YEARS, (before, after), strict=True)
    }
    (tmp_path / "scores.csv").write_text("class,score\n41,1\n82,0.2\n11,0\n")
    (tmp_path / "resistance.csv").write_text("41,1\n82,200\n11,missing\n")
    study = {
        "area": {"like": maps["2020"]},
        "periods": TWO_YEARS,
        "features": {"land": {"path": maps, "table": tmp_path / "scores.csv"}},
        "connectivity": {"resistance": maps, "table": tmp_path / "resistance.csv", "radius": 300},
    }
    result = run(tmp_path, study)
    np.testing.assert_allclose(result.change["land"][0, 25, 30], -0.8 * 2 / 4.5, rtol=1e-6)
    assert result.change["connectivity"][0, 25, 30] < -0.1
    assert result.layers["connectivity"][1, 50, 50] == 0
    assert (
        result.table("change_patches")
        .iloc[0]
        .geometry.contains(shapely.Point(result.grid.affine @ (30, 25)))
    )

    study["connectivity"]["keep_first"] = True
    assert not run(tmp_path, study).change["connectivity"].any()
    (tmp_path / "scores.csv").write_text("41,1\n11,0\n")
    with pytest.raises(cg.InputError, match=r"2024\.tif.*82|82.*2024\.tif"):
        run(tmp_path, study)


@pytest.mark.parametrize("line", [[(35.5, -5), (35.5, 75)], [(0, 0), (70, 70)]])
@pytest.mark.parametrize("radius", [360, 900])
def test_road_through_forest_halves_c_beside_it(tmp_path, line, radius):
    road = write_shapes(tmp_path / "road.gpkg", [shapely.LineString(line)])
    circuit, scenarios = WINDOW | {"radius": radius}, {"road": {"cut": road, "width": 10}}
    result = run(tmp_path, cover_study(tmp_path, FOREST, connectivity=circuit, scenarios=scenarios))
    after = result.scenarios.sel(scenario="road")
    beside = np.s_[35, [33, 37]]
    assert (
        after["connectivity"].values[beside] <= result.layers["connectivity"].values[0][beside] / 2
    ).all()
    on_road = 2.5 / 4.5 * after["connectivity"].values[35, 35]
    assert after["habitat"].values[35, 35] == pytest.approx(on_road, abs=1e-6)
    assert result.manifest["scenarios"]["road"]["mean"] < result.manifest["habitat"]["2024"]["mean"]


def test_cutting_a_corridor_separates_its_cores_and_restoring_joins_them(tmp_path):
    cover = np.zeros((40, 70))
    cover[:, :15] = cover[:, 55:] = cover[18:22] = 100
    patches = [shapely.box(2, 5, 12, 35), shapely.box(58, 5, 68, 35)]
    gap = write_shapes(tmp_path / "gap.gpkg", [shapely.box(30, 15, 40, 25)])
    belt = write_shapes(tmp_path / "belt.gpkg", [shapely.box(15, 2, 55, 12)])
    cores = write_shapes(tmp_path / "cores.gpkg", patches, name=["West", "East"])
    scenarios = {"cleared": {"clear": gap}, "restored": {"restore": belt}}
    circuit = {"from": "cover", "cores": cores}
    result = run(tmp_path, cover_study(tmp_path, cover, connectivity=circuit, scenarios=scenarios))
    resistance = result.table("core_resistances").set_index("scenario")["resistance"]
    assert resistance["restored"] < resistance[""] < resistance["cleared"] / 2
    assert (
        result.scenarios["connectivity_change"].sel(scenario="cleared")[18:22, 15:55].mean() < -0.1
    )
    assert result.scenarios["habitat_change"].sel(scenario="restored")[7, 35] >= 2 / 4.5
    pinch = result.table("pinch_points").query("scenario == ''").iloc[0].geometry
    assert pinch.contains(shapely.Point(result.grid.affine @ (35, 20)))


def test_planted_weights_are_learned_from_site_scores(tmp_path):
    random = np.random.default_rng(0)
    cover, water = random.uniform(0, 100, (2, 70, 70)).astype(np.float32)
    study = cover_study(tmp_path, cover)
    study["features"]["water"] = {
        "path": write_raster(tmp_path / "w.tif", water),
        "range": [0, 100],
    }
    rows, columns = random.integers(0, 70, (2, 120))
    points = shapely.points(columns + 0.5, rows + 0.5)
    sites = gpd.read_file(write_shapes(tmp_path / "sites.gpkg", points)).to_crs(4326)
    table = sites.get_coordinates().set_axis(["longitude", "latitude"], axis=1)
    table["score"] = (0.7 * cover + 0.3 * water)[rows, columns] + random.normal(0, 2, 120)
    table.to_csv(tmp_path / "sites.csv", index=False)
    study["learn"] = {"sites": tmp_path / "sites.csv", "column": "score", "buffer": 0}
    manifest = run(tmp_path, study).manifest
    assert manifest["terms"]["cover"]["weight"] == pytest.approx(0.7, abs=0.05)
    assert manifest["weights"] == "learned"

    saved = tmp_path / "out/weights.json"
    content, study["learn"] = saved.read_bytes(), {"saved": saved}
    with pytest.warns(cg.DataWarning, match="learned elsewhere"):
        assert run(tmp_path, study).manifest["terms"] == manifest["terms"]
    assert saved.read_bytes() == content


def test_run_does_not_replace_its_own_input(tmp_path):
    study = cover_study(tmp_path, FOREST)
    earlier = run(tmp_path, study).folder / "layers/2024/habitat.tif"
    study["features"]["surface_water"] = {"path": earlier, "range": [0, 1]}
    with pytest.raises(cg.InputError, match=r"habitat\.tif is an input"):
        run(tmp_path, study)


def test_scenario_sees_only_the_land_within_the_boundary(tmp_path):
    cover = np.where(np.tri(40, k=1, dtype=bool), 40.0, 100.0)
    cover[20:25, 2:7] = 0
    study = cover_study(tmp_path, cover)
    triangle = write_shapes(tmp_path / "b.gpkg", [shapely.Polygon([(0, 0), (0, 40), (40, 40)])])
    study["area"] = {"boundary": triangle, "resolution": 30}
    strip = write_shapes(tmp_path / "strip.gpkg", [shapely.box(-100, 20, 7, 25)])
    result = run(tmp_path, study | {"scenarios": {"back": {"restore": strip}}})
    assert float(result.scenarios["habitat"].max()) == pytest.approx(0.4, abs=0.01)
    assert float(result.scenarios["habitat_change"].max()) == pytest.approx(0.4, abs=0.01)
    hectares = result.manifest["scenarios"]["back"]["edited_hectares"]
    assert hectares == {"restore": pytest.approx(7 * 5 * 0.09)}


@pytest.mark.parametrize(
    ("columns", "names"),
    [({"Id": [0, 0], "Zone_Name": ["W", "E"]}, ["W", "E"]), ({"Id": [0, 0]}, ["1", "2"])],
)
def test_zones_keep_their_names_and_stay_polygons(tmp_path, columns, names):
    spiked = shapely.Polygon([(0, 0), (9, 0), (9, 9), (15, 15), (9, 9), (0, 9)])
    zones = write_shapes(tmp_path / "z.shp", [spiked, shapely.box(10, 0, 20, 9)], **columns)
    like = write_raster(tmp_path / "like.tif", np.ones((20, 20), np.uint8))
    zones = read_area(sections.Area(like=like, zones=zones)).zones
    assert list(zones["zone"]) == names
    assert list(zones.geom_type) == ["Polygon"] * 2


def test_suspect_input_is_warned_of_and_recorded(tmp_path):
    cover = FOREST.copy()
    cover[:10] = 255
    with pytest.warns(cg.DataWarning) as shown:
        result = run(
            tmp_path, cover_study(tmp_path, cover, weights={"cover": 1, "biodiversity": 1})
        )
    unused, suspect = result.manifest["warnings"]
    assert "drops out" in unused
    assert "holds 255" in suspect
    assert set(result.manifest["warnings"]) <= {str(warning.message) for warning in shown}


def test_area_across_the_antimeridian_is_one_small_grid():
    grid = read_area(sections.Area(bbox=(179.9, -17, -179.95, -16.9), resolution=100)).grid
    assert grid.crs.epsg == 32760
    assert grid.width < 170


@pytest.mark.parametrize(("crs", "fault"), [(4326, "not in metres"), (3857, "times their size")])
def test_grid_that_would_misstate_hectares_is_refused_or_replaced(tmp_path, crs, fault):
    with pytest.raises(cg.InputError, match=fault):
        read_area(sections.Area(bbox=(15, 45, 15.1, 45.1), crs=crs))
    like = GeoBox.from_bbox((15, 45, 15.1, 45.1), 4326, shape=(50, 50)).to_crs(crs)
    path = write_raster(tmp_path / "like.tif", np.ones(like.shape.yx, np.uint8), like)
    with pytest.warns(cg.DataWarning, match=fault):
        assert read_area(sections.Area(like=path)).grid.crs.epsg == 32633
