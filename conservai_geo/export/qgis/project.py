"""study.qgz and the .qml files."""

from __future__ import annotations

import html
import textwrap
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import pyproj

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.qgis.elements import VERSION, crs_node, document, node
from conservai_geo.export.qgis.layout import print_layout
from conservai_geo.export.qgis.themes import map_themes, time_range, time_slider
from conservai_geo.export.qgis.tree import Entry, Group, entries_of, layer_tree
from conservai_geo.export.wording import imagery_credits, provisos

_LEGEND_LETTERS = 38  # in a line of the print layout's legend


def write_project(atlas: Atlas) -> None:
    """Write the project with every style embedded, and each raster's style beside it too."""
    folder, tree = atlas.result.folder, layer_tree(atlas)
    entries = entries_of(tree)
    ids = {id(entry): f"conservai_layer_{number:05}" for number, entry in enumerate(entries)}
    for entry in entries:
        if entry.geometry is None:
            # QGIS reads no metadata from a style, but it does read a note, as HTML.
            note = node("userNotes", value=html.escape(_abstract(atlas, entry)))
            style = node("qgis", *entry.style, note, version=VERSION)
            (folder / entry.source).with_suffix(".qml").write_bytes(document(style))

    name, crs = atlas.manifest["name"], crs_node(pyproj.CRS(atlas.manifest["grid"]["crs"]))
    project = node(
        "qgis",
        node("title", name),
        node("projectCrs", crs),
        node("layer-tree-group", *_branches(tree, ids)),
        node("mapcanvas", *_view(atlas), node("destinationsrs", crs), name="theMapCanvas"),
        node("projectlayers", *(_map_layer(atlas, e, ids[id(e)], crs) for e in entries)),
        _properties(atlas),
        map_themes(atlas, tree, ids),
        print_layout(atlas),
        *time_slider(atlas),
        node("projectMetadata", node("title", name), node("abstract", provisos(atlas.manifest))),
        projectname=name,
        version=VERSION,
    )
    with zipfile.ZipFile(folder / "study.qgz", "w") as archive:
        # A fixed date keeps the file the same from run to run.
        member = zipfile.ZipInfo("study.qgs")
        member.external_attr = 0o644 << 16
        archive.writestr(member, document(project), zipfile.ZIP_DEFLATED)


def _branches(group: Group, ids: dict[int, str]) -> Iterator[Element]:
    for child in group.children:
        if isinstance(child, Entry):
            yield node(
                "layer-tree-layer",
                _legend_options(child),
                id=ids[id(child)],
                name=child.name,
                source=child.source,
                providerKey=_provider(child),
                checked="Qt::Checked" if child.shown else "Qt::Unchecked",
                expanded=int(child.shown),
            )
        elif branches := list(_branches(child, ids)):
            yield node(
                "layer-tree-group",
                _custom({"legend/title-style": "hidden"}),
                *branches,
                name=child.name,
                checked="Qt::Checked" if child.shown else "Qt::Unchecked",
                expanded=int(child.expanded),
            )


def _legend_options(entry: Entry) -> Element:
    """Wrap a long name on paper, and put a raster's caption where QGIS would name its band."""
    options = {"legend/title-label": textwrap.fill(entry.name, _LEGEND_LETTERS)}
    if entry.is_picture:
        options["legend/node-order"] = "empty"
    elif entry.geometry is None:
        options["legend/label-0"] = textwrap.fill(entry.caption, _LEGEND_LETTERS) or " "
    return _custom({key: text.replace("[%", "[ %") for key, text in options.items()})


def _custom(properties: dict[str, str]) -> Element:
    options = (node("Option", name=k, value=v, type="QString") for k, v in properties.items())
    return node("customproperties", node("Option", *options, type="Map"))


def _provider(entry: Entry) -> str:
    return "gdal" if entry.geometry is None else "ogr"


def _map_layer(atlas: Atlas, entry: Entry, layer_id: str, crs: Element) -> Element:
    labelled = any(part.tag == "labeling" for part in entry.style)
    vector = {"type": "vector", "geometry": entry.geometry, "labelsEnabled": int(labelled)}
    return node(
        "maplayer",
        node("id", layer_id),
        node("datasource", entry.source),
        node("layername", entry.name),
        node("srs", crs),
        _metadata(atlas, entry),
        node("provider", _provider(entry)),
        *entry.style,
        *time_range(atlas, entry),
        **(vector if entry.geometry else {"type": "raster"}),
    )


def _abstract(atlas: Atlas, entry: Entry) -> str:
    return f"{entry.about} {provisos(atlas.manifest)}".strip()


def _metadata(atlas: Atlas, entry: Entry) -> Element:
    return node(
        "resourceMetadata",
        node("title", entry.name),
        node("abstract", _abstract(atlas, entry)),
        *(node("rights", credit) for credit in imagery_credits(atlas.manifest)),
    )


def _view(atlas: Atlas) -> list[Element]:
    west, south, east, north = atlas.bounds
    margin = 0.04 * max(atlas.width, atlas.height)
    sides = {"xmin": west - margin, "ymin": south - margin}
    sides |= {"xmax": east + margin, "ymax": north + margin}
    extent = node("extent", *(node(side, str(float(value))) for side, value in sides.items()))
    return [node("units", "meters"), extent]


def _properties(atlas: Atlas) -> Element:
    return node(
        "properties",
        # Without this the project has no coordinate system.
        node("SpatialRefSys", node("ProjectionsEnabled", "1", type="int")),
        node("Paths", node("Absolute", "false", type="bool")),
        node(
            "Measurement",
            node("DistanceUnits", "meters", type="QString"),
            node("AreaUnits", "ha", type="QString"),
        ),
        node("ScaleBar", node("Enabled", "true", type="bool")),
    )
