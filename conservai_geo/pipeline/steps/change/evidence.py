"""Sorting a pair's change into what is confirmed and what is not."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from conservai_geo.grid import cell_size
from conservai_geo.habitat.change import LARGEST_SHIFT, Change
from conservai_geo.habitat.confirmation import Evidence, moved_with_the_scene, poorly_seen
from conservai_geo.imagery.indices import INDICES
from conservai_geo.pipeline.draft import Draft
from conservai_geo.pipeline.steps import true_colour
from conservai_geo.store.manifest import Manifest

#: Each comparison, by its earlier and its later period.
Changes = Mapping[tuple[str, str], Change]


@dataclass(frozen=True)
class TermKinds:
    """The weighted terms, by what a fall in them says of a cell."""

    indices: list[str]  # its cover, seen by the satellite
    mapped: list[str]  # its cover, from the analyst's own rasters
    surroundings: list[str]  # what lies around it


def term_kinds(manifest: Manifest) -> TermKinds:
    kinds = TermKinds([], [], [])
    for name, term in manifest["terms"].items():
        if not term["weight"]:
            continue
        is_distance = manifest.get("derived", {}).get(name, {}).get("derive") == "distance"
        if is_distance or name in ("biodiversity", "connectivity"):
            kinds.surroundings.append(name)
        elif name in INDICES and term["quantity"] == INDICES[name].quantity:
            kinds.indices.append(name)
        else:
            kinds.mapped.append(name)
    return kinds


def doubtful(draft: Draft, periods: tuple[str, str], changes: Changes) -> xr.DataArray | bool:
    """Mark the cells in which a pair's change, if they have any, is unconfirmed."""
    change, indices = changes[periods], term_kinds(draft.manifest).indices
    found = moved_with_the_scene(change, draft.layers[periods[0]]["habitat"])
    if not indices:
        return found
    before, after = (_evidence(draft, period, changes) for period in periods)
    min_views = draft.manifest["change_settings"]["min_views"]
    return poorly_seen(change, before, after, indices, min_views, _reach(draft)) | found


def _evidence(draft: Draft, period: str, changes: Changes) -> Evidence:
    """A period also counts the views of those that it is compared with, where they agree."""
    layers = draft.layers[period]
    views = layers["clear_count"]
    for periods, change in changes.items():
        if period in periods:
            before, after = (draft.layers[name] for name in periods)
            shift = np.clip(change.median, -LARGEST_SHIFT, LARGEST_SHIFT)
            agrees = abs(after["habitat"] - before["habitat"] - shift) <= change.threshold
            other = after if period == periods[0] else before
            views = views + other["clear_count"].where(agrees, 0)
    colours = true_colour.reflectance(draft, period)
    if colours is not None and "ndvi" in layers:
        colours = colours.assign(ndvi=layers["ndvi"])
    return Evidence(layers["habitat"], views, colours)


def _reach(draft: Draft) -> int:
    """Return the cells over which cloud can move C, or 0 if C does not come from imagery."""
    circuit, kinds = draft.manifest["connectivity"] or {}, term_kinds(draft.manifest)
    if "connectivity" not in kinds.surroundings or circuit.get("from", "") not in INDICES:
        return 0
    radius = circuit.get("radius_m")
    return math.ceil(radius / cell_size(draft.area.grid)) if radius else max(draft.area.grid.shape)
