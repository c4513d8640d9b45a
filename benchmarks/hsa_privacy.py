"""What DP-SGD costs in accuracy, on the sites and splits of `benchmarks.hsa`.

Run as ``python -m benchmarks.hsa_privacy``. Every site trains at the same ε, with δ = 1e-5.
"""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

import pandas as pd
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.privacy import Ledger, PrivateTraining
from conservai_hsa.plan import MODALITIES, Training

from benchmarks.hsa import Records, accuracy, all_records, federate, split

EPSILONS = (8 / 6, 4.0, 8.0)  # The budgets of ranks 1, 3 and 6.


def trial(records: Records, seed: int, epsilon: float) -> dict[str, float]:
    start = records.model(Training(seed=seed))
    rows, test_rows = split(records.table, seed)
    sites = {name: records.site(own, start) for name, own in rows.items()}
    for number, site in enumerate(sites.values()):
        noise_seed = 100 * seed + number
        site.private = PrivateTraining(site.model, site.examples, Ledger(epsilon), noise_seed)
    scores = accuracy(federate(start, sites)[0], records.of(test_rows))
    return scores | {"most spent": max(site.private.ledger.spent() for site in sites.values())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--visual-backbone")
    arguments = parser.parse_args()
    os.environ["CONSERVAI_PROGRESS"] = "0"
    with tempfile.TemporaryDirectory() as folder:
        records = all_records(Path(folder), BackboneChoice(arguments.visual_backbone))
    runs = {}
    for seed in range(arguments.seeds):
        run = pd.DataFrame({round(e, 2): trial(records, seed, e) for e in EPSILONS}).T
        run.insert(4, "mean", run[list(MODALITIES)].mean(axis="columns"))
        runs[seed] = run
        print(f"\nseed {seed}\n{run.round(2)}", flush=True)
    by_epsilon = pd.concat(runs).groupby(level=1)
    print(f"\nAccuracy in %, by ε\n{by_epsilon.mean().round(2)}")
    print(f"\nStandard deviation\n{by_epsilon.std().round(1)}")


if __name__ == "__main__":
    main()
