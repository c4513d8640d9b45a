"""Sheets of maps in matplotlib: overview.png, and what `Result.plot` returns.

Everything is placed in inches on a bare `Figure`, so there is no pyplot state and no display.
"""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path

from conservai_geo.colours import INK, LOSS, NO_DATA
from conservai_geo.export.atlas import Atlas, Layer, Overlay
from conservai_geo.export.graticule import graticule
from conservai_geo.export.labels import place_labels
from conservai_geo.export.legends import Legend, blend, scale_bar
from conservai_geo.export.outlines import lines_and_dots
from conservai_geo.export.wording import distance, imagery_credits, missing_label, provisos
from conservai_geo.store.declarations import Mark

DPI = 140
_OVERSAMPLING = 1.5
_FONT = "DejaVu Sans"
_GREY = "#5a6266"
_LETTER = 0.62  # the width of a bold letter, as a share of its size
# Inches.
_SHEET, _MARGIN, _GAP, _ABOVE, _BELOW, _LINE = 12.0, 0.35, 0.3, 0.48, 0.78, 0.17


class Sheet(Figure):
    """A figure that a notebook shows even when pyplot has not been imported."""

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png", dpi=100)
        return stream.getvalue()


def overview_layers(atlas: Atlas) -> list[Layer]:
    """Choose up to six maps that tell a study's story."""
    ends = atlas.periods[0], atlas.latest
    base = [layer for layer in atlas.layers if layer.spec.base and layer.member in ends]
    others = [layer for layer in atlas.latest_layers if layer.spec.overview]
    by_group = {x.spec.group: x for x in reversed(others) if x.spec.overview == 1}
    firsts = [layer for layer in others if layer in by_group.values()]
    # Each analysis gets one map before any gets a second, or H its earlier one.
    rest = [x for x in others if x not in firsts]
    rest.sort(key=lambda layer: (bool(layer.spec.subject), layer.spec.overview))
    claims = [*base[-1:], *firsts, *base[:-1], *rest]
    is_large = len(claims) >= 6 and (atlas.whole_span or len(firsts) > 2)
    return [layer for layer in base + firsts + rest if layer in claims[: 6 if is_large else 4]]


