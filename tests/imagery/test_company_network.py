"""A private certificate authority and a proxy, as behind an organisation's firewall."""

import logging
import os
import traceback

import certifi
import numpy as np
import pytest
import trustme

from tests.imagery.scenes import FOREST_NDVI, layers_of, make_item, utm_grid, write_catalog

GRID = utm_grid(64)
BUNDLES = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "GDAL_CURL_CA_BUNDLE"]
FORMATS = {".tif": {}, ".jp2": {"blockxsize": 32, "blockysize": 32}}


@pytest.fixture(autouse=True)
def plain_desktop(monkeypatch):
    for name in list(os.environ):
        if name in BUNDLES or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GDAL_CURL_CA_BUNDLE", certifi.where())  # As rasterio's wheels do.


@pytest.fixture
def authority(provider, tmp_path):
    """Move the provider to HTTPS, and return the file of the authority that signed for it."""
    ours = trustme.CA()
    ours.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "host.pem")
    ours.cert_pem.write_to_path(tmp_path / "authority.pem")
    provider.use_https(str(tmp_path / "host.pem"))
    return str(tmp_path / "authority.pem")


def publish(provider, folder, suffix=".tif"):
    """Serve a forest. Return a catalog on disk that points at its served files."""
    item = make_item(folder, "a", "2024-06-01", GRID, suffix=suffix, options=FORMATS[suffix])
    provider.publish([item])
    for asset in item["assets"].values():
        asset["href"] = provider.href(asset["href"])
    return write_catalog(folder, [item])


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("variable", BUNDLES)
def test_the_users_bundle_serves_the_search_and_the_reads(
    provider, authority, tmp_path, monkeypatch, variable, suffix
):
    publish(provider, tmp_path, suffix)
    monkeypatch.setenv(variable, authority)
    np.testing.assert_allclose(layers_of(provider.url(), GRID).ndvi, FOREST_NDVI, atol=1e-6)


@pytest.mark.parametrize("step", ["search", *FORMATS])
def test_an_unknown_authority_has_its_own_message_at_once(
    provider, authority, tmp_path, monkeypatch, step
):
    on_disk = publish(provider, tmp_path, step if step in FORMATS else ".tif")
    monkeypatch.setattr("conservai_geo.imagery.network.random.uniform", pytest.fail)  # No wait.
    words = r"certificate of 127\.0\.0\.1 cannot be verified \(.*issuer.*REQUESTS_CA_BUNDLE"
    with pytest.raises(ConnectionError, match=words) as caught:
        layers_of(provider.url() if step == "search" else on_disk, GRID)
    assert "skip_scenes" not in str(caught.value)

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", authority)
    np.testing.assert_allclose(layers_of(on_disk, GRID).ndvi, FOREST_NDVI, atol=1e-6)


def test_a_bundle_that_is_not_there_is_named(provider, authority, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "moved.pem"))
    with pytest.raises(ConnectionError, match=r"cannot be verified .*moved\.pem"):
        layers_of(provider.url(), GRID)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "HTTP_PROXY"])
def test_every_request_goes_through_the_users_proxy(
    provider, tmp_path, monkeypatch, request, caplog, variable, suffix
):
    # curl does not read HTTP_PROXY in capitals, just as it does not read the system's settings.
    if variable == "HTTPS_PROXY":
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", request.getfixturevalue("authority"))
    monkeypatch.setenv(variable, provider.proxy_url())
    publish(provider, tmp_path, suffix)
    with caplog.at_level(logging.DEBUG):
        np.testing.assert_allclose(layers_of(provider.url(), GRID).ndvi, FOREST_NDVI, atol=1e-6)
    assert provider.came_through_proxy("search") and provider.came_through_proxy(suffix)
    assert "PROXYSECRET" not in caplog.text


def test_a_host_that_is_excepted_is_reached_directly(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", provider.proxy_url().replace("SECRET", "WRONG"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    publish(provider, tmp_path)
    np.testing.assert_allclose(layers_of(provider.url(), GRID).ndvi, FOREST_NDVI, atol=1e-6)


@pytest.mark.parametrize("step", ["search", "read"])
def test_a_proxy_that_refuses_is_named_without_its_password(
    provider, authority, tmp_path, monkeypatch, step
):
    on_disk = publish(provider, tmp_path)
    monkeypatch.setenv("HTTPS_PROXY", provider.proxy_url().replace("SECRET", "WRONG"))
    with pytest.raises(ConnectionError, match=r"through the proxy http://127\S+ \(.*407") as caught:
        layers_of(provider.url() if step == "search" else on_disk, GRID)
    assert "PROXYWRONG" not in "".join(traceback.format_exception(caught.value))
