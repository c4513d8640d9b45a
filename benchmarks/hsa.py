"""Local-only, plain FedAvg, HSA and centralised training on real records.

Run as ``python -m benchmarks.hsa``. Four sites each have two or three sensors. Barcodes are dealt
out by species; images, sound and tracks by day, fold and animal. Every method has the same model,
the same first weights and the same test records.
"""

from __future__ import annotations

import argparse
import copy
import os
import sys
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from conservai_hsa.federation import simulation
from conservai_hsa.federation.site import Site
from conservai_hsa.federation.strategy import ModalityStrategy, Update
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.network import HEAD, Model, Tensors, new_model, share_of
from conservai_hsa.model.storage import to_bytes
from conservai_hsa.model.training import Examples, read_examples, species_losses
from conservai_hsa.plan import MODALITIES, Training
from conservai_hsa.records.observations import read_observations

from benchmarks import hsa_data
from benchmarks.measure import report

SENSORS = {
    "a": ("visual", "genomic"),
    "b": ("visual", "acoustic", "trajectory"),
    "c": ("acoustic", "genomic"),
    "d": ("trajectory", "genomic"),
}
# The best of 0.1, 0.3 and 1 for FedAvg, and of 0.001, 0.003 and 0.01 for Adam, at seed 100.
FEDAVG_RATE = 0.1
ADAM_RATE = 0.003


class PlainFedAvg(ModalityStrategy):
    """Every site returns the whole model, and all of it is averaged by sample count."""

    def average(self, updates: Collection[Update]) -> Tensors:
        total = sum(update.counts[HEAD] for update in updates)
        return {
            name: sum(u.changes.get(name, 0) * (u.counts[HEAD] / total) for u in updates)
            for name in self.weights
        }

    def step(self, name: str, change: torch.Tensor) -> torch.Tensor:
        return change


class Records:
    """Every record, read once: the backbones are frozen, so their features serve all runs."""

    def __init__(self, table: pd.DataFrame, folder: Path, choice: BackboneChoice) -> None:
        observations = read_observations(hsa_data.written(table, folder / "all.csv"))
        self.table = table.set_axis(observations.rows.index)
        self.observations, self.choice = observations, choice
        self.declaration = Site(observations).declaration
        model = self.model(Training())
        self.examples = {m: read_examples(model, observations, m) for m in model.modalities}

    def model(self, training: Training) -> Model:
        return new_model([self.declaration], self.choice, training)

    def of(self, rows: pd.Index) -> dict[str, Examples]:
        kept = {modality: np.isin(own.rows, rows) for modality, own in self.examples.items()}
        return {
            modality: Examples(own.inputs[keep], own.labels[keep], own.rows[keep])
            for modality, own in self.examples.items()
            if (keep := kept[modality]).any()
        }

    def site(self, rows: pd.Index, start: Model) -> Site:
        site = Site(self.observations.where(self.table.index.isin(rows)))
        site.examples = self.of(rows)
        site.model = Model(start.plan, site.examples)
        return site


def split(table: pd.DataFrame, seed: int) -> tuple[dict[str, pd.Index], pd.Index]:
    """Return each site's rows, and the test's."""
    random = np.random.default_rng(seed)
    sites: dict[str, list[int]] = {name: [] for name in SENSORS}
    test: list[int] = []
    for modality, own in table.groupby("modality"):
        is_test = hsa_data.held_out(own, random)
        test += list(own.index[is_test])
        owners = [name for name, sensors in SENSORS.items() if modality in sensors]
        deal = hsa_data.by_species if modality == "genomic" else hsa_data.by_group
        for name, part in zip(owners, deal(own[~is_test], len(owners), random), strict=True):
            sites[name] += list(part.index)
    return {name: pd.Index(rows) for name, rows in sites.items()}, pd.Index(test)


def federate(
    start: Model, sites: dict[str, Site], kind: type[ModalityStrategy] = ModalityStrategy
) -> tuple[Model, int]:
    """Return the trained model, and the bytes of its last round."""
    strategy = kind(start.plan, start.trained(), {}, {n: s.declaration for n, s in sites.items()})
    simulation.train(strategy, sites)
    model = copy.deepcopy(start)
    model.load_state_dict(start.fixed() | strategy.weights)
    return model, strategy.round_bytes


