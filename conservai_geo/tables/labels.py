"""Working on a categorical column once for each distinct value."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\0\u200b\ufeff]")
_FLOAT = (float, np.floating)
_NO_VALUE = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "--", "?"}
_YES = {"1", "1.0", "true", "t", "yes", "y", "verdadero", "verdadeiro", "vrai", "wahr", "sí", "si"}


def tidy(name: Any) -> str:
    """Spell a name without stray spaces. A whole number is spelled without decimals."""
    if isinstance(name, _FLOAT) and float(name).is_integer():
        name = int(name)
    text = str(name)
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def fold(text: str) -> str:
    """Return what a text's spellings in any letter case or width share."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def is_no_value(text: str) -> bool:
    """Tell whether a cell says only that it is empty, as R's ``NA`` does."""
    return fold(text) in _NO_VALUE


def is_yes(text: str) -> bool:
    """Tell whether a cell says true, as R, Excel in several languages, or a person writes it."""
    return fold(text).rstrip(".") in _YES


def where(column: pd.Series, test: Callable[[str], bool]) -> NDArray[np.bool_]:
    """Mark the rows whose text passes a test."""
    return spread(column, [bool(test(text)) for text in column.cat.categories], False)


def has_value(column: pd.Series) -> NDArray[np.bool_]:
    return where(column, lambda text: not is_no_value(text))


def combinations(columns: Sequence[pd.Series]) -> tuple[NDArray[np.intp], list[tuple[str, ...]]]:
    """Return each row's number among the distinct rows, and those rows. Missing text is ``""``."""
    numbers = np.zeros(len(columns[0]), dtype=np.intp)
    distinct: list[tuple[str, ...]] = [()]
    for column in columns:
        texts = ["", *column.cat.categories]
        numbers, pairs = pd.factorize(numbers * len(texts) + 1 + column.cat.codes.to_numpy())
        distinct = [(*distinct[pair // len(texts)], texts[pair % len(texts)]) for pair in pairs]
    return numbers, distinct


def join(columns: Sequence[pd.Series], separator: str) -> pd.Series:
    """Join the text of several columns. A row that is empty in all of them stays missing."""
    numbers, distinct = combinations(columns)
    texts = [separator.join(parts) if any(parts) else None for parts in distinct]
    codes, categories = pd.factorize(np.array(texts, dtype=object))
    return pd.Series(pd.Categorical.from_codes(codes[numbers], categories), index=columns[0].index)


def relabel(column: pd.Series, labels: Iterable[str | None]) -> pd.Series:
    """Give each category a new label. Equal labels merge, and None makes a value missing."""
    codes, categories = pd.factorize(np.array(list(labels), dtype=object), sort=True)
    values = pd.Categorical.from_codes(spread(column, codes, -1), categories, validate=False)
    return pd.Series(values, index=column.index, name=column.name)


def spread(column: pd.Series, per_category: ArrayLike, missing: Any) -> NDArray[Any]:
    """Turn a value for each category into a value for each row."""
    values = np.asarray(per_category)
    if not len(values):
        return np.full(len(column), missing)
    return np.append(values, np.array([missing], values.dtype))[column.cat.codes.to_numpy()]
