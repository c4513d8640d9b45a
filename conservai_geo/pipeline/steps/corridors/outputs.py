"""The layers and tables of corridors."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import xarray as xr

from conservai_geo.colours import INK, NO_CHANGE, RAMPS
from conservai_geo.export.legends import blend
from conservai_geo.pipeline.step import Outputs
from conservai_geo.store.declarations import Classes, LayerSpec, Mark, Ramp, TableSpec
from conservai_geo.store.manifest import Manifest, Record

NETWORKS, CORES, LINKS, BANDS = "networks", "corridor_cores", "links", "corridors"
PINCH_POINTS, BARRIERS = "corridor_pinch_points", "barriers"
CROSSINGS, ROADS = "crossings", "corridor_roads"
AGREEMENT = "corridor_agreement"
KINDS = ("corridors", "flow", "resistance")
#: The class of a core, above the three grades of corridor.
CORE = 4

_GROUP = "Corridors"
_OUTER, _MIDDLE, _INNER = "#f8dfa8", "#ee9f57", "#b23a48"
_CLASSES = Classes(
    (0, 1, 2, 3, CORE),
    (NO_CHANGE, _OUTER, _MIDDLE, _INNER, "#b5c7b1"),
    ("Other", "Outer", "Middle", "Inner", "Core"),
)
_CORE_EDGE = Mark("Core areas", "#5d705b", 0.4)
_ENDS = ("core_a", "core_b")

_table = partial(TableSpec, subject="animal", sharing="rebuild")


def _sites(name: str, title: str, colour: str, column: str) -> TableSpec:
    marks = {
        "top": Mark(f"Top ten {title.lower()}", INK, 7, dot_fill=colour),
        "rest": Mark(f"Other {title.lower()}", "#6b7378", 2.6, dot_fill="#ffffff"),
    }
    popup = ("rank", *_ENDS, column)
    return _table(name, title, marks, rank="rank", label="rank", popup=popup, places=True)


_TABLES = (
    _sites(CROSSINGS, "Crossing sites", "#35d0c0", "gain"),
    _sites(BARRIERS, "Barriers", "#b48cf2", "gain"),
    _sites(PINCH_POINTS, "Pinch points", "#5ab4ff", "flow"),
    _table(ROADS, "Roads", {"": Mark("Roads", INK, 0.8)}),
    _table(
        CORES,
        "Core areas",
        {"top": _CORE_EDGE, "rest": _CORE_EDGE},
        rank="rank",
        label="core",
        popup=("core", "hectares", "importance"),
    ),
    _table(
        LINKS,
        "Least-cost lines (not routes)",
        {"": Mark("Least-cost lines", "#5a6266", 0.6)},
        popup=(*_ENDS, "cost_distance", "importance"),
    ),
    _table(
        BANDS,
        "Corridor polygons",
        {
            grade: Mark(f"{grade.title()} band", colour, 0.2, wash=colour)
            for grade, colour in (("outer", _OUTER), ("middle", _MIDDLE), ("inner", _INNER))
        },
        by="grade",
        popup=(*_ENDS, "grade", "hectares"),
    ),
    _table(NETWORKS, "Connected area"),
)


def layer_name(animal: str, kind: str) -> str:
    return f"{animal}_{kind}"


def spoken(animal: str) -> str:
    return animal.replace("_", " ")


def agreement(layers: xr.Dataset, animals: Collection[str]) -> dict[str, xr.DataArray]:
    """Count the animals in whose corridors each cell lies, if there are several."""
    if len(animals) < 2:
        return {}
    classes = layers[[layer_name(animal, "corridors") for animal in animals]].to_dataarray()
    count = ((classes > 0) & (classes < CORE)).sum("variable")
    return {AGREEMENT: count.where(classes.notnull().any("variable")).astype("float32")}


def outputs(manifest: Manifest) -> Outputs:
    animals = manifest.get("corridors", {})
    yield from _TABLES if animals else ()
    for animal, record in animals.items():
        yield from _layers(animal, record)
    if len(animals) > 1:
        counts = tuple(range(len(animals) + 1))
        shades = blend(RAMPS["connectivity"], [0.1 + 0.8 * n / len(animals) for n in counts[1:]])
        colours = (NO_CHANGE, *(f"#{bytes(shade).hex()}" for shade in shades))
        style = Classes(counts, colours, ("None", "1 animal", *map(str, counts[2:])))
        title = "Where corridors agree"
        yield LayerSpec(AGREEMENT, title, "animals", style, _GROUP, sharing="rebuild")


def _layers(animal: str, record: Record) -> Outputs:
    caution = "From a map with no skill" if record["maps_without_skill"] else ""
    layer = partial(LayerSpec, group=_GROUP, subject=animal, sharing="rebuild", caution=caution)
    corridors, flow, resistance = (layer_name(animal, kind) for kind in KINDS)
    bands = layer(
        corridors,
        f"Corridors: {spoken(animal)}",
        "0 none, 1 outer, 2 middle, 3 inner, 4 core",
        _CLASSES,
        overlays=(CORES, ROADS, CROSSINGS),
        overview=1,
    )
    yield bands
    yield replace(bands, scope="scenario", group="", overlays=(CORES, "scenarios"), overview=0)
    yield layer(
        flow,
        f"Flow between cores: {spoken(animal)}",
        "% of all movement between cores",
        Ramp("current", 0.001, 10, "% of all movement between cores", steps="powers"),
        overlays=(PINCH_POINTS,),
        missing="Core area or no data",
    )
    yield layer(
        resistance,
        f"Resistance: {spoken(animal)}",
        "relative to ideal habitat",
        Ramp("resistance", caption="1 is the easiest ground", steps="powers"),
        overlays=(BARRIERS,),
        missing="Impassable or no data",
    )
