"""Legends and marks as QGIS renderers."""

from __future__ import annotations

from collections.abc import Mapping
from xml.etree.ElementTree import Element

from conservai_geo.colours import INK, NO_DATA
from conservai_geo.export.legends import Legend
from conservai_geo.export.qgis.elements import node
from conservai_geo.store.declarations import Mark


def raster_style(legend: Legend) -> Element:
    entries = list(zip(legend.values, legend.colours, legend.labels, strict=True))
    shared = {"band": 1, "opacity": 1, "alphaBand": -1}
    if legend.classes:
        palette = (
            node("paletteEntry", value=v, color=c, label=t, alpha=255) for v, c, t in entries
        )
        classes = node("rasterrenderer", node("colorPalette", *palette), type="paletted", **shared)
        return node("pipe", classes)
    low, high = legend.values[0], legend.values[-1]
    shader = node(
        "colorrampshader",
        *(node("item", value=v, color=c, label=t, alpha=255) for v, c, t in entries),
        # The continuous legend labels only its ends, and spaces a logarithmic ramp wrongly.
        node("rampLegendSettings", useContinuousLegend=0),
        colorRampType="INTERPOLATED",
        classificationMode=2,
        clip=0,
        minimumValue=low,
        maximumValue=high,
    )
    renderer = node(
        "rasterrenderer",
        node("minMaxOrigin", node("limits", "None")),
        node("rastershader", shader),
        type="singlebandpseudocolor",
        classificationMin=low,
        classificationMax=high,
        **shared,
    )
    return node("pipe", renderer)


def picture_style(black: int, white: int) -> Element:
    stretches = (
        node(
            f"{colour}ContrastEnhancement",
            node("minValue", str(black)),
            node("maxValue", str(white)),
            node("algorithm", "StretchToMinimumMaximum"),
        )
        for colour in ("red", "green", "blue")
    )
    bands = {"redBand": 1, "greenBand": 2, "blueBand": 3, "alphaBand": -1}
    fixed = node("minMaxOrigin", node("limits", "None"))
    renderer = node("rasterrenderer", fixed, *stretches, type="multibandcolor", opacity=1, **bands)
    return node("pipe", renderer)


def single_style(mark: Mark, geometry: str) -> Element:
    return _single(_symbol("0", mark, geometry))


def ground_style() -> Element:
    """Fill the study area, so that cells with no data differ from land outside it."""
    fill = _symbol_layer("SimpleFill", color=_rgba(NO_DATA), outline_style="no")
    return _single(node("symbol", fill, name="0", type="fill", alpha=1))


def category_style(expression: str, marks: Mapping[str, Mark], geometry: str) -> Element:
    categories = (
        node("category", value=value, symbol=number, label=mark.label, render="true")
        for number, (value, mark) in enumerate(marks.items())
    )
    symbols = (_symbol(str(number), mark, geometry) for number, mark in enumerate(marks.values()))
    return node(
        "renderer-v2",
        node("categories", *categories),
        node("symbols", *symbols),
        type="categorizedSymbol",
        attr=expression,
    )


def labels(field: str, geometry: str, *, is_expression: bool = False) -> Element:
    halo = node(
        "text-buffer",
        bufferDraw=1,
        bufferSize=0.8,
        bufferSizeUnits="MM",
        bufferColor=_rgba("#ffffff"),
        bufferOpacity=0.85,
    )
    text = node(
        "text-style",
        halo,
        fieldName=field,
        isExpression=int(is_expression),
        allowHtml=0,
        fontSize=9,
        fontWeight=50,
        namedStyle="Regular",
        fontSizeUnit="Point",
        textColor=_rgba(INK),
        textOpacity=1,
    )
    # Along a line; around a point; level within a polygon.
    placement = {"Line": 2, "Point": 0, "Polygon": 4}[geometry]
    settings = node(
        "settings",
        text,
        node("text-format"),
        node("placement", placement=placement, dist=1, distUnits="MM", priority=5),
        node("rendering", drawLabels=1, obstacle=0),
    )
    return node("labeling", settings, type="simple")


def _single(symbol: Element) -> Element:
    return node("renderer-v2", node("symbols", symbol), type="singleSymbol", symbollevels=1)


def _symbol(name: str, mark: Mark, geometry: str) -> Element:
    colour = _rgba(mark.colour)
    if geometry == "Point":
        kind, layer = "marker", _dot(mark)
    elif geometry == "Line":
        line = {"line_color": colour, "line_width": mark.width, "line_width_unit": "Point"}
        kind, layer = "line", _symbol_layer("SimpleLine", **line)
    else:
        kind = "fill"
        layer = _symbol_layer(
            "SimpleFill",
            color=_rgba(mark.wash or mark.colour, 150),
            style="solid" if mark.wash else "no",
            outline_color=colour,
            outline_width=mark.width * 1.3,
            outline_width_unit="Point",
            joinstyle="round",
        )
    pale = {"line_color": _rgba("#ffffff", 90), "line_width": 1.3 * mark.width + 1.2}
    halo = _symbol_layer("SimpleLine", line_width_unit="Point", **pale)
    layer.set("pass", "1")  # over every halo, or a neighbour's would hide it
    layers = [halo, layer] if mark.halo and geometry != "Point" else [layer]
    return node("symbol", *layers, name=name, type=kind, alpha=1, clip_to_extent=1)


def _dot(mark: Mark) -> Element:
    return _symbol_layer(
        "SimpleMarker",
        name="circle",
        color=_rgba(mark.dot_fill or mark.colour),
        outline_color=_rgba(mark.colour),
        outline_width=0.8,
        outline_width_unit="Point",
        size=1.4 * (mark.width if mark.dot_fill else 5),
        size_unit="Point",
    )


def _symbol_layer(kind: str, /, **properties: object) -> Element:
    options = (node("Option", name=k, value=v, type="QString") for k, v in properties.items())
    return node("layer", node("Option", *options, type="Map"), enabled=1, **{"class": kind})


def _rgba(colour: str, alpha: int = 255) -> str:
    return ",".join(map(str, [*bytes.fromhex(colour[1:]), alpha]))
