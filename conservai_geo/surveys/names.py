"""Columns of names, held as categoricals so that the work is done once for each distinct name."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from conservai_geo.tables.labels import fold, relabel, tidy


def species_key(name: str) -> str:
    """Return what the spellings of one species share.

    >>> species_key(" Puma_CONCOLOR"), species_key("C. paca") == species_key("c.paca")
    ('puma concolor', True)
    """
    return " ".join(re.sub(r"[._]", " ", fold(name)).split())


def as_list(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(() if names is None else names)


def as_names(values: pd.Series) -> pd.Series:
    """Return a categorical of tidy text, in which an empty name is missing."""
    values = values.astype("category")
    return relabel(values, [tidy(name) or None for name in values.cat.categories])


def one_spelling(names: pd.Series, key: Callable[[str], str]) -> pd.Series:
    """Give names with the same key one spelling, and keep only those in use, sorted."""
    spellings: Sequence[str] = list(names.cat.categories)
    codes = names.cat.codes.to_numpy()
    uses = np.bincount(codes[codes >= 0], minlength=len(spellings))
    chosen: dict[str, str] = {}
    for _, _, spelling in sorted(
        (name != name.capitalize(), -count, name)
        for name, count in zip(spellings, uses, strict=True)
        if count
    ):
        chosen.setdefault(key(spelling), spelling)
    return relabel(names, [chosen.get(key(spelling)) for spelling in spellings])
