"""HTTP settings: the user's certificates and proxy, for Python's requests and for GDAL's alike."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies, prepend_scheme_if_needed, select_proxy
from urllib3.util import Retry

from conservai_geo.imagery.network import redact, redact_logs

_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "GDAL_CURL_CA_BUNDLE")

redact_logs("urllib3.connectionpool", "urllib3.util.retry")


def session() -> requests.Session:
    """Return this process's session, whose connections stay open. Threads may share it."""
    return _session(os.getpid())


def gdal_settings(url: str) -> dict[str, str]:
    """Return the options that give GDAL the certificates and proxy that a search would use.

    By itself GDAL takes the certificates of rasterio's wheel, and misses the system's proxy.
    """
    settings = {}
    if bundle := _ca_bundle(("GDAL_CURL_CA_BUNDLE", *_BUNDLE_VARIABLES)):
        settings["GDAL_CURL_CA_BUNDLE"] = bundle
    if "GDAL_HTTP_PROXY" not in os.environ and (proxy := _proxy_for(url)):
        settings["GDAL_HTTP_PROXY"] = proxy
    return settings


def route_to(url: str) -> str:
    """Return the words that name an address's proxy in a message, if it has one."""
    proxy = _proxy_for(url)
    return f" through the proxy {redact(proxy)}" if proxy else ""


def _proxy_for(url: str) -> str | None:
    """Return the proxy that the environment, or else the system's settings, give an address."""
    proxy = select_proxy(url, get_environ_proxies(url))
    return proxy and prepend_scheme_if_needed(proxy, "http")


def _ca_bundle(variables: tuple[str, ...]) -> str | None:
    """Return the first file of certificates that the user has named."""
    for name in variables:
        path = Path(os.environ.get(name, ""))
        # Importing rasterio sets GDAL's variable to certifi's file, unless the user has set it.
        if path.is_file() and not (name.startswith("GDAL") and path.parent.name == "certifi"):
            return str(path)
    return None


class _Session(requests.Session):
    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        # By now requests has put in the value of the first two variables, if one is set.
        if options.get("verify") is True:
            options["verify"] = _ca_bundle(_BUNDLE_VARIABLES) or True
        return super().send(request, **options)


@cache
def _session(process: int) -> requests.Session:
    # With no list of statuses, urllib3 retries only a reply that has a Retry-After header.
    retry_after = Retry(3, connect=0, read=0, other=0, allowed_methods=None, raise_on_status=False)
    shared = _Session()
    for scheme in ("http://", "https://"):
        shared.mount(scheme, HTTPAdapter(pool_maxsize=64, max_retries=retry_after))
    return shared
