"""Opening a STAC API or a static catalog, and searching it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import url2pathname

from shapely.errors import ShapelyError

from conservai_geo.errors import InputError, suggest
from conservai_geo.files.text import read_text
from conservai_geo.imagery.catalog.items import CATALOG_FORMAT, FORMAT_KEY, Json, to_scene
from conservai_geo.imagery.footprints import Bounds
from conservai_geo.imagery.network import is_remote, redact
from conservai_geo.imagery.profiles import (
    HOW_TO_SKIP,
    Profile,
    is_profile_file,
    list_profiles,
    read_profile,
    recognise,
)
from conservai_geo.imagery.scene import Scene

_MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, ArithmeticError)


@dataclass(frozen=True)
class Catalog:
    """An opened catalog. With no profile of its own, each item gets its provider's."""

    name: str
    location: str
    root: Json
    profile: Profile | None

    @property
    def is_api(self) -> bool:
        """Whether a server does the searching."""
        rels = [link.get("rel") for link in self.root.get("links", ())]
        return is_remote(self.location) and "search" in rels

    def search(self, boxes: list[Bounds], period: tuple[date, date] | None) -> list[Scene]:
        """Return at least the scenes in some boxes and a period.

        A static catalog returns all it has. With no period, an API returns only a sample.
        """
        if self.is_api:
            from conservai_geo.imagery.catalog.api import search_items

            found = search_items(self.location, self.root, self.profile or Profile(), boxes, period)
            items = [(item, self.location) for item in found]
        else:
            items = list(self._walk())
        known = list(list_profiles().values())
        skipped = self.profile.skip_scenes if self.profile else ()
        return [self._scene(item, at, known) for item, at in items if item.get("id") not in skipped]

    def _scene(self, item: Json, location: str, known: list[Profile]) -> Scene:
        try:
            for asset in item["assets"].values():
                asset["href"] = asset.get("href") and _resolve(asset["href"], location)
            return to_scene(item, _rules_for(item, self.profile, known))
        except (*_MALFORMED, ShapelyError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else redact(error)
            raise InputError(
                f"{redact(location)}: item {item.get('id', 'without an id')} is not a valid STAC "
                f"item: {problem.rstrip('.')}. Fix it, or {HOW_TO_SKIP}."
            ) from None

    def _walk(self) -> Iterator[tuple[Json, str]]:
        seen = {self.location}
        level = [(self.root, self.location)]
        with ThreadPoolExecutor(8) as pool:
            while level:
                linked = []
                for document, location in level:
                    if _is_item(document):
                        yield document, location
                        continue
                    yield from ((item, location) for item in document.get("features", ()))
                    linked += _children(document, location)
                fresh = [href for href in dict.fromkeys(linked) if href not in seen]
                seen.update(fresh)
                read = pool.map if any(map(is_remote, fresh)) else map
                level = list(zip(read(_read_document, fresh), fresh, strict=True))


def open_catalog(catalog: str | Path) -> Catalog:
    """Open a profile's name, a profile file, a static catalog or a STAC API."""
    text = str(catalog)
    known = list_profiles()
    profile = None
    if isinstance(catalog, str) and text in known:
        profile = known[text]
    elif is_profile_file(text) and not is_remote(text):
        profile = read_profile(Path(text))
    elif is_remote(text):
        same = [p for p in known.values() if p.url.rstrip("/") == text.rstrip("/")]
        profile = min(same, key=lambda profile: len(profile.name), default=None)
    elif not os.path.exists(_resolve(text, "")):  # noqa: PTH110 (Path raises on too long a name)
        raise InputError(
            f"The catalog {text} is neither a file nor a profile. {suggest(Path(text).name, known)}"
        )
    location = _resolve(profile.url if profile else text, "")
    if not is_remote(location) and os.path.isdir(location):  # noqa: PTH112
        location = _catalog_in(Path(location))
    return Catalog(redact(text), location, _read_document(location), profile)


def _rules_for(item: Json, chosen: Profile | None, known: list[Profile]) -> Profile:
    """A profile that only says where to search leaves the rules to each item's provider."""
    provider = recognise(item, known)
    if chosen is None or provider is None:
        return chosen or provider or Profile()
    inherited = {}
    for table in ("radiometry", "access"):
        own = getattr(chosen, table)
        stated = {key: getattr(own, key) for key in own.model_fields_set}
        inherited[table] = getattr(provider, table).model_copy(update=stated)
    return chosen.model_copy(update=inherited)


def _catalog_in(folder: Path) -> str:
    for name in ("catalog.json", "collection.json"):
        if (folder / name).is_file():
            return str(folder / name)
    raise InputError(
        f"{folder} holds no catalog.json. If it holds scenes, index them first with "
        f"`conservai catalog build {folder}`."
    )


def _is_item(document: Json) -> bool:
    return document.get("type") == "Feature" or document.keys() >= {"assets", "properties"}


def _children(document: Json, location: str) -> list[str]:
    try:
        links = [link for link in document.get("links", ()) if link["rel"] in ("child", "item")]
        return [_resolve(link["href"], location) for link in links]
    except _MALFORMED:
        raise InputError(
            f"{redact(location)}: each link needs a `rel` and a valid `href`."
        ) from None


def _resolve(href: str, base: str) -> str:
    """Make a link absolute, against where its document really is, since catalogs get moved."""
    if not _is_address(href):
        raise InputError(f"{redact(href)!r} is neither a path nor an address.")
    if is_remote(href):
        return href
    if is_remote(base):
        return urljoin(base, href)
    if href.startswith("zip://"):
        archive, _, member = href.removeprefix("zip://").rpartition("!")
        return f"zip://{_resolve(archive, base)}!{member}"
    if href.startswith("file:"):
        return url2pathname(urlsplit(href).path)
    folder = Path(base).parent
    spellings = [folder / name for name in (href, unquote(href), href.replace("\\", "/"))]
    return os.path.normpath(next(filter(os.path.exists, spellings), spellings[0]).absolute())


def _is_address(href: str) -> bool:
    try:
        return "\0" not in unquote(href) and (not is_remote(href) or bool(urlsplit(href).hostname))
    except ValueError:
        return False


def _read_document(location: str) -> Json:
    if location.startswith("s3://"):
        raise InputError(f"Give the catalog {redact(location)} by its https:// address.")
    if is_remote(location):
        from conservai_geo.imagery.catalog.api import RetryingIO

        content = RetryingIO().request(location)
    else:
        content = read_text(location)
    try:
        document: Any = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{redact(location)} is not a STAC file in JSON: {error}.") from None
    if not isinstance(document, dict) or not {"links", "features", "assets"} & document.keys():
        raise InputError(f"{redact(location)} is JSON, but not a STAC catalog or item.")
    if (version := document.get(FORMAT_KEY, CATALOG_FORMAT)) != CATALOG_FORMAT:
        raise InputError(
            f"{redact(location)} has format {version!r}, and this version reads format "
            f"{CATALOG_FORMAT}. Upgrade conservai-geo, or run `conservai catalog build` again."
        )
    for key in ("links", "features"):
        entries = document.get(key, [])
        if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
            raise InputError(f"{redact(location)}: `{key}` must be a list of objects.")
    return document
