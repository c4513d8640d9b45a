"""Each provider's real items, served on loopback with synthetic pixels and injected faults."""

import json
import logging
import pickle
import traceback
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from itertools import pairwise
from multiprocessing import get_context

import numpy as np
import pytest
from planetary_computer import sas
from planetary_computer.settings import Settings

import conservai_geo as cg
from conservai_geo.errors import DataWarning, InputError, collect_notes
from conservai_geo.imagery import composite, find_scenes, open_cube
from conservai_geo.imagery.read import credentials
from conservai_geo.imagery.read.download import download_estimate
from tests.imagery.scenes import (
    ALWAYS,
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
from tests.support import conservai, shared

ES, PC, CDSE = "earth-search", "planetary-computer", "copernicus-data-space"
# The profile, the real item, what its pixels have added, and what settles that.
CASES = [
    (ES, "earth-search-l2a/S2A_33TWN_20161202*", 0, "before 04.00"),
    (ES, "earth-search-l2a/S2A_33TWN_20220122*", 0, "before 04.00"),
    (ES, "earth-search-l2a/S2B_33TWN_20220130*", 0, "already applied"),
    (ES, "earth-search-l2a/S2A_32TMS_20221207*", 0, "already applied"),
    (ES, "earth-search-l2a/S2B_33TWN_20220226*", 0, "dark pixels"),
    (ES, "earth-search-l2a/S2B_33TWN_20220226*", 1000, "dark pixels"),
    ("earth-search-c1", "earth-search-c1-l2a/*", 1000, "declared"),
    (PC, "planetary-computer/S2B_MSIL2A_2019*", 0, "before 04.00"),
    (PC, "planetary-computer/S2B_MSIL2A_2022*", 1000, "04.00 or later"),
    (PC, "planetary-computer/two-items*", 1000, "04.00 or later"),
    (CDSE, "copernicus-data-space/S2A*", 1000, "declared"),
]


def real_scene(pattern, folder, **values):
    item = real_items(pattern)[0]
    grid = grid_inside(item)
    return with_pixels(item, folder, grid, **values), grid


@pytest.mark.parametrize("how", ["api", "static"])
@pytest.mark.parametrize(("profile", "pattern", "added", "reason"), CASES)
def test_each_provider_gives_true_reflectance(
    provider, mirror, tmp_path, how, profile, pattern, added, reason
):
    item, grid = real_scene(pattern, tmp_path, added=added)
    provider.publish([item])
    catalog = mirror(profile) if how == "api" else write_catalog(tmp_path, [item])
    scenes = find_scenes(catalog, grid, *ALWAYS, indices=["ndvi", "bsi"], max_cloud=100)
    layers = composite(scenes, grid, indices=["ndvi", "bsi"])
    np.testing.assert_allclose(layers.ndvi, FOREST_NDVI, atol=1e-6)
    np.testing.assert_allclose(layers.bsi, -1800 / 5300, atol=1e-6)
    record = scenes[0].record()
    assert record["offset"] == -added / 10_000
    assert reason in record["offset_settled_by"]
    assert record["provider"] == profile


def test_offset_follows_the_baseline_and_never_the_date(tmp_path):
    old = real_items("planetary-computer/S2B_MSIL2A_2019*")[0]
    grid = grid_inside(old)
    series = [("2021-12-20", "03.00", 0), ("2022-02-01", "04.00", 1000)]
    series += [("2019-07-01", "05.00", 1000), ("2022-01-26", "03.01", 0)]
    items = []
    for day, baseline, added in series:
        changes = {"datetime": f"{day}T21:00:00Z", "s2:processing_baseline": baseline}
        item = {**old, "id": day, "properties": {**old["properties"], **changes}}
        items.append(with_pixels(item, tmp_path, grid, added=added))
    cube = open_cube(write_catalog(tmp_path, items), grid, *ALWAYS, bands=["red"], max_cloud=100)
    assert len(cube) == 4
    np.testing.assert_allclose(cube, 0.025, atol=1e-7)


@pytest.mark.parametrize(
    ("baseline", "added", "reason"),
    [("02.14", 0, "before 04.00"), ("04.00", 1000, "declared"), ("99.99", 0, "dark pixels")],
)
def test_copernicus_declares_an_offset_that_only_new_baselines_have(
    tmp_path, baseline, added, reason
):
    item, grid = real_scene("copernicus-data-space/S2A*", tmp_path, added=added)
    item["properties"]["processing:version"] = baseline
    assert item["assets"]["B04_10m"]["raster:offset"] == -0.1
    catalog = write_catalog(tmp_path, [item])
    (scene,) = find_scenes(catalog, grid, *ALWAYS, indices=["ndvi"], max_cloud=100)
    assert reason in scene.settled_by
    np.testing.assert_allclose(layers_of(catalog, grid).ndvi, FOREST_NDVI, atol=1e-6)


def only_jpeg_2000(item, key_suffix):
    """Return a newer copy of an Earth Search item, with only its requester-pays files."""
    assets = {k.replace("-jp2", key_suffix): a for k, a in item["assets"].items() if "-jp2" in k}
    properties = {**item["properties"], "s2:processing_baseline": "05.11"}
    return {**item, "id": "newer", "assets": assets, "properties": properties}


@pytest.mark.parametrize("key_suffix", ["", "-jp2"])
def test_a_requester_pays_copy_is_left_out_and_replaces_nothing(
    provider, mirror, tmp_path, key_suffix
):
    mirror(ES)  # S3 addresses now lead to loopback.
    pattern = "earth-search-l2a/S2B_33TWN_20220130*"
    free, grid = real_scene(pattern, tmp_path)
    paid = only_jpeg_2000(real_items(pattern)[0], key_suffix)
    with pytest.warns(DataWarning, match=r"1 of 2 scenes.*\(newer\).*requester-pays") as caught:
        layers = layers_of(write_catalog(tmp_path, [free, paid]), grid)
    assert [warning.category for warning in caught].count(DataWarning) == 1
    np.testing.assert_allclose(layers.ndvi, FOREST_NDVI, atol=1e-6)
    with pytest.raises(InputError, match=r"1 of 1 scenes.*requester-pays.*another catalog"):
        layers_of(write_catalog(tmp_path, [paid]), grid)
    assert not provider.requests()


def test_a_free_file_is_preferred_to_one_that_charges(provider, mirror, tmp_path):
    mirror(ES)
    pattern = "earth-search-l2a/S2B_33TWN_20220130*"
    item, grid = real_scene(pattern, tmp_path)
    item["assets"] = {
        **only_jpeg_2000(real_items(pattern)[0], "")["assets"],
        **{f"{key}_10m": asset for key, asset in item["assets"].items()},
    }
    np.testing.assert_allclose(layers_of(write_catalog(tmp_path, [item]), grid).ndvi, FOREST_NDVI)


def replay(provider, folder, added, tmp_path):
    """Serve a provider's recorded landing page and search pages, and return a grid they cover."""
    source = shared("data/stac-items") / folder
    pages = [json.loads(path.read_text()) for path in sorted(source.glob("search-page-*"))]
    grid = utm_grid(32, x=505_020, y=5_295_000, crs=32632)
    for page in pages:
        page["features"] = [with_pixels(i, tmp_path, grid, added=added) for i in page["features"]]
    provider.replay(json.loads((source / "landing-page.json").read_text()), pages)
    return grid


def test_reprocessed_scenes_on_real_pages_count_once(provider, mirror, tmp_path):
    grid = replay(provider, "earth-search-l2a", 0, tmp_path)
    with collect_notes() as notes:
        scenes = find_scenes(mirror(ES), grid, *ALWAYS, indices=["ndvi"], max_cloud=100)
    assert notes[0].endswith("8 used. Left out: 8 replaced by a newer processing.")
    assert len(provider.requests("POST /search")) == 3
    assert [scene.baseline for scene in scenes] == [5.0] * 8
    # Four overlapping tiles on each of two passes.
    assert (composite(scenes, grid, indices=["ndvi"]).clear_count == 2).all()


def test_real_copernicus_pages_are_read(provider, mirror, tmp_path):
    grid = replay(provider, "copernicus-data-space", 1000, tmp_path)
    layers = layers_of(mirror(CDSE), grid)
    np.testing.assert_allclose(layers.ndvi, FOREST_NDVI, atol=1e-6)
    assert (layers.clear_count == 2).all()


@pytest.fixture
def series(provider, tmp_path):
    """Three noisy, tiled scenes with overviews on the provider, and their layers read from disk."""
    grid, random = utm_grid(256), np.random.default_rng(1)
    options = {"driver": "COG", "blocksize": 128, "compress": "deflate", "overview_count": 2}
    items = [
        make_item(
            tmp_path,
            f"scene-{day}",
            f"2024-06-{day}",
            grid,
            options=options,
            B04=random.integers(200, 900, (256, 256)),
            B08=random.integers(2000, 5000, (256, 256)),
            SCL=random.choice([4, 5, 9], (256, 256), p=[0.6, 0.395, 0.005]),
        )
        for day in (10, 15, 20)
    ]
    provider.publish(items, page_cap=2, repeat=True)
    return grid, write_catalog(tmp_path, items)


@pytest.mark.parametrize("fault", [429, 500, 503, "cut", "drop"])
def test_a_failing_search_is_repeated(provider, series, fault):
    provider.inject("GET /$", fault, times=2)
    provider.inject("POST /search", fault, times=3, after=1)
    scenes = find_scenes(provider.url(), series[0], *ALWAYS, indices=["ndvi"])
    assert [scene.id for scene in scenes] == ["scene-10", "scene-15", "scene-20"]
    assert [r["status"] for r in provider.requests()].count(fault) == 5


def test_waits_grow_between_attempts(provider, series, monkeypatch):
    monkeypatch.setenv("CONSERVAI_RETRY_WAIT", "0.02")
    provider.inject("POST /search", 429, times=4)
    find_scenes(provider.url(), series[0], *ALWAYS, indices=["ndvi"])
    times = [request["time"] for request in provider.requests("POST")][:5]
    waits = np.array([later - earlier for earlier, later in pairwise(times)])
    assert (waits >= 0.02 * 2 ** np.arange(4)).all()


def test_pages_are_modest_and_a_repeated_item_counts_once(provider, mirror, series):
    layers = layers_of(mirror(ES), series[0])
    assert all(request["body"]["limit"] <= 100 for request in provider.requests("POST"))
    assert layers.clear_count.max() == 3


@pytest.mark.parametrize("zoom", [1, 2])
@pytest.mark.parametrize("fault", [403, 429, 500, "cut", "drop"])
@pytest.mark.parametrize("after", [0, 1, 2])
def test_a_failing_read_is_repeated(provider, series, fault, after, zoom):
    grid = series[0].zoom_out(zoom)
    provider.inject("scene-15/B08", fault, times=4, after=after)
    provider.inject("scene-20/SCL", fault, times=1, after=after)
    assert layers_of(provider.url(), grid).identical(layers_of(series[1], grid))
    assert any(request["status"] == fault for request in provider.requests("B08"))


@pytest.mark.parametrize("fault", [404, 500, "cut"])
def test_a_scene_that_stays_unreadable_is_named(provider, series, fault):
    provider.inject("GET .*scene-15/B08", fault, times=1000)
    with pytest.raises(ConnectionError, match="Scene scene-15: cannot read B08"):
        layers_of(provider.url(), series[0])
    provider.heal()
    assert layers_of(provider.url(), series[0]).identical(layers_of(series[1], series[0]))


def test_a_providers_faulty_scene_can_be_skipped(provider, mirror, series):
    provider.inject("scene-15/B08", 404, times=1000)
    with pytest.raises(ConnectionError, match="skip_scenes"):
        layers_of(mirror(ES), series[0])
    assert layers_of(mirror(ES, 'skip_scenes = ["scene-15"]'), series[0]).clear_count.max() == 2


def test_a_quota_is_waited_out_for_longer_than_other_faults(provider, series):
    provider.inject("POST", 429, times=7)
    assert len(find_scenes(provider.url(), series[0], *ALWAYS, indices=["ndvi"])) == 3
    provider.inject("POST", 500, times=7)
    with pytest.raises(ConnectionError, match="HTTP 500"):
        find_scenes(provider.url(), series[0], *ALWAYS, indices=["ndvi"])


@pytest.mark.parametrize("body", [b'{"error": "timed out"}', b"<html>", b"[]", b'{"features":[1]}'])
def test_an_error_in_place_of_a_later_page_does_not_end_the_search(provider, series, body):
    provider.inject("POST", body, after=1)
    with pytest.raises(ConnectionError, match="other than a page"):
        find_scenes(provider.url(), series[0], *ALWAYS, indices=["ndvi"])


def test_a_server_that_stays_down_is_reported(provider, series):
    provider.inject("POST", 500, times=1000)
    with pytest.raises(ConnectionError, match=r"does not answer \(HTTP 500"):
        layers_of(provider.url(), series[0])


def test_a_wrong_address_is_bad_input(provider):
    with pytest.raises(InputError, match="HTTP 404"):
        layers_of(f"{provider.url()}/v2", utm_grid())


def test_an_api_tells_an_empty_period_from_an_area_outside(provider, series):
    with pytest.raises(InputError, match="no scene of the area from 2020-01-01"):
        layers_of(provider.url(), series[0], period=(date(2020, 1, 1), date(2020, 2, 1)))
    with pytest.raises(InputError, match="lies outside the imagery"):
        layers_of(provider.url(), utm_grid(y=4_000_000))


def test_a_static_catalog_is_read_over_http(provider, series, tmp_path):
    for path in tmp_path.glob("item-*.json"):
        path.write_text(path.read_text().replace(json.dumps(f"{tmp_path}/")[1:-1], "./"))
    remote = layers_of(provider.href(series[1]), series[0])
    assert remote.identical(layers_of(series[1], series[0]))
    assert provider.requests("B04")


def test_reads_overlap(provider, series):
    provider.delay(0.05)
    layers_of(provider.url(), series[0])
    assert provider.most_at_once() >= 3


def test_a_coarser_grid_fetches_only_overviews(provider, series):
    def fetched(grid):
        before = sum(request["bytes"] for request in provider.requests("B0"))
        layers_of(provider.url(), grid)
        return sum(request["bytes"] for request in provider.requests("B0")) - before

    assert fetched(series[0].zoom_out(4)) < fetched(series[0]) / 3


def test_a_second_run_downloads_nothing(provider, tmp_path):
    grid = utm_grid()
    provider.publish([make_item(tmp_path, "a", "2024-06-01", grid, offset=None, added=1000)])
    first = layers_of(provider.url(), grid, cache=tmp_path / "cache")
    # GDAL's own memory would hide a second download, so a fresh process makes the second run.
    before = len(provider.requests(r"\.tif"))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        second = pool.submit(layers_of, provider.url(), grid, cache=tmp_path / "cache").result()
    assert second.ndvi.equals(first.ndvi)
    assert before == len(provider.requests(r"\.tif")) > 0


def test_a_run_that_failed_midway_resumes_from_its_finished_blocks(provider, tmp_path):
    grid, cache = utm_grid(), tmp_path / "cache"
    days = {"june": "2024-06-01", "july": "2024-07-01"}
    provider.publish([make_item(tmp_path, name, day, grid) for name, day in days.items()])
    write_raster(tmp_path / "like.tif", 1, grid)
    (tmp_path / "study.toml").write_text(
        '[area]\nlike = "like.tif"\n'
        '[periods]\nsummer = {dates = [2024-06-01, 2024-07-31], every = "month"}\n'
        f'[imagery]\ncatalog = "{provider.url()}"\nindices = ["ndvi"]\n'
    )
    command = ["run", tmp_path / "study.toml", "--out", tmp_path / "out", "--cache", cache]
    provider.inject("july/B04", 404, times=1000)
    assert "july" in conservai(*command).stderr
    before = len(provider.requests("june/"))
    provider.heal()
    assert conservai(*command).returncode == 0
    assert len(provider.requests("june/")) == before > 0
    layers = cg.open_result(tmp_path / "out").layers
    assert list(layers["period"].values) == ["2024-06", "2024-07"]
    np.testing.assert_allclose(layers["ndvi"], FOREST_NDVI, atol=1e-6)


def test_an_overcast_scene_costs_only_its_classes(provider, tmp_path):
    grid = utm_grid()
    days = {"clear": ("2024-06-01", 4), "overcast": ("2024-06-06", 9)}
    provider.publish([make_item(tmp_path, n, d, grid, SCL=c) for n, (d, c) in days.items()])
    assert (layers_of(provider.url(), grid).clear_count == 1).all()
    assert provider.requests("overcast/SCL")
    assert not provider.requests("overcast/B")


def test_the_estimate_counts_remote_files_only(provider, series):
    grid, catalog = series
    remote, local = (
        find_scenes(c, grid, *ALWAYS, indices=["ndvi"]) for c in (provider.url(), catalog)
    )
    assert download_estimate(local, grid, ["ndvi"]) == 0
    few, many = (download_estimate(remote, grid, names) for names in (["ndvi"], ["ndvi", "evi"]))
    # Three dates of two bands, each at least one compressed tile of 1024 x 1024.
    assert 6e6 < few < many < 40e6


@pytest.fixture
def signed(provider, mirror, tmp_path):
    """A Planetary Computer scene behind tokens that expire after seven requests."""
    item, grid = real_scene("planetary-computer/S2B_MSIL2A_2022*", tmp_path, added=1000)
    provider.publish([item])
    provider.require_tokens(7)
    mirror(PC, "connections = 1")
    Settings.get.cache_clear()
    sas.TOKEN_CACHE.clear()
    assert Settings.get().sas_url.startswith(provider.url())
    yield grid
    Settings.get.cache_clear()


def test_an_expired_signature_is_renewed_and_never_logged(provider, signed, caplog, capfd):
    provider.inject("B04", 500)
    provider.inject("/token", 429)
    with caplog.at_level(logging.DEBUG):
        scenes = find_scenes(PC, signed, *ALWAYS, indices=["bsi", "ndvi"])
        lazy = composite(scenes, signed, indices=["bsi", "ndvi"])
        np.testing.assert_allclose(lazy.ndvi, FOREST_NDVI, atol=1e-6)
    assert any(request["status"] == 403 for request in provider.requests())
    assert len(provider.requests("/token/")) >= 3
    assert "B04.tif" in caplog.text
    shown = [caplog.text, *capfd.readouterr(), repr(scenes), json.dumps(scenes[0].record())]
    assert "SECRET" not in "".join(shown)
    assert b"SECRET" not in pickle.dumps(lazy)


def test_a_token_service_that_hangs_is_asked_again_and_then_reported(provider, signed, monkeypatch):
    monkeypatch.setattr(credentials, "TOKEN_TIMEOUT_SECONDS", 0.3)
    provider.inject("/token", "hang", times=1000)
    with pytest.raises(ConnectionError, match=r"token service.*timed out"):
        layers_of(PC, signed)
    provider.heal()
    provider.inject("/token", "hang")
    np.testing.assert_allclose(layers_of(PC, signed).ndvi, FOREST_NDVI, atol=1e-6)


def test_no_file_of_a_result_holds_a_signature(provider, signed, tmp_path):
    write_raster(tmp_path / "like.tif", 1, signed)
    (tmp_path / "study.toml").write_text(
        'format = 1\nname = "Signed"\n[area]\nlike = "like.tif"\n'
        "[periods]\n2022 = [2022-06-01, 2022-06-30]\n"
        f'[imagery]\ncatalog = "profiles/{PC}.toml"\nmax_cloud = 100\n'
    )
    cg.run(tmp_path / "study.toml", out=tmp_path / "out")
    assert provider.requests("SECRET")
    written = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}
    assert {"manifest.json", "report.html"} <= {path.name for path in written}
    assert not [path for path, content in written.items() if b"SECRET" in content]


