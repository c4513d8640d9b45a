"""Words and numbers that every output writes the same way."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from conservai_geo.errors import some
from conservai_geo.store.manifest import Manifest

UNKNOWN = "–"


def provisos(manifest: Manifest) -> str:
    """Say where the weights came from, what H lacks, and whether this is a public copy.

    >>> provisos({"weights": "learned", "terms_left_out": ["imagery"], "terms": {}})
    'Weights: learned. Left out of H: imagery.'
    """
    unweighted = [name for name, term in manifest["terms"].items() if not term["weight"]]
    lacking = {
        "Left out of H": manifest["terms_left_out"],
        "Given no weight": [term_name(manifest, name) for name in unweighted],
    }
    lacks = " ".join(f"{why}: {listed(names)}." for why, names in lacking.items() if names)
    text = f"Weights: {manifest['weights']}. {lacks or 'No term was left out of H.'}"
    if "published" in manifest and manifest["biodiversity"]:
        degrees = manifest["published"]["grid_degrees"]
        text += f" Public copy: wildlife data are coarsened to {degrees:g}°."
    return text


def imagery_credits(manifest: Manifest) -> list[str]:
    scenes = (scene for period in manifest["periods"].values() for scene in period["scenes"])
    return list(dict.fromkeys(scene["credit"] for scene in scenes if scene.get("credit")))


def term_name(manifest: Manifest, term: str) -> str:
    """Name a term as it reads within a sentence."""
    if term in ("biodiversity", "connectivity") or term not in manifest["terms"]:
        return term
    quantity, own = manifest["terms"][term]["quantity"], term.replace("_", " ")
    return own if quantity == capital(own) else quantity


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(words: Iterable[str]) -> str:
    """
    >>> listed(["a", "b", "c"])
    'a, b and c'
    """
    *others, last = list(words) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def named(names: Sequence[str], most: int = 12) -> str:
    """
    >>> named(["a", "b"]), named(["a", "b", "c", "d"], 2)
    ('a and b', 'a, b and 2 more')
    """
    return some(names, most) if names[most:] else listed(names)


def counted(count: float, one: str, several: str = "") -> str:
    """
    >>> counted(1, "patch", "patches"), counted(1200, "event")
    ('1 patch', '1,200 events')
    """
    return f"{count:,.0f} {one if round(count) == 1 else several or one + 's'}"


def decimal(value: float | None, places: int = 2, *, signed: bool = False) -> str:
    """
    >>> decimal(-0.004, signed=True), decimal(-0.25), decimal(0.25, signed=True), decimal(None)
    ('0.00', '−0.25', '+0.25', '–')
    """
    if value is None or not math.isfinite(value):
        return UNKNOWN
    value = round(value, places) + 0
    return f"{value:{'+' if signed and value else ''},.{places}f}".replace("-", "−")


def figure(value: float | None, digits: int = 3) -> str:
    """Write a number of any size to a few significant digits.

    >>> figure(0.012345), figure(12345.6), figure(-2.0)
    ('0.0123', '12,346', '−2')
    """
    if value is None or not math.isfinite(value):
        return UNKNOWN
    text = f"{value:,.0f}" if abs(value) >= 10**digits - 1 else f"{value + 0:,.{digits}g}"
    return text.replace("-", "−")


def missing_label(meanings: Iterable[str]) -> str:
    """Name the grey under several maps, in which an empty cell may mean different things.

    >>> missing_label(["No data", "No data", "Core"]), missing_label(["No data", "Core", "Cloud"])
    ('No data / Core', 'No value')
    """
    distinct = list(dict.fromkeys(meanings))
    return " / ".join(distinct) if len(distinct) <= 2 else "No value"


def cell_text(value: Any, digits: int = 3) -> str:
    """Write any value of a table.

    >>> [cell_text(value) for value in (None, True, 2024, 0.12345, "Ridge")]
    ['', 'yes', '2024', '0.123', 'Ridge']
    """
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return figure(value, digits) if isinstance(value, float) else str(value)


def hectares(value: float, *, signed: bool = False) -> str:
    """
    >>> hectares(1246.24), hectares(8.19), hectares(0.04), hectares(0)
    ('1,246', '8.2', '0.04', '0')
    """
    places = 0 if abs(value) >= 10 or abs(value) < 0.005 else 1 if abs(value) >= 1 else 2
    return decimal(value, places, signed=signed)


def round_hectares(value: float) -> str:
    """Write an area that was taken from a small view of a layer.

    >>> round_hectares(1246.24)
    '1,200'
    """
    return hectares(float(f"{value:.2g}"))


def plain_units(units: str) -> str:
    """Name a unit as a reader outside its field would."""
    return "Shannon index" if units == "nats" else units


def percent(share: float | None) -> str:
    """Write a share, never rounding some down to none or up to all.

    >>> percent(0.001), percent(0.5), percent(0.999), percent(1)
    ('<1%', '50%', '>99%', '100%')
    """
    if share is None or not math.isfinite(share):
        return UNKNOWN
    if 1e-9 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def roughly(share: float) -> str:
    """Word a share that was taken from a small view of a layer."""
    if 0.01 <= share <= 0.99:
        return f"roughly {share:.0%}"
    return "little or none" if share < 0.5 else "all or nearly all"


def distance(metres: float) -> str:
    """
    >>> distance(450), distance(5040)
    ('450 m', '5.04 km')
    """
    return f"{figure(metres / 1000)} km" if metres >= 1000 else f"{figure(metres)} m"


def dated(title: str, when: str) -> str:
    """Follow a title with its time, if it has one.

    >>> dated("Roads", "2024"), dated("Roads", "")
    ('Roads, 2024', 'Roads')
    """
    return f"{title}, {when}" if when else title
