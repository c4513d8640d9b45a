"""Leaving out of the report what would show a reader nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from conservai_geo.export.atlas import Atlas, Layer
from conservai_geo.export.report.blocks import (
    BeforeAfter,
    Block,
    Charts,
    Limit,
    Maps,
    Notes,
    Part,
    Section,
    Table,
    Text,
)
from conservai_geo.export.wording import figure

_Cell = TypeVar("_Cell")
_PIXELS = 1400
# Of a legend's length. The eye cannot tell closer colours apart.
_LEAST_CONTRAST = 0.02
_SPECKS = 0.001


def tidied(atlas: Atlas, parts: Iterable[Part]) -> Iterator[Part]:
    drawn: set[object] = set()
    for part in parts:
        if not isinstance(part, Section):
            yield part
            continue
        match _under_headings([x for block in part.blocks for x in _shown(atlas, block, drawn)]):
            case []:
                pass
            case [Text(text, "")]:
                yield Limit(text, part.title)
            case blocks:
                yield replace(part, blocks=blocks)


def _shown(atlas: Atlas, block: Block, drawn: set[object]) -> Iterator[Block]:
    match block:
        case Maps():
            blank = {
                layer: "" if _has_new_shapes(atlas, layer, drawn) else _why_blank(atlas, layer)
                for layer in filter(None, block.layers)
            }
            if layers := [layer for layer, why in blank.items() if not why]:
                columns = min(block.columns, max(len(layers), 2))
                yield replace(block, layers=layers, columns=columns)
            if notes := [f"{x.label}: no map, as {why}." for x, why in blank.items() if why]:
                yield Notes(notes)
        case Table():
            if len(block.rows):
                yield _without_period(atlas, block)
        case Notes(items) | Charts(items):
            if len(items):
                yield block
        case BeforeAfter(patches):
            if patches and atlas.picture():
                yield block
        case Text("", ""):
            pass
        case _:
            yield block


def _under_headings(blocks: Sequence[Block]) -> list[Block]:
    """Drop each heading that has nothing under it."""
    is_last = [bool(getattr(after, "heading", "")) for after in blocks[1:]] + [True]
    return [
        block
        for block, last in zip(blocks, is_last, strict=False)
        if not (isinstance(block, Text) and not block.text and last)
    ]


def _has_new_shapes(atlas: Atlas, layer: Layer, drawn: set[object]) -> bool:
    """Tell whether a map has shapes of its own that are not yet `drawn`, and add them to those."""
    own = (overlay for overlay in atlas.overlays(layer) if not overlay.spec.on_every_map)
    new = {(overlay.spec.name, *overlay.shapes.index) for overlay in own} - drawn
    drawn |= new
    return bool(new)


def _why_blank(atlas: Atlas, layer: Layer) -> str:
    """Say why a map would be of one flat colour, or return "" if it shows something."""
    if layer.spec.is_picture:
        return "" if atlas.cells(layer).any() else "it has no clear view"
    legend = atlas.legend(layer)
    # A few cells of a mask, such as the extrapolated ones, do not make a map.
    specks = _SPECKS if legend.classes and len(legend.values) == 2 else 0
    # Most maps are settled by a small view. A close one finds a thin road on even land.
    for pixels in (100, _PIXELS):
        cells = atlas.cells(layer, pixels)
        known = cells[np.isfinite(cells)]
        ends = np.quantile(known, (specks, 1 - specks)) if known.size else (0, 0)
        if np.ptp(legend.position(ends)) >= _LEAST_CONTRAST:
            return ""
    if not known.size:
        return "it has no value anywhere"
    if layer.spec.missing != "No data" and known.size < _scored_cells(atlas):
        return ""  # its empty cells mean something, such as barriers
    value = float(np.median(known))
    if legend.classes:
        label = legend.labels[int(np.abs(np.subtract(legend.values, value)).argmin())]
        return f"{'nearly ' if np.ptp(known) else ''}the whole area is “{label}”"
    if known.max() < legend.values[0]:
        return f"it is under {figure(legend.values[0])} everywhere"
    if known.min() > legend.values[-1]:
        return f"it is over {figure(legend.values[-1])} everywhere"
    shown = 0 if abs(value) < _LEAST_CONTRAST * np.ptp(legend.values) / 10 else value
    return f"it is {'about ' if np.ptp(known) else ''}{figure(shown, 2)} everywhere"


def _scored_cells(atlas: Atlas) -> int:
    base = next(layer for layer in atlas.of("period", atlas.latest) if layer.spec.base)
    return int(np.isfinite(atlas.cells(base, _PIXELS)).sum())


def _without_period(atlas: Atlas, table: Table) -> Table:
    """A study without dates has one period, whose name would say nothing."""
    if atlas.when(atlas.latest) or "Period" not in table.headers:
        return table
    column = list(table.headers).index("Period")

    def others(cells: Sequence[_Cell]) -> list[_Cell]:
        return [*cells[:column], *cells[column + 1 :]]

    return replace(
        table,
        headers=others(table.headers),
        rows=[others(row) for row in table.rows],
        swatches=others(table.swatches),
        names=table.names - (column < table.names),
    )
