"""The project's layers: their names, groups and order, and which are on at the start.

Shapes lie on top and the base layer at the bottom, so any layer that is switched on shows over it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from xml.etree.ElementTree import Element

from conservai_geo.export.atlas import TOP, Atlas, Layer, marked
from conservai_geo.export.qgis import styles
from conservai_geo.export.wording import dated, missing_label
from conservai_geo.store.declarations import Scope, TableSpec
from conservai_geo.store.tables import GEOPACKAGE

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
    caption: str = ""
    is_picture: bool = False
    period: str = ""  # if it is one of a series on the time slider
    table: str = ""  # that it draws, with the values that its rows have in `place`
    place: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Group:
    name: str
    children: Sequence[Entry | Group]
    expanded: bool = False
    shown: bool = True


def entries_of(group: Group) -> list[Entry]:
    nested = (entries_of(x) if isinstance(x, Group) else [x] for x in group.children)
    return [entry for own in nested for entry in own]


def layer_tree(atlas: Atlas) -> Group:
    base = [_raster(atlas, x, x.member == atlas.latest) for x in atlas.layers[::-1] if x.spec.base]
    title = next(layer.spec.title for layer in atlas.layers if layer.spec.base)
    missing = missing_label(x.spec.missing for x in atlas.layers if not x.spec.is_picture)
    pictures = [x for x in atlas.layers[::-1] if x.spec.is_picture]
    themes = [x for x in atlas.layers if x.spec.scope == "period" and not x.spec.base]
    themes = [x for x in themes if not x.spec.is_picture]
    # Later steps' shapes lie over earlier ones', and filled shapes under all outlines.
    shapes = [spec for spec in atlas.tables[::-1] if not spec.subject]
    shapes.sort(key=lambda spec: any(mark.wash for mark in spec.marks.values()))
    pairs = {x.member: x.when for x in atlas.layers if x.spec.scope == "pair"}
    plain = [spec for spec in atlas.tables if not spec.marks]
    groups = {name: _theme(atlas, name, layers) for name, layers in _by_group(themes).items()}
    # Layers with shapes of their own come first, or the study's would hide those.
    raised = [groups.pop(name) for name in _by_group([x for x in themes if x.spec.subject])]
    children: list[Entry | Group] = [
        *raised,
        *(branch for spec in shapes if spec.marks for branch in _top_shapes(atlas, spec)),
        Group("History", [_raster(atlas, x) for x in atlas.of("history", atlas.history)]),
        Group("Change", [_member(atlas, "pair", *pair) for pair in reversed(pairs.items())]),
        Group("Scenarios", [_member(atlas, "scenario", x, x) for x in atlas.manifest["scenarios"]]),
        *groups.values(),
        Group(f"{title} (weights {atlas.manifest['weights']})", base, expanded=True),
        Group(
            "True colour",
            [_raster(atlas, x, x.member == atlas.latest) for x in pictures],
        ),
        Entry(
            missing,
            _source("boundary"),
            (styles.ground_style(),),
            "Polygon",
            True,
            table="boundary",
        ),
        Group("Tables", [Entry(x.title, _source(x.name), (), "No geometry") for x in plain]),
    ]
    return Group("", children)


def _raster(atlas: Atlas, layer: Layer, shown: bool = False) -> Entry:
    legend = atlas.legend(layer)
    about = f"{layer.label}{f' ({legend.caption})' if legend.caption else ''}."
    is_picture = layer.spec.is_picture
    style = styles.picture_style(*atlas.stretch) if is_picture else styles.raster_style(legend)
    is_series = layer.spec.scope == "period" and atlas.has_several(layer.spec)
    period = layer.member if is_series else ""
    return Entry(
        layer.label,
        f"./{layer.path}",
        (style,),
        None,
        shown,
        about,
        legend.caption,
        is_picture,
        period,
    )


def _source(table: str, **equal: str) -> str:
    quoted = {field: value.replace("'", "''") for field, value in equal.items()}
    subset = " AND ".join(f"\"{field}\" = '{value}'" for field, value in quoted.items())
    return f"./{GEOPACKAGE}|layername={table}" + (f"|subset={subset}" if subset else "")


def _by_group(layers: Sequence[Layer]) -> dict[str, list[Layer]]:
    groups: dict[str, list[Layer]] = {}
    for layer in layers:
        groups.setdefault(layer.spec.group, []).append(layer)
    return groups


def _theme(atlas: Atlas, name: str, layers: Sequence[Layer]) -> Group:
    by_period = [
        Group(period, _by_subject(atlas, [layer for layer in layers if layer.member == period]))
        for period in reversed(atlas.periods)
    ]
    return Group(name or "Other layers", by_period if by_period[1:] else by_period[0].children)


def _by_subject(atlas: Atlas, layers: Sequence[Layer]) -> list[Entry | Group]:
    """Give each subject a group, whose one tick shows its first layer and the shapes over that."""
    children: list[Entry | Group] = []
    for subject in dict.fromkeys(layer.spec.subject for layer in layers):
        first, *others = (layer for layer in layers if layer.spec.subject == subject)
        rasters = [_raster(atlas, layer) for layer in others]
        if not subject:
            children += [_raster(atlas, first), *rasters]
            continue
        shapes = [
            entry
            for spec in atlas.tables
            if spec.subject
            for entry in _shapes(
                atlas,
                spec,
                "period",
                first.member,
                subject,
                spec.name in first.spec.overlays,
                subject,
            )
        ]
        own = [*shapes, *rasters, _raster(atlas, first, shown=True)]
        children.append(Group(first.label, own, shown=False))
    return children


def _member(atlas: Atlas, scope: Scope, member: str, name: str) -> Group:
    """Group a pair's or a scenario's own shapes and layers."""
    layers = atlas.of(scope, member)
    children: list[Entry | Group] = []
    if (scope, member) != ("pair", atlas.whole_span):  # those shapes are at the top
        for spec in atlas.tables:
            if spec.marks and scope in atlas.rows(spec.name, member, scope):
                for own in atlas.table(spec.name)[spec.subject].unique() if spec.subject else [""]:
                    when = f"{own}, {layers[0].when}" if own else layers[0].when
                    children += _shapes(atlas, spec, scope, member, when, subject=own)
    for group, own in _by_group(layers).items():
        rasters = [_raster(atlas, layer) for layer in own]
        children += [Group(group, rasters)] if group else rasters
    return Group(name, children)


def _top_shapes(atlas: Atlas, spec: TableSpec) -> Sequence[Entry | Group]:
    columns = atlas.rows(spec.name).columns
    if "pair" in columns:
        when = atlas.of("pair", atlas.whole_span)[0].when
        return _shapes(atlas, spec, "pair", atlas.whole_span, when, shown=True)
    if "period" not in columns:
        return _shapes(atlas, spec, "period", atlas.latest, "", shown=True)
    each = [
        _shapes(atlas, spec, "period", period, atlas.when(period), period == atlas.latest)
        for period in reversed(atlas.periods)
    ]
    return [Group(spec.title, [entry for entries in each for entry in entries])]


def _shapes(
    atlas: Atlas,
    spec: TableSpec,
    scope: Scope,
    member: str,
    when: str,
    shown: bool = False,
    subject: str = "",
) -> list[Entry]:
    """QGIS draws one kind of geometry in a layer, so a table of several gives an entry for each."""
    rows, place = atlas.rows(spec.name, member, scope), atlas.place(scope, member)
    if subject:
        rows, place = rows[rows[spec.subject] == subject], {**place, spec.subject: subject}
    marks = {kind: overlay.mark for kind, overlay in marked(spec, rows).items()}
    if not marks:
        return []
    place = {key: value for key, value in place.items() if key in rows}
    source = _source(spec.name, **place)
    if subject:
        place["subject"] = place.pop(spec.subject)
    is_series = (
        scope == "period" and "period" in place and atlas.rows(spec.name, atlas.periods[0]).size > 0
    )
    period = member if is_series and atlas.periods[1:] else ""
    entry = partial(Entry, shown=shown, period=period, table=spec.name, place=place)
    kinds = rows.geom_type.dropna().str.removeprefix("Multi").unique()
    entries = []
    for kind in filter(_GEOMETRIES.__contains__, kinds):
        geometry = _GEOMETRIES[kind]
        is_top = f'"{spec.rank}" <= {TOP}'
        if spec.rank:
            style = [styles.category_style(f"if({is_top}, 'top', 'rest')", marks, geometry)]
        elif spec.by:
            flag = rows[spec.by].dtype == bool
            column = f"if(\"{spec.by}\", 'true', 'false')" if flag else f'lower("{spec.by}")'
            style = [styles.category_style(column, marks, geometry)]
        else:
            style = [styles.single_style(marks[""], geometry)]
        if spec.rank and spec.label == spec.rank:
            number = f'if({is_top}, "{spec.rank}", NULL)'
            style.append(styles.labels(number, geometry, is_expression=True))
        elif spec.label:
            style.append(styles.labels(spec.label, geometry))
        own = source.replace(f"={spec.name}", f"={spec.name}|geometrytype={kind}", 1)
        name = dated(spec.title, when)
        entries.append(entry(name, own if kinds[1:].size else source, (*style,), geometry))
    return entries