@pytest.mark.parametrize("fault", [404, 500, "cut"])
def test_an_error_holds_no_signature(provider, signed, fault):
    provider.inject("GET .*B04", fault, times=1000)
    with pytest.raises(ConnectionError) as caught:
        layers_of(PC, signed)
    assert "SECRET" not in "".join(traceback.format_exception(caught.value))


@pytest.fixture
def copernicus(provider, mirror, tmp_path, monkeypatch):
    """A Copernicus scene as tiled JPEG 2000, in an S3 store that checks signatures."""
    item = real_items("copernicus-data-space/S2A*")[0]
    grid = grid_inside(item, 128)
    red = np.random.default_rng(0).integers(200, 900, (128, 128))
    options = {"blockxsize": 64, "blockysize": 64}
    provider.publish(
        [with_pixels(item, tmp_path, grid, added=1000, B04=red, options=options)], True
    )
    provider.require_keys("MYKEYID", "MYSECRET")
    monkeypatch.setenv("CDSE_S3_ACCESS_KEY", "MYKEYID")
    monkeypatch.setenv("CDSE_S3_SECRET_KEY", "MYSECRET")
    mirror(CDSE)
    return grid, (3250 - red) / (3250 + red)


@pytest.mark.parametrize("fault", [500, "cut"])
def test_jpeg_2000_is_read_from_s3_with_the_users_keys(provider, copernicus, caplog, fault):
    grid, expected = copernicus
    provider.inject("GET .*B04", fault, times=4, after=1)
    with caplog.at_level(logging.DEBUG):
        scenes = find_scenes(CDSE, grid, *ALWAYS, indices=["ndvi"], max_cloud=100)
        lazy = composite(scenes, grid, indices=["ndvi"])
        np.testing.assert_allclose(lazy.ndvi, expected, atol=1e-6)
    assert not any(request["status"] == 403 for request in provider.requests())
    for key in ("MYKEYID", "MYSECRET"):
        assert key not in caplog.text
        assert key.encode() not in pickle.dumps(lazy)


