"""An A4 print layout. Its map and its legend follow whatever layers are switched on."""

from __future__ import annotations

import base64
import uuid
from xml.etree.ElementTree import Element

import pyproj

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.graticule import graticule
from conservai_geo.export.qgis.elements import crs_node, node
from conservai_geo.export.wording import imagery_credits, provisos

# QGIS's numbers for the kinds of item.
_PAGE, _MAP, _PICTURE, _LABEL, _LEGEND, _SCALE_BAR = 65638, 65639, 65640, 65641, 65642, 65646
_MAP_ID = "Map"
# Left, top, width and height, in millimetres.
_Box = tuple[float, float, float, float]
_MAP_BOX: _Box = 16, 31, 200, 152
_ARROW = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 20 44" fill="none" stroke="#000">'
    '<path d="M6 11V1l8 10V1" stroke-width="1.4"/><path d="M10 15l7 27-7-7-7 7z"/>'
    '<path d="M10 15v20l-7 7z" fill="#000"/></svg>'
)


def print_layout(atlas: Atlas) -> Element:
    manifest = atlas.manifest
    name, author = " ".join(manifest["name"].split()), manifest.get("report", {}).get("author", "")
    crs = f"{manifest['grid']['crs_name']}; coordinates in WGS 84"
    credits = ". ".join(filter(None, [author, crs, *imagery_credits(manifest)]))
    page = _item(
        _PAGE, "Page", (0, 0, 297, 210), _colour("BackgroundColor", 255), background="true"
    )
    layout = node(
        "Layout",
        node("PageCollection", page),
        _map(atlas),
        _label("Title", name, (16, 9, 270, 10), min(18, max(9, 1300 // max(len(name), 1)))),
        _label("Provisos", provisos(manifest), (16, 19, 270, 8), 8),
        _legend(),
        _scale_bar(atlas),
        _north_arrow(),
        _label("Credits", credits, (100, 191, 116, 14), 7),
        name="Map (A4)",
        units="mm",
        printResolution=300,
    )
    return node("Layouts", layout)


def _item(kind: int, name: str, box: _Box, *content: Element, **attributes: object) -> Element:
    left, top, width, height = box
    place = {"position": f"{left},{top},mm", "size": f"{width},{height},mm"}
    shared = {"id": name, "uuid": _uuid(name), "zValue": kind - _PAGE, "background": "false"}
    return node("LayoutItem", *content, type=kind, **place, **shared | attributes)


def _uuid(name: str) -> str:
    return f"{{{uuid.uuid5(uuid.NAMESPACE_OID, name)}}}"


def _colour(tag: str, grey: int) -> Element:
    return node(tag, red=grey, green=grey, blue=grey, alpha=255)


def _font(tag: str, points: float, weight: int = 50) -> Element:
    return node(tag, description=f"Arial,{points},-1,5,{weight},0,0,0,0,0")


def _text_style(points: float) -> Element:
    style = {"fontFamily": "Arial", "fontSize": points, "fontSizeUnit": "Point", "fontWeight": 50}
    return node("text-style", textColor="0,0,0,255", textOpacity=1, **style)


def _label(name: str, text: str, box: _Box, points: float) -> Element:
    # QGIS would run what follows [% as an expression.
    plain = text.replace("[%", "[ %").replace("$CURRENT_DATE", "$ CURRENT_DATE")
    style = _font("LabelFont", points), _colour("FontColor", 0)
    return _item(_LABEL, name, box, *style, labelText=plain, halign=1, valign=32, htmlState=0)


def _metres_per_millimetre(atlas: Atlas) -> float:
    return 1.04 * max(atlas.width / _MAP_BOX[2], atlas.height / _MAP_BOX[3])


def _map(atlas: Atlas) -> Element:
    west, south, east, north = atlas.bounds
    x, y = (west + east) / 2, (south + north) / 2
    across, up = (side * _metres_per_millimetre(atlas) / 2 for side in _MAP_BOX[2:])
    extent = node("Extent", xmin=x - across, xmax=x + across, ymin=y - up, ymax=y + up)
    content = extent, _coordinates(atlas), _colour("FrameColor", 0)
    return _item(_MAP, _MAP_ID, _MAP_BOX, *content, frame="true", outlineWidthM="0.2,mm")


def _coordinates(atlas: Atlas) -> Element:
    longitudes, latitudes = graticule(atlas.result.grid)
    sides: dict[str, int] = {}
    # Latitudes only (1) read upwards at the sides, and longitudes only (2) above and below.
    for side, shown in {"left": 1, "right": 1, "top": 2, "bottom": 2}.items():
        sides |= {f"{side}AnnotationDisplay": shown, f"{side}FrameDivisions": shown}
        sides |= {f"{side}AnnotationPosition": 1, f"{side}AnnotationDirection": 2 - shown}
    return node(
        "ComposerMapGrid",
        crs_node(pyproj.CRS(4326)),
        _text_style(7),
        name="Latitude and longitude",
        uuid=_uuid("Coordinates"),
        show=1,
        intervalX=longitudes.step,
        intervalY=latitudes.step,
        gridStyle=3,  # no lines
        gridFrameStyle=3,  # ticks outside the frame
        gridFrameWidth=1.2,
        gridFramePenThickness=0.2,
        showAnnotation=1,
        annotationFormat=3,  # decimal degrees, with N, S, E or W
        annotationPrecision=max(longitudes.decimals, latitudes.decimals),
        frameAnnotationDistance=0.8,
        **sides,
    )


def _legend() -> Element:
    styles = (
        node("style", _font("styleFont", 7.5, weight), name=name, marginTop=above, marginLeft=left)
        for name, weight, above, left in [
            ("group", 75, 2.5, 0),
            ("subgroup", 75, 2.5, 0),
            ("symbol", 50, 1, 0),
            ("symbolLabel", 50, 1, 2),
        ]
    )
    link = {"legendFilterByMap": 1, "resizeToContents": 1}
    sizes = {"symbolWidth": 6, "symbolHeight": 3, "boxSpace": 0, "lineSpacing": 1}
    legend = _item(_LEGEND, "Legend", (224, 31, 66, 152), node("styles", *styles), **link, **sizes)
    legend.set("map_uuid", _uuid(_MAP_ID))
    return legend


def _scale_bar(atlas: Atlas) -> Element:
    unit, metres = ("km", 1000) if _metres_per_millimetre(atlas) > 40 else ("m", 1)
    return _item(
        _SCALE_BAR,
        "Scale bar",
        (28, 191, 64, 10),
        _text_style(7),
        _colour("fillColor", 0),
        _colour("fillColor2", 255),
        _colour("strokeColor", 0),
        mapUuid=_uuid(_MAP_ID),
        style="Single Box",
        unitType="meters",
        unitLabel=unit,
        numMapUnitsPerScaleBarUnit=metres,
        segmentSizeMode=1,  # a round length between these widths, however the map is zoomed
        minBarWidth=22,
        maxBarWidth=55,
        numSegments=2,
        numSegmentsLeft=0,
        height=1.5,
        labelBarSpace=1,
        outlineWidth=0.4,
    )


def _north_arrow() -> Element:
    drawing = f"base64:{base64.b64encode(_ARROW.encode()).decode()}"
    true_north = {"mapUuid": _uuid(_MAP_ID), "northMode": 1}
    return _item(_PICTURE, "North arrow", (16, 190, 7, 13), file=drawing, mode=0, **true_north)
