"""Leaving each species out of training in turn: how often it gets another species' name.

Run as ``python -m benchmarks.hsa_unknown [MODALITY ...]``. Two sites share the records. The species
of the barcodes are drawn from all that have ten sequences or more. Figures are means over the
species left out. Known species lose the held-out windows that were right and are now Unknown.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from conservai_hsa.federation import simulation
from conservai_hsa.federation.strategy import ModalityStrategy
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.network import Model
from conservai_hsa.model.training import Examples
from conservai_hsa.plan import Declaration, Plan, Training

from benchmarks import hsa_data
from benchmarks.hsa import Records
from benchmarks.measure import report

NO_SPECIES = ("empty", "vehicle")


def table_of(modality: str, folder: Path, species: int) -> pd.DataFrame:
    if modality == "genomic":
        counts = pd.read_csv(hsa_data.WILDLIFE / "coi_barcodes/barcodes.csv").value_counts(
            "species"
        )
        drawn = np.random.default_rng(0).choice(sorted(counts.index[counts >= 10]), species, False)
        return hsa_data.barcodes(list(drawn))
    if modality == "trajectory":
        return hsa_data.tracks(folder)
    return hsa_data.images() if modality == "visual" else hsa_data.audio()


def leave_out(records: Records, modality: str, full: Plan, species: str) -> dict[str, float]:
    table, random = records.table, np.random.default_rng(1)
    is_test = hsa_data.held_out(table, random)
    taught = Declaration(species={modality: tuple(set(full.species) - {species})})
    plan = Plan.agree([taught], full.backbones, Training())
    renumber, sites = torch.tensor(plan.positions(full.species)), {}
    torch.manual_seed(0)
    model = Model(plan, [modality])
    deal = hsa_data.by_species if modality == "genomic" else hsa_data.by_group
    for name, part in zip(
        "ab", deal(table[~is_test & (table["label"] != species)], 2, random), strict=True
    ):
        site = sites[name] = records.site(part.index, model)
        own = site.examples[modality]
        site.examples[modality] = Examples(own.inputs, renumber[own.labels], own.rows)
    strategy = ModalityStrategy(
        plan, model.trained(), {}, {n: s.declaration for n, s in sites.items()}
    )
    simulation.train(strategy, sites)
    simulation.profile(strategy, sites)
    model.load_state_dict(model.fixed() | strategy.weights)
    every = records.examples[modality]
    with torch.no_grad():
        embeddings = model.encoder(modality)(every.inputs)
        labels = model.logits(embeddings).argmax(1)
        known = strategy.profiles[modality].recognise(embeddings, every.inputs, labels)
    truth = renumber[every.labels].numpy()
    named = ~np.isin(np.array(plan.species)[labels], NO_SPECIES)
    test = is_test[every.rows].to_numpy() & (truth >= 0)
    return {
        "misnamed without Unknown": named[truth < 0].mean(),
        "misnamed": (named & known)[truth < 0].mean(),
        "known species lose": ((labels.numpy() == truth) & ~known)[test].mean(),
    }


def trial(records: Records, modality: str) -> bool:
    full = records.model(Training()).plan
    species = [name for name in full.species if name not in NO_SPECIES]
    scores = 100 * pd.DataFrame({s: leave_out(records, modality, full, s) for s in species}).T
    print(
        f"\n{modality}, in %\n{scores.round(1).to_string()}\n{scores.mean().round(1)}", flush=True
    )
    few = report("Given another species' name, %", scores["misnamed"].mean(), at_most=15)
    return report("Points lost", scores["known species lose"].mean(), at_most=3) and few


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modalities", nargs="*", default=["genomic", "acoustic", "visual"])
    parser.add_argument("--species", type=int, default=12, help="How many have barcodes.")
    arguments, met = parser.parse_args(), []
    os.environ["CONSERVAI_PROGRESS"] = "0"
    for modality in arguments.modalities:
        with tempfile.TemporaryDirectory() as folder:
            table = table_of(modality, Path(folder), arguments.species).reset_index(drop=True)
            met.append(trial(Records(table, Path(folder), BackboneChoice()), modality))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
