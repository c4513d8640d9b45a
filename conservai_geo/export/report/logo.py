"""A logo, as a picture that the report carries within it.

The page shows it in an ``img``, where a browser runs no script and loads nothing. An SVG is also
cut down to its drawing, since a reader can open a picture by itself. Neither kind keeps its
metadata, which may hold names and paths.
"""

from __future__ import annotations

import base64
import io
import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from PIL import Image, ImageOps

from conservai_geo.errors import InputError, warn
from conservai_geo.files.images import read_image
from conservai_geo.files.text import read_text

_PIXELS = 800, 320
_MOST_SVG_BYTES = 2_000_000
_SVG, _XLINK = "http://www.w3.org/2000/svg", "{http://www.w3.org/1999/xlink}"
_DRAWING = re.compile(
    "svg|g|defs|symbol|use|switch|style|path|rect|circle|ellipse|line|polyline|polygon|image|text|"
    "tspan|textPath|linearGradient|radialGradient|stop|pattern|clipPath|mask|marker|filter|fe[A-Z].*"
)
_UNSEEN = {"metadata", "title", "desc"}
_WITHIN = r"#|data:(image/(png|jpe?g|gif|webp)|font/)"
# A backslash can spell any word in CSS.
_REACHES_OUT = re.compile(rf"""url\((?![\s'"]*({_WITHIN}))|@import|image-set|src\(|\\""", re.I)


def read_logo(path: Path) -> str:
    """Return a picture file as a data URL."""
    if path.suffix.lower() == ".svg":
        kind, content = "svg+xml", _svg(path)
    else:
        kind, content = "png", _png(path)
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _png(path: Path) -> bytes:
    try:
        image = read_image(path)
    except InputError as error:
        raise InputError(f"[report] logo: {error} It may be a PNG, JPEG or SVG.") from error
    with Image.open(path) as original:
        if original.has_transparency_data:
            image = ImageOps.exif_transpose(original).convert("RGBA")
    image.thumbnail(_PIXELS)
    image.info.clear()
    image.save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def _svg(path: Path) -> bytes:
    place, fix = f"[report] logo: {path}", "Export it again, or give a PNG."
    if path.stat().st_size > _MOST_SVG_BYTES:
        raise InputError(f"{place} is over {_MOST_SVG_BYTES / 1e6:g} MB. Give a PNG.")
    try:
        root = ElementTree.fromstring(read_text(path).strip())
        if _name(root) != "svg":
            raise InputError(f"{place} is not an SVG drawing. {fix}")
        removed: set[str] = set()
        drawing = _drawing(root, removed)
        drawing.set("xmlns", _SVG)
        content = ElementTree.tostring(drawing)
    except (ElementTree.ParseError, RecursionError) as error:
        raise InputError(f"{place} cannot be read as SVG ({error}). {fix}") from error
    if removed:
        warn(
            f"{path.name}: only its drawing is used, without {', '.join(sorted(removed))}. "
            "If the logo looks wrong in the report, give a PNG."
        )
    return content


def _name(element: Element) -> str:
    return element.tag.removeprefix(f"{{{_SVG}}}")


def _drawing(element: Element, removed: set[str]) -> Element:
    """Copy what draws. Editors' own elements and attributes are in other namespaces."""
    name = _name(element)
    copy = Element("g" if name == "a" else name)
    copy.text, copy.tail = element.text, element.tail
    if name == "style":
        copy.text = "".join(element.itertext())
        if _REACHES_OUT.search(copy.text):
            removed.add("a style that refers to other files")
            copy.text = ""
        return copy
    for key, value in element.attrib.items():
        key = "href" if key == f"{_XLINK}href" else key
        if key.startswith("{"):
            continue
        if key.lower().startswith("on"):
            removed.add("scripts")
        elif not re.match(_WITHIN, value) if key == "href" else _REACHES_OUT.search(value):
            removed.add("links to other files")
        else:
            copy.set(key, value)
    for child in element:
        if _DRAWING.fullmatch(own := _name(child)) or own == "a":
            copy.append(_drawing(child, removed))
        elif own not in _UNSEEN and not own.startswith("{"):
            removed.add("scripts" if own == "script" else f"<{own}>")
    return copy
