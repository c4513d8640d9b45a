import copy
import json
import shutil
from datetime import date, datetime

import numpy as np
import pytest

from conservai_geo.errors import DataWarning, InputError
from conservai_geo.imagery import find_scenes
from conservai_geo.imagery.catalog.items import to_scene
from conservai_geo.imagery.profiles import Profile
from tests.imagery.scenes import (
    ALWAYS,
    FOREST,
    FOREST_NDVI,
    grid_inside,
    layers_of,
    make_item,
    real_items,
    utm_grid,
    with_pixels,
    write_catalog,
    write_raster,
)

GRID = utm_grid()
DESERT = {"B02": 1500, "B04": 3300, "B08": 4000, "SCL": 5}


def one_scene(folder, **how):
    return write_catalog(folder, [make_item(folder, "a", "2024-06-01", GRID, **how)])


def scenes_in(catalog, grid=GRID, period=ALWAYS, **options):
    return find_scenes(catalog, grid, *period, **{"indices": ["ndvi"], **options})


def test_an_area_outside_the_data_shows_both_places(tmp_path):
    with pytest.raises(InputError, match=r"latitude 36\.14.*outside.*covers.*latitude 46\.05"):
        scenes_in(one_scene(tmp_path), utm_grid(y=4_000_000))


def test_an_empty_period_shows_the_dates_there_are(tmp_path):
    with pytest.raises(InputError, match=r"no scene.*2024-06-02 to 2024-07-01.*from 2024-06-01"):
        scenes_in(one_scene(tmp_path), period=(date(2024, 6, 2), date(2024, 7, 1)))


def test_both_ends_of_a_period_are_included(tmp_path):
    times = ["05-31T23:59:59", "06-01T00:00:00", "06-30T23:59:59.5", "07-01T00:00:00"]
    items = [make_item(tmp_path, f"s{i}", f"2024-{t}Z", GRID) for i, t in enumerate(times)]
    june = (date(2024, 6, 1), date(2024, 6, 30))
    assert [s.id for s in scenes_in(write_catalog(tmp_path, items), period=june)] == ["s1", "s2"]


def test_too_much_cloud_shows_the_least(tmp_path):
    with pytest.raises(InputError, match=r"max_cloud = 80.*93\.5%"):
        scenes_in(one_scene(tmp_path, properties={"eo:cloud_cover": 93.5}))


@pytest.mark.parametrize(("key", "words"), [("nir", r"B08.*1 of 2 scenes \(b\)"), ("scl", "SCL")])
def test_a_scene_without_a_needed_band_is_named(tmp_path, key, words):
    items = [make_item(tmp_path, n, f"2024-06-0{i + 1}", GRID) for i, n in enumerate("ab")]
    del items[1]["assets"][key]
    with pytest.raises(InputError, match=words):
        scenes_in(write_catalog(tmp_path, items))


