import json
import subprocess
import sys

import numpy as np
import pytest

from conservai_geo.errors import InputError
from conservai_geo.imagery import find_scenes
from conservai_geo.imagery.profiles import list_profiles, read_profile
from tests.imagery.scenes import (
    ALWAYS,
    FOREST_NDVI,
    layers_of,
    make_item,
    real_items,
    utm_grid,
    write_catalog,
)
from tests.support import conservai


def test_built_in_addresses_are_those_in_the_providers_own_items():
    folders = {"earth-search": "earth-search-l2a/S2A*", "earth-search-c1": "earth-search-c1*/*"}
    folders |= {"planetary-computer": "planetary*/*2022*", "copernicus-data-space": "cop*/S2A*"}
    for name, pattern in folders.items():
        item, profile = real_items(pattern)[0], list_profiles()[name]
        root = next(link["href"] for link in item["links"] if link["rel"] == "root")
        assert (profile.url, profile.collection) == (root.rstrip("/"), item["collection"])


def test_a_new_provider_is_one_file(provider, tmp_path, monkeypatch):
    grid = utm_grid()
    item = make_item(tmp_path, "a", "2024-06-01", grid, offset=None, added=1000, SCL=5)
    item["assets"] = {f"layer_{key}": asset for key, asset in item["assets"].items()}
    item["properties"]["s2:processing_baseline"] = "05.10"
    provider.publish([{**item, "collection": "s2"}])
    (tmp_path / "national.toml").write_text(
        f'title = "Our archive"\nurl = "{provider.url()}"\ncollection = "s2"\n'
        '[assets]\nB04 = "layer_red"\nB08 = "layer_nir"\nSCL = "layer_scl"\n'
        '[radiometry]\noffset = "baseline"\n'
    )
    np.testing.assert_allclose(layers_of(tmp_path / "national.toml", grid).ndvi, FOREST_NDVI)
    monkeypatch.setenv("CONSERVAI_CATALOGS", str(tmp_path))
    np.testing.assert_allclose(layers_of("national", grid).ndvi, FOREST_NDVI)
    listing = conservai("catalog", "list").stdout
    assert "Our archive" in listing and "planetary-computer" in listing


def test_a_profile_is_known_by_its_extension_in_any_letter_case(tmp_path, monkeypatch):
    grid = utm_grid()
    write_catalog(tmp_path, [make_item(tmp_path, "a", "2024-06-01", grid)])
    (tmp_path / "OURS.TOML").write_text('url = "catalog.json"')
    (tmp_path / "._OURS.toml").write_bytes(b"\0\xff")
    monkeypatch.setenv("CONSERVAI_CATALOGS", str(tmp_path))
    for catalog in (tmp_path / "OURS.TOML", "OURS"):
        np.testing.assert_allclose(layers_of(catalog, grid).ndvi, FOREST_NDVI)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_profile_and_its_catalog_are_read_however_an_editor_saved_them(tmp_path, encoding):
    grid = utm_grid()
    item = make_item(tmp_path, "forêt", "2024-06-01", grid)
    (tmp_path / "été.json").write_text(json.dumps(item, ensure_ascii=False), encoding)
    (tmp_path / "ours.toml").write_text('url = "été.json"\ncredit = "Côte d’Ivoire"', encoding)
    (scene,) = find_scenes(tmp_path / "ours.toml", grid, *ALWAYS, indices=["ndvi"])
    assert (scene.id, scene.credit) == ("forêt", "Côte d’Ivoire")


def test_a_profile_extends_another_key_by_key(tmp_path):
    path = tmp_path / "desert.toml"
    path.write_text('extends = "earth-search"\n[radiometry]\noffset_if_unclear = 0')
    profile, parent = read_profile(path), list_profiles()["earth-search"]
    assert (profile.url, profile.radiometry.offset_if_unclear) == (parent.url, 0)
    assert profile.radiometry.applied_flag == parent.radiometry.applied_flag


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('url = "x"\ncolection = "s2"', "Did you mean 'collection'"),
        ('url = "x"\n[radiometry]\nofset = "baseline"', "radiometry.ofset.*mean 'offset'"),
        ('url = "x"\n[radiometry]\noffset_if_unclear = -1000', "offset_if_unclear"),
        ('url = "x"\n[assets]\nB4 = "red"', "Did you mean 'B04'"),
        ('extends = "earthsearch"', "Did you mean 'earth-search'"),
        ('url = "x"\nformat = 2\nnew_key = 1', "format 2.*upgrade"),
        ('url = "x"\nformat = true', "format True"),
        ('title = "x"', "set `url`"),
        ("url = ", "not valid TOML"),
    ],
)
def test_a_faulty_profile_names_the_file_and_the_key(tmp_path, text, words):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=rf"mine\.toml.*{words}"):
        read_profile(tmp_path / "mine.toml")


def test_names_and_defaults_load_nothing_heavy():
    code = (
        "import sys; from conservai_geo.imagery.profiles import list_profiles;"
        "list_profiles();"
        "sys.exit(bool({'rasterio', 'numba', 'xarray', 'pystac'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_a_profile_is_read_with_any_line_ends(tmp_path, line_end):
    path = tmp_path / "mine.toml"
    path.write_text('url = "catalog.json"\npage_size = 7\n', newline=line_end)
    assert read_profile(path).page_size == 7
