"""Damaged profiles, catalogs, items and products. Nothing here reads from an address."""

import json
import shutil

import pytest

from conservai_geo.errors import InputError
from conservai_geo.imagery import build_catalog, footprints
from conservai_geo.imagery.catalog import api, search
from conservai_geo.imagery.catalog.products import find_products
from conservai_geo.imagery.composites.tiling import cut
from conservai_geo.imagery.profiles import read_profile
from conservai_geo.imagery.scene import without_copies
from tests.fuzzing import assert_survives_damage
from tests.imagery.scenes import make_item, utm_grid, write_catalog
from tests.imagery.test_local_catalog import write_safe

# Its address is a path, and no damage makes a host of it.
PROFILE = """\
format = 1
extends = "earth-search"
url = "catalog.json"
page_size = 50
skip_scenes = ["a"]
[assets]
B04 = "red"
[recognise]
properties = ["mark"]
[radiometry]
offset = "baseline"
offset_if_unclear = -0.1
[access]
s3_region = "default"
"""
PROPERTIES = {
    "platform": "sentinel-2a",
    "s2:processing_baseline": "05.00",
    "s2:datastrip_id": "DS_S20240601T100000_N05.00",
    "grid:code": "MGRS-33TWM",
}


@pytest.fixture(autouse=True)
def no_requests(monkeypatch):
    monkeypatch.setattr(api.RetryingIO, "request", lambda *_, **__: pytest.fail("a request"))


def test_a_damaged_profile_is_read_or_refused(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(PROFILE)
    assert_survives_damage(path, lambda: read_profile(path), rounds=300)


@pytest.mark.parametrize("name", ["catalog.json", "item-0.json"])
def test_a_damaged_catalog_or_item_is_read_or_refused(tmp_path, name):
    items = [make_item(tmp_path, n, "2024-06-01", utm_grid(), properties=PROPERTIES) for n in "ab"]
    items[0]["assets"] = {"red": {**items[0]["assets"]["red"], "href": "a/B04.tif"}}
    catalog, grid = write_catalog(tmp_path, items), utm_grid(8, 1100)
    path, area = tmp_path / name, footprints.of_grid(grid)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=0))

    def read():
        scenes = without_copies(search.open_catalog(catalog).search([], None))
        cut(grid, [s for s in scenes if footprints.beside(s.footprint, area).intersects(area)])

    assert_survives_damage(path, read, rounds=100 if name == "catalog.json" else 250)


def test_damaged_product_metadata_is_read_or_refused(tmp_path):
    metadata = write_safe(tmp_path) / "MTD_MSIL2A.xml"
    for image in tmp_path.rglob("*.jp2"):
        if not image.match("*B04_10m*") and not image.match("*SCL_20m*"):
            image.unlink()
    assert_survives_damage(metadata, lambda: build_catalog(tmp_path), rounds=60)


def test_a_damaged_archive_is_read_or_refused(tmp_path):
    product = write_safe(tmp_path / "unpacked")
    shutil.rmtree(product / "GRANULE")
    shutil.make_archive(tmp_path / "zipped" / "a", "zip", product.parent, product.name)

    def read():
        problems = []
        find_products(tmp_path / "zipped", None, problems)
        if problems:
            raise InputError(problems[0])

    assert_survives_damage(tmp_path / "zipped" / "a.zip", read, rounds=200)
