"""Choosing the names that a map has room for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from conservai_geo.export.atlas import Atlas, Overlay

_MOST_NAMES, _MOST_TRIED, _MOST_LETTERS = 24, 60, 26
_LETTERS_OF_A_RANK = 3
_LETTER, _LINE = 0.62, 1.6  # wide and high, in units of the size of the type


@dataclass(frozen=True)
class Label:
    """Its middle, as shares of the map from the left and from the top."""

    text: str
    x: float
    y: float
    colour: str  # of a context layer, or ""


def place_labels(atlas: Atlas, overlays: Sequence[Overlay], size: float) -> list[Label]:
    """Name shapes until the map is full: a layer's own, then zones, then the context.

    `size` is that of the type, as a share of the map's width.
    """
    west, _, _, north = atlas.bounds
    em = size * atlas.width
    labels: list[Label] = []
    # Numbered sites match a table, so they are labelled first, and no label hides their dots.
    numbered = [x for x in overlays if x.spec.rank and x.spec.label == x.spec.rank]
    taken = [shape for x in numbered for shape in x.shapes.geometry if shape.geom_type == "Point"]
    others = [x for x in overlays if all(x is not own for own in numbered)]
    others.sort(key=lambda x: (x.spec.on_every_map, x.spec.is_context))
    for overlay in (*numbered, *others):
        for name, shape in _named(atlas, overlay):
            half = np.array([_LETTER * (min(len(name), _MOST_LETTERS) + 1), _LINE]) * em / 2
            has_room = len(labels) < _MOST_NAMES or len(name) <= _LETTERS_OF_A_RANK
            for spot in _spots(shape, 2 * half[1]):
                middle = np.clip(spot, atlas.bounds[:2] + half, atlas.bounds[2:] - half)
                box = shapely.box(*middle - half, *middle + half)
                if has_room and not shapely.intersects(box, taken).any():
                    x, y = (middle[0] - west) / atlas.width, (north - middle[1]) / atlas.height
                    mark = overlay.mark
                    colour = (mark.dot_fill or mark.colour) if overlay.spec.is_context else ""
                    labels.append(Label(name, x, y, colour))
                    taken.append(box)
                    break
    return labels


def _named(atlas: Atlas, overlay: Overlay) -> Iterator[tuple[str, shapely.Geometry]]:
    """Yield each name once, with its largest shape. A grid of many zones goes without."""
    shapes, column = overlay.shapes, overlay.spec.label
    if not column or (len(shapes) > _MOST_TRIED and not overlay.spec.is_context):
        return
    shapes = shapes[shapes[column].notna() & (shapes[column] != "")]
    if overlay.spec.is_context:
        shapes = shapes.iloc[np.argsort(-shapes.length.to_numpy(), kind="stable")]
    shapes = shapes.drop_duplicates(column).head(_MOST_TRIED)
    for name, shape in zip(shapes[column], shapes.clip_by_rect(*atlas.bounds), strict=True):
        if not shape.is_empty:
            yield str(name), shape


def _spots(shape: shapely.Geometry, line: float) -> list[tuple[float, float]]:
    """A label stands over, under or beside a dot or a small shape, so as not to hide it."""
    if shapely.get_dimensions(shape) == 1:
        points = shapely.line_interpolate_point(shape, [0.5, 0.25, 0.75], normalized=True)
        return [(point.x, point.y + 0.6 * line) for point in points]
    point, (_, south, _, north) = shape.representative_point(), shape.bounds
    if north - south > 3 * line:
        return [(point.x, point.y + shift * line) for shift in (0, -1.05, 1.05)]
    rows = north + 0.8 * line, south - 0.8 * line
    beside = [(point.x + side * line, y) for y in (point.y, *rows) for side in (-1, 1)]
    return [*((point.x, y) for y in rows), *beside]
