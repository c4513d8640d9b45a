"""How far to trust a plan."""

from __future__ import annotations

import math
from collections.abc import Iterator

import pandas as pd

from conservai_geo.export.report.blocks import (
    Caution,
)
from conservai_geo.export.wording import counted, named, percent
from conservai_geo.store.manifest import Manifest, Record
from conservai_geo.surveys.names import species_key

# Land is a firm choice if it is in this share of the plans on draws of the maps.
FIRM = 0.75
WIDE_GAP = 0.1
_MOST_RARE = 25


def has_cost(settings: Record) -> bool:
    unit = settings.get("unit")
    return "cost" in settings or (isinstance(unit, dict) and "cost" in unit)


def cautions(
    record: Record, settings: Record, features: pd.DataFrame, sites: pd.DataFrame
) -> Iterator[Caution]:
    if weak := list(features.loc[~features["has_skill"], "label"]):
        extent = "only on maps" if len(weak) == len(features) else "partly on maps"
        yield Caution(
            f"Sites for these may be no better than land chosen at random: {named(weak)}.",
            f"The plan rests {extent} that have shown no skill.",
        )
    # Land that was chosen at random would hold as much of each feature as of the area.
    land = (record["hectares"] + record["protected_hectares"]) / record["area_hectares"]
    slighted = (
        features["after"] < features[["target", "available"]].min(axis=1).clip(upper=land) / 2
    )
    if record["sites"] and slighted.any():
        yield Caution(
            "The budget cannot meet every target, so it goes to habitat that several features "
            "share. Lower targets, or a greater weight, would spread it.",
            f"The plan does little for {named(list(features.loc[slighted, 'label']))}.",
        )
    if left_out := record["left_out"]:
        yield Caution(
            f"It may miss the habitat of those whose maps have shown no skill: {named(left_out)}.",
            f"The plan leaves out {counted(len(left_out), 'species', 'species')}.",
        )
    if record["extrapolated"] >= 0.1:
        yield Caution(
            "It is unlike the places that gave the data, or too far from them. Survey it first.",
            f"On {percent(record['extrapolated'])} of the recommended land the species maps are "
            "extrapolated.",
        )
    # Where a budget meets every target, the gap is in the length of the boundary alone.
    is_enough = "budget" in settings and meets_all(record) and not record["timed_out"]
    if record["gap"] > WIDE_GAP and not is_enough:
        yield Caution(proof(record, settings), "A better plan may exist.")
    if record["draws"] and len(sites) and (kept := share_kept(sites)) < 0.5:
        yield Caution(
            f"Plans on other likely versions of the maps keep only {percent(kept)} of this land.",
            "The choice of sites is uncertain.",
        )


def unmapped(manifest: Manifest, features: pd.DataFrame) -> Iterator[Caution]:
    """The rarest species have no map, and are often those that a plan is wanted for."""
    models = manifest.get("species_maps", ())
    mapped = {species_key(name) for model in models for name in model["species"]}
    rare = {species_key(name): name for model in models for name in model["too_rare"]}
    names = [name for key, name in rare.items() if key not in mapped]
    if names and (features["kind"] == "species").any():
        yield Caution(
            "It may miss the habitat of those with too few records for a map: "
            f"{named(names, _MOST_RARE)}.",
            f"The plan takes no account of {len(names):,} rarely recorded species.",
        )


def share_kept(sites: pd.DataFrame) -> float:
    return float(sites["frequency"] @ sites["hectares"] / sites["hectares"].sum())


def gap_text(record: Record) -> str:
    """Round up, since it is a guarantee."""
    return share_text(math.ceil(1000 * record["gap"] - 1e-3) / 1000)


def meets_all(record: Record) -> bool:
    return bool(record["targets_met"] == record["targets"])


def proof(record: Record, settings: Record) -> str:
    """Say what the gap shows. A wide one proves little, and must not read as a guarantee."""
    stopped = "The search stopped at its time limit. " if record["timed_out"] else ""
    if record["gap"] <= WIDE_GAP:
        by = "" if record["gap"] < 1e-6 else f" by more than {gap_text(record)}"
        return f"{stopped}On these maps, it is proven that no plan of these units does better{by}."
    better = "come nearer to the targets, or have a shorter boundary"
    if "budget" not in settings:
        better = "cost less, or have a shorter boundary"
    elif meets_all(record):
        better = "have a shorter boundary, but this one already meets every target"
    return (
        f"{stopped}This is the best plan that was found, but it is not proven to be near the best "
        f"possible: the gap is {gap_text(record)}. Another might {better}. The gap is the most "
        "that its score could improve, and says nothing of how good the land is."
    )


def share_text(share: float) -> str:
    return f"{100 * share:.1f}".removesuffix(".0") + "%"