def test_mistyped_names_get_a_suggestion(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'earth-search'"):
        scenes_in("earthsearch")
    with pytest.raises(InputError, match="Did you mean 'ndvi'"):
        scenes_in(one_scene(tmp_path), indices=["NDVI2"])


@pytest.mark.parametrize("damage", ["missing", "empty", "truncated", "picture"])
def test_a_damaged_file_names_its_scene(tmp_path, damage):
    catalog, path = one_scene(tmp_path), tmp_path / "a" / "B04.tif"
    content = path.read_bytes()
    path.unlink()
    if damage == "picture":
        write_raster(path, 200, GRID, "uint8")
    elif damage != "missing":
        path.write_bytes(content[: 0 if damage == "empty" else -900])
    with pytest.raises(InputError, match=r"Scene a: .*B04\.tif"):
        layers_of(catalog, GRID)


@pytest.mark.parametrize(
    "change",
    [
        {"properties": {}},
        {"properties": {"datetime": "June"}},
        {"properties": {"datetime": "2024-06-01", "eo:cloud_cover": 250}},
        {"assets": None},
        {"geometry": utm_grid().extent.json},
        {"geometry": {"type": "Polygon", "coordinates": [[1]]}},
        {"geometry": {"type": "Blob", "coordinates": [1]}},
    ],
)
def test_a_malformed_item_names_its_file(tmp_path, change):
    item = make_item(tmp_path, "a", "2024-06-01", GRID)
    with pytest.raises(InputError, match=r"item-0\.json: item a is not a valid STAC item"):
        scenes_in(write_catalog(tmp_path, [{**item, **change}]))


@pytest.mark.parametrize("text", ["", "<html>", "[1]", '{"links": 3}', '{"links": [{}]}'])
def test_a_file_that_is_no_catalog_is_named(tmp_path, text):
    (tmp_path / "catalog.json").write_text(text)
    with pytest.raises(InputError, match=r"catalog\.json"):
        scenes_in(tmp_path)


def test_nested_catalogs_with_a_loop_and_saved_searches_are_read(tmp_path):
    item = make_item(tmp_path, "a", "2024-06-01", GRID)
    search = {"type": "FeatureCollection", "features": [item, item]}
    (tmp_path / "search.json").write_text(json.dumps(search), encoding="utf-16")
    write_catalog(tmp_path / "year 2024", [item])
    children = [{"rel": "child", "href": h} for h in ("year%202024/catalog.json", "./top.json")]
    (tmp_path / "top.json").write_text(json.dumps({"links": children}), encoding="utf-8-sig")
    for name in ("search.json", "top.json"):
        assert [scene.id for scene in scenes_in(tmp_path / name)] == ["a"]


def test_an_untidy_item_is_not_dropped_and_keeps_its_own_credit(tmp_path):
    properties = {"eo:cloud_cover": float("nan"), "sci:citation": "Synthetic scenes"}
    item = make_item(tmp_path, "a", "2024-06-01", GRID, properties=properties)
    record = scenes_in(write_catalog(tmp_path, [{**item, "type": "feature"}]))[0].record()
    assert (record["cloud_cover"], record["credit"]) == (None, "Synthetic scenes")


def variant(item, name, **properties):
    changed = copy.deepcopy(item)
    changed["id"] = name
    changed["properties"].update(properties)
    return changed


def test_reprocessed_scene_counts_once_at_the_newest_baseline(tmp_path):
    newer, older = real_items("earth-search-l2a/search-page-1.json")[:2]
    grid = grid_inside(newer)
    items = [with_pixels(older, tmp_path, grid, B04=2000), with_pixels(newer, tmp_path, grid)]
    catalog = write_catalog(tmp_path, items)
    assert [scene.id for scene in scenes_in(catalog, grid, max_cloud=100)] == [newer["id"]]
    layers = layers_of(catalog, grid)
    assert (layers.clear_count == 1).all()
    np.testing.assert_allclose(layers.ndvi, FOREST_NDVI, atol=1e-6)


@pytest.mark.parametrize("baseline", ["05.00", "02.14"])
@pytest.mark.parametrize("delay", ["41.587", "52.100"])
def test_two_halves_of_a_tile_both_count(tmp_path, baseline, delay):
    north = real_items("earth-search-l2a/search-page-1.json")[0]
    strip = north["properties"]["s2:datastrip_id"].replace("T103210", "T103738")
    changes = {"s2:datastrip_id": strip, "s2:processing_baseline": baseline}
    south = variant(north, "south", datetime=f"2020-03-05T10:37:{delay}Z", **changes)
    grid, rows = grid_inside(north), np.arange(32)[:, None]
    halves = [(north, rows < 20), (south, rows >= 12)]
    items = [with_pixels(item, tmp_path, grid, SCL=4 * part) for item, part in halves]
    assert (layers_of(write_catalog(tmp_path, items), grid).clear_count == 1).all()


def test_two_orbits_of_one_day_count_twice_but_a_dated_copy_does_not(tmp_path):
    times = {"copy": "00:00:00", "first": "10:00:00", "second": "11:41:00"}
    items = [make_item(tmp_path, n, f"2024-06-01T{t}Z", GRID) for n, t in times.items()]
    assert (layers_of(write_catalog(tmp_path, items), GRID).clear_count == 2).all()


@pytest.mark.parametrize("listing", ["bands", None])
def test_stac_1_1_fields_on_the_asset_are_read(tmp_path, listing):
    item = make_item(tmp_path, "a", "2024-06-01", GRID, offset=None, added=1000, **DESERT)
    del item["properties"]["proj:epsg"]
    radiometry = {"raster:scale": 0.0001, "raster:offset": -0.1}
    for asset in item["assets"].values():
        asset.update(
            {"proj:code": "EPSG:32633"}, **({listing: [radiometry]} if listing else radiometry)
        )
    catalog = write_catalog(tmp_path, [item])
    assert scenes_in(catalog)[0].crs == "EPSG:32633"
    np.testing.assert_allclose(layers_of(catalog, GRID).ndvi, 700 / 7300, atol=1e-6)


def test_every_real_item_keeps_its_finest_bands_and_no_picture():
    for item in real_items("*/[St]*.json") + real_items("*/search-*.json"):
        bands = to_scene(item, Profile()).bands
        for name in [*FOREST, "SCL"]:
            assert name in bands[name].href
            assert bands[name].resolution == (20 if name in ("B11", "SCL") else 10)
            assert bands[name].layer == 1


@pytest.mark.parametrize("added", [0, 1000])
@pytest.mark.parametrize("cover", [{}, {"B02": 400, "B04": 150, "B08": 60, "SCL": 6}])
def test_an_undeclared_offset_is_settled_from_leaves_or_water(tmp_path, added, cover):
    record = scenes_in(one_scene(tmp_path, offset=None, added=added, **cover))[0].record()
    assert record["offset"] == -added / 10_000
    assert "dark pixels" in record["offset_settled_by"]


@pytest.mark.parametrize("added", [0, 1000])
def test_a_desert_cannot_settle_its_offset_until_a_profile_does(tmp_path, added):
    catalog = one_scene(tmp_path, offset=None, added=added, **DESERT)
    with pytest.raises(InputError, match=r"Scene a: cannot tell.*offset_if_unclear"):
        scenes_in(catalog)
    profile = tmp_path / "mine.toml"
    profile.write_text(f'url = "catalog.json"\n[radiometry]\noffset_if_unclear = {-added / 1e4}')
    np.testing.assert_allclose(layers_of(profile, GRID).ndvi, 700 / 7300, atol=1e-6)


def test_an_overcast_scene_of_unknown_offset_is_left_out_by_name(tmp_path):
    days = {"clear": ("2024-06-01", 4), "overcast": ("2024-06-06", 9)}
    items = [make_item(tmp_path, n, d, GRID, offset=None, SCL=c) for n, (d, c) in days.items()]
    with pytest.warns(DataWarning, match="overcast"):
        assert len(scenes_in(write_catalog(tmp_path, items))) == 1
    shutil.rmtree(tmp_path / "clear")
    with pytest.raises(InputError, match="has a clear pixel"), pytest.warns(DataWarning):
        scenes_in(write_catalog(tmp_path, items[1:]))


def test_values_stretched_to_sixteen_bits_are_refused(tmp_path):
    stretched = {band: value * 6.5535 for band, value in FOREST.items()}
    with pytest.raises(InputError, match="not reflectance times 10000"):
        scenes_in(one_scene(tmp_path, offset=None, **stretched))


def declaring(folder, scale, offset, **how):
    item = make_item(folder, "a", "2024-06-01", GRID, **how)
    for asset in item["assets"].values():
        asset["raster:bands"] = [{"scale": scale, "offset": offset}]
    return write_catalog(folder, [item])


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-4, -1000), (10_000, 0), (np.nan, 0)])
def test_a_declaration_that_cannot_be_reflectance_gives_way(tmp_path, scale, offset):
    catalog = declaring(tmp_path, scale, offset, added=1000)
    np.testing.assert_allclose(layers_of(catalog, GRID, ["evi"]).evi, 0.6, atol=1e-6)


