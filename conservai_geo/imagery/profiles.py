"""Provider profiles: where a STAC service is, and the rules that its items follow."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from conservai_geo.errors import InputError, suggest
from conservai_geo.files.text import read_text
from conservai_geo.imagery.indices import BANDS, SCL
from conservai_geo.validation import findings

HOW_TO_SKIP = "list the scene under `skip_scenes` in a catalog profile, to leave it out"

_FORMAT = 1
_PACKAGE = Path(__file__).resolve().parents[1]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Recognise(_Table):
    """What identifies a provider's items in another catalog. Any one match is enough."""

    collections: tuple[str, ...] = ()
    properties: tuple[str, ...] = ()
    links: tuple[str, ...] = ()


class RadiometryRule(_Table):
    """How a provider's pixel values become reflectance."""

    offset: Literal["declared", "baseline", "dark-pixels"] = "declared"
    applied_flag: str | None = None
    offset_if_unclear: float | None = Field(default=None, ge=-0.5, le=0.5)


class Access(_Table):
    """How a provider's files are reached. It names where keys are kept, and holds none."""

    signed_hosts: tuple[str, ...] = ()
    s3_endpoint: str | None = Field(default=None, pattern=r"^https?://")
    s3_region: str | None = None
    s3_key_variable: str | None = None
    s3_secret_variable: str | None = None


class Profile(_Table):
    """One provider, as its TOML file describes it."""

    format: int = _FORMAT
    name: str = "generic"
    title: str = ""
    url: str = Field(default="", repr=False)
    collection: str = "sentinel-2-l2a"
    credit: str = "Contains modified Copernicus Sentinel data"
    page_size: int = Field(default=100, ge=1)
    connections: int = Field(default=16, ge=1, le=64)
    skip_scenes: tuple[str, ...] = ()
    assets: dict[str, str] = {}
    recognise: Recognise = Recognise()
    radiometry: RadiometryRule = RadiometryRule()
    access: Access = Access()


def list_profiles() -> dict[str, Profile]:
    """Return the providers that a study can name.

    These are the built-in profiles and those in the folder that the environment variable
    ``CONSERVAI_CATALOGS`` names. A file there with a built-in name changes only the keys it sets.

    Returns
    -------
    dict
        Each profile under its name.

    Raises
    ------
    InputError
        If a profile file is not valid.

    Examples
    --------
    >>> list_profiles()["earth-search"].collection
    'sentinel-2-l2a'
    """
    return {name: _validate(table, path) for name, (table, path) in _known_tables().items()}


def is_profile_file(name: str) -> bool:
    """Say whether a file's name is a profile's."""
    return name.lower().endswith(".toml")


def read_profile(path: Path) -> Profile:
    """Read a profile file, which may build on a known profile through `extends`."""
    return _validate(_read_table(path, _known_tables()), path)


def recognise(item: dict[str, Any], profiles: Iterable[Profile]) -> Profile | None:
    """Return the profile whose `recognise` table matches an item best, if any matches."""
    targets = [*item.get("links", ()), *item["assets"].values()]
    links = " ".join(str(target.get("href")) for target in targets)

    def matches(profile: Profile) -> tuple[bool, int, int]:
        rule = profile.recognise
        return (
            item.get("collection") in rule.collections,
            sum(name in item["properties"] for name in rule.properties),
            sum(text in links for text in rule.links),
        )

    best = max(profiles, key=lambda profile: sum(matches(profile)))
    return best if any(matches(best)) else None


_Tables = dict[str, tuple[dict[str, Any], Path]]


def _known_tables() -> _Tables:
    shipped = _PACKAGE / "catalogs"
    folders = [shipped if shipped.is_dir() else _PACKAGE.parent / "catalogs"]
    if own := os.environ.get("CONSERVAI_CATALOGS"):
        if not Path(own).is_dir():
            raise InputError(f"CONSERVAI_CATALOGS is set to {own}, which is not a folder.")
        folders.append(Path(own))
    tables: _Tables = {}
    for folder in folders:
        paths = [path for path in folder.glob("[!.]*") if is_profile_file(path.name)]
        # Changes to a known profile come first, so that a profile extending it sees them.
        for path in sorted(paths, key=lambda p: (p.stem not in tables, p.stem)):
            tables[path.stem] = (_read_table(path, tables), path)
    return tables


def _read_table(path: Path, known: _Tables) -> dict[str, Any]:
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    version = table.get("format", _FORMAT)
    if type(version) is not int or version != _FORMAT:
        raise InputError(
            f"{path} has format {version!r}, and this version reads format {_FORMAT}. Correct it, "
            "or upgrade conservai-geo."
        )
    parent = table.pop("extends", None)
    if parent is not None and not (isinstance(parent, str) and parent in known):
        raise InputError(f"{path}: no profile is called {parent!r}. {suggest(str(parent), known)}")
    base = known.get(parent or path.stem, ({}, path))[0]
    # `recognise` is not inherited, or the two profiles would compete for the same items.
    merged = {key: value for key, value in base.items() if not (parent and key == "recognise")}
    for key, value in table.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = {**merged[key], **value} if both_tables else value
    merged["name"] = path.stem
    url = merged.get("url")
    if isinstance(url, str) and "url" in table and "://" not in url:
        merged["url"] = str(path.absolute().parent / url)
    return merged


def _validate(table: dict[str, Any], path: Path) -> Profile:
    try:
        profile = Profile(**table)
    except ValidationError as error:
        problems = ((".".join(map(str, place)), text) for place, text in findings(error, Profile))
        raise InputError("\n".join(f"{path}, {key}: {text}" for key, text in problems)) from None
    if not profile.url:
        raise InputError(f"{path}: set `url` to a STAC API or a static catalog.")
    for band in profile.assets.keys() - {*BANDS, SCL}:
        raise InputError(f"{path}: assets.{band} is not a band. {suggest(band, [*BANDS, SCL])}")
    return profile
