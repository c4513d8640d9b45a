"""The spectral indices, one table row each, and the bands they are made from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from conservai_geo.errors import InputError, suggest

#: Sentinel-2's reflectance bands, and the common names that catalogs give them.
BANDS = {
    "B01": "coastal",
    "B02": "blue",
    "B03": "green",
    "B04": "red",
    "B05": "rededge1",
    "B06": "rededge2",
    "B07": "rededge3",
    "B08": "nir",
    "B8A": "nir08",
    "B09": "nir09",
    "B11": "swir16",
    "B12": "swir22",
}
#: The bands of true colour.
COLOURS = {"red": "B04", "green": "B03", "blue": "B02"}
#: The scene classification layer.
SCL = "SCL"


@dataclass(frozen=True)
class Index:
    """A spectral index, and its defaults as a term of the habitat index.

    Attributes
    ----------
    quantity
        What it measures, in words.
    bands
        The bands whose reflectances, in 0-1, `formula` takes, in that order.
    low, high
        The values that score 0 and 1.
    weight
        Its weight where a study declares none.
    """

    quantity: str
    bands: tuple[str, ...]
    formula: Callable[..., Any]
    low: float
    high: float
    weight: float


def _contrast(first: Any, second: Any) -> Any:
    return (first - second) / (first + second)


def _evi(nir: Any, red: Any, blue: Any) -> Any:
    return 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1)


def _bsi(swir: Any, red: Any, nir: Any, blue: Any) -> Any:
    return _contrast(swir + red, nir + blue)


# fmt: off
INDICES: Mapping[str, Index] = MappingProxyType({
    "ndvi": Index("vegetation greenness (NDVI)", ("B08", "B04"), _contrast, 0.2, 0.8, 3),
    "evi": Index("enhanced vegetation index (EVI)", ("B08", "B04", "B02"), _evi, 0, 0.8, 1),
    "ndwi": Index("open water (NDWI)", ("B03", "B08"), _contrast, -0.2, 0.3, 0.5),
    "bsi": Index("bare soil index (BSI)", ("B11", "B04", "B08", "B02"), _bsi, 0.3, -0.4, 1),
    "ndmi": Index("canopy moisture (NDMI)", ("B08", "B11"), _contrast, -0.2, 0.4, 1),
    "nbr": Index("normalised burn ratio (NBR)", ("B08", "B12"), _contrast, 0, 0.7, 1),
})
# fmt: on

#: The indices of a study that names none.
DEFAULT_INDICES = ("ndvi", "evi", "ndwi", "bsi")


def bands_for(indices: Iterable[str], true_colour: bool = False) -> tuple[str, ...]:
    """Return the reflectance bands that some indices need, and perhaps true colour too.

    >>> bands_for(["ndvi", "ndwi"])
    ('B03', 'B04', 'B08')
    """
    needed: set[str] = set()
    for name in indices:
        if name not in INDICES:
            raise InputError(f"There is no index called {name!r}. {suggest(name, INDICES)}")
        needed.update(INDICES[name].bands)
    if not needed:
        raise InputError(f"Name at least one index. Choose from: {', '.join(INDICES)}.")
    if true_colour:
        needed.update(COLOURS.values())
    return tuple(band for band in BANDS if band in needed)


def band_named(name: str) -> str | None:
    """Return the band that a code or a common name stands for, if any.

    >>> band_named("b4"), band_named("swir16"), band_named("thumbnail")
    ('B04', 'B11', None)
    """
    return _SPELLINGS.get(name.strip().lower())


_SPELLINGS = {
    "scl": SCL,
    **{band.lower(): band for band in BANDS},
    **{band.lower().replace("b0", "b"): band for band in BANDS},
    **{common: band for band, common in BANDS.items()},
}