def test_gdals_default_scale_leaves_the_offset_to_the_baseline(tmp_path):
    catalog = declaring(tmp_path, 1, 0, properties={"s2:processing_baseline": "02.14"}, **DESERT)
    np.testing.assert_allclose(layers_of(catalog, GRID).ndvi, 700 / 7300, atol=1e-6)


def test_fractions_are_read_at_a_scale_of_one_and_refused_as_counts(tmp_path):
    def fractions(scale, offset):
        catalog = declaring(tmp_path, scale, offset)
        for band, value in FOREST.items():
            write_raster(tmp_path / f"a/{band}.tif", value / 1e4 - offset, GRID, "float32")
        return layers_of(catalog, GRID, ["evi"]).evi

    np.testing.assert_allclose([fractions(1, 0), fractions(1, -0.1)], 0.6, atol=1e-6)
    with pytest.raises(InputError, match=r"B02\.tif holds reflectance from 0 to 1"):
        fractions(1e-4, 0)


def test_an_empty_outline_gives_way_to_the_bbox(tmp_path):
    item = make_item(tmp_path, "a", "2024-06-01", GRID)
    item["geometry"] = {"type": "Polygon", "coordinates": []}
    assert len(scenes_in(write_catalog(tmp_path, [item]))) == 1


def test_tiles_that_share_an_id_both_count(tmp_path):
    tiles = {"west": GRID, "east": utm_grid(x=500_320)}
    items = [make_item(tmp_path / name, "a", "2024-06-01", grid) for name, grid in tiles.items()]
    assert (layers_of(write_catalog(tmp_path, items), utm_grid(32, 64)).clear_count == 1).all()


def test_days_may_be_text_or_times(tmp_path):
    assert len(scenes_in(one_scene(tmp_path), period=("2024-06-01", datetime(2024, 6, 1)))) == 1
