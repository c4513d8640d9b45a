"""B for a public copy.

Hiding the station points is not enough: the dips in B's uncertainty mark them. So B is built again
from values averaged over a coarse grid.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from conservai_geo.biodiversity import Biodiversity
from conservai_geo.biodiversity.cells import Cells
from conservai_geo.biodiversity.combining import coarsen_biodiversity
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.errors import InputError
from conservai_geo.habitat.index import Term, scores
from conservai_geo.pipeline.sensitive import mentions
from conservai_geo.pipeline.step import Copy
from conservai_geo.pipeline.steps.biodiversity.surfaces import stored_surfaces, surface_layers
from conservai_geo.store.manifest import as_json


def publish(copy: Copy) -> None:
    source, before = copy.source, copy.source.manifest["biodiversity"]
    if not before:
        return
    if "species" in source.manifest["tables"]:
        table = source.table("species")
        copy.add_rows("species", table[[not mentions(x, copy.withheld) for x in table["species"]]])
    features = {name: term for name, term in copy.terms.items() if name != "connectivity"}
    scaled = {period: scores(own, features) for period, own in copy.layers.items()}

    cells, surfaces = Cells.over(Ground.of(source.grid), copy.degrees), {}
    for period, records in source.manifest["surfaces"].items():
        records = list(filter(None, (_public_surface(record, copy.withheld) for record in records)))
        surfaces[period] = stored_surfaces(source.layers.sel(period=period, drop=True), records)
        layers, records = surface_layers(surfaces[period])
        copy.add_layers(period, layers.map(lambda x: x.copy(data=cells.averaged(x.data))))
        copy.manifest["surfaces"][period] = as_json(records)
    stations = pd.DataFrame(source.stations.drop(columns="geometry"))
    if stations.empty and not any(surfaces.values()):
        raise InputError(
            "B rests wholly on species that are withheld, so H would map them. "
            "Run the study without that source, and publish that."
        )
    b = coarsen_biodiversity(
        stations, surfaces, source.grid, scaled, degrees=copy.degrees, seed=source.manifest["seed"]
    )
    for period, layers in b.layers.items():
        copy.add_layers(period, layers)
    copy.record(biodiversity=b.summary)
    copy.set_terms({"biodiversity": _rescaled(copy.terms["biodiversity"], before, b)})


def _public_surface(record: dict[str, Any], withheld: Sequence[str]) -> dict[str, Any] | None:
    if record["kind"] == "indicator":
        return None if mentions(record, withheld) else record
    layers = {name: file for name, file in record["layers"].items() if not mentions(name, withheld)}
    summary = _redacted(record["summary"], withheld)
    return record | {"layers": layers, "summary": summary} if layers else None


def _rescaled(term: Term, before: Mapping[str, Any], b: Biodiversity) -> Term:
    """Follow the coarse B's own scale, unless the study had set one for the same quantity."""
    was_set = (term.low, term.high) != (before["low"], before["high"])
    if was_set and term.quantity == b.quantity:
        return term
    return replace(term, low=b.low, high=b.high, quantity=b.quantity, units=b.units)


def _redacted(summary: Mapping[str, Any], species: Sequence[str]) -> dict[str, Any]:
    """Drop the rows, notes and entries of a plugin's summary that name a withheld species."""
    rows_dropped = {
        key: [row for row in item if not mentions(row, species)] if isinstance(item, list) else item
        for key, item in summary.items()
    }
    return {key: item for key, item in rows_dropped.items() if not mentions([key, item], species)}
