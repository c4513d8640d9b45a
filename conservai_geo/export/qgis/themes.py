"""Map themes, each of which shows one map and its shapes, and the periods on the time slider."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from conservai_geo.export.atlas import Atlas, Layer
from conservai_geo.export.qgis.elements import node
from conservai_geo.export.qgis.tree import Entry, Group, entries_of

_PERIOD_BY_PERIOD = "xxx"  # QGIS's code for the step "source timestamps"


def map_themes(atlas: Atlas, tree: Group, ids: Mapping[int, str]) -> Element:
    entries, themes = entries_of(tree), {}
    for layer in _leading(atlas):
        themes[layer.label] = _shown_with(atlas, [layer], entries)
        series = [x for x in atlas.layers if x.spec == layer.spec]
        if _is_main(layer) and layer.spec.scope == "period" and series[1:]:
            themes[f"Time slider: {layer.spec.title}"] = _shown_with(atlas, series, entries)
    return node("visibility-presets", *(_theme(*theme, tree, ids) for theme in themes.items()))


def _is_main(layer: Layer) -> bool:
    spec = layer.spec
    return spec.base or spec.is_picture or spec.scope == "history" or 0 < spec.overview <= 3


def _leading(atlas: Atlas) -> list[Layer]:
    """Choose the main layers, and one for each group, subject and set of shapes."""
    shown = atlas.of("period", atlas.latest) + atlas.of("pair", atlas.whole_span)
    shown += [x for x in atlas.layers if x.spec.scope not in ("period", "pair")]
    first: dict[tuple[object, ...], Layer] = {}
    for layer in sorted(shown, key=lambda layer: not layer.spec.overview):
        spec = layer.spec
        first.setdefault((spec.scope, layer.member, spec.group, spec.subject), layer)
        if spec.overlays:
            first.setdefault((spec.scope, layer.member, spec.overlays, spec.subject), layer)
    return [layer for layer in shown if _is_main(layer) or layer in first.values()]


def _shown_with(atlas: Atlas, layers: Sequence[Layer], entries: Sequence[Entry]) -> list[Entry]:
    """Return the layers' entries, and those of the shapes that the report draws over them."""
    sources, everywhere = (
        {f"./{x.path}" for x in layers},
        [x.name for x in atlas.tables if x.on_every_map],
    )

    def is_over(entry: Entry, layer: Layer) -> bool:
        place = atlas.place(layer.spec.scope, layer.member) | {"subject": layer.spec.subject}
        is_wanted = entry.table in (*everywhere, *layer.spec.overlays)
        return is_wanted and all(place.get(key) == own for key, own in entry.place.items())

    return [x for x in entries if x.source in sources or any(is_over(x, own) for own in layers)]


def _theme(name: str, shown: Sequence[Entry], tree: Group, ids: Mapping[int, str]) -> Element:
    """A theme also opens the groups that it uses and folds the rest, which keeps the list short."""
    chosen = {id(entry) for entry in shown}
    rasters = sum(entry.geometry is None for entry in shown)
    layers = [
        node(
            "layer",
            id=ids[id(x)],
            style="default",
            visible=1,
            expanded=int(rasters == 1 or x.geometry is not None),
        )
        for x in shown
    ]
    groups = {path: (own, own.shown or _holds(own, chosen)) for path, own in _groups(tree)}
    checked = [node("checked-group-node", id=path) for path, (_, on) in groups.items() if on]
    used = [
        node("expanded-group-node", id=x) for x, (own, _) in groups.items() if _holds(own, chosen)
    ]
    return node(
        "visibility-preset",
        *layers,
        node("checked-group-nodes", *checked),
        node("expanded-group-nodes", *used),
        name=name,
        has_checked_group_info=1,
        has_expanded_info=1,
    )


def _groups(parent: Group, above: str = "") -> Iterator[tuple[str, Group]]:
    for child in parent.children:
        if isinstance(child, Group):
            yield above + child.name, child
            yield from _groups(child, f"{above}{child.name}/")


def _holds(group: Group, chosen: set[int]) -> bool:
    return any(id(entry) in chosen for entry in entries_of(group))


def time_range(atlas: Atlas, entry: Entry) -> list[Element]:
    """Show a period's layer only while the time slider is in that period."""
    if not entry.period:
        return []
    period = atlas.manifest["periods"][entry.period]
    dates = node("fixedRange", *_ends(period["start"], period["end"]))
    return [node("temporal", dates, enabled=1, mode=0)]


def time_slider(atlas: Atlas) -> list[Element]:
    """Make the slider step from one period to the next, whatever lies between them."""
    if len(atlas.periods) < 2:
        return []
    periods = atlas.manifest["periods"].values()
    span = _ends(min(str(x["start"]) for x in periods), max(str(x["end"]) for x in periods))
    step = {"timeStep": 1, "timeStepUnit": _PERIOD_BY_PERIOD, "frameRate": 1}
    return [node("ProjectTimeSettings", node("TemporalRange", *span), **step)]


def _ends(start: str | None, end: str | None) -> list[Element]:
    return [node("start", f"{start}T00:00:00Z"), node("end", f"{end}T23:59:59Z")]
