"""STAC requests, with retries."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from datetime import date
from typing import Any
from urllib.parse import urljoin

from pystac_client import ItemSearch
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO

from conservai_geo.errors import InputError
from conservai_geo.imagery.catalog.items import Json
from conservai_geo.imagery.footprints import Bounds
from conservai_geo.imagery.network import attempts, redact, redact_logs
from conservai_geo.imagery.profiles import Profile
from conservai_geo.imagery.session import route_to, session

_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)
_MOST_STALE_PAGES = 20

redact_logs("pystac_client.stac_api_io")


class RetryingIO(StacApiIO):
    """Retries temporary failures. urllib3 alone would not retry a reply that is cut short."""

    def __init__(self) -> None:
        super().__init__(timeout=(15, 120))
        self.session = session()

    def request(self, href: str, *args: Any, **kwargs: Any) -> str:
        problems: list[str] = []
        for _ in attempts(href, problems):
            try:
                return super().request(href, *args, **kwargs)
            except APIError as error:
                status = getattr(error, "status_code", None)
                text = redact(error)
                problems.append(f"HTTP {status}: {text[:300]}" if status else text)
            if status is not None and status not in _TEMPORARY_STATUSES:
                raise InputError(
                    f"{redact(href)} refused the request ({problems[-1]}). Check the catalog's "
                    "address and collection."
                )
        raise ConnectionError(
            f"{redact(href)} does not answer{route_to(href)} ({problems[-1]}). Check the "
            "connection and run again."
        )

    def read_json(self, source: Any, *args: Any, **kwargs: Any) -> Json:
        """Read a page of a search. pystac-client would take any other answer for the last page."""
        try:
            page = super().read_json(source, *args, **kwargs)
            if all(isinstance(item, dict) for item in page["features"]):
                return page
        except InputError:
            raise
        except (ValueError, LookupError, TypeError):
            pass
        raise ConnectionError(
            f"{redact(getattr(source, 'href', source))} answered a search with other than a page "
            "of items. Run again later."
        )


def search_items(
    url: str, root: Json, profile: Profile, boxes: list[Bounds], period: tuple[date, date] | None
) -> list[Json]:
    """Return the items in some boxes and a period, or with no period the first few."""
    links = [link for link in root["links"] if link.get("rel") == "search"]
    link = next((link for link in links if link.get("method") == "POST"), links[0])
    items: list[Json] = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pystac_client")
        for box in boxes:
            search = ItemSearch(
                urljoin(url, link.get("href", "search")),
                method=link.get("method", "GET"),
                stac_io=RetryingIO(),
                collections=[profile.collection],
                bbox=box,
                datetime=period and f"{period[0]}T00:00:00Z/{period[1]}T23:59:59.999Z",
                limit=profile.page_size if period else 10,
                max_items=None if period else 10,
            )
            items += _distinct_items(search.pages_as_dicts(), url)
    return items


def _distinct_items(pages: Iterator[Json], url: str) -> list[Json]:
    items: dict[str, Json] = {}
    stale_pages = 0
    for page in pages:
        known = len(items)
        items.update((str(item.get("id")), item) for item in page["features"])
        stale_pages = stale_pages + 1 if len(items) == known else 0
        if stale_pages > _MOST_STALE_PAGES:
            raise ConnectionError(f"{redact(url)} sends the same page again and again.")
    return list(items.values())