def train_alone(start: Model, examples: dict[str, Examples], batches: dict[str, int]) -> Model:
    """Train by ordinary Adam, for as many steps and windows as the sites it stands for."""
    model, training = copy.deepcopy(start), start.plan.training
    steps = training.rounds * training.local_steps
    optimizer = torch.optim.Adam(share_of(model.trained(), examples).values(), ADAM_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    random = np.random.default_rng(training.seed)
    none_absent = torch.zeros(len(model.plan.species), dtype=torch.bool)
    for _ in range(steps):
        optimizer.zero_grad()
        for modality, own in examples.items():
            chosen = random.permutation(len(own.rows))[: training.batch * batches.get(modality, 1)]
            species_losses(model, modality, own, chosen, none_absent, random).mean().backward()
        optimizer.step()
        schedule.step()
    return model


@torch.no_grad()
def hits(model: Model, modality: str, test: Examples) -> np.ndarray:
    taught = torch.tensor(model.plan.positions(model.plan.taught[modality]))
    logits = model.logits(model.embed(modality, test.inputs))
    return (taught[logits[:, taught].argmax(1)] == test.labels).numpy()


def accuracy(model: Model, test: dict[str, Examples]) -> dict[str, float]:
    return {modality: 100 * hits(model, modality, own).mean() for modality, own in test.items()}


def local_only(start: Model, sites: list[dict[str, Examples]], test: dict[str, Examples]) -> dict:
    """Each site trains alone and is tested on its sensors; a modality's score is their mean."""
    scores = [accuracy(train_alone(start, own, {}), {m: test[m] for m in own}) for own in sites]
    return pd.DataFrame(scores).mean().to_dict()


def compare(records: Records, seed: int) -> dict[str, dict]:
    start = records.model(Training(seed=seed))
    rows, test_rows = split(records.table, seed)
    test = records.of(test_rows)

    def sites(start: Model) -> dict[str, Site]:
        return {name: records.site(own, start) for name, own in rows.items()}

    scores = {"commonest label": {m: 100 * _commonest(t.labels) for m, t in test.items()}}
    scores["local only"] = local_only(start, [records.of(own) for own in rows.values()], test)
    plain = records.model(Training(seed=seed, site_rate=FEDAVG_RATE))
    whole = 2 * len(rows) * len(to_bytes(plain.trained()))
    model, _ = federate(plain, sites(plain), PlainFedAvg)
    scores["plain FedAvg"] = accuracy(model, test) | {"MB a round": whole / 1e6}
    model, sent = federate(start, sites(start))
    scores["HSA"] = accuracy(model, test) | {"MB a round": sent / 1e6}
    owners = {m: sum(m in sensors for sensors in SENSORS.values()) for m in MODALITIES}
    pooled = records.of(records.table.index.difference(test_rows))
    scores["centralised"] = accuracy(train_alone(start, pooled, owners), test)
    return scores


def _commonest(labels: torch.Tensor) -> float:
    return int(labels.bincount().max()) / len(labels)


def all_records(folder: Path, choice: BackboneChoice) -> Records:
    parts = [hsa_data.images(), hsa_data.audio(), hsa_data.tracks(folder), hsa_data.barcodes()]
    return Records(pd.concat(parts, ignore_index=True), folder, choice)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--visual-backbone")
    arguments = parser.parse_args()
    os.environ["CONSERVAI_PROGRESS"] = "0"
    with tempfile.TemporaryDirectory() as folder:
        records = all_records(Path(folder), BackboneChoice(arguments.visual_backbone))
    model = records.model(Training())
    for modality, own in records.examples.items():
        fixed = len(to_bytes(share_of(model.fixed(), [modality]))) / 1e6
        backbone = model.plan.backbones.get(modality, "no backbone")
        print(
            f"{modality}: {len(set(own.rows))} records, {len(own.rows)} windows, "
            f"{len(own.labels.unique())} labels; {backbone}; {fixed:.0f} MB sent once"
        )
    runs = {}
    for seed in range(arguments.seeds):
        runs[seed] = pd.DataFrame(compare(records, seed)).T
        runs[seed].insert(4, "mean", runs[seed][list(MODALITIES)].mean(axis="columns"))
        print(f"\nseed {seed}\n{runs[seed].round(1)}", flush=True)
    by_method = pd.concat(runs).groupby(level=1, sort=False)
    mean = by_method.mean()
    print(f"\nAccuracy in %\n{mean.round(1)}\n\nStandard deviation\n{by_method.std().round(1)}\n")
    print(f"CPU time: {time.process_time():.0f} s")
    score = mean["mean"]
    close = report("Points behind centralised", score["centralised"] - score["HSA"], at_most=3)
    ahead = report("Points ahead of local only", score["HSA"] - score["local only"], at_least=0)
    return close and ahead


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
