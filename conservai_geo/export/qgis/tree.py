"""The project's layers: their names, groups and order, and which are on at the start.

H lies at the bottom, so that any layer which is switched on shows over it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import pandas as pd

from conservai_geo.export.atlas import Atlas, Layer
from conservai_geo.export.legends import MARKS
from conservai_geo.export.qgis import styles
from conservai_geo.export.wording import capital
from conservai_geo.store.result import GEOPACKAGE

_THEMES = {
    "Uncertainty": ("habitat_sd", "habitat_sensitivity"),
    "Connectivity": ("connectivity", "current", "restoration", "resistance"),
    "Biodiversity": ("biodiversity_extrapolation", "biodiversity_sd", "biodiversity"),
    "Cloud coverage": ("clear_count",),
}
_ORDER = ("Uncertainty", "Connectivity", "Biodiversity", "Features", "Parts of H", "Cloud coverage")
_GEOMETRIES = {"Point": "Point", "LineString": "Line", "Polygon": "Polygon"}


@dataclass(frozen=True)
class Entry:
    """A layer of the project. `geometry` is None for a raster, and "No geometry" for a table."""

    name: str
    source: str
    style: tuple[Element, ...]
    geometry: str | None = None
    shown: bool = False
    about: str = ""


@dataclass(frozen=True)
class Group:
    name: str
    children: Sequence[Entry | Group]
    expanded: bool = False
    one_at_a_time: bool = False


def layer_tree(atlas: Atlas) -> Group:
    newest_first = atlas.periods[::-1]
    habitat = [
        _raster(atlas, layer, shown=layer.member == atlas.latest)
        for layer in atlas.select("habitat")[::-1]
    ]
    ground = Entry("No data", _source("boundary"), (styles.ground_style(),), "Polygon", True)
    tables = [
        Entry(capital(name.replace("_", " ")), _source(name), (), "No geometry")
        for name in ("hectares", "terms", "species", "core_resistances")
        if name in atlas.manifest["tables"]
    ]
    children: list[Entry | Group] = [
        Group("Stations", [entry for p in newest_first for entry in _stations(atlas, p)]),
        Group("Pinch points", [entry for p in newest_first for entry in _pinch_points(atlas, p)]),
        *_outlines(atlas, "cores", "core"),
        *_outlines(atlas, "zones", "zone"),
        *_outlines(atlas, "boundary"),
        *_patches(atlas, atlas.whole_span),
        Group("Change", [_change(atlas, pair) for pair in reversed(atlas.manifest["change"])]),
        Group("Scenarios", [_scenario(atlas, name) for name in atlas.manifest["scenarios"]]),
        *(_theme(atlas, theme) for theme in _ORDER),
        Group(f"Habitat index (weights {atlas.manifest['weights']})", habitat, True, True),
        ground,
        Group("Tables", tables),
    ]
    return Group("", children)


def _raster(atlas: Atlas, layer: Layer, shown: bool = False) -> Entry:
    legend = atlas.legend(layer)
    about = f"{layer.label}{f' ({legend.caption})' if legend.caption else ''}."
    return Entry(layer.label, f"./{layer.path}", (styles.raster_style(legend),), None, shown, about)


def _source(table: str, **equal: str) -> str:
    quoted = {field: value.replace("'", "''") for field, value in equal.items()}
    subset = " AND ".join(f"\"{field}\" = '{value}'" for field, value in quoted.items())
    return f"./{GEOPACKAGE}|layername={table}" + (f"|subset={subset}" if subset else "")


def _outlines(atlas: Atlas, table: str, label: str = "") -> list[Entry]:
    """QGIS draws one kind of geometry in a layer, and core areas may be of several."""
    shapes, mark = atlas.table(table), MARKS[table]
    kinds = [] if shapes.empty else shapes.geom_type.str.removeprefix("Multi").unique()
    entries = []
    for kind in filter(_GEOMETRIES.__contains__, kinds):
        geometry = _GEOMETRIES[kind]
        source = _source(table) + (f"|geometrytype={kind}" if len(kinds) > 1 else "")
        named = [styles.labels(label, geometry)] if label else []
        style = styles.single_style(mark, geometry), *named
        entries.append(Entry(mark.label, source, style, geometry, shown=True))
    return entries


def _stations(atlas: Atlas, period: str) -> list[Entry]:
    marks = {
        kind: MARKS[kind] for kind, own in reversed(atlas.stations(period).items()) if len(own)
    }
    if not marks:
        return []
    style = styles.category_style("if(\"used\", 'stations', 'unused')", marks, "Point")
    source = _source("stations", period=period)
    return [Entry(f"Stations, {period}", source, (style,), "Point", period == atlas.latest)]


def _pinch_points(atlas: Atlas, period: str, scenario: str = "") -> list[Entry]:
    rows: pd.DataFrame = atlas.rows("pinch_points", period, scenario)
    if rows.empty:
        return []
    source = _source("pinch_points", period=rows["period"].iloc[0], scenario=scenario)
    style = styles.single_style(MARKS["pinch_points"], "Polygon"), styles.labels("rank", "Point")
    name = f"Pinch points, {f'scenario “{scenario}”' if scenario else period}"
    return [Entry(name, source, style, "Polygon", period == atlas.latest and not scenario)]


def _change(atlas: Atlas, pair: str) -> Group:
    layers = {x.name: x for x in atlas.layers if (x.dimension, x.member) == ("pair", pair)}
    main = [layers.pop(name) for name in ("significant", "habitat")]
    children: list[Entry | Group] = [_raster(atlas, layer) for layer in main]
    patches = [] if pair == atlas.whole_span else _patches(atlas, pair)
    by_term = Group("By term", [_raster(atlas, layer) for layer in layers.values()])
    return Group(main[0].when, [*patches, *children, by_term])


def _patches(atlas: Atlas, pair: str | None) -> list[Entry]:
    record = atlas.manifest["change"].get(pair)
    if pair is None or not (record["loss_patches"] or record["gain_patches"]):
        return []
    name = "Patches of change, {first} to {second}".format_map(record)
    style = styles.category_style("kind", {k: MARKS[k] for k in ("loss", "gain")}, "Polygon")
    source = _source("change_patches", pair=pair)
    return [Entry(name, source, (style,), "Polygon", pair == atlas.whole_span)]


def _scenario(atlas: Atlas, name: str) -> Group:
    record = atlas.manifest["scenarios"][name]
    marks = {action: MARKS[action] for action in record["edited_hectares"]}
    style = styles.category_style("action", marks, "Polygon")
    source = _source("scenarios", scenario=name)
    layers = [x for x in atlas.layers if (x.dimension, x.member) == ("scenario", name)]
    layers.sort(key=lambda x: (not x.name.startswith("habitat"), not x.name.endswith("_change")))
    return Group(
        name,
        [
            Entry(f"Land changed, scenario “{name}”", source, (style,), "Polygon"),
            *_pinch_points(atlas, record["period"], name),
            *(_raster(atlas, layer) for layer in layers),
        ],
    )


def _theme(atlas: Atlas, theme: str) -> Group:
    order = _THEMES.get(theme, ())
    layers = [x for x in atlas.layers if x.dimension == "period" and _theme_of(atlas, x) == theme]
    layers.sort(key=lambda x: order.index(x.name) if x.name in order else len(order))
    by_period = [
        Group(period, [_raster(atlas, layer) for layer in layers if layer.member == period])
        for period in reversed(atlas.periods)
    ]
    return Group(theme, by_period if len(by_period) > 1 else by_period[0].children)


def _theme_of(atlas: Atlas, layer: Layer) -> str | None:
    for theme, names in _THEMES.items():
        if layer.name in names:
            return theme
    if layer.name in atlas.manifest["terms"]:
        return "Features"
    if layer.name.startswith("contribution_"):
        return "Parts of H"
    return None if layer.name == "habitat" else "Biodiversity"
