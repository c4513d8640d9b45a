"""Building XML in which any text stays text."""

from __future__ import annotations

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import pyproj

_DOCTYPE = "<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>\n"
# The oldest release that the files are tested in. Newer ones read its format.
VERSION = "3.22.0"
# XML cannot hold these, even escaped.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def node(tag: str, /, *content: Element | str, **attributes: object) -> Element:
    """Make an element of children or text. An underscore in an attribute's name is a hyphen."""
    named = {key.replace("_", "-"): _clean(value) for key, value in attributes.items()}
    element = Element(tag, named)
    for item in content:
        if isinstance(item, str):
            element.text = _clean(item)
        else:
            element.append(item)
    return element


def crs_node(crs: pyproj.CRS) -> Element:
    code = crs.to_json_dict().get("id")
    authority = [node("authid", f"{code['authority']}:{code['code']}")] if code else []
    return node(
        "spatialrefsys", node("wkt", crs.to_wkt()), *authority, node("description", crs.name)
    )


def document(root: Element) -> bytes:
    return (_DOCTYPE + ElementTree.tostring(root, encoding="unicode")).encode()


def _clean(value: object) -> str:
    return _FORBIDDEN.sub(" ", str(value))
