"""Species models on real surveys and on the NCEAS benchmark, and the cost of their maps.

Run `python -m benchmarks.species [surveys] [diversity] [records] [maps]`. Only the last part's
figures, and the CPU time of the third, depend on the machine.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.measure import SHARED, measure, report
from conservai_geo.errors import DataWarning
from conservai_geo.species import fit_records, fit_survey
from tests.species import surveys

# Each survey's tables, and its targets for AUC and for the R² of diversity.
SURVEYS = {
    "Swiss birds": (surveys.swiss_birds, 0.845, 0.62),
    "Mongón": (surveys.mongon, 0.76, 0.68),
    "Mara": (surveys.mara, 0.61, None),
    "Gran Sabana": (surveys.gran_sabana, 0.68, 0.28),
}
NCEAS = SHARED / "data/species/nceas"
CLASSES = {"vegsys": "category", "calc": "category"}


def species_skill() -> list[bool]:
    met = []
    for name, (load, target, _) in SURVEYS.items():
        tables = load()
        model = fit_survey(tables.counts, tables.covariates, tables.effort, tables.xy)
        skill = model.cross_validate(tables.sites["fold"])
        scored = skill[skill["detections"].between(10, len(tables.sites) - 10)]
        title = f"{name}: mean AUC within folds, {len(scored)} species"
        met.append(report(title, scored["auc"].mean(), at_least=target))
        report("  effort alone", scored["auc_effort"].mean())
        report("  species with skill", scored["has_skill"].sum())
    return met


def diversity_skill() -> list[bool]:
    """Predict each block from the others, with an interval from their own cross-validation."""
    met = []
    for name, (load, _, target) in SURVEYS.items():
        tables = load()
        observed, blocks = tables.sites["diversity"].dropna(), tables.sites["block"].dropna()
        errors, inside = [], []
        for block in blocks.unique():
            rest, held = blocks.index[blocks != block], blocks.index[blocks == block]
            model = fit_survey(tables.counts.loc[rest], tables.covariates, tables.effort, tables.xy)
            predicted = model.predict_diversity(tables.covariates.loc[held], tables.xy)
            errors += list(error := (observed - predicted).dropna())
            inside += list(abs(error) <= 1.645 * model.cross_validate_diversity(blocks)["rmse"])
        r2 = 1 - np.mean(np.square(errors)) / observed.var(ddof=0)
        met.append(report(f"{name}: R² of diversity in blocks left out", r2, at_least=target))
        met.append(report("  90% intervals cover", np.mean(inside), at_least=0.85, at_most=0.95))
        model = fit_survey(tables.counts, tables.covariates, tables.effort, tables.xy)
        own = model.cross_validate_diversity()
        report("  R² that the model itself reports", own["r2"])
        met.append(report("  claims skill", own["has_skill"]) and own["has_skill"] == bool(target))
    return met


def records_skill() -> list[bool]:
    met = []
    for label, random, target in ("random places", True, 0.733), ("the group", False, 0.765):
        start = time.process_time()
        regions = {region: _region(region, random) for region in ("awt", "nsw", "swi")}
        scores = [auc for own in regions.values() for auc in own]
        title = f"NCEAS with {label} as background: mean AUC, {len(scores)} species"
        met.append(report(title, np.mean(scores), at_least=target))
        for region, own in regions.items():
            report(f"  {region}", np.mean(own))
        met.append(report("  CPU seconds", time.process_time() - start, at_most=120))
    return met


def _region(region: str, random: bool) -> list[float]:
    records = pd.read_csv(NCEAS / region / "presences.csv", dtype=CLASSES)
    background = pd.read_csv(NCEAS / region / "background.csv", dtype=CLASSES)
    names = list(background.columns[2:])
    tests = [pd.read_csv(path, dtype=CLASSES) for path in (NCEAS / region).glob("test_*.csv")]
    # The published target groups of New South Wales join its two of birds, and its four of plants.
    groups = records["group"].replace({"nb": "db", "ou": "ot", "rt": "ot", "ru": "ot"})
    scores = []
    for _, own in records.groupby(groups):
        model = fit_records(own["species"], own[names], background if random else None)
        # One species has two records, and the published results leave it out.
        scored = own["species"].value_counts().loc[lambda counts: counts > 2].index
        for test in tests:
            if len(present := scored.intersection(test.columns)):
                predicted = model.predict(test)
                scores += [roc_auc_score(test[name], predicted[name]) for name in present]
    return scores


def map_cost() -> list[bool]:
    met = []
    for label, arguments in {
        "a survey, at 5 cells": ("survey", 150, 0),
        "a survey, at 5 cells, on a cluster": ("survey", 150, 2),
        "records, at 30 cells": ("records", 900, 0),
    }.items():
        job = f"from benchmarks.species import map_job; map_job{arguments}"
        cost = measure([sys.executable, "-c", job])
        print(f"30 species on 25 million synthetic cells, from {label}: {cost}")
        met.append(report("  peak GB of any process", cost.peak_mb / 1000, at_most=3))
    return met


def map_job(kind: str, resolution: float, workers: int) -> None:
    """Stream predictions, standard deviations and extrapolation from six lazy layers of 30 m."""
    from contextlib import nullcontext

    from distributed import Client

    from conservai_geo.scheduler import for_each_block
    from tests.species import simulation

    layers = simulation.waves(cells=5000, count=6)
    rng = np.random.default_rng(0)
    sites = simulation.sample(layers, rng, 200 if kind == "survey" else 2000)
    covariates = sites[list(layers)]
    rates = np.exp(covariates @ rng.normal(size=(6, 30)) - (1 if kind == "survey" else 3))
    counts = pd.DataFrame(rng.poisson(rates))
    if kind == "survey":
        model = fit_survey(counts, covariates, xy=sites[["x", "y"]])
    else:
        site, species = np.nonzero(counts.to_numpy())
        model = fit_records(species, covariates.iloc[site].reset_index(drop=True))
    maps = model.map_with_uncertainty(layers, resolution=resolution)
    arrays = [*maps["prediction"].data, *maps["sd"].data, maps["extrapolation"].data]
    cluster = (
        Client(n_workers=workers, threads_per_worker=1, dashboard_address=None)
        if workers
        else nullcontext()
    )
    with cluster:
        for_each_block(arrays, lambda top, left, blocks: None, "Mapping")


def main() -> int:
    parts = {
        "surveys": species_skill,
        "diversity": diversity_skill,
        "records": records_skill,
        "maps": map_cost,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*parts, []])
    chosen = parser.parse_args().parts or parts
    os.environ["CONSERVAI_PROGRESS"] = "0"
    warnings.simplefilter("ignore", DataWarning)
    met = [figure for part in chosen for figure in parts[part]()]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
