"""Leaving each species out of training in turn: how often it gets another species' name.

Run as ``python -m benchmarks.hsa_unknown [MODALITY ...]``. Two sites share the records. The species
of the barcodes are drawn from all that have ten sequences or more. Figures are means over the
species left out. Known species lose the held-out windows that were right and are now Unknown.

Each seed is another split. The profiles' limits are also all multiplied by one factor, chosen with
the answers in view, to show the most that stricter or looser limits could give.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from dataclasses import replace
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
MOST_MISNAMED, MOST_LOST = 15, 3
FACTORS = np.arange(401) / 100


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


def leave_out(records: Records, modality: str, full: Plan, species: str, seed: int) -> pd.DataFrame:
    """Return the scores at each factor on the limits."""
    table, random = records.table, np.random.default_rng(seed)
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
    profiles = strategy.profiles[modality]
    scaled = (replace(profiles, limits=factor * profiles.limits) for factor in FACTORS.tolist())
    known = np.array([one.recognise(embeddings, every.inputs, labels) for one in scaled])
    truth = renumber[every.labels].numpy()
    named = ~np.isin(np.array(plan.species)[labels], NO_SPECIES)
    test = is_test[every.rows].to_numpy() & (truth >= 0)
    scores = {
        "misnamed without Unknown": named[truth < 0].mean(),
        "misnamed": (named & known)[:, truth < 0].mean(1),
        "known species lose": ((labels.numpy() == truth) & ~known)[:, test].mean(1),
    }
    return 100 * pd.DataFrame(scores, FACTORS)


def trial(records: Records, modality: str, seeds: int) -> bool:
    full = records.model(Training()).plan
    runs = {
        (seed, species): leave_out(records, modality, full, species, seed)
        for seed in range(1, seeds + 1)
        for species in full.species
        if species not in NO_SPECIES
    }
    scores = pd.concat(runs, names=["seed", "species", "factor"])
    print(f"\n{modality}, in %; {full.backbones.get(modality, 'no backbone')}")
    for level in ("species", "seed"):
        print(scores.xs(1, level="factor").groupby(level).mean().round(1).to_string())
    means = scores.groupby("factor").mean()
    misnamed, lost = means["misnamed"], means["known species lose"]
    print(
        f"{means.loc[1].round(1).to_string()}\n"
        f"At the best factor, {misnamed[lost <= MOST_LOST].min():.1f}% are misnamed for "
        f"{MOST_LOST} points, or {lost[misnamed <= MOST_MISNAMED].min():.1f} points are lost "
        f"for {MOST_MISNAMED}%.",
        flush=True,
    )
    few = report("Given another species' name, %", misnamed.loc[1], at_most=MOST_MISNAMED)
    return report("Points lost", lost.loc[1], at_most=MOST_LOST) and few


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modalities", nargs="*", default=["genomic", "acoustic", "visual"])
    parser.add_argument("--species", type=int, default=12, help="How many have barcodes.")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--acoustic-backbone")
    arguments, met = parser.parse_args(), []
    choice = BackboneChoice(acoustic=arguments.acoustic_backbone)
    os.environ["CONSERVAI_PROGRESS"] = "0"
    for modality in arguments.modalities:
        with tempfile.TemporaryDirectory() as folder:
            table = table_of(modality, Path(folder), arguments.species).reset_index(drop=True)
            met.append(trial(Records(table, Path(folder), choice), modality, arguments.seeds))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
