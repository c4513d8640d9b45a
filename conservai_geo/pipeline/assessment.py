"""From terms and weights to H: its uncertainty, change, scenarios and hectares.

A run and a public copy both end here, so that the two can never disagree in method.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import geopandas as gpd
import pandas as pd
import xarray as xr

from conservai_geo.errors import InputError, warn
from conservai_geo.grid import thin
from conservai_geo.habitat.change import LARGEST_SHIFT, habitat_change
from conservai_geo.habitat.index import Term, contributions, total
from conservai_geo.habitat.patches import change_patches
from conservai_geo.habitat.uncertainty import uncertainty, weight_sensitivity
from conservai_geo.habitat.zones import NO_DATA, WHOLE_AREA, class_names, hectares_by_class
from conservai_geo.store.geotiff import LayerWriter, described

_H_UNITS = "0 to 1"


@dataclass(frozen=True)
class Outcome:
    """A scenario's layers. `habitat_change` does not depend on B, which scenarios hold fixed."""

    period: str
    layers: xr.Dataset
    record: dict[str, Any]


@dataclass(frozen=True)
class Rules:
    terms: dict[str, Term]
    covariance: pd.DataFrame
    zones: gpd.GeoDataFrame | None
    breaks: tuple[float, ...]
    threshold: float | None
    min_hectares: float | None


def assess(
    writer: LayerWriter,
    layers: Mapping[str, xr.Dataset],
    outcomes: Mapping[str, Outcome],
    rules: Rules,
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Write every layer, and return the manifest's entries and the tables that go with them."""
    written, hectares, habitat = {}, [], {}
    for period, own in layers.items():
        written[period] = writer.write(period, _with_habitat(own, rules), f"Habitat for {period}")
        table = _hectares(written[period], writer, rules, period)
        habitat[period] = _totals(table)
        if not habitat[period]["hectares"]:
            raise InputError(
                f"H has no value in period {period}: no cell has data in all of its weighted "
                "terms. Check that their rasters overlap."
            )
        habitat[period]["sensitivity"] = weight_sensitivity(
            written[period], rules.terms, rules.breaks
        )
        hectares.append(table)

    change, patches = {}, []
    for first, second in _pairs(list(layers)):
        change[f"{first}_{second}"], found = _compare(writer, written, first, second, rules)
        patches.append(found)

    scenarios = {}
    for name, outcome in outcomes.items():
        edited = (written[outcome.period]["habitat"] + outcome.layers["habitat_change"]).clip(0, 1)
        own = outcome.layers.assign(habitat=described(edited, "Habitat index", _H_UNITS))
        own = writer.write(f"scenarios/{name}", own, f"Habitat under {name}")
        hectares.append(_hectares(own, writer, rules, outcome.period, name))
        scenarios[name] = {"period": outcome.period, **outcome.record, **_totals(hectares[-1])}
        scenarios[name] |= _effects(own)

    entries = {
        "terms": {name: asdict(term) for name, term in rules.terms.items()},
        "weight_covariance": rules.covariance.to_dict(),
        "classes": {"breaks": rules.breaks, "names": class_names(rules.breaks)},
        "habitat": habitat,
        "change_settings": {"threshold": rules.threshold, "min_hectares": rules.min_hectares},
        "change": change,
        "scenarios": scenarios,
        "layers": writer.listed,
    }
    terms = pd.DataFrame(entries["terms"]).T.infer_objects().rename_axis("term").reset_index()
    tables = {
        "terms": terms.assign(weights=writer.weights),
        "hectares": pd.concat(hectares, ignore_index=True),
        "change_patches": pd.concat(patches, ignore_index=True) if patches else pd.DataFrame(),
    }
    return entries, tables


def _with_habitat(layers: xr.Dataset, rules: Rules) -> xr.Dataset:
    parts = contributions(layers, rules.terms)
    habitat = total(parts).clip(0, 1)
    spread = uncertainty(layers, rules.terms, rules.covariance).where(habitat.notnull())
    derived = {
        "habitat": (habitat, "Habitat index"),
        "habitat_sd": (spread["habitat_sd"], "Standard deviation of H"),
        "habitat_sensitivity": (spread["habitat_sensitivity"], "Spread of H from its weights"),
    }
    for name, part in parts.items():
        derived[f"contribution_{name}"] = part, f"Part of H from {rules.terms[str(name)].quantity}"
    return layers.assign({name: described(*about, _H_UNITS) for name, about in derived.items()})


def _pairs(periods: list[str]) -> list[tuple[str, str]]:
    return list(pairwise(periods)) + [(periods[0], periods[-1])] * (len(periods) > 2)


def _compare(
    writer: LayerWriter, layers: Mapping[str, xr.Dataset], first: str, second: str, rules: Rules
) -> tuple[dict[str, Any], pd.DataFrame]:
    change = habitat_change(layers[first], layers[second], rules.terms, threshold=rules.threshold)
    if abs(change.median) > LARGEST_SHIFT:
        warn(
            f"From {first} to {second}, H moves by {change.median:+.2f} over most of the area. "
            "Check that the periods cover the same season before reading this as real change."
        )
    about = {name: (f"Change in H from {term.quantity}", "H") for name, term in rules.terms.items()}
    about |= {"habitat": ("Change in H", "H"), "significant": ("Loss or gain", "-1, 0 or 1")}
    named = xr.Dataset({k: described(v, *about[str(k)]) for k, v in change.layers.items()})
    stored = writer.write(f"change/{first}_{second}", named, f"Change from {first} to {second}")
    patches = change_patches(stored, rules.min_hectares)
    patches.insert(0, "pair", f"{first}_{second}")
    record = {"first": first, "second": second}
    figures = {
        key: getattr(change, key) for key in ("median", "noise", "threshold", "mean_by_term")
    }
    for kind in ("loss", "gain"):
        hectares = patches.loc[patches["kind"] == kind, "hectares"]
        figures |= {f"{kind}_hectares": float(hectares.sum()), f"{kind}_patches": len(hectares)}
    return record | figures, patches


def _hectares(
    layers: xr.Dataset, writer: LayerWriter, rules: Rules, period: str, scenario: str = ""
) -> pd.DataFrame:
    table = hectares_by_class(layers["habitat"], writer.inside, rules.zones, rules.breaks)
    table.insert(0, "scenario", scenario)
    table.insert(0, "period", period)
    return table


def _totals(table: pd.DataFrame) -> dict[str, Any]:
    whole = table[table["zone"] == WHOLE_AREA].set_index("habitat_class")
    known = whole.drop(NO_DATA)
    hectares = float(known["hectares"].sum())
    weighted = float((known["hectares"] * known["mean_habitat"]).sum())
    return {
        "mean": weighted / hectares if hectares else None,
        "hectares": hectares,
        "hectares_by_class": whole["hectares"].to_dict(),
    }


def _effects(layers: xr.Dataset) -> dict[str, float]:
    changes = thin(layers[[name for name in layers if str(name).endswith("_change")]])
    return {f"mean_{name}": float(layer.mean()) for name, layer in changes.items()}
