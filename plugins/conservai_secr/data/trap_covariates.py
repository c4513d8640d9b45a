"""The detectors' covariates: what follows the / of a trap file, and its other named columns."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conservai_geo import InputError
from conservai_geo.tables import Row, Rows

#: Each value as its text, and as a number if it is one.
Column = list[tuple[str, float | None]]


def read_covariates(
    table: Rows, header: list[str], before: Sequence[Row], named: Collection[int]
) -> dict[str, Column]:
    """Return columns by name. `before` has each row up to its /. Bare ones are V1, V2 and so on."""
    columns: dict[str, Column] = {}
    slash = next((i for i, name in enumerate(header) if name.startswith("/")), None)
    listed = [] if slash is None else _after_slash(header, header[:slash])
    for number, (row, start) in enumerate(zip(table.rows, before, strict=True)):
        cells = {header[i]: start.cells[i] for i in named if i < len(start.cells) and header[i]}
        after = _after_slash(row.cells, start.cells)
        names = listed or header[len(row.cells) - len(after) :]
        for position, text in enumerate(after):
            cells["".join(names[position : position + 1]) or f"V{position + 1}"] = text
        for name, text in cells.items():
            column = columns.setdefault(name, [("", math.nan)] * len(table.rows))
            # A covariate that no model uses must not stop the reading, as "1,000" could.
            with suppress(InputError):
                column[number] = text, table.numbers(Row(row.line, [text or "NA"]))[0]
    return columns


def _after_slash(cells: list[str], before: list[str]) -> list[str]:
    if cells == before:
        return []
    # The / may stand alone, or touch the cell before it or the one after.
    cut = len(before) - (cells[len(before) - 1] != before[-1])
    return [*cells[cut].partition("/")[2].split(), *cells[cut + 1 :]]


def by_occasion(columns: Mapping[str, Column], occasions: int) -> dict[str, list[Column]]:
    """Give each covariate a column for each occasion. oSCR heads them NAME.1, NAME.2 and so on."""
    spread = {}
    for name, column in columns.items():
        stem, _, number = name.rpartition(".")
        series = [columns.get(f"{stem}.{n + 1}") for n in range(occasions)]
        if not (stem and number.isdecimal()):
            spread[name] = [column] * occasions
        elif None not in series:
            spread[stem] = [own for own in series if own]
        else:
            spread[name if f"{stem}.2" in columns else stem] = [column] * occasions
    return spread


def gather(
    shape: tuple[int, ...], parts: Sequence[tuple[Any, dict[str, list[Column]]]]
) -> dict[str, NDArray[Any]]:
    """Put each session's covariates at its index in (detector, occasion): numbers, or else text."""
    gathered = {}
    for name in dict.fromkeys(name for _, own in parts for name in own):
        texts, numbers = np.full(shape, "", object), np.full(shape, math.nan, object)
        for index, own in parts:
            if name in own:
                texts[index], numbers[index] = np.array(own[name], object).T
        is_text = np.equal(numbers, np.array(None))
        is_missing = np.isnan(np.where(is_text, 0, numbers).astype(float))
        texts[is_missing] = ""
        gathered[name] = texts.astype(str) if is_text.any() else numbers.astype(float)
    return gathered
