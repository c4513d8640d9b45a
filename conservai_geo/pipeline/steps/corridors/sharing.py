"""Corridors in a public copy.

Cores, pinch points and crossings say where to find an animal, and a section's name need not say
which species it is. So a copy holds only those that the study marks as `public`.
"""

from __future__ import annotations

from conservai_geo.errors import warn
from conservai_geo.pipeline.sensitive import mentions
from conservai_geo.pipeline.step import Copy
from conservai_geo.pipeline.steps.corridors import outputs
from conservai_geo.store.declarations import Scope, TableSpec
from conservai_geo.store.geotiff import open_layers


def publish(copy: Copy) -> None:
    source, scenarios = copy.source, copy.manifest["scenarios"]
    animals = source.manifest.get("corridors", {})
    shared = {
        name: own | {"scenarios": {x: own["scenarios"][x] for x in scenarios}}
        for name, own in animals.items()
        if own["public"] and not mentions(outputs.spoken(name), copy.withheld)
    }
    if len(shared) < len(animals):
        warn(
            "Corridors are left out of this copy, unless their section has `public = true` and is "
            "not named after a withheld species."
        )
    if not shared:
        return
    copy.record(corridors=shared)
    for spec in outputs.outputs(copy.manifest):
        if isinstance(spec, TableSpec) and spec.name in source.manifest["tables"]:
            rows = source.table(spec.name)
            if "scenario" in rows:
                rows = rows[rows["scenario"].fillna("").isin(["", *scenarios])]
            copy.add_rows(spec.name, rows[rows["animal"].isin(shared)])

    names = {outputs.layer_name(animal, kind) for animal in shared for kind in outputs.KINDS}
    places: list[tuple[Scope, str]] = [("period", period) for period in copy.layers]
    for scope, member in [*places, *(("scenario", name) for name in scenarios)]:
        files = {x: path for x, path in source._files(scope, member).items() if x in names}
        layers = open_layers(files, copy.area.grid)
        if scope == "period":
            copy.add_layers(member, layers.assign(outputs.agreement(layers, shared)))
        else:
            copy.store("scenario", member, layers, f"Corridors under {member}")