def draw_sheet(atlas: Atlas, layers: Sequence[Layer]) -> Figure:
    """Draw maps side by side, under the study's name and over its credits."""
    aspect = atlas.height / atlas.width
    columns = _columns(len(layers), aspect)
    sheet = 8.0 if len(layers) == 1 else _SHEET
    width = (sheet - 2 * _MARGIN - (columns - 1) * _GAP) / columns
    height = min(width * aspect, 1.6 * width, 7.0)
    heading = textwrap.wrap(provisos(atlas.manifest), int(sheet * 13))
    footing = textwrap.wrap(_footnote(atlas), int(sheet * 16))
    top = 0.78 + _LINE * len(heading)
    row = _ABOVE + height + _BELOW
    tall = top + math.ceil(len(layers) / columns) * row + 0.6 + _LINE * len(footing)

    figure = Sheet(figsize=(sheet, tall), dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")
    name = " ".join(atlas.manifest["name"].split())
    _write(figure, _MARGIN, tall - 0.52, _fit(name, sheet - 1, 17), 17, weight="bold")
    _write(figure, _MARGIN, tall - 0.65, "\n".join(heading), 9.5, color=_GREY, va="top")
    _write(figure, _MARGIN, 0.18, "\n".join(footing), 7.5, color=_GREY, va="bottom")
    size = float(np.clip(width * 72 / _LETTER / max(len(x.label) for x in layers), 7, 10))
    marks: list[Mark] = []
    for number, layer in enumerate(layers):
        left = _MARGIN + number % columns * (width + _GAP)
        bottom = tall - top - number // columns * row - _ABOVE - height
        title = _fit(layer.label, width, size)
        _write(figure, left, bottom + height + 0.23, title, size, weight="bold")
        axes = _axes(figure, left, bottom, height / aspect, height)
        marks += _draw_map(
            axes, atlas, layer, round(max(height / aspect, height) * DPI * _OVERSAMPLING)
        )
        _annotate(figure, atlas, layer, (left, bottom, height / aspect, height))
        if layer.spec.caution:
            stamp = {"color": "white", "weight": "bold", "va": "top", "backgroundcolor": LOSS}
            _write(figure, left + 0.1, bottom + height - 0.1, layer.spec.caution, 9, **stamp)
        if not layer.spec.is_picture:
            _draw_legend(figure, atlas.legend(layer), left, bottom - 0.2, min(0.66 * width, 3.2))
        across = atlas.height * width / height
        _draw_scale(figure, across, width, left + width, bottom - 0.16)
    missing = missing_label(layer.spec.missing for layer in layers)
    _draw_key(figure, list(dict.fromkeys(marks)), missing, 0.2 + _LINE * len(footing))
    return figure


def _columns(count: int, aspect: float) -> int:
    if count <= 3 and (aspect > 0.5 or count == 1):
        return count
    if count > 9:
        return 4
    return 2 if aspect <= 0.5 or (count == 4 and aspect < 1.2) else 4 if count == 4 else 3


def _footnote(atlas: Atlas) -> str:
    grid = atlas.manifest["grid"]
    facts = f"{grid['crs_name']}, cells of {distance(grid['resolution_m'])}, grid north up"
    return ". ".join([facts, *imagery_credits(atlas.manifest), "Made with conservai-geo."])


def _draw_map(axes: Axes, atlas: Atlas, layer: Layer, pixels: int) -> list[Mark]:
    west, south, east, north = atlas.bounds
    overlays = atlas.overlays(layer, small=pixels < 5 * DPI * _OVERSAMPLING)
    tolerance = max(atlas.width, atlas.height) / pixels / 2
    draw_ground(axes, atlas, tolerance)
    image = atlas.image(layer, pixels).convert("RGBA")
    axes.imshow(np.asarray(image), extent=(west, east, south, north), origin="upper", aspect="auto")
    draw_overlays(axes, overlays, tolerance)
    axes.set(xlim=(west, east), ylim=(south, north), label=layer.label)
    return [overlay.mark for overlay in overlays]


def draw_ground(axes: Axes, atlas: Atlas, tolerance: float) -> None:
    """Put grey under the study area, which shows where a layer has no value."""
    rings, _ = lines_and_dots(atlas.table("boundary").geometry, tolerance)
    ground = Path.make_compound_path(*(Path(ring, closed=True) for ring in rings))
    axes.add_artist(PathPatch(ground, facecolor=NO_DATA, linewidth=0, zorder=-1))


def draw_overlays(axes: Axes, overlays: Sequence[Overlay], tolerance: float) -> None:
    for overlay in overlays:
        mark, (outlines, dots) = overlay.mark, lines_and_dots(overlay.shapes.geometry, tolerance)
        strokes = [("#ffffff66", mark.width + 0.8)] if mark.halo else []
        for colour, width in [*strokes, (mark.colour, mark.width)]:
            lines = LineCollection(outlines, colors=colour, linewidths=width)
            axes.add_collection(lines, autolim=False)
        axes.add_line(Line2D(dots[:, 0], dots[:, 1], **_dots(mark)))


def _annotate(figure: Figure, atlas: Atlas, layer: Layer, box: tuple[float, ...]) -> None:
    """Write coordinates along a map's edges, and names on it."""
    left, bottom, width, height = box
    top, (longitudes, latitudes) = bottom + height, graticule(atlas.result.grid)
    for text, share in longitudes.ticks:
        _box(figure, x := left + share * width, top, 0.008, 0.035, color=_GREY, lw=0)
        _write(figure, x, top + 0.055, text, 6, color=_GREY, ha="center")
    for text, share in latitudes.ticks:
        _box(figure, left - 0.035, y := top - share * height, 0.035, 0.008, color=_GREY, lw=0)
        _write(figure, left - 0.05, y, text, 6, color=_GREY, ha="right", va="center", rotation=90)
    size = 6 if width < 5 else 8
    ground = {"facecolor": "#ffffffd9", "linewidth": 0, "pad": 1}
    for label in place_labels(atlas, atlas.overlays(layer, small=width < 5), size / 72 / width):
        x, y = left + label.x * width, top - label.y * height
        style = {"color": label.colour or INK, "ha": "center", "va": "center", "bbox": ground}
        _write(figure, x, y, _fit(" ".join(label.text.split()), size * 0.22, size), size, **style)


def _dots(mark: Mark) -> dict[str, Any]:
    fill, size = mark.dot_fill or mark.colour, mark.width if mark.dot_fill else 5
    return {"ls": "", "marker": "o", "ms": size * 0.85, "mfc": fill, "mec": mark.colour, "mew": 0.6}


def _draw_legend(figure: Figure, legend: Legend, left: float, bottom: float, width: float) -> None:
    count = len(legend.values)
    if legend.classes and count > 3 and count * max(map(len, legend.labels)) > 16 * width:
        _draw_swatches(figure, legend, left, bottom, width)
        return
    bar = _axes(figure, left, bottom, width, 0.1)
    shades = blend(legend.colours, np.linspace(0, 1, count if legend.classes else 256))
    bar.imshow(shades[None], aspect="auto", interpolation="nearest")
    _box(figure, left, bottom, width, 0.1, fill=False, edgecolor=_GREY, linewidth=0.4)
    for number, label in enumerate(legend.ticks):
        place = (number + 0.5) / count if legend.classes else number / (count - 1)
        side = {0.0: "left", 1.0: "right"}.get(place, "center")
        size = 7 if width > 2 else 5.5
        _write(figure, left + width * place, bottom - 0.14, label, size, ha=side)
    _write(figure, left, bottom - 0.29, _fit(legend.caption, width, 7), 7, color=_GREY)


def _draw_swatches(figure: Figure, legend: Legend, left: float, top: float, width: float) -> None:
    """List classes whose names would run together under a bar."""
    columns = max(2, math.ceil(len(legend.values) / 4))
    for number, (colour, label) in enumerate(zip(legend.colours, legend.labels, strict=True)):
        x, y = left + number % columns * width / columns, top - number // columns * 0.14
        _box(figure, x, y, 0.1, 0.1, facecolor=colour, edgecolor=_GREY, linewidth=0.4)
        _write(figure, x + 0.14, y + 0.015, label, 7 if columns == 2 else 5.5)


def _draw_scale(figure: Figure, metres: float, inches: float, right: float, bottom: float) -> None:
    length = scale_bar(metres)
    width = inches * length / metres
    style = {"edgecolor": INK, "linewidth": 0.5}
    _box(figure, right - width, bottom, width, 0.045, facecolor="white", gid="scale", **style)
    _box(figure, right - width, bottom, width / 2, 0.045, facecolor=INK, **style)
    _write(figure, right, bottom - 0.18, distance(length), 7, ha="right")


def _draw_key(figure: Figure, marks: Sequence[Mark], missing: str, bottom: float) -> None:
    handles: list[Any] = [
        Line2D([], [], **_dots(mark))
        if mark.dot_fill
        else Line2D([], [], c=mark.colour, lw=mark.width)
        for mark in marks
    ]
    labels = [_fit(_drawable(mark.label), 2.5, 8).replace("$", r"\$") for mark in marks]
    longest = max(map(len, [*labels, missing]))
    fitting = int((figure.get_figwidth() - 2 * _MARGIN) / (0.5 + longest * 0.062))
    figure.legend(
        [*handles, Rectangle((0, 0), 1, 1, facecolor=NO_DATA)],
        [*labels, missing],
        loc="lower left",
        bbox_to_anchor=(_MARGIN, bottom),
        bbox_transform=figure.dpi_scale_trans,
        ncols=max(fitting, 1),
        prop={"family": _families("".join(labels)), "size": 8},
        columnspacing=1.4,
        frameon=False,
        borderpad=0,
        borderaxespad=0,
    )


def _fractions(figure: Figure, *inches: float) -> Any:
    return tuple(np.divide(inches, np.tile(figure.get_size_inches(), len(inches) // 2)))


def _axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    axes = figure.add_axes(_fractions(figure, left, bottom, width, height))
    axes.set_axis_off()
    return axes


def _box(figure: Figure, *inches: float, **style: Any) -> None:
    left, bottom, width, height = _fractions(figure, *inches)
    figure.add_artist(Rectangle((left, bottom), width, height, zorder=2, **style))


def _fit(text: str, inches: float, size: float) -> str:
    most = round(inches * 72 / size / _LETTER)
    return text if len(text) <= most else text[: most - 1] + "…"


def _write(figure: Figure, x: float, y: float, text: str, size: float, **style: Any) -> None:
    """Write text as it stands: a dollar sign is not mathematics."""
    style = {"color": INK, "family": _families(text), "size": size, "linespacing": 1.3, **style}
    x, y = _fractions(figure, x, y)
    figure.text(x, y, _drawable(text), parse_math=False, usetex=False, **style)


def _drawable(text: str) -> str:
    return "".join(char if char == "\n" or _font_with(char) else "□" for char in text)


def _families(text: str) -> list[str]:
    return list(dict.fromkeys([_FONT, *filter(None, map(_font_with, text))]))


@cache
def _font_with(char: str) -> str | None:
    """Name an installed font that has a character, for scripts that matplotlib's own lacks."""
    if char.isascii() and char.isprintable():
        return _FONT
    installed = sorted(font_manager.fontManager.ttflist, key=lambda font: font.name != _FONT)
    for font in installed:
        if font.style != "normal" or "Last Resort" in font.name or not char.isprintable():
            continue
        try:
            if font_manager.get_font(font.fname).get_char_index(ord(char)):
                return font.name
        except (OSError, RuntimeError):  # removed since matplotlib listed it
            continue
    return None