def test_no_file_of_a_result_holds_a_key(copernicus, tmp_path):
    write_raster(tmp_path / "like.tif", 1, copernicus[0])
    imagery = {"catalog": CDSE, "indices": ["ndvi"], "max_cloud": 100}
    area = {"like": tmp_path / "like.tif"}
    result = cg.run(cg.Study(area=area, periods={"all": ALWAYS}, imagery=imagery), tmp_path / "out")
    np.testing.assert_allclose(result.layers["ndvi"][0], copernicus[1], atol=1e-6)
    written = b"".join(path.read_bytes() for path in result.folder.rglob("*") if path.is_file())
    assert b"MYKEYID" not in written
    assert b"MYSECRET" not in written


def test_missing_keys_are_asked_for_before_any_read(provider, copernicus, monkeypatch):
    monkeypatch.delenv("CDSE_S3_SECRET_KEY")
    with pytest.raises(InputError, match="CDSE_S3_ACCESS_KEY and CDSE_S3_SECRET_KEY"):
        find_scenes(CDSE, copernicus[0], *ALWAYS, indices=["ndvi"], max_cloud=100)
    assert not provider.requests("jp2")


def test_wrong_keys_are_pointed_out_and_not_shown(copernicus, monkeypatch):
    monkeypatch.setenv("CDSE_S3_SECRET_KEY", "MISTYPED")
    with pytest.raises(ConnectionError, match="Check the keys in CDSE_S3_ACCESS_KEY") as caught:
        layers_of(CDSE, copernicus[0])
    assert "MISTYPED" not in str(caught.value)


def test_a_store_without_keys_starts_no_search_for_credentials(
    provider, mirror, tmp_path, monkeypatch
):
    # Were GDAL to search, it would ask this server in place of the cloud's metadata address.
    monkeypatch.setenv("CPL_AWS_EC2_API_ROOT_URL", provider.url())
    monkeypatch.setenv("CPL_AWS_AUTODETECT_EC2", "NO")
    monkeypatch.delenv("AWS_NO_SIGN_REQUEST", raising=False)
    grid = utm_grid()
    provider.publish([make_item(tmp_path, "a", "2024-06-01", grid)], True)
    np.testing.assert_allclose(layers_of(mirror(ES), grid).ndvi, FOREST_NDVI, atol=1e-6)
    assert not provider.requests("/latest/")
