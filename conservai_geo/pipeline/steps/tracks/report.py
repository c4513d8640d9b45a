"""The report on how H and C rank the steps of tracked animals."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import Block, Finding, Part, Section, Table, Text
from conservai_geo.export.wording import counted, decimal, listed

TABLE = "tracks_skill"
MAP, BLURRED, DENSITY = "habitat map", "blurred habitat map", "density of other animals"

_MOST_FINDINGS = 3
# A smaller gain in AUC is of no use, even if every animal shows it.
_LEAST_GAIN = 0.005


def report(atlas: Atlas) -> Iterator[Part]:
    if (table := atlas.table(TABLE)).empty:
        return
    species = {str(x): own.set_index("layer") for x, own in table.groupby("species", sort=False)}
    for name in list(species)[:_MOST_FINDINGS]:
        yield finding(name, species[name])
    blocks: list[Block] = [Text(_method(atlas))]
    blocks += [_table(name, own) for name, own in species.items()]
    yield Section("tracks", "Test on tracked animals", blocks)


def finding(name: str, scores: pd.DataFrame) -> Finding:
    """Say whether H and C beat chance, and whether they beat the controls."""
    tested, auc = [layer for layer in ("H", "C") if layer in scores.index], scores["auc"]
    if passed := [layer for layer in tested if scores["has_skill"][layer]]:
        verb = "predicts" if len(passed) == 1 else "predict"
        how = "slightly better" if auc[passed].max() < 0.55 else "better"
        heading = f"{listed(passed)} {verb} the steps of {name} {how} than chance"
        heading += "".join(f", but {x} does not clearly" for x in tested if x not in passed)
    else:
        verb = "does" if len(tested) == 1 else "do"
        heading = f"{listed(tested)} {verb} not predict the steps of {name} clearly above chance"
    figures = listed([f"{layer} scores {decimal(auc[layer], 3)}" for layer in tested])
    animals = counted(int(scores["animals"].iloc[0]), "animal")
    sentences = [f"On {animals} left out, {figures}, where chance is 0.5."]
    if "C" in tested:
        sentences.append(_against_its_map(scores))
    if auc[DENSITY] >= auc[tested].max():
        sentences.append(
            f"Just knowing where the other animals go scores {decimal(auc[DENSITY], 3)}, so the "
            "test says little about places beyond their range."
        )
    return Finding(" ".join(sentences), f"{heading}.")


def _against_its_map(scores: pd.DataFrame) -> str:
    auc, c = scores["auc"], scores.loc["C"]
    blurred = f"its own habitat map, blurred ({decimal(auc[BLURRED], 3)})"
    if not (c["gain_low"] > 0 and c["gain"] >= _LEAST_GAIN):
        return f"C does not clearly beat {blurred}, so the circuit shows no gain here."
    if auc["C"] < auc[MAP] + _LEAST_GAIN:
        return f"C beats {blurred}, but not that map as it is ({decimal(auc[MAP], 3)})."
    return f"C beats {blurred}."


def _method(atlas: Atlas) -> str:
    circuit = atlas.manifest["connectivity"]
    habitat = "the habitat map that C is made from" if circuit else "H"
    text = (
        "Each step of an animal is compared with 20 that it could have taken. A layer's score "
        "(AUC) is the share of those whose ends it rates below the real one's: 0.5 is chance. The "
        "ends lie close together, so even a good map scores far below 1. There are two controls: "
        f"{habitat}, blurred by two cells, and the density of the other animals' fixes."
    )
    if circuit and circuit.get("species", {}).get("evidence") == "tracks":
        text += (
            " C comes from these tracks, so for the test the map, C and H were computed again "
            "without each group of animals."
        )
    return f"{text} Steps within a home range do not test dispersal."


def _table(name: str, scores: pd.DataFrame) -> Table:
    rows = [
        [
            layer[0].upper() + layer[1:],
            decimal(own["auc"], 3),
            decimal(own["auc_low"], 3),
            "" if layer == BLURRED else decimal(own["gain"], 3, signed=True),
        ]
        for layer, own in scores.to_dict("index").items()
    ]
    first = scores.iloc[0]
    return Table(
        f"{name}: {counted(int(first['steps']), 'step')} of {int(first['animals'])} animals",
        ["Layer", "AUC", "95% lower bound", "Gain over the blurred map"],
        rows,
        "Animals count equally. A layer beats chance if its lower bound is above 0.5.",
    )
