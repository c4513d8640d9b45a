"""Cross-modal retrieval with and without the alignment loss.

Run as ``python -m benchmarks.hsa_alignment``. Five species have both camera images and barcodes.
THE PAIRS ARE CONSTRUCTED: each training image is given a random barcode of its species, since no
record here is of the same animal. Three folds hold out images by day and barcodes by record.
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
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.network import Model
from conservai_hsa.model.training import Examples
from conservai_hsa.plan import Training
from sklearn.metrics import average_precision_score

from benchmarks import hsa_data
from benchmarks.hsa import Records, accuracy, federate
from benchmarks.measure import report

FOLDS = 3


def records_of_both() -> pd.DataFrame:
    photos = pd.read_csv(hsa_data.WILDLIFE / "porini" / "labels.csv").dropna(subset="taxon")
    barcodes = hsa_data.barcodes(list(photos["taxon"]))
    photos = photos[photos["taxon"].isin(barcodes["label"])]
    photos = photos.assign(
        modality="visual",
        input=[str(hsa_data.WILDLIFE / "porini" / file) for file in photos["file"]],
        label=photos["taxon"],
        group=photos["datetime"].str[:10].fillna(photos["file"]),
    )
    return pd.concat([photos[hsa_data.COLUMNS], barcodes], ignore_index=True)


def folds(table: pd.DataFrame, random: np.random.Generator) -> pd.Series:
    """Deal each species' days and records into folds. A species' only day always trains."""
    fold = pd.Series(-1, table.index)
    for _, own in table.groupby(["modality", "label"]):
        groups = random.permutation(own["group"].unique())
        if len(groups) > 1:
            fold[own.index] = own["group"].map({g: n % FOLDS for n, g in enumerate(groups)})
    return fold


def constructed_pairs(train: pd.DataFrame, random: np.random.Generator) -> np.ndarray:
    photos, barcodes = (train[train["modality"] == m] for m in ("visual", "genomic"))
    return np.array(
        [
            (row, random.choice(barcodes.index[barcodes["label"] == label]))
            for row, label in photos["label"].items()
        ]
    )


@torch.no_grad()
def scores(model: Model, test: dict[str, Examples]) -> dict[str, float]:
    photos, barcodes = (model.embed(m, test[m].inputs) for m in ("visual", "genomic"))
    same = (test["visual"].labels[:, None] == test["genomic"].labels).numpy()
    cosines = (photos @ barcodes.T).numpy()
    both = torch.cat([photos, barcodes])
    variances = torch.linalg.svdvals(both - both.mean(0)) ** 2
    return {
        "mAP, image to barcode": _mean_precision(same, cosines),
        "mAP, barcode to image": _mean_precision(same.T, cosines.T),
        "mAP, all pairs ranked together": 100 * average_precision_score(same.flat, cosines.flat),
        "cosine, same species": cosines[same].mean(),
        "cosine, other species": cosines[~same].mean(),
        "variance (0 is collapse, 1 the most)": float(variances.sum() / len(both)),
        "dimensions in use": float(variances.sum() ** 2 / (variances**2).sum()),
        **{f"accuracy, {modality}": value for modality, value in accuracy(model, test).items()},
    }


def _mean_precision(same: np.ndarray, cosines: np.ndarray) -> float:
    queries = zip(same, cosines, strict=True)
    return 100 * np.mean([average_precision_score(*query) for query in queries if query[0].any()])


def trial(records: Records, seed: int, weights: list[float]) -> list[dict[str, float]]:
    random = np.random.default_rng(seed)
    fold = folds(records.table, random)
    results = []
    for held in range(FOLDS):
        train = records.table[fold != held]
        pairs = constructed_pairs(train, random)
        for weight in weights:
            start = records.model(Training(seed=seed, alignment=weight))
            site = records.site(train.index, start)
            site.pairs = {("visual", "genomic"): pairs} if weight else {}
            model, _ = federate(start, {"both": site})
            results.append({"weight": weight} | scores(model, records.of(fold.index[fold == held])))
    return results


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--visual-backbone")
    arguments = parser.parse_args()
    os.environ["CONSERVAI_PROGRESS"] = "0"
    with tempfile.TemporaryDirectory() as folder:
        choice = BackboneChoice(arguments.visual_backbone)
        records = Records(records_of_both(), Path(folder), choice)
    print(records.table.groupby(["label", "modality"]).size().unstack(), end="\n\n")
    usual = Training().alignment
    runs = pd.DataFrame([r for s in range(arguments.seeds) for r in trial(records, s, [0, usual])])
    print(runs.groupby("weight").mean().T.round(2).to_string(), end="\n\n")
    retrieval = runs[["mAP, image to barcode", "mAP, barcode to image"]].mean(axis="columns")
    gains = retrieval[runs["weight"] > 0].to_numpy() - retrieval[runs["weight"] == 0].to_numpy()
    print(f"Gain in mAP by fold: {gains.round(1)}")
    least = runs.loc[runs["weight"] > 0, "variance (0 is collapse, 1 the most)"].min()
    raised = report("Gain in mAP, both directions", gains.mean(), at_least=0.1)
    return report("Least variance of aligned embeddings", least, at_least=0.3) and raised


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
